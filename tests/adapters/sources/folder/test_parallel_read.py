"""`ParallelRead` records the access times that its own reads cause."""

import os
from types import SimpleNamespace

import numpy as np

from ebbtide.adapters.sources.folder import parallel_read


class EagerWorkers:
    """Runs all tasks when they are submitted, as worker processes do."""

    def map(self, function, tasks):
        return iter([function(task) for task in tasks])


def test_overlapping_reads_record_the_latest_access_time(tmp_path, monkeypatch):
    path = tmp_path / "note.md"
    path.write_text("text")
    # O_NOATIME is unavailable for a file of another owner.
    monkeypatch.setattr(parallel_read, "open_noatime", lambda path: (os.open(path, os.O_RDONLY), False))
    scan_context = SimpleNamespace(will_be_stored=True, on_progress=lambda _: None)
    listing = SimpleNamespace(paths=[str(path)], sizes=np.array([4.0]), atimes=np.zeros(1), atime_updated_entries=set())

    def start_read(access_time):
        def set_access_time(descriptor, _size):
            os.utime(descriptor, (access_time, 0))

        return parallel_read.ParallelRead(scan_context, listing, EagerWorkers(), np.array([0]), set_access_time)

    earlier_read = start_read(access_time=1000)
    later_read = start_read(access_time=2000)
    later_read.wait_for_results("Reading")
    earlier_read.wait_for_results("Reading")

    assert listing.atimes.tolist() == [2000]
