"""Tests that `usage` accounts for every byte, with and without the daemon."""

import os

import pytest
from support.filesystem import run_program
from support.sample_home import SampleHome


@pytest.fixture
def sample_tree(document_tree):
    """Return `document_tree` with the sample files, a sparse file, and hard links in scanned and hidden directories."""
    SampleHome(document_tree.root)
    document_tree.create_file("Videos/sparse.img", size=10**9)
    os.link(document_tree / "Videos/talk.mp4", document_tree / "Videos/talk again.mp4")
    os.link(document_tree / ".config/editor/settings.json", document_tree / ".config/settings.json")
    return document_tree


def get_du_sizes(root):
    lines = run_program("du", "--all", "--max-depth=1", "--block-size=1", root).splitlines()
    return {path: int(size) for size, path in (line.split("\t") for line in lines)}


def get_usage_sizes(cli, root):
    return {node["path"]: node["size"] for node in cli("usage", root, "--depth", 1, "--json").records}


@pytest.mark.parametrize("name", ["", "Projects", "Projects/site/node_modules", ".cache"])
@pytest.mark.parametrize("is_source", [False, True])
def test_sizes_agree_with_du(sample_tree, cli, name, is_source):
    if is_source:
        sample_tree.configure_space(exclude=["Hobbies"])

    assert get_usage_sizes(cli, sample_tree / name) == get_du_sizes(sample_tree / name)


def test_hard_link_between_scanned_and_hidden_files_counts_once(sample_tree, cli):
    os.link(sample_tree / "Videos/talk.mp4", sample_tree / ".cache/talk.mp4")
    root = str(sample_tree.root)

    assert get_usage_sizes(cli, root)[root] == get_du_sizes(root)[root]


def test_report_shows_idle_time_type_and_reclaimable_bytes(sample_tree, cli):
    path = sample_tree / "Projects/site/node_modules"

    [node] = [node for node in cli("usage", path.parent.parent, "--json").records if node["path"] == str(path)]

    assert node["type"] == "dependencies"
    assert node["reclaimable"] == node["size"]
    assert node["idle"] == pytest.approx(400 * 86400, rel=0.01)


def test_report_shows_the_trash_and_how_to_empty_it(sample_tree, cli):
    sample_tree.create_plan()
    sample_tree.apply_plan("--action", "trash")

    assert "gio trash --empty" in cli("usage").stdout
    assert cli("usage", "--json").records[-1]["size"] > 10**6


def test_daemon_answers_with_current_sizes(sample_tree, cli, daemon, monkeypatch):
    sample_tree.configure_space()
    daemon.start().get("usage")
    sample_tree.create_file("Videos/new.mp4", content=bytes(50_000))
    sample_tree.create_file(".config/editor/new.json", content=bytes(50_000))
    monkeypatch.delattr("ebbtide.engine.service.planning.disk_survey.measure_usage")

    assert get_usage_sizes(cli, sample_tree.root) == get_du_sizes(sample_tree.root)


def test_api_rejects_a_directory_outside_the_sources(sample_tree, daemon, tmp_path):
    sample_tree.configure_space()
    (sample_tree / "link").symlink_to(tmp_path)
    daemon.start()

    for directory in (tmp_path, sample_tree / "link", sample_tree / ".."):
        assert "not a directory in a source" in daemon.get("usage", expect=422, directory=str(directory))["detail"]


def test_file_instead_of_directory_is_an_error(document_tree, cli):
    assert "is not a directory" in cli("usage", document_tree.create_file("a.txt"), expect=2).stderr
