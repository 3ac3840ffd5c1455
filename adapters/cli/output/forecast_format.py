"""Formats the expected recalls of a plan, and the reliability table of a backtest."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.engine.actions.recalls import RecallForecast
from ebbtide.engine.formatting import format_count, format_duration, format_percent
from ebbtide.engine.space.schema import SECONDS_PER_DAY

if TYPE_CHECKING:
    from ebbtide.engine.replay.reliability import ReliabilityBand

_SECONDS_PER_YEAR = 365 * SECONDS_PER_DAY


def format_window(window_seconds: float) -> str:
    if SECONDS_PER_DAY <= window_seconds < _SECONDS_PER_YEAR:
        return format_count(window_seconds / SECONDS_PER_DAY, "day")
    return format_duration(window_seconds)


def format_recall_forecast(forecast: RecallForecast) -> Iterator[str]:
    if forecast.document_count:
        rate, window_seconds = forecast.budget
        budget_text = "" if rate is None else f"; the budget is {format_percent(rate)}"
        yield (
            f"Expected recalls within {format_window(window_seconds)}: {forecast.expected_count:,.1f} of "
            f"{format_count(forecast.document_count, 'archived document')} "
            f"({format_percent(forecast.expected_count / forecast.document_count)}{budget_text})."
        )
    if forecast.uncalibrated_count:
        documents = format_count(forecast.uncalibrated_count, "archived document")
        yield f"There is too little history to forecast the recalls of {documents}."


def format_reliability_table(bands: Sequence[ReliabilityBand], window_seconds: float) -> Iterator[str]:
    """Yield the section that compares past forecasts with the use that followed, or nothing without forecasts."""
    if not bands:
        return
    table = [
        (
            f"{format_percent(band.lower)} to {format_percent(band.upper)}",
            f"{band.cases:,}",
            format_percent(band.forecast),
            format_percent(band.observed),
        )
        for band in bands
    ]
    yield ""
    yield f"Reliability of the forecast of a use within {format_window(window_seconds)}"
    yield from format_table([("band", "cases", "forecast", "observed"), *table], "<>>>", has_header=True)
