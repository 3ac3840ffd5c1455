"""Unpacks a directory tree into columns with one value per file or subdirectory."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.mounts import MountTrait
from ebbtide.adapters.filesystem.placeholders import MAX_INLINE_BYTES, SF_DATALESS
from ebbtide.adapters.sources.folder.tree import DirectoryTree
from ebbtide.adapters.sources.folder.walk import STAT_COLUMNS, ScanObservation
from ebbtide.engine.space.columns import (
    ALL_ROWS,
    Array,
    Codes,
    DictionaryColumn,
    FloatColumn,
    FloatMatrix,
    IntColumn,
    Mask,
    RowIndices,
    ValueDictionary,
    mask_run_starts,
)
from ebbtide.engine.space.incremental_cache import take_rows

NO_ENTRY = -1
_MAX_EXTENSION_LENGTH = 16


class BackupRename(NamedTuple):
    """The rename of a file to a name like that of a backup, as an editor does it during a save."""

    row: int
    timestamp: float


class DirectoryListing:
    """The files and subdirectories of `tree`, as columns. An *entry* is an index into these columns.

    For the directories that were not read again, paths, stat values and cached columns are copied from
    `previous_listing`.

    Attributes:
        relisted_mask: Entries whose directory was read for this listing.
        parent_entries: The entry of each entry's parent directory, or `NO_ENTRY` if that is a root.
        sizes: The size in bytes, or NaN for a directory.
        remote_mask: Entries whose content is in the cloud.
        placeholder_mask: Entries whose content must not be read.
        atime_updated_entries: Entries whose access time this scan has changed by reading them.
        recent_backup_renames: The renames of the last seconds that may be part of a save, by the old path.
        recent_deletion_times: When the deletions of the last seconds were detected, by row.
    """

    def __init__(self, tree: DirectoryTree, previous_listing: DirectoryListing | None = None) -> None:
        self.tree = tree
        self.observations = tree.observations
        self.unreadable_causes = tree.observations[ScanObservation.UNREADABLE]
        # The first entry of each directory, followed by the total number of entries.
        self._entry_offsets = np.append(0, np.cumsum(tree.entry_counts))
        self.entry_slices_by_root = {
            root: slice(int(self._entry_offsets[start_index]), int(self._entry_offsets[end_index]))
            for root, (start_index, end_index) in tree.index_ranges_by_root.items()
        }
        self.relisted_mask: Mask = (tree.previous_indices < 0).repeat(tree.entry_counts)
        self.immovable_reasons = DictionaryColumn(
            tree.immovable_reasons.codes.repeat(tree.entry_counts),
            ValueDictionary(tree.immovable_reasons.dictionary.values),
        )
        self.atime_updated_entries: set[int] = set()

        self._extension_dictionary: ValueDictionary = ValueDictionary()
        self.recent_backup_renames: dict[str, BackupRename] = {}
        self.recent_deletion_times: dict[int, float] = {}
        if previous_listing:
            self._extension_dictionary = previous_listing._extension_dictionary
            self.recent_backup_renames = previous_listing.recent_backup_renames
            self.recent_deletion_times = previous_listing.recent_deletion_times

        self._init_hierarchy()
        self._init_entries(previous_listing)
        self._init_stat_columns()

    def mask_mount_trait(self, trait: MountTrait) -> Mask:
        """Return a mask of the entries that lie on a mount with `trait`."""
        has_trait = (self.tree.mount_traits & trait.value) != 0
        return has_trait.repeat(self.tree.entry_counts)

    @cached_property
    def directory_indices(self) -> RowIndices:
        """For each entry, an index into the tree: of the directory that contains a file, or of a directory itself."""
        return np.arange(len(self.tree.entry_counts)).repeat(self.tree.entry_counts)

    def count_by_directory(self, mask: Mask) -> IntColumn:
        """Return, for each directory of the tree, how many of its entries are in `mask`."""
        return np.bincount(self.directory_indices[mask], minlength=len(self.tree.entry_counts))

    def reduce_by_directory(self, function: np.ufunc, values: FloatColumn) -> FloatColumn:
        """Return, for each directory of the tree, `function` of the `values` of its entries, or 0 if it has none."""
        has_entries = self.tree.entry_counts > 0
        results = np.zeros(len(has_entries))
        results[has_entries] = function.reduceat(values, self._entry_offsets[:-1][has_entries])
        return results

    def find_sibling(self, entry: int, path: str) -> int | None:
        """Return the entry of the file `path` in the directory of `entry`, if there is one."""
        directory_index = self.directory_indices[entry]
        start, end = self._entry_offsets[directory_index : directory_index + 2].tolist()
        index = bisect_left(self.paths, path, start, end)
        return index if index < end and self.paths[index] == path else None

    def get_names(self, entries: RowIndices) -> list[str]:
        """Return the last path component of each of `entries`."""
        return [path.rpartition("/")[2] for path in take_rows(self.paths, entries)]

    def get_directory_paths(self, entries: RowIndices) -> set[str]:
        """Return the paths of the directories whose reading has produced `entries`."""
        directory_indices = np.searchsorted(self._entry_offsets, entries, side="right") - 1
        return {self.tree.paths[index] for index in set(directory_indices.tolist())}

    def get_or_compute_column(
        self,
        cache_key: str,
        entries: RowIndices | slice,
        compute_values: Callable[[RowIndices], Array | Sequence[float]],
    ) -> FloatColumn:
        """Return a cached number for each of `entries`, calling `compute_values` for those that have none.

        A value stays cached until its directory is read again, so it must not depend on anything outside that
        directory. For `ALL_ROWS`, the result is a view through which the caller can update the cache.
        """
        if cache_key not in self._cached_columns:
            self._cached_columns[cache_key] = np.full(len(self.paths), np.nan)
        column = self._cached_columns[cache_key]
        uncached_indices = np.flatnonzero(np.isnan(column[entries]))
        if len(uncached_indices):
            uncached_entries = uncached_indices if isinstance(entries, slice) else entries[uncached_indices]
            column[uncached_entries] = compute_values(uncached_entries)
        return column[entries]

    @cached_property
    def extensions(self) -> DictionaryColumn:
        """Each file's extension in lower case, or "" for a directory or a file without one."""
        codes = self.get_or_compute_column("extension", ALL_ROWS, self._compute_extension_codes)
        return DictionaryColumn(codes.astype(np.int32), self._extension_dictionary)

    def _compute_extension_codes(self, entries: RowIndices) -> Codes:
        suffixes = DictionaryColumn.from_values([path.rpartition(".")[2] for path in take_rows(self.paths, entries)])
        extensions = [
            "" if "/" in suffix or len(suffix) > _MAX_EXTENSION_LENGTH else suffix.lower()
            for suffix in suffixes.dictionary.values
        ]
        codes = self._extension_dictionary.get_or_create_codes(extensions)[suffixes.codes]
        codes[self.directory_mask[entries]] = 0
        return codes

    def _init_hierarchy(self) -> None:
        """Set `parent_entries` and `directory_mask`."""
        tree = self.tree
        entry_by_directory = np.where(tree.has_entry_mask, self._entry_offsets[:-1], NO_ENTRY)
        directory_entries = entry_by_directory[tree.has_entry_mask]
        self.parent_entries: RowIndices = entry_by_directory.repeat(tree.entry_counts)
        # The appended element maps the parent index -1 to `NO_ENTRY`.
        entry_by_parent_index = np.append(entry_by_directory, NO_ENTRY)
        self.parent_entries[directory_entries] = entry_by_parent_index[tree.parent_indices[tree.has_entry_mask]]
        self.directory_mask: Mask = np.zeros(len(self.parent_entries), bool)
        self.directory_mask[directory_entries] = True

    def _init_entries(self, previous_listing: DirectoryListing | None) -> None:
        """Set `paths`, the stat matrix and the cached columns.

        They are filled in runs. A run is either one directory that was just read, or a range of directories that
        was also contiguous in `previous_listing` and can be copied as one slice.
        """
        previous_indices = self.tree.previous_indices
        directory_count = len(previous_indices)
        is_relisted = (previous_indices < 0) | (previous_listing is None)
        index_shifts = previous_indices - np.arange(directory_count)
        run_starts = np.flatnonzero(is_relisted | mask_run_starts(is_relisted) | mask_run_starts(index_shifts))
        run_offsets = self._entry_offsets[np.append(run_starts, directory_count)].tolist()
        entry_count = run_offsets[-1]

        self._stat_matrix: FloatMatrix = np.empty((entry_count, len(STAT_COLUMNS)))
        self._cached_columns: dict[str, FloatColumn] = {}
        if previous_listing:
            self._cached_columns = {key: np.full(entry_count, np.nan) for key in previous_listing._cached_columns}
        paths_by_run = []
        runs = zip(run_starts.tolist(), previous_indices[run_starts].tolist(), pairwise(run_offsets), strict=True)
        for directory_index, previous_index, (start, end) in runs:
            if previous_listing and previous_index >= 0:
                previous_start = previous_listing._entry_offsets[previous_index]
                previous_slice = slice(previous_start, previous_start + end - start)
                paths_by_run.append(previous_listing.paths[previous_slice])
                self._stat_matrix[start:end] = previous_listing._stat_matrix[previous_slice]
                for key, column in previous_listing._cached_columns.items():
                    self._cached_columns[key][start:end] = column[previous_slice]
            else:
                directory = self.tree.directories[directory_index]
                paths_by_run.append(directory.entry_paths)
                self._stat_matrix[start:end].reshape(-1)[:] = np.frombuffer(directory.packed_stats)
        self.paths: list[str] = list(chain.from_iterable(paths_by_run))

    def _init_stat_columns(self) -> None:
        columns = dict(zip(STAT_COLUMNS, self._stat_matrix.T, strict=True))
        self.sizes: FloatColumn = np.where(self.directory_mask, np.nan, columns["size"])
        self.mtimes: FloatColumn = columns["mtime"].copy()
        self.ctimes: FloatColumn = columns["ctime"].copy()
        self.inodes: FloatColumn = columns["ino"].copy()
        # This must be a view: when the scan's own read changes an access time, the next listing copies the new value.
        self.atimes: FloatColumn = columns["atime"]
        self.devices: FloatColumn = columns["dev"]
        self.uids: FloatColumn = columns["uid"]
        self.gids: FloatColumn = columns["gid"]
        self.modes: FloatColumn = columns["mode"]
        self.block_counts: FloatColumn = columns["blocks"]
        self.link_counts: FloatColumn = columns["nlink"]
        self.hard_link_mask: Mask = (self.link_counts > 1) & ~self.directory_mask
        is_dataless = (columns["flags"].astype(np.int64) & SF_DATALESS) != 0
        self.remote_mask: Mask = is_dataless | self.mask_mount_trait(MountTrait.CLOUD)
        # A file with a size but no blocks is either one hole or a placeholder, so it is never read.
        is_unallocated = (columns["blocks"] == 0) & (self.sizes > MAX_INLINE_BYTES)
        self.placeholder_mask: Mask = is_unallocated | self.remote_mask
