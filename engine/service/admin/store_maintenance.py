"""Moves the store to another database system, and creates backups of the state directory."""

import os
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ebbtide.engine.errors import BadInput, OperationRejectedError
from ebbtide.engine.service.admin.backup_staging import create_staging_directory
from ebbtide.engine.service.admin.settings_check import SETTINGS_CHECKS_DIRECTORY_NAME
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.runtime import instance_lock
from ebbtide.engine.service.runtime.app_context import SQLITE_STORE_URL, AppContext
from ebbtide.engine.service.runtime.config_file import STORE_ENVIRONMENT_VARIABLE
from ebbtide.engine.store import transfer
from ebbtide.engine.store.backups import copy_sqlite_file
from ebbtide.engine.store.database import SHARED_DATABASE_NAME, Database, Store
from ebbtide.engine.store.legacy_picks import import_legacy_picks
from ebbtide.engine.store.sqlite import SqliteStore

# Top-level entries of the state directory that a backup does not copy as plain files. They are either transient, or
# databases, which need a consistent copy.
_BACKUP_EXCLUDE_PATTERNS = (
    "spaces",
    "spaces until *",
    "backups",
    "own-reads",
    SETTINGS_CHECKS_DIRECTORY_NAME,
    "token",
    "address",
    "pages",
    "*.lock",
    "*.db",
    "*.db-journal",
)


class _DatabasePair(NamedTuple):
    source: Database
    target: Database


def move_store(app_context: AppContext, url: str) -> str:
    """Copy every database to the store at `url`, and configure that store. Requires an admin.

    ebbtide.yaml changes only after all databases are copied, so an interrupted move can be run again.

    Returns:
        The location of the old data, which is not deleted.

    Raises:
        BadInput: `url` is invalid or is the current store, or $EBBTIDE_STORE is set.
        OperationRejectedError: A daemon is running, or the target store contains other data.
    """
    app_context.access_control.require_role("admin")
    if os.environ.get(STORE_ENVIRONMENT_VARIABLE):
        raise BadInput(
            f"{STORE_ENVIRONMENT_VARIABLE} would override the new store; "
            "unset it, and set 'store' in ebbtide.yaml to the current store"
        )
    source_store = app_context.open_store()
    target_store = app_context.open_store(url)
    if str(source_store) == str(target_store):
        raise BadInput(f"the store is already in {source_store}")

    with instance_lock.hold_exclusive_daemon_lock(app_context), ExitStack() as run_locks:
        import_legacy_picks(app_context.state_directory.path, app_context.get_shared_database())
        # A purge locks the shared database while it holds a space, so the same order avoids a deadlock.
        database_names = sorted(source_store.list_database_names(), key=lambda name: name == SHARED_DATABASE_NAME)
        pairs_by_name = {
            name: _DatabasePair(source_store.open_database(name), target_store.open_database(name))
            for name in database_names
        }
        for name, pair in pairs_by_name.items():
            run_locks.enter_context(pair.source.acquire_run_lock(partial(app_context.handle_lock_wait, name)))
        copied_names = _verify_existing_copies(target_store, pairs_by_name)
        for name, pair in pairs_by_name.items():
            if name not in copied_names:
                app_context.on_progress(f"Copying {name}")
                transfer.copy_database(pair.source, pair.target)
        with app_context.edit_config() as document:
            if url == SQLITE_STORE_URL:
                document.pop("store", None)
            else:
                document["store"] = url
        old_location = source_store.decommission_store()
    audit_log.record_config_change(app_context, "move", f"store to {target_store}")
    return old_location


def _verify_existing_copies(target_store: Store, pairs_by_name: dict[str, _DatabasePair]) -> list[str]:
    """Return the names of the databases that an interrupted move has already copied to `target_store`.

    Raises:
        OperationRejectedError: A non-empty database in `target_store` is not an exact copy of its source.
    """
    non_empty_names = [
        name
        for name in target_store.list_database_names()
        if not transfer.is_database_empty(target_store.open_database(name))
    ]
    for name in non_empty_names:
        pair = pairs_by_name.get(name)
        if pair is None or not transfer.has_same_content(pair.source, pair.target):
            data_location = "the schemas ebbtide_*" if target_store.is_shared else "its files"
            raise OperationRejectedError(
                f"{target_store} already contains other data, so nothing was moved; "
                f"if it is an old copy, drop {data_location} first"
            )
    return non_empty_names


def create_store_backup(app_context: AppContext, output_directory: Path) -> None:
    """Write a complete state directory with a SQLite store to `output_directory`. Requires an admin.

    Each database is copied under its run lock, so it contains no partial run. `output_directory` appears only once
    the backup is complete.

    Raises:
        BadInput: `output_directory` exists, has no parent directory, or is inside the state directory.
    """
    app_context.access_control.require_role("admin")
    state_path = app_context.state_directory.path
    if (
        os.path.lexists(output_directory)
        or not output_directory.parent.is_dir()
        or output_directory.is_relative_to(state_path)
    ):
        raise BadInput(
            f"{output_directory}: the backup directory must not exist yet, "
            f"and its parent must be an existing directory outside {state_path}"
        )
    source_store = app_context.open_store()
    import_legacy_picks(state_path, app_context.get_shared_database())
    with create_staging_directory(output_directory) as staging_directory:
        staged_backup = staging_directory / "home"
        _copy_state_files(app_context, staged_backup)
        if app_context.config_file.config.store:
            with AppContext(staged_backup).edit_config() as document:
                del document["store"]
        for name in source_store.list_database_names():
            app_context.on_progress(f"Copying {name}")
            database = source_store.open_database(name)
            with database.acquire_run_lock(partial(app_context.handle_lock_wait, name)):
                transfer.copy_database(database, SqliteStore(staged_backup / "spaces").open_database(name))
        os.sync()
        staged_backup.rename(output_directory)


def _copy_state_files(app_context: AppContext, destination: Path) -> None:
    """Copy the state directory to `destination`, without the store and without transient files."""
    state_path = app_context.state_directory.path
    managed_directories = app_context.config_file.list_managed_directories()

    def select_excluded_names(directory: str, names: list[str]) -> set[str]:
        # An archive or a vault may be inside the state directory, but is not part of the state.
        excluded_names = {name for name in names if os.path.join(directory, name) in managed_directories}
        if Path(directory) == state_path:
            excluded_names |= shutil.ignore_patterns(*_BACKUP_EXCLUDE_PATTERNS)(directory, names)
        return excluded_names

    with app_context.create_config_lock():
        shutil.copytree(state_path, destination, ignore=select_excluded_names, ignore_dangling_symlinks=True)
    # The databases of enrichers may be in use, so they are copied through SQLite.
    for database_path in state_path.glob("*.db"):
        copy_path = destination / database_path.name
        copy_path.touch(0o600)
        copy_sqlite_file(database_path, copy_path)
