"""Tests that the daemon reads new documents and copies records as they arrive."""

from support.daemon_process import wait_until
from support.document_files import build_pdf
from support.record_texts import MANUAL, write_invoice


def test_new_record_is_copied_on_arrival(daemon, document_tree, cli):
    document_tree.configure_space(unattended=["preserve"])
    document_tree.create_file("note.txt")
    daemon.start()
    wait_until(lambda: daemon.list_job_runs("assess"))

    manual_path = document_tree.create_file("Passport.pdf", content=build_pdf(MANUAL))
    invoice_path = document_tree.create_file("scan0001.pdf", content=build_pdf(write_invoice()))

    wait_until(lambda: daemon.list_job_runs("preserve"))
    assert [(step["action"], step["id"]) for step in cli("history", "1", "--json").records] == [
        ("preserve", str(invoice_path))
    ]
    assert daemon.get_decision(manual_path)["type"] == "manual"

    [label] = daemon.post("label", {"ids": [str(manual_path)], "type": "identity"})
    assert label["slots"] == {"type": "identity"}
    assert daemon.get_decision(manual_path)["category"] == "gold"
    daemon.post("label", {"ids": [str(manual_path)], "type": "idnetity"}, expect=422)
