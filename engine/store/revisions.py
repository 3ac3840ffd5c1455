"""Stores every settings revision that a space has used, including the text of the settings files."""

from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from ebbtide.engine.settings import Settings, SettingsSnapshot
from ebbtide.engine.store import serialization, tables
from ebbtide.engine.store.serialization import RecordCodec

_REVISION_COLUMNS = tables.revisions.c


class SettingsRevision(NamedTuple):
    time: float
    revision: str
    snapshot: SettingsSnapshot


_SNAPSHOT_CODEC = RecordCodec(SettingsSnapshot, serialization.SETTINGS_SNAPSHOT_KEYS)


def record_revision(connection: Connection, time: float, settings: Settings) -> bool:
    """Store `settings` unless their revision is the latest stored one, and return whether they were stored."""
    query = select(_REVISION_COLUMNS.revision).order_by(_REVISION_COLUMNS.key.desc()).limit(1)
    latest_revision = connection.scalar(query)
    if latest_revision == settings.revision:
        return False
    row = {"time": time, "revision": settings.revision, "recipe": _SNAPSHOT_CODEC.to_json(settings.snapshot)}
    connection.execute(insert(tables.revisions), row)
    return True


def load_revisions(connection: Connection, limit: int | None = None) -> list[SettingsRevision]:
    """Load up to `limit` revisions, newest first."""
    rows = connection.execute(select(tables.revisions).order_by(_REVISION_COLUMNS.key.desc()).limit(limit))
    return [SettingsRevision(row.time, row.revision, _SNAPSHOT_CODEC.from_json(row.recipe)) for row in rows]
