"""The command `rate`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import define_command

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation


@define_command("rate", examples=("rate --rounds 3", "rate --scores"))
@click.option(
    "--rounds",
    "round_count",
    type=option_types.POSITIVE_INTEGER,
    default=5,
    show_default=True,
    help="The number of rounds, each with five documents.",
)
@click.option("--scores", "show_only_scores", is_flag=True, help="Show the scores without asking for ratings.")
@click.option(
    "--export",
    "export_path",
    metavar="FILE.csv",
    type=option_types.FILE,
    help="Write the stored ratings, without names or dates.",
)
def run_rate(invocation: Invocation, round_count: int, show_only_scores: bool, export_path: str | None) -> None:
    """Rate how relevant documents were in past weeks, and see which buoyancy model agrees with you most."""
    from ebbtide.adapters.cli import rating_dialog
    from ebbtide.engine.service.evaluation.rating_rounds import RatingCollector, compute_method_scores

    app_context, space_name = invocation.open_space()
    terminal = invocation.terminal
    if export_path:
        rating_dialog.export_ratings(app_context, space_name, export_path, terminal)
        return
    if not show_only_scores:
        rating_dialog.collect_ratings(RatingCollector(app_context, space_name), round_count, terminal)
    scores = compute_method_scores(app_context, space_name)
    records = ({**score.method._asdict(), **score._asdict(), "method": str(score.method)} for score in scores)
    terminal.print_result(records, rating_dialog.format_scores(scores))


command = run_rate
