"""Reconciles the journal with the files that the archive and the vaults actually contain."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, StepState
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.directory_hierarchy import CurrentPathResolver
from ebbtide.engine.space.paths import find_ancestor
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, STATE_ARCHIVED, STATE_DELETED
from ebbtide.engine.space.space import Space
from ebbtide.engine.store import journal


def import_untracked_files(session: Session, path: str, action: str, *, is_restoring: bool = False) -> list[Step]:
    """Journal the files from `path` that the target of `action` stores but the journal lacks.

    This rebuilds the journal after the loss of the database. A file is not imported if it may belong to another
    installation. That applies if it has another owner. In a destination that was shared before owners were recorded, it
    also applies to any file that an intact journal lacks.

    Args:
        is_restoring: Also import files of the second kind, unless the journal has a file from the same path.

    Returns:
        A step for each file that was not imported.
    """
    related_actions = MOVE_ACTIONS if action in MOVE_ACTIONS else [action]
    active_steps = session.load_active_steps(*related_actions)
    installation_id = session.target_paths.installation_id
    tracked_destinations = {step.destination for step in active_steps}
    tracked_paths = {step.path for step in active_steps}
    stored_steps = session.get_target(action).find_stored_files(path, tracked_destinations)
    untracked_steps = [step for step in stored_steps if step.destination not in tracked_destinations]
    if action == Action.ARCHIVE:
        untracked_steps = [step for step in untracked_steps if not _belongs_to_other_space(session, step.path)]
    if not untracked_steps:
        return []
    with session.database.read_transaction() as connection:
        is_journal_intact = journal.has_applied_actions(connection, related_actions)

    # The hidden files of a directory that has moved as a whole have no steps of their own.
    directory_destinations = {step.destination for step in active_steps if step.detail.is_directory}
    carried_destinations = {
        step.destination for step in untracked_steps if find_ancestor(step.destination, directory_destinations)
    }

    def is_importable(step: Step) -> bool:
        owner_id = step.detail.installation_id
        if owner_id not in (None, installation_id) or step.destination in carried_destinations:
            return False
        # A bag names its own installation, whereas the archive records only the owner of a whole tree.
        is_ownership_certain = action == Action.PRESERVE and owner_id is not None
        return is_ownership_certain or not is_journal_intact or (is_restoring and step.path not in tracked_paths)

    if importable_steps := [step for step in untracked_steps if is_importable(step)]:
        _record_imported_steps(session, importable_steps, action)
    return [step for step in untracked_steps if not is_importable(step)]


def is_from_other_installation(session: Session, step: Step) -> bool:
    return step.detail.installation_id not in (None, session.target_paths.installation_id)


def _belongs_to_other_space(session: Session, path: str) -> bool:
    return session.app_context.config_file.find_owning_space(path) not in (None, session.space_name)


def _record_imported_steps(session: Session, steps: list[Step], action: str) -> None:
    """Give each of `steps` a row in the space, and journal them as the done steps of an `adopt` run."""
    space = session.space
    is_archive = action == Action.ARCHIVE
    _assign_rows(space, steps, is_archive=is_archive)
    for step in steps:
        step.state = StepState.DONE

    rows = np.array([step.thing for step in steps])
    sourceless_rows = rows[space.get_text_column(internal_fields.SOURCE_KIND).codes[rows] == 0]
    if is_archive:
        fingerprints = [step.detail.require_fingerprint() for step in steps]
        space.set_field("size", rows, np.array([fingerprint.size for fingerprint in fingerprints]))
        space.set_field(internal_fields.MTIME, rows, np.array([fingerprint.mtime for fingerprint in fingerprints]))
        space.set_field(internal_fields.STATE, rows, STATE_ARCHIVED)
    else:
        space.set_field(internal_fields.STATE, sourceless_rows, STATE_DELETED)
    space.set_field(internal_fields.SOURCE_KIND, sourceless_rows, DIRECTORY_SOURCE)

    with session.database.write_transaction() as connection:
        run = RunRecord("adopt", time.time(), is_finished=True)
        journal.save_run(connection, run)
        for step in steps:
            step.run = run.key
        journal.add_steps(connection, steps)
        session.stored_space.save_changes(connection)


def _assign_rows(space: Space, steps: Sequence[Step], *, is_archive: bool) -> None:
    """Set `thing` of each of `steps` to the row of its path, which is created if necessary.

    If another document now has the path of an archived file, the archived file gets a new row with a unique id.
    """
    states = space.get_text_column(internal_fields.STATE)  # does not cover the rows that the loop creates
    for step in steps:
        row = space.ids.codes_by_value.get(step.path)
        if row is None:
            row = int(space.get_or_create_rows([step.path])[0])
        elif is_archive and (row >= len(states.codes) or states[row] != STATE_DELETED):
            unique_id = f"{step.path}#{len(space)}"
            row = int(space.get_or_create_rows([unique_id])[0])
        step.thing = row


def reconcile_destinations(session: Session) -> None:
    """Update the journal for an archive or vault that is now configured at another path, such as a new mount point."""
    target_paths = session.target_paths
    relocated_steps = [
        *_find_relocated_steps(session, (Action.ARCHIVE, Action.CONDENSE), [target_paths.archive_directory]),
        *_find_relocated_steps(session, (Action.PRESERVE,), target_paths.vaults),
    ]
    if relocated_steps:
        with session.database.write_transaction() as connection:
            journal.update_steps_with_destinations(connection, relocated_steps)


def _find_relocated_steps(session: Session, actions: Sequence[str], roots: Sequence[str]) -> list[Step]:
    """Return an updated copy of each active step whose destination is missing but exists below one of `roots`."""
    with session.database.read_transaction() as connection:
        outside_steps = journal.load_active_steps_outside(connection, actions, roots)
    relocated_steps = []
    for step in outside_steps:
        target = session.get_target(step.action)
        if target.is_destination_present(step):
            continue
        for root in roots:
            candidate = _copy_with_root(step, root)
            if target.is_destination_present(candidate):
                relocated_steps.append(candidate)
                break
    return relocated_steps


def _copy_with_root(step: Step, new_root: str) -> Step:
    """Return a copy of `step` whose destination is in the archive or vault `new_root`."""
    detail = step.detail.copy()
    if step.action == Action.PRESERVE:
        old_root = detail.require_vault()
        detail.vault = new_root
    else:
        old_root = detail.require_root()
        detail.root = new_root
    return replace(step, destination=new_root + step.destination[len(old_root) :], detail=detail)


def load_active_moves(session: Session) -> list[Step]:
    """Load the active moves, with their paths adjusted by `update_original_paths`."""
    return update_original_paths(session, session.load_active_steps(*MOVE_ACTIONS))


def update_original_paths(session: Session, steps: Iterable[Step]) -> list[Step]:
    """Adjust the `path` of each of `steps` in place if its directory has been renamed, and return the steps.

    A moved file is thereby restored into the same directory under its current name. The journal is not changed.
    """
    resolver = CurrentPathResolver(session.space)
    steps = list(steps)
    for step in steps:
        step.path = resolver.resolve_path(step.thing, step.path)
    return steps
