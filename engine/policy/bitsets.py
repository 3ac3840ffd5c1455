"""Provides operations on masks that are packed with `np.packbits`, which stores the first row in the highest bit."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from ebbtide.engine.space.columns import Bitset, Codes, IntColumn, Mask, RowIndices, ValueDictionary, factorize_values

_BITS_PER_BYTE = 8
_FIRST_ROW_BIT = 0b1000_0000
_MAX_UNGROUPED_ROW_COUNT = 64
_MAX_UINT32_PATTERN_BITS = 32
_MAX_INT64_PATTERN_BITS = 62


def create_empty_bitset(row_count: int) -> Bitset:
    return np.zeros((row_count + _BITS_PER_BYTE - 1) // _BITS_PER_BYTE, np.uint8)


def unpack_bitset(bitset: Bitset, row_count: int) -> Mask:
    return np.unpackbits(bitset, count=row_count).view(bool)


def extract_row_bitset(bitset: Bitset, row: int) -> Bitset:
    """Return a bitset of one row that holds the bit of `row`."""
    byte_index, bit_index = divmod(row, _BITS_PER_BYTE)
    return (bitset[byte_index : byte_index + 1] << bit_index) & _FIRST_ROW_BIT


def list_names_by_row(named_bitsets: Sequence[tuple[str, Bitset]], rows: RowIndices) -> list[tuple[str, ...]]:
    """Return, for each of `rows`, the names whose bitset has that row set. Equal results may share one tuple."""
    if not len(rows) or not named_bitsets:
        return [()] * len(rows)
    if len(rows) == 1:  # the fast path for a look-up of one document
        byte_index, bit_index = divmod(rows.item(), _BITS_PER_BYTE)
        row_bit = _FIRST_ROW_BIT >> bit_index
        return [tuple(name for name, bitset in named_bitsets if bitset.item(byte_index) & row_bit)]

    bitsets = [bitset for _, bitset in named_bitsets]
    if len(rows) > _MAX_UNGROUPED_ROW_COUNT and len(bitsets) <= _MAX_INT64_PATTERN_BITS:
        # The bits of a row fit in one integer, and there are usually few distinct patterns.
        bit_matrix, pattern_codes = _factorize_bit_patterns(bitsets, rows)
    else:
        bit_matrix = _build_bit_matrix(bitsets, rows)
        pattern_codes = np.arange(len(rows))

    names = np.array([name for name, _ in named_bitsets], object)
    _, name_indices = bit_matrix.nonzero()
    concatenated_names = iter(names.take(name_indices).tolist())
    name_counts = bit_matrix.sum(axis=1).tolist()
    names_by_pattern = ValueDictionary(tuple(islice(concatenated_names, name_count)) for name_count in name_counts)
    return names_by_pattern.decode(pattern_codes)


def _build_bit_matrix(bitsets: Sequence[Bitset], rows: RowIndices) -> IntColumn:
    """Return a matrix of 0 and 1 with a row for each of `rows` and a column for each of `bitsets`."""
    byte_indices = rows >> 3
    shifts = (7 - (rows & 7)).astype(np.uint8)
    row_bytes = np.stack([bitset.take(byte_indices) for bitset in bitsets])
    return ((row_bytes >> shifts) & 1).T


def _factorize_bit_patterns(bitsets: Sequence[Bitset], rows: RowIndices) -> tuple[IntColumn, Codes]:
    """Return the distinct rows of the bit matrix, and for each of `rows` the index of its pattern among them."""
    start_byte = int(rows.min()) // _BITS_PER_BYTE
    end_byte = int(rows.max()) // _BITS_PER_BYTE + 1
    pattern_dtype = np.uint32 if len(bitsets) <= _MAX_UINT32_PATTERN_BITS else np.int64
    patterns: IntColumn = np.zeros(_BITS_PER_BYTE * (end_byte - start_byte), pattern_dtype)
    for bit_index, bitset in enumerate(bitsets):
        bits: IntColumn = np.unpackbits(bitset[start_byte:end_byte]).astype(patterns.dtype)
        patterns |= bits << bit_index
    row_patterns = patterns[rows - _BITS_PER_BYTE * start_byte].astype(np.int64)
    distinct_patterns, pattern_codes = factorize_values(row_patterns)
    bit_matrix = (distinct_patterns[:, None] >> np.arange(len(bitsets))) & 1
    return bit_matrix, pattern_codes
