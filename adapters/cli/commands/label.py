"""The command `label`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.cli.option_types import Choice
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.display_text import abbreviate_path

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation
    from ebbtide.engine.service.runtime.app_context import AppContext

_SLOT_BY_VALUE = {value: slot for slot, values in options.VALUES_BY_SLOT.items() for value in values}
_EXAMPLES = (
    "label notes.txt gold keep --reason 'the only draft'",
    "label scan0042.pdf --type contract",
    "label notes.txt --clear # let the rules decide again",
    "label # list the labels",
)


@define_command("label", examples=_EXAMPLES)
@click.argument(
    "arguments",
    metavar="[ID]... [VALUE]...",
    type=option_types.PATH,
    nargs=-1,
    help="Files or directories, followed by values such as gold, pin or keep.",
)
@click.option("--type", metavar="TYPE", help="Set the type, such as contract or manual. Similar documents follow.")
@click.option("--category", type=Choice(*options.VALUES_BY_SLOT["category"]), help="Set the category.")
@click.option("--visibility", type=Choice(*options.VALUES_BY_SLOT["visibility"]), help="Set the visibility.")
@click.option("--action", type=Choice(*options.VALUES_BY_SLOT["action"]), help="Set the action.")
@click.option("--copies", metavar="N", help="Set the minimum number of vault copies.")
@click.option("--reason", help="The reason, for 'ebbtide explain' and the list of labels.")
@click.option("--clear", is_flag=True, help="Remove the labels.")
def run_label(
    invocation: Invocation, arguments: Sequence[str], reason: str | None, clear: bool, **slot_options: str | None
) -> None:
    """Override the rules' decision for documents until you clear the label. Without values, list the labels."""
    from ebbtide.engine.formatting import format_count
    from ebbtide.engine.service.planning.labels import set_labels

    ids, value_by_slot = _parse_ids_and_values(arguments, slot_options)
    is_update = bool(value_by_slot or clear)
    if (is_update and not ids) or (value_by_slot and clear):
        raise click.UsageError("name the documents, followed by either their labels or --clear")
    app_context, space_name = invocation.open_space(*ids)
    if is_update:
        labels = set_labels(app_context, space_name, ids, value_by_slot or None, reason)
        verb = "Cleared the labels of" if clear else "Labelled"
        invocation.terminal.print_result(labels, [f"{verb} {format_count(len(labels), 'document')}."])
    else:
        _reject_misspelled_value(app_context, space_name, ids)
        _print_labels(invocation, app_context, space_name, ids)


def _parse_ids_and_values(
    arguments: Sequence[str], slot_options: dict[str, str | None]
) -> tuple[list[str], dict[str, str]]:
    """Return the ids, and the value of each slot that an option or a trailing argument such as `gold` sets."""
    from ebbtide.adapters.setup_prompts import parse_copy_count

    ids = list(arguments)
    value_by_slot = {slot: value for slot, value in slot_options.items() if value}
    while len(ids) > 1 and ids[-1].lower() in _SLOT_BY_VALUE:
        value = ids.pop().lower()
        slot = _SLOT_BY_VALUE[value]
        existing_value = value_by_slot.setdefault(slot, value)
        if existing_value != value:
            raise click.UsageError(f"a document has one {slot}, not both {value} and {existing_value}")
    if "copies" in value_by_slot:
        try:
            value_by_slot["copies"] = str(parse_copy_count(value_by_slot["copies"]))
        except ValueError as error:
            raise click.UsageError(f"--copies: {error}") from None
    return ids, value_by_slot


def _reject_misspelled_value(app_context: AppContext, space_name: str, ids: list[str]) -> None:
    """Raise `BadInput` if the last of several `ids` is a plain word that identifies no document."""
    from ebbtide.engine.errors import BadInput, format_unknown_name
    from ebbtide.engine.service.planning.labels import is_existing_id_or_path

    if len(ids) > 1 and ids[-1].isalpha() and not is_existing_id_or_path(app_context, space_name, ids[-1]):
        raise BadInput(format_unknown_name("label", ids[-1], _SLOT_BY_VALUE))


def _print_labels(invocation: Invocation, app_context: AppContext, space_name: str, ids: list[str]) -> None:
    from ebbtide.adapters.cli.output.dates import truncate_to_date
    from ebbtide.engine.service.planning.labels import list_labels

    labels = list_labels(app_context, space_name, ids)
    table = [
        (
            ", ".join(f"{slot} {value}" for slot, value in label.slots.items()),
            truncate_to_date(label.time or ""),
            abbreviate_path(label.id),
            label.reason,
        )
        for label in labels
    ]
    lines = format_table(table, "<<<<", indent="") or ["There are no labels. To add one: ebbtide label FILE gold"]
    invocation.terminal.print_result(labels, lines)


command = run_label
