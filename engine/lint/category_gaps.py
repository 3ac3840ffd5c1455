"""Finds ranges of a numeric input that get no category, although the values on both sides get one."""

from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ebbtide.engine.errors import Problem
from ebbtide.engine.lint.analyzer import PolicyAnalyzer
from ebbtide.engine.lint.constraints import Counterexample
from ebbtide.engine.lint.counterexamples import counterexample_to_record, format_input_value
from ebbtide.engine.lint.domains import ConditionInput
from ebbtide.engine.lint.findings import LintFinding
from ebbtide.engine.lint.solver import NO_CATEGORY
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.space.schema import VALUES_BY_SLOT

_CONFLICTING_CATEGORIES = len(VALUES_BY_SLOT["category"])  # a code that no real category has
_DEFAULT_PRESERVATION_VALUE = 0.5


class _Sweep(NamedTuple):
    """Copies of a rule's example in which one input takes each of its candidate values, in ascending order."""

    rule: Rule
    condition_input: ConditionInput
    examples: list[Counterexample]


class _Segment(NamedTuple):
    """Consecutive examples of a sweep that get the same category."""

    category: int
    examples: list[Counterexample]


def find_category_gaps(analyzer: PolicyAnalyzer) -> list[LintFinding]:
    """Vary each numeric input of each category rule's example, and report the ranges that get no category."""
    sweeps = list(_generate_sweeps(analyzer))
    runner = analyzer.run_examples([example for sweep in sweeps for example in sweep.examples])
    decisions = runner.decisions
    categories = np.where(
        decisions.conflict_masks["category"], _CONFLICTING_CATEGORIES, decisions.slot_values["category"]
    )
    remaining_categories = iter(categories[runner.subject_rows].tolist())

    findings_by_message = {}  # The rules on both sides of a gap produce the same message.
    for sweep in sweeps:
        sweep_categories = list(islice(remaining_categories, len(sweep.examples)))
        for finding in _find_gaps_in_sweep(sweep, sweep_categories):
            findings_by_message[finding.problem.message] = finding
    return list(findings_by_message.values())


def _generate_sweeps(analyzer: PolicyAnalyzer) -> Iterator[_Sweep]:
    if "category" not in analyzer.checked_slots:
        return
    default_values = {
        condition_input: _DEFAULT_PRESERVATION_VALUE
        for condition_input in analyzer.solver.inputs_by_node.values()
        if condition_input.name == "preservation_value"
    }
    for rule, example in analyzer.examples_by_rule.items():
        if "category" not in rule.proposed_values:
            continue
        base_values = default_values | example.subject
        for condition_input, example_value in example.subject.items():
            if condition_input.is_numeric and example_value is not None:
                variants = [
                    example.replace_subject_values(base_values | {condition_input: value})
                    for value in condition_input.candidate_values
                    if value is not None
                ]
                yield _Sweep(rule, condition_input, variants)


def _find_gaps_in_sweep(sweep: _Sweep, categories: list[int]) -> Iterator[LintFinding]:
    """Yield each uncategorized segment between two different categories, of which the sweep's rule proposes one."""
    segments = [
        _Segment(category, [example for _, example in group])
        for category, group in groupby(zip(categories, sweep.examples, strict=True), key=itemgetter(0))
    ]
    for lower, middle, upper in zip(segments, segments[1:], segments[2:], strict=False):
        adjacent_categories = (lower.category, upper.category)
        is_gap = (
            middle.category == NO_CATEGORY
            and lower.category != upper.category
            and _CONFLICTING_CATEGORIES not in adjacent_categories
        )
        if is_gap and sweep.rule.proposed_values["category"] in adjacent_categories:
            yield _build_gap_finding(sweep, lower, middle, upper)


def _build_gap_finding(sweep: _Sweep, lower: _Segment, gap: _Segment, upper: _Segment) -> LintFinding:
    condition_input = sweep.condition_input

    def choose_bound(inner_example: Counterexample, outer_example: Counterexample) -> float:
        """Return the threshold at one end of the gap, which lies either just inside or just outside it."""
        inner_value: float = inner_example.subject[condition_input]
        outer_value: float = outer_example.subject[condition_input]
        return inner_value if inner_value in condition_input.thresholds else outer_value

    lower_bound = choose_bound(gap.examples[0], lower.examples[-1])
    upper_bound = choose_bound(gap.examples[-1], upper.examples[0])
    lower_text = format_input_value(condition_input, lower_bound)
    upper_text = format_input_value(condition_input, upper_bound)
    if lower_bound == upper_bound:
        range_text = f"is exactly {lower_text}"
    else:
        range_text = f"lies between {lower_text} and {upper_text}"

    category_names = VALUES_BY_SLOT["category"]
    message = (
        f"a gap between {category_names[lower.category]} and {category_names[upper.category]}: "
        f"no rule assigns a category where {condition_input.name} {range_text}"
    )
    hint = "use the same threshold in both rules, with '<' on one side and '>=' on the other"
    middle_example = gap.examples[len(gap.examples) // 2]
    return LintFinding("gap", Problem(sweep.rule.location, message, hint), counterexample_to_record(middle_example))
