"""Tests that a directory that is unused throughout moves as one unit, and that every promise holds for it."""

import itertools
import os
import subprocess
from pathlib import Path

import pytest
from support.crash_points import MIN_CRASH_POINT_COUNT, clear_directory, run_with_crash
from support.filesystem import find_traces, set_age
from support.sample_home import commit_directory, set_tree_age

OLD_AGE_DAYS = 1500
DOCUMENT_NAMES = ("course/essay.odt", "course/week 1/slides.odp")
APPLY_ARGUMENTS = ("apply", "--yes", "--trash")


def create_course(document_tree):
    """Create an old directory with everything that no scan lists, and return its path."""
    course = document_tree / "course"
    for name in (*DOCUMENT_NAMES, "course/.notes"):
        document_tree.create_file(name)
    (course / "empty").mkdir(mode=0o750)
    (course / "latest").symlink_to("week 1")
    os.setxattr(course / ".notes", "user.note", b"hidden")
    os.setxattr(course / "week 1", "user.note", b"directory")
    set_tree_age(course, OLD_AGE_DAYS)
    document_tree.create_file("today.txt")
    return course


def describe_tree(root):
    """Return the mode, modification time, attributes and content of each path below `root`, by relative path."""
    descriptions = {}
    for path in root.rglob("*"):
        stat_result = path.lstat()
        if path.is_symlink():
            content = os.readlink(path)
        elif path.is_file():
            with open(os.open(path, os.O_RDONLY | os.O_NOATIME), "rb") as file:
                content = file.read()
        else:
            content = None
        xattrs = {name: os.getxattr(path, name) for name in os.listxattr(path, follow_symlinks=False)}
        descriptions[str(path.relative_to(root))] = (stat_result.st_mode, stat_result.st_mtime_ns, xattrs, content)
    return descriptions


def list_planned_steps(cli):
    return [(Path(step["id"]).name, step["is_directory"]) for step in cli("plan", "--steps", "--json").records]


@pytest.fixture
def course(document_tree):
    document_tree.configure_space()
    return create_course(document_tree)


@pytest.fixture(params=["same disk", "other disk"])
def archive_directory(request, document_tree, course, other_disk, home_directory):
    directory = other_disk if request.param == "other disk" else home_directory / "Ebbtide/Archive"
    document_tree.configure_space(archive=directory)
    return directory


def test_cold_directory_is_one_step_and_one_rename(document_tree, course, cli):
    inode = course.stat().st_ino
    assert list_planned_steps(cli) == [("course", True)]

    assert "1 directory" in document_tree.apply_plan().stdout

    assert document_tree.get_archive_path("course").stat().st_ino == inode
    assert document_tree.get_status()["archived"] == len(DOCUMENT_NAMES)


def test_directory_moves_and_returns_with_unlisted_entries(document_tree, course, archive_directory, cli):
    expected_contents = describe_tree(course)
    cli("plan")
    document_tree.apply_plan()
    assert not course.exists()
    assert describe_tree(document_tree.get_archive_path("course", archive_directory)) == expected_contents
    cli("verify")

    cli("undo")

    assert describe_tree(course) == expected_contents
    assert not document_tree.get_archive_path("course", archive_directory).exists()


def test_exfat_archive_returns_what_it_cannot_store(document_tree, course, cli, mounter, tmp_path):
    document_tree.create_file("course/what?/a:b.odt", OLD_AGE_DAYS)
    os.link(course / ".notes", course / ".notes again")
    set_tree_age(course, OLD_AGE_DAYS)
    document_tree.configure_space(archive=mounter.mount_image(tmp_path / "stick", "exfat"))
    expected_contents = describe_tree(course)
    cli("plan")
    document_tree.apply_plan()
    assert not course.exists()

    cli("undo")

    assert describe_tree(course) == expected_contents


def test_single_file_can_be_restored_before_its_directory(document_tree, course, archive_directory, cli):
    expected_names = describe_tree(course).keys()
    cli("plan")
    document_tree.apply_plan()

    cli("restore", course / "essay.odt")
    assert document_tree.list_files() == {"today.txt", "course/essay.odt"}

    cli("restore", course)
    assert describe_tree(course).keys() == expected_names
    assert not document_tree.get_archive_path("course", archive_directory).exists()


def test_restore_never_overwrites_a_new_file_in_the_directory(document_tree, course, archive_directory, cli):
    cli("plan")
    document_tree.apply_plan()
    new_path = document_tree.create_file("course/.notes", content=b"new notes")

    assert str(new_path) in cli("undo", expect=1).stderr

    assert new_path.read_bytes() == b"new notes"
    assert document_tree.get_archive_path("course/.notes", archive_directory).read_bytes() == b"course/.notes"


def test_repository_is_archived_and_restored_only_as_a_whole(document_tree, cli):
    for name in ("project/main.c", "project/README.md", "today.txt"):
        document_tree.create_file(name)
    project = document_tree / "project"
    commit_directory(project, OLD_AGE_DAYS, ".")
    set_tree_age(project, OLD_AGE_DAYS)
    expected_contents = describe_tree(project)
    cli("plan", document_tree.root)
    document_tree.apply_plan(project / "README.md")
    assert not project.exists()

    cli("restore", project / "main.c")

    assert describe_tree(project) == expected_contents


@pytest.mark.parametrize("obstacle", ["hold", "use", "hidden edit", "reference", "symlink", "exclusion", "pipe"])
def test_one_member_keeps_the_directory_in_place(document_tree, course, cli, obstacle):
    cli("plan")
    match obstacle:
        case "hold":
            cli("hold", "add", course / "essay.odt")
        case "use":
            set_age(course / "essay.odt", 1)
        case "hidden edit":
            set_age(course / ".notes", 1)
        case "reference":
            document_tree.create_file("current.md", content=b"See [the essay](course/essay.odt).")
        case "symlink":
            (document_tree / "shortcut").symlink_to(course / "essay.odt")
        case "exclusion":
            document_tree.configure_space(exclude=["essay.odt"])
        case "pipe":
            os.mkfifo(course / "pipe")

    assert ("course", True) not in list_planned_steps(cli)

    cli("apply", "--yes", expect=None)
    assert (course / ".notes").exists()


@pytest.mark.parametrize("name", ["essay.odt", ".notes", "week 1/.new", "week 1/new.odt"])
@pytest.mark.parametrize("is_during_apply", [False, True])
def test_change_after_the_plan_keeps_the_directory(document_tree, course, cli, run_after_rescan, name, is_during_apply):
    cli("plan")

    def write_member():
        document_tree.create_file(f"course/{name}", OLD_AGE_DAYS, content=b"changed")

    if is_during_apply:
        run_after_rescan(write_member)
    else:
        write_member()
    document_tree.apply_plan(expect=1)

    assert document_tree.list_files() >= {*DOCUMENT_NAMES, f"course/{name}"}


@pytest.mark.parametrize("script", ["exec 3<.notes; cd /", "exec 3<essay.odt; cd /", "cd empty"])
def test_open_member_or_working_directory_keeps_the_directory(document_tree, course, cli, script):
    cli("plan")
    command = ["sh", "-c", f"{script}; echo; read line"]
    with subprocess.Popen(command, cwd=course, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        document_tree.apply_plan(expect=1)

    assert document_tree.list_files() >= set(DOCUMENT_NAMES)


def test_purge_of_an_archived_directory_erases_its_hidden_files(document_tree, course, cli, home_directory):
    cli("plan")
    document_tree.apply_plan()

    cli("purge", "--yes", course)

    assert find_traces(home_directory, "tree/course") == find_traces(home_directory, ".notes") == []


def test_emptied_directories_are_removed_and_come_back(document_tree, cli):
    for name in ("old/deep/a.tmp", "old/b.tmp", "mixed/c.tmp", "mixed/d.txt", "Downloads/e.tmp"):
        document_tree.create_file(name, OLD_AGE_DAYS)
    (document_tree / "never filled").mkdir()
    (document_tree / "old/deep").chmod(0o750)
    os.setxattr(document_tree / "old", "user.note", b"kept")
    expected_contents = describe_tree(document_tree.root)
    document_tree.plan_with_rules(('ext == "tmp"', "trash"))
    document_tree.apply_plan()
    assert sorted(os.listdir(document_tree.root)) == ["Downloads", "mixed", "never filled"]

    cli("undo")

    assert describe_tree(document_tree.root) == expected_contents


@pytest.mark.parametrize("command", ["apply", "undo"])
@pytest.mark.parametrize("is_cross_device", [False, True])
def test_crash_leaves_directory_whole_at_one_location(
    document_tree, cli, home_directory, other_disk, delete_store, is_cross_device, command
):
    archive_directory = other_disk if is_cross_device else home_directory / "Ebbtide/Archive"
    archived_path = document_tree.get_archive_path("course", archive_directory)
    for crash_index in itertools.count():
        delete_store()
        clear_directory(home_directory)
        clear_directory(other_disk)
        course = create_course(document_tree)
        expected_contents = describe_tree(course)
        document_tree.configure_space(archive=archive_directory)
        cli("plan")
        if command == "undo":
            document_tree.apply_plan()

        has_crashed = run_with_crash(APPLY_ARGUMENTS if command == "apply" else ["undo"], crash_index)

        # This holds before any recovery.
        assert expected_contents in (describe_tree(course), describe_tree(archived_path))
        assert "intended" not in {step["state"] for step in cli("history", "--json").records}
        assert course.exists() != archived_path.exists()
        assert not [*home_directory.rglob(".ebbtide-*.part*"), *other_disk.rglob(".ebbtide-*.part*")]
        cli("undo", expect=None)
        assert describe_tree(course) == expected_contents
        assert sorted(os.listdir(document_tree.root)) == ["course", "today.txt"]
        if not has_crashed:
            break
    assert crash_index >= MIN_CRASH_POINT_COUNT
