"""Defines the default model, which gives each thing a score for how soon it will be used again.

Reads and edits each predict the odds of a use, through a linear function of logarithmic features. The score is the
logarithm of the sum of both odds. Buoyancy and `need` are increasing functions of the score.

Every feature rises with a use and falls with time, and no coefficient is negative. Therefore an additional or more
recent use never lowers the score, and the passage of time never raises it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ebbtide.engine.buoyancy.decay_curves import compute_recency_strength, convert_strength_to_buoyancy
from ebbtide.engine.buoyancy.usage_statistics import AGE_OFFSET_DAYS, DECAY_DAYS, MAX_AGE_DAYS, UsageStatistics, UseKind
from ebbtide.engine.space.columns import FloatColumn, FloatMatrix

FEATURE_NAMES = ("recency", "youth", *(f"uses in {decay_days} days" for decay_days in DECAY_DAYS))

# All features are 0 for a thing of unknown age that was used once, this long ago. Whatever the coefficients are, such
# a thing has about the same buoyancy, so that a threshold in a rule means the same in every space.
_REFERENCE_IDLE_DAYS = 90
_REFERENCE_STRENGTH = 0.03
_STRENGTH_EXPONENT = 1.75
_LAPSE_PER_DAY = 0.1 / 365  # makes the score unbounded below, even if the fitted coefficient of recency is 0
_RECENCY_DECAY_RATE = 0.55  # Buoyancy is at least 0.46 a day after a use, and 0.12 after two weeks.
_ROWS_PER_CHUNK = 1 << 13  # A chunk of this size stays in the CPU cache.


class ForecastModel(NamedTuple):
    coefficients: FloatMatrix  # by `UseKind` and by `FEATURE_NAMES`
    read_advantage: float = 0  # the log-odds by which a read predicts more use than an edit

    def compute_scores(self, statistics: UsageStatistics) -> FloatColumn:
        """Return the score of each thing, which is minus infinity if it was never used."""
        scores = np.empty(len(statistics.age_days))
        for start in range(0, len(scores), _ROWS_PER_CHUNK):
            chunk = slice(start, start + _ROWS_PER_CHUNK)
            chunk_statistics = statistics.select_rows(chunk)
            log_odds = self.compute_log_odds(compute_features(chunk_statistics), chunk_statistics.idle_days)
            scores[chunk] = add_log_odds(log_odds)
        return scores

    def compute_log_odds(self, features: FloatMatrix, idle_days: FloatMatrix) -> FloatMatrix:
        """Return the log-odds by `UseKind` and by thing, which are minus infinity without a use of that kind."""
        log_odds = np.einsum("kf,kfn->kn", self.coefficients, features)
        log_odds -= _LAPSE_PER_DAY * (idle_days - _REFERENCE_IDLE_DAYS)
        log_odds[UseKind.EDIT] -= self.read_advantage / 2
        log_odds[UseKind.READ] += self.read_advantage / 2
        return np.fmax(log_odds, -np.inf, out=log_odds)


def compute_features(statistics: UsageStatistics) -> FloatMatrix:
    """Return the features by `UseKind`, by `FEATURE_NAMES` and by thing."""
    features = np.empty((len(UseKind), len(FEATURE_NAMES), len(statistics.age_days)))
    for index, ratios in enumerate(_iter_feature_ratios(statistics)):
        features[:, index] = np.log(ratios)
    return features


def _iter_feature_ratios(statistics: UsageStatistics) -> Iterator[FloatMatrix]:
    # The idle time of a missing use is replaced, because NaN would spread through the fit.
    yield np.fmax((_REFERENCE_IDLE_DAYS + 1) / (statistics.idle_days + 1), np.finfo(float).tiny)
    yield (MAX_AGE_DAYS + AGE_OFFSET_DAYS) / (statistics.age_days + AGE_OFFSET_DAYS)
    for index, decay_days in enumerate(DECAY_DAYS):
        yield (statistics.decayed_sums[:, index] + 1) / (np.exp(-_REFERENCE_IDLE_DAYS / decay_days) + 1)


def add_log_odds(log_odds: FloatMatrix) -> FloatColumn:
    """Return the logarithm of the sum of the odds over `UseKind`. This is several times as fast as `np.logaddexp`."""
    with np.errstate(divide="ignore"):
        return np.log(np.exp(log_odds).sum(axis=0))


def convert_scores_to_buoyancy(scores: FloatColumn, statistics: UsageStatistics) -> FloatColumn:
    """Return the buoyancy of the things that have `scores` and `statistics`.

    A single recent edit predicts little, but must not look cold to a rule, so the last use sets a lower bound.
    """
    idle_days = np.fmin(np.fmin.reduce(statistics.idle_days), np.inf)
    with np.errstate(divide="ignore", over="ignore"):
        # The logarithm keeps the buoyancy of frequently used things distinguishable from 1.
        strength = np.log1p(_REFERENCE_STRENGTH * np.exp(_STRENGTH_EXPONENT * scores))
        return convert_strength_to_buoyancy(
            np.maximum(strength, compute_recency_strength(idle_days, _RECENCY_DECAY_RATE))
        )
