"""Tests that `verify` reports each integrity status and destroys nothing, and that pruning keeps stable versions."""

import os

import pytest
from support.filesystem import corrupt_file, find_traces

PRESERVE_ALL = ("true", {"copies": 1})


def run_verify(cli):
    """Run `verify`, and return the result for each file by its base name."""
    records = cli("verify", "--json", expect=None).records
    return {os.path.basename(record["id"]): record["result"] for record in records}


def preserve_all(document_tree):
    document_tree.plan_with_rules(PRESERVE_ALL)
    document_tree.apply_plan(expect=None)


def test_verify_distinguishes_integrity_statuses(document_tree, cli, home_directory, as_nobody):
    names = ["sound", "damaged", "missing", "edited", "unreadable"]  # each file is named after its expected result
    for name in names:
        document_tree.create_file(name, age_days=500)
    document_tree.plan_with_rules(("true", "archive"))
    document_tree.apply_plan()
    cli("verify")
    corrupt_file(document_tree.get_archive_path("damaged"))
    document_tree.get_archive_path("missing").unlink()
    document_tree.get_archive_path("edited").write_text("a longer text")
    document_tree.get_archive_path("unreadable").chmod(0)
    with as_nobody:
        assert run_verify(cli) == {name: name for name in names}
    (home_directory / "Ebbtide/Archive").rename(home_directory / "unplugged")
    assert run_verify(cli) == dict.fromkeys(names, "offline")


@pytest.mark.parametrize("pattern", ["Archive/**/a.txt", "Vault/**/data/a.txt"])
def test_repair_keeps_the_bytes_that_it_replaces(document_tree, cli, home_directory, pattern):
    document_tree.create_file("a.txt", age_days=500, content=b"unique text")
    document_tree.plan_with_rules(("true", {"copies": 1, "action": "archive"}))
    document_tree.apply_plan()
    [path] = (home_directory / "Ebbtide").glob(pattern)
    corrupt_file(path)
    assert "the replaced bytes are in" in cli("verify").unwrapped_stdout
    assert path.read_bytes() == b"unique text"
    assert len(find_traces(home_directory, "UNIQUE TEXT")) == 1
    assert [record["result"] for record in cli("verify", "--json").records] == ["sound", "sound"]


def test_verify_of_offline_vault_causes_no_second_copy(document_tree, cli, home_directory):
    document_tree.create_file("a.txt", age_days=500)
    preserve_all(document_tree)
    (home_directory / "Ebbtide/Vault").rename(home_directory / "unplugged")
    assert run_verify(cli) == {"a.txt": "offline"}
    (home_directory / "unplugged").rename(home_directory / "Ebbtide/Vault")
    preserve_all(document_tree)
    assert len(list(home_directory.rglob("bagit.txt"))) == 1


def test_burst_of_saves_does_not_evict_the_last_stable_version(document_tree, home_directory, advance_clock):
    document_tree.configure_space(versions=3)
    for content in (b"monday", b"wednesday", b"friday"):
        document_tree.create_file("a.txt", age_days=0, content=content)
        preserve_all(document_tree)
        advance_clock(2)
    for index in range(6):
        document_tree.create_file("a.txt", age_days=0, content=b"encrypted %d" % index)
        preserve_all(document_tree)
    assert {path.read_bytes() for path in home_directory.rglob("data/a.txt")} == {
        b"friday",
        b"encrypted 4",
        b"encrypted 5",
    }
