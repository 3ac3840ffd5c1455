"""Extracts links and embedded media from DokuWiki markup."""

import re
from collections.abc import Iterator

from ebbtide.adapters.sources.dokuwiki.page_ids import WikiTarget

_OPENING_DELIMITER = re.compile(
    r"\[\[|\{\{|%%|<(?:code\b|file\b|(?:nowiki|html|HTML|php|PHP)(?=>))"
    r"|\n(?: {2,}+|\t++)(?![*-])"  # an indented line that is not a list item
    r"|\n ?==(?=[^\n]+==[ \t]*\n)"  # a heading
)
_CLOSING_DELIMITERS = {"[[": "]]", "{{": "}}", "%%": "%%"}
_LIST_ITEM = re.compile(r"(?: {2,}|\t+)[*-]")
_EXTERNAL_TARGET = re.compile(
    r"[a-zA-Z0-9.]+>"  # interwiki link
    r"|[a-zA-Z0-9.+-]+://"  # URL
    r"|\\\\"  # Windows share
    r"|[^@\s]+@[\w-]+\.\w"  # email address
)


def extract_targets(text: str) -> Iterator[WikiTarget]:
    """Yield the pages and media files of the same wiki that `text` refers to, with their names unresolved."""
    padded_text = "\n" + text.replace("\r\n", "\n") + "\n"
    for opening_delimiter, content in _find_link_spans(padded_text):
        raw_target, _, title = content.partition("|")
        candidates = [(opening_delimiter == "{{", raw_target)]
        if opening_delimiter == "[[" and title.startswith("{{") and title.endswith("}}"):  # an image as the link title
            candidates.append((True, title[2:-2].partition("|")[0]))
        for is_media, raw_name in candidates:
            name = raw_name.partition("#")[0].partition("?")[0].strip()
            external_match = _EXTERNAL_TARGET.match(name)
            # A media name such as "logo@2x.png" only resembles an email address.
            is_external = external_match and not (is_media and "@" in external_match[0])
            if name and not is_external:
                yield WikiTarget(is_media, name)


def _find_link_spans(text: str) -> Iterator[tuple[str, str]]:
    """Yield `(opening_delimiter, content)` for each `[[...]]` and `{{...}}` outside code and other verbatim text."""
    offset = 0
    missing_delimiters: set[str] = set()  # avoids searching the rest of the text repeatedly for the same delimiter
    while match := _OPENING_DELIMITER.search(text, offset):
        opening_delimiter = match[0]
        offset = match.end()
        if opening_delimiter[0] == "\n":
            is_heading = "=" in opening_delimiter
            previous_line_start = text.rfind("\n", 0, match.start()) + 1
            # A list item consumes the line break that would otherwise start an indented code block.
            if is_heading or not _LIST_ITEM.match(text, previous_line_start):
                offset = text.index("\n", offset)
            continue

        closing_delimiter = _CLOSING_DELIMITERS.get(opening_delimiter) or f"</{opening_delimiter[1:]}>"
        if closing_delimiter in missing_delimiters:
            continue
        content_end = text.find(closing_delimiter, offset)
        if content_end < 0:
            missing_delimiters.add(closing_delimiter)
            continue
        if opening_delimiter in ("[[", "{{"):
            yield opening_delimiter, text[offset:content_end]
        offset = content_end + len(closing_delimiter)
