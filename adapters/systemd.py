"""Installs the daemon as a systemd user unit."""

import os
import subprocess
import sys
from pathlib import Path

from ebbtide.engine.errors import BadInput, OperationRejectedError

UNIT_NAME = "ebbtide.service"
_UNIT_TEMPLATE = """\
[Unit]
Description=Ebbtide: watches your documents and keeps its decisions up to date

[Service]
ExecStart={python} -P -m ebbtide.adapters.cli serve --port {port}
Environment={environment}
Restart=on-failure
RestartSec=30
Nice=10
IOSchedulingPriority=7
NoNewPrivileges=yes

[Install]
WantedBy=default.target
"""


def get_unit_path() -> Path:
    config_directory = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(config_directory, "systemd/user", UNIT_NAME)


def write_unit_file(state_directory: Path, port: int) -> None:
    """Write a unit that serves `state_directory` on `port` with this interpreter, replacing any existing one."""
    unit_path = get_unit_path()
    unit_path.parent.mkdir(parents=True, exist_ok=True)
    unit_text = _UNIT_TEMPLATE.format(
        python=_quote_unit_value(sys.executable),
        port=port,
        environment=_quote_unit_value(f"EBBTIDE_HOME={state_directory}"),
    )
    unit_path.write_text(unit_text, "utf-8")


def run_systemctl(*commands: str) -> None:
    """Run `systemctl --user COMMAND` for each of `commands`. Raise `OperationRejectedError` at the first failure."""
    for command in commands:
        arguments = ["systemctl", "--user", *command.split()]
        try:
            result = subprocess.run(
                arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise OperationRejectedError(f"cannot run systemctl: {error.strerror}") from None
        if result.returncode != 0:
            raise OperationRejectedError(f"'{' '.join(arguments)}' failed: {result.stderr.strip()}")


def _quote_unit_value(value: str) -> str:
    """Quote `value` as systemd.syntax(7) requires, and escape `%`, which would start a specifier."""
    if not value.isprintable():
        raise BadInput(f"{value!a} cannot be written in a unit file: it contains an unprintable character")
    escaped_value = value.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped_value}"'
