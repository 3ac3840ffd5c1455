"""Defines the watcher interface, and the state with which a source reads only what has changed."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol


@dataclass(frozen=True)
class DirectoryChanges:
    """The changes that a watcher has observed since it was last drained.

    Attributes:
        directories: The directories in which something has changed, or None if any may have.
        reads_confirmed_until: Reads after this time may yet prove to be those of a backup, and will be reported again.
        rename_origins: The previous path of each renamed path.
        open_times: The time at which another program last opened each path.
    """

    directories: Collection[str] | None = None
    reads_confirmed_until: float = math.inf
    rename_origins: Mapping[str, str] = field(default_factory=dict)
    open_times: Mapping[str, float] = field(default_factory=dict)


class Watcher(Protocol):
    """Reports the directories in which something has changed. Its constructor takes a callback for such changes."""

    degraded_reason: str  # why the watcher misses changes, or "" if it misses none

    def add_watch(self, directory: str, report_as: str | None = None) -> None:
        """Watch `directory`, without its subdirectories. With `report_as`, report its writes for that directory."""

    def retain_watches(self, directories: Collection[str]) -> None:
        """Remove every watch except those of `directories`."""

    def has_changes(self) -> bool:
        """Return whether `drain_changes` has anything to report."""

    def drain_changes(self) -> DirectoryChanges:
        """Return and clear the changes since the last call."""

    def close(self) -> None: ...


@dataclass
class WatchState:
    """The state that persists between the scans of a watched source.

    A source that stores nothing in `source_cache` cannot scan incrementally, and is read only in full scans.
    """

    watcher: Watcher
    changes: DirectoryChanges = field(default_factory=DirectoryChanges)
    source_cache: dict[str, Any] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    failures_by_path: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # these block no step, but are shown to the user

    @property
    def is_scan_due(self) -> bool:
        if self.changes.directories is None:
            return True
        return bool(self.changes.directories) and bool(self.source_cache or self.failures)

    def collect_changes(self, extra_directories: set[str] | None) -> None:
        """Drain the watcher into `changes`, and add `extra_directories`. None prepares a full scan."""
        observed_changes = self.watcher.drain_changes()
        if extra_directories is None or observed_changes.directories is None:
            self.changes = replace(observed_changes, directories=None)
            self.source_cache.clear()
        else:
            self.changes = replace(observed_changes, directories={*observed_changes.directories, *extra_directories})
