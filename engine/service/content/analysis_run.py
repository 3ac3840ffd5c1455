"""Reads a whole backlog without a time limit, and without holding any lock on the space."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ebbtide.engine.formatting import format_count
from ebbtide.engine.progress import Progress
from ebbtide.engine.service.content import backlog
from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.content.reader import ContentReader, ReadFailure, ReadOptions, ReadResult
from ebbtide.engine.service.content.snapshot import ContentSnapshot
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.content_state import ContentStatus
from ebbtide.engine.space.facts import Facts


@dataclass
class AnalysisSummary:
    """The outcome of a run.

    Attributes:
        statuses_by_row: The last status of each document that the run has covered.
        analysed_rows: The documents that were extracted or classified, as opposed to found in the cache.
    """

    statuses_by_row: dict[int, ContentStatus] = field(default_factory=dict)
    analysed_rows: set[int] = field(default_factory=set)
    failures: list[ReadFailure] = field(default_factory=list)

    def count_statuses(self) -> Counter[ContentStatus]:
        return Counter(self.statuses_by_row.values())

    def __str__(self) -> str:
        text = f"Analysed {format_count(len(self.analysed_rows), 'document')}"
        return f"{text} ({len(self.failures):,} failed)" if self.failures else text


class AnalysisRun:
    """The backlog of a space at one moment. Only the constructor reads `facts`."""

    def __init__(
        self, facts: Facts, snapshot: ContentSnapshot, options: ReadOptions, scope_mask: Mask | bool = True
    ) -> None:
        self._snapshot = snapshot
        self._options = options
        self.summary = AnalysisSummary()
        retried_statuses = (ContentStatus.FAILED,) if options.should_retry_failures else ()
        is_due = backlog.mask_with_status(facts, ContentStatus.PENDING, ContentStatus.UNREADABLE, *retried_statuses)
        is_due |= backlog.mask_stale_classifications(facts, snapshot.table_path)
        rows = backlog.sort_by_priority(facts, snapshot, np.flatnonzero(is_due & scope_mask))
        is_picture = snapshot.get_formats(rows).isin(*get_analyzer().image_formats)
        self._text_rows = rows[~is_picture]
        self._picture_rows = rows[is_picture]
        scan_rows = np.flatnonzero(backlog.mask_with_status(facts, ContentStatus.NEEDS_OCR) & scope_mask)
        self.summary.statuses_by_row = dict.fromkeys(scan_rows.tolist(), ContentStatus.NEEDS_OCR)

    def read_texts(self, app_context: AppContext) -> None:
        """Read the documents other than pictures, without OCR."""
        self._read_rows(app_context, self._text_rows, "Reading documents", allow_ocr=False)

    def read_scans(self, app_context: AppContext) -> None:
        """Find the pictures of documents, and run OCR on them and on the scans that `read_texts` has found."""
        if not get_analyzer().is_ocr_installed():
            return
        self._read_rows(app_context, self._picture_rows, "Checking pictures", allow_ocr=False)
        rows = [row for row, status in self.summary.statuses_by_row.items() if status == ContentStatus.NEEDS_OCR]
        self._read_rows(app_context, np.array(rows, int), "Recognising text in scans", allow_ocr=True)

    def _read_rows(self, app_context: AppContext, rows: RowIndices, activity: str, *, allow_ocr: bool) -> None:
        done_count = 0

        def report_progress() -> None:
            app_context.on_progress(Progress(activity, done_count, len(rows)))

        def record_result(result: ReadResult) -> None:
            nonlocal done_count
            done_count += 1
            row = result.request.row
            status = result.link.entry.status
            self.summary.statuses_by_row[row] = status
            is_picture = result.request.source.file_format in get_analyzer().image_formats
            is_photo = is_picture and status == ContentStatus.READ and not result.text
            if result.text is not None and status != ContentStatus.UNREADABLE and not is_photo:
                self.summary.analysed_rows.add(row)
            if result.failure:
                self.summary.failures.append(result.failure)
                app_context.on_message(str(result.failure))
            report_progress()

        reader = ContentReader(self._snapshot, self._options._replace(allow_ocr=allow_ocr), record_result)
        reader.read_documents(self._snapshot.iter_requests(rows), report_progress)
