"""Journalled file operations: apply, undo, restore, verify and purge."""
