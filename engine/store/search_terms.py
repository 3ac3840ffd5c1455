"""Parses search queries, and normalises text in the same way for queries, the index and snippets."""

import re
import unicodedata
from typing import NamedTuple

from ebbtide.engine.errors import BadInput

# Thai, Japanese and Chinese are written without spaces between words.
UNSPACED_SCRIPT_RANGES = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
COMBINING_ACCENT_RANGE = "\u0300-\u036f"

_TERM_PATTERN = re.compile(r'"([^"]*)"|(\S+)')
_WORD_PATTERN = re.compile(r"[^\W_]{1,200}")
_UNSPACED_SCRIPT_PATTERN = re.compile(f"([{UNSPACED_SCRIPT_RANGES}])")
_COMBINING_ACCENT_PATTERN = re.compile(f"[{COMBINING_ACCENT_RANGE}]")
_MAX_QUERY_TERMS = 50


class SearchTerm(NamedTuple):
    text: str  # one or more normalised words that must occur in this order, without quotes
    is_prefix: bool  # whether the last word also matches longer words


def parse_search_terms(query: str) -> list[SearchTerm]:
    """Split `query` into words, which match as prefixes, and quoted phrases. There is no other syntax.

    Raises:
        BadInput: The query has no term with a letter or digit, or has too many terms.
    """
    terms = []
    for phrase, word in _TERM_PATTERN.findall(query):
        text = normalize_text(phrase or word.replace('"', " "))
        if split_words(text):
            terms.append(SearchTerm(text, is_prefix=not phrase))
    if not 0 < len(terms) <= _MAX_QUERY_TERMS:
        raise BadInput(f"a query takes from 1 to {_MAX_QUERY_TERMS} words of letters or digits")
    return terms


def normalize_text(text: str) -> str:
    """Return `text` case-folded, without accents, and without the characters that a database cannot store.

    In a script without spaces, each character becomes a word, so a query for several characters is a phrase.
    """
    text = text.casefold().replace("\0", " ")
    if text.isascii():
        return text
    unaccented_text = _COMBINING_ACCENT_PATTERN.sub("", unicodedata.normalize("NFD", text))
    composed_text = unicodedata.normalize("NFC", unaccented_text)  # NFD has also split Hangul and kana
    return " ".join(_UNSPACED_SCRIPT_PATTERN.split(composed_text)).encode(errors="replace").decode()


def split_words(text: str) -> list[str]:
    """Return the runs of letters and digits in `text`."""
    return _WORD_PATTERN.findall(text)
