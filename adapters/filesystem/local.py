"""The `FileSystem` plug-in for the disks of this machine."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ebbtide.adapters.filesystem import mount_points, platform_calls
from ebbtide.adapters.filesystem.mounts import MountTrait, get_cached_mount_table
from ebbtide.engine.actions.step_detail import FileFingerprint, FileMetadata
from ebbtide.engine.errors import EbbtideError
from ebbtide.engine.progress import ProgressCallback
from ebbtide.engine.service.filesystem import FileSystem
from ebbtide.engine.space.columns import Array
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.usage_report import TrashUsage


class LocalFileSystem(FileSystem):
    def exists(self, path: str, *, follow_symlinks: bool = True) -> bool:
        return os.path.exists(path) if follow_symlinks else os.path.lexists(path)

    def is_directory(self, path: str) -> bool:
        return os.path.isdir(path)

    def is_regular_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def is_read_denied(self, path: str) -> bool:
        return not os.access(path, os.R_OK, effective_ids=True) and os.path.exists(path)

    def resolve_real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def read_fingerprint(self, path: str) -> FileFingerprint:
        return FileFingerprint.from_stat(os.lstat(path))

    def read_mtime_ns(self, path: str) -> int:
        return os.lstat(path).st_mtime_ns

    def set_mtime_ns(self, path: str, mtime_ns: int) -> None:
        os.utime(path, ns=(os.lstat(path).st_atime_ns, mtime_ns), follow_symlinks=False)

    def list_directory(self, path: str) -> list[str]:
        return os.listdir(path)

    def read_metadata(self, path: str) -> FileMetadata:
        from ebbtide.adapters.filesystem.file_operations import read_file_metadata

        return read_file_metadata(path, os.lstat(path))

    def try_remove_empty_directory(self, path: str) -> bool:
        from ebbtide.adapters.filesystem.file_operations import open_directory

        parent, name = os.path.split(path)
        with suppress(OSError, EbbtideError), open_directory(parent) as parent_descriptor:
            os.rmdir(name, dir_fd=parent_descriptor)
            return True
        return False

    def try_create_directory(self, path: str, metadata: FileMetadata) -> None:
        from ebbtide.adapters.filesystem.file_operations import apply_file_metadata, open_directory

        parent, name = os.path.split(path)
        with suppress(OSError, EbbtideError), open_directory(parent) as parent_descriptor:
            os.mkdir(name, 0o700, dir_fd=parent_descriptor)
            apply_file_metadata(name, parent_descriptor, metadata)

    def list_open_paths(self) -> set[str]:
        from ebbtide.adapters.filesystem.open_files import list_open_paths

        return list_open_paths(include_mapped=True)

    def measure_trashes(self, paths: Sequence[str]) -> list[TrashUsage]:
        from ebbtide.adapters.targets.trash import measure_trashes

        return measure_trashes(paths)

    def walk_directory(
        self, path: str, on_error: Callable[[OSError], None]
    ) -> Iterator[tuple[Path, list[str], list[str]]]:
        return Path(path).walk(on_error=on_error)

    def create_destination_directory(self, path: str) -> None:
        from ebbtide.adapters.filesystem.file_operations import create_destination_root

        create_destination_root(path)

    def find_mount_point(self, path: str) -> str:
        return mount_points.find_mount_point(path)

    def find_mount_points(self, paths: Sequence[str]) -> list[str]:
        return mount_points.find_mount_points(paths)

    def is_encrypted(self, path: str) -> bool:
        return MountTrait.ENCRYPTED in get_cached_mount_table().get_traits(path)

    def mask_encrypted(self, paths: Sequence[str]) -> Array:
        return get_cached_mount_table().mask_trait(paths, MountTrait.ENCRYPTED)

    def get_birth_time(self, path: str) -> float | None:
        return platform_calls.get_birth_time(path)

    def update_references(self, facts: Facts, moving_rows: Array, on_progress: ProgressCallback) -> bool:
        from ebbtide.adapters.sources.folder.references import update_references

        return update_references(facts, moving_rows, on_progress)
