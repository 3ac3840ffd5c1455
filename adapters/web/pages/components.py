"""The basic elements of the pages. Each `add_*` function adds to NiceGUI's current container.

Text that comes from a user's files must go through `add_text` or `add_link`, which escape unprintable characters.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from nicegui import ui

from ebbtide.adapters.display_text import escape_unprintable
from ebbtide.engine.actions.plan import DocumentTotals
from ebbtide.engine.formatting import format_count, format_size
from ebbtide.engine.service.runtime.concurrency import VersionConflictError

# The second click of a double-click would hit whatever the first has put under the pointer.
_EMIT_FIRST_CLICK_JS = "(event) => { if (!(event.detail > 1)) emit(); }"
_CHART_TEXT_COLOUR = "#84929c"  # legible in both the light and the dark theme
_MULTILINE_CLASSES = ("code", "problem")
_MAX_DISPLAYED_TIMESTAMP = 2e11  # within the range of `datetime`


def escape_multiline(text: str) -> str:
    """Escape the unprintable characters of `text`, except for its line breaks."""
    return "\n".join(escape_unprintable(line) for line in text.split("\n"))


def format_totals(totals: DocumentTotals) -> str:
    """Return the document count of `totals`, followed by their size unless it is zero."""
    count_text = format_count(totals.document_count, "document")
    return f"{count_text}, {format_size(totals.size_bytes)}" if totals.size_bytes else count_text


def format_local_time(timestamp: float) -> str:
    clamped_timestamp = min(max(timestamp, 0), _MAX_DISPLAYED_TIMESTAMP)
    return f"{datetime.fromtimestamp(clamped_timestamp):%Y-%m-%d %H:%M}"


def format_iso_as_local_time(iso_time: str) -> str:
    return format_local_time(datetime.fromisoformat(iso_time).timestamp())


def add_text(text: str, classes: str = "words") -> ui.label:
    """Add a label. Line breaks are preserved if `classes` is "code" or "problem", and are escaped otherwise."""
    escaped_text = escape_multiline(text) if classes in _MULTILINE_CLASSES else escape_unprintable(text)
    return ui.label(escaped_text).classes(classes)


def add_link(text: str, url: str) -> ui.link:
    return ui.link(escape_unprintable(text), url)


def add_box(classes: str = "", html_tag: str = "div") -> ui.element:
    return ui.element(html_tag).classes(classes)


@contextmanager
def add_card(heading: str = "") -> Iterator[ui.element]:
    with add_box("card", "section") as section:
        if heading:
            add_text(heading, "heading")
        yield section


def add_tag(term: str | None) -> None:
    """Add a badge, unless `term` is empty. `term` is also used as a CSS class, so it must not come from a user."""
    if term:
        ui.label(term).classes(f"tag {term}")


def add_button(
    label: str, on_click: Callable[[], object], *, is_primary: bool = False, colour: str | None = None
) -> ui.button:
    """Add a button that ignores the second click of a double-click."""
    if is_primary:
        button = ui.button(label, color=colour or "primary").props("unelevated").classes("px-3")
    else:
        button = ui.button(label, color=colour).props("flat").classes("px-3 quiet")
    button.on("click", on_click, js_handler=_EMIT_FIRST_CLICK_JS)
    return button


def get_page_slice(page_number: int, page_size: int) -> slice:
    """Return the slice of the page `page_number`, counted from 1. A lower number selects the first page."""
    end = max(page_number, 1) * page_size
    return slice(end - page_size, end)


def add_pagination(page_number: int, item_count: int, page_size: int, on_change: Callable[[int], object]) -> None:
    """Add a control that calls `on_change` with a page number, unless all items fit on one page."""
    if item_count <= page_size:
        return
    page_count = math.ceil(item_count / page_size)
    pagination = ui.pagination(
        1, page_count, direction_links=True, value=page_number, on_change=lambda event: on_change(event.value)
    )
    pagination.props("max-pages=6 boundary-numbers").classes("self-center")


def add_chart(options: dict[str, Any], height_pixels: int = 280) -> ui.echart:
    """Add a chart in the common style. `options` are ECharts options; the key "legend" enables the legend."""
    has_legend = "legend" in options
    axis_style = {
        "nameLocation": "middle",
        "nameGap": 32,
        "nameTextStyle": {"color": _CHART_TEXT_COLOUR},
        "splitLine": {"lineStyle": {"color": "#8883"}},
        "axisLabel": {"color": _CHART_TEXT_COLOUR, "hideOverlap": True},
    }
    styled_options = {
        "animation": False,
        "backgroundColor": "transparent",
        "color": ["#2f8fbd", "#d98b3a"],
        "grid": {"left": 52, "right": 24, "top": 34 if has_legend else 12, "bottom": 48},
        **options,
        "xAxis": options["xAxis"] | axis_style,
        "yAxis": options["yAxis"] | axis_style,
    }
    if has_legend:
        styled_options["legend"] = {"top": 0, "textStyle": {"color": _CHART_TEXT_COLOUR}}
    return ui.echart(styled_options).style(f"height: {height_pixels}px")


def add_meter(fraction: float) -> None:
    with add_box("meter"):
        ui.element().style(f"width: {100 * fraction:.1f}%")


async def request_confirmation(question: str, confirm_label: str, details: Sequence[str] = ()) -> bool:
    """Show `question` in a dialog, and return whether the user pressed the button `confirm_label`."""
    # The second click of a double-click lands on the backdrop, and must not dismiss the dialog.
    with ui.dialog().props("no-backdrop-dismiss no-shake") as dialog, add_card():
        add_text(question)
        for detail in details:
            add_text(detail, "faint")
        with add_box("along justify-end"):
            add_button("Cancel", lambda: dialog.submit(False))
            confirm_button = add_button(confirm_label, lambda: dialog.submit(True), is_primary=True, colour="negative")
            confirm_button.props("autofocus")
    is_confirmed = bool(await dialog)
    dialog.delete()
    return is_confirmed


async def offer_reload(conflict: VersionConflictError) -> None:
    """Report `conflict`. The page keeps the user's unsaved input unless they agree to reload it."""
    message = str(conflict)
    sentence = f"{message[0].upper()}{message[1:]}."
    if await request_confirmation(sentence, "Reload", ["Reloading discards your changes here."]):
        ui.navigate.reload()
