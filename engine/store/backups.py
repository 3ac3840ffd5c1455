"""Maintains one recent backup of each SQLite database, and restores a lost database from it."""

import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

BACKUP_DIRECTORY = "backups"  # next to the directory of the databases
BUSY_TIMEOUT_SECONDS = 600  # how long a connection waits for a lock on an SQLite file

_ROUTINE_INTERVAL_SECONDS = 24 * 3600
_LARGE_DATABASE_BYTES = 100_000_000
_LARGE_DATABASE_INTERVAL_SECONDS = 3600
_MIN_FREE_SPACE_FACTOR = 3  # a backup needs this multiple of the database size as free disk space
_CORRUPT_SUFFIX = ".corrupt-"


class DatabaseBackup:
    """The automatic backup of one database.

    An empty backup file means that there is no backup yet. Its mtime is the start of the first backup interval.
    """

    def __init__(self, database_path: Path) -> None:
        self._database_path = database_path
        self.path = database_path.parent.with_name(BACKUP_DIRECTORY) / database_path.name
        self._temp_path = self.path.with_suffix(".new")

    def get_backup_time(self) -> float | None:
        """Return when the backup was written, or None if there is no backup."""
        with suppress(FileNotFoundError):
            stat_result = self.path.stat()
            return stat_result.st_mtime if stat_result.st_size else None
        return None

    def update_if_due(self, has_user_changes: bool) -> None:
        """Write a new backup if the current one is a day old.

        If `has_user_changes` is true, write it immediately, or at most hourly for a large database.
        """
        if not self._database_path.exists():
            return
        if not self.path.exists():
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            self.path.touch(mode=0o600)
        interval_seconds = _ROUTINE_INTERVAL_SECONDS
        if has_user_changes:
            is_large = self.get_backup_time() and self._database_path.stat().st_size > _LARGE_DATABASE_BYTES
            interval_seconds = _LARGE_DATABASE_INTERVAL_SECONDS if is_large else 0
        age_seconds = abs(time.time() - self.path.stat().st_mtime)
        if age_seconds >= interval_seconds:
            self._write_backup()

    def _write_backup(self) -> None:
        """Replace the backup atomically, unless the database is corrupt or the disk is nearly full.

        Raises:
            OSError: The database could not be copied.
        """
        if shutil.disk_usage(self.path.parent).free < _MIN_FREE_SPACE_FACTOR * self._database_path.stat().st_size:
            return
        self._temp_path.unlink(missing_ok=True)
        self._temp_path.touch(mode=0o600)
        try:
            with (
                closing(sqlite3.connect(self._database_path, timeout=BUSY_TIMEOUT_SECONDS)) as source,
                closing(sqlite3.connect(self._temp_path)) as target,
            ):
                source.backup(target)
                is_intact = target.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
            if is_intact:
                os.utime(self._temp_path, (time.time(), time.time()))
                self._temp_path.replace(self.path)
        except sqlite3.Error as error:
            raise OSError(str(error)) from error
        finally:
            self._temp_path.unlink(missing_ok=True)

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)
        self._temp_path.unlink(missing_ok=True)

    def restore_if_missing(self) -> bool:
        """Restore the backup if the database file is missing or empty, and return whether that happened."""
        if self.get_backup_time() is None or self._has_database_content():
            return False
        from filelock import FileLock

        with FileLock(self.path.with_suffix(".lock"), mode=0o600):
            if self._has_database_content():  # another process restored it while this one waited for the lock
                return False
            temp_path = self._database_path.with_suffix(".restored")
            shutil.copy(self.path, temp_path)
            with temp_path.open("rb") as file:
                os.fsync(file.fileno())
            self._delete_sidecar_files()
            temp_path.replace(self._database_path)
        return True

    def quarantine_database(self) -> Path:
        """Rename the corrupt database, delete its rollback journal and search index, and return its new path."""
        timestamp = time.strftime("%Y%m%d-%H%M%S")
        quarantine_path = Path(f"{self._database_path}{_CORRUPT_SUFFIX}{timestamp}-{os.getpid()}")
        self._database_path.rename(quarantine_path)
        self._delete_sidecar_files()
        return quarantine_path

    def list_corrupt_copies(self) -> list[Path]:
        """Return the files that `quarantine_database` has created, oldest first."""
        return sorted(self._database_path.parent.glob(f"{self._database_path.name}{_CORRUPT_SUFFIX}*"))

    def _has_database_content(self) -> bool:
        return self._database_path.exists() and self._database_path.stat().st_size > 0

    def _delete_sidecar_files(self) -> None:
        """Delete the rollback journal and the search index, which would not match a replacement database."""
        for suffix in (".db-journal", ".search"):
            self._database_path.with_suffix(suffix).unlink(missing_ok=True)


def copy_sqlite_file(source_path: Path, target_path: Path) -> None:
    """Write a consistent copy of the SQLite database at `source_path`, which may be in use, to `target_path`."""
    with (
        closing(sqlite3.connect(source_path, timeout=BUSY_TIMEOUT_SECONDS)) as source,
        closing(sqlite3.connect(target_path)) as target,
    ):
        source.backup(target)
