"""Tests promise 11 of docs/safety.md: a hold covers renamed files, new files, and files that it cannot rule out."""

import pytest

pytestmark = pytest.mark.stores


def plan_to_trash_all(document_tree):
    """Plan under a rule that trashes every file, and return the names for which the plan does so."""
    decisions = document_tree.plan_with_rules(("true", "trash"))
    return {name for name, decision in decisions.items() if decision["action"] == "trash"}


def test_hold_covers_renamed_and_new_files_until_released(document_tree, cli):
    for name in ("one.txt", "case/old.txt", "free.txt"):
        document_tree.create_file(name, age_days=400)
    document_tree.create_plan()
    cli("hold", "add", document_tree / "one.txt", document_tree / "case")  # holds 1 and 2
    result = cli("hold", "add", "--when", 'type == "contract"', "--reason", "audit", "--json")  # hold 3
    assert result.records[0]["documents"] == 0

    (document_tree / "one.txt").rename(document_tree / "renamed.txt")
    document_tree.create_file("case/new/later.txt")
    document_tree.create_file("contract.pdf")
    assert plan_to_trash_all(document_tree) == {"free.txt"}
    assert "on hold 3: audit" in document_tree.explain_file("contract.pdf")
    assert "is on hold 3" in cli("purge", "--yes", document_tree / "contract.pdf", expect=1).stderr

    cli("hold", "release", "3", document_tree / "renamed.txt")
    assert plan_to_trash_all(document_tree) == {"free.txt", "renamed.txt", "contract.pdf"}

    # No file has a value for `quality`. A hold covers every file for which its condition is unknown.
    cli("hold", "add", "--when", "quality > 0.9")  # hold 4
    assert plan_to_trash_all(document_tree) == set()
    assert [record["hold"] for record in cli("hold", "list", "--json").records] == [2, 4]
    assert "did you mean 'type'?" in cli("hold", "add", "--when", 'tpye == "x"', expect=2).stderr


def test_hold_covers_changes_made_between_scans(document_tree, cli):
    for name in ("evidence.txt", "draft.txt", "case/old.txt", "case/leaves.txt", "grows.txt"):
        document_tree.create_file(name, age_days=400)
    document_tree.create_plan()
    unscanned_path = document_tree.create_file("unscanned.txt")
    cli("hold", "add", document_tree / "evidence.txt", document_tree / "case", unscanned_path)
    cli("hold", "add", "--when", "size > 1000")

    renames = [
        ("evidence.txt", "draft.txt"),  # replaces a file that is not held
        ("case/leaves.txt", "left.txt"),  # leaves the held directory
        ("case", "case 2"),
        ("unscanned.txt", "x.txt"),
    ]
    for old_name, new_name in renames:
        (document_tree / old_name).rename(document_tree / new_name)
    document_tree.create_file("case 2/new.txt")
    document_tree.create_file("grows.txt", size=5000)

    for name in document_tree.list_files():
        assert "is on hold" in cli("purge", "--yes", document_tree / name, expect=1).stderr
