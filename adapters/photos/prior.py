"""Estimates which photos would be picked before there are any picks to learn from.

The ForgetIT studies found that people and joy matter most, and image quality least. The weights follow that finding,
and are heuristic rather than fitted.
"""

import numpy as np

from ebbtide.adapters.photos.album import Album
from ebbtide.adapters.photos.image_features import GRID_CELL_COUNT
from ebbtide.engine.space.columns import FloatColumn, Mask

_INTERCEPT_LOG_ODDS = -2.9  # makes the mean probability about one fifth
_PEOPLE_WEIGHT = 0.9
_FACES_WEIGHT = 1.0
_JOY_WEIGHT = 1.2
_REPEATED_SCENE_WEIGHT = 0.5
_BEAUTY_WEIGHT = 0.7

# Values above these add nothing further to a photo's log-odds.
_SATURATION_FACE_COUNT = 3
_SATURATION_FACE_SIDE_FRACTION = 0.25
_SATURATION_SHOT_COUNT = 5

_DEFECT_WEIGHT = -2.5
_DEFECT_EXPONENT = 1.5
_SHARPNESS_WEIGHT = 0.8
_NEUTRAL_BLUR = 0.3

_BLANK_CONTRAST_THRESHOLD = 0.08
_BLANK_DARKNESS_THRESHOLD = 0.85
_BLANK_DARK_CONTRAST_THRESHOLD = 0.15
_BLANK_BLUR_THRESHOLD = 0.85
_ACCIDENT_PROBABILITY_THRESHOLD = 0.5
_ACCIDENT_QUALITY_THRESHOLD = 0.5
_DOCUMENT_PROBABILITY_THRESHOLD = 0.7
_MIN_PHOTO_SIDE_PIXELS = 64  # a smaller image is an icon


def compute_prior_log_odds(album: Album) -> FloatColumn:
    """Return the log-odds that each photo of `album` is picked."""
    scores = album.semantic_scores
    people_presence = np.where(album.face_counts > 0, 1, scores.people)
    shot_counts = np.minimum(album.duplicate_set_sizes[album.duplicate_set_ids], _SATURATION_SHOT_COUNT)
    return (
        _INTERCEPT_LOG_ODDS
        + _PEOPLE_WEIGHT * scores.people
        + _FACES_WEIGHT * _compute_face_scores(album)
        + _JOY_WEIGHT * scores.joy * people_presence
        + _REPEATED_SCENE_WEIGHT * np.log(shot_counts)
        + _BEAUTY_WEIGHT * scores.beauty
        + compute_quality_log_odds(album)
    )


def compute_quality_log_odds(album: Album) -> FloatColumn:
    """Return the contribution of image quality to each photo's log-odds.

    Severe defects weigh disproportionately more than slight ones. Between two good shots, sharpness alone decides.
    """
    blur, _, _, _, quality = album.quality_features.T
    return _DEFECT_WEIGHT * (1 - quality) ** _DEFECT_EXPONENT + _SHARPNESS_WEIGHT * (_NEUTRAL_BLUR - blur)


def compute_junk_mask(album: Album) -> Mask:
    """Return a mask of documents such as screenshots and receipts, accidental shots, and icons.

    A photo of a pattern or a night scene is not junk, so darkness or a high accident score alone is not enough.
    """
    scores = album.semantic_scores
    blur, contrast, darkness, _, quality = album.quality_features.T
    is_black = (darkness > _BLANK_DARKNESS_THRESHOLD) & (contrast < _BLANK_DARK_CONTRAST_THRESHOLD)
    is_blank = is_black | (contrast < _BLANK_CONTRAST_THRESHOLD) | (blur > _BLANK_BLUR_THRESHOLD)
    is_accident = (scores.accident > _ACCIDENT_PROBABILITY_THRESHOLD) & (quality < _ACCIDENT_QUALITY_THRESHOLD)
    is_document = scores.document_scan > _DOCUMENT_PROBABILITY_THRESHOLD
    is_icon = album.long_side_pixels < _MIN_PHOTO_SIDE_PIXELS
    return is_blank | is_accident | is_document | is_icon


def _compute_face_scores(album: Album) -> FloatColumn:
    """Return a score in [0, 1] for the number and size of the faces in each photo."""
    face_areas = album.face_features[:, GRID_CELL_COUNT : 2 * GRID_CELL_COUNT].sum(axis=1)
    count_scores = np.minimum(album.face_counts, _SATURATION_FACE_COUNT) / _SATURATION_FACE_COUNT
    size_scores = np.minimum(np.sqrt(face_areas) / _SATURATION_FACE_SIDE_FRACTION, 1)
    # The face detector and the image model both make errors, but seldom on the same photo.
    confidences = 0.5 + album.semantic_scores.people / 2
    return (count_scores + size_scores) / 2 * confidences
