"""Asks where the archive and the vaults go, and shows what each disk would free or protect."""

import os
from collections.abc import Sequence
from functools import partial

from ebbtide.adapters.cli.output.prompts import prompt_until_valid
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.destination_advice import format_archive_effect, format_vault_effect, list_source_directories
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.filesystem.disks import Disk, list_writable_disks
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_size
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.admin.setting_editor import SettingChange, change_setting
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.sources import is_url

_QUESTION_BY_KEY = {
    "archive": "Where should the archive be? Unused files are moved there.",
    "vaults": "Where should the vaults be? They hold verified copies of your valuable documents.",
}
_ANSWER_HELP_BY_KEY = {
    "archive": "Enter a number or a directory.",
    "vaults": "Enter numbers, directories or URLs, separated by commas.",
}
_DIRECTORY_NAME_BY_KEY = {"archive": "Ebbtide/Archive", "vaults": "Ebbtide/Vault"}


def prompt_for_destinations(app_context: AppContext, space_name: str, terminal: Terminal, keys: Sequence[str]) -> None:
    """Ask for each of the settings `keys`, which are "archive" and "vaults", and save each answer."""
    disks = list_writable_disks()
    source_directories = list_source_directories(app_context, space_name)
    for key in keys:
        format_effect = format_archive_effect if key == "archive" else format_vault_effect
        table = [
            (
                str(number),
                abbreviate_path(_get_suggested_directory(disk, key)),
                f"{format_size(disk.free_bytes)} free",
                format_effect(disk.directory, source_directories),
            )
            for number, disk in enumerate(disks, 1)
        ]
        space_config = app_context.get_space_config(space_name)
        current_value = space_config.archive if key == "archive" else ", ".join(space_config.vaults)
        question_lines = [
            _QUESTION_BY_KEY[key],
            *format_table(table, "><><"),
            f"{_ANSWER_HELP_BY_KEY[key]} Currently: {redact_passwords(current_value) or 'none'}",
        ]
        save_answer = partial(_save_answer, app_context, space_name, key, disks)
        if change := prompt_until_valid(terminal, "\n".join(question_lines), save_answer):
            terminal.print_warning(*change.warnings)


def _get_suggested_directory(disk: Disk, key: str) -> str:
    return os.path.join(disk.directory, _DIRECTORY_NAME_BY_KEY[key])


def _save_answer(app_context: AppContext, space_name: str, key: str, disks: Sequence[Disk], text: str) -> SettingChange:
    """Set `key` to the disks and paths in `text`. Raise `ValueError` if the answer is invalid."""
    items = [text] if key == "archive" else [item.strip() for item in text.split(",") if item.strip()]
    paths = [] if key == "vaults" and text.lower() == "none" else [_resolve_item(item, key, disks) for item in items]
    try:
        return change_setting(app_context, space_name, key, paths)
    except BadInput as error:
        raise ValueError(str(error)) from None


def _resolve_item(item: str, key: str, disks: Sequence[Disk]) -> str:
    """Return the directory for the disk number `item`, or else `item`. A bare word such as "yes" is rejected."""
    if item.isdecimal() and 1 <= int(item) <= len(disks):
        return _get_suggested_directory(disks[int(item) - 1], key)
    if not item.startswith(("/", "~", ".")) and not is_url(item):
        raise ValueError(f"{item!r} is neither a number from 1 to {len(disks)} nor a path that begins with /, ~ or .")
    return item
