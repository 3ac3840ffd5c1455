"""Tests the shipped rules on a generated home directory whose reclaimable files are known."""

import json
import os
from pathlib import Path

import pytest
from support.document_tree import read_digests
from support.filesystem import require_programs, run_program, write_state_file
from support.real_projects import REAL_PROJECTS
from support.sample_home import SampleHome, set_tree_age

MIN_OFFERED_FRACTION = 0.85
STATE_NAMES = ("state", "Ebbtide", ".local")  # what Ebbtide itself writes into the home directory


@pytest.fixture
def sample_home(home_directory, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    return SampleHome(home_directory)


@pytest.fixture(params=["same disk", "other disk"])
def archive_location(request, sample_home, other_disk):
    if request.param == "other disk":
        space = {"sources": [str(sample_home.root)], "archive": str(other_disk)}
        write_state_file("ebbtide.yaml", json.dumps({"spaces": {"default": space}}))


def get_allocated_bytes(path):
    return int(run_program("du", "-sB1", path).split()[0])


def list_moved_paths(cli, *actions):
    steps = cli("history", "--json").records
    return [Path(step["id"]) for step in steps if step["action"] in actions and step["state"] == "done"]


def take_snapshot(root):
    """Return the mode, modification time and link target of each path, and the digest of each file."""
    metadata_by_path = {}
    for path in root.rglob("*"):
        if path.relative_to(root).parts[0] not in STATE_NAMES:
            stat_result = path.lstat()
            mtime_ns = None if path.is_dir() else stat_result.st_mtime_ns
            metadata_by_path[path] = (stat_result.st_mode, mtime_ns, path.is_symlink() and os.readlink(path))
    return metadata_by_path, {
        name: digest for name, digest in read_digests(root).items() if root / name in metadata_by_path
    }


def test_default_strategy_trashes_reclaimable_bytes_and_nothing_else(sample_home, cli):
    cli("plan", sample_home.root)
    sizes_by_path = {path: get_allocated_bytes(path) for path in sample_home.reclaimable_paths}
    expected_metadata, _ = take_snapshot(sample_home.root)

    cli("apply", "--yes", "--trash", "--up-to", "100%")

    trashed_paths = list_moved_paths(cli, "trash")
    assert [path for path in trashed_paths if not any(map(path.is_relative_to, sizes_by_path))] == []
    trashed_bytes = sum(size for path, size in sizes_by_path.items() if not path.exists())
    assert trashed_bytes >= MIN_OFFERED_FRACTION * sum(sizes_by_path.values())
    fixed_paths = [path for path in expected_metadata if any(map(path.is_relative_to, sample_home.fixed_paths))]
    assert [path for path in fixed_paths if not os.path.lexists(path)] == []


@pytest.mark.usefixtures("archive_location")
def test_undo_after_freeing_half_restores_the_home_directory(sample_home, cli):
    original_snapshot = take_snapshot(sample_home.root)
    cli("plan", sample_home.root, "--free", "50%")
    cli("apply", "--yes", "--trash", "--up-to", "100%")
    assert take_snapshot(sample_home.root) != original_snapshot

    cli("undo")

    assert take_snapshot(sample_home.root) == original_snapshot


def test_real_projects_build_again_after_freeing_space(sample_home, cli):
    require_programs("npm", "cmake")
    builders_by_output = {}
    for index, (output_name, (build_project, texts_by_name)) in enumerate(REAL_PROJECTS.items()):
        for name, text in texts_by_name.items():
            sample_home.write_file(f"Projects/real {index}/{name}", text.encode())
        project = sample_home.root / f"Projects/real {index}"
        build_project(project)
        set_tree_age(project, 400)
        builders_by_output[project / output_name] = build_project

    cli("plan", sample_home.root, "--free", "50%")
    cli("apply", "--yes", "--trash", "--up-to", "100%")

    for output_directory, build_project in builders_by_output.items():
        assert not os.path.lexists(output_directory)
        assert build_project(output_directory.parent) == "hello\n"


@pytest.mark.usefixtures("archive_location")
def test_cold_directories_are_archived_whole_and_restored(sample_home, cli):
    original_snapshot = take_snapshot(sample_home.root)
    cli("plan", sample_home.root)
    cli("apply", "--yes", "--trash", "--up-to", "100%")
    assert [path for path in sample_home.unit_paths if path.exists()] == []

    cli("undo")

    assert take_snapshot(sample_home.root) == original_snapshot
