"""Computes how much disk space moves free, from the mount points of their files."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ebbtide.engine.actions.steps import Action


class FileMove(NamedTuple):
    action: str
    path: str
    size_bytes: float


class FreedSpace(NamedTuple):
    """The total size of the files that one action removes from their directories on one disk."""

    mount_point: str
    size_bytes: int
    archive_mount_point: str | None  # None if the files go to the Trash


def sum_freed_space(
    moves: Sequence[FileMove], mount_points: Sequence[str], archive_mount_point: str
) -> list[FreedSpace]:
    """Return the totals by disk and action, largest first. `mount_points` has one entry for each of `moves`."""
    sizes: Counter[tuple[str, bool]] = Counter()
    for move, mount_point in zip(moves, mount_points, strict=True):
        sizes[mount_point, move.action == Action.TRASH] += int(move.size_bytes)
    return [
        FreedSpace(mount_point, size_bytes, None if is_trash else archive_mount_point)
        for (mount_point, is_trash), size_bytes in sizes.most_common()
    ]
