"""Finds the stored album of a directory, and the stored choice of a photo, after renames and metadata edits.

Content alone never identifies an album, because another directory may hold copies of the same photos.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from ebbtide.adapters.photos.database import compute_digest
from ebbtide.engine.store.picks import AlbumLocation, PhotoChoice, StoredAlbum


class PhotoIdentity(NamedTuple):
    path: str
    digest: bytes  # of the file's content
    pixel_digest: bytes  # unaffected by edits of the metadata


def get_location(directory: str) -> AlbumLocation:
    """Return the current location of `directory`. Its inode is None if it cannot be accessed."""
    return AlbumLocation(compute_digest(os.fsencode(directory)), directory, _get_inode(directory))


def find_album(albums: Sequence[StoredAlbum], directory: str, photos: Sequence[PhotoIdentity]) -> StoredAlbum | None:
    """Return the album that was saved for `directory`, under its current name or an earlier one."""
    location = get_location(directory)
    candidates = []
    for album in albums:
        has_same_inode = location.inode is not None and album.location.inode == location.inode
        if album.location.directory_digest == location.directory_digest:
            if _count_shared_photos(album, photos) and (has_same_inode or not was_renamed(album)):
                candidates.append(album)
        # Inode numbers are reused, and repeat across file systems, so the photos must confirm a rename.
        elif has_same_inode and not is_at_recorded_path(album) and _shares_most_photos(album, photos):
            candidates.append(album)
    return max(candidates, key=lambda album: _count_shared_photos(album, photos), default=None)


def find_missing_album(albums: Sequence[StoredAlbum], photos: Sequence[PhotoIdentity]) -> StoredAlbum | None:
    """Return an album that shares most of `photos` and whose directory is missing, as after a move to another disk.

    The directory may merely be offline, and `photos` may be copies. The result may therefore be read, but must never
    be overwritten.
    """
    candidates = [album for album in albums if _shares_most_photos(album, photos) and not is_at_recorded_path(album)]
    return max(reversed(candidates), key=lambda album: _count_shared_photos(album, photos), default=None)


def is_at_recorded_path(album: StoredAlbum) -> bool:
    """Return whether the directory of `album` is still at the path where it was last seen."""
    location = album.location
    if location.directory is None or location.inode is None:
        return False
    return _get_inode(location.directory) == location.inode


def was_renamed(album: StoredAlbum) -> bool:
    """Return whether the directory of `album` now has another name in the same parent directory."""
    location = album.location
    if location.directory is None:
        return False
    with suppress(OSError), os.scandir(os.path.dirname(location.directory)) as entries:
        return any(
            entry.inode() == location.inode and entry.path != location.directory and entry.is_dir() for entry in entries
        )
    return False


def relocate_album(album: StoredAlbum, directory: str, photos: Sequence[PhotoIdentity]) -> StoredAlbum:
    """Return `album` at `directory`, with the path of each choice updated to that of its photo in `photos`.

    A choice that matches none of `photos` is unchanged.
    """
    album = replace(album, location=get_location(directory))
    # A subdirectory may hold copies, so of identical photos the one nearest to `directory` is matched first.
    photos_by_depth = sorted(photos, key=lambda photo: photo.path.count("/"))
    unmatched_photos = {photo.path: photo for photo in photos_by_depth}
    unmatched_indices = []
    for index, choice in enumerate(album.choices):
        path = album.get_path(choice) or ""
        if path in unmatched_photos and has_same_content(choice, unmatched_photos[path]):
            del unmatched_photos[path]
        elif path in unmatched_photos or not os.path.lexists(path):
            unmatched_indices.append(index)

    # The remaining choices belong to renamed files. Match them by content first, and then by pixels.
    choices = list(album.choices)
    key_functions: list[Callable[[PhotoChoice | PhotoIdentity], Hashable]] = [
        attrgetter("digest"),
        attrgetter("pixel_digest"),
    ]
    for get_key in key_functions:
        paths_by_key: defaultdict[Hashable, list[str]] = defaultdict(list)
        for photo in unmatched_photos.values():
            paths_by_key[get_key(photo)].append(photo.path)
        remaining_indices = []
        for index in unmatched_indices:
            if paths := paths_by_key.get(get_key(choices[index])):
                photo = unmatched_photos.pop(paths.pop(0))
                choices[index] = replace(choices[index], relative_path=os.path.relpath(photo.path, directory))
            else:
                remaining_indices.append(index)
        unmatched_indices = remaining_indices
    return replace(album, choices=tuple(choices))


def match_choices(album: StoredAlbum, photos: Sequence[PhotoIdentity]) -> dict[str, PhotoChoice]:
    """Return, by path, the choices of `album` that were made for the files in `photos`, and not for their copies."""
    if not _count_shared_photos(album, photos):
        return {}
    photos_by_path = {photo.path: photo for photo in photos}
    choices_by_path = {}
    for choice in album.choices:
        photo = photos_by_path.get(album.get_path(choice) or "")
        if photo and has_same_content(choice, photo):
            choices_by_path[photo.path] = choice
    return choices_by_path


def has_same_content(choice: PhotoChoice, photo: PhotoIdentity) -> bool:
    return choice.digest == photo.digest or choice.pixel_digest == photo.pixel_digest


def _count_shared_photos(album: StoredAlbum, photos: Sequence[PhotoIdentity]) -> int:
    return sum(1 for photo in photos if photo.digest in album.digests or photo.pixel_digest in album.digests)


def _shares_most_photos(album: StoredAlbum, photos: Sequence[PhotoIdentity]) -> bool:
    """Return whether `album` and `photos` have more than half of the smaller of the two in common."""
    return 2 * _count_shared_photos(album, photos) > min(len(album.choices), len(photos))


def _get_inode(directory: str) -> int | None:
    with suppress(OSError):
        return os.stat(directory).st_ino
    return None
