"""Implements marks, forbids and conflict resolution a second time, row by row, on top of durable-rules."""

from collections.abc import Iterable, Sequence
from itertools import permutations

import numpy as np

from ebbtide.adapters.crosscheck.client import ReteClient
from ebbtide.adapters.crosscheck.matcher import MatchSubject, ProposalItems, ReteMatcher
from ebbtide.adapters.crosscheck.translation import FALSE, TRUE
from ebbtide.engine.policy.decisions import DecisionTable
from ebbtide.engine.policy.rules import LABEL_LAYER, MetaRule, Rule
from ebbtide.engine.policy.stratification import Stratum
from ebbtide.engine.space.schema import SLOT_DEFAULTS, VALUES_BY_SLOT

type OutputValue = int | str  # a mark's truth, a number of copies, or the name of a slot value


class ReferenceEngine:
    """Decides marks and slots on demand, so that a sample costs only as much as the decisions that it depends on.

    Attributes:
        conflict_rows: The rows for which a slot decided so far has an unresolved conflict.
    """

    def __init__(
        self, client: ReteClient, engine_decisions: DecisionTable, untranslatable_rules: Iterable[Rule | MetaRule]
    ) -> None:
        """Take the policy, the facts, the labels and the results of `untranslatable_rules` from `engine_decisions`."""
        self._engine_decisions = engine_decisions
        self._untranslatable_rules = set(untranslatable_rules)
        self._facts = engine_decisions.evaluator.facts
        self._kinds = self._facts.get_text_column("kind")
        self._matcher = ReteMatcher(client, self._facts, self.decide_output)
        self._strata_by_output = {
            output_name: stratum for stratum in engine_decisions.policy.strata for output_name in stratum.output_names
        }
        # Both caches are keyed by output name and row.
        self._mark_truths: dict[tuple[str, int], int] = {}
        self._slot_values: dict[tuple[str, int], OutputValue] = {}
        # The rows of each fixpoint iteration that is in progress, keyed by the marks of its stratum.
        self._active_fixpoint_rows: dict[tuple[str, ...], set[int]] = {}
        self.conflict_rows: set[int] = set()

    def decide_output(self, output_name: str, rows: Sequence[int]) -> list[OutputValue]:
        """Return the value of a mark or slot for each of `rows`, computing those that are not cached."""
        stratum = self._strata_by_output[output_name]
        is_slot = output_name in SLOT_DEFAULTS
        cached_values = self._slot_values if is_slot else self._mark_truths
        if new_rows := [row for row in dict.fromkeys(rows) if (output_name, row) not in cached_values]:
            if is_slot:
                self._resolve_slot(stratum, new_rows)
            else:
                self._propagate_marks(stratum, new_rows)
        return [cached_values[output_name, row] for row in rows]

    def _evaluate_condition(self, rule: Rule | MetaRule, subjects: Sequence[MatchSubject]) -> list[int]:
        """Return the truth of the rule's condition for each subject.

        An untranslatable condition is delegated to Ebbtide's evaluator, so that the other rules can still be checked.
        """
        if rule not in self._untranslatable_rules:
            return self._matcher.evaluate_condition(rule.condition, subjects)
        evaluator = self._engine_decisions.evaluator
        truths = []
        for subject in subjects:
            evaluator.proposals = {side: subject.get_proposal(side) for side in ("this", "other")}
            (truth,) = evaluator.evaluate_condition(rule.condition, np.array([subject.row]))
            truths.append(int(truth))
        return truths

    def _evaluate_rule(self, rule: Rule, rows: Sequence[int]) -> dict[int, int]:
        """Return the truth of `rule` by row. It is FALSE for deleted things and for things of other kinds."""
        subject_rows = [
            row for row in rows if self._kinds[row] in rule.subject_kinds and not self._facts.deleted_mask[row]
        ]
        subject_truths = self._evaluate_condition(rule, [MatchSubject(row) for row in subject_rows])
        return dict.fromkeys(rows, FALSE) | dict(zip(subject_rows, subject_truths, strict=True))

    def _propagate_marks(self, stratum: Stratum, rows: list[int]) -> None:
        """Compute the least fixpoint of the marks in `stratum`: they start as FALSE and only increase.

        A recursive call for the same stratum adds its `rows` to the iteration that is in progress.
        """
        marks = stratum.output_names
        self._mark_truths.update({(mark, row): FALSE for mark in marks for row in rows})
        if marks in self._active_fixpoint_rows:
            self._active_fixpoint_rows[marks].update(rows)
            return
        active_rows = set(rows)
        self._active_fixpoint_rows[marks] = active_rows
        previous_truths = None
        while True:
            current_truths = [self._mark_truths[mark, row] for mark in marks for row in sorted(active_rows)]
            if current_truths == previous_truths:
                break
            previous_truths = current_truths
            for rule in stratum.rules:
                for row, truth in self._evaluate_rule(rule, sorted(active_rows)).items():
                    for mark in set(rule.marks).intersection(marks):
                        self._mark_truths[mark, row] = max(self._mark_truths[mark, row], truth)
        del self._active_fixpoint_rows[marks]

    def _evaluate_slot_rule(self, rule: Rule, rows: list[int]) -> dict[int, int]:
        """Return the truth of `rule` by row. A rule about a collection applies to all its descendants."""
        if rule.subject_kinds != ("collection",):
            return self._evaluate_rule(rule, rows)
        lineages_by_row = {row: self._list_row_and_ancestors(row) for row in rows}
        lineage_rows = {row for lineage in lineages_by_row.values() for row in lineage}
        truths_by_row = self._evaluate_rule(rule, sorted(lineage_rows))
        return {row: max(truths_by_row[ancestor] for ancestor in lineage) for row, lineage in lineages_by_row.items()}

    def _list_row_and_ancestors(self, row: int) -> list[int]:
        parents_by_row = self._matcher.get_adjacency_lists("part_of")
        lineage = [row]
        for child_row in lineage:  # The list grows, which makes this a breadth-first traversal.
            lineage.extend(parent_row for parent_row in parents_by_row.get(child_row, ()) if parent_row not in lineage)
        return lineage

    def _resolve_slot(self, stratum: Stratum, rows: list[int]) -> None:
        """Decide the slot of `stratum` for `rows`, and record the values and any unresolved conflicts."""
        slot = stratum.output_names[0]
        truths_by_rule = {rule: self._evaluate_slot_rule(rule, rows) for rule in stratum.rules}
        candidates_by_row = {row: self._list_candidate_rules(slot, row, truths_by_rule) for row in rows}
        # The meta-rules of rule sets apply before those of the scenario.
        for meta_rule in sorted(stratum.meta_rules, key=lambda meta_rule: meta_rule.rule_set_name is None):
            self._apply_meta_rule(meta_rule, slot, candidates_by_row)
        for row, candidates in candidates_by_row.items():
            proposed_values = {rule.proposed_values[slot] for rule in candidates}
            if len(proposed_values) > 1 and slot != "copies":
                self.conflict_rows.add(row)
                value = SLOT_DEFAULTS[slot]
            else:
                value = max(proposed_values, default=SLOT_DEFAULTS[slot])
            self._slot_values[slot, row] = decode_slot_value(slot, value)

    def _list_candidate_rules(self, slot: str, row: int, truths_by_rule: dict[Rule, dict[int, int]]) -> list[Rule]:
        """Return the rules and labels that compete for `slot` once forbids and layer precedence are applied."""
        forbidden_harms = []
        if slot == "action":
            forbidden_harms = [
                rule.min_forbidden_harm
                for rule, truths in truths_by_rule.items()
                if rule.min_forbidden_harm and truths[row] != FALSE  # A forbid also applies when it is unknown.
            ]

        def proposes_allowed_value(rule: Rule) -> bool:
            return slot in rule.proposed_values and all(rule.proposed_values[slot] < harm for harm in forbidden_harms)

        rules = [
            rule for rule, truths in truths_by_rule.items() if truths[row] == TRUE and proposes_allowed_value(rule)
        ]
        labels = [
            rule
            for rule in self._engine_decisions.fired_bitsets
            if rule.layer == LABEL_LAYER
            and proposes_allowed_value(rule)
            and self._engine_decisions.get_fired_mask(rule)[row]
        ]
        if slot == "copies":  # The largest number wins, regardless of its layer.
            return rules + labels
        legal_rules = [rule for rule in rules if rule.layer == "legal"]
        return legal_rules or labels or rules

    def _apply_meta_rule(self, meta_rule: MetaRule, slot: str, candidates_by_row: dict[int, list[Rule]]) -> None:
        """Remove from `candidates_by_row` each rule to which `meta_rule` prefers another, unless all would lose."""
        competing_rules_by_row = {}
        for row, candidates in candidates_by_row.items():
            governed_rules = [rule for rule in candidates if meta_rule.rule_set_name in (None, rule.rule_set_name)]
            if len({rule.proposed_values[slot] for rule in governed_rules}) > 1:
                competing_rules_by_row[row] = governed_rules

        pairings = [
            (row, this_rule, other_rule)
            for row, rules in competing_rules_by_row.items()
            for this_rule, other_rule in permutations(rules, 2)
        ]
        subjects = [
            MatchSubject(row, _get_proposal_items(this_rule, slot), _get_proposal_items(other_rule, slot))
            for row, this_rule, other_rule in pairings
        ]
        truths = self._evaluate_condition(meta_rule, subjects)
        losers = {
            (row, other_rule) for (row, _, other_rule), truth in zip(pairings, truths, strict=True) if truth == TRUE
        }
        for row, rules in competing_rules_by_row.items():
            if not all((row, rule) in losers for rule in rules):
                candidates_by_row[row] = [rule for rule in candidates_by_row[row] if (row, rule) not in losers]


def decode_slot_value(slot: str, value: int) -> OutputValue:
    """Return the name of a slot's encoded `value`, "" if it has none, or for `copies` the number itself."""
    if slot == "copies":
        return value
    return VALUES_BY_SLOT[slot][value] if value >= 0 else ""


def _get_proposal_items(rule: Rule, slot: str) -> ProposalItems:
    return tuple(rule.get_proposal_attributes(slot).items())
