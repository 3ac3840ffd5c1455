"""Defines the in-memory space, which sources write and the pipeline reads.

A thing is a row, and its row index is its permanent key. No array is ever modified in place, so a shallow copy is a
snapshot, and the store determines what to write by comparing two snapshots.
"""

import copy
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Protocol

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import (
    Array,
    Codes,
    Column,
    DictionaryColumn,
    FloatColumn,
    IntColumn,
    RowIndices,
    ValueDictionary,
    create_missing_column,
    find_indices,
    mask_differences,
    pack_pairs,
)
from ebbtide.engine.space.events import EMPTY_EVENTS, NO_ACTOR, Events
from ebbtide.engine.space.incremental_cache import IncrementalCache
from ebbtide.engine.space.provenance import LINK_PREFIX, REFERENCE_PREFIX, Claims, UnitTable
from ebbtide.engine.space.relations import EMPTY_RELATIONS, Relations
from ebbtide.engine.space.schema import (
    DIRECTORY_SOURCE,
    PUBLIC_FIELD_TYPES,
    STATE_DELETED,
    STATE_PRESENT,
    USAGE_ACTIONS,
)

BUILTIN_FIELD_TYPES = PUBLIC_FIELD_TYPES | internal_fields.FIELD_TYPES

_RETRACTED_ACTION_CODE = 0  # the code of the empty string in `Space.actions`


class FieldChange(NamedTuple):
    """A history entry: `field` of the row `thing` held `previous_value` until `time`."""

    thing: int
    field: str
    time: float
    previous_value: Any


class ContentMatcher(Protocol):
    """Gives the rules access to the texts in the content cache."""

    def match_texts(self, keys: IntColumn, predicate: Callable[[str], bool], condition: str | None) -> FloatColumn:
        """Return `predicate` of the text of each content in `keys`, or NaN if that is not available.

        Unless it is None, `condition` identifies `predicate`, so that results can be reused.
        """


class Space:
    """The things of one space, with their fields, events, relations and provenance.

    A field that no thing has reads as an unset column. The methods that take a field name raise
    `UndeclaredFieldError` if it starts with an underscore and is neither declared in `internal_fields` nor stored.
    """

    def __init__(self) -> None:
        self.ids = ValueDictionary(())
        self.fields: dict[str, Column] = {}
        self.events = EMPTY_EVENTS
        self.relations = EMPTY_RELATIONS
        self.history: list[FieldChange] = []
        self.actions = ValueDictionary()
        self.relation_names = ValueDictionary()
        self.origins = ValueDictionary()
        self.claims: dict[str, Claims] = {}  # by source kind
        self.units: dict[str, UnitTable] = {}  # by source kind
        self.predicates = ValueDictionary()
        self.references = ValueDictionary()
        self.plugin_state: dict[str, Any] = {}  # JSON that each source saves for its next run
        self.cache = IncrementalCache()
        self.content_matcher: ContentMatcher | None = None  # None unless the space is in a store

    def __len__(self) -> int:
        return len(self.ids.values)

    def create_snapshot(self) -> Space:
        """Return a copy with an empty cache that is unaffected by later writes to this space.

        The copy shares the arrays, and all dictionaries except `ids`. Only `purge_rows` changes their existing entries.
        """
        snapshot = copy.copy(self)
        snapshot.ids = ValueDictionary(self.ids.values)
        snapshot.fields = dict(self.fields)
        snapshot.history = list(self.history)
        snapshot.claims = dict(self.claims)
        snapshot.units = dict(self.units)
        snapshot.plugin_state = copy.deepcopy(self.plugin_state)
        snapshot.cache = IncrementalCache(self.cache.is_enabled)
        return snapshot

    def restore_snapshot(self, snapshot: Space) -> None:
        """Roll this space back, in place, to a `snapshot` from `create_snapshot`, and empty its cache.

        The snapshot stays independent of this space, so it can be restored again.
        """
        vars(self).update(vars(snapshot.create_snapshot()))

    def create_change_detector(self) -> Callable[[], bool]:
        """Return a function that reports whether the space has changed since this call.

        The plug-in state of the directory source is ignored, because it records every scan.
        """

        def list_columns() -> list[object]:
            return [self.events, self.relations, *self.fields.values(), *self.claims.values(), *self.units.values()]

        def get_mutable_state() -> object:
            return len(self), len(self.history), self.plugin_state | {DIRECTORY_SOURCE: None}

        initial_columns = list_columns()
        initial_state = copy.deepcopy(get_mutable_state())

        def has_changed() -> bool:
            # Columns are replaced and never modified, so comparing their identities is enough.
            if list(map(id, initial_columns)) != list(map(id, list_columns())):
                return True
            return initial_state != get_mutable_state()

        return has_changed

    def select_subset(self, rows: RowIndices) -> Space:
        """Return a read-only space of `rows`, with their events and the relations among them.

        The rows are renumbered, but the `actor` column of the events still refers to this space.
        """
        new_rows_by_old_row = np.full(len(self), -1, np.int32)
        new_rows_by_old_row[rows] = np.arange(len(rows))
        is_selected = new_rows_by_old_row >= 0

        subset = copy.copy(self)
        subset.ids = ValueDictionary(self.ids.decode(rows))
        subset.history = []
        subset.cache = IncrementalCache()
        subset.fields = {}
        for field, column in self.fields.items():
            if isinstance(column, DictionaryColumn):
                subset.fields[field] = DictionaryColumn.from_values(self.get_text_column(field).decode(rows))
            else:
                subset.fields[field] = self.get_numeric_column(field)[rows]
        events = self.events.select_rows(is_selected[self.events.thing])
        subset.events = events._replace(thing=new_rows_by_old_row[events.thing])
        relations = self.relations.select_rows(is_selected[self.relations.source] & is_selected[self.relations.target])
        subset.relations = relations._replace(
            source=new_rows_by_old_row[relations.source], target=new_rows_by_old_row[relations.target]
        )
        return subset

    def get_or_create_rows(self, ids: Collection[str]) -> RowIndices:
        """Return the row of each id, creating a thing for each id that is new."""
        return self.ids.get_or_create_codes(ids)

    def get_numeric_column(self, field: str) -> FloatColumn:
        """Return the stored values of `field` for all rows, with NaN where it is unset."""
        column = self._find_stored_column(field)
        if column is None:
            return create_missing_column(len(self))
        assert not isinstance(column, DictionaryColumn)
        return self._pad_to_row_count(column, np.nan)

    def get_text_column(self, field: str) -> DictionaryColumn:
        """Return the stored values of a text or list `field` for all rows, with code 0 where it is unset."""
        column = self._find_stored_column(field)
        if column is None:
            column = DictionaryColumn.from_values(())
        assert isinstance(column, DictionaryColumn)
        return DictionaryColumn(self._pad_to_row_count(column.codes, 0), column.dictionary)

    def get_or_create_dictionary(self, field: str) -> ValueDictionary:
        """Return the dictionary of a text `field`, so that claims can be encoded before any thing has the field."""
        column = self._find_stored_column(field)
        if column is None:
            column = DictionaryColumn.from_values(())
            self.fields[field] = column
        assert isinstance(column, DictionaryColumn)
        return column.dictionary

    def _find_stored_column(self, field: str) -> Column | None:
        # A stored column is returned unchecked, so that a store written by another version can still be purged.
        column = self.fields.get(field)
        if column is None:
            internal_fields.check_field_name(field)
        return column

    def _pad_to_row_count(self, values: Array, fill_value: float) -> Array:
        """Extend a stored column to cover the rows that were created after it was last written."""
        if len(values) == len(self):
            return values
        padding = np.full(len(self) - len(values), fill_value, values.dtype)
        return np.concatenate([values, padding]) if len(values) else padding

    def set_field(self, field: str, rows: RowIndices, values: Column | str, changed_at: float | None = None) -> None:
        """Set `field` of `rows`. If no value changes, the stored column remains the same object.

        Args:
            field: The name of the field.
            rows: The rows to write.
            values: One value for each of `rows`, or one string for all of them.
            changed_at: If not None, the time under which to record the previous values in `history`. Only rows that
                a source has already described are recorded.
        """
        if not len(rows):
            return  # Encoding `values` would add them to the stored dictionary.
        column: Column
        old_values: Array
        new_values: Array
        if isinstance(values, str | DictionaryColumn):
            column = self.get_text_column(field)
            old_values = column.codes
            new_values = _encode_values(values, column.dictionary, len(rows))
        else:
            column = self.get_numeric_column(field)
            old_values = column
            new_values = values
        if not mask_differences(old_values[rows], new_values).any():
            return
        updated_values: Array = old_values.copy()
        updated_values[rows] = new_values
        is_changed = mask_differences(old_values, updated_values)
        if not is_changed.any():  # If `rows` repeats a row, its last value can equal the old one.
            return
        if changed_at is not None and internal_fields.SOURCE_KIND in self.fields:
            has_source = self.get_text_column(internal_fields.SOURCE_KIND).codes != 0
            self._record_history(field, column, np.flatnonzero(is_changed & has_source), changed_at)
        if isinstance(column, DictionaryColumn):
            self.fields[field] = DictionaryColumn(updated_values, column.dictionary)
        else:
            self.fields[field] = updated_values

    def _record_history(self, field: str, old_column: Column, rows: RowIndices, changed_at: float) -> None:
        old_values = old_column.decode(rows) if isinstance(old_column, DictionaryColumn) else old_column[rows].tolist()
        self.history += [
            FieldChange(row, field, changed_at, old_value)
            for row, old_value in zip(rows.tolist(), old_values, strict=True)
        ]

    def set_missing_source_kind(self, rows: RowIndices, source_kind: str) -> None:
        """Record `source_kind` as the source of those `rows` that no source has described yet."""
        has_no_source = self.get_text_column(internal_fields.SOURCE_KIND).codes[rows] == 0
        self.set_field(internal_fields.SOURCE_KIND, rows[has_no_source], source_kind)

    def rename_rows(self, rows: list[int], ids: list[str], changed_at: float) -> None:
        """Give `rows` new `ids`, and record their previous ids in `history`."""
        if rows:
            self.history += [FieldChange(row, "id", changed_at, self.ids.values[row]) for row in rows]
            self.ids.replace_values(rows, ids)

    def release_ids(self, rows: list[int], changed_at: float) -> None:
        """Free the ids of `rows` for the things that replace them, and mark those that are present as deleted."""
        self.rename_rows(rows, [f"{self.ids.values[row]}#{row}" for row in rows], changed_at)
        states = self.get_text_column(internal_fields.STATE)
        present_rows = np.array([row for row in rows if states[row] == STATE_PRESENT], int)
        self.set_field(internal_fields.STATE, present_rows, STATE_DELETED, changed_at)

    def purge_rows(self, rows: RowIndices) -> None:
        """Erase the ids, fields, claims, events and relations of `rows`, leaving empty rows marked as deleted."""
        self._clear_cache()
        self.ids.replace_values(rows.tolist(), list(map(format_purged_id, rows.tolist())))
        self._purge_claims(rows)
        self._purge_fields(rows)
        self.set_field(internal_fields.STATE, rows, STATE_DELETED)
        events = self.events.select_rows(~np.isin(self.events.thing, rows))
        self.events = events._replace(actor=np.where(np.isin(events.actor, rows), np.int32(NO_ACTOR), events.actor))
        is_purged_relation = np.isin(self.relations.source, rows) | np.isin(self.relations.target, rows)
        self.relations = self.relations.select_rows(~is_purged_relation)

    def _purge_claims(self, rows: RowIndices) -> None:
        link_codes = self._find_predicate_codes(lambda predicate: predicate.startswith(LINK_PREFIX))
        for source_kind, claims in self.claims.items():
            links_to_purged_row = np.isin(claims.predicate, link_codes) & np.isin(claims.value, rows)
            self.claims[source_kind] = claims.select_rows(~np.isin(claims.thing, rows) & ~links_to_purged_row)
        reference_codes = self._find_predicate_codes(lambda predicate: predicate.startswith(REFERENCE_PREFIX))
        _erase_unused_values(self.references, self._collect_claimed_values(reference_codes))

    def _purge_fields(self, rows: RowIndices) -> None:
        for field, column in list(self.fields.items()):
            if isinstance(column, DictionaryColumn):
                self.set_field(field, rows, "")
                claimed_codes = self._collect_claimed_values(self._find_predicate_codes(field.__eq__))
                _erase_unused_values(column.dictionary, np.append(self.get_text_column(field).codes, claimed_codes))
            else:
                self.set_field(field, rows, np.full(len(rows), np.nan))

    def _find_predicate_codes(self, is_match: Callable[[str], bool]) -> list[int]:
        return [code for code, predicate in enumerate(self.predicates.values) if is_match(predicate)]

    def _collect_claimed_values(self, predicate_codes: list[int]) -> FloatColumn:
        """Return the values of all sources' claims that have one of `predicate_codes`."""
        tables = [claims.select_rows(np.isin(claims.predicate, predicate_codes)) for claims in self.claims.values()]
        return Claims.concatenate(*tables).value

    def _clear_cache(self) -> None:
        self.cache = IncrementalCache(self.cache.is_enabled)

    def add_events(self, events: Events) -> None:
        """Append those of `events` that are not recorded yet."""
        if len(events.thing):
            self.events = Events.concatenate(self.events, events.exclude_events(self.events))

    def add_usage_events(self, usage_events: Events, window_seconds: float) -> None:
        """Append `usage_events`, except those that repeat a recorded event within `window_seconds`.

        Several sources can report the same use. Every usage action implies a view, so a view is a duplicate of any.
        """
        view_code = self.actions.get_or_create_code("view")
        is_duplicate = np.zeros(len(usage_events.time), bool)
        for action_code in np.flatnonzero(np.bincount(usage_events.action)).tolist():
            equivalent_codes = self.actions.find_codes(USAGE_ACTIONS) if action_code == view_code else [action_code]
            recorded_events = self.events.select_rows(np.isin(self.events.action, equivalent_codes))
            has_action = usage_events.action == action_code
            action_events = usage_events.select_rows(has_action)
            is_duplicate[has_action] = action_events.mask_near_events(recorded_events, window_seconds)
        self.add_events(usage_events.select_rows(~is_duplicate))

    def retract_events(self, events: Events) -> None:
        """Blank the action of each recorded event that has the thing, time and action of one of `events`.

        The events are not removed, because stored plans depend on their indices.
        """
        if not len(events.time):
            return
        retracted_keys = set(zip(events.thing.tolist(), events.time.tolist(), events.action.tolist(), strict=True))
        recorded_events = self.events
        action_codes = recorded_events.action.copy()
        is_candidate = np.isin(recorded_events.thing, events.thing) & np.isin(recorded_events.time, events.time)
        for index in np.flatnonzero(is_candidate).tolist():
            if (recorded_events.thing[index], recorded_events.time[index], action_codes[index]) in retracted_keys:
                action_codes[index] = _RETRACTED_ACTION_CODE
        self.events = recorded_events._replace(action=action_codes)
        self._clear_cache()

    def add_relations(
        self,
        relation: str,
        origin: str,
        source: RowIndices,
        target: RowIndices,
        weight: FloatColumn | float = np.nan,
        since: FloatColumn | float = np.nan,
    ) -> None:
        """Add `relation` from each row of `source` to the corresponding row of `target`.

        If `origin` has already stated a pair, the existing relation takes the new `weight`, unless that is NaN, and
        the earlier of the two start times.
        """
        if not len(source):
            return
        relation_code = self.relation_names.get_or_create_code(relation)
        origin_code = self.origins.get_or_create_code(origin)
        new_relations = Relations.from_pairs(relation_code, origin_code, source, target, weight, since)
        relations = self.relations
        active_indices = self.find_active_relation_rows(relation, origin)
        active_indices = active_indices[np.isin(relations.source[active_indices], source, kind="table")]
        active_pairs = pack_pairs(relations.source[active_indices], relations.target[active_indices])
        match_indices = find_indices(pack_pairs(new_relations.source, new_relations.target), active_pairs)
        is_restated = match_indices >= 0
        if is_restated.any():
            restated_indices = active_indices[match_indices[is_restated]]
            relations = _merge_restated_relations(relations, restated_indices, new_relations.select_rows(is_restated))
            new_relations = new_relations.select_rows(~is_restated)
        self.relations = Relations.concatenate(relations, new_relations)

    def replace_relations(
        self,
        relation: str,
        origin: str,
        replaced_rows: RowIndices,
        source: RowIndices,
        target: RowIndices,
        changed_at: float,
    ) -> None:
        """Make the pairs of `source` and `target` the only `relation` that `origin` states from `replaced_rows`.

        Its other relations from those rows end at `changed_at`. A new relation starts at `changed_at` if its source
        row has already been described, and otherwise has no start time.
        """
        relations = self.relations
        active_indices = self.find_active_relation_rows(relation, origin)
        if len(active_indices):
            active_indices = active_indices[np.isin(relations.source[active_indices], replaced_rows, kind="table")]
            active_pairs = pack_pairs(relations.source[active_indices], relations.target[active_indices])
            stated_pairs = pack_pairs(source, target)
            ended_indices = active_indices[find_indices(active_pairs, stated_pairs) < 0]
            if len(ended_indices):
                end_times = relations.until.copy()
                end_times[ended_indices] = changed_at
                self.relations = relations._replace(until=end_times)
            is_new = find_indices(stated_pairs, active_pairs) < 0
            source = source[is_new]
            target = target[is_new]
        has_source = self.get_text_column(internal_fields.SOURCE_KIND).codes.take(source) != 0
        since = np.where(has_source, changed_at, np.nan) if has_source.any() else np.nan
        self.add_relations(relation, origin, source, target, since=since)

    def find_active_relation_rows(self, relation: str, origin: str) -> RowIndices:
        """Return the indices in `relations` of each `relation` that `origin` has stated and not ended.

        Both names are added to their dictionaries if they are new.
        """
        relations = self.relations
        relation_code = self.relation_names.get_or_create_code(relation)
        origin_code = self.origins.get_or_create_code(origin)
        active_indices = np.flatnonzero((relations.relation == relation_code) & np.isnan(relations.until))
        return active_indices[relations.origin[active_indices] == origin_code]


def format_purged_id(row: int) -> str:
    """Return the id that replaces that of a purged thing."""
    return f"purged#{row}"


def _encode_values(values: DictionaryColumn | str, dictionary: ValueDictionary, row_count: int) -> Codes:
    """Return the codes of `values` in `dictionary`, adding new values. A string is repeated `row_count` times."""
    if isinstance(values, str):
        return np.full(row_count, dictionary.get_or_create_code(values), np.int32)
    if values.dictionary is dictionary:
        return values.codes
    return dictionary.get_or_create_codes(values.dictionary.values)[values.codes]


def _erase_unused_values(dictionary: ValueDictionary, used_codes: Array) -> None:
    """Overwrite each value whose code is not in `used_codes` with a placeholder, so that all codes stay valid."""
    unused_codes = np.setdiff1d(np.arange(1, len(dictionary.values)), used_codes).tolist()
    dictionary.replace_values(unused_codes, [f"#{code}" for code in unused_codes])


def _merge_restated_relations(relations: Relations, indices: RowIndices, restated: Relations) -> Relations:
    """Return `relations` with the weights and any earlier start times of `restated` applied at `indices`."""
    weights = relations.weight.copy()
    weights[indices] = np.where(np.isnan(restated.weight), weights[indices], restated.weight)
    start_times = relations.since.copy()
    stored_start_times = start_times[indices]
    is_earlier = restated.since < stored_start_times
    start_times[indices] = np.where(is_earlier, restated.since, stored_start_times)
    return relations._replace(weight=weights, since=start_times)
