"""Splits an album into events.

Dated photos are clustered by capture time, following Cooper et al. (2005). The similarity of two photos is
exp(-|time difference| / scale). Undated photos are clustered by their embeddings.
"""

import math
import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from ebbtide.engine.space.columns import FloatColumn, FloatMatrix, IntColumn, Mask

_FINEST_SCALE_SECONDS = 1800.0
_SCALES_SECONDS = _FINEST_SCALE_SECONDS * 2.0 ** np.arange(10, -1, -1)  # from three weeks down to half an hour
_KERNEL_RADIUS_PHOTOS = 3
_MIN_BOUNDARY_NOVELTY = 0.1
_GAP_SIMILARITY_THRESHOLD = 0.01  # consecutive photos that are less similar always belong to different events
_MAX_VISUAL_CLUSTERS = 50
_MAX_KMEANS_SAMPLE_PHOTOS = 3000


def cluster_photos(capture_times: FloatColumn, embeddings: FloatMatrix) -> IntColumn:
    """Return a cluster ID for each photo. `capture_times` must be ascending, with NaN for undated photos last."""
    dated_count = int(np.count_nonzero(~np.isnan(capture_times)))
    temporal_cluster_ids = _cluster_by_time(capture_times[:dated_count])
    temporal_cluster_count = temporal_cluster_ids.max(initial=-1) + 1
    visual_cluster_ids = _cluster_by_embedding(embeddings[dated_count:])
    return np.concatenate([temporal_cluster_ids, temporal_cluster_count + visual_cluster_ids])


def _cluster_by_time(capture_times: FloatColumn) -> IntColumn:
    """Return a cluster ID for each of the ascending `capture_times`.

    Each scale adds its boundaries to those of the coarser scales. The set with the highest confidence is used.
    """
    if len(capture_times) <= 1:
        return np.zeros(len(capture_times), int)
    elapsed_seconds = capture_times - capture_times[0]
    finest_scale_times = elapsed_seconds / _FINEST_SCALE_SECONDS
    start_mask = np.arange(len(capture_times)) == 0
    best_start_mask = start_mask
    best_confidence = -np.inf
    for scale_seconds in _SCALES_SECONDS:
        start_mask = start_mask | _detect_boundaries(elapsed_seconds / scale_seconds)
        confidence = _compute_confidence(finest_scale_times, start_mask)
        if confidence > best_confidence:
            best_start_mask = start_mask
            best_confidence = confidence
    return np.cumsum(best_start_mask) - 1


def _detect_boundaries(scaled_times: FloatColumn) -> Mask:
    """Return a mask of the photos that start a new event at the scale of `scaled_times`.

    A photo's novelty is the correlation of a Gaussian-tapered checkerboard kernel with the similarity matrix. That
    needs only a band around the diagonal, so the full matrix is never built.
    """
    offsets = np.arange(-_KERNEL_RADIUS_PHOTOS, _KERNEL_RADIUS_PHOTOS)
    centred_offsets = offsets + 0.5
    taper = np.exp(-((centred_offsets / _KERNEL_RADIUS_PHOTOS) ** 2))
    kernel_vector = np.sign(centred_offsets) * taper  # its outer product with itself is the checkerboard kernel

    rows = np.arange(len(scaled_times))
    window_rows = np.clip(rows[:, None] + offsets, 0, len(scaled_times) - 1)
    window_times = scaled_times[window_rows]
    window_similarities = np.exp(-np.abs(window_times[:, :, None] - window_times[:, None, :]))
    novelty = window_similarities @ kernel_vector @ kernel_vector * 2 / np.abs(kernel_vector).sum() ** 2

    previous_novelty = np.append(0, novelty[:-1])
    next_novelty = np.append(novelty[1:], 0)
    is_peak = (novelty > previous_novelty) & (novelty >= next_novelty)
    is_prominent = novelty >= max(novelty.max() / 2, _MIN_BOUNDARY_NOVELTY)

    # Of two consecutive gaps only one can be a peak, so long gaps are detected separately.
    similarity_to_previous = window_similarities[:, _KERNEL_RADIUS_PHOTOS - 1, _KERNEL_RADIUS_PHOTOS]
    follows_gap = similarity_to_previous < _GAP_SIMILARITY_THRESHOLD
    return follows_gap | (is_peak & is_prominent)


def _compute_confidence(scaled_times: FloatColumn, start_mask: Mask) -> float:
    """Return the sum of the mean similarities within clusters, minus that between adjacent clusters.

    `start_mask` marks the first photo of each cluster. Prefix sums avoid a comparison of all pairs of photos.
    """
    start_rows = np.flatnonzero(start_mask)
    cluster_ids = np.cumsum(start_mask) - 1
    cluster_sizes = np.bincount(cluster_ids)

    # The summed similarity of each photo to the earlier photos of its cluster. The prefix sums of exp(time) are
    # logarithmic to avoid overflow, and the 1 is the photo's similarity to itself.
    log_prefix_sums = np.logaddexp.accumulate(scaled_times)
    log_sums_before_cluster = np.append(-np.inf, log_prefix_sums)[start_rows][cluster_ids]
    similarity_to_earlier = np.exp(log_prefix_sums - scaled_times) - np.exp(log_sums_before_cluster - scaled_times) - 1
    pair_counts = np.maximum(cluster_sizes * (cluster_sizes - 1) / 2, 1)
    within_cluster_means = np.bincount(cluster_ids, weights=similarity_to_earlier) / pair_counts

    # The similarity of two photos in adjacent clusters is the product of their similarities to the boundary.
    start_times = scaled_times[start_rows]
    next_start_times = np.append(start_times[1:], np.inf)
    similarity_to_start = np.exp(start_times[cluster_ids] - scaled_times)
    similarity_to_next_start = np.exp(scaled_times - next_start_times[cluster_ids])
    means_to_start = np.bincount(cluster_ids, weights=similarity_to_start) / cluster_sizes
    means_to_next_start = np.bincount(cluster_ids, weights=similarity_to_next_start) / cluster_sizes
    between_cluster_sum = means_to_next_start[:-1] @ means_to_start[1:]
    return float(within_cluster_means.sum() - between_cluster_sum)


def _cluster_by_embedding(embeddings: FloatMatrix) -> IntColumn:
    """Return a cluster ID for each of `embeddings`, using k-means on an evenly spaced sample."""
    cluster_count = min(round(np.sqrt(len(embeddings) / 2)), _MAX_VISUAL_CLUSTERS)
    if cluster_count < 2:
        return np.zeros(len(embeddings), int)
    sample_step = math.ceil(len(embeddings) / _MAX_KMEANS_SAMPLE_PHOTOS)
    sample = embeddings[::sample_step]
    initial_centroids = sample[np.linspace(0, len(sample) - 1, cluster_count, dtype=int)]
    with warnings.catch_warnings(action="ignore"):  # SciPy warns about clusters that remain empty
        centroids, _ = kmeans2(sample, initial_centroids, minit="matrix")
    # Maximising this expression minimises the Euclidean distance to the centroid.
    proximities = embeddings @ centroids.T - (centroids**2).sum(axis=1) / 2
    return np.argmax(proximities, axis=1)
