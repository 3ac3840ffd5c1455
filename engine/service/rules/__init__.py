"""Deploys, edits and compares rule sets, and keeps their revisions."""
