"""The daemon's HTTP server: the REST API, the web pages and their authentication."""
