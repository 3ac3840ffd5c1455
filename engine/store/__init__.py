"""Persists each space in its own SQLite file or PostgreSQL schema."""
