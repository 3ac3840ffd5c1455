"""Creates the plan of a space, and explains the decision for one document."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ebbtide.engine.actions import forecast, selection
from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.actions.disks import FileMove, FreedSpace, sum_freed_space
from ebbtide.engine.actions.forecast import DecisionChange
from ebbtide.engine.actions.plan import Plan
from ebbtide.engine.actions.steps import DESKTOP_ACTIONS, MOVE_ACTIONS, Step, filter_intended_steps
from ebbtide.engine.errors import BadInput
from ebbtide.engine.pipeline import Assessment, Explanation
from ebbtide.engine.service.admin.spaces import add_source, validate_source
from ebbtide.engine.service.content.explanation import iter_type_reasons
from ebbtide.engine.service.content.notices import list_failure_notices
from ebbtide.engine.service.content.updater import PLAN_BUDGET, ContentUpdater
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.execution.path_reuse import format_same_path_notices
from ebbtide.engine.service.execution.stored_paths import find_original_path
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.ingest.scan import scan_sources
from ebbtide.engine.service.ingest.space_transfer import import_state_from_other_spaces
from ebbtide.engine.service.planning.limits import SpaceGoal, limit_plan
from ebbtide.engine.service.planning.omissions import find_omission_reason
from ebbtide.engine.service.planning.plan_notices import list_plan_notices, list_plan_warnings
from ebbtide.engine.service.planning.plan_writer import save_requested_plan, save_standing_plan
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PLAN_OPTIONS_CODEC, PlanOptions, Session, load_space_settings
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import is_within_directory, mask_descendants, resolve_user_path
from ebbtide.engine.store import journal
from ebbtide.engine.store.labels import load_last_label_change
from ebbtide.engine.store.plans import REQUESTED_PLAN_KEY, PlanRecord


@dataclass(frozen=True)
class ExplainResult:
    """The explanation of a decision, with the document's state in the store and the journal."""

    explanation: Explanation
    state: str
    move_steps: list[Step]  # the active steps that moved the document to its current location
    versions: list[list[Step]]  # the vault copies of each version, oldest version first
    time: float  # of the assessment
    revision: str  # of the settings
    last_label_change: tuple[float, str] | None  # the time and the settings revision
    notices: list[str]
    forecast_changes: list[DecisionChange] | None  # None if no forecast is possible


def create_plan(
    app_context: AppContext,
    space_name: str,
    directory: str | None,
    options: PlanOptions,
    as_of_time: float | None = None,
    goal: SpaceGoal | None = None,
) -> Plan:
    """Scan and assess a space under its write lock, and store the result. No file is moved.

    Args:
        app_context: The application context.
        space_name: The space to plan.
        directory: Limits the plan to this directory. It is added as a source unless an existing source covers it.
        options: Overrides the settings of the space.
        as_of_time: Makes this a what-if plan for another time, which stores nothing and adds no source.
        goal: Limits the moves to those that are needed to free this much disk space.
    """
    is_what_if = as_of_time is not None
    settings = load_space_settings(app_context, space_name, options)
    new_source_directory = validate_new_source_directory(app_context, space_name, directory)
    with executor.open_write_session(app_context, space_name, load_history=is_what_if) as session:
        scan_context = scan_sources(
            app_context,
            space_name,
            session.space,
            time.time(),
            new_source_directory,
            will_be_stored=not is_what_if,
            scope_directory=directory,
        )
        if not is_what_if:
            import_state_from_other_spaces(session)
        content_updater = ContentUpdater(session, settings, will_be_stored=not is_what_if)
        scope_mask = mask_scope(content_updater.facts, directory)
        assessment = content_updater.read_and_assess(PLAN_BUDGET, scope_mask, scan_context.failures, as_of_time)
        if is_what_if:
            scope_mask = mask_scope(assessment.facts, directory)  # The paths at that time may have been others.
        scan_context.notices += list_failure_notices(content_updater.failures)
        plan = _build_plan(session, assessment, scan_context, scope_mask, directory)
        if new_source_directory and not is_what_if:
            add_source(app_context, space_name, "folder", new_source_directory)
        app_context.on_progress("Saving")
        if is_what_if:
            limit_plan(session, plan, goal)
        else:
            _save_space_and_plans(session, plan, options, scope_mask, goal)
    build_steps = None if is_what_if else partial(_build_plan_steps, session, assessment)
    return replace(plan, freed_space=_iter_freed_space(session, plan), is_executable=True, build_steps=build_steps)


def _build_plan_steps(session: Session, assessment: Assessment, *, include_moves: bool) -> list[Step]:
    """Return the steps of the plan that `session` has just stored, in the way in which `apply` builds them."""
    from ebbtide.engine.service.execution.step_builder import StepBuilder  # `plan --json` does not need it

    builder = StepBuilder(session, session.plan_records[REQUESTED_PLAN_KEY], assessment)
    return filter_intended_steps(builder.build_steps(include_moves=include_moves))


def validate_new_source_directory(app_context: AppContext, space_name: str, directory: str | None) -> str | None:
    """Return `directory` if it has to be added as a source, or None if a source covers it, even an offline one.

    Raises:
        BadInput: `directory` is not covered, and is not valid as a source.
    """
    roots = app_context.get_space_sources(space_name).list_document_roots()
    if not directory or directory in roots:
        return None
    if get_file_system().is_directory(directory) and any(_is_scanned_from(root, directory) for root in roots):
        return None
    validate_source(app_context, space_name, "folder", directory)
    return directory


def _is_scanned_from(root: str, directory: str) -> bool:
    """Return whether `directory` is below `root` with no hidden component, which a scan would skip, between them."""
    return is_within_directory(directory, root) and "/." not in directory[len(root) :]


def mask_scope(facts: Facts, directory: str | None) -> Mask:
    """Return a mask of the things at or below `directory`, or of all things if there is no `directory`."""
    if not directory:
        return np.ones(facts.row_count, bool)
    is_in_scope = mask_descendants(facts.ids, [directory])
    with suppress(ValueError):  # the root of a source has no row
        is_in_scope[facts.ids.index(directory)] = True
    return is_in_scope


def _build_plan(
    session: Session, assessment: Assessment, scan_context: ScanContext, scope_mask: Mask, directory: str | None
) -> Plan:
    """Return the plan for the present documents in `scope_mask`."""
    rows = np.flatnonzero(assessment.facts.present_document_mask & scope_mask)
    return Plan(
        assessment,
        rows,
        notices=list_plan_notices(session, assessment, scan_context, rows, directory),
        warnings=list_plan_warnings(session, assessment, scan_context, rows),
        failures=scan_context.failures,
        under_replicated_rows=session.find_under_replicated_rows(rows, assessment.decisions.slot_values["copies"]),
        condense_kept_mask=selection.mask_kept_by_condense(assessment, session.space_config.condense_keeps),
        desktop_actions=session.space_config.desktop,
        scope_mask=scope_mask,
    )


def _save_space_and_plans(
    session: Session, plan: Plan, options: PlanOptions, scope_mask: Mask, goal: SpaceGoal | None
) -> None:
    """Store the scanned space, the standing plan and the requested plan in one transaction.

    `plan` is limited after the standing plan is stored, so the goal affects only the requested plan.
    """
    with session.database.write_transaction() as connection:
        session.stored_space.save_changes(connection)
        # A plan under other settings must not reach the applications that act on decisions.
        if options == PlanOptions():
            save_standing_plan(session, connection, plan.assessment, plan.failures)
        limit_plan(session, plan, goal)
        save_requested_plan(session, connection, plan, options, scope_mask)


def _iter_freed_space(session: Session, plan: Plan) -> Iterator[FreedSpace]:
    """Yield the space that the moves of `plan` free. This is lazy, because only the summary shows it."""
    folded_moves = plan.fold_moves()
    ids = plan.assessment.facts.ids
    moves = [
        FileMove(action, ids[row], size_bytes)
        for action, rows in folded_moves.rows_by_action.items()
        for row, size_bytes in zip(rows.tolist(), folded_moves.sizes[rows].tolist(), strict=True)
    ]
    yield from compute_freed_space(moves, session.target_paths.archive_directory)


def compute_freed_space(moves: Sequence[FileMove], archive_directory: str) -> list[FreedSpace]:
    """Return the space that `moves` free on each disk, largest first."""
    if not moves:
        return []
    file_system = get_file_system()
    mount_points = file_system.find_mount_points([move.path for move in moves])
    return sum_freed_space(moves, mount_points, file_system.find_mount_point(archive_directory))


def explain_document(
    app_context: AppContext, space_name: str, id_: str, options: PlanOptions, as_of_time: float | None = None
) -> ExplainResult:
    """Explain the decision for the document `id_`, without scanning.

    The assessment reproduces the stored plan. It uses that plan's options unless `options` overrides any, and that
    plan's time unless `as_of_time` is provided or the space has changed since.

    Raises:
        BadInput: No thing has the id `id_`.
    """
    is_what_if = as_of_time is not None
    session = executor.open_read_session(app_context, space_name, load_history=is_what_if)
    plan_record = session.current_plan_record
    row = _require_current_or_former_row(session, id_)
    reproduced_record = plan_record if options == PlanOptions() else None
    if reproduced_record:
        options = PLAN_OPTIONS_CODEC.from_dict(reproduced_record.options)
    settings = load_space_settings(app_context, space_name, options)
    plan_time = plan_record.time if plan_record and _is_plan_up_to_date(session, plan_record) else None
    failures = plan_record.failures if plan_record else []
    assessment = session.assess_space(settings, now=plan_time, as_of_time=as_of_time, source_failures=failures)
    result = build_explain_result(session, assessment, row, has_failures=bool(failures), is_what_if=is_what_if)
    is_unlisted = not assessment.facts.present_document_mask[row] and not result.move_steps
    if is_unlisted and (notice := find_omission_reason(session, assessment.facts.ids[row])):
        result.notices.append(f"{app_context.format_notice(notice)}.")
    if reproduced_record and reproduced_record.revision != settings.revision:
        result.notices.insert(0, "The rules have changed since the last plan; this is what they decide now.")
    return result


def _require_current_or_former_row(session: Session, id_: str) -> int:
    """Return the row that has `id_`, had it in the loaded history, or was archived to it.

    Raises:
        BadInput: There is no such row. For an existing path, the message says why scans omit it.
    """
    former_rows = [
        change.thing
        for change in session.space.history
        if change.field == "id" and change.previous_value in (id_, resolve_user_path(id_))
    ]
    if former_rows and session.find_row(id_) is None:
        return former_rows[0]
    if session.find_row(id_) is None:
        path = resolve_user_path(id_)
        for move in session.load_active_steps(*MOVE_ACTIONS):
            if move.destination == path:
                return move.thing
        if original_path := find_original_path(session, path):
            return session.require_row(original_path)
        if notice := find_omission_reason(session, path):
            raise BadInput(notice)
    return session.require_row(id_)


def _is_plan_up_to_date(session: Session, plan_record: PlanRecord) -> bool:
    """Return whether no import, other plan or event has been stored since `plan_record`."""
    space = session.space
    last_import_time = space.plugin_state.get("imported", 0)
    last_update_time = max([last_import_time, *(record.time for record in session.plan_records.values())])
    return plan_record.time >= last_update_time and plan_record.event_count == len(space.events.time)


def build_explain_result(
    session: Session, assessment: Assessment, row: int, has_failures: bool, is_what_if: bool = False
) -> ExplainResult:
    """Explain the decision for `row` in `assessment`.

    The result has a forecast only if the document is present, the last scan had no failures, and the assessment is not
    a what-if for another time.
    """
    facts = assessment.facts
    notices = []
    if selection.mask_kept_by_condense(assessment, session.space_config.condense_keeps)[row]:
        notices.append("It is among the most valuable of its collection, so condensing does not move it.")
    with session.database.read_transaction() as connection:
        last_label_change = load_last_label_change(connection, row)
        active_steps = journal.load_active_steps_by_row_or_path(connection, row, session.space.ids.values[row])
    same_path_steps = (step for step in active_steps if step.action not in DESKTOP_ACTIONS and step.thing != row)
    notices += format_same_path_notices(session, same_path_steps)
    explanation = assessment.explain(facts.ids[row])
    type_reasons = list(iter_type_reasons(session.database, facts, row))
    forecast_changes = None
    if facts.present_document_mask[row] and not has_failures and not is_what_if:
        forecast_changes = forecast.forecast_decision_changes(assessment, row, session.holds)
    return ExplainResult(
        explanation=replace(explanation, reasons=[*type_reasons, *explanation.reasons]),
        state=_format_state(facts, row, is_what_if),
        move_steps=[step for step in active_steps if step.action in MOVE_ACTIONS and step.thing == row],
        versions=session.load_replica_index(active_steps).group_copies_by_version(row),
        time=facts.now,
        revision=require_settings(assessment).revision,
        last_label_change=last_label_change,
        notices=notices,
        forecast_changes=forecast_changes,
    )


def _format_state(facts: Facts, row: int, is_what_if: bool) -> str:
    if facts.deleted_mask[row]:
        return "not there at that time" if is_what_if else "gone"
    return facts.space.get_text_column(internal_fields.STATE)[row] or "present"
