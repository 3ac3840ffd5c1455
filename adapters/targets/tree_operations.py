"""Renames, merges and removes directory trees."""

import os
import stat
from contextlib import suppress

from ebbtide.adapters.filesystem import file_operations, platform_calls
from ebbtide.adapters.filesystem.tree_walk import list_names, walk_tree
from ebbtide.adapters.targets.move_phases import are_identical_copies
from ebbtide.engine.errors import OperationRejectedError


def is_real_directory(path: str) -> bool:
    """Return whether `path` is a directory, and not a symlink to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def rename_path(source: str, target: str) -> None:
    """Rename `source` to `target`, which must not exist. Neither directory may resolve through a symlink."""
    source_directory, source_name = os.path.split(source)
    target_directory, target_name = os.path.split(target)
    with (
        file_operations.open_directory(source_directory) as source_descriptor,
        file_operations.open_directory(target_directory) as target_descriptor,
    ):
        platform_calls.rename_without_replacing(source_descriptor, source_name, target_descriptor, target_name)


def merge_tree(source: str, target: str) -> None:
    """Move the contents of the directory `source` into the directory `target` on the same file system, and remove it.

    Raises:
        OperationRejectedError: Both have a path with different contents. Nothing has been moved.
    """
    common_directories = [""]
    missing_paths = []
    identical_paths = []
    for directory in common_directories:  # the list grows during the loop
        for path in (f"{directory}/{name}" for name in list_names(source + directory)):
            if not os.path.lexists(target + path):
                missing_paths.append(path)
            elif is_real_directory(source + path) and is_real_directory(target + path):
                common_directories.append(path)
            elif _are_identical(source + path, target + path):
                identical_paths.append(path)
            else:
                raise OperationRejectedError(f"another file exists at {target + path}")
    for path in missing_paths:
        rename_path(source + path, target + path)
    file_operations.sync_directories(target + directory for directory in common_directories)
    for path in identical_paths:
        os.unlink(source + path)
    for directory in reversed(common_directories):
        os.rmdir(source + directory)


def _are_identical(first_path: str, second_path: str) -> bool:
    if os.path.islink(first_path) and os.path.islink(second_path):
        return os.readlink(first_path) == os.readlink(second_path)
    return are_identical_copies(first_path, second_path)


def remove_tree(root: str) -> None:
    """Erase the directory `root` if it exists, including its read-only directories. A mount point in it is an error."""
    if not is_real_directory(root):
        return
    directories = []
    for directory, stat_by_name in walk_tree(root):
        directories.append(directory)
        with suppress(PermissionError):  # the directory has another owner, and may be writable anyway
            os.chmod(directory, stat.S_IRWXU)
        for name, stat_result in stat_by_name.items():
            if not stat.S_ISDIR(stat_result.st_mode):
                os.unlink(f"{directory}/{name}")
    for directory in reversed(directories):
        os.rmdir(directory)
