"""Groups the steps that await approval, and loads the data of the review page."""

import os
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions import guards, selection
from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.actions.plan import DocumentTotals, FoldedMoves, Plan
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action
from ebbtide.engine.service.daemon.space_cache import SpaceCache, SpaceView
from ebbtide.engine.service.execution.approval import ReviewGroup, mask_copy_candidates
from ebbtide.engine.service.execution.exemptions import compute_exemptions_version, mask_exempt
from ebbtide.engine.service.execution.staleness import SpaceBaseline
from ebbtide.engine.service.views.list_items import DocumentListItem, build_list_items, paginate_by_score
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, IntColumn, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import iter_ancestors, mask_descendants

_MAX_DIRECTORY_TOTALS = 12
_ACTION_ORDER = (Action.PRESERVE, *MOVE_ACTIONS)  # copies come first, because a trash step may wait for them


class DirectoryTotals(NamedTuple):
    directory_key: int  # as returned by `compute_directory_keys`
    path: str
    total: DocumentTotals


@dataclass(frozen=True)
class ReviewPageData:
    """The data of the review page.

    Attributes:
        selected_group: The group that is shown, restricted to one directory if that was requested.
        directory_totals: The largest directories of the unrestricted group.
        advisory_count: The number of documents that should move, but are not on disk.
        exempt_count: The number of documents that a user has declined, postponed or recently restored.
        companion_names: The file names of the companions, by row, of those `list_items` that have any.
    """

    groups: list[ReviewGroup]
    selected_group: ReviewGroup | None
    directory_totals: list[DirectoryTotals]
    list_items: list[DocumentListItem]
    advisory_count: int
    exempt_count: int
    exemptions_version: bytes
    companion_names: dict[int, list[str]]


class _ReviewSummary(NamedTuple):
    groups: list[ReviewGroup]
    advisory_count: int


def get_review_groups(view: SpaceView) -> list[ReviewGroup]:
    """Return the pending steps, grouped by action and rule. The result is cached until the next assessment."""
    return _get_review_summary(view).groups


def load_review_page(
    space_cache: SpaceCache, action: str, rule_name: str, directory_key: int | None, page_slice: slice, below: str = ""
) -> ReviewPageData:
    """Return one page of the group of `action` and `rule_name`, largest document first.

    If there is no such group, select the first. If the group has documents in the directory `directory_key`,
    restrict it to those. If `below` is set, every group is restricted to that path and what it contains, and the
    default is the first group of moves.
    """
    with space_cache.refresh_and_lock() as view:
        facts = view.assessment.facts
        groups, advisory_count = _get_review_summary(view)
        if below:
            groups = _restrict_groups_to_path(facts, groups, below)
        is_exempt = mask_exempt(facts) & facts.present_document_mask
        page_data = ReviewPageData(
            groups=groups,
            selected_group=None,
            directory_totals=[],
            list_items=[],
            advisory_count=advisory_count,
            exempt_count=int(is_exempt.sum()),
            exemptions_version=compute_exemptions_version(view.session.space),
            companion_names={},
        )
        if not groups:
            return page_data

        matching_groups = (group for group in groups if group.action == action and group.rule_name == rule_name)
        move_groups = (group for group in groups if below and group.action != Action.PRESERVE)
        selected_group = next(chain(matching_groups, move_groups), groups[0])
        directory_index = _GroupDirectoryIndex(view, selected_group)
        if directory_key is not None:
            selected_group = directory_index.restrict_group(directory_key)
        page_rows = paginate_by_score(selected_group.rows, selected_group.moves.sizes, page_slice)
        return replace(
            page_data,
            selected_group=selected_group,
            directory_totals=directory_index.list_largest_directories(),
            list_items=[
                _add_directory_totals(item, selected_group) for item in build_list_items(view.assessment, page_rows)
            ],
            companion_names=_get_companion_names(view, replace(selected_group, rows=page_rows)),
        )


def _restrict_groups_to_path(facts: Facts, groups: list[ReviewGroup], path: str) -> list[ReviewGroup]:
    """Return the non-empty parts of `groups` that lie at or below `path`, or are a whole directory above it."""
    is_selected = mask_descendants(facts.ids, [path])
    ancestor_rows = facts.space.ids.find_codes(list(iter_ancestors(path)))
    is_selected[ancestor_rows[ancestor_rows >= 0]] = True
    return [
        replace(group, rows=rows, total=DocumentTotals(len(rows), float(np.nansum(group.moves.sizes[rows]))))
        for group in groups
        if len(rows := group.rows[is_selected[group.rows]])
    ]


def _add_directory_totals(item: DocumentListItem, group: ReviewGroup) -> DocumentListItem:
    if item.row not in group.moves.largest_members:
        return item
    return replace(item, size_bytes=float(group.moves.sizes[item.row]), is_whole_directory=True)


def find_unchanged_rows(space_cache: SpaceCache, earlier_group: ReviewGroup, later_group: ReviewGroup) -> RowIndices:
    """Return the rows of `earlier_group` for which approving `later_group`, its newer state, means the same."""
    rows = earlier_group.rows
    if earlier_group.revision != later_group.revision:
        return rows[:0]
    with space_cache.refresh_and_lock() as view:
        changed_rows = np.flatnonzero(earlier_group.baseline.mask_changed_or_used(view.session.space))
    has_same_unit_size = _count_move_unit_members(earlier_group, rows) == _count_move_unit_members(later_group, rows)
    return np.setdiff1d(rows[has_same_unit_size], changed_rows)


def compute_directory_keys(view: SpaceView) -> IntColumn:
    """Return, for each row, an integer that identifies its directory.

    The key is the code of the row's source root, unless the row is part of a directory on disk. Then it is the row of
    that directory, offset by the number of root codes so that the two ranges are disjoint.
    """
    facts = view.assessment.facts
    source_roots = facts.space.get_text_column(internal_fields.SOURCE_ROOT)
    parent_edges = facts.get_edges("part_of")
    is_parent_on_disk = facts.on_disk_mask[parent_edges.target]
    child_rows = parent_edges.source[is_parent_on_disk]
    parent_rows = parent_edges.target[is_parent_on_disk]
    directory_keys: IntColumn = source_roots.codes.copy()
    directory_keys[child_rows] = len(source_roots.dictionary.values) + parent_rows
    return directory_keys


class _GroupDirectoryIndex:
    """Totals the documents of a review group by directory."""

    def __init__(self, view: SpaceView, group: ReviewGroup) -> None:
        self._facts = view.assessment.facts
        self._group = group
        self._directory_keys = compute_directory_keys(view)[group.rows]
        sizes: FloatColumn = np.nan_to_num(group.moves.sizes[group.rows])
        self._counts_by_key = np.bincount(self._directory_keys)
        self._sizes_by_key = np.bincount(self._directory_keys, weights=sizes)

    def list_largest_directories(self) -> list[DirectoryTotals]:
        used_keys = np.flatnonzero(self._counts_by_key)
        largest_keys = paginate_by_score(used_keys, self._sizes_by_key, slice(_MAX_DIRECTORY_TOTALS))
        return [DirectoryTotals(key, self._find_path(key), self._get_totals(key)) for key in largest_keys.tolist()]

    def restrict_group(self, directory_key: int) -> ReviewGroup:
        """Return the group restricted to one directory, or the entire group if it has no documents there."""
        is_in_directory = self._directory_keys == directory_key
        if not is_in_directory.any():
            return self._group
        return replace(self._group, rows=self._group.rows[is_in_directory], total=self._get_totals(directory_key))

    def _find_path(self, directory_key: int) -> str:
        first_index = np.argmax(self._directory_keys == directory_key)
        document_path: str = self._facts.ids[self._group.rows[first_index]]
        return os.path.dirname(document_path)

    def _get_totals(self, directory_key: int) -> DocumentTotals:
        return DocumentTotals(int(self._counts_by_key[directory_key]), self._sizes_by_key[directory_key])


def _count_move_unit_members(group: ReviewGroup, rows: RowIndices) -> IntColumn:
    """Return the size that the move unit of each of `rows` had when `group` was built."""
    member_counts: IntColumn = np.bincount(group.move_unit_ids)
    return member_counts[group.move_unit_ids[rows]]


def _get_companion_names(view: SpaceView, group: ReviewGroup) -> dict[int, list[str]]:
    """Return, by row of `group`, the names of the files that would move with it. Omit rows that have none."""
    if group.action == Action.PRESERVE:
        return {}
    ids = view.assessment.facts.ids
    member_rows = np.union1d(group.rows, group.get_companion_rows())
    names_by_row = {}
    for row in group.rows.tolist():
        is_in_same_unit = group.move_unit_ids[member_rows] == group.move_unit_ids[row]
        companion_rows = member_rows[is_in_same_unit & (member_rows != row)]
        if len(companion_rows):
            names_by_row[row] = [os.path.basename(ids[companion_row]) for companion_row in companion_rows.tolist()]
    return names_by_row


def _get_review_summary(view: SpaceView) -> _ReviewSummary:
    return view.assessment.facts.get_or_compute("review", lambda: _compute_review_summary(view))


def _compute_review_summary(view: SpaceView) -> _ReviewSummary:
    session, assessment = view
    facts = assessment.facts
    plan = Plan(
        assessment,
        np.flatnonzero(facts.present_document_mask),
        condense_kept_mask=selection.mask_kept_by_condense(assessment, session.space_config.condense_keeps),
    )
    rationales_by_rule = {rule.name: rule.rationale for rule in assessment.decisions.policy.rules}
    revision = require_settings(assessment).revision
    baseline = SpaceBaseline.from_space(session.space)
    move_unit_ids = guards.compute_move_unit_ids(facts)

    moves = plan.fold_moves()
    rows_by_action = {Action.PRESERVE: _find_rows_needing_copies(view), **moves.rows_by_action}

    groups = []
    for action in _ACTION_ORDER:
        action_groups = [
            ReviewGroup(
                action=action,
                rule_name=rule_name,
                rule_reason=rationales_by_rule.get(rule_name, ""),
                rows=rows,
                total=DocumentTotals(len(rows), float(np.nansum(moves.sizes[rows]))),
                revision=revision,
                baseline=baseline,
                move_unit_ids=move_unit_ids,
                moves=moves,
            )
            for rule_name, rows in _group_rows_by_rule(view, moves, action, rows_by_action[action])
        ]
        groups += sorted(action_groups, key=lambda group: -group.total.size_bytes)

    is_advisory = ~facts.on_disk_mask[plan.get_move_rows(*MOVE_ACTIONS)]
    return _ReviewSummary(groups, advisory_count=int(is_advisory.sum()))


def _group_rows_by_rule(
    view: SpaceView, moves: FoldedMoves, action: str, rows: RowIndices
) -> list[tuple[str, RowIndices]]:
    """Return pairs of a rule name and those of `rows` for which that rule has decided on `action`."""
    if not len(rows):
        return []
    winning_rules = view.assessment.decisions.get_winning_rule_names(
        "copies" if action == Action.PRESERVE else "action"
    )
    winning_rules.codes[list(moves.largest_members)] = winning_rules.codes[list(moves.largest_members.values())]
    rule_codes = winning_rules.codes[rows]
    counts_by_code = np.bincount(rule_codes)
    used_codes = np.flatnonzero(counts_by_code).tolist()
    return [(winning_rules.dictionary.values[code], rows[rule_codes == code]) for code in used_codes]


def _find_rows_needing_copies(view: SpaceView) -> RowIndices:
    """Return the rows that have fewer copies than required, and that some further vault may accept."""
    session, assessment = view
    facts = assessment.facts
    required_copy_counts = assessment.decisions.slot_values["copies"]
    replica_index = session.load_replica_index()
    if not replica_index.vaults:
        return np.zeros(0, int)

    needs_copy = mask_copy_candidates(facts, required_copy_counts)
    candidate_rows = np.flatnonzero(needs_copy)
    paths = session.space.ids.decode(candidate_rows)
    allowed_masks = [~session.mask_copy_forbidden(paths, vault) for vault in replica_index.vaults]
    needs_copy[candidate_rows] = np.any(allowed_masks, axis=0)

    # Only the candidates that already have copies need to be checked individually.
    for row in replica_index.copies_by_row:
        if not needs_copy[row]:
            continue
        additional_vaults = session.select_additional_vaults(
            replica_index, replica_index.get_current_copies(row), int(required_copy_counts[row]), facts.ids[row]
        )
        needs_copy[row] = bool(additional_vaults)
    return np.flatnonzero(needs_copy)
