"""Watches the sources of a space and rescans as little of them as possible."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from ebbtide.engine.service.daemon.config_reloader import FileChangeDetector
from ebbtide.engine.service.enriching import load_enrichers
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.ingest.scan import scan_sources
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.sources import Source
from ebbtide.engine.service.watcher import DirectoryChanges, Watcher, WatchState
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.disk_inventory import InventoryLoader
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.space.space import Space

# Directories that cannot be watched are scanned periodically. The interval is a multiple of the scan's duration,
# which keeps scanning below one percent of the time.
_MIN_SCAN_INTERVAL_SECONDS = 3
_SCAN_INTERVAL_FACTOR = 150

_MIN_POLL_INTERVAL_SECONDS = 60  # limits rereads of a log that is appended to continuously
_CTIME_TOLERANCE_SECONDS = 1  # file times come from a coarser clock than `time.time`


class SourceMonitor:
    """Monitors the sources of one configuration. It is replaced when that changes, or a source appears or vanishes."""

    def __init__(self, app_context: AppContext, space_name: str, create_watcher: Callable[[], Watcher]) -> None:
        self.app_context = app_context
        self._space_name = space_name
        self._create_watcher = create_watcher
        self._root_directories = app_context.get_space_sources(space_name).list_scanned_directories()

        state_directory = app_context.state_directory
        unresolved_root_paths = [
            state_directory.path / os.path.expanduser(source_config.path)
            for source_config in app_context.get_space_config(space_name).sources
            if state_directory.resolve_path(source_config.path) in self._root_directories
        ]
        self.layout_change_detector = FileChangeDetector(
            state_directory.get_override_path("folders"),
            state_directory.get_override_path("content"),
            *unresolved_root_paths,
        )
        self.load_inventory: InventoryLoader | None = None
        self.source_failures: list[str] = []
        self.failures_by_path: dict[str, str] = {}
        self._enricher_change_detector = FileChangeDetector()
        self._watch_states: dict[str, WatchState] = {}  # by source kind
        self._last_full_scan_time = 0.0
        self._next_fallback_scan_time = 0.0

    # The two properties copy the watch states, because they are read without the cache's lock.
    @property
    def _degraded_reasons(self) -> list[str]:
        watchers = [watch_state.watcher for watch_state in list(self._watch_states.values())]
        return [watcher.degraded_reason for watcher in watchers if watcher.degraded_reason]

    @property
    def problems(self) -> list[str]:
        """A new list of the watchers' problems and the sources' warnings."""
        warnings = [warning for watch_state in list(self._watch_states.values()) for warning in watch_state.warnings]
        watcher_problems = [f"{reason}, so changes are detected only by scans" for reason in self._degraded_reasons]
        return watcher_problems + warnings

    def has_changes(self) -> bool:
        """Return whether a watcher has observed a change, or an enricher has new results."""
        return (
            any(watch_state.watcher.has_changes() for watch_state in self._watch_states.values())
            or self._enricher_change_detector.has_changes()
        )

    def is_scan_due(self) -> bool:
        """Return whether a watcher is degraded, and the periodic full scan that replaces it is due."""
        return bool(self._degraded_reasons) and time.time() >= self._next_fallback_scan_time

    def find_stale_directories(self, facts: Facts, ids: Sequence[str]) -> set[str]:
        """Return the directories of the files `ids` that differ from `facts`, whatever the watchers have reported."""
        file_system = get_file_system()
        rows = facts.space.ids.find_codes(ids).tolist()
        stale_directories = set()
        for path, row in zip(ids, rows, strict=True):
            if not any(is_within_directory(path, root) for root in self._root_directories):
                continue
            ctime = None
            with suppress(OSError, ValueError):
                ctime = file_system.read_fingerprint(path).ctime
            if self._is_file_stale(facts, row, ctime):
                stale_directories.add(os.path.dirname(path))
        return stale_directories

    def _is_file_stale(self, facts: Facts, row: int, ctime: float | None) -> bool:
        """Return whether a file's `ctime`, which is None if it is missing, contradicts `row`, which is -1 if new."""
        if row >= 0 and facts.space.get_text_column(internal_fields.BYTE_RANGE)[row]:
            return False  # the document is embedded in another file
        if row >= 0 and facts.present_document_mask[row] and facts.on_disk_mask[row]:
            if ctime == facts.get_numeric_column(internal_fields.CTIME)[row]:
                return False
            return bool(ctime) or not self.source_failures  # a failed source explains a missing file
        if not ctime:
            return False
        # An older file was already seen, and excluded, by the last full scan.
        return ctime > self._last_full_scan_time - _CTIME_TOLERANCE_SECONDS

    def sync_sources(self, space: Space, extra_directories: set[str] | None, will_be_stored: bool) -> bool:
        """Scan the directories that the watchers report into `space`, and return whether it needs a reassessment.

        Any program that opens a file causes a scan of its directory, and most such scans find nothing new.

        Args:
            extra_directories: Further directories to scan. None means a full scan.
        """
        start_time = time.time()
        is_full_scan = extra_directories is None
        previous_failures = self.source_failures
        has_space_changed = space.create_change_detector()
        for watch_state in self._watch_states.values():
            watch_state.collect_changes(extra_directories)
        if not is_full_scan and not self._needs_incremental_scan():
            return False

        marker_paths = [enricher.get_change_marker_path(self.app_context) for enricher in load_enrichers().values()]
        self._enricher_change_detector = FileChangeDetector(*marker_paths)
        scan_result = scan_sources(
            self.app_context,
            self._space_name,
            space,
            start_time,
            will_be_stored=will_be_stored,
            get_watch_state=self._get_or_create_watch_state,
        )
        self.load_inventory = scan_result.load_inventory or self.load_inventory
        self.source_failures = scan_result.failures
        self.failures_by_path = scan_result.failures_by_path
        if is_full_scan:
            self._record_full_scan(start_time)
            return True
        return has_space_changed() or self.source_failures != previous_failures

    def close(self) -> None:
        while self._watch_states:
            _, watch_state = self._watch_states.popitem()
            watch_state.watcher.close()

    def _needs_incremental_scan(self) -> bool:
        return (
            any(watch_state.is_scan_due for watch_state in self._watch_states.values())
            or self._enricher_change_detector.has_changes()
        )

    def _record_full_scan(self, start_time: float) -> None:
        """Record a full scan that has just ended, and schedule the next fallback scan."""
        end_time = time.time()
        interval_seconds = max(_MIN_SCAN_INTERVAL_SECONDS, _SCAN_INTERVAL_FACTOR * (end_time - start_time))
        self._last_full_scan_time = start_time
        self._next_fallback_scan_time = end_time + interval_seconds

    def _get_or_create_watch_state(self, source: Source) -> WatchState:
        if source.kind not in self._watch_states:
            watcher = self._create_watcher() if source.uses_watcher else _PollingWatcher(source.paths)
            self._watch_states[source.kind] = WatchState(watcher)
        return self._watch_states[source.kind]


class _PollingWatcher:
    """The `Watcher` of a source that watches no directories. It detects changes of sources that are single files."""

    degraded_reason = ""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._change_detector = FileChangeDetector(*paths)
        self._next_poll_time = 0.0

    def has_changes(self) -> bool:
        return time.time() >= self._next_poll_time and self._change_detector.has_changes()

    def drain_changes(self) -> DirectoryChanges:
        if not self.has_changes():
            return DirectoryChanges(directories=())
        self._change_detector = FileChangeDetector(*self._paths)
        self._next_poll_time = time.time() + _MIN_POLL_INTERVAL_SECONDS
        return DirectoryChanges(directories=None)

    def add_watch(self, directory: str, report_as: str | None = None) -> None: ...

    def retain_watches(self, directories: Collection[str]) -> None: ...

    def close(self) -> None: ...
