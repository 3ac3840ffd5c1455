"""Finds identical files: by size, then by a checksum of their ends, and only then by a digest of all their content."""

import os
import zlib
from contextlib import suppress

import numpy as np

from ebbtide.adapters.filesystem.digests import DigestCalculator
from ebbtide.adapters.filesystem.noatime import compute_file_digest
from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder.checksum_cache import ChecksumCache
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.parallel_read import ParallelRead, sort_by_inode
from ebbtide.adapters.sources.folder.scanned_entries import ScannedEntries
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import (
    Array,
    DictionaryColumn,
    FloatColumn,
    Mask,
    RowIndices,
    mask_run_starts,
    sort_unique,
)
from ebbtide.engine.space.schema import MIN_REDUNDANT_BYTES, STATE_ARCHIVED
from ebbtide.engine.space.space import Space

_SAMPLE_BYTES = 4096
_LARGE_FILE_BYTES = 1 << 20  # the checksum of a larger file also covers a sample from its end
_SIZE_MULTIPLIER = 7919  # a prime that combines a size and a checksum into one key
_DIGEST_FILES_PER_TASK = 50
_PROGRESS_LABEL = "Comparing files of equal size"

# A key and an entry are packed into the 63 value bits of an int64.
_ENTRY_BITS = 28
_ENTRY_BITMASK = (1 << _ENTRY_BITS) - 1
_KEY_BITMASK = (1 << (63 - _ENTRY_BITS)) - 1


class DuplicateFinder:
    """Finds the scanned entries that have the same content as another, ignoring those in `is_alias`.

    Checksums and digests are cached in the space, and computed again for the entries whose stat values have changed.
    The constructor starts reading the files of equal size, so the caller can do other work before it needs the result.
    """

    def __init__(self, scan_context: ScanContext, scanned: ScannedEntries, workers: WorkerPool, is_alias: Mask) -> None:
        self._scan_context = scan_context
        self._space = scan_context.space
        self._scanned = scanned
        self._listing = scanned.listing
        self._rows = scanned.rows
        self._workers = workers

        changed_rows = self._rows[scanned.stat_changed_mask]
        self._space.set_field(internal_fields.PREFIX_CHECKSUM, changed_rows, np.full(len(changed_rows), np.nan))
        self._space.set_field(internal_fields.DIGEST, changed_rows, "")
        self._comparable_entries = _list_comparable_entries(self._listing, is_alias)
        self._equal_size_entries = _select_repeated_keys(self._comparable_entries, self._listing.sizes)
        cache_path = scan_context.checksum_cache_path
        self._checksum_cache = ChecksumCache(cache_path, scan_context.space, scanned) if cache_path else None
        if self._checksum_cache:
            self._checksum_cache.load_checksums(self._equal_size_entries)
        checksums = scanned.get_stored_values(internal_fields.PREFIX_CHECKSUM)
        unread_entries = self._equal_size_entries[np.isnan(checksums[self._equal_size_entries])]
        self._checksum_read = ParallelRead(
            scan_context, self._listing, workers, sort_by_inode(self._listing, unread_entries), _compute_sample_checksum
        )

    def find_identical_entries(self) -> RowIndices:
        """Finish the comparison, and return the entries whose digest another entry or an archived file has."""
        space = self._space
        new_checksums = self._checksum_read.wait_for_results(_PROGRESS_LABEL)
        new_checksum_rows = self._rows[new_checksums.entries]
        space.set_field(internal_fields.PREFIX_CHECKSUM, new_checksum_rows, np.array(new_checksums.values, float))
        checksums = self._scanned.get_stored_values(internal_fields.PREFIX_CHECKSUM)
        # An unreadable file has no checksum, and is never a duplicate.
        candidates = self._equal_size_entries[~np.isnan(checksums[self._equal_size_entries])]
        sample_keys = checksums + self._listing.sizes * _SIZE_MULTIPLIER
        candidates = _select_repeated_keys(candidates, sample_keys)

        self._update_archived_digests()
        archived_rows = find_comparable_archived_rows(space)
        if len(archived_rows):
            archived_sizes = space.get_numeric_column("size")[archived_rows]
            has_archived_size = np.isin(self._listing.sizes[self._comparable_entries], archived_sizes)
            candidates = np.union1d(candidates, self._comparable_entries[has_archived_size])
        self._update_digests(candidates, np.nan_to_num(sample_keys))
        if self._checksum_cache:
            self._checksum_cache.save_checksums(self._equal_size_entries)

        all_codes = space.get_text_column(internal_fields.DIGEST).codes
        digest_codes = all_codes[self._rows]
        candidates = candidates[digest_codes[candidates] != 0]
        is_in_archive = np.isin(digest_codes[candidates], all_codes[archived_rows])
        return sort_unique(np.append(_select_repeated_keys(candidates, digest_codes), candidates[is_in_archive]))

    def _update_archived_digests(self) -> None:
        """Store the digest of each archived file that was moved without being read, if a scanned file has its size."""
        space = self._space
        rows = np.flatnonzero(_mask_archived_files(space) & (space.get_text_column(internal_fields.DIGEST).codes == 0))
        rows = rows[np.isin(space.get_numeric_column("size")[rows], self._listing.sizes[self._comparable_entries])]
        if not len(rows):
            return
        for row, path in self._scan_context.find_archive_paths(rows.tolist()).items():
            self._scan_context.on_progress(f"Comparing {path}")
            # The archive may be offline, and the document may be a directory.
            with suppress(OSError):
                space.set_field(internal_fields.DIGEST, np.array([row]), compute_file_digest(path))

    def _update_digests(self, entries: RowIndices, sample_keys: FloatColumn) -> None:
        """Store the digest of each of `entries` that has none."""
        lacks_digest = self._space.get_text_column(internal_fields.DIGEST).codes[self._rows[entries]] == 0
        entries = sort_by_inode(self._listing, entries[lacks_digest])
        # Probable copies are read one after the other, so that `DigestCalculator` hashes only the first.
        _, first_indices, group_codes = np.unique(sample_keys[entries], return_index=True, return_inverse=True)
        entries = entries[np.argsort(first_indices[group_codes], kind="stable")]
        digest_read = ParallelRead(
            self._scan_context,
            self._listing,
            self._workers,
            entries,
            DigestCalculator().compute_digest,
            _DIGEST_FILES_PER_TASK,
        )
        digests = digest_read.wait_for_results(_PROGRESS_LABEL)
        digest_column = DictionaryColumn.from_values(digests.values)
        self._space.set_field(internal_fields.DIGEST, self._rows[digests.entries], digest_column)


def find_comparable_archived_rows(space: Space) -> RowIndices:
    """Return the archived files whose digest is known, and that are large enough for a second copy to matter."""
    return np.flatnonzero(_mask_archived_files(space) & (space.get_text_column(internal_fields.DIGEST).codes != 0))


def _mask_archived_files(space: Space) -> Mask:
    is_archived = space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED)
    return is_archived & (space.get_numeric_column("size") >= MIN_REDUNDANT_BYTES)


def _list_comparable_entries(listing: DirectoryListing, is_alias: Mask) -> RowIndices:
    """Return the non-empty files that may be read, with only the first of the hard links to each inode."""
    is_comparable = (listing.sizes > 0) & ~listing.placeholder_mask & ~is_alias
    link_entries = np.flatnonzero(listing.hard_link_mask)
    link_entries = link_entries[np.lexsort((listing.devices[link_entries], listing.inodes[link_entries]))]
    is_first_link = mask_run_starts(listing.inodes[link_entries]) | mask_run_starts(listing.devices[link_entries])
    is_comparable[link_entries[~is_first_link]] = False
    return np.flatnonzero(is_comparable)


def _select_repeated_keys(entries: RowIndices, keys: Array) -> RowIndices:
    """Return, sorted, those of `entries` that share their value in `keys` with another one.

    Each key and its entry are sorted as one integer, which is faster than an argsort. Keys that differ only in their
    high bits then compare as equal, which merely passes their entries on to the next, stricter comparison.
    """
    truncated_keys = keys[entries].astype(np.int64) & _KEY_BITMASK
    packed_pairs = np.sort((truncated_keys << _ENTRY_BITS) | entries)
    is_run_start = np.append(mask_run_starts(packed_pairs >> _ENTRY_BITS), True)
    is_unique = is_run_start[:-1] & is_run_start[1:]
    return np.sort(packed_pairs[~is_unique] & _ENTRY_BITMASK)


def _compute_sample_checksum(descriptor: int, size: int) -> int:
    checksum = zlib.crc32(os.pread(descriptor, _SAMPLE_BYTES, 0))
    if size > _LARGE_FILE_BYTES:
        checksum = zlib.crc32(os.pread(descriptor, _SAMPLE_BYTES, size - _SAMPLE_BYTES), checksum)
    return checksum
