"""Builds and paginates the items of the pages' document lists."""

import math
from dataclasses import dataclass

import numpy as np

from ebbtide.engine.pipeline import Assessment, Decision
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, RowIndices
from ebbtide.engine.space.facts import Facts


@dataclass(frozen=True)
class DocumentListItem:
    row: int
    name: str
    decision: Decision
    size_bytes: float | None
    idle_seconds: float | None
    state: str
    has_thumbnail: bool
    is_whole_directory: bool = False


def build_list_items(assessment: Assessment, rows: RowIndices) -> list[DocumentListItem]:
    facts = assessment.facts
    return [
        DocumentListItem(
            row=row,
            name=facts.get_text_column("name")[row] or decision.id,
            decision=decision,
            size_bytes=_get_optional_number(facts, "size", row),
            idle_seconds=_get_optional_number(facts, "idle", row),
            state=_get_display_state(facts, row),
            has_thumbnail=get_image_path(assessment, row) is not None,
        )
        for row, decision in zip(rows.tolist(), assessment.build_decisions(rows), strict=True)
    ]


def _get_optional_number(facts: Facts, field: str, row: int) -> float | None:
    value = float(facts.get_numeric_column(field)[row])
    return None if math.isnan(value) else value


def _get_display_state(facts: Facts, row: int) -> str:
    if facts.deleted_mask[row]:
        return "gone"
    state: str = facts.space.get_text_column(internal_fields.STATE)[row]
    return state or "present"


def get_image_path(assessment: Assessment, row: int) -> str | None:
    """Return the path of `row` if it is an image that a source has found on disk, and otherwise None.

    An id that was only imported or posted is never treated as a path.
    """
    facts = assessment.facts
    is_on_disk = 0 <= row < facts.row_count and facts.present_document_mask[row] and facts.on_disk_mask[row]
    if not is_on_disk or facts.get_text_column("kind")[row] != "image":
        return None
    return facts.get_content_location(row)


def paginate_by_score(rows: RowIndices, scores: FloatColumn, page_slice: slice) -> RowIndices:
    """Return `page_slice` of `rows` in order of descending score, without sorting all of them.

    `scores` is indexed by row, and NaN counts as -1. Rows with equal scores keep their order.
    """
    sort_keys: FloatColumn = -np.nan_to_num(scores[rows], nan=-1)
    page_end = page_slice.stop
    if page_end < len(rows):
        cutoff_key = np.partition(sort_keys, page_end - 1)[page_end - 1]
        better_indices: RowIndices = np.flatnonzero(sort_keys < cutoff_key)
        tied_indices: RowIndices = np.flatnonzero(sort_keys == cutoff_key)
        top_indices: RowIndices = np.concatenate([better_indices, tied_indices[: page_end - len(better_indices)]])
        rows = rows[top_indices]
        sort_keys = sort_keys[top_indices]
    order = np.argsort(sort_keys, kind="stable")
    return rows[order][page_slice]
