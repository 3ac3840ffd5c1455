"""Creates, lists, resolves and releases legal holds."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebbtide.engine.actions.guards import HOLD_TIME_INCREMENT_SECONDS, LegalHold
from ebbtide.engine.errors import BadInput, FaultyFile, OperationRejectedError, Problem, SourceLocation
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.policy.parser import ConditionError
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.hold_tracking import update_holds
from ebbtide.engine.service.runtime.session import PlanOptions, Session, load_space_settings
from ebbtide.engine.settings import load_settings
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.paths import mask_descendants, resolve_user_path
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, STATE_DELETED
from ebbtide.engine.store.database import Connection
from ebbtide.engine.store.holds import add_hold, load_active_holds, release_hold, update_hold


@dataclass(frozen=True)
class Held:
    # The summary of a hold. The class and field names appear in the OpenAPI schema, and so would a docstring.

    hold: int  # the key
    id: str | None  # the held thing or directory
    when: str | None  # the condition
    reason: str
    time: str
    documents: int  # the number of documents that the hold covers


def create_holds(
    app_context: AppContext,
    space_name: str,
    ids: Sequence[str],
    condition_text: str | None,
    reason: str,
    *,
    condition_label: str = "when",
) -> list[Held]:
    """Rescan the space, and create a hold on each of `ids` or one on all things for which a condition is not false.

    Raises:
        BadInput: Both or neither of `ids` and `condition_text` are provided, or an id is unknown.
        FaultyFile: The condition is invalid. The error names `condition_label`, the caller's name for that input.
    """
    if bool(ids) == (condition_text is not None):
        raise BadInput(Notice("a hold requires either ids or a condition, but not both", Remedy.NAME_HOLD_SUBJECT))
    with executor.open_write_session(app_context, space_name) as session:
        session.rescan_and_save()
        if condition_text is None:
            unsaved_holds = [_build_id_hold(session, id_) for id_ in ids]
        else:
            unsaved_holds = [_build_condition_hold(app_context, space_name, condition_text, condition_label)]
        with session.database.write_transaction() as connection:
            holds = []
            for index, unsaved_hold in enumerate(unsaved_holds):
                hold = replace(unsaved_hold, reason=reason, time=time.time() + index * HOLD_TIME_INCREMENT_SECONDS)
                key = add_hold(connection, hold)
                holds.append(replace(hold, key=key))
            _record_in_audit_log(app_context, connection, "hold", holds)
        session.holds += holds
        update_holds(session)
        return _assess_and_summarize(session, holds)


def _build_id_hold(session: Session, id_: str) -> LegalHold:
    """Return an unsaved hold on the thing or path `id_`, or raise `BadInput` if there is none.

    A hold refers to a row, so it follows renames. A hold on a directory also covers the files that later leave the
    directory or arrive at its path.
    """
    space = session.space
    unknown_id_message = f"unknown id {id_!r}"
    if not session.app_context.access_control.has_role("admin"):
        # Other users must not be able to find out which paths exist on the server.
        row = space.ids.codes_by_value.get(id_)
        if row is None:
            raise BadInput(unknown_id_message)
        if space.get_text_column(internal_fields.SOURCE_KIND)[row] != DIRECTORY_SOURCE:
            return LegalHold(thing=row)
    path = resolve_user_path(id_)
    row = session.find_row(id_)
    file_system = get_file_system()
    if row is None and not file_system.exists(path, follow_symlinks=False):
        raise BadInput(Notice(unknown_id_message, Remedy.HOLD_BY_CONDITION))
    if row is not None and not file_system.is_directory(path):
        return LegalHold(thing=row)
    is_member = mask_descendants(space.ids.values, [path])
    is_deleted = space.get_text_column(internal_fields.STATE).isin(STATE_DELETED)
    return LegalHold(
        thing=row,
        path=path,
        member_rows=np.flatnonzero(is_member).tolist(),
        resolved_rows=np.flatnonzero(is_member & is_deleted).tolist(),
    )


def _build_condition_hold(
    app_context: AppContext, space_name: str, condition_text: str, condition_label: str
) -> LegalHold:
    """Return an unsaved hold on `condition_text`, or raise `FaultyFile` if it does not compile."""
    policy = load_space_settings(app_context, space_name, PlanOptions()).policy
    hold = LegalHold(condition_text=condition_text, fields=dict(policy.declared_fields))
    try:
        _ = hold.condition
    except ConditionError as error:
        start, end = error.span
        location = SourceLocation(condition_label, 1, start + 1, end - start, condition_text)
        raise FaultyFile(Problem(location, error.message, error.hint)) from None
    return hold


def list_holds(app_context: AppContext, space_name: str) -> list[Held]:
    """Return the active holds of `space_name`."""
    session = executor.open_read_session(app_context, space_name)
    return _assess_and_summarize(session, session.holds)


def release_holds(app_context: AppContext, space_name: str, hold_names: Sequence[str | int]) -> list[Held]:
    """Release holds and return their summaries. This requires the role `admin`.

    Each of `hold_names` is the id, path, condition or key of a hold. If one matches no hold, `BadInput` is raised and
    nothing is released.
    """
    with executor.open_write_session(app_context, space_name, required_role="admin") as session:
        holds_by_key = {hold.key: hold for hold_name in hold_names for hold in _find_holds(session, hold_name)}
        holds = list(holds_by_key.values())
        summaries = _assess_and_summarize(session, holds)
        with session.database.write_transaction() as connection:
            for hold in holds:
                release_hold(connection, hold.key, time.time())
            _record_in_audit_log(app_context, connection, "release", holds)
            session.holds = load_active_holds(connection)
        session.has_user_changes = True
    return summaries


def resolve_vanished_files(
    app_context: AppContext, space_name: str, hold_name: str, new_ids: Sequence[str]
) -> list[Held]:
    """Rescan the space, and mark the vanished files of a hold as accounted for. This requires the role `admin`.

    `new_ids` are the current ids of those files, which the hold covers from now on. It is empty if they were deleted.

    Raises:
        BadInput: `hold_name` or one of `new_ids` is unknown.
        OperationRejectedError: No file has vanished from the hold.
    """
    with executor.open_write_session(app_context, space_name, required_role="admin") as session:
        session.rescan_and_save()
        new_rows = [session.require_row(new_id) for new_id in new_ids]
        holds = [
            replace(
                hold,
                member_rows=[*hold.member_rows, *new_rows],
                resolved_rows=[*hold.resolved_rows, *vanished_rows.tolist()],
            )
            for hold in _find_holds(session, hold_name)
            if len(vanished_rows := hold.find_vanished_rows(session.space))
        ]
        if not holds:
            raise OperationRejectedError(f"no file has vanished from hold {hold_name}")
        with session.database.write_transaction() as connection:
            for hold in holds:
                update_hold(connection, hold)
            _record_in_audit_log(app_context, connection, "resolve", holds)
            session.holds = load_active_holds(connection)
        session.has_user_changes = True
        return _assess_and_summarize(session, holds)


def _find_holds(session: Session, hold_name: str | int) -> list[LegalHold]:
    """Return the holds whose id, path or condition is `hold_name`, or else the hold with that key.

    Raises:
        BadInput: No hold matches.
    """
    holds = []
    if isinstance(hold_name, str):
        row = session.find_row(hold_name)
        path = resolve_user_path(hold_name)
        holds = [
            hold
            for hold in session.holds
            if hold_name == hold.condition_text or path == hold.path or (row is not None and row == hold.thing)
        ]
    if not holds:
        holds = [hold for hold in session.holds if str(hold.key) == str(hold_name)]
    if not holds:
        raise BadInput(Notice(f"no hold has the number, path or condition {hold_name!r}", Remedy.LIST_HOLDS))
    return holds


def _record_in_audit_log(
    app_context: AppContext, connection: Connection, action: str, holds: Sequence[LegalHold]
) -> None:
    for hold in holds:
        rows = [] if hold.thing is None else [hold.thing]
        audit_log.record_action(app_context, connection, action, f"hold {hold.key}", rows)


def _assess_and_summarize(session: Session, holds: Sequence[LegalHold]) -> list[Held]:
    """Assess the space and return the summaries of `holds`.

    If the settings of the space are invalid, the shipped ones are used, because an error there must never block a hold.
    """
    if not holds:
        return []
    try:
        settings = load_space_settings(session.app_context, session.space_name, PlanOptions())
    except BadInput:
        settings = load_settings()
    return summarize_holds(session.assess_space(settings), holds)


def summarize_holds(assessment: Assessment, holds: Sequence[LegalHold]) -> list[Held]:
    """Return a summary of each of `holds`. Its count of documents excludes deleted ones."""
    return [_summarize_hold(assessment, hold) for hold in holds]


def _summarize_hold(assessment: Assessment, hold: LegalHold) -> Held:
    facts = assessment.facts
    is_covered_document = hold.mask_covered(assessment) & facts.document_mask & ~facts.deleted_mask
    return Held(
        hold=hold.key,
        id=(hold.path or None) if hold.thing is None else facts.ids[hold.thing],
        when=hold.condition_text or None,
        reason=hold.reason,
        time=format_timestamp(hold.time),
        documents=int(is_covered_document.sum()),
    )
