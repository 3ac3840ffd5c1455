"""Relates the entries of a directory listing to the rows of a space, and detects which entries have changed."""

from functools import cached_property

import numpy as np

from ebbtide.adapters.sources.folder.listing import NO_ENTRY, DirectoryListing
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, Mask, RowIndices, mask_differences
from ebbtide.engine.space.space import Space


class ScannedEntries:
    """The state that the stages of one scan share. Each array has one value per entry of `listing`.

    The masks compare `listing` with the fields of `space`, so create this before the scan updates those fields.

    Attributes:
        rows: The row of each entry.
        renamed_mask: Entries whose row had another path before this scan.
        new_mask: Entries that no scan has recorded yet.
        reappeared_mask: Entries whose row was deleted, archived or trashed.
        edited_mask: Entries whose size or mtime has changed.
        stat_changed_mask: Entries whose size, mtime or ctime has changed.
        immovable_reasons: Why each entry must not move, or "".
    """

    def __init__(self, space: Space, listing: DirectoryListing, rows: RowIndices, renamed_rows: list[int]) -> None:
        self._space = space
        self.listing = listing
        self.rows = rows
        self.renamed_mask: Mask = np.isin(rows, renamed_rows)
        self.new_mask: Mask = np.isnan(self.get_stored_values(internal_fields.INODE))
        self.reappeared_mask: Mask = space.get_text_column(internal_fields.STATE).codes[rows] != 0
        has_new_mtime = mask_differences(self.get_stored_values(internal_fields.MTIME), listing.mtimes)
        has_new_size = mask_differences(self.get_stored_values("size"), listing.sizes)
        has_new_ctime = mask_differences(self.get_stored_values(internal_fields.CTIME), listing.ctimes)
        self.edited_mask: Mask = has_new_mtime | has_new_size
        self.stat_changed_mask: Mask = self.edited_mask | has_new_ctime
        self.immovable_reasons = listing.immovable_reasons

    def __len__(self) -> int:
        return len(self.rows)

    def get_stored_values(self, field: str) -> FloatColumn:
        """Return the value that the space holds in the numeric `field` for each entry."""
        return self._space.get_numeric_column(field)[self.rows]

    def find_entries(self, paths: list[str]) -> RowIndices:
        """Return the entries of those `paths` that are in the listing."""
        sentinel_index = len(self._entry_by_row) - 1
        rows = np.minimum(self._space.ids.find_codes(paths), sentinel_index)
        entries = self._entry_by_row[rows]
        return entries[entries >= 0]

    def mask_unlisted_rows(self) -> Mask:
        """Return a mask of the space's rows that have no entry. Call it before the scan creates further rows."""
        return self._entry_by_row[:-1] < 0

    def mark_immovable(self, entries: RowIndices, reason: str) -> None:
        """Replace the immovable reason of `entries`, without changing the listing's codes."""
        if len(entries):
            dictionary = self.immovable_reasons.dictionary
            codes = self.immovable_reasons.codes.copy()
            codes[entries] = dictionary.get_or_create_code(reason)
            self.immovable_reasons = DictionaryColumn(codes, dictionary)

    @cached_property
    def _entry_by_row(self) -> RowIndices:
        """The entry of each row, or `NO_ENTRY`. The last element is a sentinel for unknown paths and later rows."""
        entry_by_row = np.full(len(self._space) + 1, NO_ENTRY)
        entry_by_row[self.rows] = np.arange(len(self.rows))
        return entry_by_row
