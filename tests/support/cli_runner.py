"""Runs the command line in the test's own process."""

import io
import json
import sys
from dataclasses import dataclass

import pytest

from ebbtide.adapters.cli.main import main


@dataclass
class CommandResult:
    exit_status: int
    stdout: str
    stderr: str

    @property
    def unwrapped_stdout(self):
        """The standard output with each run of white space replaced by one space."""
        return " ".join(self.stdout.split())

    @property
    def records(self):
        """The standard output parsed as JSON Lines."""
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture
def cli(capfd):
    """Return a function that runs a command and asserts the exit status `expect`, unless that is None."""

    def run_command(*arguments, expect=0):
        capfd.readouterr()
        exit_status = main(list(map(str, arguments)))
        result = CommandResult(exit_status, *capfd.readouterr())
        assert expect is None or exit_status == expect, result.stderr
        return result

    return run_command


class _TerminalInput(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def set_prompt_answers(monkeypatch):
    """Return a function that replaces standard input with a terminal that gives one answer per line."""

    def replace_stdin(*answers):
        monkeypatch.setattr(sys, "stdin", _TerminalInput("".join(f"{answer}\n" for answer in answers)))

    return replace_stdin
