"""Records which source file made which claim, so that its claims can be retracted when the file changes."""

from typing import NamedTuple

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Codes, FloatColumn, IntColumn, Mask, RowIndices, RowSelector, take_column_rows

# A predicate is either the name of a field, or one of these prefixes followed by the name of a relation or an event.
LINK_PREFIX = ">"  # a relation whose target is a row
REFERENCE_PREFIX = "?"  # a relation whose target is a reference that has yet to be resolved
EVENT_PREFIX = "@"  # a domain event

OWNERSHIP_PREDICATE = internal_fields.SOURCE_KIND  # the claim that a thing exists
REMOVED_UNIT_KEY = 0  # replaces the key of a unit that no longer exists


class Claims(NamedTuple):
    """A table with one row per claim of a source."""

    unit: IntColumn  # the key of the file that makes the claim
    thing: RowIndices
    predicate: Codes  # codes into the space's `predicates`
    value: FloatColumn  # a number, a time, a row, or a code into the field's dictionary or the space's `references`
    weight: FloatColumn  # a relation's weight, or the authority of a field's value

    @classmethod
    def concatenate(cls, *tables: Claims) -> Claims:
        """Concatenate `tables`, casting each column to its dtype in `EMPTY_CLAIMS`."""
        chunks_by_column = zip(EMPTY_CLAIMS, *tables, strict=True)
        return cls(*(np.concatenate(chunks, dtype=chunks[0].dtype, casting="unsafe") for chunks in chunks_by_column))

    def select_rows(self, rows: RowIndices | Mask) -> Claims:
        if rows.dtype == bool and rows.all():
            return self
        return Claims(*take_column_rows(self, rows))


class UnitTable(NamedTuple):
    """A table with one row per file that a source has read."""

    key: IntColumn  # a hash that identifies the file
    root: IntColumn  # a hash that identifies the source path under which it was discovered
    fingerprint_hash: IntColumn  # changes when the file has to be read again
    prefix_checksum: IntColumn  # a checksum of the bytes before `cursor`
    cursor: IntColumn  # how far an append-only file has been read
    skipped_record_count: IntColumn  # the number of its records that were skipped

    def select_rows(self, rows: RowSelector) -> UnitTable:
        return UnitTable(*take_column_rows(self, rows))


EMPTY_CLAIMS = Claims(
    unit=np.zeros(0, np.int64),
    thing=np.zeros(0, np.int32),
    predicate=np.zeros(0, np.int16),
    value=np.zeros(0, np.float64),
    weight=np.zeros(0, np.float32),
)
EMPTY_UNIT_TABLE = UnitTable(*(np.zeros(0, np.int64) for _ in UnitTable._fields))
