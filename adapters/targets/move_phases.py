"""Implements the phases of a file move, and the checks that precede each irreversible operation.

Within one file system, `rename_or_copy` completes a move. Between file systems it writes a temporary file, and
`publish_copy` and `remove_original` follow, each after a sync. `MoveTarget` runs the phases in that order.

The *source* and *target* of a move depend on the step's direction: an undo moves from `step.destination` to
`step.path`.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from ebbtide.adapters.filesystem import file_operations, platform_calls
from ebbtide.adapters.filesystem.open_files import is_open_elsewhere
from ebbtide.engine.actions.step_detail import FileFingerprint
from ebbtide.engine.actions.steps import Step, StepDirection, StepSkippedError, StepState, filter_intended_steps
from ebbtide.engine.errors import EbbtideError, OperationRejectedError

FILE_OPEN_MESSAGE = "it is open in a running program"
INTERRUPTED_MESSAGE = "the run was interrupted before this step"


class MoveEndpoints(NamedTuple):
    """The open source and target directories of a move, and the file's name in each."""

    source_directory_fd: int
    source_name: str
    target_directory_fd: int
    target_name: str


type MovePhase = Callable[[Step, MoveEndpoints], None]


def get_source_path(step: Step) -> str:
    return step.path if step.direction == StepDirection.DO else step.destination


def get_target_path(step: Step) -> str:
    return step.destination if step.direction == StepDirection.DO else step.path


def run_phase(steps: Iterable[Step], phase: MovePhase, *, create_target_directories: bool = False) -> None:
    """Call `phase` for each step while its source and target directories are open.

    An expected error in `phase` fails or skips only that step. An error in creating or opening a directory fails the
    steps that use it.

    With `create_target_directories`, missing target directories are created first, and those that have received a
    file are flushed at the end.
    """
    changed_directories = []
    for (source_directory, target_directory), grouped_steps in groupby(steps, _get_move_directories):
        directory_steps = list(grouped_steps)
        try:
            if create_target_directories:
                file_operations.create_directories(target_directory)
            with (
                file_operations.open_directory(source_directory) as source_directory_fd,
                file_operations.open_directory(target_directory) as target_directory_fd,
            ):
                for step in directory_steps:
                    source_name = get_source_path(step).rpartition("/")[2]
                    target_name = get_target_path(step).rpartition("/")[2]
                    endpoints = MoveEndpoints(source_directory_fd, source_name, target_directory_fd, target_name)
                    with step.capture_errors():
                        phase(step, endpoints)
        except (OSError, EbbtideError) as error:
            for step in filter_intended_steps(directory_steps):
                step.mark_failed(error)
        if create_target_directories and any(step.state == StepState.DONE for step in directory_steps):
            changed_directories.append(target_directory)
    # The flushes come last, because the first one then commits the file system's journal for all directories.
    for directory in changed_directories:
        with suppress(OSError):
            file_operations.sync_path(directory)


def _get_move_directories(step: Step) -> tuple[str, str]:
    """Return the source directory and the target directory of `step`."""
    source_directory = get_source_path(step).rpartition("/")[0] or "/"
    target_directory = get_target_path(step).rpartition("/")[0] or "/"
    return source_directory, target_directory


def rename_or_copy(step: Step, endpoints: MoveEndpoints) -> None:
    """Complete `step` with a rename or, between file systems, write a temporary copy and leave `step` intended."""
    require_unchanged(step, os.lstat(endpoints.source_name, dir_fd=endpoints.source_directory_fd))
    _require_not_open(step, endpoints)
    if step.is_already_restored and are_identical_copies(get_source_path(step), get_target_path(step)):
        # The user has copied the file back, so only the stored file remains to be removed.
        file_operations.sync_directories([os.path.dirname(step.path)])
        remove_original(step, endpoints)
        return
    try:
        platform_calls.rename_without_replacing(*endpoints)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    else:
        step.state = StepState.DONE
        if step.direction != StepDirection.DO:
            restore_file_times(step, endpoints.target_name, endpoints.target_directory_fd)
        return
    _write_temp_copy(step, endpoints)


def _write_temp_copy(step: Step, endpoints: MoveEndpoints) -> None:
    """Copy the source to a temporary file in the target directory, and record its digest in `step`."""
    if not os.access(".", os.W_OK, dir_fd=endpoints.source_directory_fd, effective_ids=True):
        raise OperationRejectedError("its directory is read-only")
    platform_calls.require_xattr_support()
    file_operations.require_free_space(get_target_path(step), step.size)
    temp_name = file_operations.format_temp_name(step.time, step.key)
    blocks = file_operations.read_blocks(endpoints.source_name, endpoints.source_directory_fd)
    stream = file_operations.HashingBlockStream(step.report_copied_blocks(blocks))
    try:
        file_operations.write_blocks(temp_name, stream, endpoints.target_directory_fd)
    except OSError:
        file_operations.remove_file_if_exists(temp_name, endpoints.target_directory_fd)
        raise
    step.detail.digest = stream.digest


def publish_copy(step: Step, endpoints: MoveEndpoints) -> None:
    """Verify the synced temporary copy, apply the file's metadata to it, and rename it to its final name."""
    directory_fd = endpoints.target_directory_fd
    temp_name = file_operations.format_temp_name(step.time, step.key)
    if file_operations.hash_file(temp_name, directory_fd, from_disk=True) != step.detail.require_digest():
        raise OperationRejectedError("the copy failed verification: its checksum differs from the original's")
    file_operations.apply_file_metadata(temp_name, directory_fd, step.detail.require_metadata())
    platform_calls.rename_without_replacing(directory_fd, temp_name, directory_fd, endpoints.target_name)
    step.is_copy_published = True
    with suppress(PermissionError):  # the file's mode may deny reading; its directory is flushed later
        file_operations.sync_path(endpoints.target_name, directory_fd, unless_batched=True)


def remove_original(step: Step, endpoints: MoveEndpoints) -> None:
    """Unlink the source and complete `step`, unless the file is open or has changed. The copy must be durable."""
    _require_not_open(step, endpoints)
    require_unchanged(step, os.lstat(endpoints.source_name, dir_fd=endpoints.source_directory_fd))
    os.unlink(endpoints.source_name, dir_fd=endpoints.source_directory_fd)
    step.state = StepState.DONE


def discard_copy(step: Step) -> None:
    """Remove the copy that an unsuccessful move has written.

    A published copy is removed only if the source still exists. Otherwise it is the only copy, and `step` is done.
    """
    target_path = get_target_path(step)
    with suppress(OSError):
        remove_temp_file(step, os.path.dirname(target_path))
        if not step.is_copy_published:
            return
        if os.path.isfile(get_source_path(step)):
            file_operations.remove_file_if_exists(target_path)
        else:
            step.state = StepState.DONE
            step.message = ""


def remove_temp_file(step: Step, directory: str) -> None:
    """Remove the temporary file of `step` from `directory`, if it exists."""
    temp_name = file_operations.format_temp_name(step.time, step.key)
    file_operations.remove_file_if_exists(os.path.join(directory, temp_name))


def restore_file_times(step: Step, path: str, dir_fd: int | None = None) -> None:
    """Set the access and modification times of `path` to those in the metadata of `step`, ignoring `OSError`."""
    times_ns = file_operations.get_times_ns(step.detail.require_metadata())
    with suppress(OSError):
        os.utime(path, ns=times_ns, dir_fd=dir_fd, follow_symlinks=False)


def require_unchanged(step: Step, stat_result: os.stat_result) -> None:
    """Raise `StepSkippedError` unless `stat_result` is that of a regular file with the fingerprint in `step`."""
    is_regular_file = stat.S_ISREG(stat_result.st_mode)
    if not is_regular_file or FileFingerprint.from_stat(stat_result) != step.detail.require_fingerprint():
        raise StepSkippedError("it was changed after the plan was made")


def _require_not_open(step: Step, endpoints: MoveEndpoints) -> None:
    """Raise `StepSkippedError` if a program has the source open, since it would lose the file or its later writes."""
    if is_open_elsewhere(get_source_path(step), endpoints.source_name, endpoints.source_directory_fd):
        raise StepSkippedError(FILE_OPEN_MESSAGE)


def are_identical_copies(source_path: str, target_path: str) -> bool:
    """Return whether the paths are two distinct, readable files with the same content."""
    try:
        target_stat = os.lstat(target_path)
        source_stat = os.lstat(source_path)
        if target_stat.st_size != source_stat.st_size or os.path.samestat(target_stat, source_stat):
            return False
        return file_operations.hash_file(source_path) == file_operations.hash_file(target_path)
    except OSError:
        return False
