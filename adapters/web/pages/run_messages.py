"""Reports the result of a run to the user of a page."""

from collections import Counter

from ebbtide.adapters.web.pages.context import PageContext
from ebbtide.engine.actions.steps import Step, StepDirection, StepState
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.execution.results import RunResult

_MAX_FAILURE_NOTIFICATIONS = 3
_PAST_TENSE_BY_ACTION = {
    "archive": "Archived",
    "trash": "Trashed",
    "condense": "Archived",
    "preserve": "Preserved",
    "recover": "Restored",
}


def notify_failed_steps(context: PageContext, result: RunResult) -> None:
    """Show a warning for each of the most common reasons why steps of `result` were not done."""
    message_counts = Counter(step.message for step in result.steps if step.state != StepState.DONE)
    for message, count in message_counts.most_common(_MAX_FAILURE_NOTIFICATIONS):
        context.show_notification(f"Not done for {format_count(count, 'document')}: {message}", "warning")


def format_run_summary(result: RunResult) -> str:
    """Return sentences that count the documents with a completed step, followed by the notices of `result`."""
    # A set, so that a document with several steps of one kind counts once.
    verbs_and_rows = {(_get_past_tense(step), step.thing) for step in result.steps if step.state == StepState.DONE}
    counts_by_verb = Counter(verb for verb, _ in verbs_and_rows)
    sentences = [f"{verb} {format_count(count, 'document')}." for verb, count in counts_by_verb.items()]
    return " ".join([*sentences, *result.notices]) or "Nothing was done."


def _get_past_tense(step: Step) -> str:
    if step.direction != StepDirection.DO:
        return "Restored"
    return _PAST_TENSE_BY_ACTION.get(step.action, "Marked")
