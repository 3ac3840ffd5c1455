"""Tests photo analysis on a cluster of worker processes."""

import signal
import threading
from pathlib import Path

from support.daemon_process import wait_until
from support.filesystem import write_state_file


def kill_during_analysis(worker):
    """Kill `worker` once it has loaded OpenCV, which shows that it has received a photo."""
    memory_map_path = Path(f"/proc/{worker.pid}/maps")
    wait_until(lambda: "cv2" in memory_map_path.read_text(), 60)
    worker.kill()


def test_cluster_matches_local_analysis_after_worker_crash(library, cluster, home_directory):
    library.create_photos(16)
    expected_records = library.run_select()
    (home_directory / "state/photos.db").unlink()
    write_state_file("ebbtide.yaml", f"cluster: {cluster.address}\n")
    worker = cluster.workers[0]
    kill_thread = threading.Thread(target=kill_during_analysis, args=(worker,))

    kill_thread.start()
    assert library.run_select() == expected_records
    kill_thread.join()
    assert worker.wait(timeout=5) == -signal.SIGKILL
