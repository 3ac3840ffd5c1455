"""Tests promise 10 of docs/safety.md: no command uses the network unless a remote destination is configured."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.stores

CLI_THAT_EXITS_ON_SOCKET_USE = """
import os
import sys

def exit_on_socket_event(event_name, _arguments):
    if event_name.startswith("socket."):
        os._exit(9)

sys.addaudithook(exit_on_socket_event)
import ebbtide.adapters.cli.__main__
"""


def test_commands_open_no_socket(document_tree, write_rules):
    document_tree.create_file("a.txt", age_days=400)
    rule_set_path = write_rules(("true", {"action": "archive", "copies": 2}))
    for arguments in (["plan", document_tree.root, "--rules", rule_set_path], ["apply", "--yes"], ["verify"], ["undo"]):
        command = [sys.executable, "-c", CLI_THAT_EXITS_ON_SOCKET_USE, *arguments]
        result = subprocess.run(command, capture_output=True, check=False)
        assert result.returncode == 0, (arguments, result.stderr)
