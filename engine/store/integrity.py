"""Checks a whole SQLite database for corruption."""

import json

from sqlalchemy import select

from ebbtide.engine.database_errors import CorruptDatabaseError
from ebbtide.engine.store import journal, plans, sql, tables
from ebbtide.engine.store.spaces import StoredSpace
from ebbtide.engine.store.sqlite import SqliteDatabase


def is_database_intact(database: SqliteDatabase) -> bool:
    """Return whether SQLite's own check passes and every stored record can be decoded."""
    try:
        with database.read_transaction() as connection:
            if sql.fetch_scalar(connection, "PRAGMA integrity_check(1)") != "ok":
                return False
            StoredSpace(connection, load_history=True)
            for record in plans.load_plans(connection).values():
                plans.load_snapshot(connection, record)
            journal.load_runs(connection)
            journal.load_steps(connection)
            for table in tables.metadata.tables.values():
                if "json" in table.c:
                    for text in connection.scalars(select(table.c.json)):
                        json.loads(text)
    except CorruptDatabaseError:
        return False
    return True
