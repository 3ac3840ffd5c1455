"""Executes the steps of the stored plan that are approved and still safe."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.steps import (
    MOVE_ACTIONS,
    Action,
    Step,
    StepState,
    filter_intended_steps,
    include_member_steps,
    skip_incomplete_move_units,
)
from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.formatting import format_count, format_timestamp
from ebbtide.engine.service.execution import approval, directory_mtimes, executor, preconditions, record_protection
from ebbtide.engine.service.execution.approval import ApprovalPolicy
from ebbtide.engine.service.execution.directory_steps import expand_directory_steps, split_directories_with_duplicates
from ebbtide.engine.service.execution.emptied_directories import find_emptied_directories, remove_emptied_directories
from ebbtide.engine.service.execution.exemptions import record_declined_steps
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.execution.step_builder import StepBuilder
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import SpaceConfig
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import is_within_directory, resolve_user_path
from ebbtide.engine.space.schema import SECONDS_PER_DAY
from ebbtide.engine.store.plans import STANDING_PLAN_KEY, PlanRecord, PlanSnapshot, remove_planned_moves


@dataclass(frozen=True)
class StepSelection:
    """Selects the steps of a plan that pass every filter that is set.

    Attributes:
        use_standing_plan: Use the daemon's standing plan, even if a user has created a plan.
        preserve_only_low_buoyancy: Copy a document only if its buoyancy has stayed low for the schedule's
            `preserve_after` time, or if it is a new record.
    """

    actions: Sequence[str] = ()
    rule_names: Sequence[str] = ()
    paths: Sequence[str] = ()
    use_standing_plan: bool = False
    preserve_only_low_buoyancy: bool = False

    def rescan_and_create_builder(self, session: Session) -> StepBuilder:
        """Rescan the sources, and return a builder for the selected plan."""
        if self.use_standing_plan:
            return StepBuilder.from_rescan(session, session.plan_records.get(STANDING_PLAN_KEY))
        return StepBuilder.from_rescan(session, session.current_plan_record)

    def select_steps(self, builder: StepBuilder) -> list[Step]:
        """Return the steps that pass the filters. Selecting one step selects its whole move unit.

        Raises:
            BadInput: One of `rule_names` or `paths` does not exist.
        """
        self._require_rules_exist(builder)
        resolved_paths = self._resolve_paths(builder.session)
        steps = [
            step
            for step in builder.build_steps(selected_paths=resolved_paths)
            if not self.actions or step.action in self.actions
        ]
        if self.preserve_only_low_buoyancy:
            is_due = mask_sustained_low_buoyancy(builder.facts, builder.plan_snapshot, builder.session.space_config)
            is_due |= record_protection.mask_new_records(builder.session, builder.assessment)
            steps = [step for step in steps if step.action != Action.PRESERVE or is_due[step.thing]]
        selected_unit_keys = {
            step.move_unit_key
            for step in steps
            if (not self.rule_names or step.rule in self.rule_names)
            and (not resolved_paths or any(_overlaps_path(step, path) for path in resolved_paths))
        }
        return [step for step in steps if step.move_unit_key in selected_unit_keys]

    def _require_rules_exist(self, builder: StepBuilder) -> None:
        existing_names = [rule.name for rule in builder.assessment.decisions.policy.rules]
        for rule_name in self.rule_names:
            if rule_name not in existing_names:
                raise BadInput(format_unknown_name("rule", rule_name, existing_names))

    def _resolve_paths(self, session: Session) -> list[str]:
        """Return `paths` as absolute paths. Each must be a directory or the id of a thing."""
        resolved_paths = [resolve_user_path(path) for path in self.paths]
        for raw_path, resolved_path in zip(self.paths, resolved_paths, strict=True):
            if not get_file_system().is_directory(resolved_path):
                session.require_row(raw_path)
        return resolved_paths


def _overlaps_path(step: Step, path: str) -> bool:
    return is_within_directory(step.path, path) or (step.is_whole_directory and is_within_directory(path, step.path))


def mask_sustained_low_buoyancy(facts: Facts, standing_snapshot: PlanSnapshot, space_config: SpaceConfig) -> Mask:
    """Return the things whose buoyancy has been low for the schedule's `preserve_after` time.

    They must also have been idle for that time, because buoyancy is not observed while the daemon is down.
    """
    min_seconds = space_config.schedule.preserve_after
    low_since = standing_snapshot["low_since"]
    has_stayed_low = np.zeros(facts.row_count, bool)
    has_stayed_low[: len(low_since)] = facts.now - low_since >= min_seconds
    return has_stayed_low & (facts.get_numeric_column("idle") >= min_seconds)


def preview_steps(app_context: AppContext, space_name: str, selection: StepSelection) -> dict[Step, str]:
    """Rescan the sources, and return the selected steps with their tickets.

    The space is not locked while the user decides, so `apply_plan` repeats every check.
    """
    with executor.open_write_session(app_context, space_name) as session:
        builder = selection.rescan_and_create_builder(session)
        _warn_if_plan_is_old(session, builder.plan_record)
        return {step: builder.compute_ticket(step) for step in selection.select_steps(builder)}


def apply_plan(
    app_context: AppContext,
    space_name: str,
    selection: StepSelection,
    approval_policy: ApprovalPolicy,
    show_steps: Callable[[list[Step]], None] | None = None,
) -> RunResult:
    """Rescan the sources, execute the selected steps that `approval_policy` approves, and record its declines.

    Args:
        show_steps: Is called with the selected steps before any of them is approved.

    Raises:
        MoveCapExceededError: An unattended run would move too large a fraction of the space.
        RunInterruptedError: An error occurred after some steps were done.
    """
    with executor.open_write_session(app_context, space_name) as session:
        builder = selection.rescan_and_create_builder(session)
        offered_steps = selection.select_steps(builder)
        if show_steps:
            _warn_if_plan_is_old(session, builder.plan_record)
            show_steps(offered_steps)
        result = approval_policy.partition_steps(builder, offered_steps)
        result.steps = split_directories_with_duplicates(result.steps, builder.plan_snapshot)
        if not approval_policy.is_attended:
            approval.enforce_move_cap(session, builder.facts, result.steps, approval_policy.max_move_fraction)
        record_declined_steps(session, include_member_steps(result.declined_steps))
        builder.save_scan_results()

        run = RunRecord("apply", time.time(), is_attended=approval_policy.is_attended)
        if result.steps:
            with executor.translate_run_errors(run, result.steps):
                additional_steps = _execute_run(session, builder, result.steps, run)
            result.steps += additional_steps
            result.run_key = run.key
            if run.removed_directories:
                count_text = format_count(len(run.removed_directories), "emptied directory", "emptied directories")
                result.notices.append(f"Removed {count_text}.")
        with executor.translate_run_errors(run, result.steps):
            _remove_resolved_moves_from_plans(session, builder, result)
        if selection == StepSelection():  # no filter has left out a copy
            result.notices += _list_under_replication_notices(session, builder, result)
    return result


def _warn_if_plan_is_old(session: Session, plan: PlanRecord) -> None:
    """Warn if the standing plan is more than a day newer than `plan`."""
    standing_plan = session.plan_records.get(STANDING_PLAN_KEY, plan)
    if standing_plan.time > plan.time + SECONDS_PER_DAY:
        plan_date = format_timestamp(plan.time)[: len("YYYY-MM-DD")]
        notice = Notice(f"This plan was created on {plan_date}", Remedy.REPLACE_OLD_PLAN)
        session.app_context.on_message(session.app_context.format_notice(notice))


def _execute_run(session: Session, builder: StepBuilder, steps: Sequence[Step], run: RunRecord) -> list[Step]:
    """Execute the copies among `steps`, then the moves, then the others, and finish `run`.

    Returns:
        The steps that the run has added: the moves of the documents in whole directories, reversals of its own moves,
        and erasures of surplus versions.
    """
    earlier_mtimes = directory_mtimes.read_directory_mtimes(filter_intended_steps(steps))
    copy_steps = [step for step in steps if step.action == Action.PRESERVE]
    moves = [step for step in steps if step.action in MOVE_ACTIONS and not step.is_whole_directory]
    directory_steps = [step for step in steps if step.is_whole_directory]
    other_steps = [step for step in steps if step.action not in (Action.PRESERVE, *MOVE_ACTIONS)]

    executor.execute_steps(session, run, copy_steps)

    # A move unit moves completely or not at all. Both the approval and the preconditions can exclude part of one.
    skip_incomplete_move_units(moves)
    member_steps = [member for step in filter_intended_steps(directory_steps) for member in step.member_steps]
    record_protection.enforce_record_preconditions(session, builder, [*moves, *member_steps])
    preconditions.enforce_trash_preconditions(session, builder, moves)
    skip_incomplete_move_units(moves)
    executor.execute_steps(session, run, moves)

    lost_duplicates = set(preconditions.find_lost_duplicates(session, builder, moves))
    reversals = _build_reversals(moves, lost_duplicates)
    executor.execute_steps(session, run, reversals)

    # These come after the other moves, which may take a document out of a directory and into the Trash.
    executor.execute_steps(session, run, expand_directory_steps(directory_steps, moves))
    member_steps = [step for step in member_steps if step.state == StepState.DONE]

    executor.execute_steps(session, run, other_steps)

    emptied_rows_by_path = find_emptied_directories(builder.assessment, [*moves, *directory_steps, *member_steps])
    earlier_mtimes = directory_mtimes.read_parent_mtimes(emptied_rows_by_path) | earlier_mtimes
    remove_emptied_directories(session, run, emptied_rows_by_path)

    copied_rows = {step.thing for step in copy_steps if step.state == StepState.DONE}
    pruning_steps = preconditions.build_version_pruning_steps(session, builder, copied_rows)
    executor.execute_steps(session, run, pruning_steps)

    run.mtime_changes = directory_mtimes.read_mtime_changes(earlier_mtimes)
    executor.finish_run(session, run)
    return [*member_steps, *reversals, *pruning_steps]


def _build_reversals(moves: Sequence[Step], lost_duplicates: set[Step]) -> list[Step]:
    """Return the steps that move back `lost_duplicates`, and each move unit that has not moved completely."""
    incomplete_unit_keys = {
        step.move_unit_key for step in moves if step.state != StepState.DONE or step in lost_duplicates
    }
    reversals = []
    for step in moves:
        if step.state == StepState.DONE and step.move_unit_key in incomplete_unit_keys:
            reversal = step.create_inverse()
            if step in lost_duplicates:
                reversal.message = "its retained copy no longer exists"
            else:
                reversal.message = "another file of its move unit could not be moved"
            reversals.append(reversal)
    return reversals


def _remove_resolved_moves_from_plans(session: Session, builder: StepBuilder, result: RunResult) -> None:
    """Remove done and declined moves from every stored plan, and stale moves from the plan that was applied.

    Only a new plan can allow a stale move again, so it is reported once and then removed.
    """
    done_steps = [step for step in result.steps if step.state == StepState.DONE]
    resolved_rows = _get_move_rows([*done_steps, *result.declined_steps])
    stale_rows = _get_move_rows(_filter_stale_move_units(builder, result.steps))
    with session.database.write_transaction() as connection:
        remove_planned_moves(connection, resolved_rows, session.plan_records.values())
        remove_planned_moves(connection, stale_rows, [builder.plan_record])


def _get_move_rows(steps: Sequence[Step]) -> RowIndices:
    return np.array([step.thing for step in include_member_steps(steps) if step.action in MOVE_ACTIONS], int)


def _filter_stale_move_units(builder: StepBuilder, steps: Sequence[Step]) -> list[Step]:
    """Return those of `steps` whose move unit contains a stale move."""
    stale_unit_keys = {
        step.move_unit_key for step in steps if step.action in MOVE_ACTIONS and builder.stale_reasons[step.thing]
    }
    return [step for step in steps if step.move_unit_key in stale_unit_keys]


def _list_under_replication_notices(session: Session, builder: StepBuilder, result: RunResult) -> list[str]:
    """Return a notice if every possible copy was made and some documents still have too few."""
    has_unfinished_copy = any(
        step.action == Action.PRESERVE and step.state != StepState.DONE
        for step in (*result.pending_steps, *result.steps)
    )
    if has_unfinished_copy:
        return []
    planned_rows = builder.plan_snapshot["rows"]
    on_disk_rows = planned_rows[builder.facts.on_disk_mask[planned_rows]]
    under_replicated_count = len(session.find_under_replicated_rows(on_disk_rows, builder.plan_snapshot["copies"]))
    if not under_replicated_count:
        return []
    message = (
        f"Too few verified copies of {format_count(under_replicated_count, 'document')}: each copy needs a vault on a "
        "separate device."
    )
    return [session.app_context.format_notice(Notice(message, Remedy.SET_VAULTS, space_name=session.space_name))]
