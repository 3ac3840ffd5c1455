"""Extracts and classifies one document. This runs in a worker process."""

import os
from datetime import UTC, datetime, time

from ebbtide.adapters.content import classification
from ebbtide.adapters.content.extraction import ExtractionRequest, ExtractionStatus, extract_content, formats
from ebbtide.engine.service.content.analyzer import Analysis, AnalysisTask
from ebbtide.engine.space.content_state import INCOMPLETE_TEXT_SUFFIX, ContentEntry, ContentStatus, Verdict

_LOWEST_PRIORITY = 19
_START_OF_DAY = time(tzinfo=UTC)  # as for a date in a rule or an import
_CONTENT_STATUSES = {
    ExtractionStatus.OK: ContentStatus.READ,
    ExtractionStatus.NO_TEXT: ContentStatus.READ,
    ExtractionStatus.NEEDS_OCR: ContentStatus.NEEDS_OCR,
    ExtractionStatus.UNREADABLE: ContentStatus.UNREADABLE,
    ExtractionStatus.FAILED: ContentStatus.FAILED,
}


def run_task(task: AnalysisTask) -> Analysis:
    if task.is_background:
        os.setpriority(os.PRIO_PROCESS, 0, _LOWEST_PRIORITY)
    entry, text, _ = task.cached_analysis or _extract_text(task)
    if not text:
        return Analysis(entry)
    table = classification.load_content_table(task.table_path)
    result = classification.classify_text(text, table, entry.page_count)
    date = entry.date  # A message keeps the time at which it was sent, whatever dates it quotes.
    if task.source.file_format not in formats.MAIL_FORMATS:
        date = datetime.combine(result.document_date, _START_OF_DAY).timestamp() if result.document_date else None
    classified_entry = entry._replace(
        document_type=result.document_type,
        verdict=Verdict[result.verdict.name],
        evidence=result.evidence,
        date=date,
        classifier_checksum=table.checksum,
    )
    return Analysis(classified_entry, text, classification.compute_signature(text))


def _extract_text(task: AnalysisTask) -> Analysis:
    result = extract_content(ExtractionRequest(task.source.path, task.source.file_format, task.allow_ocr))
    entry = ContentEntry(
        _CONTENT_STATUSES[result.status],
        message=result.error_message,
        is_ocr=task.allow_ocr and bool(result.text),
        page_count=result.page_count,
        date=result.sent_time,
    )
    if result.text and not result.is_complete:
        return Analysis(entry, result.text + INCOMPLETE_TEXT_SUFFIX)
    return Analysis(entry, result.text)
