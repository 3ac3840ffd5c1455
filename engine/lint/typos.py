"""Finds misspelt string constants and patterns that cannot match.

A rule with such a constant is valid but matches nothing, which can go unnoticed for months.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from ebbtide.engine.errors import Problem, SourceLocation
from ebbtide.engine.lint.findings import LintFinding
from ebbtide.engine.lint.scope import LintScope
from ebbtide.engine.lint.text_samples import list_strings
from ebbtide.engine.policy import ast
from ebbtide.engine.policy.overrides import LoadedRuleSet
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.space.name_classifier import NameTable
from ebbtide.engine.space.schema import USAGE_ACTIONS

_EVENT_FIELD = "event"  # a pseudo-field for the action argument of since() and events()
_COMMON_VALUES_BY_FIELD = {
    _EVENT_FIELD: (*USAGE_ACTIONS, "delete", "closed", "published", "ended", "reopened"),
    "status": ("active", "open", "closed", "done", "draft", "final", "published", "cancelled", "archived"),
    "role": ("manager", "colleague", "customer"),
}
_SPELL_CHECKED_FIELDS = ("type", "name_says", *_COMMON_VALUES_BY_FIELD)
_MIN_TYPO_SIMILARITY = 0.8


class _Typo(NamedTuple):
    constant: str
    message: str
    hint: str


def find_typos(scope: LintScope, name_table: NameTable) -> Iterator[LintFinding]:
    """Yield a finding for each suspect string constant in the selected rules."""
    vocabulary = _build_vocabulary(scope, name_table)
    rule_sets_by_file = {rule_set.file.name: rule_set for rule_set in scope.selected_rule_sets}
    for rule in scope.selected_rules:
        rule_set = rule_sets_by_file[rule.location.file]
        for typo in (*_find_unmatchable_patterns(rule), *_find_misspelt_values(rule, rule_set, vocabulary)):
            location = _locate_constant(rule_set, rule, typo.constant)
            yield LintFinding("misspelt", Problem(location, typo.message, typo.hint))


def _build_vocabulary(scope: LintScope, name_table: NameTable) -> dict[str, set[str]]:
    """Return the recognized values of each field: common ones, and those in the settings or in shipped rules."""
    vocabulary: defaultdict[str, set[str]] = defaultdict(set)
    for field, values in (*dict(name_table).items(), *_COMMON_VALUES_BY_FIELD.items()):
        vocabulary[field].update(values)
    vocabulary["role"].update(scope.scenario.preservation.worth.get("role", {}))
    for rule in scope.compile_result.policy.rules:
        if rule.is_shipped:
            for field, value in _iter_compared_values(rule):
                vocabulary[field].add(value)
    return vocabulary


def _find_misspelt_values(rule: Rule, rule_set: LoadedRuleSet, vocabulary: dict[str, set[str]]) -> Iterator[_Typo]:
    """Yield the values that resemble a recognized one. A value that the rule set's tests use is intentional."""
    for field, value in dict.fromkeys(_iter_compared_values(rule)):
        correction = _suggest_correction(value, vocabulary.get(field, ()))
        if correction and value not in _list_tested_values(rule_set, field):
            hint = f"did you mean '{correction}'? If not, use it in one of the rule set's tests"
            yield _Typo(value, f"unknown {field} '{value}'", hint)


def _suggest_correction(value: str, recognized_values: Iterable[str]) -> str | None:
    """Return a similar recognized value with the same initial, or None if there is none or `value` is recognized."""
    candidates = [candidate for candidate in recognized_values if candidate[:1] == value[:1].lower()]
    if value in candidates:
        return None
    matches = get_close_matches(value.lower(), candidates, n=1, cutoff=_MIN_TYPO_SIMILARITY)
    return matches[0] if matches else None


def _find_unmatchable_patterns(rule: Rule) -> Iterator[_Typo]:
    """Yield the constants that `rule` compares with `name` or `path` and that no file would match."""
    for node in rule.condition.walk():
        match node:
            case ast.TextMatch(
                "==" | "in" | "like" as operator, ast.FieldReference("name" | "path" as field), ast.Constant(value)
            ):
                for pattern in list_strings(value):
                    if typo := _check_pattern(field, operator, pattern):
                        yield typo


def _check_pattern(field: str, operator: str, pattern: str) -> _Typo | None:
    if operator != "like":
        if "*" in pattern:
            return _Typo(pattern, f"'{operator}' treats * as a literal character, not as a wildcard", "write 'like'")
        return None
    if field == "name" and "/" in pattern:
        return _Typo(pattern, "'name' never contains a slash", "compare 'path' instead")
    is_relative = pattern[:1].isalnum() and ":" not in pattern
    if field == "path" and is_relative:
        return _Typo(pattern, "'path' is absolute, but this pattern is relative", f'write "*/{pattern}"')
    return None


def _iter_compared_values(rule: Rule) -> Iterator[tuple[str, str]]:
    """Yield (field, value) for each constant that `rule` compares with a spell-checked field."""
    for node in rule.condition.walk():
        match node:
            case ast.TextMatch("==" | "in", ast.FieldReference(field), ast.Constant(constant_value)) | ast.TextMatch(
                "==", ast.Constant(constant_value), ast.FieldReference(field)
            ):
                if field in _SPELL_CHECKED_FIELDS:
                    for value in list_strings(constant_value):
                        yield field, value
            case ast.TimeSinceEvent(action) | ast.RecentEventCount(action):
                yield _EVENT_FIELD, action


def _list_tested_values(rule_set: LoadedRuleSet, field: str) -> list[object]:
    if field == _EVENT_FIELD:
        return [event.get("action") for test in rule_set.spec.tests for event in test.events]
    return [record.get(field) for test in rule_set.spec.tests for record in test.given]


def _locate_constant(rule_set: LoadedRuleSet, rule: Rule, constant: str) -> SourceLocation:
    """Return the location of the quoted `constant` in the rule's condition, or else the location of the rule."""
    rule_specs = rule_set.get_valid_entries("rules")
    rule_index = next(index for index, spec in rule_specs.items() if spec.name == rule.name)
    for literal in (f'"{constant}"', f"'{constant}'"):
        start = rule_specs[rule_index].when.find(literal)
        if start >= 0:
            return rule_set.file.get_value_location(("rules", rule_index, "when"), (start, start + len(literal)))
    return rule.location
