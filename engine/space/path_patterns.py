"""Expands a path pattern, as a user writes it in a rule or a setting, into the globs that it stands for."""

import glob
import os
import re
from typing import NamedTuple

_WILDCARD_PATTERN = re.compile(r"[*?]")


class PathPattern(NamedTuple):
    text: str  # as written, with ~ expanded
    globs: tuple[str, ...]


def expand_like_pattern(text: str) -> PathPattern:
    """Return the globs of `path like text`.

    Brackets also match themselves. A pattern without wildcards, or with a trailing slash, also matches everything
    below that directory. Other patterns do not, because `*/core` in a rule that trashes must not reach `core/*`.
    """
    globs = [text]
    is_directory = text.endswith("/") or (text.startswith("/") and not _WILDCARD_PATTERN.search(text))
    for variant in list_symlink_variants(text.rstrip("/")):
        escaped_variant = escape_brackets(variant)
        if is_directory:
            globs += [escaped_variant, f"{escaped_variant}/*"]
        else:
            globs += [variant, escaped_variant]
    return PathPattern(text, tuple(dict.fromkeys(filter(None, globs))))


def expand_directory(text: str) -> PathPattern:
    """Return the globs of `in_directory(text)`. A relative `text` stands for every directory that ends in it."""
    prefix = "" if text.startswith("/") else "*/"
    globs = (f"{prefix}{glob.escape(variant)}/*" for variant in list_symlink_variants(text.rstrip("/")))
    return PathPattern(text, tuple(globs))


def escape_brackets(pattern: str) -> str:
    """Return a glob in which the brackets of `pattern` match themselves, while `*` and `?` remain wildcards."""
    return pattern.replace("[", "[[]")


def split_literal_prefix(pattern: str) -> tuple[str, str]:
    """Split `pattern` before its first component with a wildcard."""
    wildcard = _WILDCARD_PATTERN.search(pattern)
    index = max(pattern.rfind("/", 0, wildcard.start()), 0) if wildcard else len(pattern)
    return pattern[:index], pattern[index:]


def list_symlink_variants(pattern: str) -> list[str]:
    """Return `pattern`, and also the same with symlinks resolved, because that is how a scan reports paths."""
    prefix, wildcard_suffix = split_literal_prefix(pattern)
    if not prefix.startswith("/") or "\0" in prefix:
        return [pattern]
    resolved_pattern = os.path.realpath(prefix).rstrip("/") + wildcard_suffix
    return list(dict.fromkeys([pattern, resolved_pattern]))
