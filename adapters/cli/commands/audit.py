"""The command `audit`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.cli.output.tables import format_table

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation


@define_command("audit", examples=("audit --limit 20",))
@click.option("--limit", type=option_types.POSITIVE_INTEGER, help="Show only the latest N entries.")
def run_audit(invocation: Invocation, limit: int | None) -> None:
    """Show who changed rules and settings, approved steps and released holds, oldest entry first."""
    from ebbtide.engine.service.auth.audit_log import list_audit_entries

    entries = list_audit_entries(*invocation.open_space(), limit)[::-1]
    table = [(entry.time, entry.user, str(entry)) for entry in entries]
    invocation.terminal.print_result(entries, format_table(table, "<<<", indent="") or ["The audit log is empty."])


command = run_audit
