"""Lets the daemon distinguish Ebbtide's own reads from a user's.

inotify reports that a file was opened, but not by which process. While a daemon watches, every Ebbtide process
therefore records when it last opened a file of each name. The own-reads file consists of fixed-size slots, indexed by a
hash of the name, so that it needs no lock and does not grow.
"""

import os
import struct
import time
import zlib
from contextlib import suppress
from functools import lru_cache
from io import FileIO

from ebbtide.engine.state_files import get_default_state_directory

_FILE_NAME = "own-reads"
_SLOT = struct.Struct("d")  # a value of time.monotonic(), which all processes share
_SLOT_COUNT = 1 << 17


def create_own_reads_file() -> FileIO:
    """Create the own-reads file, so that other processes start writing to it, and open it for reading."""
    directory = get_default_state_directory()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    own_reads_file = FileIO(os.open(directory / _FILE_NAME, os.O_RDONLY | os.O_CREAT, 0o600))
    _open_for_writing.cache_clear()
    return own_reads_file


def record_own_read(path: str) -> bool:
    """Record that this process is opening `path`. Return False if no daemon has created the own-reads file."""
    now = time.monotonic()
    if writer := _open_for_writing(int(now)):
        with suppress(OSError):  # a full state disk must not prevent reading
            os.pwrite(writer.descriptor, _SLOT.pack(now), _get_slot_offset(path))
    return writer is not None


def get_last_own_read(own_reads_file: FileIO, name: str) -> float:
    """Return the monotonic time at which an Ebbtide process last opened a file called `name`, or 0."""
    content = os.pread(own_reads_file.fileno(), _SLOT.size, _get_slot_offset(name))
    if len(content) != _SLOT.size:  # the slot lies beyond the end of the file
        return 0
    timestamp: float = _SLOT.unpack(content)[0]
    return timestamp if timestamp <= time.monotonic() else 0  # a later value predates the last boot


class _Writer:
    """Closes its descriptor once neither the cache nor any thread refers to it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._close = os.close  # module attributes may be gone at interpreter shutdown

    def __del__(self) -> None:
        self._close(self.descriptor)


@lru_cache(maxsize=1)
def _open_for_writing(_second: int) -> _Writer | None:
    """Open the own-reads file, if it exists. `_second` is only the cache key, which makes the result expire."""
    with suppress(OSError):
        return _Writer(os.open(get_default_state_directory() / _FILE_NAME, os.O_WRONLY))
    return None


def _get_slot_offset(path: str) -> int:
    name = path.rpartition("/")[2]
    slot_index = zlib.crc32(os.fsencode(name)) % _SLOT_COUNT
    return slot_index * _SLOT.size
