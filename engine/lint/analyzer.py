"""Provides the solver queries and cached results that the semantic checks share."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebbtide.engine.lint.constraints import Constraint, Counterexample
from ebbtide.engine.lint.counterexamples import CounterexampleRunner
from ebbtide.engine.lint.scope import LintScope
from ebbtide.engine.lint.solver import ConstraintSolver, SolverLimitError
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.conflict_resolution import ConflictResolver
from ebbtide.engine.policy.decisions import NOTHING_FORBIDDEN
from ebbtide.engine.policy.evaluator import Evaluator
from ebbtide.engine.policy.rules import MetaRule, Rule
from ebbtide.engine.policy.stratification import iter_dependencies
from ebbtide.engine.space.columns import ALL_ROWS
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import VALUES_BY_SLOT
from ebbtide.engine.space.space import Space

_EXAMPLE_ATTEMPTS_PER_RULE = 4


class PairResolution(NamedTuple):
    """Which of two competing rules remain after conflict resolution."""

    first_remains: bool
    second_remains: bool


class PolicyAnalyzer:
    """Answers satisfiability queries about the policy of a `LintScope`.

    Attributes:
        checked_rules: The affected rules, except those that read an output that a compile error makes unreliable.
        checked_slots: The slots with named values that no compile error makes unreliable, sorted.
    """

    def __init__(self, scope: LintScope) -> None:
        self.scope = scope
        self.policy = scope.policy
        self.solver = ConstraintSolver(scope.policy)
        self.meta_rules_by_output = {stratum.output_names[0]: stratum.meta_rules for stratum in self.policy.strata}
        self.checked_rules = [rule for rule in scope.affected_rules if not self._reads_unreliable_output(rule)]
        self.checked_slots = sorted(VALUES_BY_SLOT.keys() - scope.unreliable_outputs)
        self._cached_resolutions: dict[Hashable, PairResolution] = {}

    def _reads_unreliable_output(self, rule: Rule) -> bool:
        return any(dependency.name in self.scope.unreliable_outputs for dependency in iter_dependencies(rule.condition))

    @cached_property
    def examples_by_rule(self) -> dict[Rule, Counterexample]:
        """A document that is verified to fire the rule, for each checked rule for which the solver found one."""
        attempts = [
            (rule, example)
            for rule in self.checked_rules
            for _ in range(_EXAMPLE_ATTEMPTS_PER_RULE)
            if (example := self.find_example([self.solver.build_firing_constraint(rule)]))
        ]
        runner = self.run_examples([example for _, example in attempts])
        return {rule: example for index, (rule, example) in enumerate(attempts) if runner.has_fired(rule, index)}

    def find_example(self, constraints: Sequence[Constraint]) -> Counterexample | None:
        """Return an unverified example, or None if there is none or the solver reaches its limit."""
        try:
            return self.solver.find_example(constraints)
        except SolverLimitError:
            return None

    def is_unsatisfiable(self, constraints: Sequence[Constraint], *, realistic_only: bool = False) -> bool:
        """Return whether the solver proves, within its limit, that no document satisfies `constraints`."""
        try:
            return self.solver.find_example(constraints, realistic_only=realistic_only) is None
        except SolverLimitError:
            return False

    def run_examples(self, examples: Sequence[Counterexample]) -> CounterexampleRunner:
        return CounterexampleRunner(self.policy, examples, self.solver.now)

    def resolve_pair(
        self, first_rule: Rule, second_rule: Rule, slot: str, meta_rules: Sequence[MetaRule]
    ) -> PairResolution:
        """Resolve a conflict between two distinct rules over `slot`.

        `meta_rules` must be the slot's meta-rules that do not read the document. The cache identifies that list by
        its length.
        """
        cache_key = (
            slot,
            len(meta_rules),
            self._get_proposal_key(first_rule, slot),
            self._get_proposal_key(second_rule, slot),
        )
        if cache_key not in self._cached_resolutions:
            row_count = 1
            fired_bitsets = dict.fromkeys((first_rule, second_rule), np.packbits([True]))
            resolver = ConflictResolver(Evaluator(Facts(Space(), 0)), slot, fired_bitsets, ALL_ROWS, row_count)
            resolver.resolve_slot(meta_rules, np.array([NOTHING_FORBIDDEN]))
            self._cached_resolutions[cache_key] = PairResolution(
                first_remains=bool(resolver.candidate_bitsets[first_rule].any()),
                second_remains=bool(resolver.candidate_bitsets[second_rule].any()),
            )
        return self._cached_resolutions[cache_key]

    def _get_proposal_key(self, rule: Rule, slot: str) -> Hashable:
        """Return a key that is equal for rules that no meta-rule can distinguish."""
        visible_name = rule.name if self._meta_rules_read_names else None
        return rule.rule_set_name, rule.priority, rule.proposed_values[slot], visible_name

    @cached_property
    def _meta_rules_read_names(self) -> bool:
        return any(
            isinstance(node, ast.ProposalAttribute) and node.attribute == "name"
            for meta_rules in self.meta_rules_by_output.values()
            for meta_rule in meta_rules
            for node in meta_rule.condition.walk()
        )


def is_value_forbidden(rule: Rule, slot: str, harm: int) -> bool:
    """Return whether `rule` forbids the value of `slot` that has `harm`. Only actions can be forbidden."""
    if slot != "action" or not rule.min_forbidden_harm:
        return False
    return rule.min_forbidden_harm <= harm


def get_proposed_value_name(rule: Rule, slot: str) -> str:
    """Return the value that `rule` proposes for `slot`, such as "gold" or "trash"."""
    return VALUES_BY_SLOT[slot][rule.proposed_values[slot]]
