"""Provides the data of the web pages. It is aggregated and paginated, so that a space's size has little effect."""
