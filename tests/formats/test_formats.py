"""Tests that the data of every released storage format can still be opened without loss.

A new format gets a new fixture from create_fixture.py. An existing fixture is never regenerated.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock

from ebbtide.adapters.photos.pick_repository import PickRepository
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.store.tables import SCHEMA_REVISION

# The fixtures contain absolute paths, so they work only in this directory.
FIXTURE_DIRECTORY = Path("/tmp/ebbtide-formats")
STATE_DIRECTORY = FIXTURE_DIRECTORY / "state"
DOCUMENTS_DIRECTORY = FIXTURE_DIRECTORY / "desk"
FIXTURE_PATHS = sorted(Path(__file__).parent.glob("*.tar.xz"))
FIXTURE_PATHS_WITH_PHOTOS = FIXTURE_PATHS[1:]


@pytest.fixture(params=FIXTURE_PATHS, ids=lambda path: path.name)
def extracted_fixture(request, monkeypatch):
    """Extract a fixture and use it as the home directory. A lock excludes concurrent test processes."""
    with FileLock(f"{FIXTURE_DIRECTORY}.lock"):
        shutil.rmtree(FIXTURE_DIRECTORY, ignore_errors=True)
        with tarfile.open(request.param) as tar_file:
            tar_file.extractall(FIXTURE_DIRECTORY, filter="tar")
        monkeypatch.setenv("HOME", str(FIXTURE_DIRECTORY))
        monkeypatch.setenv("EBBTIDE_HOME", str(STATE_DIRECTORY))
        monkeypatch.delenv("EBBTIDE_STORE", raising=False)
        yield
        shutil.rmtree(FIXTURE_DIRECTORY)


def assert_recorded_outputs_match(cli):
    """Assert that each recorded command prints the recorded values, apart from scores. New keys are allowed."""
    for command, expected_records in json.loads((FIXTURE_DIRECTORY / "answers.json").read_text()):
        assert expected_records
        # `store move` appends to the audit log, so additional records are allowed.
        actual_records = cli(*command, "--json").records[: len(expected_records)]
        for actual_record, expected_record in zip(actual_records, expected_records, strict=True):
            expected_values = {key: value for key, value in expected_record.items() if key != "score"}
            assert {key: actual_record[key] for key in expected_values} == expected_values


def assert_documents_restored(*relative_paths):
    """Assert that each document has its original content, which is its relative path."""
    for relative_path in relative_paths:
        assert (DOCUMENTS_DIRECTORY / relative_path).read_text() == relative_path


def test_current_schema_revision_has_fixture():
    assert FIXTURE_PATHS[-1].name == f"{SCHEMA_REVISION}.tar.xz"


@pytest.mark.parametrize("move_to_postgres", [False, True], ids=["sqlite", "moved to PostgreSQL"])
def test_released_store_remains_usable(extracted_fixture, cli, request, move_to_postgres):
    if move_to_postgres:
        cli("store", "move", request.getfixturevalue("postgres_url"))

    assert_recorded_outputs_match(cli)
    assert {record["result"] for record in cli("verify", "--json").records} == {"sound"}

    cli("undo")
    assert_documents_restored("old/grüße.txt", "setup.exe")

    decisions_by_name = {Path(record["id"]).name: record for record in cli("plan", "--json").records}
    assert decisions_by_name["contract.txt"]["category"] == "gold"  # the labelled file
    assert decisions_by_name["1"]["category"] == "gold"  # the rated post
    assert "page" in decisions_by_name  # the imported document


@pytest.mark.parametrize("extracted_fixture", FIXTURE_PATHS_WITH_PHOTOS, ids=lambda path: path.name, indirect=True)
def test_picks_load_without_photo_cache(extracted_fixture):
    (STATE_DIRECTORY / "photos.db").unlink()

    [album] = PickRepository(AppContext()).albums

    selection_by_path = {choice.relative_path: choice.is_picked for choice in album.choices}
    assert selection_by_path == {"red.jpg": False, "green.jpg": True, "blue.jpg": False}


def test_restore_from_archive_and_vault_without_store(extracted_fixture, cli):
    shutil.rmtree(STATE_DIRECTORY)
    shutil.rmtree(DOCUMENTS_DIRECTORY)

    cli("restore", DOCUMENTS_DIRECTORY)

    assert_documents_restored("contract.txt", "old/notes.txt")
