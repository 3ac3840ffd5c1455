"""Implements the `rdf` source, which reads PIMO and NEPOMUK graphs and the exports of GNOME's Tracker."""

import os
from bisect import bisect_left
from collections.abc import Collection, Iterable
from functools import cache, cached_property
from typing import TYPE_CHECKING

from ebbtide.adapters.sources.rdf import require_pyoxigraph
from ebbtide.adapters.sources.rdf.terms import DIRECTORY_REFERENCE_PREFIX
from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.engine.space import internal_fields

if TYPE_CHECKING:
    from ebbtide.adapters.sources.rdf.graph import Graph
    from ebbtide.adapters.sources.rdf.mapper import PathResolver


class RdfSource(Reader):
    """Loads all files into one graph in `read`, and reports that graph in `finalize_report`."""

    endings = (".ttl", ".trig", ".nt", ".rdf", ".rdfs", ".owl")
    requires_full_reread = True
    depends_on_other_sources = True

    def units(self, root: str) -> Iterable[Unit]:
        require_pyoxigraph()
        return super().units(root)

    def read(self, unit: Unit, report: Report) -> None:
        self._graph.load_file(unit, report)

    def finalize_report(self, report: Report) -> None:
        from ebbtide.adapters.sources.rdf.mapper import GraphMapper

        self._graph.resolve_subproperties()
        GraphMapper(self._graph, self._build_path_resolver(), report).report_resources()
        del self._graph

    def resolve(self, reference: str) -> Collection[int]:
        """Return the rows for `reference`, which can also select all documents under a directory."""
        if not reference.startswith(DIRECTORY_REFERENCE_PREFIX):
            return super().resolve(reference)
        directory = reference.removeprefix(DIRECTORY_REFERENCE_PREFIX)
        document_ids = self._sorted_document_ids
        start = bisect_left(document_ids, directory + "/")
        end = bisect_left(document_ids, directory + "0")  # "0" is the character after "/"
        return [self.space.ids.codes_by_value[document_id] for document_id in document_ids[start:end]]

    def _build_path_resolver(self) -> PathResolver:
        """Return a resolver that prevents a graph from adding files to directories that Ebbtide scans or reserves."""
        from ebbtide.adapters.sources.rdf.mapper import ThingRef

        get_real_path = cache(os.path.realpath)
        source_kinds = self.space.get_text_column(internal_fields.SOURCE_KIND)
        thing_kinds = self.space.get_text_column("kind")
        managed_directories = (*self.scan_context.scanned_directories, *self.scan_context.reserved_directories)
        managed_prefixes = tuple(os.path.join(directory, "") for directory in managed_directories)

        def resolve_path(path: str) -> ThingRef | None:
            for row in self.row_resolver.find_by_id(path):
                if source_kinds[row] not in ("", self.kind):
                    return ThingRef(self.space.ids.values[row], thing_kinds[row] or "file")
            directory, _, file_name = path.rpartition("/")
            real_directory = get_real_path(directory or "/")
            if f"{real_directory}/{file_name}/".startswith(managed_prefixes) or self.is_excluded_path(path):
                return None
            return ThingRef(path, kind="")

        return resolve_path

    @cached_property
    def _graph(self) -> Graph:
        from ebbtide.adapters.sources.rdf.graph import Graph

        return Graph()

    @cached_property
    def _sorted_document_ids(self) -> list[str]:
        return sorted(self.space.ids.decode(self.row_resolver.document_rows))
