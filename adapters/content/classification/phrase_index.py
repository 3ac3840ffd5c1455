"""Finds thousands of phrases in an excerpt in one pass."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from ahocorasick_rs import BytesAhoCorasick

from ebbtide.adapters.content.classification.excerpt import Excerpt, convert_to_ascii, fold_text

_MIN_UNBOUNDED_LENGTH = 11  # a phrase of this many letters is no accident, even where OCR has lost the spaces around it
_MAX_SHORT_WORD_LENGTH = 6  # such a word also arises by chance, as "isin" does in "is in" and "cash" in "GnuCash"
_MAX_MATCHES_PER_PHRASE = 12  # bounds the time for a text that repeats one phrase
_UMLAUT_TABLE = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_ALTERNATIVES_PATTERN = re.compile(r"\(([^()]*)\)")
_SEPARATOR, _DIGIT, _LOWER, _UPPER = range(4)
_CLASSES_BY_CHARACTER = {
    **dict.fromkeys(string.digits, _DIGIT),
    **dict.fromkeys(string.ascii_lowercase, _LOWER),
    **dict.fromkeys(string.ascii_uppercase, _UPPER),
}
_CHARACTER_CLASSES = bytes(_CLASSES_BY_CHARACTER.get(chr(byte), _SEPARATOR) for byte in range(256))


class Role(IntEnum):
    TITLE = auto()
    PHRASE = auto()
    KEY_FIELD = auto()
    FIELD = auto()
    TERM = auto()
    DATE_LABEL = auto()


class Cue(NamedTuple):
    """An entry of the content table. `group` is the type, or the kind of date label, that lists it."""

    group: str
    role: Role
    phrase: str


class CueMatch(NamedTuple):
    """An occurrence of `cue` at `Excerpt.text[start:end]`."""

    start: int
    end: int
    cue: Cue


class _Entry(NamedTuple):
    cue: Cue
    needs_start_boundary: bool
    needs_end_boundary: bool


class PhraseIndex:
    """An Aho-Corasick automaton over folded phrases. Word boundaries are checked in the unfolded text."""

    def __init__(self, cues: Iterable[Cue]) -> None:
        entries_by_key: dict[bytes, list[_Entry]] = defaultdict(list)
        multiword_keys = set()
        for cue in cues:
            for phrase in expand_alternatives(cue.phrase):
                for key in _generate_keys(phrase):
                    is_bounded = len(key) < _MIN_UNBOUNDED_LENGTH or cue.role is Role.TITLE
                    entry = _Entry(
                        cue._replace(phrase=phrase.strip("*")),
                        needs_start_boundary=is_bounded and not phrase.startswith("*"),
                        needs_end_boundary=is_bounded and not phrase.endswith("*"),
                    )
                    entries_by_key[key].append(entry)
                    if not phrase.strip("*").isalnum():
                        multiword_keys.add(key)
        self._entries = list(entries_by_key.values())
        self._is_bounded = np.array(
            [[all(entry[side] for entry in entries) for side in (1, 2)] for entries in self._entries]
        )
        self._is_short_word = np.array(
            [len(key) <= _MAX_SHORT_WORD_LENGTH and key not in multiword_keys for key in entries_by_key]
        )
        self._automaton = BytesAhoCorasick(list(entries_by_key))

    def find_matches(self, excerpt: Excerpt) -> list[CueMatch]:
        """Return the matches ordered by start, the longest first. They may overlap."""
        raw_matches = self._automaton.find_matches_as_indexes(excerpt.folded_text, overlapping=True)
        if not raw_matches:
            return []
        key_indices, folded_starts, folded_ends = map(np.array, zip(*raw_matches, strict=True))
        starts = excerpt.offsets[folded_starts]
        ends = excerpt.offsets[folded_ends - 1] + 1
        classes = np.frombuffer(excerpt.text.translate(_CHARACTER_CLASSES), np.uint8)
        is_boundary = (classes[:-1] != classes[1:]) & ((classes[:-1] != _UPPER) | (classes[1:] != _LOWER))
        starts_word = is_boundary[starts - 1]
        ends_word = is_boundary[ends - 1]
        is_bounded = self._is_bounded[key_indices]
        is_candidate = (starts_word | ~is_bounded[:, 0]) & (ends_word | ~is_bounded[:, 1])
        lengths = folded_ends - folded_starts
        is_split = (ends - starts > lengths) & (ends - starts < 2 * lengths - 1)  # as opposed to "T O T A L"
        is_in_camel_case = (classes[starts - 1] == _LOWER) & (classes[starts] == _UPPER)
        is_candidate &= ~(self._is_short_word[key_indices] & (is_split | is_in_camel_case))
        order = np.lexsort((-ends, starts))
        order = order[is_candidate[order]]

        matches = []
        match_counts: dict[int, int] = defaultdict(int)
        columns = (column[order].tolist() for column in (key_indices, starts, ends, starts_word, ends_word))
        for key_index, start, end, has_start_boundary, has_end_boundary in zip(*columns, strict=True):
            match_counts[key_index] += 1
            if match_counts[key_index] > _MAX_MATCHES_PER_PHRASE:
                continue
            for cue, needs_start_boundary, needs_end_boundary in self._entries[key_index]:
                if (has_start_boundary or not needs_start_boundary) and (has_end_boundary or not needs_end_boundary):
                    matches.append(CueMatch(start, end, cue))
        return matches


def expand_alternatives(phrase: str) -> list[str]:
    """Return each variant of `phrase`: "invoice (no|number)" gives "invoice no" and "invoice number"."""
    match = _ALTERNATIVES_PATTERN.search(phrase)
    if not match:
        return [" ".join(phrase.split())]
    return [
        variant
        for alternative in match[1].split("|")
        for variant in expand_alternatives(phrase[: match.start()] + alternative + phrase[match.end() :])
    ]


def _generate_keys(phrase: str) -> list[bytes]:
    """Return the folded spellings of `phrase`: with "ae" for "ä", and with "m" for "rn", which OCR confuses."""
    keys = [fold_phrase(phrase), fold_phrase(phrase.lower().translate(_UMLAUT_TABLE))]
    if len(keys[0]) >= _MIN_UNBOUNDED_LENGTH:
        keys += [keys[0].replace(b"rn", b"m"), keys[0].replace(b"m", b"rn")]
    return list(dict.fromkeys(keys))


def fold_phrase(phrase: str) -> bytes:
    return fold_text(convert_to_ascii(phrase))
