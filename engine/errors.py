"""Defines the errors that are shown to users, and helpers that format their messages."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from ebbtide.engine.redaction import redact_passwords

# Limits on the source line that is quoted below a problem, in characters.
_MAX_EXCERPT_LENGTH = 200
_MAX_LEADING_CONTEXT_LENGTH = 80
_MAX_UNDERLINE_LENGTH = 80

_MIN_SUGGESTION_SIMILARITY = 0.7
_MAX_DISPLAYED_CHOICES = 16


class EbbtideError(Exception):
    """An expected failure whose message names its cause."""


class BadInput(EbbtideError):
    """A file, an option or a request is invalid, and nothing was changed."""


class OperationRejectedError(EbbtideError):
    """The input is valid, but the operation cannot be performed now."""


class PermissionDeniedError(OperationRejectedError):
    """The user's role does not permit the operation."""


class NotFoundError(BadInput):
    """The space does not exist, or is not visible to the user."""


@dataclass(frozen=True)
class SourceLocation:
    """A span of `width` characters within one line of a file. `line` and `column` are 1-based."""

    file: str
    line: int
    column: int
    width: int = 1
    line_text: str = ""


@dataclass(frozen=True)
class Problem:
    """A diagnostic at a source location, with an optional hint on how to fix it."""

    location: SourceLocation
    message: str
    hint: str = ""

    def __str__(self) -> str:
        location = self.location
        span_start = location.column - 1
        excerpt_start = max(0, span_start - _MAX_LEADING_CONTEXT_LENGTH)
        excerpt = redact_passwords(location.line_text)[excerpt_start : excerpt_start + _MAX_EXCERPT_LENGTH]
        indentation = " " * (span_start - excerpt_start)
        underline = "^" * min(max(location.width, 1), _MAX_UNDERLINE_LENGTH)
        heading = f"{location.file}:{location.line}:{location.column}: {self.message}"
        return "\n".join([heading, excerpt, f"{indentation}{underline} {self.hint}".rstrip()])


class FaultyFile(BadInput):
    """A YAML file is invalid. `problems` holds every problem that was detected."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = problems
        super().__init__("\n".join(map(str, problems)))


def get_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a hint with the choice closest to `name`, or else with all `choices` if they are few, or else ""."""
    sorted_choices = sorted(set(choices))
    if close_matches := get_close_matches(name.lower(), sorted_choices, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY):
        return f"did you mean '{close_matches[0]}'?"
    if 0 < len(sorted_choices) <= _MAX_DISPLAYED_CHOICES:
        return f"choose from {', '.join(sorted_choices)}"
    return ""


def format_unknown_name(noun: str, name: str, choices: Iterable[str]) -> str:
    """Return the error message for a `name` that is not among `choices`. `noun` is its category, such as "unit"."""
    message = f"unknown {noun} {name!r}"
    suggestion = format_suggestion(name, choices)
    return f"{message}; {suggestion}" if suggestion else message


def format_missing_extra(extra_name: str) -> str:
    """Return the end of an error message that explains how to install an optional dependency."""
    return f"needs the extra '{extra_name}': pip install '.[{extra_name}]' in Ebbtide's checkout"


def format_error_reason(error: Exception) -> str:
    """Return the lower-case `strerror` of an `OSError`, which omits the path, or else the message of `error`."""
    system_message: str | None = getattr(error, "strerror", None)
    return system_message.lower() if system_message else str(error)
