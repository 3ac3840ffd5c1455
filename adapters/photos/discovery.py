"""Finds photos on disk, and groups each image file with its companion files and sidecars."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ebbtide.adapters.sources.folder.sidecars import (
    IMAGE_EXTENSIONS,
    RAW_EXTENSIONS,
    VIDEO_EXTENSIONS,
    SidecarIndex,
    group_by_shot,
)
from ebbtide.engine.errors import BadInput
from ebbtide.engine.space.paths import is_within_directory

_LIVE_PHOTO_VIDEO_EXTENSIONS = ("mov", "mp4")
_SIDECAR_EXTENSIONS = ("xmp", "json", "aae")
_COMPONENT_EXTENSIONS = frozenset(
    (*IMAGE_EXTENSIONS, *RAW_EXTENSIONS, *_LIVE_PHOTO_VIDEO_EXTENSIONS, *_SIDECAR_EXTENSIONS)
)
_THUMBNAIL_DIRECTORY_NAMES = ("@eaDir", "__MACOSX")
_NUMBER_PATTERN = re.compile(r"\d+")
_SORT_KEY_NUMBER_DIGITS = 20


@dataclass(frozen=True)
class Photo:
    """The files of one shot. `path` is the primary file, which is the one that is decoded."""

    path: str
    companion_paths: tuple[str, ...] = ()  # a RAW file, or the video of a Live Photo
    sidecar_paths: tuple[str, ...] = ()


def get_extension(path: str) -> str:
    """Return the extension of `path` in lower case, without the dot."""
    return os.path.splitext(path)[1][1:].lower()


def is_photo_component(path: str) -> bool:
    """Return whether `path` has the extension of an image, a RAW file, a Live Photo's video or a sidecar."""
    return path.rpartition(".")[2].lower() in _COMPONENT_EXTENSIONS


def is_sidecar(path: str) -> bool:
    return path.rpartition(".")[2].lower() in _SIDECAR_EXTENSIONS


def fraction_to_count(total_count: int, fraction: float) -> int:
    """Return `fraction` of `total_count`, rounded half up, and at least 1."""
    return max(int(total_count * fraction + 0.5), 1)


def discover_photos(directory: str, on_message: Callable[[str], None]) -> list[Photo]:
    """Return the photos in and below `directory`, ignoring hidden files and thumbnail directories.

    A symbolic link is included only if its target is outside `directory`, so that no photo is listed twice. A
    subdirectory that cannot be read is reported to `on_message` and skipped.

    Raises:
        BadInput: `directory` does not exist or contains no photos.
    """
    if not os.path.isdir(directory):
        raise BadInput(f"{directory}: no such directory")
    paths = [path for path in _walk_photo_components(directory, on_message) if not _is_internal_link(path, directory)]
    photos = group_photo_files(paths)
    if not photos:
        raise BadInput(f"{directory} contains no photos")
    return photos


def group_photo_files(paths: Iterable[str]) -> list[Photo]:
    """Group `paths` into photos, in natural order of their paths ("9.jpg" before "10.jpg"). Ignore unrelated files."""
    component_paths = [path for path in paths if is_photo_component(path)]
    sidecar_index = SidecarIndex(filter(is_sidecar, component_paths))
    paths_by_shot = group_by_shot(path for path in component_paths if not is_sidecar(path))
    photos = []
    for shot_paths in paths_by_shot.values():
        primary_paths = _select_primary_paths(shot_paths)
        companion_paths = tuple(path for path in shot_paths if path not in primary_paths)
        for primary_path in primary_paths:
            sidecar_paths = sidecar_index.find_sidecars(primary_path, *companion_paths)
            photos.append(Photo(primary_path, companion_paths, sidecar_paths))
            companion_paths = ()  # they belong only to the first photo of the shot
    return sorted(photos, key=_build_natural_sort_key)


def find_videos(paths: list[str], photos: list[Photo]) -> list[Photo]:
    """Return the videos among `paths` that are not a companion of one of `photos`, each with its sidecars."""
    companion_paths = {path for photo in photos for path in photo.companion_paths}
    sidecar_index = SidecarIndex(filter(is_sidecar, paths))
    video_paths = [path for path in paths if get_extension(path) in VIDEO_EXTENSIONS and path not in companion_paths]
    return [Photo(path, sidecar_paths=sidecar_index.find_sidecars(path)) for path in video_paths]


def _walk_photo_components(directory: str, on_message: Callable[[str], None]) -> Iterator[str]:
    def report_error(error: OSError) -> None:
        on_message(f"Skipped {error.filename}: {error.strerror}")

    for parent_directory, subdirectory_names, file_names in os.walk(directory, onerror=report_error):
        subdirectory_names[:] = [
            name for name in subdirectory_names if not name.startswith(".") and name not in _THUMBNAIL_DIRECTORY_NAMES
        ]
        for name in file_names:
            if not name.startswith(".") and is_photo_component(name):
                yield os.path.join(parent_directory, name)


def _is_internal_link(path: str, directory: str) -> bool:
    return os.path.islink(path) and is_within_directory(os.path.realpath(path), directory)


def _select_primary_paths(shot_paths: list[str]) -> list[str]:
    """Return the files of one shot that each count as a photo: its images, or else its first file if that is RAW."""
    if image_paths := [path for path in shot_paths if get_extension(path) in IMAGE_EXTENSIONS]:
        return image_paths
    if get_extension(shot_paths[0]) in RAW_EXTENSIONS:
        return [shot_paths[0]]
    return []


def _build_natural_sort_key(photo: Photo) -> tuple[str, str]:
    padded_path = _NUMBER_PATTERN.sub(lambda match: match[0].zfill(_SORT_KEY_NUMBER_DIGITS), photo.path.lower())
    return padded_path, photo.path
