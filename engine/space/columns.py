"""Defines the two column types and vectorised helpers for them.

A numeric column is an array of floats in which NaN is a missing value. A text or list column is dictionary-encoded.
"""

import struct
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, repeat
from operator import itemgetter
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]  # only where no alias below applies, or the element type varies
type Mask = NDArray[np.bool_]  # one flag for each row
type RowIndices = NDArray[np.integer[Any]]  # indices into a table's rows
type Codes = NDArray[np.integer[Any]]  # indices into a ValueDictionary
type IntColumn = NDArray[np.integer[Any]]  # counts, keys and checksums
type FloatColumn = NDArray[np.floating[Any]]  # NaN stands for a missing value
type FloatMatrix = NDArray[np.floating[Any]]  # two or more dimensions, such as samples by features
type Bitset = NDArray[np.uint8]  # a Mask packed into bits
type RowSelector = RowIndices | Mask | slice

ALL_ROWS = slice(None)

_MAX_BULK_LOOKUP_ITEMS = 1 << 16
_MAX_LOOKUP_TABLE_ENTRIES = 1 << 20
_SPARSE_DECODE_RATIO = 3  # with more values per code than this, converting all values to an array does not pay
_MIN_LOG_ODDS = -80  # the exponential of anything lower overflows 32-bit floats


class ValueDictionary:
    """Assigns consecutive integer codes to values, in order of first appearance.

    By default, code 0 is the empty string, which stands for an unset cell.
    """

    def __init__(self, values: Iterable[Any] = ("",)) -> None:
        self.values = list(values)
        self._codes_by_value: dict[Any, int] | None = None

    @classmethod
    def from_shared_list(cls, values: list[Any]) -> ValueDictionary:
        """Wrap `values` without copying the list. The result must only be read."""
        dictionary = cls()
        dictionary.values = values
        return dictionary

    @property
    def codes_by_value(self) -> dict[Any, int]:
        """The reverse index, which is built on first use."""
        if self._codes_by_value is None:
            self._codes_by_value = dict(zip(self.values, range(len(self.values)), strict=True))
        return self._codes_by_value

    def get_or_create_codes(self, items: Collection[Any]) -> Codes:
        """Return the code of each item, adding new items to the dictionary."""
        codes_by_value = self.codes_by_value
        if 1 < len(items) < _MAX_BULK_LOOKUP_ITEMS:
            with suppress(KeyError):  # This path is twice as fast, but fails if any item is new.
                packed_codes = struct.pack(f"{len(items)}i", *itemgetter(*items)(codes_by_value))
                return np.frombuffer(bytearray(packed_codes), np.int32)
        # Using the current size of the dict as the default code keeps the whole loop in C.
        next_codes = map(len, repeat(codes_by_value))
        codes = np.fromiter(map(codes_by_value.setdefault, items, next_codes, strict=False), np.int32, len(items))
        added_count = len(codes_by_value) - len(self.values)
        if added_count == len(items):
            self.values += items
        else:
            newest_first = list(islice(reversed(codes_by_value), added_count))
            self.values += reversed(newest_first)
        return codes

    def append_distinct(self, items: Collection[Any]) -> Codes | None:
        """Add `items` and return their codes, which is faster than `get_or_create_codes`.

        If any item is repeated or already present, leave the values unchanged and return None.
        """
        first_code = len(self.values)
        end_code = first_code + len(items)
        self.codes_by_value.update(zip(items, range(first_code, end_code), strict=True))
        if len(self.codes_by_value) != end_code:
            self._codes_by_value = None
            return None
        self.values += items
        return np.arange(first_code, end_code, dtype=np.int32)

    def get_or_create_code(self, item: Any) -> int:
        return int(self.get_or_create_codes([item])[0])

    def find_codes(self, items: Collection[Any]) -> Codes:
        """Return the code of each item, or -1 for an item that is not in the dictionary."""
        # A rescan usually lists the same ids in the same order, and then needs no reverse index.
        if self._codes_by_value is None and items == self.values[: len(items)]:
            return np.arange(len(items), dtype=np.int32)
        return np.fromiter(map(self.codes_by_value.get, items, repeat(-1)), np.int32, len(items))

    def decode(self, codes: Codes) -> list[Any]:
        """Return the value of each code."""
        values = self.values
        if len(codes) > 1:
            first_code = int(codes[0])
            end_code = int(codes[-1]) + 1
            if first_code >= 0 and end_code - first_code == len(codes) and (np.diff(codes) == 1).all():
                return values[first_code:end_code]
        if _SPARSE_DECODE_RATIO * len(codes) < len(values):
            return list(map(values.__getitem__, codes.tolist()))
        decoded_values: list[Any] = np.fromiter(values, object, len(values)).take(codes).tolist()
        return decoded_values

    def replace_values(self, codes: list[int], values: list[Any]) -> None:
        """Make each of `codes` stand for the corresponding item of `values`, in place."""
        codes_by_value = self._codes_by_value or {}
        for code in codes:
            codes_by_value.pop(self.values[code], None)
        for code, value in zip(codes, values, strict=True):
            self.values[code] = value
            codes_by_value[value] = code
        is_index_complete = len(codes_by_value) == len(self.values)
        self._codes_by_value = codes_by_value if is_index_complete else None


@dataclass(frozen=True)
class DictionaryColumn:
    """A dictionary-encoded column of strings or tuples of strings. An unset cell is the empty string."""

    codes: Codes
    dictionary: ValueDictionary

    @classmethod
    def from_values(cls, items: Collection[Any]) -> DictionaryColumn:
        dictionary = ValueDictionary()
        return cls(dictionary.get_or_create_codes(items), dictionary)

    @classmethod
    def from_shared_list(cls, items: list[Any]) -> DictionaryColumn:
        """Wrap `items` without copying or deduplicating them. The result must only be read."""
        return cls(np.arange(len(items), dtype=np.int32), ValueDictionary.from_shared_list(items))

    def __getitem__(self, row: int) -> Any:
        return self.dictionary.values[self.codes[row]]

    def decode(self, rows: RowSelector = ALL_ROWS) -> list[Any]:
        """Return the values of `rows`."""
        return self.dictionary.decode(self.codes[rows])

    def map_to_array(self, function: Callable[[Any], Any], rows: RowSelector = ALL_ROWS, dtype: type = bool) -> Array:
        """Return `function(value)` for each of `rows`, as an array of `dtype`."""
        return self.map_batch_to_array(lambda values: np.fromiter(map(function, values), dtype, len(values)), rows)

    def map_batch_to_array(self, function: Callable[[list[Any]], Array], rows: RowSelector = ALL_ROWS) -> Array:
        """Return one result for each of `rows`, from a `function` that maps a list of values to an array.

        `function` receives either the dictionary's values or the rows' values, whichever list is shorter.
        """
        codes = self.codes[rows]
        if len(codes) < len(self.dictionary.values):
            return function(self.dictionary.decode(codes))
        return _take_by_code(function(self.dictionary.values), codes)

    def isin(self, *values: Any) -> Mask:
        """Return the mask of the rows that hold one of `values`."""
        return self.map_to_array(frozenset(values).__contains__)

    def map_values(self, function: Callable[[Any], Any]) -> DictionaryColumn:
        """Return a column of `function(value)`, calling `function` once per dictionary entry."""
        mapped_entries = DictionaryColumn.from_values([function(value) for value in self.dictionary.values])
        return DictionaryColumn(mapped_entries.codes.take(self.codes), mapped_entries.dictionary)

    def fill_missing(self, fallback: DictionaryColumn) -> DictionaryColumn:
        """Return a read-only column that takes its unset cells from `fallback`."""
        is_set = self.map_to_array(bool)
        if not is_set.any():
            return fallback
        codes = np.where(is_set, self.codes, fallback.codes + len(self.dictionary.values))
        combined_values = self.dictionary.values + fallback.dictionary.values
        return DictionaryColumn(codes, ValueDictionary.from_shared_list(combined_values))


Column = Array | DictionaryColumn


def _take_by_code(values_by_code: Array, codes: Codes) -> Array:
    """Return `values_by_code[codes]`.

    Most predicates single out one dictionary entry or none, and a comparison is several times faster than a lookup.
    """
    if values_by_code.dtype == bool:
        true_count = np.count_nonzero(values_by_code)
        if true_count == 1:
            return codes == int(values_by_code.argmax())
        if true_count == len(values_by_code) - 1:
            return codes != int(values_by_code.argmin())
    if len(values_by_code) and not mask_differences(values_by_code, values_by_code[:1]).any():
        return np.full(len(codes), values_by_code[0])
    return values_by_code.take(codes)


def create_missing_column(row_count: int) -> FloatColumn:
    """Return a read-only column of NaN that takes neither time nor memory, because most things lack most fields."""
    return np.broadcast_to(np.nan, row_count)


def is_missing_column(values: Array) -> bool:
    """Return whether `values` is a broadcast NaN, as `create_missing_column` returns."""
    return values.strides == (0,) and bool(np.isnan(values[:1]).all())


@overload
def fill_missing_values(column: Array, fallback: Array) -> Array: ...
@overload
def fill_missing_values(column: Column, fallback: Any) -> Column: ...
def fill_missing_values(column: Column, fallback: Any) -> Column:
    """Return `column` with its unset cells taken from `fallback`, which is a column of the same type."""
    if isinstance(column, DictionaryColumn):
        return column.fill_missing(fallback)
    if is_missing_column(column):
        return np.asarray(fallback)
    return np.where(np.isnan(column), fallback, column)


def convert_mask_to_rows(mask: Mask) -> RowSelector:
    """Return the rows of `mask`, as a slice if they are contiguous, so that indexing makes no copy."""
    first_row = int(mask.argmax()) if len(mask) else 0
    contiguous_rows = slice(first_row, first_row + int(np.count_nonzero(mask)))
    return contiguous_rows if mask[contiguous_rows].all() else np.flatnonzero(mask)


def take_column_rows(columns: Iterable[Array], rows: RowSelector) -> list[Array]:
    """Return the same `rows` of each column."""
    if not isinstance(rows, slice) and rows.dtype == bool:
        rows = np.flatnonzero(rows)  # Indexing with integers is several times faster than with a mask.
    return [column[rows] for column in columns]


def assign_masked(codes: Codes, mask: Mask, code: int) -> None:
    """Perform `codes[mask] = code` in a twentieth of the time, using arithmetic that has no branch to mispredict."""
    codes += (code - codes) * mask


def mask_differences(old_values: Array, new_values: Array) -> Mask:
    """Return where two arrays differ, treating NaN as equal to NaN."""
    is_different = old_values != new_values
    if old_values.dtype.kind != "f":
        return is_different
    has_number = (old_values == old_values) | (new_values == new_values)  # NaN is unequal to itself.
    return is_different & has_number


def pack_pairs(first: IntColumn, second: IntColumn) -> IntColumn:
    """Combine each pair of non-negative 32-bit rows or codes into one sortable 64-bit key."""
    return first.astype(np.int64) << 32 | second


def mask_run_starts(sorted_values: Array) -> Mask:
    """Return the mask of the first element of each run of equal values."""
    first_flag = np.ones(min(len(sorted_values), 1), bool)
    return np.concatenate([first_flag, sorted_values[1:] != sorted_values[:-1]])


def sort_unique(values: Array) -> Array:
    """Return the same as `np.unique`, but by sorting, which is several times faster on millions of integers."""
    sorted_values = np.sort(values)
    return sorted_values[mask_run_starts(sorted_values)]


def mask_repeated_values(values: IntColumn) -> Mask:
    """Return the mask of the elements whose value occurs more than once."""
    sorted_values = np.sort(values)
    equals_previous = sorted_values[1:] == sorted_values[:-1]
    return np.isin(values, sorted_values[1:][equals_previous])


def factorize_values(values: IntColumn) -> tuple[IntColumn, Codes]:
    """Return the sorted distinct integers, and the index of each of `values` among them."""
    unique_values = sort_unique(values)
    if len(unique_values) and unique_values[0] >= 0 and unique_values[-1] < _MAX_LOOKUP_TABLE_ENTRIES:
        indices_by_value = np.empty(unique_values[-1] + 1, np.int64)
        indices_by_value[unique_values] = np.arange(len(unique_values))
        return unique_values, indices_by_value.take(values)
    return unique_values, np.searchsorted(unique_values, values)


def find_indices(values: Array, candidates: Array) -> RowIndices:
    """Return for each of `values` an index at which it occurs in `candidates`, or -1."""
    if not len(candidates):
        return np.full(len(values), -1)
    if np.array_equal(values, candidates):
        return np.arange(len(candidates))
    order = np.argsort(candidates)
    insertion_points = np.searchsorted(candidates[order], values)
    nearest_indices = order[np.minimum(insertion_points, len(candidates) - 1)]
    return np.where(candidates[nearest_indices] == values, nearest_indices, -1)


def repeat_indices(groups: Collection[Collection[Any]]) -> RowIndices:
    """Return, for each item of the flattened `groups`, the index of its group."""
    return np.arange(len(groups)).repeat(list(map(len, groups)))


def compute_group_max(rows: RowIndices, values: Array, row_count: int) -> FloatColumn:
    """Return the maximum of `values` grouped by `rows`, ignoring NaN. A row without a value gets NaN."""
    if not len(rows):
        return np.full(row_count, np.nan)
    if np.isnan(values.min()):
        values = np.fmax(values, -np.inf)
    maxima = np.full(row_count, -np.inf)
    np.maximum.at(maxima, rows, values)
    maxima[maxima == -np.inf] = np.nan
    return maxima


def compute_sigmoid(log_odds: FloatColumn) -> FloatColumn:
    return 1 / (1 + np.exp(-np.maximum(log_odds, _MIN_LOG_ODDS)))
