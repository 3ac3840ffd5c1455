"""Moves picks out of the photo cache, where formats before 0005 stored them."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.store import picks
from ebbtide.engine.store.backups import BUSY_TIMEOUT_SECONDS
from ebbtide.engine.store.database import Database
from ebbtide.engine.store.picks import AlbumLocation, PhotoChoice, StoredAlbum

_PICKS_QUERY = """
SELECT user, album, digest, taken, picked, data FROM picks LEFT JOIN features USING (digest)
ORDER BY user, album, position
"""


def import_legacy_picks(state_directory: Path, shared_database: Database) -> None:
    """Move the table `picks` of the photo cache in `state_directory`, if it has one, into `shared_database`.

    The table is dropped only after the store has committed, and a repeat after a crash adds no album twice.
    """
    cache_path = state_directory / "photos.db"
    if not cache_path.exists():
        return
    try:
        with closing(sqlite3.connect(cache_path, timeout=BUSY_TIMEOUT_SECONDS)) as cache, cache:
            if not _has_picks_table(cache):
                return
            cache.execute("PRAGMA secure_delete = ON")
            cache.execute("BEGIN IMMEDIATE")
            if _has_picks_table(cache):  # another process may have imported it while this one waited for the lock
                _add_missing_albums(shared_database, _read_albums(cache))
                cache.execute("DROP TABLE picks")
    except sqlite3.DatabaseError as error:
        raise OperationRejectedError(f"{cache_path}: {error}") from None


def _has_picks_table(cache: sqlite3.Connection) -> bool:
    return cache.execute("SELECT 1 FROM sqlite_master WHERE name = 'picks'").fetchone() is not None


def _read_albums(cache: sqlite3.Connection) -> list[StoredAlbum]:
    choices_by_album = defaultdict[tuple[str, bytes], list[PhotoChoice]](list)
    for user, directory_digest, digest, capture_time, is_picked, features in cache.execute(_PICKS_QUERY):
        pixel_digest = picks.compute_pixel_digest(picks.decode_embedding(features)) if features else digest
        choice = PhotoChoice(
            relative_path=None,
            digest=digest,
            pixel_digest=pixel_digest,
            capture_time=capture_time,
            is_picked=bool(is_picked),
            features=features or b"",
        )
        choices_by_album[user, directory_digest].append(choice)
    return [
        StoredAlbum(user, AlbumLocation(directory_digest), tuple(choices))
        for (user, directory_digest), choices in choices_by_album.items()
    ]


def _add_missing_albums(shared_database: Database, albums: list[StoredAlbum]) -> None:
    with shared_database.unlocked_transaction() as connection:
        existing_albums = {replace(album, key=None) for album in picks.load_albums(connection)}
        for album in albums:
            if album not in existing_albums:
                picks.save_album(connection, album)
