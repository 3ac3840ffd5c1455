"""Tests the source `notes` on Markdown notes and Obsidian vaults."""

import json
import os
import shutil
import unicodedata
from datetime import UTC, datetime

import pytest
from support.filesystem import find_traces

# It starts with a byte order mark, and its front matter has CRLF line endings and a property that is invalid YAML.
NOTE_TEXT = """\ufeff---\r
Tags: [one, "#two"]\r
project: [[Atlas]]\r
status: Draft\r
rating: 8/10\r
type: temporary\r
created: 3 May 2020\r
template: {{broken\r
---\r
[[ü paper.pdf#page=3|see]] ![[a.png|100]] [[Twin]] [[deep/Plan#Goal]] [[second name]] [[Nowhere]] #three/four #1985
[by reference][r] [web](https://example.org/Other.md) `[[in code]]` \\#escaped #side-job

    #indented

[r]: ../ref.pdf
"""


@pytest.fixture
def vault_note(document_tree):
    """The path of a note with `NOTE_TEXT`, in a vault with its link targets. File names are in NFD, as on macOS."""
    for name in ("Ü paper.pdf", "img/a.png", "x/Twin.md", "y/Twin.md", "y/deep/Plan.md", "in code.md", "ref.pdf"):
        document_tree.create_file(unicodedata.normalize("NFD", name), age_days=900, content=b"")
    document_tree.create_file("Other.md", age_days=900, content=b"---\naliases: [Second name]\n---\n")
    return document_tree.create_file("y/Note.md", age_days=1, content=NOTE_TEXT.encode())


def test_links_resolve_as_in_obsidian(read_sources, document_tree, vault_note):
    linked_ids = read_sources("notes", document_tree.root).get_related_ids(vault_note, "links_to")
    linked_names = {unicodedata.normalize("NFC", os.path.relpath(id_, document_tree.root)) for id_ in linked_ids}
    assert linked_names == {"Ü paper.pdf", "img/a.png", "y/Twin.md", "y/deep/Plan.md", "Other.md", "ref.pdf"}


def test_tags_and_front_matter(read_sources, document_tree, write_file, vault_note):
    context_file = write_file("c.yaml", "projects: {Atlas: , Side job: }")
    inspector = read_sources("notes", document_tree.root, "context", context_file)
    assert inspector.get_field(vault_note, "tags") == ("one", "two", "three/four", "side-job")
    assert inspector.get_related_ids(vault_note, "project") == ["atlas", "side job"]
    assert inspector.get_field(vault_note, "status") == "draft"
    assert inspector.get_field(vault_note, "created") == datetime(2020, 5, 3, tzinfo=UTC).timestamp()
    assert inspector.get_field(vault_note, "rating") == "4.0"
    assert inspector.get_field(vault_note, "type") is None
    assert "damaged" not in inspector.notices


def test_dangling_link_resolves_once_target_exists(read_sources, document_tree, vault_note):
    read_sources("notes", document_tree.root)
    target = document_tree.create_file("Nowhere.md")
    assert str(target) in read_sources().get_related_ids(vault_note, "links_to")


def test_edit_retracts_links_tags_and_properties(read_sources, document_tree, vault_note):
    read_sources("notes", document_tree.root)
    vault_note.write_text("#two")
    inspector = read_sources()
    assert inspector.get_related_ids(vault_note, "links_to") == []
    assert inspector.get_field(vault_note, "tags") == ("two",)
    assert inspector.get_field(vault_note, "status") is None


def test_link_from_active_note_raises_buoyancy(read_sources, document_tree, home_directory, cli):
    papers_directory = home_directory / "papers"
    papers_directory.mkdir()
    for name in ("linked.pdf", "of old note.pdf", "unlinked.pdf"):
        shutil.move(document_tree.create_file(name, age_days=1500), papers_directory)
    document_tree.create_file("active.md", age_days=2, content=b"[paper](../papers/linked.pdf)")
    old_note_text = f"[paper]({(papers_directory / 'of old note.pdf').as_uri()})"
    document_tree.create_file("old.md", age_days=1500, content=old_note_text.encode())

    decisions = read_sources("notes", document_tree.root, "folder", papers_directory).decisions_by_id
    linked_decision = decisions[str(papers_directory / "linked.pdf")]
    unlinked_decision = decisions[str(papers_directory / "unlinked.pdf")]
    assert linked_decision["action"] == "keep"
    assert linked_decision["buoyancy"] > 0.2
    assert unlinked_decision["action"] == "archive"
    assert unlinked_decision["buoyancy"] < 0.05
    assert decisions[str(papers_directory / "of old note.pdf")]["action"] == "archive"
    assert "raised by file active.md, which links to it" in cli("explain", linked_decision["id"]).unwrapped_stdout


def test_link_changed_to_embed_moves_with_note(read_sources, document_tree):
    note = document_tree.create_file("note.md", content=b"[image](a.png)")
    image = document_tree.create_file("a.png")
    read_sources("notes", document_tree.root)
    note.write_text("![image](a.png)")
    assert read_sources().get_related_ids(note, "attachments") == [str(image)]
    assert document_tree.plan_with_rules(('ext == "md"', "archive"))["note.md"]["action"] == "keep"


@pytest.fixture
def damaged_note(document_tree):
    """The path of a note with invalid YAML and UTF-8, beside a canvas that links to it and a truncated canvas."""
    canvas = {"nodes": [{"type": "file", "file": "note.md"}]}
    document_tree.create_file("board.canvas", content=json.dumps(canvas).encode())
    document_tree.create_file("truncated.canvas", content=b'{"nodes": [')
    return document_tree.create_file("note.md", content=b"---\ntags: [keep, other\n---\n\xff [[b]]")


def test_damaged_note_keeps_its_tags(read_sources, document_tree, damaged_note):
    inspector = read_sources("folder", document_tree.root, "notes", document_tree.root)
    assert inspector.get_field(damaged_note, "tags") == ("keep", "other")
    assert inspector.get_related_ids(damaged_note, "linked_from") == [str(document_tree / "board.canvas")]
    assert "skipped 2 damaged records" in inspector.notices


def test_removing_source_retracts_its_claims(read_sources, document_tree, cli, damaged_note):
    read_sources("folder", document_tree.root, "notes", document_tree.root)
    cli("sources", "remove", "notes", document_tree.root)
    inspector = read_sources()
    assert len(inspector.decisions_by_id) == 3
    assert inspector.get_field(damaged_note, "tags") is None
    assert inspector.get_related_ids(damaged_note, "linked_from") == []


def test_cp1252_vault_is_read_and_removed(read_sources, document_tree, cli):
    note = document_tree.create_file("note.md", content="[[ü.pdf]]".encode("cp1252"))
    paper = document_tree.create_file("ü.pdf")
    assert read_sources("notes", document_tree.root).get_related_ids(note, "links_to") == [str(paper)]
    cli("sources", "remove", document_tree.root)
    assert read_sources().decisions_by_id == {}


def test_purge_erases_tags_and_references_of_note(read_sources, document_tree, cli, home_directory):
    purged_note = document_tree.create_file("note.md", content=b"#hushtag [[hushlink]]")
    other_note = document_tree.create_file("other.md", content=b"#plain [[note2]]")
    read_sources("notes", document_tree.root)
    cli("purge", purged_note, "--yes")
    assert not find_traces(home_directory / "state", "hush")

    # The other note's dangling reference must survive the purge.
    target = document_tree.create_file("note2.md")
    assert read_sources().get_related_ids(other_note, "links_to") == [str(target)]


def test_sample_vault(read_sources, shared_directory):
    vault = (shared_directory / "data/formats/obsidian").resolve()
    inspector = read_sources("notes", vault)
    assert inspector.get_field(vault / "Sussudio.md", "tags")[-2:] == ("y1982/sep", "y2000/party-over/oops/out-of-time")
    expected_backlinks = [str(vault / "lipsum/Alimenta.md"), str(vault / "lipsum/Causam mihi.md")]
    assert inspector.get_related_ids(vault / "lipsum/Ne fuit.md", "linked_from") == expected_backlinks
    assert "damaged" not in inspector.notices
