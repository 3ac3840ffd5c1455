"""Provides uniform access to the files of a vault, which is a local directory or a URL."""

import os
import shutil
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import Protocol

from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.filesystem.devices import get_physical_device
from ebbtide.adapters.targets.remote_storage import RemoteStorageBackend
from ebbtide.engine.service.sources import is_url
from ebbtide.engine.space.home_directory import get_home_directory
from ebbtide.engine.space.paths import is_within_directory

_TEMP_FILE_NAME = ".draft"


class StorageBackend(Protocol):
    """The file operations of one vault. Every `path` is a full path or URL that starts with the vault's root."""

    def get_device(self) -> str:
        """Return an identifier that is equal for vaults that would be lost together."""

    def is_offline(self) -> bool:
        """Return whether the vault's root is missing, empty or unreachable."""

    def ensure_root(self, is_in_use: bool) -> None:
        """Raise `OperationRejectedError` if the vault is unavailable. One that is not in use yet may be created."""

    def require_free_space(self, size: int) -> None:
        """Raise `OperationRejectedError` if the vault is known to lack the space for `size` more bytes."""

    def path_exists(self, path: str) -> bool:
        """Return whether a file or directory exists at `path`."""

    def read_blocks(self, path: str) -> Iterator[bytes]:
        """Yield the content of `path` as it is stored, bypassing caches."""

    def write_blocks(self, path: str, blocks: Iterable[bytes]) -> None:
        """Create or replace `path`, with any missing directories. The file is durable after `sync_writes`."""

    def remove_file(self, path: str) -> None:
        """Remove the file `path` if it exists."""

    def remove_tree(self, path: str) -> None:
        """Remove everything below the directory `path`, if it exists."""

    def find_files(self, name: str, excluded_directories: Container[str]) -> Iterator[str]:
        """Yield the path of each file called `name`, except for those in `excluded_directories`."""

    def sync_writes(self) -> None:
        """Make all preceding writes durable."""


def create_storage_backend(vault: str) -> StorageBackend:
    return RemoteStorageBackend(vault) if is_url(vault) else LocalStorageBackend(vault)


class LocalStorageBackend:
    """The storage of a vault in a local directory."""

    def __init__(self, root: str) -> None:
        self.root = root

    def get_device(self) -> str:
        # A missing root outside the home directory may be on an unmounted disk, whose device is not known.
        if not os.path.isdir(self.root) and not is_within_directory(self.root, get_home_directory()):
            return self.root
        return get_physical_device(self.root)

    def is_offline(self) -> bool:
        return file_operations.is_root_offline(self.root)

    def ensure_root(self, is_in_use: bool) -> None:
        file_operations.ensure_destination_root(self.root, is_in_use)

    def require_free_space(self, size: int) -> None:
        file_operations.require_free_space(self.root, size)

    def path_exists(self, path: str) -> bool:
        """Return whether `path` exists, and raise `OSError` if one of its ancestors cannot be searched."""
        try:
            os.lstat(path)
        except FileNotFoundError, NotADirectoryError:
            return False
        return True

    def read_blocks(self, path: str) -> Iterator[bytes]:
        return file_operations.read_blocks(path, from_disk=True)

    def write_blocks(self, path: str, blocks: Iterable[bytes]) -> None:
        """Create `path`. An existing file is replaced only after the new content is complete and durable."""
        directory = path.rpartition("/")[0]
        if not os.path.isdir(directory):
            file_operations.create_directories(directory)
        with suppress(FileExistsError):
            file_operations.write_blocks(path, blocks)
            return
        self._replace_file(path, blocks)

    def _replace_file(self, path: str, blocks: Iterable[bytes]) -> None:
        """Replace the file `path` of a bag atomically.

        `write_file_atomically` does not fit here. A payload is streamed, and its temporary file must be outside the
        bag's `data` directory, where a leftover would make the bag invalid.
        """
        directory = path.rpartition("/")[0]
        temp_path = os.path.join(directory.removesuffix("/data"), _TEMP_FILE_NAME)
        file_operations.remove_file_if_exists(temp_path)
        file_operations.write_blocks(temp_path, blocks)
        self.sync_writes()
        os.replace(temp_path, path)
        file_operations.sync_path(directory, unless_batched=True)

    def remove_file(self, path: str) -> None:
        file_operations.remove_file_if_exists(path)

    def remove_tree(self, path: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(path)
        file_operations.remove_empty_directories(os.path.dirname(path), self.root)

    def find_files(self, name: str, excluded_directories: Container[str]) -> Iterator[str]:
        for directory, subdirectory_names, file_names in os.walk(self.root):
            subdirectory_names[:] = [
                subdirectory_name
                for subdirectory_name in subdirectory_names
                if f"{directory}/{subdirectory_name}" not in excluded_directories
            ]
            if name in file_names:
                yield f"{directory}/{name}"

    def sync_writes(self) -> None:
        file_operations.sync_directories([self.root])
