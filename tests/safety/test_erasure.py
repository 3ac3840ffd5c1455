"""Tests promise 2 of docs/safety.md: only a confirmed `purge` erases a document, and it erases every copy."""

import os

import pytest
from support.filesystem import find_traces

pytestmark = pytest.mark.stores


@pytest.fixture
def document_with_traces(document_tree, cli, write_file):
    """Return the path of case/zebra.txt, which has two vault versions, a relation, a comment and desktop actions."""
    document_tree.configure_space(desktop=["pin", "hide", "tag"])
    contract_path = document_tree.create_file("case/contract.pdf", age_days=400)
    for content, visibility in [(b"zebra one", "hide"), (b"zebra two!", "pin")]:
        document_path = document_tree.create_file("case/zebra.txt", age_days=400, content=content)
        os.setxattr(document_path, "user.xdg.comment", b"about zebra")
        relation = {"source": str(contract_path), "target": str(document_path)}
        cli("import", write_file("relations.jsonl", [relation]))
        document_tree.plan_with_rules(("true", {"category": "gold", "copies": 1, "visibility": visibility}))
        document_tree.apply_plan()
    return document_path


@pytest.mark.parametrize(
    ("condition", "action"),
    [('ext == "txt"', "keep"), ('ext == "txt"', "archive"), ('ext == "txt"', "trash"), ("true", "condense")],
)
def test_confirmed_purge_erases_all_copies_and_traces(
    document_tree, document_with_traces, cli, home_directory, set_prompt_answers, condition, action
):
    document_tree.plan_with_rules((condition, action))
    document_tree.apply_plan()
    destination_digests = document_tree.read_digests(home_directory / "Ebbtide")
    source_digests = document_tree.read_digests(document_tree.root)

    # Nothing is erased without a terminal, or after an empty answer.
    assert "nothing was erased" in cli("purge", document_with_traces, expect=1).stderr
    set_prompt_answers("")
    cli("purge", document_with_traces, expect=1)
    assert document_tree.read_digests(home_directory / "Ebbtide") == destination_digests
    assert document_tree.read_digests(document_tree.root) == source_digests

    set_prompt_answers("yes")
    cli("purge", document_with_traces, "--reason", "request 17")
    assert not find_traces(home_directory, "zebra")

    [receipt_path] = (home_directory / "state/receipts").iterdir()
    receipt_text = receipt_path.read_text()
    assert "request 17" in receipt_text
    assert '"preserve": 2' in receipt_text
    assert '"complete": true' in receipt_text

    cli("verify")
    assert set(document_tree.create_plan()) == {"case/contract.pdf"}


def test_no_rule_can_purge(document_tree, cli, write_rules):
    rule_set_path = write_rules(("true", {"action": "purge"}))
    result = cli("plan", document_tree.root, "--rules", rule_set_path, expect=2)
    assert "'purge' is unknown" in result.stderr


def test_purge_finds_files_missing_from_journal(document_tree, cli, home_directory, delete_store):
    trash_files_directory = home_directory / ".local/share/Trash/files"
    for name in ("client/restored.txt", "client/trashed.txt"):
        document_tree.create_file(name, age_days=400)
    # This is the default content of client/new.txt, which is created below.
    duplicate_path = document_tree.create_file("duplicate.txt", content=b"client/new.txt")
    document_tree.plan_with_rules(("idle > 1y", "trash"))
    document_tree.apply_plan()

    # The user restores one file from the Trash without Ebbtide.
    (document_tree / "client").mkdir()
    (trash_files_directory / "restored.txt").rename(document_tree / "client/restored.txt")
    decisions = document_tree.plan_with_rules(("true", "trash"))
    assert decisions["client/restored.txt"]["action"] == "keep"

    delete_store()
    document_tree.create_file("client/new.txt")
    result = cli("purge", "--yes", document_tree / "client")
    assert f"still in {duplicate_path}" in result.stderr
    assert document_tree.list_files() == {"duplicate.txt"}
    assert document_tree.read_digests(trash_files_directory) == {}
