"""Tests that a scan takes events, authors and renames from git, and runs no program that a repository names."""

import hashlib
import json
import shlex
import subprocess
import time
from functools import partial

import pytest
from support import filesystem
from support.filesystem import SECONDS_PER_DAY

GUIDE_PATH = "repo/docs/guide é.md"


@pytest.fixture
def run_git(document_tree):
    """Create a repository with one file, three commits by two authors and a rename. Return a git runner for it."""
    run_git = partial(filesystem.run_git, document_tree / "repo")
    (document_tree / "repo").mkdir()
    run_git("init")
    for age_days, author in ((900, "Ann"), (800, "Bob"), (700, "Ann")):
        document_tree.create_file("repo/docs/first name.md", content=b"a long enough line\n" * age_days)
        run_git("add", ".")
        run_git("commit", "-m", "work", age_days=age_days, author=author)
    run_git("mv", "docs/first name.md", "docs/guide é.md")
    run_git("commit", "-m", "rename", age_days=5)
    return run_git


def test_commit_events_and_authors_follow_rename(document_tree, run_git, write_rules):
    document_tree.create_file("repo/untracked.md", age_days=1000)
    rules_path = write_rules(
        ('author.name == "Bob" and modified < now - 1y', {"category": "gold"}), ("true", {"action": "trash"})
    )
    plan = document_tree.create_plan("--rules", rules_path)
    assert plan[GUIDE_PATH]["category"] == "gold"
    assert plan[GUIDE_PATH]["action"] == "keep"
    assert plan[GUIDE_PATH]["buoyancy"] < 0.12
    assert plan["repo/untracked.md"]["action"] == "trash"
    explanation = document_tree.explain_file(GUIDE_PATH)
    assert "edited on 3 days" in explanation
    assert "2 people" in explanation
    assert "tracked by git" in explanation


def test_source_inside_work_tree_uses_git_history(document_tree, run_git, cli):
    [row] = cli("plan", document_tree / "repo/docs", "--json").records
    assert row["buoyancy"] < 0.12
    assert document_tree.get_status()["events"] == 3


def test_only_content_changes_and_commits_are_edits(document_tree, run_git):
    path = document_tree / GUIDE_PATH
    document_tree.create_plan()
    path.touch()
    document_tree.create_plan()
    assert document_tree.get_status()["events"] == 3
    path.write_bytes(b"A" + path.read_bytes()[1:])
    assert document_tree.create_plan()[GUIDE_PATH]["buoyancy"] > 0.5
    run_git("commit", "-am", "more", age_days=1)
    document_tree.create_plan()
    assert document_tree.get_status()["events"] == 5


def test_scan_runs_no_program_from_repository_config(document_tree, run_git, home_directory):
    (document_tree / "repo/.gitattributes").write_text("* filter=own diff=own")
    for setting in ("core.fsmonitor", "filter.own.clean", "diff.own.textconv", "diff.external"):
        run_git("config", setting, f"touch {home_directory}/ran; cat")
    (document_tree / GUIDE_PATH).touch()
    document_tree.create_plan()
    assert not (home_directory / "ran").exists()


def test_unreadable_work_tree_is_immovable(document_tree, run_git, cli, write_rules):
    (document_tree / "repo/.git/index").write_text("damaged")
    result = cli("plan", document_tree.root, "--json", "--rules", write_rules(("true", {"action": "trash"})))
    assert [row["action"] for row in result.records] == ["keep"]
    assert "cannot be read" in result.stderr


def test_staged_file_is_tracked_without_commits(document_tree):
    document_tree.create_file("new/a.txt")
    subprocess.run("git init -q && git add .", shell=True, cwd=document_tree / "new", check=True)
    [row] = document_tree.plan_with_rules(("true", "trash")).values()
    assert row["action"] == "keep"
    assert row["buoyancy"] > 0.5


def test_past_plan_uses_old_paths_and_committed_tags(document_tree, run_git, cli):
    document_tree.create_file("repo/note.md", content=b"---\ntags: [keep]\n---\n[[guide \xc3\xa9]]")
    run_git("add", ".")
    run_git("commit", "-m", "note", age_days=400)
    cli("sources", "add", "notes", document_tree.root)
    document_tree.create_plan()
    document_tree.create_file("repo/new.md")
    document_tree.create_plan()
    rules_path = document_tree.write_rules(("'keep' in tags", {"category": "gold"}))
    past_date = time.strftime("%F", time.gmtime(time.time() - 100 * SECONDS_PER_DAY))
    past_plan = document_tree.create_plan("--at", past_date, "--rules", rules_path)
    assert set(past_plan) == {"repo/docs/first name.md", "repo/note.md"}
    assert past_plan["repo/note.md"]["category"] == "gold"


def test_shallow_clone_boundary_commit_creates_nothing(document_tree, run_git, home_directory, read_sources):
    document_tree.create_file("repo/added.md")
    run_git("add", ".")
    run_git("commit", "-m", "add", age_days=3, author="Cy")
    filesystem.run_git(home_directory, "clone", "--depth", "2", (document_tree / "repo").as_uri(), "clone")
    snapshot = read_sources("folder", home_directory / "clone")
    old_path = home_directory / "clone/docs/guide é.md"
    assert snapshot.get_event_times(old_path, "create") == snapshot.get_event_times(old_path, "edit") == []
    assert snapshot.get_related_ids(old_path, "author") == []
    assert len(snapshot.get_event_times(home_directory / "clone/added.md", "create")) == 1
    assert snapshot.get_related_ids(home_directory / "clone/added.md", "author") == ["cy@example.org"]


def test_lfs_file_is_compared_with_its_pointer(document_tree, run_git, read_sources):
    content = b"video" * 1000
    digest = hashlib.sha256(content).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"
    path = document_tree.create_file("repo/film.mp4", content=pointer.encode())
    document_tree.create_file("repo/.gitattributes", content=b"*.mp4 filter=lfs -text\n")
    run_git("-c", "filter.lfs.process=", "-c", "filter.lfs.clean=", "-c", "filter.lfs.required=false", "add", ".")
    run_git("commit", "-m", "add", age_days=600)
    path.write_bytes(content)  # as the smudge filter does
    assert read_sources("folder", document_tree.root).decisions_by_id[str(path)]["buoyancy"] < 0.12
    path.touch()
    assert read_sources().get_event_times(path, "edit") == []
    path.write_bytes(content.upper())
    assert len(read_sources().get_event_times(path, "edit")) == 1


def test_mount_point_below_repository(document_tree, run_git):
    script = f"""
        cp -a "$0" "$HOME/copy" && mount -t tmpfs scratch "$0" && cp -a "$HOME/copy/." "$0" &&
        {shlex.join(filesystem.EBBTIDE_COMMAND)} plan "$0" --json
    """
    result = filesystem.run_in_mount_namespace(script, document_tree / "repo/docs", check=True)
    assert "cannot be read" not in result.stderr
    assert json.loads(result.stdout)["buoyancy"] < 0.12


def test_unchanged_work_tree_starts_no_process(document_tree, run_git, monkeypatch):
    document_tree.create_plan()
    document_tree.create_file("outside.txt")

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", lambda *arguments, **_: pytest.fail(f"started {arguments}"))
        assert document_tree.plan_with_rules(("true", "trash"))[GUIDE_PATH]["action"] == "keep"

    run_git("rm", "--cached", "docs/guide é.md")
    assert "tracked by git" in document_tree.explain_file(GUIDE_PATH)
    document_tree.create_plan()
    assert "tracked by git" not in document_tree.explain_file(GUIDE_PATH)
