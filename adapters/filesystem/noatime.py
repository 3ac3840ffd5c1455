"""Opens, hashes and prefetches files without updating their access times."""

import os
import stat
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from ebbtide.adapters.filesystem.digests import DigestCalculator
from ebbtide.adapters.filesystem.own_reads import record_own_read
from ebbtide.adapters.filesystem.placeholders import is_placeholder

_O_NOATIME = getattr(os, "O_NOATIME", 0)  # only Linux has this flag
_CACHE_SAMPLE_STRIDE = 50  # a prefetch checks the page cache for every 50th file
_DEFAULT_PREFETCH_BYTES = 128 * 1024


def open_noatime(path: str, flags: int = 0, dir_fd: int | None = None) -> tuple[int, bool]:
    """Open `path` for reading, without following a symlink, and record that so the daemon does not count it as use.

    Returns:
        The descriptor, and whether reads through it preserve the access time. They do so only on Linux, and only
        for the file's owner.
    """
    flags |= os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    is_recorded = not flags & os.O_DIRECTORY and record_own_read(path)
    try:
        result = os.open(path, flags | _O_NOATIME, dir_fd=dir_fd), _O_NOATIME != 0
    except PermissionError:
        result = os.open(path, flags, dir_fd=dir_fd), False
    if is_recorded:
        record_own_read(path)  # on a slow disk, the inotify event comes long after the first record
    return result


def compute_file_digest(path: str) -> str:
    """Return the digest of the file at `path`, or "" for a placeholder, which is not read."""
    descriptor, _ = open_noatime(path)
    try:
        if is_placeholder(os.fstat(descriptor)):
            return ""
        return DigestCalculator().compute_digest(descriptor)
    finally:
        os.close(descriptor)


def prefetch_paths(paths: Sequence[str], byte_count: int = _DEFAULT_PREFETCH_BYTES) -> None:
    """Ask the kernel to read the first `byte_count` bytes of all `paths`, so that later reads do not wait in turn.

    Do nothing if a sample of the files is in the page cache already, or on a platform other than Linux.
    """
    if sys.platform != "linux":
        return
    if not any(_call_with_descriptor(_is_uncached, path) for path in paths[::_CACHE_SAMPLE_STRIDE]):
        return

    def start_prefetch(descriptor: int) -> None:
        os.posix_fadvise(descriptor, 0, byte_count, os.POSIX_FADV_WILLNEED)

    for path in paths:
        _call_with_descriptor(start_prefetch, path)


def prefetch_descriptors(descriptors: Sequence[int], byte_count: int) -> None:
    """Prefetch files that are open already, as `prefetch_paths` does."""
    with suppress(OSError):
        if sys.platform == "linux" and any(map(_is_uncached, descriptors[::_CACHE_SAMPLE_STRIDE])):
            for descriptor in descriptors:
                os.posix_fadvise(descriptor, 0, byte_count, os.POSIX_FADV_WILLNEED)


def _is_uncached(descriptor: int) -> bool:
    """Return whether reading the first byte of an open file would have to wait for the disk."""
    if not hasattr(os, "RWF_NOWAIT"):  # a Python built for old systems, such as conda's, cannot test for that
        return True
    try:
        os.preadv(descriptor, [bytearray(1)], 0, os.RWF_NOWAIT)
    except BlockingIOError:
        return True
    return False


def _call_with_descriptor[Result](function: Callable[[int], Result], path: str) -> Result | None:
    """Open `path`, and return `function(descriptor)`.

    Return None on an `OSError`, and unless `path` is a local regular file whose access time a read preserves.
    """
    with suppress(OSError):
        stat_result = os.lstat(path)
        if stat.S_ISREG(stat_result.st_mode) and not is_placeholder(stat_result):
            descriptor, preserves_atime = open_noatime(path)
            try:
                if preserves_atime:
                    return function(descriptor)
            finally:
                os.close(descriptor)
    return None
