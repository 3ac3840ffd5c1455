"""Runs the tests that a rule set lists under its `tests` key."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches

from ebbtide.engine import api
from ebbtide.engine.errors import BadInput, FaultyFile, Problem, SourceLocation, format_suggestion
from ebbtide.engine.formatting import format_slot_value
from ebbtide.engine.lint.scope import LintScope
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.evaluator import TRUE
from ebbtide.engine.policy.overrides import LoadedRuleSet
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.policy.ruleset_schema import FORBID_VALUES_BY_HARM, RuleTestSpec, get_min_forbidden_harm
from ebbtide.engine.space.record_format import InvalidRecordError, RecordLocation
from ebbtide.engine.space.schema import (
    BUILTIN_RELATIONS,
    READABLE_FIELD_TYPES,
    RELATIONS_BY_INVERSE,
    SLOT_DEFAULTS,
)

_MIN_TYPO_SIMILARITY = 0.75
_TEST_KEYS_BY_RECORD_TYPE = {"things": "given", "events": "events"}


@dataclass(frozen=True)
class RuleTestResult:
    name: str
    location: SourceLocation
    failures: list[Problem]


@dataclass(frozen=True)
class RuleTestReport:
    results: list[RuleTestResult]
    untested_rules: list[Rule]  # the selected rules that no test fires

    @property
    def failures(self) -> list[Problem]:
        return [failure for result in self.results for failure in result.failures]


def run_rule_tests(scope: LintScope) -> RuleTestReport:
    """Run the tests of each selected rule set in isolation.

    A rule counts as tested if a test of any selected rule set fires it.

    Raises:
        FaultyFile: The rule sets do not compile.
    """
    scope.compile_result.require_valid()
    results = []
    # Each isolated scope compiles its own Rule objects, so rules are identified by source location.
    fired_locations: set[SourceLocation] = set()
    for selected_rule_set in scope.selected_rule_sets:
        isolated_scope = scope.isolate_rule_set(selected_rule_set)
        (rule_set,) = isolated_scope.selected_rule_sets
        for index, spec in rule_set.get_valid_entries("tests").items():
            results.append(_RuleTest(isolated_scope, rule_set, index, spec).run_test(fired_locations))
    untested_rules = [rule for rule in scope.selected_rules if rule.location not in fired_locations]
    return RuleTestReport(results, untested_rules)


@dataclass(frozen=True)
class _RuleTest:
    """The entry at `index` in the `tests` of `rule_set`, which is the only selected rule set of `scope`."""

    scope: LintScope
    rule_set: LoadedRuleSet
    index: int
    spec: RuleTestSpec

    def run_test(self, fired_locations: set[SourceLocation]) -> RuleTestResult:
        """Run the test, and add the location of each rule that fires to `fired_locations`."""
        location = self._locate_value("name")
        failures = list(self._check_input_fields())
        try:
            assessment = api.decide(self._compile_policy(), self.spec.given, self.spec.events, now=self.spec.now)
        except FaultyFile as error:
            failures += error.problems
        except BadInput as error:
            failures.append(self._build_input_problem(error))
        else:
            fired_bitsets = assessment.decisions.fired_bitsets
            fired_locations.update(rule.location for rule, bitset in fired_bitsets.items() if bitset.any())
            for thing_id in self.spec.expect:
                failures += self._check_expectations(thing_id, assessment)
        return RuleTestResult(self.spec.name, location, failures)

    def _build_input_problem(self, error: BadInput) -> Problem:
        """Return `error` as a problem at the invalid record or, if it concerns no record, at the name of the test."""
        if isinstance(error, InvalidRecordError) and isinstance(error.location, RecordLocation):
            key = _TEST_KEYS_BY_RECORD_TYPE[error.location.record_type]
            index = error.location.index
            return Problem(self._locate_value(key, index), f"{key}[{index}]: {error.reason}")
        return Problem(self._locate_value("name"), str(error))

    def _compile_policy(self) -> Policy:
        """Return the policy with the test's `params` applied.

        Raises:
            FaultyFile: A parameter is unknown, or its value makes a rule invalid.
        """
        if not self.spec.params:
            return self.scope.policy
        declared_names = [name for rule_set in self.scope.all_rule_sets for name in rule_set.params]
        for name in self.spec.params:
            if name not in declared_names:
                message = f"no rule set has a parameter '{name}'"
                hint = format_suggestion(name, declared_names)
                raise FaultyFile(Problem(self._locate_key("params", name), message, hint))
        copies = {
            rule_set: replace(rule_set, strategy_params={**rule_set.strategy_params, **self.spec.params})
            for rule_set in self.scope.all_rule_sets
        }
        test_scope = replace(
            self.scope, all_rule_sets=list(copies.values()), selected_rule_sets=[copies[self.rule_set]]
        )
        test_scope.compile_result.require_valid()
        return test_scope.policy

    def _check_input_fields(self) -> Iterator[Problem]:
        """Report misspelt fields, marks and slots under `given`. They could make a test pass for the wrong reason."""
        policy = self.scope.policy
        declared_names = [name.lower() for name in policy.declared_fields]
        valid_names = [*READABLE_FIELD_TYPES, *BUILTIN_RELATIONS, *RELATIONS_BY_INVERSE, *declared_names]
        for record_index, record in enumerate(self.spec.given):
            for name in record:
                if name.lower() in valid_names:
                    continue
                location = self._locate_key("given", record_index, name)
                if name in SLOT_DEFAULTS or any(name in rule.marks for rule in policy.rules):
                    message = f"'{name}' is decided by rules, and cannot be set under 'given'"
                    yield Problem(location, message, "set the fields that those rules read")
                elif get_close_matches(name, valid_names, cutoff=_MIN_TYPO_SIMILARITY):
                    yield Problem(location, f"unknown field '{name}'", format_suggestion(name, valid_names))

    def _check_expectations(self, thing_id: str, assessment: Assessment) -> Iterator[Problem]:
        """Report each difference between `expect[thing_id]` and the decision in `assessment`."""
        if thing_id not in assessment.facts.ids:
            message = f"'given' contains nothing with the id '{thing_id}'"
            hint = format_suggestion(thing_id, assessment.facts.ids)
            yield Problem(self._locate_key("expect", thing_id), message, hint)
            return
        expected = self.spec.expect[thing_id]
        row = assessment.get_row(thing_id)

        actual_harm = int(assessment.decisions.min_forbidden_harm[row])
        if "forbid" in expected.model_fields_set and get_min_forbidden_harm(expected.forbid) != actual_harm:
            message = f"should have 'forbid: {expected.forbid}', but has 'forbid: {FORBID_VALUES_BY_HARM[actual_harm]}'"
            yield self._build_failure(thing_id, "forbid", message)

        mark_truths = assessment.decisions.evaluator.mark_truths
        for mark in expected.mark:
            if mark not in mark_truths or mark_truths[mark][row] != TRUE:
                yield self._build_failure(thing_id, "mark", f"should have the mark {mark}, but lacks it")

        yield from self._check_slot_values(thing_id, assessment)

    def _check_slot_values(self, thing_id: str, assessment: Assessment) -> Iterator[Problem]:
        expected = self.spec.expect[thing_id]
        explanation = assessment.explain(thing_id)
        # The order is reversed so that the first reason for each subject takes precedence.
        reasons_by_subject = {reason.subject: reason.text for reason in reversed(explanation.reasons)}
        for slot in SLOT_DEFAULTS:
            if slot not in expected.model_fields_set:
                continue
            expected_value = format_slot_value(slot, getattr(expected, slot))
            actual_value = format_slot_value(slot, getattr(explanation.decision, slot))
            if expected_value != actual_value:
                hint = (
                    reasons_by_subject.get(f"not {expected_value}")
                    or reasons_by_subject.get(actual_value)
                    or reasons_by_subject.get("conflict", "")
                )
                yield self._build_failure(thing_id, slot, f"should get {expected_value}, but gets {actual_value}", hint)

    def _build_failure(self, thing_id: str, key: str, message: str, hint: str = "") -> Problem:
        """Return a problem located at the value of `expect[thing_id][key]`."""
        location = self._locate_value("expect", thing_id, key)
        return Problem(location, f"test '{self.spec.name}': {thing_id} {message}", hint)

    def _locate_key(self, *relative_path: str | int) -> SourceLocation:
        return self.rule_set.file.get_key_location(("tests", self.index, *relative_path))

    def _locate_value(self, *relative_path: str | int) -> SourceLocation:
        return self.rule_set.file.get_value_location(("tests", self.index, *relative_path))
