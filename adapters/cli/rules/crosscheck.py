"""Runs `rules crosscheck`."""

from typing import TYPE_CHECKING, NamedTuple

from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS
from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.rules.lint_scope import ScopeOptions, load_lint_scopes
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.rules.diff import (
    evaluate_without_restrictions,
)

if TYPE_CHECKING:
    from ebbtide.adapters.crosscheck.comparison import DecisionMismatch
    from ebbtide.engine.policy.decisions import DecisionTable


class _SampleComparison(NamedTuple):
    document_count: int
    mismatches: list[DecisionMismatch]


def crosscheck_decisions(invocation: Invocation, options: ScopeOptions, space_sample_size: int) -> int:
    """Compare the decisions with those of durable-rules, on a sample of the space and on generated examples."""
    from ebbtide.adapters.crosscheck.client import start_rete_worker
    from ebbtide.adapters.crosscheck.comparison import find_mismatches, find_untranslatable_rules, sample_document_rows
    from ebbtide.engine.lint.counterexamples import evaluate_generated_examples

    terminal = invocation.terminal
    app_context, space_name = invocation.open_space()
    scope, *other_scopes = load_lint_scopes(invocation, options)
    if other_scopes:
        raise BadInput(f"a crosscheck takes one scenario, not {1 + len(other_scopes)}")
    policy = scope.compile_result.require_valid()
    with start_rete_worker() as worker:

        def compare_sample(decisions: DecisionTable, sample_size: int) -> _SampleComparison:
            rows = sample_document_rows(decisions, sample_size)
            terminal.print_progress(f"Deciding {format_count(len(rows), 'document')} with durable-rules")
            return _SampleComparison(len(rows), list(find_mismatches(worker, decisions, rows)))

        space_decisions = evaluate_without_restrictions(app_context, space_name, scope)
        example_decisions = evaluate_generated_examples(policy)
        space_sample = compare_sample(space_decisions, space_sample_size)
        example_sample = compare_sample(example_decisions, example_decisions.evaluator.facts.row_count)
    mismatches = space_sample.mismatches + example_sample.mismatches
    meta_rules = dict.fromkeys(meta_rule for stratum in policy.strata for meta_rule in stratum.meta_rules)
    reason_by_skipped_rule = find_untranslatable_rules([*policy.rules, *meta_rules])

    skipped_records = [{"untranslatable": rule.name, "why": reason} for rule, reason in reason_by_skipped_rule.items()]
    totals_record = {
        "documents": space_sample.document_count,
        "examples": example_sample.document_count,
        "rules": len(policy.rules),
        "differences": len(mismatches),
    }
    lines = [
        *map(_format_mismatch, mismatches),
        *(f"Not checked: {rule.citation}, because {reason}." for rule, reason in reason_by_skipped_rule.items()),
        _format_crosscheck_totals(len(mismatches), space_sample.document_count, example_sample.document_count),
    ]
    terminal.print_result([*mismatches, *skipped_records, totals_record], lines)
    return FAILURE if mismatches else SUCCESS


def _format_mismatch(mismatch: DecisionMismatch) -> str:
    path = abbreviate_path(mismatch.id)
    return f"{path}: {mismatch.slot} is {mismatch.ours} here, but {mismatch.theirs or None} by durable-rules"


def _format_crosscheck_totals(mismatch_count: int, document_count: int, example_count: int) -> str:
    mismatch_text = format_count(mismatch_count, "difference") if mismatch_count else "No difference"
    document_text = format_count(document_count, "document")
    return f"{mismatch_text} in {document_text} of the space and {format_count(example_count, 'example')}."
