"""Provides the `typo3` source, which reads the database of a TYPO3 site."""

from ebbtide.adapters.sources.typo3.source import Typo3Source

__all__ = ["Typo3Source"]
