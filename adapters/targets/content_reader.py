"""Reads the content of a document that is a file or a byte range, such as a message in a mailbox or a post in a zip.

The `source` of a document is either a file's path or `PATH//START:LENGTH:CRC32[:DEFLATE_OFFSET]`.
"""

import errno
import os
import zlib
from bisect import bisect_right
from collections.abc import Generator
from contextlib import closing
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.filesystem.noatime import open_noatime

_BYTE_RANGE_SEPARATOR = "//"  # never occurs in a normalised path
_COMPRESSED_BLOCK_BYTES = 1 << 14
_CHECKPOINT_INTERVAL_BYTES = 1 << 19  # of decompressed data


class _Checkpoint(NamedTuple):
    """A position in a deflate stream from which decompression can resume."""

    decompressed_offset: int
    file_offset: int
    decompressor: Any  # zlib does not export the type


def format_byte_range_path(container_path: str, start: int, length: int, checksum: int, deflate_offset: int = 0) -> str:
    """Return the source of a document that is a byte range of `container_path`.

    Args:
        container_path: The path of the file that contains the document.
        start: The offset of the document in the file, or in the decompressed data if `deflate_offset` is not 0.
        length: The size of the document in bytes.
        checksum: The CRC-32 of the document.
        deflate_offset: The file offset of the deflate stream that contains the document, or 0 if it is uncompressed.
    """
    source = f"{container_path}{_BYTE_RANGE_SEPARATOR}{start}:{length}:{checksum}"
    return f"{source}:{deflate_offset}" if deflate_offset else source


def get_container_path(source: str) -> str:
    """Return the path of the file that is, or contains, the document at `source`."""
    return source.partition(_BYTE_RANGE_SEPARATOR)[0]


def read_content_without_symlinks(source: str) -> Generator[bytes]:
    """Yield the content at `source`, and fail if a symlink has replaced the file or one of its ancestors."""
    directory = os.path.dirname(get_container_path(source))
    with file_operations.open_directory(directory) as directory_fd:
        relative_source = source[len(directory) :].lstrip("/")
        yield from read_content(relative_source, directory_fd)


def read_content(source: str, dir_fd: int | None = None) -> Generator[bytes]:
    """Yield the content at `source` in blocks.

    Raises:
        OSError: The file cannot be read or, after the last block, a byte range does not match its checksum.
    """
    path, _, byte_range = source.partition(_BYTE_RANGE_SEPARATOR)
    if byte_range:
        yield from _read_byte_range(path, byte_range, dir_fd)
    else:
        yield from file_operations.read_blocks(path, dir_fd)


def _read_byte_range(path: str, byte_range: str, dir_fd: int | None) -> Generator[bytes]:
    start, length, expected_checksum, *optional_fields = map(int, byte_range.split(":"))
    remaining_bytes = length
    checksum = 0
    descriptor, _ = open_noatime(path, dir_fd=dir_fd)
    try:
        if optional_fields:
            blocks = _read_deflated_blocks(descriptor, start, stream_offset=optional_fields[0])
        else:
            blocks = _read_uncompressed_blocks(descriptor, start, length)
        with closing(blocks):
            while remaining_bytes and (block := next(blocks, b"")[:remaining_bytes]):
                checksum = zlib.crc32(block, checksum)
                remaining_bytes -= len(block)
                yield block
        is_valid = checksum == expected_checksum
    except zlib.error:
        is_valid = False
    finally:
        os.close(descriptor)
    if not is_valid:
        raise OSError(errno.ESTALE, "It changed while it was being read")


def _read_uncompressed_blocks(descriptor: int, start: int, length: int) -> Generator[bytes]:
    """Yield the blocks that cover `length` bytes from `start`. The last block may extend beyond them."""
    read_size = min(length, file_operations.BLOCK_BYTES)
    for offset in range(start, start + length, file_operations.BLOCK_BYTES):
        yield os.pread(descriptor, read_size, offset)


def _read_deflated_blocks(descriptor: int, start: int, stream_offset: int) -> Generator[bytes]:
    """Yield the decompressed data of the deflate stream at `stream_offset`, from `start` to its end.

    Decompression resumes at the last checkpoint before `start`, and records new ones. Otherwise each of the thousands
    of posts in a file would decompress everything that precedes it.
    """
    stat_result = os.fstat(descriptor)
    checkpoints = _get_checkpoints(stat_result.st_dev, stat_result.st_ino, stat_result.st_ctime_ns, stream_offset)
    checkpoint_index = bisect_right(checkpoints, start, key=attrgetter("decompressed_offset")) - 1
    decompressed_offset, file_offset, saved_decompressor = checkpoints[checkpoint_index]
    decompressor = saved_decompressor.copy()
    while not decompressor.eof and (compressed_block := os.pread(descriptor, _COMPRESSED_BLOCK_BYTES, file_offset)):
        block = decompressor.decompress(compressed_block)
        file_offset += len(compressed_block)
        skipped_bytes = max(start - decompressed_offset, 0)
        if requested_data := block[skipped_bytes:]:
            yield requested_data
        decompressed_offset += len(block)
        if checkpoints[-1].decompressed_offset + _CHECKPOINT_INTERVAL_BYTES < decompressed_offset <= start:
            checkpoints.append(_Checkpoint(decompressed_offset, file_offset, decompressor.copy()))


@lru_cache(maxsize=2)
def _get_checkpoints(device: int, inode: int, ctime_ns: int, stream_offset: int) -> list[_Checkpoint]:
    """Return the cached list of a stream's checkpoints, to which the caller appends.

    `device`, `inode` and `ctime_ns` serve only as the cache key, which identifies one version of a file.
    """
    raw_deflate_decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
    return [_Checkpoint(decompressed_offset=0, file_offset=stream_offset, decompressor=raw_deflate_decompressor)]
