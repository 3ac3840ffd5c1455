"""Declares the schema of a space's database.

A change here needs a migration. Times are Unix times in seconds. Each Python variable has its table's name.
"""

from sqlalchemy import BigInteger, Boolean, Column, Float, Index, Integer, LargeBinary, MetaData, Table, Text

SCHEMA_REVISION = "0006"
metadata = MetaData()
# SQLite auto-increments a key only if its declared type is INTEGER, which has 64 bits there.
_INT64 = Integer().with_variant(BigInteger, "postgresql")


def _declare_segment_table(table_name: str) -> Table:
    """Declare a table that stores columns in the format of `segments.py`."""
    return Table(
        table_name,
        metadata,
        Column("name", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("format", Text, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )


segments = _declare_segment_table("segments")  # the things, events and relations
snapshot = _declare_segment_table("snapshot")  # the standing plan
asked = _declare_segment_table("asked")  # the requested plan
# The history of field values. `before` is the previous value, as JSON.
changes = Table(
    "changes",
    metadata,
    Column("key", _INT64, primary_key=True),
    Column("thing", Integer, nullable=False),
    Column("field", Text, nullable=False),
    Column("time", Float, nullable=False),
    Column("before", Text, nullable=False),
)
# The entries of `Space.plugin_state`.
memory = Table("memory", metadata, Column("name", Text, primary_key=True), Column("json", Text, nullable=False))
plan = Table(
    "plan",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("json", Text, nullable=False),
)
# The plans that changed a label, and those changes. A slot's value is its harm rank; -1 means no category.
labellings = Table(
    "labellings",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("time", Float, nullable=False),
    Column("revision", Text, nullable=False),
)
labels = Table(
    "labels",
    metadata,
    Column("labelling", Integer, primary_key=True),
    Column("thing", Integer, primary_key=True),
    *(Column(slot, Integer, nullable=False) for slot in ("category", "visibility", "action", "copies")),
    sqlite_with_rowid=False,
)
# The journal. Paths, and texts that may contain a path, are stored as bytes.
runs = Table(
    "runs",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("time", Float, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("command", "detail")),
    *(Column(name, Boolean, nullable=False) for name in ("attended", "finished", "undone")),
)
# `way` is a step's direction, `place` its destination and `note` its message. `live` is true while it is active.
steps = Table(
    "steps",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("run", Integer, nullable=False, index=True),
    Column("time", Float, nullable=False),
    *(Column(name, _INT64, nullable=False) for name in ("thing", "size")),
    *(Column(name, Text, nullable=False) for name in ("action", "way", "state", "detail")),
    *(Column(name, LargeBinary, nullable=False) for name in ("path", "place", "rule", "note")),
    Column("live", Boolean, nullable=False),
    Column("reverses", Integer),
    Index("live_steps", "live", "action"),
)
holds = Table(
    "holds",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("json", Text, nullable=False),
    Column("thing", Integer),
    Column("released", Float),
)
# Posted records. `shape` is their record type.
inbox = Table(
    "inbox",
    metadata,
    Column("key", _INT64, primary_key=True),
    Column("time", Float, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("shape", "fields")),
    Column("records", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)
jobs = Table("jobs", metadata, Column("name", Text, primary_key=True), Column("json", Text, nullable=False))
ratings = Table("ratings", metadata, Column("key", Integer, primary_key=True), Column("json", Text, nullable=False))
# Settings revisions. `recipe` is a `SettingsSnapshot`, as JSON.
revisions = Table(
    "revisions",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("time", Float, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("revision", "recipe")),
)
audit = Table("audit", metadata, Column("key", Integer, primary_key=True), Column("json", Text, nullable=False))
# The content cache: see `contents.py`. A key is never reused, because the space and `content_matches` refer to it.
contents = Table(
    "contents",
    metadata,
    Column("key", _INT64, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    *(
        Column(name, Text, nullable=False)
        for name in ("status", "text_state", "message", "type", "verdict", "evidence")
    ),
    Column("is_ocr", Boolean, nullable=False),
    Column("page_count", Integer),
    Column("date", Float),
    Column("classifier", _INT64, nullable=False),
    sqlite_autoincrement=True,
)
content_texts = Table(
    "content_texts",
    metadata,
    Column("content", _INT64, primary_key=True, autoincrement=False),
    Column("signature", LargeBinary, nullable=False),
    Column("text", LargeBinary, nullable=False),
)
content_inbox = Table(
    "content_inbox",
    metadata,
    Column("key", _INT64, primary_key=True),
    Column("thing", Integer, nullable=False),
    Column("fingerprint", Float, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("status", "text_state")),
    Column("content", _INT64),
    *(Column(name, Float) for name in ("atime_before", "atime_after")),
    sqlite_autoincrement=True,
)
content_matches = Table(
    "content_matches",
    metadata,
    Column("condition", Text, primary_key=True),
    Column("truths", LargeBinary, nullable=False),
)
# Only the shared database has rows in the remaining tables.
tokens = Table("tokens", metadata, Column("name", Text, primary_key=True), Column("json", Text, nullable=False))
browser_sessions = Table(
    "browser_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("token_name", Text, nullable=False),
    Column("expires", Float, nullable=False),
)
# Photo picks: see `picks.py`. Paths are bytes, and an inode number is text because it can exceed 2^63.
albums = Table(
    "albums",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("user_name", Text, nullable=False),
    Column("directory_digest", LargeBinary, nullable=False),
    Column("directory", LargeBinary),
    Column("inode", Text),
)
picks = Table(
    "picks",
    metadata,
    Column("album", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("relative_path", LargeBinary),
    Column("digest", LargeBinary, nullable=False),
    Column("pixel_digest", LargeBinary, nullable=False),
    Column("taken", Float),
    Column("is_picked", Boolean, nullable=False),
    Column("features", LargeBinary, nullable=False),
)
