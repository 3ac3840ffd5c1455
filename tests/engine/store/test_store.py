"""Tests the store's schema, incremental writes, file permissions and locking."""

import sqlite3
import subprocess
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine
from support.filesystem import EBBTIDE_COMMAND

from ebbtide.engine.store import tables
from ebbtide.engine.store.database import run_migrations

pytestmark = pytest.mark.stores

GROUP_AND_OTHER_PERMISSIONS = 0o077


@pytest.fixture
def database_path(home_directory):
    return home_directory / "state/spaces/default.db"


def execute_sql(database_path, statement, *parameters):
    with closing(sqlite3.connect(database_path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def list_new_segment_names(database_path, rowid):
    """Return the column name of each segment written after `rowid`. A replaced row gets a new, higher rowid."""
    return [name for (name,) in execute_sql(database_path, "SELECT name FROM segments WHERE rowid > ?", rowid)]


def explain_document(cli, path):
    return cli("explain", path, "--json").records[0]


@pytest.mark.stores("sqlite")
def test_migrations_build_the_declared_schema():
    with create_engine("sqlite://", poolclass=NullPool).begin() as connection:
        run_migrations(connection)
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == tables.SCHEMA_REVISION


@pytest.mark.stores("sqlite")
def test_rescan_writes_only_changed_segments(document_tree, database_path):
    for index in range(5000):
        document_tree.create_file(f"directory{index // 500}/{index}.txt", age_days=index)
    document_tree.create_plan()
    [(last_rowid,)] = execute_sql(database_path, "SELECT max(rowid) FROM segments")
    expected_labels = execute_sql(database_path, "SELECT * FROM labels")

    document_tree.create_plan()
    assert list_new_segment_names(database_path, last_rowid) == []
    assert execute_sql(database_path, "SELECT * FROM labels") == expected_labels

    document_tree.create_file("directory9/4999.txt", content=b"edited")
    document_tree.create_plan()
    column_names = list_new_segment_names(database_path, last_rowid)
    assert "event.time" in column_names
    assert "ids" not in column_names
    assert len(column_names) == len(set(column_names))  # at most one segment of each column


def test_label_change_records_time_and_revision(document_tree, cli, write_rules):
    path = document_tree.create_file("a.txt")
    document_tree.create_plan()
    initial_record = explain_document(cli, path)

    document_tree.create_plan("--strategy", "balanced")
    expected_labelled = {"time": initial_record["time"], "revision": initial_record["revision"]}
    assert explain_document(cli, path)["labelled"] == expected_labelled

    # A plan with `--rules` is hypothetical, so it stores no label.
    gold_rules = write_rules(("true", {"category": "gold"}))
    document_tree.create_plan("--rules", gold_rules)
    assert explain_document(cli, path)["labelled"]["revision"] == initial_record["revision"]

    document_tree.configure_space(rules=[gold_rules])
    document_tree.create_plan()
    updated_record = explain_document(cli, path)
    assert updated_record["labelled"]["revision"] == updated_record["revision"]
    assert updated_record["revision"] != initial_record["revision"]


def test_state_directory_is_accessible_only_to_its_owner(document_tree, home_directory):
    state_directory = home_directory / "state"
    state_directory.mkdir(mode=0o755)
    document_tree.create_plan()
    paths = [state_directory, *state_directory.rglob("*")]
    assert [path for path in paths if path.stat().st_mode & GROUP_AND_OTHER_PERMISSIONS] == []


@pytest.mark.stores("sqlite")
def test_newer_schema_is_rejected(document_tree, database_path, cli):
    document_tree.create_plan()
    execute_sql(database_path, "UPDATE alembic_version SET version_num = '9999'")
    assert "newer Ebbtide" in cli("status", expect=1).stderr


@pytest.mark.stores("sqlite")
def test_corrupt_database_is_rejected_unmodified(document_tree, database_path, cli):
    document_tree.create_plan()
    corrupt_content = "no database" * 100
    database_path.write_text(corrupt_content)
    assert "not a database" in cli("plan", expect=1).stderr
    assert database_path.read_text() == corrupt_content


def test_concurrent_imports_are_serialised(write_file, cli):
    paths = []
    for file_index in range(3):
        records = [{"id": f"{file_index}-{record_index}"} for record_index in range(2000)]
        paths.append(write_file(f"{file_index}.jsonl", records))
    processes = [subprocess.Popen([*EBBTIDE_COMMAND, "import", path]) for path in paths]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert cli("status", "--json").records[0]["documents"] == 6000
