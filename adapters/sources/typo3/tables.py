"""Reads the tables of TYPO3 10 to 14, whose columns differ between versions."""

from collections import namedtuple
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, inspect

type Record = Any  # a named tuple with the columns that `_COLUMNS_BY_TABLE` lists for its table
type RecordsByTable = dict[str, list[Record]]

NEWS_TABLE = "tx_news_domain_model_news"
# These are values of `sys_history.actiontype`.
HISTORY_ACTION_ADD = 1
_HISTORY_ACTION_MODIFY = 2


class _Columns(NamedTuple):
    """The space-separated names of the columns to read. One that a TYPO3 version lacks is read as 0 or ""."""

    numeric: str
    text: str


_RECORD_COLUMNS = "uid pid tstamp crdate cruser_id deleted"
_DOCUMENT_COLUMNS = f"{_RECORD_COLUMNS} hidden starttime endtime l10n_parent t3ver_oid t3ver_wsid t3ver_state"
_COLUMNS_BY_TABLE = {
    "pages": _Columns(
        f"{_DOCUMENT_COLUMNS} doktype extendToSubpages shortcut mount_pid content_from_pid",
        "title slug url link keywords author author_email",
    ),
    NEWS_TABLE: _Columns(f"{_DOCUMENT_COLUMNS} datetime", "title bodytext internalurl keywords author author_email"),
    "tt_content": _Columns(f"{_RECORD_COLUMNS} tx_news_related_news", "bodytext header_link"),
    "sys_file": _Columns(
        "uid tstamp missing storage size creation_date modification_date", "identifier name mime_type"
    ),
    "sys_file_metadata": _Columns("uid tstamp cruser_id file l10n_parent t3ver_wsid", "title"),
    "sys_file_storage": _Columns("uid tstamp deleted", "configuration"),
    "sys_file_reference": _Columns("uid pid tstamp deleted uid_local uid_foreign", "tablenames link"),
    "sys_category": _Columns("uid tstamp deleted l10n_parent t3ver_oid", "title"),
    "sys_category_record_mm": _Columns("uid_local uid_foreign", "tablenames"),
    "be_users": _Columns("uid tstamp", "username realName email"),
    "sys_history": _Columns("uid tstamp actiontype userid recuid workspace", "tablename usertype history_data"),
}
# `history_data` can hold the entire text of a page, and is needed only for changes that can show or hide a page.
_SELECT_EXPRESSIONS_BY_COLUMN = {
    "history_data": f"CASE WHEN tablename IN ('pages', '{NEWS_TABLE}') AND actiontype = {_HISTORY_ACTION_MODIFY} "
    "THEN history_data END"
}
_FINGERPRINT_SUM_COLUMNS = ("tstamp", "uid_local", "uid_foreign")
_FINGERPRINT_FLAG_COLUMNS = ("deleted", "hidden", "missing")


class TableReader:
    """Reads the TYPO3 tables that exist. The constructor raises `ValueError` if the database is not TYPO3's."""

    def __init__(self, connection: Connection) -> None:
        self._execute_sql = connection.exec_driver_sql
        self._quote_identifier = connection.dialect.identifier_preparer.quote
        existing_tables = _COLUMNS_BY_TABLE.keys() & inspect(connection).get_table_names()
        self._existing_columns_by_table = {
            table: set(self._execute_sql(f"SELECT * FROM {table} WHERE 1 = 0").keys())
            for table in sorted(existing_tables)
        }
        if not {"uid", "pid", "doktype"} <= self._existing_columns_by_table.get("pages", set()):
            raise ValueError("not a TYPO3 database: no table 'pages' with the columns uid, pid and doktype")

    def compute_fingerprint(self, now: float) -> tuple[float, ...]:
        """Return aggregates that change when a record is edited, deleted or hidden, or its start or end time passes."""
        fingerprint: list[float] = []
        for table in self._existing_columns_by_table:
            aggregates = ", ".join(self._build_fingerprint_aggregates(table, int(now)))
            values = self._execute_sql(f"SELECT {aggregates} FROM {table}").one()
            fingerprint += [int(value or 0) for value in values]
        return tuple(fingerprint)

    def read_all_records(self) -> RecordsByTable:
        """Return the records of every table that Ebbtide uses. A missing table has none."""
        return {table: self._read_records(table) for table in _COLUMNS_BY_TABLE}

    def _build_fingerprint_aggregates(self, table: str, now: int) -> Iterator[str]:
        if table == "sys_history":  # by far the largest table, and append-only
            yield "MAX(uid)"
            return
        columns = self._existing_columns_by_table[table]
        conditions = [f"{column} <> 0" for column in _FINGERPRINT_FLAG_COLUMNS if column in columns]
        if table in ("pages", NEWS_TABLE):
            conditions += [f"{column} > {now}" for column in ("starttime", "endtime") if column in columns]
            yield "SUM(pid)"
            yield "SUM(LENGTH(title))"
        if table == "pages" and "link" in columns:
            yield "SUM(LENGTH(link))"  # the upgrade wizard of TYPO3 14 fills it without changing `tstamp`
        yield "COUNT(*)"
        yield from (f"SUM({column})" for column in _FINGERPRINT_SUM_COLUMNS if column in columns)
        yield from (f"SUM(CASE WHEN {condition} THEN uid END)" for condition in conditions)

    def _read_records(self, table: str) -> list[Record]:
        existing_columns = self._existing_columns_by_table.get(table)
        if existing_columns is None:
            return []
        numeric_columns = _COLUMNS_BY_TABLE[table].numeric.split()
        text_columns = _COLUMNS_BY_TABLE[table].text.split()
        expressions = [
            self._quote_identifier(column) if column in existing_columns else "0" for column in numeric_columns
        ]
        for column in text_columns:
            expression = _SELECT_EXPRESSIONS_BY_COLUMN.get(column) or self._quote_identifier(column)
            expressions.append(f"COALESCE({expression}, '')" if column in existing_columns else "''")
        record_type = namedtuple("record_type", numeric_columns + text_columns)  # type: ignore[misc]
        rows = self._execute_sql(f"SELECT {', '.join(expressions)} FROM {table}").all()
        return list(map(record_type._make, rows))
