"""Parses MIME messages, with limits that prevent a stack overflow in the native parser.

fast-mail-parser recurses once per multipart level and checks its own depth limit only afterwards, so about
10,000 levels end the process with SIGSEGV. All mail must be parsed through this module.
"""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
from fast_mail_parser import DecodeError, PyLazyMail, PyLazyMimePart, parse_email, parse_email_tree, walk

MAX_MULTIPART_COUNT = 2000  # the parser needs about 800 bytes of stack per level
MAX_EMBEDDING_DEPTH = 100  # of messages that are attached to each other

_MIN_MULTIPART_BYTES = 30  # a Content-Type header with a boundary, and one delimiter line
_LEAF_TYPES = rb"(?:text|image|audio|video|application|font|model)/"
# These patterns exclude harmless types, because a header can spell a container type as RFC 2047 encoded words.
_POSSIBLE_MULTIPART = re.compile(rb"content-type:(?!\s*(?:%b|message/))" % _LEAF_TYPES, re.IGNORECASE)
_POSSIBLE_EMBEDDING = re.compile(
    rb"content-type:(?!\s*(?:%b|multipart/(?:mixed|alternative|related|signed)))" % _LEAF_TYPES, re.IGNORECASE
)


def parse_message(content: bytes) -> PyLazyMail:
    """Parse `content` without descending into attached messages.

    Raises `ValueError` if it has more than `MAX_MULTIPART_COUNT` multipart containers.
    """
    # Each level needs a delimiter line with hyphens, and counting those is far faster than the search below.
    if len(content) > MAX_MULTIPART_COUNT * _MIN_MULTIPART_BYTES and _count_hyphens(content) > MAX_MULTIPART_COUNT:
        excess_matches = islice(_POSSIBLE_MULTIPART.finditer(content), MAX_MULTIPART_COUNT, None)
        if any(excess_matches):
            raise ValueError(f"MIME nesting exceeds the limit of {MAX_MULTIPART_COUNT:,} multipart containers")
    return parse_email(content, mode="lazy")


def walk_parts(content: bytes, message: PyLazyMail) -> Iterator[PyLazyMimePart]:
    """Yield every MIME part of `content`, including the parts of attached messages.

    `message` is the result of `parse_message(content)`. Raises `ValueError` if an attached message exceeds a limit.
    """
    _check_embedded_messages(message)
    return walk(parse_email_tree(content, mode="lazy"))


def _count_hyphens(content: bytes) -> int:
    """Count with numpy, which is many times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("-")))


def _check_embedded_messages(message: PyLazyMail) -> None:
    """Apply the limits to each attached message after decoding, since base64 hides its structure."""
    contents = _get_embedded_contents(message)
    for _ in range(MAX_EMBEDDING_DEPTH):
        inner_contents: list[bytes] = []
        for content in contents:
            try:
                inner_contents += _get_embedded_contents(parse_message(content))
            except DecodeError:
                # An undecodable text body is tolerated, unless it prevents the check of a deeper message.
                if _POSSIBLE_EMBEDDING.search(content):
                    raise
        if not inner_contents:
            return
        contents = inner_contents
    raise ValueError(f"MIME nesting exceeds the limit of {MAX_EMBEDDING_DEPTH} levels of attached messages")


def _get_embedded_contents(message: PyLazyMail) -> list[bytes]:
    return [attachment.content for attachment in message.attachments if attachment.mimetype == "message/rfc822"]
