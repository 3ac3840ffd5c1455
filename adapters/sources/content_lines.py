"""Decodes iCalendar and vCard files and splits them into components, so that each can be parsed in isolation."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator

from ebbtide.adapters.sources.report import Report


def iter_components(content: bytes, name_pattern: str, report: Report) -> Iterator[tuple[str, bytes]]:
    """Yield the location and the bytes of each component whose name matches the regular expression `name_pattern`.

    Line endings are normalised to LF. A component without an END line is recorded in `report` as skipped.
    """
    content = re.sub(rb"\r+\n?", b"\n", content.removeprefix(BOM_UTF8))
    begin_pattern = rb"^BEGIN:(%b)[ \t]*$" % name_pattern.encode()
    begin_matches = list(re.finditer(begin_pattern, content, re.IGNORECASE | re.MULTILINE))
    search_limits = [*(match.start() for match in begin_matches[1:]), len(content)]
    line_number = 1
    previous_offset = 0
    for begin_match, search_limit in zip(begin_matches, search_limits, strict=False):
        offset = begin_match.start()
        line_number += content.count(b"\n", previous_offset, offset)
        previous_offset = offset
        location = f"the entry at line {line_number:,}"
        end_pattern = re.compile(b"\nEND:" + begin_match[1].upper(), re.IGNORECASE)
        if end_match := end_pattern.search(content, begin_match.end(), search_limit):
            yield location, content[offset : end_match.end()] + b"\n"
        else:
            report.skip(location, "the END line is missing")


def convert_utf16_to_utf8(content: bytes) -> bytes:
    """Transcode `content` if it starts with a UTF-16 byte order mark, as the files of some Windows programs do."""
    if content[:2] in (BOM_UTF16_LE, BOM_UTF16_BE):
        return content.decode("utf-16", "replace").encode()
    return content


def decode_text(content: bytes, charset: str = "utf-8") -> str:
    """Decode `content` as `charset`, falling back to Windows-1252, which Outlook writes without declaring it."""
    try:
        return content.decode(charset)
    except UnicodeError, LookupError:
        return content.decode("cp1252", "replace")
