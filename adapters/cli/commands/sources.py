"""The command group `sources`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import Group
from ebbtide.adapters.cli.option_types import SuggestedName
from ebbtide.adapters.cli.output.styles import Style, style_text
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

SOURCE_KINDS = (
    *("folder", "git", "notes", "mail", "calendar", "contacts", "context", "recent", "kactivities", "activitywatch"),
    *("rdf", "dokuwiki", "access-log", "typo3", "posts"),
)

command = Group(
    "sources",
    help="Manage the sources of a space: the directories, mailboxes and logs that it reads.",
    default_command="list",
    examples=("sources add folder ~/Documents", "sources add mail ~/Maildir"),
)


@command.command("add", examples=("sources add folder ~/Documents", "sources add mail ~/Maildir"))
@click.argument("kind", type=SuggestedName(SOURCE_KINDS), help=f"{', '.join(SOURCE_KINDS)}, or a plug-in's kind.")
@click.argument("path", type=option_types.PATH, help="A file or directory. activitywatch and typo3 also take a URL.")
def run_sources_add(invocation: Invocation, kind: str, path: str) -> None:
    """Add a source.

    Adding a directory that is already a source confirms its current state, so that it no longer counts as offline.
    """
    from ebbtide.engine.redaction import redact_passwords
    from ebbtide.engine.service.admin import spaces

    app_context, space_name = invocation.open_space()
    existing_directories = []
    if space_name in app_context.config_file.space_configs:
        existing_directories = app_context.get_space_sources(space_name).list_scanned_directories()
    added_path = redact_passwords(spaces.add_source(app_context, space_name, kind, path))
    if added_path in existing_directories:
        spaces.accept_source_state(app_context, space_name, added_path)
    record = {"space": space_name, "kind": kind, "path": added_path}
    invocation.terminal.print_result([record], [f"Space {space_name} reads {abbreviate_path(added_path)}."])


@command.command("list", examples=("sources list --space work",))
def run_sources_list(invocation: Invocation) -> None:
    """List the sources."""
    from ebbtide.engine.redaction import redact_passwords
    from ebbtide.engine.service.sources import SourceAvailability, check_source_availability

    app_context, space_name = invocation.open_space()
    records = []
    table = []
    for kind, path in app_context.get_space_sources(space_name).kinds_and_paths:
        redacted_path = redact_passwords(path)
        availability = check_source_availability(path)
        records.append({"space": space_name, "kind": kind, "path": redacted_path, "online": availability.value})
        status_text = style_text("offline", Style.ERROR) if availability is SourceAvailability.OFFLINE else ""
        table.append((kind, abbreviate_path(redacted_path), status_text))
    lines = format_table(table, "<<<", indent="") or [f"Space {space_name} has no sources."]
    invocation.terminal.print_result(records, lines)


@command.command("remove", examples=("sources remove ~/Maildir", "sources remove notes ~/notes"))
@click.argument(
    "kind_and_path",
    metavar="[KIND] PATH",
    type=option_types.PATH,
    nargs=-1,
    required=True,
    help="The path of the source. Without KIND, every source at that path is removed.",
)
def run_sources_remove(invocation: Invocation, kind_and_path: Sequence[str]) -> None:
    """Stop reading a source. No file is changed."""
    from ebbtide.engine.service.admin import spaces

    kind, path = options.split_optional_and_required(kind_and_path)
    app_context, space_name = invocation.open_space(os.path.abspath(path))
    removed_path = spaces.remove_source(app_context, space_name, path, kind)
    message = f"Space {space_name} no longer reads {abbreviate_path(removed_path)}."
    invocation.terminal.print_result([{"space": space_name, "path": removed_path}], [message])


@command.command("relocate", examples=("sources relocate ~/Documents /mnt/data/Documents",))
@click.argument("old_path", type=option_types.PATH, help="The former path of a source, or of a directory above it.")
@click.argument("new_path", type=option_types.PATH, help="Its current path.")
def run_sources_relocate(invocation: Invocation, old_path: str, new_path: str) -> None:
    """Record that you have moved a source, so that its history follows it."""
    from ebbtide.adapters.cli.invocation import resolve_real_path
    from ebbtide.engine.formatting import format_count
    from ebbtide.engine.service.admin import spaces

    app_context, space_name = invocation.open_space(os.path.abspath(old_path))
    relocated_count = spaces.relocate_source(app_context, space_name, old_path, new_path)
    real_path = resolve_real_path(new_path)
    count_text = format_count(relocated_count, "file or directory", "files and directories")
    message = f"Space {space_name} now finds {count_text} in {abbreviate_path(real_path)}."
    invocation.terminal.print_result([{"space": space_name, "path": real_path, "things": relocated_count}], [message])
