"""Reads picks from a text file of photo names, and importance scores from the CUFED data set."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import msgspec

from ebbtide.adapters.photos.discovery import Photo
from ebbtide.engine.errors import BadInput, format_suggestion

_MAX_FILE_CHARACTERS = 100_000_000
_MAX_PATH_COMPONENTS = 50
_MAX_REPORTED_MATCHES = 3
_MAX_REPORTED_NAME_CHARACTERS = 200
_CELL_PADDING_CHARACTERS = " \t,;"  # a spreadsheet export may surround a name with these
_FILE_URL_PREFIX = "file://"

type _PathsByName = defaultdict[str, set[str]]
type _CufedRow = tuple[str, str, float]  # a URL, "album/photo", and a score


class _PhotoNameIndex:
    """Finds photos by any spelling of the path or name of their primary file or a companion file."""

    def __init__(self, directory: str, photos: Sequence[Photo]) -> None:
        by_absolute_path: _PathsByName = defaultdict(set)
        by_relative_path: _PathsByName = defaultdict(set)
        by_normalised_absolute_path: _PathsByName = defaultdict(set)
        by_normalised_relative_path: _PathsByName = defaultdict(set)
        by_normalised_name: _PathsByName = defaultdict(set)
        by_normalised_stem: _PathsByName = defaultdict(set)
        for photo in photos:
            for path in (photo.path, *photo.companion_paths):
                relative_path = os.path.relpath(path, directory)
                name = os.path.basename(path)
                stem, _ = os.path.splitext(name)
                by_absolute_path[path].add(photo.path)
                by_relative_path[relative_path].add(photo.path)
                by_normalised_absolute_path[_normalise_name(path)].add(photo.path)
                by_normalised_relative_path[_normalise_name(relative_path)].add(photo.path)
                by_normalised_name[_normalise_name(name)].add(photo.path)
                by_normalised_stem[_normalise_name(stem)].add(photo.path)

        self.normalised_relative_paths = by_normalised_relative_path.keys()
        self._indexes_by_precedence = (
            by_absolute_path,
            by_relative_path,
            by_normalised_absolute_path,
            by_normalised_relative_path,
            by_normalised_name,
            by_normalised_stem,
        )

    def find_photo_paths(self, line: str) -> set[str]:
        """Return the primary paths of the photos that match `line` most exactly."""
        for spelling in _generate_spellings(line):
            for paths_by_name in self._indexes_by_precedence:
                if spelling in paths_by_name:
                    return paths_by_name[spelling]
        return set()


def read_picks(picks_path: Path, directory: str, photos: Sequence[Photo]) -> set[str]:
    """Return the paths of the `photos` in `directory` that the file at `picks_path` lists.

    Each line names one photo by path, file name or stem, in any letter case. A line that matches no photo is ignored
    if it is blank or starts with "#".

    Raises:
        BadInput: The file cannot be read, names no photo, or has a line that is ambiguous or matches no photo.
    """
    name_index = _PhotoNameIndex(directory, photos)
    picked_paths = set()
    for line_number, line in enumerate(_read_text_file(picks_path).splitlines(), start=1):
        location = f"{picks_path}:{line_number}"
        name = line.strip()
        matching_paths = name_index.find_photo_paths(line)
        if len(matching_paths) > 1:
            relative_paths = sorted(os.path.relpath(path, directory) for path in matching_paths)
            alternatives = " or ".join(relative_paths[:_MAX_REPORTED_MATCHES])
            raise BadInput(f"{location}: {name!r} could be {alternatives}")
        if not matching_paths and not _is_blank_or_comment(line):
            suggestion = format_suggestion(_normalise_name(name), name_index.normalised_relative_paths)
            hint = suggestion or "write one file name per line, and start a comment with #"
            raise BadInput(f"{location}: {directory} has no photo {name[:_MAX_REPORTED_NAME_CHARACTERS]!r}; {hint}")
        picked_paths |= matching_paths
    if not picked_paths:
        raise BadInput(f"{picks_path} names no photo")
    return picked_paths


def read_cufed_scores(path: Path) -> dict[str, dict[str, float]]:
    """Return the scores in CUFED's image_importance.json, by album name and then by file stem.

    Raises:
        BadInput: The file at `path` cannot be read or has another format.
    """
    try:
        rows_by_album = msgspec.json.decode(_read_text_file(path), type=dict[str, list[_CufedRow]], strict=False)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadInput(f"{path} is not CUFED's image_importance.json: {error}") from None
    return {
        album_name: {photo_id.rpartition("/")[2]: score for _, photo_id, score in rows}
        for album_name, rows in rows_by_album.items()
    }


def _read_text_file(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(_MAX_FILE_CHARACTERS + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if len(text) > _MAX_FILE_CHARACTERS or "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text of at most {_MAX_FILE_CHARACTERS // 10**6} MB")
    return text


def _is_blank_or_comment(line: str) -> bool:
    return not line.strip(_CELL_PADDING_CHARACTERS) or line.lstrip().startswith("#")


def _generate_spellings(line: str) -> Iterator[str]:
    """Yield the paths that `line` may mean, from the most literal to the least."""
    yield line

    # The line may have been written by a spreadsheet, by a file manager, or on Windows.
    path = line.strip(_CELL_PADDING_CHARACTERS).strip("\"'")
    is_url = path.startswith(_FILE_URL_PREFIX)
    path = unquote(path.removeprefix(_FILE_URL_PREFIX)) if is_url else path.replace("\\", "/")
    yield os.path.normpath(path)
    yield _normalise_name(os.path.normpath(path))

    # The path may be relative to the working directory or the home directory.
    parent_directory, file_name = os.path.split(path)
    resolved_directory = os.path.realpath(os.path.expanduser(parent_directory))
    yield _normalise_name(os.path.join(resolved_directory, file_name))

    # The path may come from another machine, so that only its last components match.
    components = _normalise_name(path).split("/")
    for start in range(1, min(len(components), _MAX_PATH_COMPONENTS)):
        yield "/".join(components[start:])


def _normalise_name(name: str) -> str:
    """Return `name` in a form that is independent of letter case and Unicode composition."""
    return unicodedata.normalize("NFC", name).casefold()
