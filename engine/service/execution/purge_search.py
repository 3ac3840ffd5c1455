"""Finds the files that a purge must erase although the journal does not list them, and those that it must skip."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ebbtide.engine.actions.steps import Action, Step, StepDirection
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.globs import compile_exclude_patterns
from ebbtide.engine.space.paths import is_within_directory
from ebbtide.engine.space.schema import STATE_DELETED
from ebbtide.engine.store.journal import StepFilter

_EDITOR_FILE_TEMPLATES = (".{}.swp", ".{}.swo", ".{}.kate-swp", "#{}#", "{}~")


@dataclass
class PurgeSearchResult:
    """The steps that erase what a search has found, and the paths that may hold purged content but are skipped."""

    erase_steps: list[Step] = field(default_factory=list)
    skip_reasons_by_path: dict[str, str] = field(default_factory=dict)


def find_in_trash(
    session: Session, directories: Sequence[str], rows: Collection[int], tracked_destinations: set[str]
) -> PurgeSearchResult:
    """Find manually trashed files: all from `directories`, and the documents `rows` under any of their past paths.

    A file from `directories` gets a row in the space if it has none.

    Args:
        tracked_destinations: The paths in the Trash that the journal lists, which are ignored.
    """
    space = session.space
    rows = set(rows)
    rows_by_path = {
        change.previous_value: change.thing for change in space.history if change.field == "id" and change.thing in rows
    }
    rows_by_path |= {space.ids.values[row]: row for row in rows}
    document_paths = [path for path in rows_by_path if path.startswith("/")]
    trashed_steps = {
        step.destination: step
        for path in (*directories, *document_paths)
        for step in session.get_target(Action.TRASH).find_stored_files(path)
        if step.destination not in tracked_destinations
    }.values()
    # Trashing a file updates its ctime, so the last entry for a path is the file that was trashed last.
    steps_by_ctime = sorted(trashed_steps, key=lambda step: step.detail.require_fingerprint().ctime)
    latest_steps_by_path = {step.path: step for step in steps_by_ctime}

    result = PurgeSearchResult()
    for step in trashed_steps:
        row: int | None
        if step.detail.is_origin_guessed:
            row = _find_row_by_fingerprint(session, step, rows, directories)
        elif any(is_within_directory(step.path, directory) for directory in directories):
            row = _get_or_create_deleted_row(session, step.path)
        else:
            row = rows_by_path.get(step.path)
            is_latest = latest_steps_by_path[step.path] is step
            if row is not None and not _matches_document(session, step, row, is_latest=is_latest):
                row = None

        if row is not None:
            step.thing = row
            step.direction = StepDirection.ERASE
            result.erase_steps.append(step)
        elif not step.detail.is_origin_guessed or _has_same_file_name(step, rows_by_path):
            result.skip_reasons_by_path[step.destination] = (
                "it has the same name, but is not known to be the same document"
            )
    return result


def _has_same_file_name(trashed_step: Step, document_paths: Collection[str]) -> bool:
    """Return whether a file in the Trash has the name of both its guessed origin and one of `document_paths`."""
    file_name = os.path.basename(trashed_step.destination)
    if file_name != os.path.basename(trashed_step.path):
        return False
    return any(os.path.basename(path) == file_name for path in document_paths)


def _get_or_create_deleted_row(session: Session, path: str) -> int:
    """Return the row of `path`. If there is none, create one in the deleted state."""
    space = session.space
    is_new = path not in space.ids.codes_by_value
    rows = space.get_or_create_rows([path])
    if is_new:
        space.set_field(internal_fields.STATE, rows, STATE_DELETED)
    return int(rows[0])


def _find_row_by_fingerprint(
    session: Session, trashed_step: Step, rows: Collection[int], directories: Sequence[str]
) -> int | None:
    """Return the document among `rows` or in `directories` that had the inode, size and mtime of a trashed file."""
    space = session.space
    fingerprint = trashed_step.detail.require_fingerprint()
    is_match = (
        (space.get_numeric_column(internal_fields.INODE) == fingerprint.inode)
        & (space.get_numeric_column("size") == fingerprint.size)
        & (space.get_numeric_column(internal_fields.MTIME) == fingerprint.mtime)
    )
    for row in np.flatnonzero(is_match).tolist():
        if row in rows or any(is_within_directory(space.ids.values[row], directory) for directory in directories):
            return int(row)
    return None


def _matches_document(session: Session, trashed_step: Step, row: int, *, is_latest: bool) -> bool:
    """Return whether a trashed file is the document `row` itself, or has the content of one of its versions.

    Args:
        is_latest: No other file from the same path was trashed later.
    """
    space = session.space
    document_path = space.ids.values[row]
    is_deleted = space.get_text_column(internal_fields.STATE)[row] == STATE_DELETED
    if is_latest and is_deleted and document_path == trashed_step.path:
        return True
    version_digests = {step.detail.digest for step in session.load_steps(StepFilter(rows=[row]))}
    with suppress(OSError):
        version_digests.add(session.vault_target.compute_digest(document_path))
    with suppress(OSError):
        return session.vault_target.compute_digest(trashed_step.destination) in version_digests
    return False


def find_unscanned_files(session: Session, directory: str, covered_paths: set[str]) -> PurgeSearchResult:
    """Find the hidden files, caches and symlinks in `directory`, which no scan lists.

    Args:
        covered_paths: The files that already have an erase step, which are ignored.

    Raises:
        OperationRejectedError: One of the files is on hold, or could be a held file that has vanished.
    """
    file_system = get_file_system()
    exclude_patterns = compile_exclude_patterns(session.space_config.exclude)
    protected_paths = _list_protected_paths(session)
    managed_directories = set(session.app_context.config_file.list_managed_directories())
    general_skip_reason = _find_general_skip_reason(session, directory)
    earliest_vanish_time = min((hold.get_vanish_time(session.space) for hold in session.holds), default=np.inf)
    result = PurgeSearchResult()

    def skip_unreadable_path(error: OSError) -> None:
        result.skip_reasons_by_path[os.fspath(error.filename)] = "it cannot be read"

    for parent, directory_names, file_names in file_system.walk_directory(directory, on_error=skip_unreadable_path):
        for name in (*directory_names, *file_names):
            path = os.path.join(parent, name)
            if path in protected_paths or (exclude_patterns and exclude_patterns.is_match(path)):
                result.skip_reasons_by_path[path] = "it is excluded, or another source reads it"
            elif name in file_names and path not in covered_paths:
                fingerprint = file_system.read_fingerprint(path)
                _require_no_hold(session, path, may_be_vanished_file=fingerprint.ctime > earliest_vanish_time)
                if general_skip_reason:
                    result.skip_reasons_by_path[path] = general_skip_reason
                    continue
                erase_step = Step(
                    Action.ORIGINAL,
                    thing=_get_or_create_deleted_row(session, directory),
                    path=path,
                    destination=path,
                    size=int(fingerprint.size),
                    direction=StepDirection.ERASE,
                )
                result.erase_steps.append(erase_step)
        # Removing a name from `directory_names` keeps the walk out of that directory.
        skipped_paths = managed_directories | result.skip_reasons_by_path.keys()
        directory_names[:] = [name for name in directory_names if os.path.join(parent, name) not in skipped_paths]
    return result


def _list_protected_paths(session: Session) -> set[str]:
    """Return the source roots of the other spaces, and the read-only source roots of this one."""
    app_context = session.app_context
    other_space_roots = {
        root
        for space_name in app_context.config_file.space_configs
        if space_name != session.space_name
        for root in app_context.get_space_sources(space_name).list_document_roots()
    }
    return other_space_roots | set(app_context.get_space_sources(session.space_name).list_read_only_roots())


def _find_general_skip_reason(session: Session, directory: str) -> str | None:
    """Return why no unscanned file in `directory` may be erased, or None if they may."""
    if any(hold.condition_text for hold in session.holds):
        return "a hold on a condition may cover it"
    home_directory = get_file_system().resolve_real_path(str(Path.home()))
    if is_within_directory(home_directory, directory):
        return "it is a hidden file or a cache of the home directory"
    return None


def _require_no_hold(session: Session, path: str, *, may_be_vanished_file: bool) -> None:
    """Raise `OperationRejectedError` if a hold covers `path`, or if it may be a held file that has vanished."""
    for hold in session.holds:
        if hold.path and is_within_directory(path, hold.path):
            raise OperationRejectedError(f"{path} is on hold {hold.key}; nothing was erased")
    if may_be_vanished_file:
        raise OperationRejectedError(
            Notice(f"{path} could be a held file that has vanished; nothing was erased", Remedy.SHOW_STATUS)
        )


def find_editor_files(path: str) -> Iterator[str]:
    """Yield the swap and autosave files that editors keep next to `path`."""
    directory, file_name = os.path.split(path)
    file_system = get_file_system()
    for template in _EDITOR_FILE_TEMPLATES:
        candidate_path = os.path.join(directory, template.format(file_name))
        if file_system.is_regular_file(candidate_path):
            yield candidate_path


def build_displaced_file_erase_steps(session: Session, rows: Sequence[int]) -> Iterator[Step]:
    """Yield a step that erases each file in which `verify` has kept replaced bytes of the documents `rows`."""
    file_system = get_file_system()
    for step in session.load_steps(StepFilter(rows=rows, direction=StepDirection.DO)):
        for path in step.detail.displaced_paths or ():
            if step.action == Action.PRESERVE:
                detail = step.detail.copy()
                detail.is_single_file = True
                yield Step(Action.PRESERVE, step.thing, step.path, path, direction=StepDirection.ERASE, detail=detail)
            elif file_system.exists(path, follow_symlinks=False):
                yield Step(Action.ORIGINAL, step.thing, step.path, path, direction=StepDirection.ERASE)
