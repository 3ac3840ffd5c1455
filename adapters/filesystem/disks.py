"""Lists the disks on which the user could keep an archive or a vault."""

import os
import shutil
from contextlib import suppress
from typing import NamedTuple

from ebbtide.adapters.filesystem.devices import NETWORK_TYPES
from ebbtide.adapters.filesystem.mounts import Mount, MountTrait, read_mount_table
from ebbtide.engine.space.home_directory import get_home_directory
from ebbtide.engine.space.paths import is_within_directory

_SYSTEM_DIRECTORIES = ("/boot", "/dev", "/efi", "/etc", "/proc", "/snap", "/sys", "/System", "/tmp", "/usr", "/var")


class Disk(NamedTuple):
    directory: str  # the mount point, or the home directory for the disk that holds it
    free_bytes: int


def list_writable_disks() -> list[Disk]:
    """Return the disk of the home directory, followed by each other persistent file system that is writable."""
    mount_points = sorted(path for path, mount in read_mount_table().by_path.items() if _is_data_mount(mount))
    disk_by_device: dict[int, Disk] = {}
    for directory in (get_home_directory(), *mount_points):
        with suppress(OSError):  # a mount may be disconnected, or belong to another user
            if os.path.isdir(directory) and os.access(directory, os.W_OK):
                disk = Disk(directory, shutil.disk_usage(directory).free)
                disk_by_device.setdefault(os.stat(directory).st_dev, disk)
    return list(disk_by_device.values())


def _is_data_mount(mount: Mount) -> bool:
    is_storage = mount.source.startswith("/dev/") or mount.filesystem_type in ("zfs", *NETWORK_TYPES)
    is_system = mount.path == "/" or any(is_within_directory(mount.path, path) for path in _SYSTEM_DIRECTORIES)
    return is_storage and not is_system and MountTrait.VOLATILE not in mount.traits
