"""Derives the inputs of the forecasting model from usage events, separately for reads and for edits."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ebbtide.engine.buoyancy.usage_sums import compute_decayed_sums, sum_usage_until_now
from ebbtide.engine.space.columns import FloatColumn, FloatMatrix, RowIndices, ValueDictionary, compute_group_max
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SECONDS_PER_DAY, USAGE_ACTIONS

DECAY_DAYS = (7, 30, 120, 1000)  # the time constants in which the weight of a use decays to 1/e
MAX_AGE_DAYS = 3650  # A greater or unknown age counts as this age.
AGE_OFFSET_DAYS = 100  # Added to every age, which bounds the effect of a very small age.


class UseKind(IntEnum):
    """An index into the first axis of `UsageStatistics`. Every use other than a view counts as an edit."""

    EDIT = 0
    READ = 1


class UsageStatistics(NamedTuple):
    """What is known about the use of some things at one time. The last axis of each array is the thing."""

    idle_days: FloatMatrix  # by `UseKind`; NaN if there has been no such use
    decayed_sums: FloatMatrix  # by `UseKind` and by `DECAY_DAYS`
    age_days: FloatColumn

    def select_rows(self, rows: RowIndices | slice) -> UsageStatistics:
        return UsageStatistics(*(values[..., rows] for values in self))


def compute_usage_statistics(facts: Facts) -> UsageStatistics:
    """Return the statistics of every thing at `facts.now`."""
    row_count = facts.row_count
    actions = facts.space.actions

    def sum_events(usage_events: Events, event_weights: FloatColumn, reference_time: float) -> FloatMatrix:
        sums = sum_by_use_kind(usage_events, actions, event_weights, reference_time, row_count)
        return sums.transpose(2, 0, 1)

    def find_last_times(usage_events: Events) -> FloatMatrix:
        return find_last_use_times(usage_events, actions, row_count).T

    sums = sum_usage_until_now(facts, "sums by use kind", sum_events, DECAY_DAYS)
    edit_times, read_times = facts.aggregate_events("last by use kind", USAGE_ACTIONS, find_last_times).T
    # `last_use_times` also has the edits that are inferred from dates.
    edit_times = np.where(facts.last_use_times <= read_times, edit_times, facts.last_use_times)
    idle_days = (facts.now - np.stack([edit_times, read_times])) / SECONDS_PER_DAY
    return UsageStatistics(idle_days, sums.transpose(1, 2, 0), compute_present_age_days(facts))


def compute_present_age_days(facts: Facts) -> FloatColumn:
    creation_times = np.fmax(facts.get_last_event_times("create"), facts.space.get_numeric_column("created"))
    return compute_age_days(creation_times, facts.now)


def compute_age_days(creation_times: FloatColumn, now: float) -> FloatColumn:
    """Return the age of each thing, at most `MAX_AGE_DAYS`.

    The first use is no substitute for an unknown creation time, since an additional early use would lower buoyancy.
    """
    return np.fmin(np.maximum(now - creation_times, 0) / SECONDS_PER_DAY, MAX_AGE_DAYS)


def sum_by_use_kind(
    usage_events: Events, actions: ValueDictionary, event_weights: FloatColumn, reference_time: float, row_count: int
) -> FloatMatrix:
    """Return the `UsageStatistics.decayed_sums` of `row_count` things at `reference_time`."""
    split_events = _split_by_use_kind(usage_events, actions, row_count)
    sums = compute_decayed_sums(split_events, event_weights, reference_time, len(UseKind) * row_count, DECAY_DAYS)
    return sums.T.reshape(len(DECAY_DAYS), len(UseKind), row_count).swapaxes(0, 1)


def find_last_use_times(usage_events: Events, actions: ValueDictionary, row_count: int) -> FloatMatrix:
    """Return the time of the last use by `UseKind` and by thing, or NaN."""
    split_events = _split_by_use_kind(usage_events, actions, row_count)
    last_times = compute_group_max(split_events.thing, split_events.time, len(UseKind) * row_count)
    return last_times.reshape(len(UseKind), row_count)


def _split_by_use_kind(usage_events: Events, actions: ValueDictionary, row_count: int) -> Events:
    """Return `usage_events`, with `row_count` added to the row of each read."""
    is_read = usage_events.action == actions.find_codes(["view"])[0]
    return usage_events._replace(thing=usage_events.thing + is_read * np.int32(row_count))
