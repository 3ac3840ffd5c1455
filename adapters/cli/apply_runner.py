"""Obtains the approval for `apply`, from its options or at the prompt, and reports the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ebbtide.adapters.advice import format_space_option
from ebbtide.adapters.cli.approval_dialog import prompt_for_approval
from ebbtide.adapters.cli.output.disk_format import format_freed_space
from ebbtide.adapters.cli.output.run_report import report_run_result, report_steps_on_interruption
from ebbtide.adapters.cli.output.step_format import format_proposed_steps
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.engine.actions.disks import FileMove
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, StepState, filter_intended_steps
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.execution.apply import StepSelection, apply_plan, preview_steps
from ebbtide.engine.service.execution.approval import (
    ApprovalFilter,
    create_unattended_filter,
    requires_separate_consent,
)
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.planning.planner import compute_freed_space
from ebbtide.engine.service.runtime.app_context import AppContext


@dataclass(frozen=True)
class ApprovalOptions:
    """The options of `apply` that approve or decline steps."""

    yes: bool
    no: bool
    unattended: bool
    allow_trash: bool
    max_move_fraction: float


def apply_selected_steps(
    app_context: AppContext, space_name: str, terminal: Terminal, selection: StepSelection, options: ApprovalOptions
) -> int:
    """Execute the steps in `selection` that `options`, or else the user's answers, approve. Return the exit status."""
    print_preview = partial(_print_preview, app_context, space_name, terminal)
    approval_filter = _create_approval_filter(options, app_context, space_name)
    with report_steps_on_interruption(terminal):
        if approval_filter is None:
            ticket_by_step = preview_steps(app_context, space_name, selection)
            print_preview(list(ticket_by_step))
            approval = prompt_for_approval(
                terminal,
                ticket_by_step,
                has_trash_option=options.allow_trash,
                max_move_fraction=options.max_move_fraction,
            )
            result = apply_plan(app_context, space_name, selection, approval)
        else:
            show_steps = None if terminal.is_quiet else print_preview
            result = apply_plan(app_context, space_name, selection, approval_filter, show_steps)

    if options.unattended and not app_context.get_space_config(space_name).unattended:
        result.notices.append(
            f"The setting 'unattended' of space {space_name} lists no action. "
            f"To allow one: ebbtide config set unattended preserve{format_space_option(space_name)}"
        )
    exit_status = report_run_result(terminal, result)
    terminal.print_note(*_format_hints(result, space_name))
    return exit_status


def _create_approval_filter(
    options: ApprovalOptions, app_context: AppContext, space_name: str
) -> ApprovalFilter | None:
    """Return the filter for `--unattended`, `--no` or `--yes`, or None if the user must be asked."""
    if options.unattended:
        return create_unattended_filter(app_context, space_name, options.max_move_fraction)
    if options.no:
        return ApprovalFilter(is_declined=lambda _: True)
    if options.yes:
        return ApprovalFilter(
            is_approved=lambda _: True, allow_trash=options.allow_trash, max_move_fraction=options.max_move_fraction
        )
    return None


def _print_preview(app_context: AppContext, space_name: str, terminal: Terminal, steps: list[Step]) -> None:
    """Print the proposed `steps` and the disk space that they free."""
    space_config = app_context.get_space_config(space_name)
    intended_steps = filter_intended_steps(steps)
    moves = [FileMove(step.action, step.path, step.size) for step in intended_steps if step.action in MOVE_ACTIONS]
    archive_directory = app_context.state_directory.resolve_path(space_config.archive)
    freed_space = compute_freed_space(moves, archive_directory)
    terminal.print_message(*format_proposed_steps(intended_steps), *map(format_freed_space, freed_space))
    version_limit = space_config.versions
    if version_limit and any(step.action == Action.PRESERVE for step in steps):
        terminal.print_message(
            f"Preserving a changed document erases its versions beyond the limit of {version_limit}."
        )


def _format_hints(result: RunResult, space_name: str) -> Iterator[str]:
    """Yield what the user can do about the declined, pending, skipped and completed steps of `result`."""
    space_option = format_space_option(space_name)
    if result.declined_steps:
        declined_text = format_count(len(result.declined_steps), "step")
        yield f"Declined {declined_text} permanently. To reverse that: ebbtide apply --reconsider{space_option}"
    if pending_steps := filter_intended_steps(result.pending_steps):
        message = f"Not approved, and still in the plan: {format_count(len(pending_steps), 'step')}."
        if any(map(requires_separate_consent, pending_steps)):
            message += " Moves to the Trash need a yes at a terminal, or --trash."
        yield message
    if any(step.state == StepState.SKIPPED for step in result.steps):
        yield f"To reassess the skipped files: ebbtide plan{space_option}"
    if any(step.state == StepState.DONE and step.action != Action.PRESERVE for step in result.steps):
        yield f"To undo this run: ebbtide undo {result.run_key}{space_option}"
