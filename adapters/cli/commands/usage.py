"""The command `usage`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_DEFAULT_LIMIT = 10
_NO_LIMIT = 10**9


@define_command("usage", examples=("usage ~", "usage ~/Projects --depth 3 --limit 5"))
@click.argument(
    "directory",
    type=option_types.DIRECTORY,
    required=False,
    help="Measure this directory instead of all sources. It is not added as a source.",
)
@click.option(
    "--depth",
    type=option_types.create_integer_type(minimum=0),
    default=2,
    show_default=True,
    help="The number of levels to show.",
)
@click.option(
    "--limit",
    type=option_types.POSITIVE_INTEGER,
    help=f"Show only the N largest entries of each directory. The default is {_DEFAULT_LIMIT}, or all with --json.",
)
def run_usage(invocation: Invocation, directory: str | None, depth: int, limit: int | None) -> int:
    """Show a directory tree by size, with the idle time, the category and what the rules would trash or archive.

    Sizes are allocated bytes, as du reports them. They include hidden files, and count each hard link once.
    """
    from ebbtide.adapters.cli.daemon_client import query_daemon
    from ebbtide.adapters.cli.invocation import resolve_real_path
    from ebbtide.adapters.cli.output.usage_format import print_usage
    from ebbtide.engine.usage_report import UsageReport

    terminal = invocation.terminal
    directory = directory and resolve_real_path(directory)
    limit = limit or (_NO_LIMIT if terminal.as_json else _DEFAULT_LIMIT)
    parameters = {"space": invocation.space_option, "directory": directory, "depth": depth, "limit": limit}
    response = query_daemon("/api/usage", parameters)
    if response and response["nodes"]:
        print_usage(terminal, UsageReport.from_json_value(response), directory)
        return SUCCESS

    from ebbtide.engine.service.planning.disk_survey import TreeLimits, measure_usage

    app_context, space_name = invocation.open_space(directory)
    report, scan_context = measure_usage(app_context, space_name, directory, TreeLimits(depth, limit))
    print_usage(terminal, report, directory)
    terminal.print_warning(*scan_context.failures, *scan_context.warnings)
    return FAILURE if scan_context.failures else SUCCESS


command = run_usage
