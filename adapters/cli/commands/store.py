"""The command group `store`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import SPACE_UNUSED, Group
from ebbtide.adapters.display_text import abbreviate_path

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

command = Group(
    "store",
    help="Manage the store: the databases that hold each space's history, plans and journal.",
    default_command="show",
    examples=("store # show its location", "store backup ~/ebbtide-backup"),
    space_help=SPACE_UNUSED,
)


@command.command("show", examples=("store show",), space_help=SPACE_UNUSED)
def run_store_show(invocation: Invocation) -> None:
    """Show the location of the store."""
    store = invocation.create_app_context().open_store()
    record = {"store": str(store), "spaces": store.list_space_names()}
    invocation.terminal.print_result([record], [f"The store is {abbreviate_path(str(store))}."])


@command.command("move", examples=("store move postgresql://ebbtide@db/ebbtide",), space_help=SPACE_UNUSED)
@click.argument("url", help="postgresql://USER@HOST/DATABASE, or sqlite.")
def run_store_move(invocation: Invocation, url: str) -> None:
    """Copy every space to another database, and switch to it."""
    from ebbtide.engine.service.admin.store_maintenance import move_store

    app_context = invocation.create_app_context()
    old_location = move_store(app_context, url)
    new_location = str(app_context.open_store())
    record = {"store": new_location, "old": old_location}
    invocation.terminal.print_result([record], [f"Moved the store to {abbreviate_path(new_location)}."])
    invocation.terminal.print_message(
        f"A purge does not erase from the old store, so delete it after checking the new one: "
        f"{abbreviate_path(old_location)}"
    )


@command.command("recover", examples=("store recover",), space_help=SPACE_UNUSED)
def run_store_recover(invocation: Invocation) -> None:
    """Replace each corrupt database with its automatic backup."""
    from ebbtide.engine.service.admin.database_recovery import recover_databases

    recoveries = recover_databases(invocation.create_app_context())
    lines = []
    for recovery in recoveries:
        if recovery.backup_time:
            replacement = f"the backup of {recovery.backup_time}"
        else:
            replacement = "an empty one, because there is no backup"
        corrupt_path = abbreviate_path(recovery.corrupt_copy)
        lines.append(f"Replaced the database of {recovery.space} with {replacement}.")
        lines.append(f"The corrupt file is {corrupt_path}; delete it once you no longer need it.")
    invocation.terminal.print_result(recoveries, lines or ["Every database is intact."])
    if recoveries:
        invocation.terminal.print_note("'ebbtide restore' also finds what was archived or preserved since then.")


@command.command("backup", examples=("store backup ~/ebbtide-backup",), space_help=SPACE_UNUSED)
@click.argument("directory", type=option_types.DIRECTORY, help="A new directory. It can be used as EBBTIDE_HOME.")
def run_store_backup(invocation: Invocation, directory: str) -> None:
    """Copy the settings, the rule sets and the database of every space."""
    from pathlib import Path

    from ebbtide.engine.service.admin.store_maintenance import create_store_backup

    backup_directory = Path(directory).expanduser().resolve()
    create_store_backup(invocation.create_app_context(), backup_directory)
    message = f"Wrote the backup to {abbreviate_path(str(backup_directory))}. It can be used as EBBTIDE_HOME."
    invocation.terminal.print_result([{"folder": str(backup_directory)}], [message])
