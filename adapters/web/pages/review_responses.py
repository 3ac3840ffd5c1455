"""Confirms and submits the actions of the review page, and reports how each can be undone."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.web.pages.components import format_totals, request_confirmation
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.run_messages import format_run_summary, notify_failed_steps
from ebbtide.engine.actions.steps import Action, StepState, include_member_steps
from ebbtide.engine.formatting import format_count, format_duration
from ebbtide.engine.service.daemon import review_actions
from ebbtide.engine.service.execution import exemptions
from ebbtide.engine.service.execution.approval import ReviewGroup
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.execution.undo import undo_run
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.columns import RowIndices

type UndoFunction = Callable[[AppContext, str], RunResult | None]  # the second argument is the space's name


class ReviewResponse(StrEnum):
    """A response to proposals. The value is the label of its button."""

    APPROVE = "Approve"
    DECLINE = "Decline"
    POSTPONE = "Postpone"


class ActionReport(NamedTuple):
    """The message that describes a completed action, and the function that reverses it, if there is one."""

    message: str
    undo_function: UndoFunction | None = None


async def confirm_response(
    response: ReviewResponse, group: ReviewGroup, visible_rows: list[int], *, is_entire_group: bool
) -> bool:
    """Return whether to submit `response`. Ask the user if it covers an entire group or moves files to the Trash.

    Args:
        response: The user's response.
        group: The proposals that `response` applies to.
        visible_rows: The rows on the current page of the list.
        is_entire_group: Whether `group` is the group as it was shown, and not a selection from it.
    """
    is_approval = response is ReviewResponse.APPROVE
    is_trash_approval = is_approval and group.action == Action.TRASH
    if not is_entire_group and not is_trash_approval:
        return True

    details = []
    if is_entire_group:
        details.append(f"Proposed by {group.rule_name or 'your label'}.")
    hidden_rows = np.setdiff1d(group.rows, visible_rows)
    if len(hidden_rows):
        details.append(f"That includes {format_count(len(hidden_rows), 'document')} on other pages.")
    if is_approval and (companion_count := len(group.get_companion_rows())):
        details.append(f"{format_count(companion_count, 'companion file')} will move as well.")

    subject = format_totals(group.total) if is_entire_group else format_count(len(group.rows), "document")
    if is_trash_approval:
        return await request_confirmation(f"Move {subject} to the Trash?", "Move to Trash", details)
    verb = group.action.capitalize() if is_approval else response.value
    return await request_confirmation(f"{verb} the whole list: {subject}?", f"{verb} all", details)


async def submit_response(context: PageContext, response: ReviewResponse, group: ReviewGroup) -> ActionReport:
    """Apply `response` to every row of `group`. An approval executes the steps."""
    match response:
        case ReviewResponse.APPROVE:
            return await _approve_group(context, group)
        case ReviewResponse.DECLINE:
            return await _decline_group(context, group)
        case ReviewResponse.POSTPONE:
            return await _postpone_group(context, group)


async def apply_desktop_actions(context: PageContext) -> ActionReport:
    result = await context.call_service(
        review_actions.apply_desktop_actions, context.get_space_cache(), context.create_app_context()
    )
    return _report_run(context, result)


async def clear_exemptions(context: PageContext, expected_version: bytes) -> ActionReport:
    document_count = await context.call_service(
        exemptions.clear_all_exemptions, context.create_app_context(), context.space_name, expected_version
    )
    return ActionReport(f"The rules apply again to {format_count(document_count, 'document')}.")


async def undo_action(context: PageContext, undo_function: UndoFunction) -> ActionReport:
    result = await context.call_service(undo_function, context.create_app_context(), context.space_name)
    if result is None:
        return ActionReport("Undone.")
    notify_failed_steps(context, result)
    return ActionReport(format_run_summary(result))


async def _approve_group(context: PageContext, group: ReviewGroup) -> ActionReport:
    result = await context.call_service(
        review_actions.approve_group, context.get_space_cache(), context.create_app_context(), group
    )
    return _report_run(context, result)


async def _decline_group(context: PageContext, group: ReviewGroup) -> ActionReport:
    result = await context.call_service(
        review_actions.decline_group, context.get_space_cache(), context.create_app_context(), group
    )
    declined_rows: RowIndices = np.unique([step.thing for step in include_member_steps(result.declined_steps)]).astype(
        int
    )
    message = " ".join([f"Declined {format_count(len(declined_rows), 'document')}.", *result.notices])
    if not len(declined_rows):
        return ActionReport(message)
    return ActionReport(message, partial(exemptions.undo_decline, action=group.action, rows=declined_rows))


async def _postpone_group(context: PageContext, group: ReviewGroup) -> ActionReport:
    rows = group.get_rows_with_members()
    postponed_until = await context.call_service(
        exemptions.postpone_documents, context.create_app_context(), context.space_name, group.action, rows
    )
    duration = format_duration(exemptions.POSTPONE_SECONDS)
    return ActionReport(
        f"Postponed {format_count(len(group.rows), 'document')} for {duration}.",
        partial(exemptions.undo_postpone, rows=rows, expected_until=postponed_until),
    )


def _report_run(context: PageContext, result: RunResult) -> ActionReport:
    """Show a warning for the failed steps of `result`, and return the report on the completed ones."""
    notify_failed_steps(context, result)
    # Undoing a run leaves its copies in their vaults, so a run of only `preserve` steps has nothing to undo.
    is_undoable = any(step.state == StepState.DONE and step.action != Action.PRESERVE for step in result.steps)
    undo_function = partial(undo_run, run_key=result.run_key) if is_undoable else None
    return ActionReport(format_run_summary(result), undo_function)
