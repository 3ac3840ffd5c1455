"""Tests on a simulated macOS, where Python has no xattr functions, and those of libc take a position and options."""

import ctypes
import fcntl
import os
import sys
from types import SimpleNamespace

import pytest
from support.filesystem import find_traces

from ebbtide.adapters.filesystem import mounts, platform_calls

F_FULLFSYNC = 51
XATTR_NOFOLLOW = 1
LINUX_LIBC = ctypes.CDLL(None, use_errno=True)


def create_darwin_libc():
    def list_xattrs(path, buffer, size, options):
        assert options == XATTR_NOFOLLOW
        return LINUX_LIBC.llistxattr(path, buffer, size)

    def get_xattr(path, name, buffer, size, position, options):
        assert position == 0
        assert options == XATTR_NOFOLLOW
        return LINUX_LIBC.lgetxattr(path, name, buffer, size)

    def set_xattr(descriptor, name, value, size, position, options):
        assert position == 0
        assert options == 0
        return LINUX_LIBC.fsetxattr(descriptor, name, value, size, 0)

    return SimpleNamespace(listxattr=list_xattrs, getxattr=get_xattr, fsetxattr=set_xattr)


@pytest.fixture
def flushed_paths(monkeypatch):
    """Switch to the simulation, and return the list of paths that get F_FULLFSYNC."""
    paths = []
    linux_fcntl = fcntl.fcntl

    def call_darwin_fcntl(descriptor, command, *arguments):
        if command != F_FULLFSYNC:
            return linux_fcntl(descriptor, command, *arguments)
        paths.append(os.readlink(f"/proc/self/fd/{descriptor}"))
        return os.fsync(descriptor)

    for name in ("listxattr", "getxattr", "setxattr", "removexattr"):
        monkeypatch.delattr(os, name)
    monkeypatch.setattr(mounts, "sys", SimpleNamespace(platform="linux"))  # there is no BSD mount command to run
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", call_darwin_fcntl)
    monkeypatch.setattr(platform_calls, "_LIBC", create_darwin_libc())
    return paths


def test_cross_device_move_keeps_xattrs_and_flushes_drive(document_tree, cli, other_disk, flushed_paths):
    path = document_tree.create_file("a.txt", age_days=500)
    assert LINUX_LIBC.setxattr(bytes(path), b"user.finder_tags", b"Red", len(b"Red"), 0) == 0
    document_tree.configure_space(archive=other_disk)
    document_tree.plan_with_rules(("true", "archive"))
    document_tree.apply_plan()
    archived_path = document_tree.get_archive_path("a.txt", other_disk)
    assert platform_calls.read_xattrs(str(archived_path)) == {"user.finder_tags": b"Red"}
    assert str(archived_path.parent) in flushed_paths
    assert any(os.path.dirname(flushed_path) == str(archived_path.parent) for flushed_path in flushed_paths)
    cli("undo")
    assert platform_calls.read_xattrs(str(path)) == {"user.finder_tags": b"Red"}


def test_cross_device_move_is_rejected_without_xattr_calls(document_tree, other_disk, flushed_paths, monkeypatch):
    monkeypatch.setattr(platform_calls, "_LIBC", SimpleNamespace())
    document_tree.create_file("a.txt", age_days=500)
    document_tree.configure_space(archive=other_disk)
    document_tree.plan_with_rules(("true", "archive"))
    assert "extended attributes cannot be copied" in document_tree.apply_plan(expect=None).stderr
    assert document_tree.list_files() == {"a.txt"}


def test_purge_searches_the_finder_trash(document_tree, cli, home_directory, flushed_paths):
    path = document_tree.create_file("client/terms.txt", age_days=500, content=b"confidential clause")
    document_tree.create_plan()
    (home_directory / ".Trash").mkdir()
    path.parent.rename(home_directory / ".Trash/client")
    cli("purge", "--yes", path)
    assert not find_traces(home_directory, "confidential clause")
