"""Reads a photo's capture time, rating and favourite flag from EXIF, XMP, sidecars and the file name.

A capture time is the camera's local time, interpreted as UTC. Most cameras record no time zone, so this is the only
representation that keeps the photos of two cameras in order.
"""

import json
import os
import re
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.adapters.filesystem.placeholders import is_placeholder
from ebbtide.adapters.photos.discovery import Photo, get_extension
from ebbtide.engine.space.quantities import convert_to_timestamp

if TYPE_CHECKING:
    from PIL.Image import Exif

_REJECTED_RATING = -1
_MAX_RATING = 5

_MAX_SIDECAR_BYTES = 4 << 20
_FILE_HEAD_BYTES = 1 << 18
_FILE_TAIL_BYTES = 1 << 16

_EXIF_IFD_TAG = 0x8769
_DATE_TIME_ORIGINAL_TAG = 0x9003
_DATE_TIME_DIGITIZED_TAG = 0x9004
_SUBSECOND_TIME_ORIGINAL_TAG = 0x9291
_RATING_TAG = 0x4746
# The bytes of the EXIF rating entry that precede its low value byte, in little-endian and big-endian order.
_EXIF_RATING_PREFIXES = (b"FG\3\0\1\0\0\0", b"GF\0\3\0\0\0\1\0")
_MAX_RATING_PREFIX_BYTES = max(len(prefix) for prefix in _EXIF_RATING_PREFIXES)

_XMP_TIME_PROPERTIES = ("exif:DateTimeOriginal", "photoshop:DateCreated", "xmp:CreateDate", "xap:CreateDate")
_XMP_RATING_PROPERTIES = ("xmp:Rating", "xap:Rating")

# Both patterns capture the year, month and day, and optionally the hour, minute and second.
_METADATA_TIME_PATTERN = re.compile(r"(\d{4})[:-](\d\d)[:-](\d\d)(?:[ T](\d\d):(\d\d)(?::(\d\d))?)?")
_FILE_NAME_TIME_PATTERN = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?([01]\d)[-_.]?([0-3]\d)"
    r"(?:(?:[-_ T]| at )?([0-2]\d)[-_.:h]?([0-5]\d)[-_.:m]?([0-5]\d)(?:\d{3})?)?(?!\d)"
)


class PhotoMetadata(NamedTuple):
    """Stored as an array inside `PhotoFeatures`, so the order of the fields must not change."""

    capture_time: float | None = None
    rating: float | None = None  # the number of stars, or -1 for a rejected photo
    is_favourite: bool = False


def parse_embedded_metadata(exif: Exif, xmp: bytes) -> PhotoMetadata:
    """Return the metadata in an image's `exif` and `xmp`. EXIF has precedence for the time, and XMP for the rating."""
    values_by_tag = {**exif, **exif.get_ifd(_EXIF_IFD_TAG)}
    xmp_metadata = _parse_xmp(xmp)
    capture_time = _parse_exif_capture_time(values_by_tag) or xmp_metadata.capture_time
    rating = xmp_metadata.rating
    if rating is None:
        rating = _parse_rating(values_by_tag.get(_RATING_TAG))
    return PhotoMetadata(capture_time, rating)


def read_embedded_rating(path: str) -> float | None:
    """Return the rating inside the image file at `path`, or None if it has none or cannot be read.

    No decoder is needed, because every format stores its XMP and EXIF data near the start or the end of the file.
    """
    try:
        content = _read_head_and_tail(path)
    except OSError:
        return None
    if b":Rating" in content and (rating := _parse_xmp(content).rating) is not None:
        return rating
    for prefix in _EXIF_RATING_PREFIXES:
        offset = content.find(prefix, 0, -_MAX_RATING_PREFIX_BYTES)
        if offset >= 0:
            return _parse_rating(content[offset + len(prefix)])
    return None


def load_merged_metadata(photo: Photo, embedded_metadata: PhotoMetadata) -> PhotoMetadata:
    """Read the sidecars of `photo`, and merge their metadata with `embedded_metadata`.

    A sidecar's rating has precedence, because it is the more recent. The camera's capture time has precedence,
    because it is the more reliable; the file name is the last resort. The highest rating makes a photo a favourite.
    """
    sidecars = [_read_sidecar(path) for path in photo.sidecar_paths]
    capture_times = (metadata.capture_time for metadata in (embedded_metadata, *sidecars) if metadata.capture_time)
    capture_time = next(capture_times, None)
    if capture_time is None:
        file_name = photo.path.rpartition("/")[2]
        capture_time = _parse_timestamp(file_name, _FILE_NAME_TIME_PATTERN)

    ratings = (metadata.rating for metadata in (*sidecars, embedded_metadata) if metadata.rating is not None)
    rating = next(ratings, None)
    is_favourite = rating == _MAX_RATING or any(sidecar.is_favourite for sidecar in sidecars)
    return PhotoMetadata(capture_time, rating, is_favourite)


def _read_head_and_tail(path: str) -> bytes:
    """Return the start and the end of the file at `path`, concatenated without overlap."""
    descriptor, _ = open_noatime(os.path.realpath(path))
    with open(descriptor, "rb") as file:
        head = file.read(_FILE_HEAD_BYTES)
        size_bytes = file.seek(0, os.SEEK_END)
        file.seek(max(size_bytes - _FILE_TAIL_BYTES, len(head)))
        return head + file.read(_FILE_TAIL_BYTES)


def _read_sidecar(path: str) -> PhotoMetadata:
    """Return the metadata in the sidecar at `path`, which is empty for a placeholder or an invalid file."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        if is_placeholder(os.lstat(path)):
            return PhotoMetadata()
        descriptor, _ = open_noatime(path)
        with open(descriptor, "rb") as file:
            content = file.read(_MAX_SIDECAR_BYTES)
        if get_extension(path) == "json":
            return _parse_takeout_json(content)
        return _parse_xmp(content)
    return PhotoMetadata()


def _parse_takeout_json(content: bytes) -> PhotoMetadata:
    """Parse a Google Takeout sidecar, converting its Unix timestamp to local time."""
    record = json.loads(content)
    unix_time = int(record.get("photoTakenTime", {}).get("timestamp", 0))
    capture_time = convert_to_timestamp(datetime.fromtimestamp(unix_time)) if unix_time else None
    return PhotoMetadata(capture_time=capture_time, is_favourite=record.get("favorited") is True)


def _parse_xmp(xmp: bytes) -> PhotoMetadata:
    return PhotoMetadata(
        capture_time=_parse_timestamp(_find_xmp_value(xmp, _XMP_TIME_PROPERTIES)),
        rating=_parse_rating(_find_xmp_value(xmp, _XMP_RATING_PROPERTIES)),
    )


def _find_xmp_value(xmp: bytes, property_names: tuple[str, ...]) -> str | None:
    """Return the value of the first of `property_names` that occurs in `xmp`, as an attribute or as an element.

    A regular expression is used instead of an XML parser, so no entities are expanded.
    """
    for property_name in property_names:
        if match := re.search(rb"%b(?:\s*=\s*['\"]|>\s*)([^'\"<]{1,40})" % property_name.encode(), xmp):
            return match[1].decode("latin-1")
    return None


def _parse_exif_capture_time(values_by_tag: dict[int, Any]) -> float | None:
    capture_time = _parse_timestamp(values_by_tag.get(_DATE_TIME_ORIGINAL_TAG))
    if not capture_time:
        capture_time = _parse_timestamp(values_by_tag.get(_DATE_TIME_DIGITIZED_TAG))
    subsecond_match = re.match(r"[0-9]+", str(values_by_tag.get(_SUBSECOND_TIME_ORIGINAL_TAG)))
    if capture_time and subsecond_match:
        capture_time += float(f"0.{subsecond_match[0]}")
    return capture_time


def _parse_timestamp(raw_value: object, pattern: re.Pattern[str] = _METADATA_TIME_PATTERN) -> float | None:
    """Return the first time that `pattern` finds in `raw_value`, or None if there is none or it is not a valid date."""
    with suppress(ValueError):
        if match := pattern.search(str(raw_value)):
            year, month, day, hour, minute, second = (int(digits or 0) for digits in match.groups())
            return convert_to_timestamp(datetime(year, month, day, hour, minute, second))
    return None


def _parse_rating(raw_value: Any) -> float | None:
    """Return `raw_value` as a rating, or None if it is not a number in the valid range."""
    try:
        rating = float(raw_value)
    except ValueError, TypeError:
        return None
    return rating if _REJECTED_RATING <= rating <= _MAX_RATING else None
