"""Evaluates a policy stratum by stratum: marks propagate to a fixed point, and slots are resolved before use."""

from typing import NamedTuple

import numpy as np

from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.conflict_resolution import ConflictResolver
from ebbtide.engine.policy.decisions import DecisionTable, MoveRestrictions
from ebbtide.engine.policy.evaluator import FALSE, TRUE, Evaluator, TruthColumn, restrict_truth
from ebbtide.engine.policy.label_rules import iter_label_rules
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.policy.stratification import Stratum, iter_dependencies
from ebbtide.engine.space.columns import (
    ALL_ROWS,
    Column,
    DictionaryColumn,
    IntColumn,
    RowIndices,
    RowSelector,
    ValueDictionary,
    assign_masked,
    sort_unique,
)
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.relations import Edges
from ebbtide.engine.space.schema import SLOT_DEFAULTS, VALUES_BY_SLOT

# The rules to evaluate, in order. Each has the chunks of rows to evaluate it on, or None for all rows.
type _Worklist = dict[Rule, list[RowIndices] | None]


class _MarkReader(NamedTuple):
    """A rule whose condition reads a mark of its own stratum."""

    rule: Rule
    reverse_path: list[Edges]  # leads from a thing that has the mark to the subjects whose condition reads it


def evaluate_policy(policy: Policy, facts: Facts, restrictions: MoveRestrictions | None = None) -> DecisionTable:
    """Decide every slot of every thing. `restrictions` forbids actions in addition to the rules."""
    return _ForwardChainer(policy, facts, restrictions or MoveRestrictions(facts.row_count)).evaluate_strata()


class _ForwardChainer:
    """Holds the state of one evaluation of a policy."""

    def __init__(self, policy: Policy, facts: Facts, restrictions: MoveRestrictions) -> None:
        self._facts = facts
        self._evaluator = Evaluator(facts)
        self._decisions = DecisionTable(
            policy=policy,
            evaluator=self._evaluator,
            restrictions=restrictions,
            min_forbidden_harm=restrictions.min_forbidden_harm.copy(),
        )
        self._subject_masks_by_kinds = {
            kinds: facts.get_text_column("kind").isin(*kinds) & ~facts.deleted_mask
            for kinds in {rule.subject_kinds for rule in policy.rules}
        }

    def evaluate_strata(self) -> DecisionTable:
        decisions = self._decisions
        for stratum in decisions.policy.strata:
            if stratum.output_names[0] in SLOT_DEFAULTS:
                self._resolve_slot(stratum)
            else:
                self._propagate_marks(stratum)
        # A document with a conflict in any slot is neither hidden nor moved.
        for slot in ("visibility", "action"):
            decisions.slot_values[slot][decisions.unresolved_mask] = SLOT_DEFAULTS[slot]
        return decisions

    def _evaluate_rule(self, rule: Rule, rows: RowSelector = ALL_ROWS) -> TruthColumn:
        """Return the truth of the condition of `rule` for `rows`, with FALSE for things that are not its subjects."""
        subject_mask = self._subject_masks_by_kinds[rule.subject_kinds][rows]
        truths: TruthColumn = restrict_truth(self._evaluator.evaluate_condition(rule.condition, rows), subject_mask)
        return truths

    def _record_rule_result(self, rule: Rule, truths: TruthColumn) -> None:
        """Record where `rule` fired and what it forbids. A collection's result applies to all its descendants."""
        decisions = self._decisions
        fired_mask = truths == TRUE
        forbid_mask = truths != FALSE
        if rule.subject_kinds == ("collection",) and (rule.proposed_values or rule.min_forbidden_harm):
            member_edges = self._facts.get_edges("members")
            fired_mask = member_edges.mask_reachable(fired_mask)
            forbid_mask = member_edges.mask_reachable(forbid_mask)
        decisions.fired_bitsets[rule] = np.packbits(fired_mask)
        if rule.min_forbidden_harm:
            decisions.forbid_bitsets[rule] = np.packbits(forbid_mask)
            stricter_mask = forbid_mask & (decisions.min_forbidden_harm > rule.min_forbidden_harm)
            assign_masked(decisions.min_forbidden_harm, stricter_mask, rule.min_forbidden_harm)

    def _resolve_slot(self, stratum: Stratum) -> None:
        """Evaluate the rules and labels for the slot of `stratum`, and make its value readable by later strata."""
        slot = stratum.output_names[0]
        decisions = self._decisions
        for rule in stratum.rules:
            if rule not in decisions.fired_bitsets:
                self._record_rule_result(rule, self._evaluate_rule(rule))
        for label_rule, labelled_mask in iter_label_rules(self._facts, slot):
            decisions.fired_bitsets[label_rule] = np.packbits(labelled_mask)

        resolver = ConflictResolver(self._evaluator, slot, decisions.fired_bitsets, ALL_ROWS, self._facts.row_count)
        resolution = resolver.resolve_slot(stratum.meta_rules, decisions.min_forbidden_harm)
        decisions.slot_values[slot] = resolution.values
        decisions.conflict_masks[slot] = resolution.conflict_mask
        decisions.winner_bitsets[slot] = resolver.candidate_bitsets
        self._evaluator.slot_columns[slot] = _build_slot_column(slot, resolution.values)

    def _propagate_marks(self, stratum: Stratum) -> None:
        """Compute the least fixed point of the marks of `stratum`.

        Each rule is evaluated once on all rows, and afterwards only on the rows that read a mark that has changed.
        """
        mark_truths = self._evaluator.mark_truths
        for mark in stratum.output_names:
            mark_truths[mark] = np.zeros(self._facts.row_count, np.int8)
        readers_by_mark = self._find_mark_readers(stratum)
        is_recursive = any(readers_by_mark.values())

        worklist: _Worklist = dict.fromkeys(stratum.rules)
        while worklist:
            rule = next(iter(worklist))
            row_chunks = worklist.pop(rule)
            rows = ALL_ROWS if row_chunks is None else _merge_row_chunks(row_chunks)
            truths = self._evaluate_rule(rule, rows)
            for mark in readers_by_mark.keys() & rule.marks:
                (increased_indices,) = (truths > mark_truths[mark][rows]).nonzero()
                changed_rows = increased_indices if isinstance(rows, slice) else rows[increased_indices]
                mark_truths[mark][changed_rows] = truths[increased_indices]
                _enqueue_readers(worklist, readers_by_mark[mark], changed_rows)
            if not is_recursive:
                self._record_rule_result(rule, truths)

        if is_recursive:  # the results in the loop were intermediate, or covered only some rows
            for rule in stratum.rules:
                self._record_rule_result(rule, self._evaluate_rule(rule))

    def _find_mark_readers(self, stratum: Stratum) -> dict[str, list[_MarkReader]]:
        readers_by_mark: dict[str, list[_MarkReader]] = {mark: [] for mark in stratum.output_names}
        for rule in stratum.rules:
            for dependency in set(iter_dependencies(rule.condition)):
                if dependency.name in readers_by_mark:
                    relations = reversed(dependency.relation_path)
                    reverse_path = [self._facts.get_edges(relation).reversed_edges for relation in relations]
                    readers_by_mark[dependency.name].append(_MarkReader(rule, reverse_path))
        return readers_by_mark


def _enqueue_readers(worklist: _Worklist, readers: list[_MarkReader], changed_rows: RowIndices) -> None:
    """Add to `worklist` the rows for which `readers` read the mark of one of `changed_rows`."""
    for reader in readers:
        affected_rows = changed_rows
        for edges in reader.reverse_path:
            _, neighbour_rows = edges.get_outgoing_edges(affected_rows)
            affected_rows = _merge_row_chunks([neighbour_rows])
        if not len(affected_rows):
            continue
        row_chunks = worklist.setdefault(reader.rule, [])
        if row_chunks is not None:  # otherwise, the rule is already queued for all rows
            row_chunks.append(affected_rows)


def _merge_row_chunks(row_chunks: list[RowIndices]) -> RowIndices:
    """Return the distinct rows of `row_chunks` in ascending order."""
    if len(row_chunks) == 1 and len(row_chunks[0]) <= 1:
        return row_chunks[0]
    return sort_unique(np.concatenate(row_chunks))


def _build_slot_column(slot: str, values: IntColumn) -> Column:
    """Convert the resolved `values` of `slot` to the column that conditions read."""
    if slot not in VALUES_BY_SLOT:
        return values.astype(float)
    return DictionaryColumn(values + 1, ValueDictionary(["", *VALUES_BY_SLOT[slot]]))  # -1 becomes the empty text
