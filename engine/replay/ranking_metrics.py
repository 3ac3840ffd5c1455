"""Computes the normalized discounted cumulative gain (NDCG) of rankings."""

import numpy as np

from ebbtide.engine.space.columns import Codes, FloatColumn, IntColumn, mask_run_starts
from ebbtide.engine.space.ranking import compute_group_ranks


def compute_ndcg(
    gains: FloatColumn,
    scores: FloatColumn,
    *,
    cutoff: int | None = None,
    group_codes: Codes | None = None,
    tie_breakers: FloatColumn | None = None,
) -> float:
    """Return the NDCG of the ranking of items by descending `scores`.

    Args:
        gains: The non-negative gain of each item, such as 1 for a relevant item or 2 ** rating - 1.
        scores: The predicted score of each item.
        cutoff: The number of top ranks that count. By default all ranks count.
        group_codes: A small non-negative integer for each item. Each group is ranked separately. By default all
            items form one group.
        tie_breakers: Among items with equal scores, the one with the higher value ranks first. By default such items
            share their gains equally, which gives the expected NDCG over all of their orders.

    Returns:
        The mean NDCG of the groups that have a positive gain, or NaN if there is no such group.
    """
    if group_codes is None:
        group_codes = np.zeros(len(gains), int)
    if cutoff is None:
        cutoff = len(gains)
    secondary_keys = [] if tie_breakers is None else [tie_breakers]

    ideal_ranks = compute_group_ranks(group_codes, gains, *secondary_keys)
    ideal_dcg = _compute_group_dcg(gains, ideal_ranks, group_codes, cutoff)
    has_gain = ideal_dcg > 0
    if not has_gain.any():
        return float("nan")

    ranks = compute_group_ranks(group_codes, scores, *secondary_keys)
    if tie_breakers is None:
        gains = _average_tied_gains(gains, scores, group_codes)
    dcg = _compute_group_dcg(gains, ranks, group_codes, cutoff)
    return float((dcg[has_gain] / ideal_dcg[has_gain]).mean())


def _compute_group_dcg(gains: FloatColumn, ranks: IntColumn, group_codes: Codes, cutoff: int) -> FloatColumn:
    """Return the discounted cumulative gain of each group. `ranks` start at 0 within each group."""
    discounted_gains = np.where(ranks < cutoff, gains / np.log2(ranks + 2), 0)
    return np.bincount(group_codes, weights=discounted_gains)


def _average_tied_gains(gains: FloatColumn, scores: FloatColumn, group_codes: Codes) -> FloatColumn:
    """Return, for each item, the mean gain of the items that have the same group and score."""
    order = np.lexsort((scores, group_codes))
    is_tie_start = mask_run_starts(group_codes[order]) | mask_run_starts(scores[order])
    tie_codes = np.empty(len(gains), int)
    tie_codes[order] = np.cumsum(is_tie_start) - 1
    mean_gains = np.bincount(tie_codes, weights=gains) / np.bincount(tie_codes)
    return mean_gains[tie_codes]
