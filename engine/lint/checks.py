"""Runs all static checks on rule sets. The checks need no user data.

The semantic checks use no heuristics: each finding rests on an example that the real engine has evaluated, or on a
proof by the solver.
"""

from collections.abc import Iterator

from ebbtide.engine.errors import Problem
from ebbtide.engine.lint.analyzer import PolicyAnalyzer, get_proposed_value_name
from ebbtide.engine.lint.category_gaps import find_category_gaps
from ebbtide.engine.lint.conflicts import find_conflicts
from ebbtide.engine.lint.constraints import MUST_BE_TRUE, MUST_NOT_BE_TRUE, Constraint
from ebbtide.engine.lint.counterexamples import counterexample_to_record
from ebbtide.engine.lint.dead_rules import NeverWinsCheck, find_never_firing_rules
from ebbtide.engine.lint.findings import ERROR_KIND, LintFinding
from ebbtide.engine.lint.scope import LintScope
from ebbtide.engine.lint.solver import build_kind_condition
from ebbtide.engine.lint.typos import find_typos
from ebbtide.engine.space.name_classifier import NameTable
from ebbtide.engine.space.schema import DOCUMENT_KINDS, VALUES_BY_SLOT

_KEEP_HARM = VALUES_BY_SLOT["action"].index("keep")


def lint_rule_sets(scope: LintScope, name_table: NameTable) -> list[LintFinding]:
    """Return the compile errors and lint findings of `scope`, sorted by file and line.

    `name_table` supplies the valid values of the fields that are derived from file names.
    """
    analyzer = PolicyAnalyzer(scope)
    never_wins_check = NeverWinsCheck(analyzer)
    findings = [LintFinding(ERROR_KIND, problem) for problem in scope.compile_result.problems]
    findings += find_typos(scope, name_table)
    findings += find_never_firing_rules(analyzer)
    findings += never_wins_check.find_violations()
    findings += _find_unconditional_actions(analyzer)
    findings += find_category_gaps(analyzer)
    findings += find_conflicts(analyzer, ignored_rules=never_wins_check.never_winning_rules)
    findings += _find_legal_keep_rules(analyzer)
    return sorted(findings, key=lambda finding: (finding.problem.location.file, finding.problem.location.line))


def _find_unconditional_actions(analyzer: PolicyAnalyzer) -> Iterator[LintFinding]:
    """Yield a finding for each rule that would condense, archive or trash every realistic document."""
    for rule, example in analyzer.examples_by_rule.items():
        if rule.proposed_values.get("action", _KEEP_HARM) == _KEEP_HARM:
            continue
        non_match_constraints = [
            Constraint(build_kind_condition(rule.subject_kinds), MUST_BE_TRUE),
            Constraint(rule.condition, MUST_NOT_BE_TRUE),
        ]
        if analyzer.is_unsatisfiable(non_match_constraints, realistic_only=True):
            action = get_proposed_value_name(rule, "action")
            subject_noun = "document" if rule.subject_kinds == DOCUMENT_KINDS else rule.subject_kinds[0]
            message = f"'{rule.name}' would {action} everything: it matches every {subject_noun}"
            problem = Problem(rule.location, message, "narrow its condition")
            yield LintFinding("matches-everything", problem, counterexample_to_record(example))


def _find_legal_keep_rules(analyzer: PolicyAnalyzer) -> Iterator[LintFinding]:
    """Yield a finding for each legal rule that uses `keep` without `forbid`.

    A forbid also applies when the condition is unknown, whereas `keep` does not.
    """
    for rule in analyzer.scope.selected_rules:
        if rule.layer == "legal" and rule.proposed_values.get("action") == _KEEP_HARM and not rule.min_forbidden_harm:
            message = f"'{rule.name}' only proposes keep, which does not apply when its condition reads a missing value"
            hint = "write {forbid: trash}, or {forbid: move} to forbid every move"
            example = analyzer.examples_by_rule.get(rule)
            example_record = counterexample_to_record(example) if example else None
            yield LintFinding("legal-keep", Problem(rule.location, message, hint), example_record)
