"""The stage of a scan that measures unlisted entries, and records regenerable and whole directories."""

from typing import NamedTuple

import numpy as np

from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder import whole_directories
from ebbtide.adapters.sources.folder.git_history import GitHistoryImporter
from ebbtide.adapters.sources.folder.incremental_lister import IncrementalLister
from ebbtide.adapters.sources.folder.regenerable_documents import (
    RegenerableDocument,
    RegenerableRecorder,
    select_regenerable_documents,
)
from ebbtide.adapters.sources.folder.scanned_entries import ScannedEntries
from ebbtide.adapters.sources.folder.whole_directories import UnlistedTotals
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space.columns import FloatColumn, Mask


class _UnlistedResults(NamedTuple):
    """What depends only on the unlisted entries and the work trees, so that most scans of a daemon can reuse it."""

    documents: list[RegenerableDocument]
    totals: UnlistedTotals
    obstructed_mask: Mask


class DirectoryStage:
    def __init__(
        self,
        scan_context: ScanContext,
        scanned: ScannedEntries,
        lister: IncrementalLister,
        git_history: GitHistoryImporter,
        workers: WorkerPool,
    ) -> None:
        self._scan_context = scan_context
        self._scanned = scanned
        self._listing = scanned.listing
        self._classifier = lister.walker.classifier
        self._unlisted = lister.get_unlisted_entries(scanned.listing)
        self._git_history = git_history
        cache_inputs = (self._unlisted, git_history.git_directories, git_history.tracked_directories)
        self._results = lister.stage_cache.get_by_equality(
            "unlisted", cache_inputs, lambda: self._analyze_unlisted(workers)
        )
        self._times = whole_directories.compute_subtree_times(self._listing, self._results.totals, scan_context.now)

    def record_directories(self, is_fixed: Mask, is_inaccessible: Mask) -> dict[str, int]:
        """Update the space, and return the row of each regenerable document by path.

        `is_fixed` has the entries that cannot move even with their directory. `is_inaccessible` is a mask of rows.
        """
        listing = self._listing
        scan_context = self._scan_context
        documents, totals, is_obstructed = self._results
        is_obstructed = is_obstructed | whole_directories.mask_obstructed_directories(
            listing, is_fixed, self._git_history.tracked_mask, totals
        )
        rows = self._scanned.rows
        whole_directories.record_directory_fields(scan_context, listing, rows, is_obstructed, self._times, totals)

        directory_rows = np.full(len(listing.tree.paths), -1)
        directory_rows[listing.tree.has_entry_mask] = rows[listing.directory_mask]
        recorder = RegenerableRecorder(scan_context.space, scan_context.now, listing.tree, documents)
        document_rows = recorder.record_documents(directory_rows, self._times.work_times, is_inaccessible)
        return {document.path: row for document, row in zip(documents, document_rows.tolist(), strict=True)}

    def compute_subtree_versions(self) -> FloatColumn:
        """Return, for each directory of the tree, a number that changes whenever anything below it does."""
        listing = self._listing
        change_times = listing.tree.reduce_by_subtree(
            np.maximum, listing.reduce_by_directory(np.maximum, listing.ctimes)
        )
        return change_times + self._times.change_times + self._results.totals.file_counts

    def _analyze_unlisted(self, workers: WorkerPool) -> _UnlistedResults:
        tree = self._listing.tree
        unlisted = self._unlisted
        # Neither a root nor the home directory moves, so no decision needs their hidden entries, which may be huge.
        is_relevant = tree.has_entry_mask & ~tree.mask_paths([self._classifier.home_directory])
        paths = [path for path, index in unlisted.parent_indices.items() if is_relevant[index]]
        if paths or unlisted.regenerables:
            self._scan_context.on_progress("Measuring hidden and cache directories")
        measurements = unlisted.measure_paths(dict.fromkeys([*unlisted.regenerables, *paths]), workers)
        links = whole_directories.list_linked_paths(tree, self._git_history)
        documents = select_regenerable_documents(tree, unlisted, measurements, self._git_history, links)
        document_paths = {document.path for document in documents}
        totals = whole_directories.compute_unlisted_totals(tree, unlisted, measurements, document_paths)
        is_obstructed = whole_directories.mask_structural_obstructions(self._scan_context, tree, unlisted, links)
        is_obstructed |= tree.reduce_by_subtree(np.logical_or, tree.mask_paths(self._git_history.unreadable_work_trees))
        return _UnlistedResults(documents, totals, is_obstructed)
