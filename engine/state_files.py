"""Locates the state directory and a running daemon. This imports nothing slow, so that a client can start quickly."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ADDRESS_FILE_NAME = "address"
TOKEN_FILE_NAME = "token"
_LOCK_RETRY_INTERVAL_SECONDS = 0.05


def get_default_state_directory() -> Path:
    """Return $EBBTIDE_HOME, or else the platform's data directory for Ebbtide."""
    if configured_path := os.environ.get("EBBTIDE_HOME"):
        return Path(configured_path).expanduser()
    from platformdirs import user_data_path

    return user_data_path("ebbtide", appauthor=False)


def find_daemon_url(state_path: Path) -> str | None:
    """Return the URL of the running daemon, or None if there is none.

    A killed daemon leaves its address file behind but releases its lock, so the lock is tested too.
    """
    with suppress(FileNotFoundError):
        url = (state_path / ADDRESS_FILE_NAME).read_text().strip()
        with try_daemon_lock(state_path, fcntl.LOCK_EX, timeout_seconds=0) as is_acquired:
            return None if is_acquired else url
    return None


@contextmanager
def try_daemon_lock(state_path: Path, lock_mode: int, timeout_seconds: float) -> Iterator[bool]:
    """Yield whether the daemon lock was acquired within `timeout_seconds`, and release it on exit."""
    descriptor = os.open(state_path / "daemon.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield _acquire_flock(descriptor, lock_mode, timeout_seconds)
    finally:
        os.close(descriptor)


def _acquire_flock(descriptor: int, lock_mode: int, timeout_seconds: float) -> bool:
    """Lock `descriptor`, retrying for up to `timeout_seconds`, and return whether that succeeded."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, lock_mode | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(_LOCK_RETRY_INTERVAL_SECONDS)
