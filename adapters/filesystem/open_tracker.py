"""Collects the opens that inotify reports, except those of Ebbtide itself and those that are part of a write."""

import os
import time

from ebbtide.adapters.filesystem import own_reads

CLOCK_TOLERANCE_SECONDS = 0.2  # between the record of an own read and its event
_MAX_EVENT_DELAY_SECONDS = 10


class OpenTracker:
    """Tracks when other programs last opened each file. It is not thread-safe."""

    def __init__(self) -> None:
        self._own_reads_file = own_reads.create_own_reads_file()
        self._open_times: dict[str, float] = {}
        self._write_times: dict[str, float] = {}  # monotonic
        self._batch_start_time = time.monotonic()
        self._earliest_event_time = self._batch_start_time

    def start_batch(self) -> None:
        """Call before each read of the event queue. Every event of this batch is newer than the previous read."""
        now = time.monotonic()
        previous_read_time = self._batch_start_time - CLOCK_TOLERANCE_SECONDS
        self._earliest_event_time = max(previous_read_time, now - _MAX_EVENT_DELAY_SECONDS)
        self._batch_start_time = now

    def add_open(self, directory: str, name: str) -> None:
        """Record an open of a file, unless a write or a read by Ebbtide is recent enough to have caused the event."""
        path = os.path.join(directory, name)
        last_own_read = own_reads.get_last_own_read(self._own_reads_file, name)
        if max(last_own_read, self._write_times.get(path, 0)) < self._earliest_event_time:
            self._open_times[path] = time.time()

    def add_write(self, directory: str, name: str) -> None:
        """Record a write, and discard its open. A scan reports it as an edit or a new file, so it is not a view."""
        path = os.path.join(directory, name)
        self._write_times[path] = self._batch_start_time
        self._open_times.pop(path, None)

    def pop_open_times(self) -> dict[str, float]:
        """Return when each path was last opened, and start a new collection."""
        open_times = self._open_times
        self._open_times = {}
        self._write_times.clear()
        return open_times

    def close(self) -> None:
        self._own_reads_file.close()
