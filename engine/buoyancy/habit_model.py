"""Defines the buoyancy model `habit`, a formula with fixed parameters that does not adapt to a space."""

from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from ebbtide.engine.buoyancy.decay_curves import compute_recency_strength, convert_strength_to_buoyancy
from ebbtide.engine.buoyancy.usage_statistics import AGE_OFFSET_DAYS, MAX_AGE_DAYS, UsageStatistics
from ebbtide.engine.space.columns import FloatColumn
from ebbtide.engine.yaml_file import YamlModel

HABIT_DECAY_DAYS = (12, 1000)  # the time constants of the short-term sum and the long-term sum
_DAYS_PER_YEAR = 365


class HabitFeatures(NamedTuple):
    """The usage statistics of each thing at one time."""

    idle_days: FloatColumn  # NaN for a thing that was never used
    age_days: FloatColumn
    short_term_sum: FloatColumn
    long_term_sum: FloatColumn

    @classmethod
    def estimate_from_statistics(cls, statistics: UsageStatistics) -> HabitFeatures:
        """Combine reads and edits, and take the sums whose time constants are nearest to `HABIT_DECAY_DAYS`."""
        short_term_sum, *_, long_term_sum = statistics.decayed_sums.sum(axis=0)
        return cls(np.fmin.reduce(statistics.idle_days), statistics.age_days, short_term_sum, long_term_sum)


class HabitComponents(NamedTuple):
    """The two terms of the strength in `HabitModel`."""

    recency_strength: FloatColumn  # depends on the last use only; infinite at the time of a use
    habit_strength: FloatColumn  # high for a new thing that is used often, including recently


class HabitModel(YamlModel):
    """Buoyancy is S / (1 + S), where the strength S is the sum of the `HabitComponents`.

    The field names are keys in scenario files.

    Attributes:
        echo: The rate at which the recency strength decays with the square root of the idle days.
        scale: The factor of the habit strength.
        lately: The exponent of the short-term sum in the habit strength.
        overall: The exponent of the long-term sum in the habit strength.
        youth: The exponent of the factor that favours new things.
        lapse: The rate at which the habit strength decays with the square of the idle years.
    """

    echo: PositiveFloat = 0.4
    scale: NonNegativeFloat = 0.00725
    lately: NonNegativeFloat = 1.4
    overall: NonNegativeFloat = 1.8
    youth: NonNegativeFloat = 0.7
    lapse: PositiveFloat = 0.3

    def compute_components(self, features: HabitFeatures) -> HabitComponents:
        log_habit = self.lately * np.log1p(features.short_term_sum) + self.overall * np.log1p(features.long_term_sum)
        youth_factor = (MAX_AGE_DAYS + AGE_OFFSET_DAYS) / (features.age_days + AGE_OFFSET_DAYS)
        log_habit += self.youth * np.log(youth_factor) - self.lapse * (features.idle_days / _DAYS_PER_YEAR) ** 2
        return HabitComponents(compute_recency_strength(features.idle_days, self.echo), self.scale * np.exp(log_habit))

    def __call__(self, features: HabitFeatures) -> FloatColumn:
        """Return the buoyancy of each thing, which is 0 for a thing that was never used."""
        with np.errstate(divide="ignore", over="ignore"):
            strength = np.add(*self.compute_components(features))
            return np.fmax(convert_strength_to_buoyancy(strength), 0)
