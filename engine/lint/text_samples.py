"""Extracts the constants of text comparisons, and generates strings that match glob patterns."""

import re
from collections.abc import Sequence

from ebbtide.engine.policy import ast

FILLER_CHARACTER = "x"  # substituted for a wildcard
_NEGATED_CLASS_SAMPLE = "~"  # unlikely to be listed in a class such as [!abc]
_SEGMENT_SEPARATOR = "\0"
_WILDCARD_PATTERN = re.compile(r"\*|\?|\[(?P<negation>!?)(?P<first_character>.)[^\]]*\]")


def list_strings(constant_value: str | Sequence[str]) -> Sequence[str]:
    """Return the strings of a constant that is either one string or a list of strings."""
    return [constant_value] if isinstance(constant_value, str) else constant_value


def list_text_constants(comparison: ast.Node) -> list[str]:
    """Return the string constants of `comparison`, or an empty list if it does not compare text."""
    if not isinstance(comparison, ast.TextMatch):
        return []
    constants = [child for child in comparison.children if isinstance(child, ast.Constant)]
    return [text for constant in constants for text in list_strings(constant.value)]


def list_equivalent_globs(comparison: ast.Node) -> list[str]:
    """Return the globs of which a value must match at least one to satisfy `comparison`."""
    if not isinstance(comparison, ast.TextMatch):
        return []
    texts = list_text_constants(comparison)
    if comparison.operator == "like":
        return texts
    escaped_texts = [re.sub(r"[*?[]", r"[\g<0>]", text) for text in texts]
    if comparison.operator == "within" and isinstance(comparison.left, ast.Constant):
        return [f"*{text}*" for text in escaped_texts]
    return escaped_texts


def generate_matching_text(glob: str) -> str:
    """Return a string that matches `glob`."""
    return FILLER_CHARACTER.join(_generate_segments(glob))


def generate_combined_text(globs: Sequence[str], filler: str) -> str:
    """Return a string that is likely, but not certain, to match all `globs`.

    It consists of the longest prefix, every inner segment and the longest suffix, joined by `filler`.
    """
    segment_lists = [_generate_segments(glob) for glob in globs]
    prefix = max((segments[0] for segments in segment_lists), key=len)
    suffix = max((segments[-1] for segments in segment_lists), key=len)
    inner_segments = [segment for segments in segment_lists for segment in segments[1:-1]]
    return filler.join([prefix, *inner_segments, suffix])


def _generate_segments(glob: str) -> list[str]:
    """Split `glob` at each `*`, and return a matching string for each segment."""
    return _WILDCARD_PATTERN.sub(_replace_wildcard, glob).split(_SEGMENT_SEPARATOR)


def _replace_wildcard(wildcard: re.Match[str]) -> str:
    if wildcard[0] == "*":
        return _SEGMENT_SEPARATOR
    if wildcard[0] == "?":
        return FILLER_CHARACTER
    return _NEGATED_CLASS_SAMPLE if wildcard["negation"] else wildcard["first_character"]
