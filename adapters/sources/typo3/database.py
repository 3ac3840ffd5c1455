"""Opens a read-only, consistent snapshot of a MySQL, MariaDB, PostgreSQL or SQLite database."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from ebbtide.adapters.sources.content_lines import decode_text
from ebbtide.engine.service.sources import is_url

_TIMEOUT_SECONDS = 5
_MYSQL_BEGIN_STATEMENTS = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
)
_BEGIN_STATEMENTS_BY_BACKEND = {
    "mysql": _MYSQL_BEGIN_STATEMENTS,
    "mariadb": _MYSQL_BEGIN_STATEMENTS,
    "postgresql": ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",),
    "sqlite": ("BEGIN",),
}
_PIP_PACKAGES_BY_MODULE = {
    "pymysql": "PyMySQL",
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
}
_INVALID_URL_MESSAGE = "invalid URL: expected mysql://USER:PASSWORD@HOST/DATABASE; write @ in a password as %40"


@contextmanager
def open_snapshot(url_or_path: str) -> Iterator[Connection]:
    """Yield a connection in a read-only transaction. A plain path denotes an SQLite file.

    Raises:
        ValueError: The URL is invalid, or its driver is not installed.
        OSError: The database is unreachable, or a query fails.
    """
    url = _parse_database_url(url_or_path)
    try:
        with _create_engine(url).connect() as connection:
            for statement in _BEGIN_STATEMENTS_BY_BACKEND[url.get_backend_name()]:
                connection.exec_driver_sql(statement)
            yield connection
    except DBAPIError as error:
        driver_error = error.orig
        message = driver_error.args[-1] if driver_error and driver_error.args else driver_error
        raise OSError(str(message)) from None


def _parse_database_url(url_or_path: str) -> URL:
    if not is_url(url_or_path):
        return URL.create("sqlite", database=url_or_path)
    try:
        url = make_url(url_or_path)
    except ArgumentError, ValueError:
        url = None  # SQLAlchemy's message may quote part of the password, so it is neither shown nor chained
    if not url:
        raise ValueError(_INVALID_URL_MESSAGE)

    backend = url.get_backend_name()
    # An unescaped @ moves the rest of the password into the host or the database name.
    if "@" in (url.host or "") or (backend != "sqlite" and "@" in (url.database or "")):
        raise ValueError(_INVALID_URL_MESSAGE)
    if backend not in _BEGIN_STATEMENTS_BY_BACKEND:
        raise ValueError(f"unsupported URL scheme: expected one of {', '.join(_BEGIN_STATEMENTS_BY_BACKEND)}")
    if url.drivername in ("mysql", "mariadb") and not find_spec("MySQLdb"):
        return url.set(drivername=f"{url.drivername}+pymysql")  # PyMySQL installs without a compiler
    return url


def _create_engine(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite":
        return create_engine("sqlite://", creator=lambda: _connect_sqlite(url.database or ""), poolclass=NullPool)
    try:
        timeout_parameter = "timeout" if url.get_driver_name() == "pg8000" else "connect_timeout"
        connect_args = {} if timeout_parameter in url.query else {timeout_parameter: _TIMEOUT_SECONDS}
        return create_engine(url, connect_args=connect_args, poolclass=NullPool)
    except NoSuchModuleError:
        raise ValueError(f"unknown database driver {url.get_driver_name()!r}") from None
    except ImportError as error:
        package = _PIP_PACKAGES_BY_MODULE.get(error.name or "", error.name)
        raise ValueError(f"the database driver is not installed: pip install {package}") from None


def _connect_sqlite(path: str) -> sqlite3.Connection:
    if not os.path.isabs(path):
        raise ValueError("the SQLite path must be absolute, as in sqlite:////var/www/cms.sqlite")
    os.stat(path)  # raises a clearer error for a missing file than SQLite does
    read_only_uri = f"{Path(path).as_uri()}?mode=ro"
    connection = sqlite3.connect(read_only_uri, timeout=_TIMEOUT_SECONDS, isolation_level=None, uri=True)
    connection.text_factory = decode_text
    return connection
