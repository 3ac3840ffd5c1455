"""Formats the warnings about paths that a scan could not read or has skipped."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.walk import ScanObservation
from ebbtide.engine.formatting import format_count, format_list, format_timestamp
from ebbtide.engine.space.schema import SECONDS_PER_DAY

_MAX_PATHS_PER_WARNING = 10


def iter_scan_notices(listing: DirectoryListing, now: float) -> Iterator[str]:
    """Yield the notices about vanished, future-dated and skipped paths, and about broken symlinks."""
    future_threshold = now + SECONDS_PER_DAY
    has_future_mtime = ~listing.directory_mask & (listing.mtimes > future_threshold)
    # No program can set a ctime, so one in the future shows that the clock is wrong and not the file.
    if future_ctime_count := np.count_nonzero(listing.ctimes[has_future_mtime] > future_threshold):
        yield (
            f"The system clock seems to be behind: {format_count(int(future_ctime_count), 'file')} "
            f"changed later than {format_timestamp(now)}."
        )
        has_future_mtime &= listing.ctimes <= future_threshold
    future_paths = [listing.paths[entry] for entry in np.flatnonzero(has_future_mtime)]
    broken_symlinks = [
        link
        for link, target in listing.observations[ScanObservation.SYMLINK].items()
        if not os.path.exists(link) or link.startswith(target + "/")
    ]
    for heading, paths in (
        ("Vanished during the scan", list(listing.observations[ScanObservation.VANISHED])),
        ("Modification time in the future, so the time of the first scan is used", future_paths),
        ("Broken or circular symlinks", broken_symlinks),
    ):
        if paths:
            yield f"{heading}: {_format_paths(paths)}"
    if skipped_counts := _format_skipped_counts(listing):
        yield f"Not scanned: {skipped_counts}."


def iter_unreadable_warnings(listing: DirectoryListing) -> Iterator[str]:
    """Yield one warning if any path below a root is unreadable. An unreadable root is reported as offline instead."""
    paths_with_causes = [
        f"{path} ({cause})"
        for path, cause in listing.unreadable_causes.items()
        if path not in listing.entry_slices_by_root
    ]
    if paths_with_causes:
        yield f"Unreadable, so its records are kept and nearby files are not moved: {_format_paths(paths_with_causes)}"


def _format_skipped_counts(listing: DirectoryListing) -> str:
    """Return a text such as "2 symlinks, 1 hidden file or directory", or "" if nothing was skipped."""
    observations = listing.observations
    count_by_noun = Counter(observations[ScanObservation.SKIPPED].values())
    count_by_noun["excluded file or directory"] = len(observations[ScanObservation.EXCLUDED])
    count_by_noun["symlink"] = len(observations[ScanObservation.SYMLINK])
    return ", ".join(format_count(count, noun, _pluralize_noun(noun)) for noun, count in count_by_noun.items() if count)


def _format_paths(paths: Sequence[str]) -> str:
    return format_list(paths[:_MAX_PATHS_PER_WARNING], len(paths))


def _pluralize_noun(noun: str) -> str:
    plural = noun.replace("file or", "files or").replace("pipe, socket", "pipes, sockets") + "s"
    return plural.replace("directorys", "directories")
