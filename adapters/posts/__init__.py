"""Ranks a user's social media posts by preservation value, and summarises their timeline."""
