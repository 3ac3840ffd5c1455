"""Formats dates without the time of day."""

from ebbtide.engine.formatting import format_timestamp

_ISO_DATE_LENGTH = len("YYYY-MM-DD")


def truncate_to_date(iso_timestamp: str) -> str:
    """Return the date with which `iso_timestamp` starts."""
    return iso_timestamp[:_ISO_DATE_LENGTH]


def format_date(timestamp: float) -> str:
    """Return the ISO date of `timestamp`, which is in seconds since the epoch."""
    return truncate_to_date(format_timestamp(timestamp))
