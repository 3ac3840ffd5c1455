"""Computes statistics over groups of photos, such as clusters and duplicate sets.

Every `group_ids` argument must contain each ID from 0 up to its maximum.
"""

import numpy as np

from ebbtide.engine.space.columns import Array, FloatMatrix, IntColumn

_STATISTIC_COUNT = 4


def compute_group_means(group_ids: IntColumn, values: Array) -> Array:
    """Return the mean of `values` in each group. If `values` is a matrix, return the mean of each group's rows."""
    group_sizes = np.bincount(group_ids)
    group_starts = np.cumsum(group_sizes) - group_sizes
    grouped_values = values[np.argsort(group_ids, kind="stable")]
    sums = np.add.reduceat(grouped_values, group_starts, dtype=np.float32)
    return (sums.T / group_sizes.astype(np.float32)).T


def compute_group_statistics(group_ids: IntColumn, values: Array) -> FloatMatrix:
    """Return one row for each group, with the mean, standard deviation, maximum and minimum of its `values`."""
    means = compute_group_means(group_ids, values)
    squared_deviations = (values - means[group_ids]) ** 2
    standard_deviations = np.sqrt(compute_group_means(group_ids, squared_deviations))

    sorted_values = values[np.lexsort((values, group_ids))]
    group_sizes = np.bincount(group_ids)
    group_ends = np.cumsum(group_sizes)
    maxima = sorted_values[group_ends - 1]
    minima = sorted_values[group_ends - group_sizes]
    return np.column_stack([means, standard_deviations, maxima, minima])


def compute_summary_statistics(values: Array) -> list[float]:
    """Return the mean, standard deviation, maximum and minimum of `values`, or zeros if `values` is empty."""
    if len(values) == 0:
        return [0] * _STATISTIC_COUNT
    single_group_ids = np.zeros(len(values), int)
    return list(compute_group_statistics(single_group_ids, values)[0])
