"""Tests how sources are discovered, validated and added, and the demo spaces that are built from them."""

import json
import os

import pytest

from ebbtide.engine.redaction import redact_passwords


def list_source_kinds(cli):
    return [record["kind"] for record in cli("sources", "list", "--json").records]


def test_default_demo_uses_notes_and_mail(cli, home_directory):
    cli("demo")
    demo_directory = home_directory / "Ebbtide/Demo"

    linked_explanation = cli("explain", demo_directory / "Documents/Papers/Tide tables.pdf").unwrapped_stdout
    assert ", keep" in linked_explanation
    assert "Sailing trip.md, which links to it" in linked_explanation

    unlinked_explanation = cli("explain", demo_directory / "Documents/Papers/Harbour survey.pdf").unwrapped_stdout
    assert ", archive" in unlinked_explanation

    mailed_explanation = cli("explain", demo_directory / "Downloads/timesheet-setup.exe").unwrapped_stdout
    assert "mailed by The boss (boss)" in mailed_explanation
    assert "forbidden by mailed-by-someone-close" in mailed_explanation


def test_professional_demo_plans_applies_and_undoes(cli, home_directory):
    cli("demo", "--scenario", "professional")
    records = cli("plan", home_directory / "Ebbtide/Demo-professional", "--json").records
    actions = {os.path.basename(record["id"]): record["action"] for record in records}
    assert [name for name, action in actions.items() if action == "trash"] == ["viewer-setup.exe"]
    for name in ("Measurements.zip", "Sales report 2.pdf", "Cable catalogue.pdf"):
        assert actions[name] == "archive"
    for name in ("Sensor handbook.pdf", "Background paper.pdf", "Invoice 207.pdf"):
        assert actions[name] == "keep"
    assert "Invoice 031.pdf" in cli("status").stdout

    cli("apply", "--space", "demo-professional", "--yes", "--up-to", "100%")
    assert "project is over" not in cli("plan", "--space", "demo-professional").stdout
    cli("undo", "--space", "demo-professional")


def test_init_offers_discovered_sources(cli, home_directory, set_prompt_answers):
    for directory in ("Maildir/cur", ".local/share", ".config/obsidian", "Vault"):
        (home_directory / directory).mkdir(parents=True)
    (home_directory / ".local/share/recently-used.xbel").write_text("<xbel/>")
    obsidian_config = {"vaults": {"1": {"path": str(home_directory / "Vault")}}}
    (home_directory / ".config/obsidian/obsidian.json").write_text(json.dumps(obsidian_config))

    assert "mail,notes,recent" in cli("init", "--yes").stdout
    assert list_source_kinds(cli) == []

    default_answers = [""] * 8  # for the prompts before the one about sources
    set_prompt_answers(*default_answers, "fax", "mail, recent")
    assert "no source 'fax'" in cli("init").stderr
    assert list_source_kinds(cli) == ["mail", "recent"]

    cli("init", "--sources", "notes", "--yes")
    assert list_source_kinds(cli) == ["mail", "recent", "notes"]


@pytest.mark.parametrize("kind", ["recent", "kactivities", "activitywatch", "mail", "calendar", "contacts", "context"])
def test_file_in_wrong_format_is_rejected(cli, write_file, kind):
    result = cli("sources", "add", kind, write_file("other.txt", "Dear diary\n"), expect=2)
    assert "other.txt" in result.stderr
    assert list_source_kinds(cli) == []


def test_log_can_be_shared_between_spaces(cli, write_file):
    recent_file = write_file("r.xbel", "<xbel/>")
    cli("spaces", "add", "other")
    cli("sources", "add", "recent", recent_file)
    cli("sources", "add", "recent", recent_file, "--space", "other")


def test_mailbox_cannot_be_shared_between_spaces(cli, write_file):
    mbox_file = write_file("box", "From -\nSubject: a\n\n")
    cli("spaces", "add", "other")
    cli("sources", "add", "mail", mbox_file)
    result = cli("sources", "add", "mail", mbox_file, "--space", "other", expect=2)
    assert "belongs to space 'default'" in result.stderr


def test_input_file_is_immovable_until_source_is_removed(read_sources, document_tree, cli):
    address_book = document_tree.create_file("old.vcf", age_days=3000, content=b"BEGIN:VCARD\nFN:A\nEND:VCARD\n")
    assert read_sources("folder", document_tree.root).decisions_by_id[str(address_book)]["action"] == "archive"
    assert read_sources("contacts", address_book).decisions_by_id[str(address_book)]["action"] == "keep"
    cli("sources", "remove", address_book)
    assert read_sources().decisions_by_id[str(address_book)]["action"] == "archive"


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("x mysql://u:p@ss@db:3/t y", "x mysql://u:***@db:3/t y"),
        ("mysql://u:two words@db", "mysql://u:***@db"),
        ("pg://db/t?password=abc&x=1 http://localhost:5600/a", "pg://db/t?password=***&x=1 http://localhost:5600/a"),
    ],
)
def test_redact_passwords(text, expected_text):
    assert redact_passwords(text) == expected_text
