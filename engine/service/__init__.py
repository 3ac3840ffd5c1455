"""Implements the use cases, which the command line, the REST API, the web pages and the daemon share."""
