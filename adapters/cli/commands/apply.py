"""The command `apply`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.cli.exit_statuses import SUCCESS
from ebbtide.adapters.cli.option_types import Choice

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_ACTIONS = ("preserve", "archive", "condense", "trash", "pin", "hide", "tag")
_EXAMPLES = (
    "apply # review the plan, and answer for each kind of step",
    "apply ~/Downloads --action trash # only part of the plan",
    "apply --yes --up-to 100% # everything but the Trash, without questions",
)


@define_command("apply", examples=_EXAMPLES, exclusive_parameters=("yes", "no", "unattended", "reconsider"))
@click.argument("paths", metavar="[PATH]...", type=option_types.PATH, nargs=-1, help="Only these files or directories.")
@click.option("--id", "--folder", "option_paths", type=option_types.PATH, multiple=True, help="The same as PATH.")
@click.option("--action", "actions", type=Choice(*_ACTIONS), multiple=True, help="Only this action. Repeatable.")
@click.option("--rule", "rule_names", metavar="NAME", multiple=True, help="Only the steps of this rule. Repeatable.")
@click.option("-y", "--yes", is_flag=True, help="Approve every step except moves to the Trash.")
@click.option("--trash", "allow_trash", is_flag=True, help="With --yes, also approve moves to the Trash.")
@click.option("--no", is_flag=True, help="Decline every step, so that later plans do not propose it again.")
@click.option("--unattended", is_flag=True, help="Execute only the actions that the setting 'unattended' lists.")
@click.option("--reconsider", is_flag=True, help="Let plans propose declined steps and restored files again.")
@click.option(
    "--up-to",
    "max_move_fraction",
    type=option_types.PERCENTAGE,
    default="10%",
    show_default=True,
    help="The largest share of the space that may move without an answer at a terminal.",
)
def run_apply(
    invocation: Invocation,
    paths: Sequence[str],
    option_paths: Sequence[str],
    actions: Sequence[str],
    rule_names: Sequence[str],
    reconsider: bool,
    **approval_options: Any,
) -> int:
    """Show the steps of the last plan, ask for approval, and execute the approved ones.

    A file that was changed or used since the plan is skipped. 'ebbtide undo' reverses the run.
    """
    from ebbtide.adapters.cli.apply_runner import ApprovalOptions, apply_selected_steps
    from ebbtide.engine.formatting import format_count
    from ebbtide.engine.service.execution.apply import StepSelection
    from ebbtide.engine.service.execution.exemptions import clear_exemptions

    all_paths = (*paths, *option_paths)
    app_context, space_name = invocation.open_space(*all_paths)
    if reconsider:
        cleared_count = clear_exemptions(app_context, space_name, all_paths)
        message = f"The next plan can propose steps for {format_count(cleared_count, 'document')} again."
        invocation.terminal.print_result([{"reconsidered": cleared_count}], [message])
        return SUCCESS
    selection = StepSelection(actions, rule_names, all_paths)
    return apply_selected_steps(
        app_context, space_name, invocation.terminal, selection, ApprovalOptions(**approval_options)
    )


command = run_apply
