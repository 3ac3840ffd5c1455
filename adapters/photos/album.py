"""Represents an album as columns, and derives the features that depend on the album as a whole."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.photos import clustering, duplicates, image_features
from ebbtide.adapters.photos.analysis import PhotoFeatures
from ebbtide.adapters.photos.concepts import ConceptScorer
from ebbtide.adapters.photos.group_statistics import compute_group_statistics, compute_summary_statistics
from ebbtide.adapters.photos.metadata import PhotoMetadata
from ebbtide.engine.space.columns import Array, FloatColumn, FloatMatrix, IntColumn

PHOTO_FEATURE_GROUPS = ("quality", "faces", "concepts")  # independent of the other photos in the album
FEATURE_GROUPS = (*PHOTO_FEATURE_GROUPS, "collection")

_BATCH_PHOTO_COUNT = 4096

# The features are scaled by constants rather than standardised per album, so that a model trained on one album also
# applies to an album of another size.
_QUALITY_SCALE = 0.4
_CELL_FACE_COUNT_SCALE = 0.04
_CELL_FACE_AREA_SCALE = 0.3
_TOTAL_FACE_COUNT_SCALE = 0.08
_SEMANTIC_SCALE = 0.2
_ALBUM_COUNT_SCALE = 0.01
_CLUSTER_COUNT_SCALE = 0.03
_QUALITY_STATISTIC_SCALE = 0.1
_DUPLICATE_SET_SCALE = 0.1


class SemanticScores(NamedTuple):
    """Probabilities, one for each photo, that are derived from the image embeddings."""

    people: FloatColumn
    joy: FloatColumn
    beauty: FloatColumn
    document_scan: FloatColumn
    accident: FloatColumn


class Album:
    """The photos of an album, one per row, sorted by capture time with undated photos last.

    Attributes:
        input_indices: For each row, the index of its photo in the constructor's `features` and `metadata`.
        quality_features: One column for each of `image_features.QUALITY_FEATURE_NAMES`.
        face_features: For each photo, the result of `image_features.compute_face_features`.
        duplicate_set_ids: For each photo, an ID that it shares with its near-duplicates.
        duplicate_set_sizes: The number of photos in each duplicate set, indexed by its ID.
        cluster_ids: For each photo, the ID of its event. A duplicate set never spans two clusters.
    """

    def __init__(
        self, features: Sequence[PhotoFeatures], metadata: Sequence[PhotoMetadata], concept_scorer: ConceptScorer
    ) -> None:
        self._concept_scorer = concept_scorer
        self.photo_count = len(metadata)

        capture_times = np.array([photo.capture_time for photo in metadata], float)
        self.input_indices = np.argsort(capture_times, kind="stable")
        self.capture_times = capture_times[self.input_indices]
        self.ratings = np.array([photo.rating for photo in metadata], float)[self.input_indices]
        self.favourite_mask = np.array([photo.is_favourite for photo in metadata], bool)[self.input_indices]

        sorted_features = [features[index] for index in self.input_indices]
        self.long_side_pixels = np.array([photo.long_side_pixels for photo in sorted_features])
        self.quality_features = np.array([photo.quality_features for photo in sorted_features])
        self.quality_scores = self.quality_features[:, -1]
        face_boxes_by_photo = (np.reshape(photo.face_boxes, (-1, 4)) for photo in sorted_features)
        self.face_features = np.array([image_features.compute_face_features(boxes) for boxes in face_boxes_by_photo])
        self.face_counts = self.face_features[:, -1]
        self.embeddings = _decode_matrix([photo.embedding for photo in sorted_features], np.float16).astype(np.float32)

        flat_thumbnails = _decode_matrix([photo.perceptual_thumbnail for photo in sorted_features], np.uint8)
        thumbnails = flat_thumbnails.reshape(self.photo_count, image_features.PERCEPTUAL_THUMBNAIL_SIDE_PIXELS, -1)
        self.duplicate_set_ids = duplicates.find_duplicate_sets(self.embeddings, self.capture_times, thumbnails)
        self.duplicate_set_sizes = np.bincount(self.duplicate_set_ids)
        self.cluster_ids = self._assign_clusters()

    @cached_property
    def concept_scores(self) -> FloatMatrix:
        """Scores in [0, 1], with one row for each photo and one column for each concept."""
        return self._map_embedding_batches(self._concept_scorer.compute_concept_scores)

    @cached_property
    def semantic_scores(self) -> SemanticScores:
        score_matrix = self._map_embedding_batches(self._compute_semantic_scores)
        return SemanticScores(*score_matrix.T)

    def get_concept_scores(self, concept_name: str) -> FloatColumn:
        """Return each photo's score for `concept_name`, or zeros if that concept is not configured."""
        concept_names = self._concept_scorer.concept_names
        if concept_name not in concept_names:
            return np.zeros(self.photo_count)
        return self.concept_scores[:, concept_names.index(concept_name)]

    def build_feature_matrix(self, feature_groups: Sequence[str] = FEATURE_GROUPS) -> FloatMatrix:
        """Return the classifier input: one row for each photo, with the scaled features of `feature_groups`."""
        blocks = [block for group_name in feature_groups for block in self._build_feature_blocks(group_name)]
        return np.hstack(blocks, dtype=np.float32)

    def _assign_clusters(self) -> IntColumn:
        """Cluster the photos, and move each duplicate set into the cluster of its first photo."""
        _, first_row_by_set = np.unique(self.duplicate_set_ids, return_index=True)
        first_rows = first_row_by_set[self.duplicate_set_ids]
        cluster_ids = clustering.cluster_photos(self.capture_times, self.embeddings)
        return _renumber_by_first_occurrence(cluster_ids[first_rows])

    def _map_embedding_batches(self, transform: Callable[[FloatMatrix], FloatMatrix]) -> FloatMatrix:
        """Apply `transform` to the embeddings in batches, which bounds the size of its temporary arrays."""
        batch_starts = range(0, self.photo_count, _BATCH_PHOTO_COUNT)
        batches = (self.embeddings[start : start + _BATCH_PHOTO_COUNT] for start in batch_starts)
        return np.concatenate([transform(batch) for batch in batches])

    def _compute_semantic_scores(self, embeddings: FloatMatrix) -> FloatMatrix:
        """Return one row for each of `embeddings`, and one column for each field of `SemanticScores`."""
        scorer = self._concept_scorer
        people = scorer.compute_contrast_probabilities(embeddings, scorer.table.people)
        joy = scorer.compute_contrast_probabilities(embeddings, scorer.table.joy)
        beauty = scorer.compute_contrast_probabilities(embeddings, scorer.table.beauty)
        junk = scorer.compute_junk_probabilities(embeddings)
        return np.column_stack([people, joy, beauty, junk.document_scan, junk.accident])

    def _build_feature_blocks(self, group_name: str) -> list[FloatMatrix]:
        """Return the matrices, each with one row per photo, that make up the feature group `group_name`."""
        match group_name:
            case "quality":
                return [self.quality_features * _QUALITY_SCALE]
            case "faces":
                column_scales = np.repeat(
                    [_CELL_FACE_COUNT_SCALE, _CELL_FACE_AREA_SCALE, _TOTAL_FACE_COUNT_SCALE],
                    [image_features.GRID_CELL_COUNT, image_features.GRID_CELL_COUNT, 1],
                )
                return [np.sqrt(self.face_features) * column_scales]
            case "concepts":
                # The embedding replaces the concept scores, because each concept's log-odds are a projection of it.
                scores = self.semantic_scores
                return [self.embeddings, np.column_stack([scores.people, scores.joy, scores.beauty]) * _SEMANTIC_SCALE]
            case "collection":
                return [
                    np.tile(self._build_album_features(), (self.photo_count, 1)),
                    self._build_cluster_features()[self.cluster_ids],
                    self._build_duplicate_set_features(),
                ]
            case _:
                raise ValueError(f"unknown feature group {group_name!r}; expected one of {FEATURE_GROUPS}")

    def _build_album_features(self) -> FloatColumn:
        """Return one vector that describes the size, structure and quality of the whole album."""
        cluster_sizes = np.bincount(self.cluster_ids)
        multi_photo_set_sizes = self.duplicate_set_sizes[self.duplicate_set_sizes > 1]
        counts = [
            self.photo_count,
            len(cluster_sizes),
            len(multi_photo_set_sizes),
            *compute_summary_statistics(multi_photo_set_sizes),
            *compute_summary_statistics(self.face_counts),
            *compute_summary_statistics(cluster_sizes),
        ]
        quality_mean, quality_deviation, _, _ = compute_summary_statistics(self.quality_scores)
        quality_features = np.array([quality_mean, quality_deviation]) * _QUALITY_STATISTIC_SCALE
        return np.concatenate([np.log1p(counts) * _ALBUM_COUNT_SCALE, quality_features])

    def _build_cluster_features(self) -> FloatMatrix:
        """Return one row for each cluster, with its quality statistics, mean face count and size."""
        quality_statistics = compute_group_statistics(self.cluster_ids, self.quality_scores)
        mean_face_counts = compute_group_statistics(self.cluster_ids, self.face_counts)[:, 0]
        cluster_sizes = np.bincount(self.cluster_ids)
        log_counts = np.log1p([mean_face_counts, cluster_sizes]).T
        return np.hstack([quality_statistics * _QUALITY_STATISTIC_SCALE, log_counts * _CLUSTER_COUNT_SCALE])

    def _build_duplicate_set_features(self) -> FloatMatrix:
        """Return one row for each photo, with whether it has near-duplicates and the log size of its set."""
        set_size_by_row = self.duplicate_set_sizes[self.duplicate_set_ids]
        return np.column_stack([set_size_by_row > 1, np.log(set_size_by_row)]) * _DUPLICATE_SET_SCALE


def _renumber_by_first_occurrence(labels: IntColumn) -> IntColumn:
    """Replace `labels` with consecutive integers from 0, assigned in order of first occurrence."""
    _, first_indices, label_codes = np.unique(labels, return_index=True, return_inverse=True)
    occurrence_ranks = np.argsort(np.argsort(first_indices))
    return occurrence_ranks[label_codes]


def _decode_matrix(encoded_rows: list[bytes], dtype: type) -> Array:
    """Return a matrix with one row for each of `encoded_rows`, which are equally long buffers of `dtype` values."""
    return np.frombuffer(b"".join(encoded_rows), dtype).reshape(len(encoded_rows), -1)
