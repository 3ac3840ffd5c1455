"""Assigns a row to each entry of a listing, so that a file keeps its row through renames, moves and saves."""

import os
import re
from collections.abc import Hashable, Iterable
from typing import Literal

import numpy as np

from ebbtide.adapters.filesystem.platform_calls import get_birth_time
from ebbtide.adapters.sources.folder.listing import NO_ENTRY, BackupRename, DirectoryListing
from ebbtide.engine.service.watcher import DirectoryChanges
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import ALL_ROWS, FloatColumn, Mask, RowIndices, mask_differences
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.schema import SECONDS_PER_DAY, STATE_ARCHIVED, STATE_DELETED, STATE_TRASHED
from ebbtide.engine.space.space import Space

type _Moves = dict[int, int]  # for each row whose file has moved, the entry that the file is now
type _Attribute = Literal["inode", "is_directory", "size", "mtime", "name", "old_path"]
type _AttributeColumns = dict[_Attribute, list[Hashable]]

# Combinations of attributes that identify a moved file, strongest first. An inode alone proves nothing, because
# file systems reuse inodes at once.
_UNCHANGED_FILE_KEY: tuple[_Attribute, ...] = ("inode", "size", "mtime")
_IDENTITY_KEYS: tuple[tuple[_Attribute, ...], ...] = (
    _UNCHANGED_FILE_KEY,  # renamed or moved
    ("inode", "old_path"),  # renamed while a watcher was running, and edited
    ("inode", "name"),  # moved and edited
    ("name", "size", "mtime"),  # moved to another disk
)
_BACKUP_MARKER = re.compile("~|(?<![a-z])(?:te?mp|bak|backup|old|orig|save|sw[op])(?![a-z])")
_TEMPORARY_NAME_MARKER = re.compile(r"^~|te?mp|\bnew\b")
_MAX_SAVE_SECONDS = 10  # from an editor's removal of the old version until it has written the new one
_NO_ROW = -1
_AMBIGUOUS_INDEX = -1


def assign_entry_rows(
    space: Space,
    listing: DirectoryListing,
    *,
    is_source_row: Mask,
    is_inaccessible: Mask,
    now: float,
    changes: DirectoryChanges | None,
) -> RowIndices:
    """Return the row of each entry of `listing`, after renaming the rows of moved files and creating missing ones.

    Args:
        space: The space whose rows are matched and updated.
        listing: The current entries. It caches the result for the next incremental scan.
        is_source_row: The rows that a directory scan has recorded. Only these can have moved.
        is_inaccessible: The rows whose file may be unlisted only because its location is offline or unreadable.
        now: The time that is recorded for each rename.
        changes: What a watcher has seen since the last scan, if there is a watcher.
    """
    cached_rows = listing.get_or_compute_column(
        "row", ALL_ROWS, lambda entries: space.ids.find_codes(take_rows(listing.paths, entries))
    )
    if _revert_backup_renames(space, listing, cached_rows, now):
        cached_rows[:] = space.ids.find_codes(listing.paths)
    rows = cached_rows.astype(np.intp)

    is_archived_or_trashed = space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED, STATE_TRASHED)
    if is_archived_or_trashed.any():
        _release_reused_archived_paths(space, listing, rows, is_archived_or_trashed, now)
        is_source_row = is_source_row & ~is_archived_or_trashed
    _release_reused_deleted_paths(space, listing, rows, now)

    missing_rows, unmatched_entries = _find_move_candidates(space, listing, rows, is_source_row, is_inaccessible, now)
    predecessor_by_entry: dict[int, int] = {}
    if len(missing_rows) and len(unmatched_entries):
        moves = _match_moved_files(space, listing, missing_rows, unmatched_entries, is_inaccessible, changes)
        moves |= _match_moved_directories(space, listing, moves, rows)
        moves = _exclude_editor_saves(space, listing, moves, rows, is_source_row)
        predecessor_by_entry = _find_predecessors(space, listing, rows, unmatched_entries, moves)
        _apply_moves(space, listing, rows, moves, now)

    if len(new_entries := np.flatnonzero(rows < 0)):
        rows[new_entries] = space.get_or_create_rows(take_rows(listing.paths, new_entries))
    if predecessor_by_entry:
        predecessor_rows = np.array(list(predecessor_by_entry.values()), float)
        space.set_field(internal_fields.PREDECESSOR_ROW, rows[list(predecessor_by_entry)], predecessor_rows)
    cached_rows[:] = rows
    return rows


def _revert_backup_renames(space: Space, listing: DirectoryListing, rows: FloatColumn, now: float) -> bool:
    """Give a row its old path back if it was just renamed to a backup and a new file now has that path.

    A scan may run halfway through a save, when the editor has renamed the old version and not yet written the new one.

    Returns:
        Whether any row was renamed.
    """
    listing.recent_backup_renames = {
        old_path: rename
        for old_path, rename in listing.recent_backup_renames.items()
        if now - rename.timestamp < _MAX_SAVE_SECONDS
    }
    renames = listing.recent_backup_renames
    if not renames:
        return False
    relisted_entries = np.flatnonzero(listing.relisted_mask & ~listing.directory_mask)
    new_paths = take_rows(listing.paths, relisted_entries[rows[relisted_entries] < 0])
    old_path_by_row = {renames[path].row: path for path in new_paths if path in renames}
    space.rename_rows(list(old_path_by_row), list(old_path_by_row.values()), now)
    return bool(old_path_by_row)


def _release_reused_archived_paths(
    space: Space, listing: DirectoryListing, rows: RowIndices, is_archived_or_trashed: Mask, now: float
) -> None:
    """Detach an archived or trashed row from its path if another file is now there, and unset it in `rows`.

    A file with the row's size and mtime is the same file, which the user has restored manually. A directory
    always keeps its row.
    """
    entries = np.flatnonzero((rows >= 0) & is_archived_or_trashed[rows])
    has_new_size = mask_differences(space.get_numeric_column("size")[rows[entries]], listing.sizes[entries])
    has_new_mtime = space.get_numeric_column(internal_fields.MTIME)[rows[entries]] != listing.mtimes[entries]
    entries = entries[has_new_size | (has_new_mtime & ~listing.directory_mask[entries])]
    space.release_ids(rows[entries].tolist(), now)
    rows[entries] = _NO_ROW


def _release_reused_deleted_paths(space: Space, listing: DirectoryListing, rows: RowIndices, now: float) -> None:
    """Detach a deleted row from its path if a file with other content is now there, and unset it in `rows`.

    A watcher may catch a program between deleting a file and writing it again, so a row keeps its path for
    `_MAX_SAVE_SECONDS` after the deletion.
    """
    listing.recent_deletion_times = {
        row: deletion_time
        for row, deletion_time in listing.recent_deletion_times.items()
        if now - deletion_time < _MAX_SAVE_SECONDS
    }
    is_deleted = space.get_text_column(internal_fields.STATE).isin(STATE_DELETED)
    if not is_deleted.any():
        return
    # These fields are all finite only for a regular file that a scan has listed and later found absent.
    for field in (internal_fields.LAST_SEEN_TIME, internal_fields.INODE, "size"):
        is_deleted = is_deleted & np.isfinite(space.get_numeric_column(field))
    is_deleted[list(listing.recent_deletion_times)] = False
    entries = np.flatnonzero((rows >= 0) & is_deleted[rows]).tolist()
    entries = [entry for entry in entries if not _is_same_file(space, listing, rows[entry], entry)]
    space.release_ids(rows[entries].tolist(), now)
    rows[entries] = _NO_ROW


def _is_same_file(space: Space, listing: DirectoryListing, row: int, entry: int) -> bool:
    """Return whether `entry` has the size and mtime of `row`, or its inode without that having been reused."""
    has_same_size = space.get_numeric_column("size")[row] == listing.sizes[entry]
    if has_same_size and space.get_numeric_column(internal_fields.MTIME)[row] == listing.mtimes[entry]:
        return True
    if space.get_numeric_column(internal_fields.INODE)[row] != listing.inodes[entry]:
        return False
    birth_time = get_birth_time(listing.paths[entry])
    return birth_time is not None and bool(birth_time <= space.get_numeric_column(internal_fields.CTIME)[row])


def _find_move_candidates(
    space: Space, listing: DirectoryListing, rows: RowIndices, is_source_row: Mask, is_inaccessible: Mask, now: float
) -> tuple[RowIndices, RowIndices]:
    """Return the rows whose file may have moved, and the entries to which they may have moved."""
    entries = np.flatnonzero(rows >= 0)
    entry_rows = rows[entries]
    has_same_inode = space.get_numeric_column(internal_fields.INODE)[entry_rows] == listing.inodes[entries]
    has_same_mtime = space.get_numeric_column(internal_fields.MTIME)[entry_rows] == listing.mtimes[entries]
    unchanged_entries = entries[has_same_inode & has_same_mtime]
    unchanged_rows = rows[unchanged_entries]

    is_missing = is_source_row.copy()
    is_missing[unchanged_rows] = False
    is_unmatched = np.ones(len(rows), bool)
    is_unmatched[unchanged_entries] = False
    if (is_missing & ~is_inaccessible & _mask_present_rows(space)).any():
        # A move to another disk is a copy and then a removal, and a scan may have run between the two.
        is_unmatched[unchanged_entries] = _mask_recently_created_rows(space, now)[unchanged_rows]
    return np.flatnonzero(is_missing), np.flatnonzero(is_unmatched)


def _mask_present_rows(space: Space) -> Mask:
    return space.get_text_column(internal_fields.STATE).codes == 0


def _mask_recently_created_rows(space: Space, now: float) -> Mask:
    """Return a mask of the rows that were created within the last day, and have no label and no declined action."""
    recent_events = space.events.select_rows(np.flatnonzero(space.events.time > now - SECONDS_PER_DAY))
    is_creation = recent_events.action == space.actions.get_or_create_code("create")
    is_recently_created = np.zeros(len(space), bool)
    is_recently_created[recent_events.thing[is_creation]] = True
    is_unlabelled = np.isnan(space.get_numeric_column(internal_fields.LABEL_TIME))
    has_no_declined_action = space.get_text_column(internal_fields.DECLINED_ACTIONS).codes == 0
    return is_recently_created & is_unlabelled & has_no_declined_action


def _match_moved_files(
    space: Space,
    listing: DirectoryListing,
    missing_rows: RowIndices,
    unmatched_entries: RowIndices,
    is_inaccessible: Mask,
    changes: DirectoryChanges | None,
) -> _Moves:
    """Pair `missing_rows` with `unmatched_entries` by each of `_IDENTITY_KEYS`, and last by a verified inode.

    A row in `is_inaccessible` may still exist at its path, so only the strongest key can move it.
    """
    row_paths = space.ids.decode(missing_rows)
    row_attributes = _build_attribute_columns(
        row_paths,
        inodes=space.get_numeric_column(internal_fields.INODE)[missing_rows],
        sizes=space.get_numeric_column("size")[missing_rows],
        mtimes=space.get_numeric_column(internal_fields.MTIME)[missing_rows],
    )
    row_attributes["old_path"] = list(row_paths)
    entry_paths = [listing.paths[entry] for entry in unmatched_entries.tolist()]
    entry_attributes = _build_attribute_columns(
        entry_paths,
        inodes=listing.inodes[unmatched_entries],
        sizes=listing.sizes[unmatched_entries],
        mtimes=listing.mtimes[unmatched_entries],
    )
    rename_origins = changes.rename_origins if changes else {}
    entry_attributes["old_path"] = list(map(rename_origins.get, entry_paths))
    moves: _Moves = {}

    def find_new_matches(attributes: tuple[_Attribute, ...]) -> _Moves:
        """Return the pairs that are unique and equal in `attributes`, and of which neither side is in `moves`."""
        row_keys = zip(*(row_attributes[attribute] for attribute in attributes), strict=True)
        entry_keys = zip(*(entry_attributes[attribute] for attribute in attributes), strict=True)
        row_by_key = _index_unique_keys(row_keys, missing_rows)
        matched_entries = set(moves.values())
        matches = {}
        for key, entry in _index_unique_keys(entry_keys, unmatched_entries).items():
            row = row_by_key.get(key)
            if row is not None and row not in moves and entry not in matched_entries:
                matches[row] = entry
        return matches

    for identity_key in _IDENTITY_KEYS:
        for row, entry in find_new_matches(identity_key).items():
            if identity_key is _UNCHANGED_FILE_KEY or not is_inaccessible[row]:
                moves[row] = entry
    stored_ctimes = space.get_numeric_column(internal_fields.CTIME)
    for row, entry in find_new_matches(("inode", "is_directory")).items():
        has_newer_ctime = stored_ctimes[row] < listing.ctimes[entry]
        if has_newer_ctime and not is_inaccessible[row] and _is_same_file(space, listing, row, entry):
            moves[row] = entry
    return moves


def _build_attribute_columns(
    paths: list[str], inodes: FloatColumn, sizes: FloatColumn, mtimes: FloatColumn
) -> _AttributeColumns:
    """Return hashable columns of all attributes except "old_path". A directory has the size NaN."""
    directory_flags = np.isnan(sizes).tolist()
    # The name includes the flag, because a directory must never match a file.
    names: list[Hashable] = [
        (path.rpartition("/")[2], is_directory) for path, is_directory in zip(paths, directory_flags, strict=True)
    ]
    return {
        "name": names,
        "inode": inodes.tolist(),
        "is_directory": directory_flags,
        "size": np.nan_to_num(sizes, nan=-1).tolist(),
        "mtime": mtimes.tolist(),
    }


def _index_unique_keys(keys: Iterable[Hashable], indices: RowIndices) -> dict[Hashable, int]:
    """Map each of `keys` that occurs exactly once to the corresponding element of `indices`."""
    index_by_key: dict[Hashable, int] = {}
    for key, index in zip(keys, indices.tolist(), strict=True):
        index_by_key[key] = _AMBIGUOUS_INDEX if key in index_by_key else index
    return {key: index for key, index in index_by_key.items() if index != _AMBIGUOUS_INDEX}


def _match_moved_directories(space: Space, listing: DirectoryListing, moves: _Moves, rows: RowIndices) -> _Moves:
    """Find directories that were both renamed and modified, by their inode and a descendant that is in `moves`."""
    stored_inodes = space.get_numeric_column(internal_fields.INODE)
    parent_pairs = {
        (space.ids.values[row].rpartition("/")[0], int(listing.parent_entries[entry])) for row, entry in moves.items()
    }
    directory_moves: _Moves = {}
    for old_path, entry in parent_pairs:
        # Ascend from the old and the new parent in step, until both are the same directory.
        while entry >= 0 and (row := space.ids.codes_by_value.get(old_path)) is not None and row != rows[entry]:
            if stored_inodes[row] == listing.inodes[entry] and row not in moves:
                directory_moves[row] = entry
            old_path = old_path.rpartition("/")[0]
            entry = int(listing.parent_entries[entry])
    return directory_moves


def _exclude_editor_saves(
    space: Space, listing: DirectoryListing, moves: _Moves, rows: RowIndices, is_source_row: Mask
) -> _Moves:
    """Return those of `moves` that are not part of an editor's save.

    An editor saves by renaming a new file over the old one, or the old one to a backup. The history must then stay
    with the path, not follow the inode.
    """
    entry_by_row = np.full(len(space), NO_ENTRY)
    entry_by_row[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    is_present = is_source_row & _mask_present_rows(space)
    moves = {row: entry for row, entry in moves.items() if rows[entry] != row}
    backup_rows = _find_rows_renamed_to_backups(space, listing, moves)
    # These rows follow their file although another file has taken their old path.
    renamed_document_rows = {
        row
        for row, entry in moves.items()
        if entry_by_row[row] >= 0
        and not _may_be_backup_path(listing.paths[entry], space.ids.values[row])
        and _is_same_file(space, listing, row, entry)
    }
    # Rejecting one move can invalidate another, so repeat until nothing changes.
    while True:
        destination_entries = set(moves.values())
        accepted_moves: _Moves = {}
        for row, entry in moves.items():
            old_path_entry = entry_by_row[row]
            can_leave_old_path = (
                old_path_entry < 0 or old_path_entry in destination_entries or row in renamed_document_rows
            )
            replaced_row = rows[entry]
            can_take_new_path = (
                replaced_row < 0
                or not is_present[replaced_row]
                or (replaced_row in moves and replaced_row not in backup_rows)
                or not _is_editor_temporary_file(space.ids.values[row], listing.paths[entry])
            )
            if can_leave_old_path and can_take_new_path:
                accepted_moves[row] = entry
        if len(accepted_moves) == len(moves):
            return accepted_moves
        moves = accepted_moves


def _has_more_backup_markers(new_text: str, old_text: str) -> bool:
    """Return whether `new_text` contains more markers such as "~" and "bak" than `old_text`."""
    return len(_BACKUP_MARKER.findall(new_text.lower())) > len(_BACKUP_MARKER.findall(old_text.lower()))


def _has_different_extension(first_path: str, second_path: str) -> bool:
    return os.path.splitext(first_path)[1] != os.path.splitext(second_path)[1]


def _find_rows_renamed_to_backups(space: Space, listing: DirectoryListing, moves: _Moves) -> set[int]:
    """Return the rows in `moves` whose file name has gained a backup marker."""
    return {
        row
        for row, entry in moves.items()
        if _has_more_backup_markers(os.path.basename(listing.paths[entry]), os.path.basename(space.ids.values[row]))
    }


def _may_be_backup_path(new_path: str, old_path: str) -> bool:
    """Return whether a program may have moved `old_path` to `new_path` to keep the previous version.

    This is broader than `_find_rows_renamed_to_backups`: a marker in a directory name or a new extension also counts.
    """
    return _has_more_backup_markers(new_path, old_path) or _has_different_extension(new_path, old_path)


def _is_editor_temporary_file(path: str, replaced_path: str) -> bool:
    """Return whether `path`, which was renamed over `replaced_path`, is named like an editor's temporary file."""
    if _has_different_extension(path, replaced_path):
        return True
    name = os.path.basename(path).lower()
    return name != os.path.basename(replaced_path).lower() and bool(_TEMPORARY_NAME_MARKER.search(name))


def _find_predecessors(
    space: Space, listing: DirectoryListing, rows: RowIndices, unmatched_entries: RowIndices, moves: _Moves
) -> dict[int, int]:
    """Return, by entry, the existing row that a new file could also be. The holds of that row then cover both.

    Such a file has taken the path of a row in `moves`, or has the former size and mtime of a file that was replaced.
    """
    destination_entries = set(moves.values())
    file_entries = unmatched_entries[~listing.directory_mask[unmatched_entries]].tolist()
    entries = [entry for entry in file_entries if entry not in destination_entries]
    replaced_row_by_entry = {entry: int(rows[entry]) for entry in entries if rows[entry] >= 0}
    predecessor_by_entry = {entry: row for entry, row in replaced_row_by_entry.items() if row in moves}
    sizes = space.get_numeric_column("size")
    mtimes = space.get_numeric_column(internal_fields.MTIME)
    row_by_stat = {(sizes[row], mtimes[row]): row for row in replaced_row_by_entry.values() if row not in moves}
    if row_by_stat:
        for entry in set(entries) - replaced_row_by_entry.keys():
            if (row := row_by_stat.get((listing.sizes[entry], listing.mtimes[entry]))) is not None:
                predecessor_by_entry[entry] = row
    return predecessor_by_entry


def _apply_moves(space: Space, listing: DirectoryListing, rows: RowIndices, moves: _Moves, now: float) -> None:
    """Rename the rows in `moves`, detach the rows that they replace from their paths, and update `rows`."""
    moved_row_by_replaced_row = {
        int(rows[entry]): row for row, entry in moves.items() if rows[entry] >= 0 and rows[entry] not in moves
    }
    stored_inodes = space.get_numeric_column(internal_fields.INODE)
    for replaced_row, moved_row in moved_row_by_replaced_row.items():
        # A row without an inode was never scanned. Its events were reported for the new path before a scan saw the
        # move, so they belong to the moved row.
        if np.isnan(stored_inodes[replaced_row]):
            events = space.events.select_rows(space.events.thing == replaced_row)
            moved_rows = np.full(len(events.thing), moved_row)
            space.add_events(Events.from_columns(moved_rows, events.time, events.action, events.actor))
    space.release_ids(list(moved_row_by_replaced_row), now)
    backup_renames = {
        space.ids.values[row]: BackupRename(row, now) for row in _find_rows_renamed_to_backups(space, listing, moves)
    }
    listing.recent_backup_renames = backup_renames | listing.recent_backup_renames
    space.rename_rows(list(moves), [listing.paths[entry] for entry in moves.values()], now)
    rows[np.isin(rows, list(moves))] = _NO_ROW  # another file has taken the old path
    rows[list(moves.values())] = list(moves)
