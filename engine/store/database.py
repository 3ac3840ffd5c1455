"""Defines the backend-independent part of the store: transactions, the run lock and schema migration."""

import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection as Connection

from ebbtide.engine.database_errors import SpaceLockedError
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.store import sql
from ebbtide.engine.store.backups import DatabaseBackup
from ebbtide.engine.store.tables import SCHEMA_REVISION, metadata

if TYPE_CHECKING:
    from ebbtide.engine.store.search import SearchIndex

# Used instead of a space name, for the database of records that belong to no single space.
SHARED_DATABASE_NAME = ".shared"

_MIGRATION_LOCK = threading.Lock()  # Alembic keeps its context in a global variable
_WRITE_GENERATION_BITS = 31  # both backends store it as a signed 32-bit integer


class Database(ABC):
    """The database of one space.

    Every `write_transaction` stores a new random number, the write generation. A process that caches the space
    compares generations to detect writes by other processes.
    """

    lock_retry_seconds = 0.01

    def __init__(self) -> None:
        self._is_migrated = False
        self._write_generation: int | None = None

    @contextmanager
    def acquire_run_lock(self, on_wait: Callable[[float], None]) -> Iterator[None]:
        """Exclude other runs that change the space, across any number of transactions.

        Args:
            on_wait: Called with the elapsed seconds after each failed attempt. It may raise to stop waiting.
        """
        start_time = time.monotonic()
        while not (release_lock := self._try_acquire_run_lock()):
            on_wait(time.monotonic() - start_time)
            time.sleep(self.lock_retry_seconds)
        try:
            yield
        finally:
            release_lock()

    def is_run_locked(self) -> bool:
        """Return whether a run holds the lock. If none does, the test itself holds the lock briefly."""
        try:
            with self.acquire_run_lock(raise_space_locked):
                return False
        except SpaceLockedError:
            return True

    def is_unchanged_since_last_check(self, connection: Connection) -> bool:
        """Return whether no other writer has committed since this object's last write or last call of this method."""
        previous_generation = self._write_generation
        self._write_generation = self._load_write_generation(connection)
        return previous_generation == self._write_generation

    @contextmanager
    def read_transaction(self) -> Iterator[Connection]:
        """Open a transaction that sees one consistent snapshot."""
        self._ensure_migrated()
        with self._begin_transaction(is_write=False) as connection:
            yield connection

    @contextmanager
    def write_transaction(self) -> Iterator[Connection]:
        """Open a transaction that stores a new write generation. The caller must hold the run lock."""
        self._ensure_migrated()
        with self._begin_transaction(is_write=True, holds_run_lock=True) as connection:
            yield connection
            self._write_generation = secrets.randbits(_WRITE_GENERATION_BITS)
            self._save_write_generation(connection, self._write_generation)

    @contextmanager
    def unlocked_transaction(self) -> Iterator[Connection]:
        """Open a write transaction that needs no run lock and keeps the write generation.

        Use it for tables such as `inbox` and `jobs`, whose changes invalidate no cached copy of the space.
        """
        self._ensure_migrated()
        with self._begin_transaction(is_write=True) as connection:
            yield connection

    def _ensure_migrated(self) -> None:
        """Create the schema or upgrade it to `SCHEMA_REVISION`.

        Raises:
            OperationRejectedError: The stored schema is newer than `SCHEMA_REVISION`.
        """
        if self._is_migrated:
            return
        with self._begin_transaction(is_write=False) as connection:
            stored_revision = self._load_schema_revision(connection)
        if stored_revision and stored_revision > SCHEMA_REVISION:
            raise OperationRejectedError(
                f"{self} was written by a newer Ebbtide (format {stored_revision}); upgrade to open it"
            )
        if stored_revision != SCHEMA_REVISION:
            with _MIGRATION_LOCK, self._begin_transaction(is_write=True) as connection:
                # Another process may have created the schema since the first read.
                if self._load_schema_revision(connection):
                    run_migrations(connection)
                else:
                    self._create_schema(connection)
        self._is_migrated = True

    def _load_schema_revision(self, connection: Connection) -> str | None:
        """Return the stored Alembic revision, or None if the schema does not exist."""
        if not self._has_table(connection, "alembic_version"):
            return None
        revision: str | None = sql.fetch_scalar(connection, "SELECT version_num FROM alembic_version")
        return revision

    def _create_schema(self, connection: Connection) -> None:
        """Create the latest schema directly, which avoids the time that loading the migrations takes."""
        metadata.create_all(connection, checkfirst=False)
        sql.execute_statement(connection, "CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
        sql.execute_statement(connection, "INSERT INTO alembic_version VALUES (?)", SCHEMA_REVISION)

    def get_backup(self) -> DatabaseBackup | None:
        """Return the automatic backup, or None if the server's administrator is responsible for backups."""
        return None

    def reset_key_sequences(self, connection: Connection) -> None:  # noqa: B027
        """Advance the auto-increment sequences past rows that were inserted with explicit keys."""

    @abstractmethod
    def has_external_changes(self, last_inbox_key: int) -> bool:
        """Test cheaply for changes by other processes. False positives are possible.

        Returns:
            True if `is_unchanged_since_last_check` may return False, or if the inbox may have a key greater than
            `last_inbox_key`.
        """

    @abstractmethod
    def compact_storage(self) -> None:
        """Erase the search index and the backup, and vacuum the database so that no free page holds deleted data."""

    @abstractmethod
    def open_search_index(self) -> AbstractContextManager[SearchIndex]: ...

    @abstractmethod
    def _try_acquire_run_lock(self) -> Callable[[], None] | None:
        """Acquire the run lock without waiting. Return a function that releases it, or None if it is already held."""

    @abstractmethod
    def _begin_transaction(self, *, is_write: bool, holds_run_lock: bool = False) -> AbstractContextManager[Connection]:
        """Begin a transaction. Write transactions are serialised, and driver errors become `OperationRejectedError`."""

    @abstractmethod
    def _has_table(self, connection: Connection, table_name: str) -> bool: ...

    @abstractmethod
    def _load_write_generation(self, connection: Connection) -> int: ...

    @abstractmethod
    def _save_write_generation(self, connection: Connection, write_generation: int) -> None: ...


class Store(ABC):
    """The databases of all spaces."""

    is_shared = False  # whether several daemons can use the store at the same time

    @abstractmethod
    def open_database(self, database_name: str) -> Database:
        """Return the database for `database_name`, which is a space name or `SHARED_DATABASE_NAME`."""

    def list_space_names(self) -> list[str]:
        """Return the names of the spaces that have a database."""
        return [name for name in self.list_database_names() if name != SHARED_DATABASE_NAME]

    @abstractmethod
    def list_database_names(self) -> list[str]:
        """Return the names of all existing databases, including those of removed spaces."""

    def acquire_leases(self, space_names: Collection[str], busy_space_names: Collection[str]) -> set[str]:
        """Return the subset of `space_names` that this daemon must supervise from now on.

        A daemon calls this periodically. It keeps the leases that it holds on `busy_space_names`.
        """
        return set(space_names)

    def release_leases(self) -> None:  # noqa: B027
        """Release all leases, so that other daemons can acquire them."""

    @abstractmethod
    def decommission_store(self) -> str:
        """Take the store out of use after its content was copied to another, and return the old data's location."""


def run_migrations(connection: Connection) -> None:
    """Upgrade the schema to the latest revision."""
    from alembic import command, config

    script_directory = Path(__file__).with_name("migrations")
    alembic_config = config.Config(attributes={"connection": connection})
    # ConfigParser treats "%" as the start of an interpolation.
    alembic_config.set_main_option("script_location", str(script_directory).replace("%", "%%"))
    command.upgrade(alembic_config, "head")


def raise_space_locked(_elapsed_seconds: float) -> None:
    """Raise `SpaceLockedError`. Pass this function to `Database.acquire_run_lock` to fail instead of waiting."""
    raise SpaceLockedError("the space is locked by another run")
