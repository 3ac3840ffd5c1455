"""Stores legal holds. A released hold keeps its row."""

from collections.abc import Container, Sequence
from dataclasses import replace

from sqlalchemy import Connection, delete, insert, select, update

from ebbtide.engine.actions.guards import LegalHold
from ebbtide.engine.store import serialization, sql, tables
from ebbtide.engine.store.serialization import RecordCodec

_HOLD_CODEC = RecordCodec(LegalHold, serialization.HOLD_KEYS)


def add_hold(connection: Connection, hold: LegalHold) -> int:
    """Insert `hold` and return its key."""
    row = {"thing": hold.thing, "json": _HOLD_CODEC.to_json(hold)}
    return int(connection.execute(insert(tables.holds).returning(tables.holds.c.key), row).scalar_one())


def update_hold(connection: Connection, hold: LegalHold) -> None:
    row = {"thing": hold.thing, "json": _HOLD_CODEC.to_json(hold)}
    connection.execute(update(tables.holds).where(tables.holds.c.key == hold.key), row)


def list_hold_times(connection: Connection) -> set[float]:
    """Return the creation times of all active and released holds.

    Unlike its key, the creation time identifies a hold across databases.
    """
    return {_HOLD_CODEC.from_json(text).time for text in connection.scalars(select(tables.holds.c.json))}


def release_hold(connection: Connection, key: int, time: float) -> None:
    connection.execute(update(tables.holds).where(tables.holds.c.key == key), {"released": time})


def load_active_holds(connection: Connection) -> list[LegalHold]:
    rows = connection.execute(select(tables.holds.c.key, tables.holds.c.json).where(tables.holds.c.released.is_(None)))
    return [replace(_HOLD_CODEC.from_json(text), key=key) for key, text in sorted(rows)]


def delete_holds(connection: Connection, rows: Sequence[int], paths: Container[str]) -> None:
    """Delete the active and released holds that refer to one of the things `rows` or one of `paths`."""
    sql.execute_statement(connection, f"DELETE FROM holds WHERE thing IN {sql.format_integer_list(rows)}")
    for key, text in connection.execute(select(tables.holds.c.key, tables.holds.c.json)).all():
        if _HOLD_CODEC.from_json(text).path in paths:
            connection.execute(delete(tables.holds).where(tables.holds.c.key == key))
