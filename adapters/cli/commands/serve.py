"""The command `serve`."""

from typing import TYPE_CHECKING

import click

from ebbtide.adapters.cli import option_types
from ebbtide.adapters.cli.command_classes import SPACE_UNUSED, define_command
from ebbtide.adapters.cli.exit_statuses import FAILURE, SUCCESS

if TYPE_CHECKING:
    from ebbtide.adapters.cli.invocation import Invocation

_DEFAULT_PORT = 8433
_MAX_PORT = 65535


@define_command(
    "serve",
    examples=("serve --open # start it and open the pages", "serve --install # start it at every login"),
    space_help=SPACE_UNUSED,
    exclusive_parameters=("open_browser", "install", "uninstall"),
)
@click.option(
    "--port",
    type=option_types.create_integer_type(minimum=0, maximum=_MAX_PORT),
    default=_DEFAULT_PORT,
    show_default=True,
    help="The port on 127.0.0.1. 0 selects a free one.",
)
@click.option("--open", "open_browser", is_flag=True, help="Open the pages in a browser. A running daemon is reused.")
@click.option("--install", is_flag=True, help="Install and start the daemon as a systemd user unit.")
@click.option("--uninstall", is_flag=True, help="Stop and remove the systemd user unit.")
def run_serve(invocation: Invocation, port: int, open_browser: bool, install: bool, uninstall: bool) -> int:
    """Run the daemon, which watches the sources, runs scheduled jobs, and serves the web pages and the REST API."""
    from ebbtide.adapters.cli import daemon_control

    if install:
        is_started = daemon_control.install_unit(invocation, port)
        return SUCCESS if is_started else FAILURE
    if uninstall:
        daemon_control.uninstall_unit(invocation.terminal)
    else:
        daemon_control.run_daemon(invocation, port, open_browser=open_browser)
    return SUCCESS


command = run_serve
