"""Reads the tags, ratings and comments that file managers keep in extended attributes."""

import math
import zlib
from collections.abc import Callable, Sequence

from ebbtide.adapters.filesystem import platform_calls
from ebbtide.adapters.filesystem.artifact_names import TAG_PREFIX, TAGS_XATTR_NAME
from ebbtide.engine.space import internal_fields

# The attributes of one file: parsed values by field name, and the raw bytes of all others by attribute name.
type XattrValues = dict[str, object]


def _parse_tags(text: str) -> tuple[str, ...] | str:
    """Return the comma-separated tags in `text` except Ebbtide's own, or "" if there are none."""
    tags = map(str.strip, text.split(","))
    return tuple(tag for tag in tags if tag and not tag.startswith(TAG_PREFIX)) or ""


def _parse_rating(text: str) -> str:
    """Convert KDE's count of half stars to stars. Return "" if `text` is not a number."""
    return f"{int(text) / 2:g}" if text.isascii() and text.isdigit() else ""


_FIELD_AND_PARSER_BY_XATTR: dict[str, tuple[str, Callable[[str], object]]] = {
    TAGS_XATTR_NAME: (internal_fields.XATTR_TAGS, _parse_tags),
    "user.baloo.rating": ("rating", _parse_rating),
    "user.xdg.comment": ("description", str),
}
XATTR_FIELDS = tuple(field for field, _ in _FIELD_AND_PARSER_BY_XATTR.values())


def read_xattr_fields(paths: Sequence[str]) -> dict[int, XattrValues]:
    """Return the extended attributes of those of `paths` that have any, by index."""
    return {
        index: values
        for index, raw_values in enumerate(map(platform_calls.read_xattrs, paths))
        if raw_values and (values := _parse_xattr_values(raw_values))
    }


def compute_checksum(values: XattrValues) -> float:
    """Return a checksum of `values`, or NaN if they hold nothing but Ebbtide's own tag."""
    items = sorted((name, ascii(value)) for name, value in values.items() if value)
    return zlib.crc32(ascii(items).encode()) if items else math.nan


def _parse_xattr_values(raw_values: dict[str, bytes]) -> XattrValues:
    values: XattrValues = {}
    for name, raw_value in raw_values.items():
        if name in _FIELD_AND_PARSER_BY_XATTR:
            field, parse_value = _FIELD_AND_PARSER_BY_XATTR[name]
            values[field] = parse_value(raw_value.decode("utf-8", "replace"))
        elif not name.startswith("security."):  # every file has an SELinux label
            values[name] = raw_value
    return values
