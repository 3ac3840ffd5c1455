"""Tests which duplicates and unpacked archives the shipped rules trash, and what `duplicates` reports."""

import os
import random
import zipfile

import pytest
from support.filesystem import set_age

IDLE_DAYS = 400
FILE_BYTES = 10_000


@pytest.fixture
def create_copies(document_tree):
    """Return a function that creates identical files, of which the first is the oldest."""
    rng = random.Random(0)

    def write_files(*names, age_days=IDLE_DAYS, size_bytes=FILE_BYTES):
        content = rng.randbytes(size_bytes)
        for index, name in enumerate(names):
            document_tree.create_file(name, age_days - index, content=content)
        return content

    return write_files


@pytest.fixture
def unpacked_zip(document_tree, create_copies):
    path = document_tree / "survey.zip"
    with zipfile.ZipFile(path, "w") as zip_file:
        for name in ("survey/first.odt", "survey/more/second.odt"):
            zip_file.writestr(name, create_copies(name))
    set_age(path, IDLE_DAYS)
    return path


def test_backup_directory_loses_its_copies_and_keeps_its_unique_file(document_tree, create_copies, cli):
    copy_names = [f"Old backup/study {letter}.odt" for letter in "abcdefghi"]
    for name in copy_names:
        create_copies(name.replace("Old backup", "Work"), name)
    create_copies("Old backup/only here.odt")

    assert "Old backup: 90% also in ~/tree/Work; 1 file is unique" in cli("duplicates", document_tree.root).stdout
    group = cli("duplicates", document_tree.root, "--json").records[0]
    assert group["unique"] == [str(document_tree / "Old backup/only here.odt")]
    assert group["reclaimable"] == len(copy_names) * FILE_BYTES
    assert document_tree.list_trash_proposals() == copy_names


def test_groups_are_sorted_by_reclaimable_bytes_and_omit_hard_links(document_tree, create_copies, cli):
    create_copies("a.odt", "b.odt")
    create_copies("c.odt", "d.odt", "e.odt")
    create_copies("linked.odt")
    os.link(document_tree / "linked.odt", document_tree / "link.odt")

    groups = cli("duplicates", document_tree.root, "--json").records

    assert [list(map(os.path.basename, group["paths"])) for group in groups] == [
        ["c.odt", "d.odt", "e.odt"],
        ["a.odt", "b.odt"],
    ]
    assert cli("sources", "--json").records == []


def test_repeated_report_notices_an_edit_that_keeps_size_and_times(document_tree, create_copies, cli):
    content = create_copies("a.odt", "b.odt")
    assert cli("duplicates", document_tree.root, "--json").records

    document_tree.create_file("b.odt", IDLE_DAYS, content=content[:-1] + b"!")

    assert cli("duplicates", document_tree.root, "--json").records == []


def test_setting_chooses_the_retained_copy(document_tree, create_copies):
    create_copies("First/study.odt", "Second/study.odt")
    assert document_tree.list_trash_proposals() == ["Second/study.odt"]

    document_tree.configure_space(keep_copies_in=[document_tree / "Second"])

    assert document_tree.list_trash_proposals() == ["First/study.odt"]


def test_copy_on_another_device_is_not_redundant(document_tree, create_copies, mounter):
    mounter.mount_image(document_tree / "stick")
    create_copies("Work/study.odt", "stick/study.odt", "stick/study copy.odt")

    assert document_tree.list_trash_proposals() == ["stick/study copy.odt"]
    assert "on another device" in document_tree.explain_file("stick/study.odt")


@pytest.mark.parametrize("sibling_name", ["main.tex", "cut.kdenlive", "package.json", "PG_VERSION"])
def test_copy_that_a_project_or_application_needs_is_not_redundant(document_tree, create_copies, sibling_name):
    create_copies("Pictures/logo.png", "Other/images/logo.png")
    document_tree.create_file(f"Other/{sibling_name}", IDLE_DAYS)

    assert document_tree.list_trash_proposals() == []


def test_archive_holds_each_content_once(document_tree, create_copies, home_directory, advance_clock):
    content = create_copies("study.odt", "study again.odt", age_days=1500)
    document_tree.create_plan()
    document_tree.apply_plan()
    document_tree.create_file("found later.odt", 1500, content=content)
    document_tree.create_plan()
    advance_clock(1500)  # a new file is idle only from its arrival

    assert document_tree.list_trash_proposals() == ["found later.odt"]

    document_tree.apply_plan()
    assert [path.name for path in (home_directory / "Ebbtide/Archive").rglob("*.odt")] == ["study.odt"]


@pytest.mark.parametrize("name", ["talk.odt", "course/talk.odt"])
def test_large_file_that_was_archived_unread_is_not_archived_again(document_tree, create_copies, advance_clock, name):
    content = create_copies(name, age_days=1500, size_bytes=2_000_000)
    document_tree.create_plan()
    document_tree.apply_plan()
    assert document_tree.list_files() == set()
    document_tree.create_file("found later.odt", 1500, content=content)
    document_tree.create_file("same size.odt", 1500, content=content[::-1])
    document_tree.create_plan()
    advance_clock(1500)

    assert document_tree.list_trash_proposals() == ["found later.odt"]


def test_comparison_preserves_the_access_time_of_an_archived_file(document_tree, create_copies):
    content = create_copies("study.odt", age_days=1500, size_bytes=2_000_000)
    document_tree.create_plan()
    document_tree.apply_plan()
    archive_path = document_tree.get_archive_path("study.odt")
    expected_atime_ns = archive_path.stat().st_atime_ns
    document_tree.create_file("found later.odt", 1500, content=content)

    document_tree.create_plan()

    assert archive_path.stat().st_atime_ns == expected_atime_ns


def test_copy_stays_if_the_archived_file_is_lost(document_tree, create_copies):
    content = create_copies("study.odt", age_days=1500)
    document_tree.create_plan()
    document_tree.apply_plan()
    path = document_tree.create_file("found later.odt", 1500, content=content)
    document_tree.plan_with_rules(("has(duplicate_of)", "trash"))
    document_tree.get_archive_path("study.odt").unlink()

    document_tree.apply_plan(expect=1)

    assert path.exists()


def test_zip_file_next_to_its_contents_is_trashed(document_tree, unpacked_zip, cli):
    assert "survey.zip: unpacked in ~/tree/survey" in cli("duplicates", document_tree.root).stdout
    assert document_tree.list_trash_proposals() == ["survey.zip"]


@pytest.mark.parametrize("is_planned_first", [False, True])
def test_zip_file_stays_if_an_unpacked_file_differs(document_tree, unpacked_zip, create_copies, is_planned_first):
    if is_planned_first:
        document_tree.create_plan()
    create_copies("survey/more/second.odt")
    if not is_planned_first:
        document_tree.create_plan()

    document_tree.apply_plan(expect=None)

    assert unpacked_zip.exists()


def test_zip_file_stays_if_its_unpacked_files_are_trashed_too(document_tree, unpacked_zip):
    document_tree.plan_with_rules(("contents_unpacked", "trash"), ('name == "first.odt"', "trash"))

    document_tree.apply_plan(expect=None)

    assert unpacked_zip.exists()


@pytest.mark.parametrize("options", [[], ["--trash"]])
def test_cold_directory_takes_no_redundant_copy_into_the_archive(document_tree, create_copies, cli, options):
    create_copies("Work/study.odt", "Old backup/study.odt", age_days=1500)
    create_copies("Old backup/first.odt", age_days=1600)
    create_copies("Old backup/second.odt", age_days=1700)
    document_tree.create_plan()

    cli("apply", "--yes", *options)

    archived_names = sorted(path.name for path in document_tree.get_archive_path("").rglob("*.odt"))
    assert archived_names == ["first.odt", "second.odt", "study.odt"]
    assert document_tree.list_files() == (set() if options else {"Old backup/study.odt"})
