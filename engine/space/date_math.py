"""Performs calendar arithmetic on columns of timestamps, in UTC.

A legal retention period ends on a calendar date, not after a multiple of 365 days.
"""

import numpy as np

from ebbtide.engine.space.columns import Array, FloatColumn, IntColumn
from ebbtide.engine.space.schema import SECONDS_PER_DAY

_MAX_ABSOLUTE_SECONDS = 1e15  # keeps infinite timestamps within the range of datetime64
_MILLISECOND = 0.001


def get_year_end(times: FloatColumn | float) -> FloatColumn:
    """Return the last millisecond of the year of each timestamp."""
    next_years = _convert_to_days(times).astype("datetime64[Y]") + np.timedelta64(1, "Y")
    return np.where(np.isnan(times), np.nan, _convert_to_seconds(next_years) - _MILLISECOND)


def add_months(times: FloatColumn | float, month_count: int) -> FloatColumn:
    """Add calendar months to each timestamp. A day that the target month lacks becomes that month's last day."""
    days = _convert_to_days(times)
    months = days.astype("datetime64[M]")
    day_starts = _convert_to_seconds(days)
    target_month_starts = _convert_to_seconds(months + np.timedelta64(month_count, "M"))
    target_month_ends = _convert_to_seconds(months + np.timedelta64(month_count + 1, "M"))
    target_day_starts = target_month_starts + day_starts - _convert_to_seconds(months)
    times_of_day = times - day_starts
    return np.minimum(target_day_starts, target_month_ends - SECONDS_PER_DAY) + times_of_day


def _convert_to_days(times: FloatColumn | float) -> Array:
    """Convert timestamps to `datetime64` days, treating NaN as 0."""
    finite_times = np.clip(np.nan_to_num(times), -_MAX_ABSOLUTE_SECONDS, _MAX_ABSOLUTE_SECONDS)
    return np.floor(finite_times / SECONDS_PER_DAY).astype(np.int64).astype("datetime64[D]")


def _convert_to_seconds(dates: Array) -> FloatColumn:
    """Return the timestamp at which each `datetime64` day, month or year starts."""
    day_numbers: IntColumn = dates.astype("datetime64[D]").astype(np.int64)
    return day_numbers * SECONDS_PER_DAY
