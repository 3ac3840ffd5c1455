"""Defines `Report`, which collects the things, fields, relations and events that a reader finds in one unit."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import Any

from ebbtide.adapters.sources.roles import ROLE_PRIORITIES
from ebbtide.engine.errors import format_error_reason, get_first_line
from ebbtide.engine.space.provenance import EVENT_PREFIX, LINK_PREFIX, OWNERSHIP_PREDICATE, REFERENCE_PREFIX
from ebbtide.engine.space.provenance_merge import CONTENT_REFERENCE_PREFIX
from ebbtide.engine.space.schema import BUILTIN_RELATIONS, RELATIONS_BY_INVERSE, USAGE_ACTIONS, DataType
from ebbtide.engine.space.space import BUILTIN_FIELD_TYPES

TimeLike = float | date
"""A Unix timestamp, a date (midnight UTC), or a datetime (local time if it is naive)."""

# These are plain tuples because a report can hold millions, and a NamedTuple is several times slower to create.
type ClaimRecord = tuple[str, str, Any, float]  # predicate, id, value, and priority or relation weight
type UsageRecord = tuple[str, bool, float, str, str]  # id or reference, whether it is an id, time, action, actor
type ClaimTable = tuple[list[str], dict[str, list[Any]]]  # ids, and one column of values for each predicate

PROJECT_REFERENCE_PREFIX = "project:"  # followed by the name of a project

_MAX_TEXT_LENGTH = 1000
_MAX_ERROR_LENGTH = 200
_DISPLAY_NAME_PRIORITY = -1.0  # lower than any source's, because such a name comes from a mail header or similar

# `Report._add_fields` runs for every record, and a global is faster to look up than an enum member.
_TEXT = DataType.TEXT
_RELATION = DataType.RELATION
# How each built-in field is stored. None stands for any numeric type.
_STORAGE_TYPES = {
    field: data_type if data_type in (_TEXT, DataType.LIST) else None
    for field, data_type in BUILTIN_FIELD_TYPES.items()
} | dict.fromkeys([*BUILTIN_RELATIONS, *RELATIONS_BY_INVERSE], _RELATION)


class Report:
    """The result of reading one unit, which `Reader.read` fills in.

    The methods identify a thing in one of two ways. An *id* is exact, and creates the thing if it is new. A
    *reference* is matched against the existing things by `Reader.resolve`, and never creates one.

    A report replaces the unit's previous report, so anything that it omits is retracted. Usage events are the
    exception: they are history, and are never retracted.

    Attributes:
        cursor: Set this for an append-only unit. It becomes `Unit.start_offset` at the next read, whose report then
            adds to this one instead of replacing it.
        complete_since: Set this for a usage log that drops old entries: the timestamp from which it has no gaps.
        claim_priority: The priority of the reported field values; see `Reader.claim_priority`.
        claims: The fields, relations and domain events that were reported one at a time.
        tables: The fields and relations that were reported in columns.
        uses: The usage events.
        skipped_record_count: The number of calls to `skip`.
        first_skip_reason: The location and reason of the first skipped record.
        failure_reason: Why the unit could not be read at all. `Reader.build_report` sets it.
    """

    __slots__ = (
        "claim_priority",
        "claims",
        "complete_since",
        "cursor",
        "failure_reason",
        "first_skip_reason",
        "skipped_record_count",
        "tables",
        "uses",
    )

    def __init__(self, claim_priority: float = 0) -> None:
        self.claim_priority = claim_priority
        self.claims: list[ClaimRecord] = []
        self.tables: list[ClaimTable] = []
        self.uses: list[UsageRecord] = []
        self.cursor = 0
        self.complete_since = math.nan
        self.skipped_record_count = 0
        self.first_skip_reason = ""
        self.failure_reason = ""

    @property
    def has_content(self) -> bool:
        """Whether any thing, field, relation or event was reported."""
        return bool(self.claims or self.tables or self.uses)

    @property
    def has_sync_metadata(self) -> bool:
        """Whether the report has a cursor, skipped records or a `complete_since` time."""
        return bool(self.cursor or self.skipped_record_count) or not math.isnan(self.complete_since)

    def thing(self, id_: str, kind: str, **fields: Any) -> None:
        """Declare a thing of `kind`, which exists for as long as this unit reports it.

        `fields` are as for `describe`. Pass `**unit.file_fields` if the thing is the unit's file itself.
        """
        self.claims += ((OWNERSHIP_PREDICATE, id_, 0, 0), ("kind", id_, kind, self.claim_priority))
        self._add_fields(id_, fields)

    def things(self, ids: list[str], kind: str, **columns: list[Any]) -> None:
        """Declare many things of one `kind`, faster than `thing` does.

        Each of `columns` has one value for each id: strings, or numbers for a built-in numeric field.
        """
        self.tables.append((ids, {OWNERSHIP_PREDICATE: [0] * len(ids), "kind": [kind] * len(ids), **columns}))

    def describe(self, id_: str, **fields: Any) -> None:
        """Set fields and relations of a thing, without making its existence depend on this unit.

        A relation takes an id or a list of ids, a list field takes a string or a list, and a date field takes a
        `TimeLike`. None and empty values are ignored. Strings are cut to 1,000 characters, except in `text` and in
        internal fields.
        """
        self._add_fields(id_, fields)

    def _add_fields(self, id_: str, fields: dict[str, Any]) -> None:
        claims = self.claims
        priority = self.claim_priority
        for field, value in fields.items():
            if value is None or value == "":
                continue
            storage_type = _STORAGE_TYPES.get(field, _TEXT)
            if storage_type is None:
                number = value if type(value) in (float, int) else to_timestamp(value)
                claims.append((field, id_, number, priority))
            elif storage_type is _TEXT:
                text = str(value) if field[0] == "_" or field == "text" else str(value)[:_MAX_TEXT_LENGTH]
                text_priority = priority + ROLE_PRIORITIES.get(text, 0) if field == "role" else priority
                claims.append((field, id_, text, text_priority))
            elif storage_type is _RELATION:
                targets = [value] if isinstance(value, str) else value
                for target in targets:
                    self.link(id_, field, target)
            elif value:
                items = _normalize_list_items([value] if isinstance(value, str) else value)
                if items:
                    claims.append((field, id_, items, priority))

    def tag(self, id_: str, tags: Sequence[str]) -> None:
        """Add `tags` to a thing. If a tag's last "/" segment names a project, also add the thing to that project."""
        if tags:
            self.describe(id_, tags=tags)
        for tag in tags:
            self.refer(id_, "project", PROJECT_REFERENCE_PREFIX + tag.rpartition("/")[2].lower())

    def person(self, address: str, name: str = "") -> str:
        """Return the id of the person with the mail address or user name `address`.

        `name` is recorded as a fallback: a name that any source sets as a field takes precedence.
        """
        id_ = address.strip().lower()
        if name and id_ and name != id_:
            self.claims.append(("name", id_, name[:_MAX_TEXT_LENGTH], _DISPLAY_NAME_PRIORITY))
        return id_

    def link(self, id_: str, relation: str, target: str, weight: float = math.nan) -> None:
        """Relate a thing to the thing whose id is `target`. An empty `target` is ignored.

        `relation` may also be the name of an inverse relation. A `weight` of NaN selects the default weight.
        """
        if target:
            self.claims.append((LINK_PREFIX + relation, id_, target, weight))

    def links(self, ids: list[str], relation: str, targets: list[str]) -> None:
        """Relate each of `ids` to the id at the same index of `targets`, faster than `link` does."""
        self.tables.append((ids, {LINK_PREFIX + relation: targets}))

    def refer(self, id_: str, relation: str, reference: str, weight: float = math.nan) -> None:
        """Relate a thing to everything that `Reader.resolve` matches with `reference`.

        The reference is stored, so it also matches things that appear in later scans.
        """
        self.claims.append((REFERENCE_PREFIX + relation, id_, reference, weight))

    def event(self, id_: str, action: str, time: TimeLike, actor: str = "") -> None:
        """Record an event of a thing.

        A usage action, such as "view" or "edit", is permanent, and `actor` is the id of the person who performed it.
        Any other action, such as "closed", is a domain event: it has no actor, and is retracted like a field.
        """
        if action in USAGE_ACTIONS:
            self.uses.append((id_, True, to_timestamp(time), action, actor))
        else:
            self.claims.append((EVENT_PREFIX + action, id_, to_timestamp(time), math.nan))

    def use(self, reference: str, time: TimeLike, action: str = "view", actor: str = "") -> None:
        """Record a usage event of the thing that `Reader.resolve` matches with `reference`.

        The event is dropped unless exactly one thing matches during this scan.
        """
        self.uses.append((reference, False, to_timestamp(time), action, actor))

    def skip(self, location: object, reason: object) -> None:
        """Count one damaged record. The user is shown the first one as "`location`: `reason`"."""
        self.skipped_record_count += 1
        self.first_skip_reason = self.first_skip_reason or f"{location}: {reason}".removeprefix(": ")

    @contextmanager
    def record(self, location: object) -> Iterator[None]:
        """Isolate one record: if the block raises, discard what it reported, call `skip`, and continue.

        `location` is a description such as "line 7". Calls to `things` and `links` are not discarded.
        """
        claim_count = len(self.claims)
        use_count = len(self.uses)
        try:
            yield
        except Exception as error:  # each parser library has its own exception classes
            del self.claims[claim_count:]
            del self.uses[use_count:]
            self.skip(location, describe_read_error(error))


def build_content_reference(content: bytes) -> str:
    """Return a reference that matches the scanned files whose bytes equal `content`."""
    return f"{CONTENT_REFERENCE_PREFIX}{len(content)}:{hashlib.sha256(content).hexdigest()}"


def to_timestamp(time: TimeLike) -> float:
    """Convert `time` to a Unix timestamp. A date means midnight UTC, as it does in rules."""
    if isinstance(time, datetime):
        return time.timestamp()
    if isinstance(time, date):
        return datetime(time.year, time.month, time.day, tzinfo=UTC).timestamp()
    return float(time)


def describe_read_error(error: Exception) -> str:
    """Return a one-line description of `error`, for use inside a notice."""
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if getattr(error, "strerror", None):
        return format_error_reason(error)
    return get_first_line(error)[:_MAX_ERROR_LENGTH] or type(error).__name__


def _normalize_list_items(values: Iterable[Any]) -> tuple[str, ...]:
    """Return `values` as stripped, truncated strings in their original order, without blanks or duplicates."""
    return tuple({text: None for value in values if (text := str(value).strip()[:_MAX_TEXT_LENGTH])})
