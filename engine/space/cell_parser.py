"""Parses the cells of an imported table into typed columns."""

import math
import re
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ebbtide.engine.errors import format_unknown_name
from ebbtide.engine.space import quantities
from ebbtide.engine.space.columns import (
    ALL_ROWS,
    Codes,
    Column,
    DictionaryColumn,
    FloatColumn,
    Mask,
    RowSelector,
    ValueDictionary,
    repeat_indices,
)
from ebbtide.engine.space.schema import SCORE_FIELDS, THING_KINDS, DataType

_MISSING_VALUE_MARKERS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_NON_NEGATIVE_FIELDS = ("size", "age", "idle")
_PLAIN_NUMBERS_PATTERN = re.compile(r"[-\d.eE+ ]*")
_POINT_GROUPED_NUMBER_PATTERN = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_DICTIONARY_SAMPLE_CELLS = 64

type _CellParser = Callable[[Any], Any]


class CellParseError(ValueError):
    """The cell at index `row` of a column is invalid."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class FlattenedIds(NamedTuple):
    """The ids in a column whose cells each hold an id or a list of ids."""

    cell_indices: RowSelector  # the cell that each id came from; ALL_ROWS if every cell holds exactly one
    ids: Sequence[str]


@dataclass(frozen=True)
class _NestedValue:
    """A hashable form of a mapping or of a list within a list, which only an untyped field may hold."""

    text: str

    def __repr__(self) -> str:
        return self.text


def parse_column(field: str, data_type: DataType, cells: Sequence[Any]) -> Column:
    """Parse `cells` as values of `data_type`, and apply the checks that are specific to `field`.

    Raises:
        CellParseError: A cell is invalid or out of range.
    """
    if data_type is DataType.LIST:
        return _parse_dictionary_column(cells, _parse_list_cell)
    if data_type is DataType.TEXT:
        return _parse_dictionary_column(cells, _TEXT_PARSERS_BY_FIELD.get(field, parse_text_cell))
    values = parse_numeric_column(data_type, cells)
    if data_type is DataType.SIZE:
        _reject_point_grouped_sizes(cells, values)
    if field in SCORE_FIELDS:
        _reject_masked_cells(cells, (values < 0) | (values > 1), "not between 0 and 1")
    elif field in _NON_NEGATIVE_FIELDS:
        _reject_masked_cells(cells, values < 0, "negative")
    return values


def _reject_masked_cells(cells: Sequence[Any], is_invalid: Mask, description: str) -> None:
    """Raise `CellParseError` for the first cell that `is_invalid` marks, if there is one."""
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise CellParseError(row, f"{cells[row]!r} is {description}")


def _reject_point_grouped_sizes(cells: Sequence[Any], sizes: FloatColumn) -> None:
    """Raise `CellParseError` for a text such as "2.500", which was parsed as 2.5 bytes but probably means 2500."""
    for row in np.flatnonzero(sizes < 1000).tolist():
        cell = cells[row]
        if isinstance(cell, str) and _POINT_GROUPED_NUMBER_PATTERN.fullmatch(cell):
            raise CellParseError(row, f"{cell!r} is ambiguous; write {cell.replace('.', '')}, or add a unit")


def parse_untyped_column(cells: Sequence[Any]) -> DictionaryColumn:
    """Parse `cells` as text or lists of text, which is how a field is stored until a rule set declares its type."""
    return _parse_dictionary_column(cells, _parse_untyped_cell)


def _parse_untyped_cell(cell: Any) -> tuple[str, ...] | str:
    if isinstance(cell, tuple):
        return _parse_list_cell(tuple(str(item) if isinstance(item, _NestedValue) else item for item in cell))
    if isinstance(cell, _NestedValue):
        return str(cell)
    return parse_text_cell(cell)


def parse_numeric_column(data_type: DataType, cells: Sequence[Any]) -> FloatColumn:
    """Parse `cells` as numbers, sizes, durations, dates or booleans. Raise `CellParseError` for an invalid cell."""
    with suppress(TypeError, ValueError, OverflowError):
        values = _convert_uniform_cells(data_type, cells)
        if values is not None and not np.isinf(values).any():
            return values
    day_first = quantities.detect_day_first(cells) if data_type is DataType.DATE else None

    def parse_cell(cell: Any) -> float:
        if cell is None or str(cell).strip().lower() in _MISSING_VALUE_MARKERS:
            return math.nan
        if data_type is DataType.DATE:
            return quantities.parse_date_value(cell, day_first)
        return quantities.parse_numeric_value(cell, data_type)

    codes, parsed_values = _parse_distinct_cells(cells, parse_cell)
    return np.array(parsed_values, float).take(codes)


def _convert_uniform_cells(data_type: DataType, cells: Sequence[Any]) -> FloatColumn | None:
    """Convert plain numbers, timestamps or ISO dates in bulk, without inspecting each cell in Python.

    For any other column, return None or raise TypeError, ValueError or OverflowError.
    """
    if data_type in (DataType.NUMBER, DataType.SIZE):
        with suppress(struct.error):
            return np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
        if set(map(type, cells)) <= {int, float, type(None)} or _PLAIN_NUMBERS_PATTERN.fullmatch(" ".join(cells)):
            return np.array(cells, float)
    elif data_type is DataType.DATE:
        if len(cells) and type(cells[0]) is float and set(map(type, cells)) == {float}:
            timestamps = np.array(cells)
            return timestamps if (np.abs(timestamps) < quantities.MAX_TIMESTAMP_SECONDS).all() else None
        if not any(map(str.isdigit, cells)):
            return quantities.convert_to_timestamps(list(map(datetime.fromisoformat, cells)))
    return None


def parse_text_cells(cells: Sequence[Any]) -> Sequence[str]:
    """Return `cells` as strings, without stripping or case folding, because ids are exact."""
    with suppress(TypeError):
        "".join(cells)  # This is the fastest way to check that all cells are strings.
        return cells
    codes, texts = _parse_distinct_cells(cells, parse_text_cell)
    return ValueDictionary(texts).decode(codes)


def parse_id_lists(cells: Sequence[Any]) -> FlattenedIds:
    """Flatten `cells`, each of which holds an id or a list of ids."""
    with suppress(CellParseError):
        return FlattenedIds(ALL_ROWS, parse_text_cells(cells))
    codes, distinct_id_lists = _parse_distinct_cells(cells, _parse_id_list_cell)
    id_lists = ValueDictionary(distinct_id_lists).decode(codes)
    return FlattenedIds(repeat_indices(id_lists), list(chain.from_iterable(id_lists)))


def _parse_id_list_cell(cell: Any) -> list[str]:
    items = cell if isinstance(cell, tuple) else [cell]
    return list(map(parse_text_cell, items))


def parse_text_cell(cell: Any) -> str:
    """Return a scalar as text, and None or NaN as the empty string. Raise ValueError for any other value."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, str | int | float | date):
        is_nan = cell != cell
        return "" if is_nan else str(cell)
    if cell is None:
        return ""
    raise ValueError(f"{cell!r} is not text")


def _parse_list_cell(cell: Any) -> tuple[str, ...] | str:
    """Return the distinct non-blank items of a tuple or of delimited text, or the empty string if there are none."""
    items = map(parse_text_cell, cell) if isinstance(cell, tuple) else re.split(r"[,;|]", parse_text_cell(cell))
    non_blank_items = filter(None, map(str.strip, items))
    return tuple(dict.fromkeys(non_blank_items)) or ""


def _parse_kind_cell(cell: Any) -> str:
    kind = parse_text_cell(cell).strip().lower()
    if kind and kind not in THING_KINDS:
        raise ValueError(format_unknown_name("kind", kind, THING_KINDS))
    return kind


def normalize_extension(cell: Any) -> str:
    """Return a file extension in lower case and without its leading dot."""
    return parse_text_cell(cell).lower().removeprefix(".")


_TEXT_PARSERS_BY_FIELD: dict[str, _CellParser] = {"kind": _parse_kind_cell, "ext": normalize_extension}


def _parse_dictionary_column(cells: Sequence[Any], parse_cell: _CellParser) -> DictionaryColumn:
    codes, parsed_values = _parse_distinct_cells(cells, parse_cell)
    # Different cells can parse to the same value, so the parsed values are encoded again.
    parsed_column = DictionaryColumn.from_values(parsed_values)
    return DictionaryColumn(parsed_column.codes.take(codes), parsed_column.dictionary)


def _parse_distinct_cells(cells: Sequence[Any], parse_cell: _CellParser) -> tuple[Codes, list[Any]]:
    """Call `parse_cell` once per distinct cell, and return each cell's code and each code's parsed value.

    Raises:
        CellParseError: `parse_cell` raised ValueError.
    """
    try:
        # The first cells often include every distinct value, which enables the fast path of `get_or_create_codes`.
        distinct_cells = ValueDictionary(dict.fromkeys(cells[:_DICTIONARY_SAMPLE_CELLS]))
        codes = distinct_cells.get_or_create_codes(cells)
    except TypeError:
        distinct_cells = ValueDictionary(())
        codes = distinct_cells.get_or_create_codes([_make_hashable(cell) for cell in cells])
    parsed_values: list[Any] = []
    try:
        parsed_values.extend(map(parse_cell, distinct_cells.values))
    except ValueError as error:
        invalid_code = len(parsed_values)  # `extend` keeps the values that preceded the failure.
        raise CellParseError(int(np.argmax(codes == invalid_code)), str(error)) from None
    return codes, parsed_values


def _make_hashable(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set):
        return tuple(_NestedValue(str(item)) if isinstance(item, list | dict) else item for item in cell)
    if isinstance(cell, dict):
        return _NestedValue(str(cell))
    return cell
