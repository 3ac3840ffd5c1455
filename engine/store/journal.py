"""Stores runs and their steps, and provides the queries on them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, update

from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.step_detail import IntegrityStatus
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, StepDirection, StepState
from ebbtide.engine.store import holds, serialization, sql, tables

_STEP_COLUMNS = tables.steps.c
_STEP_COLUMN_NAMES = (
    "key",
    "run",
    "time",
    "action",
    "way",
    "thing",
    "size",
    "reverses",
    "path",
    "place",
    "rule",
    "state",
    "note",
    "detail",
)


@dataclass(frozen=True, kw_only=True)
class StepFilter:
    """Selects the steps that match every field that is set."""

    key: int | None = None
    run_keys: Sequence[int] | None = None
    rows: Sequence[int] | None = None
    actions: Sequence[str] | None = None
    direction: StepDirection | None = None
    state: StepState | None = None
    only_active: bool = False  # done, and not reversed or erased since


ALL_STEPS = StepFilter()


class StepGroup(NamedTuple):
    """The values by which `count_steps_by_group` groups steps."""

    action: str
    direction: StepDirection
    state: StepState


def save_run(connection: Connection, run: RunRecord) -> None:
    """Insert or update `run`, and assign its key if it has none."""
    if not run.key:
        last_key = connection.scalar(select(func.max(tables.runs.c.key))) or 0
        run.key = last_key + 1
    sql.upsert_row(connection, tables.runs, serialization.encode_run(run))


def load_runs(connection: Connection, *, only_unfinished: bool = False) -> list[RunRecord]:
    """Load the runs, oldest first."""
    query = select(tables.runs).order_by(tables.runs.c.key)
    if only_unfinished:
        query = query.where(~tables.runs.c.finished)
    return [serialization.decode_run(row) for row in connection.execute(query).mappings()]


def add_steps(connection: Connection, steps: Sequence[Step]) -> None:
    """Insert `steps`, and assign their keys."""
    last_key = connection.execute(select(func.max(_STEP_COLUMNS.key))).scalar() or 0
    for key, step in enumerate(steps, last_key + 1):
        step.key = key
    if steps:
        rows = [_encode_step(step) for step in steps]
        sql.insert_rows(connection, tables.steps, [*_STEP_COLUMN_NAMES, "live"], rows)


def _encode_step(step: Step) -> tuple[object, ...]:
    """Return the values for `_STEP_COLUMN_NAMES` and `live`."""
    return (
        step.key,
        step.run,
        step.time,
        str(step.action),
        str(step.direction),
        step.thing,
        step.size,
        step.reversed_step_key,
        os.fsencode(step.path),
        os.fsencode(step.destination),
        os.fsencode(step.rule),
        *_encode_progress(step),
    )


def _encode_progress(step: Step) -> tuple[str, bytes, str, bool]:
    """Return the values for the columns `state`, `note`, `detail` and `live`."""
    message = os.fsencode(step.message) if step.message else b""
    is_active = step.state == StepState.DONE and step.direction == StepDirection.DO
    return str(step.state), message, serialization.encode_step_detail(step.detail), is_active


def _decode_step(values: Sequence[Any]) -> Step:
    """Build a step from the values of `_STEP_COLUMN_NAMES`."""
    key, run, time, action, direction, row, size, reversed_key, path, destination, rule, state, message, detail = values
    return Step(
        action=action,
        thing=row,
        path=os.fsdecode(path),
        destination=os.fsdecode(destination),
        size=size,
        rule=os.fsdecode(rule),
        direction=StepDirection(direction),
        reversed_step_key=reversed_key,
        detail=serialization.decode_step_detail(detail),
        state=StepState(state),
        message=os.fsdecode(message),
        key=key,
        run=run,
        time=time,
    )


def load_steps(
    connection: Connection,
    step_filter: StepFilter = ALL_STEPS,
    *,
    page_slice: slice | None = None,
    latest_first: bool = False,
) -> list[Step]:
    """Load the steps that match `step_filter`, by default oldest first."""
    return _select_steps(connection, *_build_conditions(step_filter), page_slice=page_slice, latest_first=latest_first)


def count_steps(connection: Connection, step_filter: StepFilter) -> int:
    query = select(func.count()).select_from(tables.steps).where(*_build_conditions(step_filter))
    return connection.execute(query).scalar_one()


def count_steps_by_group(connection: Connection, run_key: int) -> dict[StepGroup, int]:
    """Count the steps of one run by action, direction and state."""
    columns = (_STEP_COLUMNS.action, _STEP_COLUMNS.way, _STEP_COLUMNS.state)
    query = select(*columns, func.count()).where(_STEP_COLUMNS.run == run_key).group_by(*columns)
    return {
        StepGroup(action, StepDirection(direction), StepState(state)): step_count
        for action, direction, state, step_count in connection.execute(query)
    }


def count_integrity_failures(connection: Connection) -> Counter[IntegrityStatus]:
    """Count the active copies and moved files whose last verification failed, by status."""
    failures = [status for status in IntegrityStatus if status is not IntegrityStatus.OK]
    # The patterns only avoid decoding every healthy step. They may also match others, so the decoded status decides.
    status_key = serialization.STEP_DETAIL_KEYS["integrity_status"]
    has_status = _STEP_COLUMNS.detail.like(f'%"{status_key}"%')
    may_have_failed = has_status & ~_STEP_COLUMNS.detail.like(f'%"{status_key}":""%')
    conditions = _build_conditions(StepFilter(only_active=True, actions=(Action.PRESERVE, *MOVE_ACTIONS)))
    statuses = (step.detail.integrity_status for step in _select_steps(connection, *conditions, may_have_failed))
    return Counter(status for status in statuses if status is not None and status in failures)


def load_interrupted_steps(connection: Connection) -> list[Step]:
    """Load the steps of unfinished runs that are still intended."""
    unfinished_run_keys = select(tables.runs.c.key).where(~tables.runs.c.finished)
    return _select_steps(
        connection, _STEP_COLUMNS.run.in_(unfinished_run_keys), _STEP_COLUMNS.state == StepState.INTENDED.value
    )


def load_step_history(connection: Connection, row: int | None, path: str) -> list[Step]:
    """Load all steps on the thing `row`, on `path`, or on a file below `path`."""
    is_on_path = (_STEP_COLUMNS.path == os.fsencode(path)) | _build_path_prefix_clause(path, _STEP_COLUMNS.path)
    return _select_steps(connection, (_STEP_COLUMNS.thing == row) | is_on_path)


def load_active_steps_by_row_or_path(connection: Connection, row: int, path: str) -> list[Step]:
    """Load the active steps on the thing `row`, and on other things that had `path`."""
    is_match = (_STEP_COLUMNS.thing == row) | (_STEP_COLUMNS.path == os.fsencode(path))
    return _select_steps(connection, _STEP_COLUMNS.live, is_match)


def load_steps_below(connection: Connection, directory: str) -> list[Step]:
    """Load the steps whose path or destination is below `directory`."""
    is_path_below = _build_path_prefix_clause(directory, _STEP_COLUMNS.path)
    is_destination_below = _build_path_prefix_clause(directory, _STEP_COLUMNS.place)
    return _select_steps(connection, is_path_below | is_destination_below)


def load_active_steps_outside(connection: Connection, actions: Sequence[str], roots: Sequence[str]) -> list[Step]:
    """Load the active steps of `actions` whose destination is below none of `roots`."""
    conditions = _build_conditions(StepFilter(only_active=True, actions=actions))
    outside_conditions = [~_build_path_prefix_clause(root, _STEP_COLUMNS.place) for root in roots]
    return _select_steps(connection, *conditions, *outside_conditions)


def _select_steps(
    connection: Connection,
    *conditions: ColumnElement[bool],
    page_slice: slice | None = None,
    latest_first: bool = False,
) -> list[Step]:
    query = select(*(_STEP_COLUMNS[name] for name in _STEP_COLUMN_NAMES)).where(*conditions)
    query = query.order_by(_STEP_COLUMNS.key.desc() if latest_first else _STEP_COLUMNS.key)
    if page_slice is not None:
        query = query.slice(page_slice.start, page_slice.stop)
    return [_decode_step(values) for values in connection.execute(query)]


def _build_conditions(step_filter: StepFilter) -> Iterator[ColumnElement[bool]]:
    if step_filter.only_active:
        yield _STEP_COLUMNS.live
    if step_filter.key is not None:
        yield _STEP_COLUMNS.key == step_filter.key
    if step_filter.run_keys is not None:
        yield _STEP_COLUMNS.run.in_(step_filter.run_keys)
    if step_filter.rows is not None:
        # The values are inlined, because a statement can have only a limited number of parameters.
        yield _STEP_COLUMNS.thing.in_(bindparam(None, list(step_filter.rows), literal_execute=True))
    if step_filter.actions is not None:
        yield _STEP_COLUMNS.action.in_([str(action) for action in step_filter.actions])
    if step_filter.direction is not None:
        yield _STEP_COLUMNS.way == step_filter.direction.value
    if step_filter.state is not None:
        yield _STEP_COLUMNS.state == step_filter.state.value


def _build_path_prefix_clause(directory: str, column: ColumnElement[bytes]) -> ColumnElement[bool]:
    """Return the condition that the path in `column` is below `directory`."""
    prefix = os.fsencode(directory.rstrip("/"))
    return (column > prefix + b"/") & (column < prefix + b"0")  # "0" is the character after "/"


def _has_matching_step(connection: Connection, *conditions: ColumnElement[bool]) -> bool:
    query = select(_STEP_COLUMNS.key).where(*conditions).limit(1)
    return connection.execute(query).first() is not None


def update_steps(connection: Connection, steps: Sequence[Step]) -> None:
    """Save the state, message and detail of `steps`, and deactivate the steps that they have reversed.

    A step is active from when it is done until a step that reverses it is done.
    """
    if steps:
        rows = [(*_encode_progress(step), step.key) for step in steps]
        sql.execute_many(connection, "UPDATE steps SET state = ?, note = ?, detail = ?, live = ? WHERE key = ?", rows)
    reversed_keys = [
        step.reversed_step_key for step in steps if step.state == StepState.DONE and step.reversed_step_key
    ]
    deactivate_steps(connection, reversed_keys)


def deactivate_steps(connection: Connection, keys: Iterable[int]) -> None:
    sql.execute_statement(connection, f"UPDATE steps SET live = FALSE WHERE key IN {sql.format_integer_list(keys)}")


def is_destination_in_use(connection: Connection, directory: str) -> bool:
    """Return whether the destination of an active step is below `directory`."""
    is_destination_below = _build_path_prefix_clause(directory, _STEP_COLUMNS.place)
    return _has_matching_step(connection, _STEP_COLUMNS.live, is_destination_below)


def load_preserved_rows(connection: Connection) -> list[int]:
    """Return the rows of the things that have an active copy in a vault."""
    query = select(_STEP_COLUMNS.thing).where(_STEP_COLUMNS.live, _STEP_COLUMNS.action == Action.PRESERVE.value)
    return list(connection.scalars(query.distinct()))


def update_steps_with_destinations(connection: Connection, steps: Sequence[Step]) -> None:
    """Save `steps` as `update_steps` does, and also save their destinations."""
    update_steps(connection, steps)
    rows = [(os.fsencode(step.destination), step.key) for step in steps]
    sql.execute_many(connection, "UPDATE steps SET place = ? WHERE key = ?", rows)


def update_step_paths(connection: Connection, steps: Sequence[Step]) -> None:
    """Save the path, destination and detail of `steps`, without changing which steps are active."""
    rows = [
        (os.fsencode(step.path), os.fsencode(step.destination), serialization.encode_step_detail(step.detail), step.key)
        for step in steps
    ]
    sql.execute_many(connection, "UPDATE steps SET path = ?, place = ?, detail = ? WHERE key = ?", rows)


def deactivate_overwritten_moves(connection: Connection, first_key: int, last_key: int) -> None:
    """Deactivate earlier moves whose destination was reused by the steps from `first_key` to `last_key`.

    A destination can be reused after the user has manually removed the file that was moved there.
    """
    is_active_move = _STEP_COLUMNS.live & _STEP_COLUMNS.action.in_(MOVE_ACTIONS)
    is_new_step = _STEP_COLUMNS.key.between(first_key, last_key)
    new_destinations = select(_STEP_COLUMNS.place).where(is_active_move, is_new_step).correlate(None)
    statement = update(tables.steps).where(
        is_active_move, _STEP_COLUMNS.key < first_key, _STEP_COLUMNS.place.in_(new_destinations)
    )
    connection.execute(statement, {"live": False})


def has_applied_actions(connection: Connection, actions: Sequence[str]) -> bool:
    """Return whether a run of `apply` has completed one of `actions`.

    The result is false for a new database that replaces a lost one.
    """
    apply_run_keys = select(tables.runs.c.key).where(tables.runs.c.command == "apply")
    return _has_matching_step(
        connection,
        _STEP_COLUMNS.run.in_(apply_run_keys),
        _STEP_COLUMNS.action.in_(actions),
        _STEP_COLUMNS.state == StepState.DONE.value,
    )


def purge_things_from_journal(connection: Connection, rows: Sequence[int], ids: Iterable[str]) -> None:
    """Erase the field history, labels, holds and step details of the things `rows`, whose IDs are `ids`.

    Their steps remain on record, but no longer identify a file. The message of any other step is erased if it contains
    one of `ids`.
    """
    row_list = sql.format_integer_list(rows)
    for table in (tables.changes, tables.labels):
        sql.execute_statement(connection, f"DELETE FROM {table.name} WHERE thing IN {row_list}")
    assignments = "path = ?, place = ?, note = ?, detail = '{}', size = 0, live = FALSE"
    sql.execute_statement(connection, f"UPDATE steps SET {assignments} WHERE thing IN {row_list}", b"", b"", b"")
    purged_ids = set(ids)
    for step in _select_steps(connection, _STEP_COLUMNS.note != b""):
        if any(purged_id in step.message for purged_id in purged_ids):
            connection.execute(update(tables.steps).where(_STEP_COLUMNS.key == step.key), {"note": b""})
    holds.delete_holds(connection, rows, purged_ids)


def purge_directories_from_runs(connection: Connection, rows: Iterable[int], paths: set[str]) -> None:
    """Erase what the runs record about the directories `rows`, whose paths are `paths`."""
    purged_rows = set(rows)
    for run in load_runs(connection):
        purged_paths = paths.intersection(run.mtime_changes or ())
        if purged_paths or not purged_rows.isdisjoint(run.removed_directories):
            run.mtime_changes = {
                path: change for path, change in (run.mtime_changes or {}).items() if path not in paths
            }
            run.removed_directories = {
                row: metadata for row, metadata in run.removed_directories.items() if row not in purged_rows
            }
            save_run(connection, run)
