"""Locates the data of sparse files, whose holes need not be read."""

import errno
import os
from collections.abc import Iterator

_BLOCK_BYTES = 512  # the unit of st_blocks


def iterate_extents(descriptor: int, stat_result: os.stat_result) -> Iterator[tuple[int, int]]:
    """Yield the start and end offset of each range of an open file that is not a hole."""
    size = stat_result.st_size
    if stat_result.st_blocks * _BLOCK_BYTES >= size:
        yield 0, size
        return
    end = 0
    while end < size:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # no data follows
                return
            raise
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        yield start, end
