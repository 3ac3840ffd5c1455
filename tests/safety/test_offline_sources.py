"""Tests that an offline source is never written to, and that an emptied one does not count as offline."""

import shutil

import pytest

ARCHIVE_OLD = ("idle > 1y", "archive")


def archive_one_of_many(document_tree):
    document_tree.create_file("old/a.txt", age_days=500)
    for index in range(10):
        document_tree.create_file(f"{index}.txt", age_days=10 + index)
    document_tree.plan_with_rules(ARCHIVE_OLD)
    document_tree.apply_plan()


def assert_restores_are_rejected(document_tree):
    expected_names = document_tree.list_files()
    assert "offline" in document_tree.cli("undo", expect=1).stderr
    assert "offline" in document_tree.cli("restore", document_tree / "old/a.txt", expect=1).stderr
    assert document_tree.list_files() == expected_names


def assert_history_is_intact(document_tree):
    document_tree.cli("undo")
    assert len(document_tree.create_plan()) == 11
    assert document_tree.explain_file("3.txt").count("edited on") <= 1
    assert document_tree.plan_with_rules(("idle > 5d", "trash"))["3.txt"]["action"] == "trash"


@pytest.mark.parametrize("replacement", ["nothing", "empty directory", "leftover file"])
def test_renamed_source(document_tree, home_directory, replacement):
    archive_one_of_many(document_tree)
    document_tree.root.rename(home_directory / "renamed")
    if replacement != "nothing":
        document_tree.root.mkdir()
    if replacement == "leftover file":
        document_tree.create_file("3.txt")
    assert_restores_are_rejected(document_tree)
    assert document_tree.root.exists() == (replacement != "nothing")
    shutil.rmtree(document_tree.root, ignore_errors=True)
    (home_directory / "renamed").rename(document_tree.root)
    assert_history_is_intact(document_tree)


def test_unmounted_source_with_leftover_file(document_tree, home_directory, mounter):
    document_tree.create_file("leftover.txt")
    disk = mounter.mount_tmpfs(home_directory / "disk")
    mounter.run_mount_command(document_tree.root, "mount", "--bind", disk, document_tree.root)
    archive_one_of_many(document_tree)
    mounter.unmount(document_tree.root)
    assert_restores_are_rejected(document_tree)
    mounter.run_mount_command(document_tree.root, "mount", "--bind", disk, document_tree.root)
    assert_history_is_intact(document_tree)


@pytest.mark.parametrize("is_recreated", [False, True])
def test_emptied_source_does_not_block_its_space(document_tree, cli, home_directory, is_recreated):
    downloads = home_directory / "downloads"
    downloads.mkdir()
    for index in range(20):
        (downloads / f"{index}.txt").write_text("text")
    document_tree.create_file("a.txt", age_days=500)
    cli("plan", downloads)
    for path in downloads.iterdir():
        path.unlink()
    if is_recreated:
        downloads.rmdir()
        downloads.mkdir()
    document_tree.plan_with_rules(ARCHIVE_OLD)
    document_tree.apply_plan()
    assert document_tree.get_archive_path("a.txt").exists()
