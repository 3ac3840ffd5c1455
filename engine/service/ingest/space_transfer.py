"""Imports the events, label and holds of a file that has moved to this space from another one."""

import os
import time
from collections.abc import Iterator

import numpy as np

from ebbtide.engine.actions.guards import HOLD_TIME_INCREMENT_SECONDS, LegalHold
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.runtime import hold_records, hold_tracking
from ebbtide.engine.service.runtime.config_schema import SpaceConfig
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import DictionaryColumn, RowIndices
from ebbtide.engine.space.events import NO_ACTOR, Events
from ebbtide.engine.space.schema import DIRECTORY_SOURCE, STATE_DELETED, STATE_PRESENT
from ebbtide.engine.space.space import Space
from ebbtide.engine.store import spaces
from ebbtide.engine.store.holds import load_active_holds
from ebbtide.engine.store.spaces import StoredSpace

_USER_FIELDS = (
    internal_fields.LABEL_CATEGORY,
    internal_fields.LABEL_VISIBILITY,
    internal_fields.LABEL_ACTION,
    internal_fields.LABEL_COPIES,
    internal_fields.LABEL_TYPE,
    internal_fields.LABEL_TIME,
    internal_fields.LABEL_REASON,
    internal_fields.DECLINED_ACTIONS,
)
_MAX_RELATED_SPACES = 16  # beyond that, searching every space for every new file would take too long
_NO_ROW = -1


def import_state_from_other_spaces(session: Session) -> None:
    """Search the other spaces for each file that a scan has newly found, and import what they record about it.

    The caller must save `session`. If a space cannot be read, the files stay marked as new for the next search.

    Raises:
        OperationRejectedError: A space that has holds cannot be read.
    """
    space = session.space
    app_context = session.app_context
    new_rows = np.flatnonzero(space.get_numeric_column(internal_fields.IS_NEW_ARRIVAL) == 1)
    if not len(new_rows):
        return
    space_configs = app_context.config_file.space_configs
    other_space_names = [name for name in space_configs if name != session.space_name]
    related_space_names = [
        name for name in other_space_names if _have_same_users(space_configs[name], session.space_config)
    ]
    if len(related_space_names) > _MAX_RELATED_SPACES:
        related_space_names = []
    is_complete = True
    for space_name in other_space_names:
        is_related = space_name in related_space_names
        if is_related or _has_hold_records(session, space_name):
            try:
                _import_from_space(session, new_rows, space_name, is_related)
            except OperationRejectedError:
                if _has_hold_records(session, space_name):
                    raise  # One of the new files may be on hold there.
                is_complete = False
    if is_complete:
        space.set_field(internal_fields.IS_NEW_ARRIVAL, new_rows, np.full(len(new_rows), np.nan))


def _have_same_users(first: SpaceConfig, second: SpaceConfig) -> bool:
    return (
        first.organisation == second.organisation
        and sorted(first.groups) == sorted(second.groups)
        and first.user == second.user
    )


def _has_hold_records(session: Session, space_name: str) -> bool:
    return hold_records.get_hold_records_path(session.app_context, space_name).exists()


def _import_from_space(session: Session, rows: RowIndices, old_space_name: str, is_related: bool) -> None:
    """Import the state of the files among `rows` that came from the space `old_space_name`.

    Unless that space `is_related`, its users may differ, so only its holds are imported.
    """
    space = session.space
    with session.app_context.open_store().open_database(old_space_name).read_transaction() as connection:
        is_candidate = np.zeros(len(rows), bool)
        for field in (internal_fields.INODE, internal_fields.MTIME):
            is_candidate |= np.isin(space.get_numeric_column(field)[rows], spaces.load_numeric_field(connection, field))
        if not is_candidate.any():
            return
        old_space = StoredSpace(connection).space
        old_holds = load_active_holds(connection)
    new_rows_by_old = dict(_match_rows(space, rows[is_candidate], old_space))
    if not new_rows_by_old:
        return
    old_rows = np.array(list(new_rows_by_old))
    new_rows = np.array(list(new_rows_by_old.values()))
    space.set_field(internal_fields.ORIGIN_SPACE, new_rows, old_space_name)
    if is_related:
        _copy_events(old_space, old_rows, space, new_rows)
        _copy_user_fields(old_space, old_rows, space, new_rows)
    _import_holds(session, old_holds, new_rows_by_old, old_space_name, is_related)


def _import_holds(
    session: Session,
    old_holds: list[LegalHold],
    new_rows_by_old: dict[int, int],
    old_space_name: str,
    is_related: bool,
) -> None:
    """Save a new hold for each of `old_holds` that covers a moved file whose hold has not been imported yet."""
    imported_origins = [origin for hold in session.holds for origin in hold.origins]
    new_holds: list[LegalHold] = []
    for hold in old_holds:
        moved_rows = sorted(new_rows_by_old.keys() & {hold.thing, *hold.member_rows})
        old_rows = [row for row in moved_rows if [old_space_name, row] not in imported_origins]
        if not old_rows:
            continue
        first_row, *member_rows = (new_rows_by_old[row] for row in old_rows)
        if is_related:
            reason = f"{hold.reason} (hold {hold.key} in space {old_space_name})".lstrip()
        else:
            reason = "held in another space"
        origins: list[list[str | int]] = [[old_space_name, row] for row in old_rows]
        hold_time = time.time() + len(new_holds) * HOLD_TIME_INCREMENT_SECONDS
        new_holds.append(LegalHold(first_row, member_rows=member_rows, reason=reason, time=hold_time, origins=origins))
    if new_holds:
        hold_tracking.save_new_holds(session, new_holds)


def _match_rows(new_space: Space, rows: RowIndices, old_space: Space) -> Iterator[tuple[int, int]]:
    """Yield the row in `old_space` and the row in `new_space` of each file among `rows` that has left `old_space`."""
    old_inodes = old_space.get_numeric_column(internal_fields.INODE)
    old_mtimes = old_space.get_numeric_column(internal_fields.MTIME)
    old_sizes = old_space.get_numeric_column("size")
    new_inodes = new_space.get_numeric_column(internal_fields.INODE)
    new_mtimes = new_space.get_numeric_column(internal_fields.MTIME)
    new_sizes = new_space.get_numeric_column("size")
    is_file = (
        old_space.get_text_column(internal_fields.SOURCE_KIND).isin(DIRECTORY_SOURCE)
        & old_space.get_text_column(internal_fields.STATE).isin(STATE_PRESENT, STATE_DELETED)
        & ~np.isnan(old_sizes)
    )
    is_similar = np.isin(old_inodes, new_inodes[rows]) | np.isin(old_mtimes, new_mtimes[rows])
    old_rows_by_inode: dict[float, list[int]] = {}
    old_rows_by_mtime_and_name: dict[tuple[float, str], list[int]] = {}
    for old_row in np.flatnonzero(is_file & is_similar).tolist():
        file_name = os.path.basename(old_space.ids.values[old_row])
        old_rows_by_inode.setdefault(old_inodes[old_row], []).append(old_row)
        old_rows_by_mtime_and_name.setdefault((old_mtimes[old_row], file_name), []).append(old_row)

    file_system = get_file_system()
    for new_row, new_path in zip(rows.tolist(), new_space.ids.decode(rows), strict=True):
        same_inode_rows = old_rows_by_inode.get(new_inodes[new_row], [])
        same_name_rows = old_rows_by_mtime_and_name.get((new_mtimes[new_row], os.path.basename(new_path)), [])
        for old_row in (*same_inode_rows, *same_name_rows):
            old_path = old_space.ids.values[old_row]
            is_same_file = new_sizes[new_row] == old_sizes[old_row] and new_mtimes[new_row] == old_mtimes[old_row]
            if not is_same_file and old_row in same_inode_rows:
                # Either the file was edited or its inode number was reused, in which case its birth time is later.
                birth_time = file_system.get_birth_time(new_path)
                old_ctime = old_space.get_numeric_column(internal_fields.CTIME)[old_row]
                new_ctime = new_space.get_numeric_column(internal_fields.CTIME)[new_row]
                is_same_file = birth_time is not None and birth_time <= old_ctime < new_ctime
            if is_same_file and (old_path == new_path or not file_system.exists(old_path, follow_symlinks=False)):
                yield old_row, new_row
                break


def _copy_events(old_space: Space, old_rows: RowIndices, new_space: Space, new_rows: RowIndices) -> None:
    """Add the events of `old_rows` to the corresponding `new_rows`, and create any actors that are missing."""
    new_rows_by_old = np.full(len(old_space), _NO_ROW)
    new_rows_by_old[old_rows] = new_rows
    is_copied = (new_rows_by_old[old_space.events.thing] != _NO_ROW) & (old_space.events.action != 0)
    events = old_space.events.select_rows(is_copied)
    has_actor = events.actor != NO_ACTOR
    person_rows = new_space.get_or_create_rows(old_space.ids.decode(events.actor[has_actor]))
    has_no_kind = new_space.get_text_column("kind").codes[person_rows] == 0
    new_space.set_field("kind", person_rows[has_no_kind], "person")
    actor_rows = np.full(len(events.actor), NO_ACTOR)
    actor_rows[has_actor] = person_rows
    action_codes = new_space.actions.get_or_create_codes(old_space.actions.decode(events.action))
    new_space.add_events(Events.from_columns(new_rows_by_old[events.thing], events.time, action_codes, actor_rows))


def _copy_user_fields(old_space: Space, old_rows: RowIndices, new_space: Space, new_rows: RowIndices) -> None:
    """Copy the `_USER_FIELDS` of `old_rows` to the corresponding `new_rows`, except those with a newer label."""
    old_label_times = old_space.get_numeric_column(internal_fields.LABEL_TIME)[old_rows]
    new_label_times = new_space.get_numeric_column(internal_fields.LABEL_TIME)[new_rows]
    has_newer_label = new_label_times > old_label_times
    source_rows = old_rows[~has_newer_label]
    target_rows = new_rows[~has_newer_label]
    for field in old_space.fields.keys() & _USER_FIELDS:
        if isinstance(old_space.fields[field], DictionaryColumn):
            values = old_space.get_text_column(field).decode(source_rows)
            new_space.set_field(field, target_rows, DictionaryColumn.from_values(values))
        else:
            new_space.set_field(field, target_rows, old_space.get_numeric_column(field)[source_rows])
