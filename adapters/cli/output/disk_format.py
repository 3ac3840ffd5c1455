"""Describes the disk space that moves free."""

from ebbtide.engine.actions.disks import FreedSpace
from ebbtide.engine.formatting import format_size


def format_freed_space(freed_space: FreedSpace) -> str:
    """Return a sentence on how much disk space the moves free, and on which disk."""
    size = format_size(freed_space.size_bytes)
    mount_point = freed_space.mount_point
    archive_mount_point = freed_space.archive_mount_point
    if archive_mount_point is None:
        return f"Trashing frees {size} on the disk at {mount_point} once the Trash is emptied."
    if archive_mount_point == mount_point:
        return (
            f"Archiving moves {size}, but frees no space, because the archive is on the same disk. "
            "To change that: ebbtide config set archive PATH"
        )
    return f"Archiving frees {size} on the disk at {mount_point}, and uses as much at {archive_mount_point}."
