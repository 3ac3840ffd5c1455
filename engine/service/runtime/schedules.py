"""Validates and evaluates a job's schedule: an interval, a cron expression, or `never`."""

import re
import time

from ebbtide.engine.space.quantities import parse_numeric_value
from ebbtide.engine.space.schema import SECONDS_PER_DAY, DataType

_ALIASES = {
    "hourly": "1h",
    "daily": "1d",
    "weekly": "1w",
    "monthly": "1mo",
    "yearly": "1y",
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CRON_FIELD_COUNT = 5
_MAX_INTERVAL_SECONDS = 3650 * SECONDS_PER_DAY
_CLOCK_CORRECTION_SECONDS = 3 * 3600  # cron takes a larger clock step for a correction, and uses the new time at once


def normalize_schedule(text: str) -> str:
    """Return the normalised form of the schedule `text`. Raises `ValueError` if it is invalid."""
    text = " ".join(text.lower().split())
    text = _ALIASES.get(text, text.removeprefix("every "))
    if text in ("never", "off", "no", "false"):
        return "never"
    if _is_cron_expression(text):
        if not get_next_due_time(text, time.time()):
            raise ValueError(f"cron expression {text!r} matches no date")
    elif not re.fullmatch(r"[\d.,]+ ?[a-z]+", text):
        raise ValueError(f"{text!r} matches no schedule format; use an interval such as 6h, a crontab line, or never")
    elif not 1 <= parse_numeric_value(text, DataType.DURATION) <= _MAX_INTERVAL_SECONDS:
        raise ValueError(f"interval {text!r} must be between a second and ten years")
    return text


def get_next_due_time(schedule: str, last_run_time: float) -> float | None:
    """Return the first due time after `last_run_time`, or None for `never`. The result may be in the past."""
    if schedule == "never":
        return None
    if not _is_cron_expression(schedule):
        return last_run_time + parse_numeric_value(schedule, DataType.DURATION)
    from ebbtide.engine.service.runtime import cron  # deferred, because every command imports this module

    return cron.get_next_cron_time(schedule, last_run_time)


def correct_due_time(schedule: str, due_time: float, now: float) -> float:
    """Return `due_time`, or an earlier time if it lies further ahead than `schedule` allows.

    That happens after the wall clock steps back. As in cron, a job with a fixed time of day is not repeated
    after a step of up to three hours.
    """
    from ebbtide.engine.service.runtime import cron

    latest_run_time = now
    if _is_cron_expression(schedule) and cron.has_fixed_time(schedule):
        latest_run_time += _CLOCK_CORRECTION_SECONDS
    if due_time <= (get_next_due_time(schedule, latest_run_time) or due_time):
        return due_time
    return get_next_due_time(schedule, now) or due_time


def _is_cron_expression(schedule: str) -> bool:
    return schedule.count(" ") == _CRON_FIELD_COUNT - 1
