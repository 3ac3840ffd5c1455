"""Keeps a space in memory and updates its decisions whenever they are stale."""

import gc
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from ebbtide.engine.database_errors import SpaceLockedError
from ebbtide.engine.errors import BadInput, OperationRejectedError, get_first_line
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.service.admin import imports
from ebbtide.engine.service.content.notices import list_failure_notices
from ebbtide.engine.service.content.updater import DAEMON_BUDGET, ContentUpdater
from ebbtide.engine.service.daemon.config_reloader import ConfigReloader, RulesReloader
from ebbtide.engine.service.daemon.source_monitor import SourceMonitor
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.ingest.space_transfer import import_state_from_other_spaces
from ebbtide.engine.service.planning.plan_writer import save_standing_plan
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.hold_tracking import update_holds
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.service.watcher import Watcher
from ebbtide.engine.space.disk_inventory import InventoryLoader
from ebbtide.engine.space.incremental_cache import IncrementalCache
from ebbtide.engine.store.database import raise_space_locked

WatcherFactory = Callable[[Callable[[], None]], Watcher]  # takes the callback that the watcher calls on a change

_QUERY_LOCK_TIMEOUT_SECONDS = 30  # how long a query waits for a running update
_SHORT_LOCK_TIMEOUT_SECONDS = 0.5


class SpaceView(NamedTuple):
    """A loaded space and its decisions. It is valid only while the cache is locked, because updates mutate it."""

    session: Session
    assessment: Assessment


class SpaceCache:
    """A thread-safe, in-memory copy of a space. Other runs may change the store at any time, which causes a reload.

    Attributes:
        is_leader: Whether this daemon runs the space. If not, another daemon does, and this one only answers queries.
        change_event: Set when a watcher reports a change or records are posted.
        update_listeners: Called whenever labels may have changed.
        update_count: The number of assessments so far.
        rules_error_message: Why the latest rules are not in use, or "" if they are.
    """

    def __init__(
        self, config_reloader: ConfigReloader, space_name: str, watcher_factory: WatcherFactory, is_leader: bool = True
    ) -> None:
        self.is_leader = is_leader
        self.config_reloader = config_reloader
        self.space_name = space_name
        self.database = config_reloader.reload_if_changed().open_database(space_name)
        self.change_event = threading.Event()
        self.update_listeners: set[Callable[[], object]] = set()
        self.update_count = 0
        self.total_update_seconds = 0.0
        self.rules_error_message = ""

        self._create_watcher = partial(watcher_factory, self.change_event.set)
        self._rules_reloader = RulesReloader(space_name, self.database)
        self._assessed_rules_load_count = 0  # the reloader's `load_count` at the last assessment
        self._source_monitor = self._create_source_monitor()
        self._lock = threading.Lock()
        self._view: SpaceView | None = None
        self._has_posted_records = False
        self._is_stored = False

    @property
    def is_stored(self) -> bool:
        """Whether the decisions in memory have been saved to the store."""
        return self._is_stored

    @property
    def source_failures(self) -> list[str]:
        return self._source_monitor.source_failures

    @property
    def source_failures_by_path(self) -> dict[str, str]:
        return self._source_monitor.failures_by_path

    @property
    def inventory_loader(self) -> InventoryLoader | None:
        """The loader that belongs to the current view, or None if no directory is scanned."""
        return self._source_monitor.load_inventory

    @property
    def problems(self) -> list[str]:
        """The problems that only the daemon can detect: those of its watchers and of edited rules."""
        problems = self._source_monitor.problems
        fallback_settings = self._rules_reloader.last_good_settings
        if self.rules_error_message and fallback_settings:
            problems.append(
                f"the decisions follow the last valid revision of the rules, {fallback_settings.revision}: "
                f"{self.rules_error_message}"
            )
        return problems

    def post_records(self, app_context: AppContext, record_type: str, body: bytes) -> int:
        """Write the JSON records in `body` durably to the inbox, and return their number.

        Raises:
            OperationRejectedError: No rules can be loaded, and `record_type` is not "events", which needs none.
        """
        app_context.access_control.require_role("reviewer", self.space_name)
        candidate_settings = self._rules_reloader.load_candidate_settings(self.config_reloader.reload_if_changed())
        if record_type != "events" and not candidate_settings:
            raise OperationRejectedError(self._rules_reloader.error_message)
        policy = candidate_settings[0].policy if candidate_settings else None
        record_count = imports.enqueue_posted_records(app_context, self.database, record_type, body, policy)
        self.report_queued_records()
        return record_count

    def report_queued_records(self) -> None:
        """Make the next query or update merge what has been queued in the store."""
        self._has_posted_records = True
        self.change_event.set()

    @contextmanager
    def refresh_and_lock(self, ids: Sequence[str] = ()) -> Iterator[SpaceView]:
        """Lock the cache, update it if it is stale, and yield its view.

        The labels are complete, follow the current policy and reflect every earlier change. The files `ids` are also
        checked on disk, in case a watcher has missed a change.

        Raises:
            SpaceLockedError: Another thread held the cache for longer than the timeout.
        """
        with self._try_lock(timeout_seconds=_QUERY_LOCK_TIMEOUT_SECONDS) as is_acquired:
            if not is_acquired:
                raise SpaceLockedError(f"space '{self.space_name}' is being updated; try again later")
            yield self._get_view_if_fresh(ids) or self._update_view(self._find_stale_directories(ids))

    @contextmanager
    def lock_if_fresh(self, ids: Sequence[str] = ()) -> Iterator[SpaceView | None]:
        """Yield the same view as `refresh_and_lock`, or None if that would need an update or a wait."""
        with self._try_lock(timeout_seconds=0) as is_acquired:
            yield self._get_view_if_fresh(ids) if is_acquired else None

    @contextmanager
    def lock_if_loaded(self) -> Iterator[Session | None]:
        """Yield the session if it has everything that the store has, even if its decisions are stale.

        Yield None if that would need an update or more than a short wait.
        """
        with self._try_lock(timeout_seconds=_SHORT_LOCK_TIMEOUT_SECONDS) as is_acquired:
            if is_acquired and self._view and not self._is_behind_store():
                yield self._view.session
            else:
                yield None

    def is_update_due(self) -> bool:
        """Return whether the background thread should update. Merely old decisions are left to the schedule."""
        with self._lock:
            is_stale = not self._is_stored or self._has_pending_changes() or self._has_untested_texts()
            return is_stale or self._source_monitor.is_scan_due()

    def refresh_and_save(self, full_scan: bool = False) -> None:
        """Update the decisions and save them. With `full_scan`, read every source completely.

        Raises:
            SpaceLockedError: Another run holds the space.
        """
        with self._lock:
            needs_full_scan = full_scan or self._source_monitor.is_scan_due()
            self._update_view(stale_directories=None if needs_full_scan else set(), must_store=True)

    def close(self) -> None:
        with self._lock:
            self._source_monitor.close()

    @contextmanager
    def _try_lock(self, timeout_seconds: float) -> Iterator[bool]:
        """Yield whether the cache's lock was acquired within `timeout_seconds`."""
        is_acquired = self._lock.acquire(timeout=timeout_seconds)
        try:
            yield is_acquired
        finally:
            if is_acquired:
                self._lock.release()

    def _create_source_monitor(self) -> SourceMonitor:
        return SourceMonitor(self.config_reloader.reload_if_changed(), self.space_name, self._create_watcher)

    def _get_view_if_fresh(self, ids: Sequence[str]) -> SpaceView | None:
        if self._is_expired() or self._has_pending_changes() or self._find_stale_directories(ids):
            return None
        return self._view

    def _find_stale_directories(self, ids: Sequence[str]) -> set[str]:
        if not self._view or not ids:
            return set()
        return self._source_monitor.find_stale_directories(self._view.assessment.facts, ids)

    def _is_expired(self) -> bool:
        """Return whether the decisions are missing, older than the schedule's `max_age`, or dated in the future."""
        view = self._view
        if not view:
            return True
        age_seconds = time.time() - view.assessment.facts.now
        return not 0 <= age_seconds <= view.session.space_config.schedule.max_age

    def _has_pending_changes(self) -> bool:
        return self._is_behind_store() or self._source_monitor.has_changes() or self._has_new_rules()

    def _is_behind_store(self) -> bool:
        last_inbox_key = self._view.session.stored_space.last_inbox_key if self._view else 0
        return self._has_posted_records or self.database.has_external_changes(last_inbox_key) or self._has_new_layout()

    def _has_untested_texts(self) -> bool:
        """Return whether the last assessment has run out of time for the conditions on `text`."""
        return self._view is not None and self._view.session.text_matcher.is_incomplete

    def _has_new_layout(self) -> bool:
        """Return whether the configuration, the directory markers or the root of a source has changed."""
        return (
            self.config_reloader.reload_if_changed() is not self._source_monitor.app_context
            or self._source_monitor.layout_change_detector.has_changes()
        )

    def _has_new_rules(self) -> bool:
        return (
            self._rules_reloader.change_detector.has_changes()
            or self._rules_reloader.load_count != self._assessed_rules_load_count
        )

    def _update_view(self, stale_directories: set[str] | None, must_store: bool = False) -> SpaceView:
        """Update the view, call the listeners and return the view. The caller must hold the cache's lock.

        While another run holds the space, the labels are still computed, but not stored. A failure discards the view.

        Args:
            stale_directories: The directories to read besides those that the watchers report. None means a full scan.
            must_store: Store even if this daemon is not the leader, and raise `SpaceLockedError` if that is impossible.
        """
        start_time = time.monotonic()
        may_store = self.is_leader or must_store
        with ExitStack() as stack:
            if may_store:
                try:
                    stack.enter_context(self.database.acquire_run_lock(raise_space_locked))
                except SpaceLockedError:
                    if must_store:
                        raise
                    may_store = False
            try:
                self._view = self._sync_and_assess(stale_directories, may_store)
            except BaseException:
                self._view = None
                self._is_stored = False
                raise
            finally:
                self.total_update_seconds += time.monotonic() - start_time
        for listener in list(self.update_listeners):
            listener()
        return self._view

    def _sync_and_assess(self, stale_directories: set[str] | None, may_store: bool) -> SpaceView:
        """Read the changes in the store and the sources, and return a view that is reassessed if necessary."""
        self._has_posted_records = False
        if self._has_new_layout():
            self._source_monitor.close()
            self._source_monitor = self._create_source_monitor()
            self._view = None
        has_merged_records = self._sync_with_store(may_store)
        if self._view:
            session = self._view.session
        else:
            session = self._load_session(may_store)
            stale_directories = None

        has_source_changes = self._source_monitor.sync_sources(session.space, stale_directories, may_store)
        has_new_inputs = has_merged_records or has_source_changes or self._has_new_rules()
        if self._view and not (has_new_inputs or self._is_expired() or self._has_untested_texts()):
            return self._view

        if may_store:
            import_state_from_other_spaces(session)
        assessment = self._assess_with_fallback(session, may_store)
        self._is_stored = may_store
        self.update_count += 1
        if may_store:
            is_full_scan = stale_directories is None
            self._save_space_and_plan(session, assessment, include_values=is_full_scan)
            if is_full_scan:
                executor.update_backups(session)
            elif has_source_changes and session.holds:
                update_holds(session)
        return SpaceView(session, assessment)

    def _sync_with_store(self, may_store: bool) -> bool:
        """Merge the inbox into the view, or discard the view if it needs a reload. Return whether any record merged."""
        with self.database.read_transaction() as connection:
            if not self.database.is_unchanged_since_last_check(connection) or (may_store and not self._is_stored):
                self._view = None
            if not self._view:
                return False
            return bool(self._view.session.stored_space.merge_inbox(connection))

    def _load_session(self, may_store: bool) -> Session:
        """Load the space from the store. With `may_store`, also run crash recovery."""
        gc.collect()  # a discarded `Session` is a large reference cycle
        session = Session(self._source_monitor.app_context, self.space_name, self.database)
        if may_store:
            executor.reconcile_session(session)
        session.space.cache = IncrementalCache(is_enabled=True)
        return session

    def _assess_with_fallback(self, session: Session, may_store: bool) -> Assessment:
        """Assess with the latest rules or, if they fail, with the last good ones, and set `rules_error_message`.

        Rules that load may still fail on the data, for example when a field does not have the type that they declare.

        Raises:
            OperationRejectedError: Neither revision of the rules works.
        """
        candidate_settings = self._rules_reloader.load_candidate_settings(self._source_monitor.app_context)
        self.rules_error_message = self._rules_reloader.error_message
        if self._rules_reloader.load_count != self._assessed_rules_load_count:
            self._assessed_rules_load_count = self._rules_reloader.load_count
            session.space.cache = IncrementalCache(is_enabled=True)
        for settings in candidate_settings:
            try:
                content_updater = ContentUpdater(session, settings, will_be_stored=may_store)
                assessment = content_updater.read_and_assess(DAEMON_BUDGET, source_failures=self.source_failures)
            except BadInput as error:
                self.rules_error_message = self.rules_error_message or get_first_line(error)
            else:
                self._rules_reloader.last_good_settings = settings
                for notice in list_failure_notices(content_updater.failures if may_store else ()):
                    session.app_context.on_message(notice)
                return assessment
        raise OperationRejectedError(f"space '{self.space_name}' has no valid rules: {self.rules_error_message}")

    def _save_space_and_plan(self, session: Session, assessment: Assessment, *, include_values: bool) -> None:
        with self.database.write_transaction() as connection:
            session.stored_space.save_changes(connection)
            save_standing_plan(session, connection, assessment, self.source_failures, include_values=include_values)
