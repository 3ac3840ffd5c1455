"""Tests that planning one subdirectory reads the rest of the source only if it must."""

import pytest

from ebbtide.adapters.sources.folder.walk import DirectoryWalker


@pytest.fixture
def read_directories(monkeypatch):
    """Return a list that receives the name of each directory that a scan reads."""
    names = []
    scan_directory = DirectoryWalker.scan_directory

    def record_and_scan(walker, directory):
        names.append(directory.path.rpartition("/")[2])
        return scan_directory(walker, directory)

    monkeypatch.setattr(DirectoryWalker, "scan_directory", record_and_scan)
    return names


@pytest.fixture
def scanned_tree(document_tree, monkeypatch):
    monkeypatch.setattr("ebbtide.adapters.sources.folder.incremental_lister._MIN_ENTRIES_FOR_SCAN_CACHE", 0)
    for index in range(8):
        document_tree.create_file(f"large/{index}.txt", age_days=1000 + index)
    document_tree.create_file("small/old.txt", age_days=1500)
    document_tree.create_plan()
    return document_tree


def test_unchanged_subdirectory_is_planned_without_scanning_the_rest(scanned_tree, cli):
    scanned_tree.create_file("large/new.txt")

    [decision] = cli("plan", scanned_tree / "small", "--json").records

    assert decision["action"] == "archive"
    assert scanned_tree.get_status()["documents"] == 9


@pytest.mark.parametrize("change", [{"age_days": 0}, {"age_days": 1500, "access_age_days": 0}])
def test_change_in_the_subdirectory_is_noticed(scanned_tree, cli, read_directories, change):
    scanned_tree.create_file("small/old.txt", **change)

    [decision] = cli("plan", scanned_tree / "small", "--json").records

    assert decision["action"] == "keep"
    assert "small" in read_directories
    assert "large" not in read_directories


def test_file_that_is_moved_into_the_subdirectory_keeps_its_history(scanned_tree, cli):
    (scanned_tree / "large/0.txt").rename(scanned_tree / "small/moved.txt")

    decisions = cli("plan", scanned_tree / "small", "--json").records

    assert [decision["action"] for decision in decisions] == ["archive", "archive"]
    assert scanned_tree.get_status()["documents"] == 9


def test_next_full_scan_detects_an_edit_outside_the_subdirectory(scanned_tree, cli):
    scanned_tree.create_file("large/0.txt")
    scanned_tree.create_file("small/new.txt")
    cli("plan", scanned_tree / "small")

    decisions = cli("plan", "--json", "--action", "keep").records

    assert str(scanned_tree / "large/0.txt") in [decision["id"] for decision in decisions]


@pytest.mark.parametrize("retained_bytes", [0, 100, -100])
def test_truncated_scan_cache_causes_a_full_scan(scanned_tree, cli, home_directory, read_directories, retained_bytes):
    cache_path = home_directory / "state/scans/default.cache"
    cache_path.write_bytes(cache_path.read_bytes()[:retained_bytes])
    scanned_tree.create_file("small/new.txt")

    cli("plan", scanned_tree / "small")

    assert "large" in read_directories


def test_partial_scans_do_not_postpone_the_daily_full_scan(scanned_tree, cli, read_directories, advance_clock):
    for name, expects_full_scan in (("first.txt", False), ("second.txt", True)):
        advance_clock(0.7)
        scanned_tree.create_file(f"small/{name}")
        cli("plan", scanned_tree / "small")
        assert ("large" in read_directories) == expects_full_scan


def test_purge_removes_the_name_from_the_scan_cache(scanned_tree, cli, home_directory, set_prompt_answers):
    set_prompt_answers("yes")

    cli("purge", scanned_tree / "small/old.txt", "--reason", "asked")

    assert not any(b"old.txt" in path.read_bytes() for path in (home_directory / "state/scans").iterdir())


def test_apply_notices_a_new_reference_from_outside_the_subdirectory(scanned_tree, cli):
    scanned_tree.create_file("large/index.md", content=b"[old](../small/old.txt)")
    cli("plan", scanned_tree / "small")

    scanned_tree.apply_plan(expect=None)

    assert (scanned_tree / "small/old.txt").exists()
