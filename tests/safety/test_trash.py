"""Tests promise 2 of docs/safety.md: files go to the system's Trash, and only once the required copies exist."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.filesystem import corrupt_file, run_in_mount_namespace

pytestmark = pytest.mark.stores

SCRIPTS_DIRECTORY = Path(sys.executable).parent


def run_trash_cli(program_name, trash_directory, *arguments, stdin_text=None):
    """Run a program of the trash-cli package on `trash_directory`, and return its standard output."""
    command = [SCRIPTS_DIRECTORY / program_name, "--trash-dir", trash_directory, *arguments]
    return subprocess.run(command, input=stdin_text, capture_output=True, text=True, check=True).stdout


def test_trash_cli_lists_and_restores_trashed_files(document_tree, cli, home_directory):
    trash_directory = home_directory / ".local/share/Trash"
    for name in ("a/same näme 100%.txt", "b/same näme 100%.txt", "c.txt"):
        document_tree.create_file(name, age_days=400)
    document_tree.create_file("stays")
    document_tree.plan_with_rules(("idle > 1y", "trash"))
    document_tree.apply_plan()

    assert run_trash_cli("trash-list", trash_directory).count("/same näme 100%.txt") == 2
    run_trash_cli("trash-restore", trash_directory, document_tree / "b", stdin_text="0\n")
    assert (document_tree / "b/same näme 100%.txt").read_text().startswith("b/")

    # Another program has reused the name c.txt in the Trash, so `undo` must leave that entry alone.
    (trash_directory / "files/c.txt").write_text("someone else's, after the Trash was emptied")
    (trash_directory / "info/c.txt.trashinfo").write_text("[Trash Info]\nPath=/other/c.txt\n")
    assert "Trash has been emptied" in cli("undo", expect=1).stderr
    assert document_tree.list_files() == {"a/same näme 100%.txt", "b/same näme 100%.txt", "stays"}
    assert set(document_tree.read_digests(trash_directory)) == {"files/c.txt", "info/c.txt.trashinfo"}
    assert "nothing to undo" in cli("undo", expect=1).stderr


def test_file_on_other_disk_uses_trash_of_that_disk(home_directory, write_rules):
    (home_directory / "usb").mkdir()
    rule_set_path = write_rules(("true", {"action": "trash"}))
    script = """
        set -e
        mount -t tmpfs usb usb
        mkdir usb/docs
        echo a > usb/docs/a.txt
        ebbtide plan usb --rules "$0" >&2
        ebbtide apply --yes --trash >&2
        cat usb/.Trash-0/info/* usb/.Trash-0/files/*
        ebbtide undo >&2
        find usb -type f
    """
    environment = os.environ | {"PATH": f"{SCRIPTS_DIRECTORY}:{os.defpath}"}
    result = run_in_mount_namespace(script, rule_set_path, cwd=home_directory, env=environment, check=True)

    lines_without_date = [line for line in result.stdout.splitlines() if "Date" not in line]
    assert lines_without_date == [
        "[Trash Info]",
        "Path=docs/a.txt",
        "a",  # the content of the trashed file
        "usb/docs/a.txt",  # the only file on the disk after the undo
    ]


def test_trash_waits_for_verified_copies(document_tree, cli, other_disk):
    document_tree.create_file("a.txt", age_days=400)
    document_tree.plan_with_rules(("true", {"action": "trash", "copies": 2}))
    assert "verified copies on separate devices: 1 of 2" in document_tree.apply_plan(expect=1).stderr

    document_tree.configure_space(vaults=["~/Ebbtide/Vault", other_disk])
    document_tree.apply_plan("--action", "preserve")
    [second_copy_path] = other_disk.rglob("data/a.txt")
    corrupt_file(second_copy_path)
    assert "1 of 2" in document_tree.apply_plan(expect=1).stderr

    cli("verify")
    document_tree.apply_plan()
    assert document_tree.list_files() == set()


def plan_to_trash_duplicate(document_tree, canonical_action="keep"):
    """Create two identical files. Plan to trash "a (1).txt", and to apply `canonical_action` to "a.txt"."""
    document_tree.create_file("a.txt", age_days=400, content=b"same")
    document_tree.create_file("a (1).txt", age_days=400, content=b"same")
    document_tree.plan_with_rules(("has(duplicate_of)", "trash"), ("has(duplicates)", canonical_action))


def edit_canonical_copy(document_tree):
    """Change the content of "a.txt", but not its size or its age in days."""
    document_tree.create_file("a.txt", age_days=400, content=b"SAME")


@pytest.mark.parametrize(("canonical_action", "expected_names"), [("keep", {"a.txt"}), ("archive", set())])
def test_duplicate_is_trashed_if_canonical_copy_is_retained(document_tree, canonical_action, expected_names):
    plan_to_trash_duplicate(document_tree, canonical_action)
    document_tree.apply_plan()
    assert document_tree.list_files() == expected_names


def test_duplicate_stays_if_canonical_copy_is_trashed(document_tree):
    plan_to_trash_duplicate(document_tree, canonical_action="trash")
    document_tree.apply_plan(expect=1)
    assert "a (1).txt" in document_tree.list_files()


def test_duplicate_stays_if_canonical_copy_is_deleted(document_tree):
    plan_to_trash_duplicate(document_tree)
    (document_tree / "a.txt").unlink()
    document_tree.apply_plan(expect=1)
    assert document_tree.list_files() == {"a (1).txt"}


def test_duplicate_stays_if_canonical_copy_is_edited(document_tree):
    plan_to_trash_duplicate(document_tree)
    edit_canonical_copy(document_tree)
    document_tree.apply_plan(expect=1)
    assert document_tree.list_files() == {"a.txt", "a (1).txt"}


def test_duplicate_stays_if_canonical_copy_changes_in_apply(document_tree, run_after_rescan):
    plan_to_trash_duplicate(document_tree)
    run_after_rescan(lambda: edit_canonical_copy(document_tree))
    assert "it is a copy of" in document_tree.apply_plan(expect=1).stderr
    assert document_tree.list_files() == {"a.txt", "a (1).txt"}
