"""Checks the integrity of vault copies and moved files, and repairs them from valid copies."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.step_detail import IntegrityStatus
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, has_integrity_failure
from ebbtide.engine.errors import EbbtideError, format_error_reason
from ebbtide.engine.progress import Progress
from ebbtide.engine.service.execution import executor, reconcile
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import STATE_ARCHIVED, STATE_DELETED, STATE_PRESENT, STATE_TRASHED
from ebbtide.engine.store import journal

# Values of `CopyVerification.result`. Any other value is an `IntegrityStatus`.
RESULT_OK = "sound"
RESULT_REPAIRED = "repaired"
RESULT_FORGOTTEN = "forgotten"
_DISPLAY_TEXTS_BY_RESULT = {RESULT_OK: "OK", RESULT_FORGOTTEN: "no longer tracked"}


@dataclass(frozen=True)
class CopyVerification:
    """The result of verifying one vault copy or moved file. The field names are the keys of `verify --json`."""

    id: str  # the document's path
    action: str
    place: str  # the step's destination
    result: str
    note: str = ""

    @property
    def is_failure(self) -> bool:
        """Whether a problem remains. An edit to a file in the Trash does not count as one."""
        if self.result in (RESULT_OK, RESULT_REPAIRED, RESULT_FORGOTTEN):
            return False
        return not (self.result == IntegrityStatus.EDITED and self.action == Action.TRASH)


class _RepairResult(NamedTuple):
    result: str
    message: str = ""


def verify_and_repair_copies(
    app_context: AppContext, space_name: str, forget_missing: bool = False
) -> list[CopyVerification]:
    """Verify every vault copy and moved file, repair those that can be repaired, and journal the results.

    Reading everything can take hours, so the first pass does not lock the space. The second pass holds the lock, and
    reads only what the first did not find valid.

    Args:
        forget_missing: Deactivate the steps whose destination is missing or offline and could not be repaired.
    """
    first_pass_steps = _check_active_steps(executor.open_read_session(app_context, space_name), verified_steps={})
    verified_steps = {
        (step.key, step.destination): step for step in first_pass_steps if not has_integrity_failure(step)
    }
    with executor.open_write_session(app_context, space_name) as session:
        reconcile.reconcile_destinations(session)
        reconcile.import_untracked_files(session, "/", Action.PRESERVE)
        for root in app_context.get_space_sources(space_name).list_scanned_directories():
            reconcile.import_untracked_files(session, root, Action.ARCHIVE)
        steps = _check_active_steps(session, verified_steps)

        steps_by_row: defaultdict[int, list[Step]] = defaultdict(list)
        for step in steps:
            steps_by_row[step.thing].append(step)
        verifications = [
            _repair_or_forget(session, step, steps_by_row[step.thing], forget_missing=forget_missing) for step in steps
        ]
        _save_verifications(session, steps, verifications)
    return verifications


def _check_active_steps(session: Session, verified_steps: Mapping[tuple[int, str], Step]) -> list[Step]:
    """Load the active copy and move steps, and set the `integrity_status` of each.

    Args:
        verified_steps: Steps by key and destination whose results are reused, so that they are not read again.
    """
    steps = session.load_active_steps(Action.PRESERVE, *MOVE_ACTIONS)
    replica_index = session.load_replica_index(steps)
    total_bytes = sum(step.size for step in steps)
    checked_bytes = 0
    for step in steps:
        session.app_context.on_progress(Progress("Checking copies", checked_bytes, total_bytes, is_in_bytes=True))
        checked_bytes += step.size
        if verified_step := verified_steps.get((step.key, step.destination)):
            step.detail.integrity_status = verified_step.detail.integrity_status
            step.detail.digest = verified_step.detail.digest or step.detail.digest
            continue
        if step.action != Action.PRESERVE and step.detail.digest is None:
            step.detail.digest = _find_digest_in_copies(step, replica_index.copies_by_row.get(step.thing, ()))
        step.detail.integrity_status = session.get_target(step.action).check_integrity(step)
    return steps


def _find_digest_in_copies(step: Step, copies: Iterable[Step]) -> str | None:
    """Return the digest of a vault copy of the same version, which a file that was moved unread must match."""
    fingerprint = step.detail.require_fingerprint()
    return next((copy.detail.digest for copy in copies if copy.detail.fingerprint == fingerprint), None)


def _repair_or_forget(
    session: Session, step: Step, document_steps: Sequence[Step], *, forget_missing: bool
) -> CopyVerification:
    """Repair the destination of the checked `step` if necessary, and return its verification.

    Args:
        document_steps: All checked steps of the same document, including `step`.
    """
    result, message = _handle_integrity_status(session, step, document_steps)
    if (
        forget_missing
        and step.detail.integrity_status in (IntegrityStatus.MISSING, IntegrityStatus.OFFLINE)
        and not session.get_target(step.action).is_destination_present(step)
    ):
        result = RESULT_FORGOTTEN
    return CopyVerification(id=step.path, action=step.action, place=step.destination, result=result, note=message)


def _handle_integrity_status(session: Session, step: Step, document_steps: Sequence[Step]) -> _RepairResult:
    """Attempt a repair if the destination of `step` is missing or damaged. Otherwise only describe its status."""
    status = step.detail.integrity_status
    match status:
        case None | IntegrityStatus.OK:
            return _RepairResult(RESULT_OK)
        case IntegrityStatus.MISSING if _is_absence_expected(session, step):
            return _RepairResult(RESULT_FORGOTTEN, "removed manually, or the Trash was emptied")
        case IntegrityStatus.MISSING | IntegrityStatus.DAMAGED:
            return _repair_destination(session, step, document_steps)
        case IntegrityStatus.OFFLINE:
            notice = Notice("its location is offline", Remedy.FORGET_MISSING_COPY)
            return _RepairResult(str(status), session.app_context.format_notice(notice))
        case IntegrityStatus.UNREADABLE:
            return _RepairResult(str(status), "check its permissions, its disk or its storage class")
        case _:
            return _RepairResult(str(status))


def format_verification_result(result: str) -> str:
    """Return the text that is displayed for a value of `CopyVerification.result`."""
    return _DISPLAY_TEXTS_BY_RESULT.get(result, result)


def _is_absence_expected(session: Session, step: Step) -> bool:
    """Return whether `step` moved a file to the Trash, which can be emptied, or moved one that is present again.

    A directory without unlisted entries vanishes with its last document, whose own step reports any loss.
    """
    if step.action not in MOVE_ACTIONS:
        return False
    states = session.space.get_text_column(internal_fields.STATE)
    is_emptied = step.is_whole_directory and not step.size
    return step.action == Action.TRASH or states[step.thing] == STATE_PRESENT or is_emptied


def _repair_destination(session: Session, step: Step, document_steps: Sequence[Step]) -> _RepairResult:
    """Try each repair source until one succeeds, and then set the `integrity_status` of `step` to OK."""
    original_status = step.detail.integrity_status
    remedy = Remedy.RESTORE_DAMAGED_FILE if _is_restorable(step) else None
    failure_message = session.app_context.format_notice(Notice("no valid copy is left", remedy))
    earlier_displaced_count = len(step.detail.displaced_paths or ())
    for source in _find_repair_sources(session, step, document_steps):
        try:
            session.vault_target.repair_copy(step, source)
        except (OSError, EbbtideError) as error:
            failure_message = f"cannot be repaired: {format_error_reason(error)}"
            continue
        step.detail.integrity_status = IntegrityStatus.OK
        message = f"was {original_status}; repaired from {_describe_repair_source(step, source)}"
        if new_displaced_paths := (step.detail.displaced_paths or [])[earlier_displaced_count:]:
            message += f"; the replaced bytes are in {new_displaced_paths[-1]}"
        return _RepairResult(RESULT_REPAIRED, message)
    return _RepairResult(str(original_status), failure_message)


def _is_restorable(step: Step) -> bool:
    return step.action in MOVE_ACTIONS and step.detail.integrity_status == IntegrityStatus.DAMAGED


def _describe_repair_source(step: Step, source: Step | str) -> str:
    if isinstance(source, str):
        return source
    return "its own content" if source is step else source.destination


def _find_repair_sources(session: Session, step: Step, document_steps: Sequence[Step]) -> Iterator[Step | str]:
    """Yield the vault copies and file paths that have the content that `step` should have, in order of preference.

    A moved file is repaired only from a vault copy. A vault copy can also be repaired from its own payload, from the
    original file or from a moved file.
    """
    digest = step.detail.digest
    is_vault_copy = step.action == Action.PRESERVE
    if is_vault_copy and session.vault_target.has_valid_payload(step):
        yield step
    for copy in document_steps:
        if (
            copy.action == Action.PRESERVE
            and not has_integrity_failure(copy)
            and copy.detail.require_digest() == digest
        ):
            yield copy
    if not is_vault_copy:
        return
    original_path = Facts(session.space, time.time()).get_content_location(step.thing)
    moved_paths = [move.destination for move in document_steps if move.action in MOVE_ACTIONS]
    for path in (original_path, *moved_paths):
        with suppress(OSError):
            if session.vault_target.compute_digest(path) == digest:
                yield path


def _save_verifications(session: Session, steps: Sequence[Step], verifications: Sequence[CopyVerification]) -> None:
    """Journal the checked `steps` and deactivate the forgotten ones. A forgotten moved file is marked as deleted."""
    forgotten_steps = [
        step for step, verification in zip(steps, verifications, strict=True) if verification.result == RESULT_FORGOTTEN
    ]
    forgotten_rows = np.array([step.thing for step in forgotten_steps if step.action in MOVE_ACTIONS], int)
    is_moved = session.space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED, STATE_TRASHED)
    deleted_rows = forgotten_rows[is_moved[forgotten_rows]]
    session.space.set_field(internal_fields.STATE, deleted_rows, STATE_DELETED, time.time())
    executor.record_digests(session.space, [step for step in steps if is_moved[step.thing]])
    with session.database.write_transaction() as connection:
        journal.update_steps(connection, steps)
        journal.deactivate_steps(connection, [step.key for step in forgotten_steps])
        session.stored_space.save_changes(connection)
