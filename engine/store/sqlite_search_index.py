"""Implements the search index with SQLite's FTS5, in a file separate from the space's database."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space.columns import IntColumn
from ebbtide.engine.store.search import NumberedEntry, SearchIndex, SearchIndexState
from ebbtide.engine.store.search_terms import SearchTerm

# Existing index files have these table and column names.
_SCHEMA_SCRIPT = """
    PRAGMA secure_delete = ON;
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(name, tags, folders, text, content='',
        tokenize='unicode61 remove_diacritics 2');
    CREATE TABLE IF NOT EXISTS state (key INTEGER PRIMARY KEY, mark TEXT, things BLOB, stamps BLOB);
"""
_BM25_COLUMN_WEIGHTS = "6, 4, 1.5, 1"  # for the name, the tags, the directories and the text


class _StateChunk(NamedTuple):
    """A row of the table `state`, in column order."""

    key: int
    header: str | None  # set only in the first chunk
    entry_bytes: bytes
    attribute_bytes: bytes


class SqliteSearchIndex(SearchIndex):
    """A contentless FTS5 table. It stores word positions but no text, so a single entry cannot be deleted."""

    def __init__(self, connection: sqlite3.Connection, state_chunk_bytes: int) -> None:
        self._connection = connection
        self._state_chunk_bytes = state_chunk_bytes
        self._saved_chunks: list[_StateChunk] = []
        connection.executescript(_SCHEMA_SCRIPT)
        super().__init__()

    @contextmanager
    def _write_transaction(self) -> Iterator[None]:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def _read_state(self) -> SearchIndexState | None:
        chunks = list(map(_StateChunk._make, self._connection.execute("SELECT * FROM state ORDER BY key")))
        self._saved_chunks = chunks
        if not chunks:
            return None
        return SearchIndexState(
            header=chunks[0].header or "",
            entry_bytes=b"".join(chunk.entry_bytes for chunk in chunks),
            attribute_bytes=b"".join(chunk.attribute_bytes for chunk in chunks),
        )

    def _write_state(self, state: SearchIndexState) -> None:
        """Write only the changed chunks of `state`, so that a small update writes little."""
        changed_chunks = []
        # An empty state still needs one chunk, for the header.
        offsets = range(0, max(len(state.entry_bytes), len(state.attribute_bytes)) + 1, self._state_chunk_bytes)
        for key, offset in enumerate(offsets, start=1):
            byte_range = slice(offset, offset + self._state_chunk_bytes)
            header = state.header if offset == 0 else None
            chunk = _StateChunk(key, header, state.entry_bytes[byte_range], state.attribute_bytes[byte_range])
            if chunk not in self._saved_chunks:
                changed_chunks.append(chunk)
        self._connection.executemany("REPLACE INTO state VALUES (?, ?, ?, ?)", changed_chunks)
        self._connection.execute("DELETE FROM state WHERE key > ?", (len(offsets),))

    def _clear_entries(self) -> None:
        self._connection.execute("INSERT INTO words (words) VALUES ('delete-all')")
        self._connection.execute("DELETE FROM state")
        self._saved_chunks = []

    def _insert_entries(self, entries: Iterable[NumberedEntry]) -> None:
        statement = "INSERT INTO words (rowid, name, tags, folders, text) VALUES (?, ?, ?, ?, ?)"
        self._connection.executemany(statement, entries)

    def _find_entry_numbers(self, terms: list[SearchTerm]) -> IntColumn:
        (joined_numbers,) = self._select_matches("group_concat(rowid)", terms, titles_only=False).fetchone()
        return np.fromstring(joined_numbers or "", int, sep=",")

    def _has_more_title_matches(self, terms: list[SearchTerm], threshold: int) -> bool:
        cursor = self._select_matches("1", terms, titles_only=True, limit_clause=f"LIMIT 1 OFFSET {threshold}")
        return cursor.fetchone() is not None

    def _score_entries(self, terms: list[SearchTerm], *, titles_only: bool) -> Iterable[tuple[int, float]]:
        # FTS5 gives a better match a lower value.
        return self._select_matches(f"rowid, -bm25(words, {_BM25_COLUMN_WEIGHTS})", terms, titles_only=titles_only)

    def _select_matches(
        self, result_columns: str, terms: list[SearchTerm], *, titles_only: bool, limit_clause: str = ""
    ) -> sqlite3.Cursor:
        """Select the SQL expressions `result_columns` from the entries that match all `terms`."""
        match_expression = " ".join(map(_format_term, terms))
        if titles_only:
            match_expression = f"{{name tags}}: ({match_expression})"
        query = f"SELECT {result_columns} FROM words WHERE words MATCH ? {limit_clause}"
        return self._connection.execute(query, (match_expression,))


def _format_term(term: SearchTerm) -> str:
    """Return `term` in the query syntax of FTS5."""
    phrase = f'"{term.text}"'
    return f"{phrase}*" if term.is_prefix else phrase
