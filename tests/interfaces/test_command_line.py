"""Pins the commands, options and choices of the command line."""

import json

from interfaces.command_tree import describe_command, iter_commands
from interfaces.snapshots import SNAPSHOT_DIRECTORY, assert_snapshot

# These only group subcommands, print no JSON, or are another spelling of a command that has a snapshot.
COMMANDS_WITHOUT_SNAPSHOT = {"", "models", "photos", "posts", "completion", "config", "store show"}


def test_commands_and_options():
    assert_snapshot("command_line", {path: describe_command(command) for path, command in iter_commands()})


def test_every_json_command_has_a_snapshot():
    recorded_commands = {"rules schema"}  # test_schemas.py pins its whole output.
    for path in SNAPSHOT_DIRECTORY.glob("output/*.json"):
        recorded_commands.update(command.partition(" --")[0] for command in json.loads(path.read_bytes()))
    all_commands = {path.removeprefix("ebbtide").strip() for path, _ in iter_commands()}
    assert all_commands - COMMANDS_WITHOUT_SNAPSHOT - recorded_commands == set()
