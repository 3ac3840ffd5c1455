"""Tests that `find` covers PDFs and scans, with snippets, filters and folded duplicates, and keeps secrets."""

import os

import pytest
from support.document_files import build_pdf, build_scanned_pdf
from support.filesystem import find_traces
from support.record_texts import CONTRACT, MANUAL, write_invoice

from ebbtide.adapters.content import analyzer
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.store.search import SearchIndexState
from ebbtide.engine.store.search_terms import parse_search_terms

ARCHIVE_ALL = ("true", "archive")


@pytest.fixture
def find_hits(cli):
    """Return a function that runs `find` and returns its hits by base name, best first."""

    def run_find(*arguments):
        return {os.path.basename(hit["id"]): hit for hit in cli("find", *arguments, "--json").records}

    return run_find


@pytest.fixture
def record_tree(document_tree):
    """Create an invoice of 2019-03-14, a contract of 2021-05-02 and a manual, all with meaningless names."""
    for name, text in (("1.pdf", write_invoice()), ("2.pdf", CONTRACT), ("3.pdf", MANUAL)):
        document_tree.create_file(name, content=build_pdf(text))
    document_tree.create_plan()
    return document_tree


@pytest.fixture
def extracted_names(monkeypatch):
    """Return a list that receives the base name of each file that is passed to a worker."""
    names = []
    run_tasks = analyzer.run_tasks

    def record_task(task):
        names.append(os.path.basename(task.source.path))
        return task

    monkeypatch.setattr(analyzer, "run_tasks", lambda tasks, *args: run_tasks(map(record_task, tasks), *args))
    return names


def count_index_entries(word):
    """Return the number of entries with `word`, including outdated ones."""
    with AppContext().open_database("default").open_search_index() as index:
        return len(index._find_entry_numbers(parse_search_terms(word)))


@pytest.mark.stores
def test_hit_has_snippet_type_date_and_size(record_tree, find_hits, cli):
    hit = find_hits("BOILER", "välve")["1.pdf"]

    assert [hit["snippet"][start:end] for start, end in hit["matches"]] == ["boiler", "valve"]
    assert (hit["type"], hit["date"]) == ("invoice", "2019-03-14")
    assert hit["size"] == (record_tree / "1.pdf").stat().st_size
    assert "Replace boiler valve" in cli("find", "boiler").stdout


@pytest.mark.stores
def test_filters_by_type_and_date(record_tree, find_hits, cli):
    assert list(find_hits("--type", "record")) == ["2.pdf", "1.pdf"]
    assert list(find_hits("--type", "Invoice", "--type", "tax")) == ["1.pdf"]
    assert list(find_hits("pdf", "--type", "contract")) == ["2.pdf"]
    assert list(find_hits("boiler", "--type", "contract")) == []
    for period in ("2019", "2019-03", "2019-03-14"):
        assert list(find_hits("--since", period, "--until", period)) == ["1.pdf"]
    assert list(find_hits("--since", "2019-03-15", "--until", "2021-12")) == ["2.pdf"]
    assert list(find_hits("--since", "0001", "--until", "2019-03-13")) == []
    assert list(find_hits("--since", "2022", "--until", "9999")) == ["3.pdf"]

    cli("label", record_tree / "3.pdf", "--type", "tax")
    assert list(find_hits("--type", "tax")) == ["3.pdf"]


def test_invalid_filter_is_rejected(record_tree, cli):
    assert "'invoice'" in cli("find", "--type", "invoce", expect=2).stderr
    assert "2019-02-30" in cli("find", "--until", "2019-02-30", expect=2).stderr
    cli("find", "--since", "2020", "--until", "2019", expect=2)
    cli("find", expect=2)


@pytest.mark.stores
def test_identical_files_are_one_hit(document_tree, cli):
    content = build_pdf(CONTRACT)
    archived_path = document_tree.create_file("old/a.pdf", age_days=900, content=content)
    document_tree.plan_with_rules(ARCHIVE_ALL)
    document_tree.apply_plan()
    paths = [archived_path, *(document_tree.create_file(name, content=content) for name in ("b.pdf", "c.pdf"))]
    document_tree.create_file("edited.pdf", content=build_pdf(CONTRACT, "Annex"))
    for name in ("clip one.bin", "clip two.bin"):
        document_tree.create_file(name, content=b"no text format")
    document_tree.create_plan()

    result = cli("find", "harbour", "--json", "--limit", 2)
    [folded_hit] = [hit for hit in result.records if hit["duplicates"]]
    assert len(result.records) == 2
    assert "--limit" not in result.stderr
    assert {location["id"] for location in (folded_hit, *folded_hit["duplicates"])} == set(map(str, paths))
    assert [location["state"] for location in folded_hit["duplicates"]] == ["present", "archived"]
    assert folded_hit["duplicates"][1]["place"] == str(document_tree.get_archive_path("old/a.pdf"))
    assert "old/a.pdf" in cli("find", "harbour").stdout
    assert [len(hit["duplicates"]) for hit in cli("find", "clip", "--json").records] == [1]
    assert [hit["duplicates"] for hit in cli("find", "clip", "one", "--json").records] == [[]]


@pytest.mark.stores
def test_each_content_is_extracted_once(extracted_names, document_tree, find_hits, cli):
    planned_path = document_tree.create_file("planned.pdf", content=build_pdf(CONTRACT))
    document_tree.create_plan()
    document_tree.create_file("unread.pdf", content=build_pdf(write_invoice()))
    cli("label", planned_path, "gold")  # scans without reading content

    assert list(find_hits("harbour")) == ["planned.pdf"]
    assert find_hits("boiler")["unread.pdf"]["type"] == "invoice"
    document_tree.create_plan()
    assert list(find_hits("boiler")) == ["unread.pdf"]
    assert extracted_names == ["planned.pdf", "unread.pdf"]


def test_repeated_search_does_not_load_the_space(record_tree, find_hits, monkeypatch):
    find_hits("boiler")
    monkeypatch.delattr("ebbtide.engine.service.execution.executor.open_read_session")

    assert list(find_hits("harbour", "--type", "contract")) == ["2.pdf"]


def test_trashed_document_is_found(document_tree, find_hits):
    document_tree.create_file("3.pdf", age_days=900, content=build_pdf(MANUAL))
    document_tree.plan_with_rules(("true", "trash"))
    document_tree.apply_plan()

    hit = find_hits("portable")["3.pdf"]
    assert hit["state"] == "trashed"
    assert hit["matches"]


@pytest.mark.stores
def test_archived_scan_is_found_after_ocr(document_tree, find_hits, cli):
    pytest.importorskip("rapidocr")
    document_tree.create_file("scan.pdf", age_days=900, content=build_scanned_pdf("Lighthouse keeper wanted"))
    document_tree.plan_with_rules(ARCHIVE_ALL)
    document_tree.apply_plan()
    result = cli("find", "lighthouse", "--json")
    assert result.records == []
    assert "1 scanned document" in result.stderr

    cli("analyse")

    assert find_hits("lighthouse")["scan.pdf"]["state"] == "archived"
    assert cli("find", "lighthouse").stderr == ""


@pytest.mark.stores
def test_text_that_becomes_secret_leaves_the_index(record_tree, find_hits, cli, home_directory):
    assert list(find_hits("boiler")) == ["1.pdf"]

    cli("label", record_tree / "1.pdf", "--type", "secret")

    assert find_hits("boiler") == {}
    assert find_hits("--type", "secret")["1.pdf"]["snippet"] is None
    assert count_index_entries("boiler") == 0
    assert not find_traces(home_directory / "state", "boiler")


def test_secret_has_no_snippet_from_a_copy_or_an_import(document_tree, find_hits, cli, write_file):
    for name in ("Passwords/bank.txt", "plain.txt"):
        document_tree.create_file(name, content=b"hunter2")
    document_tree.create_plan()
    cli("import", write_file("things.jsonl", [{"id": "vault", "type": "secret", "text": "hunter2"}]))

    assert find_hits("bank")["bank.txt"]["snippet"] is None
    assert find_hits("vault")["vault"]["snippet"] is None
    assert [(name, hit["duplicates"]) for name, hit in find_hits("hunter2").items()] == [("plain.txt", [])]


@pytest.mark.stores
def test_purge_removes_every_trace(record_tree, find_hits, cli, home_directory, store):
    state_directory = home_directory / "state"
    assert list(find_hits("northfield")) == ["1.pdf"]
    if not store:
        [index_path] = [path for path in find_traces(state_directory, "orthfield") if path.suffix == ".search"]
        assert index_path.stat().st_mode & 0o077 == 0

    cli("purge", record_tree / "1.pdf", "--yes")

    assert not find_traces(state_directory, "orthfield")
    assert list(find_hits("harbour")) == ["2.pdf"]
    assert count_index_entries("northfield") == 0
    assert not find_traces(state_directory, "orthfield")


@pytest.mark.stores
def test_index_of_another_format_is_rebuilt(record_tree, find_hits):
    find_hits("boiler")
    with AppContext().open_database("default").open_search_index() as index:
        index._write_state(SearchIndexState('"0123456789abcdef"', bytes(4), bytes(8)))

    assert list(find_hits("boiler")) == ["1.pdf"]
    assert count_index_entries("boiler") == 1


def test_encrypted_volume_follows_allow_unencrypted(document_tree, find_hits, mounter):
    mounter.mount_gocryptfs(document_tree / "Safe")
    document_tree.create_file("Safe/1.pdf", content=build_pdf(write_invoice()))
    document_tree.create_plan()
    assert find_hits("boiler") == {}

    document_tree.configure_space(allow_unencrypted=True)
    assert list(find_hits("boiler")) == ["1.pdf"]

    document_tree.configure_space(allow_unencrypted=False)
    assert find_hits("pdf")["1.pdf"]["snippet"] is None
    assert count_index_entries("boiler") == 0
