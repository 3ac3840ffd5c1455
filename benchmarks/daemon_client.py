"""Starts the daemon for a benchmark, and sends requests to it."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.parse import quote

from timing import EBBTIDE_EXECUTABLE, build_environment

_HOST = "127.0.0.1"
_POLL_INTERVAL_SECONDS = 0.05
_STREAM_TIMEOUT_SECONDS = 60
_EVENT_DATA_PREFIX = b"data:"  # of a server-sent event

# Indices into the fields of /proc/PID/stat that follow the command name.
_USER_TICKS_INDEX = 11
_SYSTEM_TICKS_INDEX = 12
_RESIDENT_PAGES_INDEX = 21


class ProcessUsage(NamedTuple):
    cpu_seconds: float
    resident_megabytes: float


class DaemonClient:
    """An API client that uses the standard library and one connection, so that it adds little to a measurement."""

    def __init__(self, state_directory: Path, pid: int) -> None:
        self._pid = pid
        self._port = int((state_directory / "address").read_text().rpartition(":")[2])
        self.base_url = f"http://{_HOST}:{self._port}"
        self.token = (state_directory / "token").read_text()
        self._headers = {"Authorization": f"Bearer {self.token}"}
        self._connection = HTTPConnection(_HOST, self._port)

    def send_request(self, path: str, body: bytes | None = None, *, retry_if_unavailable: bool = False):
        """POST `body` to `path`, or GET `path` if there is no body, and return the decoded JSON response."""
        while True:
            self._connection.request("POST" if body else "GET", path, body, self._headers)
            response = self._connection.getresponse()
            content = response.read()
            if retry_if_unavailable and response.status == HTTPStatus.SERVICE_UNAVAILABLE:
                continue
            assert response.status == HTTPStatus.OK, content
            return json.loads(content)

    def post_view_event(self, document_id: str) -> None:
        event = {"time": time.time(), "resource": document_id, "action": "view"}
        self.send_request("/api/events", json.dumps([event]).encode())

    def get_labels(self, document_id: str) -> list[dict]:
        """Look up `document_id`. The daemon first processes all earlier changes."""
        return self.send_request(f"/api/documents?id={quote(document_id)}")

    def open_label_stream(self) -> Iterator[dict]:
        """Subscribe to label changes on a new connection, and return an iterator over them."""
        connection = HTTPConnection(_HOST, self._port, timeout=_STREAM_TIMEOUT_SECONDS)
        connection.request("GET", "/api/labels/stream?after=now", headers=self._headers)
        response = connection.getresponse()
        return (
            json.loads(line.removeprefix(_EVENT_DATA_PREFIX))
            for line in response
            if line.startswith(_EVENT_DATA_PREFIX)
        )

    def reset_connection(self) -> None:
        """Close the connection, which the daemon drops when it is idle. The next request opens a new one."""
        self._connection.close()

    def read_process_usage(self) -> ProcessUsage:
        """Return the daemon's total CPU time and current memory."""
        fields = Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()
        cpu_ticks = int(fields[_USER_TICKS_INDEX]) + int(fields[_SYSTEM_TICKS_INDEX])
        resident_bytes = int(fields[_RESIDENT_PAGES_INDEX]) * os.sysconf("SC_PAGE_SIZE")
        return ProcessUsage(cpu_seconds=cpu_ticks / os.sysconf("SC_CLK_TCK"), resident_megabytes=resident_bytes / 1e6)


@contextmanager
def run_daemon(scratch_directory: Path) -> Iterator[DaemonClient]:
    """Start `ebbtide serve`, yield a client when its start-up jobs have run, and terminate it afterwards."""
    log_path = scratch_directory / "daemon.log"  # a pipe would block the daemon when it is full
    command = [EBBTIDE_EXECUTABLE, "serve", "--port=0"]
    with (
        open(log_path, "wb") as log_file,
        subprocess.Popen(command, env=build_environment(scratch_directory), stderr=log_file) as process,
    ):
        try:
            while b"listening" not in log_path.read_bytes():
                assert process.poll() is None, "`ebbtide serve` exited before it started listening"
                time.sleep(_POLL_INTERVAL_SECONDS)
            client = DaemonClient(scratch_directory / "state", process.pid)
            for job_name in ("assess", "analyse"):
                client.send_request("/api/runs", json.dumps({"job": job_name}).encode(), retry_if_unavailable=True)
            yield client
        finally:
            process.terminate()


def measure_median_seconds[T](
    function: Callable[[T], object], arguments: Iterable[T], *, pause_seconds: float = 0
) -> float:
    """Call `function` with each of `arguments`, and return the median time. The pause before a call is not counted."""
    durations = []
    for argument in arguments:
        time.sleep(pause_seconds)
        start_time = time.perf_counter()
        function(argument)
        durations.append(time.perf_counter() - start_time)
    return median(durations)
