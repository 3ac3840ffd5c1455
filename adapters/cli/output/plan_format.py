"""Formats plans for the terminal."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ebbtide.adapters.cli.output.disk_format import format_freed_space
from ebbtide.adapters.cli.output.forecast_format import format_recall_forecast
from ebbtide.adapters.cli.output.step_format import group_steps_by_verb
from ebbtide.adapters.cli.output.styles import Style, style_keyword, style_text
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.actions.plan import DocumentTotals, Plan
from ebbtide.engine.actions.recalls import count_over_budget, forecast_recalls
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action
from ebbtide.engine.errors import format_unknown_name
from ebbtide.engine.formatting import format_count, format_duration, format_size
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.schema import VALUES_BY_SLOT

_MAX_DISPLAYED_DIRECTORIES = 5
_MAX_DISPLAYED_RULES = 4
_MAX_DISPLAYED_TYPES = 4
_MAX_DISPLAYED_PINS = 3
_LOWEST_MOVE_HARM = 1  # Forbidding this level of harm forbids every move.
_LISTING_HEADER = ("category", "action", "buoyancy", "value", "idle", "size", "id")
_DESCRIPTION_BY_VERB = {
    "preserve": "verified copies, written to a vault",
    "pin": "shortcuts to files in current use",
    "unpin": "shortcuts that are no longer needed",
    "hide": "hidden in the file manager",
    "unhide": "shown in the file manager again",
    "tag": "tagged with their category",
    "untag": "outdated category tags",
}

_logger = logging.getLogger("ebbtide")


@dataclass(frozen=True)
class ListingOptions:
    """The values of `options.add_listing_options`."""

    list_all: bool = False
    category: str | None = None
    visibility: str | None = None
    action: str | None = None
    rule: str | None = None
    type_: str | None = None
    limit: int | None = None

    @property
    def is_list_requested(self) -> bool:
        """Whether the documents are listed instead of summarised."""
        return self != ListingOptions()


class _SummaryRow(NamedTuple):
    label: str
    document_count: str
    size: str
    description: str


def print_plan(plan: Plan, listing: ListingOptions, terminal: Terminal, heading: str, footer: str) -> None:
    """Print the summary of `plan` between `heading` and `footer`, or its documents for `--json` or a `listing`."""
    matching_rows = plan.filter_rows(
        listing.rule, listing.type_, category=listing.category, visibility=listing.visibility, action=listing.action
    )
    printed_rows = matching_rows
    if listing.is_list_requested:
        printed_rows = plan.sort_by_size_descending(matching_rows)[: listing.limit]
    if terminal.as_json:
        for batch in plan.assessment.iter_decision_batches(printed_rows):
            terminal.print_json_records(batch)
        print_plan_messages(plan, terminal, listing.type_)
    elif listing.is_list_requested:
        terminal.print_lines(_format_listing(plan, printed_rows))
        print_plan_messages(plan, terminal, listing.type_)
        totals_text = _format_totals(plan.compute_totals(matching_rows))
        if len(printed_rows) < len(matching_rows):
            totals_text += f"; the list shows {len(printed_rows):,}"
        terminal.print_note(f"{totals_text}.")
    else:
        terminal.print_lines(_format_summary(plan, heading))
        print_plan_messages(plan, terminal, separator_lines=[""])
        terminal.print_hint("", footer)


def print_plan_messages(
    plan: Plan, terminal: Terminal, type_filter: str | None = None, separator_lines: Sequence[str] = ()
) -> None:
    """Print the warnings and notes of `plan` after `separator_lines`. With `--verbose`, log its forbidden moves."""
    warnings = [style_text(warning, Style.WARNING) for warning in _format_warnings(plan, type_filter)]
    notes = [] if terminal.is_quiet else plan.notices
    if warnings or notes:
        terminal.print_message(*separator_lines, *warnings, *notes)
    if terminal.is_verbose:
        for row in _find_forbidden_move_rows(plan).tolist():
            _logger.debug("Not moved: %s", _format_forbidden_move(plan, row))


def _format_warnings(plan: Plan, type_filter: str | None) -> Iterator[str]:
    for failure in plan.failures:
        yield f"Nothing moves while {failure}."
    yield from _format_unresolved_conflicts(plan)
    yield from plan.warnings
    if type_filter:
        document_types = plan.assessment.facts.get_text_column("type").dictionary.values
        if type_filter not in document_types:
            yield f"--type: {format_unknown_name('type', type_filter, filter(None, document_types))}"


def _format_unresolved_conflicts(plan: Plan) -> Iterator[str]:
    assessment = plan.assessment
    rows = plan.rows[assessment.decisions.unresolved_mask[plan.rows]]
    if not len(rows):
        return
    example_id = assessment.facts.ids[rows[0]]
    conflict = next(reason.text for reason in assessment.explain(example_id).reasons if reason.subject == "conflict")
    count_text = format_count(len(rows), "document")
    yield f"An unresolved conflict remains for {count_text}. For {abbreviate_path(example_id)}, {conflict}."


def format_score(score: float) -> str:
    """Format `score` with two decimals, never rounded up to the next tenth, so that 0.799 does not look like gold."""
    lower_tenth = int(score * 10 + 1e-9) / 10
    return f"{min(score, lower_tenth + 0.09):.2f}"


def _format_total_size(totals: DocumentTotals) -> str:
    return format_size(totals.size_bytes) if totals.size_bytes else ""


def _format_totals(totals: DocumentTotals) -> str:
    count_text = format_count(totals.document_count, "document")
    return f"{count_text}, {format_size(totals.size_bytes)}" if totals.size_bytes else count_text


def _build_summary_row(label: str, totals: DocumentTotals, description: str) -> _SummaryRow:
    return _SummaryRow(style_keyword(label), f"{totals.document_count:,}", _format_total_size(totals), description)


def _format_summary(plan: Plan, heading: str) -> Iterator[str]:
    yield style_text(f"{heading}: {_format_totals(plan.compute_totals(plan.rows))}", Style.HEADING)
    if not len(plan.rows):
        return
    category_codes = plan.assessment.decisions.slot_values["category"][plan.rows]
    uncategorised_rows = plan.rows[category_codes < 0]
    sections = {
        "By category": list(_summarise_categories(plan, uncategorised_rows)),
        "In current use": list(_summarise_pinned_documents(plan)),
        "Proposed": [*_summarise_moves(plan), *_summarise_other_actions(plan)],
        "Largest moves, by directory": _summarise_directories(plan),
    }
    # The sections are formatted as one table, so that their columns line up.
    table = [summary_row for section in sections.values() for summary_row in section]
    lines = iter(format_table(table, "<>><"))
    for title, section in sections.items():
        if section:
            yield ""
            yield style_text(title, Style.HEADING)
            yield from islice(lines, len(section))
    has_moves = len(plan.get_move_rows(*MOVE_ACTIONS)) > 0
    closing_lines = list(_format_move_effects(plan) if has_moves else _format_absence_of_moves(plan))
    if over_budget_count := count_over_budget(plan.assessment, plan.rows):
        closing_lines.append(
            f"The recall budget keeps {format_count(over_budget_count, 'unused document')} in place. "
            "'ebbtide init --recall-budget' changes it."
        )
    if closing_lines:
        yield ""
        yield from closing_lines


def _summarise_categories(plan: Plan, uncategorised_rows: RowIndices) -> Iterator[_SummaryRow]:
    rows_by_category = {
        category: plan.get_rows_with_label("category", category) for category in VALUES_BY_SLOT["category"]
    }
    if len(uncategorised_rows):
        rows_by_category["no category"] = uncategorised_rows
    for category, rows in rows_by_category.items():
        type_counts = plan.count_document_types(rows)[:_MAX_DISPLAYED_TYPES]
        description = ", ".join(f"{count:,} {document_type}" for document_type, count in type_counts)
        yield _build_summary_row(category, plan.compute_totals(rows), description)


def _summarise_moves(plan: Plan) -> Iterator[_SummaryRow]:
    """Yield a row for each of the main rules of each move action, and one row for its remaining rules."""
    for action in MOVE_ACTIONS:
        totals_by_rule = plan.compute_totals_by_rule(action)
        for rule, totals in totals_by_rule[:_MAX_DISPLAYED_RULES]:
            yield _build_summary_row(action, totals, f"{rule.name}: {rule.rationale}".removesuffix(": "))
        if remaining_totals := [totals for _, totals in totals_by_rule[_MAX_DISPLAYED_RULES:]]:
            combined_totals = DocumentTotals(
                document_count=sum(totals.document_count for totals in remaining_totals),
                size_bytes=sum(totals.size_bytes for totals in remaining_totals),
            )
            yield _build_summary_row(action, combined_totals, format_count(len(remaining_totals), "other rule"))


def _summarise_other_actions(plan: Plan) -> Iterator[_SummaryRow]:
    """Yield a row for each kind of step that moves no file. A plan that cannot be applied has no steps to count."""
    if plan.build_steps:
        for verb, steps in group_steps_by_verb(plan.build_steps(include_moves=False)).items():
            size_bytes = sum(step.size for step in steps) if verb == Action.PRESERVE else 0
            yield _build_summary_row(verb, DocumentTotals(len(steps), size_bytes), _DESCRIPTION_BY_VERB[verb])
    elif len(plan.preserve_rows):
        yield _build_summary_row("preserve", plan.compute_totals(plan.preserve_rows), "need verified copies")


def _summarise_pinned_documents(plan: Plan) -> Iterator[_SummaryRow]:
    if len(pinned_rows := plan.get_rows_with_label("visibility", "pin")):
        names = plan.assessment.facts.get_text_column("name").decode(pinned_rows[:_MAX_DISPLAYED_PINS])
        yield _build_summary_row("pin", plan.compute_totals(pinned_rows), ", ".join(filter(None, names)))


def _summarise_directories(plan: Plan) -> list[_SummaryRow]:
    """Return rows for the directories with the largest moves, or none if no move has a directory."""
    summary_rows = [
        _build_summary_row(action, totals, (abbreviate_path(directory) or ".") + (", as a whole" if is_whole else ""))
        for action, directory, totals, is_whole in plan.compute_totals_by_directory()
    ]
    if all(summary_row.description == "." for summary_row in summary_rows):
        return []
    return summary_rows[:_MAX_DISPLAYED_DIRECTORIES]


def _format_move_effects(plan: Plan) -> Iterator[str]:
    yield from map(format_freed_space, plan.freed_space)
    if len(archived_rows := plan.get_move_rows(Action.ARCHIVE, Action.CONDENSE)):
        yield from format_recall_forecast(forecast_recalls(plan.assessment, archived_rows))
    move_rows = plan.get_move_rows(*MOVE_ACTIONS)
    if plan.is_executable and not plan.assessment.facts.on_disk_mask[move_rows].all():
        yield "Imported documents are never moved, so the proposals for them are only advice."


def _format_absence_of_moves(plan: Plan) -> Iterator[str]:
    """Say that nothing moves, with an example if moves were proposed but forbidden."""
    yield "Nothing needs to be archived or trashed."
    forbidden_rows = _find_forbidden_move_rows(plan)
    if len(forbidden_rows):
        largest_row = int(plan.sort_by_size_descending(forbidden_rows)[0])
        yield (
            f"A rule proposed moving {format_count(len(forbidden_rows), 'document')} that must stay in place. "
            f"For example, {_format_forbidden_move(plan, largest_row)}."
        )


def _find_forbidden_move_rows(plan: Plan) -> RowIndices:
    """Return the documents for which a move was proposed, but every move is forbidden."""
    decisions = plan.assessment.decisions
    is_forbidden = decisions.get_proposed_mask(*MOVE_ACTIONS) & (decisions.min_forbidden_harm == _LOWEST_MOVE_HARM)
    return plan.rows[is_forbidden[plan.rows]]


def _format_forbidden_move(plan: Plan, row: int) -> str:
    reason = plan.assessment.decisions.get_forbid_reason(row, _LOWEST_MOVE_HARM)
    return f"{abbreviate_path(plan.assessment.facts.ids[row])} is {reason}"


def _format_listing(plan: Plan, rows: RowIndices) -> list[str]:
    facts = plan.assessment.facts
    sizes = facts.get_numeric_column("size")[rows].tolist()
    idle_times = facts.get_numeric_column("idle")[rows].tolist()
    decisions = plan.assessment.build_decisions(rows)
    condense_survivor_mask = plan.condense_kept_mask
    table = [
        (
            decision.category or "-",
            f"{decision.action}, stays"
            if condense_survivor_mask is not None and condense_survivor_mask[row]
            else decision.action,
            "-" if decision.buoyancy is None else format_score(decision.buoyancy),
            "-" if decision.preservation_value is None else format_score(decision.preservation_value),
            "-" if np.isnan(idle_seconds) else format_duration(idle_seconds),
            "-" if np.isnan(size_bytes) else format_size(size_bytes),
            abbreviate_path(decision.id),
        )
        for row, decision, size_bytes, idle_seconds in zip(rows, decisions, sizes, idle_times, strict=True)
    ]
    if not table:
        return []
    return format_table([_LISTING_HEADER, *table], "<<>>>><", indent="", has_header=True)
