"""Tests promise 6 of docs/safety.md: unattended moves are opt-in, delayed and capped, and no step fills a disk."""

import os
import shlex
import sys
from pathlib import Path

import pytest
from support.filesystem import EBBTIDE_COMMAND, run_in_mount_namespace

pytestmark = pytest.mark.stores

CLI_WITHOUT_FREE_SPACE_CHECK = """
from ebbtide.adapters.filesystem import file_operations
assert hasattr(file_operations, "require_free_space")
file_operations.require_free_space = lambda *arguments: None
import ebbtide.adapters.cli.__main__
"""


def test_noninteractive_moves_are_capped_across_runs(document_tree, cli, set_prompt_answers):
    # The directories 0, 1 and 2 have 60 files each, and the directory 3 has 20.
    for index in range(200):
        document_tree.create_file(f"{index // 60}/{index}.txt", age_days=400 + index)
    document_tree.plan_with_rules(("true", "archive"))
    assert "--up-to 100%" in document_tree.apply_plan(expect=1).stderr
    assert len(document_tree.list_files()) == 200

    # The cap covers the moves of thirty days, so the first run counts against the second.
    document_tree.apply_plan(document_tree / "0")
    assert "120 files of 200 files" in document_tree.apply_plan(document_tree / "1", expect=1).stderr
    document_tree.apply_plan(document_tree / "1", "--up-to", "60%")

    # An approval at the prompt is not capped.
    set_prompt_answers("y")
    cli("apply")
    assert document_tree.list_files() == set()


def test_move_cap_counts_bytes(document_tree):
    document_tree.create_file("film", age_days=400, size=2 * 10**9)
    document_tree.plan_with_rules(("true", "archive"))
    assert "2.0 GB" in document_tree.apply_plan(expect=1).stderr


def test_unattended_archiving_is_opt_in_and_waits_a_week(planned_tree, plan_by_extension, cli, advance_clock):
    def plan_and_apply_unattended():
        plan_by_extension()
        cli("apply", "--unattended", "--trash")

    # Day 6: enabled, but the week is not over.
    planned_tree.configure_space(unattended=["archive"])
    advance_clock(6)
    plan_and_apply_unattended()
    assert len(planned_tree.list_files()) == 4

    # Day 8: the week is over, but the setting is off.
    planned_tree.configure_space()
    advance_clock(2)
    plan_and_apply_unattended()
    assert len(planned_tree.list_files()) == 4

    planned_tree.configure_space(unattended=["archive"])
    plan_and_apply_unattended()
    assert planned_tree.list_files() == {"b/4.tmp"}

    # Unattended trashing is a configuration error.
    planned_tree.configure_space(unattended=["trash"])
    cli("apply", "--unattended", expect=2)


def test_insufficient_disk_space_loses_nothing(document_tree, home_directory):
    document_tree.create_file("large", age_days=400, content=os.urandom(2_000_000))
    document_tree.create_file("small", age_days=400)
    (home_directory / "usb").mkdir()
    document_tree.configure_space(archive=home_directory / "usb/archive", vaults=[home_directory / "usb/vault"])
    document_tree.plan_with_rules(("size > 1MB", "archive"), ("true", {"copies": 1}))
    original_snapshot = document_tree.take_snapshot()

    # The second run skips the check for free space, as if another program had filled the disk after that check.
    script = f"""
        mount -t tmpfs -o size=1m small usb
        {shlex.join(EBBTIDE_COMMAND)} apply --yes
        "$0" -c {shlex.quote(CLI_WITHOUT_FREE_SPACE_CHECK)} apply --yes
        find usb -type f
    """
    result = run_in_mount_namespace(script, sys.executable, cwd=home_directory)

    # Each run fails once for the vault and once for the archive.
    assert result.stderr.count("not enough disk space") == 2
    assert result.stderr.count("no space left on device") == 2
    payload_and_temporary_names = [
        Path(line).name for line in result.stdout.splitlines() if "/data/" in line or ".part" in line
    ]
    assert payload_and_temporary_names == ["small"]
    assert document_tree.take_snapshot() == original_snapshot


def test_file_that_is_trashed_out_of_a_whole_directory_counts_once(document_tree):
    for index in range(120):
        document_tree.create_file(f"old/{index}.{'tmp' if index % 2 else 'txt'}", age_days=400 + index)
        document_tree.create_file(f"new {index}.md")
    document_tree.plan_with_rules(('ext == "tmp"', "trash"), ('ext == "txt"', "archive"))

    assert "120 files of 240" in document_tree.apply_plan("--up-to", "49%", expect=1).stderr
