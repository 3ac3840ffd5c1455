"""Parses Mastodon archives, which are ActivityPub outboxes.

Only newer archives have like and boost counts, and none has reply counts.
"""

import html
import re
from datetime import datetime
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct

from ebbtide.adapters.sources.posts.archive import Archive
from ebbtide.adapters.sources.posts.base_parser import Account, ArchiveParser, MediaFile, Post

_PUBLIC_COLLECTION_URL = "https://www.w3.org/ns/activitystreams#Public"
# The path before this directory depends on the server's storage, and differs between a URL and its archived file.
_MEDIA_DIRECTORY = "media_attachments/"
_HTML_TAG = re.compile("<[^<>]*>")
_EXTERNAL_LINK = re.compile(r'<a href="([^"]*)"(?![^>]*class="[^"]*(?:mention|hashtag))')


class _Entity(Struct, gc=False, rename="camel"):
    """A tag, an attachment, a poll option or a counter."""

    type: str = ""
    name: str | None = None
    url: str = ""
    href: str = ""
    media_type: str | None = None
    total_items: int | None = None


class _Note(Struct, gc=False, rename="camel"):
    """ActivityPub's object for a post. `one_of` and `any_of` hold the options of a poll."""

    id: str
    published: datetime
    url: str | None = None
    updated: datetime | None = None
    summary: str | None = None
    content: str | None = None
    in_reply_to: str | None = None
    to: list[str] = []
    cc: list[str] | None = None
    attachment: list[_Entity] | None = None
    tag: list[_Entity] | None = None
    one_of: list[_Entity] = []
    any_of: list[_Entity] = []
    likes: _Entity | None = None
    shares: _Entity | None = None


class _Activity(Struct, gc=False):
    type: str
    object: _Note | str
    id: str = ""
    published: datetime | None = None
    to: list[str] = []
    cc: list[str] = []


class _Outbox(Struct, rename="camel"):
    ordered_items: list[msgspec.Raw]


_decode_activity = msgspec.json.Decoder(_Activity).decode


class MastodonParser(ArchiveParser):
    """Parses Create activities as posts, and Announce activities (boosts) as reposts."""

    network_name = "mastodon"
    post_file_pattern = r"outbox\.json"
    content_signature = rb'activitystreams|"orderedItems"'

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive)
        for actor in self.load_auxiliary_files(r"actor\.json"):
            hostname = urlsplit(actor.get("id", "")).hostname
            self.owner = Account(f"{actor.get('preferredUsername')}@{hostname}".lower(), actor.get("name"))
        self._file_names_by_media_path = {
            name.rpartition(_MEDIA_DIRECTORY)[2]: name for name in archive.file_names if _MEDIA_DIRECTORY in name
        }

    def split_records(self, json_content: memoryview) -> list[msgspec.Raw]:
        return msgspec.json.decode(json_content, type=_Outbox).ordered_items

    def parse_post(self, record: msgspec.Raw) -> Post | None:
        activity = _decode_activity(record)
        if activity.type == "Announce" and activity.published:
            # A boost of the owner's own private post embeds that post instead of its URL.
            boosted_url = activity.object if isinstance(activity.object, str) else activity.object.id
            return Post(
                network_id=_extract_status_id(activity.id.removesuffix("/activity")),
                created_time=activity.published.timestamp(),
                type="repost",
                title=f"A boost of {boosted_url}",
                link=boosted_url,
                audience=_classify_audience(activity.to, activity.cc),
            )
        if activity.type == "Create" and isinstance(activity.object, _Note):
            return self._convert_note(activity.object)
        return None

    def _convert_note(self, note: _Note) -> Post:
        html_content = note.content or ""
        text = _convert_html_to_text(html_content)
        poll_lines = [f"• {option.name}" for option in note.one_of or note.any_of]
        if note.summary or poll_lines:
            text = "\n".join(filter(None, [note.summary, text, *poll_lines]))
        post = Post(
            network_id=_extract_status_id(note.id),
            created_time=note.published.timestamp(),
            text=text,
            type="poll" if poll_lines else "",
            url=note.url or note.id,
            edited_time=note.updated.timestamp() if note.updated else None,
            like_count=note.likes.total_items if note.likes else None,
            share_count=note.shares.total_items if note.shares else None,
            audience=_classify_audience(note.to, note.cc or []),
            media=[self._build_media_file(attachment) for attachment in note.attachment or () if attachment.url],
        )
        if parent_url := note.in_reply_to:
            is_self_reply = parent_url.rpartition("/")[0] == note.id.rpartition("/")[0]
            post.reply_to = _extract_status_id(parent_url) if is_self_reply else parent_url
        if link_match := _EXTERNAL_LINK.search(html_content):
            post.link = html.unescape(link_match[1])
        if note.tag:
            post.tags = [tag.name.removeprefix("#") for tag in note.tag if tag.type == "Hashtag" and tag.name]
            post.mentions = [
                Account(tag.name.lstrip("@").lower(), tag.name)
                for tag in note.tag
                if tag.type == "Mention" and tag.name
            ]
        return post

    def _build_media_file(self, attachment: _Entity) -> MediaFile:
        media_path = unquote(attachment.url.rpartition(_MEDIA_DIRECTORY)[2])
        return MediaFile(
            file_name=self._file_names_by_media_path.get(media_path),
            media_type="photo" if (attachment.media_type or "").startswith("image") else "video",
            description=attachment.name or "",
        )


def _convert_html_to_text(html_content: str) -> str:
    html_with_newlines = html_content.replace("</p><p>", "\n\n").replace("<br", "\n<br")
    return html.unescape(_HTML_TAG.sub("", html_with_newlines))


def _extract_status_id(url: str) -> str:
    return url.rpartition("/")[2]


def _classify_audience(to_urls: list[str], cc_urls: list[str]) -> str:
    if _PUBLIC_COLLECTION_URL in to_urls:
        return "public"
    if _PUBLIC_COLLECTION_URL in cc_urls:
        return "unlisted"
    return "followers" if any(url.endswith("/followers") for url in to_urls) else "direct"
