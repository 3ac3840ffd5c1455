"""Predicts which photos a user would pick.

A prediction starts from the prior, and blends in a classifier trained on other users' picks and then one trained on
the user's own. The weight of each classifier grows with its number of picks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.photos import prior, svm
from ebbtide.adapters.photos.album import FEATURE_GROUPS, PHOTO_FEATURE_GROUPS, Album
from ebbtide.adapters.photos.group_statistics import (
    compute_group_means,
    compute_group_statistics,
    compute_summary_statistics,
)
from ebbtide.engine.space.columns import FloatColumn, FloatMatrix, Mask, compute_sigmoid
from ebbtide.engine.space.ranking import compute_group_ranks

HALF_WEIGHT_PICK_COUNT = 5  # with this many picks, a classifier weighs as much as the prediction that it refines

_JUNK_LOG_ODDS = -8.0
_DUPLICATE_LOG_ODDS = -1.0  # for every photo of a duplicate set but the best
_LOG_ODDS_PER_STAR = 0.7
_NEUTRAL_RATING = 2.5
_MIN_NON_JUNK_RATING = 3
_FAVOURITE_RANKING_LOG_ODDS = 100  # ranks a favourite first in its duplicate set

# The importance of a favourite is in [0.95, 1], and that of any other photo in [0, 0.95].
_MIN_FAVOURITE_IMPORTANCE = 0.95
_FAVOURITE_IMPORTANCE_DIVISOR = 20

# These bounds keep the log-odds of a cluster finite.
_MIN_PROBABILITY = 0.01
_MAX_PROBABILITY = 0.99

# Fixed feature scales, as in `album`.
_SHOT_POSITION_SCALE = 0.2
_CLUSTER_COUNT_SCALE = 0.3
_CLUSTER_STATISTIC_SCALE = 0.05
_CLUSTER_QUALITY_SCALE = 0.3
_CLUSTER_EMBEDDING_SCALE = 0.5
_ALBUM_COUNT_SCALE = 0.05

_SECONDS_PER_HOUR = 3600
_MIN_CLUSTERING_VECTORS = 4
_MIN_VECTOR_NORM = 1e-6


class TrainingAlbum(NamedTuple):
    album: Album
    picked_mask: Mask
    user: str = ""


class ImportancePrediction(NamedTuple):
    importance: FloatColumn  # the probability that each photo would be picked
    junk_mask: Mask


class _LabelledFeatures(NamedTuple):
    features: FloatMatrix
    labels: Mask


class _WeightedClassifier(NamedTuple):
    classifier: svm.CalibratedSvm
    blend_weight: float


class _Task(Enum):
    """What a classifier predicts."""

    PHOTO = auto()  # whether a photo, or one of its near-duplicates, is picked
    SHOT = auto()  # which photo of a duplicate set is picked
    CLUSTER = auto()  # whether a cluster contains a pick


type SvmTrainer = Callable[[FloatMatrix, Mask], svm.CalibratedSvm]


def compute_blend_weight(pick_count: float) -> float:
    """Return the weight, in [0, 1), of a classifier that was trained on `pick_count` picks."""
    return pick_count / (pick_count + HALF_WEIGHT_PICK_COUNT)


@dataclass
class PreferenceModel:
    """A blend of the prior and trained classifiers. The classifiers for each task are trained on first use.

    Attributes:
        training_sets: The albums for each classifier, ordered from the most general set to the most personal.
        feature_groups: The feature groups that the photo and shot classifiers use.
        trainer: Trains one classifier, and may cache the result.
        uses_prior: If false, the log-odds of photos and junk detection do not use the prior.
    """

    training_sets: Sequence[Sequence[TrainingAlbum]] = ()
    feature_groups: Sequence[str] = FEATURE_GROUPS
    trainer: SvmTrainer = svm.train_svm
    uses_prior: bool = True
    _classifiers_by_task: dict[_Task, list[_WeightedClassifier]] = field(default_factory=dict)

    def predict_log_odds(self, album: Album) -> FloatColumn:
        """Return the log-odds that each photo is picked, without a penalty for near-duplicates."""
        prior_log_odds = prior.compute_prior_log_odds(album) if self.uses_prior else np.zeros(album.photo_count)
        return self._blend_predictions(_Task.PHOTO, album, prior_log_odds)

    def predict_junk_mask(self, album: Album, log_odds: FloatColumn) -> Mask:
        """Return a mask of the rejected photos and of those that the prior considers junk.

        A favourite is never junk. A good rating, or positive `log_odds` from a trained model, overrides the prior,
        because some people collect photos of documents such as tickets.
        """
        rejected_mask = (album.ratings < 0) & ~album.favourite_mask
        if not self.uses_prior:
            return rejected_mask
        valued_mask = album.favourite_mask | (album.ratings >= _MIN_NON_JUNK_RATING)
        if self._classifiers_by_task.get(_Task.PHOTO):
            valued_mask |= log_odds > 0
        return rejected_mask | (prior.compute_junk_mask(album) & ~valued_mask)

    def predict_importance(self, album: Album) -> ImportancePrediction:
        """Return each photo's importance, adjusted for ratings, junk, near-duplicates and favourites."""
        model_log_odds = self.predict_log_odds(album)
        junk_mask = self.predict_junk_mask(album, model_log_odds)
        rating_offsets = np.where(album.ratings > 0, album.ratings - _NEUTRAL_RATING, 0)
        log_odds = model_log_odds + _LOG_ODDS_PER_STAR * rating_offsets + np.where(junk_mask, _JUNK_LOG_ODDS, 0)

        ranking_scores = log_odds + np.where(album.favourite_mask, _FAVOURITE_RANKING_LOG_ODDS, 0)
        ranks_in_set = compute_group_ranks(album.duplicate_set_ids, ranking_scores)
        log_odds += np.where(ranks_in_set > 0, _DUPLICATE_LOG_ODDS, 0)

        probabilities = compute_sigmoid(log_odds)
        favourite_importance = _MIN_FAVOURITE_IMPORTANCE + probabilities / _FAVOURITE_IMPORTANCE_DIVISOR
        ordinary_importance = probabilities * _MIN_FAVOURITE_IMPORTANCE
        importance = np.where(album.favourite_mask, favourite_importance, ordinary_importance)
        return ImportancePrediction(importance, junk_mask)

    def score_within_duplicate_sets(self, album: Album) -> FloatColumn:
        """Return scores that rank the photos of each duplicate set, as the second classifier of `reduction`."""
        return self._blend_predictions(_Task.SHOT, album, prior.compute_quality_log_odds(album))

    def predict_picked_cluster_mask(self, album: Album) -> Mask:
        """Return, for each cluster, whether it is predicted to contain a pick.

        The prior for a cluster is the probability that at least one of its photos is picked.
        """
        pick_probabilities = compute_sigmoid(self.predict_log_odds(album))
        log_unpicked_probabilities = np.log1p(-pick_probabilities * _MAX_PROBABILITY)
        no_pick_probabilities = np.exp(np.bincount(album.cluster_ids, weights=log_unpicked_probabilities))
        no_pick_probabilities = np.clip(no_pick_probabilities, _MIN_PROBABILITY, _MAX_PROBABILITY)
        prior_log_odds = np.log((1 - no_pick_probabilities) / no_pick_probabilities)
        return self._blend_predictions(_Task.CLUSTER, album, prior_log_odds) >= 0

    def _blend_predictions(self, task: _Task, album: Album, prior_log_odds: FloatColumn) -> FloatColumn:
        """Blend each classifier's prediction for `task` into `prior_log_odds`, training the classifiers if needed."""
        if task not in self._classifiers_by_task:
            self._classifiers_by_task[task] = self._train_classifiers(task)
        log_odds = prior_log_odds
        for classifier, weight in self._classifiers_by_task[task]:
            classifier_log_odds = classifier.predict_log_odds(self._build_features(task, album))
            log_odds = (1 - weight) * log_odds + weight * classifier_log_odds
        return log_odds

    def _train_classifiers(self, task: _Task) -> list[_WeightedClassifier]:
        """Train a classifier for `task` on each training set that has enough examples of both classes."""
        classifiers = []
        for training_albums in self.training_sets:
            if not training_albums:
                continue
            features, labels = _concatenate_examples([self._build_examples(task, album) for album in training_albums])
            if svm.has_enough_examples(labels):
                classifier = self.trainer(features, labels)
                classifiers.append(_WeightedClassifier(classifier, compute_blend_weight(int(labels.sum()))))
        return classifiers

    def _build_examples(self, task: _Task, training_album: TrainingAlbum) -> _LabelledFeatures:
        """Return the examples that `training_album` provides for `task`."""
        album = training_album.album
        picked_mask = training_album.picked_mask
        features = self._build_features(task, album)
        match task:
            case _Task.PHOTO:
                # One photo represents each duplicate set: a pick if there is one, and otherwise the best in quality.
                priorities = np.where(picked_mask, 1, 0) + album.quality_scores / 2
                representative_mask = compute_group_ranks(album.duplicate_set_ids, priorities) == 0
                return _LabelledFeatures(features[representative_mask], picked_mask[representative_mask])
            case _Task.SHOT:
                # Only a set with both picked and unpicked photos shows a preference between its shots.
                picked_fractions = compute_group_means(album.duplicate_set_ids, picked_mask)[album.duplicate_set_ids]
                mixed_set_mask = (picked_fractions > 0) & (picked_fractions < 1)
                return _LabelledFeatures(features[mixed_set_mask], picked_mask[mixed_set_mask])
            case _Task.CLUSTER:
                pick_counts = np.bincount(album.cluster_ids, weights=picked_mask)
                return _LabelledFeatures(features, pick_counts > 0)

    def _build_features(self, task: _Task, album: Album) -> FloatMatrix:
        match task:
            case _Task.PHOTO:
                return album.build_feature_matrix(self.feature_groups)
            case _Task.SHOT:
                return self._build_shot_features(album)
            case _Task.CLUSTER:
                return self._build_cluster_features(album)

    def _build_shot_features(self, album: Album) -> FloatMatrix:
        """Return each photo's features and its position in its duplicate set, relative to the means of that set."""
        set_ids = album.duplicate_set_ids
        photo_feature_groups = [name for name in self.feature_groups if name in PHOTO_FEATURE_GROUPS]
        photo_features = album.build_feature_matrix(photo_feature_groups or FEATURE_GROUPS)
        chronological_ranks = compute_group_ranks(set_ids, -np.arange(album.photo_count))
        relative_positions = chronological_ranks / album.duplicate_set_sizes[set_ids]
        features = np.column_stack([photo_features, relative_positions.astype(np.float32) * _SHOT_POSITION_SCALE])
        return features - compute_group_means(set_ids, features)[set_ids]

    def _build_cluster_features(self, album: Album) -> FloatMatrix:
        """Return one row for each cluster, with its size and statistics of its photos."""
        cluster_ids = album.cluster_ids
        set_size_by_row = album.duplicate_set_sizes[album.duplicate_set_ids]
        has_duplicates = set_size_by_row > 1
        photo_counts = np.bincount(cluster_ids)
        duplicate_photo_counts = np.bincount(cluster_ids, weights=has_duplicates)
        duplicate_set_counts = np.bincount(cluster_ids, weights=np.where(has_duplicates, 1 / set_size_by_row, 0))
        counts = np.column_stack([photo_counts, duplicate_photo_counts, duplicate_set_counts])

        elapsed_hours = np.nan_to_num(album.capture_times - album.capture_times[0]) / _SECONDS_PER_HOUR
        statistics = [
            compute_group_statistics(cluster_ids, values)
            for values in (album.face_counts, set_size_by_row, elapsed_hours)
        ]
        quality_means_and_deviations = [
            compute_group_statistics(cluster_ids, values)[:, :2] for values in album.quality_features.T
        ]
        pick_probabilities = compute_sigmoid(self.predict_log_odds(album))
        blocks = [
            np.log1p(counts) * _CLUSTER_COUNT_SCALE,
            np.log1p(np.hstack(statistics)) * _CLUSTER_STATISTIC_SCALE,
            np.hstack(quality_means_and_deviations) * _CLUSTER_QUALITY_SCALE,
            compute_group_statistics(cluster_ids, pick_probabilities),
            compute_group_means(cluster_ids, album.embeddings) * _CLUSTER_EMBEDDING_SCALE,
        ]
        return np.column_stack(blocks).astype(np.float32)


def select_training_sets(
    training_albums: Sequence[TrainingAlbum], user: str, album: Album, adaptation: str
) -> list[list[TrainingAlbum]]:
    """Return the general training set, from other users' albums, followed by the personal set of `user`.

    Args:
        training_albums: The albums of all users.
        user: The user for whom photos are to be selected.
        album: The album from which photos are to be selected.
        adaptation: With "users", the general set is restricted to users with similar preferences. With
            "collections", both sets are restricted to albums similar to `album`. A restriction that would exclude
            every album is not applied.
    """
    general_set, personal_set = _partition_by_user(training_albums, user)
    if adaptation == "users" and personal_set:
        similar_users = _find_similar_users(training_albums, user)
        similar_user_albums = [candidate for candidate in general_set if candidate.user in similar_users]
        general_set = similar_user_albums or general_set
    elif adaptation == "collections":
        similar_albums = _find_similar_albums([*general_set, *personal_set], album)
        general_set, personal_set = _partition_by_user(similar_albums or training_albums, user)
    return [general_set, personal_set]


def _concatenate_examples(examples_by_album: list[_LabelledFeatures]) -> _LabelledFeatures:
    return _LabelledFeatures(
        features=np.concatenate([examples.features for examples in examples_by_album]),
        labels=np.concatenate([examples.labels for examples in examples_by_album]),
    )


def _partition_by_user(albums: Sequence[TrainingAlbum], user: str) -> tuple[list[TrainingAlbum], list[TrainingAlbum]]:
    """Return the albums of other users, and the albums of `user`."""
    other_user_albums = [album for album in albums if album.user != user]
    user_albums = [album for album in albums if album.user == user]
    return other_user_albums, user_albums


def _find_similar_users(training_albums: Sequence[TrainingAlbum], user: str) -> set[str]:
    """Return the users whose mean preference vector is in the same cluster as that of `user`, who must have albums."""
    vectors_by_user: dict[str, list[FloatColumn]] = {user: []}
    for training_album in training_albums:
        vectors_by_user.setdefault(training_album.user, []).append(_compute_preference_vector(training_album))
    mean_vectors = [np.mean(vectors, axis=0) for vectors in vectors_by_user.values()]
    similar_mask = _mask_first_cluster(mean_vectors)
    return {name for name, is_similar in zip(vectors_by_user, similar_mask, strict=True) if is_similar}


def _find_similar_albums(candidates: Sequence[TrainingAlbum], album: Album) -> list[TrainingAlbum]:
    """Return the `candidates` whose descriptor is in the same cluster as that of `album`."""
    candidate_descriptors = [_compute_album_descriptor(candidate.album) for candidate in candidates]
    similar_mask = _mask_first_cluster([_compute_album_descriptor(album), *candidate_descriptors])[1:]
    return [candidate for candidate, is_similar in zip(candidates, similar_mask, strict=True) if is_similar]


def _compute_preference_vector(training_album: TrainingAlbum) -> FloatColumn:
    """Return the unit vector from the mean features of the album to the mean features of its picks."""
    features = training_album.album.build_feature_matrix(PHOTO_FEATURE_GROUPS)
    difference = features[training_album.picked_mask].mean(axis=0) - features.mean(axis=0)
    return difference / max(np.linalg.norm(difference), _MIN_VECTOR_NORM)


def _compute_album_descriptor(album: Album) -> FloatColumn:
    """Return a vector of the album's mean photo features, followed by measures of its size."""
    mean_features = album.build_feature_matrix(PHOTO_FEATURE_GROUPS).mean(axis=0)
    mean_set_size, _, _, _ = compute_summary_statistics(album.duplicate_set_sizes)
    log_counts = np.log1p([album.photo_count, int(album.cluster_ids.max()), mean_set_size])
    return np.concatenate([mean_features, log_counts * _ALBUM_COUNT_SCALE])


def _mask_first_cluster(vectors: Sequence[FloatColumn]) -> Mask:
    """Cluster `vectors` with Ward's method, and return a mask of those in the same cluster as the first vector."""
    from scipy.cluster.hierarchy import fcluster, ward

    if len(vectors) < _MIN_CLUSTERING_VECTORS:
        return np.ones(len(vectors), bool)
    max_cluster_count = max(round(np.sqrt(len(vectors) / 2)), 2)
    cluster_ids = fcluster(ward(np.array(vectors)), max_cluster_count, criterion="maxclust")
    return cluster_ids == cluster_ids[0]
