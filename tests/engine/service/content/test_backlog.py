"""Tests the budget of a plan, and the command `analyse`, which finishes the rest."""

import pytest
from support.document_files import build_pdf
from support.record_texts import CONTRACT, write_invoice

from ebbtide.engine.service.content import reader, updater
from ebbtide.engine.service.planning.analysis import analyse_space
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.store import sql, tables


def create_invoices(document_tree, count, directory="."):
    for number in range(count):
        document_tree.create_file(f"{directory}/scan{number}.pdf", content=build_pdf(write_invoice(number) + directory))


def test_analyse_finishes_what_the_plan_reports_as_pending(document_tree, cli, exhaust_read_budget, analysis_tasks):
    create_invoices(document_tree, 3)
    exhaust_read_budget()
    assert "pending for 3 documents" in cli("plan", document_tree.root, "--json").stderr

    [first_summary] = cli("analyse", "--json").records
    [second_summary] = cli("analyse", "--json").records

    assert (first_summary["analysed"], first_summary["records"]) == (3, {"invoice": 3})
    assert second_summary["analysed"] == 0
    assert len(analysis_tasks) == 3
    result = cli("plan", "--json")
    assert "pending" not in result.stderr
    assert [decision["copies"] for decision in result.records] == [1, 1, 1]


def test_likely_records_are_read_first(document_tree, analysis_tasks):
    names = ["program.py", "notes.txt", "large.pdf", "scan.pdf"]
    for name in names:
        content = build_pdf(CONTRACT + name) if name.endswith(".pdf") else (name * 20).encode()
        document_tree.create_file(name, content=content, size=6_000_000 if name == "large.pdf" else None)

    document_tree.create_plan()

    assert [task.source.path for task in analysis_tasks] == [str(document_tree / name) for name in reversed(names)]


def test_large_backlog_is_read_only_for_a_small_directory(document_tree, cli, monkeypatch):
    monkeypatch.setattr(updater, "_SMALL_BACKLOG_COUNT", 2)
    create_invoices(document_tree, 2, "a")
    create_invoices(document_tree, 2, "b")
    with monkeypatch.context() as patch:
        patch.setattr("ebbtide.engine.service.planning.planner.PLAN_BUDGET", updater.ReadBudget(0, 0, 0))
        document_tree.create_plan()
    document_tree.create_file("new.pdf", content=build_pdf(CONTRACT))

    assert sorted(decision["type"] for decision in document_tree.create_plan().values()) == [
        "contract",
        *["document"] * 4,
    ]
    assert [decision["type"] for decision in cli("plan", document_tree / "a", "--json").records] == ["invoice"] * 2


def test_interrupted_analysis_resumes(document_tree, cli, monkeypatch):
    monkeypatch.setattr(reader, "_LOOKUP_BATCH_SIZE", 1)
    create_invoices(document_tree, 4)

    def interrupt_after_two_documents(progress):
        if str(progress) == "Reading documents: 2 of 4":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        analyse_space(AppContext(on_progress=interrupt_after_two_documents), "default", str(document_tree.root))

    [summary] = cli("analyse", "--json").records
    assert (summary["analysed"], summary["records"]) == (2, {"invoice": 4})


def test_purge_during_analysis_leaves_no_entry(document_tree, cli, monkeypatch):
    create_invoices(document_tree, 1)
    document_tree.configure_space()
    commit_results = reader.ContentReader._commit_results

    def purge_then_commit(content_reader):
        monkeypatch.setattr(reader.ContentReader, "_commit_results", commit_results)
        cli("purge", document_tree / "scan0.pdf", "--yes")  # would wait for ever if the space were locked
        commit_results(content_reader)
        with AppContext().open_database("default").read_transaction() as connection:
            assert sql.is_table_empty(connection, tables.contents)

    monkeypatch.setattr(reader, "_COMMIT_INTERVAL_SECONDS", 600)
    monkeypatch.setattr(reader.ContentReader, "_commit_results", purge_then_commit)

    assert len(analyse_space(AppContext(), "default", None).summary.analysed_rows) == 1
    assert document_tree.list_files() == set()


def test_backlog_without_progress_does_not_delay_the_next_plan(document_tree, cli, monkeypatch, analysis_tasks):
    create_invoices(document_tree, 1)
    with monkeypatch.context() as patch:
        patch.setattr("ebbtide.engine.service.planning.planner.PLAN_BUDGET", updater.ReadBudget(0, 0, 0))
        document_tree.create_plan()

    document_tree.create_plan()
    assert analysis_tasks == []
    assert cli("analyse", "--json").records[0]["records"] == {"invoice": 1}
