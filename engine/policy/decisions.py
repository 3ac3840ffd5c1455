"""Holds the decisions of a policy, with the single record of fired rules that every report reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ebbtide.engine.policy.bitsets import create_empty_bitset, list_names_by_row, unpack_bitset
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.evaluator import Evaluator
from ebbtide.engine.policy.rules import LABEL_LAYER, Rule
from ebbtide.engine.space.columns import (
    Bitset,
    DictionaryColumn,
    IntColumn,
    Mask,
    RowIndices,
    ValueDictionary,
    factorize_values,
)
from ebbtide.engine.space.schema import VALUES_BY_SLOT

NOTHING_FORBIDDEN = len(VALUES_BY_SLOT["action"])  # a `min_forbidden_harm` above the harm of every action
_MIN_MOVE_HARM = VALUES_BY_SLOT["action"].index("keep") + 1
_TRASH_HARM = VALUES_BY_SLOT["action"].index("trash")


class MoveRestrictions:
    """The actions that are forbidden for each thing regardless of the rules, with the reasons.

    A reason is a phrase that completes "it is ...", such as "open in a running program".
    """

    def __init__(self, row_count: int) -> None:
        self.min_forbidden_harm = np.full(row_count, NOTHING_FORBIDDEN, np.int8)
        self.reasons = _create_empty_text_column(row_count)
        self.held_mask = np.zeros(row_count, bool)

    def forbid_action(self, mask: Mask, reason: str, min_harm: int = _MIN_MOVE_HARM) -> None:
        """Forbid every action with at least `min_harm` for the rows in `mask`. By default, forbid every move.

        A row that already has a stricter restriction keeps it, along with its reason.
        """
        if not mask.any():
            return
        update_mask = mask & (min_harm <= self.min_forbidden_harm)
        self.min_forbidden_harm[update_mask] = min_harm
        self.reasons.codes[update_mask] = self.reasons.dictionary.get_or_create_code(reason)

    def forbid_moves(self, reasons: DictionaryColumn, format_reason: Callable[[str], str] = str) -> None:
        """Forbid every move for each row that has a text in `reasons`. `format_reason` words that text for display."""
        rows = np.flatnonzero(reasons.codes)
        distinct_codes, code_indices = factorize_values(reasons.codes[rows])
        formatted_reasons = [format_reason(reason) for reason in reasons.dictionary.decode(distinct_codes)]
        reason_codes = self.reasons.dictionary.get_or_create_codes(formatted_reasons)
        self.min_forbidden_harm[rows] = _MIN_MOVE_HARM
        self.reasons.codes[rows] = reason_codes[code_indices]


class ActionOverride(NamedTuple):
    """The rows whose action was replaced after the rules were evaluated, and the reason."""

    mask: Mask
    reason: str


@dataclass
class DecisionTable:
    """The result of evaluating a policy. Every array and bitset has one entry for each thing."""

    policy: Policy
    evaluator: Evaluator
    restrictions: MoveRestrictions
    min_forbidden_harm: IntColumn  # the harm of the least harmful action that a rule or a restriction forbids
    # By slot: the harm of the decided value (-1 for no value), or the number of copies.
    slot_values: dict[str, IntColumn] = field(default_factory=dict)
    conflict_masks: dict[str, Mask] = field(default_factory=dict)
    fired_bitsets: dict[Rule, Bitset] = field(default_factory=dict)
    # A forbid applies where its condition is unknown, as well as where it is true.
    forbid_bitsets: dict[Rule, Bitset] = field(default_factory=dict)
    winner_bitsets: dict[str, dict[Rule, Bitset]] = field(default_factory=dict)
    action_overrides: list[ActionOverride] = field(default_factory=list)

    @property
    def _row_count(self) -> int:
        return len(self.min_forbidden_harm)

    @cached_property
    def unresolved_mask(self) -> Mask:
        """The things that have a conflict in any slot."""
        return np.logical_or.reduce(list(self.conflict_masks.values()))

    @property
    def overdue_mask(self) -> Mask:
        """The things that the legal layer proposes to trash or marks `overdue`, and that it no longer protects."""
        due_mask = np.zeros_like(self.restrictions.held_mask)
        protected_mask = self.restrictions.held_mask.copy()
        for rule in self.policy.rules:
            if rule.layer != "legal":
                continue
            if rule.min_forbidden_harm:
                protected_mask |= self.get_applicable_mask(rule)
            elif "overdue" in rule.marks or rule.proposed_values.get("action") == _TRASH_HARM:
                due_mask |= self.get_applicable_mask(rule)
        return due_mask & ~protected_mask

    def override_action(self, mask: Mask, actions: IntColumn, reason: str) -> None:
        """Replace the action of the rows in `mask` with their less harmful entry in `actions`, and record `reason`."""
        if mask.any():
            self.slot_values["action"][mask] = actions[mask]
            self.action_overrides.append(ActionOverride(mask, reason))

    def get_value_mask(self, slot: str, value: str) -> Mask:
        return self.slot_values[slot] == VALUES_BY_SLOT[slot].index(value)

    def get_fired_mask(self, rule: Rule) -> Mask:
        return unpack_bitset(self.fired_bitsets[rule], self._row_count)

    def get_applicable_mask(self, rule: Rule) -> Mask:
        """Return where `rule` fired and, if it forbids an action, also where its condition is unknown."""
        return unpack_bitset(self._get_applicable_bitset(rule), self._row_count)

    def get_winner_mask(self, slot: str, rule: Rule) -> Mask:
        """Return where the proposal of `rule` for `slot` was not rejected during conflict resolution."""
        return unpack_bitset(self.winner_bitsets[slot][rule], self._row_count)

    def get_proposed_mask(self, *actions: str) -> Mask:
        """Return where any rule proposes one of `actions`, even if the proposal was rejected."""
        harms = [VALUES_BY_SLOT["action"].index(action) for action in actions]
        proposed_bitset = create_empty_bitset(self._row_count)
        for rule, fired_bitset in self.fired_bitsets.items():
            if rule.proposed_values.get("action") in harms:
                proposed_bitset |= fired_bitset
        return unpack_bitset(proposed_bitset, self._row_count)

    def get_winning_rule_names(self, slot: str) -> DictionaryColumn:
        """Return, for each thing, the name of a rule that determined the value of `slot`, or the empty text."""
        rule_names = _create_empty_text_column(self._row_count)
        for rule in reversed(self.winner_bitsets[slot]):  # if several rules win, the first is written last
            covers_value_mask = self.slot_values[slot] <= rule.proposed_values[slot]
            winner_mask = self.get_winner_mask(slot, rule) & covers_value_mask
            rule_names.codes[winner_mask] = rule_names.dictionary.get_or_create_code(rule.name)
        return rule_names

    def get_forbid_reason(self, row: int, harm: int) -> str:
        """Return why the action with `harm`, which must be forbidden, is forbidden for `row`.

        The result is a phrase that completes "it is ...".
        """
        if self.restrictions.min_forbidden_harm[row] <= harm:
            return str(self.restrictions.reasons[row])
        named_bitsets = [
            (rule.name, bitset)
            for rule, bitset in self.forbid_bitsets.items()
            if (rule.min_forbidden_harm or 0) <= harm
        ]
        [rule_names] = list_names_by_row(named_bitsets, np.array([row]))
        return f"protected by the rule {rule_names[0]}"

    def decode_slot_values(self, slot: str, rows: RowIndices) -> list[Any]:
        """Return the value of `slot` for each of `rows`: a name, None for no value, or a number of copies."""
        values = self.slot_values[slot][rows]
        if slot in VALUES_BY_SLOT:
            return ValueDictionary([*VALUES_BY_SLOT[slot], None]).decode(values)  # the code -1 selects None
        copy_counts: list[int] = values.tolist()
        return copy_counts

    def get_applicable_rule_names(self, rows: RowIndices) -> list[tuple[str, ...]]:
        """Return the names of the rules that apply to each of `rows`. All labels appear as one name."""
        named_bitsets = [(rule.name, self._get_applicable_bitset(rule)) for rule in self.policy.rules]
        label_bitsets = [bitset for rule, bitset in self.fired_bitsets.items() if rule.layer == LABEL_LAYER]
        if label_bitsets:
            named_bitsets.append((LABEL_LAYER, np.bitwise_or.reduce(label_bitsets)))
        return list_names_by_row(named_bitsets, rows)

    def get_conflicting_slots(self, rows: RowIndices) -> list[tuple[str, ...]]:
        """Return the names of the slots that have a conflict in each of `rows`."""
        if not self.unresolved_mask.any():
            return [()] * len(rows)
        named_bitsets = [(slot, np.packbits(self.conflict_masks[slot])) for slot in VALUES_BY_SLOT]
        return list_names_by_row(named_bitsets, rows)

    def _get_applicable_bitset(self, rule: Rule) -> Bitset:
        return self.forbid_bitsets.get(rule, self.fired_bitsets[rule])


def _create_empty_text_column(row_count: int) -> DictionaryColumn:
    return DictionaryColumn(np.zeros(row_count, np.int32), ValueDictionary())
