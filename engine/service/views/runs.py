"""Loads pages of the journal's runs and steps for the history page."""

from dataclasses import dataclass

from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, StepDirection, StepState
from ebbtide.engine.service.daemon.space_cache import SpaceCache
from ebbtide.engine.store import journal
from ebbtide.engine.store.journal import StepFilter, StepGroup


@dataclass(frozen=True)
class RunListItem:
    run: RunRecord
    step_counts: dict[StepGroup, int]
    is_undoable: bool


def list_runs(space_cache: SpaceCache, page_slice: slice) -> tuple[list[RunListItem], int]:
    """Return one page of runs, newest first, and the number of runs."""
    list_items = []
    with space_cache.database.read_transaction() as connection:
        runs = journal.load_runs(connection)[::-1]
        for run in runs[page_slice]:
            step_counts = journal.count_steps_by_group(connection, run.key)
            list_items.append(RunListItem(run, step_counts, is_undoable=_is_undoable(run, step_counts)))
    return list_items, len(runs)


def _is_undoable(run: RunRecord, step_counts: dict[StepGroup, int]) -> bool:
    if run.command != "apply" or run.is_undone:
        return False
    return any(
        group.direction == StepDirection.DO and group.state == StepState.DONE and group.action != Action.PRESERVE
        for group in step_counts
    )


def list_run_steps(space_cache: SpaceCache, run_key: int, page_slice: slice) -> list[Step]:
    with space_cache.database.read_transaction() as connection:
        return journal.load_steps(connection, StepFilter(run_keys=[run_key]), page_slice=page_slice)


def list_active_moves(space_cache: SpaceCache, page_slice: slice) -> tuple[list[Step], int]:
    """Return one page of the moves whose files are in the archive or the Trash, newest first, and their number."""
    step_filter = StepFilter(only_active=True, actions=MOVE_ACTIONS)
    with space_cache.database.read_transaction() as connection:
        steps = journal.load_steps(connection, step_filter, page_slice=page_slice, latest_first=True)
        return steps, journal.count_steps(connection, step_filter)
