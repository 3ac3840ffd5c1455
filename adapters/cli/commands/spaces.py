"""The command group `spaces`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import options
from ebbtide.adapters.cli.command_classes import SPACE_UNUSED, Group
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

command = Group(
    "spaces",
    help="Manage spaces. Each space has its own sources, settings, rules and history.",
    default_command="list",
    examples=("spaces add work --scenario professional", "spaces list"),
    space_help=SPACE_UNUSED,
)


@command.command("add", examples=("spaces add work --scenario professional",), space_help=SPACE_UNUSED)
@click.argument("name", help="Up to 64 letters, digits, - and _.")
@click.option("--scenario", type=options.SCENARIO, default="desktop", show_default=True, help=options.SCENARIO_HELP)
@click.option(
    "--strategy", type=options.STRATEGY, default="conservative", show_default=True, help=options.STRATEGY_HELP
)
@click.option("--organisation", metavar="NAME", help="Apply the rule sets of this organisation.")
@click.option("--group", "groups", metavar="NAME", multiple=True, help="Apply the rule sets of this group. Repeatable.")
@click.option("--user", metavar="NAME", help="Apply the rule sets of this user.")
@click.option("--with-history", is_flag=True, help="Reuse the history of a removed space of the same name.")
def run_spaces_add(invocation: Invocation, name: str, groups: Sequence[str], **settings: Any) -> None:
    """Add a space."""
    from ebbtide.engine.service.admin import spaces

    spaces.add_space(invocation.create_app_context(), name, groups=list(groups), **settings)
    invocation.terminal.print_result([{"space": name}], [f"Added space {name}."])


@command.command("list", examples=("spaces list",), space_help=SPACE_UNUSED)
def run_spaces_list(invocation: Invocation) -> None:
    """List the spaces."""
    from ebbtide.engine.formatting import format_count

    records = []
    table = []
    for space_name, config in invocation.create_app_context().config_file.space_configs.items():
        source_count = len(config.sources)
        record = {
            "space": space_name,
            "scenario": config.scenario,
            "strategy": config.strategy,
            "sources": source_count,
        }
        records.append(record | config.model_dump(include={"organisation", "groups", "user"}))
        memberships = ", ".join(filter(None, [config.organisation, *config.groups, config.user]))
        table.append((space_name, config.scenario, config.strategy, format_count(source_count, "source"), memberships))
    invocation.terminal.print_result(records, format_table(table, "<<<<<", indent=""))


@command.command("remove", examples=("spaces remove demo",), space_help=SPACE_UNUSED)
@click.argument("name", help="The name of the space.")
def run_spaces_remove(invocation: Invocation, name: str) -> None:
    """Remove a space. No file is changed, and its history is kept."""
    from ebbtide.engine.service.admin import spaces

    app_context = invocation.create_app_context()
    database_location = abbreviate_path(str(app_context.open_database(name)))
    spaces.remove_space(app_context, name)
    message = f"Removed space {name}. Its history stays in {database_location}."
    invocation.terminal.print_result([{"space": name}], [message])
