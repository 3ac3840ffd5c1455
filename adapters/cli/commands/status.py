"""The command `status`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation


@define_command(
    "status",
    examples=("status", "status --check --quiet # for cron: prints only problems"),
    space_help="Show only this space.",
)
@click.option(
    "--check",
    is_flag=True,
    help="Exit with status 1 if there is a problem, a disposal is overdue, or a vault lacks a required copy.",
)
def run_status(invocation: Invocation, check: bool) -> int:
    """Show the documents, pending steps, documents at risk and problems of each space."""
    from ebbtide.adapters.cli.output.status_format import format_check_failures, format_status
    from ebbtide.engine.service.admin.status import get_space_status

    terminal = invocation.terminal
    app_context = invocation.create_app_context()
    space_names = [invocation.space_option] if invocation.space_option else app_context.config_file.space_configs
    statuses = [get_space_status(app_context, space_name) for space_name in space_names]
    failures = [failure for status in statuses for failure in format_check_failures(status)] if check else []
    for failure in failures:
        terminal.print_error_message(failure)
    if terminal.as_json or not (check and terminal.is_quiet):
        terminal.print_result(statuses, (line for status in statuses for line in format_status(status)))
    return FAILURE if failures else SUCCESS


command = run_status
