"""Rewrites the stored paths of a space after its files have moved to another directory."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from ebbtide.engine.actions.step_detail import StepDetail
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.home_directory import get_home_directory
from ebbtide.engine.space.paths import is_within_directory, mask_descendants
from ebbtide.engine.space.schema import DIRECTORY_SOURCE
from ebbtide.engine.store import journal
from ebbtide.engine.store.holds import update_hold

_LOCATION_KEY = "home"  # the key in `Space.plugin_state` of a `_StoredLocation`


class _StoredLocation(TypedDict):
    """The home and state directories at the time when the space was last opened. The keys are stored."""

    home: str
    state: str


def has_home_directory_moved(session: Session) -> bool:
    """Return whether sources that are configured with ~ now resolve to other paths than the space has stored."""
    location: _StoredLocation | None = session.space.plugin_state.get(_LOCATION_KEY)
    return bool(location and location["home"] != get_home_directory() and _list_home_relative_sources(session))


def reconcile_home_directory(session: Session) -> None:
    """Relocate the space if the home directory has moved, and record the current home directory in the space.

    Raises:
        OperationRejectedError: $HOME differs, but the files are still in the old home directory, as under sudo.
    """
    plugin_state = session.space.plugin_state
    old_location = plugin_state.get(_LOCATION_KEY) if has_home_directory_moved(session) else None
    new_location = _StoredLocation(home=get_home_directory(), state=str(session.app_context.state_directory.path))
    plugin_state[_LOCATION_KEY] = new_location
    if not old_location:
        return

    old_directory = old_location["home"]
    new_directory = new_location["home"]
    has_old_sources = _has_source_below(session, old_directory)
    has_new_sources = _has_source_below(session, new_directory)
    has_state_moved = old_location["state"] != new_location["state"]
    if has_old_sources and not (has_new_sources and has_state_moved):
        raise OperationRejectedError(
            f"the sources of space '{session.space_name}' are in {old_directory}, but $HOME is {new_directory}; "
            f"set HOME={old_directory}"
        )
    relocate_paths(session, old_directory, new_directory)
    session.app_context.on_message(
        f"The home directory has moved from {old_directory} to {new_directory}; the paths of space "
        f"'{session.space_name}' were updated."
    )


def _list_home_relative_sources(session: Session) -> list[str]:
    return [source.path for source in session.space_config.sources if source.path.partition("/")[0] == "~"]


def _has_source_below(session: Session, home_directory: str) -> bool:
    """Return whether any source that is configured with ~ exists if ~ stands for `home_directory`."""
    paths = (home_directory + raw_path.removeprefix("~") for raw_path in _list_home_relative_sources(session))
    return any(map(get_file_system().exists, paths))


def replace_path_prefix(value: Any, old_directory: str, new_directory: str) -> Any:
    """Return `value` with `old_directory` replaced in each path, also in lists and in the keys of dicts."""
    if isinstance(value, dict):
        pairs = [list(pair) for pair in value.items()]
        return dict(replace_path_prefix(pairs, old_directory, new_directory))
    if isinstance(value, list):
        return [replace_path_prefix(item, old_directory, new_directory) for item in value]
    if isinstance(value, str) and is_within_directory(value, old_directory):
        return new_directory + value.removeprefix(old_directory)
    return value


def relocate_paths(session: Session, old_directory: str, new_directory: str) -> int:
    """Rewrite ids, journal and holds in one transaction, and return the number of things that have moved."""
    space = session.space
    now = time.time()

    def relocate_value(value: Any) -> Any:
        return replace_path_prefix(value, old_directory, new_directory)

    # The appended slash makes `old_directory` itself match too.
    is_relocated = mask_descendants([thing_id + "/" for thing_id in space.ids.values], [old_directory])
    rows = np.flatnonzero(is_relocated)
    new_ids = relocate_value(space.ids.decode(rows))
    # A scan of the new directory may have added the same files as new things.
    occupied_rows = space.ids.find_codes(new_ids)
    conflicting_rows = np.setdiff1d(occupied_rows[occupied_rows >= 0], rows)
    space.release_ids(conflicting_rows.tolist(), now)
    space.ids.replace_values(rows.tolist(), new_ids)
    # Resetting the checksum prevents the new ctime of a restored file from counting as an edit.
    space.set_field(internal_fields.STAT_CHECKSUM, rows, np.zeros(len(rows)))
    if scanner_state := space.plugin_state.get(DIRECTORY_SOURCE):
        space.plugin_state[DIRECTORY_SOURCE] = relocate_value(scanner_state)
    with session.database.read_transaction() as connection:
        steps = journal.load_steps_below(connection, old_directory)
    for step in steps:
        step.destination = relocate_value(step.destination)
        if step.action != "pin":  # its symlink still has the old target, so the next run replaces it
            step.path = relocate_value(step.path)
        _relocate_detail(step.detail, relocate_value)
    session.holds = [
        replace(
            hold,
            path=relocate_value(hold.path),
            condition_text=_relocate_condition(hold.condition_text, old_directory, new_directory),
        )
        for hold in session.holds
    ]
    with session.database.write_transaction() as connection:
        session.stored_space.save_changes(connection)
        journal.update_step_paths(connection, steps)
        for hold in session.holds:
            update_hold(connection, hold)
        audit_log.record_action(session.app_context, connection, "relocate", f"{old_directory} to {new_directory}")
    session.has_user_changes = True
    return len(rows)


def _relocate_detail(detail: StepDetail, relocate_value: Callable[[Any], Any]) -> None:
    detail.root = relocate_value(detail.root)
    detail.vault = relocate_value(detail.vault)
    detail.source_path = relocate_value(detail.source_path)
    detail.original_path = relocate_value(detail.original_path)
    detail.trash_mount_point = relocate_value(detail.trash_mount_point)
    detail.displaced_paths = relocate_value(detail.displaced_paths)


def _relocate_condition(condition: str, old_directory: str, new_directory: str) -> str:
    """Return `condition` with `old_directory` replaced at the start of each string literal."""
    escaped_directory = re.sub(r"""["'\\]""", r"\\\g<0>", new_directory)
    literal_pattern = rf"""(?P<quote>["']){re.escape(old_directory)}(?=[/"'])"""
    return re.sub(literal_pattern, lambda match: match["quote"] + escaped_directory, condition)
