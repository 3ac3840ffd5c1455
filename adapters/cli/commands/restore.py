"""The command `restore`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_EXAMPLES = (
    "restore ~/Documents/2019 # everything that was moved out of this directory",
    "restore ~/Ebbtide/Archive/home/ann/Documents/talk.odp # by its path in the archive",
    "restore lease.pdf --version 1 --to old.pdf # an earlier version from a vault",
)


@define_command("restore", examples=_EXAMPLES)
@click.argument(
    "ids",
    metavar="PATH...",
    type=option_types.PATH,
    nargs=-1,
    required=True,
    help="The original path of a file or directory, or its path in the archive or the Trash.",
)
@click.option("--to", "destination", type=option_types.PATH, help="Restore to this path instead of the original one.")
@click.option(
    "--version",
    type=option_types.POSITIVE_INTEGER,
    help="Copy this version out of a vault. 'ebbtide explain' lists the versions.",
)
def run_restore(invocation: Invocation, ids: Sequence[str], destination: str | None, version: int | None) -> int:
    """Restore files from the archive or the Trash, or else from a vault. No existing file is overwritten."""
    from ebbtide.adapters.cli.invocation import resolve_real_path
    from ebbtide.adapters.cli.output.run_report import report_run_result, report_steps_on_interruption
    from ebbtide.engine.service.execution.restore import restore_documents

    if destination and len(ids) > 1:
        raise click.UsageError(f"--to takes a single file or directory to restore, not {len(ids)}")
    app_context, space_name = invocation.open_space(*ids)
    with report_steps_on_interruption(invocation.terminal):
        result = restore_documents(
            app_context, space_name, ids, destination and resolve_real_path(destination), version
        )
    return report_run_result(invocation.terminal, result)


command = run_restore
