"""Selects the passage of a text that best matches a query, and locates the matches in it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ebbtide.engine.store.search_terms import (
    COMBINING_ACCENT_RANGE,
    UNSPACED_SCRIPT_RANGES,
    SearchTerm,
    normalize_text,
    split_words,
)

_SNIPPET_LENGTH = 160  # in characters; it is extended to whole words
_MAX_WORD_LENGTH = 20  # a longer word may be cut at the edge of a snippet
_WINDOW_LENGTH = 120  # within which matches count as adjacent
_ELLIPSIS = "…"
# A text is searched in overlapping chunks, because mapping normalised offsets back to the text is slow.
_CHUNK_LENGTH = 2000
_CHUNK_OVERLAP_LENGTH = 300
_MAX_MAPPED_CHUNK_COUNT = 12
_TOKEN_PATTERN = re.compile(
    rf"[{UNSPACED_SCRIPT_RANGES}][\u3099\u309a]?|(?:[^\W_{UNSPACED_SCRIPT_RANGES}]|[{COMBINING_ACCENT_RANGE}])+"
)


class Snippet(NamedTuple):
    text: str  # a single line
    match_spans: list[tuple[int, int]]  # the start and the exclusive end of each match in `text`, in ascending order

    def iter_parts(self) -> Iterator[tuple[str, bool]]:
        """Yield the consecutive parts of the text, and whether each is a match."""
        offset = 0
        for start, end in self.match_spans:
            yield self.text[offset:start], False
            yield self.text[start:end], True
            offset = end
        yield self.text[offset:], False


class _Match(NamedTuple):
    start: int
    end: int
    term_index: int


class SnippetBuilder:
    """Builds snippets for `terms`, which match as they do in the index: regardless of case and accents."""

    def __init__(self, terms: Sequence[SearchTerm]) -> None:
        self._term_patterns = list(map(_compile_term, terms))

    def build_snippet(self, text: str) -> Snippet | None:
        """Return the first passage of `text` with the most distinct terms, or its beginning if it has none.

        The result is None if `text` is blank.
        """
        text = " ".join(text.split())
        if not text:
            return None
        best_window: list[_Match] = []
        best_chunk_matches: list[_Match] = []
        mapped_chunk_count = 0
        for chunk_start in range(0, len(text), _CHUNK_LENGTH):
            best_term_count = _count_terms(best_window)
            if best_term_count == len(self._term_patterns) or mapped_chunk_count == _MAX_MAPPED_CHUNK_COUNT:
                break
            start = _find_word_start(text, chunk_start)
            end = _find_word_end(text, chunk_start + _CHUNK_LENGTH + _CHUNK_OVERLAP_LENGTH)
            normalized_chunk = normalize_text(text[start:end])
            if sum(bool(pattern.search(normalized_chunk)) for pattern in self._term_patterns) <= best_term_count:
                continue
            mapped_chunk_count += 1
            matches = self._find_matches(text, start, end)
            window = _select_window(matches)
            if _count_terms(window) > best_term_count:
                best_window = window
                best_chunk_matches = matches
        return _cut_snippet(text, best_window, best_chunk_matches)

    def _find_matches(self, text: str, start: int, end: int) -> list[_Match]:
        """Return the matches between the offsets `start` and `end` of `text`, extended to whole words, in order."""
        tokens = list(_TOKEN_PATTERN.finditer(text, start, end))
        normalized_tokens = [f"{normalize_text(token[0])} " for token in tokens]
        token_offsets = list(accumulate(map(len, normalized_tokens), initial=0))
        normalized_text = "".join(normalized_tokens)
        matches = []
        for term_index, pattern in enumerate(self._term_patterns):
            for match in pattern.finditer(normalized_text):
                first_token = tokens[bisect_right(token_offsets, match.start()) - 1]
                last_token = tokens[bisect_left(token_offsets, match.end()) - 1]
                matches.append(_Match(first_token.start(), last_token.end(), term_index))
        return sorted(matches)


def _compile_term(term: SearchTerm) -> re.Pattern[str]:
    """Return the pattern of `term` in normalised text."""
    first_word, *other_words = split_words(term.text)
    # The test for a word start follows the literal, which `re` then searches for many times faster.
    pattern = rf"{first_word}(?<![^\W_]{first_word})" + "".join(rf"[\W_]+{word}" for word in other_words)
    return re.compile(pattern if term.is_prefix else rf"{pattern}(?![^\W_])")


def _count_terms(matches: Sequence[_Match]) -> int:
    return len({match.term_index for match in matches})


def _select_window(matches: list[_Match]) -> list[_Match]:
    """Return the first run of `matches` within `_WINDOW_LENGTH` that has the most distinct terms."""
    starts = [match.start for match in matches]
    windows = (matches[index : bisect_left(starts, start + _WINDOW_LENGTH)] for index, start in enumerate(starts))
    return max(windows, key=_count_terms, default=[])


def _cut_snippet(text: str, window: list[_Match], matches: list[_Match]) -> Snippet:
    """Return the passage of `text` around `window`, with those of `matches` that lie in it."""
    window_start = window[0].start if window else 0
    window_end = max((match.end for match in window), default=0)
    context_length = max(_SNIPPET_LENGTH - (window_end - window_start), 0)
    start = max(min(window_start - context_length // 3, len(text) - _SNIPPET_LENGTH), 0)
    start = min(_find_word_start(text, start), window_start)
    end = _find_word_end(text, min(max(start + _SNIPPET_LENGTH, window_end), start + 2 * _SNIPPET_LENGTH))

    prefix = _ELLIPSIS if start else ""
    suffix = _ELLIPSIS if end < len(text) else ""
    shift = len(prefix) - start
    spans: list[tuple[int, int]] = []
    for match in matches:
        if not start <= match.start < end:
            continue
        span_start = match.start + shift
        span_end = min(match.end, end) + shift
        if spans and span_start <= spans[-1][1]:
            span_start, previous_end = spans.pop()
            span_end = max(span_end, previous_end)
        spans.append((span_start, span_end))
    return Snippet(f"{prefix}{text[start:end]}{suffix}", spans)


def _find_word_start(text: str, offset: int) -> int:
    """Return the start of the word at `offset`, or `offset` itself if no space precedes it closely."""
    search_start = max(offset - _MAX_WORD_LENGTH, 0)
    space_index = text.rfind(" ", search_start, offset + 1)
    if space_index >= 0:
        return space_index + 1
    return offset if search_start else 0


def _find_word_end(text: str, offset: int) -> int:
    """Return the end of the word at `offset`, or `offset` itself if no space follows it closely."""
    search_end = offset + _MAX_WORD_LENGTH
    space_index = text.find(" ", offset, search_end)
    if space_index >= 0:
        return space_index
    return offset if search_end < len(text) else len(text)
