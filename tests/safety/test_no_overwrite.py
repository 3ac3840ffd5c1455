"""Tests promise 3 of docs/safety.md: nothing is overwritten, and a copy is verified before its original is removed."""

import subprocess
from pathlib import Path

import pytest
from support.filesystem import EBBTIDE_COMMAND

from ebbtide.adapters.filesystem import file_operations

pytestmark = pytest.mark.stores


def test_archive_and_undo_never_overwrite_existing_file(document_tree, cli, home_directory):
    for content in ("first", "second"):
        document_tree.create_file("a.txt", age_days=400, content=content.encode())
        document_tree.create_file(f"{content}.txt", age_days=400, content=f"other {content}".encode())
        document_tree.plan_with_rules(("true", "archive"))
        document_tree.apply_plan()
    collision_directory = home_directory / "Ebbtide/Archive/@2"
    assert document_tree.get_archive_path("a.txt").read_text() == "first"
    assert document_tree.get_archive_path("a.txt", collision_directory).read_text() == "second"

    cli("undo")
    assert "another file exists at its original path" in cli("undo", expect=1).stderr
    assert document_tree.list_files() == {"a.txt", "first.txt", "second.txt"}

    cli("restore", document_tree / "a.txt", "--to", document_tree / "b.txt")
    assert (document_tree / "a.txt").read_text() == "second"
    assert (document_tree / "b.txt").read_text() == "first"
    assert set(document_tree.create_plan()) == document_tree.list_files()


def test_destination_created_during_move_is_not_overwritten(document_tree, monkeypatch):
    original_path = document_tree.create_file("a.txt", age_days=400)
    document_tree.plan_with_rules(("true", "archive"))
    create_directories = file_operations.create_directories

    def create_directories_and_conflicting_file(directory):
        create_directories(directory)
        Path(directory, "a.txt").write_text("written by another program")

    monkeypatch.setattr(file_operations, "create_directories", create_directories_and_conflicting_file)
    assert "file exists" in document_tree.apply_plan(expect=1).stderr
    assert document_tree.get_archive_path("a.txt").read_text() == "written by another program"
    assert original_path.read_text() == "a.txt"


def test_failed_undo_across_disks_keeps_new_file(document_tree, cli, other_disk, monkeypatch):
    original_path = document_tree.create_file("a.txt", age_days=400)
    document_tree.configure_space(archive=other_disk)
    document_tree.plan_with_rules(("true", "archive"))
    document_tree.apply_plan()
    apply_file_metadata = file_operations.apply_file_metadata

    def create_file_during_copy(*arguments):
        original_path.write_text("new content")
        apply_file_metadata(*arguments)

    monkeypatch.setattr(file_operations, "apply_file_metadata", create_file_during_copy)
    cli("undo", expect=1)
    assert original_path.read_text() == "new content"
    assert [path.read_text() for path in other_disk.rglob("a.txt")] == ["a.txt"]


def test_original_stays_if_copy_fails_verification(document_tree, home_directory, other_disk, monkeypatch):
    document_tree.create_file("a.txt", age_days=400)
    document_tree.configure_space(archive=other_disk)
    document_tree.plan_with_rules(("true", "archive"), ("true", {"copies": 1}))
    write_blocks = file_operations.write_blocks

    def write_corrupted_blocks(path, blocks, dir_fd=None):
        write_blocks(path, (block.upper() for block in blocks), dir_fd)

    monkeypatch.setattr(file_operations, "write_blocks", write_corrupted_blocks)
    result = document_tree.apply_plan(expect=1)
    assert result.stderr.count("failed verification") == 2  # once for the vault and once for the archive
    assert document_tree.list_files() == {"a.txt"}
    assert document_tree.read_digests(other_disk) == {}
    assert document_tree.read_digests(home_directory / "Ebbtide") == {}


def test_concurrent_applies_move_each_file_once(document_tree, cli):
    file_count = 80
    for index in range(file_count):
        document_tree.create_file(f"{index}.txt", age_days=400 + index)
    document_tree.plan_with_rules(("true", "archive"))

    command = [*EBBTIDE_COMMAND, "apply", "--yes"]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert [step["state"] for step in cli("history", "--json").records] == ["done"] * file_count
