"""Executes plain SQL on SQLite or PostgreSQL, without SQLAlchemy's per-row overhead.

Statements use `?` as the parameter placeholder on both backends.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table

from ebbtide.engine.space.columns import IntColumn

_ROWS_PER_INSERT = 1000
_INDEX_REBUILD_THRESHOLD_ROWS = 1000
_INT32_BYTES = 4
# The framing of PostgreSQL's binary COPY format.
_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_TRAILER = b"\xff\xff"


def execute_statement(connection: Connection, statement: str, *parameters: object) -> Any:
    """Execute `statement` and return the driver's cursor."""
    return _open_cursor(connection).execute(_convert_placeholders(connection, statement), parameters)


def fetch_scalar(connection: Connection, query: str, *parameters: object) -> Any:
    """Return the first column of the first result row, or None if there is no row."""
    row = execute_statement(connection, query, *parameters).fetchone()
    return row[0] if row else None


def stream_rows(connection: Connection, query: str) -> Iterator[Any]:
    """Iterate over the result of `query` without buffering it, which suits large rows.

    The connection cannot execute another statement until the iterator is exhausted.
    """
    cursor = _open_cursor(connection)
    query = _convert_placeholders(connection, query)
    rows: Iterator[Any] = cursor.stream(query) if _is_postgres(connection) else cursor.execute(query)
    return rows


def execute_many(connection: Connection, statement: str, rows: Iterable[Sequence[object]]) -> None:
    """Execute `statement` once for each parameter sequence in `rows`."""
    _open_cursor(connection).executemany(_convert_placeholders(connection, statement), rows)


def format_integer_list(numbers: Iterable[int]) -> str:
    """Format `numbers` as a literal operand of `IN`, because a statement's parameter count is limited."""
    literals = ",".join(map(str, map(int, numbers)))
    return f"({literals or 'NULL'})"


def upsert_row(connection: Connection, table: Table, row: Mapping[str, object]) -> None:
    """Insert `row`, or update the existing row that has the same primary key."""
    assignments = ", ".join(f"{name} = excluded.{name}" for name in row)
    statement = (
        f"INSERT INTO {table.name} ({', '.join(row)}) VALUES {_format_placeholders(len(row))}"
        f" ON CONFLICT {_format_primary_key(table)} DO UPDATE SET {assignments}"
    )
    execute_statement(connection, statement, *row.values())


def insert_rows(
    connection: Connection, table: Table, column_names: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Insert `rows` in bulk. Each row has one value for each of `column_names`."""
    target = f"{table.name} ({', '.join(column_names)})"
    if not _is_postgres(connection):
        execute_many(connection, f"INSERT INTO {target} VALUES {_format_placeholders(len(column_names))}", rows)
        return
    sql_types = [table.c[name].type.compile(connection.dialect) for name in column_names]
    # psycopg does not know the alias FLOAT.
    type_names = [sql_type.lower().replace("float", "float8") for sql_type in sql_types]
    with connection.connection.cursor().copy(f"COPY {target} FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(type_names)
        for row in rows:
            copy.write_row(row)


def insert_integer_rows(connection: Connection, table: Table, rows: IntColumn) -> None:
    """Insert the 2-D array `rows` into a table of 32-bit integer columns. This scales to millions of rows."""
    if _is_postgres(connection):
        _copy_integer_rows(connection, table, rows)
        return
    row_placeholders = _format_placeholders(rows.shape[1])
    # Multi-row statements halve the time.
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        chunk = rows[start : start + _ROWS_PER_INSERT]
        placeholders = ",".join([row_placeholders] * len(chunk))
        execute_statement(connection, f"INSERT INTO {table.name} VALUES {placeholders}", *chunk.ravel().tolist())


def _copy_integer_rows(connection: Connection, table: Table, rows: IntColumn) -> None:
    """Insert the 2-D array `rows` with PostgreSQL's binary COPY."""
    column_count = rows.shape[1]
    cell_dtype = [("byte_count", ">i4"), ("value", ">i4")]
    encoded_rows = np.empty(len(rows), [("column_count", ">i2"), ("cells", cell_dtype, (column_count,))])
    encoded_rows["column_count"] = column_count
    encoded_rows["cells"]["byte_count"] = _INT32_BYTES
    encoded_rows["cells"]["value"] = rows

    # Building an index afterwards takes half as long as updating it for each row.
    is_large = len(rows) > _INDEX_REBUILD_THRESHOLD_ROWS
    should_rebuild_index = is_large and is_table_empty(connection, table)
    if should_rebuild_index:
        execute_statement(connection, f"ALTER TABLE {table.name} DROP CONSTRAINT {table.name}_pkey")
    with connection.connection.cursor().copy(f"COPY {table.name} FROM STDIN (FORMAT binary)") as copy:
        copy.write(_COPY_HEADER + encoded_rows.tobytes() + _COPY_TRAILER)
    if should_rebuild_index:
        execute_statement(connection, f"ALTER TABLE {table.name} ADD PRIMARY KEY {_format_primary_key(table)}")


def is_table_empty(connection: Connection, table: Table) -> bool:
    return fetch_scalar(connection, f"SELECT 1 FROM {table.name} LIMIT 1") is None


def _is_postgres(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def _open_cursor(connection: Connection) -> Any:
    if _is_postgres(connection):
        # The text protocol would transfer bytes in hexadecimal.
        return connection.connection.cursor(binary=True)
    return connection.connection.cursor()


def _convert_placeholders(connection: Connection, statement: str) -> str:
    return statement.replace("?", "%s") if _is_postgres(connection) else statement


def _format_placeholders(count: int) -> str:
    return f"({','.join('?' * count)})"


def _format_primary_key(table: Table) -> str:
    return f"({', '.join(table.primary_key.columns.keys())})"
