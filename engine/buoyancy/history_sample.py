"""Samples the history of a space, so that it is small enough to replay during every assessment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbtide.engine.buoyancy.usage_statistics import (
    DECAY_DAYS,
    UsageStatistics,
    UseKind,
    compute_age_days,
    find_last_use_times,
    sum_by_use_kind,
)
from ebbtide.engine.buoyancy.usage_sums import BulkChangeDetector
from ebbtide.engine.space.columns import FloatColumn, Mask, RowIndices, ValueDictionary, compute_group_max
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SECONDS_PER_DAY, USAGE_ACTIONS

SECONDS_PER_MONTH = 30 * SECONDS_PER_DAY

_MAX_SAMPLE_EVENTS = 50_000
_MIN_SAMPLE_ROWS = 100  # Takes precedence over _MAX_SAMPLE_EVENTS.
_KNUTH_HASH_MULTIPLIER = 2654435761


class HistorySample(NamedTuple):
    """The state of the sampled things at a past time. Each column has one entry for each sampled thing."""

    time: float
    observed_mask: Mask  # The thing exists at `time`, and its usage is being recorded.
    statistics: UsageStatistics
    seconds_to_next_use: FloatColumn  # infinity if there is no later use


def get_training_cutoff(facts: Facts) -> float:
    """Return the start of the day of the last event that is not after `facts.now`, or 0 if there is none.

    Training must end there: a later period without events may only mean that logging has stopped. Fitted parameters
    therefore change at most once a day, and never through the passage of time alone.
    """
    event_times = facts.space.events.time
    latest_time = event_times.max(initial=0)
    if latest_time > facts.now:
        latest_time = event_times[event_times <= facts.now].max(initial=0)
    return float(latest_time // SECONDS_PER_DAY * SECONDS_PER_DAY)


def count_training_events(facts: Facts, cutoff_time: float) -> int:
    """Return the number of events up to `cutoff_time`. Cached parameters are invalid when it changes."""
    return int(np.count_nonzero(facts.space.events.time <= cutoff_time))


def sample_rows(facts: Facts, candidate_rows: RowIndices, cutoff_time: float, max_row_count: int) -> RowIndices:
    """Return a sorted pseudo-random sample of the `candidate_rows` that have an event up to `cutoff_time`.

    The sample is deterministic. It depends neither on other rows of the space nor on later events.
    """
    rows = candidate_rows[facts.first_event_times[candidate_rows] <= cutoff_time]
    hashes = np.arange(len(rows), dtype=np.uint32) * np.uint32(_KNUTH_HASH_MULTIPLIER)
    if len(rows) > max_row_count:
        indices = np.argpartition(hashes, max_row_count)[:max_row_count]
    else:
        indices = np.arange(len(rows))
    indices_by_hash = indices[np.argsort(hashes[indices])]
    shuffled_rows = rows[indices_by_hash]

    events = facts.space.events
    later_event_indices = np.flatnonzero(events.time > cutoff_time)
    later_event_counts = np.bincount(events.thing[later_event_indices], minlength=facts.row_count)
    event_counts = facts.event_counts[shuffled_rows] - later_event_counts[shuffled_rows]
    row_count_within_limit = int(np.searchsorted(np.cumsum(event_counts), _MAX_SAMPLE_EVENTS))
    sample_size = max(_MIN_SAMPLE_ROWS, row_count_within_limit)
    return np.sort(shuffled_rows[:sample_size])


def replay_history(facts: Facts, rows: RowIndices, cutoff_time: float, month_count: int) -> list[HistorySample]:
    """Return the state of `rows` in each of the `month_count` months before `cutoff_time`, oldest first.

    A sample identifies a thing by its index in `rows`. A month in which none of them was observed is omitted.
    """
    row_count = len(rows)
    actions = facts.space.actions
    events = _select_sample_events(facts, rows, cutoff_time)
    usage_events = _filter_by_action(events, USAGE_ACTIONS, actions)
    create_events = _filter_by_action(events, ["create"], actions)
    delete_events = _filter_by_action(events, ["delete"], actions)
    event_weights = BulkChangeDetector(usage_events, actions).compute_event_weights(usage_events)
    observation_start_times = facts.observation_start_times[rows]
    stated_creation_times = facts.space.get_numeric_column("created")[rows]
    monthly_decay = np.exp(-SECONDS_PER_MONTH / SECONDS_PER_DAY / np.array(DECAY_DAYS))[:, None]

    sample_times = cutoff_time - SECONDS_PER_MONTH * np.arange(month_count, 0, -1)
    sample_times = sample_times[sample_times >= observation_start_times.min(initial=np.inf)]
    sums = np.zeros((len(UseKind), len(DECAY_DAYS), row_count))
    last_use_times = np.full((len(UseKind), row_count), np.nan)
    start_index = 0
    samples = []
    for sample_time in sample_times.tolist():
        end_index = int(np.searchsorted(usage_events.time, sample_time, "right"))
        new_events = usage_events.select_rows(slice(start_index, end_index))
        new_weights = event_weights[start_index:end_index]
        start_index = end_index
        sums = sums * monthly_decay + sum_by_use_kind(new_events, actions, new_weights, sample_time, row_count)
        last_use_times = np.fmax(last_use_times, find_last_use_times(new_events, actions, row_count))

        deletion_times = np.nan_to_num(_find_last_times(delete_events, sample_time, row_count), nan=-np.inf)
        is_present = np.fmax.reduce(last_use_times) > deletion_times  # false for a thing that has not been used yet
        observed_mask = is_present & (observation_start_times <= sample_time)
        if observed_mask.any():
            creation_times = np.fmax(_find_last_times(create_events, sample_time, row_count), stated_creation_times)
            idle_days = (sample_time - last_use_times) / SECONDS_PER_DAY
            statistics = UsageStatistics(idle_days, sums, compute_age_days(creation_times, sample_time))
            next_use_times = np.full(row_count, np.inf)
            np.minimum.at(next_use_times, usage_events.thing[end_index:], usage_events.time[end_index:])
            samples.append(HistorySample(sample_time, observed_mask, statistics, next_use_times - sample_time))
    return samples


def _find_last_times(sorted_events: Events, end_time: float, row_count: int) -> FloatColumn:
    """Return the time of each thing's last event up to `end_time`, or NaN."""
    end_index = np.searchsorted(sorted_events.time, end_time, "right")
    return compute_group_max(sorted_events.thing[:end_index], sorted_events.time[:end_index], row_count)


def _select_sample_events(facts: Facts, rows: RowIndices, cutoff_time: float) -> Events:
    """Return the events of `rows` up to `cutoff_time`, sorted by time, with `thing` as an index into `rows`."""
    sample_index_by_row = np.full(facts.row_count, -1, np.int32)
    sample_index_by_row[rows] = np.arange(len(rows))
    all_events = facts.space.events
    is_sampled = sample_index_by_row >= 0  # a mask is a quarter of the size, and so faster to look up
    events = all_events.select_rows(np.flatnonzero(is_sampled.take(all_events.thing)))
    events = events._replace(thing=sample_index_by_row[events.thing])
    events = events.select_rows(np.argsort(events.time, kind="stable"))
    return events.select_rows(events.time <= cutoff_time)


def _filter_by_action(events: Events, action_names: Sequence[str], actions: ValueDictionary) -> Events:
    return events.select_rows(np.isin(events.action, actions.find_codes(action_names)))
