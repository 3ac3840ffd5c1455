"""Runs the daemon in this process, or manages its systemd user unit."""

import ctypes
import gc
import os
import platform
import sys
from subprocess import DEVNULL, Popen

from ebbtide.adapters import systemd
from ebbtide.adapters.cli.invocation import Invocation
from ebbtide.adapters.cli.output.terminal import Terminal
from ebbtide.adapters.display_text import abbreviate_path
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.sources import is_url

_GC_THRESHOLD_ALLOCATIONS = 20_000
_M_ARENA_MAX = -8  # The `mallopt` parameter, from glibc's malloc.h.


def run_daemon(invocation: Invocation, port: int, *, open_browser: bool) -> None:
    """Serve on `port` until the daemon stops. With `open_browser`, use a daemon that already runs, if there is one."""
    from ebbtide.adapters.web import lazy_ui, server
    from ebbtide.engine.service.runtime import instance_lock

    if open_browser and not lazy_ui.is_installed():
        raise OperationRejectedError(lazy_ui.MISSING_EXTRA_MESSAGE)
    app_context = invocation.create_app_context()

    def announce_daemon(url: str) -> None:
        token = instance_lock.get_or_create_daemon_token(app_context)
        _print_login_link(url, token, invocation.terminal, open_browser=open_browser)

    if open_browser and (running_url := instance_lock.read_daemon_address(app_context)):
        announce_daemon(running_url)
    else:
        _limit_memory_use()
        server.run_server(app_context, port, announce_daemon)


def _print_login_link(url: str, token: str, terminal: Terminal, *, open_browser: bool) -> None:
    """Print a link that signs a browser in, unless it would go to the system journal, which other users may read."""
    from ebbtide.adapters.web import lazy_ui, login_tokens

    if not lazy_ui.is_installed():
        terminal.print_result([], [f"{lazy_ui.MISSING_EXTRA_MESSAGE}."])
    elif "JOURNAL_STREAM" not in os.environ or open_browser or sys.stdout.isatty():
        link = login_tokens.create_sign_in_link(url, token)
        terminal.print_result([{"link": link}], [f"This link signs a browser in, for the next hour: {link}"])
        if open_browser:
            # A text-mode browser would block, so the browser is started by a process that is not waited for.
            Popen([sys.executable, "-m", "webbrowser", link], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
    terminal.flush_output()


def _limit_memory_use() -> None:
    """Tune memory management for a long-running process. `main` defers garbage collection, which a daemon cannot."""
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD_ALLOCATIONS)
    if platform.libc_ver()[0] == "glibc":
        # By default, each thread has its own malloc arena, which retains the memory that the thread has freed.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def install_unit(invocation: Invocation, port: int) -> bool:
    """Write, enable and start the systemd user unit. Return whether it was started."""
    app_context = invocation.create_app_context()
    terminal = invocation.terminal
    systemd.write_unit_file(app_context.state_directory.path, port)
    space_configs = app_context.config_file.space_configs.values()
    if any(is_url(vault) for space_config in space_configs for vault in space_config.vaults):
        terminal.print_message(
            "The unit does not get this shell's variables. Put a remote vault's credentials in ~/.aws."
        )
    try:
        systemd.run_systemctl("daemon-reload", f"enable {systemd.UNIT_NAME}", f"restart {systemd.UNIT_NAME}")
    except OperationRejectedError as error:
        terminal.print_message(str(error), f"To start it later: systemctl --user enable --now {systemd.UNIT_NAME}")
        is_started = False
    else:
        is_started = True
    unit_path = str(systemd.get_unit_path())
    status_text = "The daemon is running, and starts at every login." if is_started else "The daemon is not running."
    terminal.print_result(
        [{"unit": unit_path, "started": is_started}], [f"Wrote {abbreviate_path(unit_path)}. {status_text}"]
    )
    return is_started


def uninstall_unit(terminal: Terminal) -> None:
    """Stop the systemd user unit, and delete its file even if `systemctl` fails."""
    unit_path = systemd.get_unit_path()
    if not unit_path.exists():
        raise OperationRejectedError(f"the unit is not installed: {abbreviate_path(str(unit_path))} does not exist")
    try:
        systemd.run_systemctl(f"disable --now {systemd.UNIT_NAME}")
    except OperationRejectedError as error:
        terminal.print_message(str(error))
    unit_path.unlink()
    terminal.print_result([{"unit": str(unit_path)}], [f"Removed {abbreviate_path(str(unit_path))}."])
