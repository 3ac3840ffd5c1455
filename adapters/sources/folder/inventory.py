"""Builds the `DiskInventory` of a directory from a scan's listing and the measurements of its unlisted entries."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.tree_measurement import STAT_BLOCK_BYTES, FileId, TreeMeasurement
from ebbtide.adapters.filesystem.tree_walk import list_names
from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.unlisted import UnlistedEntries
from ebbtide.adapters.sources.folder.walk import ScanObservation, SkippedType
from ebbtide.adapters.sources.folder.whole_directories import get_use_time
from ebbtide.engine.space.columns import FloatColumn, RowIndices
from ebbtide.engine.space.disk_inventory import DiskInventory
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.paths import find_ancestor, is_within_directory

_NO_ITEM = -1
_TYPES_BY_OBSERVATION = {
    ScanObservation.SYMLINK: "symlink",
    ScanObservation.EXCLUDED: "excluded",
    ScanObservation.RESERVED: "reserved",
    ScanObservation.UNREADABLE: "unreadable",
}
_NOT_SCANNED_TYPE = "not-scanned"


class InventoryBuilder(NamedTuple):
    """The result of a scan. `rows` has the row of each entry, and `regenerable_rows` that of each such document."""

    listing: DirectoryListing
    rows: RowIndices
    unlisted: UnlistedEntries
    regenerable_rows: Mapping[str, int]

    def build_inventory(self, directory: str | None, min_measurement_time: float) -> DiskInventory:
        """See `InventoryLoader`. The items are the entries, the tops without an entry, and the unlisted paths."""
        listing = self.listing
        tree = listing.tree
        tops = (
            [directory]
            if directory
            else [root for root in tree.index_ranges_by_root if root not in listing.unreadable_causes]
        )
        is_included = tree.propagate_to_descendants(tree.mask_paths(tops)) & (tree.entry_counts > 0)
        entries = np.flatnonzero(is_included.repeat(tree.entry_counts))
        is_directory = listing.directory_mask[entries]
        paths = list(take_rows(listing.paths, entries))
        item_by_path = {paths[item]: item for item in np.flatnonzero(is_directory).tolist()}
        extra_tops = [top for top in tops if top not in item_by_path]
        types_by_path = dict(self._iter_unlisted_types(tops, extra_tops))
        for path in (*extra_tops, *types_by_path):
            item_by_path[path] = len(paths)
            paths.append(path)
        with WorkerPool() as workers:
            measurements = self.unlisted.measure_paths(types_by_path, workers, min_measurement_time)

        item_by_directory = np.array([item_by_path.get(path, _NO_ITEM) for path in tree.paths], int)
        parent_indices = np.append(
            item_by_directory[listing.directory_indices[entries]], np.zeros(len(paths) - len(entries), int)
        )
        for path, item in item_by_path.items():
            parent_path = None if path in tops else find_ancestor(os.path.dirname(path), item_by_path) or "/"
            parent_indices[item] = item_by_path[parent_path] if parent_path else _NO_ITEM

        seen_file_ids: set[FileId] = set()
        top_values = np.zeros(len(extra_tops))
        return DiskInventory(
            paths,
            parent_indices,
            rows=np.append(
                self.rows[entries], [self.regenerable_rows.get(path, -1) for path in paths[len(entries) :]]
            ).astype(int),
            allocated_bytes=np.concatenate(
                [
                    self._compute_entry_sizes(entries, seen_file_ids),
                    [os.lstat(top).st_blocks * STAT_BLOCK_BYTES for top in extra_tops],
                    [_compute_uncounted_bytes(measurement, seen_file_ids) for measurement in measurements.values()],
                ]
            ),
            file_counts=np.concatenate(
                [~is_directory, top_values, [item.file_count for item in measurements.values()]]
            ),
            use_times=np.append(
                np.full(len(entries) + len(extra_tops), np.nan),
                [
                    get_use_time(path, measurement, self.unlisted) or np.nan
                    for path, measurement in measurements.items()
                ],
            ),
            directory_mask=np.concatenate(
                [is_directory, top_values == 0, [item.is_directory for item in measurements.values()]]
            ).astype(bool),
            unlisted_types={item_by_path[path]: unlisted_type for path, unlisted_type in types_by_path.items()},
        )

    def _iter_unlisted_types(self, tops: list[str], extra_tops: list[str]) -> Iterator[tuple[str, str]]:
        """Yield each unlisted path strictly below `tops` with its type. A top may itself be unlisted."""
        observations = self.listing.observations
        types_by_path = {
            path: "hidden" if skipped_type == SkippedType.HIDDEN else _NOT_SCANNED_TYPE
            for path, skipped_type in observations[ScanObservation.SKIPPED].items()
        }
        for observation, unlisted_type in _TYPES_BY_OBSERVATION.items():
            types_by_path |= dict.fromkeys(observations[observation], unlisted_type)
        for top in extra_tops:
            if top not in self.listing.entry_slices_by_root:
                with suppress(OSError):
                    types_by_path |= {f"{top}/{name}": _NOT_SCANNED_TYPE for name in list_names(top)}
        types_by_path |= {path: regenerable.type for path, regenerable in self.unlisted.regenerables.items()}
        for path, unlisted_type in types_by_path.items():
            if path not in tops and any(is_within_directory(path, top) for top in tops):
                yield path, unlisted_type

    def _compute_entry_sizes(self, entries: RowIndices, seen_file_ids: set[FileId]) -> FloatColumn:
        listing = self.listing
        sizes = listing.block_counts[entries] * STAT_BLOCK_BYTES
        for index in np.flatnonzero(listing.hard_link_mask[entries]).tolist():
            file_id = (int(listing.devices[entries[index]]), int(listing.inodes[entries[index]]))
            if file_id in seen_file_ids:
                sizes[index] = 0
            seen_file_ids.add(file_id)
        return sizes


def _compute_uncounted_bytes(measurement: TreeMeasurement, seen_file_ids: set[FileId]) -> int:
    """Return the size of `measurement` without the hard links in `seen_file_ids`, and add the others to those."""
    new_files = measurement.hard_links.keys() - seen_file_ids
    seen_file_ids |= new_files
    return measurement.unshared_bytes + sum(measurement.hard_links[file_id].allocated_bytes for file_id in new_files)
