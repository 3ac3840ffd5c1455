"""Opens sessions, executes steps under the journal, and recovers the steps of interrupted runs."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import attrgetter

import numpy as np

from ebbtide.engine.actions import recalls
from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.steps import (
    MOVE_ACTIONS,
    Action,
    Step,
    StepDirection,
    StepState,
    filter_intended_steps,
)
from ebbtide.engine.errors import EbbtideError, OperationRejectedError
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.execution.purge_cleanup import finalize_purge
from ebbtide.engine.service.execution.step_progress import StepProgress
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime import hold_tracking, relocation
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import Role
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, RowIndices
from ebbtide.engine.space.directory_hierarchy import DirectoryHierarchy
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.schema import (
    DIRECTORY_SOURCE,
    MIN_REDUNDANT_BYTES,
    STATE_ARCHIVED,
    STATE_PRESENT,
    STATE_TRASHED,
)
from ebbtide.engine.space.space import Space
from ebbtide.engine.store import journal

# The steps of a batch share their disk syncs. The limits bound the work that a crash can leave unfinished.
_MAX_BATCH_STEPS = 5000
_MAX_BATCH_BYTES = 4e9


class RunInterruptedError(OperationRejectedError):
    """An error has ended a run after some of its steps had changed files. `steps` lists the steps that are done."""

    def __init__(self, run_key: int, steps: Sequence[Step], error: Exception) -> None:
        self.steps = [step for step in steps if step.state == StepState.DONE]
        message = (
            f"run {run_key} was interrupted after {format_count(len(self.steps), 'step')} had been done: "
            f"{error}. The next command completes its record"
        )
        super().__init__(Notice(message, Remedy.SHOW_INTERRUPTED_RUN, run_key))


@contextmanager
def open_write_session(
    app_context: AppContext, space_name: str, load_history: bool = False, required_role: Role = "reviewer"
) -> Iterator[Session]:
    """Check `required_role`, lock `space_name` exclusively, load it and run crash recovery.

    If the block ends without an exception, the backups are updated before the lock is released.
    """
    app_context.access_control.require_role(required_role, space_name)
    with app_context.lock_space(space_name) as database:
        session = Session(app_context, space_name, database, load_history)
        reconcile_session(session)
        yield session
        update_backups(session)


def open_read_session(app_context: AppContext, space_name: str, load_history: bool = False) -> Session:
    """Load `space_name` for reading, without waiting for a running writer.

    If the space needs `reconcile_session` and is not locked, take the lock and reconcile it first.
    """
    database = app_context.open_database(space_name)
    with database.read_transaction() as connection:
        has_unfinished_run = bool(journal.load_runs(connection, only_unfinished=True))
    session = Session(app_context, space_name, database, load_history)
    needs_reconciliation = (
        has_unfinished_run or relocation.has_home_directory_moved(session) or hold_tracking.list_lost_holds(session)
    )
    if needs_reconciliation and not database.is_run_locked():
        with open_write_session(app_context, space_name, load_history, required_role="viewer") as reconciled_session:
            session = reconciled_session
    session.is_read_only = True
    return session


def reconcile_session(session: Session) -> None:
    """Adapt a newly loaded, locked space to a moved home directory, restore lost holds and run crash recovery."""
    relocation.reconcile_home_directory(session)
    hold_tracking.restore_lost_holds(session)
    recover_interrupted_runs(session)


def update_backups(session: Session) -> None:
    """Update the external copy of the holds and the automatic backups, which guard against loss of the database."""
    hold_tracking.update_holds(session)
    for database in (session.database, session.app_context.get_shared_database()):
        if backup := database.get_backup():
            try:
                backup.update_if_due(session.has_user_changes and database is session.database)
            except OSError as error:
                session.app_context.on_message(f"The automatic backup {backup.path} was not updated: {error}")


def execute_steps(session: Session, run: RunRecord, steps: Sequence[Step]) -> None:
    """Execute `steps` in batches, and journal each batch both before and after it changes files.

    A step that is already skipped or failed is journalled but not executed.
    """
    progress = StepProgress(steps, session.app_context.on_progress)
    for batch in _split_into_batches(steps):
        progress.start_batch(batch)
        target = session.get_target(batch[0].action)
        target.prepare_steps(filter_intended_steps(batch))
        record_intent(session, run, batch)
        target.execute_steps(filter_intended_steps(batch))
        _record_batch_results(session, batch)


@contextmanager
def translate_run_errors(run: RunRecord, steps: Sequence[Step]) -> Iterator[None]:
    """Turn an error into `RunInterruptedError` if any of `steps` is done by then."""
    try:
        yield
    except (EbbtideError, OSError) as error:
        if any(step.state == StepState.DONE for step in steps):
            raise RunInterruptedError(run.key, steps, error) from error
        raise


def record_intent(session: Session, run: RunRecord, steps: Sequence[Step]) -> None:
    """Journal `run` and those of `steps` that have no key yet, in one transaction. A new run is also audited."""
    with session.database.write_transaction() as connection:
        is_new_run = not run.key
        journal.save_run(connection, run)
        if is_new_run:
            audit_log.record_action(session.app_context, connection, run.command, f"run {run.key}")
        new_steps = [step for step in steps if not step.key]
        now = time.time()
        for step in new_steps:
            step.run = run.key
            step.time = now
        journal.add_steps(connection, new_steps)


def finish_run(session: Session, run: RunRecord) -> None:
    """Mark `run` as finished and save the space. A purge is finalized first."""
    if run.purge_detail is not None:
        finalize_purge(session, run, run.purge_detail)
    run.is_finished = True
    session.has_user_changes = True
    with session.database.write_transaction() as connection:
        if run.key:  # a run without steps was never journalled
            journal.save_run(connection, run)
        session.stored_space.save_changes(connection)


def recover_interrupted_runs(session: Session) -> None:
    """Finish or roll back the steps that unfinished runs have left intended, and report each run to the user."""
    with session.database.read_transaction() as connection:
        unfinished_runs = journal.load_runs(connection, only_unfinished=True)
        interrupted_steps = journal.load_interrupted_steps(connection)
    for run in unfinished_runs:
        _recover_run(session, run, [step for step in interrupted_steps if step.run == run.key])


def _recover_run(session: Session, run: RunRecord, steps: Sequence[Step]) -> None:
    """Recover the interrupted `steps` of `run`. The run stays unfinished while one of their disks is offline."""
    for batch in _split_into_batches(steps):
        session.get_target(batch[0].action).recover_steps(batch)
        _record_batch_results(session, batch)
    if offline_steps := filter_intended_steps(steps):
        session.app_context.on_message(
            f"Run {run.key} was interrupted, and cannot be recovered until {offline_steps[0].destination} is online."
        )
        return

    unsuccessful_steps = [step for step in steps if step.state != StepState.DONE]
    if run.command == "purge" and unsuccessful_steps:
        failed_step = unsuccessful_steps[0]
        session.app_context.on_message(
            f"Run {run.key} could not erase {failed_step.destination} ({failed_step.message}); purge it again."
        )
    with suppress(OperationRejectedError):
        finish_run(session, run)
    done_count = len(steps) - len(unsuccessful_steps)
    session.app_context.on_message(
        f"Run {run.key} was interrupted: {format_count(done_count, 'pending step')} finished, "
        f"{len(unsuccessful_steps):,} rolled back."
    )


def _split_into_batches(steps: Iterable[Step]) -> Iterator[list[Step]]:
    """Yield consecutive steps that have the same action and direction. The size limits never split a move unit."""
    for _, grouped_steps in groupby(steps, attrgetter("action", "direction")):
        batch: list[Step] = []
        batch_bytes = 0
        for step in grouped_steps:
            is_full = len(batch) >= _MAX_BATCH_STEPS or batch_bytes >= _MAX_BATCH_BYTES
            if is_full and step.move_unit_key != batch[-1].move_unit_key:
                yield batch
                batch = []
                batch_bytes = 0
            batch.append(step)
            batch_bytes += step.size
        yield batch


def _record_batch_results(session: Session, batch: Sequence[Step]) -> None:
    """Apply the done steps of `batch` to the space, and save the space and the journal in one transaction."""
    space = session.space
    now = time.time()
    action = batch[0].action
    direction = batch[0].direction
    is_move = action in MOVE_ACTIONS and direction == StepDirection.DO
    is_restore = (action in MOVE_ACTIONS and direction == StepDirection.UNDO) or action == Action.RECOVER
    done_steps = [step for step in batch if step.state == StepState.DONE]

    if is_move:
        moved_rows = np.array([step.thing for step in done_steps], int)
        new_state = STATE_TRASHED if action == Action.TRASH else STATE_ARCHIVED
        space.set_field(
            internal_fields.STATE, np.append(moved_rows, _find_subdirectories(space, done_steps)), new_state, now
        )
        record_digests(space, done_steps)
        recalls.record_archived(space, done_steps)
    elif is_restore and done_steps:
        _mark_restored(space, [step for step in done_steps if not step.detail.is_extra_copy], now)
    elif action == Action.TAG and direction != StepDirection.ERASE:
        _refresh_fingerprints(space, done_steps, include_inode=False)

    with session.database.write_transaction() as connection:
        journal.update_steps(connection, batch)
        if is_move and done_steps:
            journal.deactivate_overwritten_moves(connection, batch[0].key, batch[-1].key)
        session.stored_space.save_changes(connection)


def _find_subdirectories(space: Space, steps: Sequence[Step]) -> RowIndices:
    """Return the rows of the directories at or below the whole directories among `steps`."""
    directory_rows = np.array([step.thing for step in steps if step.is_whole_directory], int)
    if not len(directory_rows):
        return directory_rows
    hierarchy = DirectoryHierarchy(space)
    return hierarchy.rows[hierarchy.find_nearest_ancestors(np.isin(hierarchy.rows, directory_rows)) >= 0]


def record_digests(space: Space, steps: Sequence[Step]) -> None:
    """Store the digests that the archiving `steps` have, by which a scan finds copies of their documents."""
    hashed_steps = [
        step
        for step in steps
        if step.action in (Action.ARCHIVE, Action.CONDENSE) and step.detail.digest and step.size >= MIN_REDUNDANT_BYTES
    ]
    digests = DictionaryColumn.from_values([step.detail.digest for step in hashed_steps])
    space.set_field(internal_fields.DIGEST, np.array([step.thing for step in hashed_steps], int), digests)


def _mark_restored(space: Space, steps: Sequence[Step], now: float) -> None:
    """Mark the documents of `steps` as present at the paths to which they were restored.

    A restore that a user has requested by name counts as a use of the document. An undo does not.
    """
    renamed_steps = [step for step in steps if space.ids.values[step.thing] != step.path]
    new_ids = [step.path for step in renamed_steps]
    conflicting_rows = [int(row) for row in space.ids.find_codes(new_ids) if row >= 0]
    space.release_ids(conflicting_rows, now)
    space.rename_rows([step.thing for step in renamed_steps], new_ids, now)

    rows = np.array([step.thing for step in steps], int)
    space.set_field(internal_fields.STATE, rows, STATE_PRESENT, now)
    space.set_field(internal_fields.SOURCE_KIND, rows, DIRECTORY_SOURCE)
    space.set_field(internal_fields.RESTORE_TIME, rows, np.full(len(rows), now))
    recalls.record_restored(space, steps, now)

    requested_rows = np.array([step.thing for step in steps if step.detail.is_requested], int)
    space.add_events(Events.from_columns(requested_rows, now, space.actions.get_or_create_code("view")))
    _refresh_fingerprints(space, steps, include_inode=True)


def _refresh_fingerprints(space: Space, steps: Sequence[Step], *, include_inode: bool) -> None:
    """Store the current ctime of each step's file, so that a scan does not mistake the step for an edit by the user."""
    file_system = get_file_system()
    fingerprints_by_row = {}
    for step in steps:
        with suppress(OSError):
            fingerprints_by_row[step.thing] = file_system.read_fingerprint(step.path)
    if not fingerprints_by_row:
        return
    rows = np.array(list(fingerprints_by_row))
    fingerprints = fingerprints_by_row.values()
    if include_inode:
        space.set_field(internal_fields.INODE, rows, np.array([fingerprint.inode for fingerprint in fingerprints]))
    space.set_field(internal_fields.CTIME, rows, np.array([fingerprint.ctime for fingerprint in fingerprints]))
