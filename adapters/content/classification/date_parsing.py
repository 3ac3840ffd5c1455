"""Finds the calendar dates that an excerpt spells out."""

import re
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from ebbtide.adapters.content.classification.excerpt import Excerpt

_MIN_YEAR = 1900
_MAX_YEARS_AHEAD = 15  # a two-digit year beyond this is in the previous century
_MAX_CANDIDATES = 60  # for each pattern, at either end of the excerpt
_LOOK_BEHIND_CHARACTERS = 36
_DIGITS_TO_ZERO_TABLE = bytes.maketrans(b"123456789", b"0" * 9)
# These two apply to text whose digits are all 0, because `re` finds a literal prefix much faster than a character set.
_NUMERIC_SHAPE_PATTERN = re.compile(
    rb"0(?<![0.,/]0)(?:000|0)?(?: ?([./-]) ?00? ?\1 ?| 00 (?=0000))(?:0000|00)(?![0]|[.,/-]0)"
)
_YEAR_SHAPE_PATTERN = re.compile(rb"00(?<!000)(?:00(?!0)|(?<=[a-z][ /-]00)(?![0:]|[.,]0)|(?<=0[a-z]{3}00)(?!0))")
_NUMBER_PATTERN = re.compile(rb"\d+")
# These two apply to the reversed text before a year, so that they are anchored.
_DAY_MONTH_PATTERN = re.compile(
    rb"(?:[\s,./-]{0,3}|\sle?d\s|\sed\s| [a-z]{3,4} ?/ ?)"  # the last is for "23 JAN /JAN 17" in a passport
    rb"([a-z]{3,10})(?:\sfo(?:\syad)?|\sed)?[\s./-]{0,3}(?:ts|dn|dr|ht|re)?(\d\d?)(?!\d)"
)
_MONTH_DAY_PATTERN = re.compile(rb"[\s,]{1,3}(?:ts|dn|dr|ht)?(\d\d?)[\s.]{0,3}([a-z]{3,10})")


class DateMention(NamedTuple):
    """A date at `Excerpt.text[start:end]`. For a numeric date, either reading is None if it is impossible.

    Attributes:
        separator: The character between the numbers of a date whose order is a matter of convention, or b"".
    """

    start: int
    end: int
    day_first: date | None
    month_first: date | None
    separator: bytes = b""


def find_dates(excerpt: Excerpt, month_numbers: Mapping[bytes, int], today: date) -> list[DateMention]:
    """Return the valid dates in `excerpt` in order of position. `today` determines the century of a two-digit year."""
    text = excerpt.lower_text
    shape = text.translate(_DIGITS_TO_ZERO_TABLE)
    mentions: list[DateMention | None] = []
    for match in _find_candidates(_NUMERIC_SHAPE_PATTERN, shape):
        mentions.append(_parse_numeric_date(text, match, today))
    for match in _find_candidates(_YEAR_SHAPE_PATTERN, shape):
        mentions.append(_parse_named_date(text, match, month_numbers, today))
    valid_mentions: list[DateMention] = []
    for mention in sorted(filter(None, mentions), key=lambda mention: (mention.start, -mention.end)):
        if (mention.day_first or mention.month_first) and (
            not valid_mentions or valid_mentions[-1].end <= mention.start
        ):
            valid_mentions.append(mention)
    return valid_mentions


def _find_candidates(pattern: re.Pattern[bytes], shape: bytes) -> list[re.Match[bytes]]:
    matches = list(pattern.finditer(shape))
    del matches[_MAX_CANDIDATES // 2 : -_MAX_CANDIDATES // 4]
    return matches


def _parse_numeric_date(text: bytes, match: re.Match[bytes], today: date) -> DateMention:
    start, end = match.span()
    first, second, third = _NUMBER_PATTERN.findall(text, start, end)
    if len(first) == 4:
        iso_date = _create_date(first, int(second), int(third), today)
        return DateMention(start, end, iso_date, iso_date)
    separator = match[1] or b" "
    if separator == b"." and len(third) == 2 and len(first) + len(second) < 4:
        return DateMention(start, end, None, None)  # "2.6.18" is a version or a section
    day_first = _create_date(third, int(second), int(first), today)
    month_first = _create_date(third, int(first), int(second), today)
    return DateMention(start, end, day_first, month_first, separator)


def _parse_named_date(
    text: bytes, year_match: re.Match[bytes], month_numbers: Mapping[bytes, int], today: date
) -> DateMention | None:
    year_start, end = year_match.span()
    reversed_prefix = text[max(0, year_start - _LOOK_BEHIND_CHARACTERS) : year_start][::-1]
    for pattern, month_group, day_group in ((_DAY_MONTH_PATTERN, 1, 2), (_MONTH_DAY_PATTERN, 2, 1)):
        match = pattern.match(reversed_prefix)
        if match and (month := month_numbers.get(match[month_group][::-1])):
            parsed_date = _create_date(text[year_start:end], month, int(match[day_group][::-1]), today)
            return DateMention(year_start - match.end(), end, parsed_date, parsed_date)
    return None


def _create_date(year_digits: bytes, month: int, day: int, today: date) -> date | None:
    year = int(year_digits)
    if len(year_digits) == 2:
        year += 2000 if 2000 + year <= today.year + _MAX_YEARS_AHEAD else 1900
    if not _MIN_YEAR <= year <= today.year + 100:
        return None
    try:
        return date(year, month, day)
    except ValueError:
        return None
