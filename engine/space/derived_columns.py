"""Derives the values of built-in fields that a thing does not store, such as `name`, `age` and `idle`."""

from typing import TYPE_CHECKING

import numpy as np

from ebbtide.engine.space import internal_fields, ranking, read_coverage, relation_graphs
from ebbtide.engine.space.columns import (
    Codes,
    Column,
    DictionaryColumn,
    FloatColumn,
    Mask,
    RowSelector,
    ValueDictionary,
    fill_missing_values,
)
from ebbtide.engine.space.extensions import extract_extensions
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.read_coverage import MAX_OBSERVATION_GAP_SECONDS, IntervalBound, ObservedInterval
from ebbtide.engine.space.schema import EVIDENCE_FIELDS, DataType
from ebbtide.engine.space.space import BUILTIN_FIELD_TYPES

if TYPE_CHECKING:
    from ebbtide.engine.space.facts import Facts

DICTIONARY_ENCODED_TYPES = (DataType.TEXT, DataType.LIST)
_FLAG_FIELDS = (*EVIDENCE_FIELDS, "contents_unpacked", "need_calibrated")
_CONTRARY_EVIDENCE_FIELDS = {
    "self_contained": internal_fields.DEPENDENCY_REASON,
    "redundancy_confirmed": internal_fields.NON_REDUNDANT_REASON,
}


def derive_builtin_column(facts: Facts, field: str) -> Column:
    """Return the stored values of `field`, with derived ones in its unset cells."""
    if BUILTIN_FIELD_TYPES[field] in DICTIONARY_ENCODED_TYPES:
        return _derive_text_column(facts, field)
    return _derive_numeric_column(facts, field)


def _derive_text_column(facts: Facts, field: str) -> DictionaryColumn:
    stored_column = facts.space.get_text_column(field)
    match field:
        case "id":
            return DictionaryColumn.from_shared_list(facts.ids)
        case "kind":
            return stored_column.map_values(lambda kind: kind or "file")
        case "path":
            return stored_column.fill_missing(_derive_paths(facts))
        case "name":
            return stored_column.fill_missing(_derive_names(facts))
        case "ext":
            return stored_column.fill_missing(_derive_extensions(facts))
        case "name_series":
            return stored_column.fill_missing(_derive_series_keys(facts))
        case "type":
            return facts.space.get_text_column(internal_fields.LABEL_TYPE).fill_missing(stored_column)
        case "content_status":
            return stored_column.fill_missing(facts.space.get_text_column(internal_fields.CONTENT_STATUS))
        case "tags" if internal_fields.XATTR_TAGS in facts.space.fields:
            return _merge_list_columns(stored_column, facts.space.get_text_column(internal_fields.XATTR_TAGS))
    return stored_column


def _derive_numeric_column(facts: Facts, field: str) -> FloatColumn:
    space = facts.space
    values = space.get_numeric_column(field)
    match field:
        case "created":
            if internal_fields.CONTENT_DATE in space.fields:
                stated_dates = space.get_numeric_column(internal_fields.CONTENT_DATE)
                values = fill_missing_values(values, np.where(stated_dates <= facts.now, stated_dates, np.nan))
            values = facts.fill_from_photo_metadata("taken", values)
            fallback = np.fmin(facts.first_event_times, facts.get_numeric_column("modified"))
        case "modified":
            fallback = fill_missing_values(facts.get_last_event_times("edit"), facts.get_last_event_times("create"))
        case "logged_since":
            fallback = read_coverage.compute_log_coverage(space, facts.now, facts.document_mask, IntervalBound.START)
        case "logged_until":
            fallback = read_coverage.compute_log_coverage(space, facts.now, facts.document_mask, IntervalBound.END)
        case "age":
            fallback = np.maximum(facts.now - facts.get_numeric_column("created"), 0)
        case "idle":
            fallback = _derive_idle_seconds(facts)
        case _ if field in _FLAG_FIELDS:
            fallback = _derive_flags(facts, field).astype(float)
        case _:
            return values
    return fill_missing_values(values, fallback)


def _derive_flags(facts: Facts, field: str) -> Mask:
    space = facts.space
    match field:
        case "self_contained" | "redundancy_confirmed":
            return space.get_text_column(_CONTRARY_EVIDENCE_FIELDS[field]).codes == 0
        case "clutter_confirmed":
            return space.get_numeric_column(internal_fields.IS_CONFIRMED_CLUTTER) != 0
        case "contents_unpacked":
            return space.get_text_column(internal_fields.UNPACKED_DIRECTORY).codes != 0
        case "need_calibrated":
            is_calibrated = facts.need_forecaster.mask_calibrated() if facts.need_forecaster else False
            return ~np.isnan(space.get_numeric_column("need")) | is_calibrated
    return _mask_reads_observed(facts)


def _derive_paths(facts: Facts) -> DictionaryColumn:
    """Return the id of each thing that is on disk, and the empty string for any other."""
    unset_code = facts.row_count
    codes = np.where(facts.on_disk_mask, np.arange(facts.row_count), unset_code)
    return DictionaryColumn(codes, ValueDictionary.from_shared_list([*facts.ids, ""]))


def _derive_names(facts: Facts) -> DictionaryColumn:
    paths = facts.space.get_text_column("path")
    if facts.ids_are_paths:
        paths = paths.fill_missing(facts.get_text_column("id"))
    path_values = paths.dictionary.values

    def extract_names(path_codes: RowSelector) -> list[str]:
        return [path.rpartition("/")[2] for path in take_rows(path_values, path_codes)]

    names = facts.space.cache.get_by_row("name", [path_values], extract_names)
    return DictionaryColumn(paths.codes, ValueDictionary.from_shared_list(names))


def _derive_extensions(facts: Facts) -> DictionaryColumn:
    names = facts.get_text_column("name")
    name_values = names.dictionary.values
    # The cached codes refer to this dictionary, so it has to be cached as well.
    dictionary = facts.space.cache.get_by_identity("extension dictionary", [], ValueDictionary)

    def encode_extensions(name_codes: RowSelector) -> Codes:
        return dictionary.get_or_create_codes(extract_extensions(take_rows(name_values, name_codes)))

    extension_codes = facts.space.cache.get_by_row("ext", [name_values], encode_extensions)
    return DictionaryColumn(extension_codes.take(names.codes), dictionary).map_values(str.lower)


def _derive_series_keys(facts: Facts) -> DictionaryColumn:
    paths = facts.get_text_column("id" if facts.ids_are_paths else "path").decode()
    names = facts.get_text_column("name").decode()

    def compute_keys(rows: RowSelector) -> list[str]:
        return list(map(ranking.get_series_key, take_rows(paths, rows), take_rows(names, rows), strict=True))

    return DictionaryColumn.from_values(facts.space.cache.get_by_row("name_series", [paths, names], compute_keys))


def _derive_idle_seconds(facts: Facts) -> FloatColumn:
    """Return the time since the last use. A move unit or a container is in use while any of its members is."""
    membership_edges = [facts.get_edges(relation) for relation in relation_graphs.CONTAINER_RELATIONS]
    last_use_times = facts.move_unit_edges.propagate_max(facts.last_use_times)
    last_use_times = relation_graphs.propagate_to_containers(last_use_times, membership_edges, facts.document_mask)
    return np.maximum(facts.now - last_use_times, 0)


def _mask_reads_observed(facts: Facts) -> Mask:
    has_atime = read_coverage.mask_atime_recorded(facts.space)
    if has_atime.all():
        return has_atime
    idle_seconds = facts.get_numeric_column("idle")
    log_interval = ObservedInterval(facts.get_numeric_column("logged_since"), facts.get_numeric_column("logged_until"))
    return has_atime | read_coverage.mask_idle_period_observed(
        facts.space, facts.now, idle_seconds, log_interval, MAX_OBSERVATION_GAP_SECONDS
    )


def _merge_list_columns(first: DictionaryColumn, second: DictionaryColumn) -> DictionaryColumn:
    """Return, for each row, the distinct items of both list columns."""
    list_pairs = DictionaryColumn.from_values(list(zip(first.decode(), second.decode(), strict=True)))
    return list_pairs.map_values(lambda pair: tuple(dict.fromkeys(item for items in pair for item in items)) or "")
