"""Stores the content cache: the text and the classification of each distinct content in a space.

An entry is identified by a digest, and a document refers to it through `internal_fields.CONTENT_KEY`. Reading a file
needs no run lock, because the result is queued in `content_inbox`. As with `inbox`, whoever loads the space merges the
queue, and the next save empties it and deletes the entries to which no document refers any more.
"""

import json
import zlib
from collections.abc import Collection, Iterable, Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from ebbtide.engine.space.columns import IntColumn
from ebbtide.engine.space.content_state import ContentEntry, ContentLink, ContentStatus, TextState, Verdict
from ebbtide.engine.store import sql, tables

# In the order of the fields of `ContentEntry`, without its key.
_ENTRY_COLUMNS = (
    "status",
    "text_state",
    "message",
    "type",
    "verdict",
    "evidence",
    "is_ocr",
    "page_count",
    "date",
    "classifier",
)
_ENTRY_SELECTION = ", ".join(f"contents.{name}" for name in (*_ENTRY_COLUMNS, "key"))
_LINK_COLUMNS = ("thing", "fingerprint", "status", "text_state", "content", "atime_before", "atime_after")
_MAX_PARAMETER_COUNT = 500
_COMPRESSION_LEVEL = 1  # the fastest


class StoredText(NamedTuple):
    signature: bytes  # for finding similar documents
    text: str


class QueuedLinks(NamedTuple):
    links: list[ContentLink]
    last_key: int  # of `content_inbox`


def find_entries(connection: Connection, digests: Iterable[str]) -> dict[str, ContentEntry]:
    """Return the entry of each of `digests` that has one."""
    entries_by_digest = {}
    for batch in batched(digests, _MAX_PARAMETER_COUNT, strict=False):
        query = f"SELECT digest, {_ENTRY_SELECTION} FROM contents WHERE digest IN ({','.join('?' * len(batch))})"
        for digest, *values in sql.execute_statement(connection, query, *batch):
            entries_by_digest[digest] = _decode_entry(values)
    return entries_by_digest


def load_entries(connection: Connection, keys: Iterable[int]) -> dict[int, tuple[str, ContentEntry]]:
    """Return the digest and the entry for each of `keys` that exists."""
    query = f"SELECT key, digest, {_ENTRY_SELECTION} FROM contents WHERE key IN {sql.format_integer_list(keys)}"
    return {key: (digest, _decode_entry(values)) for key, digest, *values in sql.execute_statement(connection, query)}


def save_entry(connection: Connection, digest: str, entry: ContentEntry, stored_text: StoredText | None) -> None:
    """Insert or replace the entry for `digest`. If `stored_text` is None, an existing text is kept."""
    assignments = ", ".join(f"{name} = excluded.{name}" for name in _ENTRY_COLUMNS)
    statement = (
        f"INSERT INTO contents (digest, {', '.join(_ENTRY_COLUMNS)}) VALUES (?{', ?' * len(_ENTRY_COLUMNS)})"
        f" ON CONFLICT (digest) DO UPDATE SET {assignments} RETURNING key"
    )
    [(key,)] = sql.execute_statement(connection, statement, digest, *_encode_entry(entry)).fetchall()
    if stored_text:
        compressed_text = zlib.compress(stored_text.text.encode(errors="replace"), _COMPRESSION_LEVEL)
        row = {"content": key, "signature": stored_text.signature, "text": compressed_text}
        sql.upsert_row(connection, tables.content_texts, row)


def load_texts(connection: Connection, keys: Iterable[int]) -> dict[int, str]:
    """Return the text of each of `keys` that has one."""
    query = f"SELECT content, text FROM content_texts WHERE content IN {sql.format_integer_list(keys)}"
    return {key: zlib.decompress(text).decode() for key, text in sql.execute_statement(connection, query)}


def load_signatures(connection: Connection, keys: Iterable[int]) -> dict[int, bytes]:
    """Return the signature of each of `keys` that has one."""
    query = f"SELECT content, signature FROM content_texts WHERE content IN {sql.format_integer_list(keys)}"
    return {key: signature for key, signature in sql.execute_statement(connection, query) if signature}


def queue_links(connection: Connection, links: Sequence[ContentLink]) -> None:
    rows = [
        (row, fingerprint, entry.status.value, entry.text_state.value, entry.key, atime_before, atime_after)
        for row, fingerprint, entry, atime_before, atime_after in links
    ]
    sql.insert_rows(connection, tables.content_inbox, _LINK_COLUMNS, rows)


def load_queued_links(connection: Connection, last_key: int) -> QueuedLinks:
    """Load the links that were queued after `last_key`, oldest first, except those whose entry has been deleted."""
    link_selection = ", ".join(f"queue.{name}" for name in ("key", *_LINK_COLUMNS))
    query = (
        f"SELECT {link_selection}, {_ENTRY_SELECTION} FROM content_inbox AS queue"
        " LEFT JOIN contents ON contents.key = queue.content WHERE queue.key > ? ORDER BY queue.key"
    )
    links = []
    for queued_row in sql.execute_statement(connection, query, last_key):
        last_key, row, fingerprint, status, text_state, content_key, atime_before, atime_after, *values = queued_row
        if content_key is None:
            entry = ContentEntry(ContentStatus(status))
        elif values[-1] is not None:
            entry = _decode_entry([status, text_state, *values[2:]])
        else:
            continue
        links.append(ContentLink(row, fingerprint, entry, atime_before, atime_after))
    return QueuedLinks(links, last_key)


def delete_queued_links(connection: Connection, last_key: int) -> None:
    """Delete the links up to and including `last_key`."""
    sql.execute_statement(connection, "DELETE FROM content_inbox WHERE key <= ?", last_key)


def load_last_link_key(connection: Connection) -> int:
    """Return the key of the last queued link, or 0."""
    return int(sql.fetch_scalar(connection, "SELECT max(key) FROM content_inbox") or 0)


def delete_entries(connection: Connection, keys: Collection[int], text_keys: Collection[int]) -> None:
    """Delete the entries at `keys`, and only the texts at `text_keys`, unless a queued link needs them."""
    if not len(keys) and not len(text_keys):
        return
    if connection.dialect.name == "sqlite":
        sql.execute_statement(connection, "PRAGMA secure_delete = ON")
    queued_keys = "SELECT content FROM content_inbox WHERE content IS NOT NULL"
    entry_condition = f"IN {sql.format_integer_list(keys)} AND key NOT IN ({queued_keys})"
    sql.execute_statement(connection, f"DELETE FROM contents WHERE key {entry_condition}")
    text_condition = (
        f"IN {sql.format_integer_list([*keys, *text_keys])}"
        f" AND content NOT IN ({queued_keys} AND text_state = '{TextState.STORED}')"
    )
    sql.execute_statement(connection, f"DELETE FROM content_texts WHERE content {text_condition}")
    statement = (
        "UPDATE contents SET text_state = ? WHERE text_state = ?"
        f" AND key IN {sql.format_integer_list(text_keys)} AND key NOT IN (SELECT content FROM content_texts)"
    )
    sql.execute_statement(connection, statement, TextState.WITHHELD.value, TextState.STORED.value)
    for (condition_key,) in sql.execute_statement(connection, "SELECT condition FROM content_matches").fetchall():
        update_match_codes(connection, condition_key, np.array([*keys, *text_keys]), codes=0)


def load_match_codes(connection: Connection, condition_key: str, min_length: int) -> IntColumn:
    """Load the results of a condition on the text, with one byte for each content key. An untested text has 0."""
    data = sql.fetch_scalar(connection, "SELECT truths FROM content_matches WHERE condition = ?", condition_key)
    stored_bytes = zlib.decompress(data) if data else b""
    return np.frombuffer(bytearray(stored_bytes.ljust(min_length, b"\0")), np.int8)


def update_match_codes(connection: Connection, condition_key: str, keys: IntColumn, codes: IntColumn | int) -> None:
    """Store the results of a condition for the contents at `keys`."""
    all_codes = load_match_codes(connection, condition_key, int(keys.max()) + 1)
    all_codes[keys] = codes
    row = {"condition": condition_key, "truths": zlib.compress(all_codes.tobytes())}
    sql.upsert_row(connection, tables.content_matches, row)


def delete_links_of_rows(connection: Connection, rows: Iterable[int]) -> list[int]:
    """Delete the queued links of `rows`, and return the content keys that they had."""
    statement = f"DELETE FROM content_inbox WHERE thing IN {sql.format_integer_list(rows)} RETURNING content"
    return [key for (key,) in sql.execute_statement(connection, statement).fetchall() if key]


def _encode_entry(entry: ContentEntry) -> tuple[object, ...]:
    """Return the values of `_ENTRY_COLUMNS`."""
    return (
        entry.status.value,
        entry.text_state.value,
        entry.message,
        entry.document_type,
        entry.verdict.value,
        json.dumps(entry.evidence),
        entry.is_ocr,
        entry.page_count,
        entry.date,
        entry.classifier_checksum,
    )


def _decode_entry(values: Sequence[Any]) -> ContentEntry:
    entry = ContentEntry._make(values)
    return entry._replace(
        status=ContentStatus(entry.status),
        text_state=TextState(entry.text_state),
        verdict=Verdict(entry.verdict),
        evidence=tuple(json.loads(values[ContentEntry._fields.index("evidence")])),
        is_ocr=bool(entry.is_ocr),
    )
