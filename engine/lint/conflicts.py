"""Finds pairs of rules that propose different values for one document, with no meta-rule to choose between them."""

from collections.abc import Iterator, Sequence, Set
from itertools import batched, combinations, islice

from ebbtide.engine.errors import Problem
from ebbtide.engine.lint.analyzer import PolicyAnalyzer, get_proposed_value_name, is_value_forbidden
from ebbtide.engine.lint.constraints import MUST_BE_FALSE, Counterexample
from ebbtide.engine.lint.counterexamples import counterexample_to_record
from ebbtide.engine.lint.findings import LintFinding
from ebbtide.engine.policy.conflict_resolution import ConflictResolver
from ebbtide.engine.policy.rules import MetaRule, Rule
from ebbtide.engine.space.columns import ALL_ROWS

type _RulePair = tuple[Rule, Rule]

# This shipped meta-rule resolves any conflict, regardless of what the rule set's author intended.
_FALLBACK_META_RULE_NAME = "gentler-outcome"
_MAX_REPORTED_CONFLICTS = 100
_PAIR_BATCH_SIZE = 1000
_MAX_AVOIDED_FORBID_RULES = 30
_DOCUMENT_DEPENDENT_ATTEMPTS = 6  # examples per pair if a meta-rule reads the document; otherwise one suffices


def find_conflicts(analyzer: PolicyAnalyzer, ignored_rules: Set[Rule]) -> list[LintFinding]:
    """Return a limited number of unresolved conflicts that involve none of `ignored_rules`."""
    return list(islice(_iter_conflicts(analyzer, ignored_rules), _MAX_REPORTED_CONFLICTS))


def _iter_conflicts(analyzer: PolicyAnalyzer, ignored_rules: Set[Rule]) -> Iterator[LintFinding]:
    is_isolated = analyzer.scope.is_isolated
    for slot in analyzer.checked_slots:
        meta_rules = list(analyzer.meta_rules_by_output[slot])
        if is_isolated:
            meta_rules = [meta_rule for meta_rule in meta_rules if not _is_fallback(meta_rule)]
        candidate_pairs = _iter_candidate_pairs(analyzer, slot, meta_rules, ignored_rules)
        for pairs in batched(candidate_pairs, _PAIR_BATCH_SIZE, strict=False):
            for pair, example in _verify_conflicts(analyzer, slot, meta_rules, pairs).items():
                yield _build_conflict_finding(pair, slot, example, is_isolated=is_isolated)


def _is_fallback(meta_rule: MetaRule) -> bool:
    return not meta_rule.rule_set_name and meta_rule.name == _FALLBACK_META_RULE_NAME


def _iter_candidate_pairs(
    analyzer: PolicyAnalyzer, slot: str, meta_rules: Sequence[MetaRule], ignored_rules: Set[Rule]
) -> Iterator[_RulePair]:
    """Yield the pairs that disagree on `slot` and that no document-independent meta-rule resolves.

    The second rule of each pair is a checked rule that is verified to fire.
    """
    firing_rules = analyzer.examples_by_rule.keys()
    rules = []
    if not analyzer.scope.is_isolated:
        rules += [rule for rule in analyzer.policy.rules if rule not in firing_rules]
    rules += firing_rules
    proposing_rules = [rule for rule in rules if slot in rule.proposed_values and rule not in ignored_rules]
    static_meta_rules = [meta_rule for meta_rule in meta_rules if not meta_rule.is_document_dependent]
    for other_rule, rule in combinations(proposing_rules, 2):
        if rule not in firing_rules or other_rule.proposed_values[slot] == rule.proposed_values[slot]:
            continue
        resolution = analyzer.resolve_pair(other_rule, rule, slot, static_meta_rules)
        if resolution.first_remains and resolution.second_remains:
            yield other_rule, rule


def _generate_pair_examples(
    analyzer: PolicyAnalyzer, slot: str, meta_rules: Sequence[MetaRule], pairs: Sequence[_RulePair]
) -> Iterator[tuple[_RulePair, Counterexample]]:
    """Yield unverified documents that fire both rules of a pair, and for which neither value is forbidden."""
    forbid_rules = [rule for rule in analyzer.policy.rules if rule.min_forbidden_harm][:_MAX_AVOIDED_FORBID_RULES]
    is_document_dependent = any(meta_rule.is_document_dependent for meta_rule in meta_rules)
    attempt_count = _DOCUMENT_DEPENDENT_ATTEMPTS if is_document_dependent else 1
    for pair in pairs:
        max_harm = max(rule.proposed_values[slot] for rule in pair)
        constraints = [analyzer.solver.build_firing_constraint(rule) for rule in pair]
        constraints += [
            analyzer.solver.build_firing_constraint(rule, MUST_BE_FALSE)
            for rule in forbid_rules
            if is_value_forbidden(rule, slot, max_harm)
        ]
        for _ in range(attempt_count):
            if example := analyzer.find_example(constraints):
                yield pair, example


def _verify_conflicts(
    analyzer: PolicyAnalyzer, slot: str, meta_rules: Sequence[MetaRule], pairs: Sequence[_RulePair]
) -> dict[_RulePair, Counterexample]:
    """Return the `pairs` whose rules both remain when the real engine applies `meta_rules` to an example."""
    attempts = list(_generate_pair_examples(analyzer, slot, meta_rules, pairs))
    runner = analyzer.run_examples([example for _, example in attempts])
    decisions = runner.decisions
    row_count = len(decisions.min_forbidden_harm)
    resolver = ConflictResolver(decisions.evaluator, slot, decisions.fired_bitsets, ALL_ROWS, row_count)
    resolver.resolve_slot(meta_rules, decisions.min_forbidden_harm)
    remaining_bitsets = resolver.candidate_bitsets
    return {
        pair: example
        for index, (pair, example) in enumerate(attempts)
        if all(rule in remaining_bitsets and runner.is_bit_set(remaining_bitsets[rule], index) for rule in pair)
    }


def _build_conflict_finding(pair: _RulePair, slot: str, example: Counterexample, *, is_isolated: bool) -> LintFinding:
    other_rule, rule = pair
    message = (
        f"'{rule.name}' proposes {get_proposed_value_name(rule, slot)} "
        f"where {other_rule.citation} proposes {get_proposed_value_name(other_rule, slot)}, "
        "and no meta-rule of their rule sets resolves the conflict"
    )
    if is_isolated:
        message += f"; only the scenario's fallback meta-rule '{_FALLBACK_META_RULE_NAME}' would"
    hint = "give one a higher priority, or add a meta-rule such as: this.harm < other.harm"
    return LintFinding("conflict", Problem(rule.location, message, hint), counterexample_to_record(example))
