"""Looks for a second indicator, besides its name, that a file is an installer or a leftover."""

import os
import re

import numpy as np

from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder.application_directories import is_installer_name
from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.adapters.sources.folder.formats import FileFormat, mask_formats
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.parallel_read import read_files_in_parallel
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import IntColumn, Mask, RowIndices
from ebbtide.engine.space.globs import GlobMatcher

# Only download managers write these.
_UNAMBIGUOUS_EXTENSIONS = ("crdownload", "opdownload", "filepart", "!ut", "!qb")
_OFFICE_EXTENSIONS = ("doc", "docx", "xls", "xlsx", "ppt", "pptx")
_MAX_LOCK_FILE_BYTES = 1024  # Microsoft Office's "~$name" lock file holds only a user name
_HEADER_BYTES = 1 << 18
_PACKAGE_SIGNATURES = (b"!<arch>\ndebian-binary", b"\xed\xab\xee\xdb", b"xar!", b"MSCF", b"[Flatpak Ref]")
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_INSTALLER_TOOLKIT = re.compile(
    rb"Nullsoft|Inno Setup|InstallShield|\.wixburn|Makeself|AndroidManifest\.xml|AppxManifest"
)
_MAGIC_BYTES = 32
_BOOT_RECORD = b"\0CD001\1EL TORITO SPECIFICATION"
_BOOT_RECORD_OFFSET = 17 * 2048
_SETUP_NAME = re.compile(r"(?:setup|install|installer)(?![a-z])", re.IGNORECASE)


class _Signature:
    """The values of the field `INSTALLER_SIGNATURE`, from the weakest evidence to the strongest."""

    NONE = 0
    WINDOWS_EXECUTABLE = 1
    INSTALLER = 2


def mask_confirmed_clutter(
    scan_context: ScanContext,
    listing: DirectoryListing,
    workers: WorkerPool,
    rows: RowIndices,
    formats: IntColumn,
    is_standalone: Mask,
    classifier: DirectoryClassifier,
) -> Mask:
    """Return a mask of the entries for which the location or the content confirms the name.

    `is_standalone` marks the entries that belong to no file set and to no application directory.
    """
    is_leftover = is_standalone & mask_formats(formats, FileFormat.LEFTOVER)
    is_installer = is_standalone & mask_formats(formats, FileFormat.INSTALLER)
    is_disposable = _mask_directories(listing, "downloads", classifier.download_directory_patterns)
    # In a directory called "temp", the extension "temp" is the same indicator again, and may mean temperature.
    is_temporary = _mask_directories(listing, "temporary", classifier.temporary_directory_patterns)
    is_disposable |= is_temporary & ~listing.extensions.isin("temp")
    is_confirmed = (is_leftover | is_installer) & is_disposable
    is_confirmed |= is_leftover & (listing.extensions.isin(*_UNAMBIGUOUS_EXTENSIONS) | (listing.sizes == 0))
    is_lock_file = listing.extensions.isin(*_OFFICE_EXTENSIONS) & (listing.sizes < _MAX_LOCK_FILE_BYTES)
    is_candidate = is_leftover | (is_standalone & (is_lock_file | listing.extensions.isin("db")))
    entries = np.flatnonzero(is_candidate & ~is_confirmed)
    is_confirmed[entries] = listing.get_or_compute_column(
        "is generated", entries, lambda uncached: [_is_generated(listing, entry) for entry in uncached.tolist()]
    )
    entries = np.flatnonzero(is_installer & ~is_confirmed & ~listing.placeholder_mask)
    is_confirmed[entries] = _mask_installer_signatures(scan_context, listing, workers, rows, entries)
    return is_confirmed


def _mask_directories(listing: DirectoryListing, cache_key: str, patterns: GlobMatcher) -> Mask:
    """Return a mask of the entries directly in a directory that matches `patterns`.

    Its subdirectories do not count, because a person has made them.
    """
    tree = listing.tree
    if cache_key not in tree.array_cache:
        tree.array_cache[cache_key] = tree.mask_matching_names(patterns)
    return tree.array_cache[cache_key][listing.directory_indices]


def _is_generated(listing: DirectoryListing, entry: int) -> bool:
    """Return whether a program evidently wrote the file for itself, or the finished file lies next to it."""
    path = listing.paths[entry]
    name = path.rpartition("/")[2].lower()
    if name.endswith(".db"):
        return name in ("thumbs.db", "ehthumbs.db")
    if name.startswith("~"):
        return True
    if name.count(".") < 2:
        return False
    finished_entry = listing.find_sibling(entry, path.rpartition(".")[0])
    return finished_entry is not None and bool(listing.sizes[finished_entry] >= listing.sizes[entry])


def _mask_installer_signatures(
    scan_context: ScanContext, listing: DirectoryListing, workers: WorkerPool, rows: RowIndices, entries: RowIndices
) -> Mask:
    """Return a mask over `entries` of those whose content confirms their name. Signatures are cached in `rows`."""

    def compute_required_signatures(uncached_entries: RowIndices) -> list[int]:
        return list(map(_get_required_signature, listing.get_names(uncached_entries)))

    space = scan_context.space
    field = internal_fields.INSTALLER_SIGNATURE
    required_signatures = listing.get_or_compute_column("required signature", entries, compute_required_signatures)
    has_installer_name = required_signatures != _Signature.NONE
    unread_entries = entries[has_installer_name & np.isnan(space.get_numeric_column(field)[rows[entries]])]
    signature_by_entry = read_files_in_parallel(
        scan_context, listing, workers, unread_entries, _read_signature, "Reading file signatures"
    )
    space.set_field(field, rows[list(signature_by_entry)], np.array(list(signature_by_entry.values()), float))
    return has_installer_name & (space.get_numeric_column(field)[rows[entries]] >= required_signatures)


def _get_required_signature(name: str) -> int:
    """Return the weakest signature that confirms `name`, or NONE if the name does not suggest an installer."""
    if not name.lower().endswith(".exe"):
        return _Signature.INSTALLER
    if not is_installer_name(name):
        return _Signature.NONE
    return _Signature.WINDOWS_EXECUTABLE if _SETUP_NAME.search(name) else _Signature.INSTALLER


def _read_signature(descriptor: int, size: int) -> int:
    """Return the `_Signature` of an open file. A plain disk image has none, because it may hold anything."""
    header = os.pread(descriptor, _MAGIC_BYTES, 0)
    if header.startswith((*_PACKAGE_SIGNATURES, _COMPOUND_FILE_SIGNATURE)):
        return _Signature.INSTALLER
    if header.startswith((b"MZ", b"PK", b"#!")):
        header_and_trailer = os.pread(descriptor, _HEADER_BYTES, 0)
        header_and_trailer += os.pread(descriptor, _HEADER_BYTES, max(size - _HEADER_BYTES, _HEADER_BYTES))
        if _INSTALLER_TOOLKIT.search(header_and_trailer):
            return _Signature.INSTALLER
        return _Signature.WINDOWS_EXECUTABLE if header.startswith(b"MZ") else _Signature.NONE
    is_bootable = (
        size > _BOOT_RECORD_OFFSET and os.pread(descriptor, len(_BOOT_RECORD), _BOOT_RECORD_OFFSET) == _BOOT_RECORD
    )
    return _Signature.INSTALLER if is_bootable else _Signature.NONE
