"""Detects the documents for which the daemon starts work at once, instead of at the next scheduled time."""

import time
from contextlib import suppress

import numpy as np

from ebbtide.engine.actions.steps import Action
from ebbtide.engine.errors import BadInput
from ebbtide.engine.service.content import backlog
from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.daemon.jobs import iter_installed_enrichers
from ebbtide.engine.service.daemon.space_cache import SpaceView
from ebbtide.engine.service.execution.record_protection import ARRIVAL_SECONDS, mask_protected_documents
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, RowIndices
from ebbtide.engine.space.content_state import ContentStatus


class PendingWorkDetector:
    """Each `has_` method reports a document only once for each version, so that a failure is not retried in a loop."""

    def __init__(self) -> None:
        self._attempted_keys: dict[str, FloatColumn] = {}  # by kind of work
        self._arrival_times_by_row: dict[int, float] = {}  # of the records without a copy, on the monotonic clock

    def has_unread_documents(self, view: SpaceView) -> bool:
        """Return whether there is a new document whose text must be read or classified."""
        facts = view.assessment.facts
        is_due = backlog.mask_with_status(facts, ContentStatus.PENDING)
        table_path = view.session.app_context.state_directory.find_override_file("content")
        with suppress(BadInput):  # The job `analyse` reports an invalid table.
            is_due |= backlog.mask_stale_classifications(facts, table_path)
        rows = np.flatnonzero(is_due & ~facts.get_text_column("kind").isin("image"))
        # A document is due again if it is renamed, or if the table changes.
        versions = facts.get_numeric_column(internal_fields.CONTENT_FINGERPRINT)[rows]
        versions -= np.nan_to_num(facts.get_numeric_column(internal_fields.CONTENT_CLASSIFIER)[rows])
        return self._has_new_keys("text", rows + versions)

    def has_unanalysed_documents(self, view: SpaceView) -> bool:
        """Return whether there is a new picture or scan, or another new document for an enricher."""
        facts = view.assessment.facts
        row_arrays = [np.zeros(0, int)]  # `concatenate` needs at least one array
        row_arrays += [enricher.find_unanalysed_rows(facts) for enricher in iter_installed_enrichers(view.assessment)]
        if get_analyzer().is_ocr_installed():
            is_due = backlog.mask_with_status(facts, ContentStatus.PENDING) & facts.get_text_column("kind").isin(
                "image"
            )
            row_arrays.append(np.flatnonzero(is_due | backlog.mask_with_status(facts, ContentStatus.NEEDS_OCR)))
        return self._has_new_versions("analysis", view, np.concatenate(row_arrays))

    def has_new_records(self, view: SpaceView) -> bool:
        """Return whether a record without a current copy has arrived, and may be copied unattended."""
        session, assessment = view
        facts = assessment.facts
        if Action.PRESERVE not in session.space_config.unattended:
            return False
        # The content of a pending document may yet show that it is no record.
        is_record = mask_protected_documents(assessment) & ~backlog.mask_with_status(facts, ContentStatus.PENDING)
        record_rows = np.flatnonzero(is_record & facts.present_document_mask & facts.on_disk_mask)
        required_copies = np.minimum(assessment.decisions.slot_values["copies"], 1)
        now = time.monotonic()
        # Later edits are left to the schedule, because each run scans the whole space.
        arriving_rows = [
            row
            for row in session.find_under_replicated_rows(record_rows, required_copies).tolist()
            if now - self._arrival_times_by_row.setdefault(row, now) < ARRIVAL_SECONDS
        ]
        return self._has_new_versions("copies", view, np.array(arriving_rows, int))

    def _has_new_versions(self, work: str, view: SpaceView, rows: RowIndices) -> bool:
        return self._has_new_keys(work, rows + view.assessment.facts.get_numeric_column(internal_fields.MTIME)[rows])

    def _has_new_keys(self, work: str, keys: FloatColumn) -> bool:
        has_new_keys = not np.isin(keys, self._attempted_keys.get(work, ())).all()
        self._attempted_keys[work] = keys
        return has_new_keys
