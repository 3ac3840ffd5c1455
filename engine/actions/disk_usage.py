"""Adds up a `DiskInventory` by directory, with the idle time, category and proposals of its documents."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.guards import mask_unread_trash_candidates
from ebbtide.engine.actions.plan import Plan
from ebbtide.engine.actions.steps import Action
from ebbtide.engine.space.columns import Array, DictionaryColumn, FloatColumn, Mask, RowIndices
from ebbtide.engine.space.directory_hierarchy import NO_ROW
from ebbtide.engine.space.disk_inventory import DiskInventory
from ebbtide.engine.space.relations import Edges
from ebbtide.engine.space.schema import VALUES_BY_SLOT
from ebbtide.engine.usage_report import UsageNode


class UsageColumns(NamedTuple):
    """What an assessment says about each thing. It stays valid after the space has changed."""

    now: float
    idle_seconds: FloatColumn
    category_codes: Array
    types: DictionaryColumn
    trashed_mask: Mask
    archived_mask: Mask
    whole_directory_mask: Mask  # the directories that move as a whole, and those below them

    @classmethod
    def from_plan(cls, plan: Plan) -> UsageColumns:
        facts = plan.assessment.facts
        all_rows = np.arange(facts.row_count)
        units = plan.select_directory_units()
        is_trashed = plan.assessment.decisions.get_value_mask("action", "trash")
        return cls(
            facts.now,
            facts.get_numeric_column("idle"),
            np.where(facts.present_document_mask, plan.assessment.decisions.slot_values["category"], -1),
            facts.get_text_column("type").map_values(str),
            # A plan reads the content of these before it proposes them.
            (is_trashed | mask_unread_trash_candidates(plan.assessment)) & facts.present_document_mask,
            np.isin(all_rows, plan.get_move_rows(Action.ARCHIVE, Action.CONDENSE), kind="table"),
            ((units.containing_rows != NO_ROW) & ~facts.document_mask) | np.isin(all_rows, units.rows, kind="table"),
        )


class UsageTree:
    """The totals of each item of `inventory`, including everything below it."""

    def __init__(self, inventory: DiskInventory, columns: UsageColumns) -> None:
        self._inventory = inventory
        self._columns = columns
        parent_indices = inventory.parent_indices
        children = np.flatnonzero(parent_indices >= 0)
        self._child_edges = Edges.from_unweighted_pairs(parent_indices[children], children, len(parent_indices))
        self._levels: list[RowIndices] = [np.flatnonzero(parent_indices < 0)]
        while len(level := self._child_edges.get_outgoing_edges(self._levels[-1]).targets):
            self._levels.append(level)

        sizes = inventory.allocated_bytes
        is_in_whole_directory = self._get_row_values(columns.whole_directory_mask, False)
        # An unlisted entry moves with its directory.
        is_in_whole_directory |= np.append(is_in_whole_directory, False)[parent_indices] & (inventory.rows < 0)
        is_archived = self._get_row_values(columns.archived_mask, False) | is_in_whole_directory
        category_codes = self._get_row_values(columns.category_codes, -1)
        idle_seconds = np.fmin(self._get_row_values(columns.idle_seconds, np.nan), columns.now - inventory.use_times)
        self._sizes = self._reduce_subtrees(np.add, sizes)
        self._file_counts = self._reduce_subtrees(np.add, inventory.file_counts)
        self._reclaimable_bytes = self._reduce_subtrees(
            np.add, sizes * self._get_row_values(columns.trashed_mask, False)
        )
        self._archivable_bytes = self._reduce_subtrees(np.add, sizes * is_archived)
        self._idle_seconds = self._reduce_subtrees(np.minimum, np.nan_to_num(idle_seconds, nan=np.inf))
        # An empty or sparse file counts too.
        self._category_weights = {
            category: self._reduce_subtrees(np.add, (sizes + 1) * (category_codes == code))
            for code, category in enumerate(VALUES_BY_SLOT["category"])
        }

    def iter_nodes(self, max_depth: int, max_children: int, *, include_unlisted: bool = True) -> Iterator[UsageNode]:
        """Yield the tops, each followed by its `max_children` largest children, down to `max_depth`."""
        pending_items = [(item, 0) for item in reversed(self._sort_by_size(self._levels[0]))]
        while pending_items:
            item, depth = pending_items.pop()
            yield self._build_node(item, depth)
            if depth < max_depth and self._child_edges.out_degree[item]:
                children = self._child_edges.get_outgoing_edges(np.array([item])).targets
                if not include_unlisted:
                    children = children[self._inventory.rows[children] >= 0]
                pending_items += [(child, depth + 1) for child in reversed(self._sort_by_size(children)[:max_children])]

    def _sort_by_size(self, items: RowIndices) -> list[int]:
        sorted_items: list[int] = items[np.argsort(-self._sizes[items], kind="stable")].tolist()
        return sorted_items

    def _get_row_values(self, values: Array, default: float) -> Array:
        """Return the value of each item's row, or `default` for an item that is not a thing."""
        return np.append(values, np.array(default, values.dtype))[self._inventory.rows]

    def _reduce_subtrees(self, function: np.ufunc, values: FloatColumn) -> FloatColumn:
        totals = values.astype(float)
        for level in reversed(self._levels[1:]):
            function.at(totals, self._inventory.parent_indices[level], totals[level])
        return totals

    def _build_node(self, item: int, depth: int) -> UsageNode:
        inventory = self._inventory
        row = int(inventory.rows[item])
        is_directory = bool(inventory.directory_mask[item])
        document_type = self._columns.types[row] if row >= 0 and not is_directory else None
        category = max(self._category_weights, key=lambda category: self._category_weights[category][item])
        return UsageNode(
            path=inventory.paths[item],
            depth=depth,
            size=int(self._sizes[item]),
            files=int(self._file_counts[item]),
            idle=max(float(self._idle_seconds[item]), 0) if np.isfinite(self._idle_seconds[item]) else None,
            category=category if self._category_weights[category][item] else None,
            type=inventory.unlisted_types.get(item, document_type or None),
            reclaimable=int(self._reclaimable_bytes[item]),
            archivable=int(self._archivable_bytes[item]),
            is_directory=is_directory,
        )
