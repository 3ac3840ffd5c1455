"""Tests the `typo3` source on SQLite databases with a subset of TYPO3's schema."""

import json
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from ebbtide.adapters.sources.typo3.tables import TableReader

BASE_TIME = 1_600_000_000
DOKTYPE_STANDARD = 1
DOKTYPE_LINK = 3
DOKTYPE_SPACER = 199
DOKTYPE_SYSFOLDER = 254
DOKTYPE_RECYCLER = 255
ACTION_ADD = 1
ACTION_MODIFY = 2

RECORD_COLUMNS = "uid pid tstamp crdate deleted hidden starttime endtime t3ver_oid t3ver_wsid t3ver_state"
# Each table has its integer columns and its text columns.
COLUMNS_BY_TABLE = {
    "pages": (
        f"{RECORD_COLUMNS} l10n_parent doktype extendToSubpages shortcut",
        "title slug keywords author author_email",
    ),
    "tt_content": (RECORD_COLUMNS, "bodytext header_link"),
    "tx_news_domain_model_news": (f"{RECORD_COLUMNS} l10n_parent datetime", "title bodytext"),
    "sys_file": ("uid tstamp missing storage size creation_date modification_date", "identifier name mime_type"),
    "sys_file_metadata": ("uid tstamp file l10n_parent", "title"),
    "sys_file_storage": ("uid tstamp deleted", "configuration"),
    "sys_file_reference": (f"{RECORD_COLUMNS} uid_local uid_foreign", "tablenames link"),
    "sys_category": (f"{RECORD_COLUMNS} l10n_parent", "title"),
    "sys_category_record_mm": ("uid_local uid_foreign", "tablenames"),
    "be_users": ("uid tstamp", "username realName email"),
    "sys_history": ("uid tstamp actiontype userid recuid workspace", "usertype tablename history_data"),
}
STORAGE_CONFIGURATION = '<field index="basePath">\n <value index="vDEF">fileadmin/</value></field>'


class SiteDatabase:
    """Creates the tables in a new SQLite file, and inserts records with autocommit."""

    def __init__(self, path):
        self.path = path
        self.connection = sqlite3.connect(path, isolation_level=None)
        self._history_entry_count = 0
        self.execute_sql("PRAGMA synchronous = OFF")
        for table, (integer_columns, text_columns) in COLUMNS_BY_TABLE.items():
            definitions = [f"{column} INTEGER DEFAULT 0" for column in integer_columns.split()]
            definitions += [f"{column} TEXT" for column in text_columns.split()]
            self.execute_sql(f"CREATE TABLE {table} ({', '.join(definitions)})")

    def execute_sql(self, statement, parameters=()):
        self.connection.execute(statement, parameters)

    def add_record(self, table, **values):
        placeholders = ", ".join("?" * len(values))
        self.execute_sql(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({placeholders})", list(values.values()))

    def add_page(self, uid, pid=1, **values):
        defaults = {"doktype": DOKTYPE_STANDARD, "crdate": BASE_TIME, "tstamp": BASE_TIME, "title": f"P{uid}"}
        self.add_record("pages", uid=uid, pid=pid, **defaults | values)

    def add_file(self, uid, name, **values):
        defaults = {"storage": 1, "size": 10, "modification_date": BASE_TIME}
        self.add_record("sys_file", uid=uid, name=name, identifier=f"/{name}", **defaults | values)

    def add_history_entry(self, table, record_uid, action, *, seconds, user_uid=1, history_data=""):
        """Log `action` on a record, `seconds` after `BASE_TIME`."""
        self._history_entry_count += 1
        self.add_record(
            "sys_history",
            uid=self._history_entry_count,
            tablename=table,
            recuid=record_uid,
            actiontype=action,
            tstamp=BASE_TIME + seconds,
            userid=user_uid,
            usertype="BE",
            history_data=history_data,
        )


def format_hidden_change(old_value, new_value):
    return json.dumps({"oldRecord": {"hidden": old_value}, "newRecord": {"hidden": str(new_value)}})


def get_page_id(uid):
    return f"typo3:page/{uid}"


def get_event_offsets(inspector, thing_id):
    """Return the times of the create, edit and published events, in seconds after `BASE_TIME`."""
    return {
        action: [event_time - BASE_TIME for event_time in inspector.get_event_times(thing_id, action)]
        for action in ("create", "edit", "published")
    }


@pytest.fixture
def site(tmp_path):
    """A site with a root page, a file storage and two users."""
    database = SiteDatabase(tmp_path / "cms ü?.sqlite")
    database.add_page(1, pid=0, title="Home", slug="/")
    database.add_record("sys_file_storage", uid=1, configuration=STORAGE_CONFIGURATION)
    database.add_record("be_users", uid=1, username="ann", realName="Ann Lee", email="Ann@X.org")
    database.add_record("be_users", uid=2, username="bo")
    with closing(database.connection):
        yield database


def test_version_14_link_column(site, read_sources):
    site.execute_sql("ALTER TABLE pages ADD COLUMN link TEXT DEFAULT ''")
    site.add_page(2, doktype=DOKTYPE_LINK)
    site.add_page(3)
    site.add_file(7, "terms.pdf")
    site.add_page(4, doktype=DOKTYPE_LINK, link="t3://file?uid=7 _blank")
    assert read_sources("typo3", site.path).get_related_ids(get_page_id(4), "links_to") == ["typo3:file/7"]
    site.execute_sql("UPDATE pages SET link = 't3://page?uid=3#12' WHERE uid = 2")
    assert read_sources().get_related_ids(get_page_id(2), "links_to") == [get_page_id(3)]


def test_translations_and_versions_merge_into_main_page(site, read_sources):
    site.add_page(2, title="Über uns", slug="/über", keywords="team, office")
    site.add_page(3, l10n_parent=2, slug="/about", tstamp=BASE_TIME + 5)
    site.add_page(4, t3ver_oid=2, t3ver_wsid=1, slug="/unreleased")
    inspector = read_sources("typo3", site.path)
    page_id = get_page_id(2)
    assert set(inspector.decisions_by_id) == {get_page_id(1), page_id}
    assert inspector.get_field(page_id, "status") == "published"
    assert inspector.get_field(page_id, "name") == "Über uns"
    assert inspector.get_field(page_id, "url") == "/%C3%BCber /about /index.php?id=2"
    assert inspector.get_field(page_id, "tags") == ("team", "office")
    assert inspector.get_field(page_id, "created") == BASE_TIME
    assert inspector.get_field(page_id, "modified") == BASE_TIME + 5


def test_page_status_and_tree(site, read_sources):
    site.add_page(5, deleted=1)
    site.add_page(6, doktype=DOKTYPE_SYSFOLDER)
    site.add_page(7, doktype=DOKTYPE_RECYCLER)
    site.add_page(8, doktype=DOKTYPE_SPACER)
    site.add_page(10, hidden=1, extendToSubpages=1)
    site.add_page(11, pid=10)
    site.add_page(12, pid=7)
    site.add_page(13, starttime=int(time.time()) + 9000)
    site.add_page(14, endtime=BASE_TIME + 9)
    site.add_page(15, t3ver_wsid=1, t3ver_state=1)
    unpublished_uids = range(10, 16)

    inspector = read_sources("typo3", site.path)
    expected_statuses = {get_page_id(1): "published"} | {get_page_id(uid): "draft" for uid in unpublished_uids}
    assert {
        page_id: inspector.get_field(page_id, "status") for page_id in inspector.decisions_by_id
    } == expected_statuses
    assert inspector.get_related_ids(get_page_id(11), "part_of") == ["typo3:tree/10"]
    assert inspector.get_related_ids("typo3:tree/10", "part_of") == ["typo3:tree/1"]
    assert [uid for uid in unpublished_uids if inspector.get_event_times(get_page_id(uid), "published")] == [14]


def test_content_elements_are_attributed_to_their_page(site, read_sources):
    site.add_page(2)
    site.add_page(3, doktype=DOKTYPE_SYSFOLDER)
    site.add_record("tx_news_domain_model_news", uid=1, pid=3, title="Opening", datetime=BASE_TIME - 9)
    site.add_file(1, "Grüße 1.jpg", mime_type="image/jpeg")
    for uid in (2, 3, 4):
        site.add_file(uid, f"{uid}.pdf")
    site.add_file(5, "lost.pdf", missing=1)
    links = ("page?uid=2#c4", "file?uid=2", "page?uid=99", "record?identifier=tx_news&amp;uid=1")
    site.add_record("tt_content", uid=1, pid=1, bodytext="".join(f'<a href="t3://{link}">x</a>' for link in links))
    site.add_record("tt_content", uid=2, pid=2, deleted=1, header_link="t3://page?uid=1")
    site.add_record("tt_content", uid=3, pid=3)
    site.add_record("sys_file_reference", uid=1, uid_local=1, uid_foreign=1, tablenames="tt_content")
    site.add_record("sys_file_reference", uid=3, uid_local=3, uid_foreign=2, tablenames="tt_content")
    site.add_record("sys_file_reference", uid=4, uid_local=4, uid_foreign=3, tablenames="tt_content")
    site.add_record("sys_category", uid=1, title="Press")
    site.add_record("sys_category_record_mm", uid_local=1, uid_foreign=2, tablenames="pages")

    inspector = read_sources("typo3", site.path)
    assert inspector.get_related_ids(get_page_id(1), "links_to") == ["typo3:file/2", "typo3:news/1", get_page_id(2)]
    assert inspector.get_related_ids(get_page_id(2), "links_to") == []
    assert inspector.get_related_ids("typo3:file/1", "attached_to") == [get_page_id(1)]
    assert inspector.get_related_ids("typo3:file/3", "attached_to") == []
    assert inspector.get_related_ids("typo3:file/4", "attached_to") == ["typo3:tree/3"]
    assert inspector.list_ids_by_kind("image") == ["typo3:file/1"]
    assert len(inspector.list_ids_by_kind("file")) == 3
    assert inspector.get_field("typo3:file/1", "url") == "/fileadmin/Gr%C3%BC%C3%9Fe%201.jpg"
    assert inspector.get_field("typo3:news/1", "type") == "news"
    assert inspector.get_field("typo3:news/1", "created") == BASE_TIME - 9
    assert inspector.get_related_ids(get_page_id(2), "topic") == [inspector.get_id_by_name("Press")]


def test_events_survive_history_pruning(site, read_sources):
    site.add_page(2, hidden=1)
    site.add_record("tt_content", uid=1, pid=2)
    site.add_history_entry("pages", 2, ACTION_ADD, seconds=0)
    site.add_history_entry("tt_content", 1, ACTION_ADD, seconds=100, user_uid=2)
    site.add_history_entry("tt_content", 1, ACTION_MODIFY, seconds=200)
    site.add_history_entry("pages", 2, ACTION_MODIFY, seconds=200, history_data=format_hidden_change(1, 0))
    site.add_history_entry("pages", 2, ACTION_MODIFY, seconds=300, history_data=format_hidden_change(0, 1))
    expected_offsets = {"create": [0], "edit": [100, 200, 300], "published": [200]}

    inspector = read_sources("typo3", site.path)
    assert get_event_offsets(inspector, get_page_id(2)) == expected_offsets
    assert inspector.get_related_ids(get_page_id(2), "author") == [inspector.get_id_by_name("Ann Lee"), "typo3:user/bo"]

    site.execute_sql("DELETE FROM sys_history")
    assert get_event_offsets(read_sources(), get_page_id(2)) == expected_offsets


def test_legacy_cruser_id_column_supplies_author(site, read_sources):
    site.execute_sql("ALTER TABLE pages ADD cruser_id INTEGER DEFAULT 1")
    site.execute_sql("DROP TABLE tx_news_domain_model_news")
    assert read_sources("typo3", site.path).get_related_ids(get_page_id(1), "author") == ["ann@x.org"]


def test_database_is_reread_only_after_a_change(site, read_sources, monkeypatch):
    site.add_page(2)
    site.add_page(3)
    read_sources("typo3", site.path)
    with monkeypatch.context() as patch:
        patch.delattr(TableReader, "read_all_records")
        assert "cannot be read" not in read_sources().notices

    site.execute_sql("UPDATE pages SET hidden = 1 WHERE uid = 2")
    assert read_sources().get_field(get_page_id(2), "status") == "draft"
    site.execute_sql("UPDATE pages SET title = 'Q2', tstamp = tstamp + 1 WHERE uid = 2")
    assert read_sources().get_field(get_page_id(2), "name") == "Q2"
    site.execute_sql("UPDATE pages SET deleted = 1 WHERE uid = 2")
    assert set(read_sources().decisions_by_id) == {get_page_id(1), get_page_id(3)}
    site.execute_sql("DELETE FROM pages WHERE uid = 3")
    assert set(read_sources().decisions_by_id) == {get_page_id(1)}


def test_page_is_published_after_its_start_time(site, read_sources, monkeypatch):
    start_time = int(time.time()) + 9000
    site.add_page(2, starttime=start_time)
    assert read_sources("typo3", site.path).get_field(get_page_id(2), "status") == "draft"
    monkeypatch.setattr(time, "time", lambda: start_time + 1.0)
    assert read_sources().get_field(get_page_id(2), "status") == "published"


@pytest.mark.parametrize("journal_mode", ["DELETE", "WAL"])
def test_uncommitted_write_is_neither_read_nor_disturbed(site, read_sources, journal_mode):
    site.execute_sql(f"PRAGMA journal_mode = {journal_mode}")
    site.execute_sql("BEGIN IMMEDIATE")
    site.add_page(2)
    original_content = site.path.read_bytes()
    assert set(read_sources("typo3", site.path).decisions_by_id) == {get_page_id(1)}
    assert site.path.read_bytes() == original_content
    site.execute_sql("COMMIT")
    assert set(read_sources().decisions_by_id) == {get_page_id(1), get_page_id(2)}


def test_invalid_records_are_skipped(site, read_sources):
    site.add_page(2, crdate="yesterday")
    site.add_page(3)
    site.execute_sql("UPDATE pages SET title = CAST(? AS TEXT) WHERE uid = 3", ["Grüße".encode("cp1252")])
    site.add_file(1, "a.pdf", size="large")
    site.add_history_entry("pages", 1, ACTION_MODIFY, seconds=0, history_data='{"oldRecord":{"hidden"')
    inspector = read_sources("typo3", site.path)
    assert set(inspector.decisions_by_id) == {get_page_id(1), get_page_id(3)}
    assert inspector.get_field(get_page_id(3), "name") == "Grüße"
    assert "skipped 3 damaged records" in inspector.notices


def test_missing_database_is_offline_and_not_created(site, read_sources, tmp_path):
    path = site.path.rename(tmp_path / "cms.sqlite")
    read_sources("typo3", f"sqlite:///{path}")
    path.unlink()
    inspector = read_sources(expect=None)
    assert "offline" in inspector.notices
    assert list(inspector.decisions_by_id) == [get_page_id(1)]
    assert not path.exists()


def test_non_typo3_database_is_rejected(site, cli):
    site.execute_sql("DROP TABLE pages")
    assert "no table 'pages'" in cli("sources", "add", "typo3", site.path, expect=2).stderr


@pytest.mark.parametrize(
    ("url", "expected_hint"),
    [
        ("mysql://cms:secret@/site", "pip install PyMySQL"),
        ("postgresql+psycopg2://cms:secret@/site", "pip install psycopg2-binary"),
        ("mysql://cms:top@secret@/site", "%40"),
        ("oracle://cms:secret@/site", "expected one of mysql"),
    ],
)
def test_url_error_has_hint_and_hides_password(cli, monkeypatch, url, expected_hint):
    for driver_module in ("pymysql", "MySQLdb", "psycopg2"):  # without a driver, no connection is attempted
        monkeypatch.setitem(sys.modules, driver_module, None)
    message = cli("sources", "add", "typo3", url, expect=2).stderr
    assert expected_hint in message
    assert "secret" not in message
