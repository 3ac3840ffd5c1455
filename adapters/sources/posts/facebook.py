"""Parses Facebook's JSON archives, in which a post has no id, like count or audience."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from ebbtide.adapters.sources.posts.archive import Archive
from ebbtide.adapters.sources.posts.base_parser import Account, ArchiveParser, MediaFile, Post

_PHOTO_EXTENSIONS = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".heic")


class _Entity(Struct, gc=False):
    """A media item, a link, a location, an event, a poll, a poll option or a person."""

    name: str = ""
    title: str = ""
    description: str = ""
    uri: str = ""
    url: str = ""
    text: str = ""
    question: str = ""
    option: str = ""
    options: tuple[_Entity, ...] = ()
    photos: tuple[_Entity, ...] = ()
    comments: list[msgspec.Raw] | None = None


class _DataItem(Struct, gc=False):
    """An element of the `data` list of a post or an attachment."""

    post: str = ""
    text: str = ""
    update_timestamp: float = 0
    media: _Entity | None = None
    external_context: _Entity | None = None
    location: _Entity | None = msgspec.field(default=None, name="place")
    life_event: _Entity | None = None
    event: _Entity | None = None
    note: _Entity | None = None
    poll: _Entity | None = None


class _Attachment(Struct, gc=False):
    data: tuple[_DataItem, ...] = ()


class _FacebookPost(Struct, gc=False):
    timestamp: float
    title: str | None = None
    data: tuple[_DataItem, ...] = ()
    attachments: tuple[_Attachment, ...] = ()
    tags: tuple[_Entity | str, ...] = ()


class _LegacyPostFile(Struct):
    """The top-level object of the oldest archives. Newer ones have a plain list."""

    status_updates: list[msgspec.Raw] | None = None


_decode_post = msgspec.json.Decoder(_FacebookPost).decode
_decode_post_file = msgspec.json.Decoder(list[msgspec.Raw] | _LegacyPostFile).decode


class FacebookParser(ArchiveParser):
    """Parses Facebook posts. A post's id is its timestamp, and a person's handle is their lower-case name."""

    network_name = "facebook"
    post_file_pattern = r"your_posts[^/]*\.json"
    content_signature = rb'"timestamp"'

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive)
        self._post_counts_by_timestamp: dict[int, int] = {}
        self._file_names_by_base_name = {name.rpartition("/")[2]: name for name in archive.file_names}
        # The top-level key of these files differs between archive versions, so all values are used.
        with suppress(LookupError, TypeError, AttributeError):
            for document in self.load_auxiliary_files(r"(your_)?friends\.json"):
                self.friend_handles |= {
                    _repair_encoding(friend["name"]).lower() for friends in document.values() for friend in friends
                }
        with suppress(LookupError, TypeError, AttributeError):
            for document in self.load_auxiliary_files(r"profile_information\.json"):
                (full_name,) = (profile["name"]["full_name"] for profile in document.values())
                self.owner = _build_account(full_name)

    def split_records(self, json_content: memoryview) -> list[msgspec.Raw]:
        post_file: list[msgspec.Raw] | _LegacyPostFile = _decode_post_file(json_content)
        if isinstance(post_file, list):
            return post_file
        if post_file.status_updates is None:  # a file with a single post has no enclosing list
            return [msgspec.Raw(json_content)]
        return post_file.status_updates

    def parse_post(self, record: msgspec.Raw) -> Post:
        raw_post = _decode_post(record)
        post = Post(self._allocate_post_id(int(raw_post.timestamp)), raw_post.timestamp)
        texts = []
        media_entities: list[_Entity] = []
        for item in raw_post.data:
            if item.post:
                texts.append(item.post)
            if item.update_timestamp > post.created_time:
                post.edited_time = item.update_timestamp
        for attachment in raw_post.attachments:
            for item in attachment.data:
                _fill_missing_fields(post, item)
                texts += _extract_texts(item)
                if item.media:
                    media_entities.append(item.media)
                elif item.life_event:
                    media_entities += item.life_event.photos

        text = texts[0] if len(texts) == 1 else "\n".join(dict.fromkeys(filter(None, texts)))
        if media_entities:
            text = text or media_entities[0].description
            post.media = [self._build_media_file(entity) for entity in media_entities]
            comment_counts = [len(entity.comments) for entity in media_entities if entity.comments is not None]
            post.comment_count = sum(comment_counts) if comment_counts else None
        post.text = _repair_encoding(text)
        post.title = "" if post.text else _repair_encoding(raw_post.title or "")
        if "#" in post.text:
            post.tags = _extract_hashtags(post.text)
        post.mentions = [_build_account(tag if isinstance(tag, str) else tag.name) for tag in raw_post.tags]
        return post

    def _allocate_post_id(self, timestamp: int) -> str:
        """Return `timestamp` as an id. Further posts in the same second get the suffixes -2, -3 and so on."""
        post_count = self._post_counts_by_timestamp.get(timestamp, 0) + 1
        self._post_counts_by_timestamp[timestamp] = post_count
        return str(timestamp) if post_count == 1 else f"{timestamp}-{post_count}"

    def _build_media_file(self, entity: _Entity) -> MediaFile:
        # The URI is relative to the archive's root, which may be a directory inside the zip.
        relative_path = _repair_encoding(entity.uri)
        file_name = self._file_names_by_base_name.get(relative_path.rpartition("/")[2])
        is_in_archive = file_name and f"/{file_name}".endswith(f"/{relative_path}")
        return MediaFile(
            file_name=file_name if is_in_archive else None,
            media_type="photo" if entity.uri.lower().endswith(_PHOTO_EXTENSIONS) else "video",
            description=_repair_encoding(entity.description),
        )


def _fill_missing_fields(post: Post, attachment_item: _DataItem) -> None:
    """Set the link, place name and type of `post`, unless an earlier attachment has set them."""
    if attachment_item.external_context and not post.link:
        post.link = _repair_encoding(attachment_item.external_context.url)
    if attachment_item.location and not post.place_name:
        post.place_name = _repair_encoding(attachment_item.location.name)
    if attachment_item.life_event and not post.type:
        post.type = "life-event"
    if attachment_item.poll and not post.type:
        post.type = "poll"


def _extract_texts(attachment_item: _DataItem) -> list[str]:
    """Return all text fields of an attachment, including empty ones."""
    texts = []
    for entity in (attachment_item.life_event, attachment_item.event, attachment_item.note, attachment_item.poll):
        if entity:
            texts += [entity.name, entity.title, entity.description, entity.text, entity.question]
            texts += [f"- {poll_option.option}" for poll_option in entity.options]
    texts.append(attachment_item.text)
    return texts


def _extract_hashtags(text: str) -> list[str]:
    return [word[1:].rstrip(".,!?") for word in text.split() if word[0] == "#" and word[1:2].isalpha()]


def _build_account(raw_name: str) -> Account:
    name = _repair_encoding(raw_name)
    return Account(handle=name.lower(), display_name=name)


def _repair_encoding(text: str) -> str:
    """Undo Facebook's double encoding, which writes each UTF-8 byte as a Latin-1 character."""
    try:
        return text if text.isascii() else text.encode("latin-1").decode()
    except UnicodeError:
        return text
