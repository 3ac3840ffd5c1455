"""Asks for the ratings of `rate`, exports them, and formats the scores of the models."""

import csv
from collections.abc import Iterator

from ebbtide.adapters.cli.output import overwrite_guard
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_count, format_percent
from ebbtide.engine.service.evaluation.rating_rounds import (
    RATING_SCALE,
    MethodScore,
    RatingCollector,
    export_anonymous_ratings,
)
from ebbtide.engine.service.runtime.app_context import AppContext

_RATING_BY_ANSWER = {answer: rating for rating, label in enumerate(RATING_SCALE, 1) for answer in (str(rating), label)}


def export_ratings(app_context: AppContext, space_name: str, output_path: str, terminal: Terminal) -> None:
    overwrite_guard.validate_output_path(output_path, "a list of ratings")
    records = export_anonymous_ratings(app_context, space_name)
    if not records:
        raise OperationRejectedError(f"space '{space_name}' has no ratings yet; run 'ebbtide rate' to add some")
    column_names = list(dict.fromkeys(key for record in records for key in record))
    with open(output_path, "x", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, column_names)
        writer.writeheader()
        writer.writerows(records)
    message = f"Wrote {format_count(len(records), 'rating')} to {abbreviate_path(output_path)}, without names or dates."
    terminal.print_result([{"file": output_path, "ratings": len(records)}], [message])


def collect_ratings(collector: RatingCollector, round_count: int, terminal: Terminal) -> None:
    scale_text = ", ".join(f"{rating} {label}" for rating, label in enumerate(RATING_SCALE, 1))
    terminal.print_message(
        f"{scale_text}.", "Enter skips a week that you do not remember, and q quits. Ratings change no decision."
    )
    for _ in range(round_count):
        should_continue = _prompt_for_round(collector, terminal)
        if not should_continue:
            break


def _prompt_for_round(collector: RatingCollector, terminal: Terminal) -> bool:
    """Ask for the ratings of one round, and save them if it is completed. Return False if the user quits."""
    rating_round = collector.sample_round()
    terminal.print_message("", f"Think of {rating_round.week_description}. What would you have done with these?")
    ratings = []
    for document_id, name in zip(rating_round.ids, rating_round.names, strict=True):
        path = abbreviate_path(document_id)
        title = path if document_id.endswith(name) else f"{name} ({path})"
        while (answer := terminal.prompt_user(f"  {title} [1-5]").lower()) not in ("", "q", *_RATING_BY_ANSWER):
            terminal.print_message(f"Answer with 1 to 5, or {', '.join(RATING_SCALE)}.")
        if answer not in _RATING_BY_ANSWER:
            return answer != "q"
        ratings.append(_RATING_BY_ANSWER[answer])
    collector.save_ratings(rating_round, ratings)
    return True


def format_scores(scores: list[MethodScore]) -> Iterator[str]:
    if not scores:
        yield "No model can be scored yet: that needs a round in which two ratings differ."
        return
    yield f"How often each model orders two documents as you did, in {format_count(scores[0].rounds, 'round')}:"
    table = [(str(score.method), format_percent(score.agreement), f"NDCG {score.ndcg:.2f}") for score in scores]
    yield from format_table(table, "<><")
