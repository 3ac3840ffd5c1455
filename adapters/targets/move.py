"""Implements the base class of the targets that move files, so that a file is complete and locatable at all times.

Within one file system a move is a rename. Between file systems the order is: copy to a temporary file, sync, verify,
rename the copy, sync, and only then remove the original. `move_phases` has the individual phases, and
`directory_move` moves whole directories.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from ebbtide.adapters.filesystem import file_operations, platform_calls
from ebbtide.adapters.filesystem.mount_points import find_existing_ancestor
from ebbtide.adapters.filesystem.noatime import prefetch_paths
from ebbtide.adapters.filesystem.open_files import list_open_paths
from ebbtide.adapters.filesystem.placeholders import is_content_remote
from ebbtide.adapters.targets.directory_move import DirectoryMove, list_open_trees, split_directory_moves
from ebbtide.adapters.targets.move_phases import (
    FILE_OPEN_MESSAGE,
    INTERRUPTED_MESSAGE,
    are_identical_copies,
    discard_copy,
    get_source_path,
    get_target_path,
    publish_copy,
    remove_original,
    remove_temp_file,
    rename_or_copy,
    require_unchanged,
    restore_file_times,
    run_phase,
)
from ebbtide.adapters.targets.tree_operations import is_real_directory, remove_tree
from ebbtide.engine.actions.step_detail import FileFingerprint, FileMetadata, IntegrityStatus
from ebbtide.engine.actions.steps import (
    Action,
    Step,
    StepDirection,
    StepSkippedError,
    StepState,
    Target,
    filter_intended_steps,
    skip_incomplete_directory,
)
from ebbtide.engine.errors import OperationRejectedError

# A larger file is renamed without being read, and gets its digest when it is first verified or compared.
_MAX_PREHASHED_BYTES = 1 << 20
_TEMP_NAME_RESERVE_BYTES = 64
_MAX_PATH_BYTES = os.pathconf("/", "PC_PATH_MAX") - _TEMP_NAME_RESERVE_BYTES
# An mtime that is a multiple of this may have been rounded by its file system.
_COARSE_MTIME_UNIT_NS = 10**7
_COARSE_MTIME_TOLERANCE_SECONDS = 2  # the resolution of FAT, which is the coarsest
_FINE_MTIME_TOLERANCE_SECONDS = 1e-6
_VAULT_VERSIONS_HINT = "'ebbtide explain' lists the versions in the vaults"


class MoveTarget(Target):
    """A target that moves a file to a destination and back.

    A step's detail holds the `root` of its destination, and the file's `fingerprint`, `metadata` and `digest`.
    """

    def assign_destination(self, step: Step, stat_result: os.stat_result) -> None:
        """Set `step.destination` and `step.detail.root` for the file that `stat_result` describes."""
        raise NotImplementedError

    def reserve_destinations(self, steps: Sequence[Step]) -> None:
        """Reserve the assigned destinations. This runs after `steps` are journalled and before their files move."""

    def clean_up_steps(self, steps: Sequence[Step]) -> None:
        """Clean up after `steps` have ended, in any state. An implementation must be idempotent."""

    def is_destination_present(self, step: Step) -> bool:
        return os.path.lexists(step.destination)

    def is_offline(self, step: Step) -> bool:
        return not self.is_destination_present(step) and file_operations.is_root_offline(step.detail.require_root())

    def prepare_steps(self, steps: Sequence[Step]) -> None:
        outgoing_steps = [step for step in steps if step.direction == StepDirection.DO]
        prefetch_paths([step.path for step in outgoing_steps if _should_prehash(step)])
        open_paths = list_open_paths(include_mapped=True) if outgoing_steps else set()
        directory_moves, file_steps = split_directory_moves(
            [step for step in steps if step.direction != StepDirection.ERASE]
        )
        for step in (*(move.step for move in directory_moves), *file_steps):
            with step.capture_errors():
                if step.direction != StepDirection.DO:
                    self._prepare_restore(step)
                elif step.path in open_paths:
                    raise StepSkippedError(FILE_OPEN_MESSAGE)
                else:
                    self._prepare_move(step)
        for move in directory_moves:
            self._prepare_members(move)

    def _prepare_members(self, move: DirectoryMove) -> None:
        """Prepare the documents in a directory. Any of them can prevent its move, but not its restore."""
        is_outward = move.step.direction == StepDirection.DO
        if move.step.state == StepState.INTENDED:
            if is_outward:
                move.assign_member_destinations()
            for member in move.member_steps:
                with member.capture_errors():
                    if is_outward:
                        self._prepare_move(member)
                    else:
                        self._prepare_restore(member)
            if is_outward:
                skip_incomplete_directory(move.step, move.member_steps)
        if move.step.state != StepState.INTENDED:
            move.finish_steps()

    def _prepare_move(self, step: Step) -> None:
        """Check that the file may move, assign its destination, and record what is needed to restore it."""
        stat_result = os.lstat(step.path)
        if not step.detail.is_directory:  # a directory is checked immediately before its move
            require_unchanged(step, stat_result)
            if is_content_remote(step.path, stat_result):
                raise StepSkippedError("it is a cloud placeholder, and moving it would download it")
        if not step.destination:  # that of a document in a whole directory is already assigned
            self.assign_destination(step, stat_result)
        root = step.detail.require_root()
        if len(os.fsencode(step.destination)) > _MAX_PATH_BYTES:
            raise StepSkippedError(f"its path in {root} would be longer than the limit of {_MAX_PATH_BYTES} bytes")
        if not self.target_paths.is_copy_allowed(step.path, root):
            raise StepSkippedError(f"it is on an encrypted volume, and {root} is not")
        step.detail.metadata = file_operations.read_file_metadata(step.path, stat_result)
        step.detail.source_device = stat_result.st_dev
        if _should_prehash(step):
            with suppress(PermissionError):
                step.detail.digest = file_operations.hash_file(step.path)

    def _prepare_restore(self, step: Step) -> None:
        """Check that the stored file can move back, and update the detail to describe that file as it is now."""
        if not self.is_destination_present(step):
            raise OperationRejectedError(f"{step.destination} is {self._classify_absence(step)}")
        status = self.check_integrity(step)
        step.is_already_restored = are_identical_copies(step.destination, step.path)
        is_merge = step.detail.is_directory and step.action != Action.TRASH and is_real_directory(step.path)
        if not step.is_already_restored and not is_merge:
            require_restore_path_available(step)
        if status is IntegrityStatus.EDITED:
            step.message = f"it was changed after it was moved; {_VAULT_VERSIONS_HINT}"
        elif status is IntegrityStatus.DAMAGED:
            step.message = f"its checksum has changed, by damage or by an edit; {_VAULT_VERSIONS_HINT}"
        stat_result = os.lstat(step.destination)
        # This compares the file with the journalled fingerprint, so it must precede the update of that fingerprint.
        step.detail.metadata = _build_restored_metadata(step, stat_result)
        step.detail.fingerprint = FileFingerprint.from_stat(stat_result)
        step.detail.digest = None

    def execute_steps(self, steps: Sequence[Step]) -> None:
        if steps and steps[0].direction == StepDirection.ERASE:
            for step in steps:
                _erase_destination(step)
        else:
            self.reserve_destinations(steps)
            directory_moves, file_steps = split_directory_moves(steps)
            open_trees = list_open_trees() if directory_moves else set()
            for move in directory_moves:
                if move.step.state == StepState.INTENDED:
                    move.execute_move(open_trees)
            run_phase(filter_intended_steps(file_steps), rename_or_copy, create_target_directories=True)
            if copied_steps := filter_intended_steps(file_steps):
                _finish_copied_steps(copied_steps)
        self.clean_up_steps(steps)

    def recover_steps(self, steps: Sequence[Step]) -> None:
        if steps[0].direction == StepDirection.ERASE:
            self.execute_steps([step for step in steps if not self.is_offline(step)])
            return
        directory_moves, file_steps = split_directory_moves(steps)
        for move in directory_moves:
            move.recover_move(is_destination_own=self.is_destination_present(move.step))
        for step in file_steps:
            with step.capture_errors():
                _recover_move(step)
        self.clean_up_steps([step for step in steps if step.state != StepState.INTENDED])

    def check_integrity(self, step: Step) -> IntegrityStatus:
        """Check the file at `step.destination`. If the detail has no digest yet, record the one that is computed."""
        try:
            stat_result = os.lstat(step.destination)
        except FileNotFoundError, NotADirectoryError:
            stat_result = None
        except OSError:
            return IntegrityStatus.UNREADABLE
        if stat_result is None or not self.is_destination_present(step):
            return self._classify_absence(step)
        if step.detail.is_directory:
            return IntegrityStatus.OK
        if not _matches_size_and_mtime(step, stat_result):
            return IntegrityStatus.EDITED
        if step.action == Action.TRASH or (step.direction != StepDirection.DO and step.detail.digest is None):
            return IntegrityStatus.OK
        try:
            digest = file_operations.hash_file(step.destination, from_disk=step.direction == StepDirection.DO)
        except OSError:
            return IntegrityStatus.UNREADABLE
        if step.detail.digest is None:
            step.detail.digest = digest
        return IntegrityStatus.OK if step.detail.digest == digest else IntegrityStatus.DAMAGED

    def _classify_absence(self, step: Step) -> IntegrityStatus:
        """Return the status of a step whose destination is not present."""
        return IntegrityStatus.OFFLINE if self.is_offline(step) else IntegrityStatus.MISSING


class PurgeOriginalTarget(MoveTarget):
    """The target of `original`, which erases a document at its original path. Only `purge` creates such steps."""

    def is_offline(self, step: Step) -> bool:
        return not os.path.isdir(os.path.dirname(step.detail.purged_directory or step.destination))

    def clean_up_steps(self, steps: Sequence[Step]) -> None:
        """Remove the directories that erasing has emptied, below and including each step's `purged_directory`."""
        for directory in {step.detail.purged_directory for step in steps if step.detail.purged_directory}:
            file_operations.remove_empty_tree(directory)


def require_restore_path_available(step: Step) -> None:
    """Raise `OperationRejectedError` if `step.path` exists, or would be on another disk than the file came from."""
    if os.path.lexists(step.path):
        raise OperationRejectedError(
            f"another file exists at its original path, so it stays in {step.destination}; 'ebbtide restore ID --to "
            "PATH' restores it to another path"
        )
    directory = os.path.dirname(step.path)
    is_redirected = step.detail.original_path is not None
    if not is_redirected and not os.path.isdir(directory):
        device = os.stat(find_existing_ancestor(directory)).st_dev
        if step.detail.source_device not in (None, device):
            raise OperationRejectedError(f"the disk of {directory} is offline")


def _should_prehash(step: Step) -> bool:
    """Return whether the file's digest is computed before the file moves."""
    return step.size <= _MAX_PREHASHED_BYTES and step.action != Action.TRASH and not step.detail.is_directory


def _matches_size_and_mtime(step: Step, stat_result: os.stat_result) -> bool:
    """Compare `stat_result` with the fingerprint in `step`, allowing for a file system with coarser timestamps."""
    fingerprint = step.detail.require_fingerprint()
    is_coarse = stat_result.st_mtime_ns % _COARSE_MTIME_UNIT_NS == 0
    tolerance_seconds = _COARSE_MTIME_TOLERANCE_SECONDS if is_coarse else _FINE_MTIME_TOLERANCE_SECONDS
    mtime_difference = abs(stat_result.st_mtime - fingerprint.mtime)
    return stat_result.st_size == fingerprint.size and mtime_difference <= tolerance_seconds


def _build_restored_metadata(step: Step, stat_result: os.stat_result) -> FileMetadata:
    """Merge the journalled metadata with that of the file at `step.destination`, which `stat_result` describes."""
    current_metadata = file_operations.read_file_metadata(step.destination, stat_result)
    journalled_metadata = step.detail.metadata
    if journalled_metadata is None:
        return current_metadata
    # An ACL on the stored file may have been inherited from the destination directory.
    current_metadata["attributes"].pop(platform_calls.ACCESS_ACL_ATTRIBUTE, None)
    attributes = journalled_metadata["attributes"] | current_metadata["attributes"]
    # The journal supplies what the destination could not store, unless the file was edited there.
    is_unchanged = step.detail.is_directory or _matches_size_and_mtime(step, stat_result)
    metadata = journalled_metadata.copy() if is_unchanged else current_metadata
    metadata["attributes"] = attributes
    return metadata


def _finish_copied_steps(steps: Sequence[Step]) -> None:
    """Complete the moves whose temporary copies are written, and discard the copies of those that do not succeed."""
    for phase in (publish_copy, remove_original):
        try:
            file_operations.sync_directories(os.path.dirname(get_target_path(step)) for step in steps)
        except OSError as error:
            for step in filter_intended_steps(steps):
                step.state = StepState.FAILED
                step.message = f"the copy cannot be synced: {error.strerror}"
        run_phase(filter_intended_steps(steps), phase)
    for step in steps:
        if step.state != StepState.DONE:
            discard_copy(step)
    with suppress(OSError):
        file_operations.sync_directories(os.path.dirname(get_source_path(step)) for step in steps)


def _recover_move(step: Step) -> None:
    """Finish or roll back an interrupted move.

    If the file is at neither path and one of the two disks may be offline, `step` stays intended.
    """
    source_path = get_source_path(step)
    target_path = get_target_path(step)
    remove_temp_file(step, os.path.dirname(target_path))
    is_at_source = (
        os.path.lexists(source_path)
        and FileFingerprint.from_stat(os.lstat(source_path)).inode == step.detail.require_fingerprint().inode
    )
    is_at_target = os.path.lexists(target_path) and _matches_size_and_mtime(step, os.lstat(target_path))
    if is_at_target and is_at_source and are_identical_copies(source_path, target_path):
        file_operations.sync_directories([os.path.dirname(target_path)])
        run_phase([step], remove_original)
    elif not is_at_source and os.path.lexists(target_path):
        step.state = StepState.DONE
        if step.direction != StepDirection.DO and is_at_target:
            restore_file_times(step, target_path)
    elif is_at_source or (
        os.path.isdir(os.path.dirname(source_path)) and not file_operations.is_root_offline(step.detail.require_root())
    ):
        step.mark_skipped(INTERRUPTED_MESSAGE)


def _erase_destination(step: Step) -> None:
    """Durably unlink `step.destination`. A file that is already gone counts as erased."""
    directory, name = os.path.split(step.destination)
    with step.capture_errors():
        with suppress(FileNotFoundError), file_operations.open_directory(directory) as directory_fd:
            if step.detail.is_directory:
                remove_tree(step.destination)
            else:
                file_operations.remove_file_if_exists(name, directory_fd)
            platform_calls.flush_directory(directory_fd)
        step.state = StepState.DONE
