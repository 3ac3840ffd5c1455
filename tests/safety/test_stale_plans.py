"""Tests promise 5 of docs/safety.md: `apply` skips a file that was changed, used or protected after the plan."""

import os
import time

import pytest
from support.filesystem import run_git

from ebbtide.engine.space import internal_fields

pytestmark = pytest.mark.stores


@pytest.fixture
def import_view_event(cli, write_file):
    """Return a function that imports an event which says that a path has just been viewed."""

    def import_event(path):
        event = {"time": time.time(), "resource": str(path), "action": "view"}
        cli("import", write_file("events.jsonl", [event]))

    return import_event


def overwrite_preserving_times(path, content):
    stat_result = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))


def test_file_changed_used_or_held_after_plan_is_skipped(document_tree, cli, import_view_event):
    skipped_names = {"edited", "forged", "opened", "viewed", "held", "tagged", "repo/tracked", "symlink target"}
    for index, name in enumerate(sorted(skipped_names | {"unchanged", "deleted"})):
        document_tree.create_file(name, age_days=400 + index)
    document_tree.plan_with_rules(("true", "archive"))

    document_tree.create_file("edited", content=b"new")
    overwrite_preserving_times(document_tree / "forged", b"FORGED")
    opened_path = document_tree / "opened"
    os.utime(opened_path, (time.time(), opened_path.stat().st_mtime))
    import_view_event(document_tree / "viewed")
    cli("hold", "add", document_tree / "held")
    os.setxattr(document_tree / "tagged", "user.xdg.tags", b"keep")
    run_git(document_tree / "repo", "init")
    run_git(document_tree / "repo", "add", ".")
    (document_tree / "link").symlink_to("symlink target")
    (document_tree / "deleted").unlink()

    result = document_tree.apply_plan(expect=1)
    for expected_reason in ("was changed after", "was used after", "on hold 1", "no longer exists"):
        assert expected_reason in result.stderr

    # A second attempt must not move the skipped files either.
    document_tree.apply_plan(expect=None)
    assert {name for name in document_tree.list_files() if ".git" not in name} == skipped_names


def test_backup_between_plan_and_apply_is_not_use(document_tree):
    paths = [document_tree.create_file(f"{index}.txt", age_days=400 + index) for index in range(30)]
    document_tree.plan_with_rules(("true", "archive"))
    for path in paths:
        path.read_bytes()
    document_tree.apply_plan()
    assert document_tree.list_files() == set()


def test_use_after_plan_is_detected_after_purge(planned_tree, cli, import_view_event):
    planned_tree.apply_plan("--action", "trash")
    cli("purge", "--yes", planned_tree / "b/3.txt", planned_tree / "b/4.tmp")
    import_view_event(planned_tree / "a/1.txt")
    assert "was used after" in planned_tree.apply_plan(expect=1).stderr
    assert planned_tree.list_files() == {"a/1.txt", "a/2.txt"}  # they move as one directory


def test_imported_id_outside_sources_is_never_touched(document_tree, cli, write_file, write_rules, home_directory):
    outside_path = home_directory / "secret"
    outside_path.write_text("not in any source")
    # The record claims that a directory scan found the file.
    record = {"id": str(outside_path), "size": outside_path.stat().st_size, internal_fields.SOURCE_KIND: "folder"}
    cli("import", write_file("things.jsonl", [record]))
    rule_set_path = write_rules(("true", {"action": "trash", "copies": 1}))
    decisions = cli("plan", "--json", "--rules", rule_set_path).records
    assert decisions[0]["action"] == "trash"

    document_tree.apply_plan()
    cli("purge", "--yes", outside_path)
    assert outside_path.exists()
    assert not (home_directory / "Ebbtide").exists()


def plan_to_archive_subdirectory(document_tree):
    document_tree.create_file("sub/a.txt", age_days=400)
    document_tree.create_file("stays.txt")
    document_tree.plan_with_rules(("idle > 1y", "archive"))


def replace_with_symlink(directory, new_location):
    """Move `directory` to `new_location`, and create a symlink to it at its old path."""
    directory.rename(new_location)
    directory.symlink_to(new_location)


def test_symlink_swapped_in_after_plan_is_not_followed(document_tree, home_directory):
    plan_to_archive_subdirectory(document_tree)
    replace_with_symlink(document_tree / "sub", home_directory / "elsewhere")
    assert "no longer exists" in document_tree.apply_plan(expect=1).stderr
    assert (home_directory / "elsewhere/a.txt").exists()


def test_symlink_swapped_in_during_apply_is_not_followed(document_tree, home_directory, run_after_rescan):
    plan_to_archive_subdirectory(document_tree)
    run_after_rescan(lambda: replace_with_symlink(document_tree / "sub", home_directory / "elsewhere"))
    assert "symlink" in document_tree.apply_plan(expect=1).stderr
    assert (home_directory / "elsewhere/a.txt").exists()
