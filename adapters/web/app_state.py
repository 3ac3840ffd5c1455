"""Typed access to the daemon, which an ASGI application stores in its untyped `state`."""

from starlette.applications import Starlette

from ebbtide.engine.service.daemon.lifecycle import Daemon


def attach_daemon(app: Starlette, daemon: Daemon) -> None:
    app.state.daemon = daemon


def get_daemon(app: Starlette) -> Daemon:
    """Return the daemon that `attach_daemon` stored in `app`."""
    daemon: Daemon = app.state.daemon
    return daemon
