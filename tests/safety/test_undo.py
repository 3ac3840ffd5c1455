"""Tests that an undo does not count as use, and that the output reports which files have moved."""

import errno
import shutil

from ebbtide.adapters.filesystem import platform_calls
from ebbtide.engine.store import journal


def test_only_undone_files_are_exempt_for_thirty_days(document_tree, cli, advance_clock):
    names = {f"reports/{index}.pdf" for index in range(20)}
    for index, name in enumerate(sorted(names)):
        document_tree.create_file(name, age_days=1200 + index)
    document_tree.create_file("today.txt")

    def plan_archived_names():
        return {name for name, action in document_tree.plan_actions().items() if action == "archive"}

    assert plan_archived_names() == names
    document_tree.apply_plan(document_tree / "reports/3.pdf")
    cli("undo")
    assert plan_archived_names() == names - {"reports/3.pdf"}
    advance_clock(31)
    assert plan_archived_names() == names


def test_undo_reports_that_nothing_was_restored(document_tree, cli, home_directory):
    document_tree.create_file("a.txt", age_days=500)
    document_tree.plan_with_rules(("true", "trash"))
    document_tree.apply_plan()
    shutil.rmtree(home_directory / ".local/share/Trash/files")
    error_text = cli("undo", expect=None).stderr
    assert "No file of run 1 was restored" in error_text
    assert "is undone" not in error_text


def test_error_reports_the_files_that_moved_before_it(document_tree, cli, monkeypatch):
    for index in range(3):
        document_tree.create_file(f"{index}.txt", age_days=500)
    document_tree.plan_with_rules(("true", "archive"))

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        rename = platform_calls.rename_without_replacing

        def rename_and_fill_disk(*arguments):
            rename(*arguments)
            patch.setattr(journal, "update_steps", raise_disk_full)

        patch.setattr(platform_calls, "rename_without_replacing", rename_and_fill_disk)
        result = document_tree.apply_plan(expect=1)
    assert "No space left" in result.stderr
    assert "3 files" in result.stdout + result.stderr
    cli("undo")
    assert len(document_tree.list_files()) == 3
