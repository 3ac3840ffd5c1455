"""Measures the size and the latest use of a file or a directory tree."""

import os
import stat
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.adapters.filesystem.tree_walk import walk_tree

STAT_BLOCK_BYTES = 512  # the unit of `st_blocks`
CACHE_TAG_NAME = "CACHEDIR.TAG"
# npm gives the files of a package a date in 1985, and zip files cannot state one before 1980.
_MIN_PLAUSIBLE_MTIME = 504_921_600

type FileId = tuple[int, int]  # the device and the inode


class HardLinks(NamedTuple):
    """The links that a tree has to one file with several links."""

    allocated_bytes: int
    total_count: int
    in_tree_count: int


@dataclass(slots=True)
class TreeMeasurement:
    """The totals of a tree. The times cover only regular files, and are 0 if there are none."""

    is_directory: bool = False
    unshared_bytes: int = 0  # the allocated size, without `hard_links`
    hard_links: dict[FileId, HardLinks] = field(default_factory=dict)
    file_count: int = 0
    modification_time: float = 0
    access_time: float = 0
    change_time: float = 0  # also covers symlinks
    has_repository: bool = False  # there is a .git below its top
    is_movable: bool = True  # it can be read completely, and has no mount point, pipe, socket or device

    @property
    def allocated_bytes(self) -> int:
        return self.unshared_bytes + sum(links.allocated_bytes for links in self.hard_links.values())

    @property
    def exclusive_bytes(self) -> int:
        """The size that erasing the tree frees, which omits files that have a link elsewhere."""
        own_links = (links for links in self.hard_links.values() if links.in_tree_count >= links.total_count)
        return self.unshared_bytes + sum(links.allocated_bytes for links in own_links)


def measure_tree(path: str, pruned_paths: Container[str] = ()) -> TreeMeasurement:
    """Measure `path`, without the directories `pruned_paths` and without other file systems."""
    measurement = TreeMeasurement()

    def record_error(error: OSError) -> None:
        measurement.is_movable &= isinstance(error, FileNotFoundError)

    try:
        root_stat = os.lstat(path)
        _add_entries(measurement, {"": root_stat}, root_stat.st_dev, has_meaningful_times=True)
        if stat.S_ISDIR(root_stat.st_mode):
            measurement.is_directory = True
            for directory, stat_by_name in walk_tree(path, record_error, pruned_paths):
                measurement.has_repository |= ".git" in stat_by_name
                # A shell prompt or an editor rewrites the index and FETCH_HEAD, whereas a commit adds objects.
                has_meaningful_times = not directory.endswith("/.git")
                _add_entries(measurement, stat_by_name, root_stat.st_dev, has_meaningful_times=has_meaningful_times)
    except OSError as error:
        record_error(error)
    return measurement


def _add_entries(
    measurement: TreeMeasurement, stat_by_name: Mapping[str, os.stat_result], device: int, *, has_meaningful_times: bool
) -> None:
    block_count = 0
    for name, stat_result in stat_by_name.items():
        mode = stat_result.st_mode
        if stat.S_ISDIR(mode):
            measurement.is_movable &= stat_result.st_dev == device
            block_count += stat_result.st_blocks
            continue
        measurement.file_count += 1
        if stat_result.st_nlink == 1:
            block_count += stat_result.st_blocks
        else:
            _add_hard_link(measurement.hard_links, stat_result)
        change_time = stat_result.st_ctime
        if change_time > measurement.change_time:
            measurement.change_time = change_time
        if not stat.S_ISREG(mode):
            measurement.is_movable &= stat.S_ISLNK(mode)
        elif has_meaningful_times:
            modification_time = stat_result.st_mtime if stat_result.st_mtime > _MIN_PLAUSIBLE_MTIME else change_time
            if modification_time > measurement.modification_time:
                measurement.modification_time = modification_time
            if stat_result.st_atime > measurement.access_time and name != CACHE_TAG_NAME:  # backups read the tag
                measurement.access_time = stat_result.st_atime
    measurement.unshared_bytes += block_count * STAT_BLOCK_BYTES


def _add_hard_link(hard_links: dict[FileId, HardLinks], stat_result: os.stat_result) -> None:
    file_id = (stat_result.st_dev, stat_result.st_ino)
    in_tree_count = hard_links[file_id].in_tree_count + 1 if file_id in hard_links else 1
    hard_links[file_id] = HardLinks(stat_result.st_blocks * STAT_BLOCK_BYTES, stat_result.st_nlink, in_tree_count)
