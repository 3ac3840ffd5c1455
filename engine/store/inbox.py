"""Queues posted records until a run merges them into the space.

Posting therefore needs neither a loaded space nor the run lock.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection

from ebbtide.engine import json_codec
from ebbtide.engine.space.record_loader import RecordLoader, RecordTable
from ebbtide.engine.space.schema import DataType
from ebbtide.engine.space.space import Space
from ebbtide.engine.store import sql


class _InboxEntry(NamedTuple):
    """A row of the table `inbox`, in column order."""

    key: int
    time: float
    record_type: str
    field_types_json: str
    tables_json: bytes


class _BatchKey(NamedTuple):
    """Consecutive entries with equal batch keys are loaded together."""

    record_type: str
    field_types_json: str
    entry_key: int | None  # set for an entry that must be loaded alone


def add_records(
    connection: Connection, time: float, field_types: Mapping[str, DataType], tables: Sequence[RecordTable]
) -> None:
    """Queue `tables`, which must all have the same record type, as one entry.

    The declared `field_types` are stored too, because the records were validated against them.
    """
    field_types_json = json.dumps(field_types)
    tables_json = json_codec.encode_json([table.columns for table in tables])
    statement = "INSERT INTO inbox (time, shape, fields, records) VALUES (?, ?, ?, ?)"
    sql.execute_statement(connection, statement, time, tables[0].record_type, field_types_json, tables_json)


def merge_into_space(connection: Connection, space: Space, last_key: int) -> int:
    """Load the entries with a key greater than `last_key` into `space`, and return the new last key."""
    cursor = sql.execute_statement(connection, "SELECT * FROM inbox WHERE key > ? ORDER BY key", last_key)
    for batch_key, batch in groupby(map(_InboxEntry._make, cursor), _get_batch_key):
        entries = list(batch)
        last_entry = entries[-1]
        field_types = {name: DataType(type_name) for name, type_name in json.loads(batch_key.field_types_json).items()}
        tables = (
            RecordTable(batch_key.record_type, columns, format_row_location=str)
            for entry in entries
            for columns in json_codec.decode_json(entry.tables_json)
        )
        RecordLoader(space, last_entry.time, field_types, is_persistent=True).load_tables(tables)
        space.plugin_state["imported"] = last_entry.time
        last_key = last_entry.key
    return last_key


def _get_batch_key(entry: _InboxEntry) -> _BatchKey:
    # A later record of a thing replaces an earlier one, so only entries of events and links can share a batch.
    entry_key = entry.key if entry.record_type == "things" else None
    return _BatchKey(entry.record_type, entry.field_types_json, entry_key)


def delete_records(connection: Connection, last_key: int) -> None:
    """Delete the entries up to and including `last_key`."""
    sql.execute_statement(connection, "DELETE FROM inbox WHERE key <= ?", last_key)
