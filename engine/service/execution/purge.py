"""Erases documents together with all their copies, versions and traces."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ebbtide.engine.actions.runs import PurgeDetail, RunRecord
from ebbtide.engine.actions.steps import DESKTOP_ACTIONS, Action, Step, StepDirection
from ebbtide.engine.errors import BadInput, OperationRejectedError
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.service.execution import executor, reconcile
from ebbtide.engine.service.execution.path_reuse import format_same_path_notices
from ebbtide.engine.service.execution.purge_remainders import (
    find_identical_content,
    find_remainders,
    find_unlinked_copies,
)
from ebbtide.engine.service.execution.purge_search import (
    build_displaced_file_erase_steps,
    find_in_trash,
    find_unscanned_files,
)
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.ingest.space_transfer import import_state_from_other_spaces
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, Session, load_space_settings
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import is_within_directory, mask_descendants, resolve_user_path

# Receives the ids of the things to purge and the erase steps, and returns whether the user has confirmed the purge.
PurgeConfirmCallback = Callable[[list[str], list[Step]], bool]


@dataclass(frozen=True, kw_only=True)
class _PurgeScope:
    """The things and files that a purge will erase, and the locations that it must leave."""

    requested_paths: list[str]
    rows: RowIndices
    steps: list[Step]
    active_moves: list[Step]  # of the whole space
    skip_reasons_by_location: dict[str, str]  # why a location that may hold purged content is not erased


def purge_documents(
    app_context: AppContext, space_name: str, ids: Sequence[str], reason: str, confirm: PurgeConfirmCallback
) -> RunResult:
    """Irreversibly erase the documents and directories `ids`, and write a receipt that records `reason`.

    Nothing is erased until `confirm` has returned true.

    Raises:
        BadInput: One of `ids` matches nothing.
        OperationRejectedError: The purge was not confirmed, or a document is on hold, offline, in a read-only source
            or inside a mailbox file.
        RunInterruptedError: An error occurred after some files were erased.
    """
    with executor.open_write_session(app_context, space_name, load_history=True, required_role="admin") as session:
        session.rescan_and_save()
        import_state_from_other_spaces(session)
        reconcile.reconcile_destinations(session)
        scope = _determine_scope(session, ids)
        purged_ids = session.space.ids.decode(scope.rows)
        if not confirm(purged_ids, scope.steps):
            raise OperationRejectedError("not confirmed; nothing was erased")

        identical_locations = list(find_identical_content(session, scope.steps))
        unpurged_steps = _load_unpurged_steps(session, scope)
        same_path_steps = [step for step in unpurged_steps if step.path in scope.requested_paths]
        skip_reasons = scope.skip_reasons_by_location | find_unlinked_copies(
            session, unpurged_steps, identical_locations
        )
        notices = [f"The same content is still in {location}" for location in identical_locations]
        notices += format_same_path_notices(session, same_path_steps)
        notices += [f"Not erased: {location}, because {skip_reason}" for location, skip_reason in skip_reasons.items()]

        purge_detail = PurgeDetail(
            rows=scope.rows.tolist(),
            id_digests=[hashlib.sha256(os.fsencode(thing_id)).hexdigest() for thing_id in purged_ids],
            user_name=app_context.identity.name,
            reason=reason,
            identical_count=len(identical_locations),
            remaining_count=len(skip_reasons),
        )
        run = RunRecord("purge", time.time(), purge_detail=purge_detail)
        # All steps are journalled at once, so that crash recovery completes an interrupted purge.
        executor.record_intent(session, run, scope.steps)
        with executor.translate_run_errors(run, scope.steps):
            executor.execute_steps(session, run, scope.steps)
            executor.finish_run(session, run)
    receipt_path = app_context.state_directory.get_receipt_path(space_name, run.key)
    return RunResult(run_key=run.key, steps=scope.steps, notices=[*notices, f"The receipt is {receipt_path}"])


def _determine_scope(session: Session, ids: Sequence[str]) -> _PurgeScope:
    """Find everything that purging `ids` erases, and check that it may be erased.

    This journals untracked files and may add rows to the space, but erases nothing.
    """
    paths = [resolve_user_path(thing_id) for thing_id in ids]
    unattributed_steps = _import_untracked_files(session, paths)
    active_moves = reconcile.load_active_moves(session)
    document_rows = [
        row for thing_id in ids if (row := session.find_row(thing_id)) is not None and _is_document(session, row)
    ]
    directories = [
        path for thing_id, path in zip(ids, paths, strict=True) if session.find_row(thing_id) not in document_rows
    ]
    tracked_destinations = {move.destination for move in active_moves}
    trash_result = find_in_trash(session, directories, document_rows, tracked_destinations)
    rows = _select_rows(session, ids, [*active_moves, *trash_result.erase_steps])

    settings = load_space_settings(session.app_context, session.space_name, PlanOptions())
    assessment = session.assess_space(settings)
    _require_no_hold(session, assessment, rows)

    steps = [
        *_build_journalled_erase_steps(session, rows, active_moves),
        *_build_original_erase_steps(session, assessment.facts, rows),
        *trash_result.erase_steps,
        *build_displaced_file_erase_steps(session, rows.tolist()),
    ]
    skip_reasons = trash_result.skip_reasons_by_path | find_remainders(session, rows, document_rows, unattributed_steps)
    for directory in directories:
        if get_file_system().is_directory(directory):
            skip_reasons |= _add_directory_contents(session, directory, steps)
    step_rows = np.array([step.thing for step in steps], int)
    steps.sort(key=lambda step: (step.action == Action.ORIGINAL, step.action))  # originals are erased last
    return _PurgeScope(
        requested_paths=paths,
        rows=np.union1d(rows, step_rows),
        steps=steps,
        active_moves=active_moves,
        skip_reasons_by_location=skip_reasons,
    )


def _import_untracked_files(session: Session, paths: Sequence[str]) -> list[Step]:
    """Journal all untracked vault copies, and the untracked archived files from `paths`.

    Returns:
        The files from `paths` that were not imported, because they may belong to another installation.
    """
    unattributed_steps = [
        step
        for step in reconcile.import_untracked_files(session, "/", Action.PRESERVE)
        if any(is_within_directory(step.path, path) for path in paths)
    ]
    for path in paths:
        unattributed_steps += reconcile.import_untracked_files(session, path, Action.ARCHIVE)
    return unattributed_steps


def _is_document(session: Session, row: int) -> bool:
    space = session.space
    if (
        space.get_text_column("kind")[row] == "collection"
        or space.get_text_column(internal_fields.REGENERATION_EVIDENCE)[row]
    ):
        return False
    return not get_file_system().is_directory(session.space.ids.values[row])


def _select_rows(session: Session, ids: Sequence[str], moved_steps: Sequence[Step]) -> RowIndices:
    """Return the rows that `ids` identify, including the media attached to a selected post.

    A directory selects everything that is or was in it. Any other id selects one document, and never another document
    that once had the same path.

    Args:
        moved_steps: The steps of the files that are in the archive or the Trash.

    Raises:
        BadInput: One of `ids` matches nothing.
    """
    space = session.space
    is_selected = np.zeros(len(space), bool)
    for thing_id in ids:
        row = session.find_row(thing_id)
        path = resolve_user_path(thing_id)
        has_source = space.get_text_column(internal_fields.SOURCE_KIND).map_to_array(bool)
        is_match = mask_descendants(space.ids.values, [path]) & has_source
        moved_descendant_rows = [
            step.thing for step in moved_steps if step.path != path and is_within_directory(step.path, path)
        ]
        is_match[moved_descendant_rows] = True
        if row is None:  # the document's directory may have been renamed since the document was moved
            row = next((step.thing for step in reversed(moved_steps) if step.path == path), None)
        if row is not None:
            is_match[row] = True
        if not is_match.any():
            raise BadInput(f"unknown id {thing_id!r}; nothing was erased")
        is_selected |= is_match

    attachment_code = space.relation_names.find_codes(["attached_to"])[0]
    attachments = space.relations.select_rows(space.relations.relation == attachment_code)
    is_selected_post = is_selected & space.get_text_column("kind").isin("post")
    media_rows = attachments.source[is_selected_post[attachments.target]]
    is_selected[media_rows] = True
    return np.flatnonzero(is_selected)


def _require_no_hold(session: Session, assessment: Assessment, rows: RowIndices) -> None:
    """Raise `OperationRejectedError` if one of `rows` is on hold, or could be a held file that has vanished."""
    ids = session.space.ids.values
    for hold in session.holds:
        held_rows = rows[hold.mask_covered(assessment)[rows]]
        if len(held_rows):
            raise OperationRejectedError(f"{ids[held_rows[0]]} is on hold {hold.key}; nothing was erased")
    for hold in session.holds:
        successor_rows = rows[hold.mask_successors(assessment.facts)[rows]]
        if len(successor_rows):
            successor_id = ids[successor_rows[0]]
            message = f"{successor_id} could be a file that has vanished from hold {hold.key}; nothing was erased"
            raise OperationRejectedError(Notice(message, Remedy.LEARN_HOLD_RESOLUTION))


def _build_journalled_erase_steps(session: Session, rows: RowIndices, active_moves: Sequence[Step]) -> list[Step]:
    """Return the steps that erase the desktop actions, vault copies and moved files of `rows`.

    Raises:
        OperationRejectedError: One of their destinations is offline.
    """
    purged_rows = set(rows.tolist())
    active_steps = [*session.load_active_steps(*DESKTOP_ACTIONS, Action.PRESERVE), *active_moves]
    purged_steps = [step for step in active_steps if step.thing in purged_rows]
    for step in purged_steps:
        if session.get_target(step.action).is_offline(step):
            message = f"{step.destination} is offline, so nothing was erased"
            raise OperationRejectedError(Notice(message, Remedy.VERIFY_AND_FORGET_MISSING))
    return [step.create_inverse(StepDirection.ERASE) for step in sorted(purged_steps, key=lambda step: step.action)]


def _build_original_erase_steps(session: Session, facts: Facts, rows: RowIndices) -> list[Step]:
    """Return the steps that erase the documents among `rows` that are present at their own paths.

    Raises:
        OperationRejectedError: A document is in a read-only source, offline, or inside a mailbox that is not purged.
    """
    purged_rows = set(rows.tolist())
    byte_ranges = session.space.get_text_column(internal_fields.BYTE_RANGE)
    read_only_roots = session.app_context.get_space_sources(session.space_name).list_read_only_roots()
    file_system = get_file_system()
    is_present_on_disk = facts.on_disk_mask & facts.present_document_mask & ~facts.regenerable_mask

    steps = []
    for row in rows[is_present_on_disk[rows]].tolist():
        path = facts.ids[row]
        if read_only_root := next((root for root in read_only_roots if is_within_directory(path, root)), None):
            message = f"Ebbtide never changes {read_only_root}, so nothing was erased"
            raise OperationRejectedError(Notice(message, Remedy.REMOVE_SOURCE))
        if byte_ranges[row]:
            mailbox_row = session.find_row(os.path.dirname(path))
            if mailbox_row not in purged_rows:
                hint = "delete it in your mail program and compact the mailbox, then purge it"
                raise OperationRejectedError(f"{path} is inside a mailbox file, so nothing was erased; {hint}")
            continue  # it is erased with its mailbox file
        if not file_system.exists(path, follow_symlinks=False):
            raise OperationRejectedError(f"{path} is offline, so nothing was erased")
        size = int(facts.get_numeric_column("size")[row])
        steps.append(
            Step(Action.ORIGINAL, thing=row, path=path, destination=path, size=size, direction=StepDirection.ERASE)
        )
    return steps


def _add_directory_contents(session: Session, directory: str, steps: list[Step]) -> dict[str, str]:
    """Extend `steps` to erase the files in `directory` that no scan lists, and then the directory itself.

    Returns:
        The reason for each path in `directory` that must not be erased.
    """
    if session.app_context.config_file.find_owning_space(directory) != session.space_name:
        return {}
    covered_paths = {step.destination for step in steps if step.action == Action.ORIGINAL}
    search_result = find_unscanned_files(session, directory, covered_paths)
    steps += search_result.erase_steps

    # The root directory of a source is kept, because a source whose root is missing counts as offline.
    source_roots = session.app_context.get_space_sources(session.space_name).list_document_roots()
    if directory not in source_roots:
        for step in steps:
            if step.action == Action.ORIGINAL and is_within_directory(step.destination, directory):
                step.detail.purged_directory = directory
    return search_result.skip_reasons_by_path


def _load_unpurged_steps(session: Session, scope: _PurgeScope) -> list[Step]:
    """Load the active copies and moves of the documents outside `scope`."""
    purged_rows = set(scope.rows.tolist())
    active_steps = [*session.load_active_steps(Action.PRESERVE), *scope.active_moves]
    return [step for step in active_steps if step.thing not in purged_rows]
