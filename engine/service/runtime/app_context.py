"""Defines the context that every use case receives: the caller's identity, the configuration and the callbacks."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ebbtide.engine.database_errors import SpaceLockedError
from ebbtide.engine.errors import BadInput, OperationRejectedError, PermissionDeniedError, format_missing_extra
from ebbtide.engine.progress import ProgressCallback, ProgressReport
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.auth.authorization import ADMIN_USER, AccessControl, Identity, get_local_identity
from ebbtide.engine.service.notices import NoticeFormatter
from ebbtide.engine.service.runtime.config_editing import (
    ChangeCheck,
    RuleSetListEditor,
    edit_config_document,
    ensure_space_entry,
    require_other_spaces_unchanged,
)
from ebbtide.engine.service.runtime.config_file import ConfigFile, SpaceSources
from ebbtide.engine.service.runtime.config_schema import DeploymentScope, SpaceConfig
from ebbtide.engine.service.runtime.state_directory import StateDirectory
from ebbtide.engine.store.database import SHARED_DATABASE_NAME, Connection, Database, Store

SQLITE_STORE_URL = "sqlite"
_POSTGRES_URL_PREFIXES = ("postgresql:", "postgres:", "postgresql+")

Precondition = Callable[[Connection], None]


class AppContext:
    """Gives a caller access to the configuration and the databases, after checking the caller's role.

    Args:
        state_path: The state directory, by default $EBBTIDE_HOME.
        on_progress: Receives progress messages during a long operation.
        on_message: Receives messages that the user should not miss.
        lock_timeout_seconds: The maximum time to wait for the run lock of a space.
        identity: The caller, by default the local user, who is an admin.
        format_notice: Formats a notice that is stored or sent as text. By default its remedy is omitted.
    """

    def __init__(
        self,
        state_path: Path | None = None,
        on_progress: ProgressCallback = lambda _: None,
        on_message: Callable[[str], None] = lambda _: None,
        lock_timeout_seconds: float = math.inf,
        identity: Identity | None = None,
        format_notice: NoticeFormatter = str,
    ) -> None:
        self.state_directory = StateDirectory(state_path)
        self.on_progress = on_progress
        self.on_message = on_message
        self.lock_timeout_seconds = lock_timeout_seconds
        self.identity = identity or get_local_identity()
        self.format_notice = format_notice
        self._precondition: Precondition | None = None
        self._holds_config_lock = False
        self._load_config()

    def _load_config(self) -> None:
        self.config_file = ConfigFile(self.state_directory)
        # It is cached, because each request with a user's token queries it.
        self.get_shared_database = cache(lambda: self._open_database(SHARED_DATABASE_NAME))

    def copy_with_reloaded_config(self) -> AppContext:
        return AppContext(
            self.state_directory.path,
            self.on_progress,
            self.on_message,
            self.lock_timeout_seconds,
            self.identity,
            self.format_notice,
        )

    def copy_with_identity(self, identity: Identity) -> AppContext:
        app_context = copy.copy(self)
        app_context.identity = identity
        return app_context

    def copy_with_callbacks(self, *, on_progress: ProgressCallback, on_message: Callable[[str], None]) -> AppContext:
        app_context = copy.copy(self)
        app_context.on_progress = on_progress
        app_context.on_message = on_message
        return app_context

    def copy_with_cancellation_check(self, raise_if_cancelled: Callable[[], None]) -> AppContext:
        """Return a copy that calls `raise_if_cancelled` at each progress report where a run can safely end."""

        def check_and_report(progress: ProgressReport) -> None:
            if isinstance(progress, str) or progress.is_cancellable:
                raise_if_cancelled()
            self.on_progress(progress)

        return self.copy_with_callbacks(on_progress=check_and_report, on_message=self.on_message)

    def copy_with_precondition(self, precondition: Precondition) -> AppContext:
        """Return a copy that calls `precondition` after locking a space. `precondition` raises to cancel the write."""
        app_context = copy.copy(self)
        app_context._precondition = precondition
        return app_context

    def copy_with_config_lock_held(self) -> AppContext:
        """Return a copy for a caller that already holds the configuration lock, which is not reentrant."""
        app_context = copy.copy(self)
        app_context._holds_config_lock = True
        return app_context

    @property
    def access_control(self) -> AccessControl:
        """The caller's permissions. Raises `PermissionDeniedError` if the caller's user has been removed."""
        user_name, token_name = self.identity
        users = self.config_file.config.users
        if token_name and user_name not in users:
            raise PermissionDeniedError(f"permission denied: user '{user_name}' no longer exists")
        user_config = users[user_name] if token_name else ADMIN_USER
        return AccessControl(user_name, user_config, self.config_file.space_configs)

    def get_space_config(self, space_name: str) -> SpaceConfig:
        """Return the configuration of `space_name`. The error for an unknown name reveals only accessible spaces."""
        if space_name not in self.config_file.space_configs:
            self.access_control.require_role("viewer", space_name)
        return self.config_file.space_configs[space_name]

    def get_space_sources(self, space_name: str) -> SpaceSources:
        return SpaceSources(self.get_space_config(space_name), self.state_directory)

    def list_space_rule_sets(self, space_name: str) -> list[tuple[DeploymentScope, str]]:
        """Return the scope and the reference of each rule set that applies to `space_name`, which must exist."""
        self.get_space_config(space_name)
        return self.config_file.list_rule_sets(space_name)

    def open_store(self, url: str | None = None) -> Store:
        """Open the store at `url`, by default the configured one."""
        self.state_directory.ensure_exists()
        url = url or self.config_file.store_url or SQLITE_STORE_URL
        if url == SQLITE_STORE_URL:
            from ebbtide.engine.store.sqlite import SqliteStore

            return SqliteStore(self.state_directory.path / "spaces")
        if not url.lower().startswith(_POSTGRES_URL_PREFIXES):
            raise BadInput(
                f"invalid store {redact_passwords(url)!r}: "
                f"expected '{SQLITE_STORE_URL}' or a URL that begins with postgresql://"
            )
        if not find_spec("psycopg"):
            raise OperationRejectedError(f"PostgreSQL {format_missing_extra('postgres')}")
        from ebbtide.engine.store.postgres.backend import PostgresStore

        return PostgresStore(url)

    def open_database(self, space_name: str) -> Database:
        """Open the database of `space_name`, restoring it from its automatic backup if it is missing."""
        self.access_control.require_role("viewer", space_name)
        return self._open_database(space_name)

    def _open_database(self, database_name: str) -> Database:
        database = self.open_store().open_database(database_name)
        backup = database.get_backup()
        if backup and backup.restore_if_missing():
            self.on_message(f"The database {database} was missing, and has been restored from {backup.path}.")
        return database

    @contextmanager
    def lock_space(self, space_name: str) -> Iterator[Database]:
        """Yield the database of `space_name` while holding its run lock.

        Raises:
            SpaceLockedError: Another run has held the lock for longer than `lock_timeout_seconds`.
            OperationRejectedError: The store was moved during the wait.
        """
        database = self.open_database(space_name)
        start_time = time.monotonic()
        with database.acquire_run_lock(partial(self.handle_lock_wait, space_name)):
            has_waited = time.monotonic() - start_time > database.lock_retry_seconds
            if has_waited and ConfigFile(self.state_directory).store_url != self.config_file.store_url:
                raise OperationRejectedError(
                    f"the store was moved while waiting for space '{space_name}'; nothing was done, try again"
                )
            if self._precondition:
                with database.read_transaction() as connection:
                    self._precondition(connection)
            yield database

    def handle_lock_wait(self, space_name: str, waited_seconds: float) -> None:
        """Report a wait for the run lock, and raise `SpaceLockedError` once it exceeds the timeout."""
        self.on_progress(f"Waiting for another run in space {space_name}")
        if waited_seconds > self.lock_timeout_seconds:
            raise SpaceLockedError(
                f"space '{space_name}' is locked by another run; nothing was done, try again when it has ended"
            )

    def create_config_lock(self) -> AbstractContextManager[object]:
        """Return the lock under which this context edits the configuration."""
        if self._holds_config_lock:
            return nullcontext()
        return self.state_directory.create_config_lock()

    @contextmanager
    def edit_config(self, check_change: ChangeCheck | None = None) -> Iterator[Any]:
        """Yield the YAML document of ebbtide.yaml, then save it and reload `config_file`. No role is checked."""
        with (
            self.create_config_lock(),
            edit_config_document(self.state_directory.config_path, check_change) as document,
        ):
            yield document
        self._load_config()

    @contextmanager
    def edit_spaces(self, space_name: str) -> Iterator[Any]:
        """Like `edit_config`, but yield the mapping of spaces with an entry for `space_name`. Requires an admin."""
        self.access_control.require_role("admin")
        with self.edit_config(partial(require_other_spaces_unchanged, space_name)) as document:
            yield ensure_space_entry(document, space_name)

    @contextmanager
    def edit_rule_set_list(self, scope: DeploymentScope) -> Iterator[RuleSetListEditor]:
        """Like `edit_config`, but yield the list of rule sets of `scope`. Requires permission for that scope."""
        self.access_control.require_scope_permission(scope)
        with self.edit_config() as document:
            yield RuleSetListEditor.from_document(document, scope)
