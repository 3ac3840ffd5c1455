"""Loads records of things, events and links into a space."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ebbtide.engine.space import cell_parser, internal_fields
from ebbtide.engine.space.cell_parser import CellParseError
from ebbtide.engine.space.columns import (
    ALL_ROWS,
    Column,
    DictionaryColumn,
    FloatColumn,
    Mask,
    RowIndices,
    RowSelector,
    ValueDictionary,
)
from ebbtide.engine.space.events import NO_ACTOR, Events
from ebbtide.engine.space.field_limits import check_empty_cell_count, check_field_count, get_custom_fields
from ebbtide.engine.space.record_format import (
    REQUIRED_COLUMNS_BY_RECORD_TYPE,
    InvalidRecordError,
    LocationFormatter,
    RecordLocation,
)
from ebbtide.engine.space.relations import Relations
from ebbtide.engine.space.schema import (
    BUILTIN_RELATIONS,
    IMPORT_SOURCE,
    PUBLIC_FIELD_TYPES,
    RELATIONS_BY_INVERSE,
    USAGE_ACTIONS,
    DataType,
)
from ebbtide.engine.space.space import Space

RECORD_CHUNK_SIZE = 2048

_OPTIONAL_COLUMNS_BY_RECORD_TYPE = {"events": ("actor",), "links": ("relation", "weight", "time")}
_NO_ROW = NO_ACTOR  # the row of a blank id
_DEFAULT_RELATION = "links_to"
_MAX_LINK_WEIGHT = 1e9
_MISSPELLING_SIMILARITY = 0.85  # a new relation name this similar to an existing one is rejected as a typo
# The stored origins of relations that come from a field of a thing, and from a link record.
_FIELD_ORIGIN = "field"
_LINK_ORIGIN = "link"


class ParsedEvents(NamedTuple):
    """The validated columns of a table of events."""

    times: FloatColumn
    resource_ids: Sequence[str]
    actions: DictionaryColumn
    actor_ids: Sequence[str]  # empty if the table has no such column


@dataclass(frozen=True)
class RecordTable:
    """Records of one type, as columns of raw cells. None leaves a stored value unchanged; an empty cell unsets it.

    The parsing methods raise `BadInput` with the location of the first invalid cell.
    """

    record_type: str
    columns: Mapping[str, Sequence[Any]]
    format_row_location: LocationFormatter
    warnings: Sequence[str] = ()  # about input rows that the reader skipped

    @classmethod
    def iter_from_records(
        cls, record_type: str, records: Sequence[Any], format_location: LocationFormatter
    ) -> Iterator[RecordTable]:
        """Yield `records` as tables that are small enough to stay in the CPU cache while they are transposed."""
        for start in range(0, len(records), RECORD_CHUNK_SIZE):
            chunk = records[start : start + RECORD_CHUNK_SIZE]
            format_chunk_location = partial(_format_offset_location, format_location, start)
            empty_columns = dict.fromkeys(REQUIRED_COLUMNS_BY_RECORD_TYPE[record_type], [None] * len(chunk))
            columns = _transpose_records(record_type, chunk, format_chunk_location)
            yield cls(record_type, empty_columns | columns, format_chunk_location)

    def parse_column[T](self, name: str, parse_cells: Callable[[Sequence[Any]], T]) -> T:
        try:
            return parse_cells(self.columns[name])
        except CellParseError as error:
            raise InvalidRecordError(self.format_row_location(error.row), f"{name}: {error}") from None

    def require_values(self, name: str, is_missing: Mask) -> None:
        if is_missing.any():
            raise InvalidRecordError(self.format_row_location(int(is_missing.argmax())), f"{name} is missing")

    def parse_ids(self, name: str) -> Sequence[str]:
        """Parse a column of ids, none of which may be blank."""
        ids = self.parse_column(name, cell_parser.parse_text_cells)
        if not all(ids):
            self.require_values(name, np.array([not thing_id for thing_id in ids]))
        return ids

    def parse_names(self, name: str) -> DictionaryColumn:
        """Parse a column of action or relation names, which are stripped and converted to lower case."""
        texts = self.parse_column(name, cell_parser.parse_text_cells)
        return DictionaryColumn.from_values(texts).map_values(lambda text: text.strip().lower())

    def parse_numbers(self, name: str, data_type: DataType) -> FloatColumn:
        return self.parse_column(name, partial(cell_parser.parse_numeric_column, data_type))

    def parse_events(self) -> ParsedEvents:
        times = self.parse_numbers("time", DataType.DATE)
        self.require_values("time", np.isnan(times))
        actions = self.parse_names("action")
        self.require_values("action", actions.codes == 0)
        resource_ids = self.parse_ids("resource")
        actor_ids = self.parse_column("actor", cell_parser.parse_text_cells) if "actor" in self.columns else ()
        return ParsedEvents(times, resource_ids, actions, actor_ids)


class _FieldChunk(NamedTuple):
    rows: RowIndices
    values: Column


class _RelationFieldChunk(NamedTuple):
    """Pairs from a relation field, which replace the earlier pairs of `replaced_rows`."""

    replaced_rows: RowIndices
    source: RowIndices
    target: RowIndices


class _LinkChunk(NamedTuple):
    """Pairs that are added to the existing ones."""

    source: RowIndices
    target: RowIndices
    weight: FloatColumn
    since: FloatColumn


class RecordLoader:
    """Buffers tables and then writes them together, so that neither their order nor their number changes the result.

    Args:
        space: The space to write to.
        now: The time at which changes are recorded.
        declared_types: The custom fields that the rule sets declare.
        is_persistent: Whether the space will be stored. If so, custom fields are validated but stored as text,
            because their types may change with the rules.
    """

    def __init__(
        self, space: Space, now: float, declared_types: Mapping[str, DataType], is_persistent: bool = False
    ) -> None:
        self.space = space
        self.now = now
        self.is_persistent = is_persistent
        self.declared_types = {name.lower(): data_type for name, data_type in declared_types.items()}
        self.warnings: list[str] = []
        self._imported_row_chunks: list[RowIndices] = []
        self._field_chunks: defaultdict[str, list[_FieldChunk]] = defaultdict(list)
        self._relation_field_chunks: defaultdict[str, list[_RelationFieldChunk]] = defaultdict(list)
        self._link_chunks: defaultdict[str, list[_LinkChunk]] = defaultdict(list)
        self._event_chunks: list[Events] = []
        # A wrong assumption forces the id index to be rebuilt, so it is abandoned after the first failure.
        self._assumes_new_ids = not len(space)
        self._custom_fields: set[str] = set()
        self._custom_value_count = 0
        self._thing_count = 0

    def load_tables(self, tables: Iterable[RecordTable]) -> None:
        """Write `tables` to the space.

        Raises:
            BadInput: A cell is invalid, or the tables exceed a limit in `field_limits`.
        """
        for table in tables:
            self.warnings += table.warnings
            match table.record_type:
                case "things":
                    self._buffer_things(table)
                case "events":
                    self._buffer_events(table)
                case "links":
                    self._buffer_links(table)
                case _:
                    raise ValueError(f"unknown record type {table.record_type!r}")
        self._write_buffers()

    def _write_buffers(self) -> None:
        space = self.space
        previous_relation_count = len(space.relations.source)
        for field, field_chunks in self._field_chunks.items():
            rows = np.concatenate([chunk.rows for chunk in field_chunks])
            values = _concatenate_columns([chunk.values for chunk in field_chunks])
            space.set_field(field, rows, values, changed_at=self.now)
        for relation, relation_chunks in self._relation_field_chunks.items():
            replaced_rows, source, target = map(np.concatenate, zip(*relation_chunks, strict=True))
            space.replace_relations(relation, _FIELD_ORIGIN, replaced_rows, source, target, self.now)
        for relation, link_chunks in self._link_chunks.items():
            source, target, weight, since = map(np.concatenate, zip(*link_chunks, strict=True))
            space.add_relations(relation, _LINK_ORIGIN, source, target, weight, since)
        events = Events.concatenate(*self._event_chunks)
        space.add_events(events)
        if self._imported_row_chunks:
            space.set_missing_source_kind(np.concatenate(self._imported_row_chunks), IMPORT_SOURCE)
        _infer_kinds(space, events, space.relations.select_rows(slice(previous_relation_count, None)))

    def _get_or_create_record_rows(self, ids: Sequence[str]) -> RowIndices:
        if self._assumes_new_ids:
            rows = self.space.ids.append_distinct(ids)
            if rows is not None:
                return rows
            self._assumes_new_ids = False
        return self.space.get_or_create_rows(ids)

    def _get_or_create_optional_rows(self, ids: Sequence[str]) -> RowIndices:
        """Return the row of each id, or `_NO_ROW` for a blank one."""
        if all(ids):
            return self.space.get_or_create_rows(ids)
        rows = np.full(len(ids), _NO_ROW)
        has_id = np.fromiter(ids, bool, len(ids))
        rows[has_id] = self.space.get_or_create_rows(list(filter(None, ids)))
        return rows

    def _buffer_things(self, table: RecordTable) -> None:
        previous_row_count = len(self.space)
        rows = self._get_or_create_record_rows(table.parse_ids("id"))
        are_all_rows_new = len(self.space) - previous_row_count == len(rows)
        self._imported_row_chunks.append(rows)
        table = replace(table, columns={name.lower(): cells for name, cells in table.columns.items()})
        custom_fields = get_custom_fields(table.columns)
        if not custom_fields <= self._custom_fields:
            self._custom_fields |= custom_fields
            check_field_count(str(table.format_row_location(0)), self._custom_fields)

        for field, cells in table.columns.items():
            if field == "id" or field.startswith("_"):
                continue
            data_type = PUBLIC_FIELD_TYPES.get(field) or self.declared_types.get(field)
            is_inverse_relation = field in RELATIONS_BY_INVERSE and not data_type
            if field in BUILTIN_RELATIONS or data_type is DataType.RELATION or is_inverse_relation:
                self._buffer_relation_field(table, field, rows)
                continue
            values = self._parse_field(table, field, data_type)
            # A new row has no earlier value to unset. Every thing has a kind, so a blank kind was only left out.
            can_skip_blanks = are_all_rows_new or field == "kind"
            self._field_chunks[field].append(_select_provided_values(rows, values, cells, can_skip_blanks))
            if field in custom_fields:
                is_set = values.codes if isinstance(values, DictionaryColumn) else ~np.isnan(values)
                self._custom_value_count += int(np.count_nonzero(is_set))

        self._thing_count += len(rows)
        check_empty_cell_count(
            str(table.format_row_location(0)), self._thing_count, len(self._custom_fields), self._custom_value_count
        )

    def _parse_field(self, table: RecordTable, field: str, data_type: DataType | None) -> Column:
        if data_type:
            # This validates the cells, even if they are then stored as text.
            typed_values = table.parse_column(field, partial(cell_parser.parse_column, field, data_type))
            if field in PUBLIC_FIELD_TYPES or not self.is_persistent:
                return typed_values
        return table.parse_column(field, cell_parser.parse_untyped_column)

    def _buffer_relation_field(self, table: RecordTable, field: str, rows: RowIndices) -> None:
        cell_indices, target_ids = table.parse_column(field, cell_parser.parse_id_lists)
        source = rows[cell_indices]
        target = self._get_or_create_optional_rows(target_ids)
        if target.min(initial=0) == _NO_ROW:
            has_target = target != _NO_ROW
            source = source[has_target]
            target = target[has_target]
        if field in RELATIONS_BY_INVERSE:
            missing_values = np.full(len(source), np.nan)
            links = _LinkChunk(source=target, target=source, weight=missing_values, since=missing_values)
            self._link_chunks[RELATIONS_BY_INVERSE[field]].append(links)
            return
        has_one_target_per_row = cell_indices is ALL_ROWS and len(source) == len(rows)
        replaced_rows = rows if has_one_target_per_row else rows[_mask_provided_cells(table.columns[field])]
        self._relation_field_chunks[field].append(_RelationFieldChunk(replaced_rows, source, target))

    def _buffer_events(self, table: RecordTable) -> None:
        times, resource_ids, actions, actor_ids = table.parse_events()
        action_codes = self.space.actions.get_or_create_codes(actions.dictionary.values)[actions.codes]
        rows = self.space.get_or_create_rows(resource_ids)
        actor_rows = self._get_or_create_optional_rows(actor_ids) if actor_ids else NO_ACTOR
        self._event_chunks.append(Events.from_columns(rows, times, action_codes, actor_rows))

    def _buffer_links(self, table: RecordTable) -> None:
        source = self.space.get_or_create_rows(table.parse_ids("source"))
        target = self.space.get_or_create_rows(table.parse_ids("target"))
        missing_values = np.full(len(source), np.nan)
        weights = table.parse_numbers("weight", DataType.NUMBER) if "weight" in table.columns else missing_values
        start_times = table.parse_numbers("time", DataType.DATE) if "time" in table.columns else missing_values
        is_out_of_range = (weights < 0) | (weights > _MAX_LINK_WEIGHT)
        if is_out_of_range.any():
            index = int(is_out_of_range.argmax())
            raise InvalidRecordError(
                table.format_row_location(index), f"weight: {weights[index]:g} is not between 0 and 1e9"
            )
        if "relation" in table.columns:
            relation_names = table.parse_names("relation")
        else:
            relation_names = DictionaryColumn(np.zeros_like(source), ValueDictionary())

        for code, name in enumerate(relation_names.dictionary.values):
            indices = np.flatnonzero(relation_names.codes == code)
            if suggestion := self._find_intended_relation(name):
                location = table.format_row_location(int(indices[0]))
                raise InvalidRecordError(location, f"unknown relation {name!r}; did you mean '{suggestion}'?")
            links = _LinkChunk(source[indices], target[indices], weights[indices], start_times[indices])
            if name in RELATIONS_BY_INVERSE:
                links = links._replace(source=links.target, target=links.source)
            relation = RELATIONS_BY_INVERSE.get(name, name or _DEFAULT_RELATION)
            self._link_chunks[relation].append(links)

    def _find_intended_relation(self, name: str) -> str | None:
        """Return the built-in or declared name of which `name` is probably a misspelling, if there is one."""
        existing_names = [*BUILTIN_RELATIONS, *RELATIONS_BY_INVERSE, *self.declared_types]
        if name in existing_names:
            return None
        close_matches = get_close_matches(name, existing_names, n=1, cutoff=_MISSPELLING_SIMILARITY)
        return close_matches[0] if close_matches else None


def _infer_kinds(space: Space, new_events: Events, new_relations: Relations) -> None:
    """Set the kind of things that have none from how they are referred to: an author is a person, for example."""
    is_imported = space.get_text_column(internal_fields.SOURCE_KIND).isin("", IMPORT_SOURCE)
    needs_kind = (space.get_text_column("kind").codes == 0) & is_imported

    def assign_kind(rows: RowIndices, kind: str, *, skip_used_rows: bool) -> None:
        rows = rows[needs_kind[rows]]
        if len(rows) and skip_used_rows:
            rows = rows[~_mask_used_rows(space)[rows]]
        if len(rows):
            space.set_field("kind", rows, kind)

    # A thing that has usage events is a document, even if it also appears as an actor or has members.
    assign_kind(new_events.actor[new_events.actor != NO_ACTOR], "person", skip_used_rows=True)
    for relation, definition in BUILTIN_RELATIONS.items():
        relation_code = space.relation_names.codes_by_value.get(relation)
        if definition.target_kind and relation_code is not None:
            target_rows = new_relations.target[new_relations.relation == relation_code]
            assign_kind(target_rows, definition.target_kind, skip_used_rows=definition.target_kind == "collection")


def _mask_used_rows(space: Space) -> Mask:
    is_usage_event = np.isin(space.events.action, space.actions.find_codes(USAGE_ACTIONS))
    is_used = np.zeros(len(space), bool)
    is_used[space.events.thing[is_usage_event]] = True
    return is_used


def _transpose_records(
    record_type: str, records: Sequence[Mapping[str, Any]], format_location: LocationFormatter
) -> dict[str, Sequence[Any]]:
    """Return a column for each key of `records` that `record_type` uses, with None where a record lacks the key."""
    if len(set(map(len, records))) == 1:
        with suppress(KeyError):  # This fast path fails unless all records have the same keys.
            columns = {key: list(map(operator.itemgetter(key), records)) for key in records[0]}
            return {key: columns[key] for key in _select_used_keys(record_type, columns)}
    keys = _select_used_keys(record_type, sorted(set().union(*records)))
    check_field_count(str(format_location(0)), keys)
    return {key: [record.get(key) for record in records] for key in keys}


def _select_used_keys(record_type: str, keys: Iterable[str]) -> list[str]:
    if record_type == "things":
        return [key for key in keys if not key.startswith("_")]
    used_keys = REQUIRED_COLUMNS_BY_RECORD_TYPE[record_type] + _OPTIONAL_COLUMNS_BY_RECORD_TYPE[record_type]
    return [key for key in keys if key in used_keys]


def _select_provided_values(
    rows: RowIndices, values: Column, cells: Sequence[Any], can_skip_blanks: bool
) -> _FieldChunk:
    """Return the rows and parsed `values` whose `cells` are not None. If `can_skip_blanks`, omit blank text too."""
    selection: RowSelector
    if not isinstance(values, DictionaryColumn):
        selection = _mask_provided_cells(cells) if np.isnan(values).any() else ALL_ROWS
        return _FieldChunk(rows[selection], values[selection])
    if values.codes.all():
        selection = ALL_ROWS
    elif can_skip_blanks:
        selection = values.codes != 0
    else:
        selection = _mask_provided_cells(cells)
    return _FieldChunk(rows[selection], DictionaryColumn(values.codes[selection], values.dictionary))


def _mask_provided_cells(cells: Sequence[Any]) -> Mask:
    return np.fromiter(map(operator.is_not, cells, repeat(None)), bool, len(cells))


def _format_offset_location(format_location: LocationFormatter, offset: int, index: int) -> RecordLocation | str:
    return format_location(offset + index)


def _concatenate_columns(columns: Sequence[Any]) -> Column:
    """Concatenate `columns`, which must be all numeric or all dictionary-encoded."""
    if not isinstance(columns[0], DictionaryColumn):
        return np.concatenate(columns)
    dictionary = ValueDictionary()
    code_chunks = [dictionary.get_or_create_codes(column.dictionary.values)[column.codes] for column in columns]
    return DictionaryColumn(np.concatenate(code_chunks), dictionary)
