"""Loads a space, and writes back only what has changed in it."""

import json
import secrets
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Array, DictionaryColumn, FloatColumn, IntColumn, Mask, ValueDictionary
from ebbtide.engine.space.content_state import TextState, apply_links
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.provenance import EMPTY_CLAIMS, EMPTY_UNIT_TABLE, Claims, UnitTable
from ebbtide.engine.space.relations import Relations
from ebbtide.engine.space.space import FieldChange, Space, format_purged_id
from ebbtide.engine.store import contents, inbox, segments, serialization, sql, tables
from ebbtide.engine.store.serialization import RecordCodec

SEARCH_INDEXED_FIELDS = ("name", "tags", internal_fields.XATTR_TAGS, "description", "text")
# The text, type, date and duplicates of a search result derive from these fields.
_SEARCH_ATTRIBUTE_FIELDS = (
    "kind",
    "type",
    "size",
    "created",
    "modified",
    internal_fields.STATE,
    internal_fields.MTIME,
    internal_fields.CTIME,
    internal_fields.DIGEST,
    internal_fields.NAME_TYPE,
    internal_fields.LABEL_TYPE,
    internal_fields.EXAMPLE_ROW,
    internal_fields.PHOTO_CAPTURE_TIME,
    internal_fields.CONTENT_STATUS,
    internal_fields.CONTENT_KEY,
    internal_fields.CONTENT_TEXT_STATE,
    internal_fields.CONTENT_TYPE,
    internal_fields.CONTENT_DATE,
    internal_fields.HAS_OCR_TEXT,
)
_EVENT_CODEC = RecordCodec(Events, serialization.EVENT_KEYS)
_RELATION_CODEC = RecordCodec(Relations, serialization.RELATION_KEYS)
_CLAIM_CODEC = RecordCodec(Claims, serialization.CLAIM_KEYS)
_UNIT_CODEC = RecordCodec(UnitTable, serialization.UNIT_KEYS)
# A change in one of these stored columns can change the results of a search.
_SEARCH_RELEVANT_COLUMNS = frozenset(
    ["ids", *(f"field.{field}" for field in (*SEARCH_INDEXED_FIELDS, *_SEARCH_ATTRIBUTE_FIELDS))]
)
_CONTENT_REFERENCE_COLUMNS = frozenset(
    f"field.{field}" for field in (internal_fields.CONTENT_KEY, internal_fields.CONTENT_TEXT_STATE)
)
_SEARCH_VERSION_KEY = "searchable"  # in `Space.plugin_state`
_SEARCH_VERSION_BYTES = 8


class _ContentReferences(NamedTuple):
    """The columns through which the documents of a space refer to the content cache."""

    keys: FloatColumn
    has_text: Mask

    @classmethod
    def from_space(cls, space: Space) -> _ContentReferences:
        keys = space.get_numeric_column(internal_fields.CONTENT_KEY)
        return cls(keys, space.get_text_column(internal_fields.CONTENT_TEXT_STATE).isin(TextState.STORED))

    def list_keys(self) -> IntColumn:
        return self.keys[~np.isnan(self.keys)].astype(int)

    def list_text_keys(self) -> IntColumn:
        return self.keys[self.has_text & ~np.isnan(self.keys)].astype(int)


class StoredSpace:
    """A space in memory, together with its last saved state, against which changes are detected.

    Attributes:
        space: The space, including the records that are still in the inbox.
        last_inbox_key: The key of the last inbox entry that has been merged into `space`.
    """

    def __init__(self, connection: Connection, load_history: bool = False) -> None:
        """Load the space and merge the inbox into it. With `load_history`, also load past field values."""
        columns = segments.read_columns(connection, tables.segments)
        self.space = _decode_space(columns)
        self.space.plugin_state = {name: json.loads(text) for name, text in connection.execute(select(tables.memory))}
        if load_history:
            self.space.history = _load_field_history(connection)
        self._is_history_loaded = load_history
        self._saved_columns = _encode_space(self.space) if columns else {}
        self._saved_history_length = len(self.space.history)
        self._saved_plugin_state = _encode_plugin_state(self.space)
        self.last_inbox_key = 0
        self._last_content_link_key = 0
        self._saved_content_link_key = 0
        self._saved_content_references = _ContentReferences.from_space(self.space)
        self._merged_content_keys: list[int] = []  # since the last save
        self.merge_inbox(connection)

    @property
    def saved_row_count(self) -> int:
        """The number of saved things, which excludes those that exist only in the inbox."""
        return len(self._saved_columns.get("ids", ()))

    @property
    def search_version(self) -> str:
        """The result of `load_search_version` for the stored state that `space` reflects."""
        has_unsaved_links = self._last_content_link_key != self._saved_content_link_key
        link_key = self._last_content_link_key if has_unsaved_links else 0
        return f"{self._saved_plugin_state.get(_SEARCH_VERSION_KEY)} {link_key}"

    def merge_inbox(self, connection: Connection) -> bool:
        """Merge new inbox entries into the space, and return whether there were any.

        Every reader therefore sees posted records. They stay in the inbox until the next `save_changes`.
        """
        previous_key = self.last_inbox_key
        self.last_inbox_key = inbox.merge_into_space(connection, self.space, previous_key)
        has_merged_links = self.merge_content_links(connection)
        return self.last_inbox_key != previous_key or has_merged_links

    def merge_content_links(self, connection: Connection) -> bool:
        """Merge the queued results of reading documents into the space, and return whether there were any."""
        links, self._last_content_link_key = contents.load_queued_links(connection, self._last_content_link_key)
        if links:
            apply_links(self.space, links)
            self._merged_content_keys += [link.entry.key for link in links if link.entry.key]
        return bool(links)

    def discard_content_links(self, connection: Connection, rows: list[int]) -> None:
        """Delete the queued links of `rows`, merged or not. The next save deletes the entries that only they had."""
        self._merged_content_keys += contents.delete_links_of_rows(connection, rows)

    def save_changes(self, connection: Connection) -> None:
        """Write what has changed since the last load or save, and delete the merged inbox entries."""
        space = self.space
        columns = _encode_space(space)
        changed_names = segments.write_changed_segments(connection, tables.segments, columns, self._saved_columns)
        if changed_names & _SEARCH_RELEVANT_COLUMNS or self._may_have_changed_deletions():
            space.plugin_state[_SEARCH_VERSION_KEY] = secrets.token_hex(_SEARCH_VERSION_BYTES)
        plugin_state = _encode_plugin_state(space)
        _add_field_changes(connection, space.history[self._saved_history_length :])
        for name, text in plugin_state.items() - self._saved_plugin_state.items():
            sql.upsert_row(connection, tables.memory, {"name": name, "json": text})
        inbox.delete_records(connection, self.last_inbox_key)
        contents.delete_queued_links(connection, self._last_content_link_key)
        if changed_names & _CONTENT_REFERENCE_COLUMNS or self._merged_content_keys:
            self._delete_unreferenced_contents(connection)
        if not self._is_history_loaded:
            space.history = []
        self._saved_columns = columns
        self._saved_content_link_key = self._last_content_link_key
        self._saved_history_length = len(space.history)
        self._saved_plugin_state = plugin_state

    def _delete_unreferenced_contents(self, connection: Connection) -> None:
        """Delete the entries and texts in the content cache that have lost their last reference since the last save."""
        references = _ContentReferences.from_space(self.space)
        saved_references = self._saved_content_references
        merged_keys = np.array(self._merged_content_keys, int)
        contents.delete_entries(
            connection,
            keys=np.setdiff1d(np.append(saved_references.list_keys(), merged_keys), references.list_keys()),
            text_keys=np.setdiff1d(
                np.append(saved_references.list_text_keys(), merged_keys), references.list_text_keys()
            ),
        )
        self._saved_content_references = references
        self._merged_content_keys = []

    def _may_have_changed_deletions(self) -> bool:
        """Return whether an unsaved event may have deleted a document, or restored a deleted one."""
        has_new_events = len(self.space.events.time) > len(self._saved_columns.get("event.time", ()))
        return has_new_events and "delete" in self.space.actions.codes_by_value


def load_search_version(connection: Connection) -> str:
    """Return a string that changes whenever the results of a search may have changed."""
    query = select(tables.memory.c.json).where(tables.memory.c.name == _SEARCH_VERSION_KEY)
    return f"{connection.scalar(query)} {contents.load_last_link_key(connection)}"


def load_text_values(connection: Connection, field: str, rows: list[int]) -> list[str]:
    """Load the text `field` of a few `rows`, without loading the space. An unset value is the empty string."""
    if field == "id":
        return segments.read_values_at_rows(connection, tables.segments, "ids", rows, default="")
    stored_codes = segments.read_values_at_rows(connection, tables.segments, f"field.{field}", rows, default=0)
    codes = list(map(int, stored_codes))
    return segments.read_values_at_rows(connection, tables.segments, f"words.{field}", codes, default="")


def find_purged_rows(connection: Connection, rows: list[int]) -> set[int]:
    """Return those of `rows` whose thing has been purged, without loading the space."""
    ids = load_text_values(connection, "id", rows)
    return {row for row, thing_id in zip(rows, ids, strict=True) if thing_id == format_purged_id(row)}


def load_numeric_field(connection: Connection, field: str) -> FloatColumn:
    """Load a numeric field of all things, without loading the space."""
    return segments.read_numeric_column(connection, tables.segments, f"field.{field}")


def load_numeric_values(connection: Connection, field: str, rows: list[int]) -> list[float]:
    """Load the numeric `field` of a few `rows`, without loading the space. An unset value is NaN."""
    return list(map(float, segments.read_values_at_rows(connection, tables.segments, f"field.{field}", rows, np.nan)))


def load_event_rows(connection: Connection, event_indices: Iterable[int]) -> list[int]:
    """Return the row of the thing that each event concerns, or -1 for an index beyond the last event."""
    segment_name = f"event.{serialization.EVENT_KEYS['thing']}"
    return segments.read_values_at_rows(connection, tables.segments, segment_name, list(event_indices), default=-1)


def _load_field_history(connection: Connection) -> list[FieldChange]:
    cursor = sql.execute_statement(connection, "SELECT thing, field, time, before FROM changes ORDER BY key")
    return [
        FieldChange(row, field, time, _convert_list_to_tuple(json.loads(previous_json)))
        for row, field, time, previous_json in cursor
    ]


def _add_field_changes(connection: Connection, changes: list[FieldChange]) -> None:
    if changes:
        rows = [(change.thing, change.field, change.time, json.dumps(change.previous_value)) for change in changes]
        sql.insert_rows(connection, tables.changes, ("thing", "field", "time", "before"), rows)


def _decode_space(columns: dict[str, Any]) -> Space:
    """Build a space, without its history and plug-in state, from its stored `columns`."""
    space = Space()
    space.ids = ValueDictionary(columns.get("ids", ()))
    for attribute, segment_name in serialization.SHARED_DICTIONARY_SEGMENTS.items():
        setattr(space, attribute, ValueDictionary(columns.get(segment_name, ("",))))

    columns_by_prefix: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, values in columns.items():
        prefix, _, key = name.partition(".")
        columns_by_prefix[prefix][key] = values

    values_by_field = columns_by_prefix["field"]
    dictionaries_by_field = columns_by_prefix["words"]
    # An empty column has no segment, so a text field may be stored as only its dictionary.
    dictionary_only_fields = dictionaries_by_field.keys() - values_by_field.keys()
    for field in [*values_by_field, *dictionary_only_fields]:
        values = values_by_field.get(field, np.zeros(0, np.int32))
        if dictionary_values := dictionaries_by_field.get(field):
            dictionary = ValueDictionary(map(_convert_list_to_tuple, dictionary_values))
            space.fields[field] = DictionaryColumn(values, dictionary)
        else:
            space.fields[field] = values

    space.events = _decode_table(_EVENT_CODEC, space.events, columns_by_prefix["event"])
    space.relations = _decode_table(_RELATION_CODEC, space.relations, columns_by_prefix["relation"])
    for kind, kind_columns in _group_by_source_kind(columns_by_prefix["claims"]).items():
        space.claims[kind] = _decode_table(_CLAIM_CODEC, EMPTY_CLAIMS, kind_columns)
    for kind, kind_columns in _group_by_source_kind(columns_by_prefix["units"]).items():
        space.units[kind] = _decode_table(_UNIT_CODEC, EMPTY_UNIT_TABLE, kind_columns)
    return space


def _encode_space(space: Space) -> dict[str, segments.ColumnValues]:
    """Return the columns of `space` by their stored names. Lists are copied, because the space appends to them."""
    columns: dict[str, segments.ColumnValues] = {"ids": list(space.ids.values)}
    for attribute, segment_name in serialization.SHARED_DICTIONARY_SEGMENTS.items():
        columns[segment_name] = list(getattr(space, attribute).values)
    for field, column in space.fields.items():
        if isinstance(column, DictionaryColumn):
            columns[f"field.{field}"] = column.codes
            columns[f"words.{field}"] = list(column.dictionary.values)
        else:
            columns[f"field.{field}"] = column
    for kind, claims in space.claims.items():
        columns |= {f"claims.{name}.{kind}": values for name, values in _CLAIM_CODEC.to_dict(claims).items()}
    for kind, units in space.units.items():
        columns |= {f"units.{name}.{kind}": values for name, values in _UNIT_CODEC.to_dict(units).items()}
    columns |= {f"event.{name}": values for name, values in _EVENT_CODEC.to_dict(space.events).items()}
    columns |= {f"relation.{name}": values for name, values in _RELATION_CODEC.to_dict(space.relations).items()}
    return columns


def _decode_table[T](codec: RecordCodec[T], empty_table: T, columns: dict[str, Array]) -> T:
    """Build a table from its stored `columns`. An empty column has no segment, so it comes from `empty_table`."""
    return codec.from_dict(codec.to_dict(empty_table) | columns)


def _group_by_source_kind(columns: dict[str, Array]) -> dict[str, dict[str, Array]]:
    """Split `columns`, whose keys have the form "NAME.KIND", into the columns of each kind of source."""
    columns_by_kind: dict[str, dict[str, Array]] = defaultdict(dict)
    for key, values in columns.items():
        name, _, kind = key.partition(".")
        columns_by_kind[kind][name] = values
    return columns_by_kind


def _encode_plugin_state(space: Space) -> dict[str, str]:
    return {name: json.dumps(value) for name, value in space.plugin_state.items()}


def _convert_list_to_tuple(value: Any) -> Any:
    """Restore the value of a list field, which is a tuple in memory and an array in JSON."""
    return tuple(value) if isinstance(value, list) else value
