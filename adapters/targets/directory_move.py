"""Moves a whole directory, so that it is complete at one of its two paths at all times.

Within one file system that is one rename. Between file systems the order is: copy to a hidden directory, sync, verify,
rename the copy, sync, check that the original is unchanged, rename it to a hidden *tombstone*, and erase that.
"""

import errno
import os
import stat
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress

from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.filesystem.open_files import is_open_elsewhere, list_open_paths
from ebbtide.adapters.filesystem.tree_walk import read_tree
from ebbtide.adapters.targets import archive_layout
from ebbtide.adapters.targets.move_phases import INTERRUPTED_MESSAGE, get_source_path, get_target_path
from ebbtide.adapters.targets.tree_copy import MANIFEST_PATH, TreeCopy
from ebbtide.adapters.targets.tree_operations import is_real_directory, merge_tree, remove_tree, rename_path
from ebbtide.engine.actions.steps import Action, Step, StepDirection, StepSkippedError, StepState, filter_intended_steps
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.space.paths import is_within_directory, iter_ancestors

type _Entries = Mapping[str, os.stat_result]


class DirectoryMove:
    """The move of the directory of `step`, and thereby of the documents of `member_steps`."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.member_steps: list[Step] = []
        self._is_outward = step.direction == StepDirection.DO

    @property
    def _source_path(self) -> str:
        return get_source_path(self.step)

    @property
    def _target_path(self) -> str:
        return get_target_path(self.step)

    def assign_member_destinations(self) -> None:
        """Give each member the path that it will have below the destination of the directory."""
        convert_path = self._get_path_converter()
        for member in self.member_steps:
            member.destination = self.step.destination + convert_path(member.path.removeprefix(self.step.path))
            member.detail.root = self.step.detail.root

    def execute_move(self, open_paths: Container[str]) -> None:
        """Move the directory, and set the state of all steps. `open_paths` has every open file and its ancestors."""
        with self.step.capture_errors():
            entries = self._read_checked_entries(open_paths)
            file_operations.create_directories(os.path.dirname(self._target_path))
            # A restore may find the directory recreated, for example by the restore of one of its files.
            self._move_tree(entries, may_merge=not self._is_outward and self.step.action != Action.TRASH)
        self.finish_steps()

    def recover_move(self, is_destination_own: bool) -> None:
        """Finish or roll back an interrupted move. While the directory is at neither path, the steps stay intended."""
        step = self.step
        with step.capture_errors():
            remove_tree(self._get_hidden_path(self._target_path))
            is_at_source = is_real_directory(self._source_path) and (not self._is_outward or self._has_planned_inode())
            is_at_target = is_real_directory(self._target_path) and (is_destination_own or not self._is_outward)
            if is_at_target and is_at_source:
                self._move_tree(self._read_checked_entries(list_open_trees()), may_merge=True)
            elif is_at_target:
                remove_tree(self._get_hidden_path(self._source_path))
                step.state = StepState.DONE
            elif is_at_source or self._are_both_disks_online():
                step.mark_skipped(INTERRUPTED_MESSAGE)
        if step.state != StepState.INTENDED:
            self.finish_steps()

    def finish_steps(self) -> None:
        """Give the intended members the state of the directory. After a restore, also reapply journalled metadata."""
        for member in filter_intended_steps(self.member_steps):
            member.state = StepState.DONE if self.step.state == StepState.DONE else StepState.SKIPPED
        if self.step.state == StepState.DONE and not self._is_outward:
            is_redirected = self.step.detail.original_path is not None
            restored_steps = self.member_steps if is_redirected else [*self.member_steps, self.step]
            for step in restored_steps:
                with suppress(OSError):
                    _restore_metadata(step)

    def _are_both_disks_online(self) -> bool:
        is_root_offline = file_operations.is_root_offline(self.step.detail.require_root())
        return os.path.isdir(os.path.dirname(self._source_path)) and not is_root_offline

    def _has_planned_inode(self) -> bool:
        return float(os.lstat(self._source_path).st_ino) == self.step.detail.require_fingerprint().inode

    def _read_checked_entries(self, open_paths: Container[str]) -> _Entries:
        """Return the contents of the source. Raise `StepSkippedError` if any is in use or newer than the plan."""
        if self._source_path in open_paths:
            raise StepSkippedError("it or a file in it is open in a running program")
        entries = read_tree(self._source_path)
        device = os.lstat(self._source_path).st_dev
        max_ctime = self.step.detail.require_fingerprint().ctime if self._is_outward else float("inf")
        for path, stat_result in entries.items():
            if stat.S_ISDIR(stat_result.st_mode):
                if stat_result.st_dev != device:
                    raise StepSkippedError(f"{path[1:]} in it is a mount point")
            elif stat_result.st_ctime > max_ctime:
                raise StepSkippedError(f"{path[1:]} in it was changed after the plan was made")
        if self._is_outward and not self._has_planned_inode():
            raise StepSkippedError("it was replaced after the plan was made")
        for member in filter_intended_steps(self.member_steps):
            member_path = get_source_path(member)
            if not member.detail.is_directory and is_open_elsewhere(member_path, member_path, None):
                raise StepSkippedError(f"{os.path.basename(member_path)} in it is open in a running program")
        return entries

    def _move_tree(self, entries: _Entries, *, may_merge: bool) -> None:
        if not self._is_outward and MANIFEST_PATH in entries:
            self._move_between_file_systems(entries, may_merge=may_merge)
            return
        try:
            self._place_tree(self._source_path, may_merge=may_merge)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            self._move_between_file_systems(entries, may_merge=may_merge)
        else:
            self.step.state = StepState.DONE
            with suppress(OSError):
                file_operations.sync_path(os.path.dirname(self._target_path))

    def _place_tree(self, path: str, *, may_merge: bool) -> None:
        """Rename the directory `path` to the target, or merge it into the target if that exists and `may_merge`."""
        if may_merge and is_real_directory(self._target_path):
            if os.lstat(path).st_dev != os.lstat(self._target_path).st_dev:
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
            merge_tree(path, self._target_path)
        else:
            rename_path(path, self._target_path)

    def _move_between_file_systems(self, entries: _Entries, *, may_merge: bool) -> None:
        self._require_removable(entries)
        copy_path = self._get_hidden_path(self._target_path)
        is_merge = os.path.lexists(self._target_path)
        try:
            self._write_copy(entries, copy_path)
            self._place_tree(copy_path, may_merge=may_merge)
            try:
                file_operations.sync_directories([os.path.dirname(self._target_path)])
                if _list_fingerprints(self._read_checked_entries(list_open_trees())) != _list_fingerprints(entries):
                    raise StepSkippedError("it was changed while it was being copied")
                rename_path(self._source_path, self._get_hidden_path(self._source_path))
            except Exception:
                if not is_merge and is_real_directory(self._source_path):
                    rename_path(self._target_path, copy_path)
                raise
        finally:
            remove_tree(copy_path)
        self.step.state = StepState.DONE
        tombstone_path = self._get_hidden_path(self._source_path)
        try:
            file_operations.sync_directories([os.path.dirname(tombstone_path)])
            remove_tree(tombstone_path)
        except OSError as error:
            self.step.message = f"it was moved, but {tombstone_path} cannot be removed: {error.strerror}"

    def _require_removable(self, entries: _Entries) -> None:
        """Raise `OperationRejectedError` if a directory's permissions would prevent erasing the source."""
        foreign_paths = [
            self._source_path + path
            for path, stat_result in entries.items()
            if stat.S_ISDIR(stat_result.st_mode) and stat_result.st_uid != os.geteuid()
        ]
        for path in (os.path.dirname(self._source_path), *foreign_paths):
            if not os.access(path, os.W_OK, effective_ids=True):
                raise OperationRejectedError(f"{path} is read-only")

    def _write_copy(self, entries: _Entries, copy_path: str) -> None:
        step = self.step
        tree_copy = TreeCopy(
            self._source_path, copy_path, entries, self._get_path_converter(), step.report_copied_blocks
        )
        if self._is_outward:
            members_by_path = {member.path.removeprefix(step.path): member for member in self.member_steps}
            tree_copy.copy_outward(journalled_paths=members_by_path)
            for path, member in members_by_path.items():
                member.detail.digest = tree_copy.digests.get(path)
        else:
            tree_copy.copy_back()
        file_operations.apply_file_metadata(copy_path, None, step.detail.require_metadata())

    def _get_path_converter(self) -> Callable[[str], str]:
        if self.step.action == Action.TRASH or not archive_layout.has_restricted_names(self.step.detail.require_root()):
            return str
        return archive_layout.escape_path if self._is_outward else archive_layout.unescape_path

    def _get_hidden_path(self, sibling_path: str) -> str:
        temp_name = file_operations.format_temp_name(self.step.time, self.step.key)
        suffix = "" if sibling_path == self._target_path else "-moved"
        return f"{os.path.dirname(sibling_path)}/{temp_name}{suffix}"


def split_directory_moves(steps: Sequence[Step]) -> tuple[list[DirectoryMove], list[Step]]:
    """Return the moves of directories among `steps`, and the steps of the files that none of those contains."""
    moves = [DirectoryMove(step) for step in steps if step.is_whole_directory]
    moves_by_row = {move.step.thing: move for move in moves}
    file_steps = []
    for step in steps:
        if step.is_whole_directory:
            continue
        move = moves_by_row.get(step.detail.directory_row) if step.detail.directory_row is not None else None
        if move and is_within_directory(get_source_path(step), get_source_path(move.step)):
            move.member_steps.append(step)
        elif step.detail.is_directory:
            moves.append(DirectoryMove(step))
        else:
            file_steps.append(step)
    return moves, file_steps


def list_open_trees() -> set[str]:
    """Return every open file and working directory, and all directories above them."""
    return {ancestor for path in list_open_paths(include_mapped=True) for ancestor in iter_ancestors(path)}


def _list_fingerprints(entries: _Entries) -> dict[str, tuple[int, int]]:
    return {path: (stat_result.st_size, stat_result.st_ctime_ns) for path, stat_result in entries.items()}


def _restore_metadata(step: Step) -> None:
    """Apply the metadata of the done restore `step`, unless its file has it already."""
    metadata = step.detail.metadata
    if step.state != StepState.DONE or not metadata:
        return
    if file_operations.read_file_metadata(step.path, os.lstat(step.path)) != metadata:
        file_operations.apply_file_metadata(step.path, None, metadata)
