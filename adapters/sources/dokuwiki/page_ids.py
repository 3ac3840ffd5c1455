"""Implements DokuWiki's rules for the names of pages and media in file paths, links and URLs."""

import re
import unicodedata
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

# DokuWiki's "safe" file name encoding writes a character as its code point minus 32, in base 36.
_SAFE_ENCODING_ESCAPE = re.compile(r"%([0-9a-z]+)\]?")
_SAFE_ENCODING_BASE = 36
_SAFE_ENCODING_OFFSET = 32
_TRANSLITERATIONS = {
    "ä": "ae",
    "ö": "oe",
    "ü": "ue",
    "æ": "ae",
    "ß": "ss",
    "ð": "dh",
    "þ": "th",
    "ø": "o",
    "đ": "d",
    "ħ": "h",
    "ł": "l",
    "ŧ": "t",
    "ƒ": "f",
    "µ": "u",
    "\u0131": "i",
}
_SPECIAL_UNICODE_CATEGORIES = "PSZC"  # punctuation, symbols, separators and control characters
_LEADING_DOTS = re.compile(r"^((?:\.+:)*\.+)(?=[^:.])")


class WikiTarget(NamedTuple):
    """The page or media file that a link or a URL refers to."""

    is_media: bool
    name: str


class NamingSettings(NamedTuple):
    """The DokuWiki settings that affect names, with DokuWiki's own keys and defaults."""

    start: str = "start"  # the name of a namespace's start page
    sepchar: str = "_"  # replaces spaces and special characters
    useslash: bool = False  # whether a slash separates namespaces, like a colon

    def normalize_name(self, name: str) -> str:
        """Normalise `name` like DokuWiki's `cleanID`, but keep accents."""
        name = name.lower().replace(";", ":").replace("/", ":" if self.useslash else " ")
        name = "".join(map(_replace_special_character, name))
        name = self.sepchar.join(name.replace(self.sepchar, " ").split())
        segments = (segment.strip("._-") for segment in name.split(":"))
        return ":".join(filter(None, segments))

    def resolve_link(self, link: str, page_name: str) -> str:
        """Return the absolute name that `link` refers to on the page `page_name`.

        A trailing colon is preserved. It denotes the start page of a namespace.
        """
        link = link.replace(";", ":")
        if self.useslash:
            link = link.replace("/", ":")
        if link.startswith("~"):
            link = f"{page_name}:{link[1:]}"
        elif link.startswith(".") or ":" not in link:
            namespace = page_name.rpartition(":")[0]
            link = namespace + ":" + _LEADING_DOTS.sub(r"\1:", link)

        segments: list[str] = []
        for segment in link.split(":"):
            if segment == "..":
                del segments[-1:]
            elif segment not in ("", "."):
                segments.append(segment)
        absolute_name = ":".join(segments)
        return f"{absolute_name}:" if link.endswith(":") else absolute_name


class NameIndex:
    """Looks up rows by any spelling of a name.

    Names are tried with and without accents, so the wiki's `deaccent` setting need not be known.
    """

    def __init__(self, rows_by_name: Mapping[str, int], naming: NamingSettings) -> None:
        self._naming = naming
        rows_by_unaccented_name = {
            _strip_accents(naming.normalize_name(name)): row for name, row in rows_by_name.items() if not name.isascii()
        }
        self._rows_by_name = rows_by_unaccented_name | dict(rows_by_name)

    def find_rows(self, name: str) -> list[int]:
        """Return a list with the row for `name`, or an empty list. A trailing colon selects a start page."""
        if name in self._rows_by_name:
            return [self._rows_by_name[name]]
        normalized_name = self._naming.normalize_name(name)
        candidates = [normalized_name]
        if name.endswith(":"):
            start_page = f"{normalized_name}:{self._naming.start}".lstrip(":")
            page_named_like_namespace = f"{normalized_name}:{normalized_name.rpartition(':')[2]}"
            candidates = [start_page, page_named_like_namespace, normalized_name]
        for candidate in candidates:
            for spelling in (candidate, _strip_accents(candidate)):
                if spelling in self._rows_by_name:
                    return [self._rows_by_name[spelling]]
        return []


def decode_file_name(relative_path: str) -> str:
    """Return the wiki name of the file at `relative_path`.

    A name contains neither % nor ], so the path itself shows which `fnencode` setting produced it.
    """
    if "%" in relative_path and "]" in relative_path:
        relative_path = _SAFE_ENCODING_ESCAPE.sub(_decode_safe_escape, relative_path)
    decoded_path = unquote(relative_path, errors="surrogateescape")
    return unicodedata.normalize("NFC", decoded_path).replace("/", ":")


def _decode_safe_escape(match: re.Match[str]) -> str:
    return chr(int(match[1], _SAFE_ENCODING_BASE) + _SAFE_ENCODING_OFFSET)


@cache
def _replace_special_character(character: str) -> str:
    """Return a space if DokuWiki does not allow `character` in names, otherwise `character`."""
    if character in ":._-µ":
        return character
    is_special = unicodedata.category(character)[0] in _SPECIAL_UNICODE_CATEGORIES or "\x80" <= character <= "\xbf"
    return " " if is_special else character


def _strip_accents(name: str) -> str:
    if name.isascii():
        return name
    return "".join(map(_transliterate_character, unicodedata.normalize("NFC", name)))


@cache
def _transliterate_character(character: str) -> str:
    if character in _TRANSLITERATIONS:
        return _TRANSLITERATIONS[character]
    base_character = unicodedata.normalize("NFD", character)[0]
    return base_character if base_character.isascii() else character
