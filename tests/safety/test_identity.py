"""Tests that labels, holds and copies belong to a document, even when its path changes or is reused."""

import json
import shutil

import pytest
from support.filesystem import find_traces, rename_and_edit, write_state_file

ARCHIVE_OLD = ("idle > 1y", "archive")


def label_gold(document_tree, name):
    document_tree.cli("label", document_tree / name, "gold")


def archive_two_documents_from_one_path(document_tree):
    for content in (b"first document", b"second document"):
        document_tree.create_file("scan.txt", age_days=500, content=content)
        document_tree.plan_with_rules(("true", "archive"))
        document_tree.apply_plan()


@pytest.mark.stores
def test_purge_keeps_earlier_document_with_same_path(document_tree, cli, home_directory):
    document_tree.create_file("scan.txt", age_days=500, content=b"first document")
    document_tree.plan_with_rules(ARCHIVE_OLD)
    document_tree.apply_plan()
    document_tree.create_file("scan.txt", age_days=0, content=b"second document")
    document_tree.create_plan()
    assert cli("explain", document_tree / "scan.txt", "--json").records[0]["moves"] == []
    result = cli("purge", "--yes", document_tree / "scan.txt")
    assert document_tree.get_archive_path("scan.txt").read_bytes() == b"first document"
    assert not find_traces(home_directory, "second document")
    assert "Another document that once had this path" in result.stderr


def test_restore_of_reused_path_reports_other_document(document_tree, cli, home_directory):
    archive_two_documents_from_one_path(document_tree)
    result = cli("restore", document_tree / "scan.txt")
    other_id = result.stderr.split("its id is ")[1].strip()
    assert (document_tree / "scan.txt").read_bytes() == b"second document"
    cli("restore", other_id, "--to", home_directory / "first.txt")
    assert (home_directory / "first.txt").read_bytes() == b"first document"


def test_undo_of_reused_path_restores_document_of_its_run(document_tree, cli):
    archive_two_documents_from_one_path(document_tree)
    first_run = min(step["run"] for step in cli("history", "--json").records)
    cli("undo", first_run)
    assert (document_tree / "scan.txt").read_bytes() == b"first document"


@pytest.mark.parametrize("change", ["deleted", "renamed", "moved", "renamed and edited"])
def test_new_file_at_a_vacated_path_is_another_document(document_tree, cli, home_directory, change):
    path = document_tree.create_file("invoice.txt", age_days=10, content=b"first document")
    document_tree.plan_with_rules(("true", {"copies": 1}))
    document_tree.apply_plan()
    label_gold(document_tree, "invoice.txt")
    if change == "deleted":
        path.unlink()
        document_tree.create_plan()
    elif change == "renamed and edited":
        rename_and_edit(path, document_tree / "2026.txt")
    elif change == "renamed":
        path.rename(document_tree / "2026.txt")
    else:
        document_tree.create_file("2026/other.txt")
        path.rename(document_tree / "2026" / path.name)
    document_tree.create_file("invoice.txt", age_days=0, content=b"second document")
    cli("purge", "--yes", path)
    assert [copy.read_bytes() for copy in home_directory.rglob("data/invoice.txt")] == [b"first document"]
    assert len(cli("label", "--json").records) == 1  # the first document's


def test_archived_files_follow_rename_of_emptied_directory(document_tree, cli, home_directory):
    for name in ("old/a.txt", "old/sub/b.txt"):
        document_tree.create_file(name, age_days=500, content=b"confidential clause")
    document_tree.keep_directories("old")
    document_tree.create_file("today.txt")
    document_tree.plan_with_rules(ARCHIVE_OLD)
    document_tree.apply_plan()
    (document_tree / "old").rename(document_tree / "renamed")
    cli("hold", "add", document_tree / "renamed")
    assert "is on hold" in cli("purge", "--yes", document_tree / "old/sub/b.txt", expect=1).stderr
    cli("hold", "release", document_tree / "renamed")
    cli("purge", "--yes", document_tree / "renamed")
    assert not find_traces(home_directory, "confidential clause")


def test_installations_sharing_an_archive_are_isolated(document_tree, cli, home_directory, monkeypatch):
    for name in ("laptop", "desktop"):
        monkeypatch.setenv("EBBTIDE_HOME", str(home_directory / name))
        document_tree.create_file("notes.txt", age_days=500, content=name.encode() + b" content")
        document_tree.plan_with_rules(("true", {"action": "archive", "copies": 1}))
        document_tree.apply_plan()
    cli("verify")
    cli("restore", document_tree / "notes.txt")
    assert (document_tree / "notes.txt").read_bytes() == b"desktop content"
    cli("purge", "--yes", document_tree / "notes.txt")
    assert len(find_traces(home_directory, "laptop content")) == 2
    assert find_traces(home_directory, "desktop content") == []
    cli("restore", document_tree / "notes.txt", expect=1)
    monkeypatch.setenv("EBBTIDE_HOME", str(home_directory / "laptop"))
    cli("verify")
    cli("undo")
    assert (document_tree / "notes.txt").read_bytes() == b"laptop content"


@pytest.mark.stores
def test_label_and_hold_survive_rename_with_edit(document_tree, cli):
    document_tree.create_file("draft.txt", age_days=500)
    document_tree.create_plan()
    label_gold(document_tree, "draft.txt")
    cli("hold", "add", document_tree / "draft.txt")
    rename_and_edit(document_tree / "draft.txt", document_tree / "final/report.txt")
    decision = document_tree.plan_with_rules(("true", "archive"))["final/report.txt"]
    assert decision["category"] == "gold"
    assert decision["action"] == "keep"
    assert "is on hold" in cli("purge", "--yes", document_tree / "final/report.txt", expect=1).stderr
    assert "vanished" not in cli("status").stdout


@pytest.mark.stores
def test_label_and_hold_follow_a_file_to_another_space(document_tree, cli, home_directory):
    other_root = home_directory / "work"
    other_root.mkdir()
    spaces = {"default": {"sources": [str(document_tree.root)]}, "work": {"sources": [str(other_root)]}}
    write_state_file("ebbtide.yaml", json.dumps({"spaces": spaces}))
    document_tree.create_file("a.txt", age_days=500)
    document_tree.create_plan()
    label_gold(document_tree, "a.txt")
    cli("hold", "add", document_tree / "a.txt")
    (document_tree / "a.txt").rename(other_root / "b.txt")
    [decision] = cli("plan", "--space", "work", "--json").records
    assert decision["category"] == "gold"
    assert "is on hold" in cli("purge", "--yes", other_root / "b.txt", expect=1).stderr
    document_tree.create_plan()
    assert "vanished" not in cli("status").stdout


def prepare_space_for_relocation(document_tree):
    for name in ("old/archived.txt", "held.txt", "gold.txt"):
        document_tree.create_file(name, age_days=500)
    document_tree.create_plan()
    label_gold(document_tree, "gold.txt")
    document_tree.cli("hold", "add", document_tree / "held.txt")
    document_tree.plan_with_rules(('name == "archived.txt"', "archive"))
    document_tree.apply_plan()


def assert_space_is_intact(cli, new_root):
    """Assert that the label, hold and archived file of `prepare_space_for_relocation` are found under `new_root`."""
    categories = {decision["id"]: decision["category"] for decision in cli("plan", "--json").records}
    assert categories[str(new_root / "gold.txt")] == "gold"
    assert "is on hold" in cli("purge", "--yes", new_root / "held.txt", expect=1).stderr
    cli("verify")
    cli("undo")
    assert (new_root / "old/archived.txt").read_text() == "old/archived.txt"


def test_home_directory_restored_at_another_path(document_tree, cli, home_directory, tmp_path, monkeypatch):
    prepare_space_for_relocation(document_tree)
    assert "~/tree" in (home_directory / "state/ebbtide.yaml").read_text()
    new_home_directory = shutil.copytree(home_directory, tmp_path / "restored")
    shutil.rmtree(home_directory)
    monkeypatch.setenv("HOME", str(new_home_directory))
    monkeypatch.setenv("EBBTIDE_HOME", str(new_home_directory / "state"))
    assert_space_is_intact(cli, new_home_directory / "tree")
    assert not home_directory.exists()


def test_another_home_variable_alone_relocates_nothing(document_tree, cli, home_directory, tmp_path, monkeypatch):
    prepare_space_for_relocation(document_tree)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert f"set HOME={home_directory}" in cli("plan", expect=1).stderr
    monkeypatch.setenv("HOME", str(home_directory))
    assert_space_is_intact(cli, document_tree.root)


@pytest.mark.stores
def test_sources_relocate(document_tree, cli, home_directory):
    prepare_space_for_relocation(document_tree)
    new_root = shutil.copytree(document_tree.root, home_directory / "documents")
    shutil.rmtree(document_tree.root)
    cli("sources", "relocate", document_tree.root, new_root)
    assert_space_is_intact(cli, new_root)
    assert not document_tree.root.exists()


def test_new_device_number_is_not_offline(document_tree, cli, home_directory, mounter):
    mounter.mount_tmpfs(document_tree.root)
    prepare_space_for_relocation(document_tree)
    new_disk = mounter.mount_tmpfs(home_directory / "new")
    shutil.copytree(document_tree.root, new_disk, dirs_exist_ok=True)
    mounter.unmount(document_tree.root)
    mounter.run_mount_command(document_tree.root, "mount", "--bind", new_disk, document_tree.root)
    assert_space_is_intact(cli, document_tree.root)
