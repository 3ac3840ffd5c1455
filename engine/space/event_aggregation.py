"""Selects the events of a space as of one time, and aggregates them for each thing."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from ebbtide.engine.space.columns import Array, FloatColumn, Mask, RowSelector
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.schema import USAGE_ACTIONS
from ebbtide.engine.space.space import Space

# Returns one result for each row of the space, computed only from that row's events.
type EventReducer = Callable[[Events], Array]


class EventAggregator:
    """Aggregates events per thing. If the space's cache is enabled, only things with new events are recomputed."""

    def __init__(self, space: Space, now: float) -> None:
        self._space = space
        self._now = now
        self._row_count = len(space)
        self._aggregates_by_key: dict[Hashable, Array] = {}
        self._events_by_selection: dict[bytes, Events] = {}

    def select_by_action(self, events: Events, actions: tuple[str, ...]) -> Events:
        """Return those of `events` that have one of `actions` and have happened by now.

        A use in the future indicates a wrong clock. If all `actions` are usage actions, it counts as a use now.
        """
        # The extra last element absorbs the code -1 of an action that the space does not have.
        is_requested_code = np.zeros(len(self._space.actions.values) + 1, bool)
        is_requested_code[self._space.actions.find_codes(actions)] = True
        are_all_actions_requested = is_requested_code[1:-1].all()
        if not are_all_actions_requested:
            is_selected = is_requested_code.take(events.action)
            if not is_selected.all():
                events = events.select_rows(np.flatnonzero(is_selected))
        if not len(events.time) or events.time.max() <= self._now:
            return events
        if set(actions) <= set(USAGE_ACTIONS):
            return events._replace(time=np.minimum(events.time, self._now))
        return events.select_rows(events.time <= self._now)

    def aggregate_events(self, key: Hashable, reduce_events: EventReducer) -> Array:
        """Return the result of `reduce_events` over all events, cached under `key`."""
        if key not in self._aggregates_by_key:
            cache = self._space.cache
            inputs = [self._event_versions] if cache.is_enabled else []
            self._aggregates_by_key[key] = cache.get_by_row(
                key, inputs, lambda rows: reduce_events(self._select_by_row(rows))[rows]
            )
        return self._aggregates_by_key[key]

    def aggregate_usage_events(self, key: Hashable, reduce_events: EventReducer, parameters: Hashable) -> Array:
        """Return the result of `reduce_events` over the recorded uses, recomputing all rows if `parameters` change."""

        def aggregate_rows(rows: RowSelector) -> Array:
            usage_events = self.select_by_action(self._select_by_row(rows), USAGE_ACTIONS)
            return reduce_events(usage_events)[rows]

        inputs = [self._event_versions, np.broadcast_to(hash(parameters), self._row_count)]
        return self._space.cache.get_by_row(key, inputs, aggregate_rows)

    def count_recent_events(self, action: str, window_seconds: float) -> FloatColumn:
        """Return each thing's number of `action` events within the last `window_seconds`.

        The result is not cached, because a policy may ask for many different windows.
        """
        events = self._space.events
        recent_events = events.select_rows(np.flatnonzero(events.time >= self._now - window_seconds))
        matching_events = self.select_by_action(recent_events, (action,))
        return np.bincount(matching_events.thing, minlength=self._row_count).astype(float)

    def infer_usage_events(self, on_disk_mask: Mask, get_last_use_times: Callable[[], FloatColumn]) -> Events:
        """Return an edit event for each thing not on disk whose dates show a later use than its recorded events do.

        `get_last_use_times` returns the last recorded uses. It is called only if any such thing has a date.
        """
        space = self._space
        last_change_times = np.fmax(space.get_numeric_column("modified"), space.get_numeric_column("created"))
        idle_start_times = self._now - space.get_numeric_column("idle")
        latest_times = np.fmax(last_change_times, idle_start_times)
        implied_times = np.minimum(latest_times, self._now)
        rows = np.flatnonzero(~np.isnan(implied_times) & ~on_disk_mask)
        if len(rows):
            is_already_recorded = get_last_use_times()[rows] >= implied_times[rows]
            rows = rows[~is_already_recorded]
        action_code = space.actions.get_or_create_code("edit") if len(rows) else 0
        return Events.from_columns(rows, implied_times[rows], action_code)

    def _select_by_row(self, rows: RowSelector) -> Events:
        """Return the events of `rows`, which is either an array of indices or `ALL_ROWS`."""
        events = self._space.events
        if isinstance(rows, slice):
            return events
        selection_key = rows.tobytes()
        if selection_key not in self._events_by_selection:
            is_selected_row = np.zeros(self._row_count, bool)
            is_selected_row[rows] = True
            event_indices = np.flatnonzero(is_selected_row.take(events.thing))
            self._events_by_selection[selection_key] = events.select_rows(event_indices)
        return self._events_by_selection[selection_key]

    @cached_property
    def _event_versions(self) -> FloatColumn:
        """For each thing, a number that changes whenever its events do.

        Events are only appended, so their count serves. The effect of a future event depends on the current time, so
        a thing that has one gets the negated current time instead.
        """
        events = self._space.events
        versions = np.zeros(self._row_count)
        np.add.at(versions, events.thing, 1.0)
        versions[events.thing[events.time > self._now]] = -self._now
        return versions
