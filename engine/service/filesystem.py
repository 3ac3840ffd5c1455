"""Defines the interface through which services access users' documents on disk.

Services access the files in Ebbtide's own state directory directly.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from ebbtide.engine.actions.step_detail import FileFingerprint, FileMetadata
from ebbtide.engine.plugins import load_plugin
from ebbtide.engine.progress import ProgressCallback
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.usage_report import TrashUsage


class FileSystem:
    """The file system queries and metadata updates that services need. Files are moved by targets instead.

    The implementation is registered as `local` in the entry-point group `ebbtide.filesystems`. It must override every
    method, and is instantiated once per process, without arguments.
    """

    def exists(self, path: str, *, follow_symlinks: bool = True) -> bool:
        """Return whether `path` exists. A dangling symlink exists only if `follow_symlinks` is false."""
        raise NotImplementedError

    def is_directory(self, path: str) -> bool:
        """Return whether `path` is a directory, or a symlink to one."""
        raise NotImplementedError

    def is_regular_file(self, path: str) -> bool:
        """Return whether `path` is a regular file, or a symlink to one."""
        raise NotImplementedError

    def is_read_denied(self, path: str) -> bool:
        """Return whether permissions forbid opening the file `path`."""
        raise NotImplementedError

    def resolve_real_path(self, path: str) -> str:
        """Return the absolute form of `path`, which need not exist, with all symlinks resolved."""
        raise NotImplementedError

    def read_fingerprint(self, path: str) -> FileFingerprint:
        """Return the fingerprint of `path` without following a symlink, or raise `OSError`."""
        raise NotImplementedError

    def read_mtime_ns(self, path: str) -> int:
        """Return the modification time of `path` without following a symlink, or raise `OSError`."""
        raise NotImplementedError

    def set_mtime_ns(self, path: str, mtime_ns: int) -> None:
        """Set the modification time of `path` and keep its access time, or raise `OSError`. No symlink is followed."""
        raise NotImplementedError

    def list_directory(self, path: str) -> list[str]:
        """Return the names of the entries of the directory `path`, or raise `OSError`."""
        raise NotImplementedError

    def read_metadata(self, path: str) -> FileMetadata:
        """Return the mode, owner, times and extended attributes of `path`, or raise `OSError`."""
        raise NotImplementedError

    def try_remove_empty_directory(self, path: str) -> bool:
        """Remove `path` if it is an empty directory that no symlink leads to, and return whether that succeeded."""
        raise NotImplementedError

    def try_create_directory(self, path: str, metadata: FileMetadata) -> None:
        """Create the directory `path` with `metadata`. Do nothing if it exists or cannot be created."""
        raise NotImplementedError

    def list_open_paths(self) -> set[str]:
        """Return the files that any program has open, and the working directories of all programs."""
        raise NotImplementedError

    def measure_trashes(self, paths: Sequence[str]) -> list[TrashUsage]:
        """Return the size and age of each non-empty Trash to which a file from one of `paths` could be moved."""
        raise NotImplementedError

    def walk_directory(
        self, path: str, on_error: Callable[[OSError], None]
    ) -> Iterator[tuple[Path, list[str], list[str]]]:
        """Walk the tree at `path` like `Path.walk`: top-down, with symlinks listed among the files.

        Yield each directory with the names of its subdirectories and files. Call `on_error` if one cannot be listed.
        """
        raise NotImplementedError

    def create_destination_directory(self, path: str) -> None:
        """Create `path` for an archive, a vault or pins, unless it exists or will be created on first use.

        Raises:
            OperationRejectedError: The disk for `path` does not seem to be mounted.
        """
        raise NotImplementedError

    def find_mount_point(self, path: str) -> str:
        """Return the mount point that holds `path`, which need not exist."""
        raise NotImplementedError

    def find_mount_points(self, paths: Sequence[str]) -> list[str]:
        """Return the mount point of each file in `paths`."""
        raise NotImplementedError

    def is_encrypted(self, path: str) -> bool:
        """Return whether `path`, which need not exist, is on an encrypted volume. The result for a URL is false."""
        raise NotImplementedError

    def mask_encrypted(self, paths: Sequence[str]) -> Mask:
        """Return a mask of the `paths` that are on an encrypted volume."""
        raise NotImplementedError

    def get_birth_time(self, path: str) -> float | None:
        """Return when the inode of `path` was created, or None if the file system does not record that."""
        raise NotImplementedError

    def update_references(self, facts: Facts, moving_rows: RowIndices, on_progress: ProgressCallback) -> bool:
        """Record in `facts.space` which files the recently used files refer to, and return whether that changed.

        A file is searched again only if it has changed, or if one of `moving_rows` has appeared near it since.
        `on_progress` receives status messages for the user.
        """
        raise NotImplementedError


@cache
def get_file_system() -> FileSystem:
    """Return the process-wide `FileSystem`, loading its plug-in on first use."""
    file_system: FileSystem = load_plugin("filesystems", "local")()
    return file_system
