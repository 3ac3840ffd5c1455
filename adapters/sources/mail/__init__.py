"""Provides the `mail` source, which reads Maildir directories, mbox files and single messages."""
