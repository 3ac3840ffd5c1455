"""Tests whether paths lie inside directories, and resolves paths that users type."""

import os
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import repeat

import numpy as np

from ebbtide.engine.errors import BadInput
from ebbtide.engine.space.columns import Mask


def is_within_directory(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or lies below it. Only the strings are compared."""
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def iter_ancestors(path: str) -> Iterator[str]:
    """Yield the absolute `path` and each directory above it, except the root directory."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def find_ancestor(path: str, directories: Container[str]) -> str | None:
    """Return the first of `iter_ancestors(path)` that is in `directories`."""
    return next(filter(directories.__contains__, iter_ancestors(path)), None)


def mask_descendants(paths: Sequence[str], directories: Iterable[str]) -> Mask:
    """Return which `paths` lie strictly below any of `directories`."""
    prefixes = tuple(directory.rstrip("/") + "/" for directory in directories)
    if not prefixes:
        return np.zeros(len(paths), bool)
    return np.fromiter(map(str.startswith, paths, repeat(prefixes)), bool, len(paths))


def resolve_user_path(raw_path: str) -> str:
    """Return `raw_path` as an absolute path, with `~` expanded and all symlinks but the last component resolved.

    Raises:
        BadInput: `raw_path` is blank.
    """
    if not raw_path.strip():
        raise BadInput("an id or a path cannot be empty")
    absolute_path = os.path.abspath(os.path.expanduser(raw_path.replace("\0", "")))
    directory, name = os.path.split(absolute_path)
    return os.path.join(os.path.realpath(directory), name)
