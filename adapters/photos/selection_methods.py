"""Implements the photo selection methods of Ceroni et al. (2015) and ForgetIT deliverable D3.3.

Each method scores the photos, and then selects a given number of rows from a set of candidates.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.photos.album import Album
from ebbtide.adapters.photos.concepts import CONCEPT_PRESENCE_THRESHOLD
from ebbtide.adapters.photos.group_statistics import compute_group_means
from ebbtide.adapters.photos.preference_model import PreferenceModel
from ebbtide.engine.space.columns import Array, FloatColumn, FloatMatrix, IntColumn, Mask, RowIndices
from ebbtide.engine.space.ranking import compute_group_ranks

DEFAULT_METHOD_NAME = "expo"
BASELINE_METHOD_NAMES = ("clustering", "summopt")

_SUMMARY_BLOCK_PHOTOS = 1000  # a summary is optimised in blocks, because its cost is quadratic
_MIN_COVERAGE_SIMILARITY = 0.5  # a photo covers another if the Jaccard index of their concepts is at least this
_MIN_INTEREST_SCALE = 1e-9  # avoids division by zero
_INTERESTING_CONCEPTS = ("portrait", "group of people", "landscape")
_BASELINE_QUALITY_WEIGHT = 0.3
_BASELINE_FACE_COUNT_WEIGHT = 0.7
_SHOT_RANK_PENALTY = 1e-4  # small enough to order the shots of a set without reordering the sets
_PRIORITY_SCORE_OFFSET = 1e3  # exceeds the score of any method
_FAVOURITE_TIER = -1


class SelectionContext(NamedTuple):
    """The input of a selection method, which must return `selection_count` of the `candidate_rows`.

    `scores` has one value for each photo of the album. The properties have one value for each candidate.
    """

    album: Album
    preference_model: PreferenceModel
    scores: FloatColumn
    candidate_rows: RowIndices
    selection_count: int

    @property
    def cluster_ids(self) -> IntColumn:
        return self.album.cluster_ids[self.candidate_rows]

    @property
    def rejected_cluster_mask(self) -> Mask:
        """Whether each candidate is in a cluster that is predicted to contain no pick."""
        picked_cluster_mask = self.preference_model.predict_picked_cluster_mask(self.album)
        return ~picked_cluster_mask[self.cluster_ids]

    @property
    def ranks_in_cluster(self) -> IntColumn:
        """The rank of each candidate's score in its cluster, which is its round in a round-robin over clusters."""
        return compute_group_ranks(self.cluster_ids, self.scores[self.candidate_rows])

    def select_top_rows(self, *sort_keys: Array) -> RowIndices:
        """Return the first `selection_count` candidates, sorted by ascending `sort_keys`, then by descending score."""
        candidate_scores = self.scores[self.candidate_rows]
        order = np.lexsort((-candidate_scores, *reversed(sort_keys)))  # the last key is the primary one
        return self.candidate_rows[order[: self.selection_count]]


class SelectionResult(NamedTuple):
    importance: FloatColumn
    selected_masks: list[Mask]  # one for each requested selection count


class _SummaryWeights(NamedTuple):
    interest: float
    diversity: float
    coverage: float


def _select_by_score(context: SelectionContext) -> RowIndices:
    return context.select_top_rows()


def _select_by_score_filtered(context: SelectionContext) -> RowIndices:
    """Select by score, but from rejected clusters last."""
    return context.select_top_rows(context.rejected_cluster_mask)


def _select_round_robin(context: SelectionContext) -> RowIndices:
    """Select the best remaining photo of each cluster in turn, with the clusters in chronological order."""
    return context.select_top_rows(context.ranks_in_cluster, context.cluster_ids)


def _select_round_robin_filtered(context: SelectionContext) -> RowIndices:
    """Select as `_select_round_robin` does, but from rejected clusters last."""
    return context.select_top_rows(context.rejected_cluster_mask, context.ranks_in_cluster, context.cluster_ids)


def _select_greedy(context: SelectionContext) -> RowIndices:
    """Select the best remaining photo of each cluster in turn, with each round ordered by score."""
    return context.select_top_rows(context.ranks_in_cluster)


def _select_greedy_filtered(context: SelectionContext) -> RowIndices:
    """Select as `_select_greedy` does, but from rejected clusters last."""
    return context.select_top_rows(context.rejected_cluster_mask, context.ranks_in_cluster)


def _select_proportionally(context: SelectionContext) -> RowIndices:
    """Select from each cluster in proportion to its number of candidates."""
    cluster_ids = context.cluster_ids
    cluster_size_by_candidate = np.bincount(cluster_ids)[cluster_ids]
    quantiles_in_cluster = (context.ranks_in_cluster + 0.5) / cluster_size_by_candidate
    return context.select_top_rows(quantiles_in_cluster)


def _select_summary(weights: _SummaryWeights, context: SelectionContext) -> RowIndices:
    """Split the candidates into blocks of equal size, and select a proportional summary of each block."""
    candidate_count = len(context.candidate_rows)
    block_count = math.ceil(candidate_count / _SUMMARY_BLOCK_PHOTOS)
    block_boundaries = np.linspace(0, candidate_count, block_count + 1, dtype=int)
    blocks = np.split(context.candidate_rows, block_boundaries[1:-1])
    selection_counts = np.diff(block_boundaries * context.selection_count // candidate_count)

    selected_rows_by_block = []
    for block_rows, selection_count in zip(blocks, selection_counts, strict=True):
        concept_presence = context.album.concept_scores[block_rows] >= CONCEPT_PRESENCE_THRESHOLD
        selected_indices = _optimise_summary(context.scores[block_rows], concept_presence, selection_count, weights)
        selected_rows_by_block.append(block_rows[selected_indices])
    return np.concatenate(selected_rows_by_block)


def _optimise_summary(
    interest: FloatColumn, concept_presence: Mask, selection_count: int, weights: tuple[float, float, float]
) -> RowIndices:
    """Return the indices of `selection_count` photos, selected greedily as in Sinha et al.

    Args:
        interest: A non-negative score for each photo.
        concept_presence: Whether each photo (row) shows each concept (column).
        selection_count: The number of photos to select.
        weights: The weights of the three objectives: the mean interest of the selected photos, the minimum distance
            between two of them, and the fraction of all photos that they cover.
    """
    photo_count = len(interest)
    similarities = _compute_jaccard_similarities(concept_presence)
    coverage_matrix = similarities >= _MIN_COVERAGE_SIMILARITY
    covered_mask = np.zeros(photo_count, bool)

    # These arrays describe the effect of selecting each photo next.
    interest_gains = interest / max(float(interest.max()), _MIN_INTEREST_SCALE) / max(selection_count, 1)
    min_distances = np.ones(photo_count)
    coverage_gains = coverage_matrix.sum(axis=1)

    selected_indices: list[int] = []
    for _ in range(selection_count):
        objective_values = np.dot(weights, [interest_gains, min_distances, coverage_gains / photo_count])
        objective_values[selected_indices] = -np.inf
        best_index = int(np.argmax(objective_values))
        selected_indices.append(best_index)

        min_distances = np.minimum(min_distances, min_distances[best_index])
        min_distances = np.minimum(min_distances, 1 - similarities[best_index])
        newly_covered_mask = coverage_matrix[best_index] & ~covered_mask
        coverage_gains = coverage_gains - coverage_matrix[newly_covered_mask].sum(axis=0)
        covered_mask |= newly_covered_mask
    return np.array(selected_indices, int)


def _compute_jaccard_similarities(concept_presence: Mask) -> FloatMatrix:
    """Return the Jaccard index of the concepts of each pair of photos, with 1 on the diagonal."""
    indicators = concept_presence.astype(np.float32)
    concept_counts = indicators.sum(axis=1)
    intersection_sizes = indicators @ indicators.T
    union_sizes = concept_counts[:, None] + concept_counts - intersection_sizes
    similarities = intersection_sizes / np.maximum(union_sizes, 1)
    np.fill_diagonal(similarities, 1)
    return similarities


def _score_by_importance(_album: Album, _model: PreferenceModel, importance: FloatColumn) -> FloatColumn:
    return importance


def _score_by_duplicate_set(album: Album, model: PreferenceModel, _importance: FloatColumn) -> FloatColumn:
    """Give each photo the mean log-odds of its duplicate set. The second classifier only orders the set's shots."""
    set_ids = album.duplicate_set_ids
    ranks_in_set = compute_group_ranks(set_ids, model.score_within_duplicate_sets(album))
    mean_log_odds_by_set = compute_group_means(set_ids, model.predict_log_odds(album))
    return mean_log_odds_by_set[set_ids] - _SHOT_RANK_PENALTY * ranks_in_set


def _score_by_quality_and_faces(album: Album, _model: PreferenceModel, _importance: FloatColumn) -> FloatColumn:
    return _BASELINE_QUALITY_WEIGHT * album.quality_scores + _BASELINE_FACE_COUNT_WEIGHT * album.face_counts


def _score_by_interest(album: Album, _model: PreferenceModel, _importance: FloatColumn) -> FloatColumn:
    """Return each photo's quality, multiplied by one more than the number of `_INTERESTING_CONCEPTS` that it shows."""
    presence_masks = [album.get_concept_scores(name) >= CONCEPT_PRESENCE_THRESHOLD for name in _INTERESTING_CONCEPTS]
    return album.quality_scores * (1 + np.count_nonzero(presence_masks, axis=0))


class SelectionMethod(NamedTuple):
    select_rows: Callable[[SelectionContext], RowIndices]
    compute_scores: Callable[[Album, PreferenceModel, FloatColumn], FloatColumn] = _score_by_importance


_IMPORTANCE_SUMMARY_WEIGHTS = _SummaryWeights(interest=0.6, diversity=0.1, coverage=0.3)
_EQUAL_SUMMARY_WEIGHTS = _SummaryWeights(interest=1 / 3, diversity=1 / 3, coverage=1 / 3)

SELECTION_METHODS = {
    "expo": SelectionMethod(_select_by_score),
    "f-expo": SelectionMethod(_select_by_score_filtered),
    "basic": SelectionMethod(_select_round_robin),
    "mixed": SelectionMethod(_select_proportionally),
    "filtered": SelectionMethod(_select_round_robin_filtered),
    "greedy": SelectionMethod(_select_greedy),
    "filtered+greedy": SelectionMethod(_select_greedy_filtered),
    "summopt++": SelectionMethod(partial(_select_summary, _IMPORTANCE_SUMMARY_WEIGHTS)),
    "reduction": SelectionMethod(_select_by_score, _score_by_duplicate_set),
    "clustering": SelectionMethod(_select_round_robin, _score_by_quality_and_faces),
    "summopt": SelectionMethod(partial(_select_summary, _EQUAL_SUMMARY_WEIGHTS), _score_by_interest),
}


def select_photos(
    album: Album, preference_model: PreferenceModel, method_name: str, *selection_counts: int
) -> SelectionResult:
    """Return each photo's importance, and a selection from `album` for each of `selection_counts`.

    With every method, favourites come first, the second shot of a duplicate set comes only after the first shot of
    every set, and junk comes last. The method chooses only within the last tier that is needed.
    """
    method = SELECTION_METHODS[method_name]
    importance, junk_mask = preference_model.predict_importance(album)
    scores = method.compute_scores(album, preference_model, importance)
    tiers = _assign_tiers(album, scores, junk_mask)

    selected_masks = []
    for requested_count in selection_counts:
        selection_count = min(requested_count, album.photo_count)
        if selection_count == 0:
            selected_masks.append(np.zeros(album.photo_count, bool))
            continue
        last_tier = np.sort(tiers)[selection_count - 1]
        selected_mask = tiers < last_tier
        candidate_rows = np.flatnonzero(tiers == last_tier)
        remaining_count = selection_count - int(selected_mask.sum())
        context = SelectionContext(album, preference_model, scores, candidate_rows, remaining_count)
        selected_mask[method.select_rows(context)] = True
        selected_masks.append(selected_mask)
    return SelectionResult(importance, selected_masks)


def _assign_tiers(album: Album, scores: FloatColumn, junk_mask: Mask) -> IntColumn:
    """Return each photo's tier. A photo is selected only after all photos of lower tiers."""
    favourite_offsets = np.where(album.favourite_mask, _PRIORITY_SCORE_OFFSET, 0)
    junk_offsets = np.where(junk_mask, _PRIORITY_SCORE_OFFSET, 0)
    ranks_in_set = compute_group_ranks(album.duplicate_set_ids, scores + favourite_offsets - junk_offsets)
    first_junk_tier = album.photo_count  # exceeds every rank
    tiers = ranks_in_set + np.where(junk_mask, first_junk_tier, 0)
    return np.where(album.favourite_mask, _FAVOURITE_TIER, tiers)
