"""Runs `rules check` and `rules test`."""

from collections.abc import Sequence
from typing import Any

from ebbtide.adapters.cli.exit_statuses import BAD_INPUT, FAILURE, SUCCESS
from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.output.rule_format import format_diagnostics, format_test_report
from ebbtide.adapters.cli.rules import junit
from ebbtide.adapters.cli.rules.lint_scope import ScopeOptions, load_lint_scopes
from ebbtide.engine.errors import FaultyFile, Problem, SourceLocation
from ebbtide.engine.formatting import format_count
from ebbtide.engine.lint.findings import ERROR_KIND, LintFinding
from ebbtide.engine.lint.scope import LintScope
from ebbtide.engine.lint.test_runner import RuleTestReport, RuleTestResult, run_rule_tests
from ebbtide.engine.settings import load_name_table


def check_rule_sets(invocation: Invocation, options: ScopeOptions, junit_path: str | None) -> int:
    """Print the lint findings. Return 2 if one is an error, 1 if there are only others, and 0 if there are none."""
    from ebbtide.engine.lint.checks import lint_rule_sets

    junit.validate_report_path(junit_path)
    try:
        scopes = load_lint_scopes(invocation, options)
        name_table_path = invocation.create_app_context().state_directory.find_override_file("names")
        name_table = load_name_table(name_table_path)
        # Scenarios share rule sets, whose findings are reported once.
        findings_by_text = {str(finding): finding for scope in scopes for finding in lint_rule_sets(scope, name_table)}
        findings = list(findings_by_text.values())
        checked_files = sorted({rule_set.file.name for scope in scopes for rule_set in scope.selected_rule_sets})
        scope_text = format_count(len({rule.location for scope in scopes for rule in scope.selected_rules}), "rule")
    except FaultyFile as error:
        findings = [LintFinding(ERROR_KIND, problem) for problem in error.problems]
        checked_files = []
        scope_text = "files that cannot be loaded, so no rule was checked"
    records = [
        {"kind": finding.kind, **_serialize_problem(finding.problem), "example": finding.example}
        for finding in findings
    ]
    invocation.terminal.print_result(records, format_diagnostics(findings))
    count_text = format_count(len(findings), "finding") if findings else "No findings"
    invocation.terminal.print_note(f"{count_text} in {scope_text}.")
    if junit_path:
        junit.write_report(junit_path, "ebbtide rules check", _build_finding_cases(findings, checked_files))
    if any(finding.kind == ERROR_KIND for finding in findings):
        return BAD_INPUT
    return FAILURE if findings else SUCCESS


def _build_finding_cases(findings: Sequence[LintFinding], checked_files: Sequence[str]) -> list[junit.TestCase]:
    """Return a failed case for each of `findings`, and a passed one for each of `checked_files` that has none."""
    cases = []
    for finding in findings:
        location = finding.problem.location
        name = f"{finding.kind} at {location.line}:{location.column}"
        cases.append(junit.TestCase(location.file, name, [finding.problem], is_error=finding.kind == ERROR_KIND))
    failed_files = {case.file for case in cases}
    return cases + [junit.TestCase(file, "no findings") for file in checked_files if file not in failed_files]


def run_rule_set_tests(invocation: Invocation, options: ScopeOptions, junit_path: str | None) -> int:
    """Print the results of the tests, and return the exit status. An invalid file is reported to JUnit too."""
    junit.validate_report_path(junit_path)
    try:
        report = _run_tests_in_scopes(load_lint_scopes(invocation, options))
    except FaultyFile as error:
        if junit_path:
            findings = [LintFinding(ERROR_KIND, problem) for problem in error.problems]
            junit.write_report(junit_path, "ebbtide rules test", _build_finding_cases(findings, checked_files=()))
        raise
    test_records = [
        {
            "test": result.name,
            "file": result.location.file,
            "passed": not result.failures,
            "failures": [_serialize_problem(failure) for failure in result.failures],
        }
        for result in report.results
    ]
    untested_records = [
        {"untested": rule.name, "file": rule.location.file, "line": rule.location.line}
        for rule in report.untested_rules
    ]
    invocation.terminal.print_result([*test_records, *untested_records], format_test_report(report))
    if junit_path:
        cases = [junit.TestCase(result.location.file, result.name, result.failures) for result in report.results]
        junit.write_report(junit_path, "ebbtide rules test", cases)
    return FAILURE if report.failures else SUCCESS


def _run_tests_in_scopes(scopes: Sequence[LintScope]) -> RuleTestReport:
    """Return the combined report of `scopes`. A shared test is listed once, as failed if it fails in any."""
    reports = [run_rule_tests(scope) for scope in scopes]
    results_by_location: dict[SourceLocation, RuleTestResult] = {}
    for report in reports:
        for result in report.results:
            if result.failures or result.location not in results_by_location:
                results_by_location[result.location] = result
    untested_rules = {rule.location: rule for report in reports for rule in report.untested_rules}
    return RuleTestReport(list(results_by_location.values()), list(untested_rules.values()))


def _serialize_problem(problem: Problem) -> dict[str, Any]:
    location = problem.location
    return {
        "file": location.file,
        "line": location.line,
        "column": location.column,
        "message": problem.message,
        "hint": problem.hint,
    }
