"""Reports the disk usage and the duplicates of a directory. Neither changes the sources or the plans of the space."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions import selection
from ebbtide.engine.actions.disk_usage import UsageColumns, UsageTree
from ebbtide.engine.actions.duplicate_groups import DuplicateGroup, DuplicateGrouper
from ebbtide.engine.actions.plan import Plan
from ebbtide.engine.errors import BadInput
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.service.content.updater import ContentUpdater
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.ingest.scan import scan_sources
from ebbtide.engine.service.ingest.space_transfer import import_state_from_other_spaces
from ebbtide.engine.service.planning.planner import mask_scope
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, Session, load_space_settings
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space.disk_inventory import DiskInventory
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.usage_report import UsageReport


class TreeLimits(NamedTuple):
    max_depth: int
    max_children: int


class DuplicateReport(NamedTuple):
    groups: list[DuplicateGroup]
    reclaimable_bytes: int  # a file that is in several groups counts once


def measure_usage(
    app_context: AppContext, space_name: str, directory: str | None, limits: TreeLimits
) -> tuple[UsageReport, ScanContext]:
    """Scan and assess the space, and return the usage of `directory` or of all its directory sources."""
    settings = load_space_settings(app_context, space_name, PlanOptions())
    with _scan_space(app_context, space_name, directory) as (session, scan_context):
        facts = ContentUpdater(session, settings, will_be_stored=scan_context.will_be_stored).facts
        assessment = session.assess_space(settings, source_failures=scan_context.failures, facts=facts)
    if not scan_context.load_inventory:
        return UsageReport([], []), scan_context
    app_context.on_progress("Measuring hidden and cache directories")
    inventory = scan_context.load_inventory(directory, scan_context.now)
    return build_usage_report(inventory, build_usage_columns(session, assessment), limits), scan_context


def build_usage_columns(session: Session, assessment: Assessment) -> UsageColumns:
    kept_mask = selection.mask_kept_by_condense(assessment, session.space_config.condense_keeps)
    rows = np.flatnonzero(assessment.facts.present_document_mask)
    return UsageColumns.from_plan(Plan(assessment, rows, condense_kept_mask=kept_mask))


def build_usage_report(
    inventory: DiskInventory, columns: UsageColumns, limits: TreeLimits, *, is_admin: bool = True
) -> UsageReport:
    """Return the report for `inventory`. Only an admin sees the Trash and the names of unlisted entries."""
    nodes = list(UsageTree(inventory, columns).iter_nodes(*limits, include_unlisted=is_admin))
    top_paths = [node.path for node in nodes if node.depth == 0]
    return UsageReport(nodes, get_file_system().measure_trashes(top_paths) if is_admin else [])


def find_duplicates(
    app_context: AppContext, space_name: str, directory: str | None
) -> tuple[DuplicateReport, ScanContext]:
    """Scan the space, and return the groups of duplicates that have a file in `directory`, or all groups."""
    with _scan_space(app_context, space_name, directory) as (session, scan_context):
        facts = Facts(session.space, scan_context.now)
    grouper = DuplicateGrouper(facts, mask_scope(facts, directory))
    return DuplicateReport(grouper.list_groups(), grouper.total_reclaimable_bytes), scan_context


@contextmanager
def _scan_space(
    app_context: AppContext, space_name: str, directory: str | None
) -> Iterator[tuple[Session, ScanContext]]:
    """Scan the sources and `directory`. The space is saved after the block, unless no source covers `directory`.

    Raises:
        BadInput: `directory` is not a directory, or there is nothing to scan.
    """
    roots = app_context.get_space_sources(space_name).list_scanned_directories()
    if directory and not get_file_system().is_directory(directory):
        raise BadInput(f"{directory} is not a directory")
    if not directory and not roots:
        raise BadInput(f"space '{space_name}' has no directory as a source; name a directory")
    if not directory or any(is_within_directory(directory, root) for root in roots):
        with executor.open_write_session(app_context, space_name) as session:
            scan_context = scan_sources(app_context, space_name, session.space, time.time())
            import_state_from_other_spaces(session)
            yield session, scan_context
            session.save_changes()
        return
    session = executor.open_read_session(app_context, space_name)
    cache_path = app_context.state_directory.checksum_cache_path
    yield (
        session,
        scan_sources(
            app_context,
            space_name,
            session.space,
            time.time(),
            directory,
            will_be_stored=False,
            checksum_cache_path=cache_path,
        ),
    )
