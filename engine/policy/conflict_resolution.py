"""Resolves the value of one slot from the proposals of the rules that fired.

Each rule has a bitset of the rows for which its proposal is still a candidate. Forbids, layer precedence and
meta-rules clear bits, in that order. A row whose remaining candidates propose different values has a conflict.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from ebbtide.engine.policy import ast
from ebbtide.engine.policy.bitsets import create_empty_bitset, unpack_bitset
from ebbtide.engine.policy.evaluator import TRUE, Evaluator
from ebbtide.engine.policy.rules import LABEL_LAYER, MetaRule, Rule
from ebbtide.engine.space.columns import Bitset, Column, DictionaryColumn, IntColumn, Mask, RowSelector, assign_masked
from ebbtide.engine.space.schema import SLOT_DEFAULTS, VALUES_BY_SLOT


class RejectionCause(Enum):
    """The reason, other than a meta-rule, why a proposal was rejected."""

    FORBIDDEN = auto()
    LEGAL_LAYER = auto()
    LABEL = auto()


class RejectedProposal(NamedTuple):
    """A rule whose proposal was rejected for at least one row."""

    rule: Rule
    cause: RejectionCause | MetaRule


class SlotResolution(NamedTuple):
    values: IntColumn  # the slot's default where there is no candidate or a conflict
    conflict_mask: Mask


class _Coverage(NamedTuple):
    """The rows that are set in at least one, and in at least two, of several bitsets."""

    at_least_one: Bitset
    at_least_two: Bitset


class _RuleGroup(NamedTuple):
    """Rules that have equal values for all the proposal attributes that a meta-rule reads."""

    rules: list[Rule]
    attributes: dict[str, Any]  # the proposal attributes of the first rule
    coverage: _Coverage  # over the candidate bitsets of the rules


class ConflictResolver:
    """Resolves `slot` for `rows`. `fired_bitsets` has `row_count` bits per rule, and is not modified."""

    def __init__(
        self, evaluator: Evaluator, slot: str, fired_bitsets: Mapping[Rule, Bitset], rows: RowSelector, row_count: int
    ) -> None:
        self.evaluator = evaluator
        self.slot = slot
        self.rows = rows
        self.row_count = row_count
        self.candidate_bitsets = {
            rule: bitset for rule, bitset in fired_bitsets.items() if slot in rule.proposed_values and bitset.any()
        }
        self.rejected_proposals: list[RejectedProposal] = []
        self._empty_bitset = create_empty_bitset(row_count)  # shared, so bitsets are never modified in place

    def resolve_slot(self, meta_rules: Sequence[MetaRule], min_forbidden_harm: IntColumn) -> SlotResolution:
        """Return each row's value, and update `candidate_bitsets` and `rejected_proposals`.

        The slot `copies` never has a conflict, because the largest proposal wins.

        Args:
            meta_rules: The meta-rules to apply. Those of a rule set are applied before the scenario's.
            min_forbidden_harm: For each row, the harm of the least harmful action that is forbidden.
        """
        if self.slot == "action":
            self._reject_forbidden_actions(min_forbidden_harm)
        if self.slot == "copies":
            conflict_bitset = self._empty_bitset
        else:
            self._apply_layer_precedence("legal", RejectionCause.LEGAL_LAYER)
            self._apply_layer_precedence(LABEL_LAYER, RejectionCause.LABEL)
            for meta_rule in sorted(meta_rules, key=lambda meta_rule: meta_rule.rule_set_name is None):
                self._apply_meta_rule(meta_rule)
            conflict_bitset = self._find_conflicts(self.candidate_bitsets)

        values = np.full(self.row_count, SLOT_DEFAULTS[self.slot], np.int8)
        for value, bitset in sorted(self._merge_candidates_by_value(self.candidate_bitsets).items()):
            assign_masked(values, unpack_bitset(bitset, self.row_count), value)
        conflict_mask = unpack_bitset(conflict_bitset, self.row_count)
        values[conflict_mask] = SLOT_DEFAULTS[self.slot]
        return SlotResolution(values, conflict_mask)

    def _reject_forbidden_actions(self, min_forbidden_harm: IntColumn) -> None:
        action_count = len(VALUES_BY_SLOT["action"])
        forbidden_bitsets_by_harm = [np.packbits(min_forbidden_harm <= harm) for harm in range(action_count)]
        for rule in self.candidate_bitsets:
            harm = rule.proposed_values["action"]
            self._reject_proposal(rule, forbidden_bitsets_by_harm[harm], RejectionCause.FORBIDDEN)

    def _apply_layer_precedence(self, layer: str, cause: RejectionCause) -> None:
        """Reject the proposals of all other layers, except the legal layer, where `layer` has a candidate."""
        layer_bitsets = (bitset for rule, bitset in self.candidate_bitsets.items() if rule.layer == layer)
        decided_bitset = self._compute_coverage(layer_bitsets).at_least_one
        if not decided_bitset.any():
            return
        for rule in self.candidate_bitsets:
            if rule.layer not in ("legal", layer):
                self._reject_proposal(rule, decided_bitset, cause)

    def _apply_meta_rule(self, meta_rule: MetaRule) -> None:
        """Reject the proposals that lose under `meta_rule` in each row with a conflict, unless all of them lose."""
        rules = [rule for rule in self.candidate_bitsets if meta_rule.rule_set_name in (None, rule.rule_set_name)]
        conflict_bitset = self._find_conflicts(rules)
        if not conflict_bitset.any():
            return
        groups = self._group_equivalent_rules(meta_rule, rules)
        if meta_rule.is_document_dependent:
            loss_bitsets = self._find_losses_per_document(meta_rule, groups)
        else:
            loss_bitsets = self._find_losses_from_attributes(meta_rule, groups)
        loss_bitsets = [loss_bitset & conflict_bitset for loss_bitset in loss_bitsets]
        survivor_bitsets = (
            group.coverage.at_least_one & ~loss_bitset for group, loss_bitset in zip(groups, loss_bitsets, strict=True)
        )
        has_survivor_bitset = self._compute_coverage(survivor_bitsets).at_least_one
        for group, loss_bitset in zip(groups, loss_bitsets, strict=True):
            rejected_bitset = loss_bitset & has_survivor_bitset
            for rule in group.rules:
                self._reject_proposal(rule, rejected_bitset, meta_rule)

    def _group_equivalent_rules(self, meta_rule: MetaRule, rules: list[Rule]) -> list[_RuleGroup]:
        """Group the `rules` that `meta_rule` cannot distinguish, so that each group is compared only once."""
        attribute_names = sorted(
            {node.attribute for node in meta_rule.condition.walk() if isinstance(node, ast.ProposalAttribute)}
        )
        rules_by_attribute_values = defaultdict(list)
        for rule in rules:
            attributes = rule.get_proposal_attributes(self.slot)
            rules_by_attribute_values[tuple(map(attributes.get, attribute_names))].append(rule)
        return [
            _RuleGroup(
                rules=group_rules,
                attributes=group_rules[0].get_proposal_attributes(self.slot),
                coverage=self._compute_coverage(self.candidate_bitsets[rule] for rule in group_rules),
            )
            for group_rules in rules_by_attribute_values.values()
        ]

    def _find_losses_per_document(self, meta_rule: MetaRule, groups: list[_RuleGroup]) -> list[Bitset]:
        """Return, for each group, the rows in which it loses to another candidate under `meta_rule`."""
        loss_bitsets = []
        for group in groups:
            loss_bitset = self._empty_bitset
            for opponent in groups:
                if opponent is group:
                    overlap_bitset = group.coverage.at_least_two
                else:
                    overlap_bitset = opponent.coverage.at_least_one & group.coverage.at_least_one
                if overlap_bitset.any():
                    opponent_wins = self._evaluate_preference(meta_rule, opponent.attributes, group.attributes)
                    opponent_win_bitset = np.packbits(np.broadcast_to(opponent_wins, self.row_count))
                    loss_bitset = loss_bitset | (overlap_bitset & opponent_win_bitset)
            loss_bitsets.append(loss_bitset)
        return loss_bitsets

    def _find_losses_from_attributes(self, meta_rule: MetaRule, groups: list[_RuleGroup]) -> list[Bitset]:
        """Return the same as `_find_losses_per_document`, for a `meta_rule` that reads only proposal attributes.

        Groups are visited by increasing number of groups that they lose to. If `meta_rule` is an ordering, each
        group's winners include those of the previous group, so their union is extended instead of recomputed.
        """
        loss_matrix = self._build_loss_matrix(meta_rule, groups)
        loss_bitsets = [
            group.coverage.at_least_two if loss_matrix[index, index] else self._empty_bitset
            for index, group in enumerate(groups)
        ]
        np.fill_diagonal(loss_matrix, False)

        is_in_union = np.zeros(len(groups), bool)
        winner_union = self._empty_bitset
        for loser_index in np.argsort(loss_matrix.sum(axis=1)).tolist():
            is_winner = loss_matrix[loser_index]
            if (is_in_union & ~is_winner).any():
                is_in_union[:] = False
                winner_union = self._empty_bitset
            for winner_index in np.flatnonzero(is_winner & ~is_in_union).tolist():
                is_in_union[winner_index] = True
                winner_union = winner_union | groups[winner_index].coverage.at_least_one
            overlap_bitset = winner_union & groups[loser_index].coverage.at_least_one
            loss_bitsets[loser_index] = loss_bitsets[loser_index] | overlap_bitset
        return loss_bitsets

    def _build_loss_matrix(self, meta_rule: MetaRule, groups: list[_RuleGroup]) -> Mask:
        """Return a matrix whose entry `[i, j]` is true if group `i` loses to group `j` under `meta_rule`."""
        attribute_columns: dict[str, Column] = {}
        for name in groups[0].attributes:
            values = [group.attributes[name] for group in groups]
            is_text = isinstance(values[0], str)
            attribute_columns[name] = DictionaryColumn.from_values(values) if is_text else np.array(values)
        loss_matrix = np.zeros((len(groups), len(groups)), bool)
        for index, group in enumerate(groups):
            loss_matrix[index] = self._evaluate_preference(meta_rule, attribute_columns, group.attributes)
        return loss_matrix

    def _evaluate_preference(
        self, meta_rule: MetaRule, this_attributes: Mapping[str, Any], other_attributes: Mapping[str, Any]
    ) -> Any:
        """Return a mask or scalar that is true where `meta_rule` prefers `this` to `other`."""
        self.evaluator.proposals = {"this": this_attributes, "other": other_attributes}
        return self.evaluator.evaluate_truth(meta_rule.condition, (self.rows,)) == TRUE

    def _reject_proposal(self, rule: Rule, rejected_bitset: Bitset, cause: RejectionCause | MetaRule) -> None:
        candidate_bitset = self.candidate_bitsets[rule]
        if (candidate_bitset & rejected_bitset).any():
            self.candidate_bitsets[rule] = candidate_bitset & ~rejected_bitset
            self.rejected_proposals.append(RejectedProposal(rule, cause))

    def _merge_candidates_by_value(self, rules: Iterable[Rule]) -> dict[int, Bitset]:
        """Return, for each value that `rules` propose, the rows in which it is still a candidate."""
        bitsets_by_value: dict[int, Bitset] = {}
        for rule in rules:
            value = rule.proposed_values[self.slot]
            bitsets_by_value[value] = bitsets_by_value.get(value, self._empty_bitset) | self.candidate_bitsets[rule]
        return bitsets_by_value

    def _find_conflicts(self, rules: Iterable[Rule]) -> Bitset:
        """Return the rows in which the candidates from `rules` propose more than one value."""
        return self._compute_coverage(self._merge_candidates_by_value(rules).values()).at_least_two

    def _compute_coverage(self, bitsets: Iterable[Bitset]) -> _Coverage:
        at_least_one = self._empty_bitset
        at_least_two = self._empty_bitset
        for bitset in bitsets:
            at_least_two = at_least_two | (at_least_one & bitset)
            at_least_one = at_least_one | bitset
        return _Coverage(at_least_one, at_least_two)
