"""The command `backtest`."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.cli import option_types, options
from ebbtide.adapters.cli.command_classes import define_command
from ebbtide.adapters.display_text import abbreviate_path

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_MAX_DISPLAYED_REGRETS = 10
_MAX_BUDGET_FRACTION = 0.9999  # A budget of 1 or more is a count of documents, so 100% must stay below 1.


@define_command("backtest", examples=("backtest ~/notes", "backtest --budget 2% --window 1y --chart result.svg"))
@options.add_replay_options(default_window="90d")
@click.option(
    "--budget",
    type=option_types.PORTION,
    default="5%",
    show_default=True,
    help="How many of the moved documents you would accept needing again.",
)
@click.option("--list", "list_all", is_flag=True, help="List every moved document that was used again.")
@options.add_override_options
def run_backtest(
    invocation: Invocation,
    directory: str | None,
    date_count: int,
    window_seconds: float,
    chart_path: str | None,
    budget: float,
    list_all: bool,
    **overrides: Any,
) -> None:
    """Replay the rules at past dates, and count the documents that they would have moved and that were used again."""
    from ebbtide.adapters.advice import format_space_option
    from ebbtide.adapters.cli.invocation import resolve_real_path
    from ebbtide.adapters.cli.output import backtest_format, chart_file
    from ebbtide.adapters.cli.plan_options import load_plan_options
    from ebbtide.engine.service.evaluation.backtest import backtest_strategies

    chart_file.validate_chart_path(chart_path)
    directory = directory and resolve_real_path(directory)
    if not isinstance(budget, int):
        budget = min(budget, _MAX_BUDGET_FRACTION)
    app_context, space_name = invocation.open_space(directory)
    plan_options = load_plan_options(**overrides)
    backtest = backtest_strategies(app_context, space_name, directory, plan_options, date_count, window_seconds)

    subject = abbreviate_path(directory) if directory else f"space {space_name}"
    scenario_option = f" --scenario {shlex.quote(overrides['scenario'])}" if overrides["scenario"] else ""
    lines = [
        *backtest_format.format_backtest(backtest, subject, None if list_all else _MAX_DISPLAYED_REGRETS),
        "",
        *backtest_format.format_recommendation(backtest, budget, scenario_option + format_space_option(space_name)),
        *backtest_format.format_limitations(backtest),
    ]
    records = (
        backtest_format.serialize_policy_result(backtest, policy) | {"within_budget": policy.is_within_budget(budget)}
        for policy in backtest.policy_results
    )
    invocation.terminal.print_result(records, lines)
    if chart_path:
        chart_file.write_chart(chart_path, backtest_format.render_chart_svg(backtest), invocation.terminal)


command = run_backtest
