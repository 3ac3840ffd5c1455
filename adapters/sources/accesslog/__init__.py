"""Provides the `access-log` source, which reads the access logs of web servers."""

from ebbtide.adapters.sources.accesslog.source import AccessLogSource

__all__ = ["AccessLogSource"]
