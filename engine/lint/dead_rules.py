"""Finds rules that can never fire, and rules that can fire but never determine a slot's value."""

from collections.abc import Iterator
from itertools import combinations, islice

from ebbtide.engine.errors import Problem
from ebbtide.engine.lint.analyzer import PolicyAnalyzer, get_proposed_value_name, is_value_forbidden
from ebbtide.engine.lint.constraints import MUST_BE_FALSE, MUST_BE_TRUE, MUST_NOT_BE_TRUE, Constraint, Counterexample
from ebbtide.engine.lint.counterexamples import CounterexampleRunner, counterexample_to_record
from ebbtide.engine.lint.findings import LintFinding
from ebbtide.engine.lint.solver import build_kind_condition
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.rules import Rule

_MAX_CONJUNCT_PROBES = 100  # single conjuncts, and again pairs of conjuncts, that are tested for a contradiction
_MAX_REFINEMENT_ITERATIONS = 12
_MAX_CITED_RULES = 4


def find_never_firing_rules(analyzer: PolicyAnalyzer) -> Iterator[LintFinding]:
    """Yield a finding for each rule whose condition is provably unsatisfiable."""
    for rule in analyzer.checked_rules:
        if rule in analyzer.examples_by_rule:
            continue
        if analyzer.is_unsatisfiable([analyzer.solver.build_firing_constraint(rule)]):
            hint = _explain_contradiction(analyzer, rule)
            yield LintFinding("never-fires", Problem(rule.location, f"'{rule.name}' can never fire", hint))


def _explain_contradiction(analyzer: PolicyAnalyzer, rule: Rule) -> str:
    """Name one conjunct of the rule's condition, or else a pair, that is unsatisfiable by itself."""
    kind_condition = build_kind_condition(rule.subject_kinds)

    def is_contradictory(*conditions: ast.Node) -> bool:
        return analyzer.is_unsatisfiable([Constraint(node, MUST_BE_TRUE) for node in (kind_condition, *conditions)])

    if isinstance(rule.condition, ast.BooleanOperation) and rule.condition.operator == "and":
        conjuncts = rule.condition.operands
    else:
        conjuncts = (rule.condition,)
    for conjunct in conjuncts[:_MAX_CONJUNCT_PROBES]:
        if is_contradictory(conjunct):
            return f"'{_format_condition(conjunct)}' is never true"
    for first, second in islice(combinations(conjuncts, 2), _MAX_CONJUNCT_PROBES):
        if is_contradictory(first, second):
            return f"'{_format_condition(first)}' and '{_format_condition(second)}' cannot both be true"
    return "its conditions contradict each other"


def _format_condition(node: ast.Node) -> str:
    match node:
        case ast.MarkReference() | ast.FieldReference():
            return node.name
        case ast.BooleanOperation():
            operands = f" {node.operator} ".join(map(_format_condition, node.operands))
            return f"({operands})"
        case ast.Not():
            return f"not {_format_condition(node.operand)}"
        case _:
            return node.source_text or "false"


class NeverWinsCheck:
    """Finds rules that are outranked or forbidden on every document for which they fire.

    The search is counterexample-guided. Each iteration runs a rule's example and records the rules that block it
    there. It then asks the solver for a document that avoids all blocking rules recorded so far.

    Attributes:
        never_winning_rules: The rules that `find_violations` has proved never to win, including unreported ones.
    """

    def __init__(self, analyzer: PolicyAnalyzer) -> None:
        self._analyzer = analyzer
        self._solver = analyzer.solver
        self.never_winning_rules: set[Rule] = set()

    def find_violations(self) -> Iterator[LintFinding]:
        """Yield the findings, and fill `never_winning_rules`. Skip a slot if a meta-rule of it reads the document."""
        for slot in self._analyzer.checked_slots:
            if not any(meta_rule.is_document_dependent for meta_rule in self._analyzer.meta_rules_by_output[slot]):
                yield from self._check_slot(slot)

    def _check_slot(self, slot: str) -> Iterator[LintFinding]:
        pending_examples = {
            rule: example for rule, example in self._analyzer.examples_by_rule.items() if slot in rule.proposed_values
        }
        blockers_by_rule: dict[Rule, list[Rule]] = {rule: [] for rule in pending_examples}
        for _ in range(_MAX_REFINEMENT_ITERATIONS):
            if not pending_examples:
                return
            runner = self._analyzer.run_examples(list(pending_examples.values()))
            next_examples = {}
            for index, (rule, example) in enumerate(pending_examples.items()):
                if runner.has_fired(rule, index) and runner.get_slot_value(slot, index) == rule.proposed_values[slot]:
                    continue
                new_blockers = self._list_blockers(runner, index, rule, slot)
                blockers_by_rule[rule] = list(dict.fromkeys([*new_blockers, *blockers_by_rule[rule]]))
                avoidance_constraints = {
                    blocker: self._build_avoidance_constraint(blocker, rule, slot) for blocker in blockers_by_rule[rule]
                }
                constraints = [self._solver.build_firing_constraint(rule), *avoidance_constraints.values()]
                if next_example := self._analyzer.find_example(constraints):
                    next_examples[rule] = next_example
                elif avoidance_constraints and self._analyzer.is_unsatisfiable(constraints):
                    self.never_winning_rules.add(rule)
                    if finding := self._diagnose_rule(rule, slot, avoidance_constraints, example):
                        yield finding
            pending_examples = next_examples

    def _list_blockers(self, runner: CounterexampleRunner, example_index: int, rule: Rule, slot: str) -> list[Rule]:
        """Return the rules that apply to an example and that forbid or outrank what `rule` proposes for `slot`."""
        applying_bitsets = runner.decisions.fired_bitsets | runner.decisions.forbid_bitsets
        return [
            other_rule
            for other_rule, bitset in applying_bitsets.items()
            if runner.is_bit_set(bitset, example_index) and self._is_blocked_by(rule, other_rule, slot)
        ]

    def _is_blocked_by(self, rule: Rule, other_rule: Rule, slot: str) -> bool:
        harm = rule.proposed_values[slot]
        if is_value_forbidden(other_rule, slot, harm):
            return True
        if slot not in other_rule.proposed_values or other_rule.proposed_values[slot] == harm:
            return False
        meta_rules = self._analyzer.meta_rules_by_output[slot]
        return not self._analyzer.resolve_pair(rule, other_rule, slot, meta_rules).first_remains

    def _build_avoidance_constraint(self, blocker: Rule, rule: Rule, slot: str) -> Constraint:
        """Return the constraint under which `blocker` does not block `rule`."""
        harm = rule.proposed_values[slot]
        if is_value_forbidden(blocker, slot, harm):
            return self._solver.build_firing_constraint(blocker, MUST_BE_FALSE)  # A forbid also applies when unknown.
        # A more harmful blocker also has no effect where a third rule forbids its action but not that of `rule`.
        blocker_harm = blocker.proposed_values[slot]
        not_forbidden_conditions = [
            ast.Not(self._solver.get_firing_condition(third_rule))
            for third_rule in self._analyzer.policy.rules
            if is_value_forbidden(third_rule, slot, blocker_harm) and not is_value_forbidden(third_rule, slot, harm)
        ]
        blocker_fires = self._solver.get_firing_condition(blocker)
        return Constraint(ast.BooleanOperation("and", (blocker_fires, *not_forbidden_conditions)), MUST_NOT_BE_TRUE)

    def _diagnose_rule(
        self, rule: Rule, slot: str, avoidance_constraints: dict[Rule, Constraint], last_example: Counterexample
    ) -> LintFinding | None:
        """Return the finding for a rule that never wins, or None if the selected rule sets are not responsible."""
        rule_fires = self._solver.build_firing_constraint(rule)
        sufficient_blockers = [
            blocker
            for blocker, constraint in avoidance_constraints.items()
            if self._analyzer.is_unsatisfiable([rule_fires, constraint])
        ]
        if sufficient_blockers:
            blockers = sufficient_blockers[:1]
            example = self._analyzer.examples_by_rule[rule]
        else:
            blockers = list(avoidance_constraints)
            example = last_example

        # A rule set that only overrides a rule's parameters is not at fault if a third rule set blocks that rule.
        scope = self._analyzer.scope
        if rule in scope.selected_rules or set(blockers) <= set(scope.affected_rules):
            return _build_never_wins_finding(rule, slot, blockers, example)
        return None


def _build_never_wins_finding(rule: Rule, slot: str, blockers: list[Rule], example: Counterexample) -> LintFinding:
    citations = " or ".join(blocker.citation for blocker in blockers[:_MAX_CITED_RULES])
    if len(blockers) > _MAX_CITED_RULES:
        citations += " or another rule"
    message = f"'{rule.name}' can never win: wherever it proposes {get_proposed_value_name(rule, slot)}, {citations}"
    if all(is_value_forbidden(blocker, slot, rule.proposed_values[slot]) for blocker in blockers):
        message += " forbids that action"
        hint = "narrow the other rule, or remove this one"
    else:
        message += " takes precedence"
        hint = "give it a higher priority, or remove it"
    return LintFinding("never-wins", Problem(rule.location, message, hint), counterexample_to_record(example))
