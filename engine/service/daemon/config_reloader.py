"""Reloads the configuration and rules when their files change, keeping the last good version if an edit fails."""

import os
import stat
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ebbtide.engine.errors import BadInput, EbbtideError, get_first_line
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings
from ebbtide.engine.settings import Settings
from ebbtide.engine.store.database import Database
from ebbtide.engine.store.revisions import load_revisions
from ebbtide.engine.yaml_file import YamlFile

# An editor truncates a file before it writes the new content, so a file is read only once it is this old.
_MIN_STABLE_AGE_SECONDS = 0.1
_MAX_STABILITY_CHECKS = 20
_NANOSECONDS_PER_SECOND = 1e9


class _PathFingerprint(NamedTuple):
    device: int
    inode: int
    mode: int
    # These are None for a directory, so that changes to its entries are ignored.
    size_bytes: int | None = None
    ctime_nanoseconds: int | None = None


def _read_fingerprint(path: str | Path) -> _PathFingerprint | None:
    """Return the fingerprint of `path`, or None if it is missing or inaccessible."""
    try:
        stat_result = os.stat(path)
    except OSError, ValueError:
        return None
    identity = (stat_result.st_dev, stat_result.st_ino, stat_result.st_mode)
    if stat.S_ISDIR(stat_result.st_mode):
        return _PathFingerprint(*identity)
    return _PathFingerprint(*identity, size_bytes=stat_result.st_size, ctime_nanoseconds=stat_result.st_ctime_ns)


def _is_recently_changed(fingerprint: _PathFingerprint | None) -> bool:
    if fingerprint is None or fingerprint.ctime_nanoseconds is None:
        return False
    age_seconds = time.time() - fingerprint.ctime_nanoseconds / _NANOSECONDS_PER_SECOND
    return 0 <= age_seconds < _MIN_STABLE_AGE_SECONDS


def _is_missing_or_empty(path: Path) -> bool:
    fingerprint = _read_fingerprint(path)
    return fingerprint is None or not fingerprint.size_bytes


class FileChangeDetector:
    """Detects that a tracked file has changed, or that a tracked directory was created, removed or replaced."""

    def __init__(self, *paths: str | Path) -> None:
        self._fingerprints_by_path = {str(path): _read_fingerprint(path) for path in paths}

    def track_when_stable(self, path: Path) -> None:
        """Track a file that is about to be read. If it is still being written, wait for up to about a second."""
        for _ in range(_MAX_STABILITY_CHECKS):
            fingerprint = _read_fingerprint(path)
            self._fingerprints_by_path[str(path)] = fingerprint
            if not _is_recently_changed(fingerprint):
                return
            time.sleep(_MIN_STABLE_AGE_SECONDS / 2)

    def has_changes(self) -> bool:
        return any(_read_fingerprint(path) != fingerprint for path, fingerprint in self._fingerprints_by_path.items())


class ConfigReloader:
    """Provides an `AppContext` with the last valid configuration. `error_message` says why a newer one is rejected."""

    def __init__(self, app_context: AppContext) -> None:
        self._app_context = app_context
        self._change_detector = FileChangeDetector()
        self._lock = threading.Lock()
        self.error_message = ""
        self._reload_config()

    def reload_if_changed(self) -> AppContext:
        """Return the current context, which stays the same object for as long as the configuration is equal."""
        with self._lock:
            if self._change_detector.has_changes():
                self._reload_config()
            return self._app_context

    def _reload_config(self) -> None:
        self._change_detector.track_when_stable(self._app_context.state_directory.config_path)
        try:
            self._app_context = self._load_changed_context() or self._app_context
        except BadInput as error:
            self.error_message = get_first_line(error)
        else:
            self.error_message = ""

    def _load_changed_context(self) -> AppContext | None:
        """Return a context with the configuration on disk, or None if that equals the current one.

        Raises:
            BadInput: The configuration is invalid, or the change needs a restart.
        """
        current_config_file = self._app_context.config_file
        reloaded_context = self._app_context.copy_with_reloaded_config()
        config_path = reloaded_context.state_directory.config_path
        has_changed = reloaded_context.config_file.config != current_config_file.config
        if has_changed and _is_missing_or_empty(config_path):
            raise BadInput(f"{config_path} is now missing or empty; if that is intended, restart the daemon")
        if reloaded_context.config_file.store_url != current_config_file.store_url:
            raise BadInput(f"{config_path} specifies a different store; restart the daemon")
        return reloaded_context if has_changed else None


class RulesReloader:
    """Reloads the settings of a space when its rule sets change.

    Attributes:
        latest_settings: The settings in the files, or None if they are invalid. `error_message` then says why.
        last_good_settings: The last settings that worked on the space's data, in this process or an earlier one.
        load_count: The number of times that the files have been loaded.
    """

    def __init__(self, space_name: str, database: Database) -> None:
        self._space_name = space_name
        self._lock = threading.Lock()
        self._app_context: AppContext | None = None
        self.change_detector = FileChangeDetector()
        self.error_message = ""
        self.load_count = 0
        self.latest_settings: Settings | None = None
        self.last_good_settings: Settings | None = None
        with suppress(EbbtideError), database.read_transaction() as connection:
            if revisions := load_revisions(connection, 1):
                self.last_good_settings = revisions[0].snapshot.restore_settings()

    def load_candidate_settings(self, app_context: AppContext) -> list[Settings]:
        """Reload the files if they or `app_context` have changed, and return the settings to try, newest first."""
        with self._lock:
            if app_context is not self._app_context or self.change_detector.has_changes():
                self._reload_settings(app_context)
            candidates = []
            if self.latest_settings:
                candidates.append(self.latest_settings)
            if self.last_good_settings and self.last_good_settings is not self.latest_settings:
                candidates.append(self.last_good_settings)
            return candidates

    def _reload_settings(self, app_context: AppContext) -> None:
        change_detector = FileChangeDetector(app_context.state_directory.get_override_path("names"))

        def track_and_read(path: Path) -> YamlFile:
            change_detector.track_when_stable(path)
            return YamlFile.from_path(path)

        try:
            self.latest_settings = load_space_settings(app_context, self._space_name, PlanOptions(), track_and_read)
            self.error_message = ""
        except BadInput as error:
            self.latest_settings = None
            self.error_message = get_first_line(error)
        self._app_context = app_context
        self.change_detector = change_detector
        self.load_count += 1
