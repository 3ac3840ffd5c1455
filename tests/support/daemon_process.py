"""Provides fixtures that run the daemon as a subprocess, or a `SpaceCache` in the test's own process."""

import copy
import json
import os
import subprocess
import time
from functools import partial

import httpx
import pytest

from ebbtide.adapters.watcher import InotifyWatcher
from ebbtide.engine.service.daemon.config_reloader import ConfigReloader
from ebbtide.engine.service.daemon.space_cache import SpaceCache
from ebbtide.engine.service.runtime.app_context import AppContext
from support.filesystem import EBBTIDE_COMMAND, SECONDS_PER_DAY

TIMEOUT_SECONDS = 60  # only ends a test that hangs, so it must be long enough for a loaded machine
_POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition, timeout_seconds=TIMEOUT_SECONDS):
    """Call `condition` until its result is truthy, and return that result. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition was still false after {timeout_seconds} seconds"
        time.sleep(_POLL_INTERVAL_SECONDS)
    return result


def install_recording_program(program_path, output_path):
    """Write an executable at `program_path` that appends its arguments to `output_path`, one line per call."""
    program_path.parent.mkdir(exist_ok=True)
    program_path.write_text(f'#!/bin/sh\necho "$@" >> {output_path}\n')
    program_path.chmod(0o755)


def _build_auth_headers(token):
    return {"Authorization": f"Bearer {token}"}


def _parse_response(response, expected_status):
    assert response.status_code == expected_status, response.text
    return response.json()


class _TokenClient:
    """Sends requests through an existing HTTP client, but with another bearer token."""

    def __init__(self, client, token):
        self.get = partial(client.get, headers=_build_auth_headers(token))
        self.post = partial(client.post, headers=_build_auth_headers(token))


class DaemonProcess:
    """An `ebbtide serve` subprocess and a client for its REST API.

    As a context manager, it kills the process on exit and asserts that the log contains no traceback.

    Attributes:
        process: The `Popen` object. Like the other attributes, it is None until `start` is called.
        url: The base URL, which has a new port after each start.
        token: The bearer token of the requests.
        http: An HTTP client that uses `url` and `token`.
    """

    def __init__(self, home_directory, log_name="log"):
        self.process = None
        self.url = None
        self.token = None
        self.http = None
        self._home_directory = home_directory
        self._log_path = home_directory / log_name
        self._notifications_path = home_directory / "notifications"
        install_recording_program(home_directory / "bin/notify-send", self._notifications_path)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.process:
            return
        try:
            # The log is checked first, because Python's helper processes write warnings to it after a kill.
            assert [entry["traceback"] for entry in self.read_log() if "traceback" in entry] == []
        finally:
            self.stop(kill=True)

    def start(self, *command_prefix):
        """Start the process on a free port, wait until it has logged its URL, and return `self`."""
        self._log_path.touch()
        previous_entry_count = len(self.read_log())
        environment = os.environ | {"PATH": f"{self._home_directory}/bin:{os.environ['PATH']}"}
        del environment["PYTEST_CURRENT_TEST"]  # NiceGUI changes its behaviour if this is set
        command = [*command_prefix, *EBBTIDE_COMMAND, "serve", "--port", "0"]
        with open(self._log_path, "ab") as log_file:
            self.process = subprocess.Popen(command, stderr=log_file, env=environment, cwd=self._home_directory)

        def find_logged_url():
            new_entries = self.read_log()[previous_entry_count:]
            return next((entry["url"] for entry in new_entries if "url" in entry), None)

        self.url = wait_until(find_logged_url)
        self.token = (self._home_directory / "state/token").read_text()
        self.http = httpx.Client(
            base_url=self.url, headers=_build_auth_headers(self.token), timeout=TIMEOUT_SECONDS, trust_env=False
        )
        return self

    def stop(self, kill=False):
        """Send SIGTERM, or SIGKILL if `kill` is true, and return the exit status."""
        if kill:
            self.process.kill()
        else:
            self.process.terminate()
        exit_status = self.process.wait(TIMEOUT_SECONDS)
        self.http.close()
        return exit_status

    def copy_with_token(self, token):
        """Return a client of the same running process that authenticates with `token`."""
        client = copy.copy(self)
        client.token = token
        client.http = _TokenClient(self.http, token)
        return client

    def get(self, path, expect=200, **query):
        """Send a GET request to /api/`path`, assert the HTTP status `expect`, and return the parsed body."""
        return _parse_response(self.http.get(f"/api/{path}", params=query), expect)

    def post(self, path, body=None, expect=200, **query):
        """Send `body` as JSON to /api/`path`, assert the HTTP status `expect`, and return the parsed body."""
        return _parse_response(self.http.post(f"/api/{path}", json=body, params=query), expect)

    def get_decision(self, id_):
        """Return the decision record of the document `id_`, or None if no such document is present."""
        decisions = self.get("documents", id=str(id_))
        return decisions[0] if decisions else None

    def get_tickets(self, **query):
        """Return the approval ticket of each pending step, by the base name of its file."""
        return {os.path.basename(step["id"]): step["ticket"] for step in self.get("plan", **query)["steps"]}

    def post_event(self, id_, action="view", age_days=0, **query):
        event = {"time": time.time() - age_days * SECONDS_PER_DAY, "resource": str(id_), "action": action}
        return self.post("events", [event], **query)

    def read_log(self):
        """Return the parsed log entries of all starts, without a last line that is still being written."""
        complete_lines = self._log_path.read_text().split("\n")[:-1]
        return [json.loads(line) for line in complete_lines]

    def list_job_runs(self, job_name):
        """Return the log entry of each finished run of `job_name`."""
        return [entry for entry in self.read_log() if entry.get("job") == job_name]

    def read_notifications(self):
        """Return the text of all desktop notifications so far, one per line."""
        return self._notifications_path.read_text() if self._notifications_path.exists() else ""


@pytest.fixture
def daemon(home_directory):
    """Return a `DaemonProcess` that has not been started."""
    with DaemonProcess(home_directory) as daemon_process:
        yield daemon_process


@pytest.fixture
def start_space_cache():
    """Return a function that loads the default space into a `SpaceCache`.

    Only the watcher's thread runs, so the test determines when the cache is updated.
    """
    space_caches = []

    def create_space_cache(state_directory=None, watcher_factory=InotifyWatcher):
        space_cache = SpaceCache(ConfigReloader(AppContext(state_directory)), "default", watcher_factory)
        space_caches.append(space_cache)
        space_cache.refresh_and_save()
        return space_cache

    yield create_space_cache
    for space_cache in space_caches:
        space_cache.close()
