"""Tests the sources that log opened files: `recent`, `kactivities` and `activitywatch`."""

import json
import os
import sqlite3
import threading
import time
from contextlib import closing
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from operator import itemgetter
from urllib.parse import parse_qsl, urlsplit

import pytest
from support.filesystem import SECONDS_PER_DAY

from ebbtide.engine.formatting import format_timestamp

USE_TIME = int(time.time()) - 30 * SECONDS_PER_DAY


def build_xbel(*bookmarks):
    """Return an XBEL document for (URI, timestamp) pairs."""
    elements = [
        f'<bookmark href="{uri}" added="{format_timestamp(timestamp)}" modified="{format_timestamp(timestamp + 1)}"/>'
        for uri, timestamp in bookmarks
    ]
    return f'<?xml version="1.0"?>\n<xbel version="1.0">{"".join(elements)}</xbel>'


def create_kde_database(path):
    connection = sqlite3.connect(path)
    connection.executescript("""
        PRAGMA journal_mode = WAL;
        CREATE TABLE ResourceEvent (usedActivity, initiatingAgent, targettedResource, start, end);
        CREATE TABLE ResourceScoreCache (targettedResource, cachedScore, firstUpdate, lastUpdate);
    """)
    return connection


def insert_kde_event(connection, resource, timestamp):
    connection.execute("INSERT INTO ResourceEvent VALUES ('', 'okular', ?, ?, ?)", (resource, timestamp, timestamp))


def build_activitywatch_event(timestamp, duration_seconds=30, **data):
    return {"timestamp": format_timestamp(timestamp), "duration": duration_seconds, "data": data}


def build_activitywatch_export(*window_events):
    return json.dumps({"buckets": {"window": {"type": "currentwindow", "events": window_events}}})


def read_sizes_and_mtimes(directory):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in directory.iterdir()}


class ActivityWatchHandler(BaseHTTPRequestHandler):
    """Serves `server.events` from one editor bucket, and logs each response's size in `server.event_counts`."""

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/api/0/buckets/":
            body = {"aw vim": {"type": "app.editor.activity", "events": None}, "afk": {"type": "afkstatus"}}
        else:
            assert url.path == "/api/0/buckets/aw%20vim/events"
            body = self.select_events(dict(parse_qsl(url.query)))
            self.server.event_counts.append(len(body))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def select_events(self, query):
        start = datetime.fromisoformat(query.get("start", format_timestamp(0)))
        events = [event for event in self.server.events if datetime.fromisoformat(event["timestamp"]) >= start]
        events.sort(key=itemgetter("timestamp"), reverse=True)
        return events[: int(query["limit"])] if "limit" in query else events

    def log_message(self, *_):
        pass


@pytest.fixture
def activitywatch_server():
    with HTTPServer(("127.0.0.1", 0), ActivityWatchHandler) as server:
        server.events = []
        server.event_counts = []
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.shutdown()


def test_use_reported_by_four_sources_counts_once(read_sources, document_tree, write_file, home_directory):
    paper = document_tree.create_file("Bericht ä 100%.pdf", age_days=900)
    mtime = USE_TIME - 900 * SECONDS_PER_DAY
    os.utime(paper, (USE_TIME + 2, mtime))
    database_path = home_directory / "database"
    with closing(create_kde_database(database_path)) as connection:
        insert_kde_event(connection, str(paper), USE_TIME + 3)
        insert_kde_event(connection, paper.as_uri(), USE_TIME + SECONDS_PER_DAY)
        connection.commit()
    recent_file = write_file("r.xbel", build_xbel((paper.as_uri(), USE_TIME)))
    window_event = build_activitywatch_event(USE_TIME + 20, title=f"{paper.name} — Okular")
    export_file = write_file("aw.json", build_activitywatch_export(window_event))
    inspector = read_sources(
        "folder", document_tree.root, "recent", recent_file, "kactivities", database_path, "activitywatch", export_file
    )
    assert inspector.get_event_times(paper, "view") == [USE_TIME + 2, USE_TIME + SECONDS_PER_DAY]

    # This time the log reports the use one scan before the access time does.
    recent_file.write_text(build_xbel((paper.as_uri(), USE_TIME), (paper.as_uri(), USE_TIME + 2 * SECONDS_PER_DAY)))
    read_sources()
    os.utime(paper, (USE_TIME + 2 * SECONDS_PER_DAY + 5, mtime))
    assert read_sources().get_event_times(paper, "view") == [
        USE_TIME + 2,
        USE_TIME + SECONDS_PER_DAY,
        USE_TIME + 2 * SECONDS_PER_DAY,
    ]


def test_rules_distinguish_unused_from_not_logged(
    read_sources, document_tree, write_file, home_directory, cli, write_rules
):
    used_file = document_tree.create_file("used.pdf", age_days=900)
    unused_file = document_tree.create_file("unused.pdf", age_days=900)
    unlogged_directory = home_directory / "share"
    unlogged_directory.mkdir()
    unlogged_file = document_tree.create_file("far.pdf", age_days=900).rename(unlogged_directory / "far.pdf")
    bookmarks = [
        (used_file.as_uri(), USE_TIME),
        ("file:///not/ours.pdf", USE_TIME - SECONDS_PER_DAY),
        ("https://x.org/", USE_TIME),
    ]
    assert read_sources("recent", write_file("r.xbel", build_xbel(*bookmarks))).decisions_by_id == {}
    assert len(read_sources("folder", document_tree.root, "folder", unlogged_directory).decisions_by_id) == 3

    rules_path = write_rules(
        ('has(logged_since) and not since("view") >= 0', {"category": "bronze"}),
        ("not has(logged_since)", {"category": "gold"}),
    )
    records = cli("plan", "--json", "--rules", rules_path).records
    categories = {record["id"]: record["category"] for record in records}
    assert categories == {str(used_file): None, str(unused_file): "bronze", str(unlogged_file): "gold"}
    assert "no usage log covers it" in cli("explain", unlogged_file).unwrapped_stdout
    assert "not opened in the 1 day" in cli("explain", unused_file).unwrapped_stdout


def test_bookmark_with_non_utf8_name_through_symlink(read_sources, document_tree, write_file, home_directory):
    document = document_tree.create_file(os.fsdecode(b"caf\xe9 #1?.txt"), age_days=900)
    symlink = home_directory / "link"
    symlink.symlink_to(document_tree.root)
    recent_file = write_file("r.xbel", build_xbel(((symlink / document.name).as_uri(), USE_TIME)))
    inspector = read_sources("folder", document_tree.root, "recent", recent_file)
    assert inspector.get_event_times(document, "view") == [USE_TIME]


def test_invalid_bookmark_is_skipped(read_sources, document_tree, write_file):
    paper = document_tree.create_file("paper.pdf", age_days=900)
    content = build_xbel((paper.as_uri(), USE_TIME)).replace("</xbel>", '<bookmark href="a" added="then"/></xbel>')
    inspector = read_sources("folder", document_tree.root, "recent", write_file("r.xbel", content))
    assert inspector.get_event_times(paper, "view") == [USE_TIME]
    assert "skipped 1 damaged record" in inspector.notices


def test_xml_entities_are_rejected(write_file, cli):
    content = '<!DOCTYPE xbel [<!ENTITY a SYSTEM "secret.txt">]><xbel><bookmark href="a">&a;</bookmark></xbel>'
    result = cli("sources", "add", "recent", write_file("r.xbel", content), expect=2)
    assert "entities" in result.stderr


def test_unparsable_log_blocks_moves(read_sources, document_tree, write_file):
    old_file_id = str(document_tree.create_file("old.txt", age_days=2000))
    recent_file = write_file("r.xbel", build_xbel())
    inspector = read_sources("folder", document_tree.root, "recent", recent_file)
    assert inspector.decisions_by_id[old_file_id]["action"] == "archive"

    recent_file.write_text("<xbel><book")
    for _ in range(2):  # the failure must persist although the file does not change again
        inspector = read_sources(expect=1)
        assert "r.xbel cannot be read" in inspector.notices
        assert inspector.decisions_by_id[old_file_id]["action"] == "keep"


def test_locked_kde_database_is_read_without_changes(read_sources, document_tree, home_directory):
    paper = document_tree.create_file("paper.pdf", age_days=900)
    kde_directory = home_directory / "kde"
    kde_directory.mkdir()
    with closing(create_kde_database(kde_directory / "database")) as connection:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        insert_kde_event(connection, str(paper), USE_TIME)
        insert_kde_event(connection, "applications:kate.desktop", USE_TIME)
        insert_kde_event(connection, str(paper), timestamp=None)
        connection.commit()
        insert_kde_event(connection, str(paper), USE_TIME + SECONDS_PER_DAY)  # not committed yet
        expected_file_states = read_sizes_and_mtimes(kde_directory)

        inspector = read_sources("folder", document_tree.root, "kactivities", kde_directory / "database")
        assert inspector.get_event_times(paper, "view") == [USE_TIME]
        assert "skipped 1 damaged record" in inspector.notices
        assert read_sizes_and_mtimes(kde_directory) == expected_file_states

        connection.commit()
        assert read_sources().get_event_times(paper, "view") == [USE_TIME, USE_TIME + SECONDS_PER_DAY]


@pytest.mark.parametrize(
    ("title", "expected_names"),
    [
        ("Plan - v2.odt - LibreOffice Writer", ["Plan - v2.odt"]),
        ("● main.py - project - Visual Studio Code", ["main.py"]),
        ("scan (1).pdf — Okular", ["scan (1).pdf"]),
        ("*notes.txt (~/tree/b) - gedit", ["b/notes.txt"]),
        ("main.py (~/elsewhere) - gedit", []),
        ("notes.txt - Editor", []),
        ("How to write main.py well - Firefox", []),
    ],
)
def test_window_title_must_match_exactly_one_file(read_sources, document_tree, write_file, title, expected_names):
    names = ("Plan - v2.odt", "v2.odt", "main.py", "scan (1).pdf", "a/notes.txt", "b/notes.txt")
    paths_by_name = {name: document_tree.create_file(name, age_days=900) for name in names}
    export = build_activitywatch_export(
        build_activitywatch_event(USE_TIME, title=title),
        build_activitywatch_event(USE_TIME, duration_seconds=0.5, title="v2.odt"),  # too short to count
    )
    inspector = read_sources("folder", document_tree.root, "activitywatch", write_file("aw.json", export))
    viewed_names = [name for name, path in paths_by_name.items() if inspector.get_event_times(path, "view")]
    assert viewed_names == expected_names


def test_activitywatch_api_is_read_incrementally(read_sources, document_tree, monkeypatch, activitywatch_server):
    server = activitywatch_server
    paper = document_tree.create_file("paper.tex", age_days=900)
    server.events += [
        build_activitywatch_event(USE_TIME, file=str(paper)),
        build_activitywatch_event(USE_TIME + SECONDS_PER_DAY, file=str(paper)),
        {"data": {}, "timestamp": format_timestamp(0)},
    ]
    monkeypatch.setenv("http_proxy", "not a proxy")  # the source must ignore it
    inspector = read_sources("folder", document_tree.root, "activitywatch", f"http://127.0.0.1:{server.server_port}")
    assert inspector.get_event_times(paper, "view") == [USE_TIME, USE_TIME + SECONDS_PER_DAY]

    # Without new activity, only the latest event is fetched, for the fingerprint.
    server.event_counts.clear()
    read_sources()
    assert server.event_counts == [1]

    server.event_counts.clear()
    server.events.append(build_activitywatch_event(USE_TIME + 2 * SECONDS_PER_DAY, file=str(paper)))
    assert len(read_sources().get_event_times(paper, "view")) == 3
    assert server.event_counts == [1, 2]


def test_sample_xbel_files(read_sources, shared_directory):
    inspector = read_sources("recent", shared_directory / "data/formats/xbel")
    assert "damaged" not in inspector.notices
