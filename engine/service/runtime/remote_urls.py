"""Defines which URLs can name a remote vault."""

from enum import StrEnum
from urllib.parse import urlsplit


class RemoteScheme(StrEnum):
    S3 = "s3"
    SFTP = "sftp"
    WEBDAV = "webdav"  # over HTTP
    WEBDAVS = "webdavs"  # over HTTPS


def parse_remote_scheme(url: str) -> RemoteScheme:
    """Return the scheme of `url`, or raise `ValueError` if it cannot name a vault. No message contains a password."""
    scheme = url.partition("://")[0]
    if scheme.lower() not in RemoteScheme:
        supported_schemes = ", ".join(f"{supported_scheme}://" for supported_scheme in RemoteScheme)
        raise ValueError(
            f"{scheme}:// is not supported; use one of {supported_schemes}, or mount the location and name its path"
        )
    url_parts = urlsplit(url)
    try:
        has_invalid_authority = url_parts.password is not None or url_parts.port == 0
    except ValueError:  # A password that contains a slash looks like an invalid port.
        has_invalid_authority = True
    if has_invalid_authority:
        raise ValueError(
            "the URL has a password or an invalid port; put credentials in ~/.aws for S3, ~/.ssh for SFTP or "
            "~/.netrc for WebDAV"
        )
    if not url_parts.hostname:
        raise ValueError(f"the URL names no host or bucket after {scheme}://")
    return RemoteScheme(scheme.lower())
