"""Runs a command in a child process that exits abruptly at a chosen write to the disk."""

import itertools
import os
import shutil
from contextlib import contextmanager

from ebbtide.adapters.cli.main import main
from ebbtide.adapters.filesystem import file_operations, platform_calls
from ebbtide.engine.store.database import Database

CRASH_EXIT_STATUS = 9
MIN_CRASH_POINT_COUNT = 5  # fewer would mean that the crash points are not installed

DISK_WRITING_FUNCTIONS = [
    (os, "unlink"),
    (os, "rmdir"),
    (os, "replace"),
    (os, "symlink"),
    (os, "setxattr"),
    (os, "removexattr"),
    (os, "utime"),
    (os, "chmod"),
    (platform_calls, "rename_without_replacing"),
    (file_operations, "write_blocks"),
    (file_operations, "sync_directories"),
]


def install_crash_points(crash_index):
    """Patch this process so that it exits, without any cleanup, at the crash point numbered `crash_index`.

    There is a crash point after each call of `DISK_WRITING_FUNCTIONS`, before each block that is written to a file,
    and before and after each database commit. The patches are permanent, so call this only in a child process.
    """
    crash_point_indices = itertools.count()
    write_transaction = Database.write_transaction
    write_blocks = file_operations.write_blocks

    def crash_if_due():
        if next(crash_point_indices) == crash_index:
            os._exit(CRASH_EXIT_STATUS)

    @contextmanager
    def write_transaction_with_crash_points(database):
        with write_transaction(database) as connection:
            yield connection
            crash_if_due()
        crash_if_due()

    def iterate_with_crash_points(blocks):
        for block in blocks:
            crash_if_due()
            yield block

    def write_blocks_with_crash_points(path, blocks, dir_fd=None):
        write_blocks(path, iterate_with_crash_points(blocks), dir_fd)

    def add_crash_point_after(function):
        def call_and_crash(*args, **kwargs):
            result = function(*args, **kwargs)
            crash_if_due()
            return result

        return call_and_crash

    Database.write_transaction = write_transaction_with_crash_points
    file_operations.write_blocks = write_blocks_with_crash_points
    for module, function_name in DISK_WRITING_FUNCTIONS:
        function = getattr(module, function_name)
        setattr(module, function_name, add_crash_point_after(function))


def run_with_crash(arguments, crash_index):
    """Run a command in a child process that crashes at the crash point numbered `crash_index`.

    Returns:
        True if the process crashed, or False if the command ended before it reached that crash point.
    """
    child_pid = os.fork()
    if child_pid == 0:
        try:
            install_crash_points(crash_index)
            main([str(argument) for argument in arguments])
        finally:
            os._exit(0)  # the child must never return into pytest
    _, wait_status = os.waitpid(child_pid, 0)
    return os.waitstatus_to_exitcode(wait_status) == CRASH_EXIT_STATUS


def clear_directory(directory):
    """Delete everything in `directory`, which must contain only subdirectories."""
    for subdirectory in list(directory.iterdir()):
        shutil.rmtree(subdirectory)
