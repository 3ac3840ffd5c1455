"""The `folder` source, which scans directories on disk."""
