"""Runs the daemon and its HTTP server on the loopback interface until a signal stops them."""

import json
import logging
import os
import signal
import socket
from collections.abc import Callable

import uvicorn

from ebbtide.adapters.advice import format_notice
from ebbtide.adapters.notifier import send_desktop_notification
from ebbtide.adapters.watcher import InotifyWatcher
from ebbtide.adapters.web import lazy_ui
from ebbtide.adapters.web.app import create_app
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.service.daemon.lifecycle import Daemon
from ebbtide.engine.service.runtime import instance_lock
from ebbtide.engine.service.runtime.app_context import AppContext

_GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS = 10
_KEEP_ALIVE_TIMEOUT_SECONDS = 75

_logger = logging.getLogger("ebbtide")


def run_server(app_context: AppContext, port: int, on_listening: Callable[[str], None]) -> None:
    """Run the daemon and serve it on `port` until SIGTERM or SIGINT arrives.

    Args:
        app_context: Determines the state directory, whose daemon lock is held meanwhile.
        port: The TCP port on 127.0.0.1, or 0 for any free port.
        on_listening: Is called with the server's URL once the socket accepts connections.

    Raises:
        OperationRejectedError: The port cannot be bound.
    """
    _configure_json_logging()
    state_path = app_context.state_directory.path
    with instance_lock.hold_daemon_lock(app_context), _create_listener(port) as listener:
        _, bound_port = listener.getsockname()
        url = f"http://127.0.0.1:{bound_port}"
        owner_token = instance_lock.get_or_create_daemon_token(app_context)
        with Daemon(state_path, url, InotifyWatcher, send_desktop_notification, format_notice) as daemon:
            server = _DaemonServer(daemon, owner_token)
            # uvicorn raises the signal again once it has stopped. With the default handler, that would end the process
            # before the space supervisors have stopped.
            for signal_number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(signal_number, server.handle_exit)
            instance_lock.write_address_file(app_context, url)
            _logger.info("listening", extra={"details": {"url": url, "token_file": str(state_path / "token")}})
            on_listening(url)
            server.run([listener])
    _logger.info("stopped")


class _DaemonServer(uvicorn.Server):
    """A uvicorn server whose shutdown also interrupts the daemon's work and stops the pages."""

    def __init__(self, daemon: Daemon, owner_token: str) -> None:
        self._daemon = daemon
        self._pages_app = lazy_ui.LazyPagesApp(daemon)
        config = uvicorn.Config(
            create_app(daemon, owner_token, self._pages_app),
            log_config=None,
            access_log=False,  # it would record the names of documents where a purge cannot erase them
            lifespan="off",
            ws="auto" if lazy_ui.is_installed() else "none",
            loop="asyncio",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS,
            timeout_keep_alive=_KEEP_ALIVE_TIMEOUT_SECONDS,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._daemon.request_shutdown()
        await super().shutdown(sockets)
        await self._pages_app.aclose()


def _create_listener(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OperationRejectedError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another with --port"
        ) from None
    # asyncio sets this option only on sockets that it creates. Without it, each response waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _JsonLinesFormatter(logging.Formatter):
    """Formats a log record as one line of JSON, which includes the items of its optional attribute `details`."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": format_timestamp(record.created),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "details", {}),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json.dumps(fields)


def _configure_json_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLinesFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    _logger.setLevel(_logger.level or logging.INFO)  # `--verbose` has set a lower level
    # APScheduler warns whenever a job is still running at its next scheduled time.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
