"""Reads and changes the photo picks in the store. This module works without the `photos` extra."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from ebbtide.adapters.photos import album_matching
from ebbtide.adapters.photos.album_matching import PhotoIdentity
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import VersionConflictError
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.store import picks
from ebbtide.engine.store.database import SHARED_DATABASE_NAME
from ebbtide.engine.store.legacy_picks import import_legacy_picks
from ebbtide.engine.store.picks import PhotoChoice, StoredAlbum


class PickRepository:
    """The stored picks. Creating a repository migrates any picks of an earlier format into the store.

    Attributes:
        albums: The albums of all users, as of this object's creation or its last write.
    """

    def __init__(self, app_context: AppContext) -> None:
        self._app_context = app_context
        import_legacy_picks(app_context.state_directory.path, app_context.get_shared_database())
        with app_context.get_shared_database().read_transaction() as connection:
            self.albums = picks.load_albums(connection)

    def get_albums(self, user: str) -> list[StoredAlbum]:
        return [album for album in self.albums if album.user == user]

    def get_choices(self, user: str, directory: str, photos: Sequence[PhotoIdentity]) -> dict[str, bool]:
        """Return, by path, whether `user` has picked each of `photos` in `directory`. Undecided photos are omitted."""
        user_albums = self.get_albums(user)
        choices: dict[str, PhotoChoice] = {}
        for album in user_albums:  # the album of a parent directory or a subdirectory may contain the same files
            matching_choices = album_matching.match_choices(album, photos)
            if matching_choices and album_matching.is_at_recorded_path(album):
                choices |= matching_choices
        directory_album = album_matching.find_album(user_albums, directory, photos)
        if not directory_album and not choices:
            directory_album = album_matching.find_missing_album(user_albums, photos)
        if directory_album:
            relocated_album = album_matching.relocate_album(directory_album, directory, photos)
            choices |= album_matching.match_choices(relocated_album, photos)
        return {path: choice.is_picked for path, choice in choices.items()}

    def track_renames(self, user: str, directory: str, photos: Sequence[PhotoIdentity]) -> None:
        """Record the current names of `directory` and `photos`, if `user` has an album for it under other names."""
        album = album_matching.find_album(self.get_albums(user), directory, photos)
        if album and album != album_matching.relocate_album(album, directory, photos):
            with self.edit_albums():
                self._relocate_album(user, directory, photos)

    def save_choices(
        self, user: str, directory: str, choices: Mapping[str, PhotoChoice], expected_picks: Collection[str] | None
    ) -> None:
        """Replace what `user` has decided for the files at the paths in `choices`. Other files keep their choices.

        Raises:
            VersionConflictError: `expected_picks` is not None, and the saved picks are neither those nor the new ones.
        """
        photos = [PhotoIdentity(path, choice.digest, choice.pixel_digest) for path, choice in choices.items()]
        with self.edit_albums():
            if expected_picks is not None:
                saved_choices = self.get_choices(user, directory, photos)
                saved_picks = {path for path, is_picked in saved_choices.items() if is_picked}
                new_picks = {path for path, choice in choices.items() if choice.is_picked}
                expected_present_picks = choices.keys() & expected_picks
                if saved_picks not in (new_picks, expected_present_picks):
                    raise VersionConflictError("the picks of this album")
            self._relocate_subdirectories(user, directory, photos)
            index = self._relocate_album(user, directory, photos)
            self._remove_choices(user, photos)
            if index is None:
                self.albums.append(StoredAlbum(user, album_matching.get_location(directory), tuple(choices.values())))
            else:
                album = self.albums[index]
                self.albums[index] = replace(album, choices=(*choices.values(), *album.choices))

    def delete_choices(self, user: str, directory: str | None, photos: Sequence[PhotoIdentity]) -> int:
        """Delete what `user` has decided in `directory`, or everywhere if it is None. Return the number of picks."""
        with self.edit_albums():
            count_before = self.count_picks(user)
            if directory:
                self._relocate_subdirectories(user, directory, photos)
                self._relocate_album(user, directory, photos)
                self._remove_choices(user, photos)
            self.albums = [
                album
                for album in self.albums
                if album.user != user or (directory and not _is_album_within(album, directory))
            ]
            return count_before - self.count_picks(user)

    def count_picks(self, user: str) -> int:
        return sum(1 for album in self.get_albums(user) for choice in album.choices if choice.is_picked)

    @contextmanager
    def edit_albums(self) -> Iterator[None]:
        """Reload `albums` under the shared database's lock, and save the block's changes in one transaction.

        Raises:
            OperationRejectedError: The store has been moved since the configuration was loaded.
        """
        app_context = self._app_context
        database = app_context.open_store().open_database(SHARED_DATABASE_NAME)
        with database.acquire_run_lock(partial(app_context.handle_lock_wait, SHARED_DATABASE_NAME)):
            current_store_url = app_context.copy_with_reloaded_config().config_file.store_url
            if current_store_url != app_context.config_file.store_url:
                raise OperationRejectedError("the store was moved concurrently, so no picks were changed; try again")
            with database.write_transaction() as connection:
                self.albums = picks.load_albums(connection)
                original_albums = {album.key: album for album in self.albums}
                yield
                for album in self.albums:
                    if original_albums.pop(album.key, None) != album:
                        picks.save_album(connection, album)
                for album in original_albums.values():
                    picks.delete_album(connection, album)
                self.albums = picks.load_albums(connection)

    def _relocate_album(self, user: str, directory: str, photos: Sequence[PhotoIdentity]) -> int | None:
        """Update the paths of the album for `directory`, and return its index in `albums`, or None without one."""
        album = album_matching.find_album(self.get_albums(user), directory, photos)
        if album is None:
            return None
        index = self.albums.index(album)
        self.albums[index] = album_matching.relocate_album(album, directory, photos)
        return index

    def _relocate_subdirectories(self, user: str, directory: str, photos: Sequence[PhotoIdentity]) -> None:
        """Update the paths of the albums for the subdirectories of `directory` that contain any of `photos`."""
        photos_by_directory: defaultdict[str, list[PhotoIdentity]] = defaultdict(list)
        for photo in photos:
            subdirectory = os.path.dirname(photo.path)
            while subdirectory != directory and is_within_directory(subdirectory, directory):
                photos_by_directory[subdirectory].append(photo)
                subdirectory = os.path.dirname(subdirectory)
        for subdirectory, subdirectory_photos in photos_by_directory.items():
            self._relocate_album(user, subdirectory, subdirectory_photos)

    def _remove_choices(self, user: str, photos: Sequence[PhotoIdentity]) -> None:
        """Remove the choices for the files in `photos`, but not for their copies, from every album of `user`."""
        for index, album in enumerate(self.albums):
            if album.user == user and album_matching.is_at_recorded_path(album):
                obsolete_choices = set(album_matching.match_choices(album, photos).values())
                remaining_choices = tuple(choice for choice in album.choices if choice not in obsolete_choices)
                self.albums[index] = replace(album, choices=remaining_choices)


def _is_album_within(album: StoredAlbum, directory: str) -> bool:
    """Return whether `album` was last seen in or below `directory`.

    A renamed album still counts under its old path, unless another directory now has that path.
    """
    album_directory = album.location.directory
    if album_directory is None:
        return album.location.directory_digest == album_matching.get_location(directory).directory_digest
    if os.path.isdir(album_directory) and album_matching.was_renamed(album):
        return False
    return is_within_directory(album_directory, directory)
