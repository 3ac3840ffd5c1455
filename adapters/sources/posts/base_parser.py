"""Defines the network-independent `Post` record and the base class of the archive parsers."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec

from ebbtide.adapters.sources.posts.archive import Archive

type MediaType = Literal["photo", "video"]

# The group matches what must stay unchanged: an escaped backslash, or a complete surrogate pair.
_LONE_SURROGATE_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_JSON_START = re.compile(rb"[\[{]")
_MAX_JSON_PREFIX_BYTES = 200


class Account(msgspec.Struct, gc=False):
    handle: str
    display_name: str


class MediaFile(msgspec.Struct, gc=False):
    file_name: str | None  # None if the archive does not contain the file
    media_type: MediaType
    description: str = ""


class Post(msgspec.Struct, gc=False):
    """One post. A field that the archive does not provide is None or empty."""

    network_id: str
    created_time: float
    text: str = ""
    type: str = ""  # if empty, the mapper infers it from the other fields
    title: str = ""  # names a post that has no text
    url: str = ""
    edited_time: float | None = None
    like_count: int | None = None
    comment_count: int | None = None
    share_count: int | None = None
    audience: str = ""
    reply_to: str = ""  # the network id or the URL of the parent post
    link: str = ""
    app: str = ""
    place_name: str = ""
    tags: Sequence[str] = ()
    mentions: Sequence[Account] = ()
    media: Sequence[MediaFile] = ()


class ArchiveParser:
    """Parses the archive of one social network."""

    network_name: str  # is part of stored ids
    post_file_pattern: str  # matches the names of the files with posts; see `Archive.find_files`
    content_signature: bytes  # a regular expression that recognises such a file by its first bytes

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.owner = Account(handle="me", display_name="")
        self.friend_handles: set[str] = set()

    def split_records(self, json_content: memoryview) -> list[msgspec.Raw]:
        """Return the undecoded records of a file of posts, in file order."""
        return msgspec.json.decode(json_content, type=list[msgspec.Raw])

    def parse_post(self, record: msgspec.Raw) -> Post | None:
        """Return the post in `record`, or None for a valid record that is not a post."""
        raise NotImplementedError

    def load_auxiliary_files(self, pattern: str) -> list[Any]:
        """Return the decoded JSON of the files that match `pattern`.

        Corrupt files are skipped, because posts can be read without them.
        """
        documents = []
        for file_name in self.archive.find_files(pattern):
            with suppress(ValueError, OSError, RecursionError):
                json_content = strip_javascript_prefix(self.archive.read_file(file_name))
                documents.append(json.loads(bytes(json_content)))
        return documents


def strip_javascript_prefix(content: bytes) -> memoryview:
    """Return the JSON in `content`, without the JavaScript assignment that X writes before it."""
    match = _JSON_START.search(content, 0, _MAX_JSON_PREFIX_BYTES)
    json_offset = match.start() if match else 0
    return memoryview(content)[json_offset:]


def replace_lone_surrogates(content: bytes) -> bytes:
    """Replace each escaped lone surrogate with U+FFFD, which preserves all byte offsets.

    A text that the network truncated can end in half an emoji.
    """
    return _LONE_SURROGATE_ESCAPE.sub(lambda match: match[1] or b"\\ufffd", content)
