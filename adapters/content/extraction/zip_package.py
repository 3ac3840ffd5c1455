"""Reads the XML members of a ZIP-based document within a budget, so that a ZIP bomb costs little."""

import re
import zipfile
from collections.abc import Iterator

from ebbtide.adapters.content.extraction.markup import MAX_MARKUP_BYTES, decode_markup
from ebbtide.adapters.sources.content_lines import convert_utf16_to_utf8

_NUMBER = re.compile(r"\d+")
_MAX_NUMBER_LENGTH = 10


class ZipPackage:
    """Decompresses at most `MAX_MARKUP_BYTES` of `archive` in all. Pictures and embedded objects are never read."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.member_names = frozenset(archive.namelist())
        self._archive = archive
        self._remaining_bytes = MAX_MARKUP_BYTES

    def read_member(self, member_name: str) -> str:
        """Return the markup of `member_name`, or "" if it is missing. It takes at most half of the remaining budget."""
        if member_name not in self.member_names:
            return ""
        with self._archive.open(member_name) as member:
            content = member.read(self._remaining_bytes // 2)
        self._remaining_bytes -= len(content)
        return decode_markup(convert_utf16_to_utf8(content))

    def read_members(self, *name_patterns: str) -> Iterator[str]:
        """Yield the markup of the members that match each of `name_patterns` in turn, slide2 before slide10."""
        for name_pattern in name_patterns:
            member_names = filter(re.compile(name_pattern).fullmatch, self.member_names)
            yield from map(self.read_member, sorted(member_names, key=_pad_numbers))


def _pad_numbers(member_name: str) -> str:
    return _NUMBER.sub(lambda match: match[0].zfill(_MAX_NUMBER_LENGTH), member_name)
