"""Trains a linear ranking model (RankSVM), and selects features for it."""

import warnings
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from ebbtide.engine.errors import OperationRejectedError, format_missing_extra
from ebbtide.engine.replay.ranking_metrics import compute_ndcg
from ebbtide.engine.space.columns import (
    FloatColumn,
    FloatMatrix,
    IntColumn,
    RowSelector,
    pack_pairs,
    take_column_rows,
)

MISSING_EXTRA_MESSAGE = format_missing_extra("posts")

_MAX_PAIRS_PER_EXAMPLE = 10
_MAX_PAIR_COUNT = 100_000
_TOTAL_PAIR_COST = 1.0  # the SVM's parameter C, summed over all pairs
_VARIANCE_FLOOR = 0.01  # keeps scaling from amplifying a feature that is nearly constant
_SELECTION_NDCG_CUTOFF = 10
_REDUNDANCY_PENALTY = 0.02  # GAS subtracts this from the NDCG of a feature that ranks exactly like a selected one


class PairwiseDifferences(NamedTuple):
    """For each pair of examples, the values of the higher-rated example minus those of the lower-rated one."""

    features: FloatMatrix
    gains: FloatColumn


class RankingExamples(NamedTuple):
    """Rated items, one per row. Only examples that have the same user id are compared with each other."""

    features: FloatMatrix
    ratings: FloatColumn
    user_ids: IntColumn

    @property
    def example_count(self) -> int:
        return len(self.ratings)

    @property
    def feature_count(self) -> int:
        return int(self.features.shape[1])

    def take_rows(self, rows: RowSelector) -> RankingExamples:
        return RankingExamples(*take_column_rows(self, rows))

    def take_columns(self, columns: list[int]) -> RankingExamples:
        return self._replace(features=self.features[:, columns])

    def drop_unrated(self) -> RankingExamples:
        """Return the examples whose rating is not NaN."""
        return self.take_rows(~np.isnan(self.ratings))

    def sample_pairwise_differences(self) -> PairwiseDifferences:
        """Return the differences within pairs of examples that have the same user and different ratings.

        The number of such pairs is quadratic in the number of examples. Above a linear limit, a deterministic sample
        of them is used.
        """
        sort_keys = pack_pairs(self.user_ids, self.ratings.astype(int))
        order = np.argsort(sort_keys)
        sorted_keys = sort_keys[order]
        user_start_keys = pack_pairs(self.user_ids, np.zeros(self.example_count, int))
        user_starts = np.searchsorted(sorted_keys, user_start_keys)
        lower_rated_counts = np.searchsorted(sorted_keys, sort_keys) - user_starts

        pair_count = lower_rated_counts.sum()
        max_pair_count = min(_MAX_PAIRS_PER_EXAMPLE * self.example_count, _MAX_PAIR_COUNT)
        if pair_count <= max_pair_count:
            pair_indices = np.arange(pair_count)
        else:
            pair_indices = np.random.default_rng(0).integers(pair_count, size=max_pair_count)

        # Each example has a consecutive range of pair indices, with one index for each lower-rated example.
        range_ends = np.cumsum(lower_rated_counts)
        higher_rows = np.searchsorted(range_ends, pair_indices, side="right")
        offsets_in_user = range_ends[higher_rows] - 1 - pair_indices
        lower_rows = order[user_starts[higher_rows] + offsets_in_user]
        return PairwiseDifferences(
            features=self.features[higher_rows] - self.features[lower_rows],
            gains=2.0 ** self.ratings[higher_rows] - 2.0 ** self.ratings[lower_rows],
        )


def is_sklearn_installed() -> bool:
    return find_spec("sklearn") is not None


def train_rank_svm(examples: RankingExamples) -> FloatColumn:
    """Return the weight of each feature, or zeros if no two ratings by the same user differ.

    Each pair of examples is weighted by its difference in gain, as in NDCG.

    Raises:
        OperationRejectedError: scikit-learn is not installed.
    """
    if not is_sklearn_installed():
        raise OperationRejectedError(f"training {MISSING_EXTRA_MESSAGE}")
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    differences = examples.sample_pairwise_differences()
    pair_count = len(differences.gains)
    if not pair_count:
        return np.zeros(examples.feature_count)
    feature_scales = np.sqrt((differences.features**2).mean(axis=0) + _VARIANCE_FLOOR)

    # The classifier requires two classes, so every second pair is negated, and a single pair is used twice.
    pair_indices = np.arange(max(pair_count, 2)) % pair_count
    labels = np.resize([1, -1], len(pair_indices))
    samples = differences.features[pair_indices] / feature_scales * labels[:, None]
    sample_weights = differences.gains[pair_indices]

    classifier = LinearSVC(C=_TOTAL_PAIR_COST / sample_weights.sum(), fit_intercept=False, dual=False)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier.fit(samples, labels, sample_weight=sample_weights)
    return classifier.coef_[0] / feature_scales


def compute_mean_user_ndcg(examples: RankingExamples, scores: FloatColumn, cutoff: int) -> float:
    """Return the mean NDCG of `scores` over the users who gave any rating above 0.

    The gain of an example is 2 ** rating - 1. Equal scores are ordered pseudo-randomly, with a fixed seed.
    """
    _, user_codes = np.unique(examples.user_ids, return_inverse=True)
    return compute_ndcg(
        2.0**examples.ratings - 1,
        scores,
        cutoff=cutoff,
        group_codes=user_codes,
        tie_breakers=np.random.default_rng(0).random(len(scores)),
    )


def select_features(examples: RankingExamples, feature_count: int) -> dict[str, list[int]]:
    """Return the column indices of up to `feature_count` features for each of two selection methods.

    "TOP" selects the features that have the highest NDCG individually. "GAS" (greedy search algorithm) also penalises
    a feature for its rank correlation with those that are already selected.
    """
    columns = examples.features.T
    descending_ndcg = np.array([compute_mean_user_ndcg(examples, column, _SELECTION_NDCG_CUTOFF) for column in columns])
    ascending_ndcg = np.array([compute_mean_user_ndcg(examples, -column, _SELECTION_NDCG_CUTOFF) for column in columns])
    best_ndcg = np.nan_to_num(np.maximum(descending_ndcg, ascending_ndcg))
    directions = np.where(descending_ndcg >= ascending_ndcg, 1, -1)

    # For each pair and feature: 1 if the feature orders the pair correctly, -1 if incorrectly, and 0 for a tie.
    concordances = np.sign(examples.sample_pairwise_differences().features, dtype=np.float32) * directions
    norms = np.sqrt(np.abs(concordances).sum(axis=0))
    kendall_taus = concordances.T @ concordances / np.maximum(np.outer(norms, norms), 1)
    importances = np.where(norms > 0, best_ndcg, -1.0)  # A feature that orders no pair comes last.

    top_columns = np.argsort(-importances, kind="stable")[:feature_count].tolist()
    return {"TOP": top_columns, "GAS": _select_greedily(importances, kendall_taus, len(top_columns))}


def _select_greedily(importances: FloatColumn, similarities: FloatMatrix, feature_count: int) -> list[int]:
    """Repeatedly select the most important feature, and penalise the others by their similarity to it."""
    remaining_importances = importances.copy()
    selected_columns = []
    for _ in range(feature_count):
        best_column = int(remaining_importances.argmax())
        selected_columns.append(best_column)
        remaining_importances -= _REDUNDANCY_PENALTY * similarities[best_column]
        remaining_importances[best_column] = -np.inf
    return selected_columns
