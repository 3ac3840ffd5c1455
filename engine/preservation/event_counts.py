"""Counts the events, active days and actors of each thing, for the `traces` value source."""

import numpy as np

from ebbtide.engine.space.columns import IntColumn, RowIndices, pack_pairs, sort_unique
from ebbtide.engine.space.events import NO_ACTOR, Events
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SECONDS_PER_DAY

_EPOCH_DAY_NUMBER = 1e6  # Keeps day numbers before 1970 positive, as `pack_pairs` requires.
_PAIR_SHIFT_BITS = 32  # `pack_pairs` stores its first value in the high half of an int64.


def count_events(facts: Facts, action: str) -> IntColumn:
    """Return the number of events with `action` for each thing."""

    def count_by_row(events: Events) -> IntColumn:
        return np.bincount(events.thing, minlength=facts.row_count)

    return facts.aggregate_events("count", (action,), count_by_row)


def count_active_days(facts: Facts, *actions: str) -> IntColumn:
    """Return the number of distinct UTC days on which each thing has an event with one of `actions`."""

    def count_by_row(events: Events) -> IntColumn:
        day_numbers = (events.time / SECONDS_PER_DAY + _EPOCH_DAY_NUMBER).astype(np.int32)
        return _count_distinct_values(events.thing, day_numbers, facts.row_count)

    return facts.aggregate_events("days", actions, count_by_row)


def count_actors(facts: Facts, *actions: str) -> IntColumn:
    """Return the number of distinct people who performed one of `actions` on each thing.

    People who are linked by `same_as` count as one.
    """
    canonical_rows = facts.canonical_rows

    def count_by_row(events: Events) -> IntColumn:
        has_actor = events.actor != NO_ACTOR
        actor_rows = events.actor[has_actor]
        if canonical_rows is not None:
            actor_rows = canonical_rows[actor_rows]
        return _count_distinct_values(events.thing[has_actor], actor_rows, facts.row_count)

    if canonical_rows is None:
        return facts.aggregate_events("people", actions, count_by_row)
    # `aggregate_events` caches on the assumption that the result depends on events only.
    return count_by_row(facts.select_events(*actions))


def _count_distinct_values(rows: RowIndices, values: IntColumn, row_count: int) -> IntColumn:
    """Return, for each of `row_count` rows, the number of distinct `values` that are paired with it in `rows`."""
    distinct_pairs = sort_unique(pack_pairs(rows, values))
    return np.bincount(distinct_pairs >> _PAIR_SHIFT_BITS, minlength=row_count)
