"""The command group `models`."""

from typing import TYPE_CHECKING

from ebbtide.adapters.cli import options
from ebbtide.adapters.cli.command_classes import Group

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_EXAMPLES = ("models compare", "models compare ~/notes --window 90d")

command = Group("models", help="Evaluate the models that compute buoyancy.", examples=_EXAMPLES)


@command.command("compare", examples=_EXAMPLES)
@options.add_replay_options(default_window="30d")
def run_models_compare(
    invocation: Invocation, directory: str | None, date_count: int, window_seconds: float, chart_path: str | None
) -> None:
    """Measure how well each buoyancy model predicted the recorded use of documents."""
    from ebbtide.adapters.cli.invocation import resolve_real_path
    from ebbtide.adapters.cli.output import chart_file, model_format
    from ebbtide.engine.service.evaluation.backtest import compare_models

    chart_file.validate_chart_path(chart_path)
    directory = directory and resolve_real_path(directory)
    app_context, space_name = invocation.open_space(directory)
    evaluation = compare_models(app_context, space_name, directory, date_count, window_seconds)
    methods = model_format.rank_methods(evaluation)
    invocation.terminal.print_result(
        (model_format.serialize_method(evaluation, method) for method in methods),
        model_format.format_comparison(evaluation, methods, window_seconds),
    )
    if chart_path:
        chart_file.write_chart(chart_path, model_format.render_chart_svg(evaluation, methods), invocation.terminal)
