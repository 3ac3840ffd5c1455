"""Prepares paths and other user-supplied text for display, in the terminal and on the pages."""

import os
import re

# A file name must not be able to send control sequences to the terminal, or to forge a line of output.
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: str) -> str:
    """Replace control characters and undecodable bytes in `text` with backslash escapes."""
    return _UNPRINTABLE_PATTERN.sub(_escape_match, text)


def _escape_match(match: re.Match[str]) -> str:
    escape_sequence = ascii(match[0])[1:-1]
    return escape_sequence.replace("\\udc", "\\x")  # Show a surrogate escape as the byte that it stands for.


def abbreviate_path(path: str) -> str:
    """Replace the user's home directory at the start of `path` with `~`."""
    home_directory = os.path.expanduser("~").rstrip("/")
    if home_directory and (path + "/").startswith(home_directory + "/"):
        return "~" + path.removeprefix(home_directory)
    return path
