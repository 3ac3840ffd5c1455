"""Finds sets of near-duplicate photos without comparing all pairs.

Two photos are near-duplicates if they are shots of the same scene, or copies of the same image.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ebbtide.engine.space.columns import Array, FloatColumn, FloatMatrix, IntColumn, RowIndices

_SCENE_WINDOW_PHOTOS = 50  # the number of preceding photos with which each photo is compared

# The cosine similarity that two shots of one scene need increases with the time between them.
_TIME_GAPS_SECONDS = (2, 20, 300, 3600)
_SCENE_SIMILARITY_THRESHOLDS = (0.85, 0.89, 0.93, 0.96)
_UNDATED_SIMILARITY_THRESHOLD = 0.93  # undated photos are compared in the order of their file names
_MAX_LAYOUT_BONUS = 0.05  # lowers the threshold if the light and dark areas of two shots coincide
_SCENE_MEAN_TOLERANCE = 0.025  # lowers the threshold for the mean similarity to all shots of a scene

_DCT_BLOCK_SIZE = 5
_MIN_DESCRIPTOR_NORM = 20  # avoids amplifying the noise of a blank image
_COPY_NEIGHBOUR_COUNT = 4
_MAX_COPY_DESCRIPTOR_DISTANCE = 0.12
_MIN_COPY_SIMILARITY = 0.7


class _RowPairs(NamedTuple):
    source_rows: RowIndices
    target_rows: RowIndices


def find_duplicate_sets(embeddings: FloatMatrix, capture_times: FloatColumn, thumbnails: Array) -> IntColumn:
    """Return, for each photo, an ID that it shares with its near-duplicates.

    Args:
        embeddings: One unit vector for each photo.
        capture_times: Ascending, with NaN for undated photos last.
        thumbnails: One square perceptual thumbnail for each photo.
    """
    photo_count = len(capture_times)
    copy_pairs = _find_copy_pairs(embeddings, thumbnails)
    scene_start_rows = _find_scene_start_rows(embeddings, capture_times, thumbnails)

    # Each photo is linked to the first shot of its scene and to its copies.
    source_rows = np.concatenate([np.arange(photo_count), copy_pairs.source_rows])
    target_rows = np.concatenate([scene_start_rows, copy_pairs.target_rows])
    edge_flags = np.ones(len(source_rows), bool)
    graph = coo_array((edge_flags, (source_rows, target_rows)), shape=(photo_count, photo_count))
    _, set_ids = connected_components(graph, directed=False)
    return set_ids


def _find_scene_start_rows(embeddings: FloatMatrix, capture_times: FloatColumn, thumbnails: Array) -> RowIndices:
    """Return, for each photo, the row of the first shot of its scene.

    A photo joins the scene of the best-matching recent photo, but only if it is also similar to that scene on
    average. Otherwise a series of gradually changing shots, as on a slow walk, would become a single scene.
    """
    layouts = _normalise_thumbnails(thumbnails)
    scene_start_rows = np.arange(len(capture_times))
    totals_by_scene: dict[int, tuple[FloatColumn, int]] = {}  # the sum of the embeddings, and the number of shots
    for row in range(1, len(capture_times)):
        embedding = embeddings[row]
        window = slice(max(row - _SCENE_WINDOW_PHOTOS, 0), row)

        gaps_seconds = capture_times[row] - capture_times[window]
        thresholds = np.interp(gaps_seconds, _TIME_GAPS_SECONDS, _SCENE_SIMILARITY_THRESHOLDS)
        thresholds = np.nan_to_num(thresholds, nan=_UNDATED_SIMILARITY_THRESHOLD)
        layout_correlations = layouts[window] @ layouts[row]
        thresholds -= _MAX_LAYOUT_BONUS * np.maximum(2 * layout_correlations - 1, 0)

        margins = embeddings[window] @ embedding - thresholds
        best_index = int(np.argmax(margins))
        if margins[best_index] >= 0:
            start_row = int(scene_start_rows[window.start + best_index])
            embedding_sum, shot_count = totals_by_scene.get(start_row, (embeddings[start_row], 1))
            if embedding_sum @ embedding >= (thresholds[best_index] - _SCENE_MEAN_TOLERANCE) * shot_count:
                scene_start_rows[row] = start_row
                totals_by_scene[start_row] = (embedding_sum + embedding, shot_count + 1)
    return scene_start_rows


def _normalise_thumbnails(thumbnails: Array) -> FloatMatrix:
    """Return each thumbnail as a centred unit vector, so that a dot product is a correlation coefficient."""
    vectors = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
    return vectors


def _find_copy_pairs(embeddings: FloatMatrix, thumbnails: Array) -> _RowPairs:
    """Return the pairs of photos that are copies of one image, possibly resized, mirrored or rotated."""
    candidates = _find_similar_descriptors(_compute_copy_descriptors(thumbnails))
    confirmed_pairs = [
        (source_row, target_row)
        for source_row, target_row in zip(candidates.source_rows, candidates.target_rows, strict=True)
        if source_row != target_row and embeddings[source_row] @ embeddings[target_row] >= _MIN_COPY_SIMILARITY
    ]
    source_rows, target_rows = np.array(confirmed_pairs, int).reshape(-1, 2).T
    return _RowPairs(source_rows, target_rows)


def _compute_copy_descriptors(thumbnails: Array) -> FloatMatrix:
    """Return a vector for each thumbnail that does not change when the image is mirrored or rotated.

    Mirroring an image changes only the signs of its DCT coefficients, and rotating it also transposes them. The
    descriptor therefore consists of the sums and absolute differences of the magnitudes and their transpose.
    """
    coefficients = dctn(thumbnails.astype(np.float32), axes=(1, 2), norm="ortho")
    magnitudes = np.abs(coefficients[:, :_DCT_BLOCK_SIZE, :_DCT_BLOCK_SIZE])
    transposed_magnitudes = magnitudes.swapaxes(1, 2)
    upper_triangle = np.triu_indices(_DCT_BLOCK_SIZE)
    strict_upper_triangle = np.triu_indices(_DCT_BLOCK_SIZE, 1)
    sums = (magnitudes + transposed_magnitudes)[:, *upper_triangle]
    differences = np.abs(magnitudes - transposed_magnitudes)[:, *strict_upper_triangle]

    descriptors = np.hstack([sums[:, 1:], differences])  # the first coefficient is only the mean brightness
    descriptors /= np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), _MIN_DESCRIPTOR_NORM)
    return descriptors


def _find_similar_descriptors(descriptors: FloatMatrix) -> _RowPairs:
    """Return pairs of rows whose `descriptors` are equal or close. A row may be paired with itself."""
    unique_descriptors, first_rows, unique_index_by_row = np.unique(
        descriptors, axis=0, return_index=True, return_inverse=True
    )
    _, neighbour_indices = KDTree(unique_descriptors).query(
        unique_descriptors, k=_COPY_NEIGHBOUR_COUNT, eps=1, distance_upper_bound=_MAX_COPY_DESCRIPTOR_DISTANCE
    )
    has_neighbour = neighbour_indices < len(unique_descriptors)  # a missing neighbour has an out-of-range index
    query_indices, neighbour_ranks = np.nonzero(has_neighbour)
    query_rows = first_rows[query_indices]
    neighbour_rows = first_rows[neighbour_indices[query_indices, neighbour_ranks]]

    # Each row is also paired with the first row that has an equal descriptor.
    return _RowPairs(
        source_rows=np.concatenate([query_rows, np.arange(len(descriptors))]),
        target_rows=np.concatenate([neighbour_rows, first_rows[unique_index_by_row]]),
    )
