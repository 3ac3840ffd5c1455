"""Computes the SHA-256 of many open files, of which consecutive ones are often identical."""

import hashlib
import os
from collections.abc import Iterable, Iterator

from ebbtide.adapters.filesystem.extents import iterate_extents

_BLOCK_BYTES = 1 << 18
_ZEROS = memoryview(bytes(_BLOCK_BYTES))
_MAX_REMEMBERED_BYTES = 16 << 20

type _Block = tuple[int, bytes]  # an offset and the data at it


class DigestCalculator:
    """Remembers the last content that it has hashed, so that an identical file is only compared with it."""

    def __init__(self) -> None:
        self._last_content: tuple[int, list[_Block]] | None = None  # the size and the blocks
        self._last_digest = ""

    def compute_digest(self, descriptor: int, _scanned_size: int = 0) -> str:
        """Return the SHA-256 of an open file. Holes are hashed without being read."""
        stat_result = os.fstat(descriptor)
        extents = list(iterate_extents(descriptor, stat_result))
        blocks = _read_blocks(descriptor, extents)
        if sum(end - start for start, end in extents) > _MAX_REMEMBERED_BYTES:
            return _hash_blocks(stat_result.st_size, blocks)
        content = (stat_result.st_size, list(blocks))
        if content != self._last_content:
            self._last_digest = _hash_blocks(*content)
            self._last_content = content
        return self._last_digest


def _read_blocks(descriptor: int, extents: list[tuple[int, int]]) -> Iterator[_Block]:
    for start, end in extents:
        for offset in range(start, end, _BLOCK_BYTES):
            yield offset, os.pread(descriptor, min(end - offset, _BLOCK_BYTES), offset)


def _hash_blocks(size: int, blocks: Iterable[_Block]) -> str:
    """Return the SHA-256 of a file of `size` bytes that is zero outside `blocks`."""
    checksum = hashlib.sha256()

    def hash_zeros(byte_count: int) -> None:
        for offset in range(0, byte_count, _BLOCK_BYTES):
            checksum.update(_ZEROS[: byte_count - offset])

    position = 0
    for offset, data in blocks:
        hash_zeros(offset - position)
        checksum.update(data)
        position = offset + len(data)
    hash_zeros(size - position)
    return checksum.hexdigest()
