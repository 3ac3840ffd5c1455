"""Restores a document by copying it from its bag, or from another installation's archive."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from ebbtide.adapters.filesystem import file_operations, platform_calls
from ebbtide.adapters.targets.bagit import Bag
from ebbtide.adapters.targets.move import require_restore_path_available
from ebbtide.adapters.targets.move_phases import INTERRUPTED_MESSAGE, remove_temp_file
from ebbtide.adapters.targets.storage_backends import StorageBackend, create_storage_backend
from ebbtide.engine.actions.steps import Step, StepState, Target
from ebbtide.engine.errors import OperationRejectedError


class VaultRestoreTarget(Target):
    """The target of `recover`, which copies `step.destination` to `step.path`.

    The destination is a bag if the step's detail names a `vault`, and an archived file otherwise.
    """

    def prepare_steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            with step.capture_errors():
                require_restore_path_available(step)
                if step.detail.vault is None:
                    step.detail.digest = file_operations.hash_file(step.destination)
                    stat_result = os.lstat(step.destination)
                    step.detail.metadata = file_operations.read_file_metadata(step.destination, stat_result)

    def execute_steps(self, steps: Sequence[Step]) -> None:
        get_storage = cache(create_storage_backend)
        for step in steps:
            with step.capture_errors():
                blocks = step.report_copied_blocks(_read_stored_content(step, get_storage))
                write_verified_file(step, step.path, blocks, expected_digest=step.detail.require_digest())
                step.state = StepState.DONE

    def recover_steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            with suppress(OSError):
                remove_temp_file(step, os.path.dirname(step.path))
                if file_operations.hash_file(step.path) == step.detail.require_digest():
                    step.state = StepState.DONE
            step.mark_skipped(INTERRUPTED_MESSAGE)  # has no effect on a step that is done


def _read_stored_content(step: Step, get_storage: Callable[[str], StorageBackend]) -> Iterator[bytes]:
    if step.detail.vault is None:
        return file_operations.read_blocks(step.destination)
    storage = get_storage(step.detail.vault)
    return Bag(storage, step.destination, step.detail.require_payload_name()).read_payload()


def write_verified_file(
    step: Step, path: str, blocks: Iterable[bytes], *, expected_digest: str, overwrite: bool = False
) -> None:
    """Write `blocks` to a temporary file, sync and verify it, and durably rename it to `path`.

    Args:
        step: The step that supplies the file's size and metadata, and the name of the temporary file.
        path: The file to create. Missing directories are created too.
        blocks: The content of the file.
        expected_digest: The digest that the content must have when it is read back from the disk.
        overwrite: Whether to replace a file that exists at `path`.

    Raises:
        OperationRejectedError: The disk is too full, `path` resolves through a symlink, or the digest differs.
        FileExistsError: `path` exists and `overwrite` is false.
    """
    directory, name = os.path.split(path)
    temp_name = file_operations.format_temp_name(step.time, step.key)
    file_operations.require_free_space(directory, step.size)
    file_operations.create_directories(directory)
    with file_operations.open_directory(directory) as directory_fd:
        file_operations.remove_file_if_exists(temp_name, directory_fd)
        try:
            file_operations.write_blocks(temp_name, blocks, directory_fd)
            file_operations.sync_directories([directory])
            if file_operations.hash_file(temp_name, directory_fd, from_disk=True) != expected_digest:
                raise OperationRejectedError(f"{step.destination} is damaged; 'ebbtide verify' may repair it")
            file_operations.apply_file_metadata(temp_name, directory_fd, step.detail.require_metadata())
            if overwrite:
                os.replace(temp_name, name, src_dir_fd=directory_fd, dst_dir_fd=directory_fd)
            else:
                platform_calls.rename_without_replacing(directory_fd, temp_name, directory_fd, name)
            platform_calls.flush_directory(directory_fd)
        finally:
            file_operations.remove_file_if_exists(temp_name, directory_fd)
