"""Selects among the permitted moves: the members that `condense` keeps, and the moves that free a given size."""

import numpy as np

from ebbtide.engine.actions.guards import compute_move_unit_ids
from ebbtide.engine.actions.plan import FoldedMoves
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, IntColumn, Mask, RowIndices, compute_group_max
from ebbtide.engine.space.directory_hierarchy import NO_ROW
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.ranking import compute_group_ranks
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, STATE_ARCHIVED

_ROUNDING_TOLERANCE = 1e-9  # prevents a floating-point error from rounding an integer quota up


def mask_kept_by_condense(assessment: Assessment, retained_fraction: float) -> Mask:
    """Return a mask of the documents that stay when their collection is condensed.

    These are the most valuable `retained_fraction` of each collection, at least one member, and their move units.
    """
    facts = assessment.facts
    is_condensed = assessment.decisions.get_value_mask("action", "condense")
    is_candidate = is_condensed & facts.present_document_mask
    is_retained = np.zeros(facts.row_count, bool)
    if not is_candidate.any():
        return is_retained
    collection_ids = _compute_collection_ids(facts)
    is_member = _mask_quota_members(assessment, is_condensed, collection_ids)
    member_counts = np.bincount(collection_ids[is_member], minlength=facts.row_count + 1)
    quotas = np.ceil(retained_fraction * member_counts - _ROUNDING_TOLERANCE)
    quotas = np.maximum(quotas, 1)
    rows = np.flatnonzero(is_candidate & is_member)
    ranks = compute_group_ranks(
        collection_ids[rows],
        facts.get_numeric_column("preservation_value")[rows],
        facts.get_numeric_column("buoyancy")[rows],
    )
    is_within_quota = ranks < quotas[collection_ids[rows]]
    is_retained[rows[is_within_quota]] = True
    return facts.move_unit_edges.mask_reachable(is_retained)


def _compute_collection_ids(facts: Facts) -> IntColumn:
    """Return the row of each thing's collection, or `facts.row_count` for a thing that is in none."""
    edges = facts.get_edges("part_of")
    collection_rows = compute_group_max(edges.source, edges.target.astype(float), facts.row_count)
    return np.nan_to_num(collection_rows, nan=facts.row_count).astype(int)


def _mask_quota_members(assessment: Assessment, is_condensed: Mask, collection_ids: IntColumn) -> Mask:
    """Return a mask of the documents that count towards the size of their collection.

    Archived, restored and restricted members count, because otherwise each plan would condense the remaining members
    again. A file that is attached to another in the same collection, such as a sidecar, does not count.
    """
    facts = assessment.facts
    space = facts.space
    was_restored = ~np.isnan(facts.get_numeric_column(internal_fields.RESTORE_TIME))
    is_member: Mask = is_condensed | assessment.decisions.get_proposed_mask("condense") | was_restored
    is_member &= facts.present_document_mask | space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED)
    attachments = space.relations.select_rows(space.find_active_relation_rows("attached_to", DIRECTORY_SOURCE))
    is_in_same_collection = collection_ids[attachments.source] == collection_ids[attachments.target]
    is_member[attachments.source[is_in_same_collection]] = False
    return is_member


def select_rows_for_goal(
    assessment: Assessment, moves: FoldedMoves, rows: RowIndices, frees_disk_space: Mask, goal_bytes: float
) -> RowIndices:
    """Return the least risky and then least valuable of `rows` that add up to `goal_bytes`, as complete move units.

    `rows` are those of `moves`. `frees_disk_space` has one flag for each; those for which it is set are selected first.
    """
    facts = assessment.facts
    unit_ids = compute_move_unit_ids(facts)[rows]
    member_rows = np.flatnonzero((moves.units.containing_rows != NO_ROW) & facts.present_document_mask)

    def compute_unit_max(values: FloatColumn) -> FloatColumn:
        directory_values = compute_group_max(moves.units.containing_rows[member_rows], values[member_rows], len(values))
        values = np.where(np.isnan(directory_values), values, directory_values)
        return compute_group_max(unit_ids, values[rows], facts.row_count)[unit_ids]

    risk_levels = compute_unit_max(_compute_risk_levels(assessment))
    preservation_values = compute_unit_max(facts.get_numeric_column("preservation_value"))
    buoyancies = compute_unit_max(facts.get_numeric_column("buoyancy"))
    order = np.lexsort((unit_ids, buoyancies, preservation_values, risk_levels, ~frees_disk_space))
    sizes = np.nan_to_num(moves.sizes[rows[order]])
    preceding_bytes = np.cumsum(sizes) - sizes
    required_indices = order[(preceding_bytes < goal_bytes) & (sizes > 0)]
    return rows[np.isin(unit_ids, unit_ids[required_indices])]


def _compute_risk_levels(assessment: Assessment) -> FloatColumn:
    """Return 0 for trash that can be regenerated, 1 for trash whose content remains elsewhere, and otherwise 2."""
    facts = assessment.facts
    is_trashed = assessment.decisions.get_value_mask("action", "trash")
    is_redundant = (facts.get_edges("duplicate_of").out_degree > 0) | (
        facts.get_numeric_column("contents_unpacked") == 1
    )
    return np.select([is_trashed & facts.regenerable_mask, is_trashed & is_redundant], [0.0, 1.0], 2.0)
