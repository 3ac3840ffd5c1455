"""Formats the status of a space for the terminal."""

from collections.abc import Iterator

from ebbtide.adapters.advice import format_space_option
from ebbtide.adapters.cli.output.styles import Style, join_text, style_text
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.actions.recalls import RecallStatus
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.admin.status import Status

_MAX_DISPLAYED_OVERDUE_IDS = 10
_MAX_DISPLAYED_RECORD_IDS = 5


def format_status(status: Status) -> Iterator[str]:
    """Yield the totals of a space, followed by one labelled line for each other fact."""
    yield join_text(
        style_text(f"{status.space}:", Style.HEADING),
        f" {format_count(status.documents, 'document')}, {format_count(status.events, 'event')}, "
        f"{format_count(status.relations, 'relation')}",
    )
    last_plan = f"{status.last_run} (rules revision {status.revision})" if status.last_run else "never"
    yield _format_line("last plan", last_plan)
    if status.waiting:
        yield _format_line("pending", ", ".join(f"{count:,} to {action}" for action, count in status.waiting.items()))
    if status.archived or status.trashed:
        yield _format_line("moved", f"{status.archived:,} in the archive, {status.trashed:,} in the Trash")
    if status.recalls:
        yield _format_line("recalls", _format_recalls(status.recalls))
    if status.holds:
        yield _format_line("holds", f"{status.holds:,} active")
    if status.short_of_copies:
        yield _format_line("at risk", _format_missing_copies(status), Style.WARNING)
    if status.single_device_records:
        yield from _format_single_device_records(status)
    if status.overdue:
        yield from _format_overdue_documents(status)
    if status.daemon:
        yield _format_line("daemon", f"at {status.daemon}{_format_next_job(status)}")
    for problem in status.problems:
        yield _format_line("problem", problem, Style.ERROR)


def format_check_failures(status: Status) -> Iterator[str]:
    """Yield a message for each reason why `status --check` fails."""
    for problem in status.problems:
        yield f"space {status.space}: {problem}"
    if status.overdue:
        yield f"space {status.space}: disposal is overdue for {format_count(len(status.overdue), 'document')}"
    if status.awaiting_copies:
        yield (
            f"space {status.space}: a vault lacks a copy of {format_count(status.awaiting_copies, 'document')}; "
            f"run 'ebbtide apply --action preserve{format_space_option(status.space)}'"
        )


def _format_line(label: str, text: str, label_style: Style | None = None) -> str:
    return join_text("  ", style_text(f"{label:<10}", label_style), f" {text}")


def _format_recalls(recalls: RecallStatus) -> str:
    pending_text = f"; the recall window is still open for {recalls.pending:,}" if recalls.pending else ""
    archived_text = format_count(recalls.archived, "archived document")
    return f"{recalls.observed:,} observed and {recalls.expected:,.1f} expected, of {archived_text}{pending_text}"


def _format_missing_copies(status: Status) -> str:
    if status.awaiting_copies:
        next_step = f"run 'ebbtide apply{format_space_option(status.space)}'"
    else:
        next_step = "add a vault on another device with 'ebbtide config set vaults'"
    return f"{format_count(status.short_of_copies, 'document')} with too few verified copies; {next_step}"


def _format_overdue_documents(status: Status) -> Iterator[str]:
    count_text = format_count(len(status.overdue), "document")
    yield _format_line("overdue", f"{count_text} past the retention period, due for disposal", Style.WARNING)
    yield from _format_ids(status.overdue, _MAX_DISPLAYED_OVERDUE_IDS)


def _format_single_device_records(status: Status) -> Iterator[str]:
    count_text = format_count(len(status.single_device_records), "record")
    yield _format_line("at risk", f"{count_text} on one device only", Style.WARNING)
    yield from _format_ids(status.single_device_records, _MAX_DISPLAYED_RECORD_IDS)
    yield _format_line("", status.single_device_next_step or "")


def _format_ids(document_ids: list[str], max_count: int) -> Iterator[str]:
    for document_id in document_ids[:max_count]:
        yield _format_line("", abbreviate_path(document_id))
    if len(document_ids) > max_count:
        yield _format_line("", f"and {len(document_ids) - max_count:,} more; --json lists all")


def _format_next_job(status: Status) -> str:
    scheduled_jobs = [(job.next_run, job.job) for job in status.jobs if job.next_run]
    if not scheduled_jobs:
        return ""
    start_time, job_name = min(scheduled_jobs)
    return f"; next: {job_name} at {start_time}"
