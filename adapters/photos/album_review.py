"""Loads an album for review in the web interface, and saves the user's picks."""

import os
from collections.abc import Collection
from typing import NamedTuple

from ebbtide.adapters.photos import discovery, selection_methods
from ebbtide.adapters.photos.service import open_photo_service
from ebbtide.engine.errors import BadInput
from ebbtide.engine.service.runtime.app_context import AppContext

_SUGGESTED_PICK_FRACTION = 0.2


class AlbumReviewPhoto(NamedTuple):
    path: str
    duplicate_set_id: int
    importance: float
    is_picked: bool


class AlbumReview(NamedTuple):
    photos: list[AlbumReviewPhoto]  # sorted by capture time
    saved_picks: frozenset[str]  # to be passed to `save_picks` as `expected_picks`


def load_album_review(app_context: AppContext, paths: list[str]) -> AlbumReview:
    """Analyse the photos among `paths`, which are the files of one directory, and store their scores.

    The saved picks are marked as picked. If there are none, the model's selection is marked instead.

    Raises:
        BadInput: `paths` contains no readable photo.
    """
    photos = discovery.group_photo_files(paths)
    if not photos:
        raise BadInput("this directory contains no photos")
    directory = os.path.dirname(paths[0])
    with open_photo_service(app_context) as service:
        user = service.get_user_for_path(directory)
        analysed_photos = service.analyse_photos(photos)
        service.update_photo_scores(analysed_photos)
        analysed_album = service.build_album(analysed_photos, user, directory)
        album = analysed_album.album
        preference_model = service.get_preference_model(user, album)
        suggestion_count = discovery.fraction_to_count(album.photo_count, _SUGGESTED_PICK_FRACTION)
        importance, (suggested_mask,) = selection_methods.select_photos(
            album, preference_model, selection_methods.DEFAULT_METHOD_NAME, suggestion_count
        )
        choices = service.get_choices(user, directory, analysed_album.analysed_photos)

    saved_picks = frozenset(path for path, is_picked in choices.items() if is_picked)
    photo_paths = analysed_album.paths
    picked_flags = [path in saved_picks for path in photo_paths] if saved_picks else suggested_mask.tolist()
    review_rows = zip(photo_paths, album.duplicate_set_ids.tolist(), importance.tolist(), picked_flags, strict=True)
    return AlbumReview([AlbumReviewPhoto(*row) for row in review_rows], saved_picks)


def save_picks(
    app_context: AppContext, paths: list[str], picked_paths: Collection[str], expected_picks: Collection[str]
) -> str:
    """Save `picked_paths` as the picks of the album that consists of `paths`, and return a message for the user.

    The caller must have the role `reviewer`.

    Raises:
        VersionConflictError: The saved picks are no longer `expected_picks`.
    """
    app_context.access_control.require_role("reviewer")
    directory = os.path.dirname(paths[0])
    with open_photo_service(app_context) as service:
        user = service.get_user_for_path(directory)
        photos = discovery.group_photo_files(paths)
        picked_mask = service.learn_picks(photos, directory, picked_paths, user, expected_picks)
        return service.format_training_summary(picked_mask, user)
