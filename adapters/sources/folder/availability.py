"""Decides whether a source, or a disk that was mounted inside one, is offline."""

import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from ebbtide.adapters.filesystem.mount_points import find_existing_ancestor, find_mount_point
from ebbtide.adapters.filesystem.mounts import get_cached_mount_table
from ebbtide.adapters.filesystem.platform_calls import get_birth_time
from ebbtide.engine.service.sources import OfflineLocation
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.home_directory import get_home_directory
from ebbtide.engine.space.paths import is_within_directory, mask_descendants
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, STATE_ARCHIVED, STATE_PRESENT, STATE_TRASHED
from ebbtide.engine.space.space import Space

# The mount point, the file system id, and the directory's inode and birth time. It is a list because it is stored
# as JSON and compared with the stored value.
type LocationId = list[str | float | None]
_MOUNT_POINT_INDEX = 0
_INODE_INDEX = 2
_FILE_SYSTEM_SLICE = slice(0, 2)  # the mount point and the file system id

_MISSING_CAUSE = "no such file or directory"
_SAMPLE_SIZE = 200
_MAX_ABSENT_FRACTION = 0.5
_MAX_SEARCHED_DIRECTORIES = 1000
_INDIRECT_FILESYSTEM_TYPES = ("fuse", "nfs", "cifs", "smb")  # these stay mounted when their backend is gone


def get_location_id(directory: str) -> LocationId | None:
    """Return the values that identify `directory` and its file system, or None if it cannot be accessed."""
    with suppress(OSError):
        return [
            find_mount_point(directory),
            os.statvfs(directory).f_fsid,
            os.stat(directory).st_ino,
            get_birth_time(directory),
        ]
    return None


def check_location_offline(space: Space, directory: str, stored_id: LocationId | None) -> OfflineLocation | None:
    """Return why `directory` is offline, or None if it is not.

    A directory is offline if most of its recorded files are absent, and the one that `stored_id` describes is unmounted
    or renamed. Otherwise it was emptied by its owner. Another directory that has the files is a restored copy.
    """
    if not os.path.lexists(directory):
        return _classify_missing_directory(directory, stored_id)
    current_id = get_location_id(directory)
    is_indirect = _is_indirect_mount(directory)
    if current_id is None:
        return None  # a scan reports a directory that cannot be read
    if current_id == stored_id and (not is_indirect or any(Path(directory).iterdir())):
        return None
    if _estimate_absent_fraction(space, directory, has_changed_id=bool(stored_id)) <= _MAX_ABSENT_FRACTION:
        return None
    if stored_id and stored_id[_MOUNT_POINT_INDEX] != current_id[_MOUNT_POINT_INDEX]:
        return OfflineLocation(f"no disk is mounted at {stored_id[_MOUNT_POINT_INDEX]}")
    if stored_id and stored_id[_FILE_SYSTEM_SLICE] == current_id[_FILE_SYSTEM_SLICE] and not is_indirect:
        return _find_renamed_location(directory, stored_id)
    return OfflineLocation("it has been replaced, and most of its files are absent")


def _classify_missing_directory(directory: str, stored_id: LocationId | None) -> OfflineLocation:
    """Decide whether the nonexistent `directory` was renamed, was deleted, or is on an unmounted disk."""
    parent_directory = find_existing_ancestor(directory)
    parent_id = get_location_id(parent_directory)
    if stored_id and parent_id and stored_id[_FILE_SYSTEM_SLICE] == parent_id[_FILE_SYSTEM_SLICE]:
        return _find_renamed_location(directory, stored_id) or OfflineLocation(_MISSING_CAUSE, is_deleted=True)
    is_deleted = False
    if not stored_id and is_within_directory(parent_directory, get_home_directory()):
        with suppress(OSError):  # the database is new; an empty parent may be a mount point
            is_deleted = bool(os.listdir(parent_directory))
    return OfflineLocation(_MISSING_CAUSE, is_deleted=is_deleted)


def _find_renamed_location(old_path: str, location_id: LocationId) -> OfflineLocation | None:
    """Search the ancestors of `old_path` and the home directory for the directory with `location_id`."""
    for start_directory in dict.fromkeys(map(str, (*Path(old_path).parents, Path.home()))):
        if new_path := _find_directory(location_id, start_directory):
            return OfflineLocation(f"it seems to have been renamed to {new_path}")
    return None


def _find_directory(location_id: LocationId, start_directory: str) -> str | None:
    """Search breadth first below `start_directory` for the directory with `location_id`, on its mount alone."""
    mount_points = get_cached_mount_table().by_path
    queue = [start_directory]
    for directory in islice(queue, _MAX_SEARCHED_DIRECTORIES):
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and entry.path not in mount_points:
                    if entry.inode() == location_id[_INODE_INDEX] and get_location_id(entry.path) == location_id:
                        return entry.path
                    queue.append(entry.path)
    return None


def _is_indirect_mount(directory: str) -> bool:
    mount = get_cached_mount_table().find_mount(directory)
    return bool(mount and mount.filesystem_type.startswith(_INDIRECT_FILESYSTEM_TYPES))


def _estimate_absent_fraction(space: Space, directory: str, *, has_changed_id: bool) -> float:
    """Estimate the fraction of the recorded files below `directory` that are absent.

    If all of them are archived or trashed, their parent directories are counted instead. If no run has left any but
    `directory`, the result is 1 if `has_changed_id`, and otherwise 0.
    """
    if not space.plugin_state.get(DIRECTORY_SOURCE):
        return 0  # never scanned: a new database has only the files of restored holds
    is_recorded_file = space.get_text_column(internal_fields.SOURCE_KIND).isin(DIRECTORY_SOURCE)
    is_recorded_file = is_recorded_file & ~np.isnan(space.get_numeric_column("size"))
    is_recorded_file &= mask_descendants(space.ids.values, [directory])

    def sample_paths(*states: str) -> list[str]:
        rows = np.flatnonzero(is_recorded_file & space.get_text_column(internal_fields.STATE).isin(*states))
        stride = max(len(rows) // _SAMPLE_SIZE, 1)
        return space.ids.decode(rows[::stride])

    paths = sample_paths(STATE_PRESENT)
    if not paths:
        moved_paths = sample_paths(STATE_ARCHIVED, STATE_TRASHED)
        is_removed = space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED) & ~is_recorded_file
        paths = list(
            set(map(os.path.dirname, moved_paths)) - {directory, *space.ids.decode(np.flatnonzero(is_removed))}
        )
        if not paths:
            return 1 if has_changed_id and moved_paths else 0
    absent_paths = [path for path in paths if not os.path.lexists(path)]
    return len(absent_paths) / len(paths)


def find_offline_locations(
    space: Space, directories: list[str], stored_ids: Mapping[str, LocationId], accepted_directories: list[str]
) -> dict[str, OfflineLocation]:
    """Check each of `directories`, except those at or below one whose present state a person has accepted."""
    is_accepted = mask_descendants([directory + "/" for directory in directories], accepted_directories)
    results = {
        directory: check_location_offline(space, directory, stored_ids.get(directory))
        for directory, is_skipped in zip(directories, is_accepted.tolist(), strict=True)
        if not is_skipped
    }
    return {directory: result for directory, result in results.items() if result}
