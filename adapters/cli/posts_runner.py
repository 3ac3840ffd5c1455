"""Summarises, rates and evaluates posts for the command group `posts`."""

import os
import time
from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from ebbtide.adapters.advice import format_space_option
from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS
from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.output import overwrite_guard
from ebbtide.adapters.cli.output.dates import truncate_to_date
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.photos.discovery import fraction_to_count
from ebbtide.adapters.posts import evaluation, html_report, ratings, summary
from ebbtide.adapters.posts.summary import PostCard
from ebbtide.adapters.posts.value_source import RATING_SCALE_LABELS, PostRanking
from ebbtide.adapters.sources.posts.source import PostsSource
from ebbtide.adapters.sources.sync_state import get_skipped_records
from ebbtide.engine.errors import BadInput, OperationRejectedError
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.execution.executor import open_read_session
from ebbtide.engine.service.ingest.scan import create_scan_context, scan_sources
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.space import Space

_JSON_KEYS = ("id", "likes", "comments", "shares", "time", "type", "text", "url", "audience", "score", "rating")
_RATING_ANSWERS = ("0", "1", "2", "3", "4")


class _LoadedPosts(NamedTuple):
    ranking: PostRanking
    has_source_failures: bool


def _load_posts(invocation: Invocation, archive_path: str | None = None) -> _LoadedPosts:
    """Rank the posts in `archive_path`, or else those in the sources of the space. Nothing is stored.

    Raises:
        BadInput: `archive_path` does not exist or has no posts.
        OperationRejectedError: The space has no posts.
    """
    terminal = invocation.terminal
    app_context, space_name = invocation.open_space()
    now = time.time()
    if archive_path:
        scan_context = _scan_archive(app_context, space_name, archive_path, now)
    else:
        space = open_read_session(app_context, space_name).space
        scan_context = scan_sources(app_context, space_name, space, now, will_be_stored=False)
    ranking = PostRanking(Facts(scan_context.space, now))
    if not ranking.timeline.post_count:
        failure_text = "; ".join(scan_context.failures)
        if archive_path:
            raise BadInput(failure_text or f"{archive_path} contains no posts")
        add_command = f"ebbtide sources add posts ARCHIVE{format_space_option(space_name)}"
        raise OperationRejectedError(failure_text or f"space '{space_name}' has no posts; run '{add_command}'")
    terminal.print_message(*scan_context.failures)
    if skipped_records := get_skipped_records(scan_context.space, "posts"):
        terminal.print_message(skipped_records.format_notice())
    return _LoadedPosts(ranking, has_source_failures=bool(scan_context.failures))


def _scan_archive(app_context: AppContext, space_name: str, archive_path: str, now: float) -> ScanContext:
    """Read `archive_path` into an empty, temporary space."""
    if not os.path.exists(archive_path):
        raise BadInput(f"{archive_path}: no such file or directory")
    scan_context = create_scan_context(
        app_context, space_name, Space(), now, will_be_stored=False, extra_directories=[]
    )
    PostsSource("posts", scan_context, [os.path.realpath(archive_path)]).update_space()
    return scan_context


def print_summary(
    invocation: Invocation,
    *,
    archive_path: str | None,
    top: float,
    method: str,
    html_path: str | None,
    shuffle: bool,
    seed: int | None,
) -> int:
    """Run `posts summary` with the values of its options, and return the exit status."""
    terminal = invocation.terminal
    overwrite_guard.validate_output_path(html_path, "an Ebbtide summary", html_report.HTML_SIGNATURE.encode())
    ranking, has_source_failures = _load_posts(invocation, archive_path)
    post_count = ranking.timeline.post_count
    summary_size = top if isinstance(top, int) else fraction_to_count(post_count, top)
    post_indices, notices = summary.select_summary_posts(ranking, method, summary_size, shuffle, seed)
    cards = summary.build_post_cards(ranking, post_indices)
    if html_path:
        title = summary.SUMMARY_METHOD_TITLES[method]
        overwrite_guard.write_text_file(html_path, html_report.render_summary_html(title, cards))
        page_hint = f"Wrote the page to {abbreviate_path(html_path)}."
    else:
        page_hint = "For a page with the pictures, add --html FILE."
    terminal.print_result(map(_serialize_card, cards), _format_cards(cards))
    terminal.print_message(*notices)
    terminal.print_note(f"Selected {len(cards):,} of {format_count(post_count, 'post')}. {page_hint}")
    return FAILURE if has_source_failures else SUCCESS


def _serialize_card(card: PostCard) -> dict[str, object]:
    fields = asdict(card)
    return {key: fields[key] for key in _JSON_KEYS}


def _format_cards(cards: list[PostCard]) -> list[str]:
    table = [
        (
            truncate_to_date(card.time),
            "" if card.likes is None else format_count(card.likes, "like"),
            card.type,
            card.name,
        )
        for card in cards
    ]
    return format_table(table, "<><<", indent="")


def rate_posts(invocation: Invocation, ratings_path: str | None, export_path: str | None, post_count: int) -> None:
    """Save ratings from a CSV file or the prompt and retrain the ranking, or export a CSV file to fill in."""
    terminal = invocation.terminal
    overwrite_guard.validate_output_path(export_path, "a list of ratings")
    ranking = _load_posts(invocation).ranking
    if export_path:
        _export_rating_template(ranking, post_count, export_path, terminal)
        return
    if ratings_path:
        rating_by_post = dict(ratings.read_ratings_csv(ratings_path, ranking))
        if not rating_by_post:
            raise BadInput(f"{ratings_path} contains no rating")
    else:
        rating_by_post = _prompt_for_ratings(ranking, post_count, terminal)
    if rating_by_post:
        message = ratings.save_ratings_and_retrain(*invocation.open_space(), rating_by_post)
    else:
        message = "Nothing was rated."
    terminal.print_result([{"ratings": len(rating_by_post)}], [message])


def _sample_unrated_cards(ranking: PostRanking, post_count: int) -> list[PostCard]:
    return summary.build_post_cards(ranking, ratings.sample_unrated_posts(ranking, post_count))


def _export_rating_template(ranking: PostRanking, post_count: int, output_path: str, terminal: Terminal) -> None:
    cards = _sample_unrated_cards(ranking, post_count)
    ratings.write_ratings_csv(output_path, cards)
    message = f"Fill in {abbreviate_path(output_path)} with ratings from 0 to 4, and give it to 'ebbtide posts rate'."
    terminal.print_result([{"file": output_path, "posts": len(cards)}], [message])


def _prompt_for_ratings(ranking: PostRanking, post_count: int, terminal: Terminal) -> dict[int, int]:
    """Ask for ratings of up to `post_count` unrated posts, and return them by post key."""
    terminal.print_message(
        f"Is it worth keeping? From 0, {RATING_SCALE_LABELS[0]}, to 4, {RATING_SCALE_LABELS[-1]}. "
        "Enter skips, and q quits."
    )
    rating_by_post = {}
    with suppress(KeyboardInterrupt):  # The ratings that were entered before the interrupt are kept.
        for card in _sample_unrated_cards(ranking, post_count):
            heading = " · ".join([html_report.format_post_date(card), card.type, *card.footer_items])
            text = card.text or card.name
            terminal.print_message("", heading, *text.split("\n"))
            while (answer := terminal.prompt_user("[0-4]").lower()) not in ("", "q", *_RATING_ANSWERS):
                terminal.print_message("Answer with 0 to 4.")
            if answer == "q":
                break
            if answer:
                rating_by_post[card.post_key] = int(answer)
    return rating_by_post


def evaluate_rankings(invocation: Invocation, svmlight_paths: list[str], feature_count: int) -> None:
    """Compare the rankings on `svmlight_paths`, or else on the ratings of the space."""
    terminal = invocation.terminal
    if svmlight_paths:
        examples, file_indices = evaluation.read_svmlight(svmlight_paths)
        held_out_flags = file_indices if len(svmlight_paths) > 1 else None
        result = evaluation.cross_validate_rankings(
            examples, feature_count, terminal.print_progress, held_out_flags=held_out_flags
        )
    else:
        ranking = _load_posts(invocation).ranking
        result = ratings.evaluate_ratings(ranking, feature_count, terminal.print_progress)
    metric_names = [f"ndcg@{cutoff}" for cutoff in evaluation.NDCG_CUTOFFS]
    records = []
    table = [("", *map(str.upper, metric_names))]
    for ranking_name, scores in result.ndcg_by_ranking.items():
        records.append({"ranking": ranking_name, **dict(zip(metric_names, scores, strict=True))})
        table.append((ranking_name, *(f"{score:.3f}" for score in scores)))
    lines = [*format_table(table, "<>>>>", indent="", has_header=True), f"{result.split_description.capitalize()}."]
    terminal.print_result(records, lines)
