"""Ensures that no record moves without a verified copy, and selects the records to copy as soon as they arrive."""

from collections.abc import Sequence

import numpy as np

from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.actions.guards import mask_guessed_types
from ebbtide.engine.actions.steps import Action, Step, StepState, filter_intended_steps, has_lost_content
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.service.content import backlog
from ebbtide.engine.service.content.notices import list_failure_notices
from ebbtide.engine.service.content.updater import ContentUpdater
from ebbtide.engine.service.execution.exemptions import mask_declined
from ebbtide.engine.service.execution.preconditions import count_verified_devices
from ebbtide.engine.service.execution.staleness import skip_forbidden_move
from ebbtide.engine.service.execution.step_builder import StepBuilder
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask
from ebbtide.engine.space.content_state import ContentStatus
from ebbtide.engine.space.document_types import mask_possible_records

# A file that changes this soon after its first copy was probably still being written.
ARRIVAL_SECONDS = 600


def enforce_record_preconditions(session: Session, builder: StepBuilder, moves: Sequence[Step]) -> None:
    """Read the documents of `moves` that are still pending, and skip the moves that would endanger a record."""
    intended_moves = filter_intended_steps(moves)
    if not intended_moves:
        return
    assessment = _read_and_reassess(session, builder, intended_moves)
    facts = assessment.facts
    decisions = assessment.decisions
    planned_copies = builder.plan_snapshot["copies"]
    needs_copy = mask_protected_documents(assessment) & (decisions.slot_values["copies"] > 0)
    # Without a vault, or after declining the copy, the user has chosen to do without one.
    may_archive_without_copy = mask_declined(facts.space, Action.PRESERVE) | (not session.space_config.vaults)
    is_guessed = mask_guessed_types(facts.space)
    is_unread = backlog.mask_with_status(facts, ContentStatus.PENDING, ContentStatus.UNREADABLE) & is_guessed
    replica_index = session.load_replica_index() if needs_copy.any() else None

    for step in intended_moves:
        row = step.thing
        skip_forbidden_move(step, assessment)
        if step.state != StepState.INTENDED:
            continue
        is_unread_archive_step = is_unread[row] and step.action == Action.ARCHIVE and not needs_copy[row]
        if is_unread_archive_step and get_file_system().is_read_denied(step.path):
            continue  # It can only be renamed within its disk, and no later run could read or copy it.
        if is_unread[row] or (is_guessed[row] and step.action == Action.TRASH):
            step.mark_skipped("its content cannot be read, so it may be a record")
        elif step.action != Action.TRASH and may_archive_without_copy[row]:
            continue
        elif needs_copy[row] and replica_index and step.action != Action.TRASH:
            with step.capture_errors():
                digest = session.vault_target.compute_digest(facts.get_content_location(row))
                if not count_verified_devices(session, replica_index, row, digest):
                    cause = "" if planned_copies[row] > 0 else ", as its content was read after the plan was made"
                    step.mark_skipped(f"it may be a record, and has no verified copy yet{cause}")
        elif needs_copy[row] and planned_copies[row] <= 0:
            step.mark_skipped("its content was read after the plan was made, and shows that it may be a record")


def _read_and_reassess(session: Session, builder: StepBuilder, moves: Sequence[Step]) -> Assessment:
    """Read the pending documents among `moves`, and return an assessment that reflects their content."""
    settings = require_settings(builder.assessment)
    updater = ContentUpdater(session, settings)
    rows = np.array([step.thing for step in moves], int)
    is_pending = updater.mask_outdated_documents()
    if not is_pending[rows].any():
        return builder.assessment
    updater.read_completely(rows[is_pending[rows]])
    for notice in list_failure_notices(updater.failures):
        session.app_context.on_message(notice)
    return session.assess_space(settings)


def mask_protected_documents(assessment: Assessment) -> Mask:
    """Return the possible records, including those of the types that an admin has added to `preserved_types`."""
    rule_sets = assessment.decisions.policy.rule_sets
    preserved_types = [name for rule_set in rule_sets for name in rule_set.params.get("preserved_types", ())]
    facts = assessment.facts
    return mask_possible_records(facts) | (facts.get_text_column("type").isin(*preserved_types) & facts.document_mask)


def mask_new_records(session: Session, assessment: Assessment) -> Mask:
    """Return the records that have no copy, or that were still being written when their first copy was made."""
    is_new = mask_protected_documents(assessment)
    mtimes = assessment.facts.get_numeric_column(internal_fields.MTIME)
    for copy in session.load_active_steps(Action.PRESERVE):
        if mtimes[copy.thing] > copy.time + ARRIVAL_SECONDS and not has_lost_content(copy):
            is_new[copy.thing] = False
    return is_new
