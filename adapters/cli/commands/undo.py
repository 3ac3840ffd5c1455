"""The command `undo`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation


@define_command("undo", examples=("undo # the last run", "undo 3 # run 3, as 'ebbtide history' numbers them"))
@click.argument(
    "run_key",
    metavar="[RUN]",
    type=option_types.POSITIVE_INTEGER,
    required=False,
    help="The number of a run. Default: the last one that is not undone.",
)
def run_undo(invocation: Invocation, run_key: int | None) -> int:
    """Reverse a run: move its files back, and remove its pins, hidden entries and tags. Vault copies remain."""
    from ebbtide.adapters.cli.output.run_report import report_run_result, report_steps_on_interruption
    from ebbtide.engine.service.execution.undo import undo_run

    app_context, space_name = invocation.open_space()
    with report_steps_on_interruption(invocation.terminal):
        result = undo_run(app_context, space_name, run_key)
    return report_run_result(invocation.terminal, result, has_effect=True)


command = run_undo
