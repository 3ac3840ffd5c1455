"""Renders bar charts and line charts, as SVG and as text."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

SVG_OPENING_TAG = '<svg xmlns="http://www.w3.org/2000/svg" class="ebbtide-chart"'
_SVG_STYLE = "text{font:13px sans-serif;fill:#222}.grid{stroke:#ddd}line,polyline{fill:none}"
_HIGHLIGHT_COLOUR = "#0b6e99"
_BASELINE_COLOUR = "#a0522d"

# The layout of a bar chart, in pixels.
_LABEL_COLUMN_WIDTH = 280
_PANEL_WIDTH = 290
_MAX_BAR_WIDTH = 230
_PANEL_TITLE_Y = 26
_FIRST_BAR_Y = 53
_BAR_ROW_HEIGHT = 22
_BAR_CHART_MARGIN_HEIGHT = 60
_TEXT_BASELINE_OFFSET = 5  # centres a line of text on a y coordinate

# The layout of a line chart, in pixels.
_LINE_CHART_WIDTH = 800
_LINE_CHART_HEIGHT = 480
_PLOT_LEFT = 80
_PLOT_BOTTOM = 420
_PLOT_WIDTH = 620
_PLOT_HEIGHT = 370
_LEGEND_LEFT = 96
_LEGEND_TOP = 66
_LEGEND_ROW_HEIGHT = 20
_LEGEND_LINE_WIDTH = 24

_GRID_INTERVAL_COUNT = 4
_CURVE_COLOURS = (_HIGHLIGHT_COLOUR, _BASELINE_COLOUR)
_CURVE_MARKERS = ("o", "·")
_AXIS_LABEL_COLUMNS = 9


class ChartBar(NamedTuple):
    """A value with its confidence interval."""

    label: str
    value: float
    lower_bound: float
    upper_bound: float
    is_highlighted: bool


class ChartPoint(NamedTuple):
    x: float
    y: float
    label: str = ""


class _AxisLimits(NamedTuple):
    max_x: float
    max_y: float


def render_bar_text(bar: ChartBar, max_value: float, width: int = 20) -> str:
    """Render `bar` in block characters, with lighter shades for its confidence interval.

    `max_value` is the value that fills all `width` columns.
    """

    def count_columns(value: float) -> int:
        return min(round(width * value / (max_value or 1)), width)

    lower_column = count_columns(bar.lower_bound)
    value_column = count_columns(bar.value)
    upper_column = count_columns(bar.upper_bound)
    return "█" * lower_column + "▓" * (value_column - lower_column) + "░" * (upper_column - value_column)


def render_bar_chart_svg(bars_by_title: dict[str, Sequence[ChartBar]]) -> str:
    """Render one panel per title, side by side. All panels share the row labels of the first."""
    first_panel_bars = next(iter(bars_by_title.values()))
    elements = []
    for row, bar in enumerate(first_panel_bars):
        y = _FIRST_BAR_Y + _BAR_ROW_HEIGHT * row + _TEXT_BASELINE_OFFSET
        elements.append(_render_text(_LABEL_COLUMN_WIDTH - 10, y, bar.label, alignment="end"))
    for panel_index, (title, bars) in enumerate(bars_by_title.items()):
        elements += _render_panel(title, bars, panel_x=_LABEL_COLUMN_WIDTH + _PANEL_WIDTH * panel_index)
    width = _LABEL_COLUMN_WIDTH + _PANEL_WIDTH * len(bars_by_title)
    height = _BAR_CHART_MARGIN_HEIGHT + _BAR_ROW_HEIGHT * len(first_panel_bars)
    return _render_document(width, height, elements)


def _render_panel(title: str, bars: Sequence[ChartBar], panel_x: int) -> Iterator[str]:
    pixels_per_unit = _MAX_BAR_WIDTH / (max(bar.upper_bound for bar in bars) or 1)
    yield _render_text(panel_x, _PANEL_TITLE_Y, title)
    for row, bar in enumerate(bars):
        y = _FIRST_BAR_Y + _BAR_ROW_HEIGHT * row
        value_x = panel_x + pixels_per_unit * bar.value
        lower_x = panel_x + pixels_per_unit * bar.lower_bound
        upper_x = panel_x + pixels_per_unit * bar.upper_bound
        colour = _HIGHLIGHT_COLOUR if bar.is_highlighted else _BASELINE_COLOUR
        yield _render_horizontal_line(panel_x, value_x, y, f'stroke="{colour}" stroke-width="14" opacity=".7"')
        yield _render_horizontal_line(lower_x, upper_x, y, 'stroke="#222"')
        yield _render_text(upper_x + 6, y + _TEXT_BASELINE_OFFSET, f"{bar.value:.2f}")


def render_line_chart_svg(curves: dict[str, Sequence[ChartPoint]], x_title: str, y_title: str) -> str:
    """Render up to two `curves`, keyed by their names in the legend. The first one is highlighted."""
    limits = _compute_axis_limits(curves)
    elements = [
        _render_text(_PLOT_LEFT + _PLOT_WIDTH / 2, _PLOT_BOTTOM + 45, x_title, alignment="middle"),
        _render_text(20, 24, y_title),
        *_render_grid(limits),
    ]
    for curve_index, (name, colour) in enumerate(zip(curves, _CURVE_COLOURS, strict=False)):
        pixel_points = [_convert_to_pixels(point, limits) for point in sorted(curves[name])]
        legend_y = _LEGEND_TOP + _LEGEND_ROW_HEIGHT * curve_index
        elements += _render_curve(name, pixel_points, colour, legend_y)
    return _render_document(_LINE_CHART_WIDTH, _LINE_CHART_HEIGHT, elements)


def _render_grid(limits: _AxisLimits) -> Iterator[str]:
    """Yield the horizontal grid lines, and the tick labels of both axes."""
    for tick_index in range(_GRID_INTERVAL_COUNT + 1):
        fraction = tick_index / _GRID_INTERVAL_COUNT
        x = _PLOT_LEFT + _PLOT_WIDTH * fraction
        y = _PLOT_BOTTOM - _PLOT_HEIGHT * fraction
        yield _render_horizontal_line(_PLOT_LEFT, _PLOT_LEFT + _PLOT_WIDTH, y, 'class="grid"')
        yield _render_text(_PLOT_LEFT - 8, y + 4, _format_tick(limits.max_y * fraction), alignment="end")
        yield _render_text(x, _PLOT_BOTTOM + 20, _format_tick(limits.max_x * fraction), alignment="middle")


def _convert_to_pixels(point: ChartPoint, limits: _AxisLimits) -> ChartPoint:
    x = _PLOT_LEFT + _PLOT_WIDTH * point.x / limits.max_x
    y = _PLOT_BOTTOM - _PLOT_HEIGHT * point.y / limits.max_y
    return ChartPoint(x, y, point.label)


def _render_curve(name: str, pixel_points: Sequence[ChartPoint], colour: str, legend_y: int) -> Iterator[str]:
    """Yield a curve, its legend entry, and a marker for each point that has a label."""
    stroke = f'stroke="{colour}" stroke-width="2"'
    coordinates = " ".join(f"{point.x:.1f},{point.y:.1f}" for point in pixel_points)
    yield f'<polyline points="{coordinates}" {stroke}/>'
    legend_line_end = _LEGEND_LEFT + _LEGEND_LINE_WIDTH
    yield _render_horizontal_line(_LEGEND_LEFT, legend_line_end, legend_y, stroke)
    yield _render_text(legend_line_end + 6, legend_y + 4, name)
    for point in pixel_points:
        if point.label:
            yield f'<circle cx="{point.x:.1f}" cy="{point.y:.1f}" r="4" fill="{colour}"/>'
            yield _render_text(point.x + 7, point.y - 7, point.label)


def render_line_chart_text(
    curves: dict[str, Sequence[ChartPoint]], x_title: str, y_title: str, width: int = 60, height: int = 10
) -> Iterator[str]:
    """Yield the lines of a chart of up to two `curves`. A point with a label is drawn as the label's first letter."""
    limits = _compute_axis_limits(curves)
    marker_by_name = dict(zip(curves, _CURVE_MARKERS, strict=False))
    grid = [[" "] * (width + 1) for _ in range(height + 1)]
    # Where points share a cell, the last one drawn is visible: the first curve's, and a labelled one of that curve.
    for name, marker in reversed(marker_by_name.items()):
        for point in sorted(curves[name], key=lambda point: bool(point.label)):
            row = height - round(height * point.y / limits.max_y)
            column = round(width * point.x / limits.max_x)
            grid[row][column] = point.label[:1].upper() or marker

    yield y_title
    for row, cells in enumerate(grid):
        tick_label = _format_tick(limits.max_y) if row == 0 else ""
        yield f"{tick_label:>{_AXIS_LABEL_COLUMNS}} |{''.join(cells)}"
    yield f"{0:>{_AXIS_LABEL_COLUMNS}} +{'-' * width} {_format_tick(limits.max_x)} {x_title}"
    legend = ", ".join(f"{marker} {name}" for name, marker in marker_by_name.items())
    yield f"{'':>{_AXIS_LABEL_COLUMNS}}  {legend}"


def _compute_axis_limits(curves: dict[str, Sequence[ChartPoint]]) -> _AxisLimits:
    """Return the largest coordinates in `curves`, but at least 1 on each axis."""
    points = [point for curve in curves.values() for point in curve]
    max_x = max([1.0, *(point.x for point in points)])
    max_y = max([1.0, *(point.y for point in points)])
    return _AxisLimits(max_x, max_y)


def _format_tick(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _render_horizontal_line(start_x: float, end_x: float, y: float, attributes: str) -> str:
    return f'<line x1="{start_x:.1f}" y1="{y:.1f}" x2="{end_x:.1f}" y2="{y:.1f}" {attributes}/>'


def _render_text(x: float, y: float, text: str, alignment: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{alignment}">{escape(text)}</text>'


def _render_document(width: int, height: int, elements: list[str]) -> str:
    opening_tag = f'{SVG_OPENING_TAG} width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([opening_tag, f"<style>{_SVG_STYLE}</style>", background, *elements, "</svg>\n"])
