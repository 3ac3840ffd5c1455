"""The questions that `ebbtide init` and the setup page ask, and the parsers of their answers."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from unicodedata import normalize

import platformdirs

from ebbtide.engine.errors import format_unknown_name
from ebbtide.engine.policy.compiler import MAX_COPIES
from ebbtide.engine.settings import SCENARIOS_DIRECTORY, list_builtin_names
from ebbtide.engine.space.quantities import parse_numeric_value
from ebbtide.engine.space.schema import SECONDS_PER_DAY, DataType

PROMPT_CHOICES = {
    "scenario": list_builtin_names(SCENARIOS_DIRECTORY),
    "strategy": ["conservative", "balanced", "focused"],
    "trash": ["yes", "no"],
}
DISCOVERED_SOURCES_MESSAGE = (
    "These sources show which files you use and how they are related. Ebbtide only reads them, and uploads nothing."
)
_MIN_ARCHIVE_AFTER_DAYS = 30
_MAX_RECALL_RATE = 0.5


class SetupPrompt(NamedTuple):
    """A question and its parser. `parse_answer` raises `ValueError` for an invalid answer, and never returns None."""

    question: str
    parse_answer: Callable[[str], Any]


def list_default_directories() -> list[str]:
    """Return the user's standard document directories, except those that are missing or are the home directory."""
    paths = (
        platformdirs.user_documents_dir(),
        platformdirs.user_downloads_dir(),
        platformdirs.user_pictures_dir(),
        platformdirs.user_desktop_dir(),
    )
    home_directory = os.path.expanduser("~")
    return [
        os.path.realpath(path) for path in paths if os.path.isdir(path) and not os.path.samefile(path, home_directory)
    ]


def _parse_choice(description: str, choices: Sequence[str], text: str) -> str:
    """Return the only one of `choices` that starts with `text`. `description` names them in the error message."""
    matching_choices = [choice for choice in choices if choice.startswith(text.lower())]
    if len(matching_choices) != 1:
        raise ValueError(format_unknown_name(description, text, choices))
    return matching_choices[0]


def _parse_list(text: str) -> list[str]:
    """Split `text` at commas, unless it is the path of a directory, whose name may contain a comma."""
    if text.lower() == "none":
        return []
    if os.path.isdir(os.path.expanduser(text)):
        return [text]
    items = [item.strip() for item in text.split(",")]
    return [item for item in items if item]


def _resolve_directory(text: str) -> str:
    """Return the real path of `text`, which may be typed in another Unicode normalisation form than the disk has."""
    absolute_path = os.path.abspath(os.path.expanduser(text))
    path = "/"
    for component in filter(None, absolute_path.split("/")):
        spellings = (component, normalize("NFC", component), normalize("NFD", component))
        candidate_paths = [os.path.join(path, spelling) for spelling in spellings]
        path = next(filter(os.path.lexists, candidate_paths), candidate_paths[0])
    return os.path.realpath(path)


def _parse_directories(text: str) -> list[str]:
    directories = [_resolve_directory(item) for item in _parse_list(text)]
    for directory in directories:
        if not os.path.isdir(directory):
            raise ValueError(f"{directory}: no such directory")
    return directories


def _parse_keep_patterns(text: str) -> list[str]:
    """Return the words and directories in `text`. An item is a directory if it contains a slash or is `~`."""
    patterns = []
    for item in _parse_list(text):
        if "/" in item or item == "~":
            patterns += _parse_directories(item)
        else:
            patterns.append(item)
    return patterns


def _parse_archive_after(text: str) -> str:
    """Return "never" or the duration in `text`, in lower case, without spaces and with a decimal point."""
    if text.lower() != "never":
        duration_seconds = parse_numeric_value(text, DataType.DURATION)
        if duration_seconds < _MIN_ARCHIVE_AFTER_DAYS * SECONDS_PER_DAY:
            raise ValueError(f"{text!r} is too short; use {_MIN_ARCHIVE_AFTER_DAYS}d or more")
    return "".join(text.lower().split()).replace(",", ".")


def _parse_recall_budget(text: str) -> str:
    """Return the share in `text`, such as "2%", "0.02" or "2 in 100", as a percentage."""
    count_text, separator, total_text = text.lower().partition(" in ")
    rate = parse_numeric_value(count_text.strip(), DataType.NUMBER)
    if separator:
        rate /= parse_numeric_value(total_text.strip(), DataType.NUMBER) or math.inf
    if not 0 < rate <= _MAX_RECALL_RATE:
        raise ValueError(f"{text!r} is not a share above 0% and up to {_MAX_RECALL_RATE:.0%}; write 2% or '2 in 100'")
    return f"{100 * rate:.3g}%"


def _parse_recall_window(text: str) -> str:
    window_days = round(parse_numeric_value(text, DataType.DURATION) / SECONDS_PER_DAY)
    if window_days < 1:
        raise ValueError(f"{text!r} is too short; use 1d or more")
    return f"{window_days}d"


def _parse_boolean(text: str) -> bool:
    return bool(parse_numeric_value(text, DataType.BOOLEAN))


def parse_copy_count(text: str) -> int:
    """Return `text` as an integer from 0 to `MAX_COPIES`, or raise `ValueError`."""
    if not text.isdecimal() or int(text) > MAX_COPIES:
        raise ValueError(f"{text!r} is not a whole number from 0 to {MAX_COPIES}")
    return int(text)


# Each key is the name of the `init` option that answers the question.
SETUP_PROMPTS = {
    "folder": SetupPrompt("Which directories should Ebbtide manage? Separate them with commas.", _parse_directories),
    "scenario": SetupPrompt(
        "What do they contain? desktop (mixed personal files), professional, photos, publishing or social",
        partial(_parse_choice, "scenario", PROMPT_CHOICES["scenario"]),
    ),
    "strategy": SetupPrompt(
        "How readily should files be archived? conservative, balanced or focused",
        partial(_parse_choice, "strategy", PROMPT_CHOICES["strategy"]),
    ),
    "archive_after": SetupPrompt(
        "After how long without use should a file be archived? For example 2y, 18mo or never", _parse_archive_after
    ),
    "keep": SetupPrompt("What must never be moved? Name directories, or words in paths.", _parse_keep_patterns),
    "people": SetupPrompt(
        "Whose mail and files must never be moved to the Trash? Name people or addresses.", _parse_list
    ),
    "trash": SetupPrompt(
        "May Ebbtide propose clutter, such as old installers, for the Trash? It always asks first. yes or no",
        _parse_boolean,
    ),
    "copies": SetupPrompt(
        "How many verified copies should be kept of your most valuable documents? Copies on one disk count as one.",
        parse_copy_count,
    ),
}
# `init` has options for some further answers, for which it does not ask.
PARSERS_BY_OPTION = {key: prompt.parse_answer for key, prompt in SETUP_PROMPTS.items()} | {
    "recall_budget": _parse_recall_budget,
    "recall_window": _parse_recall_window,
}
