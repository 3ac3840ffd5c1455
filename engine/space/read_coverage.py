"""Determines over which periods the reads of a document would have been recorded.

A file that looks idle may in fact be read often, if its mount records no access times and nothing else observes it.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, Mask
from ebbtide.engine.space.schema import (
    DIRECTORY_SOURCE,
    LOG_COVERAGE_KEY,
    OPEN_TRACKING_INTERVAL_KEY,
    SECONDS_PER_DAY,
)
from ebbtide.engine.space.space import Space

MAX_OBSERVATION_GAP_SECONDS = 30 * SECONDS_PER_DAY  # a computer may be switched off for this long
_REQUIRED_OBSERVATION_SECONDS = 365 * SECONDS_PER_DAY


class IntervalBound(IntEnum):
    """An index into a stored `[start, end]` interval."""

    START = 0
    END = 1


class ObservedInterval(NamedTuple):
    """When reads were observed, either for each row or for all rows. NaN means never."""

    start: FloatColumn | float
    end: FloatColumn | float


def compute_log_coverage(space: Space, now: float, document_mask: Mask, bound: IntervalBound) -> FloatColumn:
    """Return, for each document, the start or the end of the period that usage logs cover, or NaN if none does.

    A log covers every document under a source root in which it has recorded an open.
    """
    logs = space.plugin_state.get(LOG_COVERAGE_KEY, {}).values()
    select_outermost = min if bound is IntervalBound.START else max

    def get_root_bound(root: str) -> float:
        intervals = [intervals_by_root[root] for intervals_by_root in logs if root in intervals_by_root]
        times: list[float] = [interval[bound] for interval in intervals if interval[IntervalBound.START] <= now]
        return min(select_outermost(times), now) if times else np.nan

    bounds = space.get_text_column(internal_fields.SOURCE_ROOT).map_to_array(get_root_bound, dtype=float)
    return np.where(document_mask, bounds, np.nan)


def mask_atime_recorded(space: Space) -> Mask:
    """Return the rows that are not on a mount without access times."""
    return np.isnan(space.get_numeric_column(internal_fields.IS_NOATIME))


def mask_idle_period_observed(
    space: Space, now: float, idle_seconds: FloatColumn, log_interval: ObservedInterval, max_gap_seconds: float
) -> Mask:
    """Return the rows whose idle period, or at least its last year, was observed by the daemon or by a usage log.

    The observation must have continued until at most `max_gap_seconds` before `now`.
    """
    directory_state = space.plugin_state.get(DIRECTORY_SOURCE) or {}
    daemon_start, daemon_end = directory_state.get(OPEN_TRACKING_INTERVAL_KEY) or (np.nan, np.nan)
    required_start = now - np.fmin(idle_seconds, _REQUIRED_OBSERVATION_SECONDS)
    required_end = now - max_gap_seconds
    is_observed_by_daemon = (daemon_start <= required_start) & (daemon_end >= required_end)
    is_observed_by_log = (log_interval.start <= required_start) & (log_interval.end >= required_end)
    return is_observed_by_daemon | is_observed_by_log
