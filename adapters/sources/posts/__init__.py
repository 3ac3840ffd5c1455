"""Provides the `posts` source, which reads a personal data archive from X, Mastodon or Facebook."""
