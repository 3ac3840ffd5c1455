"""Decides which access and modification times are evidence of use.

A *burst* is a series of reads that is too fast for a person. A *bulk operation* affects most files of a source.
"""

import os
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.engine.space.columns import FloatColumn, Mask, RowIndices, compute_group_max
from ebbtide.engine.space.schema import SECONDS_PER_DAY


class _Rate(NamedTuple):
    file_count: int
    window_seconds: float


# A person does not open files at these rates; a backup, an indexer or another program does.
_BURST_RATES = (_Rate(file_count=25, window_seconds=30), _Rate(file_count=300, window_seconds=600))
_MAX_BURST_GAP_SECONDS = 600
_MAX_LOCAL_BURST_FILES = 2000
_FILES_PER_OUTLIER = 20  # at each end of a burst in path order, one file in this many may lie elsewhere

_BULK_FILE_FRACTION = 0.75  # of a source's files
_MIN_BULK_FILES = 4
_BULK_WINDOW_SECONDS = 60
_BULK_MARGIN_SECONDS = 3 * 3600  # before and after a burst; a slow backup consists of many bursts

_UNPACKED_ROOT_FRACTION = 0.9
_MIN_UNPACKED_ROOT_FILES = 5
_MIN_UNPACKED_DIRECTORY_FILES = 10

INDEXER_DELAY_SECONDS = 60  # a read this soon after a write is a thumbnailer's or an indexer's
# Archives and build tools give files a date in 1970 or on 1980-01-01 when they have none.
_MIN_PLAUSIBLE_TIMESTAMP = 315_705_600


class ReadMasks(NamedTuple):
    """Classifies the last read of each entry. An entry that was not read after its last write is in no mask."""

    individual_mask: Mask
    local_burst_mask: Mask  # read together with a few related files
    bulk_read_mask: Mask


def get_edit_times(listing: DirectoryListing, now: float) -> FloatColumn:
    """Return when each entry was last edited: its mtime, or its ctime if the mtime is implausibly old.

    An mtime after `now` is clamped, unless the ctime shows that it is the system clock that is behind.
    """
    edit_times = np.where(listing.mtimes < _MIN_PLAUSIBLE_TIMESTAMP, listing.ctimes, listing.mtimes)
    latest_plausible_times = np.maximum(listing.ctimes, now)
    return np.minimum(edit_times, latest_plausible_times)


def get_bulk_operation_threshold(file_count: int) -> int:
    """Return how many of a source's `file_count` files one operation must affect to count as a bulk operation."""
    return max(_MIN_BULK_FILES, int(np.ceil(_BULK_FILE_FRACTION * file_count)))


def classify_reads(listing: DirectoryListing, access_times: FloatColumn, is_new_read: Mask) -> ReadMasks:
    """Classify `access_times`. Only a burst that contains an entry of `is_new_read` can be a local one."""
    is_file = ~listing.directory_mask
    is_read = is_file & (access_times > listing.mtimes + INDEXER_DELAY_SECONDS)
    masks = ReadMasks(
        individual_mask=is_read.copy(),
        local_burst_mask=np.zeros(len(is_read), bool),
        bulk_read_mask=np.zeros(len(is_read), bool),
    )
    for root, root_slice in listing.entry_slices_by_root.items():
        entries = np.flatnonzero(is_read[root_slice]) + root_slice.start
        if not is_new_read[entries].any():
            continue
        entries = entries[np.argsort(access_times[entries])]
        sorted_times = access_times[entries]
        bulk_threshold = get_bulk_operation_threshold(int(is_file[root_slice].sum()))
        rates = (*_BURST_RATES, _Rate(bulk_threshold, _BULK_WINDOW_SECONDS))
        is_in_burst = np.logical_or.reduce([_mask_dense_runs(sorted_times, rate) for rate in rates])
        burst_entries = entries[is_in_burst]
        masks.individual_mask[burst_entries] = False

        is_gap = np.diff(access_times[burst_entries]) > _MAX_BURST_GAP_SECONDS
        for burst in np.split(burst_entries, np.flatnonzero(is_gap) + 1):
            if not is_new_read[burst].any():
                continue
            window_start = sorted_times.searchsorted(access_times[burst[0]] - _BULK_MARGIN_SECONDS)
            window_end = sorted_times.searchsorted(access_times[burst[-1]] + _BULK_MARGIN_SECONDS)
            is_small = window_end - window_start < bulk_threshold and len(burst) <= _MAX_LOCAL_BURST_FILES
            if is_small and _are_entries_related(listing, burst, root):
                masks.local_burst_mask[burst] = True
            else:
                masks.bulk_read_mask[burst] = True
    return masks


def _are_entries_related(listing: DirectoryListing, entries: RowIndices, root: str) -> bool:
    """Return whether nine tenths of `entries` lie in one directory, or below one subdirectory of `root`."""
    outlier_count = len(entries) // _FILES_PER_OUTLIER
    sorted_entries = np.sort(entries)
    first_directory = os.path.dirname(listing.paths[sorted_entries[outlier_count]])
    last_directory = os.path.dirname(listing.paths[sorted_entries[-1 - outlier_count]])
    return bool(first_directory == last_directory or os.path.commonpath([first_directory, last_directory]) != root)


def find_unpacked_entries(listing: DirectoryListing, root_slice: slice) -> RowIndices:
    """Return the files in `root_slice` that seem to come from an archive: they arrived later than their shared mtime.

    The mtime must be shared by nearly all files of the root, or by all files of one directory.
    """
    entries = np.flatnonzero(~listing.directory_mask[root_slice]) + root_slice.start
    entries = entries[np.argsort(listing.mtimes[entries])]
    mtimes = listing.mtimes[entries]

    parent_codes = listing.parent_entries[entries] + 1  # 0 stands for the root
    file_counts = np.bincount(parent_codes)
    newest_mtimes = compute_group_max(parent_codes, mtimes, len(file_counts))
    oldest_mtimes = -compute_group_max(parent_codes, -mtimes, len(file_counts))
    is_uniform_directory = (file_counts >= _MIN_UNPACKED_DIRECTORY_FILES) & (newest_mtimes == oldest_mtimes)

    min_file_count = max(_MIN_UNPACKED_ROOT_FILES, int(np.ceil(_UNPACKED_ROOT_FRACTION * len(entries))))
    has_root_mtime = _mask_dense_runs(mtimes, _Rate(min_file_count, _BULK_WINDOW_SECONDS))
    entries = entries[is_uniform_directory[parent_codes] | has_root_mtime]
    return entries[listing.ctimes[entries] > listing.mtimes[entries] + SECONDS_PER_DAY]


def _mask_dense_runs(sorted_times: FloatColumn, rate: _Rate) -> Mask:
    """Return a mask of the `sorted_times` that belong to a run of `rate.file_count` within `rate.window_seconds`."""
    run_count = max(len(sorted_times) - rate.file_count + 1, 0)
    run_durations = sorted_times[rate.file_count - 1 :] - sorted_times[:run_count]
    run_starts = np.flatnonzero(run_durations <= rate.window_seconds)
    start_counts = np.bincount(run_starts, minlength=len(sorted_times) + 1)
    end_counts = np.bincount(run_starts + rate.file_count, minlength=len(sorted_times) + 1)
    covering_run_counts = np.cumsum(start_counts - end_counts)[:-1]
    return covering_run_counts > 0
