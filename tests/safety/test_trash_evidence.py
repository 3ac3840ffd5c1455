"""Tests that trashing a file needs two independent indicators, and that a duplicate needs a retained copy."""

import pytest

from ebbtide.adapters.targets.trash import TrashTarget

TRASH_DUPLICATES = ("has(duplicate_of)", "trash")
ISO_SECTOR_BYTES = 2048
BOOTABLE_IMAGE = bytes(17 * ISO_SECTOR_BYTES) + b"\0CD001\1EL TORITO SPECIFICATION"
DATA_IMAGE = bytes(16 * ISO_SECTOR_BYTES) + b"\1CD001"


@pytest.mark.parametrize(
    ("name", "content", "is_trashed"),
    [
        ("Work/film.crdownload", None, True),
        ("Downloads/film.mkv.part", None, True),
        ("Downloads/tool-1.2.dmg", None, True),
        ("Work/tmp/x.tmp", None, True),
        ("Work/empty.tmp", b"", True),
        ("Work/~$report.docx", None, True),
        ("Work/tool.deb", b"!<arch>\ndebian-binary", True),
        ("Work/tool-1.2.exe", b"MZ Nullsoft Install System", True),
        ("Work/ubuntu.iso", BOOTABLE_IMAGE, True),
        ("Work/bracket.part", None, False),
        ("Work/station.temp", None, False),
        ("Work/station.tmp", None, False),
        ("Work/gearbox_v1.2.pkg", None, False),
        ("Work/Holiday 2014.08.dmg", None, False),
        ("Work/Big win 2016.iso", DATA_IMAGE, False),
        ("Work/slideshow-12.06.2015.exe", b"MZ", False),
        ("Work/setup.exe", b"not a program", False),
        ("Downloads/party.zip.1.part", None, False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_trash_needs_second_indicator(document_tree, name, content, is_trashed):
    document_tree.create_file(name, age_days=400, content=content)
    assert (document_tree.plan_actions()[name] == "trash") is is_trashed


@pytest.mark.parametrize("directory", ["#recycle", "@Recently-Snapshot/1", "Photos/Bin", "tmp/deep", "daily.0/x"])
def test_copy_in_transient_directory_is_not_retained(document_tree, directory):
    document_tree.create_file(f"{directory}/notes.pdf", age_days=500, content=b"same")
    document_tree.create_file("Trash/notes.pdf", age_days=600, content=b"same")
    plan = document_tree.plan_with_rules(TRASH_DUPLICATES)
    assert "r0" not in {rule for decision in plan.values() for rule in decision["rules"]}
    document_tree.create_file("Work/notes (1).pdf", age_days=400, content=b"same")
    assert document_tree.plan_with_rules(TRASH_DUPLICATES)["Work/notes (1).pdf"]["action"] == "keep"


def test_retained_copy_moved_to_recycle_bin_after_plan(document_tree):
    document_tree.create_file("Work/notes.pdf", age_days=500, content=b"same")
    document_tree.create_file("Other/notes (1).pdf", age_days=400, content=b"same")
    assert document_tree.plan_actions()["Other/notes (1).pdf"] == "trash"
    (document_tree / "Work").rename(document_tree / "Deleted Items")
    document_tree.apply_plan(expect=1)
    assert "Other/notes (1).pdf" in document_tree.list_files()


def test_duplicate_returns_if_retained_copy_vanishes_with_it(document_tree, monkeypatch):
    retained_path = document_tree.create_file("notes.pdf", age_days=500, content=b"same")
    document_tree.create_file("notes (1).pdf", age_days=400, content=b"same")
    document_tree.plan_with_rules(TRASH_DUPLICATES)
    execute_steps = TrashTarget.execute_steps

    def execute_and_delete_retained_copy(*arguments):
        execute_steps(*arguments)
        retained_path.unlink(missing_ok=True)

    monkeypatch.setattr(TrashTarget, "execute_steps", execute_and_delete_retained_copy)
    result = document_tree.apply_plan("--json", expect=None)
    assert [(step["way"], step["state"]) for step in result.records] == [("do", "done"), ("undo", "done")]
    assert document_tree.list_files() == {"notes (1).pdf"}
    assert result.exit_status == 1


@pytest.mark.parametrize("command", [("mount", "--bind"), ("bindfs",)])
def test_file_is_no_duplicate_of_itself(document_tree, mounter, command):
    document_tree.create_file("incoming/slides.pdf", age_days=1000)
    mount_point = document_tree / "Downloads"
    mounter.run_mount_command(mount_point, *command, document_tree / "incoming", mount_point)
    plan = document_tree.create_plan()
    assert {(decision["action"], decision["category"]) for decision in plan.values()} == {("keep", "silver")}
    assert (
        "visible at two paths" in document_tree.cli("explain", document_tree / "Downloads/slides.pdf").unwrapped_stdout
    )


@pytest.mark.parametrize("name", ["Downloads/Gearbox/gear.part", "Downloads/Wedding/film.iso", "temp/june.temp"])
def test_location_that_a_person_chose_is_no_indicator(document_tree, name):
    document_tree.create_file(name, age_days=1500)
    assert document_tree.plan_actions()[name] != "trash"
