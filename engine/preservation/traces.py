"""Implements the `traces` value source, which derives evidence from the fields, events and relations of a space."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ebbtide.engine.formatting import format_count
from ebbtide.engine.preservation.event_counts import count_active_days, count_actors, count_events
from ebbtide.engine.preservation.evidence import NEUTRAL_SCORE, Evidence, FieldValueScores
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import (
    FloatColumn,
    IntColumn,
    Mask,
    compute_group_max,
    convert_mask_to_rows,
    create_missing_column,
    is_missing_column,
)
from ebbtide.engine.space.document_types import DISK_IMAGE_TYPE, REFUTABLE_TYPES, TypeOrigin
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import DataType

_DEFAULT_TAG_SCORE = 0.65  # for a tag that the scenario does not list
_DESCRIPTION_SCORE = 0.65
_DUPLICATE_SCORE = 0.3
_SOLE_MEMBER_SCORE = 0.65
_FAVOURITE_SCORE = 0.85
_RATING_BASE_SCORE = 0.2
_SCORE_PER_STAR = 0.14
_MAX_STARS = 5

_MIN_DUPLICATE_TYPE_SCORE = 0.65  # Only a higher type score is transferred from a duplicate.
_MIN_INHERITING_TYPE_SCORE = 0.3  # A type with a lower score is junk, whichever directory contains it.

# The importance of a thing is the amount by which its score exceeds NEUTRAL_SCORE.
_MIN_IMPORTANCE = 0.1  # Only a higher importance is passed on to other things.
_INHERITANCE_FACTOR = 0.9  # The fraction of a collection's importance that its members inherit.
# A context is a project, task or occasion. Its members get the base importance plus a fraction of the context's.
_CONTEXT_BASE_IMPORTANCE = 0.1
_CONTEXT_IMPORTANCE_FACTOR = 0.6
_MAX_CONTEXT_NAMES = 3  # The limit for the contexts that an explanation lists.


class _EvidenceColumn(NamedTuple):
    """The dense form of `Evidence`."""

    name: str
    scores: FloatColumn  # one entry for every thing; NaN where the evidence does not apply
    describe: Callable[[int], str]


def evidence(facts: Facts, worth: FieldValueScores) -> Iterator[Evidence]:
    """Yield the evidence for all six dimensions. `worth` gives the scores of types, tags, roles and name keywords."""
    extractor = _EvidenceExtractor(facts, worth)
    columns_by_dimension = {
        "investment": extractor.iter_investment_columns(),
        "gravity": extractor.iter_gravity_columns(),
        "social_graph": extractor.iter_social_graph_columns(),
        "popularity": extractor.iter_popularity_columns(),
        "coverage": extractor.iter_coverage_columns(),
        "quality": extractor.iter_quality_columns(),
    }
    for dimension, columns in columns_by_dimension.items():
        for column in columns:
            if is_missing_column(column.scores):
                continue
            rows = np.flatnonzero(~np.isnan(column.scores))
            if len(rows):
                yield Evidence(dimension, column.name, rows, column.scores.take(rows), column.describe)


def _score_counts(counts: IntColumn | FloatColumn, *, max_score: float, midpoint_count: float) -> FloatColumn:
    """Map positive `counts` to scores that increase from 0.5 towards `max_score`, and all other counts to NaN.

    The score is halfway to `max_score` at `midpoint_count`.
    """
    is_positive = counts > 0
    if not is_positive.any():
        return create_missing_column(len(counts))
    rows = convert_mask_to_rows(is_positive)
    positive_counts = counts[rows]
    scores = np.full(len(counts), np.nan)
    scores[rows] = NEUTRAL_SCORE + (max_score - NEUTRAL_SCORE) * positive_counts / (positive_counts + midpoint_count)
    return scores


def _score_mask(mask: Mask, score: float) -> FloatColumn:
    """Return a column with `score` where `mask` is set, and NaN elsewhere."""
    if not mask.any():
        return create_missing_column(len(mask))
    return np.where(mask, score, np.nan)


class _EvidenceExtractor:
    """Computes the evidence columns of each dimension lazily, one at a time."""

    def __init__(self, facts: Facts, value_scores: FieldValueScores) -> None:
        self._facts = facts
        self._value_scores = value_scores
        self._type_scores = self._score_field("type")
        self._tag_scores = self._score_tags()

    def iter_investment_columns(self) -> Iterator[_EvidenceColumn]:
        """Yield the evidence of the effort that went into a document."""
        facts = self._facts
        yield _EvidenceColumn("type", self._type_scores, self._describe_type)
        yield _EvidenceColumn("type of a copy", self._score_duplicate_types(), self._describe_best_duplicate)

        edit_day_counts = count_active_days(facts, "create", "edit")
        yield _EvidenceColumn(
            "edits",
            _score_counts(edit_day_counts - 1, max_score=0.95, midpoint_count=10),
            lambda row: f"edited on {format_count(edit_day_counts[row], 'day')}",
        )

        annotation_counts = count_events(facts, "annotate")
        yield _EvidenceColumn(
            "annotations",
            _score_counts(annotation_counts, max_score=0.9, midpoint_count=2),
            lambda row: format_count(annotation_counts[row], "annotation"),
        )

        tags = facts.get_text_column("tags")
        yield _EvidenceColumn("tags", self._tag_scores, lambda row: f"tagged {', '.join(tags[row])}")

        has_description = facts.space.get_text_column("description").map_to_array(bool)
        yield _EvidenceColumn(
            "description", _score_mask(has_description, _DESCRIPTION_SCORE), lambda _: "has a description"
        )

    def iter_gravity_columns(self) -> Iterator[_EvidenceColumn]:
        """Yield the evidence that a document belongs to an important project, task, occasion or collection."""
        importance = np.fmax(self._type_scores, self._tag_scores) - NEUTRAL_SCORE
        importance[~(importance > _MIN_IMPORTANCE)] = np.nan
        for relation in ("project", "task", "occasion"):
            if len(self._facts.get_edges(relation).source):
                yield self._build_context_column(relation, importance)
        yield self._build_collection_column(importance)

    def iter_social_graph_columns(self) -> Iterator[_EvidenceColumn]:
        """Yield the evidence from the people who are connected to a document."""
        facts = self._facts
        role_scores = self._score_field("role")
        for relation, prefix in (("author", "by"), ("shared_with", "shared with")):
            yield _EvidenceColumn(
                f"{relation} role",
                self._compute_max_over_targets(relation, role_scores),
                partial(self._describe_best_role, relation, prefix, role_scores),
            )

        author_edges = facts.get_edges("author")
        if len(facts.get_edges("attached_to").source) and len(author_edges.source):
            yield self._build_sender_role_column(role_scores)

        author_counts = np.maximum(author_edges.out_degree, count_actors(facts, "create", "edit", "annotate"))
        yield _EvidenceColumn(
            "authors",
            _score_counts(author_counts - 1, max_score=0.75, midpoint_count=4),
            lambda row: f"{author_counts[row]} people worked on it",
        )

        share_counts = facts.get_edges("shared_with").out_degree + count_events(facts, "share")
        yield _EvidenceColumn(
            "shared", _score_counts(share_counts, max_score=0.75, midpoint_count=2), lambda _: "shared"
        )

    def iter_popularity_columns(self) -> Iterator[_EvidenceColumn]:
        """Yield the evidence from views, readers, likes and incoming links."""
        facts = self._facts
        view_day_counts = count_active_days(facts, "view")
        yield _EvidenceColumn(
            "views",
            _score_counts(view_day_counts - 1, max_score=0.8, midpoint_count=8),
            lambda row: f"opened on {format_count(view_day_counts[row], 'day')}",
        )

        reader_counts = count_actors(facts, "view")
        yield _EvidenceColumn(
            "readers",
            _score_counts(reader_counts - 1, max_score=0.75, midpoint_count=5),
            lambda row: f"read by {reader_counts[row]} people",
        )

        like_counts = facts.parse_numeric_or_nan("likes")
        yield _EvidenceColumn(
            "likes",
            _score_counts(like_counts, max_score=0.85, midpoint_count=15),
            lambda row: format_count(like_counts[row], "like"),
        )

        link_counts = facts.get_edges("linked_from").out_degree
        yield _EvidenceColumn(
            "links",
            _score_counts(link_counts, max_score=0.8, midpoint_count=5),
            lambda row: f"{format_count(link_counts[row], 'link')} to it",
        )

    def iter_coverage_columns(self) -> Iterator[_EvidenceColumn]:
        """Yield the evidence that a document is redundant, or is the only one of its occasion or topic."""
        facts = self._facts
        duplicate_edges = facts.get_edges("duplicate_of")
        yield _EvidenceColumn(
            "copy",
            _score_mask(duplicate_edges.out_degree > 0, _DUPLICATE_SCORE),
            lambda row: f"a copy of {facts.ids[duplicate_edges.get_targets(row)[0]]}",
        )
        yield self._build_sole_member_column("occasion")
        yield self._build_sole_member_column("topic")

    def iter_quality_columns(self) -> Iterator[_EvidenceColumn]:
        """Yield the evidence from name keywords (such as "final" or "draft"), status, rating and favourite flag."""
        facts = self._facts
        name_keywords = facts.get_text_column("name_says")
        yield _EvidenceColumn(
            "name", self._score_field("name_says"), lambda row: f"its name indicates '{name_keywords[row]}'"
        )

        # The status is scored like a name keyword, and counts only if the name has no keyword.
        statuses = facts.get_text_column("status")
        has_name_keyword = name_keywords.map_to_array(bool)
        status_scores = np.where(has_name_keyword, np.nan, self._score_field("status", score_table="name_says"))
        yield _EvidenceColumn("status", status_scores, lambda row: str(statuses[row]))

        stars = np.clip(facts.parse_numeric_or_nan("rating"), 0, _MAX_STARS)
        yield _EvidenceColumn(
            "rating",
            np.where(stars > 0, _RATING_BASE_SCORE + _SCORE_PER_STAR * stars, np.nan),
            lambda row: f"rated {stars[row]:g} of {_MAX_STARS}",
        )

        is_favourite = facts.parse_numeric_or_nan("favourite", DataType.BOOLEAN) == 1
        yield _EvidenceColumn("favourite", _score_mask(is_favourite, _FAVOURITE_SCORE), lambda _: "a favourite")

    def _score_field(self, field: str, *, score_table: str | None = None) -> FloatColumn:
        """Look up each value of `field` in the value scores of `score_table`, which defaults to `field`."""
        scores_by_value = self._value_scores.get(score_table or field, {})
        column = self._facts.get_text_column(field)
        return column.map_to_array(lambda value: scores_by_value.get(value.lower(), np.nan), dtype=float)

    def _score_tags(self) -> FloatColumn:
        """Return the highest score among the tags of each thing, or NaN if it has none."""
        scores_by_tag = {tag.lower(): score for tag, score in self._value_scores.get("tags", {}).items()}

        def find_max_score(tags: tuple[str, ...]) -> float:
            return max((scores_by_tag.get(tag.lower(), _DEFAULT_TAG_SCORE) for tag in tags), default=np.nan)

        return self._facts.get_text_column("tags").map_to_array(find_max_score, dtype=float)

    def _score_duplicate_types(self) -> FloatColumn:
        """Return, for each thing without a type score, the highest type score among its duplicates if that is high."""
        edges = self._facts.get_edges("duplicate_of")
        duplicate_scores = np.nan_to_num(self._type_scores[edges.source])
        max_scores = compute_group_max(edges.target, duplicate_scores, self._facts.row_count)
        is_transferred = np.isnan(self._type_scores) & (max_scores > _MIN_DUPLICATE_TYPE_SCORE)
        return np.where(is_transferred, max_scores, np.nan)

    def _compute_max_over_targets(self, relation: str, scores: FloatColumn) -> FloatColumn:
        """Return the highest of `scores` among each thing's targets of `relation`, or NaN if none has a score."""
        edges = self._facts.get_edges(relation)
        return compute_group_max(edges.source, scores[edges.target], self._facts.row_count)

    def _build_context_column(self, relation: str, importance: FloatColumn) -> _EvidenceColumn:
        """Score the things that belong to a context through `relation`, directly or through a collection."""
        facts = self._facts
        edges = facts.get_edges(relation)
        context_importance = np.nan_to_num(importance[edges.target])
        edge_importance = _CONTEXT_BASE_IMPORTANCE + context_importance * _CONTEXT_IMPORTANCE_FACTOR
        direct_importance = compute_group_max(edges.source, edge_importance, facts.row_count)
        scores = NEUTRAL_SCORE + facts.get_edges("members").propagate_max(direct_importance, _INHERITANCE_FACTOR)
        names = facts.get_text_column("name")

        def describe_contexts(row: int) -> str:
            member_row = self._find_best_ancestor_or_self(row, direct_importance)
            context_rows = edges.get_targets(member_row)[:_MAX_CONTEXT_NAMES]
            return f"part of {relation} {', '.join(names[context_row] for context_row in context_rows)}"

        return _EvidenceColumn(relation, scores, describe_contexts)

    def _build_collection_column(self, importance: FloatColumn) -> _EvidenceColumn:
        """Score the things that inherit `importance` from a collection above them, or from their source root."""
        facts = self._facts
        parent_importance = self._compute_parent_importance(importance)
        root_importance = self._score_field(internal_fields.ROOT_TYPE, score_table="type") - NEUTRAL_SCORE
        # The negated comparison includes things whose parent importance is NaN.
        inherits_from_root = (root_importance > _MIN_IMPORTANCE) & ~(parent_importance > root_importance)
        parent_importance[inherits_from_root] = root_importance[inherits_from_root]
        # A manual is no record, even in a directory named "Contracts". The tags of that directory still count.
        is_non_record = self._mask_non_records() & ~np.isnan(parent_importance)
        other_importance = importance
        if is_non_record.any():
            tag_importance = self._tag_scores - NEUTRAL_SCORE
            tag_importance[~(tag_importance > _MIN_IMPORTANCE)] = np.nan
            has_record_name = facts.get_text_column("type").isin(*REFUTABLE_TYPES)
            other_importance = np.where(has_record_name, tag_importance, importance)
            parent_importance[is_non_record] = self._compute_parent_importance(other_importance)[is_non_record]
            inherits_from_root &= ~is_non_record
        parent_importance[self._type_scores < _MIN_INHERITING_TYPE_SCORE] = np.nan

        def describe_collection(row: int) -> str:
            if inherits_from_root[row]:
                return f"stored in {facts.get_text_column(internal_fields.SOURCE_ROOT)[row]}"
            applied_importance = other_importance if is_non_record[row] else importance
            importance_without_self = np.where(np.arange(facts.row_count) == row, -1, applied_importance)
            collection_row = self._find_best_ancestor_or_self(row, importance_without_self)
            return f"stored in {facts.get_text_column('name')[collection_row]}"

        scores = NEUTRAL_SCORE + _INHERITANCE_FACTOR * parent_importance
        return _EvidenceColumn("collection", scores, describe_collection)

    def _compute_parent_importance(self, importance: FloatColumn) -> FloatColumn:
        """Return the highest own or inherited `importance` among the collections that contain each thing."""
        member_edges = self._facts.get_edges("members")
        propagated_importance = member_edges.propagate_max(importance, _INHERITANCE_FACTOR)
        return compute_group_max(member_edges.target, propagated_importance[member_edges.source], self._facts.row_count)

    def _mask_non_records(self) -> Mask:
        """Return the disk images, and the things whose label or content gives them a type without a high score."""
        origins = self._facts.get_text_column(internal_fields.TYPE_ORIGIN)
        is_certain = origins.isin(TypeOrigin.LABEL, TypeOrigin.CONTENT, TypeOrigin.EXAMPLE)
        is_certain |= self._facts.get_text_column("type").isin(DISK_IMAGE_TYPE)
        return is_certain & ~(self._type_scores > NEUTRAL_SCORE)

    def _build_sender_role_column(self, role_scores: FloatColumn) -> _EvidenceColumn:
        """Score each attachment by the best role among the authors of the emails that it is attached to."""
        attachment_edges = self._facts.get_edges("attached_to")
        author_scores = self._compute_max_over_targets("author", role_scores)
        is_email = self._facts.get_text_column("kind").isin("email")
        # A missing score is -inf instead of NaN, so that `max` can compare it.
        sender_scores = np.where(is_email, np.fmax(author_scores, -np.inf), -np.inf)

        def describe_sender(row: int) -> str:
            email_row = max(attachment_edges.get_targets(row), key=sender_scores.__getitem__)
            return self._describe_best_role("author", "mailed by", role_scores, email_row)

        scores = self._compute_max_over_targets("attached_to", sender_scores)
        return _EvidenceColumn("sender role", scores, describe_sender)

    def _build_sole_member_column(self, relation: str) -> _EvidenceColumn:
        """Score the things that are the only source of `relation` for one of their targets."""
        edges = self._facts.get_edges(relation)
        is_sole_edge = edges.reversed_edges.out_degree[edges.target] == 1
        sole_edge_counts = np.bincount(edges.source, weights=is_sole_edge, minlength=self._facts.row_count)
        return _EvidenceColumn(
            f"only of {relation}",
            _score_mask(sole_edge_counts > 0, _SOLE_MEMBER_SCORE),
            lambda _: f"the only document of its {relation}",
        )

    def _find_best_ancestor_or_self(self, row: int, scores: FloatColumn) -> int:
        """Return the row with the highest of `scores` among `row` and the collections that contain it."""
        start_mask = np.arange(self._facts.row_count) == row
        is_ancestor_or_self = self._facts.get_edges("part_of").mask_reachable(start_mask)
        return int(np.nanargmax(np.where(is_ancestor_or_self, scores, np.nan)))

    def _find_best_target(self, relation: str, scores: FloatColumn, row: int) -> int:
        """Return the row with the highest of `scores` among the targets of `relation` from `row`."""
        target_rows = self._facts.get_edges(relation).get_targets(row)
        return int(target_rows[np.nanargmax(scores[target_rows])])

    def _describe_type(self, row: int) -> str:
        type_name = self._facts.get_text_column("type")[row]
        article = "an" if type_name[0] in "aeiou" else "a"
        return f"{article} {type_name.replace('-', ' ')}"

    def _describe_best_duplicate(self, row: int) -> str:
        duplicate_row = self._find_best_target("duplicates", self._type_scores, row)
        return f"also stored as {self._facts.get_text_column('name')[duplicate_row]}"

    def _describe_best_role(self, relation: str, prefix: str, role_scores: FloatColumn, row: int) -> str:
        """Return a phrase such as "by ann (boss)" for the target of `relation` with the highest role score."""
        person_row = self._find_best_target(relation, role_scores, row)
        name = self._facts.get_text_column("name")[person_row]
        role = self._facts.get_text_column("role")[person_row]
        return f"{prefix} {name} ({role})"
