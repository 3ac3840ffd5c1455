"""Tests for moving and backing up the store, and for behaviour that is specific to PostgreSQL."""

import stat
import subprocess
import sys

import pytest

from ebbtide.engine.database_errors import SpaceLockedError
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.admin import store_maintenance
from ebbtide.engine.service.admin.backup_staging import create_staging_directory
from ebbtide.engine.service.runtime.app_context import AppContext

KILL_AT_SYNC_SCRIPT = """
import os, signal, sys
from ebbtide.adapters.cli.main import main
os.sync = lambda: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""

REPORT_COMMANDS = (
    ["history"],
    ["hold", "list"],
    ["label"],
    ["audit"],
    ["status"],
    ["users", "list"],
    ["rules", "list"],
)


@pytest.fixture
def populated_store(organisation, cli, document_tree):
    """Give the space `sales` a plan, a run, a user, a label and a hold."""
    document_tree.create_file("sales/caf\udce9.txt", age_days=500, size=3_000_000_000)
    document_tree.create_file("sales/kept.txt")
    cli("plan", "--all")
    cli("apply", "--yes", "--up-to", "100%", "--space", "sales")
    organisation.add_user("vic", "viewer")
    cli("label", document_tree / "sales/kept.txt", "gold")
    cli("hold", "add", document_tree / "sales/kept.txt")


def dump_store_contents(cli):
    """Return the JSON lines of `REPORT_COMMANDS`, without the differences that a move or a backup must cause."""
    output = "".join(cli(*command, "--json", "--space", "sales").stdout for command in REPORT_COMMANDS)
    lines = output.replace("/copy/", "/state/").splitlines()
    return [line for line in lines if '"action":"move"' not in line]


@pytest.mark.stores("sqlite")
def test_move_to_postgres_and_back_loses_nothing(populated_store, cli, postgres_url, document_tree, home_directory):
    sqlite_directory = home_directory / "state/spaces"
    expected_contents = dump_store_contents(cli)
    cli("store", "move", postgres_url)
    assert dump_store_contents(cli) == expected_contents
    assert not sqlite_directory.exists()
    assert len(cli("find", "kept", "--json", "--space", "sales").records) == 1

    cli("hold", "add", "--when", "false", "--space", "sales")
    cli("undo", "--space", "sales")
    expected_contents = dump_store_contents(cli)
    cli("store", "move", "sqlite")
    assert dump_store_contents(cli) == expected_contents
    assert len(list(document_tree.root.glob("sales/*"))) == 3

    # After another plan, the data that remains in PostgreSQL is out of date.
    cli("plan", "--all")
    assert "contains other data" in cli("store", "move", postgres_url, expect=1).stderr
    assert cli("store", "--json").records[0]["store"] == str(sqlite_directory)


@pytest.mark.stores("sqlite")
def test_rejected_move_leaves_config_unchanged(organisation, cli, daemon, postgres_url, home_directory):
    config_path = home_directory / "state/ebbtide.yaml"
    expected_config = config_path.read_text()

    missing_database_url = postgres_url.replace("@", ":hunter2@") + "x"
    error_output = cli("store", "move", missing_database_url, expect=1).stderr
    assert "does not exist" in error_output
    assert "hunter2" not in error_output

    assert "postgresql://" in cli("store", "move", "mysql://x", expect=2).stderr

    daemon.start()
    assert "stop the daemon" in cli("store", "move", postgres_url, expect=1).stderr
    assert config_path.read_text() == expected_config


@pytest.mark.stores
def test_backup_is_a_usable_state_directory(populated_store, cli, home_directory, monkeypatch):
    backup_directory = home_directory / "copy"
    expected_contents = dump_store_contents(cli)
    cli("store", "backup", backup_directory)
    cli("store", "backup", backup_directory, expect=2)  # an existing backup is not overwritten
    assert not backup_directory.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)

    monkeypatch.setenv("EBBTIDE_HOME", str(backup_directory))
    monkeypatch.delenv("EBBTIDE_STORE", raising=False)
    assert dump_store_contents(cli) == expected_contents


@pytest.mark.stores("sqlite")
def test_move_locks_the_shared_database_last(organisation, cli, postgres_url, home_directory):
    cli("plan", "--all")
    shared_lock_states = []

    def record_lock_state(_message):
        shared_lock_states.append(AppContext().get_shared_database().is_run_locked())

    with AppContext().lock_space("sales"), pytest.raises(SpaceLockedError):
        store_maintenance.move_store(AppContext(on_progress=record_lock_state, lock_timeout_seconds=0), postgres_url)
    assert shared_lock_states == [False]


def test_backup_removes_only_abandoned_staging_directories(cli, document_tree, home_directory):
    document_tree.create_plan()
    backups_directory = home_directory / "backups"
    (backups_directory / ".monday-notes").mkdir(parents=True)
    with create_staging_directory(backups_directory / "running") as active_directory:
        subprocess.run(
            [sys.executable, "-c", KILL_AT_SYNC_SCRIPT, "store", "backup", backups_directory / "monday"], check=False
        )
        assert list(backups_directory.glob(".monday-*/home/spaces/default.db"))
        cli("store", "backup", backups_directory / "tuesday")
        assert {path.name for path in backups_directory.iterdir()} == {
            ".monday-notes",
            active_directory.name,
            "tuesday",
        }


@pytest.mark.stores("postgres")
def test_write_is_rejected_after_run_lock_is_lost(postgres, store):
    with AppContext().lock_space("default") as database:
        assert AppContext().open_database("default").is_run_locked()
        advisory_locks = "pg_locks WHERE locktype = 'advisory'"
        postgres.execute_sql(f"SELECT pg_terminate_backend(pid, 5000) FROM {advisory_locks}", store)
        for _ in range(2):  # a retry must not succeed on a new connection either
            with pytest.raises(OperationRejectedError), database.write_transaction():
                pass
    assert not database.is_run_locked()


@pytest.mark.stores("postgres")
def test_long_space_names_with_same_prefix_stay_distinct(cli, store):
    common_prefix = "é" * 63  # exceeds PostgreSQL's limit of 63 bytes for an identifier
    for space_name in (common_prefix + "a", common_prefix + "b"):
        cli("spaces", "add", space_name)
        cli("plan", "--space", space_name)
    assert len(cli("store", "--json").records[0]["spaces"]) == 2


@pytest.mark.stores("postgres")
def test_purge_erases_name_from_postgres_data_files(cli, document_tree, postgres, store):
    path = document_tree.create_file("zebra.txt", age_days=900)
    document_tree.create_file("other.txt")
    document_tree.create_plan()
    document_tree.apply_plan()
    cli("find", "zebra")

    def list_data_files_containing_name():
        postgres.execute_sql("CHECKPOINT")
        directory = "(SELECT 'base/' || oid FROM pg_database WHERE datname = current_database())"
        condition = f"position('zebra' IN pg_read_binary_file({directory} || '/' || name, 0, 1e8::int, true)) > 0"
        return postgres.execute_sql(f"SELECT name FROM pg_ls_dir({directory}) AS name WHERE {condition}", store)

    assert list_data_files_containing_name()
    cli("purge", path, "--yes")
    assert not list_data_files_containing_name()


def test_audit_log_omits_sources_of_other_spaces(cli, document_tree):
    cli("spaces", "add", "other")
    cli("sources", "add", "folder", document_tree.root)
    assert str(document_tree.root) in cli("audit").stdout
    assert str(document_tree.root) not in cli("audit", "--space", "other").stdout
