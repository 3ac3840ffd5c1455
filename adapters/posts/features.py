"""Extracts five groups of ranking features from posts. No feature depends on a post's text, except on its length."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import (
    Array,
    DictionaryColumn,
    FloatColumn,
    IntColumn,
    RowIndices,
    compute_group_max,
    pack_pairs,
)
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SECONDS_PER_DAY

ENGAGEMENT_FIELDS = ("likes", "comments", "shares")

_POST_TYPES = ("photo", "video", "link", "status", "checkin", "poll", "life-event", "repost")
_POST_AUDIENCES = ("public", "unlisted", "followers", "circle", "direct")
_FRIEND_ROLES = ("friend", "family", "partner")
# Each of these features is 1 if its field is set.
_FIELDS_BY_INDICATOR_FEATURE = {"reply": "reply_to", "has a link": "link", "has a place": "place", "hashtags": "tags"}
_MAX_PAIRING_DISTANCE = 10  # each person whom a post mentions is paired with at most this many of the following ones
_MIN_AUTHOR_MEAN = 0.5  # a lower bound for the divisor of the "personal" features
_DAYS_PER_YEAR = 365
_DAYS_PER_DECADE = 10 * _DAYS_PER_YEAR

# Feature names are stored as the keys of the learned weights, so they must not change.
type FeatureColumns = dict[str, FloatColumn]
type _RawFeatures = Iterator[tuple[str, FloatColumn]]  # names and values, with NaN where the archive has no value


class Timeline:
    """The posts of a space.

    Attributes:
        rows: The row of each post in the space, in ascending order. A "post index" is an index into this array, and
            into every column that this class returns.
    """

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        is_post = facts.get_text_column("kind").isin("post") & facts.present_document_mask
        self.rows: RowIndices = np.flatnonzero(is_post)
        self.post_count = len(self.rows)

    @cached_property
    def author_indices(self) -> IntColumn:
        """The author of each post, numbered from 0. Posts without an author share one index."""
        author_edges = self.facts.get_edges("author")
        author_rows = np.full(self.facts.row_count, -1)
        author_rows[author_edges.source] = author_edges.target
        _, author_indices = np.unique(author_rows[self.rows], return_inverse=True)
        return author_indices

    @cached_property
    def creation_times(self) -> FloatColumn:
        return self.get_numeric_column("created")

    @cached_property
    def post_keys(self) -> IntColumn:
        """A key for each post that is the same in every archive that contains the post.

        A post without a message id gets a negative key that is derived from its row.
        """
        id_hashes = self.get_numeric_column(internal_fields.MESSAGE_ID_HASH)
        return np.where(np.isnan(id_hashes), -1 - self.rows, id_hashes).astype(int)

    def get_numeric_column(self, field: str) -> FloatColumn:
        return self.facts.get_numeric_column(field)[self.rows]

    def get_count_column(self, field: str) -> FloatColumn:
        """Return `field` parsed as a number, with 0 for a negative value and NaN for a missing or invalid one."""
        counts = self.facts.get_or_compute(("count", field), lambda: self.facts.parse_numeric_or_nan(field))
        return np.maximum(counts[self.rows], 0)

    def get_text_column(self, field: str) -> DictionaryColumn:
        column = self.facts.space.get_text_column(field)
        return DictionaryColumn(column.codes[self.rows], column.dictionary)

    def compute_author_means(self, values: FloatColumn) -> FloatColumn:
        """Return, for each post, the mean of `values` over its author's posts. Ignore NaN; the mean of none is 0."""
        has_value = ~np.isnan(values)
        sums = np.bincount(self.author_indices, weights=np.where(has_value, values, 0))
        counts = np.bincount(self.author_indices, weights=has_value)
        means_by_author = sums / np.maximum(counts, 1)
        return means_by_author[self.author_indices]

    @cached_property
    def features_by_group(self) -> dict[str, FeatureColumns]:
        """All features, centred on each author's mean. A missing value becomes 0, so it does not affect a score."""
        return {
            "temporal": self._centre_features(self._extract_temporal_features()),
            "social": self._centre_features(self._extract_social_features()),
            "content": self._centre_features(self._extract_content_features()),
            "privacy": self._centre_features(self._extract_privacy_features()),
            "network": self._centre_features(self._extract_network_features()),
        }

    def _centre_features(self, features: _RawFeatures) -> FeatureColumns:
        return {
            name: np.nan_to_num(values - self.compute_author_means(values), copy=False) for name, values in features
        }

    def _derive_count_features(self, name: str, counts: FloatColumn) -> _RawFeatures:
        """Yield `counts` on a logarithmic scale, both absolute and relative to the author's mean."""
        yield name, np.log1p(counts)
        author_means = np.maximum(self.compute_author_means(counts), _MIN_AUTHOR_MEAN)
        yield f"personal {name}", np.log1p(counts / author_means)

    def _extract_temporal_features(self) -> _RawFeatures:
        """Yield the time features. Ages are relative to the author's latest post, so ranks do not change daily."""
        creation_times = self.creation_times
        author_count = self.author_indices.max() + 1
        latest_times_by_author = compute_group_max(self.author_indices, np.nan_to_num(creation_times), author_count)
        latest_post_times = latest_times_by_author[self.author_indices]
        update_times = self._compute_update_times()

        age_days = (latest_post_times - creation_times) / SECONDS_PER_DAY
        yield "age", np.log1p(age_days / _DAYS_PER_YEAR)
        yield "date", creation_times / SECONDS_PER_DAY / _DAYS_PER_DECADE
        update_age_days = np.maximum(latest_post_times - update_times, 0) / SECONDS_PER_DAY
        yield "age of the last update", np.log1p(update_age_days / _DAYS_PER_YEAR)
        yield "lifetime", np.log1p((update_times - creation_times) / SECONDS_PER_DAY)

    def _compute_update_times(self) -> FloatColumn:
        """Return the time at which each post was last created, edited or replied to."""
        reply_edges = self.facts.get_edges("links_to")
        reply_times = np.nan_to_num(self.facts.get_numeric_column("created")[reply_edges.source])
        last_reply_times = compute_group_max(reply_edges.target, reply_times, self.facts.row_count)
        last_edit_times = np.fmax(self.creation_times, self.get_numeric_column("modified"))
        return np.fmax(last_edit_times, last_reply_times[self.rows])

    def _extract_social_features(self) -> _RawFeatures:
        for field in ENGAGEMENT_FIELDS:
            yield from self._derive_count_features(field, self.get_count_column(field))

    def _extract_content_features(self) -> _RawFeatures:
        type_column = self.get_text_column("type")
        for post_type in _POST_TYPES:
            yield post_type, type_column.isin(post_type).astype(float)

        text_lengths = self.get_text_column("text").map_to_array(len, dtype=float)
        yield from self._derive_count_features("length", text_lengths)

        attachment_counts = self.facts.get_edges("attachments").out_degree[self.rows]
        yield "media", np.log1p(np.fmax(self.get_count_column("media"), attachment_counts))
        yield "follow-ups", np.log1p(self.facts.get_edges("linked_from").out_degree[self.rows])

        for feature_name, field in _FIELDS_BY_INDICATOR_FEATURE.items():
            is_set = self.get_text_column(field).codes != 0
            yield feature_name, is_set.astype(float)

        app_codes = self.get_text_column("app").codes
        app_fractions = np.bincount(app_codes)[app_codes] / self.post_count
        yield "share of its app", np.where(app_codes != 0, app_fractions, np.nan)

    def _extract_privacy_features(self) -> _RawFeatures:
        audience_column = self.get_text_column("audience")
        for audience_name in _POST_AUDIENCES:
            yield audience_name, audience_column.isin(audience_name).astype(float)

    def _extract_network_features(self) -> _RawFeatures:
        """Yield features of the people whom each post mentions.

        An archive contains no friendship graph, so two people count as connected if a post mentions them both.
        """
        mention_edges = self.facts.get_edges("shared_with")
        order = np.argsort(pack_pairs(mention_edges.source, mention_edges.target))
        post_rows = mention_edges.source[order]
        person_rows = mention_edges.target[order]

        mentioned_people_counts = mention_edges.out_degree[self.rows].astype(float)
        yield from self._derive_count_features("people", mentioned_people_counts)

        is_friend = self.facts.get_text_column("role").isin(*_FRIEND_ROLES)[person_rows]
        yield "friends", self._compute_post_means(post_rows, is_friend)

        other_mention_counts = mention_edges.reversed_edges.out_degree[person_rows] - 1
        yield from self._derive_count_features("closeness", self._compute_post_means(post_rows, other_mention_counts))

        first_mentions, second_mentions = _pair_equal_values(post_rows)
        pair_keys = pack_pairs(person_rows[first_mentions], person_rows[second_mentions])
        connection_keys, connection_indices, co_mention_counts = np.unique(
            pair_keys, return_inverse=True, return_counts=True
        )
        endpoint_rows = np.concatenate([connection_keys >> 32, connection_keys & 0xFFFFFFFF])  # reverses pack_pairs
        degrees = np.bincount(endpoint_rows, minlength=self.facts.row_count)
        yield from self._derive_count_features("degree", self._compute_post_means(post_rows, degrees[person_rows]))

        is_pair_in_another_post = co_mention_counts[connection_indices] > 1
        yield "density", self._compute_post_means(post_rows[first_mentions], is_pair_in_another_post)

    def _compute_post_means(self, post_rows: RowIndices, values: Array) -> FloatColumn:
        """Return the mean of `values` grouped by `post_rows`, with 0 for a post that has no value."""
        sums = np.bincount(post_rows, weights=values, minlength=self.facts.row_count)
        counts = np.bincount(post_rows, minlength=self.facts.row_count)
        means_by_row = sums / np.maximum(counts, 1)
        return means_by_row[self.rows]


def _pair_equal_values(sorted_values: IntColumn) -> tuple[RowIndices, RowIndices]:
    """Return the first and second indices of all pairs of equal values at most `_MAX_PAIRING_DISTANCE` apart."""
    first_index_chunks = []
    second_index_chunks = []
    for distance in range(1, _MAX_PAIRING_DISTANCE + 1):
        first_indices = np.flatnonzero(sorted_values[distance:] == sorted_values[:-distance])
        first_index_chunks.append(first_indices)
        second_index_chunks.append(first_indices + distance)
    return np.concatenate(first_index_chunks), np.concatenate(second_index_chunks)
