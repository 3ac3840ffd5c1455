"""Tests colour, tables, progress, `--verbose` and `--quiet`."""

import os
import pty
import subprocess
from contextlib import suppress

import pytest
from rich.cells import cell_len
from support.filesystem import EBBTIDE_COMMAND

from ebbtide.adapters.cli.output import progress
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.engine.progress import Progress
from ebbtide.engine.service.execution.apply import StepSelection, apply_plan
from ebbtide.engine.service.execution.approval import ApprovalFilter
from ebbtide.engine.service.runtime.app_context import AppContext


def run_on_terminal(*arguments, **environment):
    """Return what a command writes to a pseudo-terminal."""
    controller, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment
    output = b""
    with subprocess.Popen([*EBBTIDE_COMMAND, *arguments], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        with suppress(OSError):  # Linux reports the end of the output as EIO
            while block := os.read(controller, 65536):
                output += block
    os.close(controller)
    return output.decode()


@pytest.mark.parametrize("command", ["--help", "plan", "pln"])
def test_colour_only_on_a_terminal_without_no_color(cli, command):
    assert "\x1b[1m" in run_on_terminal(command, "--quiet")
    assert "\x1b" not in run_on_terminal(command, "--quiet", NO_COLOR="1")
    piped_result = cli(command, expect=None)
    assert "\x1b" not in piped_result.stdout + piped_result.stderr


def test_file_name_cannot_send_escape_sequences(document_tree):
    document_tree.create_file("a\x1b[31m.txt")
    assert "a\\x1b[31m.txt" in run_on_terminal("plan", document_tree.root, "--list")


def test_table_aligns_wide_and_combining_characters():
    lines = format_table([("plain", "1"), ("日本語", "22"), ("cafe\u0301", "333"), ("📷", "4")], "<>")
    assert len(set(map(cell_len, lines))) == 1


def test_piped_progress_is_rare(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    display = progress.ProgressLog()
    for now in range(3600):
        display.show_progress(Progress("Archive", now, 3600))
    assert 5 < capsys.readouterr().err.count("\n") < 20


def test_progress_bar_shows_bytes_rate_and_remaining_time(monkeypatch, capsys):
    now = 0
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    monkeypatch.setattr("rich.console.monotonic", lambda: now)
    display = progress.ProgressBar()
    for now in range(1, 6):
        display.show_progress(Progress("Archive [x]", now * 10**6, 10**7, is_in_bytes=True))
    display.erase_progress()
    output = capsys.readouterr().err
    assert "Archive [x]" in output
    assert "5.0 MB of 10.0 MB, 1.0 MB/s" in output
    assert "0:00:05" in output


@pytest.mark.parametrize("effect", ["archive", {"copies": 1}])
def test_copy_reports_bytes_within_a_file(document_tree, other_disk, effect):
    document_tree.configure_space(archive=str(other_disk))
    document_tree.create_file("video.mp4", age_days=900, content=b"x" * 3_000_000)
    document_tree.plan_with_rules(("true", effect))
    reports = []
    approval = ApprovalFilter(is_approved=lambda _: True, max_move_fraction=1)
    apply_plan(AppContext(on_progress=reports.append), "default", StepSelection(), approval)
    byte_reports = [report for report in reports if isinstance(report, Progress) and report.is_in_bytes]
    assert [report.completed for report in byte_reports] == [0, 2**20, 2**21, 3_000_000]
    assert [report.is_cancellable for report in byte_reports] == [True, False, False, False]


def test_verbose_names_what_is_skipped(document_tree, cli):
    document_tree.configure_space(exclude=["*.iso"])
    for name in (".hidden", "a.iso", "node_modules/a.js", "kept.txt"):
        document_tree.create_file(name, age_days=900)
    rules_path = document_tree.home_directory / "keep.yaml"
    rules_path.write_text(
        "name: keep\nrules:\n"
        "  - {name: old, when: 'true', then: {action: archive}}\n"
        "  - {name: stay, when: 'true', then: {forbid: move}}\n"
    )
    assert "a.iso" not in cli("plan", document_tree.root, "--rules", rules_path).stderr
    log = cli("--verbose", "plan", "--rules", rules_path).stderr
    assert ".hidden is a hidden" in log
    assert "a.iso matches '*.iso'" in log
    assert "node_modules is a dependency" in log
    assert "Not moved: ~/tree/kept.txt" in log


def test_quiet_omits_notes_but_not_warnings(document_tree, cli):
    document_tree.create_file(".hidden")
    document_tree.create_file("a.txt")
    assert "hidden" in cli("plan", document_tree.root).stderr
    result = cli("plan", "--quiet")
    assert (result.stderr, "ebbtide apply" in result.stdout) == ("", False)

    cli("config", "set", "exclude", "Misspelt")
    assert "Misspelt" in cli("plan", "--quiet").stderr


def test_snippet_is_highlighted_and_cannot_send_escape_sequences(cli, write_file):
    cli("import", write_file("things.jsonl", [{"id": "note", "text": "a Heron \x1b[31m"}]))
    assert "a \x1b[33m\x1b[1mHeron\x1b[0m \\x1b[31m" in run_on_terminal("find", "heron")
