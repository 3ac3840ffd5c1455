"""Provides the `dokuwiki` source, which reads the data directory of a DokuWiki installation."""
