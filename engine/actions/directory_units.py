"""Determines which directories are archived as a whole.

A directory is *complete* if all of its documents are to be archived or trashed, and nothing else in it is in use. A
*dependent* file, such as a part of an application or of a work tree, may move only with a complete directory.
"""

from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.references import RECENT_USE_SECONDS
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.policy.ast import FieldReference
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, Mask, RowIndices, create_missing_column
from ebbtide.engine.space.directory_hierarchy import NO_ROW, DirectoryHierarchy, DirectoryRole
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import DIRECTORY_IDLE_FIELD, VALUES_BY_SLOT

_ARCHIVE_HARM = VALUES_BY_SLOT["action"].index("archive")
_DEPENDENCY_FIELDS = (
    internal_fields.APPLICATION_REASON,
    internal_fields.IMMOVABLE_REASON,
    internal_fields.DEPENDENCY_REASON,
)


class DirectoryUnits(NamedTuple):
    """The directories that move as a whole. None of them contains another."""

    rows: RowIndices
    containing_rows: RowIndices  # for each thing, the one of `rows` that it lies below, or `NO_ROW`

    @classmethod
    def from_rows(cls, facts: Facts, rows: RowIndices) -> DirectoryUnits:
        """Return those of the directories `rows` that are present, with what they contain now."""
        if not len(rows):
            return cls(rows, np.full(facts.row_count, NO_ROW))
        hierarchy = get_hierarchy(facts)
        return cls.from_candidates(hierarchy, np.isin(hierarchy.rows, rows))

    @classmethod
    def from_candidates(cls, hierarchy: DirectoryHierarchy, is_candidate: Mask) -> DirectoryUnits:
        ancestor_indices = hierarchy.find_outermost_ancestors(is_candidate)
        is_outermost = ancestor_indices == np.arange(len(hierarchy.rows))
        return cls(hierarchy.rows[is_outermost], hierarchy.get_containing_rows(ancestor_indices))

    def fold_rows(self, rows: RowIndices) -> RowIndices:
        """Return `rows`, sorted, with the members of each directory replaced by that directory."""
        if not len(self.rows):
            return rows
        containing_rows = self.containing_rows[rows]
        return np.union1d(rows[containing_rows == NO_ROW], containing_rows[containing_rows != NO_ROW])

    def compute_sizes(self, facts: Facts, archived_rows: RowIndices) -> FloatColumn:
        """Return the size of each thing. That of a directory covers its `archived_rows` and its unlisted entries."""
        sizes = facts.get_numeric_column("size").copy()
        member_rows = archived_rows[self.containing_rows[archived_rows] != NO_ROW]
        sizes[self.rows] = facts.space.get_numeric_column(internal_fields.UNLISTED_BYTES)[self.rows]
        np.add.at(sizes, self.containing_rows[member_rows], sizes[member_rows])
        return sizes

    def find_largest_members(self, facts: Facts, archived_rows: RowIndices) -> dict[int, int]:
        """Return the largest of `archived_rows` in each directory. The directory is attributed to its rule."""
        member_rows = archived_rows[self.containing_rows[archived_rows] != NO_ROW]
        member_rows = member_rows[np.argsort(facts.get_numeric_column("size")[member_rows], kind="stable")]
        return dict(zip(self.containing_rows[member_rows].tolist(), member_rows.tolist(), strict=True))


def get_hierarchy(facts: Facts) -> DirectoryHierarchy:
    return facts.get_or_compute("directory hierarchy", lambda: DirectoryHierarchy(facts.space))


def select_directory_units(assessment: Assessment, scope_mask: Mask | None = None) -> DirectoryUnits:
    """Return the outermost complete directories in `scope_mask`, except those that hold only one ordinary file."""
    facts = assessment.facts
    is_archived = assessment.decisions.get_value_mask("action", "archive") & facts.present_document_mask
    if internal_fields.DIRECTORY_ROLE not in facts.space.fields or not is_archived.any():
        return DirectoryUnits.from_rows(facts, np.zeros(0, int))
    hierarchy = get_hierarchy(facts)
    is_candidate = mask_complete_directories(assessment)
    is_candidate &= hierarchy.mask_ancestors(hierarchy.count_children(is_archived) > 0)
    if scope_mask is not None:
        is_candidate &= scope_mask[hierarchy.rows]
    units = DirectoryUnits.from_candidates(hierarchy, is_candidate)

    is_member = is_archived & (units.containing_rows != NO_ROW)
    is_worthwhile = np.bincount(units.containing_rows[is_member], minlength=facts.row_count) > 1
    is_worthwhile |= facts.space.get_numeric_column(internal_fields.UNLISTED_BYTES) > 0
    is_worthwhile[units.containing_rows[is_member & assessment.dependent_mask]] = True
    return DirectoryUnits(
        units.rows[is_worthwhile[units.rows]],
        np.where(is_worthwhile[units.containing_rows], units.containing_rows, NO_ROW),
    )


def mask_complete_directories(assessment: Assessment) -> Mask:
    """Return a flag for each directory of the hierarchy."""
    facts = assessment.facts
    hierarchy = get_hierarchy(facts)
    is_staying = facts.present_document_mask & (assessment.decisions.slot_values["action"] < _ARCHIVE_HARM)
    is_blocked = hierarchy.count_children(is_staying) > 0
    is_blocked |= assessment.decisions.restrictions.held_mask[hierarchy.rows]
    unlisted_use_times = facts.space.get_numeric_column(internal_fields.UNLISTED_USE_TIME)[hierarchy.rows]
    is_blocked |= facts.now - unlisted_use_times < RECENT_USE_SECONDS
    is_complete = mask_movable_directories(facts) & ~hierarchy.mask_ancestors(is_blocked)

    # Only an independent directory holds everything that its dependent files may need.
    is_auxiliary = ~_mask_independent_directories(facts)
    has_dependents = hierarchy.count_children(facts.present_document_mask & assessment.dependent_mask) > 0
    is_complete &= ~(hierarchy.mask_ancestors(has_dependents, is_auxiliary) & is_auxiliary)
    is_complete[hierarchy.find_separating_directories(facts.move_unit_edges.source, facts.move_unit_edges.target)] = (
        False
    )
    return is_complete


def mask_movable_directories(facts: Facts) -> Mask:
    """Return for each directory of the hierarchy whether neither its surroundings nor its contents fix it in place."""
    rows = get_hierarchy(facts).rows
    is_obstructed = facts.space.get_numeric_column(internal_fields.IS_OBSTRUCTED)[rows] == 1
    return (
        facts.space.get_numeric_column(internal_fields.DIRECTORY_ROLE)[rows] != DirectoryRole.FIXED
    ) & ~is_obstructed


def _mask_independent_directories(facts: Facts) -> Mask:
    roles = facts.space.get_numeric_column(internal_fields.DIRECTORY_ROLE)[get_hierarchy(facts).rows]
    return mask_movable_directories(facts) & (roles == DirectoryRole.INDEPENDENT)


class DependentFiles:
    """The dependent files that may move with their directory. It keeps the field `directory_idle` of `facts` current.

    Attributes:
        mask: Those that are still candidates. The guards on dependent files do not apply to them.
    """

    def __init__(self, facts: Facts, policy: Policy) -> None:
        self._facts = facts
        self._rules = list(filter(_is_directory_rule, policy.rules))
        self.mask: Mask = np.zeros(facts.row_count, bool)
        if not self._rules or internal_fields.DIRECTORY_ROLE not in facts.space.fields:
            return
        space = facts.space
        is_dependent = np.logical_or.reduce([space.get_text_column(field).codes != 0 for field in _DEPENDENCY_FIELDS])
        is_dependent &= facts.present_document_mask
        is_dependent &= space.get_numeric_column(internal_fields.IS_CONFIRMED_CLUTTER) != 1
        if not is_dependent.any():
            return
        hierarchy = get_hierarchy(facts)
        self._directory_indices = hierarchy.find_nearest_ancestors(_mask_independent_directories(facts))
        directory_rows = hierarchy.get_containing_rows(self._directory_indices)
        # A program reads its files in a burst, which a scan does not count as use, so raw access times count here.
        access_times = space.get_numeric_column(internal_fields.TREE_ACCESS_TIME)
        self._idle_seconds = np.minimum(facts.get_numeric_column("idle"), facts.now - access_times)[directory_rows]
        self._set_mask(is_dependent & (directory_rows != NO_ROW) & (self._idle_seconds >= RECENT_USE_SECONDS))

    def drop_unmovable_files(self, assessment: Assessment) -> bool:
        """Drop the candidates whose directory `assessment` does not archive, and return whether there were any."""
        if not self.mask.any():
            return False
        decisions = assessment.decisions
        is_archived = np.logical_or.reduce([decisions.get_fired_mask(rule) for rule in self._rules])
        is_archived &= decisions.get_value_mask("action", "archive")
        hierarchy = get_hierarchy(self._facts)
        has_failed_file = hierarchy.mask_ancestors(hierarchy.count_children(self.mask & ~is_archived) > 0)
        is_complete = mask_complete_directories(assessment) & ~has_failed_file
        is_dropped = self.mask & ~is_complete[self._directory_indices][hierarchy.parent_indices]
        self._set_mask(self.mask & ~is_dropped)
        return bool(is_dropped.any())

    def _set_mask(self, mask: Mask) -> None:
        self.mask = mask
        idle_seconds = np.where(mask, self._idle_seconds, np.nan) if mask.any() else create_missing_column(len(mask))
        self._facts.replace_derived_values(DIRECTORY_IDLE_FIELD, idle_seconds)


def _is_directory_rule(rule: Rule) -> bool:
    """Return whether `rule` archives by `directory_idle`. No other rule can move a guarded file."""
    return rule.proposed_values.get("action") == _ARCHIVE_HARM and any(
        isinstance(node, FieldReference) and node.name == DIRECTORY_IDLE_FIELD for node in rule.condition.walk()
    )
