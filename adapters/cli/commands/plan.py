"""The command `plan`."""

from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_EXAMPLES = (
    "plan ~/Documents # add the directory as a source, and summarise the proposals",
    "plan --action archive # list the documents that would be archived",
    "plan --steps # list every step that 'ebbtide apply' would execute",
    "plan --free 50GB # propose only what is needed to free 50 GB",
)


@define_command("plan", examples=_EXAMPLES)
@click.argument(
    "directory",
    type=option_types.DIRECTORY,
    required=False,
    help="Limit the plan to this directory. It is added as a source unless one covers it.",
)
@click.option("--all", "plan_all", is_flag=True, help="Plan every space, in parallel.")
@click.option(
    "--free",
    "goal",
    type=option_types.SIZE_OR_PERCENTAGE,
    help="Propose only the least risky moves that free this size, or this percentage of the planned documents.",
)
@click.option("--steps", "list_steps", is_flag=True, help="List every step that 'ebbtide apply' would execute.")
@options.add_listing_options
@options.add_override_options
@options.add_time_option
def run_plan(invocation: Invocation, plan_all: bool, **plan_arguments: Any) -> int:
    """Scan the sources, assess each document, and store the proposed steps for 'ebbtide apply'.

    No file is changed. The options that list documents change what is shown, not what is stored.
    """
    from ebbtide.adapters.cli import plan_runner

    if not plan_all:
        return plan_runner.plan_space(invocation, **plan_arguments)
    if invocation.space_option or any(plan_arguments.values()):
        raise click.UsageError("--all plans every space with its own settings, so it takes no option but --json")
    return plan_runner.plan_every_space(invocation)


command = run_plan
