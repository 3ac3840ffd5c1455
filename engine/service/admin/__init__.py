"""Administration of spaces, sources and the store."""
