"""Implements the `StorageBackend` of a vault on S3, SFTP or WebDAV."""

import posixpath
import threading
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import Any

from ebbtide.adapters.filesystem.file_operations import BLOCK_BYTES
from ebbtide.adapters.targets.remote_connections import RemoteConnection, open_connection
from ebbtide.engine.errors import EbbtideError, OperationRejectedError, format_missing_extra, get_first_line
from ebbtide.engine.service.runtime.remote_urls import RemoteScheme

_READ_AHEAD_BYTES = 8 * BLOCK_BYTES
_SFTP_REQUEST_BYTES = 32_768  # every server supports this size, and some are much slower with a larger one
_PRIVATE_DIRECTORY_MODE = 0o700


class RemoteStorageBackend:
    """The storage of the vault at `url`. It connects on first use, and does not repeat a failed attempt."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._connection_lock = threading.Lock()
        self._connection: RemoteConnection | OperationRejectedError | None = None
        self._directory_lock = threading.Lock()
        self._existing_directories: set[str] = set()

    def get_device(self) -> str:
        """Return the URL up to and including its host or bucket, without a user name."""
        scheme, _, authority, *_ = self.url.split("/")
        return f"{scheme}//{authority.rpartition('@')[2]}"

    def is_offline(self) -> bool:
        try:
            return not self.path_exists(self.url)
        except OSError, EbbtideError:
            return True

    def ensure_root(self, is_in_use: bool) -> None:
        if not self.path_exists(self.url) and is_in_use:
            raise OperationRejectedError(f"{self.url} is offline: it was in use, and is missing or empty now")

    def require_free_space(self, size: int) -> None:
        """Do nothing, because a remote store does not report its free space."""

    def path_exists(self, path: str) -> bool:
        # fsspec's `exists` may also return False for a failed request.
        with self._open_path(path) as (connection, remote_path), suppress(FileNotFoundError):
            connection.filesystem.info(remote_path)
            return True
        return False

    def read_blocks(self, path: str) -> Iterator[bytes]:
        with self._open_path(path) as (connection, remote_path):
            block_size = _SFTP_REQUEST_BYTES if connection.scheme is RemoteScheme.SFTP else _READ_AHEAD_BYTES
            with connection.filesystem.open(remote_path, "rb", block_size=block_size) as file:
                while block := file.read(BLOCK_BYTES):
                    yield block

    def write_blocks(self, path: str, blocks: Iterable[bytes]) -> None:
        with self._open_path(path) as (connection, remote_path):
            self._create_directories(connection, posixpath.dirname(remote_path))
            match connection.scheme:
                case RemoteScheme.S3:
                    _upload_to_s3(connection.filesystem, remote_path, blocks)
                case RemoteScheme.SFTP:
                    _upload_to_sftp(connection.filesystem, remote_path, blocks)
                case _:
                    _upload_to_webdav(connection.filesystem, remote_path, blocks)

    def remove_file(self, path: str) -> None:
        with self._open_path(path) as (connection, remote_path), suppress(FileNotFoundError):
            connection.filesystem.rm_file(remote_path)

    def remove_tree(self, path: str) -> None:
        """Remove the directory `path`. fsspec's `rm` does not fit, since it may treat a name as a glob."""
        self._existing_directories.clear()
        with self._open_path(path) as (connection, remote_path), suppress(FileNotFoundError):
            filesystem = connection.filesystem
            if connection.scheme is RemoteScheme.S3:
                for file_path in filesystem.find(remote_path):
                    filesystem.rm_file(file_path)
            elif connection.scheme is RemoteScheme.SFTP:
                filesystem.rmdir(remote_path, recursive=True)
            else:
                filesystem.rm_file(remote_path)  # WebDAV's DELETE includes the members of a collection

    def find_files(self, name: str, excluded_directories: Container[str]) -> Iterator[str]:
        with self._open_path(self.url) as (connection, root_path):
            # Except on S3, which has no such option, a directory that cannot be listed would be omitted silently.
            options = {} if connection.scheme is RemoteScheme.S3 else {"on_error": "raise"}
            remote_paths: list[str] = connection.filesystem.find(root_path or "/", **options)
        urls = (f"{self.url}/{posixpath.relpath(f'/{path}', f'/{root_path}')}" for path in remote_paths)
        return (url for url in urls if url.endswith(f"/{name}") and posixpath.dirname(url) not in excluded_directories)

    def sync_writes(self) -> None:
        """Do nothing, because a remote write is durable when it returns."""

    def _create_directories(self, connection: RemoteConnection, remote_path: str) -> None:
        if connection.scheme is RemoteScheme.S3:
            return  # Directories need not exist, and creating one could create a bucket.
        options = {"permissions": _PRIVATE_DIRECTORY_MODE} if connection.scheme is RemoteScheme.SFTP else {}
        with self._directory_lock:  # Servers reject one of two concurrent requests for the same directory.
            if remote_path not in self._existing_directories:
                connection.filesystem.makedirs(remote_path, exist_ok=True, **options)
                self._existing_directories.update((remote_path, posixpath.dirname(remote_path)))

    @contextmanager
    def _open_path(self, url: str) -> Iterator[tuple[RemoteConnection, str]]:
        """Yield the connection and the path of `url` in it, and convert each library's own exceptions."""
        connection = self._get_connection()
        try:
            yield connection, connection.root_path + url.removeprefix(self.url)
        except OSError, EbbtideError:
            raise
        except Exception as error:
            raise OperationRejectedError(f"{self.url}: {_describe_error(error)}") from error

    def _get_connection(self) -> RemoteConnection:
        with self._connection_lock:
            if not self._connection:
                try:
                    self._connection = open_connection(self.url)
                except ImportError:
                    self._connection = OperationRejectedError(f"{self.url} {format_missing_extra('remote')}")
                except Exception as error:
                    self._connection = OperationRejectedError(f"{self.url} is offline: {_describe_error(error)}")
        if isinstance(self._connection, OperationRejectedError):
            raise self._connection
        return self._connection


def _upload_to_s3(filesystem: Any, remote_path: str, blocks: Iterable[bytes]) -> None:
    with filesystem.open(remote_path, "wb") as file:
        file.writelines(blocks)


def _upload_to_sftp(filesystem: Any, remote_path: str, blocks: Iterable[bytes]) -> None:
    from asyncssh import SFTPOpUnsupported

    with filesystem.open(remote_path, "wb", block_size=_SFTP_REQUEST_BYTES) as file:
        file.writelines(blocks)
        with suppress(SFTPOpUnsupported):  # fsync is an extension of OpenSSH
            file.fsync()


def _upload_to_webdav(filesystem: Any, remote_path: str, blocks: Iterable[bytes]) -> None:
    """Upload with a known length. webdav4's own file object would repeat a failed upload when it is collected."""
    with SpooledTemporaryFile(BLOCK_BYTES) as file:
        file.writelines(blocks)
        size_bytes = file.tell()
        file.seek(0)
        filesystem.client.upload_fileobj(file, remote_path, overwrite=True, size=size_bytes)


def _describe_error(error: Exception) -> str:
    return get_first_line(error) or type(error).__name__
