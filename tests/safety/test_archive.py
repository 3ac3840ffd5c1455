"""Tests the archive: its plain, private layout (promise 9 of docs/safety.md), condensing, and `plan --free`."""

import pytest

pytestmark = pytest.mark.stores

GROUP_AND_OTHER_PERMISSIONS = 0o077


def test_archive_is_private_mirror_of_source(document_tree, home_directory):
    document_tree.create_file("a/b.txt", age_days=400)
    document_tree.plan_with_rules(("true", "archive"))
    assert "frees no space" in document_tree.apply_plan().stderr

    assert document_tree.get_archive_path("a/b.txt").read_text() == "a/b.txt"
    for path in (home_directory / "Ebbtide/Archive").rglob("*"):
        if path.is_dir():
            assert path.stat().st_mode & GROUP_AND_OTHER_PERMISSIONS == 0, path


def test_archived_file_is_tracked_under_original_id(document_tree, cli, home_directory):
    original_path = document_tree.create_file("a/b.txt", age_days=400)
    document_tree.plan_with_rules(("true", "archive"))
    document_tree.apply_plan()

    # The home directory contains the archive, whose files must not be scanned as new documents.
    assert cli("plan", home_directory, "--json").records == []
    explanation = document_tree.explain_file("a/b.txt")
    assert ": archived" in explanation
    assert "~/Ebbtide/Archive/" in explanation

    [step] = cli("history", "--json").records
    assert step["id"] == str(original_path)
    assert step["action"] == "archive"
    assert step["state"] == "done"
    assert step["rule"] == "r0"


def test_condense_keeps_most_valuable_files_and_writes_index(document_tree, cli, write_rules):
    names = [f"trip/{index}.txt" for index in range(8)] + ["trip/contract.pdf", "trip/final.txt"]
    for name in names:
        document_tree.create_file(name, age_days=400)
    rule_set_path = write_rules(("true", {"action": "condense"}))

    # The second run must not condense the remaining files again.
    for _ in range(2):
        cli("plan", document_tree.root, "--rules", rule_set_path)
        document_tree.apply_plan()
        assert document_tree.list_files() == {"trip/contract.pdf", "trip/final.txt", "trip/Ebbtide index.txt"}
    assert len(document_tree.create_plan()) == 2  # the index is not a document

    index_path = document_tree / "trip/Ebbtide index.txt"
    archive_path = document_tree.get_archive_path("trip/7.txt")
    assert f"7.txt  ->  {archive_path}\n" in index_path.read_text()
    cli("restore", document_tree / "trip/7.txt")
    assert "7.txt" not in index_path.read_text()

    # An index with the header of the first release is also deleted when its last file is restored.
    old_header = "Ebbtide has moved these files to the archive. 'ebbtide restore .' in this folder brings them back.\n"
    _, _, entries = index_path.read_text().partition("\n")
    index_path.write_text(old_header + entries)
    cli("restore", document_tree / "trip")
    assert not index_path.exists()


@pytest.mark.parametrize("condition", ["true", "idle > 1y"])
@pytest.mark.parametrize(
    "commands",
    [pytest.param(["apply --yes", "undo"], id="undone"), pytest.param(["apply --no"], id="declined")],
)
def test_rejected_condense_does_not_condense_retained_files(document_tree, cli, write_rules, condition, commands):
    file_count = 20
    for index in range(file_count):
        document_tree.create_file(f"old/{index}.txt", age_days=400 + 9 * index)
    rule_set_path = write_rules((condition, {"action": "condense"}))
    plan_output = cli("plan", document_tree.root, "--rules", rule_set_path, "--list").stdout
    assert plan_output.count("condense, stays") == 4

    for command in commands:
        cli(*command.split())
    assert "Nothing needs to be archived" in cli("plan", "--rules", rule_set_path).stdout
    document_tree.apply_plan()
    assert len(document_tree.list_files()) == file_count


def test_free_option_archives_least_valuable_files(document_tree, cli, write_rules, other_disk):
    for name in ("contract.pdf", "notes.txt", "debug.log", "setup.exe"):
        document_tree.create_file(name, age_days=400, size=10**6)
    rule_set_path = write_rules(("true", {"action": "archive"}))

    # An archive on the same disk frees no space.
    assert (
        "1.5 MB less than the goal"
        in cli("plan", document_tree.root, "--rules", rule_set_path, "--free", "1.5MB").stderr
    )

    document_tree.configure_space(archive=other_disk)
    assert "1.0 MB less than the goal" in cli("plan", "--rules", rule_set_path, "--free", "5MB").stderr

    result = cli("plan", "--rules", rule_set_path, "--free", "1.5MB")
    assert "reaches the goal" in result.stderr
    assert "uses as much at /dev/shm" in result.stdout
    document_tree.apply_plan()
    assert document_tree.list_files() == {"contract.pdf", "notes.txt"}
