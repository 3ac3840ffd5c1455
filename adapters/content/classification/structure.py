"""Detects features of a text other than its phrases: amounts, identifiers, addresses, prose, placeholders."""

import re
import string
from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ebbtide.adapters.content.classification.excerpt import Excerpt, convert_to_ascii
from ebbtide.adapters.content.classification.persons import PersonDetector


class Feature(StrEnum):
    """The header of content.yaml defines each feature."""

    AMOUNTS = "amounts"
    MANY_AMOUNTS = "many amounts"
    DATES = "dates"
    MANY_DATES = "many dates"
    YEAR_RANGES = "year ranges"
    IDENTIFIERS = "identifiers"
    IBAN = "iban"
    ISIN = "isin"
    ADDRESS = "address"
    DATELINE = "dateline"
    PERSON = "person"
    PARTY = "party"
    REFERENCE_NUMBER = "reference number"
    TAXPAYER_ID = "taxpayer id"
    TIMESTAMP = "timestamp"
    CARD_NUMBER = "card number"
    LOG_LINES = "log lines"
    FIRST_PERSON = "first person"
    LONG_TEXT = "long text"
    CLAUSES = "numbered clauses"
    MACHINE_READABLE_ZONE = "machine-readable zone"
    PRIVATE_KEY = "private key"
    CODE_LIST = "code list"
    FEW_SENTENCES = "few sentences"
    PROSE = "prose"
    QUESTIONS = "questions"
    CONTENTS_LIST = "contents list"
    CITATIONS = "citations"
    BULLETS = "bullets"
    MARKUP = "markup"
    PLACEHOLDERS = "placeholders"
    BLANKS = "blanks"
    MANY_PAGES = "many pages"
    SPARSE_PAGES = "sparse pages"


class Structure(NamedTuple):
    features: frozenset[Feature]
    language: str | None  # the key under `function_words` with the most occurrences


SHAPE_TABLE = bytes.maketrans(
    (string.digits + string.ascii_lowercase + string.ascii_uppercase).encode(), b"0" * 10 + b"a" * 26 + b"A" * 26
)

_PROSE_SAMPLE_CHARACTERS = 3000
_MIN_PROSE_WORDS = 45
_MIN_PROSE_RATIO = 0.24  # function words among all words; running text has 0.3 to 0.45
_MAX_TABULAR_RATIO = 0.15
_MIN_LANGUAGE_WORDS = 2
_MANY_PAGES = 30
_MIN_SPARSE_PAGES = 6
_MAX_SPARSE_PAGE_CHARACTERS = 500
_MANY_VALUES = 5
_LONG_TEXT_CHARACTERS = 2500
_MIN_FIRST_PERSON_RATIO = 0.025
_MIN_PLACEHOLDERS = 3
_MIN_BLANKS = 5
_MAX_CHARACTERS_PER_BLANK = 200  # a contract with fewer blanks may have been completed by hand
_LETTERS_ONLY_TABLE = bytes(byte if bytes([byte]).isalpha() else ord(" ") for byte in range(256))
_NUMBERS_ONLY_TABLE = bytes(byte if byte in b"0.,'/-$" else ord(" ") for byte in range(256))
_AMOUNT_SHAPE_PATTERN = re.compile(
    rb"-?\$?-?0{1,7}(?:[.,']00{1,2})*(?:[.,]00|[.,]-)(?:[-$,]*|(?<=000.00)\.|(?<=,00)\.)|0{1,3}(?:[.,]000)+|\$0[0.,]*|0[0.,]*\$[.,]?"
)
_IDENTIFIER_SHAPE_PATTERN = re.compile(rb"0{6}|0{3}[-/]0{2,}[-/]0|0{4}[-/]0{3}(?!0)|0{3}-0{4}")
_SECTION_NUMBER_SHAPE_PATTERN = re.compile(rb"\n00?\.00[ \t]Aa")  # "7.10 Invoices" is not an amount
_CURRENCY_AMOUNT_PATTERN = re.compile(rb" (?:eur|usd|chf|gbp|inr|rs|\$)(?:(?<=\d ...)|(?<=\d \$)|\.? ?\d)")
_PLACEHOLDER_PATTERN = re.compile(rb"[\[{<]([a-z][a-z _./'-]{2,50})[\]}>]")
_BLANK_PATTERN = re.compile(rb"_____+|\.\.\.\.\.\.\.+(?![. \t]*\$?\d)")
_MARKUP_TOKENS = (
    b"{",
    b"</",
    b"/>",
    b"()",
    b"\\begin",
    b"\\end",
    b" = ",
    b"::",
    b"->",
    b");",
    b"self.",
    b"`",
    b"](",
    b"\n##",
)
_MIN_MARKUP_TOKENS = 12

# Each pattern begins with a literal, which `re` finds quickly, and has bounded repetitions. The number is how many
# matches the feature needs.
_SHAPE_PATTERNS = {
    Feature.IBAN: (re.compile(rb"AA00 ?[0A]{4} ?[0A]{4} ?[0A]{4}"), 1),
    Feature.ISIN: (re.compile(rb"AA(?<![Aa0]AA)(?=[A0]{0,6}0)[A0]{9}0(?![Aa0])"), 1),
    Feature.ADDRESS: (re.compile(rb"0000(?<![0.,/]0000)(?:0 A[aA]{2}|(?<=AA 0000)0\s|(?<=\n0000) Aa| AA Aa)"), 1),
    Feature.TAXPAYER_ID: (re.compile(rb"00(?<![0-]00)(?:0[ -]00[ -]0000|-0000000)(?![0-])"), 1),
    Feature.TIMESTAMP: (re.compile(rb"0[./-]00[./-]00(?:00)?[ ,\t]{1,3}(?:[aA]{1,5}:? )?00?:00"), 1),
    Feature.CLAUSES: (re.compile(rb"\n[ \t]?(?:\(?00?[.)]0?0?\.?|0|\(a\))[ \t]{1,2}A[aA]"), 3),
    Feature.CODE_LIST: (
        re.compile(rb"\n[ \t*]{0,3}(?:00?[.)] ?)?(?=[aA -]{0,9}0)[0aA]{4,10}(?:[ -][0aA]{4,6}){0,7}(?=\s)"),
        5,
    ),
    Feature.BULLETS: (re.compile(rb"\n[ \t]?[*-][ \t]?[Aa]"), 6),
}
_TEXT_PATTERNS = {
    Feature.YEAR_RANGES: (
        re.compile(
            rb"-(?:(?<=(?:19|20)\d\d-)|(?<=(?:19|20)\d\d -)) ?"
            rb"(?:(?:[a-z]{3,9}\.? |\d\d[/.])?(?:19|20)\d\d|pres|heute|auj|curr|now|today)"
        ),
        2,
    ),
    Feature.DATELINE: (
        re.compile(rb", (?<=[a-z], )(?:den |le |am )?\d\d?(?:\.\d\d?\.|/\d\d/|(?:\.|er)? [a-z]{3,9} )\d{4} ?\n"),
        1,
    ),
    Feature.MACHINE_READABLE_ZONE: (re.compile(rb"<<(?<=[a-z0-9]<<)[a-z0-9<]{0,30}<<<"), 1),
    Feature.PRIVATE_KEY: (
        re.compile(rb"private key(?: block)?-----(?:\s|\\n)[^*]{0,200}?[a-z0-9+/]{60}"),
        1,
    ),
    # The look-behinds exclude the numbers of a form, a telephone and a publisher.
    Feature.REFERENCE_NUMBER: (
        re.compile(
            rb"n(?<!omb n)(?<!cat\. n)(?<!phone n)(?<!telefonn)(?<!fax n)(?<!tel n)(?<!registered n)(?<!file n)"
            rb"(?:ummer|(?<![a-z]n)(?:[or]|umber|umero|))[ .:#\t]{1,4}"
            rb"(?:[a-z/-]{0,5}\d[\d/-]{4}|[a-z]{1,3}\d[a-z\d]{4})"
        ),
        1,
    ),
    Feature.CARD_NUMBER: (re.compile(rb"(?:\*\*\*|xxxx|ending in) ?\d{4}\b"), 1),
    Feature.LOG_LINES: (
        re.compile(rb":\d\d:\d\d[^\n]{0,40}?(?:\b(?:info|warn|warning|error|debug)\b|[a-z]=\w|\[\d+\]:)"),
        4,
    ),
    Feature.QUESTIONS: (re.compile(rb"\?(?:(?<=[a-z]\?)|(?<=[a-z] \?))\s"), 3),
    Feature.CONTENTS_LIST: (re.compile(rb"\.(?:\.\.| \. \.) ?\d{1,3} ?\n"), 4),
    Feature.CITATIONS: (re.compile(rb"\[\d{1,2}(?:[,-] ?\d{1,2}){0,5}\]"), 3),
}


class StructureDetector:
    def __init__(
        self,
        function_words: Mapping[str, list[str]],
        placeholder_words: list[str],
        first_person_words: list[str],
        person_detector: PersonDetector,
    ) -> None:
        self._words_by_language = {
            language: _encode_words(vocabulary) for language, vocabulary in function_words.items()
        }
        self._function_words = frozenset[bytes]().union(*self._words_by_language.values())
        self._placeholder_words = _encode_words(placeholder_words)
        self._first_person_words = _encode_words(first_person_words)
        self._person_detector = person_detector

    def count_function_words(self, lower_text: bytes) -> int:
        return sum(map(self._function_words.__contains__, _split_words(lower_text)))

    def detect_structure(self, excerpt: Excerpt, date_count: int, page_count: int | None, length: int) -> Structure:
        """Return the features of `excerpt`, which is from a text of `length` characters."""
        text = excerpt.lower_text
        shape = excerpt.text.translate(SHAPE_TABLE)
        amount_count, identifier_count = _count_numbers(shape)
        tokens = _split_words(text[:_PROSE_SAMPLE_CHARACTERS])
        function_word_counts = Counter(filter(self._function_words.__contains__, tokens))
        prose_ratio = function_word_counts.total() / max(len(tokens), 1)
        pages = page_count or 0
        placeholder_count = self._count_placeholders(text)
        form_text = text[: min(len(text) * 2 // 3, _PROSE_SAMPLE_CHARACTERS)]  # excludes the lines for signatures
        min_blank_count = max(_MIN_BLANKS, len(form_text) // _MAX_CHARACTERS_PER_BLANK)
        is_filled_in = date_count > 0 or amount_count > 1
        first_person_count = sum(map(self._first_person_words.__contains__, tokens))
        presence = {
            Feature.PERSON: self._person_detector.has_person(excerpt.text),
            Feature.PARTY: self._person_detector.has_party(excerpt.text),
            Feature.FIRST_PERSON: first_person_count > len(tokens) * _MIN_FIRST_PERSON_RATIO,
            Feature.LONG_TEXT: length >= _LONG_TEXT_CHARACTERS,
            Feature.AMOUNTS: amount_count > 0 or bool(_CURRENCY_AMOUNT_PATTERN.search(text)),
            Feature.MANY_AMOUNTS: amount_count >= _MANY_VALUES,
            Feature.DATES: date_count > 0,
            Feature.MANY_DATES: date_count >= _MANY_VALUES,
            Feature.IDENTIFIERS: identifier_count > 0,
            Feature.PROSE: len(tokens) >= _MIN_PROSE_WORDS and prose_ratio >= _MIN_PROSE_RATIO,
            Feature.FEW_SENTENCES: prose_ratio <= _MAX_TABULAR_RATIO,
            Feature.MARKUP: sum(map(text.count, _MARKUP_TOKENS)) >= max(_MIN_MARKUP_TOKENS, len(text) // 200),
            # A signed contract can contain a form as an annex, so a date raises the number that is needed.
            Feature.PLACEHOLDERS: placeholder_count >= _MIN_PLACEHOLDERS * (2 if date_count else 1),
            Feature.BLANKS: not is_filled_in and _has_matches(_BLANK_PATTERN, form_text, min_blank_count),
            Feature.MANY_PAGES: pages >= _MANY_PAGES,
            Feature.SPARSE_PAGES: pages >= _MIN_SPARSE_PAGES and length < pages * _MAX_SPARSE_PAGE_CHARACTERS,
        }
        for patterns, subject in ((_SHAPE_PATTERNS, shape), (_TEXT_PATTERNS, text)):
            for feature, (pattern, min_count) in patterns.items():
                presence[feature] = _has_matches(pattern, subject, min_count)
        features = frozenset(feature for feature, is_present in presence.items() if is_present)
        return Structure(features, self._detect_language(function_word_counts))

    def _count_placeholders(self, lower_text: bytes) -> int:
        candidates = set(_PLACEHOLDER_PATTERN.findall(lower_text))
        return sum(not self._placeholder_words.isdisjoint(_split_words(candidate)) for candidate in candidates)

    def _detect_language(self, word_counts: Counter[bytes]) -> str | None:
        counts = {
            language: sum(word_counts[word] for word in vocabulary.intersection(word_counts))
            for language, vocabulary in self._words_by_language.items()
        }
        language = max(counts, key=counts.__getitem__)
        return language if counts[language] >= _MIN_LANGUAGE_WORDS else None


def _encode_words(vocabulary: list[str]) -> frozenset[bytes]:
    return frozenset(convert_to_ascii(word).lower() for word in vocabulary)


def _split_words(text: bytes) -> list[bytes]:
    return text.translate(_LETTERS_ONLY_TABLE).split()


def _has_matches(pattern: re.Pattern[bytes], text: bytes, min_count: int) -> bool:
    return len(list(islice(pattern.finditer(text), min_count))) == min_count


def _count_numbers(shape: bytes) -> tuple[int, int]:
    """Return how many amounts of money and how many identifiers `shape` contains."""
    counts: Counter[Feature | None] = Counter()
    for number_shape, count in Counter(shape.translate(_NUMBERS_ONLY_TABLE).split()).items():
        counts[_classify_number(number_shape[:32])] += count
    section_count = len(_SECTION_NUMBER_SHAPE_PATTERN.findall(shape))
    return counts[Feature.AMOUNTS] - section_count, counts[Feature.IDENTIFIERS]


@lru_cache(maxsize=4096)
def _classify_number(number_shape: bytes) -> Feature | None:
    if _AMOUNT_SHAPE_PATTERN.fullmatch(number_shape.lstrip(b".,")):
        return Feature.AMOUNTS
    return Feature.IDENTIFIERS if _IDENTIFIER_SHAPE_PATTERN.search(number_shape) else None
