"""Converts a reader's reports to columns, and merges them into a space, replacing the same units' earlier claims."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ebbtide.adapters.sources.report import Report
from ebbtide.engine.space.columns import Array, FloatColumn, IntColumn, RowIndices, ValueDictionary
from ebbtide.engine.space.events import NO_ACTOR, Events
from ebbtide.engine.space.provenance import (
    EMPTY_CLAIMS,
    EVENT_PREFIX,
    LINK_PREFIX,
    OWNERSHIP_PREDICATE,
    REFERENCE_PREFIX,
    REMOVED_UNIT_KEY,
    Claims,
)
from ebbtide.engine.space.provenance_merge import merge_claims
from ebbtide.engine.space.schema import BUILTIN_RELATIONS, SECONDS_PER_DAY, DataType, RelationDefinition
from ebbtide.engine.space.space import BUILTIN_FIELD_TYPES, Space

_UNRESOLVED_ROW = -1
_UNKNOWN_RELATION = RelationDefinition("")


class EncodedClaims(NamedTuple):
    """The claims of one predicate in a batch."""

    claims: Claims
    dictionary_values: list[Any]  # what `claims.value` indexes; empty for numbers, times and links


class ResolvedUsage(NamedTuple):
    events: Events  # the events that matched exactly one thing
    all_times: FloatColumn  # the times of all events, matched or not


class ReportBatch:
    """Several reports in columnar form, which is cheap to send between processes.

    A worker process cannot modify the space, so all codes are local to the batch. A thing's code is its index in
    `ids` plus one, because code 0 is the empty id.

    Attributes:
        partial_unit_keys: The keys of the units in which records were skipped.
        claims_by_predicate: The claims of all reports.
        usage_events: The usage events. `thing` is a thing's code where `usage_has_id_mask` is set, and an index into
            `references` elsewhere. `action` is an index into `actions`.
    """

    def __init__(self, unit_keys: IntColumn, reports: Sequence[Report]) -> None:
        self.partial_unit_keys = [
            unit_key
            for unit_key, report in zip(unit_keys.tolist(), reports, strict=True)
            if report.skipped_record_count
        ]
        id_dictionary = ValueDictionary()
        self.claims_by_predicate = {
            predicate: _encode_claims(predicate, chunks, id_dictionary)
            for predicate, chunks in _group_claims_by_predicate(unit_keys, reports, id_dictionary).items()
        }

        subjects, has_id_flags, times, actions, actors = _transpose_records([report.uses for report in reports], 5)
        has_id = np.array(has_id_flags, bool)
        subject_array = _to_object_array(subjects)
        reference_dictionary = ValueDictionary()
        action_dictionary = ValueDictionary()
        subject_codes = np.zeros(len(subjects), np.int32)
        subject_codes[has_id] = id_dictionary.get_or_create_codes(subject_array[has_id].tolist())
        subject_codes[~has_id] = reference_dictionary.get_or_create_codes(subject_array[~has_id].tolist())
        action_codes = action_dictionary.get_or_create_codes(actions)
        actor_codes = id_dictionary.get_or_create_codes(actors)
        self.usage_events = Events.from_columns(subject_codes, np.array(times), action_codes, actor_codes)
        self.usage_has_id_mask = has_id

        self.ids = id_dictionary.values[1:]
        self.references = reference_dictionary.values
        self.actions = action_dictionary.values

    def list_numeric_claims(self, field: str) -> list[tuple[str, float]]:
        """Return an (id, value) pair for each claim of the numeric `field`."""
        if field not in self.claims_by_predicate:
            return []
        claims = self.claims_by_predicate[field].claims
        ids = [self.ids[code - 1] for code in claims.thing.tolist()]
        return list(zip(ids, claims.value.tolist(), strict=True))


def _group_claims_by_predicate(
    unit_keys: IntColumn, reports: Sequence[Report], id_dictionary: ValueDictionary
) -> dict[str, list[Claims]]:
    """Return the claims of `reports` with their values not yet encoded. Add their ids to `id_dictionary`."""
    predicates, ids, values, weights = _transpose_records([report.claims for report in reports], 4)
    predicate_dictionary = ValueDictionary(())
    claims = Claims(
        unit=unit_keys.repeat([len(report.claims) for report in reports]),
        thing=id_dictionary.get_or_create_codes(ids),
        predicate=predicate_dictionary.get_or_create_codes(predicates),
        value=_to_object_array(values),
        weight=np.array(weights),
    )
    chunks_by_predicate = {
        predicate: [claims.select_rows(np.flatnonzero(claims.predicate == code))]
        for code, predicate in enumerate(predicate_dictionary.values)
    }
    for unit_key, report in zip(unit_keys.tolist(), reports, strict=True):
        if report.tables:
            for predicate, chunk in _iter_table_claims(unit_key, report, id_dictionary):
                chunks_by_predicate.setdefault(predicate, []).append(chunk)
    return chunks_by_predicate


def _iter_table_claims(unit_key: int, report: Report, id_dictionary: ValueDictionary) -> Iterator[tuple[str, Claims]]:
    """Yield the predicate and the claims of each column in `report.tables`, omitting empty and NaN values."""
    for ids, columns in report.tables:
        id_codes = id_dictionary.get_or_create_codes(ids)
        for predicate, values in columns.items():
            if _has_text_values(predicate):
                if not any(values):
                    continue
                column = _to_object_array(values)
                has_value = np.fromiter(map(bool, values), bool, len(values))
            else:
                column = np.array(values, float)
                has_value = ~np.isnan(column)
            indices = np.flatnonzero(has_value)
            weight = np.nan if predicate.startswith(LINK_PREFIX) else report.claim_priority
            claims = Claims(
                unit=np.full(len(indices), unit_key),
                thing=id_codes[indices],
                predicate=np.full(len(indices), 0),  # `ReportMerger.add_batch` assigns the real code
                value=column[indices],
                weight=np.full(len(indices), weight),
            )
            yield predicate, claims


def _encode_claims(predicate: str, chunks: list[Claims], id_dictionary: ValueDictionary) -> EncodedClaims:
    """Concatenate `chunks` and convert their values to floats. Add link targets to `id_dictionary`."""
    claims = Claims(*map(np.concatenate, zip(*chunks, strict=True)))
    value_dictionary = ValueDictionary(())
    values: Array = claims.value
    if predicate.startswith(LINK_PREFIX):
        values = id_dictionary.get_or_create_codes(values.tolist())
    elif predicate.startswith(REFERENCE_PREFIX) or _has_text_values(predicate):
        values = value_dictionary.get_or_create_codes(values.tolist())
    return EncodedClaims(claims._replace(value=values.astype(float)), value_dictionary.values)


def _transpose_records(record_lists: list[list[Any]], column_count: int) -> list[Any]:
    """Return the columns of all the tuples in `record_lists`, or `column_count` empty columns if there are none."""
    return list(zip(*chain.from_iterable(record_lists), strict=True)) or [()] * column_count


def _to_object_array(values: Sequence[Any]) -> Array:
    """Return a one-dimensional array. `np.array` would turn tuple values into a second dimension."""
    return np.fromiter(values, object, len(values))


def _has_text_values(predicate: str) -> bool:
    """Return whether the values of `predicate` are strings or lists of strings, not numbers."""
    if predicate == OWNERSHIP_PREDICATE or predicate.startswith(EVENT_PREFIX):
        return False
    return BUILTIN_FIELD_TYPES.get(predicate, DataType.TEXT) in (DataType.TEXT, DataType.LIST)


class ReportMerger:
    """Collects the report batches of one source, and merges them into `space`.

    `valid_since` is the time from which the new claims apply, or None if they have always applied.
    """

    def __init__(self, space: Space, source_kind: str, now: float, valid_since: float | None) -> None:
        self.space = space
        self.source_kind = source_kind
        self.now = now
        self.valid_since = valid_since
        self._pending_claims: list[Claims] = []
        self._partial_unit_keys: list[int] = []  # the units in which records were skipped
        self._resolved_events: list[Events] = []
        self._unresolved_events: list[Events] = []  # their `thing` column holds codes of `_references`
        self._references = ValueDictionary()
        # A link's target or an event's actor gets the kind that its position implies, unless it already has one.
        self._rows_by_implied_kind: defaultdict[str, list[RowIndices]] = defaultdict(list)

    def add_batch(self, batch: ReportBatch) -> None:
        """Translate `batch` to the space's codes and queue it. This creates a row for each new id."""
        rows_by_code = np.append(np.int32(NO_ACTOR), self.space.get_or_create_rows(batch.ids))
        for predicate, encoded_claims in batch.claims_by_predicate.items():
            self._queue_claims(predicate, encoded_claims, rows_by_code)
        self._queue_usage_events(batch, rows_by_code)
        self._partial_unit_keys += batch.partial_unit_keys

    def _queue_claims(self, predicate: str, encoded_claims: EncodedClaims, rows_by_code: RowIndices) -> None:
        space = self.space
        claims, dictionary_values = encoded_claims
        values = claims.value
        if predicate.startswith(LINK_PREFIX):
            values = rows_by_code[values.astype(int)]
            relation = BUILTIN_RELATIONS.get(predicate.removeprefix(LINK_PREFIX), _UNKNOWN_RELATION)
            self._rows_by_implied_kind[relation.target_kind].append(values)
        elif dictionary_values:
            is_reference = predicate.startswith(REFERENCE_PREFIX)
            dictionary = space.references if is_reference else space.get_or_create_dictionary(predicate)
            values = dictionary.get_or_create_codes(dictionary_values)[values.astype(int)]
        predicate_codes = np.full(len(values), space.predicates.get_or_create_code(predicate))
        rows = rows_by_code[claims.thing]
        self._pending_claims.append(Claims(claims.unit, rows, predicate_codes, values, claims.weight))

    def _queue_usage_events(self, batch: ReportBatch, rows_by_code: RowIndices) -> None:
        events = batch.usage_events
        action_codes = self.space.actions.get_or_create_codes(batch.actions)
        events = events._replace(action=action_codes[events.action], actor=rows_by_code[events.actor])

        id_events = events.select_rows(batch.usage_has_id_mask)
        self._resolved_events.append(id_events._replace(thing=rows_by_code[id_events.thing]))

        reference_events = events.select_rows(~batch.usage_has_id_mask)
        reference_codes = self._references.get_or_create_codes(batch.references)
        self._unresolved_events.append(reference_events._replace(thing=reference_codes[reference_events.thing]))

        self._rows_by_implied_kind["person"].append(events.actor[events.actor != NO_ACTOR])

    def merge_claims(self, replaced_keys: IntColumn, removed_keys: IntColumn) -> None:
        """Merge the queued claims into the space, and clear the queue.

        If a unit had skipped records, its earlier claims about things that are no longer mentioned are retained.

        Args:
            replaced_keys: The units that were read from their start, whose earlier claims are replaced.
            removed_keys: The units that no longer exist.
        """
        space = self.space
        is_mentioned = np.zeros(len(space), bool)
        for new_claims in self._pending_claims:
            is_mentioned[new_claims.thing] = True

        old_claims = space.claims.get(self.source_kind, EMPTY_CLAIMS)
        fully_read_keys = np.setdiff1d(replaced_keys, np.array(self._partial_unit_keys, int))
        is_retracted = np.isin(old_claims.unit, np.concatenate([removed_keys, fully_read_keys]))
        old_claims = old_claims._replace(unit=np.where(is_retracted, REMOVED_UNIT_KEY, old_claims.unit))
        is_from_outdated_unit = np.isin(old_claims.unit, np.append(replaced_keys, REMOVED_UNIT_KEY))
        is_superseded = is_mentioned[old_claims.thing] & is_from_outdated_unit
        old_claims = old_claims.select_rows(~is_superseded)
        all_claims = Claims.concatenate(old_claims, *self._pending_claims)
        merge_claims(space, self.source_kind, all_claims, self.now, self.valid_since)

        for kind, row_chunks in self._rows_by_implied_kind.items():
            rows = np.concatenate(row_chunks)
            has_no_kind = space.get_text_column("kind").codes[rows] == 0
            space.set_field("kind", rows[has_no_kind], kind)

        self._pending_claims = []
        self._rows_by_implied_kind = defaultdict(list)
        self._partial_unit_keys = []

    def resolve_usage_events(self, resolve: Callable[[str], Collection[int]]) -> ResolvedUsage:
        """Return the queued usage events, using `resolve` to match their references to rows.

        Events before 1970 or more than a day in the future come from a wrong clock, and are dropped.
        """
        matches = map(resolve, self._references.values[1:])
        unique_matches = (next(iter(rows)) if len(rows) == 1 else _UNRESOLVED_ROW for rows in matches)
        rows_by_code = np.array([_UNRESOLVED_ROW, *unique_matches], np.int32)  # code 0 is the empty reference
        reference_events = (chunk._replace(thing=rows_by_code[chunk.thing]) for chunk in self._unresolved_events)
        events = Events.concatenate(*self._resolved_events, *reference_events)
        events = events.select_rows((events.time > 0) & (events.time < self.now + SECONDS_PER_DAY))
        return ResolvedUsage(events.select_rows(events.thing >= 0), all_times=events.time)
