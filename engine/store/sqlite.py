"""Implements the store as a directory with one SQLite file for each space."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import DatabaseError

from ebbtide.engine.database_errors import CorruptDatabaseError
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.store import sql
from ebbtide.engine.store.backups import BACKUP_DIRECTORY, BUSY_TIMEOUT_SECONDS, DatabaseBackup
from ebbtide.engine.store.database import Database, Store
from ebbtide.engine.store.segments import ChecksumError

if TYPE_CHECKING:
    from ebbtide.engine.store.search import SearchIndex

_PAGE_BYTES = 1 << 14  # SQLite reads and writes a segment with one system call per page
_STATE_CHUNK_BYTES = 1 << 18  # the search index writes its state in chunks of this size
_CORRUPTION_ERROR_PREFIXES = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class _FileVersion(NamedTuple):
    """The file metadata that changes when a database is written or replaced."""

    inode: int
    size: int
    ctime_ns: int


class SqliteStore(Store):
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def __str__(self) -> str:
        return str(self.directory)

    def open_database(self, database_name: str) -> Database:
        self.directory.mkdir(mode=0o700, exist_ok=True)
        return SqliteDatabase(self.directory / f"{database_name}.db")

    def list_database_names(self) -> list[str]:
        return sorted(path.name.removesuffix(".db") for path in self.directory.glob("*.db"))

    def decommission_store(self) -> str:
        """Move the backups into the store's directory, append a timestamp to its name, and return the new path."""
        self.directory.mkdir(mode=0o700, exist_ok=True)
        backup_directory = self.directory.with_name(BACKUP_DIRECTORY)
        if backup_directory.exists():
            backup_directory.rename(self.directory / BACKUP_DIRECTORY)
        timestamp = time.strftime("%Y-%m-%d %H%M%S")
        return str(self.directory.rename(f"{self.directory} until {timestamp}"))


class SqliteDatabase(Database):
    """A database in one SQLite file.

    It deliberately uses the rollback journal, because WAL mode has a corruption race in SQLite up to 3.51.2.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._search_index_path = path.with_suffix(".search")
        self._last_file_version = self._read_file_version()
        # With its default isolation level, sqlite3 begins transactions late and runs DDL outside them.
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            poolclass=NullPool,
            connect_args={"isolation_level": None, "timeout": BUSY_TIMEOUT_SECONDS},
        )

    def __str__(self) -> str:
        return str(self.path)

    def _read_file_version(self) -> _FileVersion | None:
        """Return the current version of the database file, or None if the file is missing or inaccessible."""
        try:
            stat_result = self.path.stat()
        except OSError:
            return None
        return _FileVersion(stat_result.st_ino, stat_result.st_size, stat_result.st_ctime_ns)

    def get_backup(self) -> DatabaseBackup:
        return DatabaseBackup(self.path)

    def has_external_changes(self, last_inbox_key: int) -> bool:
        return self._read_file_version() != self._last_file_version

    def is_unchanged_since_last_check(self, connection: Connection) -> bool:
        self._last_file_version = self._read_file_version()
        return super().is_unchanged_since_last_check(connection)

    @contextmanager
    def write_transaction(self) -> Iterator[Connection]:
        with super().write_transaction() as connection:
            yield connection
        self._last_file_version = self._read_file_version()

    def compact_storage(self) -> None:
        self.get_backup().delete()
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
            connection.exec_driver_sql("VACUUM")
        self._search_index_path.unlink(missing_ok=True)
        Path(f"{self._search_index_path}-journal").unlink(missing_ok=True)

    @contextmanager
    def open_search_index(self) -> Iterator[SearchIndex]:
        """Open the search index. A missing or corrupt index file is replaced with an empty index."""
        from ebbtide.engine.store.sqlite_search_index import SqliteSearchIndex  # most commands do not need it

        index_path = self._search_index_path
        # SQLite would create the file with wider permissions.
        os.close(os.open(index_path, os.O_RDONLY | os.O_CREAT, 0o600))
        with closing(sqlite3.connect(index_path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)) as connection:
            try:
                index = SqliteSearchIndex(connection, _STATE_CHUNK_BYTES)
            except sqlite3.DatabaseError as error:
                if not error.sqlite_errorname.startswith(_CORRUPTION_ERROR_PREFIXES):
                    raise
                os.truncate(index_path, 0)
                index = SqliteSearchIndex(connection, _STATE_CHUNK_BYTES)
            yield index

    def _try_acquire_run_lock(self) -> Callable[[], None] | None:
        from filelock import FileLock, Timeout

        lock = FileLock(self.path.with_suffix(".lock"), mode=0o600)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return None
        return lock.release

    @contextmanager
    def _begin_transaction(self, *, is_write: bool, holds_run_lock: bool = False) -> Iterator[Connection]:
        if not self._is_migrated and not self.path.exists():
            self.path.touch(mode=0o600)
        try:
            with self._engine.begin() as connection:
                if not self._is_migrated:
                    sql.execute_statement(connection, f"PRAGMA page_size = {_PAGE_BYTES}")  # only affects a new file
                # Upgrading a read lock to a write lock would fail immediately, regardless of the busy timeout.
                sql.execute_statement(connection, "BEGIN IMMEDIATE" if is_write else "BEGIN")
                yield connection
        except (DatabaseError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "orig", error)
            # An error without an SQLite error name, such as one from decoding a text value, counts as corruption.
            error_name = getattr(cause, "sqlite_errorname", "SQLITE_CORRUPT")
            if error_name.startswith(_CORRUPTION_ERROR_PREFIXES):
                raise self._create_corruption_error(cause) from error
            raise OperationRejectedError(f"{self}: {cause}") from error
        except (ChecksumError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise self._create_corruption_error(error) from error

    def _create_corruption_error(self, cause: Exception) -> CorruptDatabaseError:
        return CorruptDatabaseError(f"the database {self} is corrupt ({cause}); no document or hold is affected")

    def _has_table(self, connection: Connection, table_name: str) -> bool:
        return bool(sql.fetch_scalar(connection, "SELECT 1 FROM sqlite_master WHERE name = ?", table_name))

    def _load_write_generation(self, connection: Connection) -> int:
        return int(sql.fetch_scalar(connection, "PRAGMA user_version"))

    def _save_write_generation(self, connection: Connection, write_generation: int) -> None:
        sql.execute_statement(connection, f"PRAGMA user_version = {write_generation}")
