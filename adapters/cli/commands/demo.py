"""The command `demo`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.cli.option_types import Choice
from ebbtide.adapters.display_text import abbreviate_path

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation


@define_command(
    "demo", examples=("demo", "demo --scenario professional"), space_help="The space for the sample. Default: 'demo'."
)
@click.argument(
    "directory",
    type=option_types.DIRECTORY,
    required=False,
    help="A new or empty directory for the sample. Default: ~/Ebbtide/Demo.",
)
@click.option(
    "--scenario",
    type=Choice("desktop", "professional"),
    default="desktop",
    show_default=True,
    help="The sample to create.",
)
def run_demo(invocation: Invocation, directory: str | None, scenario: str) -> int:
    """Create a directory of sample files, add it to a separate space, and plan it. Your own files are not read."""
    from ebbtide.adapters.cli.plan_runner import PlanRequest, create_and_print_plan
    from ebbtide.adapters.demo_sample import set_up_sample

    space_name, sample_directory = set_up_sample(scenario, directory, invocation.space_option)
    invocation.terminal.print_note(f"The sample is in {abbreviate_path(sample_directory)}, in space {space_name}.", "")
    # The notices would only say that the sample files have no real content.
    request = PlanRequest(space_name, sample_directory, show_notices=False)
    return create_and_print_plan(invocation.create_app_context(), invocation.terminal, request)


command = run_demo
