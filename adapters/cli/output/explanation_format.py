"""Formats the explanation of a decision for the terminal."""

import shutil
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ebbtide.adapters.cli.output.dates import format_date
from ebbtide.adapters.cli.output.plan_format import format_score
from ebbtide.adapters.cli.output.styles import Style, style_text
from ebbtide.adapters.display_text import abbreviate_path, escape_unprintable
from ebbtide.engine.actions.forecast import FORECAST_YEARS
from ebbtide.engine.actions.steps import Action, has_integrity_failure
from ebbtide.engine.formatting import format_count, format_slot_value
from ebbtide.engine.pipeline import Decision, Explanation
from ebbtide.engine.space.schema import DOCUMENT_KINDS

if TYPE_CHECKING:
    from ebbtide.engine.service.planning.planner import ExplainResult


_MIN_WRAP_COLUMNS = 60
_FALLBACK_TERMINAL_SIZE = (200, 24)


def format_explain_result(result: ExplainResult) -> Iterator[str]:
    """Yield the explanation in `result`, its forecast, and the paths of the document's copies."""
    yield from format_explanation(result.explanation, result.state)
    yield from _format_forecast(result)
    yield from _format_stored_copies(result)


def format_explanation(explanation: Explanation, state: str = "present") -> Iterator[str]:
    """Yield the decision and its reasons, wrapped to the terminal. Any other `state` replaces the decision."""
    decision = explanation.decision
    outcome = _format_decision(decision) if state == "present" else state
    yield style_text(f"{abbreviate_path(decision.id)}: {outcome}", Style.HEADING)
    score_by_subject = {"buoyancy": decision.buoyancy, "value": decision.preservation_value}
    width = max(shutil.get_terminal_size(_FALLBACK_TERMINAL_SIZE).columns, _MIN_WRAP_COLUMNS)
    for reason in explanation.reasons:
        score = score_by_subject.get(reason.subject)
        label = reason.subject if score is None else f"{reason.subject:<8} {format_score(score)}"
        yield from textwrap.wrap(
            escape_unprintable(reason.text),
            width,
            initial_indent=_format_labelled_line(label, ""),
            subsequent_indent=_format_labelled_line("", ""),
            break_on_hyphens=False,
            break_long_words=False,
        )


def _format_labelled_line(label: str, text: str) -> str:
    """Return `label` and `text` in the two columns of an explanation."""
    return f"  {label:<15} {text}"


def _format_decision(decision: Decision) -> str:
    if decision.kind not in DOCUMENT_KINDS:
        return f"a {decision.kind}"
    copies = format_count(decision.copies, "copy", "copies") if decision.copies else ""
    visibility = decision.visibility.removeprefix("show")  # The default is omitted.
    return ", ".join(filter(None, (decision.category, decision.action, copies, visibility)))


def _format_forecast(result: ExplainResult) -> Iterator[str]:
    """Yield how the decision will change if the document is not used, or nothing if there is no forecast."""
    if result.forecast_changes is None:
        return
    if not result.forecast_changes:
        yield _format_labelled_line("if unused", f"nothing changes within {FORECAST_YEARS} years")
    for change in result.forecast_changes:
        values = ", ".join(format_slot_value(slot, value) for slot, value in change.slots.items())
        rule_suffix = f" ({', '.join(change.rules)})" if change.rules else ""
        yield _format_labelled_line("if unused", f"{values} from {change.date}{rule_suffix}")


def _format_stored_copies(result: ExplainResult) -> Iterator[str]:
    """Yield the paths of the document in the archive, the Trash and the vaults."""
    for step in result.move_steps:
        label = "in the Trash" if step.action == Action.TRASH else "in the archive"
        rule_suffix = f", by {step.rule}" if step.rule else ""
        yield _format_labelled_line(
            label, f"{abbreviate_path(step.destination)}, since {format_date(step.time)}{rule_suffix}"
        )
    for version_number, copy_steps in enumerate(result.versions, 1):
        for step in copy_steps:
            status_suffix = f" ({step.detail.integrity_status})" if has_integrity_failure(step) else ""
            yield _format_labelled_line(f"version {version_number}", abbreviate_path(step.destination) + status_suffix)
