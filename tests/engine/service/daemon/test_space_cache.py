"""Tests how a `SpaceCache` reacts to file changes, posted records and failures."""

import errno
import json
import os
import shutil
import time
from pathlib import Path

import inotify_simple
import pytest
from support.filesystem import SECONDS_PER_DAY, run_git

from ebbtide.adapters import watcher
from ebbtide.adapters.sources.folder import rename_detection
from ebbtide.adapters.sources.folder.walk import DirectoryWalker
from ebbtide.engine.service.daemon import source_monitor
from ebbtide.engine.service.runtime.app_context import AppContext

LONGER_THAN_TEST_SECONDS = 1800  # an interval that does not elapse unless the test advances the clock


def get_decisions(space_cache, *requested_paths):
    """Refresh the cache as a request for `requested_paths` would, and return all decisions by base name."""
    with space_cache.refresh_and_lock([str(path) for path in requested_paths]) as (_, assessment):
        return {os.path.basename(decision.id): decision for decision in assessment}


def get_row(space_cache, path):
    with space_cache.refresh_and_lock() as (_, assessment):
        return assessment.get_row(str(path))


def post_record(space_cache, record_type, **fields):
    space_cache.post_records(AppContext(), record_type, json.dumps([fields]).encode())


def declare_contract(space_cache, path):
    """Post the type "contract" for `path`. The category gold then shows which file has that row's history."""
    post_record(space_cache, "things", id=str(path), type="contract")


def test_only_the_changed_directory_is_rescanned(document_tree, start_space_cache, monkeypatch):
    for name in ("a/one.txt", "b/two.txt", "b/deep/three.txt"):
        document_tree.create_file(name, age_days=900)
    document_tree.configure_space()
    space_cache = start_space_cache()
    scanned_paths = []
    scan_directory = DirectoryWalker.scan_directory

    def record_and_scan(walker, directory):
        scanned_paths.append(directory.path)
        return scan_directory(walker, directory)

    monkeypatch.setattr(DirectoryWalker, "scan_directory", record_and_scan)
    document_tree.create_file("b/two.txt")
    assert get_decisions(space_cache)["two.txt"].buoyancy > 0.7
    assert get_decisions(space_cache)["one.txt"].buoyancy < 0.7
    assert scanned_paths == [str(document_tree / "b")]


def test_unreadable_directory_is_reported_until_readable(document_tree, start_space_cache, as_nobody):
    document_tree.create_file("locked/a.txt")
    document_tree.create_file("b.txt")
    document_tree.configure_space()
    space_cache = start_space_cache()
    for mode, expected_problem_count in ((0o000, 1), (0o700, 0)):
        (document_tree / "locked").chmod(mode)
        with as_nobody:
            assert len(get_decisions(space_cache)) == 2
        problems = [problem for problem in space_cache.problems if "locked (permission denied)" in problem]
        assert len(problems) == expected_problem_count


def test_burst_of_changes_causes_one_update(document_tree, start_space_cache):
    document_tree.configure_space()
    space_cache = start_space_cache()
    for index in range(200):
        document_tree.create_file(f"new/{index}.txt")
        post_record(space_cache, "events", time=1e9, resource=f"doc{index}", action="view")
    for _ in range(2):  # The second request causes no update.
        assert len(get_decisions(space_cache)) == 400
        assert space_cache.update_count == 2  # including the initial load


def test_transient_file_causes_no_assessment(document_tree, start_space_cache):
    note_path = document_tree.create_file("note.txt", age_days=50)
    document_tree.create_file("copy of note.txt", content=note_path.read_bytes())
    document_tree.configure_space()
    space_cache = start_space_cache()
    get_decisions(space_cache)
    initial_update_count = space_cache.update_count

    transient_path = document_tree / "transient.txt"
    transient_path.touch()
    transient_path.unlink()
    assert space_cache.is_update_due()
    assert len(get_decisions(space_cache)) == 2
    assert space_cache.update_count == initial_update_count

    note_path.write_text("new")
    assert get_decisions(space_cache)["note.txt"].buoyancy > 0.7
    assert space_cache.update_count == initial_update_count + 1


def test_history_follows_an_edited_and_renamed_file(document_tree, start_space_cache):
    path = document_tree.create_file("draft.txt", age_days=50)
    document_tree.configure_space()
    space_cache = start_space_cache()
    declare_contract(space_cache, path)
    assert get_decisions(space_cache)["draft.txt"].category == "gold"
    path.write_text("longer than before")
    intermediate_path = path.rename(document_tree / "intermediate.txt")
    intermediate_path.rename(document_tree / "other.txt")
    categories = {name: decision.category for name, decision in get_decisions(space_cache).items()}
    assert categories == {"other.txt": "gold"}


@pytest.mark.parametrize(
    ("seconds_past_limit", "should_keep_history"), [(-1, True), (1, False)], ids=["within limit", "after limit"]
)
def test_recreated_file_keeps_history_only_within_save_limit(
    document_tree, start_space_cache, home_directory, monkeypatch, seconds_past_limit, should_keep_history
):
    path = document_tree.create_file("draft.txt", age_days=50)
    document_tree.create_file("other.txt")  # An empty source would be treated as offline.
    os.link(path, home_directory / "second link")  # prevents the new file from reusing the inode
    document_tree.configure_space()
    space_cache = start_space_cache()
    declare_contract(space_cache, path)
    assert get_decisions(space_cache)["draft.txt"].category == "gold"
    original_row = get_row(space_cache, path)

    path.unlink()
    deletion_time = time.time()
    monkeypatch.setattr(time, "time", lambda: deletion_time)
    space_cache.refresh_and_save()
    assert "draft.txt" not in get_decisions(space_cache)

    creation_time = deletion_time + rename_detection._MAX_SAVE_SECONDS + seconds_past_limit
    monkeypatch.setattr(time, "time", lambda: creation_time)
    path.write_text("the new version")
    category = get_decisions(space_cache)["draft.txt"].category
    assert (category == "gold") == should_keep_history
    assert (get_row(space_cache, path) == original_row) == should_keep_history


# Each of these operations calls `on_intermediate_state` between its steps, and returns the document's final path.


def save_through_temporary_file(path, on_intermediate_state):
    """Save `path` as the JetBrains editors do."""
    temporary_path = path.with_name(f"{path.name}___jb_tmp___")
    temporary_path.write_text("the new version")
    on_intermediate_state()
    backup_path = path.rename(path.with_name(f"{path.name}___jb_old___"))
    on_intermediate_state()
    temporary_path.rename(path)
    on_intermediate_state()
    backup_path.unlink()
    return path


def save_with_backup(path, on_intermediate_state):
    path.rename(path.parent.parent / "b/backup.txt")
    on_intermediate_state()
    path.write_text("the new version")
    return path


def move_by_copying(path, on_intermediate_state):
    copy_path = Path(shutil.copy2(path, path.parent.parent / "b"))
    on_intermediate_state()
    path.unlink()
    return copy_path


def rename_to_backup(path, _on_intermediate_state):
    return path.rename(path.with_suffix(".bak"))


@pytest.mark.parametrize(
    "operation", [save_through_temporary_file, save_with_backup, move_by_copying, rename_to_backup]
)
def test_history_and_hold_survive_a_scan_mid_operation(document_tree, start_space_cache, cli, monkeypatch, operation):
    monkeypatch.setattr(rename_detection, "_MAX_SAVE_SECONDS", LONGER_THAN_TEST_SECONDS)
    path = document_tree.create_file("a/template.txt", age_days=50)
    document_tree.create_file("b/other.txt")
    document_tree.configure_space()
    cli("hold", "add", path)
    space_cache = start_space_cache()
    declare_contract(space_cache, path)
    final_path = operation(path, space_cache.refresh_and_save)
    gold_ids = [decision.id for decision in get_decisions(space_cache).values() if decision.category == "gold"]
    assert gold_ids == [str(final_path)]
    assert "on hold" in cli("purge", final_path, "--yes", expect=1).stderr


def test_hold_on_a_copy_survives_deletion_of_the_original(document_tree, start_space_cache, cli):
    path = document_tree.create_file("a/x.txt", age_days=50)
    document_tree.create_file("b/other.txt")
    document_tree.configure_space()
    space_cache = start_space_cache()
    copy_path = move_by_copying(path, lambda: cli("hold", "add", document_tree / "b/x.txt"))
    space_cache.refresh_and_save()
    assert "on hold" in cli("purge", copy_path, "--yes", expect=1).stderr


def test_single_read_counts_as_use_but_bulk_read_does_not(document_tree, start_space_cache, monkeypatch):
    def list_buoyant_names():
        return sorted(name for name, decision in get_decisions(space_cache).items() if decision.buoyancy > 0.5)

    monkeypatch.setattr(watcher, "_DEBOUNCE_SECONDS", LONGER_THAN_TEST_SECONDS)
    monkeypatch.setattr(watcher, "_MAX_DEBOUNCE_SECONDS", LONGER_THAN_TEST_SECONDS)
    paths = [document_tree.create_file(f"{index}.txt", age_days=900) for index in range(60)]
    bulk_read_paths = paths[:40]
    document_tree.configure_space()
    space_cache = start_space_cache()
    for index, path in enumerate(bulk_read_paths):
        path.read_bytes()
        if index % 10 == 3:  # A write causes a scan of the directory while the bulk read is incomplete.
            document_tree.create_file("busy.log")
            get_decisions(space_cache)
    monkeypatch.setattr(watcher, "_DEBOUNCE_SECONDS", 0)
    assert list_buoyant_names() == ["busy.log"]

    # The bulk read is moved into the past, so that the next read is not counted as part of it.
    for path in bulk_read_paths:
        os.utime(path, (time.time() - 3000, path.stat().st_mtime))
    paths[50].read_bytes()
    assert list_buoyant_names() == ["50.txt", "busy.log"]


def test_git_commit_is_detected(document_tree, start_space_cache, write_rules):
    repository = document_tree / "repo"
    document_tree.create_file("repo/deep/a.txt", age_days=900)
    run_git(repository, "init")
    document_tree.configure_space(rules=[write_rules(("true", {"action": "archive"}))])
    space_cache = start_space_cache()
    assert get_decisions(space_cache)["a.txt"].action == "archive"
    run_git(repository, "add", ".")
    run_git(repository, "commit", "-m", "first")
    assert get_decisions(space_cache)["a.txt"].action == "keep"


def test_inotify_queue_overflow_causes_a_full_scan(document_tree, start_space_cache):
    # The kernel merges identical consecutive events, so the events must alternate between two files.
    noisy_paths = [document_tree.create_file(f"noisy/{name}") for name in ("a.txt", "b.txt")]
    document_tree.create_file("quiet/old.txt")
    document_tree.configure_space()
    space_cache = start_space_cache()
    [watch_state] = space_cache._source_monitor._watch_states.values()
    queue_capacity = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with watch_state.watcher._lock:  # keeps the watcher's thread from draining the kernel's queue
        for index in range(queue_capacity + 10):
            os.utime(noisy_paths[index % 2])
        document_tree.create_file("quiet/unreported.txt")
    assert "unreported.txt" in get_decisions(space_cache)
    assert watch_state.changes.directories is None


def test_inotify_watch_limit_falls_back_to_polling(document_tree, start_space_cache, monkeypatch, advance_clock):
    def raise_watch_limit_error(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(inotify_simple.INotify, "add_watch", raise_watch_limit_error)
    monkeypatch.setattr(source_monitor, "_SCAN_INTERVAL_FACTOR", 0)
    monkeypatch.setattr(source_monitor, "_MIN_SCAN_INTERVAL_SECONDS", LONGER_THAN_TEST_SECONDS)
    old_path = document_tree.create_file("a/old.txt", age_days=900)
    document_tree.configure_space(schedule={"max_age": "1d"})  # Only the polling interval may cause an update.
    space_cache = start_space_cache()
    assert "max_user_watches" in space_cache.problems[0]

    # Between two polls, only the paths that a request names are rescanned.
    document_tree.create_file("a/old.txt")
    document_tree.create_file("b/unrequested.txt")
    assert get_decisions(space_cache)["old.txt"].buoyancy < 0.1
    assert get_decisions(space_cache, old_path)["old.txt"].buoyancy > 0.7
    assert "unrequested.txt" not in get_decisions(space_cache)
    new_path = document_tree.create_file("c/d/new.txt")
    assert "new.txt" in get_decisions(space_cache, new_path)

    document_tree.create_file("a/later.txt")
    advance_clock(LONGER_THAN_TEST_SECONDS / SECONDS_PER_DAY)
    assert space_cache.is_update_due()
    space_cache.refresh_and_save()
    assert "later.txt" in get_decisions(space_cache)


def test_assessment_older_than_max_age_is_recomputed(document_tree, start_space_cache, monkeypatch):
    document_tree.create_file("a.txt")
    document_tree.configure_space(schedule={"max_age": "1h"})
    space_cache = start_space_cache()
    start_time = time.time()
    initial_buoyancy = get_decisions(space_cache)["a.txt"].buoyancy
    monkeypatch.setattr(time, "time", lambda: start_time + 3000)
    assert get_decisions(space_cache)["a.txt"].buoyancy == initial_buoyancy
    monkeypatch.setattr(time, "time", lambda: start_time + 4000)
    assert get_decisions(space_cache)["a.txt"].buoyancy < initial_buoyancy


def test_posts_and_queries_work_while_the_space_is_locked(document_tree, start_space_cache, cli):
    document_tree.configure_space()
    space_cache = start_space_cache()
    with AppContext().lock_space("default"):
        post_record(space_cache, "events", time="2026-01-01", resource="memo", action="view")
        path = document_tree.create_file("new.txt")
        assert list(get_decisions(space_cache)) == ["memo", "new.txt"]
        path.rename(document_tree / "newer.txt")
    cli("plan")
    space_cache.refresh_and_save()
    assert list(get_decisions(space_cache)) == ["memo", "newer.txt"]
    assert document_tree.get_status()["events"] == 3


def test_rules_that_fail_on_data_fall_back_to_last_revision(document_tree, start_space_cache, write_rules):
    document_tree.configure_space(rules=[write_rules(("true", {"copies": 5}))])
    space_cache = start_space_cache()
    post_record(space_cache, "things", id="memo", pages="many")
    write_rules(("pages > 3", {"copies": 7}), fields={"pages": "number"})
    assert get_decisions(space_cache)["memo"].copies == 5
    assert "declare pages as number" in space_cache.problems[0]

    post_record(space_cache, "things", id="memo", pages=4)
    assert get_decisions(space_cache)["memo"].copies == 7
    assert space_cache.problems == []


def test_offline_source_is_kept_and_watched_again(document_tree, start_space_cache, home_directory):
    document_tree.create_file("sub/old.txt", age_days=2000)
    document_tree.configure_space()
    space_cache = start_space_cache()
    assert get_decisions(space_cache)["old.txt"].action == "archive"
    offline_path = document_tree.root.rename(home_directory / "unplugged")
    assert get_decisions(space_cache)["old.txt"].action == "keep"
    offline_path.rename(document_tree.root)
    assert get_decisions(space_cache)["old.txt"].action == "archive"
    document_tree.create_file("sub/new.txt")
    assert "new.txt" in get_decisions(space_cache)
