"""Defines the interface of enrichers, which supply fields that are too slow to compute during a plan."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.plugins import load_plugins
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.space import Space


class Enricher(Protocol):
    """A plug-in that analyses documents in a separate command, and copies the stored results into a space.

    The object, which may be a module, is registered in the entry-point group `ebbtide.enrichers`.
    """

    # The command that runs the analysis. The daemon appends `--space NAME`. On success, the command exits with status
    # 0 and writes only a summary to standard output. On failure, the last line of standard error gives the cause.
    analysis_command: Sequence[str]
    # The fields that `enrich_space` sets. A plan does not report them as missing inputs while no document has them.
    supplied_fields: Sequence[str]

    def is_installed(self) -> bool:
        """Return whether the dependencies of `analysis_command` are installed."""

    def get_change_marker_path(self, app_context: AppContext) -> Path:
        """Return the path of a file that changes whenever there are new results. The daemon monitors it."""

    def enrich_space(self, app_context: AppContext, space: Space) -> None:
        """Copy the available results into `space`. This is called after every scan, so it must be fast.

        An `EbbtideError` or `OSError` is reported as a scan failure, which blocks all moves in the space.
        """

    def inspect_move_candidates(self, facts: Facts, rows: RowIndices) -> bool:
        """Run a fast check on the documents at `rows`, which are proposed to move and may not be analysed yet.

        Returns:
            Whether a field in `facts.space` has changed, so that the space must be assessed again.
        """

    def find_unanalysed_rows(self, facts: Facts) -> RowIndices:
        """Return the documents that `analysis_command` has yet to analyse."""

    def format_backlog_notice(self, count: int, space_name: str) -> str:
        """Return the notice that a plan shows when `count` documents in the space `space_name` await analysis."""

    def purge_rows(self, app_context: AppContext, space: Space, rows: RowIndices) -> None:
        """Erase all stored results for the documents at `rows`. This is called before they are erased from `space`."""


def load_enrichers() -> dict[str, Enricher]:
    """Return all registered enrichers by name."""
    return load_plugins("enrichers")


def iter_enabled_enrichers(assessment: Assessment) -> Iterator[Enricher]:
    """Yield the enrichers that have the same name as a value source in the scenario of `assessment`."""
    preservation = require_settings(assessment).preservation
    weightings = (preservation.default, *preservation.kinds.values())
    value_source_names = {name for weighting in weightings for name in weighting.sources}
    return (enricher for name, enricher in load_enrichers().items() if name in value_source_names)
