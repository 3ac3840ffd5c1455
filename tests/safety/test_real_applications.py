"""Tests that the old data of real programs passes their integrity checks after a run with every step approved."""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.filesystem import require_programs, run_program, set_age


def age_and_apply(document_tree, *plan_options):
    """Age every file but one, apply the plan, and assert that a control file was archived."""
    paths = sorted(path for path in document_tree.root.rglob("*") if path.is_file())
    generator = random.Random(0)
    for path in paths:
        set_age(path, generator.uniform(1000, 1500))
    set_age(paths[-1], 1)
    document_tree.create_file("Stuff/Course/slides.pdf", age_days=1000)
    document_tree.create_plan("--strategy", "focused", *plan_options)
    document_tree.apply_plan("--up-to", "100%")
    assert not (document_tree / "Stuff/Course/slides.pdf").exists()


@pytest.fixture(params=["shipped rules", "archive whatever is old"])
def plan_options(request, write_rules):
    if request.param == "shipped rules":
        return ()
    return ("--rules", write_rules(("idle > 1y", {"action": "archive"})))


@pytest.fixture
def payload_path(tmp_path):
    path = tmp_path / "payload.bin"
    path.write_bytes(random.Random(0).randbytes(3_000_000))
    return path


def test_restic_repository(document_tree, payload_path, plan_options, monkeypatch):
    require_programs("restic")
    monkeypatch.setenv("RESTIC_PASSWORD", "password")
    command = ("restic", "--no-cache", "--repo", document_tree / "Stuff/first")
    run_program(*command, "init")
    run_program(*command, "backup", payload_path)
    age_and_apply(document_tree, *plan_options)
    run_program(*command, "check", "--read-data")


def test_borg_repository(document_tree, payload_path, plan_options, monkeypatch):
    require_programs("borg")
    monkeypatch.setenv("BORG_BASE_DIR", str(document_tree.home_directory))
    repository = document_tree / "Stuff/second"
    repository.parent.mkdir()
    run_program("borg", "init", "--encryption=none", repository)
    run_program("borg", "create", f"{repository}::first", payload_path)
    age_and_apply(document_tree, *plan_options)
    run_program("borg", "check", "--verify-data", repository)


def test_split_archive(document_tree, payload_path, plan_options):
    require_programs("7zz")
    run_program("7zz", "a", "-v1m", document_tree / "Downloads/payload.7z", payload_path)
    age_and_apply(document_tree, *plan_options)
    run_program("7zz", "t", document_tree / "Downloads/payload.7z.001")


def test_sqlite_database_with_unmerged_wal(document_tree, plan_options):
    path = document_tree / "samples.sqlite"
    script = """import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.executescript("create table t(b); insert into t values(zeroblob(25000000)); pragma journal_mode=wal;")
connection.execute("insert into t values(1)")
os._exit(0)"""
    run_program(sys.executable, "-c", script, path)
    age_and_apply(document_tree, *plan_options)
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("select count(*) from t").fetchone() == (2,)


def test_postgresql_data_directory(document_tree, plan_options, tmp_path):
    binary_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if not binary_directories:
        pytest.skip("needs PostgreSQL's server")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    data_directory = document_tree / "Stuff/cluster"
    data_directory.mkdir(parents=True)
    if user:
        shutil.chown(data_directory, user)
        for parent in data_directory.parents:
            if "pytest-of-" in str(parent):
                parent.chmod(0o711)
    run_program(binary_directories[-1] / "initdb", "--no-sync", "--data-checksums", data_directory, user=user, cwd="/")
    expected_names = document_tree.list_files()
    age_and_apply(document_tree, *plan_options)
    assert document_tree.list_files() == expected_names
    run_program(binary_directories[-1] / "pg_checksums", "--check", data_directory)


def test_copy_of_python_standard_library(document_tree, plan_options):
    library = document_tree / "Stuff/runtime"
    ignore = shutil.ignore_patterns("site-packages", "test", "__pycache__", "config-*")
    shutil.copytree(Path(os.__file__).parent, library, ignore=ignore)
    expected_names = document_tree.list_files()
    age_and_apply(document_tree, *plan_options)
    assert document_tree.list_files() == expected_names
    script = "import email.message; print(email.message.__file__)"
    environment = os.environ | {"PYTHONPATH": str(library)}
    module_path = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert module_path.startswith(str(library))
