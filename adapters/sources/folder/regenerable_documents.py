"""Records each regenerable directory that may safely be removed as one document."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.mounts import MountTrait
from ebbtide.adapters.filesystem.tree_measurement import TreeMeasurement
from ebbtide.adapters.sources.folder.directory_classifier import SOFTWARE_REASON, WIKI_DIRECTORY_REASON
from ebbtide.adapters.sources.folder.git_history import GitHistoryImporter
from ebbtide.adapters.sources.folder.regenerable import CACHE_TYPE
from ebbtide.adapters.sources.folder.tree import DirectoryTree
from ebbtide.adapters.sources.folder.unlisted import UnlistedEntries
from ebbtide.adapters.sources.folder.walk import ScanObservation
from ebbtide.adapters.sources.folder.whole_directories import get_use_time
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, Mask, RowIndices, mask_differences
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.paths import find_ancestor, is_within_directory
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, STATE_ARCHIVED, STATE_DELETED, STATE_PRESENT, STATE_TRASHED
from ebbtide.engine.space.space import Space

# In any other marked directory, such as an installed application or a backup, nothing would regenerate it.
_PROJECT_REASONS = (SOFTWARE_REASON, WIKI_DIRECTORY_REASON)


class RegenerableDocument(NamedTuple):
    path: str
    type: str
    evidence: str
    measurement: TreeMeasurement
    use_time: float
    directory_index: int  # in the tree, of the nearest listed directory above it
    inode: float
    mtime: float


def select_regenerable_documents(
    tree: DirectoryTree,
    unlisted: UnlistedEntries,
    measurements: Mapping[str, TreeMeasurement],
    git_history: GitHistoryImporter,
    links: list[tuple[str, str]],
) -> list[RegenerableDocument]:
    """Return the regenerable directories that nothing tracks, links to, syncs or has installed."""
    linked_paths = {
        path
        for link, target in links
        if (path := find_ancestor(target, unlisted.regenerables))
        and not is_within_directory(link, os.path.dirname(path))
    }
    fixed_paths = {*tree.observations[ScanObservation.SHARED], *git_history.unreadable_work_trees}
    documents = []
    for path, (document_type, evidence) in unlisted.regenerables.items():
        measurement = measurements[path]
        directory_index = unlisted.parent_indices[find_ancestor(path, unlisted.parent_indices) or path]
        reason = tree.immovable_reasons[directory_index]
        if (
            (reason and not reason.startswith(_PROJECT_REASONS))
            or not (measurement.is_movable and measurement.file_count)
            or (measurement.has_repository and document_type != CACHE_TYPE)  # such as a dependency that is being edited
            or path in linked_paths
            or path in git_history.tracked_directories
            or find_ancestor(path, fixed_paths)
        ):
            continue
        try:
            stat_result = os.lstat(path)
        except OSError:
            continue
        use_time = get_use_time(path, measurement, unlisted) or stat_result.st_mtime
        documents.append(
            RegenerableDocument(
                path,
                document_type,
                evidence,
                measurement,
                use_time,
                directory_index,
                stat_result.st_ino,
                stat_result.st_mtime,
            )
        )
    return documents


class RegenerableRecorder:
    """Writes `documents` to `space`, and marks the earlier ones that are missing as deleted."""

    def __init__(self, space: Space, now: float, tree: DirectoryTree, documents: list[RegenerableDocument]) -> None:
        self._space = space
        self._now = now
        self._tree = tree
        self._documents = documents
        self._directory_indices = np.array([document.directory_index for document in documents], int)
        self._inodes = np.array([document.inode for document in documents], float)

    def record_documents(
        self, directory_rows: RowIndices, access_times: FloatColumn, is_inaccessible: Mask
    ) -> RowIndices:
        """Update the space, and return the row of each document.

        Args:
            directory_rows: The row of each directory of the tree, or -1 for a root.
            access_times: For each directory of the tree, the latest access to anything below it.
            is_inaccessible: The rows that must not be marked as deleted.
        """
        space = self._space
        is_regenerable = space.get_text_column(internal_fields.REGENERATION_EVIDENCE).codes != 0
        is_present = is_regenerable & space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT)
        rows = self._assign_rows(np.flatnonzero(is_present))
        deleted_rows = np.setdiff1d(np.flatnonzero(is_present & ~is_inaccessible), rows)
        space.set_field(internal_fields.STATE, deleted_rows, STATE_DELETED, self._now)
        space.set_field(internal_fields.LAST_SEEN_TIME, deleted_rows, np.full(len(deleted_rows), np.inf))
        if not self._documents:
            return rows
        self._record_uses(rows, access_times)
        self._record_fields(rows)
        parent_rows = directory_rows[self._directory_indices]
        has_parent = parent_rows >= 0
        space.replace_relations("part_of", DIRECTORY_SOURCE, rows, rows[has_parent], parent_rows[has_parent], self._now)
        space.set_field(internal_fields.SOURCE_KIND, rows, DIRECTORY_SOURCE)
        return rows

    def _assign_rows(self, present_rows: RowIndices) -> RowIndices:
        """Return the row of each document. One keeps its row when its project is renamed, but not when regenerated."""
        space = self._space
        paths = [document.path for document in self._documents]
        if not paths:
            return np.zeros(0, int)
        inodes = space.get_numeric_column(internal_fields.INODE)
        mtimes = space.get_numeric_column(internal_fields.MTIME)
        is_moved = space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED, STATE_TRASHED)
        rows = space.ids.find_codes(paths)
        row_by_identity = {(inodes[row], mtimes[row]): row for row in np.setdiff1d(present_rows, rows).tolist()}
        for row, document in zip(rows.tolist(), self._documents, strict=True):
            identity = (document.inode, document.mtime)
            if row >= 0 and is_moved[row] and (inodes[row], mtimes[row]) != identity:
                space.release_ids([row], self._now)
            elif row < 0 and identity in row_by_identity:
                space.rename_rows([row_by_identity.pop(identity)], [document.path], self._now)
        return space.get_or_create_rows(paths)

    def _record_uses(self, rows: RowIndices, access_times: FloatColumn) -> None:
        """Record an edit at the latest use. Dependencies and build output are in use while their project is."""
        tree = self._tree
        is_project = (tree.immovable_reasons.codes != 0) | tree.mask_paths(tree.observations[ScanObservation.WORK_TREE])
        # A package belongs to the outermost project, but a source that is a work tree may be a whole home directory.
        project_times = tree.propagate_to_descendants(np.where(is_project & tree.has_entry_mask, access_times, 0))
        project_times = np.maximum(project_times, access_times)[self._directory_indices]
        is_cache = np.array([document.type == CACHE_TYPE for document in self._documents])
        use_times = np.maximum(
            [document.use_time for document in self._documents], np.where(is_cache, 0, project_times)
        )

        space = self._space
        is_new_use = mask_differences(space.get_numeric_column(internal_fields.TREE_ACCESS_TIME)[rows], use_times)
        edit_code = space.actions.get_or_create_code("edit")
        space.add_events(Events.from_columns(rows[is_new_use], np.minimum(use_times[is_new_use], self._now), edit_code))
        space.set_field(internal_fields.TREE_ACCESS_TIME, rows, use_times)

    def _record_fields(self, rows: RowIndices) -> None:
        space = self._space
        documents = self._documents
        is_noatime = (self._tree.mount_traits[self._directory_indices] & MountTrait.NOATIME.value) != 0
        space.set_field(internal_fields.STATE, rows, STATE_PRESENT, self._now)
        space.set_field(
            "size", rows, np.array([document.measurement.exclusive_bytes for document in documents], float), self._now
        )
        for field, values in {
            internal_fields.INODE: self._inodes,
            internal_fields.MTIME: [document.mtime for document in documents],
            internal_fields.CTIME: [document.measurement.change_time for document in documents],
            internal_fields.IS_CONFIRMED_CLUTTER: np.ones(len(rows)),
            internal_fields.IS_NOATIME: np.where(is_noatime, 1, np.nan),
            internal_fields.DIRECTORY_ROLE: np.full(len(rows), np.nan),
        }.items():
            space.set_field(field, rows, np.array(values, float))
        for field, texts in {
            "type": [document.type for document in documents],
            internal_fields.REGENERATION_EVIDENCE: [document.evidence for document in documents],
        }.items():
            space.set_field(field, rows, DictionaryColumn.from_values(texts))
        space.set_field(internal_fields.DEPENDENCY_REASON, rows, "it is a directory that programs use")
        # The row may have been that of a scanned directory.
        for field in ("kind", internal_fields.IMMOVABLE_REASON, internal_fields.APPLICATION_REASON):
            space.set_field(field, rows, "")


def clear_regenerable_fields(space: Space, scanned_rows: RowIndices) -> None:
    """Turn the regenerable documents among `scanned_rows`, which a scan now lists, into ordinary things."""
    if internal_fields.REGENERATION_EVIDENCE in space.fields:
        rows = scanned_rows[space.get_text_column(internal_fields.REGENERATION_EVIDENCE).codes[scanned_rows] != 0]
        for field in (internal_fields.REGENERATION_EVIDENCE, "type"):
            space.set_field(field, rows, "")
