"""Splits a history at past times into the data that was available then and the usage that followed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_duration
from ebbtide.engine.space.columns import FloatColumn, Mask, compute_group_max
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.incremental_cache import IncrementalCache
from ebbtide.engine.space.schema import USAGE_ACTIONS
from ebbtide.engine.space.space import Space
from ebbtide.engine.space.time_travel import reconstruct_space_at

_OUTLIER_QUANTILE = 0.01  # At most this fraction of the event times can be discarded as too early.


class HistorySplit(NamedTuple):
    """A space at a past time, with the usage that followed."""

    facts: Facts  # contains no data from after the split time, which is `facts.now`
    seconds_to_next_use: FloatColumn  # for each thing; infinity if there is no later use


def select_split_times(
    space: Space,
    now: float,
    split_count: int,
    window_seconds: float,
    history_fraction: float,
    not_before: float = -np.inf,
    scope_mask: Mask | bool = True,
) -> FloatColumn:
    """Return `split_count` evenly spaced times, each followed by at least `window_seconds` of history.

    Args:
        space: The space whose usage events form the history.
        now: Later events are ignored.
        split_count: The number of times to return.
        window_seconds: The length of the evaluation window after each time.
        history_fraction: The final fraction of the history in which the times lie. If no window fits into it, they
            lie in the second half of the period in which a window can start.
        not_before: A lower bound for that fraction, which is ignored if no window fits after it.
        scope_mask: The things whose events count.

    Raises:
        OperationRejectedError: If the history is not longer than `window_seconds`.
    """
    usage_events = Facts(space, np.inf).select_events(*USAGE_ACTIONS)
    is_in_scope = np.broadcast_to(scope_mask, len(space))[usage_events.thing]
    event_times = usage_events.time[(usage_events.time <= now) & is_in_scope]
    error_prefix = f"the history is too short for a window of {format_duration(window_seconds)}"
    if not len(event_times):
        raise OperationRejectedError(f"{error_prefix}: it has no usage events")

    history_start = _find_history_start(event_times)
    history_end = event_times.max()
    history_seconds = history_end - history_start
    last_split_time = history_end - window_seconds
    if last_split_time <= history_start:
        raise OperationRejectedError(f"{error_prefix}: it spans {format_duration(history_seconds)}")

    first_split_time = history_end - history_fraction * history_seconds
    if not_before < last_split_time:
        first_split_time = max(first_split_time, not_before)
    if first_split_time >= last_split_time:
        first_split_time = (history_start + history_end - window_seconds) / 2
    return np.linspace(first_split_time, last_split_time, split_count)


def _find_history_start(event_times: FloatColumn) -> float:
    """Return the earliest of `event_times`, ignoring a few that long precede all others and so indicate a bad clock."""
    early_time = np.quantile(event_times, _OUTLIER_QUANTILE, method="lower")
    typical_span_seconds = event_times.max() - early_time
    is_plausible = event_times >= early_time - typical_span_seconds
    return float(event_times[is_plausible].min())


def iter_history_splits(space: Space, now: float, split_times: Sequence[float] | FloatColumn) -> Iterator[HistorySplit]:
    """Yield a split of the history up to `now` for each of `split_times`.

    `split_times` must be in ascending order, so that each split can reuse the values derived for the previous one.
    """
    later_events = Facts(space, now).usage_events
    shared_cache = IncrementalCache(is_enabled=True)
    for split_time in map(float, split_times):
        past_space = reconstruct_space_at(space, split_time)
        past_space.cache = shared_cache
        later_events = later_events.select_rows(later_events.time > split_time)
        next_use_times = -compute_group_max(later_events.thing, -later_events.time, len(space))
        seconds_to_next_use = np.nan_to_num(next_use_times - split_time, nan=np.inf)
        yield HistorySplit(Facts(past_space, split_time), seconds_to_next_use)
