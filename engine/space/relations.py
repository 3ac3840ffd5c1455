"""Defines the columnar table of a space's relations, and the graph that one relation forms."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space.columns import (
    Array,
    Codes,
    FloatColumn,
    IntColumn,
    Mask,
    RowIndices,
    RowSelector,
    create_missing_column,
    is_missing_column,
    mask_run_starts,
    pack_pairs,
    sort_unique,
    take_column_rows,
)

# Building an index costs more than this many linear scans, and one explanation needs fewer.
_MAX_LINEAR_SCANS = 50


class Relations(NamedTuple):
    """A table with one row per relation between two things."""

    source: RowIndices
    target: RowIndices
    relation: Codes  # codes into the space's `relation_names`
    origin: Codes  # codes into the space's `origins`; only the origin that stated a relation may end it
    weight: FloatColumn
    since: FloatColumn  # NaN if it has no known start
    until: FloatColumn  # NaN while it is active

    @classmethod
    def from_pairs(
        cls,
        relation_code: int,
        origin_code: int,
        source: RowIndices,
        target: RowIndices,
        weight: FloatColumn | float,
        since: FloatColumn | float,
    ) -> Relations:
        """Create one active relation per distinct pair, with the pair's highest `weight` and earliest `since`."""
        relations = cls(
            source=source.astype(np.int32, copy=False),
            target=target.astype(np.int32, copy=False),
            relation=np.broadcast_to(np.int32(relation_code), source.shape),
            origin=np.broadcast_to(np.int32(origin_code), source.shape),
            weight=np.broadcast_to(weight, source.shape),
            since=np.broadcast_to(since, source.shape),
            until=create_missing_column(len(source)),
        )
        pair_keys = pack_pairs(source, target)
        is_sorted_and_distinct = (pair_keys[1:] > pair_keys[:-1]).all()
        if is_sorted_and_distinct:
            return relations
        order = np.argsort(pair_keys)
        run_starts = np.flatnonzero(mask_run_starts(pair_keys[order]))
        return relations.select_rows(order[run_starts])._replace(
            weight=np.fmax.reduceat(relations.weight[order], run_starts),
            since=np.minimum.reduceat(relations.since[order], run_starts),
        )

    @classmethod
    def concatenate(cls, *tables: Relations) -> Relations:
        return cls(*map(_concatenate_column, zip(EMPTY_RELATIONS, *tables, strict=True)))

    def select_rows(self, rows: RowSelector) -> Relations:
        return Relations(*take_column_rows(self, rows))


EMPTY_RELATIONS = Relations(
    source=np.zeros(0, np.int32),
    target=np.zeros(0, np.int32),
    relation=np.zeros(0, np.int32),
    origin=np.zeros(0, np.int32),
    weight=np.zeros(0),
    since=np.zeros(0),
    until=np.zeros(0),
)


def _concatenate_column(chunks: tuple[Array, ...]) -> Array:
    """Concatenate `chunks`. Weights or times that are all missing remain a broadcast NaN, which takes no memory."""
    if chunks[0].dtype == float and all(not len(chunk) or is_missing_column(chunk) for chunk in chunks):
        return create_missing_column(sum(map(len, chunks)))
    return np.concatenate(chunks)


def find_component_representatives(source: RowIndices, target: RowIndices, priorities: IntColumn) -> RowIndices:
    """Return, for each row, the row of highest priority in its connected component. The later row wins a tie."""
    row_count = len(priorities)
    # Each key encodes a priority and a row, so the row can be recovered from the maximum key of a component.
    keys = priorities * float(row_count) + np.arange(row_count)
    max_keys = Edges.from_undirected_pairs(source, target, row_count).propagate_max(keys)
    return (max_keys % row_count).astype(np.int32)


class OutgoingEdges(NamedTuple):
    """The edges that leave a selection of rows."""

    source_indices: RowIndices  # the index of each edge's source within the selection
    targets: RowIndices


class _SourceIndex(NamedTuple):
    """The edges in compressed sparse row form."""

    end_offsets: IntColumn  # for each source, the offset in `targets` just past its edges
    targets: RowIndices


class Edges:
    """One relation in one direction, as a sparse matrix in coordinate form that is indexed by source on demand."""

    def __init__(self, source: RowIndices, target: RowIndices, weight: FloatColumn, node_count: int) -> None:
        self.source = source
        self.target = target
        self.weight = weight
        self.node_count = node_count
        self._remaining_linear_scans = _MAX_LINEAR_SCANS

    @classmethod
    def from_unweighted_pairs(cls, source: RowIndices, target: RowIndices, node_count: int) -> Edges:
        """Create edges for traversal only. Their `weight` is an empty array."""
        return cls(source, target, np.zeros(0), node_count)

    @classmethod
    def from_undirected_pairs(cls, source: RowIndices, target: RowIndices, node_count: int) -> Edges:
        """Create an unweighted edge in each direction for every pair."""
        return cls.from_unweighted_pairs(np.concatenate([source, target]), np.concatenate([target, source]), node_count)

    @cached_property
    def reversed_edges(self) -> Edges:
        return Edges(self.target, self.source, self.weight, self.node_count)

    @cached_property
    def out_degree(self) -> IntColumn:
        return np.bincount(self.source, minlength=self.node_count)

    @cached_property
    def _source_index(self) -> _SourceIndex:
        return _SourceIndex(np.cumsum(self.out_degree), self.target[np.argsort(self.source, kind="stable")])

    def get_outgoing_edges(self, rows: RowSelector) -> OutgoingEdges:
        """Return the edges that leave `rows`, which is either an array of indices or `ALL_ROWS`."""
        if isinstance(rows, slice):
            return OutgoingEdges(self.source, self.target)
        if len(rows) == 1 and self._remaining_linear_scans:
            self._remaining_linear_scans -= 1
            targets = self.target[self.source == rows[0]]
            return OutgoingEdges(np.zeros(len(targets), int), targets)
        index = self._source_index
        edge_counts = self.out_degree[rows]
        source_indices = np.arange(len(rows)).repeat(edge_counts)
        # A row's edges are contiguous both in the index and in the result, so one shift per row maps between them.
        shifts = index.end_offsets[rows] - edge_counts.cumsum()
        edge_offsets = np.arange(len(source_indices)) + shifts[source_indices]
        return OutgoingEdges(source_indices, index.targets[edge_offsets])

    def drop_duplicates(self, may_be_duplicate: Mask) -> Edges:
        """Return each pair once, with its highest weight.

        Only edges that share their source with an edge in `may_be_duplicate` are compared.
        """
        is_compared = np.isin(self.source, self.source[may_be_duplicate], kind="table")
        distinct_pairs = Relations.from_pairs(
            relation_code=0,
            origin_code=0,
            source=self.source[is_compared],
            target=self.target[is_compared],
            weight=self.weight[is_compared],
            since=np.nan,
        )
        is_unaffected = ~is_compared
        return Edges(
            np.concatenate([self.source[is_unaffected], distinct_pairs.source]),
            np.concatenate([self.target[is_unaffected], distinct_pairs.target]),
            np.concatenate([self.weight[is_unaffected], distinct_pairs.weight]),
            self.node_count,
        )

    def get_targets(self, row: int) -> list[int]:
        return list(map(int, self.target[self.source == row]))

    def mask_reachable(self, start_mask: Mask) -> Mask:
        """Return the rows in `start_mask`, and all rows that can be reached from them in any number of steps."""
        is_reached = start_mask.copy()
        frontier = np.flatnonzero(start_mask)
        while len(frontier):
            targets = self.get_outgoing_edges(frontier).targets
            frontier = sort_unique(targets[~is_reached[targets]])
            is_reached[frontier] = True
        return is_reached

    def propagate_max(self, values: FloatColumn, damping: float = 1.0) -> FloatColumn:
        """Return, for each row, the maximum of its value and of all values that reach it along the edges.

        A value is multiplied by `damping` at each step. NaN is a missing value.
        """
        maxima = np.fmax(values, -np.inf)
        previous_maxima = np.full(len(maxima), -np.inf)
        while (has_increased := maxima > previous_maxima).any():
            active_edges = np.flatnonzero(has_increased.take(self.source))
            if not len(active_edges):
                break
            previous_maxima = maxima.copy()
            incoming_values = damping * previous_maxima.take(self.source.take(active_edges))
            np.maximum.at(maxima, self.target.take(active_edges), incoming_values)
        maxima[maxima == -np.inf] = np.nan
        return maxima
