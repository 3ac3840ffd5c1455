"""Groups identical files, directories whose files are mostly copies, and archives that are already unpacked."""

import os
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ebbtide.engine.actions.guards import mask_immovable
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask, RowIndices, mask_repeated_values, mask_run_starts
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import find_ancestor, iter_ancestors
from ebbtide.engine.space.schema import STATE_ARCHIVED

_MIN_COPIED_BYTE_FRACTION = 0.8
_MIN_COPIED_FILE_FRACTION = 0.5
_MIN_COPIED_FILES = 2
_MAX_LOCATIONS = 3


@dataclass(frozen=True)
class DuplicateGroup:
    """The field names are the keys of `duplicates --json`."""

    kind: Literal["files", "directory", "archive"]
    size: int  # of each identical file, of all files in the directory, or of the archive
    reclaimable: int  # the size of the copies that are redundant and can be moved
    paths: list[str]  # all identical files with the retained one first, or else the directory or the archive
    retained: list[str]  # where the content is retained
    share: float = 1  # of the directory's bytes that are retained elsewhere
    unique: list[str] = field(default_factory=list)  # the files in the directory that are not
    is_identical: bool = True  # false if the directory or its one counterpart has further files
    is_covered: bool = False  # all copies lie in directories that have groups of their own


class DuplicateGrouper:
    """Finds the groups that have a file in `scope_mask`, from the digests and relations that a scan has stored."""

    def __init__(self, facts: Facts, scope_mask: Mask) -> None:
        space = facts.space
        self._facts = facts
        self._scope_mask = scope_mask
        self._sizes = facts.get_numeric_column("size")
        self._is_file = facts.present_document_mask & facts.standalone_file_mask
        edges = facts.get_edges("duplicate_of")
        is_scanned = self._is_file[edges.source] & facts.on_disk_mask[edges.target]
        self._retained_rows = np.full(facts.row_count, -1)
        self._retained_rows[edges.source[is_scanned]] = edges.target[is_scanned]
        is_free = ~mask_immovable(space) & (facts.get_numeric_column("self_contained") == 1)
        is_redundant = (self._retained_rows >= 0) & (facts.get_numeric_column("redundancy_confirmed") == 1)
        is_redundant |= facts.get_numeric_column("contents_unpacked") == 1
        self._reclaimable_bytes = np.where(is_free & is_redundant & self._is_file & scope_mask, self._sizes, 0)

    @property
    def total_reclaimable_bytes(self) -> int:
        return int(self._reclaimable_bytes.sum())

    def list_groups(self) -> list[DuplicateGroup]:
        """Return all groups, with the most reclaimable bytes first."""
        directory_groups = list(self._iter_directory_groups())
        directories = {group.paths[0] for group in directory_groups}
        groups = [*directory_groups, *self._iter_archive_groups(), *self._iter_file_groups(directories)]
        return sorted(groups, key=lambda group: (-group.reclaimable, -group.size))

    def _iter_archive_groups(self) -> Iterator[DuplicateGroup]:
        directories = self._facts.space.get_text_column(internal_fields.UNPACKED_DIRECTORY)
        for row in np.flatnonzero((directories.codes != 0) & self._is_file & self._scope_mask).tolist():
            size_bytes = int(self._sizes[row])
            yield DuplicateGroup(
                "archive", size_bytes, int(self._reclaimable_bytes[row]), [self._facts.ids[row]], [directories[row]]
            )

    def _iter_file_groups(self, covering_directories: set[str]) -> Iterator[DuplicateGroup]:
        space = self._facts.space
        digest_codes = space.get_text_column(internal_fields.DIGEST).codes
        is_retained_in_archive = np.zeros(self._facts.row_count, bool)
        is_retained_in_archive[self._retained_rows[self._retained_rows >= 0]] = True
        is_retained_in_archive &= space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED)
        rows = np.flatnonzero((self._is_file | is_retained_in_archive) & (digest_codes != 0))
        rows = rows[mask_repeated_values(digest_codes[rows])]
        rows = rows[np.lexsort((self._retained_rows[rows] >= 0, digest_codes[rows]))]
        if not len(rows):
            return
        starts = np.flatnonzero(mask_run_starts(digest_codes[rows]))
        paths = space.ids.decode(rows)
        reclaimable_sizes = np.add.reduceat(self._reclaimable_bytes[rows], starts).tolist()
        scope_flags = np.logical_or.reduceat(self._scope_mask[rows], starts).tolist()
        for start, end, reclaimable_bytes, is_in_scope in zip(
            starts.tolist(), [*starts[1:].tolist(), len(rows)], reclaimable_sizes, scope_flags, strict=True
        ):
            if is_in_scope:
                group_paths = paths[start:end]
                is_covered = bool(covering_directories) and all(
                    find_ancestor(path, covering_directories) for path in group_paths[1:]
                )
                size_bytes = int(self._sizes[rows[start]])
                yield DuplicateGroup(
                    "files", size_bytes, int(reclaimable_bytes), group_paths, group_paths[:1], is_covered=is_covered
                )

    def _iter_directory_groups(self) -> Iterator[DuplicateGroup]:
        """Yield the outermost directories in which most files have their retained copy outside."""
        ids = self._facts.ids
        copied_rows_by_directory: defaultdict[str, list[int]] = defaultdict(list)
        for (directory, retained_directory), copy_rows in self._group_copies_by_directories().items():
            for ancestor in set(iter_ancestors(directory)).difference(iter_ancestors(retained_directory)):
                copied_rows_by_directory[ancestor] += copy_rows
        candidates = sorted(
            directory for directory, rows in copied_rows_by_directory.items() if len(rows) >= _MIN_COPIED_FILES
        )
        if not candidates:
            return
        index = _PathIndex(self._facts, np.flatnonzero(self._is_file & (self._sizes > 0)))
        reported_directories: set[str] = set()
        for directory in candidates:
            copied_rows = np.array(copied_rows_by_directory[directory])
            rows = index.find_rows_below(directory)
            if len(copied_rows) < _MIN_COPIED_FILE_FRACTION * len(rows) or find_ancestor(
                directory, reported_directories
            ):
                continue
            size_bytes = self._sizes[rows].sum()
            share = float(self._sizes[copied_rows].sum() / size_bytes)
            if share < _MIN_COPIED_BYTE_FRACTION or not self._scope_mask[rows].all():
                continue
            reported_directories.add(directory)
            locations = self._find_locations(directory, self._retained_rows[copied_rows])
            unique_paths = [ids[row] for row in rows[~np.isin(rows, copied_rows)].tolist()]
            is_identical = (
                not unique_paths and len(locations) == 1 and len(index.find_rows_below(locations[0])) == len(rows)
            )
            reclaimable_bytes = int(self._reclaimable_bytes[copied_rows].sum())
            yield DuplicateGroup(
                "directory",
                int(size_bytes),
                reclaimable_bytes,
                [directory],
                locations,
                share,
                unique_paths,
                is_identical,
            )

    def _group_copies_by_directories(self) -> dict[tuple[str, str], list[int]]:
        """Return the duplicates by their own directory and that of their retained copy."""
        ids = self._facts.ids
        rows_by_directories = defaultdict(list)
        for row in np.flatnonzero((self._retained_rows >= 0) & self._scope_mask).tolist():
            rows_by_directories[ids[row].rpartition("/")[0], ids[self._retained_rows[row]].rpartition("/")[0]].append(
                row
            )
        return rows_by_directories

    def _find_locations(self, directory: str, retained_rows: RowIndices) -> list[str]:
        """Return the directories that hold most of `retained_rows`, one for each branch beside `directory`."""
        ancestors = {"", *iter_ancestors(directory)}
        sizes_by_branch: Counter[str] = Counter()
        directories_by_branch = defaultdict(set)
        for row in retained_rows.tolist():
            parent = self._facts.ids[row].rpartition("/")[0]
            branch = next(path for path in (*iter_ancestors(parent), "") if path.rpartition("/")[0] in ancestors)
            sizes_by_branch[branch] += int(self._sizes[row])
            directories_by_branch[branch].add(parent or "/")
        return [
            os.path.commonpath(directories_by_branch[branch])
            for branch, _ in sizes_by_branch.most_common(_MAX_LOCATIONS)
        ]


class _PathIndex:
    """The rows `rows` in the order of their paths."""

    def __init__(self, facts: Facts, rows: RowIndices) -> None:
        paths = facts.space.ids.decode(rows)
        order = sorted(range(len(paths)), key=paths.__getitem__)
        self._paths = [paths[index] for index in order]
        self._rows = rows[order]

    def find_rows_below(self, directory: str) -> RowIndices:
        # "0" is the character after "/".
        return self._rows[bisect_left(self._paths, f"{directory}/") : bisect_left(self._paths, f"{directory}0")]
