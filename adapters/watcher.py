"""Watches directories with inotify. Watches are not recursive, so a directory that a scan excludes costs nothing."""

import errno
import math
import os
import select
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from inotify_simple import INotify, flags

from ebbtide.adapters.filesystem.open_tracker import CLOCK_TOLERANCE_SECONDS, OpenTracker
from ebbtide.engine.service.watcher import DirectoryChanges

# The masks are plain integers, because each event is tested against them and enum operations are slow.
_OPEN_EVENT = int(flags.OPEN)
_OVERFLOW_EVENT = int(flags.Q_OVERFLOW)
_IS_DIRECTORY_FLAG = int(flags.ISDIR)
_READ_EVENTS = int(flags.OPEN | flags.CLOSE_NOWRITE)
_WRITE_EVENTS = int(flags.CREATE | flags.MODIFY | flags.ATTRIB)
_ENTRY_NAME_EVENTS = int(flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO)
_COMPLETED_CHANGE_EVENTS = int(flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.CLOSE_WRITE | flags.ATTRIB)
_WATCH_INVALIDATED_EVENTS = int(flags.DELETE_SELF | flags.MOVE_SELF | flags.UNMOUNT | flags.IGNORED)
_IMMEDIATE_EVENTS = _COMPLETED_CHANGE_EVENTS | _WATCH_INVALIDATED_EVENTS  # reported without debouncing

_CHANGES_WATCH_MASK = _COMPLETED_CHANGE_EVENTS | int(
    flags.CREATE | flags.DELETE_SELF | flags.MOVE_SELF | flags.ONLYDIR | flags.DONT_FOLLOW
)
_FULL_WATCH_MASK = _CHANGES_WATCH_MASK | _READ_EVENTS | int(flags.MODIFY | flags.EXCL_UNLINK)

# Reads and unfinished writes are reported after a pause of _DEBOUNCE_SECONDS, or at most after _MAX_DEBOUNCE_SECONDS.
_DEBOUNCE_SECONDS = 3
_MAX_DEBOUNCE_SECONDS = 60
_COALESCE_DELAY_SECONDS = 0.003  # lets the kernel merge the events of a file that is being written
_ACCESS_TIME_MARGIN_SECONDS = 1  # an access time is set before its event is read, and from a coarser clock
_FOLLOW_UP_POLL_MILLISECONDS = 1200 * CLOCK_TOLERANCE_SECONDS  # 20% longer than the tolerance

_DEGRADED_REASON_BY_ERRNO: dict[int | None, str] = {
    errno.ENOSPC: "inotify has reached the limit fs.inotify.max_user_watches",
    errno.ENOMEM: "inotify has reached the limit fs.inotify.max_user_watches",
    errno.EMFILE: "inotify has reached the limit fs.inotify.max_user_instances",
    errno.ENOSYS: "watching directories needs Linux",
}


class _EventBatch(NamedTuple):
    """The result of one read of the kernel's event queue."""

    changed_directories: set[str]
    debounced_directories: set[str]
    has_overflowed: bool


class InotifyWatcher:
    """A thread-safe `Watcher`. It calls `on_change`, from any thread, when a directory has changed."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.degraded_reason = ""
        self._on_change = on_change
        self._lock = threading.RLock()
        self._inotify: INotify | None = None
        self._stop_pipe_writer = -1  # closing this descriptor stops the listener thread
        self._open_tracker: OpenTracker | None = None

        self._watch_id_by_directory: dict[str, int] = {}
        # Paths of one inode share a watch. Each path maps to the directory for which its events are reported.
        self._directories_by_watch_id: defaultdict[int, dict[str, str]] = defaultdict(dict)

        self._changed_directories: set[str] | None = set()  # None after a queue overflow: any may have changed
        self._rename_origin_by_cookie: dict[int, str] = {}  # a cookie pairs the two events of a rename
        self._rename_origin_by_path: dict[str, str] = {}

        self._debounced_directories: set[str] = set()
        self._first_debounced_time = 0.0
        self._last_debounced_time = 0.0

    def add_watch(self, directory: str, report_as: str | None = None) -> None:
        """Watch `directory`, without its subdirectories.

        With `report_as`, reads are ignored, and changes are reported as changes of that other directory. If inotify
        is unavailable or at a limit, close the watcher and set `degraded_reason`. Other errors are ignored.
        """
        with self._lock:
            if self.degraded_reason:
                return
            watch_mask = _CHANGES_WATCH_MASK if report_as else _FULL_WATCH_MASK
            try:
                watch_id = self._ensure_started().add_watch(directory, watch_mask)
            except OSError as error:
                if error.errno in _DEGRADED_REASON_BY_ERRNO:
                    # Release every watch: the limits are shared with the desktop's programs, which need them more.
                    self.close()
                    self.degraded_reason = _DEGRADED_REASON_BY_ERRNO[error.errno]
                return
            if self._watch_id_by_directory.get(directory, watch_id) != watch_id:  # the path has a new inode
                self._remove_watch(directory)
            self._watch_id_by_directory[directory] = watch_id
            self._directories_by_watch_id[watch_id][directory] = report_as or directory

    def retain_watches(self, directories: Collection[str]) -> None:
        """Remove every watch except those of `directories`."""
        with self._lock:
            for directory in self._watch_id_by_directory.keys() - directories:
                self._remove_watch(directory)

    def has_changes(self) -> bool:
        """Process the queued events, and return whether `drain_changes` has anything to report."""
        with self._lock:
            self._process_events()
            return self._changed_directories is None or bool(self._changed_directories) or self._is_debounce_over()

    def drain_changes(self) -> DirectoryChanges:
        """Return and clear the changes since the last call. Those that are still being debounced stay pending."""
        with self._lock:
            self._process_events()
            changed_directories = self._changed_directories
            rename_origins = self._rename_origin_by_path
            self._changed_directories = set()
            self._rename_origin_by_path = {}
            self._rename_origin_by_cookie = {}

            open_times = {}
            if self._is_debounce_over():
                if changed_directories is not None:
                    changed_directories |= self._debounced_directories
                self._debounced_directories = set()
                if self._open_tracker:
                    open_times = self._open_tracker.pop_open_times()

            reads_confirmed_until = math.inf
            if self._debounced_directories:
                reads_confirmed_until = self._first_debounced_time - _ACCESS_TIME_MARGIN_SECONDS
            return DirectoryChanges(changed_directories, reads_confirmed_until, rename_origins, open_times)

    def close(self) -> None:
        """Stop the listener thread, which closes the inotify instance and thereby removes every watch."""
        with self._lock:
            if self._inotify:
                os.close(self._stop_pipe_writer)
                self._inotify = None
            if self._open_tracker:
                self._open_tracker.close()
                self._open_tracker = None
            self._watch_id_by_directory.clear()
            self._directories_by_watch_id.clear()

    def _ensure_started(self) -> INotify:
        """Return the inotify instance. On first use, create it and start the listener thread."""
        if sys.platform != "linux":
            raise OSError(errno.ENOSYS, f"inotify is not available on {sys.platform}")
        if not self._inotify:
            self._open_tracker = self._open_tracker or OpenTracker()
            inotify = INotify()
            stop_pipe_reader, self._stop_pipe_writer = os.pipe()
            self._inotify = inotify
            listener = threading.Thread(
                target=self._run_listener, args=(inotify, stop_pipe_reader), name="watcher", daemon=True
            )
            listener.start()
        return self._inotify

    def _run_listener(self, inotify: INotify, stop_pipe_reader: int) -> None:
        """Process events until the stop pipe is closed. The kernel's queue is short, so this runs during scans too."""
        with inotify, open(stop_pipe_reader, "rb"):
            poller = select.poll()
            poller.register(inotify.fileno(), select.POLLIN)
            poller.register(stop_pipe_reader, select.POLLIN)
            timeout_milliseconds = None
            while stop_pipe_reader not in (ready_descriptors := dict(poller.poll(timeout_milliseconds))):
                time.sleep(_COALESCE_DELAY_SECONDS)
                with self._lock:
                    self._process_events()
                # Read the queue once more after activity. If it is empty then, the open tracker can tell that the
                # next event is later than any of Ebbtide's own reads so far.
                timeout_milliseconds = _FOLLOW_UP_POLL_MILLISECONDS if ready_descriptors else None

    def _remove_watch(self, directory: str) -> None:
        """Stop watching `directory`. The kernel's watch is removed once no other path shares it."""
        watch_id = self._watch_id_by_directory.pop(directory)
        del self._directories_by_watch_id[watch_id][directory]
        if self._directories_by_watch_id[watch_id]:
            return
        del self._directories_by_watch_id[watch_id]
        if self._inotify:
            with suppress(OSError):  # the kernel has already removed the watch of a deleted directory
                self._inotify.rm_watch(watch_id)

    def _is_debounce_over(self) -> bool:
        """Return whether there are debounced directories, and they are due to be reported."""
        if not self._debounced_directories:
            return False
        now = time.time()
        is_recently_active = 0 <= now - self._last_debounced_time < _DEBOUNCE_SECONDS  # the clock may be set back
        return not is_recently_active or now - self._first_debounced_time >= _MAX_DEBOUNCE_SECONDS

    def _follow_rename(self, mask: int, cookie: int, path: str) -> None:
        """Record one of the two events of a rename. A chain of renames resolves to its first path."""
        if mask & flags.MOVED_FROM:
            self._rename_origin_by_cookie[cookie] = self._rename_origin_by_path.pop(path, path)
        elif cookie in self._rename_origin_by_cookie:
            self._rename_origin_by_path[path] = self._rename_origin_by_cookie.pop(cookie)

    def _process_events(self) -> None:
        """Add the queued events to the pending changes, and call `on_change` if any is to be reported at once."""
        if not self._inotify or not self._open_tracker:
            return
        batch = self._read_events(self._inotify, self._open_tracker)
        if batch.debounced_directories:
            self._last_debounced_time = time.time()
            if not self._debounced_directories:
                self._first_debounced_time = self._last_debounced_time
            self._debounced_directories |= batch.debounced_directories
        if batch.has_overflowed:
            self._changed_directories = None
        elif self._changed_directories is not None:
            self._changed_directories |= batch.changed_directories
        if batch.changed_directories or batch.has_overflowed:
            self._on_change()

    def _read_events(self, inotify: INotify, open_tracker: OpenTracker) -> _EventBatch:
        """Empty the kernel's queue, record renames and opens, and return the directories that the events concern.

        File events are classified inline, because a backup or a scan produces several events per file.
        """
        changed_directories = set[str]()
        debounced_directories = set[str]()
        has_overflowed = False
        open_tracker.start_batch()
        for watch_id, mask, cookie, name in inotify.read(timeout=0):
            if mask & _OVERFLOW_EVENT:
                has_overflowed = True
            for directory, reported_directory in self._directories_by_watch_id.get(watch_id, {}).items():
                if directory != reported_directory:
                    changed_directories.add(reported_directory)
                    continue
                if name.startswith("."):
                    # A hidden entry is not a document, but it may mark its directory as synced or as a work tree.
                    if mask & _ENTRY_NAME_EVENTS:
                        debounced_directories.add(directory)
                    continue
                if cookie:
                    self._follow_rename(mask, cookie, os.path.join(directory, name))
                if mask & _IS_DIRECTORY_FLAG:
                    changed_directories.update(_list_affected_directories(mask, directory, name))
                    continue
                if mask & _OPEN_EVENT:
                    open_tracker.add_open(directory, name)
                elif mask & _WRITE_EVENTS:
                    open_tracker.add_write(directory, name)
                if mask & _IMMEDIATE_EVENTS:
                    changed_directories.add(directory)
                else:
                    debounced_directories.add(directory)
        return _EventBatch(changed_directories, debounced_directories, has_overflowed)


def _list_affected_directories(mask: int, directory: str, name: str) -> list[str]:
    """Return the directories changed by an event on the subdirectory `name`, or on `directory` if `name` is empty."""
    if mask & _READ_EVENTS:
        return []
    if not name:
        return [directory]
    return [directory, os.path.join(directory, name)]
