"""Tests the command tree: lazy imports, help, completion, and the properties that every command has."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest
from interfaces.command_tree import iter_commands

from ebbtide.adapters.cli import options, root_group
from ebbtide.adapters.cli.command_table import SUMMARY_BY_COMMAND
from ebbtide.adapters.cli.commands import config, sources
from ebbtide.engine.plugins import list_plugin_names
from ebbtide.engine.service.admin import setting_editor
from ebbtide.engine.settings import SCENARIOS_DIRECTORY, list_builtin_names
from ebbtide.engine.space.schema import VALUES_BY_SLOT

COMMAND_MODULE_PATTERN = re.compile(r"ebbtide\.adapters\.cli\.commands\.(\w+)")
HEAVY_PACKAGE_PATTERN = re.compile(r"\b(?:numpy|pydantic|sqlalchemy|lark|yaml|msgspec|rich|ebbtide\.engine)\b")
# Prints the names of all imported modules to standard error when the process ends.
PROGRAM_PREFIX = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
MAIN_PROGRAM = PROGRAM_PREFIX + "from ebbtide.adapters.cli.main import main; main()"


def run_main(*arguments, **environment):
    command = [sys.executable, "-c", MAIN_PROGRAM, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | environment)


def test_help_lists_every_command_without_importing_any():
    process = run_main("--help")
    assert re.findall(r"^  ([a-z]+)  +[A-Z]", process.stdout, re.MULTILINE) == list(SUMMARY_BY_COMMAND)
    assert not COMMAND_MODULE_PATTERN.findall(process.stderr)
    assert not HEAVY_PACKAGE_PATTERN.findall(process.stderr)


def test_no_command_module_imports_the_engine():
    imports = "from ebbtide.adapters.cli.root_group import root_group as group; "
    program = PROGRAM_PREFIX + imports + "[group.get_command(None, name) for name in group.list_commands(None)]"
    stderr = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stderr
    assert len(COMMAND_MODULE_PATTERN.findall(stderr)) == len(SUMMARY_BY_COMMAND)
    assert not HEAVY_PACKAGE_PATTERN.findall(stderr)


@pytest.mark.parametrize(
    ("words", "expected_items"),
    [
        ("ebbtide re", ["plain,restore"]),
        ("ebbtide rules cr", ["plain,crosscheck"]),
        ("ebbtide apply --up-to 5% --action ar", ["plain,archive"]),
        ("ebbtide plan --at 2020-01-01 --stra", ["plain,--strategy"]),
        ("ebbtide config set va", ["plain,vaults"]),
        ("ebbtide plan Doc", ["dir,Doc"]),
    ],
)
def test_completion_does_not_import_the_engine(words, expected_items):
    last_index = str(len(words.split()) - 1)
    process = run_main(_EBBTIDE_COMPLETE="bash_complete", COMP_WORDS=words, COMP_CWORD=last_index)
    assert process.stdout.split() == expected_items
    assert not HEAVY_PACKAGE_PATTERN.findall(process.stderr)


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("bash", 'eval "$(ebbtide completion bash)"; COMP_WORDS=(ebbtide veri); COMP_CWORD=1; '
         '_ebbtide_completion ebbtide; echo "${COMPREPLY[@]}"'),
        ("zsh", 'compdef() { :; }; _describe() { print -l ${(P)3}; }; eval "$(ebbtide completion zsh)"; '
         "words=(ebbtide veri); CURRENT=2; _ebbtide_completion; true"),
        ("fish", "ebbtide completion fish | source; complete --do-complete 'ebbtide veri'"),
    ],
)  # fmt: skip
def test_completion_script_works_in_the_shell(shell, script):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    output = subprocess.run([shell, "-c", script], env=environment, capture_output=True, text=True, check=True).stdout
    assert re.match(r"verify\b", output)


def test_interrupt_during_command_import(monkeypatch, cli):
    def raise_interrupt(module_name):
        raise KeyboardInterrupt

    monkeypatch.setattr(root_group, "import_module", raise_interrupt)
    assert cli("status", expect=130).stderr.strip() == "Interrupted."


def test_every_command_documents_its_parameters_and_has_examples(cli):
    for path, command in iter_commands():
        assert all(parameter.help for parameter in command.params if parameter.name != "space"), path
        help_text = cli(*path.split()[1:], "--help").stdout
        assert "--json" in help_text, path
        assert "Examples:" in help_text, path


def test_examples_parse():
    command_by_path = dict(iter_commands())
    for command in command_by_path.values():
        for example in command.examples:
            arguments = shlex.split(example.partition(" > ")[0], comments=True)
            path = "ebbtide"
            while arguments and f"{path} {arguments[0]}" in command_by_path:
                path += f" {arguments.pop(0)}"
            if arguments != ["--help"]:
                assert command_by_path[path].make_context(path, arguments).args == [], example


def test_no_option_bypasses_the_shared_integer_parser():
    for path, command in iter_commands():
        assert not [parameter.name for parameter in command.params if parameter.type is click.INT], path


def test_repeated_choices_match_the_engine():
    assert options.VALUES_BY_SLOT == VALUES_BY_SLOT
    assert set(options.SCENARIO_NAMES) == set(list_builtin_names(SCENARIOS_DIRECTORY))
    assert set(sources.SOURCE_KINDS) == set(list_plugin_names("sources"))
    assert config.EDITABLE_KEYS == setting_editor.EDITABLE_KEYS
