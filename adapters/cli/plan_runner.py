"""Creates and prints plans, for the commands `plan` and `demo`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from ebbtide.adapters.advice import format_space_option
from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS
from ebbtide.adapters.cli.invocation import Invocation, resolve_real_path
from ebbtide.adapters.cli.output.plan_format import ListingOptions, print_plan, print_plan_messages
from ebbtide.adapters.cli.output.step_format import format_step_list
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.cli.plan_options import load_plan_options
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.serializers import serialize_planned_step
from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.progress import Progress
from ebbtide.engine.service.planning import planner
from ebbtide.engine.service.planning.limits import SpaceGoal
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions

if TYPE_CHECKING:
    from ebbtide.engine.service.planning.batch import SpacePlanSummary


@dataclass(frozen=True)
class PlanRequest:
    """What to plan and how to print it. `as_of_time` is in seconds since the epoch, and None means now."""

    space_name: str
    directory: str | None
    overrides: PlanOptions = field(default_factory=PlanOptions)
    as_of_time: float | None = None
    goal: SpaceGoal | None = None
    listing: ListingOptions = field(default_factory=ListingOptions)
    list_steps: bool = False
    show_notices: bool = True


def plan_space(
    invocation: Invocation,
    *,
    directory: str | None,
    goal: tuple[float, bool] | None,
    as_of_time: float | None,
    list_steps: bool,
    scenario: str | None,
    strategy: str | None,
    model: str | None,
    rule_sets: Sequence[str],
    **listing_options: Any,
) -> int:
    """Run `plan` for one space with the values of its options, and return the exit status."""
    listing = ListingOptions(**listing_options)
    if list_steps and (listing.is_list_requested or as_of_time is not None):
        raise click.UsageError("--steps cannot be combined with --at or with the options that list documents")
    directory = directory and resolve_real_path(directory)
    app_context, space_name = invocation.open_space(directory)
    overrides = load_plan_options(scenario, strategy, model, rule_sets)
    request = PlanRequest(
        space_name, directory, overrides, as_of_time, SpaceGoal(*goal) if goal else None, listing, list_steps
    )
    return create_and_print_plan(app_context, invocation.terminal, request)


def create_and_print_plan(app_context: AppContext, terminal: Terminal, request: PlanRequest) -> int:
    """Create the plan for `request` and print it. Return the exit status, which is 1 if a source failed."""
    plan = planner.create_plan(
        app_context, request.space_name, request.directory, request.overrides, request.as_of_time, request.goal
    )
    if not request.show_notices:
        plan.notices.clear()
    if request.list_steps and plan.build_steps:
        steps = plan.build_steps(include_moves=True)
        terminal.print_result(map(serialize_planned_step, steps), format_step_list(steps) or ["The plan has no steps."])
        print_plan_messages(plan, terminal)
    else:
        settings = require_settings(plan.assessment)
        subject = abbreviate_path(request.directory) if request.directory else f"Space {request.space_name}"
        time_suffix = "" if request.as_of_time is None else f", as of {format_timestamp(request.as_of_time)}"
        heading = f"{subject} ({settings.scenario}, {settings.strategy}{time_suffix})"
        print_plan(plan, request.listing, terminal, heading, _format_footer(request, is_empty=not len(plan.rows)))
    return FAILURE if plan.failures else SUCCESS


def _format_footer(request: PlanRequest, *, is_empty: bool) -> str:
    if is_empty and not request.directory:
        return "Name a directory, as in 'ebbtide plan ~/Documents', or try 'ebbtide demo'."
    if request.as_of_time is not None:
        return "This is a simulation, so the plan was not stored."
    return (
        "No file was changed. Add --steps to list every step, or run 'ebbtide explain PATH' for the reasons and "
        f"'ebbtide apply{format_space_option(request.space_name)}' to proceed."
    )


def plan_every_space(invocation: Invocation) -> int:
    """Run `plan --all`, and return the exit status."""
    summaries = _plan_spaces_in_parallel(invocation.create_app_context())
    invocation.terminal.print_result(summaries, _format_space_summaries(summaries))
    problems = [f"{summary.space}: {problem}" for summary in summaries for problem in summary.problems]
    invocation.terminal.print_message(*problems)
    return FAILURE if problems else SUCCESS


def _plan_spaces_in_parallel(app_context: AppContext) -> list[SpacePlanSummary]:
    """Plan every space, and return the summaries in the order of the configuration."""
    # Imported late, so that the plan of a single space does not load the executors.
    from ebbtide.adapters import cluster, process_pool
    from ebbtide.engine.service.planning.batch import plan_all_spaces

    summary_by_space = {}
    with cluster.open_executor_pool(app_context, process_pool.create_process_pool) as pool:
        for summary in plan_all_spaces(app_context, pool.executor):
            summary_by_space[summary.space] = summary
            space_count = len(app_context.config_file.space_configs)
            app_context.on_progress(Progress("Planning spaces", len(summary_by_space), space_count))
    return [summary_by_space[space_name] for space_name in app_context.config_file.space_configs]


def _format_space_summaries(summaries: Sequence[SpacePlanSummary]) -> list[str]:
    count_names = list(dict.fromkeys(name for summary in summaries for name in summary.counts))
    table = [("space", "documents", *count_names)]
    for summary in summaries:
        count_cells = [f"{summary.counts.get(name, 0):,}" for name in count_names]
        table.append((summary.space, f"{summary.documents:,}", *count_cells))
    return format_table(table, "<>" + ">" * len(count_names), indent="", has_header=True)
