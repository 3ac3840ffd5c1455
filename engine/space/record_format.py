"""Defines the types of records, the spelling of their keys, and the error for an invalid record."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ebbtide.engine.errors import BadInput

REQUIRED_COLUMNS_BY_RECORD_TYPE = {
    "events": ("time", "resource", "action"),
    "links": ("source", "target"),
    "things": ("id",),
}
REQUIRED_COLUMNS_MESSAGE = "things need id; events need time, resource and action; links need source and target"


@dataclass(frozen=True)
class RecordLocation:
    """The position of a record in a list of `record_type` that a caller has passed in."""

    record_type: str
    index: int

    def __str__(self) -> str:
        return f"{self.record_type}[{self.index}]"


# Returns the location of a record for an error message, given its index. A record in a file has "PATH:LINE".
type LocationFormatter = Callable[[int], RecordLocation | str]


class InvalidRecordError(BadInput):
    """The record at `location` is invalid."""

    def __init__(self, location: RecordLocation | str, reason: str) -> None:
        super().__init__(location, reason)
        self.location = location
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}"


def detect_record_type(column_names: Iterable[str]) -> str | None:
    """Return "events", "links" or "things" according to `column_names`, or None if they match no record type."""
    names = set(column_names)
    missing_event_columns = set(REQUIRED_COLUMNS_BY_RECORD_TYPE["events"]) - names
    if "resource" in names and len(missing_event_columns) == 1:
        return None  # These are incomplete events, and must not be read as things even if they have ids.
    for record_type, required_columns in REQUIRED_COLUMNS_BY_RECORD_TYPE.items():
        if names.issuperset(required_columns):
            return record_type
    return None


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, with spaces and hyphens replaced by underscores."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def require_mappings(record_type: str, records: Sequence[Any]) -> None:
    """Raise `BadInput` for the first of `records` that is not a mapping."""
    if not all(issubclass(record_class, Mapping) for record_class in set(map(type, records))):
        index = [isinstance(record, Mapping) for record in records].index(False)
        raise InvalidRecordError(
            RecordLocation(record_type, index), f"expected an object with fields, not {repr(records[index])[:40]}"
        )


def normalize_record_keys(records: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], set[str]]:
    """Return `records` with normalised keys, copied only if necessary, and the set of those keys."""
    raw_keys = set().union(*records)
    normalized_by_raw_key = {key: normalize_column_name(key) for key in raw_keys}
    normalized_keys = set(normalized_by_raw_key.values())
    if normalized_keys != raw_keys:
        records = [{normalized_by_raw_key[key]: value for key, value in record.items()} for record in records]
    return records, normalized_keys
