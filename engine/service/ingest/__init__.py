"""Loads sources and imported records into a space."""
