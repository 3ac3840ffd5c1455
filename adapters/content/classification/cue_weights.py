"""Weighs an occurrence of a cue by its position: whether a title is a heading, and whether a field labels a value."""

import re
import string

from ebbtide.adapters.content.classification.excerpt import Excerpt
from ebbtide.adapters.content.classification.phrase_index import CueMatch
from ebbtide.adapters.content.classification.structure import StructureDetector

NON_RECORD_TITLE_AREA_CHARACTERS = 400

_RECORD_TITLE_AREA_CHARACTERS = 1000  # a letterhead and an address can precede the title
_OPENING_CHARACTERS = 100
_HEADING_CONTEXT_CHARACTERS = 70
_MAX_HEADING_EXTRA_WORDS = 4
_MAX_ACRONYM_LENGTH = 4
_SENTENCE_CONTEXT_CHARACTERS = 40
_MIN_SENTENCE_FUNCTION_WORDS = 3
_LETTERS = string.ascii_letters.encode()
_WORD_PATTERN = re.compile(rb"[A-Za-z]{2,}")
# A number that follows a label, perhaps after a currency code, and is not the number of the next section.
_NUMBER_VALUE_PATTERN = re.compile(rb"[^a-z0-9,\n]{0,6}\n?(?:[a-z]{1,3}\b[^a-z0-9\n]{1,4})?\d(?!\d?\.\d\d?\.[ \d])")
_LABEL_END_PATTERN = re.compile(rb"[a-z]{0,2}[ .]{0,2}[:#\t]")
_DOCUMENT_NUMBER_PATTERN = re.compile(rb"[ :-]{0,3}(?:no?|nr|num[a-z]{0,3}|vom|du|#)[ .:#]{0,3}[a-z/-]{0,5}\d")
_LABELLED_VALUE_PATTERN = re.compile(rb" ?: ?\S*(?: \S+)?$|[ .:#]{0,3}[A-Z-]{0,5}\d{5}")
_FIELD_NAME_SUFFIX_PATTERN = re.compile(rb" (?:[Nn]umber|[Dd]ate|ID|[Tt]ype|[Tt]otal|[Aa]mount|[Ss]tatus)\W{0,2}")
_LINE_ITEM_PATTERN = re.compile(rb"[A-Za-z :]{0,20}[ \t]\$?[\d.,]{1,9}[.,]\d\d(?![\d./-])")
_SECTION_NUMBER_PATTERN = re.compile(rb"\s*\d{1,2}\.\d")


def weigh_title(excerpt: Excerpt, match: CueMatch, detector: StructureDetector, *, is_record_title: bool) -> float:
    """Return 1 for a heading near the top, 0 for a mere mention, and a value in between for a doubtful heading."""
    if match.start < (_RECORD_TITLE_AREA_CHARACTERS if is_record_title else NON_RECORD_TITLE_AREA_CHARACTERS):
        return _weigh_heading(excerpt, match, detector, is_record_title)
    return _weigh_heading(excerpt, match, detector, is_record_title) / 2 if is_record_title else 0.0


def weigh_field(excerpt: Excerpt, match: CueMatch, detector: StructureDetector, label_weight: float) -> float:
    """Return 1 for a field that a number follows, 0 for one in a sentence, and up to `label_weight` for any other."""
    text = excerpt.lower_text
    if _NUMBER_VALUE_PATTERN.match(text, match.end):
        return 1.0
    if _LABEL_END_PATTERN.match(text, match.end):
        return label_weight
    prefix, suffix = _get_line_context(text, match, _SENTENCE_CONTEXT_CHARACTERS)
    function_word_count = detector.count_function_words(prefix + b" " + suffix)
    if excerpt.text[match.start : match.end].islower():
        return 0.0 if function_word_count else label_weight * 0.75
    return 0.0 if function_word_count >= _MIN_SENTENCE_FUNCTION_WORDS else label_weight


def _weigh_heading(excerpt: Excerpt, match: CueMatch, detector: StructureDetector, is_record_title: bool) -> float:
    title = excerpt.text[match.start : match.end]
    prefix, suffix = _get_line_context(excerpt.text, match, _HEADING_CONTEXT_CHARACTERS)
    prefix = prefix.rpartition(b"\t")[2]
    starts_in_lower_case = (prefix + title).lstrip()[:1].islower()
    if starts_in_lower_case and title.islower() and (prefix or suffix):
        return 0.0
    if is_record_title and _LINE_ITEM_PATTERN.match(suffix):
        return 0.0  # "Paper statement 2.00"
    prefix = prefix.rstrip(_LETTERS)  # the rest of a compound such as "Mietvertrag"
    suffix = suffix.partition(b"\t")[0].lstrip(_LETTERS).rstrip()
    prefix_word_count = len(_WORD_PATTERN.findall(prefix))
    suffix_word_count = len(_WORD_PATTERN.findall(suffix))
    extra_word_count = prefix_word_count + suffix_word_count
    is_accidental = b"\n" in title and extra_word_count > 0 and not title.isupper()
    if is_accidental or (is_record_title and (suffix.endswith(b"?") or _SECTION_NUMBER_PATTERN.match(prefix))):
        return 0.0

    if not is_record_title and not prefix_word_count and _LABELLED_VALUE_PATTERN.match(suffix):
        return 0.0  # "Referenz: 4711" is a field of a record

    if is_record_title and _FIELD_NAME_SUFFIX_PATTERN.fullmatch(suffix):
        return 0.5  # "Invoice number" without a value

    is_sentence = (suffix_word_count > 0 or prefix_word_count > 2) and suffix.endswith((b".", b",", b"!"))
    # "Creating an invoice" names a topic, whereas "Invoice for March" and "Your invoice" name the document.
    is_topic = is_record_title and detector.count_function_words(prefix.lower()) > 0
    is_heading = not (is_sentence or is_topic or starts_in_lower_case)
    if is_heading and extra_word_count <= _MAX_HEADING_EXTRA_WORDS:
        is_in_the_middle = prefix_word_count > 0 and suffix_word_count > 1
        return 0.6 if is_record_title and is_in_the_middle else 1.0
    if not prefix_word_count and _DOCUMENT_NUMBER_PATTERN.match(suffix.lower()):
        return 1.0
    if title.isupper() and len(title) > _MAX_ACRONYM_LENGTH:
        return 0.75  # OCR joins a heading with the text beside it
    if (
        match.start < _OPENING_CHARACTERS
        and title.istitle()
        and b"\n" not in excerpt.text[1:_RECORD_TITLE_AREA_CHARACTERS]
    ):
        return 0.75  # the text has lost its line breaks
    return 0.5 if is_heading and not prefix_word_count else 0.0


def _get_line_context(text: bytes, match: CueMatch, max_length: int) -> tuple[bytes, bytes]:
    """Return up to `max_length` bytes before and after `match`, within its line."""
    prefix = text[max(0, match.start - max_length) : match.start].rpartition(b"\n")[2]
    suffix = text[match.end : match.end + max_length].partition(b"\n")[0]
    return prefix, suffix
