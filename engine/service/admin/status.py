"""Reports the contents of a space, its pending actions, its scheduled jobs and its problems."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from ebbtide.engine.actions.recalls import RecallStatus, get_recall_status
from ebbtide.engine.formatting import format_count, format_timestamp
from ebbtide.engine.service.admin.settings_check import find_settings_error
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.execution.approval import count_pending_moves
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime import instance_lock, schedules
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import SCHEDULED_JOB_NAMES, ScheduleConfig
from ebbtide.engine.service.runtime.hold_tracking import list_hold_problems
from ebbtide.engine.service.runtime.rule_set_repository import load_deployed_rule_sets
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.service.sources import SourceAvailability, check_source_availability, is_url
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import STATE_ARCHIVED, STATE_TRASHED
from ebbtide.engine.store import journal
from ebbtide.engine.store.jobs import LABELS_RECORD_NAME, JobRecord, load_jobs
from ebbtide.engine.store.plans import REQUESTED_PLAN_KEY, STANDING_PLAN_KEY, PlanRecord, load_plans, load_snapshot


# The names of these two classes are OpenAPI schema names, and their field names are JSON keys.
@dataclass(frozen=True)
class JobStatus:
    job: str
    schedule: str
    last_run: str | None
    next_run: str | None
    failed: bool
    note: str  # the result or error message of the last run


@dataclass(frozen=True)
class Status:
    space: str
    documents: int
    events: int
    relations: int
    last_run: str | None  # the time of the latest plan
    revision: str | None  # the settings revision of the latest plan
    waiting: dict[str, int]  # by action, the number of documents that the latest plan would move
    short_of_copies: int  # the number of documents with fewer copies than their rules require
    awaiting_copies: int  # the number of those that the configured vaults could give another copy
    overdue: list[str]  # the ids of the documents whose disposal is overdue according to the legal layer
    single_device_records: list[str]  # the ids of the records with no current verified copy on another device
    single_device_next_step: str | None  # what would give them such a copy
    archived: int
    trashed: int
    recalls: RecallStatus | None  # None until a document has been archived with a forecast
    holds: int
    problems: list[str]
    daemon: str | None  # the address of the daemon, if one is running
    jobs: list[JobStatus]  # empty unless a daemon is running


def get_space_status(
    app_context: AppContext, space_name: str, cached_session: AbstractContextManager[Session | None] | None = None
) -> Status:
    """Return the status of `space_name`.

    Args:
        app_context: The caller's context.
        space_name: The space to report on.
        cached_session: A context manager that locks and yields a daemon's session. It is exited before the sources
            are checked, which can block on a slow disk. If it is None or yields None, a read session is opened.
    """
    status = None
    with cached_session or nullcontext() as session:
        if session:
            status = _compute_counts(app_context, session)
    if session is None or status is None:
        session = executor.open_read_session(app_context, space_name)
        status = _compute_counts(app_context, session)

    with session.database.read_transaction() as connection:
        daemon_address = instance_lock.read_daemon_address(app_context)
        job_records = load_jobs(connection) if daemon_address else {}
    jobs = [
        get_job_status(job_records[job_name], session.space_config.schedule)
        for job_name in SCHEDULED_JOB_NAMES
        if job_name in job_records
    ]
    daemon_problems = []
    if LABELS_RECORD_NAME in job_records:
        daemon_problems += job_records[LABELS_RECORD_NAME].message.splitlines()
    daemon_problems += [f"the {job.job} job failed: {job.note}" for job in jobs if job.failed]
    other_problems = [
        problem
        for problem in _iter_problems(app_context, session)
        if not any(problem in daemon_problem for daemon_problem in daemon_problems)
    ]
    return replace(status, problems=other_problems + daemon_problems, daemon=daemon_address, jobs=jobs)


def _compute_counts(app_context: AppContext, session: Session) -> Status:
    """Return the status of the space with `problems`, `daemon` and `jobs` left empty."""
    space = session.space
    states = space.get_text_column(internal_fields.STATE)
    with session.database.read_transaction() as connection:
        plans = load_plans(connection)
        standing_plan = plans.get(STANDING_PLAN_KEY) or plans.get(REQUESTED_PLAN_KEY)
        standing_snapshot = load_snapshot(connection, standing_plan)
        latest_plan = _find_latest_plan(plans)
        snapshot = load_snapshot(connection, latest_plan)
    facts = Facts(space, time.time())
    is_archived = states.isin(STATE_ARCHIVED) & facts.document_mask
    is_retained = facts.present_document_mask | is_archived

    pending_move_counts = {}
    under_replicated_rows = np.zeros(0, int)
    awaiting_count = 0
    # A plan has more rows than the session if a concurrent run has saved it since the session was loaded.
    if latest_plan and len(snapshot["action"]) <= facts.row_count:
        pending_move_counts = count_pending_moves(snapshot, facts.present_document_mask)
        required_copies = snapshot["copies"]
        is_retained_file = is_retained & facts.on_disk_mask
        retained_file_rows = np.flatnonzero(is_retained_file[: len(required_copies)])
        under_replicated_rows = session.find_under_replicated_rows(retained_file_rows, required_copies)
        if len(under_replicated_rows):
            device_count = session.load_replica_index(active_steps=()).count_devices(session.target_paths.vaults)
            possible_copies = np.minimum(required_copies, device_count)
            awaiting_count = len(session.find_under_replicated_rows(under_replicated_rows, possible_copies))
    overdue_rows = _select_retained_rows(standing_snapshot["overdue"], is_retained)
    single_device_rows = _select_retained_rows(standing_snapshot["records"], is_retained)
    next_step = None
    if len(single_device_rows):
        from ebbtide.engine.service.admin.single_device_records import find_single_device_records

        single_device_rows, next_step = find_single_device_records(
            session, single_device_rows, standing_snapshot["copies"]
        )
    is_current_relation = np.isnan(space.relations.until)
    return Status(
        space=session.space_name,
        documents=int(facts.present_document_mask.sum()),
        events=len(space.events.time),
        relations=int(is_current_relation.sum()),
        last_run=format_timestamp(latest_plan.time) if latest_plan else None,
        revision=latest_plan.revision if latest_plan else None,
        waiting=pending_move_counts,
        short_of_copies=len(under_replicated_rows),
        awaiting_copies=awaiting_count,
        overdue=space.ids.decode(overdue_rows),
        single_device_records=space.ids.decode(single_device_rows),
        single_device_next_step=app_context.format_notice(next_step) if next_step else None,
        archived=int(is_archived.sum()),
        trashed=int(states.isin(STATE_TRASHED).sum()),
        recalls=get_recall_status(facts),
        holds=len(session.holds),
        problems=[],
        daemon=None,
        jobs=[],
    )


def _select_retained_rows(rows: RowIndices, is_retained: Mask) -> RowIndices:
    """Return those of a plan's `rows` that are in `is_retained`, which is shorter if the plan is newer."""
    rows = rows[rows < len(is_retained)]
    return rows[is_retained[rows]]


def _find_latest_plan(plans: dict[int, PlanRecord]) -> PlanRecord | None:
    return max(plans.values(), key=lambda plan: (plan.time, plan.key), default=None)


def get_job_status(record: JobRecord, schedule_config: ScheduleConfig) -> JobStatus:
    """Combine the stored `record` of a job with its next due time according to `schedule_config`."""
    schedule = getattr(schedule_config, record.name)
    due_time = schedules.get_next_due_time(schedule, record.last_start_time)
    return JobStatus(
        job=record.name,
        schedule=schedule,
        last_run=format_timestamp(record.last_start_time) if record.has_run else None,
        next_run=format_timestamp(due_time) if due_time else None,
        failed=record.has_failed,
        note=record.message,
    )


def _iter_problems(app_context: AppContext, session: Session) -> Iterator[str]:
    yield from _list_source_problems(app_context, session)
    yield from list_hold_problems(session)
    yield from _iter_settings_problems(app_context, session.space_name)
    yield from _iter_destination_problems(session)


def _list_source_problems(app_context: AppContext, session: Session) -> list[str]:
    """Return a message for each offline source or, if none is offline, for each failure of the latest plan's scan."""
    latest_plan = _find_latest_plan(session.plan_records)
    offline_messages = [
        f"{path} is offline"
        for _, path in app_context.get_space_sources(session.space_name).kinds_and_paths
        if check_source_availability(path) is SourceAvailability.OFFLINE
    ]
    if offline_messages or not latest_plan:
        return offline_messages
    return [f"at the last run, {failure}" for failure in latest_plan.failures]


def _iter_settings_problems(app_context: AppContext, space_name: str) -> Iterator[str]:
    """Yield a message if the settings cannot be loaded, and one for each rule set that was edited after deployment."""
    if error_message := find_settings_error(app_context, space_name):
        yield error_message
    for rule_set in load_deployed_rule_sets(app_context, app_context.list_space_rule_sets(space_name)):
        if origin_path := rule_set.repository.find_modified_origin():
            notice = Notice(f"{origin_path} has changed since it was deployed", Remedy.REDEPLOY_RULE_SET)
            yield app_context.format_notice(notice)


def _iter_destination_problems(session: Session) -> Iterator[str]:
    """Yield a message for each offline archive or local vault, and for each kind of failed integrity check."""
    file_system = get_file_system()
    target_paths = session.target_paths
    local_vaults = [vault for vault in target_paths.vaults if not is_url(vault)]
    for directory in (target_paths.archive_directory, *local_vaults):
        if not file_system.is_directory(directory) and target_paths.is_in_use(directory):
            yield f"{directory} is offline"
    with session.database.read_transaction() as connection:
        failure_counts = journal.count_integrity_failures(connection)
    for integrity_status, copy_count in failure_counts.items():
        yield f"the last verification found {format_count(copy_count, 'copy', 'copies')} {integrity_status}"
