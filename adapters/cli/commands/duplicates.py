"""The command `duplicates`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_DEFAULT_LIMIT = 20


@define_command("duplicates", examples=("duplicates ~", "duplicates ~/Pictures --limit 100"))
@click.argument(
    "directory",
    type=option_types.DIRECTORY,
    required=False,
    help="List only the groups that have a file in this directory. It is not added as a source.",
)
@click.option(
    "--limit",
    type=option_types.POSITIVE_INTEGER,
    help=f"List only N groups. The default is {_DEFAULT_LIMIT}, or all with --json.",
)
def run_duplicates(invocation: Invocation, directory: str | None, limit: int | None) -> int:
    """List identical files, directories that are mostly copies, and archives that lie next to their contents.

    The groups with the most reclaimable bytes come first. The setting 'keep_copies_in' says which copy is retained.
    """
    from ebbtide.adapters.cli.invocation import resolve_real_path
    from ebbtide.adapters.cli.output.duplicate_format import format_duplicate_report
    from ebbtide.engine.service.planning.disk_survey import find_duplicates

    directory = directory and resolve_real_path(directory)
    app_context, space_name = invocation.open_space(directory)
    report, scan_context = find_duplicates(app_context, space_name, directory)
    terminal = invocation.terminal
    terminal.print_result(report.groups[:limit], format_duplicate_report(report, limit or _DEFAULT_LIMIT))
    terminal.print_warning(*scan_context.failures, *scan_context.warnings)
    return FAILURE if scan_context.failures else SUCCESS


command = run_duplicates
