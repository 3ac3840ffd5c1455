"""Reads the names and JSON structures that Ebbtide has written below a home directory."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing

from interfaces.structure import describe_groups

JSON_COLUMNS = ("json", "detail", "recipe", "fields")
SEGMENT_TABLES = ("segments", "snapshot", "asked")
# Whether these segments exist depends on mount options, security labels, other processes or installed extras.
MACHINE_DEPENDENT_SEGMENTS = ("field._noatime", "field._xattrs", "field._open", "field._photo_modified")
ENUM_COLUMNS = {
    "changes": ("field",),
    "inbox": ("shape",),
    "jobs": ("name",),
    "runs": ("command",),
    "steps": ("action", "way", "state"),
}
# The structure of a JSON column in these tables depends on the values of other columns.
DISCRIMINATOR_COLUMNS = {"memory": ("name",), "runs": ("command",), "steps": ("action", "way")}
JSON_FILE_PATTERNS = ("ebbtide-context.json", "receipts/*.json")


def read_tables(path):
    """Yield the name, column names and rows of each table in the SQLite database at `path`."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        for (table,) in connection.execute(query).fetchall():
            cursor = connection.execute(f'SELECT * FROM "{table}"')
            yield table, [column[0] for column in cursor.description], cursor.fetchall()


class StorageRecorder:
    """Accumulates what is stored below `home`, including rows that a later command deletes."""

    def __init__(self, home_directory):
        self._home_directory = home_directory
        self._names = defaultdict(set)
        self._json_values = defaultdict(list)

    def capture_state(self):
        """Record the current content of the space databases and the JSON files."""
        for path in self._home_directory.glob("state/spaces/*.db"):
            for table, columns, rows in read_tables(path):
                for row in rows:
                    self._record_row(table, columns, row)
        for pattern in JSON_FILE_PATTERNS:
            for path in self._home_directory.rglob(pattern):
                self._json_values[pattern].append(json.loads(path.read_bytes()))

    def to_dict(self):
        """Return the recorded names and JSON structures."""
        names = {column: sorted(values) for column, values in self._names.items()}
        return {"names": names, "json": describe_groups(self._json_values)}

    def _record_row(self, table, columns, row):
        if table in SEGMENT_TABLES and row["name"] not in MACHINE_DEPENDENT_SEGMENTS:
            self._names[f"{table}.name"].add(row["name"])
        for column in ENUM_COLUMNS.get(table, ()):
            self._names[f"{table}.{column}"].add(row[column])
        discriminators = [row[column] for column in DISCRIMINATOR_COLUMNS.get(table, ())]
        for column in JSON_COLUMNS:
            if column in columns:
                group_name = " ".join([f"{table}.{column}", *discriminators])
                self._json_values[group_name].append(json.loads(row[column]))
