"""Manages the lock, address and token files through which commands and clients find a running daemon."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ebbtide.engine import state_files
from ebbtide.engine.atomic_write import write_file_atomically
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.runtime.app_context import AppContext

# `read_daemon_address` holds the lock briefly, so a single failed attempt does not prove that a daemon is running.
_LOCK_TIMEOUT_SECONDS = 1
_DAEMON_TOKEN_BYTES = 32


@contextmanager
def hold_daemon_lock(app_context: AppContext) -> Iterator[None]:
    """Hold the lock of a running daemon, and remove the address file on entry and on exit.

    Several daemons can hold the lock at once only if the store is shared.

    Raises:
        OperationRejectedError: Another process holds a conflicting lock.
    """
    lock_mode = fcntl.LOCK_SH if app_context.open_store().is_shared else fcntl.LOCK_EX
    with _try_daemon_lock(app_context, lock_mode) as is_acquired:
        if not is_acquired:
            address = read_daemon_address(app_context)
            raise OperationRejectedError(
                f"a daemon is already running for {app_context.state_directory.path}, at {address}"
            )
        remove_address_file(app_context)
        try:
            yield
        finally:
            remove_address_file(app_context)


@contextmanager
def hold_exclusive_daemon_lock(app_context: AppContext) -> Iterator[None]:
    """Prevent any daemon from starting. Raise `OperationRejectedError` if one is running."""
    with _try_daemon_lock(app_context, fcntl.LOCK_EX) as is_acquired:
        if not is_acquired:
            raise OperationRejectedError(f"stop the daemon first; it is running at {read_daemon_address(app_context)}")
        yield


def write_address_file(app_context: AppContext, url: str) -> None:
    with app_context.create_config_lock():
        write_file_atomically(_get_address_path(app_context), url.encode() + b"\n")


def remove_address_file(app_context: AppContext) -> None:
    _get_address_path(app_context).unlink(missing_ok=True)


def has_address_file(app_context: AppContext) -> bool:
    return _get_address_path(app_context).exists()


def read_daemon_address(app_context: AppContext) -> str | None:
    """Return the URL of the running daemon, or None if there is none."""
    return state_files.find_daemon_url(app_context.state_directory.path)


def get_or_create_daemon_token(app_context: AppContext) -> str:
    """Return the token in the state directory, creating it if it is missing or empty, and make its file private."""
    token_path = app_context.state_directory.path / state_files.TOKEN_FILE_NAME
    with app_context.create_config_lock():
        if not token_path.exists() or not token_path.read_bytes().strip():
            write_file_atomically(token_path, secrets.token_urlsafe(_DAEMON_TOKEN_BYTES).encode())
    token_path.chmod(0o600)
    return token_path.read_text("latin-1").strip()


def _get_address_path(app_context: AppContext) -> Path:
    return app_context.state_directory.path / state_files.ADDRESS_FILE_NAME


def _try_daemon_lock(app_context: AppContext, lock_mode: int) -> AbstractContextManager[bool]:
    app_context.state_directory.ensure_exists()
    return state_files.try_daemon_lock(app_context.state_directory.path, lock_mode, _LOCK_TIMEOUT_SECONDS)
