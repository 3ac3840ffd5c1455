"""Creates the hidden directories in which backups are assembled, and removes those of killed processes."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_STAGING_SUFFIX = ".ebbtide-staging"


@contextmanager
def create_staging_directory(destination: Path) -> Iterator[Path]:
    """Yield a temporary directory beside `destination`, after removing abandoned ones there, of any destination."""
    _remove_abandoned_directories(destination.parent)
    with (
        tempfile.TemporaryDirectory(
            suffix=_STAGING_SUFFIX, prefix=f".{destination.name}-", dir=destination.parent
        ) as directory,
        _create_lock(Path(directory)),
    ):
        yield Path(directory)


def _remove_abandoned_directories(parent: Path) -> None:
    """Remove the staging directories in `parent` that no process has locked, except those of other users."""
    for directory in parent.glob(f".*{_STAGING_SUFFIX}"):
        if directory.is_symlink() or not directory.is_dir():
            continue
        with suppress(Timeout, PermissionError, FileNotFoundError), _create_lock(directory).acquire(timeout=0):
            # On NFS, the open lock file keeps the emptied directory alive until the next call.
            shutil.rmtree(directory, ignore_errors=True)


def _create_lock(directory: Path) -> FileLock:
    return FileLock(directory / "lock", mode=0o600)
