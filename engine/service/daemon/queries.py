"""Answers the REST API's queries about a cached space: documents, pending steps and decision changes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from ebbtide.engine.actions.plan import Plan
from ebbtide.engine.actions.steps import Step
from ebbtide.engine.database_errors import SpaceLockedError
from ebbtide.engine.errors import BadInput, format_unknown_name
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.pipeline import Assessment, Decision
from ebbtide.engine.service.daemon.space_cache import SpaceCache, SpaceView
from ebbtide.engine.service.execution.apply import StepSelection
from ebbtide.engine.service.execution.approval import count_pending_moves, mask_copy_candidates
from ebbtide.engine.service.execution.step_builder import StepBuilder
from ebbtide.engine.space.columns import RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.schema import SLOT_DEFAULTS, VALUES_BY_SLOT
from ebbtide.engine.store import journal, labels, plans
from ebbtide.engine.store.labels import LabelChangeRecord
from ebbtide.engine.store.plans import STANDING_PLAN_KEY

CURSOR_PATTERN = r"^(now|[0-9]{1,15}-[0-9]{1,15})$"  # "now", or a labelling key and a row
_MAX_CURSOR_ROW = 10**15 - 1


@dataclass(frozen=True)
class DocumentPage:
    decisions: list[Decision]
    total_count: int
    next_cursor: int | None  # the value of `after` for the next page, or None on the last page


def query_documents(
    view: SpaceView, ids: Sequence[str], after: int, limit: int, directory: str | None = None, **filters: str | None
) -> DocumentPage:
    """Return up to `limit` of the matching documents whose row is greater than `after`.

    Rows are in order of creation, so pagination skips no document while the space changes.

    Args:
        ids: If not empty, only these documents match.
        directory: If set, only its descendants match.
        filters: The keyword arguments of `Plan.filter_rows`.

    Raises:
        BadInput: The filter `rule` names an unknown rule.
    """
    assessment = view.assessment
    rows = _find_document_rows(assessment.facts, ids)
    if rule_name := filters.get("rule"):
        _require_existing_rule(assessment, rule_name)
    if any(filters.values()):
        rows = Plan(assessment, rows).filter_rows(**filters)
    if directory:
        paths = assessment.facts.space.ids.decode(rows)
        rows = rows[mask_descendants(paths, [directory])]

    remaining_rows = rows[rows.searchsorted(after, "right") :]
    return DocumentPage(
        decisions=assessment.build_decisions(remaining_rows[:limit]),
        total_count=len(rows),
        next_cursor=int(remaining_rows[limit - 1]) if len(remaining_rows) > limit else None,
    )


def _find_document_rows(facts: Facts, ids: Sequence[str]) -> RowIndices:
    """Return the sorted rows of the present documents among `ids`, or of all if `ids` is empty."""
    if not ids:
        return np.flatnonzero(facts.present_document_mask)
    existing_rows = {row for row in facts.space.ids.find_codes(ids).tolist() if row >= 0}
    rows: RowIndices = np.array(sorted(existing_rows), int)
    return rows[facts.present_document_mask[rows]]


def _require_existing_rule(assessment: Assessment, rule_name: str) -> None:
    rule_names = [rule.name for rule in assessment.decisions.fired_bitsets]
    if rule_name not in rule_names:
        raise BadInput(f"rule: {format_unknown_name('rule', rule_name, rule_names)}")


@dataclass(frozen=True)
class PendingStepPage:
    """One page of the standing plan's steps. The field names are JSON keys."""

    revision: str
    time: float
    failures: list[str]
    total: int
    steps: dict[Step, str]  # maps each step to its approval ticket


def query_pending_steps(view: SpaceView, selection: StepSelection, page_slice: slice) -> PendingStepPage:
    """Return one page of the standing plan's executable steps that match `selection`.

    Raises:
        SpaceLockedError: No plan is stored for the current revision yet, because another run holds the space.
    """
    plan_record = view.session.plan_records.get(STANDING_PLAN_KEY)
    settings = view.assessment.settings
    if not plan_record or not settings or plan_record.revision != settings.revision:
        raise SpaceLockedError("the plan cannot be updated until another run has ended; try again later")
    step_builder = StepBuilder(view.session, plan_record, view.assessment)
    steps = [step for step in selection.select_steps(step_builder) if not step.message]
    return PendingStepPage(
        revision=plan_record.revision,
        time=plan_record.time,
        failures=plan_record.failures,
        total=len(steps),
        steps={step: step_builder.compute_ticket(step) for step in steps[page_slice]},
    )


def count_pending_approvals(view: SpaceView) -> dict[str, int]:
    """Count, by action, the files that need a user's approval to be moved or to get their first copy."""
    session = view.session
    facts = view.assessment.facts
    plan_snapshot = session.plan_snapshots.get(STANDING_PLAN_KEY)
    if not plan_snapshot or len(plan_snapshot["action"]) != facts.row_count:
        return {}
    counts_by_action = count_pending_moves(plan_snapshot, facts.on_disk_mask)
    needs_first_copy = mask_copy_candidates(facts, plan_snapshot["copies"])
    with session.database.read_transaction() as connection:
        needs_first_copy[journal.load_preserved_rows(connection)] = False
    counts_by_action["preserve"] = int(np.count_nonzero(needs_first_copy))

    unattended_actions = session.space_config.unattended
    return {
        action: int(count) for action, count in counts_by_action.items() if count and action not in unattended_actions
    }


@dataclass(frozen=True)
class LabelChange:
    """The slots are null once a document is no longer present. `thing` stays the same through a rename."""

    cursor: str
    id: str
    former_ids: list[str]
    thing: int
    time: str
    revision: str
    present: bool
    category: str | None
    visibility: str | None
    action: str | None
    copies: int | None


@dataclass(frozen=True)
class LabelChanges:
    changes: list[LabelChange]
    cursor: str  # the value of `after` for the next request
    more: bool


def query_label_changes(space_cache: SpaceCache, after: str, limit: int) -> LabelChanges:
    """Return up to `limit` decision changes that follow the cursor `after`.

    A change that a later one has superseded is omitted, so that no client acts on an outdated label.

    Raises:
        BadInput: `after` is malformed, or this space has not issued it.
    """
    if not re.fullmatch(CURSOR_PATTERN, after):
        raise BadInput(f"after: {after!r} is not a valid cursor")
    with space_cache.refresh_and_lock() as view, space_cache.database.read_transaction() as connection:
        labelling_key, row = _resolve_cursor(after, labels.load_last_labelling_key(connection))
        ids = view.session.space.ids.values
        records = labels.load_label_changes_after(connection, labelling_key, row, limit)
        # Another run may have stored rows that are not in memory yet.
        records = list(takewhile(lambda record: record.thing < len(ids), records))

        stored_slots = {}
        if records:
            stored_slots = {slot: plans.load_standing_column(connection, slot) for slot in SLOT_DEFAULTS}

        def is_about_to_be_superseded(record: LabelChangeRecord) -> bool:
            return (
                record.matches_snapshot(stored_slots)
                and record.action >= 0
                and not record.matches_snapshot(view.assessment.decisions.slot_values)
            )

        if not space_cache.is_stored:
            # A change that the decisions in memory supersede is deferred until they are stored.
            records = list(takewhile(lambda record: not is_about_to_be_superseded(record), records))

        current_records = [record for record in records if record.matches_snapshot(stored_slots)]
        former_ids_by_row = labels.load_previous_ids(connection, [record.thing for record in current_records])
        changes = [
            _build_label_change(record, ids[record.thing], former_ids_by_row.get(record.thing, []))
            for record in current_records
        ]
    next_cursor = records[-1].cursor if records else f"{labelling_key}-{row}"
    return LabelChanges(changes=changes, cursor=next_cursor, more=len(records) == limit)


def _resolve_cursor(cursor: str, last_labelling_key: int) -> tuple[int, int]:
    """Return the labelling key and the row of a `cursor` that matches `CURSOR_PATTERN`."""
    if cursor == "now":
        return last_labelling_key, _MAX_CURSOR_ROW
    labelling_key, row = map(int, cursor.split("-"))
    if labelling_key > last_labelling_key:
        raise BadInput(f"after: cursor {cursor} was not issued by this space; restart from 0-0")
    return labelling_key, row


def _build_label_change(record: LabelChangeRecord, document_id: str, former_ids: list[str]) -> LabelChange:
    is_present = record.action != labels.UNLABELLED
    return LabelChange(
        cursor=record.cursor,
        id=document_id,
        former_ids=former_ids,
        thing=record.thing,
        time=format_timestamp(record.time),
        revision=record.revision,
        present=is_present,
        category=_decode_slot_value("category", record.category),
        visibility=_decode_slot_value("visibility", record.visibility),
        action=_decode_slot_value("action", record.action),
        copies=record.copies if is_present else None,
    )


def _decode_slot_value(slot: str, code: int) -> str | None:
    return VALUES_BY_SLOT[slot][code] if code >= 0 else None
