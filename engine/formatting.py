"""Formats counts, sizes, durations and times for display."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple


class _DurationUnit(NamedTuple):
    name: str
    seconds: int
    min_count: int  # a shorter duration is shown in the next smaller unit


_DURATION_UNITS = (
    _DurationUnit("year", seconds=365 * 86400, min_count=2),
    _DurationUnit("month", seconds=30 * 86400, min_count=2),
    _DurationUnit("day", seconds=86400, min_count=1),
    _DurationUnit("hour", seconds=3600, min_count=1),
    _DurationUnit("minute", seconds=60, min_count=1),
)
_ROUNDING_TOLERANCE = 0.01  # a duration just short of a whole number of units is rounded up
_BYTES_BY_UNIT = {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3}
# These lie within the years 1 to 9999, which `datetime` supports.
_MIN_TIMESTAMP_SECONDS = -6e10
_MAX_TIMESTAMP_SECONDS = 2.5e11
_MIN_INTEGER_PERCENT_FRACTION = 0.0995  # rounds to 10%


def format_count(number: float, noun: str, plural: str = "") -> str:
    """Return text such as "1 file" or "1,200 files". `plural` defaults to `noun` followed by "s"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,.0f} {noun}"


def format_slot_value(slot: str, value: str | int | None) -> str:
    """Return text such as "gold", "2 copies" or "no category"."""
    if isinstance(value, int):
        return format_count(value, "copy", "copies")
    return value or f"no {slot}"


def format_duration(seconds: float) -> str:
    """Return `seconds` as a whole number of the largest suitable unit, such as "3 months"."""
    for unit in _DURATION_UNITS:
        if abs(seconds) >= unit.min_count * unit.seconds:
            return format_count(int(seconds / unit.seconds + _ROUNDING_TOLERANCE), unit.name)
    return "under a minute"


def format_time_ago(seconds: float) -> str:
    return "just now" if seconds < 60 else f"{format_duration(seconds)} ago"


def format_size(size_bytes: float) -> str:
    """Return `size_bytes` in decimal units, such as "1.5 MB" or "320 GB"."""
    for unit, unit_bytes in _BYTES_BY_UNIT.items():
        if size_bytes >= unit_bytes:
            decimal_count = 1 if size_bytes < 100 * unit_bytes else 0
            return f"{size_bytes / unit_bytes:,.{decimal_count}f} {unit}"
    return f"{size_bytes:.0f} B"


def format_timestamp(timestamp: float) -> str:
    """Return `timestamp` in ISO 8601, in UTC. A value that `datetime` cannot represent is clamped."""
    clamped_timestamp = _clamp_timestamp(timestamp)
    return datetime.fromtimestamp(clamped_timestamp, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def format_local_date(timestamp: float) -> str:
    """Return the local date of `timestamp` in ISO 8601. A value that `datetime` cannot represent is clamped."""
    return datetime.fromtimestamp(_clamp_timestamp(timestamp)).date().isoformat()


def _clamp_timestamp(timestamp: float) -> float:
    return min(max(timestamp, _MIN_TIMESTAMP_SECONDS), _MAX_TIMESTAMP_SECONDS)


def format_percent(fraction: float) -> str:
    """Return `fraction` as a whole percentage, or with two significant digits if it is below 10%."""
    if fraction >= _MIN_INTEGER_PERCENT_FRACTION or not fraction:
        return f"{100 * fraction:.0f}%"
    return f"{100 * fraction:.2g}%"


def format_list(first_items: Sequence[str], total_count: int) -> str:
    """Join `first_items` with commas, and say how many of `total_count` are omitted."""
    text = ", ".join(first_items)
    omitted_count = total_count - len(first_items)
    return f"{text} and {omitted_count:,} more" if omitted_count else text
