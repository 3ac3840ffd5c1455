"""Recognises placeholders: files whose content is in the cloud, so that reading them starts a download."""

import os

from ebbtide.adapters.filesystem.mounts import get_cached_mount_table
from ebbtide.adapters.filesystem.own_reads import record_own_read

SF_DATALESS = 0x40000000  # in st_flags on macOS
MAX_INLINE_BYTES = 4096  # a file system may store a smaller file in its inode, with no blocks
# Nextcloud, ownCloud, odrive and Resilio replace a file with a stub that has one of these extensions.
STUB_EXTENSIONS = ("nextcloud", "owncloud", "cloud", "cloudf", "rsls", "rslsa", "rslsi", "rslsv", "rslsd", "rslsz")


def is_placeholder(stat_result: os.stat_result) -> bool:
    """Return whether a file may be a placeholder. A local file that consists of one hole also qualifies."""
    return _is_remote(stat_result) or (stat_result.st_blocks == 0 and stat_result.st_size > MAX_INLINE_BYTES)


def is_content_remote(path: str, stat_result: os.stat_result) -> bool:
    """Return whether `path` is a placeholder, and not a local file that consists of one hole."""
    extension = path.rpartition(".")[2].lower()
    if _is_remote(stat_result) or extension in STUB_EXTENSIONS:
        return True
    if not is_placeholder(stat_result):
        return False
    record_own_read(path)
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        return os.lseek(descriptor, 0, os.SEEK_HOLE) != 0
    finally:
        os.close(descriptor)


def _is_remote(stat_result: os.stat_result) -> bool:
    """Return whether a file has the dataless flag of macOS, or lies on a cloud mount."""
    if getattr(stat_result, "st_flags", 0) & SF_DATALESS:
        return True
    return stat_result.st_dev in get_cached_mount_table().cloud_device_numbers
