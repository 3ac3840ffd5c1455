"""The elements that show search hits, with their snippets and their identical files."""

from nicegui import ui

from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.adapters.web.pages.components import add_box, add_link, add_text
from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.adapters.web.pages.document_list import add_document_cells
from ebbtide.engine.service.search.hits import DocumentLocation, SearchHit
from ebbtide.engine.service.search.snippets import Snippet
from ebbtide.engine.service.views.list_items import DocumentListItem

_MAX_DISPLAYED_DUPLICATES = 10


def add_hit_list(context: PageContext, items: list[DocumentListItem], hits: list[SearchHit]) -> None:
    with add_box():
        for item, hit in zip(items, hits, strict=True):
            with add_box("hit"):
                with add_box("line"):
                    remark = " · ".join(filter(None, (hit.document_type, hit.date)))
                    add_document_cells(context, item, remark=remark)
                if hit.snippet:
                    _add_snippet(hit.snippet)
                _add_duplicates(context, hit.duplicates)


def _add_snippet(snippet: Snippet) -> None:
    with add_box("snippet words"):
        for text, is_match in snippet.iter_parts():
            with add_box(html_tag="mark" if is_match else "span"):
                add_text(text)


def _add_duplicates(context: PageContext, locations: list[DocumentLocation]) -> None:
    for location in locations[:_MAX_DISPLAYED_DUPLICATES]:
        with add_box("duplicate faint"):
            ui.label("Identical: " if location.state == "present" else f"Identical, {location.state}: ")
            add_link(abbreviate_path(location.id), context.build_url(f"/document/{location.row}"))
    if (omitted_count := len(locations) - _MAX_DISPLAYED_DUPLICATES) > 0:
        add_text(f"and {omitted_count:,} more", "duplicate faint")
