"""Tests how labels, content, names and directories decide the type and the date of a document."""

import time
from email.message import EmailMessage

import pytest
from support.document_files import build_pdf
from support.record_texts import CONTRACT, MANUAL, STATEMENT, write_allotment_letter, write_invoice


def plan_types(document_tree):
    return {name: decision["type"] for name, decision in document_tree.create_plan().items()}


def explain_subjects(document_tree, name):
    [explanation] = document_tree.cli("explain", document_tree / name, "--json").records
    return {reason["subject"]: reason["text"] for reason in explanation["reasons"]}


def test_content_outweighs_names_and_directories(document_tree):
    texts_by_name = {
        "scan0001.pdf": CONTRACT,
        "Tax 2020.pdf": STATEMENT,
        "My Passport manual.pdf": MANUAL,
        "Contracts/scan0002.pdf": MANUAL + " Second edition.",
        "Lease.pdf": "A short note.",
        "Invoices/2019/scan0003.pdf": "Another short note.",
        "Notes on contract law/scan0004.pdf": "A third short note.",
    }
    for name, text in texts_by_name.items():
        document_tree.create_file(name, content=build_pdf(text))

    decisions = document_tree.create_plan()

    assert {name: (decision["type"], decision["copies"]) for name, decision in decisions.items()} == {
        "scan0001.pdf": ("contract", 2),
        "Tax 2020.pdf": ("statement", 1),
        "My Passport manual.pdf": ("manual", 0),
        "Contracts/scan0002.pdf": ("manual", 0),
        "Lease.pdf": ("contract", 2),
        "Invoices/2019/scan0003.pdf": ("invoice", 1),
        "Notes on contract law/scan0004.pdf": ("document", 2),
    }
    assert decisions["scan0001.pdf"]["size"] == (document_tree / "scan0001.pdf").stat().st_size
    reasons = explain_subjects(document_tree, "scan0001.pdf")
    assert "entire agreement" in reasons["type"]
    assert reasons["created"].startswith("2021-05-02")


def test_virtual_machine_is_no_record(document_tree):
    for name in ("Win10 Tax.vdi", "Win10 Tax.vbox", "Win10 Tax-0.log", "Logs/VBox.log"):
        document_tree.create_file(f"Win10 Tax/{name}")
    document_tree.create_file("Taxes/Windows.vdi")

    decisions = document_tree.create_plan()

    assert {(decision["category"], decision["copies"]) for decision in decisions.values()} == {
        ("silver", 0),
        ("bronze", 0),
    }
    assert decisions["Win10 Tax/Win10 Tax-0.log"]["type"] == "disk-image"


def test_attachment_gives_mail_its_type(home_directory, read_sources):
    message = EmailMessage()
    for header, value in (("From", "bo@example.org"), ("Subject", "Hello"), ("Date", "1 Jun 2021 10:00 +0000")):
        message[header] = value
    message.set_content("Here it is.")
    message.add_attachment(build_pdf(CONTRACT), maintype="application", subtype="pdf", filename="scan.pdf")
    mailbox_path = home_directory / "inbox.mbox"
    mailbox_path.write_bytes(b"From bo@example.org Tue Jun  1 10:00:00 2021\n" + message.as_bytes())

    space = read_sources("mail", mailbox_path)

    [(mail_id, decision)] = space.decisions_by_id.items()
    assert (decision["type"], decision["copies"]) == ("contract", 2)
    assert space.get_field(mail_id, "created") == 1622541600  # when it was sent


def test_stated_date_becomes_created(document_tree):
    document_tree.create_file("scan.pdf", content=build_pdf(write_invoice()))
    document_tree.create_file("note.pdf", content=build_pdf("A short note."))

    decisions = document_tree.plan_with_rules(("created == 2019-03-14", {"copies": 3}))

    assert {name: decision["copies"] for name, decision in decisions.items()} == {"scan.pdf": 3, "note.pdf": 0}


def test_label_outweighs_content_and_teaches_similar_documents(document_tree, cli):
    for number in (1, 2):
        document_tree.create_file(f"bill{number}.pdf", content=build_pdf(write_invoice(number)))
        document_tree.create_file(f"plot{number}.pdf", content=build_pdf(write_allotment_letter(number)))
    original_types = plan_types(document_tree)
    assert list(original_types.values()).count("invoice") == 2

    cli("label", document_tree / "bill1.pdf", "--type", "template")
    [label] = cli("label", document_tree / "plot1.pdf", "--type", "contract", "--json").records

    assert label["slots"] == {"type": "contract"}
    expected_types = {
        "bill1.pdf": "template",
        "bill2.pdf": "template",
        "plot1.pdf": "contract",
        "plot2.pdf": "contract",
    }
    assert plan_types(document_tree) == expected_types
    assert str(document_tree / "plot1.pdf") in explain_subjects(document_tree, "plot2.pdf")["type"]
    cli("label", document_tree.root, "--clear")
    assert plan_types(document_tree) == original_types


def test_clearly_named_file_teaches_similar_documents(document_tree):
    document_tree.create_file("Tenancy 2024.pdf", content=build_pdf(write_allotment_letter(1)))
    document_tree.create_file("scan.pdf", content=build_pdf(write_allotment_letter(2)))
    assert plan_types(document_tree)["scan.pdf"] == "contract"

    (document_tree / "Tenancy 2024.pdf").rename(document_tree / "letter.pdf")

    assert plan_types(document_tree)["scan.pdf"] == "document"


@pytest.mark.parametrize(("document_type", "exit_status"), [("manual", 0), ("invoce", 2)])
def test_label_accepts_only_existing_types(document_tree, cli, document_type, exit_status):
    path = document_tree.create_file("a.txt")
    document_tree.create_plan()

    cli("label", path, "--type", document_type, expect=exit_status)


def test_replay_does_not_see_later_edit(document_tree, cli, advance_clock):
    document_tree.create_file("scan.pdf", age_days=30, content=build_pdf(CONTRACT))
    document_tree.create_plan()
    past_time = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
    advance_clock(2)
    (document_tree / "scan.pdf").write_bytes(build_pdf(MANUAL))
    assert plan_types(document_tree) == {"scan.pdf": "manual"}

    assert document_tree.create_plan("--at", past_time)["scan.pdf"]["type"] == "contract"
