"""Removes the directories that a run has emptied, and recreates them when a file is restored into them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from ebbtide.engine.actions.directory_units import get_hierarchy, mask_movable_directories
from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.step_detail import FileMetadata
from ebbtide.engine.actions.steps import Step, StepState
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.policy.decisions import NOTHING_FORBIDDEN
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.directory_hierarchy import CurrentPathResolver
from ebbtide.engine.space.paths import iter_ancestors
from ebbtide.engine.space.schema import STATE_ARCHIVED
from ebbtide.engine.store import journal


def find_emptied_directories(assessment: Assessment, moves: Iterable[Step]) -> dict[str, int]:
    """Return the rows, by path and deepest first, of the directories that only the done `moves` had kept filled."""
    facts = assessment.facts
    is_moved = np.zeros(facts.row_count, bool)
    is_moved[[move.thing for move in moves if move.state == StepState.DONE]] = True
    hierarchy = get_hierarchy(facts)
    is_candidate = hierarchy.mask_ancestors(hierarchy.count_children(is_moved) > 0) & mask_movable_directories(facts)
    is_candidate &= ~hierarchy.mask_ancestors(hierarchy.count_children(facts.present_document_mask & ~is_moved) > 0)
    is_candidate &= assessment.decisions.restrictions.min_forbidden_harm[hierarchy.rows] == NOTHING_FORBIDDEN
    candidates = sorted(((facts.ids[row], row) for row in hierarchy.rows[is_candidate].tolist()), reverse=True)
    if not candidates:
        return {}
    file_system = get_file_system()
    open_paths = file_system.list_open_paths()
    rows_by_path: dict[str, int] = {}
    for path, row in candidates:
        with suppress(OSError):
            names = file_system.list_directory(path)
            if path not in open_paths and all(f"{path}/{name}" in rows_by_path for name in names):
                rows_by_path[path] = row
    return rows_by_path


def remove_emptied_directories(session: Session, run: RunRecord, rows_by_path: dict[str, int]) -> None:
    """Journal the metadata of the directories `rows_by_path` in `run`, then remove those that are still empty."""
    if not rows_by_path:
        return
    file_system = get_file_system()
    for path, row in rows_by_path.items():
        with suppress(OSError):
            run.removed_directories[row] = file_system.read_metadata(path)
    with session.database.write_transaction() as connection:
        journal.save_run(connection, run)
    for path, row in rows_by_path.items():
        if row in run.removed_directories and not file_system.try_remove_empty_directory(path):
            del run.removed_directories[row]
    # Unlike a deleted directory, an archived one remains related to its archived documents.
    removed_rows = np.array(list(run.removed_directories), int)
    session.space.set_field(internal_fields.STATE, removed_rows, STATE_ARCHIVED, run.time)


def recreate_removed_directories(session: Session, restore_steps: Sequence[Step]) -> None:
    """Create each missing directory above `restore_steps` that a run has removed, with its former attributes."""
    resolver = CurrentPathResolver(session.space)
    metadata_by_path: dict[str, FileMetadata] = {
        resolver.resolve_path(row, session.space.ids.values[row]): metadata
        for run in session.load_runs()
        for row, metadata in run.removed_directories.items()
    }
    if not metadata_by_path:
        return
    parent_paths = {
        os.path.dirname(step.path)
        for step in restore_steps
        if session.get_target(step.action).is_destination_present(step)
    }
    required_paths = {ancestor for path in parent_paths for ancestor in iter_ancestors(path)}
    for path in sorted(required_paths & metadata_by_path.keys()):
        get_file_system().try_create_directory(path, metadata_by_path[path])
