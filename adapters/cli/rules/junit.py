"""Writes the results of `rules check` and `rules test` as JUnit XML, which CI services display."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from ebbtide.adapters.cli.output import overwrite_guard
from ebbtide.adapters.display_text import escape_unprintable
from ebbtide.engine.errors import Problem

_REPORT_SIGNATURE = b"<testsuite"


class TestCase(NamedTuple):
    """One result. It has passed if `problems` is empty."""

    file: str
    name: str
    problems: Sequence[Problem] = ()
    is_error: bool = False  # the file is invalid, as opposed to a failed expectation or a finding


def validate_report_path(path: str | None) -> None:
    """Raise `BadInput` if `path` exists and is not a JUnit report."""
    overwrite_guard.validate_output_path(path, "a JUnit report", _REPORT_SIGNATURE)


def write_report(path: str, name: str, cases: Sequence[TestCase]) -> None:
    """Write `cases` to `path` as the report `name`, with one test suite for each file."""
    cases_by_file: dict[str, list[TestCase]] = {}
    for case in cases:
        cases_by_file.setdefault(case.file, []).append(case)
    root = ElementTree.Element("testsuites", _count_results(cases), name=name)
    for file, file_cases in cases_by_file.items():
        suite = ElementTree.SubElement(root, "testsuite", _count_results(file_cases), name=escape_unprintable(file))
        suite.extend([_build_case_element(case) for case in file_cases])
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _count_results(cases: Sequence[TestCase]) -> dict[str, str]:
    error_count = sum(1 for case in cases if case.is_error)
    failure_count = sum(1 for case in cases if case.problems and not case.is_error)
    return {"tests": str(len(cases)), "failures": str(failure_count), "errors": str(error_count)}


def _build_case_element(case: TestCase) -> ElementTree.Element:
    """Return the element of `case`. Its text is escaped, because XML cannot contain control characters."""
    file = escape_unprintable(case.file)
    element = ElementTree.Element("testcase", classname=file, file=file, name=escape_unprintable(case.name))
    if case.problems:
        first_problem = case.problems[0]
        element.set("line", str(first_problem.location.line))
        tag = "error" if case.is_error else "failure"
        result = ElementTree.SubElement(element, tag, message=escape_unprintable(first_problem.message))
        diagnostic_lines = "\n\n".join(map(str, case.problems)).split("\n")
        result.text = "\n".join(map(escape_unprintable, diagnostic_lines))
    return element
