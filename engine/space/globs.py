"""Matches names against globs, regardless of letter case and Unicode normalisation form."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np

from ebbtide.engine.space.columns import IntColumn, Mask
from ebbtide.engine.space.path_patterns import escape_brackets, list_symlink_variants

_NEVER_MATCHING_REGEX = "(?!)"
_SUBSTRING_SEARCH_SPEEDUP = 100  # roughly how many texts a substring search covers in the time of one regex match

_normalize_nfc = partial(unicodedata.normalize, "NFC")


class TextBatch:
    """Many texts joined into one string, which is far faster to search for a substring than each text in turn."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.normalized_texts = texts
        joined_text = "\0".join(texts)
        if not unicodedata.is_normalized("NFC", joined_text):
            self.normalized_texts = list(map(_normalize_nfc, texts))
            joined_text = "\0".join(self.normalized_texts)
        self.joined_text = joined_text.lower()

    @cached_property
    def lowercase_texts(self) -> set[str]:
        return set(self.joined_text.split("\0"))

    @cached_property
    def _end_offsets(self) -> IntColumn:
        """The offset in `joined_text` just past each text and its separator."""
        lengths = np.fromiter(map(len, self.normalized_texts), np.int64, len(self.texts)) + 1
        if lengths.sum() != len(self.joined_text) + 1:  # A few letters are longer in lower case.
            lengths = np.array([len(text.lower()) + 1 for text in self.normalized_texts], np.int64)
        return np.cumsum(lengths)

    def mask_containing(self, substrings: Iterable[str]) -> Mask:
        """Return which texts contain any of `substrings`, which must be in lower case."""
        match_offsets: list[int] = []
        for substring in substrings:
            if substring in self.joined_text:
                match_offsets += map(re.Match.start, re.finditer(re.escape(substring), self.joined_text))
        is_match = np.zeros(len(self.texts), bool)
        if match_offsets:
            is_match[np.searchsorted(self._end_offsets, np.array(match_offsets), side="right")] = True
        return is_match


class GlobMatcher:
    """Tests whether a text matches any of several globs.

    A text can match a glob only if it contains the glob's longest literal substring, which is cheap to check first.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = list(map(_normalize_nfc, patterns))
        literals_by_pattern = {pattern: _find_longest_literal(pattern) for pattern in map(str.lower, self.patterns)}
        self._literals = set(literals_by_pattern.values())
        self._exact_patterns = {pattern for pattern, literal in literals_by_pattern.items() if pattern == literal}
        self._wildcard_literals = [literal for pattern, literal in literals_by_pattern.items() if pattern != literal]

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        alternatives = "|".join(map(fnmatch.translate, self.patterns))
        return re.compile(alternatives or _NEVER_MATCHING_REGEX, re.IGNORECASE)

    def is_match(self, text: str) -> bool:
        return self._regex.match(_normalize_nfc(text)) is not None

    def has_any_match(self, batch: TextBatch) -> bool:
        """Return whether at least one text in `batch` matches."""
        if not self._exact_patterns.isdisjoint(batch.lowercase_texts):
            return True
        if not any(map(batch.joined_text.__contains__, self._wildcard_literals)):
            return False
        return any(map(self._regex.match, batch.normalized_texts))

    def match_all(self, batch: TextBatch, candidates: Mask | None = None) -> Mask:
        """Return which texts in `batch` match. If `candidates` is passed, no other text is tested or matches."""
        is_match = np.ones(len(batch.texts), bool) if candidates is None else candidates.copy()
        prefilter_cost = len(is_match) // _SUBSTRING_SEARCH_SPEEDUP * len(self._literals)
        if "" not in self._literals and is_match.sum() > prefilter_cost:
            is_match &= batch.mask_containing(self._literals)
        rows = np.flatnonzero(is_match)
        if len(rows):
            candidate_texts = map(batch.normalized_texts.__getitem__, rows.tolist())
            is_match[rows] = np.fromiter(map(self._regex.match, candidate_texts), bool, len(rows))
        return is_match


def _find_longest_literal(pattern: str) -> str:
    return max(re.split(r"[*?]|\[.*]", pattern), key=len)


@lru_cache(maxsize=4096)
def compile_globs(patterns: str | tuple[str, ...]) -> GlobMatcher:
    """Return a cached matcher for one glob or a tuple of globs."""
    return GlobMatcher([patterns] if isinstance(patterns, str) else patterns)


def compile_exclude_patterns(raw_patterns: Iterable[str]) -> GlobMatcher | None:
    """Compile a space's `exclude` setting into a matcher for full paths. Return None if it has no patterns."""
    globs = []
    for raw_pattern in raw_patterns:
        pattern = os.path.expanduser(raw_pattern).removeprefix("./").rstrip("/")
        for variant in list_symlink_variants(pattern):
            for glob in dict.fromkeys([variant, escape_brackets(variant)]):
                globs += [glob, f"*/{glob}"]
    return GlobMatcher(globs) if globs else None
