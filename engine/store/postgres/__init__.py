"""Implements the store as one PostgreSQL database with a schema for each space."""
