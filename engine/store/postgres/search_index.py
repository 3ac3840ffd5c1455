"""Implements the search index on PostgreSQL, with one `tsvector` for each entry."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from sqlalchemy import Connection

from ebbtide.engine.space.columns import IntColumn
from ebbtide.engine.store import sql
from ebbtide.engine.store.search import NumberedEntry, SearchIndex, SearchIndexState
from ebbtide.engine.store.search_terms import SearchTerm, split_words

_MATCH_CLAUSE = "FROM search, CAST(? AS tsquery) AS query WHERE words @@ query"
_SCORE_EXPRESSION = "2 * ln(1 + 50 * ts_rank(words, CAST(? AS tsquery), 1))"  # scaled to resemble BM25
_MAX_WORD_POSITION = 16383  # the highest position that a `tsvector` can store
_MAX_FIELD_CHARACTERS = 200_000  # a `tsvector` is limited to 1 MB
_FIELD_WEIGHTS = "ABCD"  # one weight label for each field of `SearchIndexEntry`
_TITLE_WEIGHTS = "AB"  # the labels of the name and the tags


def create_search_tables(connection: Connection) -> None:
    sql.execute_statement(connection, "CREATE TABLE search (entry integer NOT NULL, words tsvector NOT NULL)")
    sql.execute_statement(connection, "CREATE INDEX search_words ON search USING gin (words)")
    # The columns hold the fields of `SearchIndexState`, in order.
    sql.execute_statement(connection, "CREATE TABLE search_state (mark text, things bytea, stamps bytea)")


def truncate_search_tables(connection: Connection) -> None:
    sql.execute_statement(connection, "TRUNCATE search_state, search")


class PostgresSearchIndex(SearchIndex):
    """A search index that tokenises text in Python.

    The server's parser is unsuitable: it depends on the locale, and it does not split paths and addresses.
    """

    def __init__(self, connection: Connection, lock_key: int) -> None:
        self._connection = connection
        self._lock_key = lock_key
        super().__init__()

    @contextmanager
    def _write_transaction(self) -> Iterator[None]:
        sql.execute_statement(self._connection, f"SELECT pg_advisory_xact_lock({self._lock_key})")
        yield

    def _read_state(self) -> SearchIndexState | None:
        state_row = sql.execute_statement(self._connection, "SELECT * FROM search_state").fetchone()
        return SearchIndexState._make(state_row) if state_row else None

    def _write_state(self, state: SearchIndexState) -> None:
        sql.execute_statement(self._connection, "DELETE FROM search_state")
        sql.execute_statement(self._connection, "INSERT INTO search_state VALUES (?, ?, ?)", *state)

    def _clear_entries(self) -> None:
        sql.execute_statement(self._connection, "DELETE FROM search")

    def _insert_entries(self, entries: Iterable[NumberedEntry]) -> None:
        with self._connection.connection.cursor().copy("COPY search FROM STDIN") as copy:
            for entry_number, *fields in entries:
                copy.write_row((entry_number, " ".join(_generate_lexemes(fields))))

    def _find_entry_numbers(self, terms: list[SearchTerm]) -> IntColumn:
        query = f"SELECT string_agg(int4send(entry), '') {_MATCH_CLAUSE}"
        packed_numbers = sql.fetch_scalar(self._connection, query, _build_tsquery(terms, titles_only=False))
        entry_numbers = np.frombuffer(packed_numbers or b"", ">i4").astype(int)
        return np.sort(entry_numbers)

    def _has_more_title_matches(self, terms: list[SearchTerm], threshold: int) -> bool:
        query = f"SELECT 1 {_MATCH_CLAUSE} LIMIT 1 OFFSET {threshold}"
        return bool(sql.fetch_scalar(self._connection, query, _build_tsquery(terms, titles_only=True)))

    def _score_entries(self, terms: list[SearchTerm], *, titles_only: bool) -> Iterable[tuple[int, float]]:
        match_tsquery = _build_tsquery(terms, titles_only=titles_only)
        # With `&`, the rank would depend on the distance between the words.
        rank_tsquery = match_tsquery.replace("&", "|")
        query = f"SELECT entry, {_SCORE_EXPRESSION} {_MATCH_CLAUSE}"
        yield from sql.execute_statement(self._connection, query, rank_tsquery, match_tsquery)


def _generate_lexemes(fields: list[str]) -> Iterator[str]:
    """Yield each word of an entry's `fields` in `tsvector` syntax, with its position and its field's weight."""
    position = 0
    for weight, field in zip(_FIELD_WEIGHTS, fields, strict=True):
        first_position = position + 2  # the gap prevents a phrase from matching across two fields
        for position, word in enumerate(split_words(field[:_MAX_FIELD_CHARACTERS]), first_position):
            yield f"{word}:{min(position, _MAX_WORD_POSITION)}{weight}"


def _build_tsquery(terms: list[SearchTerm], *, titles_only: bool) -> str:
    """Return a `tsquery` that matches the entries that contain all `terms`."""
    weights = _TITLE_WEIGHTS if titles_only else _FIELD_WEIGHTS
    return " & ".join(f"({_format_phrase(term, weights)})" for term in terms)


def _format_phrase(term: SearchTerm, weights: str) -> str:
    """Return a `tsquery` that matches the words of `term` consecutively, in the fields labelled `weights`."""
    *leading_words, last_word = split_words(term.text)
    prefix_marker = "*" if term.is_prefix else ""
    operands = [f"{word}:{weights}" for word in leading_words]
    operands.append(f"{last_word}:{prefix_marker}{weights}")
    return " <-> ".join(operands)
