"""Builds the steps that restore a path, from the moves in the journal and the copies in the vaults."""

import math
import os
from collections.abc import Iterator, Sequence
from operator import attrgetter

from ebbtide.engine.actions.replicas import ReplicaIndex
from ebbtide.engine.actions.step_detail import IntegrityStatus
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, StepState
from ebbtide.engine.errors import BadInput, OperationRejectedError
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.execution import reconcile
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.paths import is_within_directory, resolve_user_path
from ebbtide.engine.space.schema import STATE_PRESENT
from ebbtide.engine.store import journal
from ebbtide.engine.store.journal import StepFilter


def build_restore_steps(
    session: Session, thing_id: str, version: int | None, *, is_redirected: bool, stored_path: str | None = None
) -> list[Step]:
    """Return the steps that restore the document or directory `thing_id`. Untracked files are journalled first.

    Args:
        version: The version to copy out of a vault, where 1 is the oldest. If it is set, no move is reversed.
        is_redirected: The files will be restored to another path, so they may still exist at their own.
        stored_path: Restore only the files that are at or below this path in the archive or the Trash.

    Raises:
        BadInput: Nothing from `thing_id` is stored, or a document does not have `version`.
        OperationRejectedError: Nothing needs to be restored, or the stored files belong to another installation.
    """
    path = resolve_user_path(thing_id)
    foreign_files = reconcile.import_untracked_files(session, path, Action.ARCHIVE, is_restoring=True)
    foreign_copies = reconcile.import_untracked_files(session, path, Action.PRESERVE, is_restoring=True)

    steps: list[Step] = []
    if not version:
        steps += _build_reverse_moves_for_path(session, path, stored_path, include_move_units=not is_redirected)
    covered_paths = {step.path for step in steps}
    if version or not stored_path:
        steps += _build_vault_recovery_steps(session, path, covered_paths, version, is_redirected=is_redirected)

    with session.database.read_transaction() as connection:
        is_new_installation = not journal.has_applied_actions(connection, (*MOVE_ACTIONS, Action.PRESERVE))
    if is_new_installation and not version:
        # In ascending order of preference: the vault copies from oldest to newest, and then the archived files.
        foreign_steps = [*sorted(foreign_copies, key=attrgetter("time")), *foreign_files]
        covered_paths = {step.path for step in steps}
        steps += _build_foreign_recovery_steps(session, foreign_steps, covered_paths, is_redirected=is_redirected)

    if not steps:
        raise _create_nothing_to_restore_error(session, thing_id, path, foreign_files + foreign_copies)
    return steps


def build_reverse_moves(
    session: Session, active_moves: Sequence[Step], selected_moves: Sequence[Step], *, include_move_units: bool
) -> list[Step]:
    """Return the inverse of each of `selected_moves` whose file still exists or is offline.

    Args:
        include_move_units: Also reverse those of `active_moves` that moved together with a selected one.
    """
    selected_keys = {move.key for move in selected_moves}
    selected_units = set()
    if include_move_units:
        selected_units = {
            (move.run, move.detail.move_unit_id) for move in selected_moves if move.detail.move_unit_id is not None
        }
    selected_directories = {
        (move.run, move.detail.directory_row)
        for move in selected_moves
        if move.is_whole_directory or (include_move_units and move.detail.requires_directory)
    }
    steps = []
    for move in active_moves:
        if (
            move.key in selected_keys
            or (move.run, move.detail.move_unit_id) in selected_units
            or (move.run, move.detail.directory_row) in selected_directories
        ):
            target = session.get_target(move.action)
            if target.is_destination_present(move) or target.is_offline(move):
                steps.append(move.create_inverse())
    return steps


def redirect_steps(steps: Sequence[Step], path: str, destination: str) -> None:
    """Change `steps`, which restore `path`, so that they restore to `destination` instead."""
    file_system = get_file_system()
    for step in steps:
        step.detail.original_path = step.path
        step.detail.is_extra_copy = step.action == Action.RECOVER
        if (step.path != path or step.is_whole_directory) and is_within_directory(step.path, path):
            step.path = destination + step.path.removeprefix(path)
        elif file_system.is_directory(destination):
            step.path = os.path.join(destination, os.path.basename(step.path))
        else:
            step.path = destination


def _build_reverse_moves_for_path(
    session: Session, path: str, stored_path: str | None, *, include_move_units: bool
) -> list[Step]:
    """Return the steps that reverse the moves from `path` or below. Of several moves from one path, the last counts."""
    active_moves = reconcile.load_active_moves(session)
    latest_moves_by_path = {
        move.path: move
        for move in active_moves
        if is_within_directory(move.path, path) or session.space.ids.values[move.thing] == path
        if stored_path is None or is_within_directory(move.destination, stored_path)
    }
    selected_moves = list(latest_moves_by_path.values())
    if not selected_moves and include_move_units and not get_file_system().exists(path, follow_symlinks=False):
        # The path may be a hidden file, which has moved with its directory and has no step of its own.
        selected_moves = [
            move for move in active_moves if move.detail.is_directory and is_within_directory(path, move.path)
        ][-1:]
    return build_reverse_moves(session, active_moves, selected_moves, include_move_units=include_move_units)


def _build_vault_recovery_steps(
    session: Session, path: str, covered_paths: set[str], version: int | None, *, is_redirected: bool
) -> Iterator[Step]:
    """Yield a step that copies out of a vault each document at or below `path` that is not in `covered_paths`.

    Restoring a directory that still exists does not recover the files that the user has deleted from it.

    Raises:
        BadInput: A document does not have `version`, or would have to be written into a larger file.
    """
    space = session.space
    replica_index = session.load_replica_index()
    inodes = space.get_numeric_column(internal_fields.INODE)
    done_moves = session.load_steps(StepFilter(actions=MOVE_ACTIONS, state=StepState.DONE))
    ever_moved_rows = {move.thing for move in done_moves}
    byte_ranges = space.get_text_column(internal_fields.BYTE_RANGE)
    states = space.get_text_column(internal_fields.STATE)
    file_system = get_file_system()

    for row in list(replica_index.copies_by_row):
        document_id = space.ids.values[row]
        if not is_within_directory(document_id, path) or document_id in covered_paths:
            continue
        is_named_directly = document_id == path
        is_embedded = bool(byte_ranges[row])  # it is a byte range of a larger file, such as a message in a mailbox

        if is_embedded:
            is_present = states[row] == STATE_PRESENT
        else:
            is_present = file_system.exists(document_id, follow_symlinks=False)
        is_extra_copy_requested = is_redirected and (is_named_directly or is_embedded)
        if is_present and not version and not is_extra_copy_requested:
            continue

        is_in_existing_directory = not is_named_directly and file_system.exists(path, follow_symlinks=False)
        was_scanned_as_file = not math.isnan(inodes[row]) and not is_embedded
        if is_in_existing_directory and was_scanned_as_file and row not in ever_moved_rows:
            continue

        is_inside_file = is_embedded or file_system.is_regular_file(os.path.dirname(document_id))
        if is_inside_file and not is_redirected:
            message = f"{document_id} was inside a larger file, which is never changed"
            raise BadInput(Notice(message, Remedy.CHOOSE_COPY_DESTINATION))

        copy = _select_copy(session, replica_index, row, version)
        yield Step(
            Action.RECOVER,
            thing=row,
            path=document_id,
            destination=copy.destination,
            size=copy.size,
            detail=copy.detail.copy(),
        )


def _select_copy(session: Session, replica_index: ReplicaIndex, row: int, version: int | None) -> Step:
    """Return the first valid vault copy of `version` of the document `row`, by default of its newest version.

    The last copy is the fallback, and is returned without being checked.
    """
    versions = replica_index.group_copies_by_version(row)
    if version is None:
        copies = versions[-1]
    elif 1 <= version <= len(versions):
        copies = versions[version - 1]
    else:
        message = f"{session.space.ids.values[row]} has {format_count(len(versions), 'version')}"
        raise BadInput(Notice(message, Remedy.CHOOSE_VERSION))
    for copy in copies[:-1]:
        if session.vault_target.check_integrity(copy) is IntegrityStatus.OK:
            return copy
    return copies[-1]


def _build_foreign_recovery_steps(
    session: Session, foreign_steps: Sequence[Step], covered_paths: set[str], *, is_redirected: bool
) -> Iterator[Step]:
    """Yield the steps that copy files stored by another installation, and create a row for each.

    Of several `foreign_steps` with the same path, the last is used.
    """
    file_system = get_file_system()
    foreign_steps_by_path = {step.path: step for step in foreign_steps}
    for path, foreign_step in foreign_steps_by_path.items():
        if path in covered_paths:
            continue
        if is_redirected or not file_system.exists(path, follow_symlinks=False):
            yield Step(
                Action.RECOVER,
                thing=int(session.space.get_or_create_rows([path])[0]),
                path=path,
                destination=foreign_step.destination,
                size=foreign_step.size,
                detail=foreign_step.detail,
            )


def _create_nothing_to_restore_error(
    session: Session, thing_id: str, path: str, foreign_steps: Sequence[Step]
) -> BadInput | OperationRejectedError:
    """Return the error that explains why no step restores `thing_id`, which resolves to `path`."""
    row = session.find_row(thing_id)
    path_exists = get_file_system().exists(path, follow_symlinks=False)
    if path_exists or (row is not None and row in session.load_replica_index().copies_by_row):
        message = f"no archived or trashed files at or under {path}, so there is nothing to restore"
        return OperationRejectedError(Notice(message, Remedy.FETCH_COPY))
    if foreign_steps:
        return OperationRejectedError(
            f"{foreign_steps[0].destination} belongs to another installation of Ebbtide; "
            "copy it manually if you need it"
        )
    return BadInput(f"nothing from {path} is in the archive, the Trash or a reachable vault")
