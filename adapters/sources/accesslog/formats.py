"""Parses access log lines in the NCSA (Common, Combined), W3C and JSON formats, detecting the format per line."""

import json
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

ROBOTS_PATH = "/robots.txt"
MISSING_VALUES = ("", "-")  # how logs write a field that has no value

_QUOTED_TEXT = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
_NCSA_LINE = re.compile(
    r"(?:(\S++)(?<!,) (?!- ))?"  # optional virtual host
    r"((?:\S++(?<=,) )*+\S++) "  # client address, or a comma-separated chain of proxies
    r"\S++ ([^\[]+) "  # identd name and user
    r"\[([^\]]++)\] "  # time
    rf'"({_QUOTED_TEXT})" '  # request line
    r"(\d{3}) [\d-]++"  # status and response size
    rf'(?: "{_QUOTED_TEXT}" "({_QUOTED_TEXT})"|$| (?!"))'  # optional referrer and user agent
)
_W3C_QUOTED_OR_PLAIN_VALUE = re.compile(r'"[^"]*"(?!\S)|\S+')
_MONTH_ABBREVIATIONS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_MAX_EPOCH_SECONDS = 1e11  # a larger timestamp is in milliseconds
# JSON logs have no standard keys. These are nginx's variable names, Caddy's keys and other common choices.
_JSON_KEYS_BY_FIELD = {
    "time": ("time_iso8601", "time_local", "msec", "ts", "time", "timestamp", "@timestamp", "date"),
    "target": ("request_uri", "uri", "path", "url"),
    "method": ("request_method", "method"),
    "host": ("host", "http_host", "server_name", "vhost"),
    "client": ("client_ip", "remote_addr", "remote_ip", "ip"),
    "user": ("remote_user", "user_id", "user"),
    "user_agent": ("http_user_agent", "user_agent", "agent"),
}


class Request(NamedTuple):
    """A successful GET request, or any GET request for `ROBOTS_PATH`. Unknown fields are in `MISSING_VALUES`."""

    time: float  # in whole seconds, so that the logs of a proxy and of the server behind it agree
    host: str
    target: str  # the percent-encoded path and query
    client: str
    user: str
    user_agent: str


class LogLineParser:
    """Parses the lines of one log file in order."""

    def __init__(self) -> None:
        self._w3c_columns: list[str] = []  # from the latest `#Fields` directive; a log may contain several

    def parse_line(self, line: str) -> Request | None:
        """Return the request in the non-empty `line`, or None for a directive or an irrelevant request.

        A malformed line raises an exception whose message may quote the line, so callers must not display it.
        """
        if line[0] == "{":
            return _parse_json_line(line)
        if line[0] == "#":
            if line.startswith("#Fields:"):
                self._w3c_columns = line.lower().split()[1:]
            return None
        if self._w3c_columns:
            return _parse_w3c_line(self._w3c_columns, line)

        match = _NCSA_LINE.match(line)
        if not match:
            raise ValueError("the line does not match the NCSA format")
        host, client, user, time_text, request_line, status, user_agent = match.groups("")
        method = request_line.partition(" ")[0]
        target = _extract_target(request_line)
        if not _is_relevant_request(method, status, target):
            return None
        return Request(_parse_ncsa_time(time_text), host, target, client, user.strip('"'), user_agent)


def _is_relevant_request(method: str, status: str, target: str) -> bool:
    return method == "GET" and (status[0] == "2" or status == "304" or target == ROBOTS_PATH)


def _extract_target(request_line: str) -> str:
    r"""Return the percent-encoded target of a GET request. Apache and nginx escape non-ASCII bytes as `\xe9`."""
    escaped_target = request_line[len("GET ") :].rsplit(" HTTP/", 1)[0]
    return escaped_target.replace("\\x", "%").replace('\\"', '"')


def _parse_w3c_line(columns: list[str], line: str) -> Request | None:
    """Parse a line of a W3C log. Its times are in UTC, and IIS writes a space as a plus sign."""
    values = _W3C_QUOTED_OR_PLAIN_VALUE.findall(line) if '"' in line else line.split()
    fields = dict(zip(columns, values, strict=True))
    if not _is_relevant_request(fields.get("cs-method", "GET"), fields.get("sc-status", "200"), fields["cs-uri-stem"]):
        return None
    path = fields["cs-uri-stem"].replace("+", "%20")
    query = fields.get("cs-uri-query", "-")
    return Request(
        time=_parse_time(f"{fields['date']}T{fields['time']}"),
        host=fields.get("cs-host", ""),
        target=path if query == "-" else f"{path}?{query}",
        client=fields.get("c-ip", ""),
        user=fields.get("cs-username", ""),
        user_agent=fields.get("cs(user-agent)", "").replace("+", " "),
    )


def _parse_json_line(line: str) -> Request | None:
    try:
        entry: dict[str, Any] = json.loads(line)
    except ValueError:
        entry = json.loads(line.replace("\\x", "%"))  # nginx without escape=json
    if "status" not in entry and "level" in entry and "msg" in entry:
        return None  # a Caddy log message that is not an access record

    request = entry.get("request")
    if isinstance(request, dict):  # Caddy's nested object
        user_agent = request.get("headers", {}).get("User-Agent", [""])[0]
        entry |= request | {"agent": user_agent}
        entry["remote_addr"] = entry.get("remote_addr", "").rpartition(":")[0]  # includes a port before Caddy 2.5
    elif request:  # nginx's request line
        entry = {"method": request.partition(" ")[0], "request_uri": _extract_target(request)} | entry

    fields = {
        field: next((str(entry[key]) for key in keys if entry.get(key)), "")
        for field, keys in _JSON_KEYS_BY_FIELD.items()
    }
    target = fields["target"]
    if not _is_relevant_request(fields["method"] or "GET", str(entry["status"]), target):
        return None
    if not target:
        raise ValueError("the JSON entry has no request target")
    if "?" not in target and (query := entry.get("args") or entry.get("query_string")):
        target += f"?{query}"
    timestamp = _parse_time(fields["time"]) // 1
    return Request(timestamp, fields["host"], target, fields["client"], fields["user"], fields["user_agent"])


def _parse_time(text: str) -> float:
    """Parse an NCSA time, a Unix timestamp in seconds or milliseconds, or an ISO 8601 time that defaults to UTC."""
    if text[2:3] == "/":
        return _parse_ncsa_time(text)
    if text.replace(".", "", 1).isdecimal():
        timestamp = float(text)
        return timestamp / 1000 if timestamp > _MAX_EPOCH_SECONDS else timestamp
    time = datetime.fromisoformat(text.replace("/", "-"))
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _parse_ncsa_time(text: str) -> float:
    """Parse a time such as `10/Feb/2012:16:42:07 -0500`, whose month is in English regardless of the locale."""
    hour_start = _parse_ncsa_hour(text[:14], text[-5:])
    minutes = int(text[15:17])
    seconds = int(text[18:20])
    return hour_start + 60 * minutes + seconds


@lru_cache(64)
def _parse_ncsa_hour(text: str, utc_offset: str) -> float:
    """Return the timestamp of the start of an hour such as `10/Feb/2012:16`."""
    day = text[:2]
    month = _MONTH_ABBREVIATIONS.index(text[3:6]) // 3 + 1
    year = text[7:11]
    hour = text[12:]
    return datetime.fromisoformat(f"{year}-{month:02}-{day}T{hour}:00{utc_offset}").timestamp()
