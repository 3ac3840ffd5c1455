"""Connects to the server of a remote vault through fsspec. Credentials come from each protocol's usual files."""

import weakref
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from ebbtide.engine.service.runtime.remote_urls import RemoteScheme, parse_remote_scheme

_TIMEOUT_SECONDS = 30
_KEEPALIVE_INTERVAL_SECONDS = 10  # asyncssh closes the connection after three unanswered messages


class RemoteConnection(NamedTuple):
    scheme: RemoteScheme
    filesystem: Any  # fsspec has no type annotations
    root_path: str  # of the vault in `filesystem`, without a trailing slash


def open_connection(url: str) -> RemoteConnection:
    """Return the file system of `url`. An error is one of the library of its protocol, or `ImportError`."""
    scheme = parse_remote_scheme(url)
    url_parts = urlsplit(url, allow_fragments=False)
    if scheme is RemoteScheme.S3:
        import s3fs

        filesystem = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        return RemoteConnection(scheme, filesystem, url.partition("://")[2])
    path = unquote(url_parts.path)
    if scheme is RemoteScheme.SFTP:
        # As in curl, /~ stands for the login directory, against which a server resolves relative paths.
        root_path = f".{path[2:]}" if f"{path}/".startswith("/~/") else path
        return RemoteConnection(scheme, _connect_sftp(url_parts), root_path)
    return RemoteConnection(scheme, _connect_webdav(scheme, url_parts), path.lstrip("/"))


def _connect_sftp(url_parts: SplitResult) -> Any:
    import sshfs

    # For asyncssh, () selects the value from ~/.ssh/config, or else its default.
    return sshfs.SSHFileSystem(
        url_parts.hostname,
        port=url_parts.port or (),
        username=unquote(url_parts.username) if url_parts.username else (),
        known_hosts=(),  # sshfs would accept any host key
        timeout=_TIMEOUT_SECONDS,
        keepalive_interval=_KEEPALIVE_INTERVAL_SECONDS,
        skip_instance_cache=True,
    )


def _connect_webdav(scheme: RemoteScheme, url_parts: SplitResult) -> Any:
    import httpx
    from webdav4.client import Client
    from webdav4.fsspec import WebdavFileSystem

    class QuotingClient(Client):  # type: ignore[misc]
        """webdav4 does not percent-encode paths, so a name with "#" would make an invalid URL."""

        def join_url(self, path: str, add_trailing_slash: bool = False) -> Any:
            return super().join_url(quote(path), add_trailing_slash)

    http_scheme = "https" if scheme is RemoteScheme.WEBDAVS else "http"
    base_url = f"{http_scheme}://{url_parts.netloc.rpartition('@')[2]}"
    auth = httpx.NetRCAuth() if (Path.home() / ".netrc").exists() else None
    client = QuotingClient(base_url, auth=auth, timeout=_TIMEOUT_SECONDS)
    weakref.finalize(client, client.http.close)
    return WebdavFileSystem(base_url, client=client, skip_instance_cache=True)
