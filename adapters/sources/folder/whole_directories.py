"""Records what the engine must know of each directory in order to move it as a whole."""

import os
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.placeholders import STUB_EXTENSIONS
from ebbtide.adapters.filesystem.tree_measurement import TreeMeasurement
from ebbtide.adapters.sources.folder.git_history import GitHistoryImporter
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.tree import DirectoryTree
from ebbtide.adapters.sources.folder.unlisted import UnlistedEntries
from ebbtide.adapters.sources.folder.usage_heuristics import get_edit_times
from ebbtide.adapters.sources.folder.walk import ScanObservation
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, Mask, RowIndices
from ebbtide.engine.space.home_directory import get_home_directory
from ebbtide.engine.space.paths import find_ancestor, is_within_directory, iter_ancestors

_OBSTRUCTING_OBSERVATIONS = (
    ScanObservation.EXCLUDED,
    ScanObservation.UNREADABLE,
    ScanObservation.RESERVED,
    ScanObservation.MOUNT,
    ScanObservation.SHARED,
)
_PROGRAM_DIRECTORY = "~/.local/bin"  # hidden, and full of symlinks to programs


class UnlistedTotals(NamedTuple):
    """For each directory of a tree, the totals of the unlisted entries at any depth below it."""

    use_times: FloatColumn
    work_times: FloatColumn  # the same without repositories, which background fetches and maintenance change too
    change_times: FloatColumn
    file_counts: FloatColumn
    allocated_bytes: FloatColumn  # without the regenerable directories that are documents
    obstructed_mask: Mask


class SubtreeTimes(NamedTuple):
    """For each directory of a tree, the latest times of the listed and unlisted files at any depth below it."""

    access_times: FloatColumn
    work_times: FloatColumn  # the same without repositories
    change_times: FloatColumn


def get_use_time(path: str, measurement: TreeMeasurement, unlisted: UnlistedEntries) -> float:
    """Return when an unlisted entry was last used. Git and editors read hidden files, so only edits count there."""
    if path.rpartition("/")[2].startswith(".") and path not in unlisted.regenerables:
        return measurement.modification_time
    return max(measurement.modification_time, measurement.access_time)


def compute_unlisted_totals(
    tree: DirectoryTree,
    unlisted: UnlistedEntries,
    measurements: Mapping[str, TreeMeasurement],
    document_paths: Container[str],
) -> UnlistedTotals:
    """Add up those of `measurements` that are direct children of a directory of `tree`."""
    paths = [path for path in measurements if path in unlisted.parent_indices]
    parent_indices = np.array([unlisted.parent_indices[path] for path in paths], int)

    def reduce_values(function: np.ufunc, values: Iterable[float]) -> FloatColumn:
        results = np.zeros(len(tree.paths))
        function.at(results, parent_indices, np.fromiter(values, float, len(paths)))
        return tree.reduce_by_subtree(function, results)

    use_times = {path: get_use_time(path, measurements[path], unlisted) for path in paths}
    return UnlistedTotals(
        use_times=reduce_values(np.maximum, use_times.values()),
        work_times=reduce_values(np.maximum, (0 if path.endswith("/.git") else use_times[path] for path in paths)),
        change_times=reduce_values(np.maximum, (measurements[path].change_time for path in paths)),
        file_counts=reduce_values(np.add, (measurements[path].file_count for path in paths)),
        allocated_bytes=reduce_values(
            np.add, (0 if path in document_paths else measurements[path].allocated_bytes for path in paths)
        ),
        obstructed_mask=reduce_values(np.add, (not measurements[path].is_movable for path in paths)) > 0,
    )


def compute_subtree_times(listing: DirectoryListing, unlisted_totals: UnlistedTotals, now: float) -> SubtreeTimes:
    def compute_subtree_max(entry_values: FloatColumn, unlisted_values: FloatColumn) -> FloatColumn:
        direct_values = listing.reduce_by_directory(np.maximum, np.where(listing.directory_mask, 0, entry_values))
        return listing.tree.reduce_by_subtree(np.maximum, np.maximum(direct_values, unlisted_values))

    work_times = compute_subtree_max(
        np.maximum(get_edit_times(listing, now), listing.atimes), unlisted_totals.work_times
    )
    return SubtreeTimes(
        np.maximum(work_times, unlisted_totals.use_times),
        work_times,
        compute_subtree_max(listing.ctimes, unlisted_totals.change_times),
    )


def list_linked_paths(tree: DirectoryTree, git_history: GitHistoryImporter) -> list[tuple[str, str]]:
    """Return the location and the target of each symlink, and of each link between a work tree and its repository."""
    links = list(tree.observations[ScanObservation.SYMLINK].items())
    with suppress(OSError), os.scandir(os.path.expanduser(_PROGRAM_DIRECTORY)) as programs:
        links += [(program.path, os.path.realpath(program.path)) for program in programs if program.is_symlink()]
    for work_tree, git_directory in git_history.git_directories.items():
        if not is_within_directory(git_directory, work_tree):
            links.append((git_directory, work_tree))
        elif os.path.isdir(f"{git_directory}/worktrees"):
            links.append(("/", work_tree))  # a linked work tree anywhere depends on it
    return [(link, target) for link, target in links if not is_within_directory(link, target)]


def mask_structural_obstructions(
    scan_context: ScanContext, tree: DirectoryTree, unlisted: UnlistedEntries, links: list[tuple[str, str]]
) -> Mask:
    """Return the directories whose paths alone rule out a move as a whole."""
    obstacles = [path for observation in _OBSTRUCTING_OBSERVATIONS for path in tree.observations[observation]]
    obstacles += [*scan_context.document_roots, *scan_context.scanned_directories, get_home_directory()]
    has_obstacle = tree.mask_paths(filter(None, (find_ancestor(path, tree.index_by_path) for path in obstacles)))
    # An unreadable directory is in the tree without an entry, and so is not part of its parent's subtree.
    has_obstacle |= tree.mask_paths(map(os.path.dirname, obstacles))
    # Git may track the hidden files of a source that is itself a work tree.
    has_unlisted_entry = np.isin(np.arange(len(tree.paths)), list(unlisted.parent_indices.values()))
    has_obstacle |= has_unlisted_entry & mask_root_work_trees(tree)
    is_obstructed = tree.reduce_by_subtree(np.logical_or, has_obstacle)

    is_link_target = tree.mask_paths(target for _, target in links)
    is_obstructed |= tree.propagate_to_descendants(tree.mask_paths(tree.observations[ScanObservation.SHARED]))
    is_obstructed |= tree.get_parent_values(tree.propagate_to_descendants(is_link_target))
    return is_obstructed | tree.mask_paths(
        ancestor
        for link, target in links
        for ancestor in iter_ancestors(target)
        if not is_within_directory(link, ancestor)
    )


def mask_root_work_trees(tree: DirectoryTree) -> Mask:
    """Return the directories whose nearest work tree is the root of a source, or lies above it."""
    is_work_tree = tree.mask_paths(tree.observations[ScanObservation.WORK_TREE])
    is_in_nested_work_tree = tree.propagate_to_descendants(is_work_tree & tree.has_entry_mask)
    return tree.propagate_to_descendants(is_work_tree & ~tree.has_entry_mask) & ~is_in_nested_work_tree


def mask_obstructed_directories(
    listing: DirectoryListing, is_fixed: Mask, is_tracked: Mask, unlisted_totals: UnlistedTotals
) -> Mask:
    """Return the directories with contents that must not move. `is_fixed` and `is_tracked` are masks of entries."""
    tree = listing.tree
    is_fixed = is_fixed | listing.extensions.isin(*STUB_EXTENSIONS)
    has_fixed_entry = listing.count_by_directory(is_fixed) > 0
    if is_tracked.any():
        has_fixed_entry |= (listing.count_by_directory(is_tracked) > 0) & mask_root_work_trees(tree)
    return tree.reduce_by_subtree(np.logical_or, has_fixed_entry) | unlisted_totals.obstructed_mask


def record_directory_fields(
    scan_context: ScanContext,
    listing: DirectoryListing,
    rows: RowIndices,
    is_obstructed: Mask,
    times: SubtreeTimes,
    unlisted_totals: UnlistedTotals,
) -> None:
    """Store the arrays, which have one value for each directory of the tree. `rows` has the row of each entry."""
    values_by_field = {
        internal_fields.IS_OBSTRUCTED: np.where(is_obstructed, 1, np.nan),
        internal_fields.TREE_ACCESS_TIME: times.access_times,
        internal_fields.TREE_CHANGE_TIME: times.change_times,
        internal_fields.UNLISTED_USE_TIME: unlisted_totals.use_times,
        internal_fields.UNLISTED_BYTES: unlisted_totals.allocated_bytes,
    }
    directory_rows = rows[listing.directory_mask]
    for field, values in values_by_field.items():
        scan_context.space.set_field(field, directory_rows, values[listing.tree.has_entry_mask])
