"""The source `activitywatch`: reads ActivityWatch's export files, or the REST API of its server."""

import os
import re
import tomllib
import zlib
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, quote, unquote, urlencode, urlsplit

import msgspec

from ebbtide.adapters.sources.reader import DesktopLogReader, Report, Unit
from ebbtide.adapters.sources.reference_resolver import parse_local_path
from ebbtide.engine.service.sources import is_url

if TYPE_CHECKING:
    from urllib.request import OpenerDirector

_SUPPORTED_BUCKET_TYPES = ("currentwindow", "app.editor.activity", "web.tab.current")
_DEFAULT_PORT = 5600
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_MAX_JSON_BYTES = 2_000_000_000
_REQUEST_TIMEOUT_SECONDS = 60
_MIN_WINDOW_FOCUS_SECONDS = 2  # switching between windows briefly focuses the ones in between

_TITLE_REFERENCE_PREFIX = "title:"
# A dash or similar between spaces, a square bracket, or a parenthesis that does not enclose a counter such as "(1)".
_TITLE_SEPARATOR = re.compile(r" [-–—|·] | ?[\[\]] ?| \((?=[~/])|(?<=\w) \((?!\d+\))")  # noqa: RUF001
_UNSAVED_MARKERS = "*●•"
_MAX_JOINED_SEGMENTS = 5


class _Bucket(msgspec.Struct):
    type: str = ""
    events: list[msgspec.Raw] | None = None  # decoded one by one, so that an invalid event is skipped alone


class _Export(msgspec.Struct):
    buckets: dict[str, _Bucket]


class _EventData(msgspec.Struct):
    title: str | None = None
    file: str | None = None
    url: str | None = None


class _Event(msgspec.Struct):
    timestamp: datetime
    data: _EventData
    duration: float = 0


_decode_event = msgspec.json.Decoder(_Event).decode


class ActivityWatchSource(DesktopLogReader):
    """A unit is an export file, or one bucket of a server. A bucket's cursor is a Unix timestamp."""

    endings = (".json",)
    accepts_urls = True

    def units(self, root: str) -> Iterable[Unit]:
        return _fetch_bucket_units(root) if is_url(root) else super().units(root)

    def read(self, unit: Unit, report: Report) -> None:
        if is_url(unit.path):
            self._read_server_bucket(unit, report)
        else:
            self._read_export_file(unit, report)

    def _read_server_bucket(self, unit: Unit, report: Report) -> None:
        query = {}
        if unit.start_offset:
            query["start"] = datetime.fromtimestamp(unit.start_offset, UTC).isoformat()
        raw_events = msgspec.json.decode(_fetch_url(f"{unit.path}?{urlencode(query)}"), type=list[msgspec.Raw])
        latest_start_time = self._report_events(raw_events, report)
        # The next request includes the latest event again, because heartbeats may still extend it.
        report.cursor = max(unit.start_offset, int(latest_start_time) - 1)

    def _read_export_file(self, unit: Unit, report: Report) -> None:
        export = msgspec.json.decode(unit.read(_MAX_JSON_BYTES).removeprefix(BOM_UTF8), type=_Export)
        for bucket_name, bucket in export.buckets.items():
            if bucket.type in _SUPPORTED_BUCKET_TYPES and bucket.events:
                self._report_events(bucket.events, report, location_suffix=f" of {bucket_name}")

    def _report_events(self, raw_events: list[msgspec.Raw], report: Report, location_suffix: str = "") -> float:
        """Report a use for each event that refers to a file. Return the latest start time, capped at the present."""
        latest_start_time = 0.0
        for number, raw_event in enumerate(raw_events, 1):
            try:
                event = _decode_event(raw_event)
            except msgspec.MsgspecError as error:
                report.skip(f"event {number}{location_suffix}", error)
                continue
            start = event.timestamp if event.timestamp.tzinfo else event.timestamp.replace(tzinfo=UTC)
            start_time = start.timestamp()
            latest_start_time = max(latest_start_time, min(start_time, self.scan_context.now))
            if reference := _build_reference(event):
                report.use(reference, start_time)
        return latest_start_time

    def resolve(self, reference: str) -> Collection[int]:
        """Resolve a window title as well as a path. A title that matches several files counts for none of them."""
        if not reference.startswith(_TITLE_REFERENCE_PREFIX):
            return super().resolve(reference)
        title = reference.removeprefix(_TITLE_REFERENCE_PREFIX)
        segments = [segment.strip(" " + _UNSAVED_MARKERS) for segment in _TITLE_SEPARATOR.split(title)]
        directories = [
            os.path.expanduser(segment.rstrip(")")) for segment in segments if segment.startswith(("/", "~"))
        ]
        # A file name can itself contain " - ", so the leading segments are tried together first, longest first.
        max_count = min(len(segments), _MAX_JOINED_SEGMENTS)
        joined_segments = [" - ".join(segments[:count]) for count in range(max_count, 1, -1)]
        for candidate in joined_segments + segments:
            if rows := self._resolve_title_candidate(candidate, directories):
                return rows
        return ()

    def _resolve_title_candidate(self, candidate: str, directories: list[str]) -> Collection[int]:
        """Resolve a path or a file name. If the title has `directories`, a file name is looked up only in those."""
        if candidate.startswith(("/", "~/")):
            return super().resolve(os.path.expanduser(candidate))
        if "." not in candidate[1:]:
            return ()
        if not directories:
            return self.row_resolver.find_by_name(candidate)
        paths = [os.path.join(directory, candidate) for directory in directories]
        return [row for path in paths for row in self.row_resolver.find_by_id(path)]

    @classmethod
    def discover(cls) -> list[str]:
        from platformdirs import user_data_dir

        return [f"http://localhost:{_DEFAULT_PORT}"] if os.path.isdir(user_data_dir("activitywatch")) else []


def _build_reference(event: _Event) -> str | None:
    """Return a local path or a window title reference for `event`, or None if it does not indicate a file's use."""
    if address := event.data.file or event.data.url:
        if address.startswith("file:"):
            address = address.partition("#")[0]
        return parse_local_path(address)
    title = event.data.title
    if title and "." in title and event.duration >= _MIN_WINDOW_FOCUS_SECONDS:
        return _TITLE_REFERENCE_PREFIX + title
    return None


def _fetch_bucket_units(server_url: str) -> Iterator[Unit]:
    """Yield a unit for each supported bucket on the server.

    The fingerprint is a checksum of the latest event: all activity either adds an event or extends that one.
    """
    buckets_url = server_url.rstrip("/").removesuffix("/api/0").removesuffix("/api") + "/api/0/buckets/"
    buckets = msgspec.json.decode(_fetch_url(buckets_url), type=dict[str, _Bucket])
    for bucket_name, bucket in buckets.items():
        if bucket.type in _SUPPORTED_BUCKET_TYPES:
            events_url = f"{buckets_url}{quote(bucket_name, safe='')}/events"
            latest_event = _fetch_url(f"{events_url}?limit=1")
            yield Unit(events_url, server_url, fingerprint=(zlib.crc32(latest_event),))


@cache
def _get_url_opener() -> OpenerDirector:
    """Return an opener that uses no proxy and follows no redirect, because activity data is private."""
    from urllib.request import (
        HTTPDefaultErrorHandler,
        HTTPErrorProcessor,
        HTTPHandler,
        HTTPSHandler,
        OpenerDirector,
        UnknownHandler,
    )

    opener = OpenerDirector()
    for handler_class in (HTTPHandler, HTTPSHandler, HTTPErrorProcessor, HTTPDefaultErrorHandler, UnknownHandler):
        opener.add_handler(handler_class())
    return opener


def _fetch_url(url: str) -> bytes:
    """Return the response body for `url`. The URL's password, if it has one, is sent as the API key.

    Raises:
        PermissionError: If the server responds with 401 Unauthorized.
    """
    from urllib.error import HTTPError
    from urllib.request import Request

    parsed_url = urlsplit(url)
    api_key = unquote(parsed_url.password) if parsed_url.password else _read_local_api_key(parsed_url)
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    host_and_port = parsed_url.netloc.rpartition("@")[2]
    request = Request(parsed_url._replace(netloc=host_and_port).geturl(), headers=headers)
    try:
        with _get_url_opener().open(request, timeout=_REQUEST_TIMEOUT_SECONDS) as response:
            return bytes(response.read(_MAX_JSON_BYTES))
    except HTTPError as error:
        error.close()
        if error.code != HTTPStatus.UNAUTHORIZED:
            raise
        problem = "rejected the API key" if api_key else "requires an API key"
        raise PermissionError(f"the server {problem}; put ':KEY@' before the host in the source's URL") from None


def _read_local_api_key(url: SplitResult) -> str | None:
    """Return the API key from the configuration of aw-server-rust, if `url` is the local server that it configures."""
    from platformdirs import user_config_path

    config_path = user_config_path("activitywatch") / "aw-server-rust" / "config.toml"
    if url.hostname not in _LOOPBACK_HOSTS or not config_path.is_file():
        return None
    with config_path.open("rb") as file:
        config = tomllib.load(file)
    if config.get("port", _DEFAULT_PORT) != url.port:
        return None
    api_key: str | None = config.get("auth", {}).get("api_key")
    return api_key
