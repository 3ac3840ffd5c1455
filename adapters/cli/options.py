"""The options that several commands share. Loading this module must not import the engine.

Each `add_*` function is a decorator for a handler.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import Handler
from ebbtide.adapters.cli.option_types import Choice, SuggestedName

type Decorator = Callable[[Handler], Handler]

# The engine defines these values too. They are repeated here because it is slow to import, and tests compare them.
SCENARIO_NAMES = ("desktop", "professional", "photos", "publishing", "social")
STRATEGY_NAMES = ("conservative", "balanced", "focused")
VALUES_BY_SLOT = {
    "category": ("gold", "silver", "bronze"),
    "visibility": ("pin", "show", "fade-in", "fade-out", "hide"),
    "action": ("keep", "condense", "archive", "trash"),
}

SCENARIO = SuggestedName(SCENARIO_NAMES)
STRATEGY = SuggestedName(STRATEGY_NAMES)
SCENARIO_HELP = f"The kind of collection: {', '.join(SCENARIO_NAMES)}, or a scenario file."
STRATEGY_HELP = f"How readily files are archived: {', '.join(STRATEGY_NAMES)}."
RULE_SET_HELP = "A file, the name of a deployed or shipped rule set, or a revision such as NAME@3."
_MAX_REPLAY_DATE_COUNT = 500


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds the parameters of `decorators` in their order."""
    return lambda handler: reduce(lambda decorated, decorator: decorator(decorated), reversed(decorators), handler)


# `plan_options.load_plan_options` takes the values.
add_override_options = combine_options(
    click.option("--scenario", type=SCENARIO, help="Use this scenario for this command only."),
    click.option("--strategy", type=STRATEGY, help="Use this strategy for this command only."),
    click.option(
        "--model", metavar="NAME", help="Use this buoyancy model, such as forecast, habit, exponential or weibull."
    ),
    click.option(
        "--rules",
        "rule_sets",
        type=option_types.FILE,
        multiple=True,
        help="Use this rule set instead of the scenario's rule sets. Repeatable.",
    ),
)

add_time_option = click.option(
    "--at",
    "as_of_time",
    type=option_types.TIMESTAMP,
    help="Simulate a past or future time. Later events are ignored, and nothing is stored.",
)

# `plan_format.ListingOptions` takes the values.
add_listing_options = combine_options(
    click.option("--list", "list_all", is_flag=True, help="List the documents, largest first, instead of a summary."),
    click.option("--category", type=Choice(*VALUES_BY_SLOT["category"]), help="List the documents of a category."),
    click.option("--visibility", type=Choice(*VALUES_BY_SLOT["visibility"]), help="List those with a visibility."),
    click.option("--action", type=Choice(*VALUES_BY_SLOT["action"], "preserve"), help="List those with an action."),
    click.option("--rule", metavar="NAME", help="List those for which this rule fired."),
    click.option("--type", "type_", metavar="TYPE", help="List those of a type, such as contract or installer."),
    click.option("--limit", type=option_types.POSITIVE_INTEGER, help="List only the N largest."),
)


def add_selection_options(default_top: str, methods: tuple[str, ...]) -> Decorator:
    """Add `--top` and `--method`, which select photos or posts. The first of `methods` is the default."""
    return combine_options(
        click.option(
            "--top",
            type=option_types.POSITIVE_PORTION,
            default=default_top,
            show_default=True,
            help="How many to select.",
        ),
        click.option(
            "--method",
            metavar="NAME",
            type=Choice(*methods),
            default=methods[0],
            show_default=True,
            help=f"The selection method: {', '.join(methods)}.",
        ),
    )


def add_replay_options(default_window: str) -> Decorator:
    """Add the parameters that `backtest` and `models compare` share."""
    return combine_options(
        click.argument(
            "directory",
            type=option_types.DIRECTORY,
            required=False,
            help="Replay only this directory. It is not added as a source.",
        ),
        click.option(
            "--dates",
            "date_count",
            type=option_types.create_integer_type(maximum=_MAX_REPLAY_DATE_COUNT),
            default=20,
            show_default=True,
            help="The number of past dates to replay.",
        ),
        click.option(
            "--window",
            "window_seconds",
            type=option_types.DURATION,
            default=default_window,
            show_default=True,
            help="How long after each date a use is counted.",
        ),
        click.option("--chart", "chart_path", metavar="FILE.svg", type=option_types.FILE, help="Write a chart."),
    )


def split_optional_and_required(arguments: Sequence[str]) -> tuple[str | None, str]:
    """Split the arguments `[FIRST] SECOND`, which click cannot declare separately."""
    match arguments:
        case [second]:
            return None, second
        case [first, second]:
            return first, second
    raise click.UsageError(f"expected one or two arguments, not {len(arguments)}")
