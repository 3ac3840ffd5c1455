"""Scans all sources of a space, and then applies the results of the enrichers."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ebbtide.engine.actions.steps import Action
from ebbtide.engine.errors import BadInput, EbbtideError
from ebbtide.engine.service.enriching import load_enrichers
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.sources import DIRECTORY_SOURCE_KINDS, ScanContext, Source, load_source_class
from ebbtide.engine.service.watcher import WatchState
from ebbtide.engine.space.schema import DIRECTORY_SOURCE
from ebbtide.engine.space.space import Space
from ebbtide.engine.store import journal

_FALLBACK_READER_KIND = "context"  # a built-in reader, which is always installed


def scan_sources(
    app_context: AppContext,
    space_name: str,
    space: Space,
    now: float,
    extra_directory: str | None = None,
    will_be_stored: bool = True,
    get_watch_state: Callable[[Source], WatchState] | None = None,
    scope_directory: str | None = None,
    checksum_cache_path: Path | None = None,
) -> ScanContext:
    """Update `space` in memory from its sources and enrichers.

    Args:
        app_context: The application context.
        space_name: The name under which `space` is configured.
        space: The space to update.
        now: The time of the scan.
        extra_directory: A directory to scan although it is not a configured source.
        will_be_stored: Whether the caller will save `space`.
        get_watch_state: Returns the daemon's state for a source. With it, sources that have not changed are skipped.
        scope_directory: The only directory that must be current. The rest may be taken from a recent scan.
        checksum_cache_path: The file in which a scan that is not stored keeps the checksums of files.

    Returns:
        The context of the scan, with its notices and failures.
    """
    extra_directories = [extra_directory] if extra_directory else []
    scan_context = create_scan_context(app_context, space_name, space, now, will_be_stored, extra_directories)
    scan_context.scope_directory = scope_directory
    scan_context.checksum_cache_path = checksum_cache_path
    has_scanned_directories = False
    for source in _create_sources(app_context, space_name, scan_context):
        watch_state = get_watch_state(source) if get_watch_state else None
        scan_context.watch_state = watch_state
        is_rescan_required = has_scanned_directories and source.rescans_on_directory_change
        if watch_state and not watch_state.is_scan_due and not is_rescan_required:
            scan_context.failures += watch_state.failures
            scan_context.failures_by_path |= watch_state.failures_by_path
            continue
        _scan_source(source, scan_context)
        if source.kind == DIRECTORY_SOURCE:
            has_scanned_directories = True
    _apply_enrichers(app_context, scan_context)
    return scan_context


def create_scan_context(
    app_context: AppContext,
    space_name: str,
    space: Space,
    now: float,
    will_be_stored: bool,
    extra_directories: list[str],
) -> ScanContext:
    """Build the context for a scan of the configured sources of `space_name` and of `extra_directories`."""
    space_config = app_context.get_space_config(space_name)
    reserved_directories = _list_reserved_directories(app_context, space_name)
    space_sources = app_context.get_space_sources(space_name)
    scan_context = ScanContext(
        space=space,
        now=now,
        exclude_patterns=space_config.exclude,
        reserved_directories=reserved_directories,
        allow_moving_synced_files=space_config.move_synced,
        find_override_file=app_context.state_directory.find_override_file,
        on_progress=app_context.on_progress,
        will_be_stored=will_be_stored,
        preferred_directories=list(map(app_context.state_directory.resolve_path, space_config.keep_copies_in)),
        scanned_directories=[*dict.fromkeys(space_sources.list_scanned_directories()), *extra_directories],
        document_roots=[*dict.fromkeys(space_sources.list_document_roots()), *extra_directories],
        scan_cache_path=app_context.state_directory.get_scan_cache_path(space_name) if will_be_stored else None,
        find_archive_paths=partial(_find_archive_paths, app_context, space_name),
    )
    archive_path = app_context.state_directory.resolve_path(space_config.archive)
    if (
        scan_context.scanned_directories
        and not space_config.allow_unencrypted
        and not get_file_system().is_encrypted(archive_path)
    ):
        scan_context.unencrypted_archive_path = archive_path
    return scan_context


def _find_archive_paths(app_context: AppContext, space_name: str, rows: Sequence[int]) -> dict[int, str]:
    step_filter = journal.StepFilter(rows=rows, actions=(Action.ARCHIVE, Action.CONDENSE), only_active=True)
    with app_context.open_database(space_name).read_transaction() as connection:
        return {step.thing: step.destination for step in journal.load_steps(connection, step_filter)}


def _list_reserved_directories(app_context: AppContext, space_name: str) -> list[str]:
    """Return the directories that Ebbtide manages, and the document roots of all spaces except `space_name`."""
    directories = list(app_context.config_file.list_managed_directories())
    for other_space_name in app_context.config_file.space_configs:
        if other_space_name != space_name:
            directories += app_context.get_space_sources(other_space_name).list_document_roots()
    return directories


def _create_sources(app_context: AppContext, space_name: str, scan_context: ScanContext) -> list[Source]:
    """Return one source for each kind that is configured or still has data in the space, in scan order."""
    space = scan_context.space
    # A source whose last path was removed must still run, to retract its things.
    paths_by_kind: dict[str, list[str]] = {kind: [] for kind, units in space.units.items() if len(units.key)}
    if scan_context.scanned_directories or space.plugin_state.get(DIRECTORY_SOURCE):
        paths_by_kind[DIRECTORY_SOURCE] = scan_context.scanned_directories
    for kind, path in dict.fromkeys(app_context.get_space_sources(space_name).kinds_and_paths):
        if kind not in DIRECTORY_SOURCE_KINDS:
            paths_by_kind.setdefault(kind, []).append(path)
    sources = [_create_source(kind, scan_context, paths) for kind, paths in paths_by_kind.items()]
    return sorted(sources, key=lambda source: (source.scan_order, source.kind))


def _create_source(kind: str, scan_context: ScanContext, paths: list[str]) -> Source:
    if paths:
        return load_source_class(kind)(kind, scan_context, paths)
    # The plug-in of a removed source may have been uninstalled. Without paths, all readers behave the same.
    plugin_name = DIRECTORY_SOURCE if kind == DIRECTORY_SOURCE else _FALLBACK_READER_KIND
    return load_source_class(plugin_name)(kind, scan_context, [])


def _scan_source(source: Source, scan_context: ScanContext) -> None:
    """Run `source`. If it raises an exception, roll back its changes to the space and record a failure.

    Outside the daemon, `BadInput` propagates instead.
    """
    space = scan_context.space
    watch_state = scan_context.watch_state
    previous_failure_count = len(scan_context.failures)
    snapshot = space.create_snapshot()
    try:
        source.update_space()
    except Exception as error:
        if isinstance(error, BadInput) and not watch_state:
            raise
        space.restore_snapshot(snapshot)
        failure = f"{', '.join(source.paths)} cannot be read ({type(error).__name__}: {error})"
        scan_context.report_failure(failure, *source.paths)
        if watch_state:
            watch_state.source_cache.clear()
    if watch_state:
        watch_state.failures = scan_context.failures[previous_failure_count:]
        watch_state.failures_by_path = {
            path: failure for path, failure in scan_context.failures_by_path.items() if failure in watch_state.failures
        }


def _apply_enrichers(app_context: AppContext, scan_context: ScanContext) -> None:
    """Copy the results of each enricher into the space, and record a failure if they cannot be read."""
    for enricher_name, enricher in load_enrichers().items():
        scan_context.supplied_fields.update(enricher.supplied_fields)
        try:
            enricher.enrich_space(app_context, scan_context.space)
        except (EbbtideError, OSError) as error:
            scan_context.failures.append(f"the analysis of {enricher_name} cannot be read ({error})")
