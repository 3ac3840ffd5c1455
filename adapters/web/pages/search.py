"""The search page, which shows its results while the index is still being built."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Query
from nicegui import ui

from ebbtide.adapters.web.pages.components import (
    add_box,
    add_button,
    add_card,
    add_pagination,
    add_text,
    get_page_slice,
)
from ebbtide.adapters.web.pages.context import DISPLAYED_ERROR_TYPES, PageContext, format_page_error
from ebbtide.adapters.web.pages.document_list import add_document_list
from ebbtide.adapters.web.pages.search_hits import add_hit_list
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.search.filters import ANY_RECORD_TYPE, NO_FILTER, parse_filter
from ebbtide.engine.service.views import search_results
from ebbtide.engine.service.views.search_results import SearchPageQuery, SearchResultPage
from ebbtide.engine.space.schema import VALUES_BY_SLOT

_PAGE_SIZE = 25
_INITIAL_INDEXING_BUDGET_SECONDS = 0.1  # before the first results are shown
_INDEXING_BUDGET_SECONDS = 3  # between later updates of the results
_POLL_INTERVAL_SECONDS = 3  # while the daemon reads documents


async def build_search_page(
    context: PageContext,
    *,
    q: str = "",
    document_type: Annotated[str, Query(alias="type")] = "",
    since: str = "",
    until: str = "",
    category: str = "",
    number: int = 1,
) -> None:
    """Show the results for the search text `q`. `number` is the page number; an unknown `category` matches all."""
    if category not in VALUES_BY_SLOT["category"]:
        category = ""
    types = await context.call_service(search_results.list_filter_types, context.get_space_cache())
    values_by_parameter = {"q": q, "type": document_type, "since": since, "until": until, "category": category}
    open_page = _add_search_form(context, values_by_parameter, types)

    search_filter = parse_filter([document_type] if document_type else [], since, until)
    query = SearchPageQuery(q, search_filter, category, get_page_slice(number, _PAGE_SIZE))
    if q.strip() or search_filter != NO_FILTER:
        await _ResultsPanel(context, query, number, open_page).show_results()
        return
    page = await context.call_service(
        search_results.list_documents, context.get_space_cache(), category, query.page_slice
    )
    with add_card(f"{format_count(page.total_count, 'document')}, highest buoyancy first"):
        add_document_list(context, page.list_items)
        add_pagination(number, page.total_count, _PAGE_SIZE, open_page)


def _add_search_form(context: PageContext, values: dict[str, str], types: list[str]) -> Callable[[int], None]:
    """Add the fields with their initial `values`, and return a function that opens a page of their results."""

    def open_page(page_number: int) -> None:
        context.navigate_to("/search", **{name: field.value for name, field in fields.items()}, number=page_number)

    def submit_search() -> None:
        open_page(1)

    def add_input(label: str, value: str, placeholder: str | None = None) -> ui.input:
        return (
            ui.input(label, value=value, placeholder=placeholder)
            .props("outlined dense")
            .on("keydown.enter", submit_search)
        )

    def add_select(label: str, options: dict[str, str], value: str) -> ui.select:
        return ui.select(options, value=value, on_change=submit_search).props(f"outlined dense aria-label={label}")

    type_options = {name: name for name in ("", *types, values["type"])}
    type_options |= {"": "Any type", ANY_RECORD_TYPE: "Any record"}
    category_options = {"": "Any category"} | {name: name for name in VALUES_BY_SLOT["category"]}
    with add_box("along"):
        fields: dict[str, ui.input | ui.select] = {
            "q": add_input("Names, tags and text", values["q"]).props("autofocus").classes("grow"),
            "type": add_select("Type", type_options, values["type"]),
            "since": add_input("Since", values["since"], placeholder="2019").classes("w-28"),
            "until": add_input("Until", values["until"], placeholder="2019-03-31").classes("w-28"),
            "category": add_select("Category", category_options, values["category"]),
        }
        add_button("Search", submit_search, is_primary=True)
    return open_page


class _ResultsPanel:
    """Shows the hits of a query, and updates them until all documents are read and indexed."""

    def __init__(
        self, context: PageContext, query: SearchPageQuery, page_number: int, on_page_change: Callable[[int], None]
    ) -> None:
        self._context = context
        self._query = query
        self._page_number = page_number
        self._on_page_change = on_page_change
        self._container = add_box()
        self._shown_results: SearchResultPage | None = None

    async def show_results(self) -> None:
        """Return when the index is complete. If documents are unread, a timer then keeps the results up to date."""
        results = await self._update_results(_INITIAL_INDEXING_BUDGET_SECONDS)
        while results.unindexed_count and not self._context.client.is_deleted:
            results = await self._update_results(_INDEXING_BUDGET_SECONDS)
        if results.pending_count and not self._context.client.is_deleted:
            self._timer = ui.timer(_POLL_INTERVAL_SECONDS, self._poll_results, immediate=False)

    async def _poll_results(self) -> None:
        try:
            results = await self._update_results(_INDEXING_BUDGET_SECONDS)
        except DISPLAYED_ERROR_TYPES as error:
            self._timer.cancel()
            self._context.show_notification(format_page_error(error), "negative")
            return
        if not results.pending_count and not results.unindexed_count:
            self._timer.cancel()

    async def _update_results(self, budget_seconds: float) -> SearchResultPage:
        context = self._context
        results = await context.call_service(
            search_results.search_documents,
            context.create_app_context(),
            context.get_space_cache(),
            self._query,
            budget_seconds,
        )
        if results != self._shown_results and not context.client.is_deleted:
            self._shown_results = results
            with self._container.clear():
                self._add_results_card(results)
        return results

    def _add_results_card(self, results: SearchResultPage) -> None:
        heading = f"{format_count(results.total_count, 'document')} found"
        if results.unindexed_count or results.pending_count:
            heading += " so far"
        if not self._query.text.strip():
            heading += ", newest first"
        with add_card(heading):
            if results.unindexed_count:
                text = f"Results are incomplete: {results.unindexed_count:,} still to index, highest buoyancy first."
                add_text(text, "faint")
            for notice in results.notices:
                add_text(notice, "faint")
            add_hit_list(self._context, results.list_items, results.hits)
            add_pagination(self._page_number, results.total_count, _PAGE_SIZE, self._on_page_change)
