"""Reads many files on all cores, in such a way that a later scan does not count the reads as use."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.filesystem.noatime import open_noatime, prefetch_descriptors
from ebbtide.adapters.process_pool import WorkerPool, split_into_chunks
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.engine.progress import Progress
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.incremental_cache import take_rows

_PREFETCH_BYTES = 4096
_MAX_OPEN_FILES = 128


class ReadResults[T](NamedTuple):
    entries: RowIndices  # those that could be read
    values: list[T]  # one for each of `entries`


class _ChunkResult[T](NamedTuple):
    """The results of one task. Indices refer to the task's files."""

    read_indices: list[int]
    values: list[T]  # one for each of `read_indices`
    new_atime_by_index: dict[int, float]  # of the files that could not be opened with O_NOATIME


class ParallelRead[T]:
    """Calls `read_file` with the descriptor and size of each of `entries`, in that order within a task.

    Worker processes start at once, so the caller can do other work before it calls `wait_for_results`.
    """

    def __init__(
        self,
        scan_context: ScanContext,
        listing: DirectoryListing,
        workers: WorkerPool,
        entries: RowIndices,
        read_file: Callable[[int, int], T],
        files_per_task: int = 2000,
    ) -> None:
        self._scan_context = scan_context
        self._listing = listing
        self._entries = entries
        self._files_per_task = files_per_task
        path_chunks = split_into_chunks(take_rows(listing.paths, entries), files_per_task)
        size_chunks = split_into_chunks(listing.sizes[entries].astype(int).tolist(), files_per_task)
        read_chunk = partial(_read_chunk, read_file, allow_atime_update=scan_context.will_be_stored)
        self._chunk_results = workers.map(read_chunk, list(zip(path_chunks, size_chunks, strict=True)))

    def wait_for_results(self, progress_label: str) -> ReadResults[T]:
        """Return the results for the files that could be read.

        If a read has changed a file's access time, the new time is written to `listing.atimes` and the entry is
        added to `listing.atime_updated_entries`.
        """
        read_entries = [self._entries[:0]]
        values: list[T] = []
        offsets = range(0, len(self._entries), self._files_per_task)
        for offset, chunk_result in zip(offsets, self._chunk_results, strict=True):
            self._scan_context.on_progress(Progress(progress_label, offset, len(self._entries)))
            chunk_entries = self._entries[offset:]
            read_entries.append(chunk_entries[chunk_result.read_indices])
            values += chunk_result.values
            for index, new_atime in chunk_result.new_atime_by_index.items():
                entry = int(chunk_entries[index])
                if entry in self._listing.atime_updated_entries:  # a read that started later may have finished first
                    new_atime = max(new_atime, self._listing.atimes[entry])
                self._listing.atimes[entry] = new_atime
                self._listing.atime_updated_entries.add(entry)
        return ReadResults(np.concatenate(read_entries), values)


def sort_by_inode(listing: DirectoryListing, entries: RowIndices) -> RowIndices:
    """Return `entries` in the order that minimizes seeks on a spinning disk."""
    return entries[np.argsort(listing.inodes[entries])]


def read_files_in_parallel[T](
    scan_context: ScanContext,
    listing: DirectoryListing,
    workers: WorkerPool,
    entries: RowIndices,
    read_file: Callable[[int, int], T],
    progress_label: str,
) -> dict[int, T]:
    """Run a `ParallelRead` to its end, and return the results by entry."""
    parallel_read = ParallelRead(scan_context, listing, workers, sort_by_inode(listing, entries), read_file)
    results = parallel_read.wait_for_results(progress_label)
    return dict(zip(results.entries.tolist(), results.values, strict=True))


def _read_chunk[T](
    read_file: Callable[[int, int], T],
    paths_and_sizes: tuple[Sequence[str], Sequence[int]],
    *,
    allow_atime_update: bool,
) -> _ChunkResult[T]:
    """Call `read_file` for each file that can be opened.

    An updated access time must be stored, or the next scan would count it as use. A scan that is not stored passes
    `allow_atime_update=False`, which skips the files that cannot be opened with O_NOATIME.
    """
    paths, sizes = paths_and_sizes
    result = _ChunkResult[T]([], [], {})
    for start in range(0, len(paths), _MAX_OPEN_FILES):
        open_files = []
        try:
            # `try` costs nothing per file, whereas `suppress` would add a tenth to these loops.
            for index, path in enumerate(paths[start : start + _MAX_OPEN_FILES], start):
                try:
                    open_files.append((index, *open_noatime(path)))
                except OSError:
                    continue
            noatime_descriptors = [descriptor for _, descriptor, is_noatime in open_files if is_noatime]
            prefetch_descriptors(noatime_descriptors, _PREFETCH_BYTES)
            for index, descriptor, is_noatime in open_files:
                try:
                    if is_noatime or allow_atime_update:
                        result.values.append(read_file(descriptor, sizes[index]))
                        result.read_indices.append(index)
                    if not is_noatime:
                        result.new_atime_by_index[index] = os.fstat(descriptor).st_atime
                except OSError:
                    continue
        finally:
            for _, descriptor, _ in open_files:
                os.close(descriptor)
    return result
