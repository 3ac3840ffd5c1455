"""The top-level command, which imports only the module of the selected command."""

import keyword
from importlib import import_module
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli.command_classes import PROGRAM_NAME, Command, Group
from ebbtide.adapters.cli.command_table import SUMMARIES_BY_SECTION, SUMMARY_BY_COMMAND

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class _RootGroup(Group):
    """Takes the names and summaries of its commands from `command_table`."""

    def list_commands(self, context: click.Context) -> list[str]:
        return list(SUMMARY_BY_COMMAND)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in SUMMARY_BY_COMMAND:
            return None
        module_name = f"{name}_" if keyword.iskeyword(name) else name
        command: click.Command = import_module(f"ebbtide.adapters.cli.commands.{module_name}").command
        return command

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, SUMMARY_BY_COMMAND))
        for heading, summary_by_name in SUMMARIES_BY_SECTION.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(name_width), summary) for name, summary in summary_by_name.items()])

    def shell_complete(self, context: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        command_items = [
            CompletionItem(name, help=summary)
            for name, summary in SUMMARY_BY_COMMAND.items()
            if name.startswith(incomplete)
        ]
        return command_items + Command.shell_complete(self, context, incomplete)


root_group = _RootGroup(
    PROGRAM_NAME,
    help=(
        "Ebbtide estimates which of your files you will use again and which are worth preserving. It proposes what to "
        "archive, copy or move to the Trash, explains each proposal, and can undo every move."
    ),
    examples=[
        "demo # try it on sample files",
        "plan ~/Documents # see what it proposes; changes no file",
        "apply # approve and execute the proposals",
        "undo # reverse the last run",
        "plan --help # the options of a command",
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
click.version_option(package_name="ebbtide", message="%(prog)s %(version)s")(root_group)
