"""Defines `Unit`, the granularity at which a reader detects changes, and lists the units in a directory tree."""

import os
import stat
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import blake2b
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import BinaryIO, NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.engine.formatting import format_size
from ebbtide.engine.service.sources import is_url
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import IntColumn

PathPredicate = Callable[[str], bool]
MAX_READ_BYTES = 256_000_000  # the default limit for a file that is read into memory at once

_MIN_READ_CHUNK_BYTES = 1 << 14
_CHECKSUM_CHUNK_BYTES = 1 << 20

_get_fingerprint = attrgetter("st_ino", "st_size", "st_mtime", "st_ctime")
get_fingerprint_size = itemgetter(1)  # the size in bytes, from a file's fingerprint


class Unit(NamedTuple):
    """A piece of a source's input that is read in one call of `Reader.read`, and again only when it changes.

    A unit is usually a file, but `Reader.units` can return one for a database or an API endpoint. The methods that
    read a file do so without updating its access time, where the system allows that.
    """

    path: str
    """The file's path, or a URL. It identifies the unit between scans."""

    root: str
    """The configured path of the source under which the unit was listed."""

    fingerprint: tuple[float, ...]
    """Numbers that change whenever the content does. For a file, they are its inode, size, mtime and ctime.

    They are hashed and stored, so they must not include strings, whose hashes differ between processes.
    """

    size: int = 0
    """The size in bytes, or 0 if it is unknown. It is used for batching, and to detect a source that was emptied."""

    start_offset: int = 0
    """The `Report.cursor` of the previous read if an append-only unit is being resumed, and otherwise 0."""

    def open(self) -> BinaryIO:
        """Open the file for binary reading, positioned at `start_offset`. The caller must close it."""
        descriptor = open_noatime(self.path)[0]
        file = open(descriptor, "rb")  # noqa: SIM115
        file.seek(self.start_offset)
        return file

    def read(self, max_bytes: int = MAX_READ_BYTES) -> bytes:
        """Return the whole file, regardless of `start_offset`. Raise `ValueError` if `size` exceeds `max_bytes`."""
        if self.size > max_bytes:
            raise ValueError(f"the file size is {format_size(self.size)}, and the limit is {format_size(max_bytes)}")
        # Creating a file object would take longer than reading a typical mail message.
        descriptor = open_noatime(self.path)[0]
        try:
            read_chunk = partial(os.read, descriptor, max(self.size, _MIN_READ_CHUNK_BYTES))
            return b"".join(iter(read_chunk, b""))
        finally:
            os.close(descriptor)

    def text(self) -> str:
        """Return the whole file decoded as UTF-8, without a byte order mark. Invalid bytes become U+FFFD."""
        return self.read().decode("utf-8-sig", "replace")

    @property
    def file_fields(self) -> dict[str, float]:
        """The fields to pass to `Report.thing` if the thing is this file, so that it can be preserved."""
        inode, size, mtime, ctime = self.fingerprint
        return {
            internal_fields.INODE: inode,
            "size": size,
            internal_fields.MTIME: mtime,
            internal_fields.CTIME: ctime,
        }

    def compute_prefix_checksum(self, length: int) -> int:
        """Return the CRC-32 of the first `length` bytes, or 0 for a URL, whose content is assumed to be append-only."""
        if is_url(self.path):
            return 0
        checksum = 0
        remaining_bytes = length
        with self._replace(start_offset=0).open() as file:
            while remaining_bytes > 0 and (chunk := file.read(min(remaining_bytes, _CHECKSUM_CHUNK_BYTES))):
                checksum = zlib.crc32(chunk, checksum)
                remaining_bytes -= len(chunk)
        return checksum


def build_file_unit(path: str, root: str, stat_result: os.stat_result) -> Unit:
    return Unit(path, root, _get_fingerprint(stat_result), stat_result.st_size)


def iter_file_units(
    root: str, is_input: PathPredicate, is_excluded: PathPredicate, listing_errors: list[OSError]
) -> Iterator[Unit]:
    """Yield a unit for each input file under `root`, without following symlinks.

    Args:
        root: A directory, or a file, which is then the only unit regardless of its name.
        is_input: Selects the files to yield.
        is_excluded: Selects the files and directories to skip.
        listing_errors: Receives an error for each subdirectory that cannot be listed.

    Raises:
        OSError: If `root` itself cannot be listed.
    """
    root_stat = os.stat(root)
    if not stat.S_ISDIR(root_stat.st_mode):
        yield build_file_unit(root, root, root_stat)
        return
    pending_directories = [root]
    while pending_directories:
        directory = pending_directories.pop()
        try:
            units = _list_directory(directory, root, is_input, is_excluded, pending_directories)
        except OSError as error:
            if directory == root:
                raise
            listing_errors.append(OSError(error.errno, error.strerror, directory))
        else:
            yield from units


def _list_directory(
    directory: str, root: str, is_input: PathPredicate, is_excluded: PathPredicate, pending_directories: list[str]
) -> list[Unit]:
    """Return the units directly in `directory`, and append its subdirectories to `pending_directories`."""
    prefix = f"{directory.rstrip('/')}/"
    paths = []
    fingerprints = []
    descriptor = open_noatime(directory, os.O_DIRECTORY)[0]
    try:
        with os.scandir(descriptor) as iterator:
            entries = sorted(iterator, key=os.DirEntry.inode)  # inode order minimises disk seeks
        for entry in entries:
            path = prefix + entry.name
            if is_excluded(path):
                continue
            if not entry.is_file(follow_symlinks=False):
                if entry.is_dir(follow_symlinks=False):
                    pending_directories.append(path)
            elif is_input(path):
                try:
                    fingerprints.append(_get_fingerprint(entry.stat(follow_symlinks=False)))
                except FileNotFoundError:
                    continue
                paths.append(path)
    finally:
        os.close(descriptor)
    # This function is the whole cost of scanning an unchanged mailbox. `tuple.__new__` creates the units in C,
    # whereas `Unit(...)` would make a Python call for each.
    unit_fields = zip(paths, repeat(root), fingerprints, map(get_fingerprint_size, fingerprints), repeat(0))
    return list(map(partial(tuple.__new__, Unit), unit_fields))


def compute_path_keys(paths: list[str]) -> IntColumn:
    """Return a 64-bit hash of each path. These keys identify units and roots in storage, and must not change."""
    digests = [blake2b(path.encode(errors="surrogatepass"), digest_size=8).digest() for path in paths]
    return np.frombuffer(b"".join(digests), np.int64)
