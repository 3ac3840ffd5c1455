"""Compares forecast probabilities with the outcomes that followed, by band of probability."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space.columns import FloatColumn, Mask

_BAND_EDGES = (0, 0.02, 0.05, 0.2, 0.5, 0.8, 1)


class ReliabilityBand(NamedTuple):
    """The forecasts from `lower` to below `upper`. The field names are JSON keys."""

    lower: float
    upper: float
    cases: int
    forecast: float  # the mean probability
    observed: float  # the share of the cases in which a use followed


class ReliabilityTable:
    def __init__(self) -> None:
        self._totals = np.zeros((3, len(_BAND_EDGES) - 1))  # of the cases, their probabilities and their uses

    def record_forecasts(self, probabilities: FloatColumn, is_used: Mask) -> None:
        """Add one case for each of `probabilities` that is not NaN."""
        has_forecast = ~np.isnan(probabilities)
        band_indices = np.digitize(probabilities[has_forecast], _BAND_EDGES[1:-1])
        columns = np.stack([has_forecast, probabilities, is_used])[:, has_forecast]
        for totals, values in zip(self._totals, columns, strict=True):
            totals += np.bincount(band_indices, values, len(totals))

    def list_bands(self) -> list[ReliabilityBand]:
        """Return the bands that have cases, in ascending order."""
        return [
            ReliabilityBand(lower, upper, int(case_count), probability_sum / case_count, use_count / case_count)
            for (lower, upper), (case_count, probability_sum, use_count) in zip(
                pairwise(_BAND_EDGES), self._totals.T.tolist(), strict=True
            )
            if case_count
        ]
