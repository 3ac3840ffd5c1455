"""Explains why each slot of a thing has its value, and why it does not have another."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ebbtide.engine import formatting
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.bitsets import extract_row_bitset
from ebbtide.engine.policy.condition_explanation import ConditionExplainer, format_date
from ebbtide.engine.policy.conflict_resolution import ConflictResolver, RejectedProposal, RejectionCause
from ebbtide.engine.policy.decisions import DecisionTable
from ebbtide.engine.policy.evaluator import TRUE, UNKNOWN
from ebbtide.engine.policy.rules import LABEL_LAYER, MetaRule, Rule
from ebbtide.engine.policy.stratification import Stratum
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.schema import SLOT_DEFAULTS, VALUES_BY_SLOT

# How many of the rules that did not fire are explained for a value that no rule proposed.
_MAX_UNFIRED_RULES_BY_SLOT = {"category": 3, "action": 1}

_REJECTION_PREFIX = "not "  # of a subject, which is part of the JSON output


@dataclass(frozen=True)
class Reason:
    """One statement in the explanation of a decision."""

    subject: str  # for example, "archive", "not trash" or "2 copies"
    text: str
    rule: str | None = None  # the name of the rule that `text` cites

    @property
    def is_rejection(self) -> bool:
        """Whether this explains why a value was not chosen."""
        return self.subject.startswith(_REJECTION_PREFIX)


class DecisionExplainer:
    """Explains the decisions for the thing at `row`."""

    def __init__(self, decisions: DecisionTable, row: int) -> None:
        self._decisions = decisions
        self._row = row
        self._facts = decisions.evaluator.facts
        self._condition_explainer = ConditionExplainer(decisions.evaluator, decisions.policy.rules)

    def iter_reasons(self) -> Iterator[Reason]:
        for slot in ("category", "action", "copies", "visibility"):
            yield from self._iter_slot_reasons(slot)

    def _iter_slot_reasons(self, slot: str) -> Iterator[Reason]:
        stratum = next(stratum for stratum in self._decisions.policy.strata if stratum.output_names == (slot,))
        resolver = self._replay_conflict_resolution(slot, stratum)
        winning_rules = [rule for rule, bitset in resolver.candidate_bitsets.items() if bitset.any()]
        if self._decisions.conflict_masks[slot][self._row]:
            yield _explain_conflict(slot, winning_rules)
            return

        decided_value = int(self._decisions.slot_values[slot][self._row])
        yield from self._explain_winning_rules(slot, decided_value, winning_rules)
        if slot == "action" and not winning_rules and not resolver.rejected_proposals:
            yield Reason(_format_slot_value(slot, decided_value), "no rule proposes another action")
        for rejection in resolver.rejected_proposals:
            if rejection.rule.proposed_values[slot] != decided_value:
                yield _explain_unmet_proposal(slot, rejection.rule, self._describe_rejection(slot, rejection))

        proposed_values = {rule.proposed_values[slot] for rule in resolver.candidate_bitsets}
        for value in _list_alternative_values(slot, decided_value):
            unfired_rules = [rule for rule in stratum.rules if rule.proposed_values.get(slot) == value]
            if unfired_rules and value not in proposed_values:
                yield self._explain_unproposed_value(slot, value, unfired_rules)

    def _replay_conflict_resolution(self, slot: str, stratum: Stratum) -> ConflictResolver:
        """Resolve `slot` again for this row alone, because the decision table does not store rejection causes."""
        decisions = self._decisions
        rows = np.array([self._row])
        fired_bitsets = {
            rule: extract_row_bitset(bitset, self._row) for rule, bitset in decisions.fired_bitsets.items()
        }
        resolver = ConflictResolver(decisions.evaluator, slot, fired_bitsets, rows, row_count=1)
        resolver.resolve_slot(stratum.meta_rules, decisions.min_forbidden_harm[rows])
        return resolver

    def _explain_winning_rules(self, slot: str, decided_value: int, winning_rules: list[Rule]) -> Iterator[Reason]:
        if slot == "copies" and decided_value == 0:
            return
        for rule in winning_rules:
            if rule.proposed_values[slot] == decided_value:
                text = f"{rule.citation}: {self._describe_applicable_rule(rule)}"
                yield Reason(_format_slot_value(slot, decided_value), text, rule.name)
            elif slot != "copies":  # a proposal of fewer copies is satisfied by the larger number
                yield _explain_unmet_proposal(slot, rule, self._describe_override(slot))

    def _describe_override(self, slot: str) -> str:
        """Return why the value of `slot` was replaced after conflict resolution."""
        reasons = [override.reason for override in self._decisions.action_overrides if override.mask[self._row]]
        if slot == "action" and reasons:
            return reasons[-1]
        return "nothing changes until the conflict is resolved"

    def _describe_rejection(self, slot: str, rejection: RejectedProposal) -> str:
        match rejection.cause:
            case MetaRule() as meta_rule:
                return f"it loses under meta-rule {meta_rule.citation}"
            case RejectionCause.LEGAL_LAYER:
                return "a rule in the legal layer takes precedence"
            case RejectionCause.LABEL:
                return "your label takes precedence"
            case RejectionCause.FORBIDDEN:
                return f"it is {self._describe_forbids(rejection.rule.proposed_values[slot])}"

    def _describe_forbids(self, harm: int) -> str:
        """List the restriction and the rules that forbid the action with `harm`."""
        decisions = self._decisions
        descriptions = []
        if decisions.restrictions.min_forbidden_harm[self._row] <= harm:
            descriptions.append(decisions.restrictions.reasons[self._row])
        for rule in decisions.forbid_bitsets:
            forbids_action = rule.min_forbidden_harm and rule.min_forbidden_harm <= harm
            if forbids_action and decisions.get_applicable_mask(rule)[self._row]:
                descriptions.append(f"forbidden by {rule.citation}: {self._describe_applicable_rule(rule)}")
        return "; ".join(descriptions)

    def _explain_unproposed_value(self, slot: str, value: int, unfired_rules: list[Rule]) -> Reason:
        """Explain why `slot` does not have `value`, which `unfired_rules` would have proposed."""
        subject = _REJECTION_PREFIX + _format_slot_value(slot, value)
        if slot == "action" and self._decisions.min_forbidden_harm[self._row] <= value:
            return Reason(subject, self._describe_forbids(value))
        kind = self._facts.get_text_column("kind")[self._row]
        rules_for_kind = [rule for rule in unfired_rules if kind in rule.subject_kinds]
        if not rules_for_kind:
            rule = unfired_rules[0]
            return Reason(subject, f"no rule proposes it: {rule.citation} is about a {rule.subject_kinds[0]}")
        closest_rules = sorted(rules_for_kind, key=self._compute_unmet_fraction)[: _MAX_UNFIRED_RULES_BY_SLOT[slot]]
        text = ". Also, ".join(map(self._describe_unfired_rule, closest_rules))
        return Reason(subject, text, closest_rules[0].name)

    def _compute_unmet_fraction(self, rule: Rule) -> float:
        """Return the fraction of the top-level operands of the condition of `rule` that are not true."""
        condition = rule.condition
        operands = condition.operands if isinstance(condition, ast.BooleanOperation) else (condition,)
        unmet_operands = [
            operand for operand in operands if self._condition_explainer.evaluate_for_row(operand, self._row) != TRUE
        ]
        return len(unmet_operands) / len(operands)

    def _describe_unfired_rule(self, rule: Rule) -> str:
        summary = f"{rule.citation} does not fire"
        details = self._condition_explainer.describe_condition(rule.condition, self._row)
        return f"{summary}: {details}" if details else summary

    def _describe_applicable_rule(self, rule: Rule) -> str:
        """Return the rationale of `rule`, and the facts that make it apply to this row."""
        if rule.layer == LABEL_LAYER:
            return self._describe_label()
        subject_row = self._row
        prefix = ""
        if rule.subject_kinds == ("collection",):
            subject_row = self._find_matching_collection(rule)
            prefix = f"for collection {self._condition_explainer.get_display_name(subject_row)}, "
        details = self._condition_explainer.describe_condition(rule.condition, subject_row) or "it always applies"
        description = prefix + details
        if self._condition_explainer.evaluate_for_row(rule.condition, subject_row) == UNKNOWN:
            description = f"it may apply, because {description}"
        return f"{rule.rationale} ({description})" if rule.rationale else description

    def _describe_label(self) -> str:
        label_time = self._facts.get_numeric_column(internal_fields.LABEL_TIME)[self._row]
        label_reason = self._facts.get_text_column(internal_fields.LABEL_REASON)[self._row]
        description = f"set on {format_date(label_time)}"
        return f"{description} ({label_reason})" if label_reason else description

    def _find_matching_collection(self, rule: Rule) -> int:
        """Return the row of the enclosing collection for which the condition of `rule` has the highest truth."""
        row_mask = np.arange(self._facts.row_count) == self._row
        ancestor_rows = np.flatnonzero(self._facts.get_edges("part_of").mask_reachable(row_mask))
        collection_mask = self._facts.get_text_column("kind").isin("collection")
        collection_rows = ancestor_rows[collection_mask[ancestor_rows]]
        truths = self._decisions.evaluator.evaluate_condition(rule.condition, collection_rows)
        return int(collection_rows[truths.argmax()])


def _explain_conflict(slot: str, rules: Collection[Rule]) -> Reason:
    proposals = " and ".join(
        f"{rule.citation} proposes {_format_slot_value(slot, rule.proposed_values[slot])}" for rule in rules
    )
    return Reason("conflict", f"{proposals}; no meta-rule resolves the conflict, so the document stays as it is")


def _explain_unmet_proposal(slot: str, rule: Rule, cause: str) -> Reason:
    subject = _REJECTION_PREFIX + _format_slot_value(slot, rule.proposed_values[slot])
    return Reason(subject, f"{rule.citation} proposes it, but {cause}", rule.name)


def _list_alternative_values(slot: str, decided_value: int) -> list[int]:
    """Return the values whose absence needs an explanation, nearest to `decided_value` first.

    Users ask why a document does not have a higher category, and why it is not moved further.
    """
    match slot:
        case "category":
            has_no_category = decided_value == SLOT_DEFAULTS[slot]
            higher_category_count = len(VALUES_BY_SLOT[slot]) if has_no_category else decided_value
            return list(reversed(range(higher_category_count)))
        case "action":
            return list(range(decided_value + 1, len(VALUES_BY_SLOT[slot])))
    return []


def _format_slot_value(slot: str, value: int) -> str:
    return formatting.format_slot_value(slot, VALUES_BY_SLOT[slot][value] if slot in VALUES_BY_SLOT else value)
