"""Groups things, and ranks them within their groups."""

import re
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space.columns import (
    Array,
    DictionaryColumn,
    FloatColumn,
    IntColumn,
    Mask,
    RowIndices,
    compute_group_max,
    mask_run_starts,
    pack_pairs,
    repeat_indices,
)

UNRANKED = -1  # the peer class of a row that takes no part in a ranking

_MONTH_NAMES = (
    "jan(uary?|vier)?|f[eé][bv](ruary?|rier)?|mar(ch|s)?|märz|a[pv]r(il)?|ma[iy]|ju(ne?|ni|in)|jul[iy]?|juillet"
    "|aug(ust)?|août|sept?(ember|embre)?|o[ck]t(ober|obre)?|nov(ember|embre)?|d[eé][cz](ember|embre)?"
)
_EDITION_WORDS = "v|ver|version|rev|q|kw|cw|w|week|draft|entwurf|brouillon|final|copy|kopie|copie"
_MONTH_OR_EDITION_PATTERN = re.compile(rf"(?<![^\W\d_])({_MONTH_NAMES}|{_EDITION_WORDS})(?![^\W\d_])")
# Any other long number, such as an invoice number, identifies a different document.
_DATE_OR_SHORT_NUMBER_PATTERN = re.compile(r"(?<!\d)((19|20)\d\d(\d\d){0,2}|\d\d?)(?!\d)")
_SEPARATOR_PATTERN = re.compile(r"[\W_]+")


class GroupMemberships(NamedTuple):
    """Pairs of a row and a group that it belongs to. A row can belong to any number of groups."""

    rows: RowIndices
    groups: IntColumn


def get_series_key(path: str, name: str) -> str:
    """Return the key that all editions of a document share, or the empty string if no words remain.

    The key is the directory of `path`, followed by `name` without dates, short numbers and edition words.
    """
    directory, slash, _ = path.rpartition("/")
    stem = name.lower()
    suffix = ""
    if "." in name[1:]:
        stem, _, extension = stem.rpartition(".")
        suffix = f".{extension}"
    stem = _MONTH_OR_EDITION_PATTERN.sub("", stem)
    stem = _DATE_OR_SHORT_NUMBER_PATTERN.sub(" ", stem)
    stem = _SEPARATOR_PATTERN.sub(" ", stem).strip()
    return f"{directory}{slash}{stem}{suffix}" if stem else ""


def list_group_memberships(column: FloatColumn | DictionaryColumn) -> GroupMemberships:
    """Group rows by their value in `column`, or by each item if the values are lists. An unset cell has no group."""
    if not isinstance(column, DictionaryColumn):
        rows = np.flatnonzero(~np.isnan(column))
        _, groups = np.unique(column[rows], return_inverse=True)
        return GroupMemberships(rows, groups)
    if any(isinstance(value, tuple) for value in column.dictionary.values):
        item_lists = column.decode()
        all_items = [item for items in item_lists for item in items]
        return GroupMemberships(repeat_indices(item_lists), DictionaryColumn.from_values(all_items).codes)
    rows = np.flatnonzero(column.map_to_array(bool))
    # A read-only dictionary can hold the same value under several codes.
    groups_by_code = DictionaryColumn.from_values(column.dictionary.values).codes
    return GroupMemberships(rows, groups_by_code[column.codes[rows]])


def compute_peer_ranks(values: FloatColumn, memberships: GroupMemberships, peer_classes: IntColumn) -> FloatColumn:
    """Rank each row among the rows of its group that have the same peer class, with 1 for the highest value.

    Equal values share the better rank, and a row in several groups gets its best rank, so that a rule for "all but
    the first three" never selects too much. A row without a value or a group, or of class `UNRANKED`, gets NaN.
    """
    rows = memberships.rows
    is_ranked = ~np.isnan(values[rows]) & (peer_classes[rows] != UNRANKED)
    group_keys = pack_pairs(peer_classes[rows], memberships.groups)[is_ranked]
    rows = rows[is_ranked]
    order = np.lexsort((-values[rows], group_keys))
    sorted_rows = rows[order]
    is_group_start = mask_run_starts(group_keys[order])
    is_tie_start = is_group_start | mask_run_starts(values[sorted_rows])
    ranks = _find_run_starts(is_tie_start) - _find_run_starts(is_group_start) + 1.0
    return -compute_group_max(sorted_rows, -ranks, len(values))


def _find_run_starts(is_run_start: Mask) -> RowIndices:
    """Return, for each element, the index at which its run starts."""
    return np.maximum.accumulate(np.arange(len(is_run_start)) * is_run_start)


def compute_group_ranks(groups: IntColumn, *scores: Array) -> IntColumn:
    """Rank each row within its group, with 0 for the highest score. Later `scores`, then row order, break ties."""
    descending_keys = [-score for score in reversed(scores)]
    order = np.lexsort((*descending_keys, groups))
    sorted_groups = groups[order]
    ranks = np.zeros(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(sorted_groups, sorted_groups)
    return ranks


def compute_average_precision(is_relevant: Mask) -> float:
    """Return the average precision of a ranking, where `is_relevant` has one flag per position, best first."""
    relevant_ranks = np.flatnonzero(is_relevant) + 1
    precisions = np.arange(1, len(relevant_ranks) + 1) / relevant_ranks
    return float(precisions.mean())
