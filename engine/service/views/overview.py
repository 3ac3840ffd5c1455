"""Loads the data of the overview page: a space's statistics, pending steps, source health and jobs."""

from dataclasses import dataclass

import numpy as np

from ebbtide.engine.actions.plan import DocumentTotals
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.admin.single_device_records import find_single_device_records
from ebbtide.engine.service.admin.status import JobStatus, get_job_status
from ebbtide.engine.service.daemon.space_cache import SpaceCache, SpaceView
from ebbtide.engine.service.execution.approval import ReviewGroup
from ebbtide.engine.service.notices import Notice
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import SCHEDULED_JOB_NAMES, ScheduleConfig
from ebbtide.engine.service.sources import SourceAvailability, check_source_availability
from ebbtide.engine.service.views import pending_steps
from ebbtide.engine.service.views.list_items import DocumentListItem, build_list_items, paginate_by_score
from ebbtide.engine.space.columns import Codes, FloatColumn, IntColumn
from ebbtide.engine.space.document_types import mask_record_files
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.space.schema import VALUES_BY_SLOT
from ebbtide.engine.store.jobs import load_jobs

HISTOGRAM_BIN_COUNT = 10
_MAX_DISPLAYED_ITEMS = 5


@dataclass(frozen=True)
class SourceHealth:
    kind: str
    path: str
    problem: str  # "" if the source is healthy


@dataclass(frozen=True)
class SpaceStatistics:
    total: DocumentTotals
    histogram: list[list[int]]  # document counts, indexed by buoyancy bin and then by preservation value bin
    totals_by_slot: dict[str, dict[str, DocumentTotals]]
    under_replicated_total: DocumentTotals
    top_under_replicated_items: list[DocumentListItem]
    single_device_record_count: int
    top_single_device_items: list[DocumentListItem]
    single_device_next_step: Notice | None


@dataclass(frozen=True)
class SpaceOverview:
    statistics: SpaceStatistics
    pending_groups: list[ReviewGroup]
    source_health: list[SourceHealth]
    problems: list[str]
    job_statuses: list[JobStatus]


def load_overview(space_cache: SpaceCache, app_context: AppContext) -> SpaceOverview:
    """Return the overview for the user of `app_context`. Only an admin sees an error in the configuration."""
    with space_cache.refresh_and_lock() as view:
        statistics = view.assessment.facts.get_or_compute("overview", lambda: _compute_statistics(view))
        pending_groups = pending_steps.get_review_groups(view)
        schedule = view.session.space_config.schedule
    job_statuses = _load_job_statuses(space_cache, schedule)
    source_health = check_source_health(space_cache)

    problems = [f"No file is moved while {failure}." for failure in space_cache.source_failures]
    config_error_message = space_cache.config_reloader.error_message
    if config_error_message and app_context.access_control.has_role("admin"):
        problems.append(config_error_message)
    problems += space_cache.problems
    problems += [f"The {status.job} job failed: {status.note}" for status in job_statuses if status.failed]
    return SpaceOverview(statistics, pending_groups, source_health, problems, job_statuses)


def check_source_health(space_cache: SpaceCache) -> list[SourceHealth]:
    app_context = space_cache.config_reloader.reload_if_changed()
    return [
        SourceHealth(kind, redact_passwords(path), _describe_source_problem(path, space_cache.source_failures_by_path))
        for kind, path in app_context.get_space_sources(space_cache.space_name).kinds_and_paths
    ]


def _describe_source_problem(source_path: str, failures_by_path: dict[str, str]) -> str:
    """Return "offline", or else the first failure of `source_path` or of a file below it, or else ""."""
    if check_source_availability(source_path) is SourceAvailability.OFFLINE:
        return "offline"
    failures = (failure for path, failure in failures_by_path.items() if is_within_directory(path, source_path))
    return next(failures, "")


def _load_job_statuses(space_cache: SpaceCache, schedule: ScheduleConfig) -> list[JobStatus]:
    """Return the statuses of the jobs in order of their next run. Jobs without a next run come last."""
    with space_cache.database.read_transaction() as connection:
        records_by_name = load_jobs(connection)
    statuses = [
        get_job_status(records_by_name[job_name], schedule)
        for job_name in SCHEDULED_JOB_NAMES
        if job_name in records_by_name
    ]
    return sorted(statuses, key=lambda status: (not status.next_run, status.next_run or ""))


def _compute_statistics(view: SpaceView) -> SpaceStatistics:
    facts = view.assessment.facts
    slot_values = view.assessment.decisions.slot_values
    sizes = facts.get_numeric_column("size")
    buoyancy = facts.get_numeric_column("buoyancy")
    preservation_values = facts.get_numeric_column("preservation_value")

    document_rows = np.flatnonzero(facts.present_document_mask)
    document_sizes: FloatColumn = np.nan_to_num(sizes[document_rows])
    totals_by_slot = {
        slot: _compute_totals_by_value(slot, slot_values[slot][document_rows], document_sizes)
        for slot in ("category", "action")
    }

    on_disk_rows = document_rows[facts.on_disk_mask[document_rows]]
    under_replicated_rows = view.session.find_under_replicated_rows(on_disk_rows, slot_values["copies"])
    under_replicated_bytes = float(np.nansum(sizes[under_replicated_rows]))
    top_rows = paginate_by_score(under_replicated_rows, preservation_values, slice(_MAX_DISPLAYED_ITEMS))
    record_rows = np.flatnonzero(mask_record_files(facts))
    single_device_rows, next_step = find_single_device_records(view.session, record_rows, slot_values["copies"])
    top_record_rows = paginate_by_score(single_device_rows, preservation_values, slice(_MAX_DISPLAYED_ITEMS))
    return SpaceStatistics(
        total=DocumentTotals(len(document_rows), float(document_sizes.sum())),
        histogram=_compute_histogram(buoyancy[document_rows], preservation_values[document_rows]),
        totals_by_slot=totals_by_slot,
        under_replicated_total=DocumentTotals(len(under_replicated_rows), under_replicated_bytes),
        top_under_replicated_items=build_list_items(view.assessment, top_rows),
        single_device_record_count=len(single_device_rows),
        top_single_device_items=build_list_items(view.assessment, top_record_rows),
        single_device_next_step=next_step,
    )


def _compute_totals_by_value(slot: str, value_codes: Codes, sizes: FloatColumn) -> dict[str, DocumentTotals]:
    """Total the documents by their value of `slot`. A document with the code -1 has no value, and is omitted."""
    value_names = VALUES_BY_SLOT[slot]
    bin_indices = value_codes + 1
    bin_count = len(value_names) + 1
    document_counts = np.bincount(bin_indices, minlength=bin_count)[1:].tolist()
    total_sizes = np.bincount(bin_indices, weights=sizes, minlength=bin_count)[1:].tolist()
    return {
        value_name: DocumentTotals(document_count, size_bytes)
        for value_name, document_count, size_bytes in zip(value_names, document_counts, total_sizes, strict=True)
    }


def _compute_histogram(buoyancy: FloatColumn, preservation_values: FloatColumn) -> list[list[int]]:
    cell_indices = _compute_bin_indices(buoyancy) * HISTOGRAM_BIN_COUNT + _compute_bin_indices(preservation_values)
    cell_counts = np.bincount(cell_indices, minlength=HISTOGRAM_BIN_COUNT**2)
    histogram: list[list[int]] = cell_counts.reshape(HISTOGRAM_BIN_COUNT, HISTOGRAM_BIN_COUNT).tolist()
    return histogram


def _compute_bin_indices(scores: FloatColumn) -> IntColumn:
    """Return the histogram bin of each score between 0 and 1. NaN counts as 0."""
    scaled_scores: FloatColumn = np.nan_to_num(scores) * HISTOGRAM_BIN_COUNT
    bin_indices: IntColumn = np.clip(scaled_scores, 0, HISTOGRAM_BIN_COUNT - 1).astype(int)
    return bin_indices
