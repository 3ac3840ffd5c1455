"""Runs the stages of the command `analyse`, and prints its summary."""

import subprocess
import sys
from collections.abc import Iterator, Sequence

from ebbtide.adapters.advice import format_space_option
from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS
from ebbtide.adapters.cli.invocation import Invocation, resolve_real_path
from ebbtide.adapters.photos import enricher as photo_enricher
from ebbtide.engine.errors import EbbtideError, OperationRejectedError
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.content.notices import format_missing_ocr
from ebbtide.engine.service.enriching import Enricher
from ebbtide.engine.service.planning.analysis import AnalysisResult, analyse_space
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.content_state import ContentStatus
from ebbtide.engine.space.paths import is_within_directory


def analyse_and_print(
    invocation: Invocation, directory: str | None, skipped_stages: Sequence[str], *, should_retry: bool
) -> int:
    """Analyse a space, and return the exit status. That is 1 if a source or an enricher fails, but not a file."""
    terminal = invocation.terminal
    directory = directory and resolve_real_path(directory)
    app_context, space_name = invocation.open_space(directory)
    result = analyse_space(
        app_context, space_name, directory, allow_ocr="ocr" not in skipped_stages, should_retry_failures=should_retry
    )
    failures = list(result.source_failures)
    photo_count = 0
    for enricher, pending_count in result.pending_enrichers:
        try:
            if not enricher.is_installed():
                terminal.print_message(enricher.format_backlog_notice(pending_count, format_space_option(space_name)))
            elif enricher.analysis_command != photo_enricher.analysis_command:
                _run_analysis_command(enricher, space_name)
            elif "photos" not in skipped_stages:
                photo_count = _analyse_photos(invocation, app_context, space_name, directory)
        except EbbtideError as error:
            failures.append(str(error))

    status_counts = result.summary.count_statuses()
    record = {
        "analysed": len(result.summary.analysed_rows),
        "failed": len(result.summary.failures),
        "unreadable": status_counts[ContentStatus.UNREADABLE],
        "needs_ocr": status_counts[ContentStatus.NEEDS_OCR],
        "photos": photo_count,
        "records": dict(result.record_counts.most_common()),
    }
    terminal.print_result([record], _iter_summary_lines(result, photo_count, space_name))
    if status_counts[ContentStatus.NEEDS_OCR] and not get_analyzer().is_ocr_installed():
        terminal.print_message(format_missing_ocr(status_counts[ContentStatus.NEEDS_OCR]))
    for failure in failures:
        terminal.print_error_message(failure)
    return FAILURE if failures else SUCCESS


def _analyse_photos(invocation: Invocation, app_context: AppContext, space_name: str, directory: str | None) -> int:
    """Analyse the photos of the space that are in `directory`, and return their number."""
    from ebbtide.adapters.cli.photos.analysis import analyse_photo_batches, list_space_photos

    photos = list_space_photos(app_context, space_name)
    selected_photos = [photo for photo in photos if not directory or is_within_directory(photo.path, directory)]
    analysed_count, _ = analyse_photo_batches(invocation, selected_photos)
    return analysed_count


def _run_analysis_command(enricher: Enricher, space_name: str) -> None:
    """Run the command of another package's enricher. Its summary is a message, since it is not in this format."""
    command = [*enricher.analysis_command, "--space", space_name]
    if exit_status := subprocess.call(command, stdout=sys.stderr):
        raise OperationRejectedError(f"'{' '.join(command)}' exited with status {exit_status}")


def _iter_summary_lines(result: AnalysisResult, photo_count: int, space_name: str) -> Iterator[str]:
    summary = result.summary
    photo_suffix = f" and {format_count(photo_count, 'photo')}" if photo_count else ""
    failure_suffix = f", of which {len(summary.failures):,} failed" if summary.failures else ""
    if summary.analysed_rows or photo_count:
        yield f"Analysed {format_count(len(summary.analysed_rows), 'document')}{failure_suffix}{photo_suffix}."
    else:
        yield "No document had to be analysed."
    if unreadable_count := summary.count_statuses()[ContentStatus.UNREADABLE]:
        yield f"Skipped {format_count(unreadable_count, 'file')} that cannot be opened, such as cloud placeholders."
    if result.record_counts:
        yield "Records: " + ", ".join(f"{count:,} {name}" for name, count in result.record_counts.most_common()) + "."
    if summary.statuses_by_row or photo_count:
        yield f"Run 'ebbtide plan{format_space_option(space_name)}' to use the results."
