"""Caches the results of photo analysis in one SQLite file that all spaces share.

The file contains no file names, images or user data.
"""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

from ebbtide.engine.atomic_write import write_file_atomically
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.store.picks import compute_pixel_digest, decode_embedding

# The names of the files, tables and columns are part of the storage format.
_DATABASE_FILE_NAME = "photos.db"
_SIGNAL_FILE_NAME = "photos.news"
FEATURES_TABLE = "features"  # the encoded PhotoFeatures of each content digest
_FILES_TABLE = "files"  # the content digest of each stat fingerprint
_SCORES_TABLE = "verdicts"  # the PhotoScore of each file key
_DERIVED_TABLE = "derived"  # trained classifiers, and markers of albums whose scores are up to date

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS {FEATURES_TABLE} (digest BLOB PRIMARY KEY, version INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS {_FILES_TABLE} (stamp BLOB PRIMARY KEY, digest BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS {_SCORES_TABLE} (
    key BLOB PRIMARY KEY, digest BLOB, importance REAL, picked INTEGER, faces INTEGER, concepts TEXT NOT NULL,
    taken REAL, rating REAL, album INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS {_DERIVED_TABLE} (key BLOB PRIMARY KEY, data BLOB NOT NULL);
"""

_MAX_KEYS_PER_QUERY = 500
_LOCK_TIMEOUT_SECONDS = 600
_DIGEST_BYTES = 16


class PhotoScore(NamedTuple):
    """The analysis results that the enricher copies into a space, in the column order of the scores table."""

    file_key: bytes
    digest: bytes | None
    importance: float | None = None  # None for an unreadable file
    is_picked: bool | None = None
    face_count: int | None = None
    concepts: str = ""  # comma-separated
    capture_time: float | None = None  # as embedded in the file, ignoring sidecars
    rating: float | None = None  # as embedded in the file, ignoring sidecars
    max_album_size: int = 0  # the highest number of photos that the file's directory has contained


def compute_file_key(path: str, size_bytes: float, mtime: float) -> bytes:
    """Return the key of a file's score, from values that a space has without reading the file."""
    return compute_digest(os.fsencode(f"{path}\0{size_bytes:.0f}\0{mtime!r}"))


def compute_digest(content: bytes) -> bytes:
    """Return the truncated SHA-256 digest of `content`."""
    return hashlib.sha256(content).digest()[:_DIGEST_BYTES]


def get_signal_path(state_directory: Path) -> Path:
    """Return the path of the small file whose content changes whenever there may be new scores."""
    return state_directory / _SIGNAL_FILE_NAME


@contextmanager
def open_photo_database(state_directory: Path) -> Iterator[PhotoDatabase]:
    """Open the photo database in `state_directory`, creating it with owner-only permissions if necessary.

    Raises:
        OperationRejectedError: SQLite reports an error, either on opening or inside the `with` block.
    """
    state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    database_path = state_directory / _DATABASE_FILE_NAME
    if not database_path.exists():
        database_path.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(database_path, timeout=_LOCK_TIMEOUT_SECONDS)) as connection:
            connection.executescript(f"PRAGMA secure_delete = ON; {_SCHEMA}")
            yield PhotoDatabase(connection, get_signal_path(state_directory))
    except sqlite3.DatabaseError as error:
        raise OperationRejectedError(f"{database_path}: {error}") from None


class PhotoDatabase:
    """An open photo database. Use `open_photo_database` to create one."""

    def __init__(self, connection: sqlite3.Connection, signal_path: Path) -> None:
        self._connection = connection
        self._signal_path = signal_path
        self._last_signal_time = time.monotonic()

    def select_rows(
        self, table: str, key_column: str, keys: Sequence[bytes | int], result_columns: str = "*"
    ) -> Iterator[tuple[Any, ...]]:
        """Yield `result_columns` of the rows in `table` whose `key_column` has one of the values in `keys`."""
        for key_batch in batched(keys, _MAX_KEYS_PER_QUERY, strict=False):
            placeholders = _format_placeholders(len(key_batch))
            query = f"SELECT {result_columns} FROM {table} WHERE {key_column} IN ({placeholders})"
            yield from self._connection.execute(query, key_batch).fetchall()

    def upsert_rows(
        self,
        *,
        features: Sequence[tuple[bytes, int, bytes]] = (),
        files: Sequence[tuple[bytes, bytes]] = (),
        scores: Sequence[PhotoScore] = (),
        derived: Sequence[tuple[bytes, bytes]] = (),
    ) -> None:
        """Insert the rows in one transaction, replacing existing rows that have the same key.

        Args:
            features: Rows of content digest, feature version and encoded features.
            files: Rows of stat fingerprint and content digest.
            scores: Rows of the scores table.
            derived: Rows of key and data, for `load_derived_data`.
        """
        with self._connection:
            self._insert_or_replace(FEATURES_TABLE, features)
            self._insert_or_replace(_FILES_TABLE, files)
            self._insert_or_replace(_SCORES_TABLE, scores)
            self._insert_or_replace(_DERIVED_TABLE, derived)

    def touch_signal_file(self, min_interval_seconds: float = 0) -> None:
        """Signal that there may be new scores, unless the last signal is less than `min_interval_seconds` old.

        Each signal makes every space look up all of its photos again. Opening the database starts the first interval.
        """
        if time.monotonic() - self._last_signal_time >= min_interval_seconds:
            write_file_atomically(self._signal_path, str(time.time_ns()).encode())
            self._last_signal_time = time.monotonic()

    def load_content_digests(self, fingerprints: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return, by stat fingerprint, the content digests that are recorded for `fingerprints`."""
        return dict(self.select_rows(_FILES_TABLE, "stamp", fingerprints))

    def load_scores(self, file_keys: Sequence[bytes]) -> dict[bytes, PhotoScore]:
        """Return, by file key, the scores that are recorded for `file_keys`."""
        scores = (PhotoScore(*row) for row in self.select_rows(_SCORES_TABLE, "key", file_keys))
        return {score.file_key: score for score in scores}

    def load_derived_data(self, key: bytes) -> bytes | None:
        """Return the serialised classifier or the album marker that is stored under `key`, if there is one."""
        rows = self.select_rows(_DERIVED_TABLE, "key", [key], result_columns="data")
        return next((bytes(data) for (data,) in rows), None)

    def get_pixel_digests(self, digests: Sequence[bytes]) -> set[bytes]:
        """Return the pixel digests of the analysed photos whose content digests are in `digests`."""
        rows = self.select_rows(FEATURES_TABLE, "digest", digests, result_columns="data")
        return {compute_pixel_digest(decode_embedding(features)) for (features,) in rows}

    def clear_derived_data(self) -> None:
        """Delete all trained classifiers and album markers."""
        with self._connection:
            self._connection.execute(f"DELETE FROM {_DERIVED_TABLE}")

    def delete_photos(self, digests: Iterable[bytes]) -> None:
        """Delete every row of the photos with the content digests `digests`, and all derived data."""
        with self._connection:
            parameter_rows = [(digest,) for digest in digests]
            for table in (FEATURES_TABLE, _FILES_TABLE, _SCORES_TABLE):
                self._connection.executemany(f"DELETE FROM {table} WHERE digest = ?", parameter_rows)
            # A classifier's support vectors are the features of photos, so they must be erased too.
            self._connection.execute(f"DELETE FROM {_DERIVED_TABLE}")

    def _insert_or_replace(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            placeholders = _format_placeholders(len(rows[0]))
            self._connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({placeholders})", rows)


def _format_placeholders(parameter_count: int) -> str:
    return ", ".join("?" * parameter_count)
