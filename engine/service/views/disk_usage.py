"""Reports disk usage from the listing that the daemon keeps in memory."""

import time

from ebbtide.engine.errors import BadInput
from ebbtide.engine.service.daemon.space_cache import SpaceCache
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.planning.disk_survey import TreeLimits, build_usage_columns, build_usage_report
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.usage_report import UsageReport


def load_usage_report(
    space_cache: SpaceCache,
    app_context: AppContext,
    directory: str | None,
    limits: TreeLimits,
    max_age_seconds: float = 0,
) -> UsageReport:
    """Return the usage of `directory`, or of all directory sources.

    The daemon watches no unlisted entry, so it measures those again if their results are older than `max_age_seconds`.

    Raises:
        BadInput: `directory` is not a directory in a source. Only an admin may name one that no scan lists.
    """
    min_measurement_time = time.time() - max_age_seconds
    is_admin = app_context.access_control.has_role("admin")
    roots = app_context.get_space_sources(space_cache.space_name).list_scanned_directories()
    with space_cache.refresh_and_lock() as (session, assessment):
        if directory and directory not in roots:
            row = session.space.ids.codes_by_value.get(directory)
            is_listed = (
                row is not None and assessment.facts.on_disk_mask[row] and not assessment.facts.document_mask[row]
            )
            if not (is_listed or is_admin) or not _is_directory_in_source(directory, roots):
                raise BadInput(
                    f"directory: {directory!a} is not a directory in a source of space '{session.space_name}'"
                )
        load_inventory = space_cache.inventory_loader
        columns = assessment.facts.get_or_compute("usage", lambda: build_usage_columns(session, assessment))
    if not load_inventory:
        return UsageReport([], [])
    return build_usage_report(load_inventory(directory, min_measurement_time), columns, limits, is_admin=is_admin)


def _is_directory_in_source(directory: str, roots: list[str]) -> bool:
    file_system = get_file_system()
    return (
        any(is_within_directory(directory, root) for root in roots)
        and file_system.is_directory(directory)
        and file_system.resolve_real_path(directory) == directory
    )
