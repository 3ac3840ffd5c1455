"""Implements `Store` and `Database` for PostgreSQL, with one schema for each space."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from hashlib import blake2b

from sqlalchemy import Connection, Engine

from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.store import sql, tables
from ebbtide.engine.store.database import Database, Store
from ebbtide.engine.store.postgres import connections, search_index
from ebbtide.engine.store.postgres.connections import SpaceLeases, compute_lock_key, translate_database_errors
from ebbtide.engine.store.search import SearchIndex

_SCHEMA_PREFIX = "ebbtide_"
_MAX_IDENTIFIER_BYTES = 63  # PostgreSQL truncates longer identifiers
_SCHEMA_NAME_DIGEST_BYTES = 6


class PostgresStore(Store):
    is_shared = True

    def __init__(self, url: str) -> None:
        self._engine = connections.get_or_create_engine(url)
        self._leases: SpaceLeases | None = None

    def __str__(self) -> str:
        return connections.format_server_url(self._engine)

    def open_database(self, database_name: str) -> Database:
        return PostgresDatabase(self._engine, database_name)

    def list_database_names(self) -> list[str]:
        query = "SELECT nspname::text FROM pg_namespace WHERE starts_with(nspname, ?)"
        with translate_database_errors(self._engine), self._engine.begin() as connection:
            schema_rows = sql.execute_statement(connection, query, _SCHEMA_PREFIX).fetchall()
            # A schema name may be truncated, so the full name comes from the table `state`.
            return sorted(
                sql.fetch_scalar(connection, f'SELECT space FROM "{schema_name}".state')
                for (schema_name,) in schema_rows
            )

    def decommission_store(self) -> str:
        return f"the schemas {_SCHEMA_PREFIX}* of {self}"

    def acquire_leases(self, space_names: Collection[str], busy_space_names: Collection[str]) -> set[str]:
        try:
            with translate_database_errors(self._engine):
                if self._leases is None:
                    self._leases = SpaceLeases(self._engine)
                return self._leases.renew_leases(space_names, busy_space_names)
        except OperationRejectedError:
            self.release_leases()
            raise

    def release_leases(self) -> None:
        if self._leases is not None:
            self._leases.close()
        self._leases = None


class PostgresDatabase(Database):
    """A database in one PostgreSQL schema. Its locks are advisory locks."""

    lock_retry_seconds = 0.05

    def __init__(self, engine: Engine, database_name: str) -> None:
        super().__init__()
        self._engine = engine
        self._database_name = database_name
        self._schema_name = _derive_schema_name(database_name)
        self._quoted_schema = f'"{self._schema_name}"'
        self._run_lock_connection: Connection | None = None

    def __str__(self) -> str:
        return f"the schema {self._quoted_schema} of {connections.format_server_url(self._engine)}"

    def has_external_changes(self, last_inbox_key: int) -> bool:
        query = f"SELECT mark, (SELECT max(key) FROM {self._quoted_schema}.inbox) FROM {self._quoted_schema}.state"
        with translate_database_errors(self._engine), self._engine.begin() as connection:
            write_generation, max_inbox_key = sql.execute_statement(connection, query).fetchone()
        return bool(write_generation != self._write_generation or (max_inbox_key or 0) > last_inbox_key)

    def compact_storage(self) -> None:
        with self._begin_transaction(is_write=True) as connection:
            search_index.truncate_search_tables(connection)
        table_names = ", ".join(f"{self._quoted_schema}.{table_name}" for table_name in tables.metadata.tables)
        with translate_database_errors(self._engine), self._engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(f"VACUUM FULL {table_names}")

    @contextmanager
    def open_search_index(self) -> Iterator[SearchIndex]:
        self._ensure_migrated()
        with self._begin_in_schema() as connection:
            yield search_index.PostgresSearchIndex(connection, compute_lock_key("search", self._database_name))

    def reset_key_sequences(self, connection: Connection) -> None:
        for table in tables.metadata.tables.values():
            if table.autoincrement_column is not None:
                sequence = f"pg_get_serial_sequence('{table.name}', 'key')"
                sql.execute_statement(connection, f"SELECT setval({sequence}, max(key)) FROM {table.name}")

    def _try_acquire_run_lock(self) -> Callable[[], None] | None:
        lock_key = compute_lock_key("run", self._database_name)
        with translate_database_errors(self._engine), ExitStack() as cleanup:
            connection = cleanup.enter_context(connections.open_lock_connection(self._engine))
            if not connections.call_lock_function(connection, "pg_try_advisory_lock", lock_key):
                return None
            cleanup.pop_all()  # the connection must stay open while it holds the lock
        self._run_lock_connection = connection
        return partial(self._release_run_lock, connection, lock_key)

    def _release_run_lock(self, connection: Connection, lock_key: int) -> None:
        """Release the lock and close `connection`. Errors are ignored, because a lost connection holds no lock."""
        self._run_lock_connection = None
        with suppress(OperationRejectedError), translate_database_errors(self._engine), connection:
            connections.call_lock_function(connection, "pg_advisory_unlock", lock_key)

    @contextmanager
    def _begin_transaction(self, *, is_write: bool, holds_run_lock: bool = False) -> Iterator[Connection]:
        if is_write:
            setup_statement = f"SELECT pg_advisory_xact_lock({compute_lock_key('write', self._database_name)})"
        else:
            setup_statement = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
        # A run writes through the connection that holds its lock, so it cannot write after losing the lock.
        lock_connection = self._run_lock_connection if holds_run_lock else None
        with self._begin_in_schema(setup_statement, lock_connection) as connection:
            yield connection

    @contextmanager
    def _begin_in_schema(self, setup_statement: str = "", connection: Connection | None = None) -> Iterator[Connection]:
        """Begin a transaction, execute `setup_statement`, and set the search path to this database's schema.

        The transaction uses `connection` if there is one, and otherwise a connection from the pool.
        """
        if connection is not None and connection.invalidated:
            raise OperationRejectedError(f"the connection to {self} was lost, which released the lock on the space")
        with translate_database_errors(self._engine), ExitStack() as stack:
            if connection is None:
                connection = stack.enter_context(self._engine.connect())
            stack.enter_context(connection.begin())
            connection.exec_driver_sql(f"{setup_statement}; SET LOCAL search_path = {self._quoted_schema}")
            yield connection

    def _create_schema(self, connection: Connection) -> None:
        sql.execute_statement(connection, f"CREATE SCHEMA {self._quoted_schema}")
        super()._create_schema(connection)
        # The column `mark` holds the write generation.
        sql.execute_statement(connection, "CREATE TABLE state (space text NOT NULL, mark integer NOT NULL)")
        sql.execute_statement(connection, "INSERT INTO state VALUES (?, 0)", self._database_name)
        # Compressing the segments would take most of the time of an import.
        for table in (tables.segments, tables.snapshot, tables.asked):
            sql.execute_statement(connection, f"ALTER TABLE {table.name} ALTER data SET STORAGE EXTERNAL")
        search_index.create_search_tables(connection)

    def _has_table(self, connection: Connection, table_name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = ?"
        return bool(sql.fetch_scalar(connection, query, self._schema_name, table_name))

    def _load_write_generation(self, connection: Connection) -> int:
        return int(sql.fetch_scalar(connection, "SELECT mark FROM state"))

    def _save_write_generation(self, connection: Connection, write_generation: int) -> None:
        sql.execute_statement(connection, "UPDATE state SET mark = ?", write_generation)


def _derive_schema_name(database_name: str) -> str:
    """Return the schema name for `database_name`. A name that is too long is truncated and ends in a hash."""
    schema_name = _SCHEMA_PREFIX + database_name
    encoded_name = schema_name.encode()
    if len(encoded_name) <= _MAX_IDENTIFIER_BYTES:
        return schema_name
    hash_suffix = blake2b(encoded_name, digest_size=_SCHEMA_NAME_DIGEST_BYTES).hexdigest()
    truncated_name = encoded_name[: _MAX_IDENTIFIER_BYTES - len(hash_suffix)].decode(errors="ignore")
    return truncated_name + hash_suffix
