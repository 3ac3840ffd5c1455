"""The overview page: the statistics of a space, its problems, its sources and its schedule."""

import math

from nicegui import ui

from ebbtide.adapters.advice import format_notice
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.web.pages.components import (
    add_box,
    add_button,
    add_card,
    add_chart,
    add_link,
    add_meter,
    add_tag,
    add_text,
    format_iso_as_local_time,
    format_totals,
)
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.document_list import add_document_list
from ebbtide.adapters.web.pages.treemap import TreemapCard
from ebbtide.engine.actions.plan import DocumentTotals
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.admin.status import JobStatus
from ebbtide.engine.service.notices import Notice
from ebbtide.engine.service.views.overview import (
    HISTOGRAM_BIN_COUNT,
    SourceHealth,
    SpaceOverview,
    SpaceStatistics,
    load_overview,
)

_MIN_SYMBOL_PIXELS = 7
_MAX_SYMBOL_PIXELS = 26


async def build_overview_page(context: PageContext) -> None:
    overview = await context.call_service(load_overview, context.get_space_cache(), context.create_app_context())
    statistics = overview.statistics
    is_space_empty = not overview.source_health and not statistics.total.document_count
    if is_space_empty and context.access_control.has_role("admin"):
        _add_welcome_card(context)
        return

    _add_title(context, overview)
    for problem in overview.problems:
        add_text(problem, "problem")
    TreemapCard(context)
    with add_box("columns"):
        with add_card("Documents by buoyancy and preservation value"):
            _add_histogram_chart(statistics.histogram)
            add_text(
                "Top left: unused but valuable, so worth preserving. Bottom left: unused and of low value.", "faint"
            )
        with add_card("By category and by action"):
            _add_slot_meters(statistics)
        with add_box("stack"):
            if statistics.single_device_next_step:
                _add_single_device_card(context, statistics, statistics.single_device_next_step)
            _add_under_replicated_card(context, statistics)
        with add_box("stack"):
            _add_sources_card(context, overview.source_health)
            _add_schedule_card(context, overview.job_statuses)


def add_source_health(source: SourceHealth) -> None:
    """Add the path and the state of `source` to the current container, which has the class `line`."""
    with add_box("what"):
        add_text(abbreviate_path(source.path))
        add_text(source.problem or source.kind, "faint")
    add_tag("offline" if source.problem else "online")


def _add_welcome_card(context: PageContext) -> None:
    with add_card():
        add_text("Welcome to Ebbtide", "title")
        add_text(
            "Ebbtide estimates which of your files are in use and which are worth preserving, and proposes what to "
            "archive, trash or copy. No file is moved without your approval."
        )
        setup_button = add_button("Choose directories to scan", lambda: context.navigate_to("/setup"), is_primary=True)
        setup_button.classes("self-start")


def _add_title(context: PageContext, overview: SpaceOverview) -> None:
    pending_count = sum(group.total.document_count for group in overview.pending_groups)
    with add_box("along justify-between"):
        add_text(format_totals(overview.statistics.total), "title")
        if pending_count:
            label = f"Review {format_count(pending_count, 'proposal')}"
            add_button(label, lambda: context.navigate_to("/review"), is_primary=True)


def _add_histogram_chart(histogram: list[list[int]]) -> None:
    """Plot each non-empty bin of `histogram` as a circle whose size grows with the logarithm of its count."""
    max_count = max(max(counts) for counts in histogram)
    points = []
    for buoyancy_bin, counts in enumerate(histogram):
        for value_bin, count in enumerate(counts):
            if not count:
                continue
            buoyancy = (buoyancy_bin + 0.5) / HISTOGRAM_BIN_COUNT
            preservation_value = (value_bin + 0.5) / HISTOGRAM_BIN_COUNT
            relative_size = math.log1p(count) / math.log1p(max_count)
            symbol_size = _MIN_SYMBOL_PIXELS + (_MAX_SYMBOL_PIXELS - _MIN_SYMBOL_PIXELS) * relative_size
            points.append({"value": [buoyancy, preservation_value, count], "symbolSize": symbol_size})
    series = {
        "type": "scatter",
        "data": points,
        "dimensions": ["buoyancy", "value", "documents"],
        "encode": {"tooltip": 2},
    }
    add_chart(
        {
            "xAxis": {"name": "Memory buoyancy", "min": 0, "max": 1},
            "yAxis": {"name": "Preservation value", "min": 0, "max": 1},
            "series": series,
            "tooltip": {},
        }
    )


def _add_slot_meters(statistics: SpaceStatistics) -> None:
    for totals_by_value in statistics.totals_by_slot.values():
        with add_box("facts mb-2"):
            for value, totals in totals_by_value.items():
                with add_box("w-20 flex"):
                    add_tag(value)
                with add_box():
                    add_text(format_totals(totals), "faint")
                    add_meter(_compute_fraction(totals, statistics.total))


def _compute_fraction(totals: DocumentTotals, space_totals: DocumentTotals) -> float:
    """Return `totals` as a fraction of `space_totals` by size, or by document count if the space's size is zero."""
    if space_totals.size_bytes:
        return totals.size_bytes / space_totals.size_bytes
    return totals.document_count / max(space_totals.document_count, 1)


def _add_single_device_card(context: PageContext, statistics: SpaceStatistics, next_step: Notice) -> None:
    record_count = statistics.single_device_record_count
    with add_card(f"{format_count(record_count, 'record')} on one device only"):
        add_document_list(context, statistics.top_single_device_items)
        if omitted_count := record_count - len(statistics.top_single_device_items):
            add_text(f"and {omitted_count:,} more", "faint")
        add_text(format_notice(next_step))  # no page can set the vaults, so this names the command


def _add_under_replicated_card(context: PageContext, statistics: SpaceStatistics) -> None:
    totals = statistics.under_replicated_total
    with add_card("Too few verified copies"):
        if totals.document_count:
            add_text(format_totals(totals))
        else:
            add_text("Every document has the number of copies that the rules require.")
        add_document_list(context, statistics.top_under_replicated_items)
        if totals.document_count:
            add_text("Each copy needs a vault on a separate device.", "faint")


def _add_sources_card(context: PageContext, sources: list[SourceHealth]) -> None:
    with add_card("Sources"):
        for source in sources:
            with add_box("line"):
                add_source_health(source)
        context.restrict_to_role("admin", add_link("Edit sources", context.build_url("/setup")))


def _add_schedule_card(context: PageContext, job_statuses: list[JobStatus]) -> None:
    async def run_assess_job() -> None:
        await context.call_service(context.get_supervisor().run_job_for_user, context.create_app_context(), "assess")
        ui.navigate.reload()

    with add_card("Scheduled jobs"), add_box("facts"):
        for status in job_statuses:
            add_text(status.job)
            add_text(format_iso_as_local_time(status.next_run) if status.next_run else "never", "faint")
        assess_button = add_button("Scan the sources now", context.create_handler(run_assess_job))
        assess_button.classes("col-span-2 justify-self-start")
        context.restrict_to_role("reviewer", assess_button)
