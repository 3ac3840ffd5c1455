"""Computes preservation value: how much a document deserves long-term preservation."""
