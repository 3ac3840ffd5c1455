"""Determines how much of the last scan the plan of one subdirectory can reuse."""

import numpy as np

from ebbtide.adapters.filesystem.mounts import read_mount_table
from ebbtide.adapters.filesystem.open_files import list_open_paths
from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder.availability import find_offline_locations
from ebbtide.adapters.sources.folder.incremental_lister import IncrementalLister
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.scan_cache import CachedScan, load_cached_scan
from ebbtide.adapters.sources.folder.scan_state import (
    LOCATION_IDS_KEY,
    MOUNT_POINTS_KEY,
    SCAN_TIMES_KEY,
    compute_settings_checksums,
)
from ebbtide.adapters.sources.folder.tree import DirectoryTree
from ebbtide.adapters.sources.folder.walk import DirectoryWalker, ScanObservation
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.paths import is_within_directory, mask_descendants
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, SECONDS_PER_DAY, STATE_PRESENT

_MAX_REUSED_SCAN_AGE_SECONDS = SECONDS_PER_DAY

# What these contain can change without a trace in the listing.
_OPAQUE_OBSERVATIONS = (
    ScanObservation.UNREADABLE,
    ScanObservation.WORK_TREE,
    ScanObservation.MOUNT,
    ScanObservation.SKIPPED,
)


def can_reuse_last_scan(scan_context: ScanContext, lister: IncrementalLister) -> bool:
    """Return whether the scope is only part of a source, and a recent scan is valid for the rest."""
    roots = lister.roots
    state = scan_context.space.plugin_state.get(DIRECTORY_SOURCE)
    if not state or scan_context.scope_directory in roots or set(state[SCAN_TIMES_KEY]) != set(roots):
        return False
    scan_ages = [scan_context.now - (scan_time or 0) for scan_time in state[SCAN_TIMES_KEY].values()]
    if not all(0 <= age_seconds < _MAX_REUSED_SCAN_AGE_SECONDS for age_seconds in scan_ages):
        return False
    checksums = compute_settings_checksums(scan_context, lister.walker)
    if any(state.get(key) != checksum for key, checksum in checksums.items()):
        return False
    offline_locations = find_offline_locations(
        scan_context.space,
        [*roots, *state[MOUNT_POINTS_KEY]],
        stored_ids=state.get(LOCATION_IDS_KEY, {}),
        accepted_directories=[],
    )
    return not offline_locations


def load_reusable_scan(scan_context: ScanContext, directory: str) -> CachedScan | None:
    """Return what the last scan has read outside `directory`, unless no full scan is recent enough."""
    cache_path = scan_context.scan_cache_path
    cached_scan = load_cached_scan(cache_path, scan_context.space) if cache_path else None
    if not cached_scan or scan_context.now - cached_scan.full_scan_time >= _MAX_REUSED_SCAN_AGE_SECONDS:
        return None
    return cached_scan.select_reusable(directory)


def is_directory_unchanged(scan_context: ScanContext, walker: DirectoryWalker, directory: str) -> bool:
    """Walk `directory`, and return whether nothing in it was added, removed, changed, read or opened since its scan."""
    space = scan_context.space
    is_present = space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT)
    rows = np.flatnonzero(mask_descendants(space.ids.values, [directory]) & is_present)
    if not len(rows) or 2 * len(rows) > len(space):  # the check would cost nearly as much as a scan
        return False
    walker.mount_table = read_mount_table()
    workers = WorkerPool(allow_fork=False, job=walker.walk_batch)
    listing = DirectoryListing(DirectoryTree(walker, [directory], workers, scan_context.on_progress))
    row_by_path = dict(zip(space.ids.decode(rows), rows.tolist(), strict=True))
    if row_by_path.keys() != set(listing.paths) or any(listing.observations[kind] for kind in _OPAQUE_OBSERVATIONS):
        return False
    rows = np.array([row_by_path[path] for path in listing.paths])
    has_same_atime = listing.directory_mask | (space.get_numeric_column(internal_fields.ATIME)[rows] == listing.atimes)
    has_same_ctime = space.get_numeric_column(internal_fields.CTIME)[rows] == listing.ctimes
    was_closed = space.get_numeric_column(internal_fields.IS_OPEN)[rows] != 1
    return bool((has_same_atime & has_same_ctime & was_closed).all()) and not list_open_paths(
        include_mapped=False, is_relevant=lambda path: is_within_directory(path, directory)
    )
