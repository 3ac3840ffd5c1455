"""Finds the mount point that holds a path, which need not exist."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache


def find_existing_ancestor(path: str) -> str:
    """Return the absolute `path` if it exists, or else the nearest existing directory above it."""
    if os.path.lexists(path):
        return path
    names = path.split("/")
    last_index = bisect_left(range(2, len(names)), True, key=lambda count: not os.path.lexists("/".join(names[:count])))
    return "/".join(names[: last_index + 1]) or "/"


def find_mount_point(path: str) -> str:
    path = find_existing_ancestor(path)
    while not os.path.ismount(path):
        path = os.path.dirname(path)
    return path


def find_mount_points(paths: Sequence[str]) -> list[str]:
    """Return the mount point of each file in `paths`. The search runs once for each device."""
    mount_point_by_device: dict[int, str] = {}

    @cache
    def find_directory_mount_point(directory: str) -> str:
        device = os.lstat(find_existing_ancestor(directory)).st_dev
        if device not in mount_point_by_device:
            mount_point_by_device[device] = find_mount_point(directory)
        return mount_point_by_device[device]

    return [find_directory_mount_point(path.rpartition("/")[0] or "/") for path in paths]
