"""Parses numbers, sizes, durations, dates and booleans in the notations that people use."""

import math
import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import repeat
from typing import Any

import numpy as np

from ebbtide.engine.errors import format_unknown_name
from ebbtide.engine.space.columns import FloatColumn
from ebbtide.engine.space.schema import SECONDS_PER_DAY, DataType

MAX_TIMESTAMP_SECONDS = 1e11  # a larger timestamp is taken to be in milliseconds

# The type that each unit implies, and its factor to seconds or bytes.
QUANTITY_UNITS: dict[str, tuple[DataType, float]] = {
    "": (DataType.NUMBER, 1),
    "%": (DataType.NUMBER, 0.01),
    "s": (DataType.DURATION, 1),
    "min": (DataType.DURATION, 60),
    "h": (DataType.DURATION, 3600),
    "d": (DataType.DURATION, SECONDS_PER_DAY),
    "w": (DataType.DURATION, 7 * SECONDS_PER_DAY),
    "mo": (DataType.DURATION, 30 * SECONDS_PER_DAY),
    "y": (DataType.DURATION, 365 * SECONDS_PER_DAY),
    **{unit: (DataType.SIZE, 1000**power) for power, unit in enumerate(("b", "kb", "mb", "gb", "tb"))},
    **{unit: (DataType.SIZE, 1024**power) for power, unit in enumerate(("kib", "mib", "gib", "tib"), start=1)},
}
_UNITS_BY_FULL_NAME = {
    "second": "s",
    "minute": "min",
    "hour": "h",
    "day": "d",
    "week": "w",
    "month": "mo",
    "year": "y",
}
_SUGGESTED_UNITS = ("min", "h", "d", "w", "mo", "y", "kB", "MB", "GB", "TB", "%")
_QUANTITY_PATTERN = re.compile(
    r"(?P<number>[-+]?[\d.,'_ \xa0\u202f]*\d\.?(?:e[-+]?\d+)?)\s*(?P<unit>[a-z%]*)", re.IGNORECASE
)
# A date that ends in its year, such as 31.12.2024 or 12/31/24.
_YEAR_LAST_DATE_PATTERN = re.compile(
    r"(?P<first>\d{1,2})(?P<separator>[-/.]) ?(?P<second>\d{1,2})(?P=separator) ?(\d{4}|\d\d)(?!\d)"
)
_MONTHS_PER_YEAR = 12
_BOOLEANS_BY_TEXT = {
    **dict.fromkeys(("true", "yes", "y", "on", "1", "1.0", "wahr", "ja", "vrai", "oui"), 1.0),
    **dict.fromkeys(("false", "no", "n", "off", "0", "0.0", "falsch", "nein", "faux", "non"), 0.0),
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)


def parse_quantity(text: str) -> tuple[DataType, float]:
    """Parse a number with an optional unit, and return its type and its value in bytes or seconds.

    Raises:
        ValueError: The number is invalid or ambiguous, or the unit is unknown.
    """
    match = _QUANTITY_PATTERN.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a number")
    unit = match["unit"].lower()
    unit = _UNITS_BY_FULL_NAME.get(unit.removesuffix("s"), unit)
    if unit not in QUANTITY_UNITS:
        raise ValueError(format_unknown_name("unit", match["unit"], _SUGGESTED_UNITS))
    data_type, factor = QUANTITY_UNITS[unit]
    number = _parse_number(match["number"])
    if unit == "%":
        return data_type, number / 100  # Multiplying by 0.01 would add a rounding error.
    return data_type, number * factor


def _parse_number(text: str) -> float:
    """Parse a number that may have digit grouping, and either a decimal point or a decimal comma."""
    digits = re.sub(r"['_\s]", "", text)
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", digits):
        raise ValueError(f"{text!r} is ambiguous; write {digits.replace(',', '')} or {digits.replace(',', '.')}")
    for separator in ",.":
        # A character separates thousands if it occurs twice, or if a different decimal separator follows it.
        digit_group = rf"\{separator}\d{{3}}"
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({digit_group})+({digit_group}|[^\d{separator}]\d+)", digits):
            digits = digits.replace(separator, "")
    try:
        number = float(digits.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{text!r} is not a number")
    return number


def parse_numeric_value(value: Any, data_type: DataType) -> float:
    """Parse a number, size, duration or boolean into a float. Raise ValueError if it is not of `data_type`."""
    if data_type is DataType.BOOLEAN:
        boolean_value = _BOOLEANS_BY_TEXT.get(str(value).strip().lower())
        if boolean_value is None:
            raise ValueError(f"{value!r} is neither true nor false; write yes or no")
        return boolean_value
    parsed_type, number = parse_quantity(str(value))
    if data_type is DataType.DURATION and parsed_type is not DataType.DURATION and number != 0:
        raise ValueError(f"{value!r} is not a duration; write a unit, as in 90d or 2y")
    if data_type is not DataType.DURATION and parsed_type is DataType.DURATION:
        raise ValueError(f"{value!r} is a duration, not a {data_type}")
    return number


def convert_to_timestamp(time: datetime) -> float:
    """Return `time` as a Unix timestamp. A naive datetime is taken to be in UTC."""
    epoch = _EPOCH if time.tzinfo else _NAIVE_EPOCH
    return (time - epoch).total_seconds()


def convert_to_timestamps(times: list[datetime]) -> FloatColumn:
    """Return `times` as Unix timestamps. Raise TypeError if naive and aware datetimes are mixed."""
    epoch = _EPOCH if times and times[0].tzinfo else _NAIVE_EPOCH
    offsets = map(operator.sub, times, repeat(epoch))
    return np.fromiter(map(timedelta.total_seconds, offsets), float, len(times))


def detect_day_first(values: Sequence[Any]) -> bool | None:
    """Return True if a column has dates like 31/12, False if like 12/31, and None if it has neither or both."""
    matches = [match for value in values if (match := _YEAR_LAST_DATE_PATTERN.match(str(value).strip()))]
    has_day_first = any(int(match["first"]) > _MONTHS_PER_YEAR for match in matches)
    has_month_first = any(int(match["second"]) > _MONTHS_PER_YEAR for match in matches)
    return has_day_first if has_day_first != has_month_first else None


def parse_date_value(value: Any, day_first: bool | None = None) -> float:
    """Parse a date or a time into a Unix timestamp.

    Args:
        value: A date, a datetime, a timestamp in seconds or milliseconds, or text.
        day_first: Whether 01/02 is the first of February, or None if that is unknown.

    Raises:
        ValueError: `value` is not a complete date, or is ambiguous.
    """
    if isinstance(value, float) and abs(value) < MAX_TIMESTAMP_SECONDS:
        return value
    if isinstance(value, date):
        value = value.isoformat()
    text = str(value).strip()
    if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
        timestamp = float(text)
        return timestamp / 1000 if timestamp > MAX_TIMESTAMP_SECONDS else timestamp
    try:
        return convert_to_timestamp(datetime.fromisoformat(text))
    except ValueError:
        return convert_to_timestamp(_parse_non_iso_date(text, day_first))


def _parse_non_iso_date(text: str, day_first: bool | None) -> datetime:
    from dateutil import parser, tz

    def resolve_time_zone(name: str | None, offset_seconds: int | None) -> tzinfo | None:
        if offset_seconds is not None:
            time_zone: tzinfo = tz.tzoffset(name, offset_seconds)
            return time_zone
        if name:
            raise ValueError(name)
        return None

    match = _YEAR_LAST_DATE_PATTERN.match(text)
    if match and day_first is None:
        day_first = _infer_day_first(match)

    def parse_with_default(default: datetime) -> datetime:
        time: datetime = parser.parse(
            text, default=default, dayfirst=bool(match and day_first), tzinfos=resolve_time_zone
        )
        return time

    with suppress(ValueError, OverflowError):
        # A date that lacks its year, month or day parses differently under two different defaults.
        parsed_time = parse_with_default(datetime(2001, 1, 1))
        is_complete = parsed_time == parse_with_default(datetime(2002, 3, 3))
        leading_year = re.match(r"(\d{4})\D", text)
        if is_complete and (not leading_year or int(leading_year[1]) == parsed_time.year):
            return parsed_time
    raise ValueError(f"{text!r} is not a date; write it as 2024-12-31 or 2024-12-31T18:00:00Z")


def _infer_day_first(match: re.Match[str]) -> bool:
    """Return whether a match of `_YEAR_LAST_DATE_PATTERN` starts with its day. Raise ValueError if it is ambiguous."""
    if match["separator"] == ".":
        return True
    first_number = int(match["first"])
    second_number = int(match["second"])
    if first_number != second_number and max(first_number, second_number) <= _MONTHS_PER_YEAR:
        raise ValueError(f"{match.string!r} could be day/month or month/day; write it as YYYY-MM-DD")
    return first_number > _MONTHS_PER_YEAR
