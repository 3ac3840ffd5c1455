"""Tests which accesses count as use, and how files are treated where use cannot be observed."""

import mmap
import os
import time

import pytest
from support.filesystem import EBBTIDE_COMMAND, SECONDS_PER_DAY, require_programs, run_program

from ebbtide.adapters import watcher
from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.adapters.filesystem.open_files import list_open_paths_with_lsof
from ebbtide.adapters.filesystem.open_tracker import CLOCK_TOLERANCE_SECONDS

CLOCK_TICK_SECONDS = 0.02  # longer than one tick of the clock that the kernel uses for file times


def set_access_time(paths, seconds_ago):
    for path in paths:
        access_time_ns = int((time.time() - seconds_ago) * 1e9)
        os.utime(path, ns=(access_time_ns, path.stat().st_mtime_ns))


def overwrite_keeping_times(path, content):
    stat_result = path.stat()
    time.sleep(CLOCK_TICK_SECONDS)
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))


def list_used_names(space_cache):
    with space_cache.refresh_and_lock() as (_, assessment):
        return sorted(os.path.basename(decision.id) for decision in assessment if decision.buoyancy > 0.5)


def test_open_file_is_not_proposed(document_tree):
    path = document_tree.create_file("a.csv", age_days=1000)
    with path.open("ab"):
        assert document_tree.plan_actions() == {"a.csv": "keep"}
        assert "open in a running program" in document_tree.cli("explain", document_tree / "a.csv").unwrapped_stdout
    assert document_tree.plan_actions() == {"a.csv": "archive"}


def test_mapped_file_is_not_moved(document_tree):
    path = document_tree.create_file("a.csv", age_days=1000)
    document_tree.create_plan()
    with open(os.open(path, os.O_RDONLY | os.O_NOATIME), "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
    with mapping:
        result = document_tree.apply_plan("--json", expect=1)
    assert "open in a running program" in result.records[0]["note"]
    assert document_tree.list_files() == {"a.csv"}


def test_file_opened_during_copy_keeps_later_writes(document_tree, other_disk, monkeypatch):
    path = document_tree.create_file("a.csv", age_days=1000)
    document_tree.configure_space(archive=other_disk)
    document_tree.create_plan()
    opened_files = []
    apply_file_metadata = file_operations.apply_file_metadata

    def open_original_during_copy(*arguments):
        opened_files.append(path.open("ab"))
        apply_file_metadata(*arguments)

    monkeypatch.setattr(file_operations, "apply_file_metadata", open_original_during_copy)
    document_tree.apply_plan(expect=1)
    with opened_files[0] as file:
        file.write(b" and more")
    assert path.read_bytes() == b"a.csv and more"
    assert not document_tree.get_archive_path("a.csv", other_disk).exists()


def test_lsof_lists_open_paths(document_tree):
    require_programs("lsof")
    with document_tree.create_file("a b.txt").open():
        assert str(document_tree / "a b.txt") in list_open_paths_with_lsof()


@pytest.mark.parametrize("content", [b"x", b"longer than the content before"])
def test_write_with_preserved_times_is_an_edit(document_tree, content):
    path = document_tree.create_file("container.zip", age_days=1000)
    assert document_tree.plan_actions() == {"container.zip": "archive"}
    overwrite_keeping_times(path, content)
    assert document_tree.plan_actions() == {"container.zip": "keep"}
    assert document_tree.plan_actions() == {"container.zip": "keep"}  # a second scan agrees


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.chmod(0o600),
        lambda path: path.rename(path.with_name("b.zip")),
        lambda path: os.setxattr(path, "user.checksum", b"1"),
    ],
    ids=["chmod", "rename", "xattr"],
)
def test_metadata_change_is_no_edit(document_tree, change):
    path = document_tree.create_file("a.zip", age_days=1000)
    document_tree.create_plan()
    time.sleep(CLOCK_TICK_SECONDS)
    change(path)
    assert set(document_tree.plan_actions().values()) == {"archive"}


def test_backup_that_restores_access_times_is_no_edit(document_tree):
    paths = [document_tree.create_file(f"{index}.txt", age_days=1000 + index) for index in range(10)]
    document_tree.create_plan()
    for path in paths:
        overwrite_keeping_times(path, b"")
    assert set(document_tree.plan_actions().values()) == {"archive"}


def test_repeated_burst_is_use_but_repeated_sweep_is_not(document_tree):
    notes = [document_tree.create_file(f"notes/{index}.txt", age_days=1000 + index) for index in range(60)]
    clips = [document_tree.create_file(f"footage/{index}.pdf", age_days=1100 + index) for index in range(30)]
    for days_ago in (9, 8):
        set_access_time(notes + clips, days_ago * SECONDS_PER_DAY)
        assert set(document_tree.plan_actions().values()) == {"archive"}
    set_access_time(clips, 2 * SECONDS_PER_DAY)
    assert set(document_tree.plan_actions().values()) == {"archive"}
    set_access_time(clips, SECONDS_PER_DAY)
    directory_actions = {(os.path.dirname(name), action) for name, action in document_tree.plan_actions().items()}
    assert directory_actions == {("notes", "archive"), ("footage", "keep")}


@pytest.mark.parametrize("offset_days", [-3000, 3000])
def test_scan_under_wrong_clock_leaves_true_ages(document_tree, advance_clock, offset_days):
    document_tree.create_file("old/a.txt", age_days=1000)
    document_tree.create_file("current/edited.txt", age_days=3)
    document_tree.create_file("read/b.txt", age_days=1001, access_age_days=2)
    advance_clock(offset_days)
    document_tree.create_plan()
    time.sleep(CLOCK_TICK_SECONDS)
    document_tree.create_file("arrived/c.txt", age_days=1002 + offset_days)
    document_tree.create_plan()
    advance_clock(-offset_days)
    assert [name for name, action in document_tree.plan_actions().items() if action != "keep"] == ["old/a.txt"]
    assert document_tree.plan_with_rules(("age < 5d", {"copies": 1}))["current/edited.txt"]["copies"] == 1
    advance_clock(800)
    assert set(document_tree.plan_actions().values()) == {"archive"}


def test_noatime_demands_more_evidence(document_tree, cli, mounter):
    mounter.mount_tmpfs(document_tree.root, "noatime")
    document_tree.create_file("loose.txt", age_days=3000)
    document_tree.create_file("old/a.txt", age_days=1000)
    document_tree.create_file("older/b.txt", age_days=2000)
    assert document_tree.plan_actions() == {"loose.txt": "keep", "old/a.txt": "keep", "older/b.txt": "archive"}
    result = cli("plan")
    assert "noatime" in result.stderr
    assert "unused" not in result.stdout.lower()


def test_long_watch_compensates_for_noatime(document_tree, mounter, start_space_cache, advance_clock):
    mounter.mount_tmpfs(document_tree.root, "noatime")
    document_tree.create_file("loose.txt", age_days=1000)
    document_tree.configure_space()
    space_cache = start_space_cache()
    actions = []
    for _ in range(14):
        space_cache.refresh_and_save(full_scan=True)
        with space_cache.refresh_and_lock() as (_, assessment):
            actions += [decision.action for decision in assessment]
        advance_clock(29)
    assert actions == ["keep"] * 13 + ["archive"]


def test_daemon_counts_opens_but_not_its_own(document_tree, mounter, start_space_cache, monkeypatch):
    mounter.mount_tmpfs(document_tree.root, "noatime")
    monkeypatch.setattr(watcher, "_DEBOUNCE_SECONDS", 0)
    for index, name in enumerate(("read.txt", "indexed.txt", "other.txt")):
        document_tree.create_file(name, age_days=1000 + index, content=b"words %d" % index)
    document_tree.configure_space()
    space_cache = start_space_cache()
    assert "indexed.txt" in run_program(*EBBTIDE_COMMAND, "find", "words")
    time.sleep(3 * CLOCK_TOLERANCE_SECONDS)  # so that the next open cannot be attributed to `find`
    assert list_used_names(space_cache) == []
    (document_tree / "read.txt").read_bytes()
    assert list_used_names(space_cache) == ["read.txt"]


def test_own_read_does_not_count_as_an_open_file(document_tree):
    path = document_tree.create_file("a.txt", age_days=1000)
    descriptor, _ = open_noatime(str(path))
    with open(descriptor, "rb"):
        assert document_tree.plan_with_rules(("true", "archive"))["a.txt"]["action"] == "archive"
    with path.open("rb"):
        assert document_tree.plan_with_rules(("true", "archive"))["a.txt"]["action"] == "keep"
