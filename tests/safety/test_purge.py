"""Tests that a purge erases every copy, or else marks its receipt as incomplete."""

import pytest
from support.filesystem import corrupt_file, find_traces, read_receipt, rename_and_edit

SECRET = "confidential clause"


def move_to_trash(home_directory, path):
    """Trash `path` as a file manager does, and return its new path."""
    trash_directory = home_directory / ".local/share/Trash"
    for name in ("files", "info"):
        (trash_directory / name).mkdir(parents=True)
    path.rename(trash_directory / "files" / path.name)
    info = f"[Trash Info]\nPath={path}\nDeletionDate=2027-01-01T00:00:00\n"
    (trash_directory / "info" / f"{path.name}.trashinfo").write_text(info)
    return trash_directory / "files" / path.name


@pytest.mark.parametrize("target", ["clients/acme/terms.txt", "clients/acme", "clients"])
def test_purge_reaches_trashed_parent_directory(document_tree, cli, home_directory, target):
    document_tree.create_file("clients/acme/terms.txt", age_days=100, content=SECRET.encode())
    document_tree.create_file("clients/other.txt")
    document_tree.create_plan()
    trashed_directory = move_to_trash(home_directory, document_tree / "clients")
    cli("purge", "--yes", document_tree / target)
    assert not find_traces(home_directory, SECRET)
    assert (trashed_directory / "other.txt").exists() == (target != "clients")
    assert read_receipt(home_directory)["complete"]


@pytest.mark.stores
def test_purge_reaches_versions_under_earlier_names(document_tree, cli, home_directory):
    document_tree.create_file("draft.txt", age_days=100, content=SECRET.encode())
    document_tree.plan_with_rules(("true", {"copies": 1}))
    document_tree.apply_plan()
    rename_and_edit(document_tree / "draft.txt", document_tree / "final.txt")
    document_tree.plan_with_rules(("true", {"copies": 1}))
    document_tree.apply_plan()
    assert len(find_traces(home_directory, SECRET)) == 3
    cli("purge", "--yes", document_tree / "final.txt")
    assert not find_traces(home_directory, SECRET)
    assert not find_traces(home_directory, "draft.txt")


def test_purge_erases_unscanned_files_but_follows_no_symlink(document_tree, cli, home_directory):
    for name in ("notes.txt", ".notes.txt.swp", "cache/notes.txt", "node_modules/a/b.js"):
        document_tree.create_file(f"client/{name}", age_days=100, content=SECRET.encode())
    document_tree.create_file("other/kept.txt")
    (document_tree / "client/link").symlink_to(document_tree / "other")
    document_tree.create_plan()
    cli("purge", "--yes", document_tree / "client")
    assert not find_traces(home_directory, SECRET)
    assert document_tree.list_files() == {"other/kept.txt"}
    assert read_receipt(home_directory)["complete"]


def test_receipt_is_incomplete_while_an_editor_file_remains(document_tree, cli, home_directory):
    for name in ("notes.txt", ".notes.txt.swp"):
        document_tree.create_file(name, age_days=100, content=SECRET.encode())
    document_tree.create_plan()
    result = cli("purge", "--yes", document_tree / "notes.txt", expect=None)
    assert "Not erased" in result.stderr
    assert ".notes.txt.swp" in result.stderr
    assert not read_receipt(home_directory)["complete"]


def test_receipt_is_incomplete_after_database_loss_and_rename(document_tree, cli, home_directory, delete_store):
    path = document_tree.create_file("draft.txt", age_days=100, content=SECRET.encode())
    document_tree.plan_with_rules(("true", {"copies": 1}))
    document_tree.apply_plan()
    delete_store()
    renamed_path = path.rename(document_tree / "final.txt")
    result = cli("purge", "--yes", renamed_path, expect=None)
    assert "under its earlier path" in result.stderr
    assert not read_receipt(home_directory)["complete"]


def test_purge_reaches_bytes_that_verify_replaced(document_tree, cli, home_directory):
    document_tree.create_file("a.txt", age_days=500, content=SECRET.encode())
    document_tree.plan_with_rules(("true", {"copies": 1, "action": "archive"}))
    document_tree.apply_plan()
    corrupt_file(document_tree.get_archive_path("a.txt"))
    cli("verify")
    assert find_traces(home_directory, SECRET.upper())
    cli("purge", "--yes", document_tree / "a.txt")
    assert not find_traces(home_directory, SECRET.upper())
