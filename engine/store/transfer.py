"""Copies and compares databases, within one backend or between SQLite and PostgreSQL."""

import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import Boolean, Connection, Table

from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.store import sql, tables
from ebbtide.engine.store.database import Database

type _TableRow = tuple[Any, ...]


def is_database_empty(database: Database) -> bool:
    with database.read_transaction() as connection:
        return all(sql.is_table_empty(connection, table) for table in tables.metadata.tables.values())


def copy_database(source: Database, target: Database) -> None:
    """Copy one consistent snapshot of `source` into the empty database `target`, and verify it before committing.

    Raises:
        OperationRejectedError: A table read back from `target` differs from what was written.
    """
    with source.read_transaction() as source_connection, target.write_transaction() as target_connection:
        for table in tables.metadata.tables.values():
            expected_checksum = _copy_table(source_connection, target_connection, table)
            if _compute_table_checksum(target_connection, table) != expected_checksum:
                raise OperationRejectedError(f"checksum mismatch after copying the table {table.name} to {target}")
        target.reset_key_sequences(target_connection)


def has_same_content(first_database: Database, second_database: Database) -> bool:
    return _compute_table_checksums(first_database) == _compute_table_checksums(second_database)


def _copy_table(source_connection: Connection, target_connection: Connection, table: Table) -> int:
    """Copy all rows of `table` in one pass, and return their checksum."""
    checksum = 0

    def read_and_hash_rows() -> Iterator[_TableRow]:
        nonlocal checksum
        for row in _stream_table_rows(source_connection, table):
            checksum += _hash_row(row)
            yield row

    sql.insert_rows(target_connection, table, table.c.keys(), read_and_hash_rows())
    return checksum


def _compute_table_checksums(database: Database) -> list[int]:
    with database.read_transaction() as connection:
        return [_compute_table_checksum(connection, table) for table in tables.metadata.tables.values()]


def _compute_table_checksum(connection: Connection, table: Table) -> int:
    """Return the sum of the row hashes, which does not depend on the order of the rows."""
    return sum(map(_hash_row, _stream_table_rows(connection, table)))


def _stream_table_rows(connection: Connection, table: Table) -> Iterator[_TableRow]:
    """Iterate over the rows of `table`, converting the integers that SQLite returns for booleans."""
    rows = sql.stream_rows(connection, f"SELECT {', '.join(table.c.keys())} FROM {table.name}")
    boolean_flags = [isinstance(column.type, Boolean) for column in table.c]
    if not any(boolean_flags):
        return rows
    return (
        tuple(bool(cell) if is_boolean else cell for cell, is_boolean in zip(row, boolean_flags, strict=True))
        for row in rows
    )


def _hash_row(row: _TableRow) -> int:
    return int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(row)).digest())
