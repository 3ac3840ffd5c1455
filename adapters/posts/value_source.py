"""Implements the value source `posts`, which scores posts with a linear model.

The model uses prior weights that follow the paper's findings, until it is trained on the user's ratings.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial

import numpy as np

from ebbtide.adapters.posts.features import ENGAGEMENT_FIELDS, Timeline
from ebbtide.engine.formatting import format_count
from ebbtide.engine.preservation.evidence import NEUTRAL_SCORE, Evidence, FieldValueScores
from ebbtide.engine.space.columns import FloatColumn, compute_group_max, compute_sigmoid, find_indices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.space import Space

RATING_SCALE_LABELS = ("irrelevant", "slightly relevant", "relevant", "very relevant", "extremely relevant")
# The unit is one point on the rating scale. The weight of a post type is its mean rating in the paper, minus the mean
# rating of a status update.
PRIOR_WEIGHTS = {
    "photo": 1.23,
    "video": 0.56,
    "link": -0.17,
    "life-event": 1.8,
    "repost": -0.8,
    "reply": -0.35,
    "likes": 0.15,
    "personal likes": 0.35,
    "comments": 0.1,
    "personal comments": 0.2,
    "shares": 0.15,
    "personal shares": 0.2,
    "personal length": 0.6,
    "age": -0.15,
    "friends": 0.25,
}
MIN_SCORE_DEVIATION = 0.3  # a lower bound for the standard deviation of linear scores, in rating points

_VALUE_DIMENSIONS_BY_FEATURE_GROUP = {
    "temporal": "coverage",
    "social": "popularity",
    "content": "investment",
    "privacy": "gravity",
    "network": "social_graph",
}
_SCORES_BY_RATING = np.array([0.2, 0.45, 0.65, 0.85, 0.998])
_MAX_SCORE = _SCORES_BY_RATING[-1]
_MIN_GOLD_RATING = 3
# With this standard deviation about a seventh of the posts are gold. In the paper, a seventh were rated 3 or 4.
_LOG_ODDS_DEVIATION = 1.25
_MIN_EVIDENCE_LOG_ODDS = 0.02  # a feature group with a smaller absolute contribution yields no evidence
_MAX_NAMES_IN_DESCRIPTION = 3


def get_posts_state(space: Space) -> dict[str, dict[str, float]]:
    """Return the stored "ratings" by post key, and the "weights" by feature name that were learned from them."""
    return dict(space.plugin_state.get("posts", {"ratings": {}, "weights": {}}))


class PostRanking:
    """The ratings and scores of the posts in a space. Each column has one entry for each post in `timeline`."""

    def __init__(self, facts: Facts) -> None:
        self.timeline = Timeline(facts)
        self.plugin_state = get_posts_state(facts.space)

    @cached_property
    def ratings(self) -> FloatColumn:
        """The user's rating of each post, or NaN if it is unrated."""
        ratings_by_key = self.plugin_state["ratings"]
        rated_keys = np.array([int(post_key) for post_key in ratings_by_key], int)
        rating_indices = find_indices(self.timeline.post_keys, rated_keys)
        rating_values = np.array([*ratings_by_key.values(), np.nan])  # An unrated post has the index -1.
        return rating_values[rating_indices]

    def compute_group_scores(self, weights: Mapping[str, float]) -> dict[str, FloatColumn]:
        """Return the weighted sum of the features in each group. A feature that is not in `weights` is ignored."""
        scores_by_group: dict[str, FloatColumn] = {}
        for group, features in self.timeline.features_by_group.items():
            group_scores = np.zeros(self.timeline.post_count)
            for name, column in features.items():
                if name in weights:
                    group_scores += weights[name] * column
            scores_by_group[group] = group_scores
        return scores_by_group

    @cached_property
    def log_odds_by_group(self) -> dict[str, FloatColumn]:
        """The score of each feature group, scaled so that the sum has the same standard deviation for each author."""
        scores_by_group = self.compute_group_scores(self.plugin_state["weights"] or PRIOR_WEIGHTS)
        total_scores = np.sum(list(scores_by_group.values()), axis=0)
        author_variances = self.timeline.compute_author_means(total_scores**2)  # The features have a mean of 0.
        author_deviations = np.maximum(np.sqrt(author_variances), MIN_SCORE_DEVIATION)
        return {group: scores * _LOG_ODDS_DEVIATION / author_deviations for group, scores in scores_by_group.items()}

    @cached_property
    def scores(self) -> FloatColumn:
        """The score of each post, between 0 and 1.

        A rating overrides the prediction, except that a post rated 3 keeps a higher predicted score.
        """
        total_log_odds = np.sum(list(self.log_odds_by_group.values()), axis=0)
        predicted_scores = compute_sigmoid(total_log_odds) * _MAX_SCORE
        rating_scores = _SCORES_BY_RATING[np.nan_to_num(self.ratings).astype(int)]
        keeps_higher_prediction = (self.ratings == _MIN_GOLD_RATING) & (predicted_scores > rating_scores)
        return np.where(np.isnan(self.ratings) | keeps_higher_prediction, predicted_scores, rating_scores)

    def describe_feature_group(self, group: str, row: int) -> str:
        """Return a phrase for explanations that describes the features in `group` of the post at `row` of the space."""
        timeline = self.timeline
        post_index = int(timeline.rows.searchsorted(row))
        match group:
            case "social":
                return _describe_engagement(timeline, post_index)
            case "content":
                return _describe_content(timeline, post_index)
            case "privacy":
                return f"its audience is {timeline.get_text_column('audience')[post_index] or 'unknown'}"
            case "temporal":
                is_later_than_mean = timeline.features_by_group["temporal"]["date"][post_index] > 0
                return f"among its author's {'later' if is_later_than_mean else 'earlier'} posts"
            case _:  # "network"
                return _describe_mentions(timeline.facts, row)


def _describe_engagement(timeline: Timeline, post_index: int) -> str:
    phrases = []
    for field in ENGAGEMENT_FIELDS:
        counts = timeline.get_count_column(field)
        if np.isnan(counts[post_index]):
            continue
        author_mean = timeline.compute_author_means(counts)[post_index]
        phrases.append(f"{format_count(counts[post_index], field.removesuffix('s'))} (usually {author_mean:.1f})")
    return ", ".join(phrases)


def _describe_content(timeline: Timeline, post_index: int) -> str:
    post_type = timeline.get_text_column("type")[post_index] or "post"
    noun_phrase = post_type.replace("-", " ")
    if timeline.get_text_column("reply_to")[post_index]:
        noun_phrase += " in reply"
    text_length = len(timeline.get_text_column("text")[post_index])
    return f"a {noun_phrase} with {format_count(text_length, 'character')}"


def _describe_mentions(facts: Facts, row: int) -> str:
    person_rows = np.array(facts.get_edges("shared_with").get_targets(row), int)
    names = facts.get_text_column("name").decode(person_rows)
    if not names:
        return "it mentions no one"
    return f"with {', '.join(names[:_MAX_NAMES_IN_DESCRIPTION])}"


def evidence(facts: Facts, worth: FieldValueScores) -> Iterator[Evidence]:
    """Yield the evidence for posts and their attachments. This is the plug-in's entry point; `worth` is unused."""
    if "post" not in facts.space.get_text_column("kind").dictionary.values:
        return
    ranking = PostRanking(facts)
    if not ranking.timeline.post_count:
        return
    yield from _generate_feature_evidence(ranking)
    yield _build_rating_evidence(ranking)
    yield _build_attachment_evidence(ranking)


def _generate_feature_evidence(ranking: PostRanking) -> Iterator[Evidence]:
    """Yield the contribution of each feature group to the scores of unrated posts."""
    is_unrated = np.isnan(ranking.ratings)
    for group, log_odds in ranking.log_odds_by_group.items():
        has_evidence = is_unrated & (np.abs(log_odds) > _MIN_EVIDENCE_LOG_ODDS)
        yield Evidence(
            dimension=_VALUE_DIMENSIONS_BY_FEATURE_GROUP[group],
            name=group,
            rows=ranking.timeline.rows[has_evidence],
            scores=compute_sigmoid(log_odds[has_evidence]),
            describe=partial(ranking.describe_feature_group, group),
        )


def _build_rating_evidence(ranking: PostRanking) -> Evidence:
    is_rated = ~np.isnan(ranking.ratings)
    rated_rows = ranking.timeline.rows[is_rated]
    ratings_by_row = dict(zip(rated_rows.tolist(), ranking.ratings[is_rated], strict=True))
    return Evidence(
        dimension="quality",
        name="rated",
        rows=rated_rows,
        scores=ranking.scores[is_rated],
        describe=lambda row: f"rated {ratings_by_row[row]:g} of 4",
    )


def _build_attachment_evidence(ranking: PostRanking) -> Evidence:
    """Give each attachment the highest score among its posts, if that score is above neutral."""
    facts = ranking.timeline.facts
    post_scores = np.full(facts.row_count, -np.inf)
    post_scores[ranking.timeline.rows] = ranking.scores
    edges = facts.get_edges("attached_to")
    attachment_scores = compute_group_max(edges.source, post_scores[edges.target], facts.row_count)
    attachment_rows = np.flatnonzero(attachment_scores > NEUTRAL_SCORE)
    return Evidence(
        dimension="gravity",
        name="its post",
        rows=attachment_rows,
        scores=attachment_scores[attachment_rows],
        describe=lambda _row: "part of a memorable post",
    )
