"""Builds the notices about content that is pending or cannot be read."""

from collections.abc import Iterator, Sequence

import numpy as np

from ebbtide.engine.errors import format_missing_extra
from ebbtide.engine.formatting import format_count
from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.content.backlog import mask_stale_classifications
from ebbtide.engine.service.content.reader import ReadFailure
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.content_state import ContentStatus
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import TEXT_FIELD

_MAX_NAMED_FAILURES = 10


def list_failure_notices(failures: Sequence[ReadFailure]) -> list[str]:
    """Name the first of `failures`, and count the others."""
    notices = list(map(str, failures[:_MAX_NAMED_FAILURES]))
    if (omitted_count := len(failures) - _MAX_NAMED_FAILURES) > 0:
        notices.append(f"Cannot read the content of {format_count(omitted_count, 'more document')}.")
    return notices


def list_supplied_fields(facts: Facts) -> list[str]:
    """Return the fields that a plan must not report as missing inputs, because content analysis provides them."""
    has_readable_files = facts.space.get_text_column(internal_fields.CONTENT_STATUS).codes.any()
    return ["content_status", TEXT_FIELD] if has_readable_files else ["content_status"]


def iter_backlog_notices(session: Session, facts: Facts, rows: RowIndices) -> Iterator[Notice]:
    """Yield a notice for each kind of analysis that is still to be done for `rows`."""
    space_name = session.space_name
    if session.text_matcher.is_incomplete:
        text = "The conditions on 'text' are still unknown for some documents"
        yield Notice(text, Remedy.ANALYSE_CONTENT, space_name=space_name)
    statuses = facts.space.get_text_column(internal_fields.CONTENT_STATUS)
    table_path = session.app_context.state_directory.find_override_file("content")
    is_pending = statuses.isin(ContentStatus.PENDING) | mask_stale_classifications(facts, table_path)
    if pending_count := int(np.count_nonzero(is_pending[rows])):
        text = f"Content analysis is pending for {format_count(pending_count, 'document')}"
        yield Notice(text, Remedy.ANALYSE_CONTENT, space_name=space_name)
    if scan_count := int(np.count_nonzero(statuses.isin(ContentStatus.NEEDS_OCR)[rows])):
        if get_analyzer().is_ocr_installed():
            text = f"OCR is pending for {format_count(scan_count, 'scanned document')}"
            yield Notice(text, Remedy.ANALYSE_CONTENT, space_name=space_name)
        else:
            yield Notice(format_missing_ocr(scan_count))


def format_missing_ocr(scan_count: int) -> str:
    return f"Reading {format_count(scan_count, 'scanned document')} {format_missing_extra('ocr')}."
