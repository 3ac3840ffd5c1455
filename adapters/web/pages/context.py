"""The state of one open page, and its access to the service layer."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Literal
from urllib.parse import urlencode

from nicegui import app, ui

from ebbtide.adapters.advice import format_remote_error
from ebbtide.adapters.display_text import escape_unprintable
from ebbtide.adapters.web.app_state import get_daemon
from ebbtide.adapters.web.auth_middleware import get_app_context, get_session_id
from ebbtide.adapters.web.pages.components import add_text, escape_multiline, offer_reload
from ebbtide.engine.database_errors import SpaceLockedError
from ebbtide.engine.errors import EbbtideError, PermissionDeniedError
from ebbtide.engine.progress import ProgressReport
from ebbtide.engine.service.auth import browser_sessions, users
from ebbtide.engine.service.daemon.space_cache import SpaceCache
from ebbtide.engine.service.daemon.supervisor import ShutdownInterruptError, SpaceSupervisor
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import VersionConflictError
from ebbtide.engine.service.runtime.config_schema import Role

DISPLAYED_ERROR_TYPES = (EbbtideError, OSError, ShutdownInterruptError)

_LOCK_RETRY_INTERVAL_SECONDS = 0.5
_PROGRESS_REFRESH_INTERVAL_SECONDS = 0.5
_MAX_NOTIFICATION_LENGTH = 600
_NOTIFICATION_TIMEOUT_MILLISECONDS = 8000


class PageContext:
    """One page in one browser tab: its user, its space, and the means to call services and report their results."""

    progress_bar: ui.linear_progress  # assigned when the page's header is built

    def __init__(self, requested_space_name: str) -> None:
        self.client = ui.context.client
        app_context = get_app_context(self.client.request)
        self.identity = app_context.identity
        self.access_control = app_context.access_control
        self.session_id = get_session_id(self.client.request)
        self.space_name = requested_space_name or _select_default_space(app_context)
        self._daemon = get_daemon(app)
        self._pending_messages: list[str] = []
        self._progress_message = ""
        self._is_action_running = False

    def create_app_context(self) -> AppContext:
        """Authenticate the user again, and return an application context for one service call.

        Its messages are shown on the page, and so stay out of the daemon's log.

        Raises:
            PermissionDeniedError: The user has signed out, or may not view the space.
        """
        daemon_context = self._daemon.config_reloader.reload_if_changed()

        def record_progress(report: ProgressReport) -> None:
            self._progress_message = str(report)
            daemon_context.on_progress(report)

        user_context = self._authenticate_user(daemon_context).copy_with_callbacks(
            on_progress=record_progress, on_message=self._pending_messages.append
        )
        if not self.space_name:
            raise PermissionDeniedError(
                f"{self.access_control.user_name} has no access to any space; ask an admin to grant it"
            )
        user_context.access_control.require_role("viewer", self.space_name)
        return user_context

    def get_supervisor(self) -> SpaceSupervisor:
        """Return the supervisor of the space, after the checks of `create_app_context`."""
        return self._daemon.get_or_create_supervisor(self.space_name, self.create_app_context())

    def get_space_cache(self) -> SpaceCache:
        """Return the cache of the space, after the checks of `create_app_context`."""
        return self.get_supervisor().space_cache

    def _authenticate_user(self, app_context: AppContext) -> AppContext:
        """Return `app_context` as this page's user. A page outlives its request, so its session or token may end."""
        if self.session_id:
            browser_sessions.require_browser_session(app_context, self.session_id)
        return users.create_user_context(app_context, self.identity)

    def restrict_to_role[Element: ui.element](self, role: Role, element: Element) -> Element:
        """Hide `element` unless the user has `role`, and return it. The services enforce the role themselves."""
        element.set_visibility(self.access_control.has_role(role))
        return element

    def build_url(self, path: str, **query: object) -> str:
        """Return the URL of `path` in this space. Items of `query` that are None or "" are omitted."""
        parameters = {name: value for name, value in query.items() if value not in (None, "")}
        query_string = urlencode({"space": self.space_name, **parameters}, errors="replace")
        return f"{path}?{query_string}"

    def navigate_to(self, path: str, **query: object) -> None:
        ui.navigate.to(self.build_url(path, **query))

    async def call_service[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `function` in a thread, and retry for as long as the space is locked and the page is open.

        Raises:
            PermissionDeniedError: The user has signed out.
        """

        def call_authenticated() -> T:
            self._authenticate_user(self._daemon.config_reloader.reload_if_changed())
            return function(*args, **kwargs)

        while True:
            try:
                return await asyncio.to_thread(call_authenticated)
            except SpaceLockedError:
                if self.client.is_deleted:
                    raise
                await asyncio.sleep(_LOCK_RETRY_INTERVAL_SECONDS)

    @contextmanager
    def show_progress(self, initial_message: str = "") -> Iterator[None]:
        """Show the latest progress message of the services in a label while the block runs."""
        label = add_text(initial_message, "faint")

        def update_label() -> None:
            label.set_text(escape_unprintable(self._progress_message or initial_message))

        timer = ui.timer(_PROGRESS_REFRESH_INTERVAL_SECONDS, update_label)
        try:
            yield
        finally:
            timer.cancel()
            label.set_visibility(False)

    def create_handler[**P](
        self, action: Callable[P, Awaitable[object]], *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], Awaitable[None]]:
        """Return an event handler that calls `run_action` with `action` and these arguments."""

        async def handle_event() -> None:
            await self.run_action(action, *args, **kwargs)

        return handle_event

    async def run_action[**P](self, action: Callable[P, Awaitable[object]], *args: P.args, **kwargs: P.kwargs) -> None:
        """Await `action` with the progress bar visible, and show its error and messages as notifications.

        Do nothing if another action of this page is still running, so that a second click has no effect.
        """
        if self._is_action_running:
            return
        self._is_action_running = True
        with self.client.content:
            self.progress_bar.set_visibility(True)
            try:
                await action(*args, **kwargs)
            except VersionConflictError as conflict:
                await offer_reload(conflict)
            except DISPLAYED_ERROR_TYPES as error:
                self.show_notification(format_page_error(error), "negative")
            finally:
                self._is_action_running = False
                self.progress_bar.set_visibility(False)
            while self._pending_messages:
                self.show_notification(self._pending_messages.pop(0), "warning")

    def show_notification(self, message: str, kind: Literal["positive", "negative", "warning"] | None = None) -> None:
        escaped_message = escape_multiline(message[:_MAX_NOTIFICATION_LENGTH])
        with self.client.content:
            ui.notify(
                escaped_message[:1].upper() + escaped_message[1:],
                type=kind,
                multi_line=True,
                close_button=kind is not None,
                timeout=_NOTIFICATION_TIMEOUT_MILLISECONDS,
            )


def format_page_error(error: EbbtideError | OSError | ShutdownInterruptError) -> str:
    """Return the text to display for `error`. A `ShutdownInterruptError` has no message of its own."""
    return format_remote_error(error) or "The daemon is shutting down."


def _select_default_space(app_context: AppContext) -> str:
    """Return the first accessible space that has sources, or else the first accessible space, or else ""."""
    space_configs = app_context.config_file.space_configs
    space_names = app_context.access_control.accessible_space_names
    return min(space_names, key=lambda space_name: not space_configs[space_name].sources, default="")
