"""Reads the mount table, and classifies mounts as cloud storage, encrypted, volatile or without access times."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntFlag, auto
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ebbtide.engine.space.columns import Mask
from ebbtide.engine.space.paths import is_within_directory, mask_descendants

# A FUSE file system identifies itself in its type ("fuse.rclone") or in its source ("encfs@/path", "pCloud.fs").
_CLOUD_DRIVER = re.compile(
    "rclone|s3fs|goofys|geesefs|mountpoint-s3|gcsfuse|blobfuse|google-?drive|gdrive|gcsf|plexdrive|onedrive|dbxfs"
    "|dropbox|pcloud|seadrive|megafs|mega-fuse|kbfs|keybase|tresor|icedrive|filen|internxt|expandrive|davfs|webdav"
    "|gvfs|kio-fuse|https?:"
)
_ENCRYPTION_DRIVER = re.compile("crypt|cryfs|encfs|securefs|fuse-nio-adapter")
_DRIVER_TYPE = re.compile("fuse|macfuse|osxfuse|ecryptfs|davfs|webdav")
_VOLATILE_TYPES = ("tmpfs", "ramfs")
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")
_BSD_MOUNT_LINE = re.compile(r"^(.*?) on (/.*) \(([^,)]*)(.*)\)$", re.MULTILINE)
MOUNT_INFO_PATH = Path("/proc/self/mountinfo")
SYSFS_BLOCK_DIRECTORY = Path("/sys/dev/block")


class MountTrait(IntFlag):
    CLOUD = auto()  # reading a file downloads it
    ENCRYPTED = auto()
    NOATIME = auto()  # reading a file does not update its access time
    VOLATILE = auto()  # the contents are lost at the next boot


@dataclass(frozen=True)
class Mount:
    path: str
    filesystem_type: str
    source: str
    options: frozenset[str]
    device_number: int | None = None

    @cached_property
    def traits(self) -> MountTrait:
        traits = MountTrait(0)
        if _CLOUD_DRIVER.search(self._driver_name):
            traits |= MountTrait.CLOUD
        if _ENCRYPTION_DRIVER.search(self._driver_name) or _is_encrypted_device(self.block_device):
            traits |= MountTrait.ENCRYPTED
        if "noatime" in self.options:
            traits |= MountTrait.NOATIME
        if self.filesystem_type in _VOLATILE_TYPES:
            traits |= MountTrait.VOLATILE
        return traits

    @cached_property
    def block_device(self) -> Path | None:
        """The sysfs directory of the block device that holds this mount, if there is one."""
        device_number = self.device_number
        if self.source.startswith("/dev/"):  # btrfs and fuseblk report an anonymous device number
            with suppress(OSError):
                device_number = os.stat(self.source).st_rdev
        if not device_number:
            return None
        directory = SYSFS_BLOCK_DIRECTORY / f"{os.major(device_number)}:{os.minor(device_number)}"
        return directory.resolve() if directory.exists() else None

    @property
    def _driver_name(self) -> str:
        """The type and the source of a user-space file system, without the path that the source may contain."""
        if not _DRIVER_TYPE.match(self.filesystem_type):
            return ""
        return f"{self.filesystem_type} {self.source.partition('/')[0]}".lower()


class MountTable:
    def __init__(self, mounts: Sequence[Mount]) -> None:
        # A later mount hides an earlier one at the same path.
        self.by_path = {mount.path: mount for mount in mounts}

    def find_mount(self, path: str) -> Mount | None:
        """Return the mount that contains the absolute `path`, which need not exist."""
        while path and path not in self.by_path:
            path = path.rpartition("/")[0]
        return self.by_path.get(path or "/")

    def get_traits(self, path: str) -> MountTrait:
        mount = self.find_mount(path)
        return mount.traits if mount else MountTrait(0)

    def mask_trait(self, paths: Sequence[str], trait: MountTrait) -> Mask:
        """Return a mask of the `paths` that lie on a mount with `trait`."""
        mask = np.zeros(len(paths), bool)
        matching_paths = [path for path, mount in self.by_path.items() if trait in mount.traits]
        for mount_path in sorted(self.by_path, key=len):  # a nested mount overrides the one that contains it
            if any(is_within_directory(mount_path, matching_path) for matching_path in matching_paths):
                mask[mask_descendants(paths, [mount_path])] = mount_path in matching_paths
        return mask

    @cached_property
    def cloud_device_numbers(self) -> frozenset[int | None]:
        return frozenset(mount.device_number for mount in self.by_path.values() if MountTrait.CLOUD in mount.traits)


def read_mount_table() -> MountTable:
    """Read the current mount table, and discard the one that `get_cached_mount_table` holds."""
    _read_mount_table_at.cache_clear()
    return get_cached_mount_table()


def get_cached_mount_table() -> MountTable:
    """Return a mount table that is at most one second old, for callers that ask once per file."""
    return _read_mount_table_at(int(time.monotonic()))


@lru_cache(maxsize=1)
def _read_mount_table_at(_second: int) -> MountTable:
    """Read the mount table. `_second` is only the cache key, which makes the cached table expire."""
    if sys.platform == "linux":
        return MountTable(parse_mount_info(os.fsdecode(MOUNT_INFO_PATH.read_bytes())))
    output = subprocess.run(["/sbin/mount"], capture_output=True, check=True).stdout
    return MountTable(parse_bsd_mount_output(os.fsdecode(output)))


def parse_mount_info(text: str) -> list[Mount]:
    """Parse the format of /proc/PID/mountinfo; see proc_pid_mountinfo(5)."""
    mounts = []
    for line in text.split("\n")[:-1]:
        fields = [_OCTAL_ESCAPE.sub(lambda match: chr(int(match[1], 8)), field) for field in line.split(" ")]
        _mount_id, _parent_id, device, _root, mount_path, mount_options, *_ = fields
        separator_index = fields.index("-")  # ends a variable number of optional fields
        filesystem_type, source, superblock_options, *_ = fields[separator_index + 1 :]
        options = frozenset([*mount_options.split(","), *superblock_options.split(",")])
        major, minor = map(int, device.split(":"))
        mounts.append(Mount(mount_path, filesystem_type, source, options, os.makedev(major, minor)))
    return mounts


def parse_bsd_mount_output(text: str) -> list[Mount]:
    """Parse lines of the form `SOURCE on PATH (TYPE, OPTION, ...)`."""
    return [
        Mount(path, filesystem_type, source, frozenset(options.split(", ")))
        for source, path, filesystem_type, options in _BSD_MOUNT_LINE.findall(text)
    ]


def _is_encrypted_device(sysfs_directory: Path | None) -> bool:
    """Return whether a block device is a dm-crypt or VeraCrypt mapping, or is stacked only on such, as LVM can be."""
    if sysfs_directory is None:
        return False
    with suppress(OSError):
        if (sysfs_directory / "dm/uuid").read_text().startswith("CRYPT-"):
            return True
        if (sysfs_directory / "dm/name").read_text().startswith(("veracrypt", "truecrypt")):
            return True
    with suppress(OSError):
        if "/.veracrypt_aux_mnt" in (sysfs_directory / "loop/backing_file").read_text(errors="replace"):
            return True
    lower_devices = [link.resolve() for link in sysfs_directory.glob("slaves/*")]
    return bool(lower_devices) and all(map(_is_encrypted_device, lower_devices))
