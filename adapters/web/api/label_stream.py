"""Streams the decision changes of a space as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from ebbtide.adapters.web.api.dependencies import get_authorized_supervisor
from ebbtide.adapters.web.app_state import get_daemon
from ebbtide.adapters.web.auth_middleware import get_app_context
from ebbtide.engine import json_codec
from ebbtide.engine.errors import EbbtideError
from ebbtide.engine.service.auth import users
from ebbtide.engine.service.daemon.queries import LabelChanges, query_label_changes
from ebbtide.engine.service.daemon.supervisor import ShutdownInterruptError

_KEEP_ALIVE_INTERVAL_SECONDS = 15
_SHARED_STORE_POLL_INTERVAL_SECONDS = 1  # another daemon on the same store does not notify this one of its changes
_MAX_CHANGES_PER_PAGE = 5000
_KEEP_ALIVE_COMMENT = b":\n\n"


class LabelStream:
    """The decision changes of one space for one client. The constructor authorizes `request`."""

    def __init__(self, request: Request, space_name: str) -> None:
        self._space_name = space_name
        self._space_cache = get_authorized_supervisor(request, space_name).space_cache
        self._daemon = get_daemon(request.app)
        self._identity = get_app_context(request).identity

    def load_page(self, cursor: str) -> LabelChanges:
        """Return the changes after `cursor`. Authorize the user again, because access can be revoked mid-stream."""
        app_context = users.create_user_context(self._daemon.config_reloader.reload_if_changed(), self._identity)
        supervisor = self._daemon.get_or_create_supervisor(self._space_name, app_context)
        return query_label_changes(supervisor.space_cache, cursor, _MAX_CHANGES_PER_PAGE)

    async def generate_events(self, first_page: LabelChanges) -> AsyncIterator[bytes]:
        """Yield the events of `first_page` and of all later changes, until an error occurs or the daemon shuts down."""
        is_store_shared = self._daemon.store.is_shared
        timeout_seconds = _SHARED_STORE_POLL_INTERVAL_SECONDS if is_store_shared else _KEEP_ALIVE_INTERVAL_SECONDS
        update_event = asyncio.Event()
        update_event.set()  # decisions may have changed since `first_page` was loaded
        listener = partial(asyncio.get_running_loop().call_soon_threadsafe, update_event.set)
        self._space_cache.update_listeners.add(listener)
        page = first_page
        try:
            while True:
                yield _encode_events(page) or _KEEP_ALIVE_COMMENT
                if not page.more:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(update_event.wait(), timeout_seconds)
                update_event.clear()
                if self._daemon.shutdown_event.is_set():
                    return
                page = await run_in_threadpool(self.load_page, page.cursor)
        except EbbtideError, ShutdownInterruptError:
            return  # the client reconnects, and then receives the error as a response
        finally:
            self._space_cache.update_listeners.discard(listener)


def _encode_events(page: LabelChanges) -> bytes:
    return b"".join(
        b"id: %b\ndata: %b\n\n" % (change.cursor.encode(), json_codec.encode_json(change)) for change in page.changes
    )
