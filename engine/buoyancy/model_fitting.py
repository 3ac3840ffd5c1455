"""Fits the coefficients of the forecasting model, shrinking them towards a prior."""

from typing import NamedTuple

import numpy as np

from ebbtide.engine.buoyancy.forecast_model import ForecastModel, add_log_odds, compute_features
from ebbtide.engine.buoyancy.history_sample import SECONDS_PER_MONTH
from ebbtide.engine.buoyancy.training_data import TRAINING_DECAY_MONTHS, TrainingData
from ebbtide.engine.buoyancy.usage_statistics import UseKind
from ebbtide.engine.space.columns import FloatColumn, FloatMatrix, IntColumn, Mask, compute_sigmoid

_PRIOR_PRECISION = 3.0
_MIN_MONTH_COUNT = 2  # With fewer months that have a use, the prior is not adapted.
_MAX_ITERATIONS = 20
_MAX_STEP = 0.7  # Limits the Newton step of each coefficient, and the part of an intercept's step from its residual.
_TOLERANCE = 0.01
_VARIANCE_EPSILON = 1e-9  # Prevents a division by zero.


class RankingExamples(NamedTuple):
    """Examples in groups, each of which is one month of one space and has both outcomes."""

    features: FloatMatrix  # by `UseKind`, by feature and by example
    idle_days: FloatMatrix
    labels: Mask  # whether a use followed within a month
    weights: FloatColumn
    group_indices: IntColumn


def adapt_model(prior_model: ForecastModel, data: TrainingData) -> ForecastModel:
    """Return the model that ranks the examples in `data` best, to the extent that they contradict `prior_model`."""
    examples = build_ranking_examples(data, TRAINING_DECAY_MONTHS)
    if examples.group_indices.max(initial=0) + 1 < _MIN_MONTH_COUNT:
        return prior_model
    return fit_model(examples, prior_model, _PRIOR_PRECISION)


def build_ranking_examples(data: TrainingData, decay_months: float) -> RankingExamples:
    """Return the examples of the months in which some documents were used and others were not.

    The uses of one month are correlated, as in a bulk edit, so a month counts with the square root of their number.
    """
    labels = data.seconds_to_next_use <= SECONDS_PER_MONTH
    use_counts = np.bincount(data.months_before_cutoff, labels)
    is_informative = (use_counts > 0) & (use_counts < np.bincount(data.months_before_cutoff))
    is_selected = is_informative[data.months_before_cutoff]
    data = data.select_examples(is_selected)
    months = data.months_before_cutoff
    return RankingExamples(
        features=compute_features(data.statistics),
        idle_days=data.statistics.idle_days,
        labels=labels[is_selected],
        weights=data.weights * np.exp((1 - months) / decay_months) / np.sqrt(use_counts[months]),
        group_indices=(np.cumsum(is_informative) - 1)[months],
    )


def fit_model(examples: RankingExamples, prior_model: ForecastModel, prior_precision: float) -> ForecastModel:
    """Fit a logistic regression on the score with a Gaussian prior, by a projected Gauss-Newton method.

    Each group has an intercept of its own, so that the level of activity does not affect the coefficients.
    """
    groups = examples.group_indices
    prior_parameters = np.append(prior_model.coefficients, prior_model.read_advantage)
    lower_bounds = np.append(np.zeros(prior_model.coefficients.size), -np.inf)
    parameters = prior_parameters
    model = prior_model
    scores, gradients = _compute_scores_and_gradients(model, examples)
    use_totals = np.bincount(groups, examples.weights * examples.labels)
    intercepts = np.log(use_totals / np.bincount(groups, examples.weights * np.exp(scores)))

    for _ in range(_MAX_ITERATIONS):
        probabilities = compute_sigmoid(scores + intercepts[groups])
        residuals = examples.weights * (examples.labels - probabilities)
        variances = examples.weights * probabilities * (1 - probabilities)
        group_variances = np.bincount(groups, variances) + _VARIANCE_EPSILON
        group_residuals = np.bincount(groups, residuals)
        weighted_gradients = gradients * variances
        group_means = np.stack([np.bincount(groups, row) for row in weighted_gradients]) / group_variances

        # The terms with `group_means` eliminate the intercepts from the linear system.
        ascent = (
            gradients @ residuals - group_means @ group_residuals - prior_precision * (parameters - prior_parameters)
        )
        information = weighted_gradients @ gradients.T - (group_means * group_variances) @ group_means.T
        step = _solve_bounded_step(
            information + prior_precision * np.eye(len(ascent)), ascent, lower_bounds - parameters
        )
        step /= max(1, float(np.abs(step).max()) / _MAX_STEP)
        intercept_steps = np.clip(group_residuals / group_variances, -_MAX_STEP, _MAX_STEP)
        intercepts += intercept_steps - step @ group_means
        parameters = np.maximum(parameters + step, lower_bounds)
        model = ForecastModel(parameters[:-1].reshape(len(UseKind), -1), float(parameters[-1]))
        if np.abs(step).max() < _TOLERANCE:
            break
        scores, gradients = _compute_scores_and_gradients(model, examples)
    return model


def _compute_scores_and_gradients(model: ForecastModel, examples: RankingExamples) -> tuple[FloatColumn, FloatMatrix]:
    """Return the score of each example, and its derivative by each coefficient and by the read advantage."""
    log_odds = model.compute_log_odds(examples.features, examples.idle_days)
    scores = add_log_odds(log_odds)
    shares = np.exp(log_odds - scores)
    coefficient_gradients = (shares[:, None] * examples.features).reshape(-1, len(scores))
    return scores, np.vstack([coefficient_gradients, (shares[UseKind.READ] - shares[UseKind.EDIT]) / 2])


def _solve_bounded_step(information: FloatMatrix, ascent: FloatColumn, min_steps: FloatColumn) -> FloatColumn:
    """Return the Newton step, with each component that would fall below `min_steps` fixed at that bound."""
    is_fixed = (min_steps == 0) & (ascent < 0)
    while True:
        step = np.where(is_fixed, min_steps, 0)
        is_free = ~is_fixed
        step[is_free] = np.linalg.solve(information[np.ix_(is_free, is_free)], (ascent - information @ step)[is_free])
        is_below_bound = step < min_steps
        if not is_below_bound.any():
            return step
        is_fixed |= is_below_bound
