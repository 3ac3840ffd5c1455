"""Tests that a file is not moved while a recently used file near it mentions it."""

import gzip
import io
import json
import random
import zipfile
from compression import zstd
from unicodedata import normalize
from urllib.parse import quote

import pytest

from ebbtide.adapters.sources.folder import mentions, references

ARCHIVE_MEDIA = ('ext in ["mp4", "png"]', "archive")
MEDIA_NAME = "Café & bar (1).mp4"
RANDOM_BYTES = random.Random(1).randbytes(300_000)


def create_zip(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("project.xml", content)
    return buffer.getvalue()


def plan_archived_names(document_tree):
    """Plan with ARCHIVE_MEDIA, and return the names of the files that the plan would archive."""
    plan = document_tree.plan_with_rules(ARCHIVE_MEDIA)
    return {name for name, decision in plan.items() if decision["action"] == "archive"}


@pytest.fixture
def searched_paths(monkeypatch):
    """Return a list that collects the path of each file that is searched for mentions."""
    paths = []
    search_file = references._search_file

    def record_and_search_file(resolver, path):
        paths.append(path)
        return search_file(resolver, path)

    monkeypatch.setattr(references, "_search_file", record_and_search_file)
    return paths


MENTION_BY_ENCODING = {
    "prose": f"Please watch {MEDIA_NAME}, then call.".encode(),
    "url": f"<video src=media/{quote(MEDIA_NAME)}?raw=1>".encode(),
    "form encoding": quote(MEDIA_NAME).replace("%20", "+").encode(),
    "xml": f"<clip>{MEDIA_NAME.replace('&', '&amp;')}</clip>".encode(),
    "json": json.dumps({"path": f"C:\\media\\{MEDIA_NAME}"}).encode(),
    "shell": MEDIA_NAME.replace(" ", "\\ ").replace("&", "\\&").encode(),
    "nfd and upper case": normalize("NFD", MEDIA_NAME.upper()).encode(),
    "utf-16-le": b"\1" + f"/media/{MEDIA_NAME}".encode("utf-16-le"),
    "utf-16-be": f"/media/{MEDIA_NAME}".encode("utf-16-be"),
    "binary": RANDOM_BYTES + b"A" + MEDIA_NAME.encode() + b"\0" + RANDOM_BYTES,
    "binary without terminator": RANDOM_BYTES + b"\0" + MEDIA_NAME.encode() + b"x7" + RANDOM_BYTES,
    "no extension": f"\\movie{{media/{MEDIA_NAME.removesuffix('.mp4')}}}".encode(),
    "gzip": gzip.compress(MEDIA_NAME.encode()),
    "zstd": zstd.compress(MEDIA_NAME.encode()),
    "zip": create_zip(MEDIA_NAME),
}


@pytest.mark.parametrize("content", MENTION_BY_ENCODING.values(), ids=MENTION_BY_ENCODING)
def test_mention_keeps_file_in_place(document_tree, content):
    document_tree.create_file(f"media/{MEDIA_NAME}", age_days=1000)
    document_tree.create_file("media/unused.mp4", age_days=1001)
    document_tree.create_file("cut.anything", age_days=2, content=content)
    assert plan_archived_names(document_tree) == {"media/unused.mp4"}
    explanation = document_tree.cli("explain", document_tree / "media" / MEDIA_NAME).unwrapped_stdout
    assert f"referenced by {document_tree / 'cut.anything'}" in explanation


def test_reference_lapses_with_disuse_or_edit(document_tree, advance_clock):
    document_tree.create_file("a.mp4", age_days=1000)
    document_tree.create_file("b.mp4", age_days=1001)
    document_tree.create_file("project.txt", age_days=2, content=b"a.mp4")
    assert plan_archived_names(document_tree) == {"b.mp4"}
    document_tree.create_file("project.txt", age_days=1, content=b"now b.mp4")
    assert plan_archived_names(document_tree) == {"a.mp4"}
    advance_clock(100)
    assert plan_archived_names(document_tree) == {"a.mp4", "b.mp4"}


def test_references_are_transitive(document_tree):
    document_tree.create_file("main.txt", age_days=2, content=rb"\input{chapter}")
    document_tree.create_file("chapter.txt", age_days=1000, content=b"see plot.png")
    document_tree.create_file("plot.png", age_days=1001)
    assert plan_archived_names(document_tree) == set()


def test_distant_file_needs_its_directory_mentioned(document_tree):
    for index, name in enumerate(["far/assets/logo.png", "far/other/logo.png", "work/site/logo.png"]):
        document_tree.create_file(name, age_days=1000 + index)
    document_tree.create_file("work/site/pages/index.txt", age_days=2, content=b"../../../far/assets/logo.png")
    assert plan_archived_names(document_tree) == {"far/other/logo.png"}


def test_plain_word_is_no_reference(document_tree):
    document_tree.create_file("holiday.mp4", age_days=1000)
    document_tree.create_file("take_07.mp4", age_days=1001)
    document_tree.create_file("diary.txt", age_days=2, content=b"The holiday was good, and so was take_07 of it.")
    assert plan_archived_names(document_tree) == {"holiday.mp4"}


def test_unchanged_file_is_searched_again_only_for_new_name(document_tree, searched_paths):
    document_tree.create_file("old.png", age_days=1000)
    project_path = str(document_tree.create_file("project.txt", age_days=2, content=b"late.png"))
    assert plan_archived_names(document_tree) == {"old.png"}
    assert plan_archived_names(document_tree) == {"old.png"}  # a second scan agrees
    assert searched_paths == [project_path]
    document_tree.create_file("late.png", age_days=1000)
    assert plan_archived_names(document_tree) == {"old.png"}
    assert plan_archived_names(document_tree) == {"old.png"}  # a second scan agrees
    assert searched_paths == [project_path] * 2


def test_logged_view_makes_referrer_recent(document_tree, cli, write_file, advance_clock):
    document_tree.create_file("a.mp4", age_days=1000)
    path = document_tree.create_file("project.txt", age_days=1001, content=b"a.mp4")
    assert plan_archived_names(document_tree) == {"a.mp4"}
    view_event = {"time": path.stat().st_ctime, "resource": str(path), "action": "view"}
    cli("import", write_file("events.jsonl", [view_event]))
    document_tree.apply_plan(expect=1)
    assert "a.mp4" in document_tree.list_files()


def test_search_is_bounded_per_file(document_tree, monkeypatch):
    monkeypatch.setattr(mentions, "MAX_SEARCHED_BYTES", 4000)
    monkeypatch.setattr(mentions, "_TAIL_BYTES", 1000)
    for index, name in enumerate(("head.mp4", "middle.mp4", "tail.mp4")):
        document_tree.create_file(name, age_days=1000 + index)
    padding = b" " * 5000
    document_tree.create_file(
        "project.txt", age_days=2, content=padding.join([b"head.mp4", b"middle.mp4", b"tail.mp4"])
    )
    assert plan_archived_names(document_tree) == {"middle.mp4"}


def test_saved_plan_protects_nothing(document_tree, cli):
    document_tree.create_file("a.mp4", age_days=1000)
    document_tree.create_plan()
    document_tree.create_file("plan.jsonl", age_days=0, content=cli("plan", "--json").stdout.encode())
    assert plan_archived_names(document_tree) == {"a.mp4"}


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_unreadable_project_keeps_its_neighbours(document_tree, as_nobody, is_corrupt):
    document_tree.create_file("Film/footage/a.pdf", age_days=1000)
    document_tree.create_file("Course/b.pdf", age_days=1001)
    document_tree.create_plan()
    truncated_gzip = gzip.compress(RANDOM_BYTES)[:1000]
    content = truncated_gzip if is_corrupt else b"nothing"
    path = document_tree.create_file("Film/edit/cut.prproj", age_days=2, content=content)
    path.chmod(0o600 if is_corrupt else 0)
    with as_nobody:
        actions = document_tree.plan_actions()
    assert actions["Film/footage/a.pdf"] == "keep"
    assert actions["Course/b.pdf"] == "archive"
    assert "cannot be read" in document_tree.cli("explain", document_tree / "Film/footage/a.pdf").unwrapped_stdout


@pytest.mark.parametrize(
    "text",
    [
        'glob("raw data/*.png")',
        r"\graphicspath{{./raw data/}}",
        '<a href="raw%20data/">',
        'f"../study/raw data/run{number}/plot.png"',
        "Path('~/tree/study/raw data/')",
    ],
)
def test_mention_of_a_directory_keeps_its_contents(document_tree, text):
    for name in ("study/raw data/run1/a.png", "study/other/b.png", "unrelated/raw data/c.png"):
        document_tree.create_file(name, age_days=1000)
    document_tree.create_file(
        "study/analysis.ipynb", age_days=1, content=text.encode() + b' "../" "https://example.org/other/"'
    )
    assert plan_archived_names(document_tree) == {"study/other/b.png", "unrelated/raw data/c.png"}
    assert "referenced by" in document_tree.explain_file("study/raw data/run1/a.png")


def test_link_without_extension_keeps_its_target(document_tree):
    for name in ("site/topics/setup.png", "site/topics/other.png"):
        document_tree.create_file(name, age_days=1000)
    document_tree.create_file("site/README.md", age_days=1, content=b"[Setup](/topics/setup)")
    assert plan_archived_names(document_tree) == {"site/topics/other.png"}
