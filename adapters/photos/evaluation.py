"""Measures the precision of each feature group and selection method, cross-validated over albums.

The results correspond to tables 2 and 3 of Ceroni et al., "To Keep or not to Keep" (2015).
"""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import ttest_rel

from ebbtide.adapters.photos.album import FEATURE_GROUPS, PHOTO_FEATURE_GROUPS
from ebbtide.adapters.photos.discovery import Photo, discover_photos, fraction_to_count
from ebbtide.adapters.photos.picks_file import read_cufed_scores, read_picks
from ebbtide.adapters.photos.preference_model import PreferenceModel, TrainingAlbum
from ebbtide.adapters.photos.selection_methods import (
    BASELINE_METHOD_NAMES,
    DEFAULT_METHOD_NAME,
    SELECTION_METHODS,
    select_photos,
)
from ebbtide.adapters.photos.service import PhotoService
from ebbtide.engine.errors import BadInput

SELECTION_FRACTIONS = (0.05, 0.1, 0.15, 0.2)
PICKS_FILE_NAME = "picks.txt"

_MAX_FOLD_COUNT = 10
_CUFED_PICK_FRACTION = 0.2
_FEATURE_GROUPS_BY_VARIANT = {
    **{group_name: (group_name,) for group_name in PHOTO_FEATURE_GROUPS},
    "photo-level": PHOTO_FEATURE_GROUPS,
    "all": FEATURE_GROUPS,
}
_REFERENCE_METHOD_NAMES = (*BASELINE_METHOD_NAMES, DEFAULT_METHOD_NAME)

type _PhotoFinder = Callable[[str], list[Photo]]  # lists the photos in and below a directory
type _PrecisionsByAlbum = list[list[float]]  # for each album, the precision at each of SELECTION_FRACTIONS


class PrecisionResult(NamedTuple):
    """One row of the results table. Each list has one value for each of `SELECTION_FRACTIONS`."""

    section: str
    name: str
    precisions: list[float]
    p_values: dict[str, list[float]]  # of two-tailed paired t-tests against each baseline and the default method


class _LabelledPhotos(NamedTuple):
    photos: list[Photo]
    picked_paths: set[str]


class _Variant(NamedTuple):
    """A combination of model and selection method, with its label in the results table."""

    section: str
    name: str
    model: PreferenceModel
    method_name: str


def load_training_albums(
    service: PhotoService, directories: Sequence[str], cufed_path: Path | None
) -> list[TrainingAlbum]:
    """Analyse and return the albums in and below `directories` that have at least one readable pick.

    The picks come from the CUFED scores at `cufed_path`, or from each album's picks file if that is None.

    Raises:
        BadInput: There are fewer than two such albums.
    """
    find_photos = partial(discover_photos, on_message=service.app_context.on_message)
    if cufed_path:
        labelled_albums = _load_cufed_albums(directories, find_photos, cufed_path)
    else:
        labelled_albums = _load_picks_file_albums(directories, find_photos)

    training_albums = []
    for photos, picked_paths in labelled_albums:
        analysed_album = service.build_album(service.analyse_photos(photos), user=None)
        picked_mask = np.isin(analysed_album.paths, list(picked_paths))
        if picked_mask.any():
            training_albums.append(TrainingAlbum(analysed_album.album, picked_mask))
    if len(training_albums) < 2:
        requirement = f"named in {cufed_path}" if cufed_path else f"with a {PICKS_FILE_NAME}"
        raise BadInput(
            f"evaluation requires at least two directories of photos {requirement}, but found {len(training_albums)}"
        )
    return training_albums


def cross_validate_methods(
    albums: Sequence[TrainingAlbum], on_progress: Callable[[str], None]
) -> list[PrecisionResult]:
    """Return the mean precision of every variant, testing each of `albums` with models that were not trained on it."""
    precisions_by_label: defaultdict[tuple[str, str], _PrecisionsByAlbum] = defaultdict(list)
    fold_count = min(_MAX_FOLD_COUNT, len(albums))
    for fold in range(fold_count):
        on_progress(f"Fold {fold + 1} of {fold_count}")
        training_albums = [album for index, album in enumerate(albums) if index % fold_count != fold]
        variants = _build_variants(training_albums)
        for test_album in albums[fold::fold_count]:
            for variant in variants:
                precisions_by_label[variant.section, variant.name].append(_measure_precisions(variant, test_album))

    precisions_by_reference = {
        name: precisions for (_, name), precisions in precisions_by_label.items() if name in _REFERENCE_METHOD_NAMES
    }
    results = []
    for (section, name), precisions in precisions_by_label.items():
        p_values = {
            reference_name: _compute_p_values(precisions, reference_precisions)
            for reference_name, reference_precisions in precisions_by_reference.items()
        }
        results.append(PrecisionResult(section, name, np.mean(precisions, axis=0).tolist(), p_values))
    return results


def _load_picks_file_albums(directories: Sequence[str], find_photos: _PhotoFinder) -> Iterator[_LabelledPhotos]:
    """Yield an album for each directory in or below `directories` that contains a picks file."""
    picks_paths = {
        Path(parent_directory, file_name)
        for directory in directories
        for parent_directory, _, file_names in os.walk(directory)
        for file_name in file_names
        if file_name.lower() == PICKS_FILE_NAME
    }
    for picks_path in sorted(picks_paths):
        album_directory = str(picks_path.parent)
        photos = find_photos(album_directory)
        yield _LabelledPhotos(photos, read_picks(picks_path, album_directory, photos))


def _load_cufed_albums(
    directories: Sequence[str], find_photos: _PhotoFinder, cufed_path: Path
) -> Iterator[_LabelledPhotos]:
    """Yield the albums that have scores in `cufed_path`, with their highest-scoring photos as picks."""
    cufed_scores = read_cufed_scores(cufed_path)
    photo_scores_by_album: defaultdict[str, dict[Photo, float]] = defaultdict(dict)
    for directory in directories:
        for photo in find_photos(directory):
            path = Path(photo.path)
            album_name = path.parent.name
            if path.stem in cufed_scores.get(album_name, ()):
                photo_scores_by_album[album_name][photo] = cufed_scores[album_name][path.stem]

    for scores_by_photo in photo_scores_by_album.values():
        photos = list(scores_by_photo)
        ranked_photos = sorted(photos, key=scores_by_photo.__getitem__, reverse=True)
        pick_count = fraction_to_count(len(photos), _CUFED_PICK_FRACTION)
        yield _LabelledPhotos(photos, {photo.path for photo in ranked_photos[:pick_count]})


def _build_variants(training_albums: Sequence[TrainingAlbum]) -> list[_Variant]:
    """Return the variants to evaluate, in the order of the results table."""
    training_sets = [training_albums]
    variants = [_Variant("baselines", name, PreferenceModel(), method_name=name) for name in BASELINE_METHOD_NAMES]
    variants.append(_Variant("features", "prior", PreferenceModel(), DEFAULT_METHOD_NAME))
    for name, feature_groups in _FEATURE_GROUPS_BY_VARIANT.items():
        model = PreferenceModel(training_sets, feature_groups, uses_prior=False)
        variants.append(_Variant("features", name, model, DEFAULT_METHOD_NAME))

    full_model = PreferenceModel(training_sets)  # shared, so that its classifiers are trained only once
    for name in SELECTION_METHODS:
        if name not in BASELINE_METHOD_NAMES:
            variants.append(_Variant("methods", name, full_model, method_name=name))
    return variants


def _measure_precisions(variant: _Variant, test_album: TrainingAlbum) -> list[float]:
    """Return the precision of `variant` on `test_album` at each of `SELECTION_FRACTIONS`."""
    album = test_album.album
    selection_counts = [fraction_to_count(album.photo_count, fraction) for fraction in SELECTION_FRACTIONS]
    selection = select_photos(album, variant.model, variant.method_name, *selection_counts)
    return [test_album.picked_mask[selected_mask].mean() for selected_mask in selection.selected_masks]


def _compute_p_values(precisions: _PrecisionsByAlbum, reference_precisions: _PrecisionsByAlbum) -> list[float]:
    """Return the p-value of a paired t-test for each selection fraction, or 1 where the two samples are equal."""
    with warnings.catch_warnings(action="ignore"):  # SciPy warns and returns NaN for equal samples
        p_values = ttest_rel(np.array(precisions), np.array(reference_precisions)).pvalue
    return [float(p_value) for p_value in np.nan_to_num(p_values, nan=1)]
