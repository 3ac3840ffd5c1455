"""Adds and removes Ebbtide's lines in a text file that the user may also edit."""

import os
from collections.abc import Collection

from ebbtide.adapters.filesystem import file_operations
from ebbtide.adapters.filesystem.platform_calls import flush_directory


def read_lines(path: str) -> list[bytes]:
    """Return the lines of the file `path`, or an empty list if it does not exist."""
    if not os.path.lexists(path):
        return []
    return b"".join(file_operations.read_blocks(path)).splitlines()


def edit_lines(
    path: str,
    *,
    add: Collection[bytes] = (),
    remove: Collection[bytes] = (),
    header: bytes = b"",
    keep_empty_file: bool = False,
) -> None:
    """Edit the file `path` atomically and durably.

    The edit is idempotent, and removing the lines that were added restores the original bytes.

    `write_file_atomically` does not fit here. This file is in a user's directory, so it keeps its owner, mode and
    extended attributes, and is accessed through a directory descriptor that a symlink cannot redirect.

    Args:
        path: The file to edit. It is created if necessary.
        add: The lines to append unless they are present.
        remove: The lines to remove.
        header: The initial content of a new file.
        keep_empty_file: Whether to keep a file that is left with nothing but `header`. By default it is deleted.
    """
    directory, name = os.path.split(path)
    temp_name = f".ebbtide-{name}.part"
    with file_operations.open_directory(directory) as directory_fd:
        file_operations.remove_file_if_exists(temp_name, directory_fd)
        file_exists = os.path.lexists(path)
        old_content = b"".join(file_operations.read_blocks(name, directory_fd)) if file_exists else header
        new_content = _edit_content(old_content, add=add, remove=remove)
        if new_content == header and not keep_empty_file:
            file_operations.remove_file_if_exists(name, directory_fd)
        elif new_content != old_content:
            file_operations.write_blocks(temp_name, [new_content], directory_fd)
            if file_exists:
                _copy_metadata_except_mtime(path, temp_name, directory_fd)
            file_operations.sync_path(temp_name, directory_fd)
            os.replace(temp_name, name, src_dir_fd=directory_fd, dst_dir_fd=directory_fd)
        flush_directory(directory_fd)


def _edit_content(content: bytes, *, add: Collection[bytes], remove: Collection[bytes]) -> bytes:
    """Return `content` with lines removed and appended. If it lacks a final newline, so does the result."""
    old_lines = content.removesuffix(b"\n").split(b"\n") if content else []
    remaining_lines = [line for line in old_lines if line not in remove]
    existing_lines = set(remaining_lines)
    added_lines = [line for line in add if line not in existing_lines]
    new_content = b"".join(line + b"\n" for line in remaining_lines + added_lines)
    if content and not content.endswith(b"\n"):
        return new_content.removesuffix(b"\n")
    return new_content


def _copy_metadata_except_mtime(path: str, temp_name: str, directory_fd: int) -> None:
    """Copy the metadata of `path` to `temp_name`. Both files are in the directory `directory_fd`."""
    new_mtime_ns = os.lstat(temp_name, dir_fd=directory_fd).st_mtime_ns
    stat_result = os.lstat(os.path.basename(path), dir_fd=directory_fd)
    metadata = file_operations.read_file_metadata(path, stat_result)
    metadata["times"] = [stat_result.st_atime_ns, new_mtime_ns]
    file_operations.apply_file_metadata(temp_name, directory_fd, metadata)
