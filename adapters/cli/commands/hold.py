"""The command group `hold`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import Group
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation
    from ebbtide.engine.service.planning.holds import Held

_HOLD_HELP = "The number of a hold, or the path or id that it covers."

command = Group(
    "hold",
    help="Manage legal holds. A document under a hold cannot be moved or purged.",
    default_command="list",
    examples=("hold add ~/Projects/Beacon --reason 'audit 2026'", "hold release 1"),
)


@command.command(
    "add", examples=("hold add ~/Projects/Beacon", "hold add --when 'type == \"contract\"' --reason litigation")
)
@click.argument("ids", metavar="[ID]...", type=option_types.PATH, nargs=-1, help="Files, directories or other ids.")
@click.option(
    "--when",
    "--where",
    "condition",
    metavar="CONDITION",
    help="Hold every document, present or future, for which this condition is true or unknown.",
)
@click.option("--reason", default="", help="The reason, for the list and the audit log.")
def run_hold_add(invocation: Invocation, ids: Sequence[str], condition: str | None, reason: str) -> None:
    """Forbid every move and purge of some documents."""
    from ebbtide.engine.service.planning.holds import create_holds

    app_context, space_name = invocation.open_space(*ids)
    _print_holds(invocation, create_holds(app_context, space_name, ids, condition, reason, condition_label="--when"))


@command.command("list", examples=("hold list",))
def run_hold_list(invocation: Invocation) -> None:
    """List the active holds."""
    from ebbtide.engine.service.planning.holds import list_holds

    _print_holds(invocation, list_holds(*invocation.open_space()))


@command.command("release", examples=("hold release 1", "hold release ~/Projects/Beacon"))
@click.argument("holds", metavar="HOLD...", type=option_types.PATH, nargs=-1, required=True, help=_HOLD_HELP)
def run_hold_release(invocation: Invocation, holds: Sequence[str]) -> None:
    """Release holds."""
    from ebbtide.engine.service.planning.holds import release_holds

    app_context, space_name = invocation.open_space(*holds)
    _print_holds(invocation, release_holds(app_context, space_name, holds), line_prefix="released ")


@command.command("resolve", examples=("hold resolve 1 ~/Documents/renamed.pdf",))
@click.argument("hold", type=option_types.PATH, help=_HOLD_HELP)
@click.argument(
    "new_paths",
    metavar="[NEW_PATH]...",
    type=option_types.PATH,
    nargs=-1,
    help="The current path of the file. Omit it if the file no longer exists.",
)
def run_hold_resolve(invocation: Invocation, hold: str, new_paths: Sequence[str]) -> None:
    """Record what happened to a held file that has disappeared."""
    from ebbtide.engine.service.planning.holds import resolve_vanished_files

    app_context, space_name = invocation.open_space(*new_paths, hold)
    _print_holds(invocation, resolve_vanished_files(app_context, space_name, hold, new_paths), line_prefix="resolved ")


def _print_holds(invocation: Invocation, holds: Sequence[Held], line_prefix: str = "") -> None:
    from ebbtide.adapters.cli.output.dates import truncate_to_date
    from ebbtide.engine.formatting import format_count

    table = [
        (
            f"{line_prefix}hold {hold.hold}",
            truncate_to_date(hold.time),
            format_count(hold.documents, "document"),
            hold.when or abbreviate_path(hold.id or ""),
            hold.reason,
        )
        for hold in holds
    ]
    invocation.terminal.print_result(holds, format_table(table, "<<><<", indent="") or ["There are no holds."])
