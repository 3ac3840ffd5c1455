"""Reconstructs the state of a space at an earlier time."""

from operator import attrgetter

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, Mask, compute_group_max
from ebbtide.engine.space.schema import DOCUMENT_KINDS, IMPORT_SOURCE, STATE_DELETED
from ebbtide.engine.space.space import Space


def reconstruct_space_at(space: Space, time: float) -> Space:
    """Return a copy of `space` without anything that happened after `time`.

    Rows are never removed, so a document that did not exist yet is marked as deleted.
    """
    past_space = space.create_snapshot()
    _revert_field_changes(past_space, time)
    past_space.events = space.events.select_rows(space.events.time <= time)
    # The comparison is negated so that relations without a start time are included.
    relations = space.relations.select_rows(~(space.relations.since > time))
    past_space.relations = relations._replace(until=np.where(relations.until > time, np.nan, relations.until))
    past_space.set_field(internal_fields.STATE, np.flatnonzero(_mask_created_after(space, time)), STATE_DELETED)
    for field in ("created", "modified", "unpacked"):
        later_rows = np.flatnonzero(past_space.get_numeric_column(field) > time)
        past_space.set_field(field, later_rows, np.full(len(later_rows), np.nan))
    return past_space


def _revert_field_changes(space: Space, time: float) -> None:
    """Undo, in place, the changes in `space.history` that were made after `time`."""
    past_values_by_field: dict[str, dict[int, object]] = {}
    # Changes are visited newest first, so the earliest change after `time` determines the value.
    chronological_changes = sorted(space.history, key=attrgetter("time"))
    for change in reversed(chronological_changes):
        if change.time > time:
            past_values_by_field.setdefault(change.field, {})[change.thing] = change.previous_value
    for field, values_by_row in past_values_by_field.items():
        rows = list(values_by_row)
        values = list(values_by_row.values())
        if field == "id":
            space.ids.replace_values(rows, values)
        elif isinstance(space.fields.get(field), np.ndarray):
            space.set_field(field, np.array(rows), np.array(values, float))
        else:
            space.set_field(field, np.array(rows), DictionaryColumn.from_values(values))


def _mask_created_after(space: Space, time: float) -> Mask:
    """Return the documents whose creation date, first event and first dated relation are all later than `time`.

    An imported document exists from its `created` date, or for all time if it has none.
    """
    dated_relations = space.relations.select_rows(~np.isnan(space.relations.since))
    rows = np.concatenate([space.events.thing, dated_relations.source, dated_relations.target])
    times = np.concatenate([space.events.time, dated_relations.since, dated_relations.since])
    first_activity_times = -compute_group_max(rows, -times, len(space))
    creation_times = space.get_numeric_column("created")
    is_imported = space.get_text_column(internal_fields.SOURCE_KIND).isin(IMPORT_SOURCE)
    start_times = np.where(is_imported, creation_times, np.fmin(first_activity_times, creation_times))
    return (start_times > time) & space.get_text_column("kind").isin("", *DOCUMENT_KINDS)
