"""The command `purge`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation
    from ebbtide.engine.actions.steps import Step


@define_command("purge", examples=("purge ~/Documents/applicant.pdf --reason 'erasure request'",))
@click.argument(
    "ids", metavar="ID...", type=option_types.PATH, nargs=-1, required=True, help="Files, directories or other ids."
)
@click.option("--reason", default="", help="The reason, for the receipt.")
@click.option("-y", "--yes", is_flag=True, help="Erase without asking for confirmation.")
def run_purge(invocation: Invocation, ids: Sequence[str], reason: str, yes: bool) -> int:
    """Erase documents permanently: the original, every archived or preserved copy, and all stored data about them.

    This cannot be undone.
    """
    from ebbtide.adapters.cli.output.run_report import report_run_result, report_steps_on_interruption
    from ebbtide.adapters.cli.output.step_format import format_purge_preview
    from ebbtide.adapters.cli.output.terminal import is_stdin_interactive
    from ebbtide.engine.errors import OperationRejectedError
    from ebbtide.engine.service.execution.purge import purge_documents

    terminal = invocation.terminal

    def confirm_purge(purged_ids: list[str], steps: list[Step]) -> bool:
        terminal.print_message(*format_purge_preview(purged_ids, steps))
        if yes:
            return True
        if not is_stdin_interactive():
            raise OperationRejectedError("nothing was erased; confirm the purge at a terminal, or add --yes")
        return terminal.prompt_user("This cannot be undone. Type yes to erase:").lower() == "yes"

    app_context, space_name = invocation.open_space(*ids)
    with report_steps_on_interruption(terminal):
        result = purge_documents(app_context, space_name, ids, reason, confirm_purge)
    return report_run_result(terminal, result)


command = run_purge
