"""Decides which steps of a plan have a user's consent.

This module has every approval policy, the rule that the Trash needs separate consent, the cap on unattended moves,
and the definition of what awaits approval. `staleness` detects what has changed since it was shown, and `exemptions`
stores declines and postponements.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ebbtide.engine.actions import guards
from ebbtide.engine.actions.plan import DocumentTotals, FoldedMoves
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step, filter_intended_steps, include_member_steps
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_count, format_size
from ebbtide.engine.service.execution.exemptions import mask_declined, mask_postponed
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.execution.staleness import SpaceBaseline
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space.columns import IntColumn, Mask, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SECONDS_PER_DAY, VALUES_BY_SLOT
from ebbtide.engine.store.journal import StepFilter
from ebbtide.engine.store.plans import PlanSnapshot

if TYPE_CHECKING:
    from ebbtide.engine.service.execution.step_builder import StepBuilder

UNATTENDED_MOVE_DELAY_SECONDS = 7 * SECONDS_PER_DAY
MOVE_CAP_WINDOW_SECONDS = 30 * SECONDS_PER_DAY
DEFAULT_MAX_MOVE_FRACTION = 0.1
# The cap always allows moves up to these amounts.
MIN_MOVE_CAP_FILES = 100
MIN_MOVE_CAP_BYTES = 1e9

_STALE_APPROVAL_MESSAGE = "it was changed or used after it was shown"


class MoveCapExceededError(OperationRejectedError):
    """An unattended run would move too large a fraction of the space."""


def requires_separate_consent(step: Step) -> bool:
    """Return whether a general approval does not cover `step`. That applies to the Trash, which can be emptied."""
    return step.action == Action.TRASH


def is_covered_by_consent(step: Step, *, allow_trash: bool) -> bool:
    """Return whether an approval may include `step`. `allow_trash` is the separate consent for the Trash."""
    return allow_trash or not requires_separate_consent(step)


@dataclass(frozen=True, kw_only=True)
class ApprovalPolicy(ABC):
    """Decides for each offered step whether it is approved, declined or left pending."""

    is_attended: bool = False  # a user has decided, so the move cap does not apply
    max_move_fraction: float = DEFAULT_MAX_MOVE_FRACTION
    allow_trash: bool = False

    def partition_steps(self, builder: StepBuilder, offered_steps: list[Step]) -> RunResult:
        """Split `offered_steps`. An approved step that lacks the separate consent for the Trash stays pending."""
        result = self._decide_steps(builder, offered_steps)
        withheld_steps = [
            step for step in result.steps if not is_covered_by_consent(step, allow_trash=self.allow_trash)
        ]
        if withheld_steps:
            result.steps = [step for step in result.steps if is_covered_by_consent(step, allow_trash=self.allow_trash)]
            pending_steps = {*result.pending_steps, *withheld_steps}
            result.pending_steps = [step for step in offered_steps if step in pending_steps]
            result.notices[:0] = self._describe_withheld_steps(withheld_steps)
        return result

    @abstractmethod
    def _decide_steps(self, builder: StepBuilder, offered_steps: list[Step]) -> RunResult:
        """Split `offered_steps` without regard to `allow_trash`, and mark stale approved steps as skipped."""

    def _describe_withheld_steps(self, steps: Sequence[Step]) -> list[str]:
        """Return the notices for approved `steps` that lack the separate consent."""
        return [
            f"Moving files to the Trash requires separate approval, so {format_count(len(steps), 'step')} stayed in "
            "the plan."
        ]


@dataclass(frozen=True, kw_only=True)
class ApprovalFilter(ApprovalPolicy):
    """Approves or declines steps by predicate, whatever the plan contains when it is applied."""

    is_approved: Callable[[Step], bool] = lambda _: False
    is_declined: Callable[[Step], bool] = lambda _: False

    def _decide_steps(self, builder: StepBuilder, offered_steps: list[Step]) -> RunResult:
        return _partition_by_predicates(offered_steps, self.is_approved, self.is_declined)

    def _describe_withheld_steps(self, steps: Sequence[Step]) -> list[str]:
        return []  # the user has not named these steps, so they are pending like any other


def create_unattended_filter(
    app_context: AppContext, space_name: str, max_move_fraction: float = DEFAULT_MAX_MOVE_FRACTION
) -> ApprovalFilter:
    """Approve the actions in the space's `unattended` setting. A move must have been proposed for a week."""
    allowed_actions = app_context.get_space_config(space_name).unattended

    def is_approved(step: Step) -> bool:
        first_proposed_time = step.detail.first_proposed_time or 0
        return step.action in allowed_actions and time.time() - first_proposed_time >= UNATTENDED_MOVE_DELAY_SECONDS

    return ApprovalFilter(is_approved=is_approved, max_move_fraction=max_move_fraction)


@dataclass(frozen=True)
class TicketApproval(ApprovalPolicy):
    """Approves or declines exactly the steps that were shown, by their tickets from `StepBuilder.compute_ticket`."""

    approved_tickets: Collection[str]
    declined_tickets: Collection[str] = ()

    def _decide_steps(self, builder: StepBuilder, offered_steps: list[Step]) -> RunResult:
        revisions = {ticket.partition(".")[0] for ticket in (*self.approved_tickets, *self.declined_tickets)}
        if revisions - {builder.plan_record.revision}:
            raise OperationRejectedError(
                "the rules or the model have changed since these steps were shown; nothing was done"
            )
        current_tickets = {step: builder.compute_ticket(step) for step in offered_steps}
        step_ids = {step: _get_step_id(ticket) for step, ticket in current_tickets.items()}
        approved_tickets = _index_tickets(self.approved_tickets)
        declined_tickets = _index_tickets(self.declined_tickets)
        result = _partition_by_predicates(
            offered_steps,
            is_approved=lambda step: step_ids[step] in approved_tickets,
            is_declined=lambda step: step_ids[step] in declined_tickets,
        )
        for step in result.steps:
            if approved_tickets[step_ids[step]] != current_tickets[step]:
                step.mark_skipped(_STALE_APPROVAL_MESSAGE)
        offered_ids = set(step_ids.values())
        answered_tickets = approved_tickets | declined_tickets
        result.expired_tickets = [ticket for step_id, ticket in answered_tickets.items() if step_id not in offered_ids]
        if result.expired_tickets:
            result.notices.append(
                f"Ignored the response to {format_count(len(result.expired_tickets), 'step')} that the plan no longer "
                "contains."
            )
        return result


def _get_step_id(ticket: str) -> str:
    """Return `ticket` without its state checksum."""
    return ticket.rpartition(".")[0]


def _index_tickets(tickets: Iterable[str]) -> dict[str, str]:
    return {_get_step_id(ticket): ticket for ticket in tickets}


def _partition_by_predicates(
    steps: Iterable[Step], is_approved: Callable[[Step], bool], is_declined: Callable[[Step], bool]
) -> RunResult:
    result = RunResult()
    for step in steps:
        if is_approved(step):
            result.steps.append(step)
        elif is_declined(step):
            result.declined_steps.append(step)
        else:
            result.pending_steps.append(step)
    return result


@dataclass(frozen=True, eq=False)
class ReviewGroup:
    """A group of documents in the state in which they were shown. An approval covers only those that are unchanged."""

    action: str
    rule_name: str
    rule_reason: str
    rows: RowIndices
    total: DocumentTotals
    revision: str
    baseline: SpaceBaseline
    move_unit_ids: RowIndices  # for each thing, the row that represents its move unit
    moves: FoldedMoves  # of the whole plan; `rows` may include its directories

    def restrict_to_rows(self, rows: list[int]) -> ReviewGroup:
        return replace(self, rows=np.intersect1d(self.rows, rows).astype(int))

    def get_rows_with_members(self) -> RowIndices:
        """Return `rows` and the documents that are archived with the whole directories among them."""
        archived_rows = self.moves.archived_rows
        is_member = np.isin(self.moves.units.containing_rows[archived_rows], self.rows)
        return np.union1d(self.rows, archived_rows[is_member])

    def get_companion_rows(self) -> RowIndices:
        """Return the rows outside `rows` that would move with them, such as a photo's sidecars."""
        if self.action == Action.PRESERVE:
            return self.rows[:0]
        is_companion = np.isin(self.move_unit_ids, self.move_unit_ids[self.rows])
        is_companion[self.rows] = False
        return np.flatnonzero(is_companion)


@dataclass(frozen=True, kw_only=True)
class GroupApproval(ApprovalPolicy):
    """Approves or declines the documents of a review group, and the files that move with them."""

    group: ReviewGroup
    is_approval: bool

    def _decide_steps(self, builder: StepBuilder, offered_steps: list[Step]) -> RunResult:
        group = self.group
        space = builder.session.space
        if group.revision != builder.plan_record.revision:
            raise OperationRejectedError("the rules have changed since this was shown; nothing was done")
        shown_rows = np.union1d(group.rows, group.get_companion_rows())
        is_shown = np.zeros(len(space), bool)
        is_shown[shown_rows] = True
        steps = [step for step in offered_steps if is_shown[step.thing]]
        notices = []
        missing_rows = np.setdiff1d(group.rows, [step.thing for step in steps])
        if len(missing_rows):
            notices.append(f"No longer proposed: {format_count(len(missing_rows), 'document')}.")
        if not self.is_approval:
            return RunResult(declined_steps=steps, notices=notices)
        if group.action != Action.PRESERVE:
            move_unit_ids = guards.compute_move_unit_ids(builder.facts)
            has_new_companion = np.isin(move_unit_ids, move_unit_ids[~is_shown])
            is_stale = group.baseline.mask_changed_or_used(space)
            group_row_count = len(group.move_unit_ids)
            for step in steps:
                if step.is_whole_directory:
                    if any(is_stale[member.thing] or member.thing >= group_row_count for member in step.member_steps):
                        step.mark_skipped(_STALE_APPROVAL_MESSAGE)
                elif is_stale[step.thing]:
                    step.mark_skipped(_STALE_APPROVAL_MESSAGE)
                elif has_new_companion[step.thing]:
                    step.mark_skipped("it now moves together with a file that was not shown")
        return RunResult(steps=steps, notices=notices)


def enforce_move_cap(session: Session, facts: Facts, steps: Sequence[Step], max_fraction: float) -> None:
    """Check the moves among `steps`, plus the active unattended moves of the last 30 days, against the cap.

    Raises:
        MoveCapExceededError: They exceed `max_fraction` of the space, in files or in bytes.
    """
    new_moves = [step for step in filter_intended_steps(steps) if step.action in MOVE_ACTIONS]
    if not new_moves or max_fraction >= 1:  # hidden files move with their directory, but are in no total
        return
    window_start = time.time() - MOVE_CAP_WINDOW_SECONDS
    run_keys = [run.key for run in session.load_runs() if not run.is_attended and run.time > window_start]
    earlier_moves = session.load_steps(StepFilter(only_active=True, actions=MOVE_ACTIONS, run_keys=run_keys))
    is_present = facts.present_document_mask & facts.on_disk_mask

    earlier_count = sum(not step.is_whole_directory for step in earlier_moves)
    moved_count = (
        len({step.thing for step in include_member_steps(new_moves) if not step.is_whole_directory}) + earlier_count
    )
    total_count = int(is_present.sum()) + earlier_count
    if moved_count > max(max_fraction * total_count, MIN_MOVE_CAP_FILES):
        raise _create_cap_error(moved_count, total_count, max_fraction, lambda count: format_count(int(count), "file"))

    earlier_bytes = sum(step.size for step in earlier_moves)
    moved_bytes = sum(step.size for step in new_moves) + earlier_bytes
    present_sizes = facts.get_numeric_column("size")[is_present]
    total_bytes = float(np.nansum(present_sizes)) + earlier_bytes
    if moved_bytes > max(max_fraction * total_bytes, MIN_MOVE_CAP_BYTES):
        raise _create_cap_error(moved_bytes, total_bytes, max_fraction, format_size)


def _create_cap_error(
    moved_amount: float, total_amount: float, max_fraction: float, format_amount: Callable[[float], str]
) -> MoveCapExceededError:
    moved_percent = np.divide(100 * moved_amount, total_amount)
    required_percent = np.ceil(moved_percent)
    message = (
        f"nothing was moved: unattended moves within 30 days are capped at {max_fraction:.0%} of "
        f"the space, and this run would bring them to {format_amount(moved_amount)} of {format_amount(total_amount)}"
    )
    return MoveCapExceededError(Notice(message, Remedy.RAISE_MOVE_CAP, f"{required_percent:.0f}"))


def count_pending_moves(snapshot: PlanSnapshot, is_eligible: Mask) -> dict[str, int]:
    """Count by action the moves of a stored plan that still await approval, for the things in `is_eligible`."""
    rows = snapshot["moves"][is_eligible[snapshot["moves"]]]
    action_names = VALUES_BY_SLOT["action"]
    counts_by_code = np.bincount(snapshot["action"][rows], minlength=len(action_names))
    counts = {str(action): int(counts_by_code[action_names.index(action)]) for action in MOVE_ACTIONS}
    return {action: count for action, count in counts.items() if count}


def mask_copy_candidates(facts: Facts, requested_copies: IntColumn) -> Mask:
    """Return the documents for which a missing copy would await approval.

    These are present on disk, have `requested_copies`, and are neither postponed nor declined.
    """
    is_exempt = mask_postponed(facts.space, facts.now) | mask_declined(facts.space, Action.PRESERVE)
    return facts.present_document_mask & facts.on_disk_mask & (requested_copies > 0) & ~is_exempt
