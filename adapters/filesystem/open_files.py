"""Determines which files other programs have open."""

import errno
import fcntl
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from ebbtide.adapters.filesystem.mounts import get_cached_mount_table
from ebbtide.adapters.filesystem.noatime import open_noatime

# Network file systems refuse a lease with EAGAIN also when no process has the file open.
_TYPES_WITHOUT_LEASES = ("nfs", "nfs4", "cifs", "smb3")
_EBBTIDE_READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # `open_noatime` always sets these
_MAPPED_PATH = re.compile(rb" (/.*)")


def list_open_paths(*, include_mapped: bool, is_relevant: Callable[[str], bool] | None = None) -> set[str]:
    """Return the paths that are open in any process that this user may inspect.

    `include_mapped` adds working directories, and files that are only memory-mapped, which take longer to find.
    `is_relevant` selects paths, and leaves out those that only another Ebbtide process is reading for a moment.
    """
    if sys.platform != "linux":
        return set(filter(is_relevant, list_open_paths_with_lsof()))
    paths = set[str]()
    for process_id in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # the process has exited, or belongs to another user
            for descriptor in os.listdir(f"/proc/{process_id}/fd"):
                with suppress(OSError):
                    path = os.readlink(f"/proc/{process_id}/fd/{descriptor}")
                    if is_relevant is None or (is_relevant(path) and _is_lasting_open(process_id, descriptor, path)):
                        paths.add(path)
            if include_mapped:
                with open(f"/proc/{process_id}/maps", "rb") as maps_file:
                    paths.update(map(os.fsdecode, set(_MAPPED_PATH.findall(maps_file.read()))))
                paths.add(os.readlink(f"/proc/{process_id}/cwd"))
    return paths


def _is_lasting_open(process_id: str, descriptor: str, path: str) -> bool:
    """Return whether `descriptor` still refers to `path`, and lacks the flags of `open_noatime`."""
    with open(f"/proc/{process_id}/fdinfo/{descriptor}", "rb") as fdinfo_file:  # see proc_pid_fdinfo(5)
        octal_flags = fdinfo_file.read().partition(b"flags:")[2].split()[0]
    is_ebbtide_read = int(octal_flags, 8) & (os.O_ACCMODE | _EBBTIDE_READ_FLAGS) == _EBBTIDE_READ_FLAGS
    return not is_ebbtide_read and os.readlink(f"/proc/{process_id}/fd/{descriptor}") == path


def list_open_paths_with_lsof() -> set[str]:
    """Return the paths that lsof reports as open. Its fields end in NUL, and a name field starts with "n"."""
    output = subprocess.run(["lsof", "-n", "-P", "-w", "-F0fn"], capture_output=True, check=False).stdout
    return {os.fsdecode(field[1:]) for field in output.split(b"\0") if field.startswith(b"n/")}


def is_open_elsewhere(path: str, name: str, directory_descriptor: int | None) -> bool:
    """Return whether the kernel reports that the file `name` in an open directory is currently open or mapped.

    Linux grants a write lease only on a file that no other process has open, which also covers the processes of other
    users and of containers. The result is False where leases are unavailable, as for a file of another owner.
    """
    if sys.platform != "linux":
        return False
    try:
        descriptor, _ = open_noatime(name, dir_fd=directory_descriptor)
    except PermissionError:
        return False
    try:
        # A concurrent open signals the lease holder. SIGIO would terminate this process; SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except OSError as error:
        mount = get_cached_mount_table().find_mount(path)
        supports_leases = mount is None or mount.filesystem_type not in _TYPES_WITHOUT_LEASES
        return supports_leases and error.errno == errno.EAGAIN
    finally:
        os.close(descriptor)
    return False
