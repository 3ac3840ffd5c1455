"""Maps scores to the probability of a use within a window, erring on the safe side where the past says little.

For each of a few windows, the log-odds are a linear function of the score. It is fitted to the space's past, starting
from the prior plus the correction that the next shorter window has needed.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ebbtide.engine.buoyancy.history_sample import SECONDS_PER_MONTH
from ebbtide.engine.buoyancy.training_data import TRAINING_DECAY_MONTHS, TrainingData
from ebbtide.engine.space.columns import FloatColumn, FloatMatrix, IntColumn, compute_sigmoid
from ebbtide.engine.space.schema import SECONDS_PER_DAY

type PriorLines = Mapping[int, tuple[float, float]]  # by window in days: the intercept and the slope of the log-odds

_LEVEL_VARIANCE = 1.5  # of the intercept between spaces
_WINDOW_VARIANCE = 0.5  # of the intercept's correction from one window to the next
_SLOPE_VARIANCE = 0.1
_PRIOR_MONTH_CORRELATION = 0.3  # The correlation of outcomes within a month that is assumed without data.
_MARGIN_STANDARD_ERRORS = 1
_MAX_MARGIN = 1.5
# An uncertain forecast is mixed with the space's mean rate, because a bulk edit reaches documents whatever their score.
_MIXING_PER_VARIANCE = 2
_MAX_MIXING = 0.5
# As in the Agresti-Coull interval, this many uses are added to those seen. A small space thus cannot show a tiny rate.
_ADDED_USE_COUNT = 2
_MAX_MIN_PROBABILITY = 0.25

_BINS_PER_SCORE_UNIT = 5
_VARIANCE_EPSILON = 1e-9  # Prevents a division by zero.
_MAX_NEWTON_ITERATIONS = 25
_MAX_NEWTON_STEP_LOG_ODDS = 3  # A step is shortened so that no prediction changes by more than this.
_NEWTON_TOLERANCE = 1e-3


class Calibration(NamedTuple):
    """The probability of a use within `window_seconds`, as a function of the score."""

    window_seconds: float
    intercept: float
    slope: float
    intercept_variance: float
    mean_rate: float | None  # None without history
    min_probability: float

    def compute_probabilities(self, scores: FloatColumn) -> FloatColumn:
        log_odds = self.intercept + self.slope * scores
        # The margin moves each forecast towards 50%. Its limit keeps the function increasing.
        margin = min(_MARGIN_STANDARD_ERRORS * np.sqrt(self.intercept_variance), _MAX_MARGIN)
        probabilities = compute_sigmoid(log_odds - margin * np.tanh(log_odds / 2))
        if self.mean_rate is None:
            return probabilities
        mixing = min(_MIXING_PER_VARIANCE * self.intercept_variance, _MAX_MIXING)
        probabilities = (1 - mixing) * probabilities + mixing * self.mean_rate
        return probabilities + (1 - probabilities) * self.min_probability


class BinnedOutcomes(NamedTuple):
    """Weighted counts of examples, with one entry for each month and narrow range of scores."""

    scores: FloatColumn
    months_before_cutoff: IntColumn
    example_counts: FloatColumn
    use_counts: FloatColumn


class _FittedLine(NamedTuple):
    line: FloatColumn  # the intercept and the slope
    variance: float  # of the log-odds at the mean score
    case_count: float  # the number of independent trials that would be as informative as the examples


def iter_calibrations(prior_lines: PriorLines, data: TrainingData | None, scores: FloatColumn) -> Iterator[Calibration]:
    """Yield a calibration for each window of the prior, shortest first. `scores` has one value for each example."""
    correction = np.zeros(2)
    variance = _LEVEL_VARIANCE
    prior_variance = _LEVEL_VARIANCE
    for window_days, prior_line in sorted(prior_lines.items()):
        window_seconds = window_days * SECONDS_PER_DAY
        line: FloatColumn = prior_line + correction
        mean_rate = None
        min_probability = 0.0
        if data:
            outcomes = bin_outcomes(data, scores, window_seconds)
            if len(outcomes.scores):
                line, variance, case_count = _fit_line(outcomes, window_seconds, line, prior_variance)
                min_probability = min(_ADDED_USE_COUNT / case_count, _MAX_MIN_PROBABILITY)
            else:
                variance += _WINDOW_VARIANCE
            mean_rate = float(np.average(compute_sigmoid(line[0] + line[1] * scores), weights=data.weights))
        yield Calibration(window_seconds, float(line[0]), float(line[1]), variance, mean_rate, min_probability)
        correction = line - prior_line
        prior_variance = _WINDOW_VARIANCE


def bin_outcomes(data: TrainingData, scores: FloatColumn, window_seconds: float) -> BinnedOutcomes:
    """Count the examples whose window ends by the cutoff time, and those with a use in it."""
    is_complete = data.months_before_cutoff * SECONDS_PER_MONTH >= window_seconds
    score_bins = np.rint(scores * _BINS_PER_SCORE_UNIT).astype(int)
    lowest_bin = score_bins.min()
    month_count = data.months_before_cutoff.max() + 1
    keys = (score_bins - lowest_bin) * month_count + data.months_before_cutoff
    example_counts = np.bincount(keys, data.weights * is_complete)
    use_counts = np.bincount(keys, data.weights * (data.seconds_to_next_use <= window_seconds))
    used_keys = np.flatnonzero(example_counts)
    bin_scores = (used_keys // month_count + lowest_bin) / _BINS_PER_SCORE_UNIT
    return BinnedOutcomes(bin_scores, used_keys % month_count, example_counts[used_keys], use_counts[used_keys])


def _fit_line(
    outcomes: BinnedOutcomes, window_seconds: float, prior_line: FloatColumn, prior_variance: float
) -> _FittedLine:
    """Fit the line to `outcomes`, with `prior_variance` for its value at the mean score.

    One bulk operation touches hundreds of documents, so the examples of a month are not independent trials. A first
    fit measures how much the months disagree, and a second fit reduces all weights accordingly.
    """
    months, month_indices = np.unique(outcomes.months_before_cutoff, return_inverse=True)
    non_overlapping_fraction = min(1, SECONDS_PER_MONTH / window_seconds)
    month_weights = np.exp((months.min() - months) / TRAINING_DECAY_MONTHS) * non_overlapping_fraction
    weights = month_weights[month_indices]

    mean_score = np.average(outcomes.scores, weights=outcomes.example_counts)
    centered_outcomes = outcomes._replace(scores=outcomes.scores - mean_score)
    prior_mean = np.array([prior_line[0] + prior_line[1] * mean_score, prior_line[1]])
    prior_precision = 1 / np.array([prior_variance, _SLOPE_VARIANCE])
    (level, slope), _ = fit_logistic_line(centered_outcomes, weights, prior_mean, prior_precision)
    probabilities = compute_sigmoid(level + slope * centered_outcomes.scores)
    dispersion = _estimate_dispersion(outcomes, probabilities, month_indices, month_weights)
    (level, slope), covariance = fit_logistic_line(centered_outcomes, weights / dispersion, prior_mean, prior_precision)
    slope = max(slope, 0)
    case_count = float(weights @ outcomes.example_counts / dispersion)
    return _FittedLine(np.array([level - slope * mean_score, slope]), float(covariance[0, 0]), case_count)


def fit_logistic_line(
    outcomes: BinnedOutcomes, weights: FloatColumn, prior_mean: FloatColumn, prior_precision: FloatColumn
) -> tuple[FloatColumn, FloatMatrix]:
    """Fit an intercept and a slope with a Gaussian prior by Newton's method. Return them and their covariance."""
    features = np.stack([np.ones(len(outcomes.scores)), outcomes.scores], axis=1)
    line = prior_mean.astype(float)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        probabilities = compute_sigmoid(features @ line)
        residuals = weights * (outcomes.use_counts - outcomes.example_counts * probabilities)
        variances = weights * outcomes.example_counts * probabilities * (1 - probabilities)
        covariance = np.linalg.inv((features.T * variances) @ features + np.diag(prior_precision))
        step = covariance @ (features.T @ residuals - prior_precision * (line - prior_mean))
        line += step / max(1, np.abs(features @ step).max() / _MAX_NEWTON_STEP_LOG_ODDS)
        if np.abs(step).max() < _NEWTON_TOLERANCE:
            break
    return line, covariance


def _estimate_dispersion(
    outcomes: BinnedOutcomes, probabilities: FloatColumn, month_indices: IntColumn, month_weights: FloatColumn
) -> float:
    """Estimate the factor by which monthly totals vary more than those of independent trials would."""
    expected_counts = outcomes.example_counts * probabilities
    variances = np.bincount(month_indices, expected_counts * (1 - probabilities)) + _VARIANCE_EPSILON
    residuals = np.bincount(month_indices, outcomes.use_counts - expected_counts)
    chi_squared = month_weights @ (residuals**2 / variances)
    # The prior counts as one additional month.
    prior_chi_squared = _PRIOR_MONTH_CORRELATION * variances.mean()
    return float(1 + (chi_squared + prior_chi_squared) / (month_weights.sum() + 1))
