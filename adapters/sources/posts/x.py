"""Parses X (Twitter) archives, which write numbers as strings and have no reply counts."""

import html
import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from ebbtide.adapters.sources.posts.archive import Archive
from ebbtide.adapters.sources.posts.base_parser import Account, ArchiveParser, MediaFile, Post

_FILE_SUFFIX_PATTERN = r"(-part\d+)?\.js"  # large files are split into numbered parts
_TRUNCATION_SUFFIX = re.compile(r"…( https://t\.co/\w+)*$")
_LEADING_MENTIONS = re.compile(r"^(@\w+ )+")
_NOTE_MATCH_PREFIX_LENGTH = 40
_NOTE_TIME_TOLERANCE_SECONDS = 2
_MONTH_ABBREVIATIONS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH_DIGITS_BY_ABBREVIATION = {name: f"{number:02}" for number, name in enumerate(_MONTH_ABBREVIATIONS, 1)}


class _Entity(Struct, gc=False):
    """A hashtag, a mention, a link or a media item."""

    text: str = ""
    screen_name: str = ""
    name: str = ""
    id_str: str = ""
    url: str = ""
    expanded_url: str | None = None
    type: str = ""


class _Entities(Struct, gc=False):
    hashtags: list[_Entity] = []
    user_mentions: list[_Entity] = []
    urls: list[_Entity] = []
    media: list[_Entity] = []


class _EditInfo(Struct, gc=False, rename="camel"):
    initial: _EditInfo | None = None
    edit: _EditInfo | None = None
    edit_control_initial: _EditInfo | None = None
    edit_tweet_ids: list[str] = []

    @property
    def latest_version_id(self) -> str | None:
        if nested_info := self.initial or self.edit or self.edit_control_initial:
            return nested_info.latest_version_id
        return self.edit_tweet_ids[-1] if self.edit_tweet_ids else None


class _Tweet(Struct, gc=False):
    tweet: _Tweet | None = None  # older archives lack this wrapper
    id_str: str = ""
    created_at: str = ""
    full_text: str = ""
    favorite_count: int | None = None
    retweet_count: int | None = None
    in_reply_to_status_id_str: str | None = None
    source: str | None = None
    entities: _Entities | None = None
    extended_entities: _Entities | None = None
    edit_info: _EditInfo | None = None


_decode_tweet = msgspec.json.Decoder(_Tweet, strict=False).decode


class XParser(ArchiveParser):
    """Parses tweets. A mentioned account counts as a friend if it and the owner follow each other."""

    network_name = "x"
    post_file_pattern = rf"(tweets?|community-tweets?|twitter-circle-tweet){_FILE_SUFFIX_PATTERN}"
    content_signature = rb'window\.YTD\.\w*tweet|"(tweet|id_str|retweeted)"'

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive)
        for account in self._load_items("account", wrapper_key="account"):
            self.owner = Account(account.get("username", "me").lower(), account.get("accountDisplayName", ""))
        follower_ids = {item.get("accountId") for item in self._load_items("follower", wrapper_key="follower")}
        followed_ids = {item.get("accountId") for item in self._load_items("following", wrapper_key="following")}
        self._mutual_account_ids = follower_ids & followed_ids
        circle_tweets = self._load_items("twitter-circle-tweet", wrapper_key="tweet")
        self._circle_tweet_ids = {tweet.get("id_str") for tweet in circle_tweets}

        # A "note tweet" holds the full text of a long post.
        self._notes_by_timestamp: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
        for note in self._load_items("note-tweet", wrapper_key="noteTweet"):
            with suppress(KeyError, ValueError):
                timestamp = int(datetime.fromisoformat(note["createdAt"]).timestamp())
                self._notes_by_timestamp[timestamp].append(note["core"])

        self._media_file_names_by_tweet_id: defaultdict[str, list[str]] = defaultdict(list)
        for file_name in archive.find_files(r"(\w+_)?tweets?_media/\d+-[^/]+"):
            tweet_id = file_name.rpartition("/")[2].partition("-")[0]
            self._media_file_names_by_tweet_id[tweet_id].append(file_name)

    def parse_post(self, record: msgspec.Raw) -> Post | None:
        tweet = _decode_tweet(record)
        tweet = tweet.tweet or tweet
        tweet_id = tweet.id_str
        if not tweet_id or not tweet.created_at:
            raise ValueError("the tweet lacks 'id_str' or 'created_at'")
        if tweet.edit_info and tweet.edit_info.latest_version_id not in (None, tweet_id):
            return None  # every version of an edited tweet has its own record

        post = Post(
            network_id=tweet_id,
            created_time=_parse_created_at(tweet.created_at),
            url=f"https://x.com/i/status/{tweet_id}",
            app=_parse_app_name(tweet.source or ""),
            reply_to=tweet.in_reply_to_status_id_str or "",
            audience="circle" if tweet_id in self._circle_tweet_ids else "",
        )
        entities = tweet.entities or _Entities()
        text = tweet.full_text
        if "&" in text:
            text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        if self._notes_by_timestamp and _TRUNCATION_SUFFIX.search(text):
            text = self._find_full_text(text, int(post.created_time))
        for link in entities.urls:
            post.link = post.link or link.expanded_url or link.url
            if link.url and link.expanded_url:
                text = text.replace(link.url, link.expanded_url)
        if media_entities := (tweet.extended_entities or entities).media:
            text = text.replace(media_entities[0].url, "").rstrip()
            post.media = self._find_media_files(tweet_id, media_entities)
        post.text = text

        if text.startswith("RT @"):  # the counts and mentions belong to the original tweet
            post.type = "repost"
            return post
        post.like_count = tweet.favorite_count
        post.share_count = tweet.retweet_count
        post.tags = [hashtag.text for hashtag in entities.hashtags]
        mentions = entities.user_mentions
        post.mentions = [Account(mention.screen_name.lower(), mention.name) for mention in mentions]
        if self._mutual_account_ids:
            self.friend_handles.update(
                mention.screen_name.lower() for mention in mentions if mention.id_str in self._mutual_account_ids
            )
        return post

    def _load_items(self, file_stem: str, wrapper_key: str) -> list[dict[str, Any]]:
        """Return the objects in all parts of a file, unwrapping those of the form `{wrapper_key: object}`."""
        documents = self.load_auxiliary_files(file_stem + _FILE_SUFFIX_PATTERN)
        return [item.get(wrapper_key, item) for items in documents for item in items if isinstance(item, dict)]

    def _find_full_text(self, truncated_text: str, timestamp: int) -> str:
        """Return the text of the matching note tweet, or `truncated_text` if there is none.

        A note shares no id with the tweet that shows its beginning, so they are matched by time and text.
        """
        visible_text = _LEADING_MENTIONS.sub("", _TRUNCATION_SUFFIX.sub("", truncated_text))
        prefix = visible_text[:_NOTE_MATCH_PREFIX_LENGTH]
        for note_time in range(timestamp - _NOTE_TIME_TOLERANCE_SECONDS, timestamp + _NOTE_TIME_TOLERANCE_SECONDS + 1):
            for note in self._notes_by_timestamp.get(note_time, ()):
                full_text = str(note.get("text", ""))
                if prefix in full_text:
                    for link in note.get("urls", ()):
                        full_text = full_text.replace(link["shortUrl"], link["expandedUrl"])
                    return full_text
        return truncated_text

    def _find_media_files(self, tweet_id: str, media_entities: list[_Entity]) -> list[MediaFile]:
        """Match media files by the tweet id that starts their name, since not every tweet lists a video's URL."""
        if file_names := self._media_file_names_by_tweet_id.get(tweet_id):
            return [MediaFile(name, "video" if name.endswith(".mp4") else "photo") for name in file_names]
        return [MediaFile(None, "photo" if entity.type in ("photo", "") else "video") for entity in media_entities]


def _parse_created_at(text: str) -> float:
    """Parse a time such as "Thu Apr 23 15:56:28 +0000 2015".

    `strptime` would dominate the run time, and depends on the locale.
    """
    _weekday, month, day, time_of_day, utc_offset, year = text.split()
    iso_text = f"{year}-{_MONTH_DIGITS_BY_ABBREVIATION[month]}-{day}T{time_of_day}{utc_offset}"
    return datetime.fromisoformat(iso_text).timestamp()


@lru_cache(256)
def _parse_app_name(html_link: str) -> str:
    return html.unescape(re.sub("<[^<>]*>", "", html_link))
