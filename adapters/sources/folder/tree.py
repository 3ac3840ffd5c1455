"""Walks the directories below a set of roots, and indexes them as a tree."""

import copy
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.mounts import MountTrait
from ebbtide.adapters.filesystem.tree_walk import list_names
from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.adapters.sources.folder.walk import DirectoryWalker, PendingDirectory, ScannedDirectory, ScanObservation
from ebbtide.engine.space.columns import Array, DictionaryColumn, IntColumn, Mask, RowIndices
from ebbtide.engine.space.globs import GlobMatcher, TextBatch
from ebbtide.engine.space.paths import is_within_directory

_MAX_TASKS_PER_ROUND = 32
_NO_INDEX = -1


class _Root(NamedTuple):
    directory: PendingDirectory
    is_in_work_tree: bool  # an ancestor contains .git


class DirectoryTree:
    """The directories below `roots`. Creating a tree walks them.

    Each list and array has one element per directory. The directories of one root are contiguous and sorted by path.

    Attributes:
        index_ranges_by_root: The start and end index of the directories of each root that no other root contains.
        observations: For each `ScanObservation`, the detail text by path.
        parent_indices: The index of each directory's parent, or -1.
        previous_indices: The index of each directory in `previous_directories`, or -1 if it was read for this tree.
        array_cache: Arrays that other modules derive from the directories' paths alone.
    """

    def __init__(
        self,
        walker: DirectoryWalker,
        roots: list[str],
        workers: WorkerPool,
        on_progress: Callable[[str], None],
        previous_directories: Sequence[ScannedDirectory] = (),
    ) -> None:
        self.directories: list[ScannedDirectory] = []
        self.index_ranges_by_root: dict[str, tuple[int, int]] = {}
        self._roots: list[_Root] = []
        for root_path in sorted(roots):
            if not self._contains_directory(root_path):
                root = _inspect_root(walker, root_path)
                start_index = len(self.directories)
                self.directories += _walk_root(root.directory, workers, on_progress)
                self.index_ranges_by_root[root_path] = (start_index, len(self.directories))
                self._roots.append(root)

        directories = self.directories
        self.observations = self._collect_observations()
        self.paths = [directory.pending_directory.path for directory in directories]
        self.has_mount_points = any(
            is_within_directory(mount_point, root_path) and mount_point != root_path
            for mount_point in walker.mount_table.by_path
            for root_path in roots
        )
        self.array_cache: dict[str, Array] = {}
        self.index_by_path = {path: index for index, path in enumerate(self.paths)}
        self.mount_traits: IntColumn = np.array(
            [directory.pending_directory.mount_traits for directory in directories], np.int8
        )
        self.parent_indices: RowIndices = np.array(
            [self.index_by_path.get(path.rpartition("/")[0], _NO_INDEX) for path in self.paths], int
        )
        self.has_entry_mask: Mask = np.array([directory.has_entry for directory in directories], bool)
        self.entry_counts: IntColumn = np.array([directory.entry_count for directory in directories], int)
        self.immovable_reasons = DictionaryColumn.from_values([directory.immovable_reason for directory in directories])

        # The walker returns the same object for a directory that it did not read again.
        previous_index_by_id = {id(directory): index for index, directory in enumerate(previous_directories)}
        self.previous_indices: RowIndices = np.array(
            [previous_index_by_id.get(id(directory), _NO_INDEX) for directory in directories], int
        )

    @cached_property
    def indices_by_depth(self) -> list[RowIndices]:
        """The indices of the directories at each depth, beginning with the roots."""
        levels: list[RowIndices] = []
        is_on_level = ~self.has_entry_mask
        while is_on_level.any():
            levels.append(np.flatnonzero(is_on_level))
            is_on_level = self.has_entry_mask & is_on_level[self.parent_indices]
        return levels

    def count_subdirectories(self) -> IntColumn:
        return np.bincount(self.parent_indices[self.has_entry_mask], minlength=len(self.paths))

    def mask_matching_names(self, patterns: GlobMatcher) -> Mask:
        """Return a mask of the directories whose name matches one of `patterns`."""
        names = DictionaryColumn.from_values([path.rpartition("/")[2] for path in self.paths])
        return names.map_to_array(patterns.is_match)

    def mask_general_purpose_directories(self, classifier: DirectoryClassifier) -> Mask:
        """Return a cached mask of the directories whose structure says nothing about what is in them."""
        if "is general purpose" not in self.array_cache:
            is_general_purpose = map(classifier.is_general_purpose_directory, self.paths)
            self.array_cache["is general purpose"] = np.fromiter(is_general_purpose, bool, len(self.paths))
        return self.array_cache["is general purpose"]

    def sum_by_subtree(self, counts: IntColumn) -> IntColumn:
        """Return, for each directory, the sum of its own value in `counts` and those of all directories below it."""
        return self.reduce_by_subtree(np.add, counts)

    def reduce_by_subtree(self, function: np.ufunc, values: Array) -> Array:
        """Return, for each directory, `function` of its own value and those of all directories below it."""
        results = values.copy()
        for level in reversed(self.indices_by_depth[1:]):
            function.at(results, self.parent_indices[level], results[level])
        return results

    def get_parent_values(self, values: Array) -> Array:
        """Return the value of each directory's parent, or 0 for a directory without an entry."""
        return np.where(self.has_entry_mask, values[self.parent_indices], np.zeros(1, values.dtype))

    def mask_paths(self, paths: Iterable[str]) -> Mask:
        """Return a mask of those `paths` that are directories of the tree."""
        is_listed = np.zeros(len(self.paths), bool)
        is_listed[[self.index_by_path[path] for path in paths if path in self.index_by_path]] = True
        return is_listed

    def propagate_to_descendants(self, values: Array) -> Array:
        """Return `values`, with the nonzero value of each directory copied to all directories below it."""
        inherited_values = values.copy()
        for level in self.indices_by_depth[1:]:
            parent_values = inherited_values[self.parent_indices[level]]
            inherited_values[level] = np.where(parent_values, parent_values, inherited_values[level])
        return inherited_values

    def try_relist_directories(self, walker: DirectoryWalker, paths: Collection[str]) -> DirectoryTree | None:
        """Return a copy of this tree in which the directories at `paths` have been read again.

        Return None if more than their files has changed, in which case the caller must build a new tree.
        """
        has_unique_paths = len(self.index_by_path) == len(self.directories)
        if not has_unique_paths or any(path not in self.index_by_path for path in paths):
            return None
        if any(_inspect_root(walker, root.directory.path) != root for root in self._roots):
            return None
        tree = copy.copy(self)
        tree.directories = list(self.directories)
        tree.entry_counts = self.entry_counts.copy()
        tree.previous_indices = np.arange(len(self.entry_counts))
        for path in paths:
            index = self.index_by_path[path]
            old_directory = self.directories[index]
            new_directory = walker.scan_directory(old_directory.pending_directory)
            if not _has_same_structure(old_directory, new_directory):
                return None
            tree.directories[index] = new_directory
            tree.entry_counts[index] = new_directory.entry_count
            tree.previous_indices[index] = _NO_INDEX
        return tree

    def _contains_directory(self, path: str) -> bool:
        """Return whether the walk of an earlier root has listed the directory `path`."""
        return any(
            directory.pending_directory.path == path and directory.packed_stats for directory in self.directories
        )

    def _collect_observations(self) -> defaultdict[ScanObservation, dict[str, str]]:
        observations: defaultdict[ScanObservation, dict[str, str]] = defaultdict(dict)
        observations[ScanObservation.WORK_TREE] = {
            root.directory.path: "" for root in self._roots if root.is_in_work_tree
        }
        for directory in self.directories:
            for observation, path, detail in directory.observations:
                observations[observation][path] = detail
        return observations


def _has_same_structure(old_directory: ScannedDirectory, new_directory: ScannedDirectory) -> bool:
    """Return whether two results for one directory differ at most in their files and stat values."""
    return (
        old_directory.observations == new_directory.observations
        and old_directory.immovable_reason == new_directory.immovable_reason
        and old_directory.subdirectories == new_directory.subdirectories
        and old_directory.has_entry == new_directory.has_entry
    )


def _walk_root(
    root: PendingDirectory, workers: WorkerPool, on_progress: Callable[[str], None]
) -> list[ScannedDirectory]:
    """Read `root` and all directories below it, and return them sorted by path.

    The job of `workers` must be a `DirectoryWalker.walk_batch`. Inheriting it avoids pickling the walker for each task.
    """
    scanned_directories: list[ScannedDirectory] = []
    pending_directories = [root]
    entry_count = 0
    while pending_directories:
        task_count = min(_MAX_TASKS_PER_ROUND, len(pending_directories))
        tasks = [pending_directories[offset::task_count] for offset in range(task_count)]
        pending_directories = []
        for batch in workers.map_job(tasks):
            scanned_directories += batch.scanned_directories
            pending_directories += batch.remaining_directories
            entry_count += sum(directory.entry_count for directory in batch.scanned_directories)
            on_progress(f"Reading {root.path}: {entry_count:,} found")
    return sorted(scanned_directories, key=lambda directory: directory.pending_directory.path)


def _inspect_root(walker: DirectoryWalker, root_path: str) -> _Root:
    """Read the ancestors of `root_path`, which can make it immovable or part of a git work tree."""
    immovable_reason = ""
    is_in_work_tree = False
    for ancestor in map(str, PurePath(root_path).parents):
        with suppress(OSError):
            names = list_names(ancestor)
            if not immovable_reason:
                immovable_reason = walker.classifier.find_immovable_reason(
                    ancestor, TextBatch(names), is_subdirectory=False
                )
            if ".git" in names and os.path.isdir(root_path):
                is_in_work_tree = True
    mount_traits = walker.mount_table.get_traits(root_path)
    directory = PendingDirectory(root_path, immovable_reason, parent_file_id=None, mount_traits=mount_traits.value)
    return _Root(directory, is_in_work_tree and MountTrait.CLOUD not in mount_traits)
