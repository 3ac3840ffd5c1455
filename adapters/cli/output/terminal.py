"""Writes results to standard output, and progress and messages to standard error."""

import io
import logging
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Self, TextIO

import msgspec

from ebbtide.adapters.advice import format_terminal_error
from ebbtide.adapters.cli.output.progress import ProgressBar, ProgressDisplay, ProgressLog
from ebbtide.adapters.cli.output.styles import (
    Style,
    is_capable_terminal,
    is_colour_enabled,
    join_text,
    list_spans,
    render_span,
    style_text,
)
from ebbtide.adapters.display_text import escape_unprintable
from ebbtide.engine import json_codec
from ebbtide.engine.errors import EbbtideError, FaultyFile
from ebbtide.engine.progress import ProgressReport

_logger = logging.getLogger("ebbtide")


def is_stdin_interactive() -> bool:
    """Return whether standard input is open and is a terminal."""
    return bool(sys.stdin and sys.stdin.isatty())


class Terminal:
    """The standard streams of a command. All text is escaped before it is printed.

    As a context manager, it prints Ebbtide's debug log if `is_verbose`, and erases the progress bar on exit.
    """

    def __init__(self, *, as_json: bool, is_verbose: bool, is_quiet: bool) -> None:
        self.as_json = as_json
        self.is_verbose = is_verbose
        self.is_quiet = is_quiet
        self._progress_display = _create_progress_display(is_quiet=is_quiet)
        self._progress_lock = threading.RLock()  # the threads that copy files report progress too
        self._log_handler = _LogHandler(self)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")

    def __enter__(self) -> Self:
        if self.is_verbose:
            _logger.setLevel(logging.DEBUG)
            _logger.addHandler(self._log_handler)
        return self

    def __exit__(self, *_: object) -> None:
        self._erase_progress()
        _logger.removeHandler(self._log_handler)
        _logger.setLevel(logging.NOTSET)

    def print_progress(self, report: ProgressReport) -> None:
        """Show `report` on standard error, at a limited rate."""
        with self._progress_lock:
            self._progress_display.show_progress(report)

    def _erase_progress(self) -> None:
        with self._progress_lock:
            self._progress_display.erase_progress()

    def flush_output(self) -> None:
        """Erase the progress bar and flush standard output."""
        self._erase_progress()
        sys.stdout.flush()

    def print_message(self, *lines: str) -> None:
        """Print `lines` to standard error, after any buffered results."""
        self.flush_output()
        _write_lines(sys.stderr, lines)

    def print_note(self, *lines: str) -> None:
        """Print `lines`, which need no reaction, like `print_message`. `--quiet` omits them."""
        if not self.is_quiet:
            self.print_message(*lines)

    def print_hint(self, *lines: str) -> None:
        """Print `lines`, which suggest the next command, after the results. `--quiet` omits them."""
        if not self.is_quiet:
            self.print_lines(lines)

    def print_warning(self, *warnings: str) -> None:
        self.print_message(*(join_text(style_text("Warning:", Style.WARNING), f" {warning}") for warning in warnings))

    def print_error(self, error: EbbtideError) -> None:
        """Print `error` to standard error: diagnostics for an invalid file, otherwise one line."""
        if isinstance(error, FaultyFile):
            self.print_message(*str(error).split("\n"))
        else:
            self.print_error_message(format_terminal_error(error))

    def print_error_message(self, message: str) -> None:
        self.print_message(join_text(style_text("ebbtide:", Style.ERROR), f" {message}"))

    def prompt_user(self, question: str) -> str:
        """Print `question` to standard error and return the stripped answer, which is empty at the end of input."""
        self.flush_output()
        print(escape_unprintable(question), end=" ", file=sys.stderr, flush=True)
        answer = sys.stdin.readline() if sys.stdin else ""
        was_newline_echoed = answer.endswith("\n") and sys.stdin.isatty()
        if not was_newline_echoed:
            print(file=sys.stderr)
        return answer.strip()

    def print_lines(self, lines: Iterable[str]) -> None:
        """Print `lines` to standard output."""
        self._erase_progress()
        _write_lines(sys.stdout, lines)

    def print_json_records(self, records: Sequence[object]) -> None:
        """Print `records` to standard output as JSON Lines."""
        self.flush_output()
        try:
            sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(records))
        except UnicodeEncodeError:  # Only the slower codec handles file names that are not UTF-8.
            sys.stdout.buffer.writelines(json_codec.encode_json(record) + b"\n" for record in records)

    def print_result(self, records: Iterable[object], lines: Iterable[str]) -> None:
        """Print `records` if `--json` was given, otherwise `lines`. The other iterable is not consumed."""
        if self.as_json:
            self.print_json_records(list(records))
        else:
            self.print_lines(lines)


class _LogHandler(logging.Handler):
    """Prints debug records as messages. The daemon has its own handler for the other levels."""

    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.DEBUG:
            self._terminal.print_message(style_text(record.getMessage(), Style.FAINT))


def _create_progress_display(*, is_quiet: bool) -> ProgressDisplay:
    if is_quiet:
        return ProgressDisplay()
    return ProgressBar() if is_capable_terminal(sys.stderr) else ProgressLog()


def _write_lines(stream: TextIO, lines: Iterable[str]) -> None:
    render_line = _render_with_colour if is_colour_enabled(stream) else escape_unprintable
    stream.writelines(render_line(line).rstrip() + "\n" for line in lines)


def _render_with_colour(line: str) -> str:
    return "".join(render_span(escape_unprintable(span.text), span.style) for span in list_spans(line))
