"""Adapts the forecasting model to a space, and derives buoyancy and `need(window)` from its scores.

The prior is fitted to other people's histories. Yearly seasonality and a short history can only increase `need`.
"""

import json
import threading
import weakref
from functools import cache, cached_property
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from ebbtide.engine.buoyancy import history_sample, seasonality, training_data
from ebbtide.engine.buoyancy.calibration import Calibration, PriorLines, iter_calibrations
from ebbtide.engine.buoyancy.forecast_model import ForecastModel, convert_scores_to_buoyancy
from ebbtide.engine.buoyancy.model_fitting import adapt_model
from ebbtide.engine.buoyancy.usage_statistics import UseKind, compute_usage_statistics
from ebbtide.engine.space.columns import FloatColumn, Mask
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SECONDS_PER_DAY

_NEED_WITHOUT_HISTORY = 0.25  # The lower bound of `need` when there is no history.
_FULL_HISTORY_WINDOWS = 2  # That bound reaches 0 when the history is this many windows long.
_MIN_CALIBRATED_SECONDS = 180 * SECONDS_PER_DAY
_MIN_CALIBRATED_USE_COUNT = 30  # With fewer examples of a use, uses may simply not be recorded.
_MAX_PROBABILITY = 1 - 1e-9  # Keeps the cumulative hazard finite.


class ForecastPrior(NamedTuple):
    model: ForecastModel
    lines: PriorLines


class _FittedForecast(NamedTuple):
    model: ForecastModel
    calibrations: list[Calibration]  # shortest window first
    use_count: int  # the number of examples in which a use followed within a month
    first_event_time: float
    cutoff_time: float


class _Predictions(NamedTuple):
    fitted: _FittedForecast
    scores: FloatColumn
    buoyancy: FloatColumn


@cache
def load_prior() -> ForecastPrior:
    """Load prior.json, which benchmarks/forecast_prior.py generates."""
    document = json.loads(files(__package__).joinpath("prior.json").read_text())
    coefficients = np.array([document["coefficients"][kind.name.lower()] for kind in UseKind])
    lines = {int(window_days): line for window_days, line in document["lines"].items()}
    return ForecastPrior(ForecastModel(coefficients), lines)


def get_forecaster(facts: Facts) -> Forecaster:
    """Return the forecaster of `facts`, creating it on the first call."""
    # A reference cycle would keep every assessment in memory.
    return facts.get_or_compute("forecaster", lambda: Forecaster(weakref.proxy(facts)))


def reuse_fitted_forecast(facts: Facts, fitted_facts: Facts) -> None:
    """Make `facts`, which are part of the same space or at another time, use the model fitted to `fitted_facts`."""
    facts.get_or_compute("forecaster", lambda: Forecaster(weakref.proxy(facts), get_forecaster(fitted_facts)))


class Forecaster:
    """Forecasts the use of the things in `facts`. The model is fitted on first use, which may be in another thread."""

    def __init__(self, facts: Facts, parent: Forecaster | None = None) -> None:
        """Create a forecaster that uses the model of `parent`, or else fits its own."""
        self._facts = facts
        self._parent = parent
        self._cutoff_time = history_sample.get_training_cutoff(facts)
        self._is_recorded = training_data.mask_recorded_documents(facts)
        self._training_rows = training_data.find_training_rows(facts, self._is_recorded, self._cutoff_time)
        self._lock = threading.RLock()
        self._predictions: _Predictions | None = None
        self._needs_by_window: dict[float, FloatColumn] = {}

    @property
    def model(self) -> ForecastModel:
        return self._get_predictions().fitted.model

    @property
    def base_buoyancy(self) -> FloatColumn:
        return self._get_predictions().buoyancy

    def mask_calibrated(self) -> Mask:
        """Return the documents for which the space has enough history that their `need` can be relied on."""
        fitted, scores, _ = self._get_predictions()
        if fitted.use_count < _MIN_CALIBRATED_USE_COUNT:
            return np.zeros(len(scores), bool)
        return self._is_recorded & np.isfinite(scores) & (self._observed_seconds >= _MIN_CALIBRATED_SECONDS)

    def compute_need(self, window_seconds: float) -> FloatColumn:
        """Return the probability that each thing is used within `window_seconds`.

        The result is NaN for a thing that is not a document or was never used.
        """
        with self._lock:
            if window_seconds not in self._needs_by_window:
                self._needs_by_window[window_seconds] = self._forecast_window(window_seconds)
            return self._needs_by_window[window_seconds]

    def _forecast_window(self, window_seconds: float) -> FloatColumn:
        seasonal_probabilities = seasonality.compute_seasonal_probabilities(self._facts, window_seconds)
        history_fraction = self._observed_seconds / max(_FULL_HISTORY_WINDOWS * window_seconds, 1)
        short_history_floor = _NEED_WITHOUT_HISTORY * np.clip(1 - history_fraction, 0, 1)
        fitted, scores, _ = self._get_predictions()
        has_forecast = self._facts.document_mask & np.isfinite(scores)
        probabilities = _interpolate_windows(
            fitted.calibrations, np.where(has_forecast, scores, np.nan), window_seconds
        )
        return np.maximum(probabilities, np.maximum(short_history_floor, seasonal_probabilities))

    def _get_predictions(self) -> _Predictions:
        with self._lock:
            if not self._predictions:
                fitted = self._parent._get_predictions().fitted if self._parent else self._get_or_fit_forecast()
                statistics = compute_usage_statistics(self._facts)
                scores = fitted.model.compute_scores(statistics)
                self._predictions = _Predictions(fitted, scores, convert_scores_to_buoyancy(scores, statistics))
            return self._predictions

    def _get_or_fit_forecast(self) -> _FittedForecast:
        event_count = history_sample.count_training_events(self._facts, self._cutoff_time)
        data_version = (self._cutoff_time, self._training_rows.tobytes(), event_count)
        return self._facts.space.cache.get_by_equality("forecast", data_version, self._fit_forecast)

    def _fit_forecast(self) -> _FittedForecast:
        model, prior_lines = load_prior()
        data = training_data.collect_training_data(self._facts, self._training_rows, self._cutoff_time)
        scores: FloatColumn = np.zeros(0)
        use_count = 0
        if data:
            model = adapt_model(model, data)
            scores = model.compute_scores(data.statistics)
            use_count = int(np.count_nonzero(data.seconds_to_next_use <= history_sample.SECONDS_PER_MONTH))
        calibrations = list(iter_calibrations(prior_lines, data, scores))
        first_event_time = float(self._facts.space.events.time.min(initial=self._cutoff_time))
        return _FittedForecast(model, calibrations, use_count, first_event_time, self._cutoff_time)

    @cached_property
    def _observed_seconds(self) -> FloatColumn:
        """The length of the period in which the usage of each thing was recorded."""
        fitted = self._get_predictions().fitted
        return fitted.cutoff_time - np.maximum(self._facts.observation_start_times, fitted.first_event_time)


def _interpolate_windows(calibrations: list[Calibration], scores: FloatColumn, window_seconds: float) -> FloatColumn:
    """Interpolate the cumulative hazard linearly between the two calibrated windows that enclose `window_seconds`.

    Beyond the longest window, extrapolate from the last two.
    """
    upper_probabilities = np.zeros(len(scores))
    upper_seconds = 0.0
    for calibration in calibrations:
        lower_probabilities = upper_probabilities
        lower_seconds = upper_seconds
        # The windows are fitted separately, so monotonicity has to be enforced.
        upper_probabilities = np.clip(calibration.compute_probabilities(scores), lower_probabilities, _MAX_PROBABILITY)
        upper_seconds = calibration.window_seconds
        if upper_seconds >= window_seconds:
            break
    if upper_seconds == window_seconds:
        return upper_probabilities
    fraction = (window_seconds - lower_seconds) / (upper_seconds - lower_seconds)
    return -np.expm1((1 - fraction) * np.log1p(-lower_probabilities) + fraction * np.log1p(-upper_probabilities))
