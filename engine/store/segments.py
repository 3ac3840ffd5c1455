"""Stores columns in fixed-length segments, so that loading is as fast as a memory copy and a change rewrites little.

A segment's format is `json` for a list, and otherwise the numpy dtype of its bytes. A segment that repeats one value is
stored as that value and its count, as in `<f8*4096`. The format may end in `#` and the CRC-32 of the data, because a
database does not detect every corrupt page, and corrupt numbers would look like valid values.
"""

import zlib
from collections.abc import Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Table

from ebbtide.engine import json_codec
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.space.columns import Array, FloatColumn
from ebbtide.engine.store import sql

SEGMENT_LENGTH = 4096  # values per segment
ColumnValues = Array | list[Any]

_JSON_FORMAT = "json"


class ChecksumError(OperationRejectedError):
    """A segment's data does not match its stored CRC-32."""


class _SegmentRow(NamedTuple):
    """A row of a segment table, in column order."""

    column_name: str
    number: int
    format_spec: str
    data: bytes


def read_columns(connection: Connection, table: Table) -> dict[str, ColumnValues]:
    """Read all columns that are stored in `table`, by name."""
    segment_rows = sql.stream_rows(connection, f"SELECT name, format, data FROM {table.name} ORDER BY name, number")
    return {
        column_name: _concatenate_segments([_decode_segment(format_spec, data) for _, format_spec, data in group])
        for column_name, group in groupby(segment_rows, itemgetter(0))
    }


def read_numeric_column(connection: Connection, table: Table, column_name: str) -> FloatColumn:
    """Read one column as floats. The result is empty if the column does not exist."""
    query = f"SELECT format, data FROM {table.name} WHERE name = ? ORDER BY number"
    segment_rows = sql.execute_statement(connection, query, column_name)
    segments = [_decode_segment(format_spec, data) for format_spec, data in segment_rows]
    return np.concatenate([np.zeros(0), *segments])


def read_values_at_rows(
    connection: Connection, table: Table, column_name: str, rows: list[int], default: Any
) -> list[Any]:
    """Read a column's values at `rows`, loading only the segments that contain them.

    A row beyond the end of the column gives `default`.
    """
    query = f"SELECT format, data FROM {table.name} WHERE name = ? AND number = ?"
    segments_by_number = {}
    for number in {row // SEGMENT_LENGTH for row in rows}:
        segment_row = sql.execute_statement(connection, query, column_name, number).fetchone()
        segments_by_number[number] = _decode_segment(*segment_row) if segment_row else []
    values = []
    for row in rows:
        segment = segments_by_number[row // SEGMENT_LENGTH]
        offset = row % SEGMENT_LENGTH
        values.append(segment[offset] if offset < len(segment) else default)
    return values


def write_changed_segments(
    connection: Connection, table: Table, columns: Mapping[str, ColumnValues], saved_columns: Mapping[str, ColumnValues]
) -> set[str]:
    """Write the segments in which `columns` differ from `saved_columns`, and truncate columns that have shrunk.

    Returns:
        The names of the columns for which a segment was written.
    """
    changed_column_names = set()
    for column_name, values in columns.items():
        saved_values = saved_columns.get(column_name, values[:0])
        if values is saved_values:
            continue
        if segment_rows := list(_encode_changed_segments(column_name, values, saved_values)):
            numbers = sql.format_integer_list(segment_row.number for segment_row in segment_rows)
            statement = f"DELETE FROM {table.name} WHERE name = ? AND number IN {numbers}"
            sql.execute_statement(connection, statement, column_name)
            sql.insert_rows(connection, table, table.c.keys(), segment_rows)
            changed_column_names.add(column_name)
        if len(values) < len(saved_values):
            statement = f"DELETE FROM {table.name} WHERE name = ? AND number >= ?"
            sql.execute_statement(connection, statement, column_name, _count_segments(values))
    return changed_column_names


def _encode_changed_segments(
    column_name: str, values: ColumnValues, saved_values: ColumnValues
) -> Iterator[_SegmentRow]:
    """Yield a table row for each segment in which `values` differ from `saved_values`."""
    for number in range(_count_unchanged_leading_segments(values, saved_values), _count_segments(values)):
        segment_slice = slice(number * SEGMENT_LENGTH, (number + 1) * SEGMENT_LENGTH)
        segment = values[segment_slice]
        saved_segment = saved_values[segment_slice]
        if isinstance(segment, list):
            if segment == saved_segment:
                continue
            format_spec = _JSON_FORMAT
            data = json_codec.encode_json(segment)
        else:
            data = segment.tobytes()
            if data == np.asarray(saved_segment).tobytes():
                continue
            format_spec = segment.dtype.str
            first_value = data[: segment.itemsize]
            if data == first_value * len(segment):
                format_spec += f"*{len(segment)}"
                data = first_value
        yield _SegmentRow(column_name, number, f"{format_spec}#{zlib.crc32(data)}", data)


def _count_unchanged_leading_segments(values: ColumnValues, saved_values: ColumnValues) -> int:
    """Return how many segments need no comparison. An array that was only appended to differs only at its end."""
    if isinstance(values, np.ndarray) and np.array_equal(values[: len(saved_values)], saved_values):
        return len(saved_values) // SEGMENT_LENGTH
    return 0


def _count_segments(values: ColumnValues) -> int:
    return (len(values) + SEGMENT_LENGTH - 1) // SEGMENT_LENGTH


def _decode_segment(format_spec: str, data: bytes) -> ColumnValues:
    """Decode `data`. Raise `ChecksumError` if `format_spec` has a checksum that does not match."""
    encoding, _, checksum = format_spec.partition("#")
    if checksum and checksum != str(zlib.crc32(data)):
        raise ChecksumError("a stored column does not match its checksum")
    if encoding == _JSON_FORMAT:
        return list(json_codec.decode_json(data))
    dtype, _, repeat_count = encoding.partition("*")
    return np.frombuffer(data * int(repeat_count or 1), dtype)


def _concatenate_segments(segments: list[Any]) -> ColumnValues:
    if isinstance(segments[0], list):
        return list(chain.from_iterable(segments))
    return np.concatenate(segments)
