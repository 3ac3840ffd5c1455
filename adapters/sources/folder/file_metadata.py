"""Writes the metadata of scanned entries to the space: state, stat values, kind, owner and extended attributes."""

import os
import pwd
from contextlib import suppress
from functools import cached_property

import numpy as np

from ebbtide.adapters.filesystem.mounts import MountTrait
from ebbtide.adapters.process_pool import WorkerPool, split_into_chunks
from ebbtide.adapters.sources.folder import xattrs
from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.adapters.sources.folder.scanned_entries import ScannedEntries
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import (
    DictionaryColumn,
    FloatColumn,
    Mask,
    RowIndices,
    ValueDictionary,
    mask_differences,
)
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.schema import STATE_ARCHIVED, STATE_PRESENT, STATE_TRASHED

_STAT_CHECKSUM_MULTIPLIER = 1021  # a prime; the checksums are stored, so it must not change
_XATTR_FILES_PER_TASK = 5000


class MetadataRecorder:
    """Copies the metadata of the `scanned` entries into the fields of their rows.

    The constructor starts reading the extended attributes on `workers`.
    """

    def __init__(
        self, scan_context: ScanContext, scanned: ScannedEntries, workers: WorkerPool, classifier: DirectoryClassifier
    ) -> None:
        self._scan_context = scan_context
        self._space = scan_context.space
        self._now = scan_context.now
        self._scanned = scanned
        self._listing = scanned.listing
        self._rows = scanned.rows
        self._classifier = classifier
        self._changed_entries = np.flatnonzero(scanned.stat_changed_mask)
        path_chunks = split_into_chunks(take_rows(self._listing.paths, self._changed_entries), _XATTR_FILES_PER_TASK)
        self._xattr_chunks = workers.map(xattrs.read_xattr_fields, path_chunks)

    def update_metadata_checksums(self) -> RowIndices:
        """Store checksums of the mode, owner, link count and extended attributes of the changed entries.

        Returns:
            The files with a new ctime that neither those checksums, an edit, a rename nor a restore explains.
        """
        space = self._space
        scanned = self._scanned
        has_stored_checksums = internal_fields.STAT_CHECKSUM in space.fields
        entries = self._changed_entries if has_stored_checksums else np.arange(len(scanned))
        if not len(entries):
            return entries
        rows = self._rows[entries]
        is_explained = scanned.edited_mask | ~scanned.stat_changed_mask | self._listing.directory_mask
        is_explained |= scanned.renamed_mask | scanned.reappeared_mask
        is_explained = is_explained[entries]
        for field, checksums in (
            (internal_fields.STAT_CHECKSUM, self._compute_stat_checksums(entries)),
            (internal_fields.XATTR_CHECKSUM, self._compute_xattr_checksums(entries)),
        ):
            if has_stored_checksums:
                is_explained |= mask_differences(space.get_numeric_column(field)[rows], checksums)
            space.set_field(field, rows, checksums)
        return entries[~is_explained]

    def record_metadata(self, is_tracked: Mask) -> None:
        """Update the fields of all entries. `is_tracked` marks those whose times come from git instead."""
        self._record_presence()
        self._record_stat_fields(is_tracked)
        self._record_location_fields()
        # Names, owners and extended attributes cannot change without a change of ctime.
        if len(self._changed_entries):
            self._record_kinds(self._changed_entries)
            self._record_owners(self._changed_entries)
            self._record_xattr_fields(self._changed_entries)

    def _compute_stat_checksums(self, entries: RowIndices) -> FloatColumn:
        listing = self._listing
        checksums = listing.modes[entries]
        for column in (listing.uids, listing.gids, listing.link_counts):
            checksums = checksums * _STAT_CHECKSUM_MULTIPLIER + column[entries]
        return checksums

    def _compute_xattr_checksums(self, entries: RowIndices) -> FloatColumn:
        checksums = np.full(len(self._rows), np.nan)
        checksums[list(self._xattrs_by_entry)] = list(map(xattrs.compute_checksum, self._xattrs_by_entry.values()))
        return checksums[entries]

    @cached_property
    def _xattrs_by_entry(self) -> dict[int, xattrs.XattrValues]:
        """The extended attributes of each changed entry that has any. The first access waits for the workers."""
        self._scan_context.on_progress("Reading tags")
        return {
            int(self._changed_entries[chunk_index * _XATTR_FILES_PER_TASK + index]): values
            for chunk_index, values_by_index in enumerate(self._xattr_chunks)
            for index, values in values_by_index.items()
        }

    def _record_presence(self) -> None:
        """Set the state of all entries to present, and flag those that were restored or have just arrived."""
        space = self._space
        rows = self._rows
        is_moved = space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED, STATE_TRASHED)
        restored_rows = rows[is_moved[rows]]
        space.set_field(internal_fields.RESTORE_TIME, restored_rows, np.full(len(restored_rows), self._now))
        space.set_field(internal_fields.STATE, rows, STATE_PRESENT, self._now)
        has_arrived = self._scanned.new_mask | self._scanned.reappeared_mask
        arrived_rows = rows[has_arrived & ~self._listing.directory_mask]
        space.set_field(internal_fields.IS_NEW_ARRIVAL, arrived_rows, np.ones(len(arrived_rows)))

    def _record_stat_fields(self, is_tracked: Mask) -> None:
        space = self._space
        listing = self._listing
        rows = self._rows
        space.set_field("size", rows, listing.sizes, self._now)
        space.set_field("modified", rows, np.where(is_tracked | listing.directory_mask, np.nan, listing.mtimes))
        space.set_field(internal_fields.MTIME, rows, listing.mtimes)
        space.set_field(internal_fields.CTIME, rows, listing.ctimes)
        space.set_field(internal_fields.INODE, rows, listing.inodes)
        observed_since = np.where(is_tracked, np.nan, self._compute_first_scan_times())
        space.set_field(internal_fields.OBSERVED_SINCE, rows, observed_since)

    def _compute_first_scan_times(self) -> FloatColumn:
        """Return, for each entry, when its root was first scanned. A later file was observed since its creation."""
        stored_times = self._scanned.get_stored_values(internal_fields.OBSERVED_SINCE)
        first_scan_times = np.full(len(self._rows), self._now)
        for root_slice in self._listing.entry_slices_by_root.values():
            first_scan_time = np.fmin.reduce(stored_times[root_slice], initial=np.nan)
            if np.isnan(first_scan_time) and root_slice.stop > root_slice.start:
                # The median ctime is a second bound, because the system clock may be behind.
                ctimes = np.sort(self._listing.ctimes[root_slice])  # np.median would import numpy.ma
                first_scan_time = max(self._now, ctimes[len(ctimes) // 2])
            first_scan_times[root_slice] = first_scan_time
        return first_scan_times

    def _record_location_fields(self) -> None:
        is_noatime = self._listing.mask_mount_trait(MountTrait.NOATIME)
        self._space.set_field(internal_fields.IS_NOATIME, self._rows, np.where(is_noatime, 1, np.nan))
        for root, root_slice in self._listing.entry_slices_by_root.items():
            self._space.set_field(internal_fields.SOURCE_ROOT, self._rows[root_slice], os.path.basename(root))

    def _record_kinds(self, entries: RowIndices) -> None:
        """Derive `kind` from the extension, except where a reader that has parsed the file has set it."""
        listing = self._listing
        rows = self._rows[entries]
        is_directory = listing.directory_mask[entries]
        extensions = DictionaryColumn(listing.extensions.codes[entries], listing.extensions.dictionary)
        kinds = extensions.map_values(lambda extension: self._classifier.kinds_by_extension.get(extension, ""))
        kinds.codes[is_directory] = kinds.dictionary.get_or_create_code("collection")
        stored_kinds = self._space.get_text_column("kind")
        should_update = (stored_kinds.codes[rows] == 0) | ~self._scanned.new_mask[entries] | is_directory
        should_update &= (kinds.codes != 0) | ~stored_kinds.isin("email", "page")[rows]
        updated_kinds = DictionaryColumn(kinds.codes[should_update], kinds.dictionary)
        self._space.set_field("kind", rows[should_update], updated_kinds)

    def _record_owners(self, entries: RowIndices) -> None:
        uids, owner_codes = np.unique(self._listing.uids[entries], return_inverse=True)
        user_names = ValueDictionary(map(_get_user_name, uids.astype(int).tolist()))
        self._space.set_field("owner", self._rows[entries], DictionaryColumn(owner_codes, user_names))

    def _record_xattr_fields(self, entries: RowIndices) -> None:
        space = self._space
        for field in xattrs.XATTR_FIELDS:
            value_by_entry: dict[int, object] = {}
            # Only the tags have a field that no other source writes. The other fields may hold imported values, so
            # a missing attribute must not clear them.
            if field == internal_fields.XATTR_TAGS:
                had_tags = space.get_text_column(field).codes[self._rows[entries]] != 0
                value_by_entry = dict.fromkeys(entries[had_tags].tolist(), "")
            value_by_entry |= {
                entry: values[field] for entry, values in self._xattrs_by_entry.items() if field in values
            }
            rows = self._rows[list(value_by_entry)]
            space.set_field(field, rows, DictionaryColumn.from_values(value_by_entry.values()), self._now)


def _get_user_name(uid: int) -> str:
    """Return the login name for `uid`, or the number if there is no such user."""
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)
