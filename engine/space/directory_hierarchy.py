"""Provides the hierarchy of the directories that scans have found."""

from enum import IntEnum

import numpy as np

from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.relations import Edges
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, STATE_PRESENT
from ebbtide.engine.space.space import Space

NO_ROW = -1


class DirectoryRole(IntEnum):
    """What its surroundings say about moving a directory. The values are those of `DIRECTORY_ROLE`."""

    FIXED = 0  # a standard directory such as Downloads, or a part of an application or a work tree
    AUXILIARY = 1  # data files or a program near it may need those of its files that are not self-contained
    INDEPENDENT = 2


def get_parent_rows(space: Space) -> RowIndices:
    """Return the directory in which each thing was last scanned, or `NO_ROW`. A source's root has no row."""

    def compute_parent_rows() -> RowIndices:
        parent_rows = np.full(len(space), NO_ROW)
        if DIRECTORY_SOURCE in space.origins.codes_by_value and "part_of" in space.relation_names.codes_by_value:
            indices = space.find_active_relation_rows("part_of", DIRECTORY_SOURCE)
            parent_rows[space.relations.source[indices]] = space.relations.target[indices]
        return parent_rows

    cached_rows = space.cache.get_by_identity("parent rows", [space.relations], compute_parent_rows)
    return cached_rows if len(cached_rows) == len(space) else compute_parent_rows()


class CurrentPathResolver:
    """Finds the path to which a file or directory that is not present would be restored, after any renames."""

    def __init__(self, space: Space) -> None:
        self._ids = space.ids.values
        self._parent_rows = get_parent_rows(space)
        self._is_present = space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT)
        self._paths_by_directory: dict[int, str | None] = {NO_ROW: None}

    def resolve_path(self, row: int, former_path: str) -> str:
        """Return the path of `row` below its nearest present ancestor, or `former_path` if it has none."""
        parent_path = self._resolve_directory(int(self._parent_rows[row]))
        return former_path if parent_path is None else f"{parent_path}/{former_path.rpartition('/')[2]}"

    def _resolve_directory(self, row: int) -> str | None:
        absent_rows = []
        while row not in self._paths_by_directory and not self._is_present[row]:
            absent_rows.append(row)
            self._paths_by_directory[row] = None  # ends a cycle, which moves at different times can leave
            row = int(self._parent_rows[row])
        path = self._paths_by_directory.get(row, self._ids[row])
        for absent_row in reversed(absent_rows):
            name = self._ids[absent_row].rpartition("/")[2].removesuffix(f"#{absent_row}")
            path = path and f"{path}/{name}"
            self._paths_by_directory[absent_row] = path
        return path


class DirectoryHierarchy:
    """The present directories of a space. Each has an *index* into `rows`, and the methods take one value for each.

    Attributes:
        parent_indices: For each *thing*, the index of its directory. It is -1 if that is not in the hierarchy.
    """

    def __init__(self, space: Space) -> None:
        is_directory = ~np.isnan(space.get_numeric_column(internal_fields.DIRECTORY_ROLE))
        self.rows: RowIndices = np.flatnonzero(
            is_directory & space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT)
        )
        index_by_row = np.full(len(space) + 1, NO_ROW)  # the last element is the one that `NO_ROW` indexes
        index_by_row[self.rows] = np.arange(len(self.rows))
        self.parent_indices: RowIndices = index_by_row[get_parent_rows(space)]
        self._directory_parents = self.parent_indices[self.rows]

    def count_children(self, thing_mask: Mask) -> RowIndices:
        """Return how many things of `thing_mask` lie directly in each directory."""
        return np.bincount(self.parent_indices[thing_mask] + 1, minlength=len(self.rows) + 1)[1:]

    def mask_ancestors(self, start_mask: Mask, is_transparent: Mask | bool = True) -> Mask:
        """Return `start_mask` with all ancestors. The ascent stops at a directory that is not `is_transparent`."""
        return self._build_edges(is_transparent).mask_reachable(start_mask)

    def find_nearest_ancestors(self, is_candidate: Mask) -> RowIndices:
        """Return for each directory the index of the nearest candidate at or above it, or -1."""
        candidate_indices = np.where(is_candidate, np.arange(len(self.rows)), float(NO_ROW))
        return self._build_edges(~is_candidate).reversed_edges.propagate_max(candidate_indices).astype(int)

    def find_outermost_ancestors(self, is_candidate: Mask) -> RowIndices:
        """Return for each directory the index of the outermost candidate at or above it, or -1."""
        is_covered = np.append(self.find_nearest_ancestors(is_candidate) >= 0, False)
        return self.find_nearest_ancestors(is_candidate & ~is_covered[self._directory_parents])

    def get_containing_rows(self, ancestor_indices: RowIndices) -> RowIndices:
        """Return for each thing the row of the directory in `ancestor_indices` for its parent, or `NO_ROW`."""
        ancestor_rows = np.append(self.rows, NO_ROW)[ancestor_indices]
        return np.append(ancestor_rows, NO_ROW)[self.parent_indices]

    def find_separating_directories(self, first_rows: RowIndices, second_rows: RowIndices) -> list[int]:
        """Return the indices of the directories that contain exactly one thing of any pair."""
        parents = self._directory_parents.tolist()

        def list_ancestors(index: int) -> set[int]:
            indices = set()
            while index != NO_ROW:
                indices.add(index)
                index = parents[index]
            return indices

        pairs = np.stack([self.parent_indices[first_rows], self.parent_indices[second_rows]], axis=1)
        distinct_pairs = set(map(tuple, pairs[pairs[:, 0] < pairs[:, 1]].tolist()))
        return [index for first, second in distinct_pairs for index in list_ancestors(first) ^ list_ancestors(second)]

    def _build_edges(self, is_source: Mask | bool) -> Edges:
        """Return an edge from each directory of `is_source` to its parent."""
        indices = np.flatnonzero((self._directory_parents >= 0) & is_source)
        return Edges.from_unweighted_pairs(indices, self._directory_parents[indices], len(self.rows))
