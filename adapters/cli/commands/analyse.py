"""The command `analyse`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_EXAMPLES = (
    "analyse # finish everything that is pending",
    "analyse ~/Documents --skip photos",
    "analyse --retry # also read the files that have failed before",
)


@define_command("analyse", examples=_EXAMPLES)
@click.argument(
    "directory",
    type=option_types.DIRECTORY,
    required=False,
    help="Limit the analysis to this directory. It is added as a source unless one covers it.",
)
@click.option(
    "--skip",
    "skipped_stages",
    type=option_types.Choice("ocr", "photos"),
    multiple=True,
    help="Leave this slow stage for later.",
)
@click.option("--retry", "should_retry", is_flag=True, help="Read the files again whose extraction has failed.")
def run_analyse(
    invocation: Invocation, directory: str | None, skipped_stages: Sequence[str], should_retry: bool
) -> int:
    """Read the text of all pending documents, run OCR on scans, and analyse photos, using all cores.

    No file is changed, and other commands can run meanwhile. After an interruption, run it again to resume.
    """
    from ebbtide.adapters.cli.analysis_runner import analyse_and_print

    return analyse_and_print(invocation, directory, skipped_stages, should_retry=should_retry)


command = run_analyse
