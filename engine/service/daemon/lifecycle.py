"""Starts and stops the daemon, which has a supervisor for each space that it leads or is queried about."""

import logging
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from ebbtide.engine.errors import EbbtideError, get_first_line
from ebbtide.engine.service.auth.authorization import SCHEDULER_IDENTITY
from ebbtide.engine.service.daemon.config_reloader import ConfigReloader
from ebbtide.engine.service.daemon.space_cache import SpaceCache, WatcherFactory
from ebbtide.engine.service.daemon.supervisor import NotificationCallback, ShutdownInterruptError, SpaceSupervisor
from ebbtide.engine.service.notices import NoticeFormatter
from ebbtide.engine.service.runtime import instance_lock
from ebbtide.engine.service.runtime.app_context import AppContext

logger = logging.getLogger("ebbtide")

_POLL_INTERVAL_SECONDS = 1
_LOCK_TIMEOUT_SECONDS = 10
_NO_SPACE_NAME = ""  # the key of a problem that concerns the configuration or the store as a whole


class Daemon(ExitStack):
    """Supervises the configured spaces for the duration of a `with` block.

    Several daemons may share a store. Each then leads the spaces whose leases it holds.
    """

    def __init__(
        self,
        state_directory_path: Path,
        url: str,
        watcher_factory: WatcherFactory,
        notify: NotificationCallback,
        format_notice: NoticeFormatter,
    ) -> None:
        super().__init__()
        self.url = url
        self._watcher_factory = watcher_factory
        self._notify = notify
        self.shutdown_event = threading.Event()
        self._lock = threading.Lock()
        app_context = AppContext(
            state_directory_path,
            on_message=logger.info,
            lock_timeout_seconds=_LOCK_TIMEOUT_SECONDS,
            identity=SCHEDULER_IDENTITY,
            format_notice=format_notice,
        )
        self.config_reloader = ConfigReloader(app_context.copy_with_cancellation_check(self._raise_if_shutting_down))
        self.store = self.config_reloader.reload_if_changed().open_store()
        self.supervisors: dict[str, SpaceSupervisor] = {}
        self._leased_space_names: set[str] = set()
        self._problems_by_space: dict[str, str] = {}

    def __enter__(self) -> Daemon:
        if self.store.is_shared:
            # Without the leases, the first requests would be answered but not stored, as if another daemon led.
            self._sync_supervisors(self.config_reloader.reload_if_changed())
        thread = threading.Thread(target=self._run_sync_loop, name="spaces")
        thread.start()
        # On exit, the callbacks run in reverse order.
        self.callback(self.store.release_leases)
        self.callback(self._stop_supervisors)
        self.callback(thread.join)
        self.callback(self.request_shutdown)
        return self

    def request_shutdown(self) -> None:
        """Cancel runs at their next safe point, and end event streams at once."""
        self.shutdown_event.set()
        for supervisor in list(self.supervisors.values()):
            for listener in list(supervisor.space_cache.update_listeners):
                listener()

    def get_or_create_supervisor(self, space_name: str, app_context: AppContext) -> SpaceSupervisor:
        """Return the supervisor of `space_name` to the user of `app_context`, who needs the viewer role.

        Raises:
            ShutdownInterruptError: The daemon is shutting down.
        """
        app_context.access_control.require_role("viewer", space_name)
        with self._lock:
            self._raise_if_shutting_down()
            if space_name not in self.supervisors:
                is_leader = space_name in self._leased_space_names or not self.store.is_shared
                space_cache = SpaceCache(self.config_reloader, space_name, self._watcher_factory, is_leader)
                self.supervisors[space_name] = SpaceSupervisor(space_cache, self._notify, app_context.format_notice)
            return self.supervisors[space_name]

    def _raise_if_shutting_down(self) -> None:
        if self.shutdown_event.is_set():
            raise ShutdownInterruptError

    def _run_sync_loop(self) -> None:
        """Synchronise the supervisors periodically until shutdown, and log each new problem once."""
        with suppress(ShutdownInterruptError):
            while not self.shutdown_event.is_set():
                problems_by_space = self._sync_supervisors(self.config_reloader.reload_if_changed())
                new_problems = problems_by_space.items() - self._problems_by_space.items()
                for space_name, problem in new_problems:
                    if problem:
                        details = {"space": space_name or None, "cause": problem}
                        logger.error("loading failed", extra={"details": details})
                self._problems_by_space = problems_by_space
                self.shutdown_event.wait(_POLL_INTERVAL_SECONDS)

    def _sync_supervisors(self, app_context: AppContext) -> dict[str, str]:
        """Renew the leases, and stop and start supervisors to match them. Return the error messages by space name."""
        problems_by_space = {_NO_SPACE_NAME: self.config_reloader.error_message}
        previous_space_names = self._leased_space_names
        supervisors = dict(self.supervisors)  # request threads may add to the original
        try:
            self._renew_leases(app_context, supervisors)
        except (EbbtideError, OSError) as error:
            self._leased_space_names = set()
            problems_by_space[_NO_SPACE_NAME] = get_first_line(error)
        if self.store.is_shared and self._leased_space_names != previous_space_names:
            logger.info("leading", extra={"details": {"spaces": sorted(self._leased_space_names)}})

        space_configs = app_context.config_file.space_configs
        for space_name, supervisor in supervisors.items():
            has_lease = space_name in self._leased_space_names
            if space_name not in space_configs or supervisor.space_cache.is_leader != has_lease:
                self.supervisors.pop(space_name).stop()

        for space_name in self._leased_space_names.intersection(space_configs) - self.supervisors.keys():
            try:
                self.get_or_create_supervisor(space_name, app_context)
            except (EbbtideError, OSError) as error:
                problems_by_space[space_name] = get_first_line(error)
        return problems_by_space

    def _renew_leases(self, app_context: AppContext, supervisors: dict[str, SpaceSupervisor]) -> None:
        """Acquire this daemon's share of the leases, keeping those of the `supervisors` that are running a job."""
        previous_space_names = self._leased_space_names
        busy_space_names = [space_name for space_name, supervisor in supervisors.items() if supervisor.is_running_job]
        self._leased_space_names = self.store.acquire_leases(app_context.config_file.space_configs, busy_space_names)
        # A new lease may come from a daemon that has died, and whose address is still in the file.
        has_new_lease = bool(self._leased_space_names - previous_space_names)
        if self.store.is_shared and (has_new_lease or not instance_lock.has_address_file(app_context)):
            instance_lock.write_address_file(app_context, self.url)

    def _stop_supervisors(self) -> None:
        with self._lock:
            while self.supervisors:
                _, supervisor = self.supervisors.popitem()
                supervisor.stop()
