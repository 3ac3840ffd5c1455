"""Classifies the files of a listing by what their format says about moving them."""

import re
from collections.abc import Mapping
from enum import IntEnum, auto
from typing import TYPE_CHECKING, Literal

import numpy as np

from ebbtide.engine.space.columns import IntColumn, Mask, RowIndices

if TYPE_CHECKING:
    from ebbtide.adapters.sources.folder.listing import DirectoryListing

FormatName = Literal[
    "office", "text", "media", "archive", "installer", "log",
    "program", "database", "code", "checksum", "leftover", "incidental",
]  # fmt: skip

# Thumbnail caches, view settings, editor backups and rotated logs appear in directories of any kind.
_INCIDENTAL_NAME = re.compile(r"(?:eh)?thumbs\.db|desktop\.ini|picasa\.ini|icon\r|.*~|.*\.log[.-][\d-]+", re.IGNORECASE)
_AMBIGUOUS_VIDEO_EXTENSIONS = ("ts", "mod")  # also TypeScript and modules, which are smaller
_MAX_CODE_BYTES = 50_000_000
_SHARED_LIBRARY_NAME = re.compile(r".*\.so(?:\.\d+)+")


class FileFormat(IntEnum):
    """The format classes that `formats` in folders.yaml describes. `mask_formats` depends on their order."""

    OFFICE = auto()
    TEXT = auto()
    MEDIA = auto()
    ARCHIVE = auto()
    INSTALLER = auto()
    LOG = auto()
    PROGRAM = auto()
    DATABASE = auto()
    CODE = auto()
    UNKNOWN = auto()
    CHECKSUM = auto()
    LEFTOVER = auto()
    INCIDENTAL = auto()
    DIRECTORY = auto()


def mask_formats(formats: IntColumn, first: FileFormat, last: FileFormat | None = None) -> Mask:
    """Return a mask of the `formats` from `first` to `last` inclusive, or of `first` alone."""
    return (formats >= first.value) & (formats <= (last or first).value)


def mask_self_contained(formats: IntColumn) -> Mask:
    """Return a mask of the `formats` whose files a person opens individually."""
    return mask_formats(formats, FileFormat.OFFICE, FileFormat.LOG)


def mask_application_data(formats: IntColumn) -> Mask:
    """Return a mask of the `formats` that a program may depend on: programs, databases, code and unknown ones."""
    return mask_formats(formats, FileFormat.PROGRAM, FileFormat.UNKNOWN)


def classify_entries(listing: DirectoryListing, formats_by_extension: Mapping[str, FileFormat]) -> IntColumn:
    """Return the `FileFormat` of each entry of `listing`."""
    formats = listing.extensions.map_to_array(
        lambda extension: formats_by_extension.get(extension, FileFormat.UNKNOWN), dtype=np.int8
    )
    is_video = listing.extensions.isin(*_AMBIGUOUS_VIDEO_EXTENSIONS) & (listing.sizes > _MAX_CODE_BYTES)
    formats[is_video] = FileFormat.MEDIA
    formats[listing.directory_mask] = FileFormat.DIRECTORY

    def classify_by_name(entries: RowIndices) -> list[int]:
        return list(map(refine_format, listing.get_names(entries), formats[entries].tolist(), strict=True))

    ambiguous_entries = np.flatnonzero(mask_application_data(formats))
    formats[ambiguous_entries] = listing.get_or_compute_column("format", ambiguous_entries, classify_by_name)
    return formats


def refine_format(name: str, format_by_extension: int) -> int:
    """Return the `FileFormat` that the whole `name` indicates, or else `format_by_extension`."""
    if _INCIDENTAL_NAME.fullmatch(name):
        return FileFormat.INCIDENTAL
    return FileFormat.PROGRAM if _SHARED_LIBRARY_NAME.fullmatch(name) else format_by_extension
