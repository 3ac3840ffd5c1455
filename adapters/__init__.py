"""Adapters between the engine and the outside: sources, targets, the file system and the user interfaces."""
