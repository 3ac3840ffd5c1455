"""Updates the content fields of a loaded space after a scan, and reads documents within a time budget."""

import operator
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.guards import mask_unread_trash_candidates
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.policy import ast
from ebbtide.engine.progress import Progress
from ebbtide.engine.service.content import backlog, learning, status
from ebbtide.engine.service.content.analyzer import get_analyzer
from ebbtide.engine.service.content.reader import ContentReader, ReadFailure, ReadOptions, ReadResult
from ebbtide.engine.service.content.snapshot import ContentRequest, ContentSnapshot
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.settings import Settings
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Column, Mask, RowIndices
from ebbtide.engine.space.content_state import UNREAD_STATUSES, ContentLink, ContentStatus, TextState, apply_links
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import TEXT_FIELD

_DEFERRED_STATE_KEY = "content_deferred"  # in `Space.plugin_state`: checksums of the backlogs on which a plan got stuck
_MAX_DEFERRED_CHECKSUMS = 4
_SMALL_BACKLOG_COUNT = 500
_MAX_BACKLOG_PICTURE_COUNT = 50  # More pictures than this are a photo library, in which few are documents.
_MAX_FRUITLESS_COUNT = 100  # of consecutive documents without text, after which a large backlog is left for later


class ReadBudget(NamedTuple):
    """The time for each stage: the backlog, the proposed moves, and the comparison with examples."""

    seconds: float
    small_backlog_seconds: float  # longer, so that a small directory is complete even on a slow machine
    text_test_seconds: float  # for the conditions of rules on `text`
    allow_workers: bool = True


PLAN_BUDGET = ReadBudget(seconds=2, small_backlog_seconds=8, text_test_seconds=2)
# Queries wait for the daemon's update, so that leaves all parsing to the job `analyse`.
DAEMON_BUDGET = ReadBudget(seconds=0.5, small_backlog_seconds=0.5, text_test_seconds=0.5, allow_workers=False)


class ContentUpdater:
    """Brings the content fields of `session.space` up to date. Create it after a scan; that marks what is pending.

    Args:
        now: The time of the assessment, by default the current time.
        will_be_stored: Whether the caller will save the space. If not, the content cache is not written either.

    Attributes:
        facts: The space at `now`. No column that depends on content has been derived from it.
        failures: The documents whose extraction has failed in this object's lifetime.
    """

    def __init__(
        self, session: Session, settings: Settings, now: float | None = None, *, will_be_stored: bool = True
    ) -> None:
        self._session = session
        self._settings = settings
        self._will_be_stored = will_be_stored
        self.facts = Facts(session.space, now or time.time())
        self.failures: list[ReadFailure] = []
        settings.name_table.update_name_fields(self.facts)
        self.snapshot = ContentSnapshot(session, self.facts)
        self._is_newly_pending = np.zeros(self.facts.row_count, bool)
        self._is_newly_pending[status.mark_pending_documents(self.facts, self.snapshot)] = True
        self._was_attempted = np.zeros(self.facts.row_count, bool)

    def read_and_assess(
        self,
        budget: ReadBudget,
        scope_mask: Mask | bool = True,
        source_failures: Sequence[str] = (),
        as_of_time: float | None = None,
    ) -> Assessment:
        """Read the likely records in `scope_mask`, assess the space, and read the documents that would move.

        Raises:
            BadInput: The content table is invalid.
        """
        is_pending = backlog.mask_with_status(self.facts, ContentStatus.PENDING)
        if budget.allow_workers:
            is_stale = backlog.mask_stale_classifications(self.facts, self.snapshot.table_path)
            self._is_newly_pending |= is_stale
            is_pending |= is_stale
        self._read_within_budget(is_pending & scope_mask, budget, is_backlog=True)
        self.update_derived_fields(budget.seconds)
        self._session.text_matcher.reset_budget(budget.text_test_seconds)
        assessment = self._session.assess_space(
            self._settings, as_of_time=as_of_time, source_failures=source_failures, facts=self.facts
        )
        if not budget.allow_workers:
            return assessment

        is_unread = self.mask_outdated_documents() & scope_mask
        is_trash_candidate = mask_unread_trash_candidates(assessment)
        self._is_newly_pending |= is_trash_candidate
        is_moving = is_trash_candidate | ~assessment.decisions.get_value_mask("action", "keep")
        previous_columns = self._list_result_columns()
        links = self._read_within_budget(is_unread & is_moving & assessment.facts.present_document_mask, budget)
        if not links:
            return assessment
        self.update_derived_fields(budget.seconds)
        # Most documents have no type or date, and a second assessment of a large space takes a noticeable time.
        has_new_results = any(map(operator.is_not, previous_columns, self._list_result_columns(), strict=True))
        has_new_status = any(is_trash_candidate[link.row] or link.entry.status in UNREAD_STATUSES for link in links)
        if not (has_new_results or has_new_status or self._has_own_content_conditions()):
            return assessment
        return self._session.assess_space(self._settings, self.facts.now, as_of_time, source_failures)

    def mask_outdated_documents(self) -> Mask:
        """Return the documents that have yet to be read, or to be classified with the current content table."""
        is_unread = backlog.mask_with_status(self.facts, ContentStatus.PENDING, ContentStatus.UNREADABLE)
        return is_unread | backlog.mask_stale_classifications(self.facts, self.snapshot.table_path)

    def _list_result_columns(self) -> list[Column | None]:
        """Return the stored columns from which types and dates follow. A changed column is a new object."""
        fields = (internal_fields.CONTENT_TYPE, internal_fields.CONTENT_DATE, internal_fields.EXAMPLE_ROW)
        return list(map(self._session.space.fields.get, fields))

    def _has_own_content_conditions(self) -> bool:
        """Return whether a hold or a user's rule reads `text` or `content_status`."""
        conditions = [rule.condition for rule in self._settings.policy.rules if not rule.is_shipped]
        conditions += [hold.condition for hold in self._session.holds if hold.condition_text]
        return any(
            isinstance(node, ast.FieldReference) and node.name in (TEXT_FIELD, "content_status")
            for condition in conditions
            for node in condition.walk()
        )

    def read_completely(self, rows: RowIndices) -> None:
        """Read `rows`, without OCR and without a time limit."""
        self._read_rows(rows, ReadOptions(should_store=self._will_be_stored))
        self.update_derived_fields(budget_seconds=None)

    def update_derived_fields(self, budget_seconds: float | None) -> None:
        """Release the contents of deleted documents, and compare documents with the examples."""
        status.release_vanished_contents(self.facts)
        deadline = None if budget_seconds is None else time.monotonic() + budget_seconds
        learning.update_example_rows(self._session.database, self._session.space, deadline)

    def _read_within_budget(self, mask: Mask, budget: ReadBudget, *, is_backlog: bool = False) -> list[ContentLink]:
        """Read the documents in `mask` if they are few, and otherwise only those that no earlier plan has seen."""
        rows = np.flatnonzero(mask & ~self._was_attempted)
        deferred_checksums = self._session.space.plugin_state.get(_DEFERRED_STATE_KEY, [])
        if not len(rows) or self._compute_backlog_checksum(rows) in deferred_checksums:
            return []
        is_small = len(rows) <= _SMALL_BACKLOG_COUNT
        selected_rows = rows if is_small and budget.allow_workers else rows[self._is_newly_pending[rows]]
        is_picture = self.snapshot.get_formats(selected_rows).isin(*get_analyzer().image_formats)
        if is_backlog and np.count_nonzero(is_picture) > _MAX_BACKLOG_PICTURE_COUNT:
            selected_rows = selected_rows[~is_picture]

        deadline = time.monotonic() + (budget.small_backlog_seconds if is_small and is_backlog else budget.seconds)
        options = ReadOptions(deadline, allow_workers=budget.allow_workers, should_store=self._will_be_stored)
        sorted_rows = backlog.sort_by_priority(self.facts, self.snapshot, selected_rows)
        links = self._read_rows(sorted_rows, options, stops_if_fruitless=is_backlog and not is_small)
        self._was_attempted[[link.row for link in links]] = True
        # A file that takes longer than the budget must not delay every plan.
        if is_small and budget.allow_workers and not links and time.monotonic() >= deadline:
            checksum = self._compute_backlog_checksum(rows)
            self._session.space.plugin_state[_DEFERRED_STATE_KEY] = [checksum, *deferred_checksums][
                :_MAX_DEFERRED_CHECKSUMS
            ]
        return links

    def _compute_backlog_checksum(self, rows: RowIndices) -> int:
        return zlib.crc32(self.snapshot.fingerprints[rows].tobytes())

    def _read_rows(
        self, rows: RowIndices, options: ReadOptions, *, stops_if_fruitless: bool = False
    ) -> list[ContentLink]:
        """Read `rows` in their order, merge the results into the space, and return them."""
        session = self._session
        links: list[ContentLink] = []
        fruitless_count = 0

        def record_result(result: ReadResult) -> None:
            nonlocal fruitless_count
            entry = result.link.entry
            is_fruitful = entry.text_state != TextState.EMPTY or entry.status == ContentStatus.NEEDS_OCR
            fruitless_count = 0 if is_fruitful else fruitless_count + 1
            links.append(result.link)
            if result.failure:
                self.failures.append(result.failure)
            session.app_context.on_progress(Progress("Reading documents", len(links), len(rows)))

        def iter_requests() -> Iterator[ContentRequest]:
            for request in self.snapshot.iter_requests(rows):
                if stops_if_fruitless and fruitless_count >= _MAX_FRUITLESS_COUNT:
                    return
                yield request

        ContentReader(self.snapshot, options, record_result).read_documents(iter_requests())
        if links and options.should_store:
            with session.database.read_transaction() as connection:
                session.stored_space.merge_content_links(connection)
        elif links:
            apply_links(session.space, links)
        self.snapshot.reload_content_fields(session.space)
        return links
