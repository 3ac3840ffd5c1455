"""Measures the entries that a scan does not list: hidden files, symlinks, caches, dependencies and excluded paths."""

import os
import time
from collections.abc import Iterable
from functools import partial
from itertools import chain

from ebbtide.adapters.filesystem.mounts import MountTrait
from ebbtide.adapters.filesystem.tree_measurement import TreeMeasurement, measure_tree
from ebbtide.adapters.process_pool import WorkerPool, split_into_chunks
from ebbtide.adapters.sources.folder.regenerable import Regenerable, RegenerableDetector
from ebbtide.adapters.sources.folder.scan_cache import TimedMeasurements
from ebbtide.adapters.sources.folder.tree import DirectoryTree
from ebbtide.adapters.sources.folder.walk import SYSTEM_DIRECTORIES, DirectoryWalker, ScanObservation, SkippedType
from ebbtide.engine.space.paths import find_ancestor, iter_ancestors

_MIN_TASK_COUNT = 64  # one path may be a tree of any size, so each worker needs many tasks
_MAX_PATHS_IN_PROCESS = 8  # if they are few and none is a directory, starting workers costs more than it saves


class UnlistedEntries:
    """The unlisted entries of `tree`. They are measured on demand, and the results are cached.

    Attributes:
        parent_indices: For each skipped path and each symlink, the index in `tree` of the directory that has it.
        regenerables: The regenerable directories by path. A cache may lie deep inside a skipped directory.
    """

    def __init__(self, tree: DirectoryTree, walker: DirectoryWalker, previous_measurements: TimedMeasurements) -> None:
        self.observations = tree.observations
        skipped_types = tree.observations[ScanObservation.SKIPPED]
        self.parent_indices = {
            path: tree.index_by_path[os.path.dirname(path)]
            for path in chain(skipped_types, tree.observations[ScanObservation.SYMLINK])
        }
        self._cloud_mount_points = {
            path for path, mount in walker.mount_table.by_path.items() if MountTrait.CLOUD in mount.traits
        }
        self.regenerables = self._find_regenerables(walker, skipped_types)
        retained_paths = previous_measurements.keys() & (self.parent_indices.keys() | self.regenerables.keys())
        self.measurements = {path: previous_measurements[path] for path in retained_paths}

    def _find_regenerables(self, walker: DirectoryWalker, skipped_types: dict[str, str]) -> dict[str, Regenerable]:
        detector = RegenerableDetector(walker.classifier)
        regenerables = {
            path: regenerable
            for path, skipped_type in skipped_types.items()
            if skipped_type != SkippedType.SPECIAL_FILE and not find_ancestor(path, self._cloud_mount_points)
            if (regenerable := detector.classify_directory(path)) and not detector.is_in_other_repository(path)
        }
        for path, regenerable in detector.iter_user_caches():
            skipped_ancestor = find_ancestor(path, skipped_types)
            if skipped_ancestor and not any(map(walker.is_excluded, iter_ancestors(path))):
                regenerables.pop(skipped_ancestor, None)  # ~/.cache may have a tag, but each cache has its own age
                regenerables[path] = regenerable
        reserved_ancestors = {ancestor for path in walker.reserved_directories for ancestor in iter_ancestors(path)}
        return {path: regenerable for path, regenerable in regenerables.items() if path not in reserved_ancestors}

    def measure_paths(
        self, paths: Iterable[str], workers: WorkerPool, min_measurement_time: float = 0
    ) -> dict[str, TreeMeasurement]:
        """Return the measurement of each of `paths`, which omits the regenerable directories below it.

        A cached result is used unless it is older than `min_measurement_time`.
        """
        paths = list(paths)
        outdated_paths = [path for path in paths if self.measurements.get(path, (-1,))[0] < min_measurement_time]
        if len(outdated_paths) <= _MAX_PATHS_IN_PROCESS and not any(
            path in self.regenerables for path in outdated_paths
        ):
            workers = WorkerPool(allow_fork=False)
        start_time = time.time()
        measure_chunk = partial(_measure_chunk, frozenset(self.regenerables), frozenset(self._cloud_mount_points))
        chunks = split_into_chunks(outdated_paths, len(outdated_paths) // _MIN_TASK_COUNT + 1)
        for path, measurement in zip(
            outdated_paths, chain.from_iterable(workers.map(measure_chunk, chunks)), strict=True
        ):
            self.measurements[path] = (start_time, measurement)
        return {path: self.measurements[path][1] for path in paths}


def _measure_chunk(
    pruned_paths: frozenset[str], cloud_mount_points: frozenset[str], paths: Iterable[str]
) -> list[TreeMeasurement]:
    return [
        TreeMeasurement(is_movable=False)
        if path in SYSTEM_DIRECTORIES or (cloud_mount_points and find_ancestor(path, cloud_mount_points))
        else measure_tree(path, pruned_paths)
        for path in paths
    ]
