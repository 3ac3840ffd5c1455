"""Cancels the moves of a plan that lie outside its directory, or that its goal does not need."""

from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions import selection
from ebbtide.engine.actions.plan import Plan
from ebbtide.engine.actions.steps import MOVE_ACTIONS
from ebbtide.engine.formatting import format_size
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.directory_hierarchy import NO_ROW


class SpaceGoal(NamedTuple):
    """How much disk space to free: `amount` bytes or, if `is_fraction`, that share of the plan's documents."""

    amount: float
    is_fraction: bool = False


def limit_plan(session: Session, plan: Plan, goal: SpaceGoal | None) -> None:
    """Change the action to `keep` for the moves that `plan` must not have. For a `goal`, prepend a notice."""
    is_dependent = plan.assessment.facts.present_document_mask & plan.assessment.dependent_mask
    if plan.scope_mask is not None and not plan.scope_mask.all() and is_dependent.any():
        is_left_behind = is_dependent & (plan.select_directory_units().containing_rows == NO_ROW)
        _cancel_moves(plan, is_left_behind, "it moves only with a directory that this plan does not cover")
    if goal:
        total_bytes = plan.compute_totals(plan.rows).size_bytes
        _limit_to_goal(session, plan, goal.amount * total_bytes if goal.is_fraction else goal.amount)


def _cancel_moves(plan: Plan, mask: Mask, reason: str) -> None:
    plan.assessment.decisions.override_action(mask, np.zeros(len(mask), int), reason)


def _limit_to_goal(session: Session, plan: Plan, goal_bytes: float) -> None:
    assessment = plan.assessment
    moves = plan.fold_moves()
    rows = np.concatenate(list(moves.rows_by_action.values()))
    frees_disk_space = _mask_freeing_moves(session, assessment, rows)
    selected_rows = selection.select_rows_for_goal(assessment, moves, rows, frees_disk_space, goal_bytes)

    is_cancelled = np.zeros(assessment.facts.row_count, bool)
    is_cancelled[plan.get_move_rows(*MOVE_ACTIONS)] = True
    is_cancelled[selected_rows] = False
    is_cancelled &= ~np.isin(moves.units.containing_rows, selected_rows)
    _cancel_moves(plan, is_cancelled, f"it is not needed to free {format_size(goal_bytes)}")

    freed_bytes = float(np.nansum(moves.sizes[np.intersect1d(selected_rows, rows[frees_disk_space])]))
    moved_bytes = float(np.nansum(moves.sizes[selected_rows]))
    notice = _build_goal_notice(goal_bytes, freed_bytes, moved_bytes, session.space_name)
    plan.notices.insert(0, session.app_context.format_notice(notice))


def _mask_freeing_moves(session: Session, assessment: Assessment, rows: RowIndices) -> Mask:
    """Return for each of `rows` whether its move frees disk space. Archiving to the same disk does not."""
    file_system = get_file_system()
    paths = assessment.facts.space.ids.decode(rows)
    mount_points = np.array(file_system.find_mount_points(paths), object)
    is_on_other_disk = mount_points != file_system.find_mount_point(session.target_paths.archive_directory)
    return is_on_other_disk | assessment.decisions.get_value_mask("action", "trash")[rows]


def _build_goal_notice(goal_bytes: float, freed_bytes: float, moved_bytes: float, space_name: str) -> Notice:
    if freed_bytes >= goal_bytes:
        return Notice(
            f"These steps free {format_size(freed_bytes)}, which reaches the goal of {format_size(goal_bytes)}."
        )
    missing_bytes = goal_bytes - freed_bytes
    message = (
        f"All permitted steps together free {format_size(freed_bytes)}, which is {format_size(missing_bytes)} less "
        "than the goal."
    )
    if moved_bytes > freed_bytes:
        message += f" With the archive on another disk they would free {format_size(moved_bytes)}."
        return Notice(message, Remedy.SET_ARCHIVE, space_name=space_name)
    return Notice(message)
