"""Implements the `access-log` source, which derives view events from the access logs of a web server."""

import os
import re
from collections.abc import Collection
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.adapters.sources.reference_resolver import RowResolver
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask

if TYPE_CHECKING:
    from ebbtide.adapters.sources.accesslog.formats import Request
    from ebbtide.adapters.sources.accesslog.url_resolver import UrlResolver

_LOG_FILE_NAME = re.compile(r"(?!.*error).*(access|log(?![a-z])|\.json)", re.IGNORECASE)
_MAX_WIKI_BASE_PATHS = 8


class AccessLogSource(Reader):
    """Adds view events to the documents of other sources or, if there are none, creates a page for each URL."""

    scan_order = 3
    is_usage_log = True
    supplied_fields = ("view events", "logged_since", "logged_until")

    def is_input_path(self, path: str) -> bool:
        return bool(_LOG_FILE_NAME.match(os.path.basename(path)))

    def read(self, unit: Unit, report: Report) -> None:
        from ebbtide.adapters.sources.accesslog.log_reader import read_requests
        from ebbtide.adapters.sources.accesslog.view_filter import select_views

        views = select_views(read_requests(unit, report))
        if self._is_only_document_source:
            self._report_pages_and_views(views, report)
        else:
            _report_views_by_reference(views, report)

    def finalize_report(self, report: Report) -> None:
        """Claim the pages that only logs mention. Claiming them here lets them outlast the rotated log files."""
        if not self._is_only_document_source:
            return
        is_log_page = self._mask_without_other_source() & self.space.get_text_column("kind").isin("page")
        for page_id in self.space.ids.decode(np.flatnonzero(is_log_page)):
            report.thing(page_id, "page", name=page_id, status="published")

    def resolve(self, reference: str) -> Collection[int]:
        """Return the rows for `reference`, whose lines are the host, the request target and the wiki base paths."""
        from ebbtide.adapters.sources.accesslog.urls import Url

        host, target, *wiki_base_paths = reference.split("\n")
        rows = self._url_resolver.find_rows(Url.from_text(target, host), wiki_base_paths)
        if rows or (target.isascii() and "%" not in target):
            return rows
        # Old browsers and old links do not encode URLs in UTF-8.
        return self._url_resolver.find_rows(Url.from_text(target, host, encoding="cp1252"), wiki_base_paths)

    def _report_pages_and_views(self, views: list[Request], report: Report) -> None:
        """Create a page for each viewed URL that the space lacks, and report the views by page id."""
        from ebbtide.adapters.sources.accesslog.urls import Url

        get_page_id = cache(lambda target: Url.from_text(target).page_id)
        for page_id in dict.fromkeys(get_page_id(view.target) for view in views):
            if page_id and page_id not in self.space.ids.codes_by_value:
                report.describe(page_id, kind="page")
        for view in views:
            if page_id := get_page_id(view.target):
                report.event(page_id, "view", view.time, _get_actor_id(view.user, report))

    def _mask_without_other_source(self) -> Mask:
        return self.space.get_text_column(internal_fields.SOURCE_KIND).isin("", self.kind)

    @cached_property
    def _url_resolver(self) -> UrlResolver:
        from ebbtide.adapters.sources.accesslog.url_resolver import UrlResolver

        return UrlResolver(self.row_resolver, self.scan_context.scanned_directories)

    @cached_property
    def _is_only_document_source(self) -> bool:
        # `self.row_resolver` caches its rows, so using it here would make it miss the pages that `read` creates.
        document_rows = RowResolver(self.space).document_rows
        return bool(self._mask_without_other_source()[document_rows].all())


def _report_views_by_reference(views: list[Request], report: Report) -> None:
    """Report each view under a reference that `resolve` later maps to the documents of other sources."""
    from ebbtide.adapters.sources.accesslog.urls import extract_wiki_base_path

    targets = {view.target for view in views}
    base_paths = {path for path in map(extract_wiki_base_path, targets) if path is not None}
    shortest_base_paths = sorted(base_paths, key=lambda path: (len(path), path))[:_MAX_WIKI_BASE_PATHS]
    base_path_lines = "".join(f"\n{path}" for path in shortest_base_paths)
    for view in views:
        report.use(f"{view.host}\n{view.target}{base_path_lines}", view.time, actor=_get_actor_id(view.user, report))


def _get_actor_id(user: str, report: Report) -> str:
    return "" if user in ("", "-") else report.person(user)
