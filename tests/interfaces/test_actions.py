"""Pins the JSON output and storage of the commands that plan, move, preserve and erase files."""

import shutil

from support.document_files import build_pdf
from support.filesystem import corrupt_file
from support.record_texts import write_invoice
from support.sample_home import SampleHome

RULES = (
    ('ext == "txt" and name not like "chapter*"', {"action": "archive"}),
    ('ext == "exe"', {"action": "trash"}),
    ('ext == "md"', {"category": "gold", "copies": 2, "visibility": "pin"}),
    ('ext == "log"', {"visibility": "hide"}),
    ('name == "conflict.txt"', {"action": "keep"}),
    ('name == "protected.txt"', {"forbid": "archive", "mark": "protected"}),
    ('ext in ["mp4", "srt"]', {"action": "archive"}),
    ('name like "chapter*"', {"action": "condense"}),
    ('ext == "csv" and idle > 500d', {"action": "archive"}),
)
FILE_NAMES = (
    *("old.txt", "conflict.txt", "protected.txt", "project/a.txt", "project/b.txt"),
    *("setup.exe", "thesis.md", "debug.log", "table.csv"),
    *("movie.mp4", "movie.srt"),
    *(f"book/chapter{index}.txt" for index in range(5)),
)


def create_space(document_tree):
    """Create files and rules that lead to every kind of step."""
    # The ages differ because the shipped rules do not move files that all have the same modification time.
    for index, name in enumerate(FILE_NAMES):
        document_tree.create_file(name, 400 + 3 * index)
    document_tree.configure_space(
        rules=[document_tree.write_rules(*RULES)],
        desktop=["pin", "hide", "tag"],
        vaults=[document_tree.home_directory / "vault1", document_tree.home_directory / "vault2"],
    )


def test_plan_and_apply(document_tree, recorder):
    create_space(document_tree)
    recorder.run_command("plan")
    recorder.run_command("plan --list")
    recorder.run_command("plan --free", "1B")
    recorder.run_command("status")
    for name in ("old.txt", "conflict.txt", "protected.txt", "table.csv"):
        recorder.run_command("explain", document_tree / name)
    recorder.run_command("plan")
    recorder.run_command("apply --no", document_tree / "old.txt")
    recorder.run_command("apply --reconsider")
    recorder.run_command("plan")
    steps = recorder.run_command("apply", "--yes", "--trash", "--up-to", "100%")
    assert {step["action"] for step in steps} == {"archive", "condense", "trash", "preserve", "pin", "hide", "tag"}
    for name in ("old.txt", "thesis.md"):
        recorder.run_command("explain", document_tree / name)
    recorder.run_command("find", "old")
    recorder.run_command("find", "thesis")
    recorder.run_command("find --near", document_tree / "project/a.txt")
    recorder.run_command("status")
    recorder.run_command("undo")
    recorder.run_command("history")
    recorder.run_command("history", 1)
    recorder.run_command("history", document_tree / "old.txt")
    recorder.run_command("audit")
    recorder.assert_snapshots("apply")


def test_verify_restore_and_purge(document_tree, recorder, home_directory):
    create_space(document_tree)
    document_tree.create_plan()
    document_tree.apply_plan("--up-to", "100%")
    recorder.run_command("verify")
    [vault_copy] = (home_directory / "vault1").rglob("data/thesis.md")
    corrupt_file(vault_copy)
    recorder.run_command("verify")
    recorder.run_command("restore", document_tree / "old.txt")
    recorder.run_command(
        "restore", document_tree / "thesis.md", "--version", 1, "--to", home_directory / "recovered.md"
    )
    document_tree.get_archive_path("project/b.txt").unlink()
    recorder.run_command("verify", expect=1)
    recorder.run_command("status", expect=None)
    recorder.run_command("verify --forget-missing", expect=None)
    purged_paths = [document_tree / name for name in ("thesis.md", "project/a.txt", "setup.exe", "debug.log")]
    recorder.run_command("purge", *purged_paths, "--yes", "--reason", "request")
    recorder.run_command("history")
    recorder.run_command("audit")
    recorder.assert_snapshots("verify")


def test_holds_and_labels(document_tree, recorder):
    create_space(document_tree)
    document_tree.create_plan()
    recorder.run_command("hold add", document_tree / "old.txt", document_tree / "project", "--reason", "litigation")
    recorder.run_command("hold add", "--when", 'ext == "exe"')
    recorder.run_command(
        "label", document_tree / "table.csv", "silver", "pin", "keep", "--copies", 1, "--reason", "in use"
    )
    recorder.run_command("label")
    recorder.run_command("plan")
    recorder.run_command("explain", document_tree / "table.csv")
    recorder.run_command("explain", document_tree / "old.txt")
    successor = document_tree.create_file("successor.txt", 400)
    (document_tree / "old.txt").unlink()
    recorder.run_command("plan")
    recorder.run_command("status")
    recorder.run_command("hold")
    recorder.run_command("hold list")
    recorder.run_command("hold resolve", document_tree / "old.txt", successor)
    recorder.run_command("hold release", document_tree / "project")
    recorder.run_command("label --clear", document_tree / "table.csv")
    recorder.run_command("audit")
    recorder.assert_snapshots("holds")


def test_offline_source(document_tree, recorder):
    create_space(document_tree)
    document_tree.create_plan()
    shutil.rmtree(document_tree.root)
    recorder.run_command("plan", expect=1)
    recorder.run_command("status", expect=None)
    recorder.run_command("sources list")
    recorder.assert_snapshots("offline")


def test_content(document_tree, recorder):
    for number in (1, 2):
        document_tree.create_file(f"scan{number}.pdf", content=build_pdf(write_invoice(number)))
    document_tree.configure_space()
    recorder.run_command("analyse")
    recorder.run_command("label --type", "contract", document_tree / "scan1.pdf")
    recorder.run_command("explain", document_tree / "scan2.pdf")
    recorder.assert_snapshots("content")


def test_disk_space(document_tree, recorder):
    SampleHome(document_tree.root)
    recorder.run_command("duplicates", document_tree.root)
    document_tree.create_plan()
    document_tree.apply_plan("--rule", "old-installers", "--rule", "idle-project-output")
    assert recorder.run_command("usage")[-1]["type"] == "trash"
    recorder.assert_snapshots("disk_space")
