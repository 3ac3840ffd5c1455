"""Saves what a scan has read from disk, so that the plan of one subdirectory need not read the others again."""

import os
import pickle
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ebbtide.adapters.filesystem.tree_measurement import TreeMeasurement
from ebbtide.adapters.sources.folder.scan_state import SCAN_TIMES_KEY
from ebbtide.adapters.sources.folder.walk import STAT_COLUMNS, PendingDirectory, ScannedDirectory
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.space.schema import DIRECTORY_SOURCE
from ebbtide.engine.space.space import Space

type TimedMeasurements = Mapping[str, tuple[float, TreeMeasurement]]  # by path, with the time of each measurement


class CachedScan(NamedTuple):
    full_scan_time: float  # when all directories were last read
    directories: Sequence[ScannedDirectory]
    measurements: TimedMeasurements

    def select_reusable(self, scope_directory: str) -> CachedScan:
        """Return the part outside `scope_directory`, without the directories whose entries have changed.

        A file that was only read or edited in place does not change its directory, so the next full scan detects it.
        """
        directories = [
            directory
            for directory in self.directories
            if not is_within_directory(directory.pending_directory.path, scope_directory) and _is_unchanged(directory)
        ]
        measurements = {
            path: measurement
            for path, measurement in self.measurements.items()
            if not is_within_directory(path, scope_directory)
        }
        return CachedScan(self.full_scan_time, directories, measurements)


def save_cached_scan(path: Path, space: Space, cached_scan: CachedScan) -> None:
    """Write `cached_scan`, which has just updated `space`. A failure, as on a full disk, only costs a full scan."""
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with path.open("wb") as file:
            pickle.dump(_compute_cache_key(space), file)
            pickle.dump(cached_scan, file)


def load_cached_scan(path: Path, space: Space) -> CachedScan | None:
    """Return the scan at `path`, or None if it is missing, incomplete, or not the one that last updated `space`."""
    cached_scan: CachedScan | None = None
    with suppress(OSError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
        if pickle.load(file) == _compute_cache_key(space):
            cached_scan = pickle.load(file)
    return cached_scan


def _compute_cache_key(space: Space) -> tuple[object, ...]:
    """Return a value that changes with the cached types, with each scan, and with each stored file fingerprint."""
    field_names = [
        record.__match_args__ for record in (CachedScan, ScannedDirectory, PendingDirectory, TreeMeasurement)
    ]
    ctime_checksum = zlib.crc32(space.get_numeric_column(internal_fields.CTIME).tobytes())
    return field_names, STAT_COLUMNS, space.plugin_state[DIRECTORY_SOURCE][SCAN_TIMES_KEY], ctime_checksum


def _is_unchanged(directory: ScannedDirectory) -> bool:
    try:
        return directory.has_entry and os.lstat(directory.pending_directory.path).st_ctime == directory.own_ctime
    except OSError:
        return False
