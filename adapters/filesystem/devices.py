"""Determines which physical device holds a directory."""

import os
from pathlib import Path

from ebbtide.adapters.filesystem.mounts import MountTable, read_mount_table

NETWORK_TYPES = ("nfs", "nfs4", "cifs", "smb3", "smbfs", "fuse.sshfs", "fuse.rclone")
_MAX_STACK_DEPTH = 8


def get_physical_device(path: str) -> str:
    """Return a name that is equal for all paths that one hardware failure would destroy.

    Partitions, subvolumes, LVM, LUKS, loop devices and FUSE views resolve to the disks below them, the datasets of
    ZFS to their pool, and network shares to their server.
    """
    return "+".join(sorted(_list_devices_of_path(read_mount_table(), path, _MAX_STACK_DEPTH)))


def _list_devices_of_path(table: MountTable, path: str, remaining_depth: int) -> set[str]:
    """Return the names of the devices below `path`, following at most `remaining_depth` stacked file systems."""
    mount = table.find_mount(os.path.realpath(path))
    if mount is None or not remaining_depth:
        return {path}
    if mount.block_device:
        return _list_disks(table, mount.block_device, remaining_depth)
    if mount.filesystem_type == "zfs":
        pool_name = mount.source.partition("/")[0]
        return {f"zfs:{pool_name}"}
    if mount.filesystem_type in NETWORK_TYPES:
        return {f"server:{_parse_host_name(mount.source)}"}
    if mount.source.startswith("/dev/disk"):  # macOS: /dev/disk3s1 is a volume of disk3
        disk_number = mount.source.removeprefix("/dev/disk").partition("s")[0]
        return {f"/dev/disk{disk_number}"}
    lower_directories = [option.partition("=")[2] for option in mount.options if option.startswith("upperdir=")]
    lower_directories += mount.source.rpartition("@")[2].split(":")  # as in "encfs@/path" and "/disk1:/disk2"
    devices = set[str]()
    for directory in lower_directories:
        if os.path.isabs(directory) and os.path.isdir(directory) and table.find_mount(directory) is not mount:
            devices |= _list_devices_of_path(table, directory, remaining_depth - 1)
    return devices or {f"{mount.filesystem_type}:{mount.device_number or mount.path}"}


def _parse_host_name(mount_source: str) -> str:
    """Return the host of a source such as "//host/share" or "user@host:/path", in lower case."""
    authority = mount_source.lstrip("/").partition("/")[0]
    user_and_host = authority.partition(":")[0]
    return user_and_host.rpartition("@")[2].lower()


def _list_disks(table: MountTable, sysfs_directory: Path, remaining_depth: int) -> set[str]:
    """Return the names of the whole disks below the block device that `sysfs_directory` describes."""
    if (sysfs_directory / "partition").exists():
        sysfs_directory = sysfs_directory.parent
    backing_file_attribute = sysfs_directory / "loop/backing_file"
    if backing_file_attribute.exists():
        image_path = os.fsdecode(backing_file_attribute.read_bytes()).rstrip("\n")
        return _list_devices_of_path(table, image_path, remaining_depth - 1)
    lower_devices = [link.resolve() for link in sysfs_directory.glob("slaves/*")]
    disks = {disk for device in lower_devices for disk in _list_disks(table, device, remaining_depth)}
    return disks or {str(sysfs_directory)}
