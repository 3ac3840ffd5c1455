"""Stores two plans as columnar snapshots.

The *standing* plan is what the space's configured settings decide for the whole space. The daemon keeps it current.
The *requested* plan is the last one that a user created. It must not change between their review and `apply`.

A snapshot has these columns, whose names are part of the storage format:

- The four slots: the label of each thing, or `UNLABELLED`.
- `rows`, `moves`, `archived`, `overdue` and `records`: lists of row indices.
- `directories` and `unpacked`: the rows of the directories that move as a whole, and of the unpacked zip and tar files.
- `changed`, `tree_changed` and `twin`: `CTIME`, `TREE_CHANGE_TIME` and the canonical duplicate of each thing when the
  plan was created.
- `proposed` and `since`: the move that is proposed for each thing, and the time at which it was first proposed.

Callers may add further columns.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table, select

from ebbtide.engine.actions.plan import Plan
from ebbtide.engine.actions.steps import MOVE_ACTIONS
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Array, FloatColumn, RowIndices
from ebbtide.engine.space.document_types import mask_record_files
from ebbtide.engine.space.schema import SLOT_DEFAULTS
from ebbtide.engine.store import segments, serialization, sql, tables
from ebbtide.engine.store.labels import UNLABELLED
from ebbtide.engine.store.serialization import RecordCodec

STANDING_PLAN_KEY = 1
REQUESTED_PLAN_KEY = 2
PlanSnapshot = dict[str, Array]

_ROW_INDEX_COLUMNS = ("rows", "moves", "archived", "overdue", "records", "directories", "unpacked")
_NO_DUPLICATE = -1
_NO_PROPOSAL = 0


@dataclass(frozen=True)
class PlanRecord:
    """The metadata of a stored plan."""

    key: int
    time: float
    revision: str
    options: dict[str, Any]
    failures: list[str]
    event_count: int  # the space's event count at planning time, which identifies later events

    @property
    def snapshot_table(self) -> Table:
        return tables.snapshot if self.key == STANDING_PLAN_KEY else tables.asked


_PLAN_CODEC = RecordCodec(PlanRecord, serialization.PLAN_KEYS)


def build_snapshot(
    plan: Plan, archived_rows: RowIndices, previous_snapshot: PlanSnapshot, is_same_revision: bool
) -> PlanSnapshot:
    """Convert `plan` to the columns that are stored.

    Args:
        plan: The plan to convert.
        archived_rows: The archived things, for which the slot `copies` is stored although they have no label.
        previous_snapshot: The snapshot of the preceding plan.
        is_same_revision: Whether the preceding plan had the same settings revision.
    """
    facts = plan.assessment.facts
    decisions = plan.assessment.decisions
    slot_values = decisions.slot_values
    is_in_scope = np.zeros(facts.row_count, bool)
    is_in_scope[plan.rows] = True
    snapshot = {slot: np.where(is_in_scope, slot_values[slot], np.int8(UNLABELLED)) for slot in SLOT_DEFAULTS}
    snapshot["copies"][archived_rows] = slot_values["copies"][archived_rows]

    snapshot["rows"] = plan.rows.astype(np.int32)
    snapshot["moves"] = plan.get_move_rows(*MOVE_ACTIONS).astype(np.int32)
    snapshot["archived"] = archived_rows.astype(np.int32)
    is_in_scope[archived_rows] = facts.document_mask[archived_rows]
    snapshot["overdue"] = np.flatnonzero(decisions.overdue_mask & is_in_scope).astype(np.int32)
    snapshot["records"] = np.flatnonzero(mask_record_files(facts) & is_in_scope).astype(np.int32)

    snapshot["directories"] = plan.select_directory_units().rows.astype(np.int32)

    # `apply` compares these inputs with their current values to detect outdated decisions.
    snapshot["changed"] = facts.space.get_numeric_column(internal_fields.CTIME)
    if len(snapshot["directories"]):
        snapshot["tree_changed"] = facts.space.get_numeric_column(internal_fields.TREE_CHANGE_TIME)
    snapshot["unpacked"] = np.flatnonzero(facts.get_numeric_column("contents_unpacked") == 1).astype(np.int32)
    duplicate_edges = facts.get_edges("duplicate_of")
    snapshot["twin"] = np.full(facts.row_count, _NO_DUPLICATE, np.int32)
    snapshot["twin"][duplicate_edges.source] = duplicate_edges.target

    snapshot |= _build_proposal_columns(plan, snapshot, previous_snapshot if is_same_revision else None)
    return snapshot


def _build_proposal_columns(plan: Plan, snapshot: PlanSnapshot, previous_snapshot: PlanSnapshot | None) -> PlanSnapshot:
    """Return the columns `proposed` and `since` for `snapshot`.

    A move keeps its first proposal time as long as consecutive plans under one settings revision propose it.
    `previous_snapshot` is None if there is no preceding plan with the same revision.
    """
    facts = plan.assessment.facts
    previous_actions = np.zeros(facts.row_count, np.int8)
    previous_times = np.full(facts.row_count, np.nan)
    if previous_snapshot is not None:
        previous_actions[: len(previous_snapshot["proposed"])] = previous_snapshot["proposed"]
        previous_times[: len(previous_snapshot["since"])] = previous_snapshot["since"]
    if plan.failures:
        # Nothing is proposed while a source is offline, which must not reset the times.
        return {"proposed": previous_actions, "since": previous_times}

    move_rows = snapshot["moves"]
    actions = np.zeros(facts.row_count, np.int8)
    actions[move_rows] = snapshot["action"][move_rows]
    inherited_times = np.where(actions == previous_actions, previous_times, np.nan)
    first_proposed_times = np.where(actions == _NO_PROPOSAL, np.nan, np.fmin(inherited_times, facts.now))
    return {"proposed": actions, "since": first_proposed_times}


def save_plan(connection: Connection, record: PlanRecord, snapshot: PlanSnapshot, saved_snapshot: PlanSnapshot) -> None:
    """Save `record`, and the segments in which `snapshot` differs from `saved_snapshot`."""
    sql.upsert_row(connection, tables.plan, {"key": record.key, "json": _PLAN_CODEC.to_json(record)})
    segments.write_changed_segments(connection, record.snapshot_table, snapshot, saved_snapshot)


def remove_planned_moves(connection: Connection, rows: RowIndices, records: Iterable[PlanRecord]) -> None:
    """Remove `rows` from the column `moves` of each plan in `records`."""
    if not len(rows):
        return
    for record in records:
        saved_snapshot = load_snapshot(connection, record)
        remaining_moves = _exclude_rows(saved_snapshot["moves"], rows)
        segments.write_changed_segments(connection, record.snapshot_table, {"moves": remaining_moves}, saved_snapshot)


def purge_things_from_plans(connection: Connection, rows: RowIndices, event_rows: RowIndices) -> None:
    """Erase the things `rows` from all stored plans.

    `event_rows` has the row of each event's thing, from before the events of the purged things were erased.
    """
    for record in load_plans(connection).values():
        saved_snapshot = load_snapshot(connection, record)
        purged_columns: dict[str, Array] = {}
        for name, column in saved_snapshot.items():
            if name in _ROW_INDEX_COLUMNS:
                purged_columns[name] = _exclude_rows(column, rows)
            elif column.dtype == float:
                is_purged = np.isin(np.arange(len(column)), rows)
                purged_columns[name] = np.where(is_purged, np.nan, column)
        # A plan identifies later events by their index, and erasing earlier events shifts the indices.
        is_event_purged = np.isin(event_rows[: record.event_count], rows)
        remaining_event_count = int(np.count_nonzero(~is_event_purged))
        save_plan(connection, replace(record, event_count=remaining_event_count), purged_columns, saved_snapshot)


def _exclude_rows(rows: RowIndices, excluded_rows: RowIndices) -> RowIndices:
    return rows[~np.isin(rows, excluded_rows)]


def load_plans(connection: Connection) -> dict[int, PlanRecord]:
    """Load the records of the stored plans, by plan key."""
    rows = connection.execute(select(tables.plan))
    return {key: _PLAN_CODEC.from_dict(json.loads(text) | {"key": key}) for key, text in rows}


def load_plan_column(connection: Connection, record: PlanRecord, column_name: str) -> FloatColumn:
    """Load one column of the snapshot of the plan `record`."""
    return segments.read_numeric_column(connection, record.snapshot_table, column_name)


def load_standing_column(connection: Connection, column_name: str) -> FloatColumn:
    """Load one column of the standing plan's snapshot. It is empty if there is no such plan."""
    return segments.read_numeric_column(connection, tables.snapshot, column_name)


def load_snapshot(connection: Connection, record: PlanRecord | None) -> PlanSnapshot:
    """Load the snapshot of the plan `record`, or an empty snapshot for None.

    An empty column has no stored segment, so the result returns an empty array for any missing name.
    """
    columns: dict[str, Any] = segments.read_columns(connection, record.snapshot_table) if record else {}
    return defaultdict(lambda: np.zeros(0, np.int32), columns)
