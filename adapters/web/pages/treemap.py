"""The card of the overview page that shows disk usage as a treemap. A click on a directory zooms into it."""

import os
from typing import Any

from nicegui import events, ui

from ebbtide.adapters.display_text import abbreviate_path, escape_unprintable
from ebbtide.adapters.trash_text import describe_trash
from ebbtide.adapters.web.pages.components import add_box, add_button, add_card, add_link, add_text
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.engine.formatting import format_duration, format_size
from ebbtide.engine.service.planning.disk_survey import TreeLimits
from ebbtide.engine.service.views.disk_usage import load_usage_report
from ebbtide.engine.usage_report import UsageNode, UsageReport

_LIMITS = TreeLimits(max_depth=1, max_children=60)
_MAX_MEASUREMENT_AGE_SECONDS = 600
_MAX_ENTRY_LINES = 6
_HEIGHT_PIXELS = 320
_RETAINED_COLOUR = "#5b7485"
_ARCHIVED_COLOUR = "#2479a3"
_TRASHED_COLOUR = "#b3562f"


class TreemapCard:
    """Loads after the rest of the page, because measuring hidden directories can take long."""

    def __init__(self, context: PageContext) -> None:
        self._context = context
        self._visited_directories: list[str | None] = []
        with add_card("Disk usage") as self._card:
            self._body = add_box("stack")
        with self._body:
            add_text("Measuring…", "faint")
        ui.timer(0, lambda: self._show_directory(None), once=True)

    async def _show_directory(self, directory: str | None) -> None:
        context = self._context
        report = await context.call_service(
            load_usage_report,
            context.get_space_cache(),
            context.create_app_context(),
            directory,
            _LIMITS,
            _MAX_MEASUREMENT_AGE_SECONDS,
        )
        self._visited_directories.append(directory)
        self._card.set_visibility(bool(report.nodes))
        if report.nodes:
            with self._body.clear():
                self._add_report(report)

    async def _zoom_out(self) -> None:
        self._visited_directories.pop()
        await self._show_directory(self._visited_directories.pop())

    def _add_report(self, report: UsageReport) -> None:
        tops = [node for node in report.nodes if node.depth == 0]
        entries = tops if len(tops) > 1 else report.nodes[1:]
        with add_box("along justify-between"):
            title = abbreviate_path(tops[0].path) if len(tops) == 1 else "All sources"
            add_text(f"{title}: {format_size(sum(top.size for top in tops))}")
            if len(self._visited_directories) > 1:
                add_button("Zoom out", self._context.create_handler(self._zoom_out))
        self._add_chart(entries)
        add_text(
            "Red: most of it can go to the Trash. Blue: most of it can be archived. Click a directory to zoom in.",
            "faint",
        )
        with add_box():
            for node in entries[:_MAX_ENTRY_LINES]:
                self._add_entry_line(node)
        if len(tops) == 1:
            self._add_proposal_link(tops[0], "Review the proposals here: ")
        for trash in report.trashes:
            add_text(describe_trash(trash), "faint")

    def _add_chart(self, entries: list[UsageNode]) -> None:
        async def handle_click(event: events.GenericEventArguments) -> None:
            # The index comes from the browser.
            node = next(
                (node for index, node in enumerate(entries) if index == event.args.get("data", {}).get("index")), None
            )
            if node and node.is_directory:
                await self._context.run_action(self._show_directory, node.path)
            elif node and (node.reclaimable or node.archivable):
                self._context.navigate_to("/review", below=node.path)

        series = {
            "type": "treemap",
            "data": [_build_tile(index, node) for index, node in enumerate(entries)],
            **dict.fromkeys(("left", "right", "top", "bottom"), 0),
            "label": {"lineHeight": 16},
            "roam": False,
            "nodeClick": False,
            "breadcrumb": {"show": False},
            "itemStyle": {"gapWidth": 2, "borderColor": "transparent"},
        }
        chart = (
            ui.echart({"animation": False, "series": [series]}).style(f"height: {_HEIGHT_PIXELS}px").classes("treemap")
        )
        chart.on("chart:click", handle_click, ["data"])

    def _add_entry_line(self, node: UsageNode) -> None:
        """Add a line that offers what a click on the tile does, for those who use a keyboard."""
        with add_box("line"):
            with add_box("what"):
                name = _get_display_name(node)
                if node.is_directory:
                    add_button(name, self._context.create_handler(self._show_directory, node.path)).props(
                        "dense no-caps"
                    ).classes("self-start")
                else:
                    add_text(name)
                self._add_proposal_link(node)
            with add_box("amount"):
                add_text(format_size(node.size))
                add_text("" if node.idle is None else f"idle for {format_duration(node.idle)}", "faint wide-only")

    def _add_proposal_link(self, node: UsageNode, prefix: str = "") -> None:
        sizes_by_verb = {"trash": node.reclaimable, "archive": node.archivable}
        if proposals := [f"{format_size(size)} to {verb}" for verb, size in sizes_by_verb.items() if size]:
            add_link(prefix + ", ".join(proposals), self._context.build_url("/review", below=node.path))


def _get_display_name(node: UsageNode) -> str:
    return escape_unprintable(os.path.basename(node.path) or node.path)


def _build_tile(index: int, node: UsageNode) -> dict[str, Any]:
    sizes_by_colour = {
        _RETAINED_COLOUR: node.size - node.reclaimable - node.archivable,
        _ARCHIVED_COLOUR: node.archivable,
        _TRASHED_COLOUR: node.reclaimable,
    }
    return {
        "index": index,
        "name": f"{_get_display_name(node)}\n{format_size(node.size)}",
        "value": node.size,
        "itemStyle": {"color": max(sizes_by_colour, key=sizes_by_colour.__getitem__)},
    }
