"""Provides the fixture that records JSON output and storage during a scenario."""

from collections import defaultdict

import pytest
from interfaces.snapshots import assert_snapshot
from interfaces.storage import StorageRecorder
from interfaces.structure import describe_groups


class Recorder:
    """Runs commands with `--json`, and records their output and what they store."""

    def __init__(self, cli, home_directory):
        self._cli = cli
        self._rows_by_command = defaultdict(list)
        self.storage = StorageRecorder(home_directory)

    def run_command(self, command, *arguments, expect=0):
        """Run `command` with `arguments` and return its rows. Each distinct `command` gets its own snapshot entry."""
        rows = self._cli(*command.split(), *arguments, "--json", expect=expect).records
        self.add_rows(command, rows)
        return rows

    def add_rows(self, command, rows):
        """Record `rows` as output of `command`, along with the current storage."""
        self._rows_by_command[command] += rows
        self.storage.capture_state()

    def assert_snapshots(self, scenario_name):
        """Compare the recorded output and storage with the snapshots of `scenario_name`."""
        assert_snapshot(f"output/{scenario_name}", describe_groups(self._rows_by_command))
        assert_snapshot(f"storage/{scenario_name}", self.storage.to_dict())


@pytest.fixture(autouse=True)
def store(monkeypatch):
    """Use SQLite regardless of `--store`, because the storage snapshots are read from its files."""
    monkeypatch.delenv("EBBTIDE_STORE", raising=False)


@pytest.fixture
def recorder(cli, home_directory, monkeypatch):
    """Return a `Recorder` whose commands run in the scratch home directory."""
    monkeypatch.chdir(home_directory)
    return Recorder(cli, home_directory)
