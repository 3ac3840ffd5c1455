"""Defines the forgetting curves, which map the days since one usage event to a value in [0, 1].

The field names are keys in scenario files, and follow the formulas in docs/reference/values.md.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from ebbtide.engine.space.columns import FloatColumn, Mask
from ebbtide.engine.yaml_file import YamlModel

_RATE_DIFFERENCE_EPSILON = 1e-12  # Prevents a division by zero when two decay rates are equal.


class ExponentialModel(YamlModel):
    """Ebbinghaus's curve: exp(-days / `strength`)."""

    strength: PositiveFloat = 30

    def __call__(self, elapsed_days: FloatColumn) -> FloatColumn:
        return np.exp(-elapsed_days / self.strength)


class PowerLawModel(YamlModel):
    """The curve max(days, 1) ** -`exponent`. Create and edit events use `edit_exponent` instead."""

    exponent: PositiveFloat = 0.5
    edit_exponent: PositiveFloat = 0.4

    def __call__(self, elapsed_days: FloatColumn, is_edit: Mask) -> FloatColumn:
        exponents = np.where(is_edit, self.edit_exponent, self.exponent)
        return np.maximum(elapsed_days, 1) ** -exponents


class WeibullModel(YamlModel):
    """The curve `mu` * exp(-`a` * days ** `s` / `s`), with initial value `mu`, decay rate `a` and shape `s`."""

    mu: Annotated[float, Field(gt=0, le=1)] = 1
    a: PositiveFloat = 0.1
    s: PositiveFloat = 0.5

    def __call__(self, elapsed_days: FloatColumn) -> FloatColumn:
        return self.mu * np.exp(elapsed_days**self.s * (-self.a / self.s))


class MemoryChainModel(YamlModel):
    """Meeter, Murre and Janssen's two-store model, in which a fast store fills a slow store while it decays.

    `consolidation` is a fraction of what the fast store loses, so the sum of the two stores never increases.
    """

    intensity: PositiveFloat = 1
    fast_decay: PositiveFloat = 0.1
    slow_decay: PositiveFloat = 0.003
    consolidation: Annotated[float, Field(ge=0, le=1)] = 0.2

    def __call__(self, elapsed_days: FloatColumn) -> FloatColumn:
        lower_rate = min(self.fast_decay, self.slow_decay)
        rate_difference = abs(self.fast_decay - self.slow_decay) or _RATE_DIFFERENCE_EPSILON
        transfer_rate = self.consolidation * self.fast_decay

        fast_store = np.exp(-self.fast_decay * elapsed_days)
        # The convolution of the two exponential decays is the content of the slow store per unit of transfer rate.
        convolution = np.exp(-lower_rate * elapsed_days) * -np.expm1(-rate_difference * elapsed_days) / rate_difference
        both_stores = fast_store + transfer_rate * convolution
        return np.expm1(-self.intensity * both_stores) / np.expm1(-self.intensity)


def convert_strength_to_buoyancy(strength: FloatColumn) -> FloatColumn:
    """Return S / (1 + S) for each strength S, in a form that maps infinity to 1.

    A strength of 0 is divided by, so the caller must suppress numpy's warning.
    """
    return 1 / (1 + 1 / strength)


def compute_recency_strength(idle_days: FloatColumn, decay_rate: float) -> FloatColumn:
    """Return a strength that is infinite at the time of a use, and decays with the square root of `idle_days`."""
    with np.errstate(divide="ignore"):
        return -np.log1p(-np.exp(-decay_rate * np.sqrt(idle_days)))
