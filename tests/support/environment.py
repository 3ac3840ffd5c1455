"""Fixtures that change or provide what surrounds a test: the clock, the user, a second disk and the sample data."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest

from support.filesystem import PROJECT_ROOT, SECONDS_PER_DAY

_NOBODY_UID = 65534


@pytest.fixture
def advance_clock(monkeypatch):
    """Return a function that moves `time.time` forward by a number of days."""
    real_time = time.time
    offsets_in_days = []
    monkeypatch.setattr(time, "time", lambda: real_time() + sum(offsets_in_days) * SECONDS_PER_DAY)
    return offsets_in_days.append


@pytest.fixture
def other_disk(home_directory):
    """Return an empty directory on another device than the home directory."""
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == home_directory.stat().st_dev:
        pytest.skip("needs /dev/shm as a second device")
    directory = Path(tempfile.mkdtemp(dir="/dev/shm"))
    yield directory
    shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture
def shared_directory():
    """Return the directory of sample data beside the checkout, or skip the test."""
    directory = PROJECT_ROOT.parent / "shared"
    if not directory.is_dir():
        pytest.skip("needs the sample data in ../shared")
    return directory


class _UnprivilegedUser:
    def __init__(self, home_directory):
        self._home_directory = home_directory

    def __enter__(self):
        if os.geteuid() != 0:
            return
        for directory in self._home_directory.parents:
            if "pytest-of-" in str(directory):
                directory.chmod(0o711)
        for path in (self._home_directory, *self._home_directory.rglob("*")):
            os.lchown(path, _NOBODY_UID, _NOBODY_UID)
        os.seteuid(_NOBODY_UID)

    def __exit__(self, *_):
        os.seteuid(os.getuid())


@pytest.fixture
def as_nobody(home_directory):
    """Return a context manager in which file permissions apply: root switches to the user `nobody`."""
    return _UnprivilegedUser(home_directory)
