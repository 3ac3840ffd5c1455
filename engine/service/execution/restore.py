"""Restores documents from the archive, the Trash or a vault."""

import time
from collections.abc import Mapping, Sequence
from operator import attrgetter

from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.step_detail import IntegrityStatus
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, StepState, filter_intended_steps
from ebbtide.engine.errors import BadInput, OperationRejectedError
from ebbtide.engine.service.execution import executor, reconcile
from ebbtide.engine.service.execution.emptied_directories import recreate_removed_directories
from ebbtide.engine.service.execution.path_reuse import format_same_path_notices
from ebbtide.engine.service.execution.restore_steps import build_restore_steps, build_reverse_moves, redirect_steps
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.execution.stored_paths import find_original_path
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.service.sources import OfflineLocation
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.paths import is_within_directory, resolve_user_path
from ebbtide.engine.space.schema import STATE_PRESENT
from ebbtide.engine.store import journal


def restore_documents(
    app_context: AppContext,
    space_name: str,
    ids: Sequence[str],
    destination: str | None = None,
    version: int | None = None,
) -> RunResult:
    """Restore the documents and directories `ids` from the archive or the Trash, or else from a vault.

    The archive and the vaults are searched as well as the journal, so this works after the loss of the database.

    Args:
        ids: Original paths, or paths in the archive or the Trash.
        destination: The path to restore to, instead of the original path.
        version: The version to copy out of a vault, where 1 is the oldest.

    Raises:
        BadInput: One of `ids` is unknown, or does not have `version`.
        OperationRejectedError: There is nothing to restore for one of `ids`.
    """
    with executor.open_write_session(app_context, space_name) as session:
        offline_locations = rescan_before_restore(session)
        steps: list[Step] = []
        notices: list[str] = []
        for thing_id in ids:
            requested_path = resolve_user_path(thing_id)
            original_path = find_original_path(session, requested_path)
            path = original_path or requested_path
            # A source directory that was deleted is recreated only if it is requested as a whole.
            offline_locations = {
                directory: location
                for directory, location in offline_locations.items()
                if not (location.is_deleted and is_within_directory(directory, path))
            }
            new_steps = build_restore_steps(
                session,
                original_path or thing_id,
                version,
                is_redirected=destination is not None,
                stored_path=requested_path if original_path else None,
            )
            notices += _list_notices(session, new_steps)
            if destination:
                redirect_steps(new_steps, path, destination)
            steps += new_steps
        unique_steps = {step.destination: step for step in steps}.values()
        sorted_steps = sorted(unique_steps, key=attrgetter("action"))
        return _execute_requested_restore(session, sorted_steps, offline_locations, notices)


def restore_step(app_context: AppContext, space_name: str, step_key: int) -> RunResult:
    """Reverse the one move with `step_key`, together with the rest of its move unit.

    Raises:
        OperationRejectedError: The move is not active, or its file has been removed.
    """
    with executor.open_write_session(app_context, space_name) as session:
        offline_locations = rescan_before_restore(session)
        active_moves = reconcile.load_active_moves(session)
        selected_moves = [move for move in active_moves if move.key == step_key]
        steps = build_reverse_moves(session, active_moves, selected_moves, include_move_units=True)
        if not steps:
            raise OperationRejectedError("the file is no longer in the archive or the Trash")
        return _execute_requested_restore(session, steps, offline_locations, notices=[])


def rescan_before_restore(session: Session) -> dict[str, OfflineLocation]:
    """Rescan the sources, reconcile the journal's destinations, and return the offline locations by path.

    Invalid settings must not prevent a restore. If they prevent the scan, each missing source directory counts as
    offline.
    """
    file_system = get_file_system()
    try:
        offline_locations = session.rescan_and_save().offline_locations
    except BadInput:
        roots = session.app_context.get_space_sources(session.space_name).list_scanned_directories()
        missing_roots = [root for root in roots if not file_system.is_directory(root)]
        offline_locations = dict.fromkeys(missing_roots, OfflineLocation("no such file or directory"))
    reconcile.reconcile_destinations(session)
    return offline_locations


def execute_restore_steps(
    session: Session, run: RunRecord, steps: Sequence[Step], offline_locations: Mapping[str, OfflineLocation]
) -> list[Step]:
    """Execute `steps` and finish `run`. A step whose path is in one of `offline_locations` fails.

    Returns:
        The steps that no retry can execute, because their file has left the Trash or was restored manually.
    """
    roots = session.app_context.get_space_sources(session.space_name).list_scanned_directories()
    for step in steps:
        offline_directory = next((path for path in offline_locations if is_within_directory(step.path, path)), None)
        if offline_directory:
            cause = offline_locations[offline_directory].cause
            notice = Notice(f"{offline_directory} is offline ({cause})", Remedy.RELOCATE_SOURCE)
            step.mark_failed(OperationRejectedError(session.app_context.format_notice(notice)))
        elif any(is_within_directory(step.path, root) for root in roots):
            step.detail.source_device = None  # the source is online, even if its device number has changed
    with executor.translate_run_errors(run, steps):
        recreate_removed_directories(session, filter_intended_steps(steps))
        # A whole directory is one rename only as long as nothing has been restored into its path.
        executor.execute_steps(session, run, sorted(steps, key=lambda step: step.detail.directory_row is None))
        lost_steps = _deactivate_lost_moves(session, steps)
        executor.finish_run(session, run)
    return lost_steps


def _deactivate_lost_moves(session: Session, restore_steps: Sequence[Step]) -> list[Step]:
    """Deactivate the moves that `restore_steps` could not reverse because the moved file is permanently missing.

    Returns:
        The restore steps concerned. One whose document is already present counts as done.
    """
    states = session.space.get_text_column(internal_fields.STATE)
    lost_steps = []
    for step in restore_steps:
        if step.state == StepState.DONE or step.action not in MOVE_ACTIONS:
            continue
        if session.get_target(step.action).check_integrity(step) is not IntegrityStatus.MISSING:
            continue
        if states[step.thing] == STATE_PRESENT:
            step.state = StepState.DONE
            step.message = "it was already restored"
            lost_steps.append(step)
        elif step.action == Action.TRASH:
            step.message = "the Trash has been emptied"
            lost_steps.append(step)
    move_keys = [step.reversed_step_key for step in lost_steps if step.reversed_step_key]
    with session.database.write_transaction() as connection:
        journal.update_steps(connection, lost_steps)
        journal.deactivate_steps(connection, move_keys)
    return lost_steps


def _execute_requested_restore(
    session: Session, steps: list[Step], offline_locations: Mapping[str, OfflineLocation], notices: list[str]
) -> RunResult:
    """Execute `steps` as a run of `restore`, which counts as a use of their documents."""
    for step in steps:
        step.detail.is_requested = True
    run = RunRecord("restore", time.time())
    execute_restore_steps(session, run, steps, offline_locations)
    return RunResult(run_key=run.key, steps=steps, notices=notices)


def _list_notices(session: Session, steps: list[Step]) -> list[str]:
    """Return notices about files from another installation, and about other documents with the paths of `steps`."""
    notices = []
    if any(reconcile.is_from_other_installation(session, step) for step in steps if step.action == Action.RECOVER):
        notices.append("Another installation of Ebbtide stored these files, so they were copied and not moved.")
    reversed_keys = {step.reversed_step_key for step in steps}
    restored_paths = {step.path for step in steps}
    same_path_moves = [
        move
        for move in session.load_active_steps(*MOVE_ACTIONS)
        if move.path in restored_paths
        and move.key not in reversed_keys
        and session.space.ids.values[move.thing] != move.path
    ]
    return notices + format_same_path_notices(session, same_path_moves)
