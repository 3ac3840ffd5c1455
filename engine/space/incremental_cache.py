"""Caches derived values between assessments of one space, so that only what has changed is recomputed."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ebbtide.engine.space.columns import ALL_ROWS, Array, Mask, RowIndices, RowSelector, mask_differences

_COMPARISON_CHUNK_ROWS = 512


class _CacheEntry(NamedTuple):
    inputs: Sequence[Any]
    result: Any


class IncrementalCache:
    """Stores each result with its inputs and validates it against them, so callers never invalidate an entry.

    A single run would pay for this without benefit, so the cache is disabled by default.
    """

    def __init__(self, is_enabled: bool = False) -> None:
        self.is_enabled = is_enabled
        self._entries: dict[Hashable, _CacheEntry] = {}

    def get_by_identity[T](self, key: Hashable, inputs: Sequence[object], compute: Callable[[], T]) -> T:
        """Return the result cached under `key` if `inputs` are the same objects as before, or else call `compute`."""
        if not self.is_enabled:
            return compute()
        if key not in self._entries or not all(map(operator.is_, self._entries[key].inputs, inputs, strict=True)):
            self._entries[key] = _CacheEntry(inputs, compute())
        result: T = self._entries[key].result
        return result

    def get_by_equality[T](self, key: Hashable, state: object, compute: Callable[[], T]) -> T:
        """Return the result cached under `key` if `state` equals its previous value, or else call `compute`.

        These entries are small, so they are stored even if the cache is disabled.
        """
        if key not in self._entries or self._entries[key].inputs != [state]:
            self._entries[key] = _CacheEntry([state], compute())
        result: T = self._entries[key].result
        return result

    def get_by_row[Values: (Array, list[Any])](
        self, key: Hashable, inputs: Sequence[Array | list[Any]], compute: Callable[[RowSelector], Values]
    ) -> Values:
        """Return a column in which each row depends only on the same row of `inputs`.

        `compute` is called with the rows that are new or whose inputs have changed. If there are none, the previous
        result object is returned.
        """
        if not self.is_enabled:
            return compute(ALL_ROWS)
        previous_inputs, result = self._entries.get(key, _CacheEntry(inputs=(), result=[]))
        row_count = len(inputs[0])
        if not 0 < len(result) <= row_count:
            result = compute(ALL_ROWS)
        else:
            is_changed = np.arange(row_count) >= len(result)
            for old_column, new_column in zip(previous_inputs, inputs, strict=True):
                is_changed[: len(old_column)] |= _mask_changed_rows(old_column, new_column)
            if not is_changed.any():
                return result
            changed_rows = np.flatnonzero(is_changed)
            if len(changed_rows) == row_count:
                result = compute(ALL_ROWS)
            else:
                result = _copy_with_updates(result, row_count, changed_rows, compute(changed_rows))
        self._entries[key] = _CacheEntry([column.copy() for column in inputs], result)
        return result


def take_rows[T](values: list[T], rows: RowSelector) -> list[T]:
    """Return `values` at the indices `rows`, without a copy if that is all of them. A slice must be `ALL_ROWS`."""
    if isinstance(rows, slice) or (len(rows) == len(values) and (np.diff(rows) == 1).all()):
        return values
    return list(map(values.__getitem__, rows.tolist()))


def _mask_changed_rows(old_column: Array | list[Any], new_column: Array | list[Any]) -> Mask:
    """Return which rows of `old_column` differ in `new_column`, which may be longer."""
    row_count = len(old_column)
    if not isinstance(old_column, list):
        return mask_differences(old_column, np.asarray(new_column[:row_count]))
    is_changed = np.zeros(row_count, bool)
    if old_column == new_column:
        return is_changed
    for start in range(0, row_count, _COMPARISON_CHUNK_ROWS):
        chunk = slice(start, min(start + _COMPARISON_CHUNK_ROWS, row_count))
        if old_column[chunk] != new_column[chunk]:
            is_changed[chunk] = list(map(operator.ne, old_column[chunk], new_column[chunk], strict=True))
    return is_changed


def _copy_with_updates[Values: (Array, list[Any])](
    column: Values, row_count: int, rows: RowIndices, values: Values
) -> Values:
    """Return a copy of `column` that is extended to `row_count` rows and holds `values` at `rows`."""
    if isinstance(column, list):
        updated_list = column + [None] * (row_count - len(column))
        for row, value in zip(rows.tolist(), values, strict=True):
            updated_list[row] = value
        return updated_list
    updated_array = np.empty((row_count, *column.shape[1:]), column.dtype)
    updated_array[: len(column)] = column
    updated_array[rows] = values
    return updated_array
