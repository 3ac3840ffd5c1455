"""Tests the `find` command and incremental indexing."""

import io
import mailbox
import os
import shlex
import time
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest
from support.filesystem import find_traces
from support.history_generator import build_event

from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.search import indexer
from ebbtide.engine.service.search.filters import NO_FILTER
from ebbtide.engine.service.views.search_results import SearchPageQuery, search_documents
from ebbtide.engine.store import sqlite

pytestmark = pytest.mark.stores


class PartialSearchResult(NamedTuple):
    names: set[str]
    unindexed_count: int


@pytest.fixture
def find_names(cli):
    """Return a function that runs `find` and returns the base names of the hits, best first."""

    def run_find(*arguments):
        return [os.path.basename(record["id"]) for record in cli("find", *arguments, "--json").records]

    return run_find


@pytest.fixture
def search_next_batch(document_tree, start_space_cache, monkeypatch):
    """Create six files that contain "tide", and return a function that indexes two more and searches for that word.

    Each file is named after its age in days.
    """
    monkeypatch.setattr(indexer, "_INDEX_BATCH_SIZE", 2)
    monkeypatch.setattr(sqlite, "_STATE_CHUNK_BYTES", 16)
    for age_days in (900, 0, 800, 1, 700, 600):
        document_tree.create_file(f"{age_days}.txt", age_days=age_days, content=f"tide {age_days}".encode())
    document_tree.create_plan()
    space_cache = start_space_cache()

    def run_search():
        query = SearchPageQuery(text="tide", search_filter=NO_FILTER, category="", page_slice=slice(0, 9))
        page = search_documents(AppContext(), space_cache, query, indexing_budget_seconds=0)
        return PartialSearchResult({item.name for item in page.list_items}, page.unindexed_count)

    return run_search


def build_docx(document_xml):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("word/document.xml", document_xml)
    return buffer.getvalue()


def test_find_matches_names_directories_and_tags(document_tree, find_names):
    document_tree.create_file("Reisen/TaxReturn2019.pdf")
    document_tree.create_file(os.fsdecode(b"caf\xe9 odd.bin"))
    tagged_path = document_tree.create_file("d.bin")
    os.setxattr(tagged_path, "user.xdg.tags", b"sailing")
    document_tree.create_plan()
    snapshot = document_tree.take_snapshot()

    assert find_names("return", "2019") == ["TaxReturn2019.pdf"]
    assert find_names("reisen") == ["TaxReturn2019.pdf"]
    assert find_names("taxret") == ["TaxReturn2019.pdf"]
    assert find_names("sailing") == ["d.bin"]
    assert len(find_names("odd")) == 1
    assert find_names("home") == []  # a directory above the source's root
    assert document_tree.take_snapshot() == snapshot


def test_find_normalises_text_and_matches_phrases(document_tree, find_names):
    document_tree.create_file("a.md", content="Die große Überfahrt nach Sylt".encode("cp1252"))
    document_tree.create_plan()
    snapshot = document_tree.take_snapshot()

    for query in ("uberfahrt", "grosse", "große", '"nach sylt"'):
        assert find_names(query) == ["a.md"]
    assert find_names('"sylt nach"') == []
    assert document_tree.take_snapshot() == snapshot


def test_find_extracts_text_from_documents_and_mail(document_tree, find_names, cli, home_directory):
    document_tree.create_file(
        "b.docx", content=build_docx("<w:p><w:r><w:t>Har</w:t></w:r><w:r><w:t>bour</w:t></w:r></w:p>")
    )
    document_tree.create_file("c.html", content=b"<div class='x'>fish &amp; chips</div>")
    document_tree.create_file("broken.odt", content=b"PK")
    mbox = mailbox.mbox(home_directory / "box")
    mbox.add("From: Ann <ann@x.org>\nSubject: Lunch\n\nAt the lighthouse")
    mbox.close()
    cli("sources", "add", "mail", home_directory / "box")
    document_tree.create_plan()
    snapshot = document_tree.take_snapshot()

    assert find_names("harbour") == ["b.docx"]
    assert find_names("chips") == ["c.html"]
    assert find_names("div") == []
    assert find_names("broken") == ["broken.odt"]
    assert "Lunch" in cli("find", "ann", "lighthouse").stdout
    assert document_tree.take_snapshot() == snapshot


@pytest.mark.parametrize("query", ["a OR", 'x" y', "name:a", "NEAR(a b)", "a*-^", "'; DROP TABLE words; --"])
def test_query_operators_are_treated_as_text(document_tree, find_names, query):
    document_tree.create_file("plain.txt")
    document_tree.create_plan()

    assert find_names(query) == []
    assert find_names("plain") == ["plain.txt"]


def test_ranking_combines_buoyancy_and_relevance(cli, document_tree, find_names):
    for directory, age_days in (("old", 900), ("new", 1), ("middle", 30)):
        document_tree.create_file(f"{directory}/budget.txt", age_days=age_days, content=f"figures {age_days}".encode())
    filler = b"unrelated " * 200
    document_tree.create_file("other/0.txt", age_days=1, content=filler + b"tide table")
    for number in range(1, 50):
        document_tree.create_file(f"other/{number}.txt", age_days=1, content=filler)
    document_tree.create_file("tide table.txt", age_days=900, content=b"high water")
    document_tree.create_plan()

    # Buoyancy orders equally relevant documents, but does not outweigh a much better match.
    hits = cli("find", "budget", "--json").records
    assert [Path(hit["id"]).parent.name for hit in hits] == ["new", "middle", "old"]
    assert find_names("tide", "table") == ["tide table.txt", "0.txt"]


def test_index_follows_edit_archive_restore_and_purge(document_tree, find_names, cli, home_directory, store):
    edited_path = document_tree.create_file("note.txt", content=b"first")
    old_path = document_tree.create_file("it's old.txt", age_days=2000, content=b"ancient")
    document_tree.create_plan()
    assert find_names("first") == ["note.txt"]

    for word in ("second", "third", "fourth", "fifth"):
        edited_path.write_text(word)
        document_tree.create_plan()
        assert find_names(word) == ["note.txt"]
        assert find_names("first") == []

    edited_path.unlink()
    document_tree.create_plan()
    document_tree.apply_plan()
    if not store:  # with SQLite, the index is a file that is rebuilt if it is corrupt
        (home_directory / "state/spaces/default.search").write_bytes(b"damaged" * 1000)
    (hit,) = cli("find", "ancient", "--json").records
    assert find_names("fifth") == []
    assert hit["state"] == "archived"
    assert hit["place"] == str(document_tree.get_archive_path(old_path.name))

    assert hit["restore"] in cli("find", "ancient").stdout
    _, *restore_arguments = shlex.split(hit["restore"])
    cli(*restore_arguments)
    assert old_path.exists()
    assert cli("find", "ancient", "--json").records[0]["state"] == "present"

    cli("purge", old_path, "--yes")
    assert not find_traces(home_directory / "state", "ancient")
    assert find_names("ancient") == []


@pytest.fixture
def imported_graph(cli, write_file):
    """Import documents that are linked to "start", and the document "island", which is not."""
    links = [("start", "idle"), ("start", "recent"), ("idle", "indirect"), ("other", "island")]
    relations = [{"source": source, "target": target} for source, target in links]
    age_days_by_id = {"idle": 900, "recent": 2, "indirect": 900, "island": 0}
    events = [build_event(age_days, thing_id) for thing_id, age_days in age_days_by_id.items()]
    cli("import", write_file("links.jsonl", relations), write_file("events.jsonl", events))


def test_near_ranks_by_distance_and_buoyancy(imported_graph, cli, find_names):
    assert find_names("--near", "start") == ["recent", "idle", "indirect"]
    assert "unknown id" in cli("find", "--near", "nowhere", expect=2).stderr


def test_delete_event_removes_document_from_index(imported_graph, cli, write_file, find_names):
    assert find_names("isl") == ["island"]

    cli("import", write_file("events.jsonl", [build_event(-0.001, "island", "delete")]))

    assert find_names("isl") == []


def test_offline_file_is_indexed_after_next_plan(document_tree, find_names, cli, home_directory):
    planned_path = document_tree.create_file("planned.txt", content=b"okapi")
    document_tree.create_plan()
    document_tree.create_file("a.txt", content=b"zebra")
    cli("label", planned_path, "gold")  # scans without reading content
    offline_path = home_directory / "unplugged"

    document_tree.root.rename(offline_path)
    assert find_names("okapi") == ["planned.txt"]
    assert find_names("zebra") == []
    assert "1 offline" in cli("find", "zebra").stderr

    offline_path.rename(document_tree.root)
    document_tree.create_plan()
    assert find_names("zebra") == ["a.txt"]


def test_content_of_password_files_is_not_indexed(document_tree, find_names):
    secret_names = ["password.txt", "passwords.txt", "Secrets/bank.txt", "credentials.csv", "Bitwarden_export.csv"]
    for name in [*secret_names, "secretary.txt"]:
        document_tree.create_file(name, content=b"hunter2")
    document_tree.create_plan()

    assert find_names("hunter") == ["secretary.txt"]
    assert find_names("hunter2") == ["secretary.txt"]


def test_find_matches_scripts_without_spaces(document_tree, find_names):
    document_tree.create_file("README", content="我的税务报告 東京都の請求書".encode())
    document_tree.create_plan()

    assert find_names("税务") == ["README"]
    assert find_names("請求書") == ["README"]
    assert find_names("务税") == []


def test_buoyancy_includes_events_after_last_plan(document_tree, cli, write_file):
    path = document_tree.create_file("idle.txt", age_days=900)
    document_tree.create_plan()

    view_event = {"time": time.time(), "resource": str(path), "action": "view"}
    cli("import", write_file("events.jsonl", [view_event]))

    assert cli("find", "idle", "--json").records[0]["buoyancy"] > 0.6


def test_partial_indexing_starts_with_most_buoyant(search_next_batch):
    assert search_next_batch() == PartialSearchResult({"0.txt", "1.txt"}, unindexed_count=4)

    later_results = [search_next_batch() for _ in range(3)]
    assert [len(result.names) for result in later_results] == [4, 6, 6]
    assert [result.unindexed_count for result in later_results] == [2, 0, 0]


def test_find_completes_partial_index(search_next_batch, find_names):
    assert search_next_batch().unindexed_count == 4

    assert len(find_names("tide")) == 6


def test_edit_between_batches_is_reindexed(search_next_batch, document_tree, find_names):
    search_next_batch()

    document_tree.create_file("0.txt", content=b"flood")
    document_tree.create_plan()

    assert find_names("flood") == ["0.txt"]
    assert len(find_names("tide")) == 5


@pytest.mark.usefixtures("search_next_batch")
def test_mostly_outdated_index_is_rebuilt(document_tree, find_names):
    # Each edit leaves one outdated entry, so these eventually outnumber the six documents.
    for word in ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine"):
        document_tree.create_file("600.txt", content=word.encode())
        document_tree.create_plan()
        assert find_names(word) == ["600.txt"]
        assert len(find_names("tide")) == 5
