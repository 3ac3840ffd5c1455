"""Finds the zip and tar files whose complete contents lie next to them, by comparing every byte."""

import lzma
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.file_operations import BLOCK_BYTES
from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.adapters.filesystem.placeholders import is_placeholder
from ebbtide.adapters.sources.folder.scanned_entries import ScannedEntries
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, RowIndices

_EXTENSIONS = ("zip", "tar", "tgz", "tbz2", "txz", "gz", "bz2", "xz", "zst")
_SUFFIX_PATTERN = re.compile(r"(?: \(\d+\))?\.(?:zip|tgz|tbz2|txz|tar(?: \(\d+\))?(?:\.\w+)?)$", re.IGNORECASE)
_NO_MEMBER = "/"
_METADATA_PREFIX = "__MACOSX/"  # the Finder turns these members into attributes
# A zip file raises RuntimeError if it is encrypted, and its subclass NotImplementedError for an unknown compression.
_READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)


class _Member(NamedTuple):
    name: str
    size: int
    link_target: str | None  # set for a symlink
    open_content: Callable[[], IO[bytes] | None]


def record_unpacked_archives(scan_context: ScanContext, scanned: ScannedEntries, subtree_versions: FloatColumn) -> None:
    """Update `UNPACKED_DIRECTORY`. A file is compared again only if it or its directory has changed.

    `subtree_versions` has a number for each directory of the tree that changes with anything below that directory.
    """
    space = scan_context.space
    listing = scanned.listing
    tree = listing.tree
    is_candidate = listing.extensions.isin(*_EXTENSIONS) & ~listing.placeholder_mask
    is_candidate &= (tree.count_subdirectories() > 0)[listing.directory_indices]
    was_unpacked = space.get_text_column(internal_fields.UNPACKED_DIRECTORY).codes[scanned.rows] != 0
    _clear_results(scan_context, scanned.rows[was_unpacked & ~is_candidate])
    entries = np.array(
        [entry for entry in np.flatnonzero(is_candidate) if _SUFFIX_PATTERN.search(listing.paths[entry])], int
    )
    rows = scanned.rows[entries]
    is_unread = scanned.stat_changed_mask[entries] | (
        space.get_text_column(internal_fields.FIRST_MEMBER_NAME).codes[rows] == 0
    )
    first_names = [_read_first_name(listing.paths[entry]) for entry in entries[is_unread].tolist()]
    space.set_field(internal_fields.FIRST_MEMBER_NAME, rows[is_unread], DictionaryColumn.from_values(first_names))

    stored_checksums = space.get_numeric_column(internal_fields.UNPACKED_CHECKSUM)[rows].tolist()
    results_by_row = {}
    for entry, row, first_name, stored_checksum in zip(
        entries.tolist(),
        rows.tolist(),
        space.get_text_column(internal_fields.FIRST_MEMBER_NAME).decode(rows),
        stored_checksums,
        strict=True,
    ):
        path = listing.paths[entry]
        own_directory = _SUFFIX_PATTERN.sub("", path)
        member_directory = f"{os.path.dirname(path)}/{first_name}"
        # Each has the directory that would hold the files, the prefix of their names, and the directory's version.
        layouts = [
            (directory, prefix, float(subtree_versions[tree.index_by_path[directory]]))
            for directory, prefix in ((member_directory, f"{first_name}/"), (own_directory, ""))
            if directory in tree.index_by_path and tree.has_entry_mask[tree.index_by_path[directory]]
        ]
        checksum = zlib.crc32(ascii((float(listing.ctimes[entry]), layouts)).encode())
        if checksum != stored_checksum:
            if layouts:
                scan_context.on_progress(f"Comparing {path} with its unpacked files")
            directories = (directory for directory, prefix, _ in layouts if _is_unpacked(path, directory, prefix))
            results_by_row[row] = (checksum, next(directories, ""))
    compared_rows = np.array(list(results_by_row), int)
    checksums = np.array([checksum for checksum, _ in results_by_row.values()], float)
    space.set_field(internal_fields.UNPACKED_CHECKSUM, compared_rows, checksums)
    unpacked_directories = DictionaryColumn.from_values([directory for _, directory in results_by_row.values()])
    space.set_field(internal_fields.UNPACKED_DIRECTORY, compared_rows, unpacked_directories)


def _clear_results(scan_context: ScanContext, rows: RowIndices) -> None:
    scan_context.space.set_field(internal_fields.UNPACKED_DIRECTORY, rows, "")
    scan_context.space.set_field(internal_fields.UNPACKED_CHECKSUM, rows, np.full(len(rows), np.nan))


def _read_first_name(path: str) -> str:
    """Return the first component of the name of the first file in the archive `path`, or `_NO_MEMBER`."""
    with suppress(*_READ_ERRORS), _open_file(path) as file:
        for member in _iter_members(path, file):
            return member.name.partition("/")[0] or _NO_MEMBER
    return _NO_MEMBER


def _is_unpacked(path: str, directory: str, prefix: str) -> bool:
    """Return whether the archive `path` has files, and each is named `prefix` + X and equals `directory`/X."""
    has_members = False
    with suppress(*_READ_ERRORS), _open_file(path) as file:
        for member in _iter_members(path, file):
            if not member.name.startswith(prefix) or not _is_extracted(
                member, f"{directory}/{member.name.removeprefix(prefix)}"
            ):
                return False
            has_members = True
        return has_members
    return False


def _is_extracted(member: _Member, path: str) -> bool:
    # A symlink or ".." in the path would lead to a file that is not part of the directory.
    if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
        return False
    if member.link_target is not None:
        return os.readlink(path) == member.link_target
    with _open_file(path) as file:
        content = member.open_content()
        if content is None or (member.size and os.fstat(file.fileno()).st_size != member.size):
            return False
        while (block := content.read(BLOCK_BYTES)) == file.read(BLOCK_BYTES):
            if not block:
                return True
    return False


@contextmanager
def _open_file(path: str) -> Iterator[IO[bytes]]:
    """Open a local regular file. Raise `OSError` if reading it would update its access time, which counts as use."""
    descriptor, is_noatime = open_noatime(path)
    try:
        stat_result = os.fstat(descriptor)
        if not is_noatime or not stat.S_ISREG(stat_result.st_mode) or is_placeholder(stat_result):
            raise PermissionError(path)
        with open(descriptor, "rb", closefd=False) as file:
            yield file
    finally:
        os.close(descriptor)


def _iter_members(path: str, file: IO[bytes]) -> Iterator[_Member]:
    """Yield the members of an archive, except its directories."""
    if path.lower().endswith(".zip"):
        with zipfile.ZipFile(file) as zip_file:
            for info in zip_file.infolist():
                if not info.is_dir() and not info.filename.startswith(_METADATA_PREFIX):
                    is_symlink = stat.S_ISLNK(info.external_attr >> 16) and info.file_size < BLOCK_BYTES
                    link_target = os.fsdecode(zip_file.read(info)) if is_symlink else None
                    yield _Member(info.filename, info.file_size, link_target, partial(zip_file.open, info))
        return
    with tarfile.open(fileobj=file) as tar_file:
        for tar_info in tar_file:
            if not tar_info.isdir():
                link_target = tar_info.linkname if tar_info.issym() else None
                name = tar_info.name.removeprefix("./")
                yield _Member(name, tar_info.size, link_target, partial(tar_file.extractfile, tar_info))
