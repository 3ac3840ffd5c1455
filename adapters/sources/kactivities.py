"""The source `kactivities`: reads the SQLite database in which KDE's activity manager logs opened files."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from ebbtide.adapters.sources.reader import DesktopLogReader, Report, Unit
from ebbtide.adapters.sources.reference_resolver import parse_local_path

_DATABASE_FILE_SUFFIXES = ("", "-wal", "-journal")
_MAX_COPY_ATTEMPTS = 5
_LONG_SESSION_SECONDS = 3600  # closing a document that was open for longer counts as another use
# KDE can be configured to delete old events. A resource's score outlives them, so its times are the fallback.
_USAGE_QUERY = """
    SELECT targettedResource, start, end FROM ResourceEvent
    UNION ALL SELECT targettedResource, firstUpdate, lastUpdate FROM ResourceScoreCache
    WHERE targettedResource NOT IN (SELECT targettedResource FROM ResourceEvent WHERE targettedResource NOT NULL)
"""


class KActivitiesSource(DesktopLogReader):
    endings = ("/database",)

    def units(self, root: str) -> list[Unit]:
        return [unit._replace(fingerprint=_read_database_fingerprint(unit.path)) for unit in super().units(root)]

    def read(self, unit: Unit, report: Report) -> None:
        with _open_database_copy(unit) as connection:
            connection.text_factory = os.fsdecode
            for resource, start_time, end_time in connection.execute(_USAGE_QUERY):
                try:
                    if path := parse_local_path(resource):
                        report.use(path, float(start_time))
                        if end_time and end_time > start_time + _LONG_SESSION_SECONDS:
                            report.use(path, end_time)
                except TypeError, ValueError:
                    report.skip(f"an event of {resource!r}", "the resource or the time is missing or invalid")

    @classmethod
    def discover(cls) -> list[str]:
        from platformdirs import user_data_dir

        return [f"{user_data_dir()}/kactivitymanagerd/resources/database"]


def _read_database_fingerprint(path: str) -> tuple[float, ...]:
    """Return the size and mtime of the database and its journals. New events stay in the WAL file for a long time."""
    fingerprint: list[float] = []
    for suffix in _DATABASE_FILE_SUFFIXES:
        with suppress(FileNotFoundError):
            stat_result = os.stat(path + suffix)
            fingerprint += [stat_result.st_size, stat_result.st_mtime_ns]
    return tuple(fingerprint)


@contextmanager
def _open_database_copy(unit: Unit) -> Iterator[sqlite3.Connection]:
    """Connect to a temporary copy of the database.

    The original is never opened with SQLite, because in WAL mode even a reader takes locks and writes files beside it.

    Raises:
        OSError: If the database changes during every attempt to copy it.
    """
    for _ in range(_MAX_COPY_ATTEMPTS):
        with tempfile.TemporaryDirectory(prefix="ebbtide-") as temp_directory:
            copy_path = f"{temp_directory}/database"
            fingerprint_before_copy = _read_database_fingerprint(unit.path)
            for suffix in _DATABASE_FILE_SUFFIXES:
                with (
                    suppress(FileNotFoundError),
                    unit._replace(path=unit.path + suffix).open() as source_file,
                    open(copy_path + suffix, "wb") as target_file,
                ):
                    shutil.copyfileobj(source_file, target_file)
            if _read_database_fingerprint(unit.path) == fingerprint_before_copy:
                with closing(sqlite3.connect(copy_path)) as connection:
                    yield connection
                return
    raise OSError(f"the database changed during each of {_MAX_COPY_ATTEMPTS} attempts to copy it")
