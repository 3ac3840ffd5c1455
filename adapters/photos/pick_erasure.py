"""Erases the picks of purged photos from the store, and their features from the photo database.

This module works without the `photos` extra.
"""

import os
from collections.abc import Set
from dataclasses import replace
from pathlib import PurePath

from ebbtide.adapters.photos import database
from ebbtide.adapters.photos.pick_repository import PickRepository
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.store.picks import PhotoChoice, StoredAlbum


def erase_photos(app_context: AppContext, purged_paths: Set[str], purged_digests: Set[bytes]) -> None:
    """Erase the picks and cached data of the purged files and directories at `purged_paths`.

    `purged_digests` are the content digests of the analysed photos among them.
    A copy that stays on disk keeps its own pick. The call is safe to repeat after a crash.
    """
    repository = PickRepository(app_context)
    if not repository.albums and not purged_digests:
        return
    with database.open_photo_database(app_context.state_directory.path) as photo_database:
        content_digests = purged_digests | photo_database.get_pixel_digests(list(purged_digests))

        def is_purged(album: StoredAlbum, choice: PhotoChoice) -> bool:
            path = album.get_path(choice)
            if path and os.path.lexists(path):
                return False
            if choice.digest in content_digests or choice.pixel_digest in content_digests:
                return True
            if path is None:
                return False
            return path in purged_paths or any(str(parent) in purged_paths for parent in PurePath(path).parents)

        erased_digests = set(purged_digests)
        with repository.edit_albums():
            for index, album in enumerate(repository.albums):
                purged_choices = {choice for choice in album.choices if is_purged(album, choice)}
                erased_digests.update(choice.digest for choice in purged_choices)
                remaining_choices = tuple(choice for choice in album.choices if choice not in purged_choices)
                repository.albums[index] = replace(album, choices=remaining_choices)
            # This precedes the commit, because only the choices record the digests of earlier versions of a file.
            if erased_digests:
                photo_database.delete_photos(erased_digests)
    if erased_digests:
        app_context.get_shared_database().compact_storage()
