"""Provides the file operations that all targets share: symlink checks, flushes, block I/O and metadata copying."""

import errno
import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ebbtide.adapters.filesystem import platform_calls
from ebbtide.adapters.filesystem.mount_points import find_existing_ancestor
from ebbtide.adapters.filesystem.noatime import open_noatime
from ebbtide.engine.actions.step_detail import FileMetadata
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_size
from ebbtide.engine.space.home_directory import get_home_directory

BLOCK_BYTES = 1 << 20
_ZERO_BLOCK = bytes(BLOCK_BYTES)
_READ_MARGIN_BYTES = 4096  # keeps the read size positive for a file that was empty when it was opened
_WRITE_BUFFER_BYTES = 4096
_PRIVATE_DIRECTORY_MODE = 0o700
_PRIVATE_FILE_MODE = 0o600
_MOUNT_POINT_PREFIXES = ("/mnt/", "/media/", "/run/media/", "/Volumes/")
_RESERVED_DISK_DIVISOR = 20
_MAX_RESERVED_DISK_BYTES = 10**9


def is_real_path(path: str) -> bool:
    """Return whether no component of the absolute `path` is a symlink."""
    # The time of `realpath` grows with the square of the depth, whereas Linux reports the answer for a descriptor.
    if sys.platform == "linux":
        with suppress(OSError):
            descriptor = os.open(path, os.O_PATH)
            try:
                if os.readlink(f"/proc/self/fd/{descriptor}") == path:
                    return True
            finally:
                os.close(descriptor)
    return os.path.realpath(path) == path


def require_no_symlink(path: str) -> None:
    """Raise `OperationRejectedError` if any component of the absolute `path` is a symlink."""
    if not is_real_path(path):
        raise OperationRejectedError(f"{path} now resolves through a symlink")


@contextmanager
def open_directory(path: str) -> Iterator[int]:
    """Yield a descriptor for the directory `path`.

    Operations relative to the descriptor stay in that directory, even if a component of `path` is replaced later.

    Raises:
        OperationRejectedError: `path` resolves through a symlink, or was replaced while it was being opened.
    """
    require_no_symlink(path)
    descriptor, _ = open_noatime(path, os.O_DIRECTORY)
    try:
        if not is_real_path(path) or not os.path.samestat(os.fstat(descriptor), os.lstat(path)):
            raise OperationRejectedError(f"{path} was replaced by another directory")
        yield descriptor
    finally:
        os.close(descriptor)


def create_directories(path: str, mode: int = _PRIVATE_DIRECTORY_MODE) -> None:
    """Create the directory `path` and its missing ancestors.

    Unlike `os.makedirs`, this applies `mode` to every new directory, and refuses to create one through a symlink.
    """
    directory = find_existing_ancestor(path)
    if directory != path:
        require_no_symlink(directory)
    missing_names = [name for name in path[len(directory) :].split("/") if name]
    for name in missing_names:
        directory = os.path.join(directory, name)
        with suppress(FileExistsError):
            os.mkdir(directory, mode)
            with suppress(PermissionError):  # a directory may be writable but not readable
                sync_path(os.path.dirname(directory), unless_batched=True)


def remove_empty_directories(path: str, root: str) -> None:
    """Remove the directory `path` and its ancestors below `root`, stopping at the first that is not empty.

    The direct child of `root` is kept, because a completely empty `root` looks like an unmounted disk.
    """
    with suppress(OSError):
        while os.path.dirname(path).startswith(root + "/"):
            with suppress(FileNotFoundError):
                os.rmdir(path)
            path = os.path.dirname(path)


def list_files_recursively(path: str) -> Iterator[str]:
    """Yield everything at or below `path` that is not a directory. Symlinks are not followed."""
    if os.path.islink(path) or (os.path.lexists(path) and not os.path.isdir(path)):
        yield path
        return
    for directory, _, names in Path(path).walk():
        yield from (os.path.join(directory, name) for name in sorted(names))


def remove_empty_tree(root: str) -> None:
    """Remove every directory below and including `root` that contains no file."""
    for directory, _, _ in os.walk(root, topdown=False):
        with suppress(OSError):
            os.rmdir(directory)


def is_root_offline(root: str) -> bool:
    """Return whether `root` is missing, unreadable or empty, as the mount point of an unmounted disk is."""
    try:
        with os.scandir(root) as entries:
            return next(entries, None) is None
    except OSError:
        return True


def ensure_destination_root(root: str, is_in_use: bool) -> None:
    """Check that the destination directory `root` is available, and create it if it is in the home directory.

    A missing `root` elsewhere is never created, because its disk may merely be unmounted.

    Args:
        root: The top directory of an archive, of a vault or of the pins.
        is_in_use: Whether active steps have stored anything below `root`.

    Raises:
        OperationRejectedError: `root` is offline, or is missing and outside the home directory.
    """
    if is_in_use and is_root_offline(root):
        raise OperationRejectedError(f"{root} is offline: it was in use, and is missing or empty now")
    if not os.path.isdir(root):
        if not root.startswith(get_home_directory() + "/"):
            raise OperationRejectedError(f"{root} does not exist; mount its disk, or create the directory")
        create_directories(root)
    if not is_in_use and _is_unmounted_mount_point(root):
        raise OperationRejectedError(f"{root} is offline: no disk is mounted there")


def create_destination_root(root: str) -> None:
    """Create the destination directory `root`, which the user has just chosen, if it is outside the home directory.

    Raises:
        OperationRejectedError: `root` is where disks are usually mounted, but no disk is mounted there.
    """
    if root.startswith(get_home_directory() + "/") or os.path.isdir(root):
        return
    is_on_root_file_system = os.stat(find_existing_ancestor(root)).st_dev == os.stat("/").st_dev
    if root.startswith(_MOUNT_POINT_PREFIXES) and is_on_root_file_system:
        raise OperationRejectedError("no disk is mounted there; mount it, and create the directory")
    create_directories(root)


def _is_unmounted_mount_point(directory: str) -> bool:
    """Return whether `directory` is where disks are usually mounted, but is empty and on the root file system."""
    return (
        (directory + "/").startswith(_MOUNT_POINT_PREFIXES)
        and os.stat(directory).st_dev == os.stat("/").st_dev
        and is_root_offline(directory)
    )


def require_free_space(path: str, size: int) -> None:
    """Raise `OperationRejectedError` if writing `size` bytes at `path` would leave too little of its disk free.

    The reserve is 5% of the disk, or 1 GB if that is less.
    """
    existing_path = find_existing_ancestor(path)
    usage = shutil.disk_usage(existing_path)
    reserved_bytes = min(usage.total // _RESERVED_DISK_DIVISOR, _MAX_RESERVED_DISK_BYTES)
    if usage.free - size < reserved_bytes:
        raise OperationRejectedError(
            f"not enough disk space: {format_size(size)} would fill the disk of {existing_path} "
            f"({format_size(usage.free)} free)"
        )


def sync_directories(paths: Iterable[str]) -> None:
    """Make all changes in the directories `paths` durable, with one call per file system where that works.

    On other file systems this flushes only the entries of each directory, because `write_blocks` has already flushed
    each file.
    """
    flushed_devices = set()
    existing_directories = {find_existing_ancestor(path) for path in set(paths)}
    for directory in existing_directories:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            device = os.fstat(descriptor).st_dev
            if device in flushed_devices:
                continue
            if platform_calls.supports_batch_flush(descriptor):
                platform_calls.flush_file_system(descriptor)
                flushed_devices.add(device)
            else:
                platform_calls.flush_directory(descriptor)
        finally:
            os.close(descriptor)


def sync_path(path: str, dir_fd: int | None = None, *, unless_batched: bool = False) -> None:
    """Flush the file `path`, or the entries of the directory `path`.

    With `unless_batched`, do nothing on a file system that a later `sync_directories` flushes as a whole.
    """
    descriptor, _ = open_noatime(path, dir_fd=dir_fd)
    try:
        if unless_batched and platform_calls.supports_batch_flush(descriptor):
            return
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            platform_calls.flush_directory(descriptor)
        else:
            platform_calls.flush_file(descriptor)
    finally:
        os.close(descriptor)


def read_blocks(path: str, dir_fd: int | None = None, from_disk: bool = False) -> Iterator[bytes]:
    """Yield the content of the regular file `path`, and raise `OSError` for any other file type.

    `from_disk` bypasses the page cache, so that a verification reads what the disk holds.
    """
    descriptor, _ = open_noatime(path, dir_fd=dir_fd)
    try:
        stat_result = os.fstat(descriptor)
        if not stat.S_ISREG(stat_result.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        if from_disk:
            platform_calls.bypass_cache(descriptor)
        read_size = min(BLOCK_BYTES, stat_result.st_size + _READ_MARGIN_BYTES)
        while block := os.read(descriptor, read_size):
            yield block
    finally:
        os.close(descriptor)


def write_blocks(path: str, blocks: Iterable[bytes], dir_fd: int | None = None) -> None:
    """Write `blocks` to a new file that only its owner can access.

    Blocks of zeros become holes, so that a sparse file stays small. The file is durable after the next
    `sync_directories`.

    Raises:
        FileExistsError: `path` exists. No block has been consumed in that case.
    """
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _PRIVATE_FILE_MODE, dir_fd=dir_fd)
    with open(descriptor, "wb", buffering=_WRITE_BUFFER_BYTES) as file:
        for block in blocks:
            if block == _ZERO_BLOCK:
                hole_end = file.seek(BLOCK_BYTES, os.SEEK_CUR)
                file.truncate(hole_end)
            else:
                file.write(block)
        if not platform_calls.supports_batch_flush(file.fileno()):
            file.flush()
            platform_calls.flush_file(file.fileno())
            sync_path(os.path.dirname(path) or ".", dir_fd)


class HashingBlockStream:
    """An iterable that yields `blocks` unchanged and computes their SHA-256 digest as they are consumed."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = blocks
        self._hasher = hashlib.sha256()

    def __iter__(self) -> Iterator[bytes]:
        for block in self._blocks:
            self._hasher.update(block)
            yield block

    @property
    def digest(self) -> str:
        """The hexadecimal digest of the blocks that have been consumed so far."""
        return self._hasher.hexdigest()


def compute_digest(blocks: Iterable[bytes]) -> str:
    """Return the hexadecimal SHA-256 digest of `blocks`."""
    hasher = hashlib.sha256()
    for block in blocks:
        hasher.update(block)
    return hasher.hexdigest()


def hash_file(path: str, dir_fd: int | None = None, *, from_disk: bool = False) -> str:
    """Return the hexadecimal SHA-256 digest of the file `path`. The parameters are those of `read_blocks`."""
    return compute_digest(read_blocks(path, dir_fd, from_disk))


def read_file_metadata(path: str, stat_result: os.stat_result) -> FileMetadata:
    """Return the mode, owner and times in `stat_result` together with the extended attributes of `path`.

    The result is JSON-serialisable, because the destination's file system may be unable to store this metadata.
    """
    attributes = {name: value.hex() for name, value in platform_calls.read_xattrs(path).items()}
    return {
        "mode": stat.S_IMODE(stat_result.st_mode),
        "owner": [stat_result.st_uid, stat_result.st_gid],
        "times": [stat_result.st_atime_ns, stat_result.st_mtime_ns],
        "attributes": attributes,
    }


def get_times_ns(metadata: FileMetadata) -> tuple[int, int]:
    """Return the access and modification times in `metadata`, in the form that `os.utime` takes."""
    atime_ns, mtime_ns = metadata["times"]
    return atime_ns, mtime_ns


def apply_file_metadata(name: str, dir_fd: int | None, metadata: FileMetadata) -> None:
    """Set as much of `metadata` on the file `name` as its file system and the process's permissions allow."""
    descriptor, _ = open_noatime(name, dir_fd=dir_fd)
    try:
        mode = metadata["mode"]
        try:
            os.chown(descriptor, *metadata["owner"])
        except OSError:
            # These permissions would otherwise apply to a different user or group.
            mode &= ~(stat.S_ISUID | stat.S_ISGID | stat.S_IRWXG)
        platform_calls.remove_inherited_acl(descriptor)
        for attribute_name, hex_value in metadata["attributes"].items():
            with suppress(OSError):
                platform_calls.set_xattr(descriptor, attribute_name, bytes.fromhex(hex_value))
        with suppress(OSError):
            os.chmod(descriptor, mode)
        os.utime(descriptor, ns=get_times_ns(metadata))
    finally:
        os.close(descriptor)


def format_temp_name(step_time: float, step_key: int) -> str:
    """Return the hidden name under which a step writes its file until the content is verified."""
    return f".ebbtide-{step_time:.0f}-{step_key}.part"


def remove_file_if_exists(name: str, dir_fd: int | None = None) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(name, dir_fd=dir_fd)
