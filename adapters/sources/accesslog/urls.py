"""Parses and normalises URLs, so that equivalent spellings compare equal."""

import re
import unicodedata
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from ebbtide.adapters.sources.dokuwiki.page_ids import WikiTarget

_URL_COMPONENTS = re.compile(r"(?:https?://([^/?#]*))?([^?#]*)\??([^#]*)", re.IGNORECASE)
_IGNORED_HOST_TEXT = re.compile(r"^www\.|:\d+$|^[-_]$")  # a www prefix, a port, or a placeholder for no host
_INDEX_FILE_NAME = re.compile(r"(?<=/)index\.(?:html?|php)$")
_NON_PAGE_PATH = re.compile(
    r"\.(?:css|m?js|map|wasm|webmanifest|png|jpe?g|gif|svgz?|ico|webp|avif|bmp|woff2?|[ot]tf|eot)$"
    r"|/lib/exe/|/\.well-known/|\0",
    re.IGNORECASE,
)
_WIKI_BASE_PATH = re.compile(r"([^?]*?)/(?:doku\.php|_media/|lib/exe/)")
_WIKI_SCRIPT_AND_NAME = re.compile(r"/(doku\.php|lib/exe/fetch\.php|_media)(?:/(.*)|$)")


class Url(NamedTuple):
    """A URL with a normalised host and a percent-decoded path and query."""

    host: str
    path: str
    query: dict[str, str]

    @classmethod
    def from_text(cls, text: str, default_host: str = "", encoding: str = "utf-8") -> Url:
        """Parse an absolute URL or a request target. `encoding` applies to percent-encoded bytes."""
        match = _URL_COMPONENTS.match(text)
        assert match  # every group of the pattern is optional
        raw_host, raw_path, raw_query = match.groups()
        host = _IGNORED_HOST_TEXT.sub("", (raw_host or default_host).lower())
        path = re.sub("//+", "/", "/" + _decode_component(raw_path, encoding))
        query = {}
        for parameter in filter(None, raw_query.split("&")):
            name, _, value = parameter.replace("+", " ").partition("=")
            query[_decode_component(name, encoding)] = _decode_component(value, encoding)
        return cls(host, path, query)

    @property
    def canonical_path(self) -> str:
        """The path without a trailing slash or index file name, so that all URLs of a directory share it."""
        return _INDEX_FILE_NAME.sub("", self.path).rstrip("/")

    @property
    def page_id(self) -> str:
        """The id for a page that only the log mentions, or "" for styles, scripts, images, fonts and wiki actions."""
        if _NON_PAGE_PATH.search(self.path) or self.is_wiki_action:
            return ""
        path = _INDEX_FILE_NAME.sub("", self.path)
        if self.path.endswith(("/", "/doku.php", "/index.php")) and self.query.get("id"):
            return f"{path}?id={self.query['id']}"
        return path

    @property
    def wiki_target(self) -> WikiTarget | None:
        """The requested page or media file if the path names a DokuWiki script, otherwise None."""
        match = _WIKI_SCRIPT_AND_NAME.search(self.path)
        if not match:
            return None
        script, name_in_path = match.groups("")
        is_media = script != "doku.php"
        name_in_query = self.query.get("media" if is_media else "id")
        return WikiTarget(is_media, name_in_query or name_in_path)

    @property
    def is_wiki_action(self) -> bool:
        """Whether DokuWiki responds with an editor, a search, an index or similar instead of the page."""
        if self.query.get("do", "show") not in ("show", ""):
            return True
        return any(name == "idx" or name.startswith("do[") for name in self.query)


def extract_wiki_base_path(target: str) -> str | None:
    """Return the URL path of the DokuWiki installation if `target` requests one of its scripts, otherwise None."""
    match = _WIKI_BASE_PATH.match(target)
    return Url.from_text(match[1]).canonical_path if match else None


def _decode_component(component: str, encoding: str) -> str:
    if component.isascii() and "%" not in component:
        return component
    raw_bytes = unquote_to_bytes(component.encode(errors="surrogateescape"))
    return unicodedata.normalize("NFC", raw_bytes.decode(encoding, "surrogateescape"))
