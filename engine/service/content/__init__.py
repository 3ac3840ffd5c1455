"""Reads the content of documents into the content cache, and keeps the content fields of a space up to date."""
