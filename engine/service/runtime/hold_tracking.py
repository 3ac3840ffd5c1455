"""Synchronises the holds of an open space with its files, and with their copy outside the database."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ebbtide.engine.actions.guards import LegalHold
from ebbtide.engine.actions.step_detail import IntegrityStatus
from ebbtide.engine.actions.steps import MOVE_ACTIONS
from ebbtide.engine.formatting import format_count, format_list
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime import hold_records
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.schema import STATE_DELETED
from ebbtide.engine.store.holds import add_hold, list_hold_times, load_active_holds, update_hold

_MAX_PATHS_PER_MESSAGE = 3


def list_lost_holds(session: Session) -> list[hold_records.HoldRecord]:
    """Return the recorded holds that the database has never had, because it is new or an older backup."""
    records = hold_records.read_hold_records(session.app_context, session.space_name)
    if not records:
        return []
    with session.database.read_transaction() as connection:
        stored_hold_times = list_hold_times(connection)
    return [record for record in records if record.time not in stored_hold_times]


def restore_lost_holds(session: Session) -> None:
    """Add the holds of `list_lost_holds` to the database, and notify the user."""
    records = list_lost_holds(session)
    if not records:
        return
    save_new_holds(session, [hold_records.create_hold_from_record(session.space, record) for record in records])
    path = hold_records.get_hold_records_path(session.app_context, session.space_name)
    session.app_context.on_message(f"The database had lost {format_count(len(records), 'hold')}, restored from {path}.")


def save_new_holds(session: Session, holds: list[LegalHold]) -> None:
    """Save `holds` in one transaction with the space, whose rows they refer to, and update their copy."""
    with session.database.write_transaction() as connection:
        session.stored_space.save_changes(connection)
        for hold in holds:
            add_hold(connection, hold)
        session.holds = load_active_holds(connection)
    hold_records.write_hold_records(session.app_context, session.space_name, session.space, session.holds)


def update_holds(session: Session) -> None:
    """Extend each hold to the files that are new in its directory, and write the copy of the holds."""
    updated_holds = [_resolve_transfers(session, _add_new_members(session, hold)) for hold in session.holds]
    if updated_holds != session.holds:
        with session.database.write_transaction() as connection:
            for hold in updated_holds:
                update_hold(connection, hold)
        session.holds = updated_holds
    hold_records.write_hold_records(session.app_context, session.space_name, session.space, session.holds)


def _add_new_members(session: Session, hold: LegalHold) -> LegalHold:
    """Return `hold` with every saved thing below its path as a member, except for deleted ones."""
    if not hold.path:
        return hold
    space = session.space
    is_deleted = space.get_text_column(internal_fields.STATE).isin(STATE_DELETED)
    is_covered = mask_descendants(space.ids.values, [hold.path]) & ~is_deleted
    covered_rows = np.flatnonzero(is_covered[: session.stored_space.saved_row_count])
    new_rows = np.setdiff1d(covered_rows, hold.member_rows)
    if not len(new_rows):
        return hold
    return replace(hold, member_rows=[*hold.member_rows, *new_rows.tolist()])


def _resolve_transfers(session: Session, hold: LegalHold) -> LegalHold:
    """Return `hold` with each vanished file marked as resolved if a hold in another space now covers it."""
    vanished_rows = hold.find_vanished_rows(session.space)
    if not len(vanished_rows):
        return hold
    transferred_rows = {
        origin_row
        for space_name in session.app_context.config_file.space_configs
        for record in hold_records.read_hold_records(session.app_context, space_name)
        for origin_space_name, origin_row in record.origins
        if origin_space_name == session.space_name
    }
    newly_resolved_rows = [row for row in vanished_rows.tolist() if row in transferred_rows]
    return replace(hold, resolved_rows=[*hold.resolved_rows, *newly_resolved_rows])


def list_hold_problems(session: Session) -> Iterator[str]:
    """Yield messages about held files that are missing from their source, the archive or the Trash."""
    if not session.holds:
        return
    missing_move_steps = [
        step
        for step in session.load_active_steps(*MOVE_ACTIONS)
        if step.detail.integrity_status == IntegrityStatus.MISSING
    ]
    for hold in session.holds:
        held_rows = {hold.thing, *hold.member_rows}
        for step in missing_move_steps:
            if step.thing in held_rows:
                yield f"held file vanished: {step.destination} (hold {hold.key})"
        vanished_rows = hold.find_vanished_rows(session.space)
        if len(vanished_rows):
            paths = format_list(session.space.ids.decode(vanished_rows[:_MAX_PATHS_PER_MESSAGE]), len(vanished_rows))
            message = f"held file vanished: {paths}; no file that could be it is moved or purged"
            yield session.app_context.format_notice(Notice(message, Remedy.RESOLVE_HOLD, hold.key, session.space_name))
