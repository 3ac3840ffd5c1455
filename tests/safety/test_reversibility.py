"""Tests promise 4 of docs/safety.md: `undo` and `restore` reverse every move, with content and metadata."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.stores

LARGE_FILE_NAME = "plain.txt"
EMPTY_FILE_NAME = "sub/deep/empty"
EDGE_CASE_NAMES = [
    LARGE_FILE_NAME,
    EMPTY_FILE_NAME,
    "line\nbreak %0A .txt ",
    os.fsdecode(b"caf\xe9/\xff.bin"),  # not valid UTF-8
    "-rf",
    "é" * 125 + ".txt",  # 254 bytes, one below the limit for a file name
]


def create_edge_case_files(document_tree):
    """Create the files of `EDGE_CASE_NAMES`, with varying ages, modes and extended attributes."""
    options_by_name = {LARGE_FILE_NAME: {"size": 3_000_000}, EMPTY_FILE_NAME: {"content": b""}}
    modes = itertools.cycle([0o640, 0o444, 0o755])
    for index, name in enumerate(EDGE_CASE_NAMES):
        path = document_tree.create_file(name, age_days=400 + index, **options_by_name.get(name, {}))
        os.setxattr(path, "user.note", b"\x00%d" % index)
        path.chmod(next(modes))


@pytest.mark.parametrize(("action", "expected_remaining_count"), [("archive", 0), ("trash", 0), ("condense", 3)])
@pytest.mark.parametrize("is_cross_device", [False, True], ids=["same disk", "other disk"])
def test_undo_leaves_the_tree_identical(document_tree, cli, request, is_cross_device, action, expected_remaining_count):
    create_edge_case_files(document_tree)
    original_snapshot = document_tree.take_snapshot()
    settings = {"desktop": ["pin", "hide", "tag"]}
    if is_cross_device:
        settings["archive"] = request.getfixturevalue("other_disk")
    document_tree.configure_space(**settings)
    document_tree.plan_with_rules(("true", action), ("true", {"category": "gold", "copies": 1, "visibility": "hide"}))
    document_tree.apply_plan()
    remaining_names = document_tree.list_files() & set(EDGE_CASE_NAMES)
    assert len(remaining_names) == expected_remaining_count

    cli("undo")
    assert document_tree.take_snapshot() == original_snapshot
    assert "nothing to undo" in cli("undo", expect=1).stderr


def test_restored_file_counts_as_used(document_tree, cli):
    for name in ("a/1.txt", "a/2.txt", "b.txt"):
        document_tree.create_file(name, age_days=900)
    document_tree.plan_with_rules(("true", "archive"))
    document_tree.apply_plan()

    cli("restore", document_tree / "a")
    assert document_tree.list_files() == {"a/1.txt", "a/2.txt"}
    decisions = document_tree.plan_with_rules(("true", "archive")).values()
    assert {decision["action"] for decision in decisions} == {"keep"}
    assert all(decision["buoyancy"] > 0.5 for decision in decisions)
    assert "restored recently" in document_tree.explain_file("a/1.txt")

    cli("undo")
    assert len(document_tree.list_files()) == 3


def test_undo_reports_files_changed_outside_ebbtide(document_tree, cli):
    for name in ("copied back", "replaced", "truncated"):
        document_tree.create_file(name, age_days=400)
    document_tree.plan_with_rules(("true", "archive"))
    document_tree.apply_plan()
    shutil.copy(document_tree.get_archive_path("copied back"), document_tree.root)
    document_tree.get_archive_path("replaced").unlink()
    document_tree.create_file("replaced", content=b"REPLACED")
    document_tree.get_archive_path("truncated").write_bytes(b"")

    steps_by_name = {Path(step["id"]).name: step for step in cli("undo", "--json", expect=1).records}
    assert steps_by_name["copied back"]["state"] == "done"
    assert steps_by_name["copied back"]["note"] == ""
    assert steps_by_name["replaced"]["state"] == "failed"
    assert steps_by_name["replaced"]["note"].endswith("is missing")
    assert "changed after it was moved" in steps_by_name["truncated"]["note"]


def test_undo_follows_renamed_directory_and_moved_archive(document_tree, cli, home_directory):
    for name in ("trip/contract.txt", "trip/a.txt", "trip/b.txt"):
        document_tree.create_file(name, age_days=400)
    document_tree.configure_space(desktop=["tag"])
    document_tree.plan_with_rules(("true", {"action": "condense", "copies": 1, "category": "gold"}))
    document_tree.apply_plan()

    (document_tree / "trip").rename(document_tree / "Lisbon")
    (home_directory / "Ebbtide").rename(home_directory / "disk")
    document_tree.configure_space(archive="~/disk/Archive", vaults=["~/disk/Vault"])
    assert "5 OK" in cli("verify").stdout

    cli("restore", document_tree / "Lisbon/a.txt")
    cli("undo")
    assert document_tree.list_files() == {"Lisbon/contract.txt", "Lisbon/a.txt", "Lisbon/b.txt"}
    assert os.listxattr(document_tree / "Lisbon/contract.txt") == []
