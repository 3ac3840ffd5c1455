"""Compares rankings by their NDCG on held-out ratings, and reads benchmark data in the SVMlight format."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.posts.rank_svm import (
    MISSING_EXTRA_MESSAGE,
    RankingExamples,
    compute_mean_user_ndcg,
    is_sklearn_installed,
    select_features,
    train_rank_svm,
)
from ebbtide.engine.errors import BadInput, OperationRejectedError, get_first_line
from ebbtide.engine.formatting import format_count
from ebbtide.engine.space.columns import FloatColumn, IntColumn

NDCG_CUTOFFS = (5, 10, 15, 20)

_MIN_RATING_COUNT = 25
_MAX_LEAVE_ONE_OUT_USERS = 50
_DEFAULT_FOLD_COUNT = 5
_TRAINING_ONLY_FOLD = -1
_MAX_SVMLIGHT_RATING = 30
_MAX_PARSER_ERROR_CHARACTERS = 200


@dataclass(frozen=True)
class RankingEvaluation:
    split_description: str  # how the ratings were split into training and test sets
    ndcg_by_ranking: dict[str, list[float]]  # one value for each of NDCG_CUTOFFS


class SvmlightDataset(NamedTuple):
    examples: RankingExamples
    file_indices: IntColumn  # for each example, the index of the file that contains it


class _Split(NamedTuple):
    description: str
    fold_indices: IntColumn  # for each example, the fold in which it is tested, or _TRAINING_ONLY_FOLD


def cross_validate_rankings(
    examples: RankingExamples,
    feature_count: int,
    on_progress: Callable[[str], None],
    baseline_columns: Sequence[int] = (),
    prior_weights: FloatColumn | None = None,
    held_out_flags: IntColumn | None = None,
) -> RankingEvaluation:
    """Train RankSVM on several feature subsets, and return the NDCG of each on held-out examples.

    Args:
        examples: The rated examples.
        feature_count: The number of features that each feature selection method selects.
        on_progress: Receives a status message for each fold.
        baseline_columns: The columns of likes, comments and shares. If provided, they form one more feature subset.
        prior_weights: A weight for each feature. If provided, this fixed ranking is evaluated too.
        held_out_flags: 0 for each training example and 1 for each test example. By default, all examples are
            cross-validated.

    Raises:
        OperationRejectedError: There are too few ratings, no two ratings by the same user differ, or scikit-learn is
            not installed.
    """
    _require_trainable_examples(examples)
    if held_out_flags is None:
        split = _split_by_user(examples.user_ids)
    else:
        fold_indices = np.where(held_out_flags, 0, _TRAINING_ONLY_FOLD)
        split = _Split("trained on the first file, tested on the second", fold_indices)

    scores_by_ranking: defaultdict[str, FloatColumn] = defaultdict(lambda: np.zeros(examples.example_count))
    scores_by_ranking["random"] = np.random.default_rng(1).random(examples.example_count)
    if prior_weights is not None:
        scores_by_ranking["prior"] = examples.features @ prior_weights

    fold_count = split.fold_indices.max() + 1
    for fold_index in range(fold_count):
        on_progress(f"Training: {fold_index + 1} of {fold_count}")
        is_in_fold = split.fold_indices == fold_index
        training_examples = examples.take_rows(~is_in_fold)
        fold_features = examples.features[is_in_fold]
        for ranking_name, columns in _generate_feature_subsets(training_examples, feature_count, baseline_columns):
            weights = train_rank_svm(training_examples.take_columns(columns))
            scores_by_ranking[ranking_name][is_in_fold] = fold_features[:, columns] @ weights

    is_tested = split.fold_indices != _TRAINING_ONLY_FOLD
    test_examples = examples.take_rows(is_tested)
    ndcg_by_ranking = {
        ranking_name: [compute_mean_user_ndcg(test_examples, scores[is_tested], cutoff) for cutoff in NDCG_CUTOFFS]
        for ranking_name, scores in scores_by_ranking.items()
    }
    return RankingEvaluation(split.description, ndcg_by_ranking)


def _require_trainable_examples(examples: RankingExamples) -> None:
    if examples.example_count < _MIN_RATING_COUNT:
        raise OperationRejectedError(
            f"evaluation requires at least {_MIN_RATING_COUNT} ratings, but found {examples.example_count}; "
            "see 'ebbtide posts rate'"
        )
    if not len(examples.sample_pairwise_differences().gains):
        raise OperationRejectedError(
            "training requires two different ratings by the same user; see 'ebbtide posts rate'"
        )


def _generate_feature_subsets(
    training_examples: RankingExamples, feature_count: int, baseline_columns: Sequence[int]
) -> Iterator[tuple[str, list[int]]]:
    """Yield the display name and the column indices of each feature subset to train on."""
    if baseline_columns:
        yield "likes, comments and shares", list(baseline_columns)
    for method_name, columns in select_features(training_examples, feature_count).items():
        yield f"{method_name}, {format_count(len(columns), 'feature')}", columns
    yield "all features", list(range(training_examples.feature_count))


def _split_by_user(user_ids: IntColumn) -> _Split:
    """Assign examples to folds so that each user is in one fold, unless there is only one user."""
    distinct_user_ids, user_codes = np.unique(user_ids, return_inverse=True)
    user_count = len(distinct_user_ids)
    if user_count == 1:
        return _Split(
            f"{_DEFAULT_FOLD_COUNT}-fold cross-validation over the ratings of a single user",
            np.arange(len(user_ids)) % _DEFAULT_FOLD_COUNT,
        )
    if user_count > _MAX_LEAVE_ONE_OUT_USERS:
        return _Split(
            f"{_DEFAULT_FOLD_COUNT}-fold cross-validation over {user_count:,} users",
            user_codes % _DEFAULT_FOLD_COUNT,
        )
    return _Split(f"leave-one-out cross-validation over {user_count} users", user_codes)


def read_svmlight(paths: Sequence[str]) -> SvmlightDataset:
    """Read and concatenate the SVMlight files at `paths`.

    Each query is treated as a user. Queries in different files are always different users.

    Raises:
        BadInput: A file cannot be parsed, lacks query ids, or has a rating that is out of range.
        OperationRejectedError: scikit-learn is not installed.
    """
    if not is_sklearn_installed():
        raise OperationRejectedError(f"reading SVMlight files {MISSING_EXTRA_MESSAGE}")
    from sklearn.datasets import load_svmlight_files

    try:
        arrays = load_svmlight_files(paths, query_id=True)
    except (ValueError, OSError, EOFError) as error:
        cause = get_first_line(error)[:_MAX_PARSER_ERROR_CHARACTERS]
        raise BadInput(f"cannot read {' or '.join(paths)} in the SVMlight format: {cause}") from None
    # The result is a flat list with three arrays for each file.
    features_by_file = arrays[0::3]
    ratings_by_file = arrays[1::3]
    query_ids_by_file = arrays[2::3]

    user_ids_by_file = []
    first_user_id = 0
    for path, ratings, query_ids in zip(paths, ratings_by_file, query_ids_by_file, strict=True):
        user_ids_by_file.append(first_user_id + _resolve_query_codes(path, query_ids, len(ratings)))
        first_user_id += len(ratings)
        if not np.isin(ratings, range(_MAX_SVMLIGHT_RATING + 1)).all():
            raise BadInput(f"{path}: each rating must be an integer from 0 to {_MAX_SVMLIGHT_RATING}")

    examples = RankingExamples(
        features=np.vstack([sparse_features.toarray() for sparse_features in features_by_file]),
        ratings=np.concatenate(ratings_by_file),
        user_ids=np.concatenate(user_ids_by_file),
    )
    example_counts = [len(ratings) for ratings in ratings_by_file]
    return SvmlightDataset(examples, file_indices=np.arange(len(paths)).repeat(example_counts))


def _resolve_query_codes(path: str, query_ids: IntColumn, example_count: int) -> IntColumn:
    """Return the query of each example in the file at `path`, numbered from 0.

    If `query_ids` is empty, read the number of examples in each query from the adjacent file NAME.query.
    """
    sizes_path = f"{path.removesuffix('.gz')}.query"
    if not len(query_ids) and os.path.exists(sizes_path):
        query_sizes = np.loadtxt(sizes_path, int, ndmin=1)
        query_ids = np.arange(len(query_sizes)).repeat(query_sizes)
    if len(query_ids) != example_count:
        raise BadInput(
            f"{path}: each line needs a qid, or {sizes_path} must list query sizes that sum to {example_count}"
        )
    _, query_codes = np.unique(query_ids, return_inverse=True)
    return query_codes
