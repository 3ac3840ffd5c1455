"""Defines `Plan`, which selects and aggregates the decisions for a set of documents."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import NamedTuple, Protocol

import numpy as np

from ebbtide.engine.actions.directory_units import DirectoryUnits, select_directory_units
from ebbtide.engine.actions.disks import FreedSpace
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step
from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.space.columns import DictionaryColumn, FloatColumn, Mask, RowIndices
from ebbtide.engine.space.directory_hierarchy import NO_ROW

_DIRECTORY_GROUP_DEPTH = 2  # levels below the common ancestor of all moves


class DocumentTotals(NamedTuple):
    document_count: int
    size_bytes: float


class DirectoryTotals(NamedTuple):
    """The documents that one action moves out of one directory tree."""

    action: str
    directory: str
    totals: DocumentTotals
    is_whole: bool = False  # the directory itself moves


class FoldedMoves(NamedTuple):
    rows_by_action: dict[str, RowIndices]
    sizes: FloatColumn  # for each thing, including the directories of `units`
    units: DirectoryUnits
    archived_rows: RowIndices  # before folding
    largest_members: dict[int, int]  # by directory


class StepFactory(Protocol):
    def __call__(self, *, include_moves: bool) -> list[Step]:
        """Return the steps that applying the plan would offer."""


@dataclass(frozen=True)
class Plan:
    """The decisions of `assessment` for the documents at `rows`."""

    assessment: Assessment
    rows: RowIndices
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # unlike notices, these need the user's attention
    failures: list[str] = field(default_factory=list)  # scan failures, which block all moves
    condense_kept_mask: Mask | None = None  # the members of collections that `condense` does not move
    under_replicated_rows: RowIndices | None = None  # None if the existing copies were not counted
    desktop_actions: Sequence[str] = ()  # the desktop actions that are enabled for the space
    freed_space: Iterable[FreedSpace] = ()  # the effect of the moves on each disk
    is_executable: bool = False  # it belongs to a space, unlike the result of `decide`
    build_steps: StepFactory | None = None  # set if the plan is stored
    scope_mask: Mask | None = None  # the things at or below the directory to which the plan is limited

    def select_directory_units(self) -> DirectoryUnits:
        """Return the directories that the plan archives as a whole."""
        return select_directory_units(self.assessment, self.scope_mask)

    def fold_moves(self) -> FoldedMoves:
        """Return the moves on disk, with each directory that moves as a whole in place of its archived documents."""
        facts = self.assessment.facts
        units = self.select_directory_units()
        rows_by_action = {action: self.get_move_rows(action) for action in MOVE_ACTIONS}
        rows_by_action = {action: rows[facts.on_disk_mask[rows]] for action, rows in rows_by_action.items()}
        archived_rows = rows_by_action[Action.ARCHIVE]
        rows_by_action[Action.ARCHIVE] = units.fold_rows(archived_rows)
        sizes = units.compute_sizes(facts, archived_rows)
        return FoldedMoves(
            rows_by_action, sizes, units, archived_rows, units.find_largest_members(facts, archived_rows)
        )

    def compute_totals(self, rows: RowIndices) -> DocumentTotals:
        """Return the number and total size of `rows`. An unknown size counts as 0."""
        sizes = self.assessment.facts.get_numeric_column("size")[rows]
        return DocumentTotals(len(rows), float(np.nansum(sizes)))

    def get_rows_with_label(self, slot: str, value: str) -> RowIndices:
        """Return the documents for which `slot` has `value`."""
        has_value = self.assessment.decisions.get_value_mask(slot, value)
        return self.rows[has_value[self.rows]]

    def get_move_rows(self, *actions: str) -> RowIndices:
        """Return the documents that one of `actions` moves, which excludes those in `condense_kept_mask`."""
        action_masks = [self.assessment.decisions.get_value_mask("action", action) for action in actions]
        is_moved = np.logical_or.reduce(action_masks)
        if self.condense_kept_mask is not None:
            is_moved = is_moved & ~self.condense_kept_mask
        return self.rows[is_moved[self.rows]]

    @property
    def preserve_rows(self) -> RowIndices:
        """The documents that need more copies or, if copies were not counted, all that require any."""
        if self.under_replicated_rows is not None:
            return self.under_replicated_rows
        copy_counts = self.assessment.decisions.slot_values["copies"][self.rows]
        return self.rows[copy_counts > 0]

    def filter_rows(
        self, rule: str | None = None, type_: str | None = None, kind: str | None = None, **slots: str | None
    ) -> RowIndices:
        """Return the documents that pass all filters. A filter that is None or empty is ignored.

        Args:
            rule: The name of a rule that must apply to the document.
            type_: The required value of the field `type`.
            kind: The required value of the field `kind`.
            **slots: The required value of each slot. The value "preserve" selects `preserve_rows`.

        Raises:
            BadInput: No rule is named `rule`.
        """
        facts = self.assessment.facts
        is_selected = np.ones(facts.row_count, bool)
        for slot, value in slots.items():
            if value == "preserve":
                all_rows = np.arange(facts.row_count)
                is_selected &= np.isin(all_rows, self.preserve_rows)
            elif value:
                is_selected &= self.assessment.decisions.get_value_mask(slot, value)
        if type_:
            is_selected &= facts.get_text_column("type").isin(type_)
        if kind:
            is_selected &= facts.get_text_column("kind").isin(kind)
        if rule:
            is_selected &= self._mask_applicable(rule)
        return self.rows[is_selected[self.rows]]

    def _mask_applicable(self, rule_name: str) -> Mask:
        """Return a mask of the things to which a rule named `rule_name` applies, or raise `BadInput`."""
        decisions = self.assessment.decisions
        rule_masks = [decisions.get_applicable_mask(rule) for rule in decisions.fired_bitsets if rule.name == rule_name]
        if not rule_masks:
            raise BadInput(format_unknown_name("rule", rule_name, (rule.name for rule in decisions.policy.rules)))
        return np.logical_or.reduce(rule_masks)

    def sort_by_size_descending(self, rows: RowIndices) -> RowIndices:
        """Return `rows` with the largest first, and among equal sizes the highest preservation value first."""
        facts = self.assessment.facts
        sizes = facts.get_numeric_column("size")[rows]
        preservation_values = facts.get_numeric_column("preservation_value")[rows]
        return rows[np.lexsort((-preservation_values, -sizes))]

    def compute_totals_by_rule(self, action: str) -> list[tuple[Rule, DocumentTotals]]:
        """Return the totals of the documents that `action` moves, by the rule that decided it.

        A document that several rules decided counts only under the one that accounts for the most bytes.
        """
        move_rows = self.get_move_rows(action)
        if not len(move_rows):
            return []
        decisions = self.assessment.decisions
        get_winner_mask = partial(decisions.get_winner_mask, "action")

        def compute_sort_key(rule: Rule) -> tuple[float, int]:
            is_decided = get_winner_mask(rule)[move_rows]
            return _get_size_sort_key(self.compute_totals(move_rows[is_decided]))

        rule_totals = []
        remaining_rows = move_rows
        for rule in sorted(decisions.winner_bitsets["action"], key=compute_sort_key, reverse=True):
            is_decided = get_winner_mask(rule)[remaining_rows]
            if is_decided.any():
                rule_totals.append((rule, self.compute_totals(remaining_rows[is_decided])))
                remaining_rows = remaining_rows[~is_decided]
        return rule_totals

    def count_document_types(self, rows: RowIndices) -> list[tuple[str, int]]:
        """Return each type among `rows` with its count, most frequent first.

        A document without a type counts under its kind, unless that is the uninformative "file".
        """
        facts = self.assessment.facts
        types = facts.get_text_column("type").fill_missing(facts.get_text_column("kind"))
        types = types.map_values(lambda name: "" if name == "file" else name)
        counts = np.bincount(types.codes[rows])
        codes_by_frequency = np.argsort(-counts, kind="stable")
        type_counts = [(types.dictionary.values[code], int(counts[code])) for code in codes_by_frequency]
        return [(name, count) for name, count in type_counts if name and count]

    def compute_totals_by_directory(self) -> list[DirectoryTotals]:
        """Return the totals of the moves by action and directory, largest first.

        Unless they move as a whole, directories are truncated to `_DIRECTORY_GROUP_DEPTH` levels below the common
        ancestor of all moves.
        """
        facts = self.assessment.facts
        moves = self.fold_moves()
        containing_rows = moves.units.containing_rows
        member_counts = np.bincount(containing_rows[moves.archived_rows] + 1, minlength=facts.row_count + 1)[1:]
        directory_totals = [
            DirectoryTotals(
                Action.ARCHIVE, facts.ids[row], DocumentTotals(int(member_counts[row]), moves.sizes[row]), True
            )
            for row in moves.units.rows.tolist()
        ]
        rows_by_action = {action: rows for action in MOVE_ACTIONS if len(rows := self.get_move_rows(action))}
        parents_by_action = {
            action: _build_parent_column(facts.space.ids.decode(rows)) for action, rows in rows_by_action.items()
        }
        depth = _count_common_components(parents_by_action.values()) + _DIRECTORY_GROUP_DEPTH
        for action, rows in rows_by_action.items():
            is_single = (containing_rows[rows] == NO_ROW) | (action != Action.ARCHIVE)
            groups = parents_by_action[action].map_values(lambda parent: "/".join(_split_components(parent)[:depth]))
            sizes = np.nan_to_num(facts.get_numeric_column("size")[rows])
            group_counts = np.bincount(groups.codes[is_single])
            group_sizes = np.bincount(groups.codes[is_single], weights=sizes[is_single])
            for code in np.flatnonzero(group_counts):
                totals = DocumentTotals(int(group_counts[code]), group_sizes[code])
                directory_totals.append(DirectoryTotals(action, groups.dictionary.values[code], totals))
        return sorted(directory_totals, key=lambda entry: _get_size_sort_key(entry.totals), reverse=True)


def _get_size_sort_key(totals: DocumentTotals) -> tuple[float, int]:
    return totals.size_bytes, totals.document_count


def _build_parent_column(ids: Iterable[str]) -> DictionaryColumn:
    """Return the directory of each of `ids` with its trailing slash, or "" for an id that is not a path."""
    return DictionaryColumn.from_values([id_[: id_.rfind("/") + 1] for id_ in ids])


def _split_components(parent: str) -> list[str]:
    """Split a value of `_build_parent_column`, without the empty component after its trailing slash."""
    return parent.split("/")[:-1]


def _count_common_components(parent_columns: Iterable[DictionaryColumn]) -> int:
    """Return the number of leading path components that all directories in `parent_columns` share."""
    parents = [column.dictionary.values[code] for column in parent_columns for code in np.unique(column.codes)]
    names_by_level = zip(*map(_split_components, parents), strict=False)
    common_levels = takewhile(lambda names: len(set(names)) == 1, names_by_level)
    return len(list(common_levels))
