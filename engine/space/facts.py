"""Defines `Facts`, the view of a space at one time from which rules and models read stored and derived columns."""

import math
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ebbtide.engine.errors import BadInput
from ebbtide.engine.space import cell_parser, internal_fields, ranking, relation_graphs
from ebbtide.engine.space.columns import (
    Array,
    Column,
    DictionaryColumn,
    FloatColumn,
    IntColumn,
    Mask,
    RowIndices,
    compute_group_max,
    fill_missing_values,
)
from ebbtide.engine.space.derived_columns import DICTIONARY_ENCODED_TYPES, derive_builtin_column
from ebbtide.engine.space.event_aggregation import EventAggregator, EventReducer
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.extensions import select_extensions
from ebbtide.engine.space.photo_metadata import fill_from_photo_metadata
from ebbtide.engine.space.quantities import parse_numeric_value
from ebbtide.engine.space.relations import Edges
from ebbtide.engine.space.schema import (
    DIRECTORY_SOURCE,
    DOCUMENT_KINDS,
    RELATIONS_BY_INVERSE,
    STATE_DELETED,
    STATE_PRESENT,
    USAGE_ACTIONS,
    DataType,
)
from ebbtide.engine.space.space import BUILTIN_FIELD_TYPES, Space


class NeedForecaster(Protocol):
    def compute_need(self, window_seconds: float) -> FloatColumn:
        """Return each thing's probability of being used within `window_seconds`."""

    def mask_calibrated(self) -> Mask:
        """Return the things whose probabilities have been checked against enough history."""


class Facts:
    """A space at the time `now`. Each column is derived on first use, and a stored value overrides a derived one.

    If `ids_are_paths` is true, a thing without a `path` takes its name from its id.
    """

    def __init__(self, space: Space, now: float, ids_are_paths: bool = True) -> None:
        self.space = space
        self.now = now
        self.row_count = len(space)
        self.ids = space.ids.values
        self.need_forecaster: NeedForecaster | None = None
        self.ids_are_paths = ids_are_paths
        self._cached_values: dict[Hashable, Any] = {}
        self._pending_columns: dict[str, Callable[[], Column]] = {}
        self._event_aggregator = EventAggregator(space, now)

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, which is cached under `key` for the lifetime of this object."""
        if key not in self._cached_values:
            self._cached_values[key] = compute()
        value: T = self._cached_values[key]
        return value

    # --- Fields ---

    def get_column(self, field: str, data_type: DataType | None = None) -> Column:
        """Return a built-in field, or a custom field parsed as `data_type`, which defaults to text.

        Raises:
            BadInput: A stored value of the custom field is not valid for `data_type`.
        """
        if field in BUILTIN_FIELD_TYPES:
            compute = self._pending_columns.pop(field, lambda: derive_builtin_column(self, field))
            return self.get_or_compute(field, compute)
        return self.get_or_compute(
            (field, data_type), lambda: self._parse_custom_column(field.lower(), data_type or DataType.TEXT)
        )

    def get_numeric_column(self, field: str) -> FloatColumn:
        column = self.get_column(field)
        assert not isinstance(column, DictionaryColumn)
        return column

    def get_text_column(self, field: str) -> DictionaryColumn:
        column = self.get_column(field)
        assert isinstance(column, DictionaryColumn)
        return column

    def fill_from_photo_metadata(self, field: str, values: FloatColumn) -> FloatColumn:
        """Return `values` with unset cells filled from photo metadata, if that has a counterpart of `field`."""
        return fill_from_photo_metadata(self.space, field, values)

    def parse_numeric_or_nan(self, field: str, data_type: DataType = DataType.NUMBER) -> FloatColumn:
        """Return a custom `field` as numbers. An invalid value is NaN, since an import may use the name otherwise."""

        def parse_or_nan(text: str) -> float:
            try:
                return parse_numeric_value(text, data_type)
            except ValueError:
                return math.nan

        if isinstance(self.space.fields.get(field), DictionaryColumn):
            values = self.space.get_text_column(field).map_to_array(parse_or_nan, dtype=float)
        else:
            values = self.space.get_numeric_column(field)
        return self.fill_from_photo_metadata(field, values)

    def get_extensions(self, rows: RowIndices) -> DictionaryColumn:
        """Return `ext` of `rows`. The column is derived, and then shared, only if they are most of the space."""
        if 2 * len(rows) > self.row_count:
            extensions = self.get_text_column("ext")
            return DictionaryColumn(extensions.codes[rows], extensions.dictionary)
        return select_extensions(self.space.get_text_column("ext"), self.get_text_column("name"), rows)

    def get_content_location(self, row: int) -> str:
        """Return the location of a document's bytes: its range within a larger file, or else its id."""
        return str(self.space.get_text_column(internal_fields.BYTE_RANGE)[row] or self.ids[row])

    def fill_columns(self, columns: Mapping[str, Column]) -> None:
        """Fill the unset cells of built-in fields from `columns`. The space is not modified."""
        for field, computed_column in columns.items():
            self._cached_values[field] = fill_missing_values(self.get_column(field), computed_column)

    def replace_derived_values(self, field: str, values: FloatColumn) -> None:
        """Make `values` the built-in numeric `field` wherever the space stores none, even if it has been read."""
        self._cached_values[field] = fill_missing_values(self.space.get_numeric_column(field), values)

    def fill_column_lazily(self, field: str, wait_for_column: Callable[[], Column]) -> None:
        """Fill the unset cells of a built-in `field` on its next read, which blocks on `wait_for_column`."""
        current_column = self.get_column(field)
        del self._cached_values[field]
        self._pending_columns[field] = lambda: fill_missing_values(current_column, wait_for_column())

    def _parse_custom_column(self, field: str, data_type: DataType) -> Column:
        stored_column = self.space.fields.get(field)
        is_absent_numeric_field = stored_column is None and data_type not in DICTIONARY_ENCODED_TYPES
        if isinstance(stored_column, np.ndarray) or is_absent_numeric_field:
            return self.fill_from_photo_metadata(field, self.space.get_numeric_column(field))
        texts = self.space.get_text_column(field)
        # A dictionary retains values that no row holds any more. A mistake that was corrected must not keep failing.
        use_counts = np.bincount(texts.codes[~self.deleted_mask], minlength=len(texts.dictionary.values)).tolist()
        cells = [text if count else "" for text, count in zip(texts.dictionary.values, use_counts, strict=True)]
        try:
            values_by_code = cell_parser.parse_column(field, data_type, cells)
        except cell_parser.CellParseError as error:
            invalid_row = int(np.argmax((texts.codes == error.row) & ~self.deleted_mask))
            raise BadInput(f"{self.ids[invalid_row]}: the rules declare {field} as {data_type}, but {error}") from None
        if isinstance(values_by_code, DictionaryColumn):
            return DictionaryColumn(values_by_code.codes[texts.codes], values_by_code.dictionary)
        return self.fill_from_photo_metadata(field, values_by_code[texts.codes])

    def get_need_probabilities(self, window_seconds: float) -> FloatColumn:
        """Return the probability of a use within `window_seconds`. A stored `need` applies to every window."""
        stored_needs = self.space.get_numeric_column("need")
        forecaster = self.need_forecaster
        if forecaster is None:
            return stored_needs
        return self.get_or_compute(
            ("need", window_seconds), lambda: fill_missing_values(stored_needs, forecaster.compute_need(window_seconds))
        )

    def get_ranks(self, field: tuple[str, DataType], group: tuple[str, DataType] | str) -> FloatColumn:
        """Rank things by `field`, highest first, among those that share `group`: a typed field or a relation's name.

        Present documents are ranked together. Any other thing is ranked among those of its kind.
        """
        return self.get_or_compute(("rank", field, group), lambda: self._compute_ranks(field, group))

    def _compute_ranks(self, field: tuple[str, DataType], group: tuple[str, DataType] | str) -> FloatColumn:
        values = self.get_column(*field)
        assert not isinstance(values, DictionaryColumn)
        if isinstance(group, str):
            edges = self.get_edges(group)
            memberships = ranking.GroupMemberships(rows=edges.source, groups=edges.target)
        else:
            memberships = ranking.list_group_memberships(self.get_column(*group))
        peer_classes = np.where(self.document_mask, 0, self.get_text_column("kind").codes + 1)
        peer_classes[self.deleted_mask | (self.document_mask & ~self.present_document_mask)] = ranking.UNRANKED
        return ranking.compute_peer_ranks(values, memberships, peer_classes)

    # --- Row masks ---

    @cached_property
    def on_disk_mask(self) -> Mask:
        """The things that a directory scan has described, or that have a file's modification time."""
        is_scanned = self.space.get_text_column(internal_fields.SOURCE_KIND).isin(DIRECTORY_SOURCE)
        return is_scanned | ~np.isnan(self.space.get_numeric_column(internal_fields.MTIME))

    @cached_property
    def standalone_file_mask(self) -> Mask:
        """The things that are on disk under their own path, except regenerable directories."""
        is_embedded = self.space.get_text_column(internal_fields.BYTE_RANGE).codes != 0
        return self.on_disk_mask & ~is_embedded & ~self.regenerable_mask

    @cached_property
    def regenerable_mask(self) -> Mask:
        """The documents that are directories of dependencies, build output or cached data."""
        return self.space.get_text_column(internal_fields.REGENERATION_EVIDENCE).codes != 0

    @cached_property
    def deleted_mask(self) -> Mask:
        """The deleted things. The disk is authoritative for a file; any other thing can be deleted by an event."""
        delete_times = self.get_last_event_times("delete")
        is_deleted_by_event = ~np.isnan(delete_times)
        if is_deleted_by_event.any():
            last_write_times = np.fmax(self.get_last_event_times("create"), self.get_last_event_times("edit"))
            is_deleted_by_event &= ~(delete_times < last_write_times)
        has_deleted_state = self.space.get_text_column(internal_fields.STATE).isin(STATE_DELETED)
        return has_deleted_state | (is_deleted_by_event & ~self.on_disk_mask)

    @cached_property
    def document_mask(self) -> Mask:
        return self.get_text_column("kind").isin(*DOCUMENT_KINDS)

    @cached_property
    def present_document_mask(self) -> Mask:
        """The documents that are not archived, trashed or deleted."""
        has_present_state = self.space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT)
        return self.document_mask & ~self.deleted_mask & has_present_state

    # --- Events ---

    def select_events(self, *actions: str, candidate_events: Events | None = None) -> Events:
        """Return the events with one of `actions` that have happened by `now`; see `EventAggregator`."""
        events = self.space.events if candidate_events is None else candidate_events
        return self._event_aggregator.select_by_action(events, actions)

    def aggregate_events(self, name: str, actions: tuple[str, ...], reduce_events: EventReducer) -> Array:
        """Return `reduce_events` of the events with one of `actions`, cached under `name` and `actions`.

        The result is reused at later times, so `reduce_events` must not depend on `now`.
        """
        return self._event_aggregator.aggregate_events(
            (name, actions), lambda events: reduce_events(self.select_events(*actions, candidate_events=events))
        )

    def sum_usage_events(self, name: str, reduce_events: EventReducer, parameters: Hashable) -> Array:
        """Return `reduce_events(self.usage_events)`, cached under `name` if the space's cache is enabled.

        `reduce_events` must be additive over events, and may depend on nothing else except `parameters`.
        """
        if not self.space.cache.is_enabled:
            return reduce_events(self.usage_events)
        recorded_sums = self._event_aggregator.aggregate_usage_events(name, reduce_events, parameters)
        return recorded_sums + reduce_events(self._inferred_usage_events)

    def get_last_event_times(self, *actions: str) -> FloatColumn:
        """Return the time of each thing's last event with one of `actions`, or NaN."""
        return self.aggregate_events(
            "last", actions, lambda events: compute_group_max(events.thing, events.time, self.row_count)
        )

    def count_recent_events(self, action: str, window_seconds: float) -> FloatColumn:
        """Return each thing's number of `action` events within the last `window_seconds`."""
        return self._event_aggregator.count_recent_events(action, window_seconds)

    @cached_property
    def observation_start_times(self) -> FloatColumn:
        """The time from which each thing's uses are recorded, or -inf. A first scan sees only a file's last use."""
        return np.fmax(self.space.get_numeric_column(internal_fields.OBSERVED_SINCE), -np.inf)

    @cached_property
    def usage_events(self) -> Events:
        """The recorded uses, and those that are inferred from the dates of things that are not on disk."""
        recorded_events = self.select_events(*USAGE_ACTIONS)
        if not len(self._inferred_usage_events.time):
            return recorded_events
        return Events.concatenate(recorded_events, self._inferred_usage_events)

    @cached_property
    def last_use_times(self) -> FloatColumn:
        """The time of each thing's last recorded or inferred use, or NaN."""
        times = self.get_last_event_times(*USAGE_ACTIONS).copy()
        times[self._inferred_usage_events.thing] = self._inferred_usage_events.time
        return times

    @cached_property
    def _inferred_usage_events(self) -> Events:
        return self._event_aggregator.infer_usage_events(
            self.on_disk_mask, lambda: self.get_last_event_times(*USAGE_ACTIONS)
        )

    @property
    def event_counts(self) -> IntColumn:
        return self._event_aggregator.aggregate_events(
            "event counts", lambda events: np.bincount(events.thing, minlength=self.row_count)
        )

    @property
    def first_event_times(self) -> FloatColumn:
        return self._event_aggregator.aggregate_events(
            "first event times", lambda events: -compute_group_max(events.thing, -events.time, self.row_count)
        )

    # --- Relations ---

    @cached_property
    def move_unit_edges(self) -> Edges:
        """Undirected edges between the present files that a scan has assigned to one move unit."""
        if "attached_to" not in self.space.relation_names.codes_by_value:
            no_rows = np.zeros(0, int)
            return Edges.from_unweighted_pairs(no_rows, no_rows, self.row_count)
        return relation_graphs.build_move_unit_edges(self.space, self.present_document_mask)

    def get_edges(self, relation: str) -> Edges:
        """Return the active edges of `relation`, which may be an inverse, between things that are not deleted."""
        if relation in RELATIONS_BY_INVERSE:
            return self.get_edges(RELATIONS_BY_INVERSE[relation]).reversed_edges
        cache_key = ("edges", relation)

        def build_edges() -> Edges:
            return relation_graphs.build_active_edges(self.space, relation, self.deleted_mask, self.canonical_rows)

        def reuse_or_build_edges() -> Edges:
            inputs = [self.space.relations, self._stable_deleted_mask, self.canonical_rows]
            return self.space.cache.get_by_identity(cache_key, inputs, build_edges)

        return self.get_or_compute(cache_key, reuse_or_build_edges)

    @cached_property
    def canonical_rows(self) -> RowIndices | None:
        """For each row, the row that takes the relations of all things `same_as` it. None if there are no aliases."""
        space = self.space
        if "same_as" not in space.relation_names.codes_by_value:
            return None
        inputs = [space.relations, space.fields.get("role"), self._stable_deleted_mask]
        return space.cache.get_by_identity("canonical rows", inputs, lambda: relation_graphs.find_canonical_rows(space))

    @cached_property
    def _stable_deleted_mask(self) -> Mask:
        """`deleted_mask`, as the same object in every assessment until it changes, for use in `get_by_identity`."""
        return self.space.cache.get_by_row("deleted mask", [self.deleted_mask], lambda rows: self.deleted_mask[rows])
