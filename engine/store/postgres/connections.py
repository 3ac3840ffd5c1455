"""Manages connections to the PostgreSQL server, and the leases that distribute spaces among daemons."""

import math
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import blake2b

import psycopg
from sqlalchemy import Connection, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, TimeoutError

from ebbtide.engine.database_errors import DatabaseUnreachableError
from ebbtide.engine.errors import BadInput, OperationRejectedError, get_first_line
from ebbtide.engine.store import sql

_DEFAULT_URL_PARAMETERS = {"connect_timeout": "10", "application_name": "ebbtide", "client_encoding": "utf8"}
_LOCK_KEY_BYTES = 7  # fits in a non-negative bigint
# A lock is released when its connection ends, so the server must detect a dead client quickly.
_KEEPALIVE_STATEMENTS = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
_LOCK_HOLDER_COUNT_QUERY = """
    SELECT count(*) FROM pg_locks
    WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = ?
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


@cache
def get_or_create_engine(url: str) -> Engine:
    """Return this process's engine and connection pool for `url`. Raise `BadInput` if `url` is malformed."""
    try:
        parsed_url = make_url(url).set(drivername="postgresql+psycopg")
    except ArgumentError, ValueError:
        raise BadInput("the store's URL is invalid; write postgresql://USER@HOST:PORT/DATABASE") from None
    parsed_url = parsed_url.update_query_dict(_DEFAULT_URL_PARAMETERS | parsed_url.query)
    engine = create_engine(parsed_url, pool_pre_ping=True, max_overflow=-1, connect_args={"prepare_threshold": None})
    # A forked child must neither use nor close the connections of its parent.
    os.register_at_fork(after_in_child=lambda: engine.dispose(close=False))
    return engine


def format_server_url(engine: Engine) -> str:
    """Return the URL of `engine` for messages, with the password masked and without query parameters."""
    return engine.url.set(drivername="postgresql", query={}).render_as_string()


@contextmanager
def translate_database_errors(engine: Engine) -> Iterator[None]:
    """Convert operational errors to `DatabaseUnreachableError`, and other driver errors to `OperationRejectedError`."""
    try:
        yield
    except (DBAPIError, TimeoutError, psycopg.Error) as error:
        cause = getattr(error, "orig", error)
        message = f"{format_server_url(engine)}: {get_first_line(cause)}"
        if isinstance(cause, psycopg.OperationalError):
            raise DatabaseUnreachableError(message) from error
        raise OperationRejectedError(message) from error


def compute_lock_key(*names: str) -> int:
    """Hash `names` to an advisory lock key. All processes that share a server must compute the same key."""
    encoded_names = repr(("ebbtide", *names)).encode()
    return int.from_bytes(blake2b(encoded_names, digest_size=_LOCK_KEY_BYTES).digest())


def open_lock_connection(engine: Engine) -> Connection:
    """Open a connection with TCP keepalives, for holding session-level advisory locks."""
    connection = engine.connect()
    connection.exec_driver_sql(_KEEPALIVE_STATEMENTS)
    connection.commit()
    return connection


def call_lock_function(connection: Connection, function_name: str, lock_key: int) -> bool:
    """Call the advisory lock function `function_name` in a separate transaction, and return its result."""
    with connection.begin():
        return bool(connection.exec_driver_sql(f"SELECT {function_name}({lock_key})").scalar())


class SpaceLeases:
    """The advisory locks that one daemon holds on its share of the spaces.

    The server releases them when the daemon dies. Every daemon also holds one shared lock, by which daemons are
    counted.
    """

    def __init__(self, engine: Engine) -> None:
        self._connection = open_lock_connection(engine)
        self._leased_names: set[str] = set()
        self._daemon_lock_key = compute_lock_key("daemon")
        call_lock_function(self._connection, "pg_advisory_lock_shared", self._daemon_lock_key)

    def renew_leases(self, space_names: Collection[str], busy_space_names: Collection[str]) -> set[str]:
        """Release or acquire leases to approach an equal share of `space_names`, and return the leased names.

        A lease on one of `busy_space_names` is never released.
        """
        with self._connection.begin():
            daemon_count = sql.fetch_scalar(self._connection, _LOCK_HOLDER_COUNT_QUERY, self._daemon_lock_key)
        max_lease_count = math.ceil(len(space_names) / daemon_count)

        renewable_names = self._leased_names.intersection(space_names)
        busy_first_names = sorted(renewable_names, key=lambda space_name: space_name not in busy_space_names)
        for space_name in self._leased_names.difference(busy_first_names[:max_lease_count], busy_space_names):
            call_lock_function(self._connection, "pg_advisory_unlock", _compute_lease_key(space_name))
            self._leased_names.remove(space_name)

        for space_name in space_names:
            if space_name in self._leased_names or len(self._leased_names) >= max_lease_count:
                continue
            if call_lock_function(self._connection, "pg_try_advisory_lock", _compute_lease_key(space_name)):
                self._leased_names.add(space_name)
        return set(self._leased_names)

    def close(self) -> None:
        """Release all leases by discarding the connection. A connection returned to the pool would keep them."""
        self._connection.invalidate()


def _compute_lease_key(space_name: str) -> int:
    return compute_lock_key("lead", space_name)
