"""Splits an mbox file into messages, reading it in blocks."""

import re
from collections.abc import Iterator
from typing import BinaryIO

_BLOCK_BYTES = 1 << 22
_LOOKAHEAD_BYTES = 4096  # how much of the file `_SEPARATOR` may inspect
_SEPARATOR_PREFIX = b"\nFrom "
# Some programs do not escape "From " in a body, so a separator is recognised by its form and by the lines after it.
_SEPARATOR = re.compile(
    rb"""
    From[ ](?=[^\n]*\n(?:[!-9;-~]+:|>From[ ]))      # a header or an escaped second separator follows
    (?:
        (?:
            -(?:[ ][^\n]*\d:\d\d[^\n]*)?            # Thunderbird
          | [^\n]*?(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[ ]+[A-Z][a-z]{2}[ ]+\d\d?[ ]+\d\d?:\d\d:\d\d
            (?:[ ]+[-+\w]+){0,2}[ ]+\d{4}(?:[ ]+[-+]\d{4})?   # RFC 4155, with an optional time zone
        )[ ]*\r?\n
      |
        (?:
            \S*[\w>]                                # only a sender
          | (?=[^\n]*\d{4})(?=[^\n]*\d:\d\d)[^\n]*  # a date in another format
        )?[ ]*\r?\n
        # Prose can have these forms too, so the header block must contain a field that prose does not.
        (?=
            (?:(?:[!-9;-~]+:|[ \t]|>From[ ])[^\n]*\n)*?
            (?i:
                (?:message-id|return-path|delivered-to|mime-version|content-type|dkim-signature|x-[-\w]+):
              | received:[ ]*(?:from|by)
              | from:[^\n]*@
              | date:[^\n]*\d:\d\d:\d\d
            )
        )
    )
    """,
    re.VERBOSE,
)
_LEADING_WHITESPACE = re.compile(rb"(?:\xef\xbb\xbf)?\s*")
# The first line of `git format-patch` output, which is often pasted into a body.
_GIT_PATCH_SEPARATOR = re.compile(rb"From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001")


def starts_with_separator(head: bytes) -> bool:
    return _match_first_separator(head) is not None


def contains_separator(head: bytes) -> bool:
    return any(_match_separator(head, line.start() + 1) for line in re.finditer(_SEPARATOR_PREFIX, head))


def _match_separator(buffer: bytes | bytearray, offset: int) -> re.Match[bytes] | None:
    return _SEPARATOR.match(buffer, offset, offset + _LOOKAHEAD_BYTES)


def _match_first_separator(buffer: bytes | bytearray) -> re.Match[bytes] | None:
    whitespace = _LEADING_WHITESPACE.match(buffer)
    return _match_separator(buffer, whitespace.end() if whitespace else 0)


def split_messages(file: BinaryIO, max_message_bytes: int) -> Iterator[tuple[int, bytes | None]]:
    """Yield `(file_offset, content)` for each message from the current position of `file`.

    `content` is None if the message was dropped from the buffer for exceeding `max_message_bytes`.
    """
    # An "offset" is relative to the file, and an "index" is relative to the buffer.
    buffer_offset = file.tell()
    buffer = bytearray(file.read(_BLOCK_BYTES))
    first_separator = _match_first_separator(buffer)
    is_patch_series = bool(first_separator and _GIT_PATCH_SEPARATOR.match(buffer, first_separator.start()))
    message_offset = buffer_offset + (first_separator.end() if first_separator else 0)
    search_index = 0
    is_end_of_file = False

    while buffer:
        message_index = message_offset - buffer_offset  # negative once the start of the message has been dropped
        search_end = len(buffer) if is_end_of_file else max(0, len(buffer) - _LOOKAHEAD_BYTES)
        newline_index = buffer.find(_SEPARATOR_PREFIX, search_index, search_end)
        if newline_index >= 0:
            search_index = newline_index + 1
            separator = _match_separator(buffer, search_index) if search_index >= message_index else None
            if separator and (is_patch_series or not _GIT_PATCH_SEPARATOR.match(buffer, search_index)):
                yield message_offset, _extract_message(buffer, message_index, search_index)
                message_offset = buffer_offset + separator.end()
        elif is_end_of_file:
            yield message_offset, _extract_message(buffer, message_index, len(buffer))
            return
        else:
            # Discard the searched bytes, except for the current message while it is within the limit.
            search_index = max(search_index, len(buffer) - _LOOKAHEAD_BYTES - len(_SEPARATOR_PREFIX))
            is_within_limit = message_index >= 0 and len(buffer) - message_index <= max_message_bytes
            discard_count = min(search_index, message_index) if is_within_limit else search_index
            del buffer[:discard_count]
            buffer_offset += discard_count
            search_index -= discard_count
            block = file.read(_BLOCK_BYTES)
            buffer += block
            is_end_of_file = not block


def _extract_message(buffer: bytearray, start: int, end: int) -> bytes | None:
    """Return `buffer[start:end]`, or None if `start` is negative.

    A final blank line is removed, because it belongs to the mbox format and not to the message.
    """
    if start < 0:
        return None
    if buffer.endswith(b"\r\n\r\n", 0, end):
        end -= 2
    elif buffer.endswith(b"\n\n", 0, end):
        end -= 1
    return bytes(buffer[start:end])
