"""Defines the columnar table of a space's events."""

from typing import NamedTuple

import numpy as np

from ebbtide.engine.space.columns import (
    Array,
    Codes,
    FloatColumn,
    IntColumn,
    Mask,
    RowIndices,
    RowSelector,
    mask_repeated_values,
    mask_run_starts,
    pack_pairs,
    take_column_rows,
)

NO_ACTOR = -1

# Large odd multipliers that spread the columns of an event over all 64 bits of its hash.
_TIME_HASH_MULTIPLIER = 0x2545F4914F6CDD1D
_ROW_HASH_MULTIPLIER = 0x61C8864680B583EB
_ACTION_HASH_MULTIPLIER = 0x5851F42D4C957F2D

_TIME_KEY_BITS = 36
_MAX_TIME_KEY_SECONDS = 2.0**35


class Events(NamedTuple):
    """A table with one row per event."""

    thing: RowIndices
    time: FloatColumn
    action: Codes  # codes into the space's `actions`
    actor: RowIndices  # a person's row, or NO_ACTOR

    @classmethod
    def from_columns(
        cls, rows: RowIndices, time: FloatColumn | float, action: Codes | int, actor: RowIndices | int = NO_ACTOR
    ) -> Events:
        """Create one event for each of `rows`. A scalar argument applies to all of them."""

        def broadcast_column(values: Array | float, dtype: type) -> Array:
            return np.ascontiguousarray(np.broadcast_to(values, rows.shape), dtype)

        return cls(
            thing=broadcast_column(rows, np.int32),
            time=broadcast_column(time, float),
            action=broadcast_column(action, np.int32),
            actor=broadcast_column(actor, np.int32),
        )

    @classmethod
    def concatenate(cls, *tables: Events) -> Events:
        return cls(*map(np.concatenate, zip(EMPTY_EVENTS, *tables, strict=True)))

    def select_rows(self, rows: RowSelector) -> Events:
        return Events(*take_column_rows(self, rows))

    def exclude_events(self, existing_events: Events) -> Events:
        """Return these events without duplicates, and without those that occur in `existing_events`."""
        combined_events = Events.concatenate(self._select_related_events(existing_events), self)
        # Only events that share a hash need the slow exact comparison.
        candidates = np.flatnonzero(mask_repeated_values(combined_events._compute_hashes()))
        candidates = candidates[np.lexsort(combined_events.select_rows(candidates))]
        sorted_candidates = combined_events.select_rows(candidates)
        equals_previous = np.logical_and.reduce([column[1:] == column[:-1] for column in sorted_candidates])
        is_first_occurrence = np.ones(len(combined_events.thing), bool)
        is_first_occurrence[candidates[1:][equals_previous]] = False
        existing_count = len(combined_events.thing) - len(self.thing)
        return self.select_rows(is_first_occurrence[existing_count:])

    def mask_near_events(self, existing_events: Events, window_seconds: float) -> Mask:
        """Return which events lie within `window_seconds` of one of `existing_events` on the same thing."""
        existing_keys = np.sort(self._select_related_events(existing_events)._compute_time_keys())
        keys = self._compute_time_keys()
        window_starts = np.searchsorted(existing_keys, keys - int(window_seconds))
        window_ends = np.searchsorted(existing_keys, keys + int(window_seconds), "right")
        return window_starts < window_ends

    def debounce_events(self, window_seconds: float) -> Events:
        """Return the first of each run of otherwise equal events that are at most `window_seconds` apart."""
        sorted_events = self.select_rows(np.lexsort((self.time, self.actor, self.action, self.thing)))
        is_run_start = np.ones(len(self.time), bool)
        is_run_start[1:] = np.diff(sorted_events.time) > window_seconds
        for column in (sorted_events.thing, sorted_events.action, sorted_events.actor):
            is_run_start |= mask_run_starts(column)
        return sorted_events.select_rows(is_run_start)

    def _select_related_events(self, events: Events) -> Events:
        """Return those of `events` that concern a thing which occurs in this table."""
        return events.select_rows(np.isin(events.thing, self.thing, kind="table"))

    def _compute_hashes(self) -> IntColumn:
        hashes = pack_pairs(self.thing, self.actor + 1) * _ROW_HASH_MULTIPLIER
        hashes += self.action
        hashes *= _ACTION_HASH_MULTIPLIER
        hashes ^= self.time.view(np.int64) * _TIME_HASH_MULTIPLIER
        return hashes

    def _compute_time_keys(self) -> IntColumn:
        """Return keys that sort by thing and then by time, in whole seconds."""
        integer_seconds = np.clip(self.time, 0, _MAX_TIME_KEY_SECONDS).astype(np.int64)
        return self.thing.astype(np.int64) << _TIME_KEY_BITS | integer_seconds


EMPTY_EVENTS = Events.from_columns(np.zeros(0, int), time=0, action=0)
