"""The command `init`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_EXAMPLES = (
    "init # answer the questions",
    "init --yes --folder ~/Documents --archive /mnt/usb/Archive",
    "init --yes --recall-budget 2% --recall-window 90d",
    "init --yes --archive-after 2y --keep Taxes --trash no --sources mail,recent",
)


def _add_answer_option(name: str, help_text: str, **attributes: Any) -> options.Decorator:
    return click.option(name, multiple=True, help=help_text, **attributes)


@define_command("init", examples=_EXAMPLES)
@_add_answer_option("--folder", "A directory to manage. Repeatable.", type=option_types.DIRECTORY)
@_add_answer_option("--scenario", options.SCENARIO_HELP.replace(", or a scenario file", ""), type=options.SCENARIO)
@_add_answer_option("--strategy", options.STRATEGY_HELP, type=options.STRATEGY)
@_add_answer_option("--archive-after", "Archive files unused for this long, such as 2y, or never.", metavar="PERIOD")
@_add_answer_option("--recall-budget", "The share of archived files that you accept needing again.", metavar="SHARE")
@_add_answer_option("--recall-window", "The period in which a recall counts, such as 90d.", metavar="PERIOD")
@_add_answer_option("--keep", "Never move this directory, or paths with this word.", type=option_types.PATH)
@_add_answer_option("--people", "Never trash the mail and files of these people.", metavar="NAMES")
@_add_answer_option("--trash", "Whether clutter may be proposed for the Trash.", metavar="YES|NO")
@_add_answer_option("--copies", "The number of vault copies of each gold document.", metavar="N")
@_add_answer_option("--sources", "The detected sources to read: all, or kinds such as mail,recent.", metavar="KINDS")
@click.option("--archive", type=option_types.DIRECTORY, help="The directory to which unused files are moved.")
@click.option(
    "--vault",
    "vaults",
    type=option_types.DIRECTORY,
    multiple=True,
    help="A directory or URL for verified copies of valuable documents. Repeatable.",
)
@click.option("-y", "--yes", is_flag=True, help="Ask no questions.")
def run_init(
    invocation: Invocation,
    sources: Sequence[str],
    archive: str | None,
    vaults: Sequence[str],
    yes: bool,
    **raw_answers: Sequence[str],
) -> None:
    """Set up a space by answering a few questions. Each option answers one; unanswered settings do not change."""
    from ebbtide.adapters.cli.setup_dialog import SetupOptions, run_setup

    setup_options = SetupOptions(raw_answers, sources, archive, vaults, is_prompt_disabled=yes)
    run_setup(*invocation.open_space(), invocation.terminal, setup_options)


command = run_init
