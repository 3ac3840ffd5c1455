"""Reports the posts of an archive as things, with their media files, people and events."""

import time
import zlib
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from ebbtide.adapters.sources.posts.archive import Archive
from ebbtide.adapters.sources.posts.base_parser import (
    ArchiveParser,
    Post,
    replace_lone_surrogates,
    strip_javascript_prefix,
)
from ebbtide.adapters.sources.report import Report, describe_read_error
from ebbtide.adapters.targets.content_reader import format_byte_range_path
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.schema import SECONDS_PER_DAY

_MAX_NAME_LENGTH = 70


class _PostRecord(msgspec.Struct, gc=False):
    """A post, and the location of its JSON record in the archive."""

    post: Post
    byte_range_path: str
    size: int
    checksum: int


def report_posts(parser: ArchiveParser, file_names: list[str], report: Report) -> None:
    """Report the posts in `file_names`. If several records have the same network id, the last one wins.

    Raises:
        ValueError: A file cannot be decoded, or there are invalid records and no valid post.
    """
    records_by_network_id: dict[str, _PostRecord] = {}
    for file_name in file_names:
        try:
            for record in _read_post_records(parser, file_name, report):
                records_by_network_id[record.post.network_id] = record
        except (ValueError, RecursionError) as error:
            cause = "it is truncated; download it again" if "truncated" in str(error) else describe_read_error(error)
            raise ValueError(f"{file_name}: {cause}") from None
    if not records_by_network_id:
        if report.skipped_record_count:
            raise ValueError(report.first_skip_reason)
        return

    records = list(records_by_network_id.values())
    thing_ids_by_network_id = {
        network_id: f"{parser.archive.root}/{network_id}" for network_id in records_by_network_id
    }
    report.things(list(thing_ids_by_network_id.values()), "post", **_build_columns(records, parser.network_name))
    _report_relations(parser, [record.post for record in records], thing_ids_by_network_id, report)


def _read_post_records(parser: ArchiveParser, file_name: str, report: Report) -> Iterator[_PostRecord]:
    """Yield the valid posts of one file, and record the invalid ones in `report` as skipped."""
    content = parser.archive.read_file(file_name)
    original_content = memoryview(content)  # checksums must cover the bytes on disk
    try:
        raw_records = parser.split_records(strip_javascript_prefix(content))
    except msgspec.DecodeError:
        content = replace_lone_surrogates(content)
        raw_records = parser.split_records(strip_javascript_prefix(content))

    container_path, file_offset, deflate_offset = parser.archive.locate_content(file_name)
    max_timestamp = time.time() + SECONDS_PER_DAY
    record_end = 0
    for record_number, raw_record in enumerate(raw_records, 1):
        # Only a comma separates consecutive records, so the first byte suffices to find all but the first record.
        search_bytes = memoryview(raw_record) if record_number == 1 else memoryview(raw_record)[:1]
        record_start = content.index(search_bytes, record_end)
        size = len(raw_record)
        record_end = record_start + size
        try:
            post = parser.parse_post(raw_record)
            if post is None:
                continue
            if "/" in post.network_id or not post.network_id.strip("."):  # it becomes a path component
                raise ValueError(f"invalid post id {post.network_id[:50]!r}")
            if post.created_time > max_timestamp:
                raise ValueError(f"timestamp {post.created_time:.0f} is in the future")
        except Exception as error:
            report.skip(f"{file_name}, post {record_number}", describe_read_error(error))
            continue
        post.type = post.type or _infer_post_type(post)
        checksum = zlib.crc32(original_content[record_start:record_end])
        path = format_byte_range_path(container_path, file_offset + record_start, size, checksum, deflate_offset)
        yield _PostRecord(post, path, size, checksum)


def _infer_post_type(post: Post) -> str:
    if post.media:
        has_photo = any(media_file.media_type == "photo" for media_file in post.media)
        return "photo" if has_photo else "video"
    if post.link:
        return "link"
    return "checkin" if post.place_name else "status"


def _build_columns(records: list[_PostRecord], network_name: str) -> dict[str, list[Any]]:
    """Return the values of each field, with one value per record."""
    posts = [record.post for record in records]
    return {
        "name": [_build_post_name(post) for post in posts],
        "ext": ["json"] * len(posts),
        "media": [str(len(post.media)) if post.media else "" for post in posts],
        "type": [post.type for post in posts],
        "text": [post.text for post in posts],
        "url": [post.url for post in posts],
        "audience": [post.audience for post in posts],
        "reply_to": [post.reply_to for post in posts],
        "link": [post.link for post in posts],
        "app": [post.app for post in posts],
        "place": [post.place_name for post in posts],
        "likes": _format_counts([post.like_count for post in posts]),
        "comments": _format_counts([post.comment_count for post in posts]),
        "shares": _format_counts([post.share_count for post in posts]),
        # The create event normally supplies this field, but no event can predate 1970.
        "created": [post.created_time if post.created_time <= 0 else None for post in posts],
        "size": [record.size for record in records],
        internal_fields.BYTE_RANGE: [record.byte_range_path for record in records],
        # A post is not a file, so its creation time and checksum stand in for the mtime and ctime.
        internal_fields.INODE: [0] * len(posts),
        internal_fields.MTIME: [post.created_time for post in posts],
        internal_fields.CTIME: [record.checksum for record in records],
        internal_fields.MESSAGE_ID_HASH: [
            int.from_bytes(blake2b(f"{network_name} {post.network_id}".encode(), digest_size=6).digest())
            for post in posts
        ],
    }


def _format_counts(counts: list[int | None]) -> list[str | None]:
    return [None if count is None else str(count) for count in counts]


def _build_post_name(post: Post) -> str:
    name = post.text[: _MAX_NAME_LENGTH + 1].replace("\n", " ") or post.title or f"A {post.type}"
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[:_MAX_NAME_LENGTH].rstrip()}…"


def _report_relations(
    parser: ArchiveParser, posts: list[Post], thing_ids_by_network_id: dict[str, str], report: Report
) -> None:
    """Report the author, events, tags, replies, mentions and media of `posts`, and the people involved."""
    author_id = f"{parser.network_name}:{parser.owner.handle}"
    display_names_by_handle = {parser.owner.handle: parser.owner.display_name}
    post_ids = list(thing_ids_by_network_id.values())
    report.links(post_ids, "author", [author_id] * len(post_ids))

    for post, post_id in zip(posts, post_ids, strict=True):
        report.event(post_id, "create", post.created_time, author_id)
        if post.edited_time:
            report.event(post_id, "edit", post.edited_time, author_id)
        if post.tags:
            report.describe(post_id, tags=post.tags)
        if post.reply_to in thing_ids_by_network_id:
            report.link(post_id, "links_to", thing_ids_by_network_id[post.reply_to])
        for account in post.mentions:
            display_names_by_handle.setdefault(account.handle, account.display_name)
            report.link(post_id, "shared_with", f"{parser.network_name}:{account.handle}")
        if post.media:
            _report_media_files(parser.archive, post, post_id, author_id, report)

    for handle, display_name in display_names_by_handle.items():
        role = "friend" if handle in parser.friend_handles else ""
        report.thing(f"{parser.network_name}:{handle}", "person", name=display_name or handle, role=role)


def _report_media_files(archive: Archive, post: Post, post_id: str, author_id: str, report: Report) -> None:
    for media_file in post.media:
        if not media_file.file_name:
            continue
        with report.record(media_file.file_name):
            media_id = f"{archive.root}/{media_file.file_name}"
            report.thing(
                media_id,
                "image" if media_file.media_type == "photo" else "file",
                attached_to=post_id,
                description=media_file.description,
                created=post.created_time,
                **archive.get_file_fields(media_file.file_name),
            )
            report.event(media_id, "create", post.created_time, author_id)
