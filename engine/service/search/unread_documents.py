"""Reads the documents that a search would otherwise miss, and reports those that remain unread."""

from collections.abc import Iterator

import numpy as np

from ebbtide.engine.errors import format_missing_extra
from ebbtide.engine.formatting import format_count
from ebbtide.engine.progress import Progress
from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.content.notices import list_failure_notices
from ebbtide.engine.service.content.reader import ContentReader, ReadFailure, ReadOptions, ReadResult
from ebbtide.engine.service.content.snapshot import ContentSnapshot
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space.content_state import TextState
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.store.search_attributes import SearchAttributes, TextCoverage


def read_missing_texts(session: Session, facts: Facts) -> None:
    """Add the texts that the content cache lacks, without OCR. `session` does not see the results.

    The names in `facts` must already be classified.
    """
    snapshot = ContentSnapshot(session, facts)
    lacks_text = ~snapshot.is_current | snapshot.text_states.isin(TextState.WITHHELD)
    rows = np.flatnonzero(lacks_text & facts.on_disk_mask & facts.document_mask & ~facts.deleted_mask)
    rows = rows[snapshot.get_formats(rows).isin(*get_analyzer().text_formats)]
    rows = rows[~snapshot.privacy.mask_withheld(rows)]
    completed_count = 0
    failures: list[ReadFailure] = []

    def report_result(result: ReadResult) -> None:
        nonlocal completed_count
        completed_count += 1
        if result.failure:
            failures.append(result.failure)
        session.app_context.on_progress(Progress("Reading documents", completed_count, len(rows)))

    ContentReader(snapshot, ReadOptions(), report_result).read_documents(snapshot.iter_requests(rows))
    for notice in list_failure_notices(failures):
        session.app_context.on_message(notice)


def iter_unread_notices(attributes: SearchAttributes, space_name: str) -> Iterator[Notice]:
    """Yield a notice for each reason why a search has not covered the text of some documents."""
    counts = attributes.count_coverages()

    def describe_gap(coverage: TextCoverage, noun: str) -> str:
        return f"Not searched: the text of {format_count(counts[coverage], noun)}"

    if counts[TextCoverage.PENDING]:
        yield Notice(
            describe_gap(TextCoverage.PENDING, "unread document"), Remedy.ANALYSE_CONTENT, space_name=space_name
        )
    if counts[TextCoverage.NEEDS_OCR]:
        text = describe_gap(TextCoverage.NEEDS_OCR, "scanned document")
        if get_analyzer().is_ocr_installed():
            yield Notice(f"{text} awaiting OCR", Remedy.ANALYSE_CONTENT, space_name=space_name)
        else:
            yield Notice(f"{text}. OCR {format_missing_extra('ocr')}.")
    if counts[TextCoverage.PENDING_PICTURE]:
        text = describe_gap(TextCoverage.PENDING_PICTURE, "unread picture")
        yield Notice(text, Remedy.ANALYSE_CONTENT, space_name=space_name)
    if counts[TextCoverage.UNREADABLE]:
        yield Notice(f"{describe_gap(TextCoverage.UNREADABLE, 'offline or inaccessible file')}.")
    if counts[TextCoverage.FAILED]:
        yield Notice(f"{describe_gap(TextCoverage.FAILED, 'encrypted or damaged file')}.")
