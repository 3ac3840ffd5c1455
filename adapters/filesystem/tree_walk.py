"""Walks a directory tree with `lstat` results, without changing an access time or following a symlink."""

import os
import stat
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from ebbtide.adapters.filesystem.noatime import open_noatime


class DirectoryContents(NamedTuple):
    path: str
    stat_by_name: dict[str, os.stat_result]


def list_names(directory: str) -> list[str]:
    """Return the names in `directory`, in no particular order."""
    descriptor, _ = open_noatime(directory, os.O_DIRECTORY)
    try:
        return os.listdir(descriptor)
    finally:
        os.close(descriptor)


def walk_tree(
    root: str, on_error: Callable[[OSError], None] | None = None, pruned_paths: Container[str] = ()
) -> Iterator[DirectoryContents]:
    """Yield `root` and each directory below it on the same device, parents first.

    The walk omits `pruned_paths`. If a directory cannot be read, it calls `on_error` or, by default, raises the error.
    """
    device = os.lstat(root).st_dev
    pending_paths = [root]
    while pending_paths:
        path = pending_paths.pop()
        try:
            stat_by_name = _read_directory(path)
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)
            continue
        for name in [name for name, stat_result in stat_by_name.items() if stat.S_ISDIR(stat_result.st_mode)]:
            if f"{path}/{name}" in pruned_paths:
                del stat_by_name[name]
            elif stat_by_name[name].st_dev == device:
                pending_paths.append(f"{path}/{name}")
        yield DirectoryContents(path, stat_by_name)


def read_tree(root: str) -> dict[str, os.stat_result]:
    """Return the `lstat` result of everything below `root`, parents first, by a path such as "/docs/a.txt"."""
    return {
        f"{directory.removeprefix(root)}/{name}": stat_result
        for directory, stat_by_name in walk_tree(root)
        for name, stat_result in stat_by_name.items()
    }


def _read_directory(path: str) -> dict[str, os.stat_result]:
    descriptor, _ = open_noatime(path, os.O_DIRECTORY)
    try:
        stat_by_name = {}
        for name in os.listdir(descriptor):
            try:  # `suppress` would slow this loop by a fifth
                stat_by_name[name] = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
        return stat_by_name
    finally:
        os.close(descriptor)
