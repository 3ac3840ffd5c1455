"""The command `history`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation


@define_command("history", examples=("history # one line for each run", "history 3 # the steps of run 3"))
@click.argument(
    "subject",
    metavar="[RUN|PATH]",
    type=option_types.PATH,
    required=False,
    help="List the steps of this run, file or directory.",
)
def run_history(invocation: Invocation, subject: str | None) -> None:
    """List the runs that changed files, or the steps of one run, file or directory."""
    from ebbtide.adapters.cli.output.history_format import format_run_table, format_step_table
    from ebbtide.adapters.serializers import serialize_step
    from ebbtide.engine.service.execution.history import load_run_history

    app_context, space_name = invocation.open_space(subject)
    runs, steps = load_run_history(app_context, space_name, subject)
    if subject:
        lines = format_step_table(steps) or [f"No steps are recorded for {subject}."]
    else:
        lines = format_run_table(runs, steps) or [f"No runs are recorded for space {space_name}."]
    invocation.terminal.print_result(map(serialize_step, steps), lines)


command = run_history
