"""Sums the usage events of each thing with exponential decay, counting those of a bulk change for less."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ebbtide.engine.space.columns import FloatColumn, FloatMatrix, ValueDictionary
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SECONDS_PER_DAY

# Takes usage events, their weights and a reference time. Returns a matrix with one row for each thing.
type DecayedSummation = Callable[[Events, FloatColumn, float], FloatMatrix]

_CUTOFF_TIME_CONSTANTS = 20  # An event that is older than this number of time constants adds a negligible amount.
_MAX_MANUAL_CHANGES_PER_SECOND = 8  # More changes with the same timestamp are attributed to a program.
_EVENTS_PER_CHUNK = 1 << 15  # A chunk of this size stays in the CPU cache.


def compute_decayed_sums(
    usage_events: Events, event_weights: FloatColumn, reference_time: float, row_count: int, decay_days: Sequence[float]
) -> FloatMatrix:
    """Sum the `event_weights` of each thing, decayed from the event's time to `reference_time`.

    Returns:
        A matrix with `row_count` rows, and a column for each time constant in `decay_days`, which must be ascending.
    """
    sums = np.zeros((len(decay_days), row_count))
    for start in range(0, len(usage_events.time), _EVENTS_PER_CHUNK):
        chunk = slice(start, start + _EVENTS_PER_CHUNK)
        rows = usage_events.thing[chunk]
        weights = event_weights[chunk]
        # np.exp has a SIMD implementation for float32.
        offset_days = ((usage_events.time[chunk] - reference_time) / SECONDS_PER_DAY).astype(np.float32)
        for column, time_constant in zip(sums[::-1], reversed(decay_days), strict=True):
            is_recent = offset_days > -_CUTOFF_TIME_CONSTANTS * time_constant
            if not is_recent.all():
                recent_indices = np.flatnonzero(is_recent)
                rows = rows.take(recent_indices)
                weights = weights.take(recent_indices)
                offset_days = offset_days.take(recent_indices)
            np.add.at(column, rows, weights * np.exp(offset_days / time_constant))
    return sums.T


def sum_usage_until_now(
    facts: Facts, cache_key: str, sum_events: DecayedSummation, decay_days: Sequence[float], parameters: Hashable = ()
) -> FloatMatrix:
    """Return `sum_events` of all uses at `facts.now`. In the daemon, only the things with new events are summed.

    `decay_days` has the time constant of each column. `parameters` is whatever else `sum_events` depends on.
    """
    bulk_change_detector = BulkChangeDetector(facts.usage_events, facts.space.actions)
    midnight = facts.now // SECONDS_PER_DAY * SECONDS_PER_DAY  # sums for this time stay valid for the whole day

    def sum_until_midnight(usage_events: Events) -> FloatMatrix:
        return sum_events(usage_events, bulk_change_detector.compute_event_weights(usage_events), midnight)

    dependencies = (midnight, bulk_change_detector.excess_change_times.tobytes(), parameters)
    sums = facts.sum_usage_events(cache_key, sum_until_midnight, dependencies)
    sums *= np.exp((midnight - facts.now) / SECONDS_PER_DAY / np.array(decay_days))
    return sums


class BulkChangeDetector:
    """Reduces the weight of changes that share their timestamp with many others, because a program made them.

    A change is any usage event other than a view.

    Attributes:
        excess_change_times: Each timestamp once for every change beyond `_MAX_MANUAL_CHANGES_PER_SECOND`, sorted.
    """

    def __init__(self, usage_events: Events, actions: ValueDictionary) -> None:
        """Find the bulk changes in `usage_events`, whose action codes refer to `actions`."""
        self._view_action_code = actions.find_codes(["view"])[0]
        change_times = np.sort(usage_events.time.compress(usage_events.action != self._view_action_code))
        later_times = change_times[_MAX_MANUAL_CHANGES_PER_SECOND:]
        earlier_times = change_times[:-_MAX_MANUAL_CHANGES_PER_SECOND]
        self.excess_change_times = later_times[later_times == earlier_times]

    def compute_event_weights(self, usage_events: Events) -> FloatColumn:
        """Return a weight for each event: less than 1 for part of a bulk change, and 1 otherwise."""
        if not len(self.excess_change_times):
            return np.broadcast_to(1.0, usage_events.time.shape)
        bulk_times, excess_counts = np.unique(self.excess_change_times, return_counts=True)
        bulk_weights = np.sqrt(_MAX_MANUAL_CHANGES_PER_SECOND / (_MAX_MANUAL_CHANGES_PER_SECOND + excess_counts))
        bulk_indices = np.minimum(np.searchsorted(bulk_times, usage_events.time), len(bulk_times) - 1)
        has_bulk_time = bulk_times[bulk_indices] == usage_events.time
        is_change = usage_events.action != self._view_action_code
        return np.where(has_bulk_time & is_change, bulk_weights[bulk_indices], 1)
