"""Imports the commits of the work trees in a scan as events, authors and renames.

For a tracked file, commits replace the file's timestamps as evidence of use.
"""

import sys
import unicodedata
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from ebbtide.adapters.sources.folder.git import (
    GitCommandError,
    GitFileChange,
    GitFileRename,
    GitWorkTree,
    compute_state_checksum,
)
from ebbtide.adapters.sources.folder.incremental_lister import IncrementalLister
from ebbtide.adapters.sources.folder.scanned_entries import ScannedEntries
from ebbtide.adapters.sources.folder.walk import ScanObservation
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, Mask, RowIndices
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.paths import find_ancestor, mask_descendants
from ebbtide.engine.space.space import FieldChange


class WorkTreeState(NamedTuple):
    """What a scan keeps of a work tree, so that the next need not run git. It is stored as a list."""

    git_directory: str
    checksum: int
    tracked_directories: list[str]  # the regenerable directories in which git tracks a file


class GitHistoryImporter:
    """Writes git history to the space. `import_work_trees` fills the attributes.

    Attributes:
        tracked_mask: Entries that git tracks.
        committed_mask: Entries with a new size or mtime whose content equals the last commit.
        head_commit_ids: The last commit of each readable work tree, by directory.
        work_tree_states: The state of each readable work tree, by directory.
    """

    def __init__(
        self,
        scan_context: ScanContext,
        scanned: ScannedEntries,
        lister: IncrementalLister,
        regenerable_paths: Container[str],
    ) -> None:
        self._scan_context = scan_context
        self._space = scan_context.space
        self._scanned = scanned
        self._listing = scanned.listing
        self._lister = lister
        self._regenerable_paths = regenerable_paths
        self.tracked_mask: Mask = np.zeros(len(scanned), bool)
        self.committed_mask: Mask = np.zeros(len(scanned), bool)
        self.head_commit_ids: dict[str, str] = {}
        self.work_tree_states: dict[str, WorkTreeState] = {}
        self.unreadable_work_trees: list[str] = []

    @property
    def git_directories(self) -> dict[str, str]:
        return {directory: state.git_directory for directory, state in self.work_tree_states.items()}

    @property
    def tracked_directories(self) -> set[str]:
        return {path for state in self.work_tree_states.values() for path in state.tracked_directories}

    def import_work_trees(self, imported_commit_ids: Mapping[str, str], stored_states: Mapping[str, list[Any]]) -> None:
        """Import the commits after `imported_commit_ids`, which has the previous scan's head of each work tree.

        Git does not run for a work tree that is unchanged since `stored_states`. If git fails for a work tree, add a
        notice and mark all of its entries as immovable.
        """
        tree = self._listing.tree
        directories = list(self._listing.observations[ScanObservation.WORK_TREE])
        if directories:
            self.work_tree_states = self._select_unchanged_states(directories, stored_states)
            self.head_commit_ids = {directory: imported_commit_ids[directory] for directory in self.work_tree_states}
            is_unchanged = tree.propagate_to_descendants(tree.mask_paths(self.work_tree_states))
            was_tracked = self._scanned.get_stored_values(internal_fields.IS_TRACKED) == 1
            self.tracked_mask = was_tracked & is_unchanged.repeat(tree.entry_counts)
        for directory in [directory for directory in directories if directory not in self.work_tree_states]:
            self._scan_context.on_progress(f"Reading the git history of {directory}")
            try:
                self._import_work_tree(directory, imported_commit_ids.get(directory))
            except GitCommandError as error:
                self.unreadable_work_trees.append(directory)
                entries = np.flatnonzero(mask_descendants(self._listing.paths, [directory]))
                self._scanned.mark_immovable(entries, "in a git work tree that cannot be read")
                self._scan_context.notices.append(
                    f"The git history of {directory} cannot be read ({error}), so no file in it is moved."
                )
        self._space.set_field(internal_fields.IS_TRACKED, self._scanned.rows, np.where(self.tracked_mask, 1, np.nan))

    def _select_unchanged_states(
        self, directories: list[str], stored_states: Mapping[str, list[Any]]
    ) -> dict[str, WorkTreeState]:
        """Return the state of each work tree in which no file, index or HEAD has changed, nor any nested work tree."""
        scanned = self._scanned
        tree = self._listing.tree
        is_changed_entry = scanned.stat_changed_mask | scanned.renamed_mask | scanned.reappeared_mask
        is_changed = self._listing.count_by_directory(is_changed_entry) > 0
        states = {
            directory: WorkTreeState(*stored_states[directory])
            for directory in directories
            if directory in stored_states
        }
        is_changed |= tree.mask_paths(
            directory
            for directory in directories
            if directory not in states
            or states[directory].checksum != self._compute_checksum(directory, states[directory])
        )
        is_changed = tree.reduce_by_subtree(np.logical_or, is_changed)
        return {
            directory: state for directory, state in states.items() if not is_changed[tree.index_by_path[directory]]
        }

    def _compute_checksum(self, directory: str, state: WorkTreeState) -> int:
        self._lister.watch_repository(self._scan_context, directory, state.git_directory)
        return compute_state_checksum(directory, state.git_directory)

    def _import_work_tree(self, directory: str, imported_commit_id: str | None) -> None:
        listing = self._listing
        scanned = self._scanned
        work_tree = self._lister.get_or_load_work_tree(self._scan_context, directory)
        entries = scanned.find_entries(_add_decomposed_paths(work_tree.tracked_paths))
        entries = entries[~listing.directory_mask[entries]]
        if scanned.new_mask[entries].any():
            imported_commit_id = None  # a new file needs its whole history
        if imported_commit_id != work_tree.head_commit_id:
            self._import_commits(work_tree, entries, imported_commit_id)
        is_comparable = scanned.edited_mask[entries] & ~listing.placeholder_mask[entries]
        for entry in entries[is_comparable].tolist():
            self.committed_mask[entry] = not work_tree.has_uncommitted_changes(
                listing.paths[entry], listing.sizes[entry], listing.mtimes[entry], is_new=scanned.new_mask[entry]
            )
        self.tracked_mask[entries] = True
        self.head_commit_ids[directory] = work_tree.head_commit_id
        parent_paths = {path.rpartition("/")[0] for path in work_tree.tracked_paths} if self._regenerable_paths else ()
        tracked_directories = {find_ancestor(path, self._regenerable_paths) for path in parent_paths}
        self.work_tree_states[directory] = WorkTreeState(
            work_tree.git_directory, work_tree.state_checksum, sorted(filter(None, tracked_directories))
        )

    def _import_commits(self, work_tree: GitWorkTree, entries: RowIndices, after_commit_id: str | None) -> None:
        paths = [self._listing.paths[entry] for entry in entries.tolist()]
        row_by_path = dict(zip(paths, self._scanned.rows[entries].tolist(), strict=True))
        if not row_by_path:
            return
        log_records = list(work_tree.iter_file_changes(row_by_path, after_commit_id))
        # The newest ctime is a second bound, because the system clock may be behind.
        max_timestamp = float(self._listing.ctimes[entries].max(initial=self._scan_context.now))
        if renames := [record for record in log_records if isinstance(record, GitFileRename)]:
            self._record_renames(renames, max_timestamp)
        if file_changes := [record for record in log_records if isinstance(record, GitFileChange)]:
            self._record_file_changes(file_changes, max_timestamp)

    def _record_renames(self, renames: list[GitFileRename], max_timestamp: float) -> None:
        """Append those `renames` to the space's history that it does not have yet."""
        id_changes = {
            FieldChange(rename.row, "id", min(rename.timestamp, max_timestamp), rename.old_path) for rename in renames
        }
        recorded_changes = (change for change in self._space.history if change.field == "id")
        self._space.history += sorted(id_changes.difference(recorded_changes))

    def _record_file_changes(self, file_changes: list[GitFileChange], max_timestamp: float) -> None:
        """Add an event and an `author` relation for each change, and a person for each new author."""
        space = self._space
        rows, timestamps, actions, author_emails, author_names = zip(*file_changes, strict=True)
        events = Events.from_columns(
            np.array(rows),
            np.clip(timestamps, 0, max_timestamp),
            space.actions.get_or_create_codes(actions),
            space.get_or_create_rows(author_emails),
        )
        is_new_author = space.get_text_column("kind").codes[events.actor] == 0
        new_author_rows = events.actor[is_new_author]
        new_author_names = np.array(author_names, object)[is_new_author]
        # The log begins with the newest commit. Reversing it makes an author's newest name the last one written.
        space.set_field("name", new_author_rows[::-1], DictionaryColumn.from_values(new_author_names[::-1].tolist()))
        space.set_field("kind", new_author_rows, "person")
        space.add_relations("author", "git", events.thing, events.actor, since=events.time)
        space.add_events(events)


def _add_decomposed_paths(paths: list[str]) -> list[str]:
    """Return `paths` and, on macOS, their NFD forms: git reports names in NFC although the disk may hold NFD."""
    if sys.platform != "darwin":
        return paths
    decomposed_paths = [unicodedata.normalize("NFD", path) for path in paths]
    return list(dict.fromkeys([*paths, *decomposed_paths]))
