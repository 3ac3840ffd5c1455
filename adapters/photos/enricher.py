"""Implements the `Enricher` protocol for photos: copies analysis results and sidecar metadata into a space.

This module decodes no images, and works without the `photos` extra.
"""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ebbtide.adapters.advice import format_space_option
from ebbtide.adapters.photos import database, discovery
from ebbtide.adapters.photos.database import PhotoScore
from ebbtide.adapters.photos.discovery import Photo
from ebbtide.adapters.photos.metadata import PhotoMetadata, load_merged_metadata, read_embedded_rating
from ebbtide.adapters.sources.folder.sidecars import IMAGE_EXTENSIONS, MATCHER_VERSION, RAW_EXTENSIONS
from ebbtide.engine.errors import format_missing_extra
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, Mask, RowIndices, mask_differences
from ebbtide.engine.space.extensions import extract_extensions
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.space import Space

# Attributes of the `Enricher` protocol.
analysis_command = (sys.executable, "-m", "ebbtide.adapters.cli", "photos", "analyse")
supplied_fields = ("photo_importance", "rating", "favourite")

MISSING_EXTRA_MESSAGE = format_missing_extra("photos")
_EXTRA_MODULE_NAMES = (
    "cv2",
    "onnx",
    "onnxruntime",
    "safetensors",
    "tokenizers",
    "huggingface_hub",
    "sklearn",
)

# These keys of `Space.plugin_state` and this value of the field PHOTO_KEY are stored.
_SIGNAL_STATE_KEY = "photos"
_MATCHER_VERSION_STATE_KEY = "sidecars"
_UNREADABLE_PHOTO_KEY = "-"

_MAX_PREFILTER_DIRECTORIES = 4


class _PhotoValues(NamedTuple):
    """The values of one photo for `_TEXT_FIELDS` followed by `_NUMERIC_FIELDS`. The defaults mean "unset"."""

    photo_key: str = ""  # the hexadecimal content digest, or _UNREADABLE_PHOTO_KEY
    concepts: tuple[str, ...] | str = ""
    importance: float | None = None
    is_picked: float | None = None
    face_count: float | None = None
    capture_time: float | None = None
    rating: float | None = None
    is_favourite: float | None = None


_TEXT_FIELDS = (internal_fields.PHOTO_KEY, "concepts")
_NUMERIC_FIELDS = (
    "photo_importance",
    "photo_pick",
    "faces",
    internal_fields.PHOTO_CAPTURE_TIME,
    internal_fields.PHOTO_RATING,
    internal_fields.PHOTO_IS_FAVOURITE,
)
_UNANALYSED_VALUES = _PhotoValues()


def is_installed() -> bool:
    """Return whether the `photos` extra is installed, without importing it."""
    return all(find_spec(module_name) for module_name in _EXTRA_MODULE_NAMES)


def get_change_marker_path(app_context: AppContext) -> Path:
    """Return the path of the file that changes whenever there may be new analysis results."""
    return database.get_signal_path(app_context.state_directory.path)


def enrich_space(app_context: AppContext, space: Space) -> None:
    """Update the photo fields of `space` from the photo database and from sidecars.

    Only directories with a changed file are looked up, except after an analysis or a change of `MATCHER_VERSION`.
    """
    previous_signal = space.plugin_state.get(_SIGNAL_STATE_KEY)
    signal_path = get_change_marker_path(app_context)
    signal = signal_path.read_text() if signal_path.exists() else previous_signal
    is_space_outdated = (
        signal != previous_signal or space.plugin_state.get(_MATCHER_VERSION_STATE_KEY) != MATCHER_VERSION
    )
    space.plugin_state[_MATCHER_VERSION_STATE_KEY] = MATCHER_VERSION

    mtimes = space.get_numeric_column(internal_fields.MTIME)
    file_mask = _mask_unset(space, internal_fields.STATE) & _mask_unset(space, internal_fields.BYTE_RANGE)
    file_mask &= ~np.isnan(mtimes)
    changed_mask = mask_differences(space.get_numeric_column(internal_fields.PHOTO_LOOKUP_MTIME), mtimes) & file_mask
    outdated_rows = np.flatnonzero(file_mask if is_space_outdated else changed_mask)

    # Before the first analysis only sidecars provide values, unless the space has ratings that an edit may invalidate.
    has_embedded_values = bool(signal) or internal_fields.PHOTO_RATING in space.fields
    is_relevant_path = discovery.is_photo_component if has_embedded_values else discovery.is_sidecar
    directories = {path.rpartition("/")[0] for path in space.ids.decode(outdated_rows) if is_relevant_path(path)}
    if directories:
        paths = _list_directory_files(space, directories, file_mask)
        photos = discovery.group_photo_files(paths)
        _update_photo_fields(app_context, space, photos, changed_mask)
        _update_video_fields(space, discovery.find_videos(paths, photos))

    if len(outdated_rows):
        space.set_field(internal_fields.PHOTO_LOOKUP_MTIME, outdated_rows, mtimes[outdated_rows])
    if signal:
        space.plugin_state[_SIGNAL_STATE_KEY] = signal


def inspect_move_candidates(facts: Facts, rows: RowIndices) -> bool:
    """Read the embedded ratings of the unrated images among `rows`, and store them in the space.

    This protects a rated photo that is about to move but has never been analysed. A file without a rating is not
    read again until it changes.

    Returns:
        Whether any rating was found.
    """
    space = facts.space
    mtimes = facts.get_numeric_column(internal_fields.MTIME)
    is_image = _mask_images(facts)[rows]
    is_uninspected = space.get_numeric_column(internal_fields.PHOTO_INSPECTION_MTIME)[rows] != mtimes[rows]
    is_unrated = np.isnan(space.get_numeric_column(internal_fields.PHOTO_RATING)[rows])
    candidate_rows = rows[is_image & is_uninspected & is_unrated]
    if len(candidate_rows) == 0:
        return False

    ratings = np.array([read_embedded_rating(path) for path in space.ids.decode(candidate_rows)], float)
    space.set_field(internal_fields.PHOTO_RATING, candidate_rows, ratings)
    unrated_rows = candidate_rows[np.isnan(ratings)]
    space.set_field(internal_fields.PHOTO_INSPECTION_MTIME, unrated_rows, mtimes[unrated_rows])
    return len(unrated_rows) < len(candidate_rows)


def find_unanalysed_rows(facts: Facts) -> RowIndices:
    """Return the rows of the images that are in a supported format and have no analysis result."""
    space = facts.space
    rows = np.flatnonzero(_mask_images(facts) & _mask_unset(space, internal_fields.PHOTO_KEY))

    def filter_supported_formats() -> RowIndices:
        extensions = DictionaryColumn.from_values(extract_extensions(space.ids.decode(rows)))
        return rows[extensions.map_values(str.lower).isin(*IMAGE_EXTENSIONS, *RAW_EXTENSIONS)]

    # The daemon calls this after every update, so the result is cached. A rename always changes the file's ctime.
    ctimes = facts.get_numeric_column(internal_fields.CTIME)[rows]
    return space.cache.get_by_equality("backlog", (rows.tobytes(), ctimes.tobytes()), filter_supported_formats)


def format_backlog_notice(count: int, space_name: str) -> str:
    """Return the notice that `count` photos await analysis in the space `space_name`."""
    space_option = format_space_option(space_name)
    hint = f"run 'ebbtide photos analyse{space_option}'" if is_installed() else f"the analysis {MISSING_EXTRA_MESSAGE}"
    return f"Analysis is pending for {format_count(count, 'photo')}; {hint}."


def purge_rows(app_context: AppContext, space: Space, rows: RowIndices) -> None:
    """Erase the picks and the cached features of the photos in `rows`."""
    from ebbtide.adapters.photos.pick_erasure import erase_photos  # imported lazily, because `plan` does not need it

    photo_keys = set(space.get_text_column(internal_fields.PHOTO_KEY).decode(rows))
    digests = {bytes.fromhex(photo_key) for photo_key in photo_keys - {"", _UNREADABLE_PHOTO_KEY}}
    erase_photos(app_context, purged_paths=set(space.ids.decode(rows)), purged_digests=digests)


def _mask_unset(space: Space, text_field: str) -> Mask:
    return space.get_text_column(text_field).codes == 0


def _mask_images(facts: Facts) -> Mask:
    return facts.get_text_column("kind").isin("image") & facts.present_document_mask & facts.standalone_file_mask


def _list_directory_files(space: Space, directories: set[str], file_mask: Mask) -> list[str]:
    """Return the paths of the rows in `file_mask` that are directly inside one of `directories`."""
    candidate_mask = file_mask
    if len(directories) <= _MAX_PREFILTER_DIRECTORIES:  # faster than splitting every path, as after a single edit
        candidate_mask = file_mask & mask_descendants(space.ids.values, directories)
    candidate_paths = space.ids.decode(np.flatnonzero(candidate_mask))
    return [path for path in candidate_paths if path.rpartition("/")[0] in directories]


def _update_photo_fields(app_context: AppContext, space: Space, photos: list[Photo], changed_mask: Mask) -> None:
    """Set the photo fields of `photos` and their companion files from stored scores, merged with sidecar metadata.

    A photo without a stored score keeps its values if it was only renamed. If it is in `changed_mask`, it loses
    them until it is analysed again.
    """
    photo_rows = space.ids.find_codes([photo.path for photo in photos])
    scores = _load_scores(app_context, space, photos, photo_rows)
    columns: list[Any] = [*map(space.get_text_column, _TEXT_FIELDS), *map(space.get_numeric_column, _NUMERIC_FIELDS)]
    photo_keys = space.get_text_column(internal_fields.PHOTO_KEY)

    paths = []
    values_by_file = []
    for photo, score, row in zip(photos, scores, photo_rows.tolist(), strict=True):
        if score:
            values = _convert_score(score)
        elif photo_keys[row] and not changed_mask[row]:
            values = _PhotoValues(*[column[row] for column in columns])
        else:
            values = _UNANALYSED_VALUES
        merged_values = _merge_sidecar_metadata(photo, values)
        for path in (photo.path, *photo.companion_paths):
            paths.append(path)
            values_by_file.append(merged_values)
    if paths:
        _set_photo_values(space, space.ids.find_codes(paths), values_by_file)


def _load_scores(
    app_context: AppContext, space: Space, photos: list[Photo], photo_rows: RowIndices
) -> list[PhotoScore | None]:
    """Return the stored score of each of `photos`, or None where its path, size and mtime have no score."""
    paths = [photo.path for photo in photos]
    sizes = space.get_numeric_column("size")[photo_rows].tolist()
    mtimes = space.get_numeric_column(internal_fields.MTIME)[photo_rows].tolist()
    file_keys = list(map(database.compute_file_key, paths, sizes, mtimes, strict=True))
    scores_by_key = {}
    if get_change_marker_path(app_context).exists():  # opening the database would otherwise create it
        with database.open_photo_database(app_context.state_directory.path) as photo_database:
            scores_by_key = photo_database.load_scores(file_keys)
    return [scores_by_key.get(file_key) for file_key in file_keys]


def _convert_score(score: PhotoScore) -> _PhotoValues:
    return _PhotoValues(
        photo_key=score.digest.hex() if score.digest else _UNREADABLE_PHOTO_KEY,
        concepts=tuple(score.concepts.split(",")) if score.concepts else "",
        importance=score.importance,
        is_picked=score.is_picked,
        face_count=score.face_count,
        capture_time=score.capture_time,
        rating=score.rating,
    )


def _merge_sidecar_metadata(photo: Photo, values: _PhotoValues) -> _PhotoValues:
    """Return `values` with the capture time, rating and favourite flag that result from reading the sidecars."""
    embedded_metadata = PhotoMetadata(_convert_nan_to_none(values.capture_time), _convert_nan_to_none(values.rating))
    metadata = load_merged_metadata(photo, embedded_metadata)
    return values._replace(
        capture_time=metadata.capture_time, rating=metadata.rating, is_favourite=metadata.is_favourite
    )


def _convert_nan_to_none(value: float | None) -> float | None:
    return None if value is None or np.isnan(value) else value


def _set_photo_values(space: Space, rows: RowIndices, values_by_row: list[_PhotoValues]) -> None:
    value_columns = zip(*values_by_row, strict=True)
    for field, values in zip((*_TEXT_FIELDS, *_NUMERIC_FIELDS), value_columns, strict=True):
        column = DictionaryColumn.from_values(values) if field in _TEXT_FIELDS else np.array(values, float)
        space.set_field(field, rows, column)


def _update_video_fields(space: Space, videos: list[Photo]) -> None:
    """Set the rating and the favourite flag of `videos` from their sidecars."""
    if not videos:
        return
    rows = space.ids.find_codes([video.path for video in videos])
    metadata_by_video = [load_merged_metadata(video, PhotoMetadata()) for video in videos]
    ratings = np.array([metadata.rating for metadata in metadata_by_video], float)
    favourite_flags = np.array([metadata.is_favourite or None for metadata in metadata_by_video], float)
    space.set_field(internal_fields.PHOTO_RATING, rows, ratings)
    space.set_field(internal_fields.PHOTO_IS_FAVOURITE, rows, favourite_flags)
