"""Tests which dependencies, build output and caches go to the Trash."""

import pytest
from support.filesystem import run_git, set_age
from support.sample_home import CACHE_TAG, commit_directory, set_tree_age

IDLE_DAYS = 400


@pytest.fixture
def project(document_tree):
    """Return an idle project with a manifest and dependencies."""
    for name in ("package.json", "src/app.js", "node_modules/left-pad/index.js"):
        document_tree.create_file(f"site/{name}", IDLE_DAYS)
    return document_tree / "site"


def test_dependencies_of_idle_project_are_trashed_and_restored(document_tree, project, cli):
    expected_snapshot = document_tree.take_snapshot()
    assert document_tree.list_trash_proposals() == ["site/node_modules"]
    assert "its project has package.json" in document_tree.explain_file("site/node_modules")
    document_tree.apply_plan()
    assert document_tree.list_files() == {"site/package.json", "site/src/app.js"}

    cli("undo")

    assert document_tree.take_snapshot() == expected_snapshot


@pytest.mark.parametrize(
    "obstacle", ["no manifest", "edited source", "read dependency", "tracked", "mercurial", "link", "clone", "synced"]
)
def test_dependencies_stay_if_needed_or_not_regenerable(document_tree, project, obstacle):
    match obstacle:
        case "no manifest":
            (project / "package.json").unlink()
        case "edited source":
            set_age(project / "src/app.js", 3)
        case "read dependency":
            document_tree.create_file("site/node_modules/left-pad/index.js", IDLE_DAYS, access_age_days=3)
        case "tracked":
            commit_directory(project, IDLE_DAYS, ".")
            set_tree_age(project, IDLE_DAYS)
        case "mercurial":
            document_tree.create_file("site/.hg/requires", IDLE_DAYS)
        case "link":
            (document_tree / "pad").symlink_to(project / "node_modules/left-pad/index.js")
        case "clone":
            document_tree.create_file("site/node_modules/left-pad/.git/HEAD", IDLE_DAYS)
        case "synced":
            document_tree.create_file("site/.stfolder/marker", IDLE_DAYS)

    assert document_tree.list_trash_proposals() == []


def test_dependencies_that_become_tracked_are_not_trashed(document_tree, project):
    commit_directory(project, IDLE_DAYS, "package.json")
    set_tree_age(project, IDLE_DAYS)
    assert document_tree.list_trash_proposals() == ["site/node_modules"]
    run_git(project, "add", "--force", "node_modules")

    document_tree.apply_plan(expect=1)

    assert (project / "node_modules").exists()


def test_git_maintenance_does_not_make_a_project_active(document_tree, project):
    commit_directory(project, IDLE_DAYS, "package.json")
    set_tree_age(project, IDLE_DAYS)

    run_git(project, "gc", "--quiet")

    assert document_tree.list_trash_proposals() == ["site/node_modules"]


def test_build_after_the_plan_keeps_the_directory(document_tree, project, run_after_rescan):
    document_tree.create_plan()
    run_after_rescan(lambda: document_tree.create_file("site/node_modules/new/index.js", IDLE_DAYS))

    document_tree.apply_plan(expect=1)

    assert (project / "node_modules/left-pad").exists()


def test_undo_does_not_replace_reinstalled_dependencies(document_tree, project, cli):
    document_tree.create_plan()
    document_tree.apply_plan()
    new_path = document_tree.create_file("site/node_modules/left-pad/index.js", content=b"version 2")

    cli("undo", expect=1)

    assert new_path.read_bytes() == b"version 2"


def test_only_marked_and_stale_caches_are_trashed(document_tree):
    for name, tag, age_days in (("stale", CACHE_TAG, IDLE_DAYS), ("used", CACHE_TAG, 5), ("false", b"no", IDLE_DAYS)):
        document_tree.create_file(f"{name}/CACHEDIR.TAG", IDLE_DAYS, content=tag)
        document_tree.create_file(f"{name}/data.bin", age_days)
    document_tree.create_file("cache/logbook.odt", IDLE_DAYS)

    assert document_tree.list_trash_proposals() == ["stale"]
