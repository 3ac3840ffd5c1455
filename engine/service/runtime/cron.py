"""Evaluates cron expressions in local time with cronsim, which follows Debian's cron."""

import re
from datetime import datetime

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone

_DAYS_PER_WEEK = 7
_WEEKDAY_NUMBERS = {name: str(number) for number, name in enumerate(("sun", "mon", "tue", "wed", "thu", "fri", "sat"))}


def get_next_cron_time(expression: str, after: float) -> float | None:
    """Return the first timestamp later than `after` that matches `expression`, or None if there is none.

    Raises `ValueError` if the five-field `expression` is invalid.
    """
    minute, hour, day, month, weekday = expression.split()
    weekdays = ",".join(map(_expand_wrapping_range, weekday.split(",")))
    fields = (minute, hour, day.replace("last", "l"), month, weekdays)
    try:
        matches = CronSim(" ".join(fields), datetime.fromtimestamp(after, get_localzone()))
    except CronSimError as error:
        raise ValueError(f"invalid cron expression {expression!r}: {str(error).lower()}") from None
    # During a repeated hour, cronsim can return the first occurrence of a time, which has already passed.
    return next((match.timestamp() for match in matches if match.timestamp() > after), None)


def has_fixed_time(expression: str) -> bool:
    """Return whether neither minute nor hour is a wildcard. Cron does not repeat such a job after a clock change."""
    minute, hour = expression.split()[:2]
    return not minute.startswith("*") and not hour.startswith("*")


def _expand_wrapping_range(term: str) -> str:
    """Rewrite a weekday range that wraps around, such as `fri-sun`, as a list, which cronsim accepts."""
    numeric_term = re.sub("[a-z]+", lambda name: _WEEKDAY_NUMBERS.get(name[0], name[0]), term)
    match = re.fullmatch(r"([0-7])-([0-7])(?:/([1-7]))?", numeric_term)
    if not match or match[1] <= match[2]:
        return term
    first_day = int(match[1])
    last_day = int(match[2]) + _DAYS_PER_WEEK
    step = int(match[3] or 1)
    return ",".join(str(day % _DAYS_PER_WEEK) for day in range(first_day, last_day + 1, step))
