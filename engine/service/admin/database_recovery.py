"""Replaces corrupt databases with their automatic backups."""

from dataclasses import dataclass
from functools import partial

from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.store.integrity import is_database_intact
from ebbtide.engine.store.sqlite import SqliteDatabase


@dataclass(frozen=True)
class DatabaseRecoveryResult:
    """The result of replacing one database. The field names are JSON keys."""

    space: str
    corrupt_copy: str  # the path to which the corrupt file was moved
    backup_time: str | None  # None if there was no usable backup, so that the database starts empty


def recover_databases(app_context: AppContext) -> list[DatabaseRecoveryResult]:
    """Run a full integrity check on every database, and replace each corrupt one. Requires an admin."""
    app_context.access_control.require_role("admin")
    store = app_context.open_store()
    results = []
    for database_name in store.list_database_names():
        database = store.open_database(database_name)
        if not isinstance(database, SqliteDatabase):
            raise OperationRejectedError(f"{store} has no automatic backup; restore it with PostgreSQL's own tools")
        app_context.on_progress(f"Checking {database_name}")
        with database.acquire_run_lock(partial(app_context.handle_lock_wait, database_name)):
            if not is_database_intact(database):
                results.append(_replace_corrupt_database(database_name, database))
    return results


def _replace_corrupt_database(database_name: str, database: SqliteDatabase) -> DatabaseRecoveryResult:
    """Quarantine `database` and restore its backup. If the backup is corrupt too, delete it."""
    backup = database.get_backup()
    corrupt_path = backup.quarantine_database()
    backup_time = backup.get_backup_time()
    was_restored = backup.restore_if_missing()
    if was_restored and not is_database_intact(SqliteDatabase(database.path)):
        database.path.unlink()
        backup.delete()
        backup_time = None
    return DatabaseRecoveryResult(
        space=database_name,
        corrupt_copy=str(corrupt_path),
        backup_time=format_timestamp(backup_time) if backup_time else None,
    )
