"""Lists the albums of a space, which are its directories that contain photos."""

import os
from typing import NamedTuple

import numpy as np

from ebbtide.engine.errors import BadInput
from ebbtide.engine.service.daemon.space_cache import SpaceCache
from ebbtide.engine.service.views.list_items import paginate_by_score
from ebbtide.engine.service.views.pending_steps import compute_directory_keys
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.facts import Facts


class AlbumListItem(NamedTuple):
    cover_row: int  # the row of any of an album's photos identifies the album
    directory: str
    photo_count: int


def list_albums(space_cache: SpaceCache, page_slice: slice) -> tuple[list[AlbumListItem], int]:
    """Return one page of albums, ordered by their latest photo with the newest first, and the number of albums."""
    with space_cache.refresh_and_lock() as view:
        facts = view.assessment.facts
        photo_rows = _find_photo_rows(facts)
        directory_keys = compute_directory_keys(view)[photo_rows]

        # These three arrays are indexed by directory key.
        photo_counts = np.bincount(directory_keys)
        cover_rows = np.zeros(len(photo_counts), int)
        cover_rows[directory_keys] = photo_rows
        latest_times = np.zeros(len(photo_counts))
        np.fmax.at(latest_times, directory_keys, facts.get_numeric_column("created")[photo_rows])

        album_keys = np.flatnonzero(photo_counts)
        albums = [
            AlbumListItem(
                cover_row=int(cover_rows[key]),
                directory=os.path.dirname(facts.ids[cover_rows[key]]),
                photo_count=int(photo_counts[key]),
            )
            for key in paginate_by_score(album_keys, latest_times, page_slice).tolist()
        ]
        return albums, len(album_keys)


def get_album_photo_rows(space_cache: SpaceCache, cover_row: int) -> dict[str, int]:
    """Return the row, by path, of each photo in the same directory as `cover_row`.

    Raises:
        BadInput: `cover_row` is not a present photo.
    """
    with space_cache.refresh_and_lock() as view:
        facts = view.assessment.facts
        photo_rows = _find_photo_rows(facts)
        if cover_row not in photo_rows:
            raise BadInput("this album no longer exists")
        directory_keys = compute_directory_keys(view)
        candidate_rows = photo_rows[directory_keys[photo_rows] == directory_keys[cover_row]]
        ids = facts.ids
        directory = os.path.dirname(ids[cover_row])
        return {ids[row]: row for row in candidate_rows.tolist() if os.path.dirname(ids[row]) == directory}


def _find_photo_rows(facts: Facts) -> RowIndices:
    is_image = facts.get_text_column("kind").isin("image")
    return np.flatnonzero(is_image & facts.present_document_mask & facts.standalone_file_mask)
