"""Writes the chart of `backtest` or `models compare`."""

from ebbtide.adapters import charts
from ebbtide.adapters.cli.output import overwrite_guard
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.display_text import abbreviate_path


def validate_chart_path(path: str | None) -> None:
    """Raise `BadInput` if a chart must not be written to `path`."""
    overwrite_guard.validate_output_path(
        path, "an Ebbtide chart", charts.SVG_OPENING_TAG.encode(), extensions=(".svg",)
    )


def write_chart(path: str, svg: str, terminal: Terminal) -> None:
    """Write `svg` to `path`, and print where it is."""
    overwrite_guard.write_text_file(path, svg)
    terminal.print_note(f"Wrote the chart to {abbreviate_path(path)}.")
