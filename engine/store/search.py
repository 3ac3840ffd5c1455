"""Defines the backend-independent part of a space's full-text index.

The index uses the database's native full-text search. It holds only derived data, so it can always be rebuilt.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import count
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space.columns import Array, FloatColumn, IntColumn, Mask, RowIndices
from ebbtide.engine.store.search_attributes import SearchAttributes, TextCoverage
from ebbtide.engine.store.search_terms import SearchTerm, normalize_text

_MAX_SCORED_ENTRIES = 30_000
_TOMBSTONE_ROW = -1  # replaces the row of an outdated entry
_UNFINISHED_VERSION = "unfinished"  # the version of an index in which some rows have no entry yet
_HEADER_PREFIX = "format 2 "  # an index with any other prefix is rebuilt
_ENTRY_DTYPE = np.dtype([("row", "<i4"), ("checksum", "<i8")])


class SearchIndexState(NamedTuple):
    """The stored form of the attributes of `SearchIndex`."""

    header: str  # `_HEADER_PREFIX`, then the version and the type names as JSON
    entry_bytes: bytes
    attribute_bytes: bytes


class SearchIndexEntry(NamedTuple):
    """The searchable fields of one document."""

    name: str
    tags: str
    directories: str
    text: str


SearchEntryBatch = tuple[RowIndices, Iterable[SearchIndexEntry]]  # rows, and one entry for each row
type NumberedEntry = tuple[int, *tuple[str, ...]]  # an entry number, then the fields of a `SearchIndexEntry`


class ScoredRows(NamedTuple):
    rows: RowIndices
    scores: FloatColumn  # a higher score is a better match

    def select_rows(self, mask: Mask) -> ScoredRows:
        return ScoredRows(self.rows[mask], self.scores[mask])


class IndexTarget(NamedTuple):
    """The state of a space that an update of the index works towards."""

    version: str
    rows: RowIndices  # all things that the index should contain
    checksums: IntColumn  # for each of `rows`, an odd number that changes with the data from which its entry is built
    attributes: SearchAttributes


class SearchIndex(ABC):
    """An append-only full-text index, in which entries are numbered consecutively.

    Attributes:
        version: Identifies the state of the space that the entries describe.
        entry_rows: The row of each entry's thing, or `_TOMBSTONE_ROW` for an outdated entry.
        attributes: What a search needs to know about each thing, so that it does not have to load the space.
    """

    def __init__(self) -> None:
        self._load_state()

    def _load_state(self) -> None:
        state = self._read_state()
        if state is None or not state.header.startswith(_HEADER_PREFIX):
            state = SearchIndexState(_encode_header("", []), entry_bytes=b"", attribute_bytes=b"")
        self.version, type_names = json.loads(state.header.removeprefix(_HEADER_PREFIX))
        self._set_entries(np.frombuffer(state.entry_bytes, _ENTRY_DTYPE))
        self.attributes = SearchAttributes.from_bytes(state.attribute_bytes, type_names)

    def _set_entries(self, entries: Array) -> None:
        self._entries = entries
        self.entry_rows = entries["row"]

    def update_entries(
        self, target: IndexTarget, build_batches: Callable[[RowIndices], Iterable[SearchEntryBatch]]
    ) -> int:
        """Invalidate outdated entries, add entries for the rows of `target` that have none, and store its attributes.

        `build_batches` is called with the rows that have no entry. Rows that it omits are left for a later update.

        Returns:
            The number of rows that still have no entry.
        """
        rows = target.rows
        with self._write_transaction():
            self._load_state()
            # The extra last element stays 0. It is the one that `_TOMBSTONE_ROW` indexes.
            max_row = max(rows.max(initial=0), self.entry_rows.max(initial=0))
            checksums_by_row = np.zeros(max_row + 2, np.int64)
            checksums_by_row[rows] = target.checksums

            entries = self._entries.copy()
            is_outdated = checksums_by_row[self.entry_rows] != entries["checksum"]
            entries["row"][is_outdated] = _TOMBSTONE_ROW
            has_mostly_tombstones = np.count_nonzero(is_outdated) > len(rows)
            if not self.version or has_mostly_tombstones or self._has_confidential_text(target.attributes):
                self._clear_entries()
                entries = entries[:0]

            missing_rows = rows[~np.isin(rows, entries["row"])]
            new_rows = self._append_batches(build_batches(missing_rows), first_number=len(entries))
            new_entries = np.zeros(len(new_rows), _ENTRY_DTYPE)
            new_entries["row"] = new_rows
            new_entries["checksum"] = checksums_by_row[new_rows]
            entries = np.concatenate([entries, new_entries])

            unindexed_count = len(missing_rows) - len(new_rows)
            version = _UNFINISHED_VERSION if unindexed_count else target.version
            header = _encode_header(version, target.attributes.type_names)
            self._write_state(SearchIndexState(header, entries.tobytes(), target.attributes.to_bytes()))
        self.version = version
        self._set_entries(entries)
        self.attributes = target.attributes
        return unindexed_count

    def _has_confidential_text(self, new_attributes: SearchAttributes) -> bool:
        """Return whether a text has been withheld since the last update. A tombstone would keep its words."""
        row_count = min(self.attributes.row_count, new_attributes.row_count)
        was_permitted = ~self.attributes.mask_coverage(TextCoverage.WITHHELD, TextCoverage.NOT_A_DOCUMENT)
        is_withheld = new_attributes.mask_coverage(TextCoverage.WITHHELD)
        return bool((was_permitted[:row_count] & is_withheld[:row_count]).any())

    def _append_batches(self, batches: Iterable[SearchEntryBatch], first_number: int) -> RowIndices:
        """Insert the entries of `batches`, numbered from `first_number`, and return their rows."""
        row_batches = [np.zeros(0, int)]  # `concatenate` needs at least one array
        entry_numbers = count(first_number)

        def generate_numbered_entries() -> Iterator[NumberedEntry]:
            for rows, entries in batches:
                row_batches.append(rows)
                for entry, entry_number in zip(entries, entry_numbers, strict=False):
                    yield entry_number, *map(normalize_text, entry)

        # With a single stream, a database server indexes one batch while the next is being loaded.
        self._insert_entries(generate_numbered_entries())
        return np.concatenate(row_batches)

    def find_matches(self, terms: list[SearchTerm]) -> ScoredRows:
        """Return the things that match all `terms`, with their relevance scores. With no term, all things match."""
        if not terms:
            rows = self.entry_rows[self.entry_rows != _TOMBSTONE_ROW]
            return ScoredRows(rows, np.zeros(len(rows)))
        entry_count = len(self.entry_rows)
        entry_numbers = self._find_entry_numbers(terms)
        scores = np.zeros(entry_count)
        # Scoring costs ten times as much as matching, and says little about a very common word. If there are too many
        # matches, only those in titles are scored, and if these are also too many, none are.
        has_many_matches = len(entry_numbers) > _MAX_SCORED_ENTRIES
        if not has_many_matches or not self._has_more_title_matches(terms, _MAX_SCORED_ENTRIES):
            score_pairs = self._score_entries(terms, titles_only=has_many_matches)
            scored_entries = np.fromiter(score_pairs, [("number", int), ("score", float)])
            scored_entries = scored_entries[scored_entries["number"] < entry_count]
            scores[scored_entries["number"]] = scored_entries["score"]
        # Another process may have appended entries since the state was loaded.
        entry_numbers = entry_numbers[entry_numbers < entry_count]
        entry_numbers = entry_numbers[self.entry_rows[entry_numbers] != _TOMBSTONE_ROW]
        return ScoredRows(self.entry_rows[entry_numbers], scores[entry_numbers])

    @abstractmethod
    def _write_transaction(self) -> AbstractContextManager[None]:
        """Exclude other writers of the index."""

    @abstractmethod
    def _read_state(self) -> SearchIndexState | None:
        """Return the stored state, or None if the index has never been updated."""

    @abstractmethod
    def _write_state(self, state: SearchIndexState) -> None: ...

    @abstractmethod
    def _clear_entries(self) -> None: ...

    @abstractmethod
    def _insert_entries(self, entries: Iterable[NumberedEntry]) -> None: ...

    @abstractmethod
    def _find_entry_numbers(self, terms: list[SearchTerm]) -> IntColumn:
        """Return the numbers of the entries that match all `terms`, in ascending order."""

    @abstractmethod
    def _has_more_title_matches(self, terms: list[SearchTerm], threshold: int) -> bool:
        """Return whether more than `threshold` entries match in their title, which consists of the name and tags."""

    @abstractmethod
    def _score_entries(self, terms: list[SearchTerm], *, titles_only: bool) -> Iterable[tuple[int, float]]:
        """Return the number and the relevance score of each entry that matches all `terms`."""


def _encode_header(version: str, type_names: list[str]) -> str:
    return _HEADER_PREFIX + json.dumps([version, type_names])
