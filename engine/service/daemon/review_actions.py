"""Applies the review page's approvals and refusals to the standing plan of a running daemon."""

from collections.abc import Sequence

from ebbtide.engine.actions.steps import DESKTOP_ACTIONS
from ebbtide.engine.service.daemon import jobs
from ebbtide.engine.service.daemon.space_cache import SpaceCache
from ebbtide.engine.service.execution.apply import StepSelection
from ebbtide.engine.service.execution.approval import ApprovalFilter, ApprovalPolicy, GroupApproval, ReviewGroup
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.runtime.app_context import AppContext


def approve_group(space_cache: SpaceCache, app_context: AppContext, group: ReviewGroup) -> RunResult:
    """Execute the steps of `group` and of its companions, as far as they are unchanged since they were shown."""
    # A group has a single action, so approving a group of trash steps is the separate consent that they need.
    policy = GroupApproval(group=group, is_approval=True, is_attended=True, allow_trash=True)
    return _apply_standing_plan(space_cache, app_context, [group.action], policy)


def decline_group(space_cache: SpaceCache, app_context: AppContext, group: ReviewGroup) -> RunResult:
    """Record that the steps of `group` must not be proposed again."""
    policy = GroupApproval(group=group, is_approval=False, is_attended=True)
    return _apply_standing_plan(space_cache, app_context, [group.action], policy)


def apply_desktop_actions(space_cache: SpaceCache, app_context: AppContext) -> RunResult:
    """Pin, hide and tag documents, as far as the space's settings enable these actions."""
    policy = ApprovalFilter(is_approved=lambda _: True, is_attended=True)
    return _apply_standing_plan(space_cache, app_context, DESKTOP_ACTIONS, policy)


def _apply_standing_plan(
    space_cache: SpaceCache, app_context: AppContext, actions: Sequence[str], policy: ApprovalPolicy
) -> RunResult:
    selection = StepSelection(actions, use_standing_plan=True)
    return jobs.refresh_and_apply(space_cache, app_context, selection, policy)
