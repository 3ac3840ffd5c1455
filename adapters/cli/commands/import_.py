"""The command `import`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_MAX_DISPLAYED_ACTIONS = 10


@define_command("import", examples=("import events.csv links.csv", "import documents.jsonl.gz --space wiki"))
@click.argument(
    "paths",
    metavar="FILE...",
    type=option_types.FILE,
    nargs=-1,
    required=True,
    help="CSV or JSON Lines, plain or gzipped.",
)
def run_import(invocation: Invocation, paths: Sequence[str]) -> None:
    """Import things (documents, people, projects and so on), events and links. The columns identify each file.

    A thing whose id exists is updated. Importing a file twice changes nothing.
    """
    from ebbtide.adapters.sources.imports import read_tables
    from ebbtide.engine.formatting import format_count
    from ebbtide.engine.service.admin.imports import import_tables
    from ebbtide.engine.space.schema import USAGE_ACTIONS

    terminal = invocation.terminal
    result = import_tables(*invocation.open_space(), read_tables(paths, terminal.print_progress))
    message = (
        f"Added {format_count(result.things, 'thing')}, {format_count(result.events, 'event')} "
        f"and {format_count(result.relations, 'relation')}."
    )
    if result.updated:
        message += f" Updated {format_count(result.updated, 'thing')}."
    terminal.print_result([result], [message])
    terminal.print_warning(*result.warnings)
    if result.domain_actions:
        domain_actions = ", ".join(result.domain_actions[:_MAX_DISPLAYED_ACTIONS])
        terminal.print_note(
            f"These actions were stored as domain events: {domain_actions}. "
            f"Only {', '.join(USAGE_ACTIONS)} count as use."
        )


command = run_import
