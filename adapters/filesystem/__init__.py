"""Wraps the file system calls, and the queries about mounts, open files and placeholders."""
