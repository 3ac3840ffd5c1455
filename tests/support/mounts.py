"""Provides the `mounter` fixture, which mounts real file systems."""

import os
import subprocess

import pytest

from ebbtide.adapters.filesystem.mounts import read_mount_table
from support.daemon_process import wait_until
from support.filesystem import require_programs, run_program

_DISK_IMAGE_BYTES = 150_000_000


class Mounter:
    """Mounts file systems and tracks them for cleanup. A test is skipped if a required program is missing."""

    def __init__(self, scratch_directory):
        self._scratch_directory = scratch_directory
        self._mount_points = []

    def run_mount_command(self, mount_point, *command):
        """Run `command`, which mounts a file system at `mount_point`, and return that path once it is mounted."""
        require_programs(command[0])
        mount_point.mkdir(parents=True, exist_ok=True)
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._mount_points.append(mount_point)
        wait_until(lambda: str(mount_point) in read_mount_table().by_path)
        return mount_point

    def mount_tmpfs(self, mount_point, options="relatime"):
        return self.run_mount_command(mount_point, "mount", "-t", "tmpfs", "-o", options, "scratch", mount_point)

    def mount_gocryptfs(self, mount_point):
        require_programs("gocryptfs")
        cipher_directory = self._scratch_directory / f"cipher{len(self._mount_points)}"
        cipher_directory.mkdir()
        options = ("-q", "-nosyslog", "-extpass", "echo passphrase")
        run_program("gocryptfs", *options, "-init", "-scryptn", 10, cipher_directory)
        return self.run_mount_command(mount_point, "gocryptfs", *options, cipher_directory, mount_point)

    def mount_image(self, mount_point, filesystem_type="ext4", image_path=None):
        """Mount `image_path`, or a new disk image, through a loop device."""
        if image_path is None:
            require_programs(f"mkfs.{filesystem_type}")
            image_path = self._scratch_directory / f"{mount_point.name}.img"
            image_path.touch()
            os.truncate(image_path, _DISK_IMAGE_BYTES)
            run_program(f"mkfs.{filesystem_type}", image_path)
        if filesystem_type == "exfat":
            require_programs("mount.exfat-fuse")
            filesystem_type = "exfat-fuse"
        return self.run_mount_command(
            mount_point, "mount", "-t", filesystem_type, "-o", "loop", image_path, mount_point
        )

    def unmount(self, mount_point):
        self._mount_points.remove(mount_point)
        run_program("umount", "--lazy", mount_point)
        read_mount_table()

    def unmount_all(self):
        for mount_point in self._mount_points[::-1]:
            self.unmount(mount_point)


@pytest.fixture
def mounter(tmp_path):
    """A `Mounter` whose file systems are unmounted after the test."""
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
        pytest.skip("needs root and /dev/fuse")
    mounter = Mounter(tmp_path)
    yield mounter
    mounter.unmount_all()
