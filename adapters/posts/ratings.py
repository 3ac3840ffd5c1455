"""Samples posts for rating, imports and exports ratings as CSV, and trains the ranking on them."""

import csv
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.posts.evaluation import RankingEvaluation, cross_validate_rankings
from ebbtide.adapters.posts.features import ENGAGEMENT_FIELDS, Timeline
from ebbtide.adapters.posts.rank_svm import MISSING_EXTRA_MESSAGE, RankingExamples, is_sklearn_installed, train_rank_svm
from ebbtide.adapters.posts.summary import PostCard, find_distinct_posts
from ebbtide.adapters.posts.value_source import MIN_SCORE_DEVIATION, PRIOR_WEIGHTS, PostRanking, get_posts_state
from ebbtide.adapters.sources.imports import read_tables
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.columns import FloatColumn, RowIndices
from ebbtide.engine.space.facts import Facts

_PRIOR_EQUIVALENT_RATING_COUNT = 15  # with this many ratings, the learned weights count as much as the prior
_FORMULA_PREFIXES = ("=", "+", "@", "-")
_RATING_PATTERN = re.compile(r"[0-4]([.,]0+)?")  # A spreadsheet may export 3 as "3.0" or "3,0".
_ROUNDED_NUMBER_PATTERN = re.compile(r"[\d.,]+(E\+\d+|000)")


class _TrainingData(NamedTuple):
    feature_names: list[str]
    examples: RankingExamples  # one for each distinct post, with a rating of NaN if it is unrated


def sample_unrated_posts(ranking: PostRanking, max_count: int) -> RowIndices:
    """Return the indices of up to `max_count` unrated posts, in random order.

    The sample is stratified by the current ranking, with narrower strata at the top, because most posts in a uniform
    sample would be rated 0.
    """
    rng = np.random.default_rng()
    post_indices = find_distinct_posts(ranking)
    post_indices = post_indices[np.isnan(ranking.ratings[post_indices])]
    post_indices = post_indices[np.argsort(-ranking.scores[post_indices])]
    if len(post_indices) > max_count:
        strata = np.arange(max_count)
        quantiles = ((strata + rng.random(max_count)) / max_count) ** 2
        skipped_counts = ((len(post_indices) - max_count) * quantiles).astype(int)
        post_indices = post_indices[skipped_counts + strata]  # Adding the stratum makes the ranks distinct.
    return rng.permutation(post_indices)


def save_ratings_and_retrain(app_context: AppContext, space_name: str, ratings: Mapping[int, int | None]) -> str:
    """Lock and rescan the space, merge `ratings` into its stored ratings, and retrain its ranking.

    If scikit-learn is not installed, the ratings are still saved, and the ranking uses the prior weights.

    Args:
        app_context: The application context.
        space_name: The space that contains the posts.
        ratings: Maps a post key to a rating from 0 to 4, or to None to delete the post's rating.

    Returns:
        A confirmation message for the user.
    """
    with executor.open_write_session(app_context, space_name) as session:
        session.rescan_and_save()
        space = session.space
        updates = {str(post_key): rating for post_key, rating in ratings.items()}
        merged_ratings = get_posts_state(space)["ratings"] | updates
        stored_ratings = {post_key: rating for post_key, rating in merged_ratings.items() if rating is not None}
        space.plugin_state["posts"] = {"ratings": stored_ratings, "weights": {}}
        can_train = is_sklearn_installed()
        if can_train:
            ranking = PostRanking(Facts(space, time.time()))
            space.plugin_state["posts"]["weights"] = _train_weights(ranking)
        session.save_changes()

    confirmation = f"Saved {format_count(len(ratings), 'rating')} ({len(stored_ratings):,} in total)."
    if not can_train:
        return f"{confirmation} Training {MISSING_EXTRA_MESSAGE}."
    if not space.plugin_state["posts"]["weights"]:
        return f"{confirmation} Training requires two different ratings for posts by the same author."
    return f"{confirmation} The ranking was retrained."


def _train_weights(ranking: PostRanking) -> dict[str, float]:
    """Return RankSVM's weight for each feature name, shrunk towards the prior while there are few ratings.

    The result is empty if the ratings do not distinguish any posts.
    """
    feature_names, all_examples = _build_training_data(ranking)
    rated_examples = all_examples.drop_unrated()
    rating_count = rated_examples.example_count
    if not rating_count:
        return {}
    learned_weights = train_rank_svm(rated_examples)
    learned_deviation = (all_examples.features @ learned_weights).std()
    if not learned_deviation:
        return {}

    # Before blending, scale the learned weights so that their scores vary as much as those of the prior.
    prior_weights = _get_prior_weights(feature_names)
    prior_deviation = max((all_examples.features @ prior_weights).std(), MIN_SCORE_DEVIATION)
    learned_fraction = rating_count / (rating_count + _PRIOR_EQUIVALENT_RATING_COUNT)
    learned_term = learned_fraction * learned_weights * prior_deviation / learned_deviation
    prior_term = (1 - learned_fraction) * prior_weights
    return dict(zip(feature_names, (learned_term + prior_term).tolist(), strict=True))


def _get_prior_weights(feature_names: list[str]) -> FloatColumn:
    return np.array([PRIOR_WEIGHTS.get(name, 0) for name in feature_names])


def _build_training_data(ranking: PostRanking) -> _TrainingData:
    timeline = ranking.timeline
    columns_by_name = {
        name: column for features in timeline.features_by_group.values() for name, column in features.items()
    }
    examples = RankingExamples(
        features=np.stack(list(columns_by_name.values()), axis=1),
        ratings=ranking.ratings,
        user_ids=timeline.author_indices,
    )
    return _TrainingData(list(columns_by_name), examples.take_rows(find_distinct_posts(ranking)))


def evaluate_ratings(ranking: PostRanking, feature_count: int, on_progress: Callable[[str], None]) -> RankingEvaluation:
    """Run `cross_validate_rankings` on the rated posts, with the prior and the engagement counts as baselines."""
    feature_names, examples = _build_training_data(ranking)
    return cross_validate_rankings(
        examples.drop_unrated(),
        feature_count,
        on_progress,
        baseline_columns=[feature_names.index(field) for field in ENGAGEMENT_FIELDS],
        prior_weights=_get_prior_weights(feature_names),
    )


def write_ratings_csv(path: str, cards: list[PostCard]) -> None:
    """Create a CSV file at `path` in which the user can rate `cards`. Raise FileExistsError if it exists."""
    with open(path, "x", newline="", encoding="utf-8-sig", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(("rating", "date", "text", "id"))
        for card in cards:
            date, _, _ = card.time.partition("T")
            writer.writerow((card.rating, date, _format_text_cell(card.text or card.name), card.id))


def _format_text_cell(text: str) -> str:
    """Return `text` on one line, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula."""
    line = " ".join(text.split())
    return f"'{line}" if line.startswith(_FORMULA_PREFIXES) else line


def read_ratings_csv(path: str, ranking: PostRanking) -> Iterator[tuple[int, int]]:
    """Yield the post key and the rating from each row of the file at `path`, skipping rows without a rating.

    The column `id` may contain the post's id in the space, its id in the social network, or its URL.

    Raises:
        BadInput: A required column is missing, a rating is invalid, or an id matches no post.
    """
    post_keys_by_id = _index_post_keys(ranking.timeline)
    columns_hint = "the columns 'id' and 'rating' are required"
    for table in read_tables([path], header_hint=columns_hint):
        if not {"id", "rating"} <= table.columns.keys():
            raise BadInput(f"{path}: {columns_hint}")
        for row, (raw_id, raw_rating) in enumerate(zip(table.columns["id"], table.columns["rating"], strict=True)):
            if raw_rating in (None, ""):
                continue
            rating_text = str(raw_rating)
            if not _RATING_PATTERN.fullmatch(rating_text):
                raise BadInput(f"{table.format_row_location(row)}: rating must be 0, 1, 2, 3 or 4, not {raw_rating!r}")
            post_id = str(raw_id).strip()
            post_key = _find_post_key(post_keys_by_id, post_id)
            if post_key is None:
                raise BadInput(f"{table.format_row_location(row)}: {_format_unknown_id(post_id)}")
            yield post_key, int(rating_text[0])


def _index_post_keys(timeline: Timeline) -> dict[str, int]:
    """Return the key of each post, both by its id in the space and by its id in the social network."""
    post_ids = timeline.facts.space.ids.decode(timeline.rows)
    keys_by_id = dict(zip(post_ids, timeline.post_keys.tolist(), strict=True))
    keys_by_network_id = {_get_last_segment(post_id): post_key for post_id, post_key in keys_by_id.items()}
    return keys_by_network_id | keys_by_id


def _find_post_key(post_keys_by_id: Mapping[str, int], id_or_url: str) -> int | None:
    if id_or_url in post_keys_by_id:
        return post_keys_by_id[id_or_url]
    url_without_query, _, _ = id_or_url.partition("?")
    return post_keys_by_id.get(_get_last_segment(url_without_query))


def _get_last_segment(path: str) -> str:
    return path.rpartition("/")[2]


def _format_unknown_id(post_id: str) -> str:
    message = f"no post has the id {post_id!r}"
    if _ROUNDED_NUMBER_PATTERN.fullmatch(post_id):
        message += "; a spreadsheet may have rounded it"
    return message
