"""Wraps the file system calls that differ between Linux and macOS."""

import ctypes
import errno
import fcntl
import os
import stat
import struct
import sys
from collections.abc import Callable
from contextlib import suppress

from ebbtide.engine.errors import OperationRejectedError

_DEFAULT_ACL_ATTRIBUTE = "system.posix_acl_default"
ACCESS_ACL_ATTRIBUTE = "system.posix_acl_access"
_LIBC = ctypes.CDLL(None, use_errno=True)
_RENAME_NOREPLACE = 1  # Linux
_RENAME_EXCL = 4  # macOS
_XATTR_NOFOLLOW = 1  # macOS
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_STATX_BTIME = 0x800
_STATX_BTIME_OFFSET = 80  # in struct statx
_STRUCT_BUFFER_BYTES = 256  # holds a struct statx or a struct statfs
_UNSUPPORTED_ERRORS = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY)
# Values of f_type in statfs(2). On FUSE and SMB, syncfs(2) succeeds without reaching the disk.
_TYPES_WITH_SYNCFS = {
    0xEF53: "ext4",
    0x58465342: "xfs",
    0x9123683E: "btrfs",
    0xF2F52010: "f2fs",
    0x01021994: "tmpfs",
    0x794C7630: "overlay",
    0x4D44: "vfat",
    0x2011BAB0: "exfat",
}


def _check_result(result: int) -> int:
    """Return the `result` of a libc call, or raise `OSError` from errno if it is negative."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def rename_without_replacing(source_directory: int, source: str, target_directory: int, target: str) -> None:
    """Rename `source` to `target`, each relative to a directory descriptor. Raise `FileExistsError` if `target` exists.

    If the file system has no atomic call for that, `target` is checked immediately before a plain rename.
    """
    if sys.platform == "darwin":
        function_name = "renameatx_np"
        flag = _RENAME_EXCL
    else:
        function_name = "renameat2"
        flag = _RENAME_NOREPLACE
    if function := getattr(_LIBC, function_name, None):
        try:
            _check_result(function(source_directory, os.fsencode(source), target_directory, os.fsencode(target), flag))
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED_ERRORS:
                raise
    with suppress(FileNotFoundError):
        os.lstat(target, dir_fd=target_directory)
        raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
    os.rename(source, target, src_dir_fd=source_directory, dst_dir_fd=target_directory)


def supports_batch_flush(descriptor: int) -> bool:
    """Return whether `flush_file_system` makes all writes durable on the file system of `descriptor`."""
    if sys.platform != "linux":
        return False
    buffer = ctypes.create_string_buffer(_STRUCT_BUFFER_BYTES)
    if _LIBC.fstatfs(descriptor, buffer) != 0:
        return False
    (filesystem_type,) = struct.unpack_from("L", buffer)
    return filesystem_type in _TYPES_WITH_SYNCFS


def flush_file_system(descriptor: int) -> None:
    _check_result(_LIBC.syncfs(descriptor))


def flush_file(descriptor: int) -> None:
    """Make an open file durable. On macOS, fsync alone leaves it in the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED_ERRORS:  # as on a network share, where fsync reaches the server
                raise
    os.fsync(descriptor)


def flush_directory(descriptor: int) -> None:
    """Make the names in an open directory durable. Some network file systems do that at once, and reject the call."""
    try:
        flush_file(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRORS:
            raise


def bypass_cache(descriptor: int) -> None:
    """Make the following reads of a flushed file come from the disk."""
    if no_cache := getattr(fcntl, "F_NOCACHE", None):
        fcntl.fcntl(descriptor, no_cache, 1)
    elif sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def get_birth_time(path: str) -> float | None:
    """Return when the inode of `path` was created, or None if that is not recorded or `path` is missing."""
    if sys.platform != "linux":
        with suppress(OSError):
            return getattr(os.lstat(path), "st_birthtime", None)
        return None
    buffer = ctypes.create_string_buffer(_STRUCT_BUFFER_BYTES)
    statx = getattr(_LIBC, "statx", None)
    if not statx or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer) != 0:
        return None
    seconds, nanoseconds = struct.unpack_from("qI", buffer, _STATX_BTIME_OFFSET)
    (filled_fields_mask,) = struct.unpack_from("I", buffer)
    is_recorded = filled_fields_mask & _STATX_BTIME and seconds > 0
    return seconds + nanoseconds * 1e-9 if is_recorded else None


def require_xattr_support() -> None:
    """Raise `OperationRejectedError` if this platform has no calls for extended attributes, so a copy loses them."""
    if not hasattr(os, "listxattr") and not hasattr(_LIBC, "listxattr"):
        raise OperationRejectedError(
            f"extended attributes cannot be copied on {sys.platform}, so no file moves to another disk"
        )


def read_xattrs(path: str) -> dict[str, bytes]:
    """Return each extended attribute of `path` that can be read, on macOS including Finder tags and resource fork."""
    try:
        names = _list_attribute_names(path)
    except OSError:
        return {}
    attributes = {}
    for name in names:
        with suppress(OSError):
            attributes[name] = _get_attribute(path, name)
    return attributes


def set_xattr(descriptor: int, name: str, value: bytes) -> None:
    if hasattr(os, "setxattr"):
        os.setxattr(descriptor, name, value)
    else:
        _check_result(_LIBC.fsetxattr(descriptor, os.fsencode(name), value, ctypes.c_size_t(len(value)), 0, 0))


def remove_inherited_acl(descriptor: int) -> None:
    """Remove the ACL that a new file or directory gets from its parent's default ACL on Linux."""
    if hasattr(os, "removexattr"):
        is_directory = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        for name in (ACCESS_ACL_ATTRIBUTE, _DEFAULT_ACL_ATTRIBUTE) if is_directory else (ACCESS_ACL_ATTRIBUTE,):
            with suppress(OSError):  # there is none, or the file system has no ACLs
                os.removexattr(descriptor, name)


def _list_attribute_names(path: str) -> list[str]:
    if hasattr(os, "listxattr"):
        return os.listxattr(path, follow_symlinks=False)
    if not hasattr(_LIBC, "listxattr"):
        return []
    names = _read_into_sized_buffer(
        lambda buffer, size: _LIBC.listxattr(os.fsencode(path), buffer, size, _XATTR_NOFOLLOW)
    )
    return os.fsdecode(names).split("\0")[:-1]


def _get_attribute(path: str, name: str) -> bytes:
    if hasattr(os, "getxattr"):
        return os.getxattr(path, name, follow_symlinks=False)
    encoded_path = os.fsencode(path)
    encoded_name = os.fsencode(name)
    return _read_into_sized_buffer(
        lambda buffer, size: _LIBC.getxattr(encoded_path, encoded_name, buffer, size, 0, _XATTR_NOFOLLOW)
    )


def _read_into_sized_buffer(call: Callable[[object, ctypes.c_size_t], int]) -> bytes:
    """Run a macOS `call` that returns the required size if it is given no buffer."""
    required_size = _check_result(call(None, ctypes.c_size_t(0)))
    buffer = ctypes.create_string_buffer(required_size)
    length = _check_result(call(buffer, ctypes.c_size_t(len(buffer))))
    return buffer.raw[:length]
