"""Locates the user's home directory in the form that scanned paths have."""

import os

from ebbtide.engine.space.paths import is_within_directory


def get_home_directory() -> str:
    """Return the user's home directory with symlinks resolved, because a scan reports resolved paths."""
    return os.path.realpath(os.path.expanduser("~"))


def expand_home_directory(path: str) -> str:
    """Replace a leading `~` component of `path` with the user's home directory, and leave any other path unchanged.

    The remainder of `path` is not normalised, because it may be a glob. `~user` is not expanded.
    """
    if path != "~" and not path.startswith("~/"):
        return path
    return get_home_directory().rstrip("/") + path.removeprefix("~")


def abbreviate_home_directory(path: str) -> str:
    """Return the absolute `path` with the home directory written as ~, which stays valid if that moves."""
    home_directory = get_home_directory()
    if home_directory != "/" and is_within_directory(path, home_directory):
        return "~" + path.removeprefix(home_directory)
    return path
