"""Stores the two plans of a space.

The standing plan covers the entire space under its configured settings, and label changes are recorded against it. The
requested plan is the one that a user last asked for, which may be limited to a directory or use other options.
"""

from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions import selection
from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.actions.plan import Plan
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.service.runtime.rule_set_repository import save_revisions
from ebbtide.engine.service.runtime.session import PLAN_OPTIONS_CODEC, PlanOptions, Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, Mask
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import STATE_ARCHIVED
from ebbtide.engine.store import labels, plans, revisions
from ebbtide.engine.store.database import Connection
from ebbtide.engine.store.plans import REQUESTED_PLAN_KEY, STANDING_PLAN_KEY, PlanRecord, PlanSnapshot


class _PlanUpdate(NamedTuple):
    """A plan in its stored form, with the snapshot that it replaces."""

    record: PlanRecord
    previous_snapshot: PlanSnapshot
    snapshot: PlanSnapshot


def save_standing_plan(
    session: Session, connection: Connection, assessment: Assessment, failures: list[str], include_values: bool = True
) -> None:
    """Store `assessment` as the standing plan, and record the settings revision and the decision changes.

    `include_values` also stores buoyancy and preservation value. They change continuously, so a caller that saves after
    every event omits them.
    """
    facts = assessment.facts
    settings = require_settings(assessment)
    space_config = session.space_config
    plan = Plan(
        assessment,
        rows=np.flatnonzero(facts.present_document_mask),
        failures=failures,
        condense_kept_mask=selection.mask_kept_by_condense(assessment, space_config.condense_keeps),
    )
    scope_mask = np.ones(facts.row_count, bool)
    update = _build_update(session, connection, STANDING_PLAN_KEY, plan, PlanOptions(), scope_mask)
    update.snapshot["low_since"] = _compute_low_buoyancy_times(
        facts, update.previous_snapshot["low_since"], space_config.schedule.preserve_below
    )
    if include_values:
        for field_name in ("buoyancy", "preservation_value"):
            update.snapshot[field_name] = facts.get_numeric_column(field_name)
    is_new_revision = revisions.record_revision(connection, facts.now, settings)
    if is_new_revision:
        save_revisions(session.app_context, session.space_name, settings)
    labels.record_label_changes(
        connection, facts.now, update.record.revision, update.previous_snapshot, update.snapshot
    )
    _save_update(session, connection, update)


def save_requested_plan(
    session: Session, connection: Connection, plan: Plan, options: PlanOptions, scope_mask: Mask
) -> None:
    """Store `plan` as the requested plan. `scope_mask` selects the things in the directory that it is limited to."""
    update = _build_update(session, connection, REQUESTED_PLAN_KEY, plan, options, scope_mask)
    _save_update(session, connection, update)


def _compute_low_buoyancy_times(facts: Facts, previous_times: FloatColumn, threshold: float) -> FloatColumn:
    """Return since when the buoyancy of each thing has been below `threshold`, or NaN if it is not below it."""
    start_times = np.full(facts.row_count, facts.now)
    start_times[: len(previous_times)] = np.fmin(previous_times, facts.now)
    is_low = facts.get_numeric_column("buoyancy") < threshold
    start_times[~is_low] = np.nan
    return start_times


def _build_update(
    session: Session, connection: Connection, plan_key: int, plan: Plan, options: PlanOptions, scope_mask: Mask
) -> _PlanUpdate:
    """Convert `plan` to its stored form. The previous snapshot is loaded into `session` unless it is cached there."""
    facts = plan.assessment.facts
    previous_record = session.plan_records.get(plan_key)
    record = PlanRecord(
        key=plan_key,
        time=facts.now,
        revision=require_settings(plan.assessment).revision,
        options=PLAN_OPTIONS_CODEC.to_dict(options),
        failures=plan.failures,
        event_count=len(facts.space.events.time),
    )
    if plan_key not in session.plan_snapshots:
        session.plan_snapshots[plan_key] = plans.load_snapshot(connection, previous_record)
    previous_snapshot = session.plan_snapshots[plan_key]
    is_archived = facts.space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED) & facts.document_mask
    archived_rows = np.flatnonzero(scope_mask & is_archived)
    is_same_revision = previous_record is not None and previous_record.revision == record.revision
    snapshot = plans.build_snapshot(plan, archived_rows, previous_snapshot, is_same_revision)
    return _PlanUpdate(record, previous_snapshot, snapshot)


def _save_update(session: Session, connection: Connection, update: _PlanUpdate) -> None:
    """Write `update` to the database, and to the plans that `session` caches."""
    plans.save_plan(connection, update.record, update.snapshot, update.previous_snapshot)
    session.plan_records[update.record.key] = update.record
    session.plan_snapshots[update.record.key] |= update.snapshot
