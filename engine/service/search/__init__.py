"""Maintains the full-text index of a space and ranks search results."""
