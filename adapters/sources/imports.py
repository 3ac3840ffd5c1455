"""Reads things, events and links from CSV and JSON Lines files, plain or gzipped."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched, chain, compress, islice
from typing import Any, NamedTuple

import msgspec

from ebbtide.adapters.sources.total_rows import find_total_rows
from ebbtide.engine.errors import BadInput
from ebbtide.engine.space.field_limits import check_empty_cell_count, check_field_count
from ebbtide.engine.space.record_format import (
    REQUIRED_COLUMNS_BY_RECORD_TYPE,
    REQUIRED_COLUMNS_MESSAGE,
    detect_record_type,
    normalize_column_name,
    normalize_record_keys,
)
from ebbtide.engine.space.record_loader import RECORD_CHUNK_SIZE, RecordTable
from ebbtide.engine.space.schema import BUILTIN_RELATIONS, RELATIONS_BY_INVERSE

MAX_LINE_LENGTH = 1 << 24
_HEADER_SEARCH_LINE_COUNT = 30  # an export may have title lines above its header
_MAX_HEADER_LENGTH = 50_000
_MAX_EXCERPT_LENGTH = 80
_CSV_DELIMITERS = ",;\t|"
_CODE_FENCE_ROW = ["```"]  # text that was pasted from Markdown includes its fences
_JSON_ARRAY_START = re.compile(r"\[\s*(\{|\]|$)")
_DAY_OR_MONTH_FIRST_DATE = re.compile(r"(?<![\w/-])\d\d?[/-]\d\d?[/-]\d\d")


class _CsvHeader(NamedTuple):
    line_index: int
    delimiter: str
    column_names: list[str]  # normalised; "" for an unnamed column
    record_type: str


def read_tables(
    paths: Sequence[str],
    on_progress: Callable[[str], None] = lambda _message: None,
    header_hint: str = REQUIRED_COLUMNS_MESSAGE,
) -> Iterator[RecordTable]:
    """Yield the records of the files at `paths`, in chunks. The format is detected from each file's content.

    Args:
        paths: The files to read. A name that ends in ".gz" is decompressed.
        on_progress: Receives a status message for each chunk.
        header_hint: Describes the required columns, in the error for a CSV file without a header.

    Raises:
        BadInput: If a file cannot be read or parsed. The message names the file and, if possible, the line.
    """
    for path in paths:
        try:
            record_count = 0
            for table in _read_file_tables(path, header_hint):
                first_column = next(iter(table.columns.values()))
                record_count += len(first_column)
                on_progress(f"Reading {path}: {record_count:,} records")
                yield table
        except (OSError, EOFError, zlib.error) as error:
            raise BadInput(f"{path}: {getattr(error, 'strerror', None) or error}") from None
        except UnicodeDecodeError:
            raise BadInput(f"{path}: not UTF-8 text; save it as UTF-8 (a gzipped file must end in .gz)") from None


def _read_file_tables(path: str, header_hint: str) -> Iterator[RecordTable]:
    open_file: Any = gzip.open if path.lower().endswith(".gz") else open
    with open_file(path, "rt", encoding="utf-8-sig", newline="") as file:
        lines = iter(partial(file.readline, MAX_LINE_LENGTH), "")
        leading_lines = list(islice(lines, _HEADER_SEARCH_LINE_COUNT))
        if any(len(line) == MAX_LINE_LENGTH for line in leading_lines):
            raise BadInput(f"{path}: a line is longer than the limit of {MAX_LINE_LENGTH:,} characters")
        first_line = _find_first_non_blank(leading_lines)
        if _JSON_ARRAY_START.match(first_line):
            raise BadInput(f"{path}: expected one JSON object per line, not a JSON list; convert it with `jq -c '.[]'`")
        if first_line.startswith("{"):
            yield from _read_json_tables(path, chain(leading_lines, lines))
        else:
            yield from _read_csv_tables(path, leading_lines, lines, header_hint)


def _find_first_non_blank(lines: list[str]) -> str:
    return next(filter(None, map(str.strip, lines)), "")


def _create_row_locator(path: str, line_numbers: Sequence[int]) -> Callable[[int], str]:
    """Return a function that maps a row index to "path:line", for error messages."""
    return lambda row: f"{path}:{line_numbers[row]}"


def _read_json_tables(path: str, lines: Iterator[str]) -> Iterator[RecordTable]:
    decode_object = msgspec.json.Decoder(dict).decode
    next_line_number = 1
    for chunk in batched(lines, RECORD_CHUNK_SIZE, strict=False):
        line_numbers: Sequence[int] = range(next_line_number, next_line_number + len(chunk))
        next_line_number += len(chunk)
        try:
            records = list(map(decode_object, chunk))
        except msgspec.DecodeError, RecursionError:
            # The slow path skips blank lines and locates errors.
            records_by_line = {
                line_number: _parse_json_line(f"{path}:{line_number}", line)
                for line_number, line in zip(line_numbers, chunk, strict=True)
                if line.strip()
            }
            line_numbers = list(records_by_line)
            records = list(records_by_line.values())
        yield from _split_by_record_type(path, records, line_numbers)


def _split_by_record_type(
    path: str, records: list[dict[str, Any]], line_numbers: Sequence[int]
) -> Iterator[RecordTable]:
    """Yield separate tables for the things, events and links in `records`."""
    records, all_keys = normalize_record_keys(records)
    candidate_types = [
        record_type
        for record_type, required_columns in REQUIRED_COLUMNS_BY_RECORD_TYPE.items()
        if all_keys.issuperset(required_columns)
    ]
    if len(candidate_types) == 1:
        yield from RecordTable.iter_from_records(candidate_types[0], records, _create_row_locator(path, line_numbers))
        return
    detected_types = list(map(detect_record_type, records))
    if None in detected_types:
        raise BadInput(f"{path}:{line_numbers[detected_types.index(None)]}: {REQUIRED_COLUMNS_MESSAGE}")
    for record_type in candidate_types:
        if rows := [row for row, detected_type in enumerate(detected_types) if detected_type == record_type]:
            locate_row = _create_row_locator(path, [line_numbers[row] for row in rows])
            yield from RecordTable.iter_from_records(record_type, [records[row] for row in rows], locate_row)


def _parse_json_line(location: str, line: str) -> dict[str, Any]:
    """Parse `line` with the standard library, which also accepts the surrogate escapes of non-UTF-8 file names."""
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise BadInput(f"{location}:{error.pos + 1}: expected one JSON object per line: {error.msg}") from None
    except RecursionError, ValueError:
        raise BadInput(f"{location}: nested too deeply, or a number is too long") from None
    if not isinstance(record, dict):
        raise BadInput(f"{location}: expected a JSON object")
    return record


def _split_csv_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_csv_header(path: str, leading_lines: list[str], header_hint: str) -> _CsvHeader:
    """Return the first line that has the required columns of a record type, with the delimiter that splits it most.

    Raises:
        BadInput: If there is no such line, or if it has duplicate or too many columns.
    """
    for line_index, line in enumerate(leading_lines):
        cells_by_delimiter = {
            delimiter: _split_csv_line(line[:_MAX_HEADER_LENGTH], delimiter) for delimiter in _CSV_DELIMITERS
        }
        delimiter = max(cells_by_delimiter, key=lambda candidate: len(cells_by_delimiter[candidate]))
        column_names = list(map(normalize_column_name, cells_by_delimiter[delimiter]))
        if record_type := detect_record_type(column_names):
            location = f"{path}:{line_index + 1}"
            check_field_count(location, filter(None, column_names))
            for name in column_names:
                if name and column_names.count(name) > 1:
                    raise BadInput(f"{location}: the column '{name}' appears twice")
            return _CsvHeader(line_index, delimiter, column_names, record_type)
    first_line = _find_first_non_blank(leading_lines)
    file_description = f"begins {first_line[:_MAX_EXCERPT_LENGTH]!r}" if first_line else "is empty"
    raise BadInput(f"{path}:1: no header found ({header_hint}); the file {file_description}")


def _read_csv_tables(
    path: str, leading_lines: list[str], remaining_lines: Iterator[str], header_hint: str
) -> Iterator[RecordTable]:
    csv.field_size_limit(MAX_LINE_LENGTH - 1)
    header = _find_csv_header(path, leading_lines, header_hint)
    header_line = leading_lines[header.line_index]
    # The header is repeated where several exports were concatenated.
    ignored_rows = (_split_csv_line(header_line, header.delimiter), _CODE_FENCE_ROW)
    header_width = len(header.column_names)
    # Spreadsheets can append thousands of unnamed columns, to which short rows need not be padded.
    used_width = max(column_number for column_number, name in enumerate(header.column_names, 1) if name)

    for rows, line_numbers in _iter_csv_chunks(path, header, leading_lines, remaining_lines):
        needs_cleanup = (
            set(map(len, rows)) != {header_width}
            or not all(map(any, rows))
            or any(ignored_row in rows for ignored_row in ignored_rows)
        )
        if needs_cleanup:
            check_empty_cell_count(path, len(rows), used_width, sum(map(len, rows)))
            rows_by_line = {
                line_number: _resize_row(f"{path}:{line_number}", row, header_width, used_width)
                for line_number, row in zip(line_numbers, rows, strict=True)
                if "".join(row).strip() and row not in ignored_rows
            }
            line_numbers = list(rows_by_line)
            rows = list(rows_by_line.values())
        if rows:
            # `strict` is off because the rows may lack the unnamed columns at the end.
            named_columns = zip(header.column_names, zip(*rows, strict=True), strict=False)
            columns = {name: _strip_cells(cells) for name, cells in named_columns if name}
            yield _build_csv_table(path, header.record_type, columns, line_numbers)


def _iter_csv_chunks(
    path: str, header: _CsvHeader, leading_lines: list[str], remaining_lines: Iterator[str]
) -> Iterator[tuple[list[list[str]], list[int]]]:
    """Yield the rows below `header` in chunks, each with the numbers of the lines on which its rows start."""
    data_lines = chain(leading_lines[header.line_index + 1 :], remaining_lines)
    has_space_after_delimiter = header.delimiter + " " in leading_lines[header.line_index]
    reader = csv.reader(data_lines, delimiter=header.delimiter, skipinitialspace=has_space_after_delimiter, strict=True)
    # Whether 01/02 is in January or February may show only far down the column, so such a file is one chunk.
    has_ambiguous_dates = _DAY_OR_MONTH_FIRST_DATE.search("".join(leading_lines[header.line_index :]))
    chunk_size = None if has_ambiguous_dates else RECORD_CHUNK_SIZE
    first_data_line_number = header.line_index + 2
    line_number = first_data_line_number
    while True:
        rows = []
        line_numbers = []
        try:
            for row in islice(reader, chunk_size):
                rows.append(row)
                line_numbers.append(line_number)
                line_number = first_data_line_number + reader.line_num
        except csv.Error as error:
            raise BadInput(f"{path}:{line_number}: not valid CSV (check for an unbalanced quote): {error}") from None
        if not rows:
            return
        yield rows, line_numbers


def _build_csv_table(
    path: str, record_type: str, columns: dict[str, Sequence[Any]], line_numbers: list[int]
) -> RecordTable:
    """Drop the total rows from `columns`, and split the cells that hold lists."""
    total_labels = find_total_rows(record_type, columns)
    warnings = [f"{path}:{line_numbers[row]}: skipped the total row {label!r}" for row, label in total_labels.items()]
    if total_labels:
        is_record = [row not in total_labels for row in range(len(line_numbers))]
        columns = {name: list(compress(cells, is_record)) for name, cells in columns.items()}
        # The last entry locates a table that has no rows left.
        line_numbers = [*compress(line_numbers, is_record), line_numbers[-1]]
    if record_type == "things":
        for name in columns.keys() & {*BUILTIN_RELATIONS, *RELATIONS_BY_INVERSE, "tags"}:
            columns[name] = list(map(_parse_list_cell, columns[name]))
    return RecordTable(record_type, columns, _create_row_locator(path, line_numbers), warnings)


def _strip_cells(cells: Sequence[str]) -> Sequence[str]:
    """Strip the whitespace around each cell, except from an absolute path, which can end in a space."""
    joined_cells = "\n".join(("", *cells, ""))  # one search is faster than a test per cell
    if "\n " not in joined_cells and " \n" not in joined_cells:
        return cells
    return [cell if cell.startswith("/") else cell.strip() for cell in cells]


def _resize_row(location: str, row: list[str], header_width: int, used_width: int) -> list[str]:
    """Truncate or pad `row` to `used_width` cells. Raise `BadInput` if it has values beyond `header_width`."""
    if "".join(row[header_width:]).strip():
        raise BadInput(
            f"{location}: {len(row)} cells, but the header has {header_width} columns; "
            "quote any cell that contains the delimiter"
        )
    return row[:used_width] + [""] * (used_width - len(row))


def _parse_list_cell(cell: str) -> Any:
    """Return the values in a JSON list, or between semicolons or bars. Return any other `cell` unchanged."""
    if cell.startswith("["):
        try:
            return json.loads(cell)
        except ValueError, RecursionError:
            return cell
    if ";" in cell or "|" in cell:
        return [value.strip() for value in re.split("[;|]", cell)]
    return cell
