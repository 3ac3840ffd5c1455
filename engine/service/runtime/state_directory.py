"""Locates the directory that holds the settings and the databases, and identifies the installation."""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path

from ebbtide.engine.service.sources import is_url
from ebbtide.engine.settings import is_file_reference
from ebbtide.engine.state_files import get_default_state_directory

_MACHINE_ID_PATH = Path("/etc/machine-id")
_GROUP_AND_OTHER_PERMISSIONS = 0o077
_INSTALLATION_ID_HEX_DIGITS = 16


class StateDirectory:
    """The paths below $EBBTIDE_HOME, or below `path` if that is given."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = (path or get_default_state_directory()).expanduser().resolve()
        self.config_path = self.path / "ebbtide.yaml"
        self.checksum_cache_path = self.path / "checksums.npz"
        self._resolve_local_path: Callable[[str], str] = partial(_resolve_against, self.path)

    def cache_resolved_paths(self) -> None:
        """Resolve each path only once from now on. This suits a short batch of work on many spaces."""
        self._resolve_local_path = cache(self._resolve_local_path)

    def ensure_exists(self) -> None:
        """Create the directory, and make it private unless it evidently serves other purposes too."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        stat_result = self.path.stat()
        is_shared = stat_result.st_mode & stat.S_ISVTX or stat_result.st_uid != os.getuid() or self.path == Path.home()
        if stat_result.st_mode & _GROUP_AND_OTHER_PERMISSIONS and not is_shared:
            self.path.chmod(0o700)

    def resolve_path(self, raw_path: str) -> str:
        """Make a path from ebbtide.yaml absolute. It may begin with ~, be relative to this directory, or be a URL."""
        return raw_path if is_url(raw_path) else self._resolve_local_path(raw_path)

    def resolve_name_or_path(self, reference: str) -> str | Path:
        """Return the path of the scenario or rule set `reference`, or `reference` if it names a shipped one."""
        return Path(self.resolve_path(reference)) if is_file_reference(reference) else reference

    def get_override_path(self, table_name: str) -> Path:
        """Return the path at which a user can override the shipped table `table_name`."""
        return self.path / f"{table_name}.yaml"

    def find_override_file(self, table_name: str) -> Path | None:
        """Return the result of `get_override_path` if that file exists."""
        path = self.get_override_path(table_name)
        return path if os.path.lexists(path) else None

    def get_scan_cache_path(self, space_name: str) -> Path:
        return self.path / "scans" / f"{space_name}.cache"

    def get_receipt_path(self, space_name: str, run_key: int) -> Path:
        return self.path / "receipts" / f"{space_name}-{run_key}.json"

    def create_config_lock(self) -> AbstractContextManager[object]:
        """Return the non-reentrant lock that guards ebbtide.yaml and the deployed rule sets."""
        from filelock import FileLock

        self.ensure_exists()
        return FileLock(self.path / "ebbtide.lock", mode=0o600)


def _resolve_against(directory: Path, raw_path: str) -> str:
    return os.path.realpath(directory / os.path.expanduser(raw_path))


def get_installation_id(state_directory: Path) -> str:
    """Return the id that marks this installation's files in a shared archive or vault.

    It is derived from the machine and `state_directory`, so that it survives the loss of that directory, and stored
    there, so that it survives a move to another machine or path.
    """
    path = state_directory / "installation"
    with suppress(FileNotFoundError):
        if stored_id := path.read_text().strip():
            return stored_id
    machine_id = _MACHINE_ID_PATH.read_bytes() if _MACHINE_ID_PATH.exists() else b""
    machine_key = machine_id or os.fsencode(os.uname().nodename)
    installation_id = hashlib.sha256(machine_key + bytes(state_directory)).hexdigest()[:_INSTALLATION_ID_HEX_DIGITS]
    path.touch(0o600)
    path.write_text(installation_id + "\n")
    return installation_id
