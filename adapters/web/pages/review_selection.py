"""The selection of the review page, which persists across pages, directory filters and changes of group."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ebbtide.engine.service.execution.approval import ReviewGroup
from ebbtide.engine.space.columns import Mask, RowIndices


class GroupKey(NamedTuple):
    """Identifies a review group across reloads."""

    action: str
    rule_name: str


def get_group_key(group: ReviewGroup) -> GroupKey:
    return GroupKey(group.action, group.rule_name)


class ReviewSelection:
    """The selected rows of each group, and the state of the group in which they were last shown."""

    def __init__(self) -> None:
        self._selected_rows = defaultdict[GroupKey, set[int]](set)
        self._snapshots: dict[GroupKey, ReviewGroup] = {}

    def get_rows(self, group: ReviewGroup) -> list[int]:
        """Return the selected rows that are in `group`, which a directory filter may have narrowed."""
        return self._filter_selected(group, group.rows)

    def set_selected(self, group: ReviewGroup, row: int, is_selected: bool) -> None:
        selected_rows = self._selected_rows[get_group_key(group)]
        if is_selected:
            selected_rows.add(row)
        else:
            selected_rows.discard(row)

    def deselect_rows(self, group: ReviewGroup, rows: RowIndices) -> int:
        """Remove `rows` from the selection of `group`, and return how many of them were selected."""
        deselected_rows = self._filter_selected(group, rows)
        self._selected_rows[get_group_key(group)].difference_update(deselected_rows)
        return len(deselected_rows)

    def get_snapshot(self, group: ReviewGroup) -> ReviewGroup | None:
        """Return the state in which `group` was last shown, including the selected rows that a filter hid."""
        key = get_group_key(group)
        snapshot = self._snapshots.get(key)
        if snapshot is None:
            return None
        rows = np.union1d(snapshot.rows, list(self._selected_rows[key]))
        return replace(snapshot, rows=rows.astype(int))

    def set_snapshot(self, group: ReviewGroup) -> None:
        self._snapshots[get_group_key(group)] = group

    def _filter_selected(self, group: ReviewGroup, rows: RowIndices) -> list[int]:
        selected_mask: Mask = np.isin(rows, list(self._selected_rows[get_group_key(group)]))
        selected_rows: list[int] = rows[selected_mask].tolist()
        return selected_rows
