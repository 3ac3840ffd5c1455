"""Tests promise 3 of docs/safety.md: after a crash, each file is intact at the location that the journal records."""

import itertools
import os
import random
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import bagit
import pytest
from support.crash_points import MIN_CRASH_POINT_COUNT, clear_directory, run_with_crash
from support.daemon_process import wait_until
from support.filesystem import EBBTIDE_COMMAND, find_traces

from ebbtide.engine.service.runtime.app_context import AppContext

FILES_PER_BAG = 6
GENERATED_FILE_NAMES = (".hidden", "Ebbtide index.txt")
POLL_INTERVAL_SECONDS = 0.001
MAX_KILL_DELAY_SECONDS = 0.15


class DiskContents(NamedTuple):
    """The files in the source, the archives, the vault and the Trash, by category."""

    document_digests_by_path: dict[str, str]
    vault_file_count: int
    names_with_trash_info: set[str]


def read_disk_contents(document_tree, other_disk):
    """Classify every file that Ebbtide could have written. A leftover temporary file counts as a document."""
    home_directory = document_tree.home_directory
    document_digests_by_path = {}
    vault_file_count = 0
    names_with_trash_info = set()
    for directory in (document_tree.root, home_directory / "Ebbtide", home_directory / ".local", other_disk):
        for relative_path, digest in document_tree.read_digests(directory).items():
            path = directory / relative_path
            if "/Vault/" in str(path):
                vault_file_count += 1
            elif path.name.endswith(".trashinfo"):
                names_with_trash_info.add(path.stem)
            elif path.name not in GENERATED_FILE_NAMES:
                document_digests_by_path[str(path)] = digest
    return DiskContents(document_digests_by_path, vault_file_count, names_with_trash_info)


def replay_moves(steps, document_ids):
    """Return the path of each document by id, according to the completed moves among the journal's `steps`."""
    paths_by_id = {document_id: document_id for document_id in document_ids}
    for step in steps:
        if step["state"] == "done" and step["action"] in ("archive", "trash", "condense"):
            paths_by_id[step["id"]] = step["place"] if step["way"] == "do" else step["id"]
    return paths_by_id


def assert_journal_matches_disk(document_tree, other_disk, original_digests):
    """Assert that each document is intact at the path that the journal records, and that there is no other file.

    This runs `history`, which performs crash recovery first. `original_digests` is keyed by relative path.
    """
    # PostgreSQL releases the lock of a dead client asynchronously, and a reader recovers only an unlocked space.
    wait_until(lambda: not AppContext().open_database("default").is_run_locked())
    steps = document_tree.cli("history", "--json").records
    assert "intended" not in {step["state"] for step in steps}

    digests_by_id = {str(document_tree / name): digest for name, digest in original_digests.items()}
    paths_by_id = replay_moves(steps, digests_by_id)
    disk_contents = read_disk_contents(document_tree, other_disk)
    expected_digests = {paths_by_id[document_id]: digest for document_id, digest in digests_by_id.items()}
    assert disk_contents.document_digests_by_path == expected_digests

    trashed_names = {Path(path).name for path in paths_by_id.values() if "/Trash/" in path}
    assert disk_contents.names_with_trash_info == trashed_names

    bag_paths = [step["place"] for step in steps if step["action"] == "preserve" and step["state"] == "done"]
    assert disk_contents.vault_file_count == FILES_PER_BAG * len(bag_paths)
    for bag_path in bag_paths:
        assert bagit.Bag(bag_path).validate()


class CrashCase(NamedTuple):
    """A rule effect, and the files to which it is applied."""

    effect: dict[str, str | int]
    file_names: tuple[str, ...] = ("sub/a.txt",)
    is_cross_device: bool = False


TWO_FILE_NAMES = ("sub/a.txt", "sub/contract.txt")
CRASH_CASES = {
    "archive": CrashCase({"action": "archive"}, file_names=TWO_FILE_NAMES),
    "archive on other disk": CrashCase({"action": "archive"}, is_cross_device=True),
    "trash": CrashCase({"action": "trash"}),
    "condense": CrashCase({"action": "condense"}, file_names=TWO_FILE_NAMES),
    "preserve": CrashCase({"copies": 1}),
    "pin": CrashCase({"visibility": "pin", "category": "gold"}),
    "hide": CrashCase({"visibility": "hide"}),
}
UNDOABLE_CASE_NAMES = [name for name in CRASH_CASES if name != "preserve"]
APPLY_ARGUMENTS = ("apply", "--yes", "--trash")


@pytest.fixture
def assert_crash_safe(document_tree, cli, home_directory, other_disk, delete_store):
    """Return a function that crashes a command at each crash point in turn, and asserts that nothing is lost.

    Each attempt starts from a new tree and a new plan for the `CrashCase`. If `apply_first` is true, the plan is
    applied before the command runs.
    """

    def crash_at_every_point(case, arguments, *, apply_first=False):
        settings = {"desktop": ["pin", "hide", "tag"]}
        if case.is_cross_device:
            settings["archive"] = other_disk

        for crash_index in itertools.count():
            delete_store()
            clear_directory(home_directory)
            clear_directory(other_disk)
            for name in case.file_names:
                path = document_tree.create_file(name, age_days=400)
                os.setxattr(path, "user.note", b"kept")
            original_metadata, original_digests = document_tree.take_snapshot()
            document_tree.configure_space(**settings)
            document_tree.plan_with_rules(("true", case.effect))
            if apply_first:
                document_tree.apply_plan()

            has_crashed = run_with_crash(arguments, crash_index)
            assert_journal_matches_disk(document_tree, other_disk, original_digests)

            cli("undo", expect=None)
            restored_metadata, restored_digests = document_tree.take_snapshot()
            assert restored_digests == original_digests
            for name in case.file_names:
                document_id = str(document_tree / name)
                assert restored_metadata[document_id] == original_metadata[document_id]
            assert not list(home_directory.glob("Ebbtide/Pinned/*"))
            if not has_crashed:
                break
        assert crash_index >= MIN_CRASH_POINT_COUNT

    return crash_at_every_point


@pytest.mark.parametrize("case_name", CRASH_CASES)
def test_crash_during_apply_loses_nothing(assert_crash_safe, case_name):
    assert_crash_safe(CRASH_CASES[case_name], APPLY_ARGUMENTS)


@pytest.mark.parametrize("case_name", UNDOABLE_CASE_NAMES)
def test_crash_during_undo_loses_nothing(assert_crash_safe, case_name):
    assert_crash_safe(CRASH_CASES[case_name], ["undo"], apply_first=True)


@pytest.mark.stores("postgres")
def test_crash_during_apply_loses_nothing_on_postgres(assert_crash_safe):
    assert_crash_safe(CRASH_CASES["archive"], APPLY_ARGUMENTS)


@pytest.fixture
def reset_to_preserved_file(document_tree, home_directory, delete_store):
    """Return a function that deletes all state, creates zebra.txt with one vault copy, and returns that file's path."""

    def reset_state():
        delete_store()
        clear_directory(home_directory)
        document_path = document_tree.create_file("zebra.txt", age_days=400)
        document_tree.create_file("other.txt")
        document_tree.plan_with_rules(("idle > 1y", {"copies": 1}))
        document_tree.apply_plan()
        return document_path

    return reset_state


def assert_file_and_bag_are_intact(document_tree):
    """Assert that the tree and the vault are as `reset_to_preserved_file` left them."""
    assert document_tree.list_files() == {"zebra.txt", "other.txt"}
    assert (document_tree / "zebra.txt").read_text() == "zebra.txt"
    bag_path = next(document_tree.home_directory.rglob("bagit.txt")).parent
    assert bagit.Bag(str(bag_path)).validate()


def test_interrupted_purge_erases_everything_or_nothing(reset_to_preserved_file, cli, home_directory):
    receipts_directory = home_directory / "state/receipts"
    for crash_index in itertools.count():
        document_path = reset_to_preserved_file()
        has_crashed = run_with_crash(["purge", "--yes", document_path], crash_index)
        cli("status")  # runs crash recovery

        has_vault_copy = any(home_directory.rglob("bagit.txt"))
        if has_vault_copy:
            assert document_path.exists()
            assert not receipts_directory.exists()
        else:
            assert not find_traces(home_directory, "zebra")
            assert receipts_directory.exists()
        if not has_crashed:
            break
    assert crash_index >= MIN_CRASH_POINT_COUNT


def test_interrupted_restore_can_be_repeated(reset_to_preserved_file, document_tree, cli):
    for crash_index in itertools.count():
        document_path = reset_to_preserved_file()
        document_path.unlink()
        has_crashed = run_with_crash(["restore", document_path], crash_index)
        cli("status")  # runs crash recovery

        cli("restore", document_path, expect=None)
        assert_file_and_bag_are_intact(document_tree)
        if not has_crashed:
            break
    assert crash_index >= MIN_CRASH_POINT_COUNT


def test_interrupted_repair_can_be_repeated(reset_to_preserved_file, document_tree, cli, home_directory):
    for crash_index in itertools.count():
        reset_to_preserved_file()
        payload_path = next(home_directory.rglob("data/zebra.txt"))
        payload_path.write_text("corrupt")
        has_crashed = run_with_crash(["verify"], crash_index)
        cli("status")  # runs crash recovery

        cli("verify", expect=None)
        assert_file_and_bag_are_intact(document_tree)
        if not has_crashed:
            break
    assert crash_index >= MIN_CRASH_POINT_COUNT


def run_and_kill(arguments, database_path, delay_seconds):
    """Start a command, and kill it `delay_seconds` after its first write to `database_path`.

    Returns:
        The process's return code, which is `-signal.SIGKILL` unless the command had already ended.
    """
    initial_mtime_ns = database_path.stat().st_mtime_ns
    with subprocess.Popen([*EBBTIDE_COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and database_path.stat().st_mtime_ns == initial_mtime_ns:
            time.sleep(POLL_INTERVAL_SECONDS)
        time.sleep(delay_seconds)
        process.kill()
    return process.returncode


@pytest.mark.parametrize(("seed", "is_cross_device"), [(0, False), (1, True), (2, False), (3, True)])
@pytest.mark.stores("sqlite")  # the test polls the database file
def test_sigkill_during_run_loses_nothing(document_tree, cli, home_directory, other_disk, seed, is_cross_device):
    rng = random.Random(seed)
    for index in range(300):
        extension = rng.choice(["txt", "tmp", "pdf"])
        content = rng.randbytes(rng.randrange(8, 50_000))
        document_tree.create_file(f"{index % 7}/{index}.{extension}", age_days=400 + index, content=content)
    original_digests = document_tree.read_digests(document_tree.root)
    settings = {"archive": other_disk} if is_cross_device else {}
    document_tree.configure_space(**settings)
    document_tree.plan_with_rules(
        ('ext == "tmp"', "trash"),
        ('ext != "tmp"', "archive"),
        ('ext == "pdf"', {"copies": 1}),
    )

    database_path = home_directory / "state/spaces/default.db"
    uncapped_apply = [*APPLY_ARGUMENTS, "--up-to", "100%"]
    return_codes = []
    for arguments in (uncapped_apply, uncapped_apply, uncapped_apply, ["undo"]):
        delay_seconds = rng.uniform(0, MAX_KILL_DELAY_SECONDS)
        return_codes.append(run_and_kill(arguments, database_path, delay_seconds))
        assert_journal_matches_disk(document_tree, other_disk, original_digests)
    assert -signal.SIGKILL in return_codes

    # Undo every run; `undo` fails once there is none left.
    while cli("undo", expect=None).exit_status == 0:
        pass
    assert document_tree.read_digests(document_tree.root) == original_digests
