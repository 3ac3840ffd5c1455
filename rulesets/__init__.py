"""Shipped rule sets."""
