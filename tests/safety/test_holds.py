"""Tests that holds fail closed, and that a corrupt database can be recovered."""

import shutil

import pytest

ARCHIVE_ALL = ("true", "archive")
SQLITE_PAGE_BYTES = 16384


@pytest.fixture
def held_tree(document_tree, cli):
    """Return a tree with a hold on a file, on a directory and on a condition. Only free.md is not held."""
    for name in ("held.txt", "case/evidence.txt", "invoice.csv", "free.md"):
        document_tree.create_file(name, age_days=500)
    document_tree.create_plan()
    cli("hold", "add", document_tree / "held.txt", document_tree / "case", "--reason", "audit")
    cli("hold", "add", "--when", 'ext == "csv"')
    return document_tree


def archive_all(document_tree):
    """Archive every file that may move, and return the names of those that remain."""
    document_tree.plan_with_rules(ARCHIVE_ALL)
    document_tree.apply_plan()
    return document_tree.list_files()


@pytest.mark.stores
def test_holds_survive_database_loss(held_tree, cli, delete_store):
    delete_store()
    (held_tree / "held.txt").rename(held_tree / "renamed.txt")
    assert archive_all(held_tree) == {"renamed.txt", "case/evidence.txt", "invoice.csv"}
    assert cli("hold", "list").stdout.count("audit") == 2


@pytest.mark.parametrize("new_name", ["2026.txt", "held.txt.bak", "backup/held.txt"])
@pytest.mark.parametrize("is_copied", [False, True])
def test_hold_covers_the_renamed_file_and_its_successor(held_tree, new_name, is_copied):
    old_path = held_tree / "held.txt"
    new_path = held_tree / new_name
    new_path.parent.mkdir(exist_ok=True)
    if is_copied:
        shutil.copy2(old_path, new_path)
        old_path.unlink()
    else:
        old_path.rename(new_path)
    held_tree.create_file("held.txt", age_days=0, content=b"an unrelated text")
    assert archive_all(held_tree) == {"held.txt", new_name, "case/evidence.txt", "invoice.csv"}


def test_hold_follows_a_directory_whose_name_is_reused(held_tree):
    (held_tree / "case").rename(held_tree / "case 2026")
    later_names = {"case/new.txt", "case 2026/new.txt"}
    for name in later_names:
        held_tree.create_file(name)
    assert archive_all(held_tree) == {*later_names, "case 2026/evidence.txt", "held.txt", "invoice.csv"}


def test_status_reports_held_file_missing_from_archive(held_tree, cli):
    archive_all(held_tree)
    cli("hold", "add", held_tree / "free.md")
    held_tree.get_archive_path("free.md").unlink()
    cli("verify", expect=1)
    assert "held file vanished" in cli("status").stdout


def test_released_hold_does_not_return(held_tree, cli, delete_store):
    cli("hold", "release", held_tree / "held.txt")
    delete_store()
    assert archive_all(held_tree) == {"case/evidence.txt", "invoice.csv"}


def test_unreadable_hold_copy_stops_every_move(held_tree, cli, home_directory):
    held_tree.plan_with_rules(ARCHIVE_ALL)
    (home_directory / "state/holds/default.json").write_text("{")
    assert "holds" in held_tree.apply_plan(expect=1).stderr
    assert len(held_tree.list_files()) == 4


@pytest.mark.parametrize("is_successor_confirmed", [True, False])
def test_vanished_held_file_blocks_possible_successors(held_tree, cli, is_successor_confirmed):
    successor = held_tree.create_file("exported.txt", age_days=400, content=b"saved again by an editor")
    (held_tree / "held.txt").unlink()
    assert archive_all(held_tree) == {"exported.txt", "case/evidence.txt", "invoice.csv"}
    assert "held file vanished" in cli("status").stdout
    assert "has vanished from hold" in cli("purge", "--yes", successor, expect=1).stderr
    successor_arguments = [successor] if is_successor_confirmed else []
    cli("hold", "resolve", held_tree / "held.txt", *successor_arguments)
    assert "vanished" not in cli("status").stdout
    assert ("exported.txt" in archive_all(held_tree)) == is_successor_confirmed


@pytest.mark.parametrize("command", [["plan"], ["status"], ["apply", "--yes"], ["undo"], ["hold", "list"], ["verify"]])
def test_corrupt_database_names_the_recovery_command(held_tree, cli, home_directory, command):
    (home_directory / "state/spaces/default.db").write_bytes(b"not a database" * 500)
    assert "ebbtide store recover" in cli(*command, expect=1).stderr


def test_recover_restores_journal_labels_and_holds(held_tree, cli, home_directory):
    cli("label", held_tree / "invoice.csv", "gold")
    archive_all(held_tree)
    (home_directory / "state/spaces/default.db").write_bytes(b"not a database" * 500)
    cli("store", "recover")
    cli("undo")
    assert held_tree.create_plan()["invoice.csv"]["category"] == "gold"
    assert len(held_tree.list_files()) == 4
    assert len(cli("hold", "list", "--json").records) == 3


def test_no_zeroed_page_causes_a_traceback(held_tree, cli, home_directory):
    archive_all(held_tree)
    database_path = home_directory / "state/spaces/default.db"
    content = database_path.read_bytes()
    failure_count = 0
    for page_start in range(SQLITE_PAGE_BYTES, len(content), SQLITE_PAGE_BYTES):
        page_end = page_start + SQLITE_PAGE_BYTES
        database_path.write_bytes(content[:page_start] + bytes(SQLITE_PAGE_BYTES) + content[page_end:])
        result = cli("plan", expect=None)
        if result.exit_status != 0:
            assert "ebbtide store recover" in result.stderr
            failure_count += 1
    assert failure_count > 0
