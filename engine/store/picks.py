"""Stores which photos each user has picked from each album, in the shared database."""

import hashlib
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import msgspec
from sqlalchemy import Connection, select

from ebbtide.engine.store import sql, tables

_EMBEDDING_INDEX = 6  # in the MessagePack array of a photo's features
_PIXEL_DIGEST_BYTES = 16


@dataclass(frozen=True)
class PhotoChoice:
    """A user's decision on one photo: picked or not."""

    relative_path: str | None  # to the album's directory; None until an imported photo is seen on disk
    digest: bytes  # of the file's content
    pixel_digest: bytes  # unaffected by edits of the metadata
    capture_time: float | None
    is_picked: bool
    features: bytes  # as the photo cache encodes them, so that learning needs neither the cache nor the file


@dataclass(frozen=True)
class AlbumLocation:
    """Where an album was last seen. An imported album has only `directory_digest` until it is seen on disk."""

    directory_digest: bytes
    directory: str | None = None
    inode: int | None = None


@dataclass(frozen=True)
class StoredAlbum:
    user: str
    location: AlbumLocation
    choices: tuple[PhotoChoice, ...]
    key: int | None = None  # None until it is saved

    @cached_property
    def digests(self) -> frozenset[bytes]:
        """The content digests and the pixel digests of all photos."""
        return frozenset(digest for choice in self.choices for digest in (choice.digest, choice.pixel_digest))

    def get_path(self, choice: PhotoChoice) -> str | None:
        """Return the absolute path at which the photo of `choice` was last seen, if that is known."""
        if self.location.directory is None or choice.relative_path is None:
            return None
        return os.path.join(self.location.directory, choice.relative_path)


def compute_pixel_digest(embedding: bytes) -> bytes:
    """Hash the image model's `embedding`, which depends only on a photo's pixels."""
    return hashlib.sha256(embedding).digest()[:_PIXEL_DIGEST_BYTES]


def decode_embedding(features: bytes) -> bytes:
    """Return the embedding in `features`, without importing the optional dependencies of the photo adapter."""
    return bytes(msgspec.msgpack.decode(features)[_EMBEDDING_INDEX])


def load_albums(connection: Connection) -> list[StoredAlbum]:
    """Return the albums of all users, in the order in which they were first saved."""
    choices_by_album = defaultdict[int, list[PhotoChoice]](list)
    for row in connection.execute(select(tables.picks).order_by(tables.picks.c.album, tables.picks.c.position)):
        choice = PhotoChoice(
            relative_path=_decode_path(row.relative_path),
            digest=row.digest,
            pixel_digest=row.pixel_digest,
            capture_time=row.taken,
            is_picked=row.is_picked,
            features=row.features,
        )
        choices_by_album[row.album].append(choice)
    albums = []
    for row in connection.execute(select(tables.albums).order_by(tables.albums.c.key)):
        inode = None if row.inode is None else int(row.inode)
        location = AlbumLocation(row.directory_digest, _decode_path(row.directory), inode)
        albums.append(StoredAlbum(row.user_name, location, tuple(choices_by_album[row.key]), row.key))
    return albums


def save_album(connection: Connection, album: StoredAlbum) -> None:
    """Insert `album`, or replace the one with its key. An album without choices is deleted."""
    delete_album(connection, album)
    if not album.choices:
        return
    key = album.key or sql.fetch_scalar(connection, "SELECT coalesce(max(key), 0) + 1 FROM albums")
    location = album.location
    album_row = {
        "key": key,
        "user_name": album.user,
        "directory_digest": location.directory_digest,
        "directory": _encode_path(location.directory),
        "inode": None if location.inode is None else str(location.inode),
    }
    sql.upsert_row(connection, tables.albums, album_row)
    pick_rows = (
        (
            key,
            position,
            _encode_path(choice.relative_path),
            choice.digest,
            choice.pixel_digest,
            choice.capture_time,
            choice.is_picked,
            choice.features,
        )
        for position, choice in enumerate(album.choices)
    )
    sql.insert_rows(connection, tables.picks, tables.picks.c.keys(), pick_rows)


def delete_album(connection: Connection, album: StoredAlbum) -> None:
    if album.key is not None:
        sql.execute_statement(connection, "DELETE FROM picks WHERE album = ?", album.key)
        sql.execute_statement(connection, "DELETE FROM albums WHERE key = ?", album.key)


def _encode_path(path: str | None) -> bytes | None:
    return None if path is None else os.fsencode(path)


def _decode_path(path: bytes | None) -> str | None:
    return None if path is None else os.fsdecode(path)
