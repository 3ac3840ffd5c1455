"""Implements the usage rankings of other tools, as baselines for the buoyancy models."""

from collections.abc import Callable

import numpy as np

from ebbtide.engine.space.columns import FloatColumn, RowIndices, compute_group_max
from ebbtide.engine.space.ranking import compute_group_ranks

# Takes the row and the elapsed days of each usage event, and the row count. Returns a score for each row.
BaselineScorer = Callable[[RowIndices, FloatColumn, int], FloatColumn]

_ZOXIDE_FACTOR_BY_MAX_IDLE_DAYS = {1 / 24: 4, 1: 2, 7: 0.5}
_ZOXIDE_DEFAULT_FACTOR = 0.25
_FIREFOX_SAMPLE_SIZE = 10
_FIREFOX_HALF_LIFE_DAYS = 30
_KDE_DECAY_DAYS = 32
_ACT_R_DECAY_EXPONENT = 0.5
_ACT_R_MIN_ELAPSED_DAYS = 1e-5  # Keeps the score of a current event finite.


def _score_lru(event_rows: RowIndices, elapsed_days: FloatColumn, row_count: int) -> FloatColumn:
    """Return the negated days since the last use."""
    return np.nan_to_num(compute_group_max(event_rows, -elapsed_days, row_count), nan=-np.inf)


def _score_zoxide(event_rows: RowIndices, elapsed_days: FloatColumn, row_count: int) -> FloatColumn:
    """Return the number of uses, times a step function of the days since the last use."""
    idle_days = -_score_lru(event_rows, elapsed_days, row_count)
    recency_factors = np.select(
        [idle_days < max_idle_days for max_idle_days in _ZOXIDE_FACTOR_BY_MAX_IDLE_DAYS],
        list(_ZOXIDE_FACTOR_BY_MAX_IDLE_DAYS.values()),
        default=_ZOXIDE_DEFAULT_FACTOR,
    )
    return np.bincount(event_rows, minlength=row_count) * recency_factors


def _score_firefox(event_rows: RowIndices, elapsed_days: FloatColumn, row_count: int) -> FloatColumn:
    """Return the number of uses, times the mean exponential decay of the most recent uses."""
    use_counts = np.bincount(event_rows, minlength=row_count)
    is_sampled = compute_group_ranks(event_rows, -elapsed_days) < _FIREFOX_SAMPLE_SIZE
    decays = 2 ** (-elapsed_days / _FIREFOX_HALF_LIFE_DAYS)
    decay_sums = np.bincount(event_rows, weights=is_sampled * decays, minlength=row_count)
    return use_counts * decay_sums / np.clip(use_counts, 1, _FIREFOX_SAMPLE_SIZE)


def _score_kde(event_rows: RowIndices, elapsed_days: FloatColumn, row_count: int) -> FloatColumn:
    """Return the sum of the exponential decays of all uses."""
    return np.bincount(event_rows, weights=np.exp(-elapsed_days / _KDE_DECAY_DAYS), minlength=row_count)


def _score_act_r(event_rows: RowIndices, elapsed_days: FloatColumn, row_count: int) -> FloatColumn:
    """Return the sum of the power-law decays of all uses."""
    decays = np.maximum(elapsed_days, _ACT_R_MIN_ELAPSED_DAYS) ** -_ACT_R_DECAY_EXPONENT
    return np.bincount(event_rows, weights=decays, minlength=row_count)


BASELINE_SCORERS: dict[str, BaselineScorer] = {
    "LRU": _score_lru,
    "zoxide": _score_zoxide,
    "Firefox": _score_firefox,
    "KDE": _score_kde,
    "ACT-R": _score_act_r,
}
