"""Computes buoyancy from usage events with the model that a scenario selects."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Literal, get_args

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from ebbtide.engine.buoyancy.decay_curves import (
    ExponentialModel,
    MemoryChainModel,
    PowerLawModel,
    WeibullModel,
    convert_strength_to_buoyancy,
)
from ebbtide.engine.buoyancy.forecast_model import convert_scores_to_buoyancy
from ebbtide.engine.buoyancy.forecaster import get_forecaster, load_prior
from ebbtide.engine.buoyancy.habit_model import HABIT_DECAY_DAYS, HabitFeatures, HabitModel
from ebbtide.engine.buoyancy.propagation import PropagationChannel, PropagationConfig, propagate_buoyancy
from ebbtide.engine.buoyancy.usage_statistics import UsageStatistics, compute_present_age_days
from ebbtide.engine.buoyancy.usage_sums import compute_decayed_sums, sum_usage_until_now
from ebbtide.engine.space.columns import FloatColumn, FloatMatrix, compute_group_max, fill_missing_values
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SECONDS_PER_DAY
from ebbtide.engine.yaml_file import YamlModel

BuoyancyModelName = Literal[
    "forecast",
    "habit",
    "summed",
    "exponential",
    "power-law",
    "weibull",
    "memory-chain",
    "exponential-frequency",
    "power-law-frequency",
    "weibull-frequency",
    "memory-chain-frequency",
]
BUOYANCY_MODEL_NAMES: tuple[str, ...] = get_args(BuoyancyModelName)
UsageAction = Literal["create", "view", "edit", "annotate", "share"]

_FREQUENCY_SUFFIX = "-frequency"
_EVENTS_PER_CHUNK = 1 << 14  # A chunk of this size stays in the CPU cache.


class BuoyancyConfig(YamlModel):
    """The `buoyancy` section of a scenario: the selected model and the parameters of every model.

    Attributes:
        window_days: The period over which the frequency variants average their curve.
        weights: The weight of a usage event by its action, for the models `habit` and `summed`. The default is 1.
    """

    model: BuoyancyModelName = "forecast"
    habit: HabitModel = Field(default_factory=HabitModel)
    exponential: ExponentialModel = Field(default_factory=ExponentialModel)
    power_law: PowerLawModel = Field(default_factory=PowerLawModel)
    weibull: WeibullModel = Field(default_factory=WeibullModel)
    memory_chain: MemoryChainModel = Field(default_factory=MemoryChainModel)
    window_days: PositiveFloat = 30
    weights: dict[UsageAction, PositiveFloat] = {}
    propagation: PropagationConfig = Field(default_factory=PropagationConfig)

    @model_validator(mode="before")
    @classmethod
    def _select_configured_model(cls, values: object) -> object:
        """Default to `habit` if settings are given that only apply to it, since they would have no effect otherwise."""
        if isinstance(values, dict) and values.keys() & {"habit", "weights"}:
            return {"model": "habit"} | values
        return values

    def start_computation(self, facts: Facts, executor: Executor, need_windows: Iterable[float]) -> Future[FloatColumn]:
        """Compute the buoyancy of every thing, and `need` for each of `need_windows`, in the one thread of `executor`.

        An imported `buoyancy` value replaces the base buoyancy of its thing.
        """
        imported_buoyancy = facts.get_numeric_column("buoyancy")
        # Both threads read these lazily derived values, so cache them first.
        forecaster = get_forecaster(facts)
        _ = facts.usage_events
        _ = facts.last_use_times
        facts.get_last_event_times("create")
        facts.get_edges("part_of")

        base_future = executor.submit(self.compute_base_buoyancy, facts)
        for window_seconds in need_windows:
            executor.submit(forecaster.compute_need, window_seconds)
        propagate = self.create_propagator(facts)
        return executor.submit(lambda: propagate(fill_missing_values(imported_buoyancy, base_future.result())))

    def create_propagator(self, facts: Facts) -> Callable[[FloatColumn], FloatColumn]:
        """Return a function that propagates a base buoyancy along the relations in `facts`."""
        return partial(propagate_buoyancy, self.build_channels(facts))

    def build_channels(self, facts: Facts) -> list[PropagationChannel]:
        """Build the propagation channels. Relation weights are fitted with the prior of `forecast`, or else `habit`."""

        def score_with_prior(statistics: UsageStatistics) -> FloatColumn:
            return convert_scores_to_buoyancy(load_prior().model.compute_scores(statistics), statistics)

        def score_with_habit(statistics: UsageStatistics) -> FloatColumn:
            return self.habit(HabitFeatures.estimate_from_statistics(statistics))

        score_sample = score_with_prior if self.model == "forecast" else score_with_habit
        return list(self.propagation.iter_channels(facts, score_sample))

    def get_habit_features(self, facts: Facts) -> HabitFeatures:
        """Return the habit features of every thing. The result is cached in `facts`."""
        cache_key = ("habit features", *self.weights.items())
        return facts.get_or_compute(cache_key, partial(self._compute_habit_features, facts))

    def compute_base_buoyancy(self, facts: Facts) -> FloatColumn:
        """Compute the buoyancy of every thing from its usage events alone, without propagation."""
        if self.model == "forecast":
            return get_forecaster(facts).base_buoyancy
        if self.model == "habit":
            return self.habit(self.get_habit_features(facts))
        if self.model == "summed":
            return self._compute_summed_buoyancy(facts)
        if self.model.endswith(_FREQUENCY_SUFFIX):
            return self._compute_frequency_buoyancy(facts)
        return self._compute_last_use_buoyancy(facts)

    def _compute_habit_features(self, facts: Facts) -> HabitFeatures:
        def sum_events(usage_events: Events, event_weights: FloatColumn, reference_time: float) -> FloatMatrix:
            if self.weights:
                event_weights = event_weights * self._build_action_weights(facts).take(usage_events.action)
            return compute_decayed_sums(usage_events, event_weights, reference_time, facts.row_count, HABIT_DECAY_DAYS)

        sums = sum_usage_until_now(facts, "habit sums", sum_events, HABIT_DECAY_DAYS, tuple(self.weights.items()))
        idle_days = (facts.now - facts.last_use_times) / SECONDS_PER_DAY
        return HabitFeatures(idle_days, compute_present_age_days(facts), *sums.T)

    def _build_action_weights(self, facts: Facts) -> FloatColumn:
        """Return `weights` as an array that is indexed by action code."""
        return np.array([self.weights.get(action, 1) for action in facts.space.actions.values])

    def _compute_last_use_buoyancy(self, facts: Facts) -> FloatColumn:
        """Evaluate the curve at the last use of every thing. A thing that was never used gets 0."""
        usage_events = facts.usage_events
        last_events = usage_events.select_rows(usage_events.time == facts.last_use_times[usage_events.thing])
        curve_values = self._evaluate_curve(facts, last_events)
        return np.nan_to_num(compute_group_max(last_events.thing, curve_values, facts.row_count))

    def _compute_frequency_buoyancy(self, facts: Facts) -> FloatColumn:
        """Average the curve over the uses in the last `window_days`, or take the last use if there are none."""
        last_use_buoyancy = self._compute_last_use_buoyancy(facts)
        window_start = facts.now - self.window_days * SECONDS_PER_DAY
        recent_events = facts.usage_events.select_rows(facts.usage_events.time >= window_start)
        event_counts = np.bincount(recent_events.thing, minlength=facts.row_count)
        curve_values = self._evaluate_curve(facts, recent_events)
        curve_sums = np.bincount(recent_events.thing, weights=curve_values, minlength=facts.row_count)
        return np.where(event_counts > 0, curve_sums / np.maximum(event_counts, 1), last_use_buoyancy)

    def _compute_summed_buoyancy(self, facts: Facts) -> FloatColumn:
        """Sum the strength -ln(1 - curve) over all uses of a thing, and map the sum to [0, 1].

        The ranking is that of 1 - prod(1 - curve). That formula is avoided because in floating point it rounds to
        1 for every frequently used document.
        """
        usage_events = facts.usage_events
        action_weights = self._build_action_weights(facts)
        strength = np.zeros(facts.row_count)
        with np.errstate(divide="ignore"):
            for start in range(0, len(usage_events.time), _EVENTS_PER_CHUNK):
                chunk = usage_events.select_rows(slice(start, start + _EVENTS_PER_CHUNK))
                log_complements = np.log1p(-self._evaluate_curve(facts, chunk))
                if self.weights:
                    log_complements = log_complements * action_weights.take(chunk.action)
                np.subtract.at(strength, chunk.thing, log_complements)
            return convert_strength_to_buoyancy(np.abs(strength))

    def _evaluate_curve(self, facts: Facts, usage_events: Events) -> FloatColumn:
        """Return the value of the model's curve at `facts.now` for each event."""
        elapsed_days = (facts.now - usage_events.time) / SECONDS_PER_DAY
        match self.model.removesuffix(_FREQUENCY_SUFFIX):
            case "exponential":
                return self.exponential(elapsed_days)
            case "power-law":
                is_edit = np.isin(usage_events.action, facts.space.actions.find_codes(("create", "edit")))
                return self.power_law(elapsed_days, is_edit)
            case "memory-chain":
                return self.memory_chain(elapsed_days)
            case _:  # "weibull" and "summed"
                return self.weibull(elapsed_days)
