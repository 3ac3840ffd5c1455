"""Records and clears exemptions: the declines, postponements and recent restores that suppress proposals."""

import hashlib
import time
from collections.abc import Sequence

import numpy as np

from ebbtide.engine.actions import guards
from ebbtide.engine.actions.steps import Step, StepDirection
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import VersionConflictError, add_space_precondition
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, Mask, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import is_within_directory, resolve_user_path
from ebbtide.engine.space.schema import SECONDS_PER_DAY
from ebbtide.engine.space.space import Space

POSTPONE_SECONDS = 30 * SECONDS_PER_DAY
_TIME_FIELDS = (internal_fields.POSTPONED_UNTIL, internal_fields.RESTORE_TIME)


def mask_declined(space: Space, action: str) -> Mask:
    """Return the things for which a user has declined `action`."""
    declined_actions = space.get_text_column(internal_fields.DECLINED_ACTIONS)
    return declined_actions.map_to_array(lambda actions: action in tuple(actions))


def mask_postponed(space: Space, now: float) -> Mask:
    return space.get_numeric_column(internal_fields.POSTPONED_UNTIL) > now


def mask_exempt(facts: Facts) -> Mask:
    """Return the things that have a declined action, are postponed, or were restored recently."""
    has_declined_action = facts.space.get_text_column(internal_fields.DECLINED_ACTIONS).codes.astype(bool)
    seconds_since_restore = facts.now - facts.get_numeric_column(internal_fields.RESTORE_TIME)
    is_recently_restored = seconds_since_restore < guards.RESTORE_GRACE_SECONDS
    return has_declined_action | mask_postponed(facts.space, facts.now) | is_recently_restored


def compute_exemptions_version(space: Space) -> bytes:
    """Return a digest of all declines, postponements and restores in `space`."""
    declined_actions = space.get_text_column(internal_fields.DECLINED_ACTIONS)
    declined_rows = np.flatnonzero(declined_actions.map_to_array(bool))
    digest = hashlib.sha256(declined_rows.tobytes())
    digest.update(repr(declined_actions.decode(declined_rows)).encode())
    for field in _TIME_FIELDS:
        times = space.get_numeric_column(field)
        is_set = ~np.isnan(times)
        rows = np.flatnonzero(is_set)
        digest.update(field.encode() + rows.tobytes() + times[rows].tobytes())
    return digest.digest()


def record_declined_steps(session: Session, steps: Sequence[Step]) -> None:
    """Save that the actions of `steps` must not be proposed again for their documents."""
    stored_actions = session.space.get_text_column(internal_fields.DECLINED_ACTIONS)
    actions_by_row: dict[int, tuple[str, ...]] = {}
    for step in steps:
        if step.direction == StepDirection.DO:
            earlier_actions = actions_by_row.get(step.thing, stored_actions[step.thing])
            actions_by_row[step.thing] = tuple(sorted({*earlier_actions, str(step.action)}))
    rows = np.array(list(actions_by_row), int)
    new_actions = DictionaryColumn.from_values(actions_by_row.values())
    session.space.set_field(internal_fields.DECLINED_ACTIONS, rows, new_actions)
    if actions_by_row:
        action_names = sorted({step.action for step in steps})
        session.save_user_decision("decline", ", ".join(action_names), actions_by_row)


def postpone_documents(app_context: AppContext, space_name: str, action: str, rows: RowIndices) -> float:
    """Postpone the proposal of `action` for `rows`, and return the time at which the postponement ends.

    Raises:
        VersionConflictError: One of `rows` is already postponed, declined or no longer present.
    """
    with executor.open_write_session(app_context, space_name) as session:
        space = session.space
        now = time.time()
        is_absent = space.get_text_column(internal_fields.STATE).codes != 0
        is_answered = mask_postponed(space, now) | mask_declined(space, action) | is_absent
        if is_answered[rows].any():
            raise VersionConflictError("these proposals")
        end_time = now + POSTPONE_SECONDS
        space.set_field(internal_fields.POSTPONED_UNTIL, rows, np.full(len(rows), end_time))
        session.save_user_decision("postpone", action, rows)
    return end_time


def undo_postpone(app_context: AppContext, space_name: str, rows: RowIndices, expected_until: float) -> None:
    """Clear the postponement of `rows`, or raise `VersionConflictError` unless all end at `expected_until`."""
    with executor.open_write_session(app_context, space_name) as session:
        end_times = session.space.get_numeric_column(internal_fields.POSTPONED_UNTIL)[rows]
        if (end_times != expected_until).any():
            raise VersionConflictError("this response")
        _clear_fields(session, rows, [internal_fields.POSTPONED_UNTIL])


def undo_decline(app_context: AppContext, space_name: str, action: str, rows: RowIndices) -> None:
    """Allow `action` again for `rows`, or raise `VersionConflictError` unless it is still declined for all."""
    with executor.open_write_session(app_context, space_name) as session:
        if not mask_declined(session.space, action)[rows].all():
            raise VersionConflictError("this response")
        _clear_fields(session, rows, [internal_fields.DECLINED_ACTIONS], only_action=action)


def clear_exemptions(app_context: AppContext, space_name: str, paths: Sequence[str]) -> int:
    """Clear every exemption at or below `paths`, or in the whole space, and return the number of documents."""
    with executor.open_write_session(app_context, space_name) as session:
        space = session.space
        has_exemption = space.get_text_column(internal_fields.DECLINED_ACTIONS).map_to_array(bool)
        for field in _TIME_FIELDS:
            has_exemption = has_exemption | ~np.isnan(space.get_numeric_column(field))
        rows = np.flatnonzero(has_exemption)
        if paths:
            directories = [resolve_user_path(path) for path in paths]
            is_selected = [
                any(is_within_directory(thing_id, directory) for directory in directories)
                for thing_id in space.ids.decode(rows)
            ]
            rows = rows[np.array(is_selected, bool)]
        _clear_fields(session, rows, [internal_fields.DECLINED_ACTIONS, *_TIME_FIELDS])
    return len(rows)


def clear_all_exemptions(app_context: AppContext, space_name: str, expected_version: bytes) -> int:
    """Clear every exemption in the space, and return the number of documents.

    Raises:
        VersionConflictError: `expected_version` is no longer the result of `compute_exemptions_version`.
    """

    def require_version(space: Space) -> None:
        if compute_exemptions_version(space) != expected_version:
            raise VersionConflictError("the list of declined, postponed and restored documents")

    return clear_exemptions(add_space_precondition(app_context, require_version), space_name, [])


def _clear_fields(session: Session, rows: RowIndices, fields: Sequence[str], only_action: str = "") -> None:
    """Clear the exemption `fields` of `rows`, and save that with an audit record.

    With `only_action`, the other declined actions remain.
    """
    space = session.space
    for field in fields:
        if field in _TIME_FIELDS:
            space.set_field(field, rows, np.full(len(rows), np.nan))
        elif only_action:
            remaining_actions = [
                tuple(action for action in actions if action != only_action) or ""
                for actions in space.get_text_column(field).decode(rows)
            ]
            space.set_field(field, rows, DictionaryColumn.from_values(remaining_actions))
        else:
            space.set_field(field, rows, "")
    session.save_user_decision("reconsider", only_action, rows)
