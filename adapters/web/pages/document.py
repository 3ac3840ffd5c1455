"""The page that shows one document, or any other thing, with the reasons for its decision."""

from nicegui import ui

from ebbtide.adapters.display_text import abbreviate_path, escape_unprintable
from ebbtide.adapters.web.pages.components import (
    add_box,
    add_button,
    add_card,
    add_chart,
    add_meter,
    add_tag,
    add_text,
)
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.document_controls import DocumentControls
from ebbtide.adapters.web.pages.document_list import add_document_list, add_thumbnail
from ebbtide.engine.actions.forecast import FORECAST_YEARS, DecisionChange
from ebbtide.engine.formatting import format_count, format_size, format_slot_value
from ebbtide.engine.pipeline import Explanation
from ebbtide.engine.service.views import document_details
from ebbtide.engine.service.views.document_details import DocumentDetails

_MILLISECONDS_PER_SECOND = 1000


async def build_document_page(context: PageContext, row: int) -> None:
    await _DocumentPage(context, row).load_and_render()


class _DocumentPage:
    def __init__(self, context: PageContext, row: int) -> None:
        self._context = context
        self._row = row
        self._body = add_box("stack")

    async def load_and_render(self) -> None:
        """Show the details first, and then fill in the explanation, which takes longer to compute."""
        context = self._context
        details = await context.call_service(
            document_details.load_document_details, context.get_space_cache(), self._row
        )
        with self._body.clear():
            _add_heading(context, details)
            with add_box("columns"):
                with add_box("stack"):
                    with add_card("Memory buoyancy"):
                        _add_buoyancy_chart(details)
                        buoyancy_label = add_text("", "faint")
                    with add_card("Rules") as rules_card:
                        spinner = ui.spinner()
                with add_box("stack"):
                    with add_card("Preservation value") as value_card:
                        value_card.set_visibility(details.is_document)
                    if details.is_document and details.list_item.state != "gone":
                        DocumentControls(context, details, on_change=self.load_and_render)
                    _add_neighbours_card(context, details)
        self._body.props("data-shown")

        explanation = await context.call_service(
            document_details.explain_document, context.get_space_cache(), self._row
        )
        spinner.delete()
        reasons_by_subject = {reason.subject: reason.text for reason in explanation.reasons}
        buoyancy = explanation.decision.buoyancy or 0
        buoyancy_label.text = escape_unprintable(f"Now {buoyancy:.2f}: {reasons_by_subject['buoyancy']}")
        with value_card:
            _add_value_dimensions(explanation)
        with rules_card:
            reason_table = _add_rule_reasons(explanation)
            if details.is_document and details.list_item.state == "present":
                self._add_forecast_button(reason_table)
            else:
                add_text("Rules apply only to documents that are present.", "faint")

    def _add_forecast_button(self, reason_table: ui.element) -> None:
        """Add a button that appends the forecast to `reason_table`, and then removes itself."""
        context = self._context

        async def show_forecast() -> None:
            changes = await context.call_service(
                document_details.forecast_document, context.get_space_cache(), self._row
            )
            button.delete()
            with reason_table:
                for change in changes:
                    add_text(f"from {change.date}", "font-medium")
                    add_text(_format_decision_change(change))
                add_text("" if changes else f"Nothing changes within {FORECAST_YEARS} years.", "col-span-2")

        button = add_button("Forecast without further use", context.create_handler(show_forecast)).classes("self-start")


def _add_heading(context: PageContext, details: DocumentDetails) -> None:
    item = details.list_item
    decision = item.decision
    caption = abbreviate_path(decision.id)
    if item.size_bytes:
        caption += f" · {format_size(item.size_bytes)}"
    with add_box("along flex-nowrap"):
        if item.has_thumbnail:
            add_thumbnail(context, item.row, is_large=True).classes("h-28 rounded")
        with add_box("min-w-0"):
            add_text(item.name, "title")
            add_text(caption, "faint")
            with add_box("along mt-2"):
                if details.is_document and item.state == "present":
                    add_tag(decision.category)
                    add_tag(decision.action)
                    add_tag(decision.visibility)
                else:
                    add_tag(decision.kind)
                    add_tag(item.state)
                for tag in details.tags:
                    add_text(f"#{tag}", "faint")


def _add_rule_reasons(explanation: Explanation) -> ui.element:
    """Add a table of the reasons that come from rules, and return it."""
    with add_box("facts") as table:
        for reason in explanation.reasons:
            if reason.subject in ("buoyancy", "value"):  # these have cards of their own
                continue
            is_overruled = reason.is_rejection
            add_text(reason.subject, "faint" if is_overruled else "font-medium")
            add_text(reason.text, "faint" if is_overruled else "words")
    return table


def _format_decision_change(change: DecisionChange) -> str:
    slots_text = ", ".join(format_slot_value(slot, value) for slot, value in change.slots.items())
    return f"{slots_text} ({', '.join(change.rules)})" if change.rules else slots_text


def _add_neighbours_card(context: PageContext, details: DocumentDetails) -> None:
    with add_card("Related"):
        for relation, (total_count, items) in details.neighbours_by_relation.items():
            caption = relation.replace("_", " ")
            if total_count > len(items):
                caption += f": {len(items)} of {total_count:,}"
            add_text(caption, "faint")
            add_document_list(context, items)
        if not details.neighbours_by_relation:
            add_text("No related documents.", "faint")


def _add_buoyancy_chart(details: DocumentDetails) -> None:
    if not details.buoyancy_curve:
        add_text("No recorded use.")
        return
    curve_series = {
        "type": "line",
        "name": "buoyancy from its own use",
        "showSymbol": False,
        "areaStyle": {"opacity": 0.15},
        "data": [[_MILLISECONDS_PER_SECOND * time, buoyancy] for time, buoyancy in details.buoyancy_curve],
    }
    buoyancy_by_time = dict(details.buoyancy_curve)
    event_points = [
        {"name": escape_unprintable(action), "value": [_MILLISECONDS_PER_SECOND * time, buoyancy_by_time[time]]}
        for time, action in details.recent_events
    ]
    event_series = {
        "type": "scatter",
        "name": format_count(len(event_points), "event"),
        "data": event_points,
        "tooltip": {"formatter": "{b}"},
    }
    options = {
        "xAxis": {"type": "time"},
        "yAxis": {"min": 0, "max": 1},
        "tooltip": {"renderMode": "richText"},  # a rich-text tooltip is drawn, and never parsed as HTML
        "series": [curve_series, event_series],
        "legend": {},
    }
    add_chart(options, height_pixels=240)


def _add_value_dimensions(explanation: Explanation) -> None:
    preservation_value = explanation.decision.preservation_value or 0
    add_text(f"{preservation_value:.2f} overall. A value above 0.5 favours preserving it.", "faint")
    with add_box("facts"):
        for dimension, score in explanation.dimensions.items():
            add_text(dimension.replace("_", " ").capitalize())
            with add_box():
                if score is None:
                    add_text("no evidence", "faint")
                else:
                    evidence_text = "; ".join(explanation.evidence[dimension]) or "provided in the input"
                    add_text(f"{score:.2f}: {evidence_text}", "faint")
                add_meter(score or 0)
