"""Loads the web pages at their first request, so that a daemon without a browser client does not pay their memory."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from http import HTTPStatus
from importlib.util import find_spec

from fastapi import FastAPI
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ebbtide.engine.errors import format_missing_extra
from ebbtide.engine.service.daemon.lifecycle import Daemon

MISSING_EXTRA_MESSAGE = f"The web interface {format_missing_extra('web')}"


def is_installed() -> bool:
    """Return whether the extra `web`, which the pages need, is installed."""
    return find_spec("nicegui") is not None


class LazyPagesApp:
    """An ASGI application that starts the pages at its first request. It responds with 404 if the extra is missing."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._startup_lock = asyncio.Lock()
        self._exit_stack = AsyncExitStack()
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._startup_lock:
            if self._app is None and is_installed():
                self._app = await self._start_app()
        app = self._app or PlainTextResponse(MISSING_EXTRA_MESSAGE, HTTPStatus.NOT_FOUND)
        await app(scope, receive, send)

    async def aclose(self) -> None:
        """Shut the pages down, if they were started."""
        await self._exit_stack.aclose()

    async def _start_app(self) -> ASGIApp:
        state_directory = self._daemon.config_reloader.reload_if_changed().state_directory
        # Without this variable, NiceGUI stores its files in the working directory.
        os.environ["NICEGUI_STORAGE_PATH"] = str(state_directory.path / "pages")
        create_pages_app = await asyncio.to_thread(_import_app_factory)
        app = create_pages_app(self._daemon)
        await self._exit_stack.enter_async_context(app.router.lifespan_context(app))
        return app


def _import_app_factory() -> Callable[[Daemon], FastAPI]:
    """Import the pages and NiceGUI. This is slow enough to block the event loop, so call it in a thread."""
    from ebbtide.adapters.web.pages.app import create_pages_app

    return create_pages_app
