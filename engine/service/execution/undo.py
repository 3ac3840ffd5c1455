"""Reverses the moves and desktop actions of a run of `apply`."""

import time
from collections.abc import Iterator

from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.steps import DESKTOP_ACTIONS, MOVE_ACTIONS, Action, Step, StepDirection, StepState
from ebbtide.engine.errors import BadInput, OperationRejectedError
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.execution import directory_mtimes, executor, reconcile, restore
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.schema import STATE_PRESENT
from ebbtide.engine.store import journal
from ebbtide.engine.store.journal import StepFilter


def undo_run(app_context: AppContext, space_name: str, run_key: int | None) -> RunResult:
    """Reverse the specified run or, if None is passed, the latest run that can be undone.

    Copies stay in their vaults, because only `purge` erases one.

    Raises:
        BadInput: There is no such run of `apply`.
        OperationRejectedError: The run is already undone, or no run can be undone.
    """
    with executor.open_write_session(app_context, space_name) as session:
        original_run = _select_run(session, run_key)
        offline_locations = restore.rescan_before_restore(session)
        steps = _build_undo_steps(session, original_run)
        restorable_mtimes = directory_mtimes.find_restorable_mtimes(original_run.mtime_changes or {})
        run = RunRecord("undo", time.time(), undone_run_key=original_run.key)
        lost_steps = set(restore.execute_restore_steps(session, run, steps, offline_locations))
        if all(step.state == StepState.DONE or step in lost_steps for step in steps):
            directory_mtimes.restore_mtimes(restorable_mtimes)
            original_run.is_undone = True
            with session.database.write_transaction() as connection:
                journal.save_run(connection, original_run)

        notice = session.app_context.format_notice(_describe_result(original_run, steps))
        if session.load_steps(StepFilter(run_keys=[original_run.key], only_active=True, actions=[Action.PRESERVE])):
            notice += " The copies that it made stay in their vaults."
    return RunResult(run_key=run.key or None, steps=steps, notices=[notice])


def _select_run(session: Session, run_key: int | None) -> RunRecord:
    """Return the run of `apply` with `run_key` or, if that is None, the latest one that can be undone."""
    runs_by_key = {run.key: run for run in session.load_runs() if run.command == "apply"}
    if run_key is None:
        for run in reversed(runs_by_key.values()):
            if not run.is_undone and _has_undoable_steps(session, run):
                return run
        raise OperationRejectedError("there is nothing to undo")
    if run_key not in runs_by_key:
        raise BadInput(Notice(f"there is no run {run_key} of 'apply'", Remedy.LIST_RUNS))
    if runs_by_key[run_key].is_undone:
        raise OperationRejectedError(f"run {run_key} has already been undone")
    return runs_by_key[run_key]


def _has_undoable_steps(session: Session, run: RunRecord) -> bool:
    step_filters = (
        StepFilter(run_keys=[run.key], state=StepState.DONE, only_active=True),
        StepFilter(run_keys=[run.key], state=StepState.DONE, actions=DESKTOP_ACTIONS),
    )
    with session.database.read_transaction() as connection:
        return any(journal.count_steps(connection, step_filter) for step_filter in step_filters)


def _build_undo_steps(session: Session, run: RunRecord) -> list[Step]:
    """Return the steps that reverse the active moves of `run`, followed by those that reverse its desktop actions."""
    active_moves = session.load_steps(StepFilter(run_keys=[run.key], only_active=True, actions=MOVE_ACTIONS))
    steps = [move.create_inverse() for move in reconcile.update_original_paths(session, active_moves)]
    steps += _build_desktop_undo_steps(session, run)

    # A tag is stored on the file itself, which may have been renamed since.
    states = session.space.get_text_column(internal_fields.STATE)
    for step in steps:
        if step.action == Action.TAG and states[step.thing] == STATE_PRESENT:
            step.path = session.space.ids.values[step.thing]
    return steps


def _build_desktop_undo_steps(session: Session, run: RunRecord) -> Iterator[Step]:
    """Yield the steps that reverse the desktop actions that `run` applied, and then reapply those that it removed.

    Steps are matched by action and row, not by key, because later runs may have removed and reapplied an action.
    """
    run_steps = session.load_steps(StepFilter(run_keys=[run.key], state=StepState.DONE, actions=DESKTOP_ACTIONS))
    unpurged_steps = [step for step in run_steps if step.path]  # a purge clears the path
    active_steps = {(step.action, step.thing): step for step in session.load_active_steps(*DESKTOP_ACTIONS)}
    for step in sorted(unpurged_steps, key=lambda step: (step.direction != StepDirection.DO, step.action)):
        action_and_row = (step.action, step.thing)
        active_step = active_steps.get(action_and_row)
        if step.direction == StepDirection.DO:
            if active_step is not None and active_step.detail.require_label() == step.detail.require_label():
                del active_steps[action_and_row]
                yield active_step.create_inverse()
        elif step.direction == StepDirection.UNDO and active_step is None:
            yield step.create_inverse()


def _describe_result(original_run: RunRecord, undo_steps: list[Step]) -> Notice:
    run_key = original_run.key
    if not undo_steps:
        return Notice(f"Run {run_key} has no file to restore.")
    done_count = sum(step.state == StepState.DONE for step in undo_steps)
    if done_count == len(undo_steps):
        return Notice(f"Run {run_key} is undone.")

    if done_count:
        summary = f"Run {run_key} is partly undone: {done_count:,} of {format_count(len(undo_steps), 'step')}."
        lost_files = "the other files"
    else:
        summary = f"No file of run {run_key} was restored."
        lost_files = "the files"
    if original_run.is_undone:
        return Notice(f"{summary} The Trash no longer contains {lost_files}.")
    return Notice(summary, Remedy.RETRY_UNDO, run_key)
