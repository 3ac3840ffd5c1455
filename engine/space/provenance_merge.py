"""Merges the claims of all sources into a space's things, fields, relations and domain events."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import (
    Codes,
    DictionaryColumn,
    FloatColumn,
    Mask,
    RowIndices,
    find_indices,
    mask_differences,
    mask_run_starts,
    pack_pairs,
    repeat_indices,
    sort_unique,
    take_column_rows,
)
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.provenance import (
    EMPTY_CLAIMS,
    EVENT_PREFIX,
    LINK_PREFIX,
    OWNERSHIP_PREDICATE,
    REFERENCE_PREFIX,
    REMOVED_UNIT_KEY,
    Claims,
)
from ebbtide.engine.space.relations import Edges, OutgoingEdges, find_component_representatives
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, RELATIONS_BY_INVERSE, STATE_DELETED, STATE_PRESENT, DataType
from ebbtide.engine.space.space import BUILTIN_FIELD_TYPES, Space

# A link from a reference with this prefix is permanent: it remains even if the file's content changes later.
CONTENT_REFERENCE_PREFIX = "content:"

_RELATION_PREFIXES = (LINK_PREFIX, REFERENCE_PREFIX)
_SHARED_KINDS = ("person", "project", "topic", "location")  # never deleted, because other sources may refer to them
_PERSON_FIELDS = ("name", "role")  # apply to all addresses of a person

# Returns the rows that a reference denotes.
type ReferenceResolver = Callable[[str], Collection[int]]


class _Links(NamedTuple):
    """The claimed pairs of one relation."""

    source: RowIndices
    target: RowIndices
    weight: FloatColumn

    def select_rows(self, mask: Mask) -> _Links:
        return _Links(*take_column_rows(self, mask))


class _ResolvedLinks(NamedTuple):
    permanent: _Links  # resolved by content, and never retracted
    retractable: _Links


_NO_LINKS = _Links(source=np.zeros(0, int), target=np.zeros(0, int), weight=np.zeros(0))


def merge_claims(space: Space, source_kind: str, claims: Claims, now: float, changed_at: float | None) -> None:
    """Replace the claims of `source_kind` with `claims`, and update the states, fields and events that they affect.

    Field changes are recorded in the history at `changed_at`, or apply for all time if that is None. Call
    `merge_relation_claims` afterwards to update the relations.
    """
    old_resolver = _ProvenanceResolver(space)
    old_claims = space.claims.get(source_kind, EMPTY_CLAIMS)
    space.claims[source_kind] = claims
    _update_presence(space, source_kind, now)
    # Claims about a thing that is no longer present are retained, so that holds still match its copies.
    is_about_absent_row = space.get_text_column(internal_fields.STATE).codes[claims.thing] != 0
    claims = claims.select_rows((claims.unit != REMOVED_UNIT_KEY) | is_about_absent_row)
    space.claims[source_kind] = claims
    new_resolver = _ProvenanceResolver(space)

    affected_predicates = {*_list_predicates(space, old_claims), *_list_predicates(space, claims), *_PERSON_FIELDS}
    for predicate in sorted(affected_predicates):
        if predicate.startswith(EVENT_PREFIX):
            _update_events(space, old_resolver.collect_events(predicate), new_resolver.collect_events(predicate))
        elif BUILTIN_FIELD_TYPES.get(predicate) is DataType.LIST:
            old_list_claims = old_resolver.collect_claims(predicate)
            new_list_claims = new_resolver.collect_claims(predicate)
            _update_list_field(space, predicate, old_list_claims, new_list_claims, changed_at)
        elif not predicate.startswith(_RELATION_PREFIXES) and predicate != OWNERSHIP_PREDICATE:
            old_values = old_resolver.resolve_field(predicate)
            new_values = new_resolver.resolve_field(predicate)
            _update_scalar_field(space, predicate, old_values, new_values, changed_at)


def merge_relation_claims(
    space: Space, source_kind: str, resolve_reference: ReferenceResolver, changed_at: float | None
) -> None:
    """Replace the relations of `source_kind` with those it now claims, resolving references against the current space.

    Also record `source_kind` as the source of each thing that it claims and that has no source yet.
    """
    claims = space.claims[source_kind]
    links_by_relation: defaultdict[str, list[_Links]] = defaultdict(list)
    # A relation that the source no longer claims at all needs an entry too, so that its pairs are ended.
    is_from_source = space.relations.origin == space.origins.get_or_create_code(source_kind)
    for relation_code in sort_unique(space.relations.relation[is_from_source]).tolist():
        links_by_relation[space.relation_names.values[relation_code]].append(_NO_LINKS)

    for predicate in _list_predicates(space, claims):
        if predicate.startswith(_RELATION_PREFIXES):
            relation = RELATIONS_BY_INVERSE.get(predicate[1:], predicate[1:])
            permanent_links, retractable_links = _resolve_links(space, claims, predicate, resolve_reference)
            space.add_relations(relation, f"{source_kind} by content", permanent_links.source, permanent_links.target)
            links_by_relation[relation].append(retractable_links)

    change_time = np.nan if changed_at is None else changed_at
    for relation, chunks in links_by_relation.items():
        links = _Links(*map(np.concatenate, zip(*chunks, strict=True)))
        space.replace_relations(relation, source_kind, np.arange(len(space)), links.source, links.target, change_time)
        weighted_links = links.select_rows(~np.isnan(links.weight))
        space.add_relations(relation, source_kind, weighted_links.source, weighted_links.target, weighted_links.weight)

    is_ownership_claim = claims.predicate == space.predicates.get_or_create_code(OWNERSHIP_PREDICATE)
    space.set_missing_source_kind(claims.thing[is_ownership_claim], source_kind)


def backdate_initial_claims(space: Space, source_kind: str, first_change_index: int, now: float) -> None:
    """Backdate what the first read of a source has added to the time at which each document was last written.

    A document's metadata has been valid since then. This affects the history from `first_change_index` on, and the
    relations of `source_kind` that start at `now`.
    """
    facts = Facts(space, now)
    write_times = np.fmin(facts.get_last_event_times("create", "edit"), now)
    space.history[first_change_index:] = [
        change._replace(time=write_times[change.thing].item()) for change in space.history[first_change_index:]
    ]

    relations = space.relations
    is_from_source = relations.origin == space.origins.get_or_create_code(source_kind)
    new_indices = np.flatnonzero(is_from_source & (relations.since == now))
    sources = relations.source[new_indices]
    targets = relations.target[new_indices]
    claiming_rows = np.where(np.isin(sources, space.claims[source_kind].thing), sources, targets)
    both_exist_times = np.fmax(facts.first_event_times[sources], facts.first_event_times[targets])
    start_times = relations.since.copy()
    claim_times = write_times[claiming_rows]
    new_start_times = np.fmax(claim_times, both_exist_times)
    start_times[new_indices] = new_start_times
    space.relations = relations._replace(since=start_times)


def _resolve_links(
    space: Space, claims: Claims, predicate: str, resolve_reference: ReferenceResolver
) -> _ResolvedLinks:
    """Return the pairs that `claims` state under `predicate`, in the relation's forward direction and without loops."""
    claims = claims.select_rows(claims.predicate == space.predicates.get_or_create_code(predicate))
    links = _Links(source=claims.thing, target=claims.value.astype(np.int32), weight=claims.weight.astype(float))
    is_permanent = np.zeros(len(links.source), bool)
    if predicate.startswith(REFERENCE_PREFIX):
        references = DictionaryColumn(links.target, space.references)
        claim_indices, target_rows = _resolve_references(space, references.codes, resolve_reference)
        is_by_content = references.map_to_array(lambda reference: reference.startswith(CONTENT_REFERENCE_PREFIX))
        is_permanent = is_by_content[claim_indices]
        links = _Links(source=links.source[claim_indices], target=target_rows, weight=links.weight[claim_indices])
    if predicate[1:] in RELATIONS_BY_INVERSE:
        links = links._replace(source=links.target, target=links.source)
    has_distinct_ends = links.source != links.target
    return _ResolvedLinks(
        permanent=links.select_rows(is_permanent & has_distinct_ends),
        retractable=links.select_rows(~is_permanent & has_distinct_ends),
    )


def _resolve_references(space: Space, reference_codes: Codes, resolve_reference: ReferenceResolver) -> OutgoingEdges:
    """Return an edge from each index of `reference_codes` to each row that its reference denotes."""
    distinct_codes, distinct_indices = np.unique(reference_codes, return_inverse=True)
    rows_by_reference = list(map(resolve_reference, space.references.decode(distinct_codes)))
    target_rows = np.fromiter((row for rows in rows_by_reference for row in rows), np.int32)
    edges = Edges.from_unweighted_pairs(repeat_indices(rows_by_reference), target_rows, len(rows_by_reference))
    return edges.get_outgoing_edges(distinct_indices)


def _list_predicates(space: Space, claims: Claims) -> list[str]:
    """Return the distinct predicates of `claims`. Runs are collapsed first, so that fewer codes are sorted."""
    run_codes = claims.predicate[mask_run_starts(claims.predicate)]
    return space.predicates.decode(sort_unique(run_codes))


class _ProvenanceResolver:
    """Combines the claims that all sources have when the resolver is created."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._claim_tables = [space.claims[source_kind] for source_kind in sorted(space.claims)]

    def collect_claims(self, predicate: str) -> Claims:
        code = self._space.predicates.get_or_create_code(predicate)
        tables = [claims.select_rows(np.flatnonzero(claims.predicate == code)) for claims in self._claim_tables]
        return Claims.concatenate(*tables)

    def resolve_field(self, field: str) -> FloatColumn:
        """Return, for each row, the last claimed value among those of the highest authority, or NaN."""
        claims = self.collect_claims(field)
        # If a row is assigned several times below, the last assignment wins.
        claims = claims.select_rows(np.argsort(claims.weight, kind="stable"))
        values = np.full(len(self._space), np.nan)
        if field in _PERSON_FIELDS:
            aliases = self.collect_claims(LINK_PREFIX + "same_as")
            if len(aliases.thing):
                alias_targets = aliases.value.astype(np.int32)
                person_rows = find_component_representatives(aliases.thing, alias_targets, np.arange(len(values)))
                values[person_rows[claims.thing]] = claims.value
                return values[person_rows]
        values[claims.thing] = claims.value
        return values

    def collect_events(self, predicate: str) -> Events:
        claims = self.collect_claims(predicate)
        action_code = self._space.actions.get_or_create_code(predicate.removeprefix(EVENT_PREFIX))
        return Events.from_columns(claims.thing, claims.value, action_code)


def _mask_claimed_rows(space: Space, predicate: str, claim_tables: Iterable[Claims]) -> Mask:
    """Return the rows about which a unit that still exists makes a claim with `predicate`."""
    is_claimed = np.zeros(len(space), bool)
    for claims in claim_tables:
        has_predicate = claims.predicate == space.predicates.get_or_create_code(predicate)
        is_claimed[claims.thing[has_predicate & (claims.unit != REMOVED_UNIT_KEY)]] = True
    return is_claimed


def _update_presence(space: Space, source_kind: str, now: float) -> None:
    """Mark things that no source claims any more as deleted, and those that `source_kind` claims again as present."""
    source_kinds = space.get_text_column(internal_fields.SOURCE_KIND)
    states = space.get_text_column(internal_fields.STATE)

    depends_on_claims = ~source_kinds.isin("", DIRECTORY_SOURCE) & source_kinds.isin(*space.claims)
    is_unclaimed = depends_on_claims & ~_mask_claimed_rows(space, OWNERSHIP_PREDICATE, space.claims.values())
    is_removed = is_unclaimed & states.isin(STATE_PRESENT) & ~space.get_text_column("kind").isin(*_SHARED_KINDS)
    space.set_field(internal_fields.STATE, np.flatnonzero(is_removed), STATE_DELETED, now)

    source_claims = [space.claims[source_kind]]
    is_claimed = _mask_claimed_rows(space, OWNERSHIP_PREDICATE, source_claims)
    # Only a source that has seen the file itself may overrule a scan that did not find it.
    has_seen_file = _mask_claimed_rows(space, internal_fields.MTIME, source_claims)
    may_restore = ~source_kinds.isin(DIRECTORY_SOURCE) | has_seen_file
    restored_rows = np.flatnonzero(is_claimed & states.isin(STATE_DELETED) & may_restore)
    space.set_field(internal_fields.STATE, restored_rows, STATE_PRESENT, now)
    space.set_field(internal_fields.SOURCE_KIND, restored_rows, source_kind)


def _update_scalar_field(
    space: Space, field: str, old_values: FloatColumn, new_values: FloatColumn, changed_at: float | None
) -> None:
    """Write the claimed values that have changed. A value from elsewhere, such as an import or a scan, is retained."""
    rows = np.flatnonzero(mask_differences(old_values, new_values))
    is_retracted = np.isnan(new_values[rows])
    if field == "kind":
        rows = rows[~is_retracted]
    elif field == "size":
        # A scan that has since found the file has probably measured the same size, which must not be unset.
        is_scanned = space.get_text_column(internal_fields.SOURCE_KIND).isin(DIRECTORY_SOURCE)[rows]
        rows = rows[~(is_retracted & is_scanned)]
    if field.startswith("_"):
        changed_at = None
    if BUILTIN_FIELD_TYPES.get(field, DataType.TEXT) is DataType.TEXT:
        column = space.get_text_column(field)
        stored_codes = column.codes[rows]
        rows = rows[(stored_codes == 0) | (stored_codes == old_values[rows])]
        new_codes = np.nan_to_num(new_values[rows]).astype(int)
        space.set_field(field, rows, DictionaryColumn(new_codes, column.dictionary), changed_at)
    else:
        stored_values = space.get_numeric_column(field)[rows]
        rows = rows[np.isnan(stored_values) | (stored_values == old_values[rows])]
        space.set_field(field, rows, new_values[rows], changed_at)


def _update_list_field(
    space: Space, field: str, old_claims: Claims, new_claims: Claims, changed_at: float | None
) -> None:
    """Replace the items of `old_claims` with those of `new_claims`. A list is the union of all sources' items."""
    column = space.get_text_column(field)
    old_pairs = pack_pairs(old_claims.thing, old_claims.value.astype(np.int64))
    new_pairs = pack_pairs(new_claims.thing, new_claims.value.astype(np.int64))
    rows_with_removals = old_claims.thing[find_indices(old_pairs, new_pairs) < 0]
    rows_with_additions = new_claims.thing[find_indices(new_pairs, old_pairs) < 0]
    changed_rows = sort_unique(np.concatenate([rows_with_removals, rows_with_additions]))

    def iter_claimed_items(claims: Claims) -> Iterable[tuple[int, tuple[str, ...]]]:
        claims = claims.select_rows(np.isin(claims.thing, changed_rows))
        return zip(claims.thing.tolist(), column.dictionary.decode(claims.value.astype(int)), strict=True)

    items_by_row = {row: list(column[row]) for row in changed_rows.tolist()}
    for row, old_items in iter_claimed_items(old_claims):
        items_by_row[row] = [item for item in items_by_row[row] if item not in old_items]
    for row, new_items in iter_claimed_items(new_claims):
        items_by_row[row].extend(new_items)
    values = DictionaryColumn.from_values([tuple(dict.fromkeys(items)) or "" for items in items_by_row.values()])
    space.set_field(field, changed_rows, values, changed_at)


def _update_events(space: Space, old_events: Events, new_events: Events) -> None:
    space.retract_events(old_events.exclude_events(new_events))
    space.add_events(new_events)
