"""Selects the posts that summarise a timeline, by one of RememberMe's five methods or by the ranking."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.posts.features import ENGAGEMENT_FIELDS, Timeline
from ebbtide.adapters.posts.value_source import PostRanking
from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.formatting import format_count, format_timestamp
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, RowIndices
from ebbtide.engine.space.ranking import compute_group_ranks
from ebbtide.engine.space.schema import SECONDS_PER_DAY

SUMMARY_METHOD_TITLES = {
    "memorable": "The most memorable posts",
    "likes": "The most liked posts",
    "likes-over-time": "The most liked post of each period",
    "active-weeks": "The most liked post of the busiest weeks",
    "random": "Random posts",
    "tagged": "Posts to remember",
}
_LIKE_BASED_METHODS = ("likes", "likes-over-time", "active-weeks")
_MISSING_LIKE_COUNT = -1  # sorts below every real count
_SECONDS_PER_WEEK = 7 * SECONDS_PER_DAY
_FIRST_MONDAY_TIMESTAMP = 4 * SECONDS_PER_DAY  # The Unix epoch is a Thursday.


class PostImage(NamedTuple):
    row: int
    source_path: str
    description: str


@dataclass(frozen=True)
class PostCard:
    """The data that is displayed for one post. Field names are also the JSON keys of `posts summary`."""

    row: int
    post_key: int
    id: str
    name: str
    time: str
    type: str
    text: str
    url: str
    audience: str
    likes: int | None
    comments: int | None
    shares: int | None
    score: float
    rating: int | None
    images: list[PostImage]
    omitted_media_count: int  # videos, and media that are missing from the archive

    @property
    def footer_items(self) -> list[str]:
        """Phrases for the non-zero engagement counts, a restricted audience, and omitted media."""
        counts_by_noun = {"like": self.likes, "comment": self.comments, "share": self.shares}
        items = [format_count(count, noun) for noun, count in counts_by_noun.items() if count]
        if self.audience not in ("", "public"):
            items.append(self.audience)
        if self.omitted_media_count:
            omitted_media = format_count(self.omitted_media_count, "picture or video", "pictures or videos")
            items.append(f"{omitted_media} not shown")
        return items


class SummarySelection(NamedTuple):
    post_indices: RowIndices  # in display order
    notices: list[str]  # messages for the user


class _Candidates(NamedTuple):
    """Columns of the posts that a summary may contain, in chronological order."""

    post_indices: RowIndices
    creation_times: FloatColumn
    like_counts: FloatColumn
    scores: FloatColumn


def find_distinct_posts(ranking: PostRanking) -> RowIndices:
    """Return one post index for each post key. If several archives contain a post, use the copy with the most likes."""
    timeline = ranking.timeline
    duplicate_ranks = compute_group_ranks(timeline.post_keys, _get_sortable_like_counts(timeline))
    return np.flatnonzero(duplicate_ranks == 0)


def _get_sortable_like_counts(timeline: Timeline) -> FloatColumn:
    return np.nan_to_num(timeline.get_count_column("likes"), nan=_MISSING_LIKE_COUNT)


def select_summary_posts(
    ranking: PostRanking, method: str, max_count: int, shuffle: bool = False, seed: int | None = None
) -> SummarySelection:
    """Select the posts of a summary.

    Args:
        ranking: The posts and their scores.
        method: A key of `SUMMARY_METHOD_TITLES`.
        max_count: The maximum number of posts. The method "tagged" ignores it.
        shuffle: Whether to return the selected posts in random order.
        seed: The seed for `shuffle` and for the method "random".

    Raises:
        BadInput: `method` is unknown.
    """
    if method not in SUMMARY_METHOD_TITLES:
        raise BadInput(format_unknown_name("method", method, SUMMARY_METHOD_TITLES))
    rng = np.random.default_rng(seed)
    notices = []
    if method == "tagged":
        post_indices = _find_tagged_posts(ranking)
        if not len(post_indices):
            notices.append("No post has the hashtag #RememberMe, or a label with the visibility 'pin'.")
    else:
        candidates = _find_candidates(ranking)
        post_indices = candidates.post_indices[_select_candidates(candidates, method, max_count, rng)]
        missing_count = int(np.count_nonzero(candidates.like_counts == _MISSING_LIKE_COUNT))
        if method in _LIKE_BASED_METHODS and missing_count:
            notices.append(
                f"The archive has no like count for {format_count(missing_count, 'post')}; "
                "these are ordered by their ranking score."
            )
    if shuffle:
        post_indices = rng.permutation(post_indices)
    return SummarySelection(post_indices, notices)


def _find_tagged_posts(ranking: PostRanking) -> RowIndices:
    """Return the posts that have the hashtag #RememberMe or the label `pin`, in chronological order."""
    timeline = ranking.timeline
    has_hashtag = timeline.get_text_column("tags").map_to_array(lambda tags: "rememberme" in map(str.lower, tags))
    is_pinned = timeline.get_text_column(internal_fields.LABEL_VISIBILITY).isin("pin")
    is_tagged = has_hashtag | is_pinned
    post_indices = find_distinct_posts(ranking)
    return _sort_chronologically(timeline, post_indices[is_tagged[post_indices]])


def _find_candidates(ranking: PostRanking) -> _Candidates:
    """Return the posts that may be selected without being tagged.

    A summary is meant to be shared, so this excludes other people's text (reposts) and direct messages.
    """
    timeline = ranking.timeline
    is_repost = timeline.get_text_column("type").isin("repost")
    is_direct_message = timeline.get_text_column("audience").isin("direct")
    is_shareable = ~is_repost & ~is_direct_message
    post_indices = find_distinct_posts(ranking)
    post_indices = _sort_chronologically(timeline, post_indices[is_shareable[post_indices]])
    return _Candidates(
        post_indices=post_indices,
        creation_times=timeline.creation_times[post_indices],
        like_counts=_get_sortable_like_counts(timeline)[post_indices],
        scores=ranking.scores[post_indices],
    )


def _sort_chronologically(timeline: Timeline, post_indices: RowIndices) -> RowIndices:
    return post_indices[np.argsort(timeline.creation_times[post_indices], kind="stable")]


def _select_candidates(candidates: _Candidates, method: str, max_count: int, rng: np.random.Generator) -> RowIndices:
    """Return up to `max_count` indices into `candidates`, in display order. The score breaks ties between likes."""
    match method:
        case "random":
            return np.sort(rng.permutation(len(candidates.post_indices))[:max_count])
        case "likes":
            return np.lexsort((-candidates.scores, -candidates.like_counts))[:max_count]
        case "likes-over-time":
            return _select_most_liked_per_period(candidates, max_count)
        case "active-weeks":
            return _select_most_liked_per_active_week(candidates, max_count)
        case _:  # "memorable"
            return np.argsort(-candidates.scores, kind="stable")[:max_count]


def _select_most_liked_per_period(candidates: _Candidates, max_count: int) -> RowIndices:
    """Split `candidates` into `max_count` periods with equally many posts, and select the most liked post of each."""
    candidate_count = len(candidates.post_indices)
    period_count = min(max_count, candidate_count)
    period_indices = np.arange(candidate_count) * period_count // max(candidate_count, 1)
    ranks_in_period = compute_group_ranks(period_indices, candidates.like_counts, candidates.scores)
    return np.flatnonzero(ranks_in_period == 0)


def _select_most_liked_per_active_week(candidates: _Candidates, max_count: int) -> RowIndices:
    """Select the most liked post from each of the `max_count` calendar weeks that have the most posts."""
    week_numbers = (candidates.creation_times - _FIRST_MONDAY_TIMESTAMP) // _SECONDS_PER_WEEK
    _, week_indices, post_counts_by_week = np.unique(week_numbers, return_inverse=True, return_counts=True)
    ranks_in_week = compute_group_ranks(week_indices, candidates.like_counts, candidates.scores)
    most_liked_indices = np.flatnonzero(ranks_in_week == 0)
    week_post_counts = post_counts_by_week[week_indices[most_liked_indices]]
    order = np.lexsort((-candidates.like_counts[most_liked_indices], -week_post_counts))
    return np.sort(most_liked_indices[order[:max_count]])


def build_post_cards(ranking: PostRanking, post_indices: RowIndices) -> list[PostCard]:
    """Return a card for each of `post_indices`, in the same order."""
    builder = _PostCardBuilder(ranking)
    return [builder.build_card(post_index) for post_index in post_indices.tolist()]


class _PostCardBuilder:
    """Builds cards from columns that are extracted once for all posts."""

    def __init__(self, ranking: PostRanking) -> None:
        timeline = ranking.timeline
        facts = timeline.facts
        self._ranking = ranking
        self._text_columns = {field: timeline.get_text_column(field) for field in ("type", "text", "url", "audience")}
        self._count_columns = {field: timeline.get_count_column(field) for field in ENGAGEMENT_FIELDS}
        self._media_counts = np.nan_to_num(timeline.get_count_column("media"))
        is_image = facts.get_text_column("kind").isin("image")
        self._is_available_image = is_image & facts.on_disk_mask & facts.present_document_mask
        self._descriptions = facts.space.get_text_column("description")

    def build_card(self, post_index: int) -> PostCard:
        timeline = self._ranking.timeline
        facts = timeline.facts
        row = int(timeline.rows[post_index])

        _, attachment_rows = facts.get_edges("attachments").get_outgoing_edges(np.array([row]))
        image_rows = attachment_rows[self._is_available_image[attachment_rows]]
        images = [
            PostImage(image_row, facts.get_content_location(image_row), self._descriptions[image_row])
            for image_row in image_rows.tolist()
        ]
        media_count = max(int(self._media_counts[post_index]), len(attachment_rows))

        url = self._text_columns["url"][post_index]
        if not url.startswith(("https://", "http://")):
            url = ""  # The URL becomes a link, so a scheme such as "javascript:" is unsafe.

        return PostCard(
            row=row,
            post_key=int(timeline.post_keys[post_index]),
            id=facts.ids[row],
            name=facts.get_text_column("name")[row],
            time=format_timestamp(np.nan_to_num(timeline.creation_times[post_index])),
            type=self._text_columns["type"][post_index],
            text=self._text_columns["text"][post_index],
            url=url,
            audience=self._text_columns["audience"][post_index],
            likes=_to_optional_int(self._count_columns["likes"][post_index]),
            comments=_to_optional_int(self._count_columns["comments"][post_index]),
            shares=_to_optional_int(self._count_columns["shares"][post_index]),
            score=float(self._ranking.scores[post_index]),
            rating=_to_optional_int(self._ranking.ratings[post_index]),
            images=images,
            omitted_media_count=media_count - len(images),
        )


def _to_optional_int(value: float) -> int | None:
    return None if math.isnan(value) else int(value)
