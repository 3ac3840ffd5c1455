"""Tests that each content is extracted once, and that the cache keeps only what it may."""

import shutil
import zlib

import numpy as np
import pytest
from sqlalchemy import select
from support.document_files import build_pdf
from support.filesystem import write_state_file
from support.record_texts import CONTRACT, MANUAL, write_allotment_letter, write_invoice

from ebbtide.adapters.filesystem.local import LocalFileSystem
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.store import tables


def load_table_rows(table):
    with AppContext().open_database("default").read_transaction() as connection:
        return connection.execute(select(table)).all()


def load_cached_texts():
    return [zlib.decompress(row.text).decode() for row in load_table_rows(tables.content_texts)]


@pytest.mark.stores
def test_copy_move_archive_and_undo_cost_no_extraction(document_tree, cli, analysis_tasks):
    for name in ("old/scan.pdf", "old/twin.pdf"):
        document_tree.create_file(name, age_days=2000, content=build_pdf(write_invoice()))
    document_tree.create_plan()
    document_tree.apply_plan()
    assert document_tree.list_files() == set()
    cli("analyse")
    cli("undo")
    shutil.copy(document_tree / "old/scan.pdf", document_tree / "copy.pdf")
    (document_tree / "old/twin.pdf").rename(document_tree / "moved.pdf")

    decisions = document_tree.create_plan()

    assert [decision["type"] for decision in decisions.values()] == ["invoice"] * 3
    assert len(analysis_tasks) == 1
    assert len(load_cached_texts()) == 1


def test_changed_table_reclassifies_cached_text(document_tree, analysis_tasks):
    document_tree.create_file("scan.pdf", content=build_pdf(write_allotment_letter(7)))
    assert document_tree.create_plan()["scan.pdf"]["type"] == "document"
    phrases = "[eastern terrace, shared trough, gate key, hazel hedge]"
    write_state_file("content.yaml", f"records: {{contract: {{titles: [allotment society], phrases: {phrases}}}}}")

    assert document_tree.create_plan()["scan.pdf"]["type"] == "contract"
    document_tree.create_plan()
    assert [task.cached_analysis is not None for task in analysis_tasks] == [False, True]


def test_invalid_table_is_bad_input(document_tree):
    document_tree.create_file("scan.pdf", content=build_pdf(CONTRACT))
    write_state_file("content.yaml", "recrods: {}")

    document_tree.create_plan(expect=2)


def test_failed_file_is_named_once_and_retried_after_a_change(document_tree, cli, analysis_tasks):
    path = document_tree.create_file("broken.pdf", content=b"%PDF-1.7 and nothing else")

    assert str(path) in cli("plan", document_tree.root, "--json").stderr
    assert str(path) not in cli("plan", "--json").stderr + cli("analyse").stderr
    assert len(analysis_tasks) == 1
    assert str(path) in cli("analyse", "--retry").stderr

    path.write_bytes(build_pdf(CONTRACT))
    assert document_tree.create_plan()["broken.pdf"]["type"] == "contract"


@pytest.mark.stores
def test_confidential_text_is_not_stored(document_tree, cli):
    document_tree.create_file("passwords.txt", content=write_allotment_letter(1).encode())
    document_tree.create_file("Credentials/scan.pdf", content=build_pdf(CONTRACT))
    document_tree.create_file("open/scan.pdf", content=build_pdf(write_invoice()))
    manual_path = document_tree.create_file("scan.pdf", content=build_pdf(MANUAL))

    assert document_tree.create_plan()["Credentials/scan.pdf"]["type"] == "contract"
    assert len(load_cached_texts()) == 2

    cli("label", manual_path, "--type", "secret")
    (document_tree / "open").rename(document_tree / "KeePass")
    document_tree.create_plan()
    assert load_cached_texts() == []

    (document_tree / "Credentials").rename(document_tree / "Work")
    document_tree.create_plan()
    assert ["CONTRACTOR" in text for text in load_cached_texts()] == [True]


@pytest.mark.parametrize(("allow_unencrypted", "text_count"), [(False, 0), (True, 1)])
def test_text_leaves_encrypted_volume_only_if_allowed(document_tree, monkeypatch, allow_unencrypted, text_count):
    def mask_encrypted(_, paths):
        return np.array([path.startswith(str(document_tree.root)) for path in paths], bool)

    monkeypatch.setattr(LocalFileSystem, "mask_encrypted", mask_encrypted)
    document_tree.configure_space(allow_unencrypted=allow_unencrypted)
    document_tree.create_file("scan.pdf", content=build_pdf(CONTRACT))

    assert document_tree.create_plan()["scan.pdf"]["type"] == "contract"
    assert len(load_cached_texts()) == text_count


@pytest.mark.stores
def test_entries_of_vanished_content_are_dropped(document_tree):
    deleted_path = document_tree.create_file("deleted.pdf", content=build_pdf(CONTRACT))
    edited_path = document_tree.create_file("edited.pdf", content=build_pdf(MANUAL))
    document_tree.create_plan()

    deleted_path.unlink()
    edited_path.write_bytes(build_pdf(write_invoice()))
    document_tree.create_plan()

    assert [row.type for row in load_table_rows(tables.contents)] == ["invoice"]
    assert len(load_cached_texts()) == 1


def test_purge_leaves_no_trace_on_disk(document_tree, cli, home_directory):
    path = document_tree.create_file("scan.pdf", content=build_pdf(CONTRACT))
    document_tree.create_file("other.pdf", content=build_pdf(MANUAL))
    deleted_path = document_tree.create_file("deleted.pdf", content=build_pdf(CONTRACT))
    edited_path = document_tree.create_file("edited.pdf", content=build_pdf(CONTRACT))
    document_tree.plan_with_rules(('"Contractor" in text', {"copies": 1}))
    deleted_path.unlink()
    edited_path.write_bytes(b"")
    cli("label", path, "gold")  # writes a backup of the database
    [entry] = [row for row in load_table_rows(tables.contents) if row.type == "contract"]
    [stored_text] = [row for row in load_table_rows(tables.content_texts) if row.content == entry.key]

    cli("purge", path, "--yes")

    stored_bytes = b"".join(path.read_bytes() for path in (home_directory / "state").rglob("*") if path.is_file())
    for trace in (entry.digest.encode(), stored_text.text[:100], stored_text.signature[:100]):
        assert trace not in stored_bytes
    assert zlib.decompress(load_table_rows(tables.content_matches)[0].truths)[entry.key] == 0
    assert len(load_cached_texts()) == 1


def test_store_move_carries_the_cache(document_tree, cli, postgres_url, analysis_tasks, monkeypatch):
    monkeypatch.delenv("EBBTIDE_STORE", raising=False)
    document_tree.create_file("scan.pdf", content=build_pdf(CONTRACT))
    document_tree.create_plan()

    cli("store", "move", postgres_url)
    document_tree.create_file("copy.pdf", content=build_pdf(CONTRACT))
    document_tree.create_file("new.pdf", content=build_pdf(MANUAL))

    assert sorted(decision["type"] for decision in document_tree.create_plan().values()) == [
        "contract",
        "contract",
        "manual",
    ]
    assert len(analysis_tasks) == 2


def test_reading_file_of_another_owner_is_no_use(document_tree, monkeypatch):
    monkeypatch.setattr("ebbtide.adapters.filesystem.noatime._O_NOATIME", 0)
    document_tree.create_file("old/scan.pdf", age_days=2000, content=build_pdf(MANUAL))

    assert [document_tree.plan_actions() for _ in range(2)] == [{"old/scan.pdf": "archive"}] * 2
