"""Formats lint findings, rule test results and rejected deployments."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.engine.formatting import format_count
from ebbtide.engine.lint.test_runner import RuleTestReport


def format_diagnostics(diagnostics: Iterable[object]) -> Iterator[str]:
    """Yield the lines of each of `diagnostics`, followed by an empty line."""
    for diagnostic in diagnostics:
        yield from str(diagnostic).split("\n")
        yield ""


def format_test_report(report: RuleTestReport) -> Iterator[str]:
    """Yield the failures, the untested rules and the totals of `report`."""
    yield from format_diagnostics(report.failures)
    for rule in report.untested_rules:
        yield f"No test fires {rule.citation}."
    failed_count = sum(1 for result in report.results if result.failures)
    passed_text = f"{format_count(len(report.results) - failed_count, 'test')} passed"
    yield f"{passed_text}, {failed_count:,} failed." if failed_count else f"{passed_text}."


@contextmanager
def print_rejection_reasons(terminal: Terminal) -> Iterator[None]:
    """Print the reasons of a `DeploymentRejectedError` that the block raises, and re-raise it."""
    # Imported late, so that the commands that only check rule sets do not load the deployment service.
    from ebbtide.engine.service.rules.deployment import DeploymentRejectedError

    try:
        yield
    except DeploymentRejectedError as rejection:
        terminal.print_message(*format_diagnostics(rejection.reasons))
        raise
