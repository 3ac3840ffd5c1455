"""Selects the rule sets to check or test, and compiles them within the stack that they belong to."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ebbtide.engine.lint.text_samples import list_strings
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.compiler import CompileResult, Policy, compile_policy
from ebbtide.engine.policy.overrides import LoadedRuleSet, find_overridden_rule_sets
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.policy.stratification import iter_dependencies
from ebbtide.engine.settings import Scenario
from ebbtide.engine.space.schema import VALUES_BY_SLOT


@dataclass
class LintScope:
    """The rule sets under examination, and their context.

    Attributes:
        all_rule_sets: The complete stack, which includes `selected_rule_sets`.
        selected_rule_sets: The rule sets to report on.
        is_isolated: Whether `policy` takes from the stack only the rules that the selected rule sets override, list
            under `uses`, or need for a mark or slot that they read.
    """

    scenario: Scenario
    all_rule_sets: Sequence[LoadedRuleSet]
    selected_rule_sets: Collection[LoadedRuleSet]
    is_isolated: bool

    @cached_property
    def compile_result(self) -> CompileResult:
        return compile_policy(self.all_rule_sets)

    def isolate_rule_set(self, rule_set: LoadedRuleSet) -> LintScope:
        """Return the scope that the tests of `rule_set` assume: no strategy, and no overrides by other rule sets."""
        copies = {
            original: replace(original, strategy_params={}, applies_overrides=original is rule_set)
            for original in self.all_rule_sets
        }
        return LintScope(self.scenario, list(copies.values()), [copies[rule_set]], is_isolated=True)

    @cached_property
    def selected_rules(self) -> list[Rule]:
        return self._list_rules(self.selected_rule_sets)

    @cached_property
    def affected_rules(self) -> list[Rule]:
        """The rules of the selected rule sets and of the rule sets that those override."""
        return self._list_rules([*self.selected_rule_sets, *self._list_overridden_rule_sets()])

    @cached_property
    def policy(self) -> Policy:
        """The compiled stack or, if `is_isolated`, the subset of it that the selected rule sets need."""
        full_policy = self.compile_result.policy
        if not self.is_isolated:
            return full_policy
        required_names = self._find_required_rule_set_names()
        required_rules = [rule for rule in full_policy.rules if rule.rule_set_name in required_names]
        base_rules = list(dict.fromkeys([*self.selected_rules, *required_rules]))

        included_rules = list(base_rules)
        imported_outputs: set[str] = set()
        for rule in included_rules:  # The list grows, so that imported rules get their own dependencies too.
            for output_name in _find_missing_outputs(rule, base_rules) - imported_outputs:
                imported_outputs.add(output_name)
                included_rules += [
                    producer
                    for producer in full_policy.rules
                    if output_name in producer.output_names and producer not in included_rules
                ]
        return full_policy.restrict_to_rules(included_rules)

    @cached_property
    def unreliable_outputs(self) -> set[str]:
        """The marks and slots that depend, directly or transitively, on a rule that failed to compile."""
        output_names = set(self.compile_result.incomplete_outputs)
        if not output_names:
            return output_names
        for stratum in self.compile_result.policy.strata:
            dependencies = (dependency for rule in stratum.rules for dependency in iter_dependencies(rule.condition))
            if any(dependency.name in output_names for dependency in dependencies):
                output_names.update(stratum.output_names)
        return output_names

    def _list_rules(self, rule_sets: Collection[LoadedRuleSet]) -> list[Rule]:
        """Return the compiled rules of `rule_sets`, sorted by file and line."""
        file_names = {rule_set.file.name for rule_set in rule_sets}
        rules = [rule for rule in self.compile_result.policy.rules if rule.location.file in file_names]
        return sorted(rules, key=lambda rule: (rule.location.file, rule.location.line))

    def _list_overridden_rule_sets(self) -> list[LoadedRuleSet]:
        return [
            overridden_rule_set
            for rule_set in self.selected_rule_sets
            for overridden_rule_set in find_overridden_rule_sets(rule_set, self.all_rule_sets)
        ]

    def _find_required_rule_set_names(self) -> set[str]:
        """Return the names of the overridden rule sets, and of all that they or the selection reach through `uses`."""
        required_names = {rule_set.name for rule_set in self._list_overridden_rule_sets()}
        for _ in range(len(self.all_rule_sets)):  # No chain of `uses` is longer than the stack.
            for rule_set in self.all_rule_sets:
                if rule_set in self.selected_rule_sets or rule_set.name in required_names:
                    required_names.update(rule_set.spec.uses)
        return required_names


def _find_missing_outputs(rule: Rule, available_rules: list[Rule]) -> set[str]:
    """Return the marks and slots that `rule` reads and that `available_rules` do not fully provide.

    A slot also counts as missing if `rule` compares it with a value that no available rule proposes.
    """
    missing_outputs = {
        dependency.name
        for dependency in iter_dependencies(rule.condition)
        if not any(dependency.name in producer.output_names for producer in available_rules)
    }
    for node in rule.condition.walk():
        match node:
            case (
                ast.TextMatch(left=ast.SlotReference(slot), right=ast.Constant(constant_value))
                | ast.TextMatch(left=ast.Constant(constant_value), right=ast.SlotReference(slot))
            ):
                compared_values = {value for value in list_strings(constant_value) if value}
                available_values = {
                    VALUES_BY_SLOT[slot][producer.proposed_values[slot]]
                    for producer in available_rules
                    if slot in producer.proposed_values
                }
                if not compared_values <= available_values:
                    missing_outputs.add(slot)
    return missing_outputs
