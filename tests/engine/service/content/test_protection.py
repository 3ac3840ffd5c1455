"""Tests that records get their copy before they move, and that unread documents are not trashed."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.document_files import build_pdf, build_scanned_pdf, encode_image, render_page
from support.filesystem import EBBTIDE_COMMAND, write_state_file
from support.record_texts import CONTRACT, MANUAL, STATEMENT, write_allotment_letter, write_invoice

from ebbtide.adapters.content.extraction import is_ocr_installed

OLD_AGE_DAYS = 2000
TRASH_PDFS = ('ext == "pdf"', "trash")


def list_done_steps(result):
    """Return the action and file name of each step that `result` reports as done, in order."""
    return [(step["action"], Path(step["id"]).name) for step in result.records if step["state"] == "done"]


@pytest.mark.skipif(not is_ocr_installed(), reason="needs the extra 'ocr'")
def test_renamed_records_are_protected_and_archived_scan_is_found(document_tree, cli):
    contents = [*map(build_pdf, (CONTRACT, STATEMENT, MANUAL)), build_scanned_pdf(write_invoice())]
    for number, content in enumerate(contents):
        document_tree.create_file(f"old/scan{number:04}.pdf", age_days=OLD_AGE_DAYS, content=content)

    document_tree.create_plan()
    steps = list_done_steps(document_tree.apply_plan("--json"))

    assert steps == [
        *(("preserve", f"scan{number:04}.pdf") for number in (0, 1, 3)),
        *(("archive", f"scan{number:04}.pdf") for number in (1, 2, 3)),
    ]
    assert cli("find", "boiler", "--json", expect=None).records == []
    cli("analyse")
    [hit] = cli("find", "boiler", "--json").records
    assert (hit["id"], hit["state"]) == (str(document_tree / "old/scan0003.pdf"), "archived")
    assert cli("explain", hit["id"], "--json").records[0]["type"] == "invoice"


def test_record_is_not_archived_without_its_copy(document_tree):
    document_tree.create_file("old/scan.pdf", age_days=OLD_AGE_DAYS, content=build_pdf(write_invoice()))
    document_tree.create_file("old/manual.pdf", age_days=OLD_AGE_DAYS, content=build_pdf(MANUAL))
    document_tree.keep_directories("old")
    document_tree.create_plan()

    result = document_tree.apply_plan("--action", "archive", "--json", expect=None)

    assert list_done_steps(result) == [("archive", "manual.pdf")]
    assert list_done_steps(document_tree.apply_plan("--json")) == [("preserve", "scan.pdf"), ("archive", "scan.pdf")]


def test_record_without_its_copy_keeps_its_whole_directory(document_tree):
    document_tree.create_file("old/scan.pdf", age_days=OLD_AGE_DAYS, content=build_pdf(write_invoice()))
    document_tree.create_file("old/manual.pdf", age_days=OLD_AGE_DAYS, content=build_pdf(MANUAL))
    document_tree.create_plan()

    assert "scan.pdf stays" in document_tree.apply_plan("--action", "archive", expect=1).stderr

    assert list_done_steps(document_tree.apply_plan("--json"))[:2] == [("preserve", "scan.pdf"), ("archive", "old")]


def test_apply_reads_what_the_plan_had_no_time_for(document_tree, exhaust_read_budget):
    document_tree.create_file("old/scan.pdf", age_days=OLD_AGE_DAYS, content=build_pdf(write_invoice()))
    document_tree.create_file("old/other.pdf", age_days=OLD_AGE_DAYS, content=build_pdf(MANUAL))
    document_tree.keep_directories("old")
    exhaust_read_budget()
    assert {(decision["action"], decision["copies"]) for decision in document_tree.create_plan().values()} == {
        ("archive", 0)
    }

    assert list_done_steps(document_tree.apply_plan("--json", expect=None)) == [("archive", "other.pdf")]

    document_tree.create_plan()
    assert list_done_steps(document_tree.apply_plan("--json")) == [("preserve", "scan.pdf"), ("archive", "scan.pdf")]


def test_pending_document_is_not_trashed(document_tree, cli, exhaust_read_budget):
    document_tree.create_file("manual.pdf", content=build_pdf(MANUAL))
    exhaust_read_budget()

    assert document_tree.plan_with_rules(TRASH_PDFS)["manual.pdf"]["action"] == "keep"
    assert "has not been read" in " ".join(document_tree.explain_file("manual.pdf").split())
    cli("analyse")
    assert document_tree.plan_with_rules(TRASH_PDFS)["manual.pdf"]["action"] == "trash"


def test_unreadable_document_is_trashed_only_after_a_label(document_tree, cli, without_ocr):
    document_tree.create_file("scan.pdf", content=build_scanned_pdf(MANUAL))
    document_tree.create_file("broken.pdf", content=b"%PDF-1.7 and nothing else")
    document_tree.create_file("error page.pdf", content=b"<html>Not found</html>")

    def list_trashed_names():
        decisions = document_tree.plan_with_rules(TRASH_PDFS)
        return sorted(name for name, decision in decisions.items() if decision["action"] == "trash")

    assert list_trashed_names() == ["error page.pdf"]
    cli("label", document_tree / "scan.pdf", "--type", "manual")
    cli("label", document_tree / "broken.pdf", "trash")
    assert list_trashed_names() == ["broken.pdf", "error page.pdf", "scan.pdf"]


def test_record_with_a_wrong_extension_is_recognised(document_tree):
    document_tree.create_file("a.docx", content=build_pdf(write_invoice()))
    document_tree.create_file("b.pdf", content=encode_image(render_page(write_invoice()), "JPEG"))
    decisions = document_tree.create_plan()
    assert decisions["a.docx"]["type"] == "invoice"
    assert decisions["b.pdf"]["copies"] >= 1


def test_record_keeps_its_type_under_an_unknown_extension(document_tree):
    path = document_tree.create_file("a.pdf", content=build_pdf(write_invoice()))
    document_tree.create_plan()
    path.rename(document_tree / "a.pdf.bak")
    assert document_tree.create_plan()["a.pdf.bak"]["type"] == "invoice"


def test_apply_reclassifies_after_a_change_of_the_table(document_tree, exhaust_read_budget):
    document_tree.create_file("old/a.pdf", age_days=OLD_AGE_DAYS, content=build_pdf(write_allotment_letter(7)))
    assert document_tree.create_plan()["old/a.pdf"]["copies"] == 0
    lines = write_allotment_letter(7).splitlines()
    table = {"records": {"contract": {"phrases": [" ".join(line.split()[:4]) for line in lines if len(line) > 40]}}}
    write_state_file("content.yaml", json.dumps(table))
    exhaust_read_budget()
    assert "pending for 1 document" in document_tree.cli("plan").stderr
    assert list_done_steps(document_tree.apply_plan("--json", expect=None)) == []


def test_custom_preserved_type_is_not_archived_without_its_copy(document_tree, cli, write_file):
    document_tree.create_file("old/a.pdf", age_days=OLD_AGE_DAYS, content=build_pdf(MANUAL))
    cli("rules", "add", write_file("own.yaml", "name: own\noverride: {preserved_types: [manual]}\n"))
    assert document_tree.create_plan()["old/a.pdf"]["action"] == "archive"
    assert list_done_steps(document_tree.apply_plan("--action", "archive", "--json", expect=1)) == []


@pytest.mark.parametrize("command_line", ["config set vaults []", "apply --no --action preserve"])
def test_record_is_archived_if_the_user_rejects_copies(document_tree, cli, command_line):
    document_tree.create_file("old/a.pdf", age_days=OLD_AGE_DAYS, content=build_pdf(write_invoice()))
    document_tree.create_plan()
    cli(*command_line.split())
    document_tree.create_plan()
    assert list_done_steps(document_tree.apply_plan("--json")) == [("archive", "a.pdf")]


def test_only_copy_goes_to_another_device(document_tree, other_disk, home_directory):
    document_tree.configure_space(vaults=[home_directory / "Vault", other_disk])
    document_tree.create_file("a.pdf", content=build_pdf(write_invoice()))
    document_tree.create_plan()
    (step,) = document_tree.apply_plan("--json").records
    assert step["place"].startswith(str(other_disk))


def test_message_keeps_the_time_at_which_it_was_sent(document_tree):
    headers = "From: a@example.org\nDate: Wed, 2 Dec 2020 10:00:00 +0000\nSubject: Fwd\n\n"
    document_tree.create_file("a.eml", content=(headers + write_invoice()).encode())
    decisions = document_tree.plan_with_rules(("created > 2020-12-01 and created < 2020-12-03", {"copies": 3}))
    assert decisions["a.eml"]["copies"] == 3


def test_copy_of_a_labelled_secret_has_no_stored_text(document_tree, cli):
    for name in ("a.txt", "b.txt"):
        document_tree.create_file(name, content=b"the combination is xylophone " * 5)
    document_tree.create_plan()
    assert cli("find", "xylophone", "--json").records
    cli("label", document_tree / "a.txt", "--type", "secret")
    document_tree.create_plan()
    assert cli("find", "xylophone", "--json").records == []


def test_file_without_read_permission_is_archived(document_tree, home_directory):
    document_tree.create_file("today.txt")
    path = document_tree.create_file("private.txt", age_days=OLD_AGE_DAYS)
    path.chmod(0)
    # Without these capabilities, root is subject to permissions.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []

    for arguments in (["plan", path.parent], ["apply", "--yes", "--up-to", "100%"]):
        subprocess.run([*prefix, *EBBTIDE_COMMAND, *arguments], check=True)

    assert not path.exists()
    assert len(list(home_directory.glob("Ebbtide/Archive/**/private.txt"))) == 1
