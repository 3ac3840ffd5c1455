"""The command group `config`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import SPACE_UNUSED, Group
from ebbtide.adapters.cli.option_types import SuggestedName

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

# The keys that the shell completes. A test compares them with the schema, which is too slow to import here.
EDITABLE_KEYS = (
    *("scenario", "strategy", "exclude", "organisation", "groups", "user", "archive", "vaults", "keep_copies_in"),
    *("move_synced", "allow_unencrypted", "versions", "condense_keeps", "desktop", "pins", "unattended"),
    *("schedule.assess", "schedule.preserve", "schedule.act", "schedule.verify", "schedule.analyse"),
    *("schedule.preserve_below", "schedule.preserve_after", "schedule.max_age", "cluster", "public_url", "photo_model"),
)
_KEY = SuggestedName(EDITABLE_KEYS)
_KEY_HELP = "The name of a setting, such as archive or schedule.verify."
_SET_EXAMPLES = (
    "config set archive /mnt/usb/Archive",
    "config set vaults ~/Ebbtide/Vault /mnt/nas/Vault",
    "config set exclude Private '*.iso'",
)

command = Group(
    "config",
    help="Read and change the settings in ebbtide.yaml. Each change is validated, and the file keeps its comments.",
    default_command="get",
    examples=("config # list the settings of the space", _SET_EXAMPLES[0], "config unset archive"),
)


@command.command("get", examples=("config get archive", "config get # all settings"))
@click.argument("key", type=_KEY, required=False, help=_KEY_HELP)
def run_config_get(invocation: Invocation, key: str | None) -> None:
    """Print one setting, or all of them. A list is printed with one item per line."""
    from ebbtide.adapters.cli.output.setting_format import format_setting_items, format_setting_table, serialize_setting
    from ebbtide.engine.service.admin.setting_editor import list_settings

    app_context, space_name = invocation.open_space()
    settings = list_settings(app_context, space_name, key)
    lines = format_setting_items(settings[0]) if len(settings) == 1 else format_setting_table(settings)
    invocation.terminal.print_result(map(serialize_setting, settings), lines)


@command.command("set", examples=_SET_EXAMPLES)
@click.argument("key", type=_KEY, help=_KEY_HELP)
@click.argument(
    "values", metavar="VALUE...", type=option_types.PATH, nargs=-1, required=True, help="Several values make a list."
)
def run_config_set(invocation: Invocation, key: str, values: Sequence[str]) -> None:
    """Change a setting. A list is replaced as a whole."""
    _change_setting(invocation, key, values)


@command.command("unset", examples=("config unset archive",))
@click.argument("key", type=_KEY, help=_KEY_HELP)
def run_config_unset(invocation: Invocation, key: str) -> None:
    """Reset a setting to its default."""
    _change_setting(invocation, key, None)


@command.command("edit", examples=("config edit",), space_help=SPACE_UNUSED)
def run_config_edit(invocation: Invocation) -> None:
    """Edit ebbtide.yaml in $VISUAL or $EDITOR. It is saved only if it is valid."""
    from ebbtide.adapters.cli.config_edit_dialog import edit_config_file

    edit_config_file(invocation.terminal)


def _change_setting(invocation: Invocation, key: str, values: Sequence[str] | None) -> None:
    from ebbtide.adapters.cli.output.setting_format import format_setting_value, serialize_setting
    from ebbtide.adapters.destination_advice import format_setting_effects
    from ebbtide.engine.service.admin.setting_editor import change_setting

    app_context, space_name = invocation.open_space()
    setting, warnings = change_setting(app_context, space_name, key, values)
    scope_text = f" for space {space_name}" if setting.space_name else ""
    verb = "Reset" if values is None else "Set"
    message = f"{verb} {setting.key} to {format_setting_value(setting)}{scope_text}."
    invocation.terminal.print_result([serialize_setting(setting)], [message])
    invocation.terminal.print_warning(*warnings)
    invocation.terminal.print_note(*format_setting_effects(app_context, space_name, setting.key))
