"""Chooses, among the dates in an excerpt, the one on which the document was issued or signed.

Retention runs from that date, so every doubt is resolved towards the later date, or towards none.
"""

import re
from collections import defaultdict
from datetime import date, timedelta
from enum import IntEnum

from ebbtide.adapters.content.classification.date_parsing import DateMention
from ebbtide.adapters.content.classification.excerpt import Excerpt
from ebbtide.adapters.content.classification.phrase_index import CueMatch, Role

_MAX_LABEL_DISTANCE = 30
_MAX_CITATION_DISTANCE = 60
_MIN_CITATION_AGE = timedelta(days=365)
_MAX_HEADER_LINE_CHARACTERS = 160
_LETTERHEAD_CHARACTERS = 1200
_MAX_COMPETING_DATES = 3  # more dates of one rank are the rows of a table
_MONTH_FIRST_LANGUAGES = ("en", None)
_LABEL_GAP_PATTERN = re.compile(rb"[\W_]*(?:(?:[a-z]{1,3}|this|[a-z]{3,6}day|[a-z]{3,7}tag)\b[\W_]*){0,2}")
_RANGE_GAP_PATTERN = re.compile(rb"\s*(?:-|to|through|bis(?: zum)?|au|al?|t/m|tot)\s*")
# What precedes the date in "Berlin, den 3. Mai 2020" and in "Fait a Paris, le 3 mai 2020".
_PLACE_PATTERN = re.compile(
    rb"(?:^|\t)[ *]*(?:[A-Z][A-Za-z.'/()-]{1,25} ?(?:[a-z]{1,3} ){0,2}){1,4}(?:, ?(?:den|le|am|il|li|a)?| le| den) ?$"
)
# A dateline can share its line with a signature or its caption, as in "Berlin, 20.09.2022  Unterschrift".
_TOWN_PATTERN = re.compile(rb"[A-Z][a-z-]{2,25}, ")
_CAPTION_PATTERN = re.compile(rb" {1,2}[A-Z_]")
_LINE_END_PATTERN = re.compile(rb"\.?\n|, a [A-Z]")  # after "Le 3 mai 2020"
_NUMBERED_DOCUMENT_PATTERN = re.compile(rb"[^\n]{0,40} (?:vom|du|of|dated|del|van) ?")


class DateRank(IntEnum):
    """How clearly its context marks a date as the document's own."""

    UNRELATED = 0
    UNLABELLED = 1
    PERIOD = 2
    DATELINE = 3
    GENERIC = 4
    ISSUE = 5


_RANKS_BY_LABEL_KIND = {
    "issue": DateRank.ISSUE,
    "issue_suffix": DateRank.UNLABELLED,  # it ranks the date before it, not the one after it
    "generic": DateRank.GENERIC,
    "period": DateRank.PERIOD,
    "unrelated": DateRank.UNRELATED,
    "citation": DateRank.UNRELATED,
}


def select_document_date(
    excerpt: Excerpt,
    mentions: list[DateMention],
    matches: list[CueMatch],
    language: str | None,
    min_rank: DateRank,
    today: date,
) -> date | None:
    """Return the document's own date. It is None if no date has `min_rank`, or if several contradict each other."""
    # The postcode "YO24 3AB" does not end with the label "ab".
    labels = [label for label in _select_longest_labels(matches) if not _follows_digit(excerpt, label)]
    if not mentions or (min_rank is DateRank.ISSUE and all(label.cue.group != "issue" for label in labels)):
        return None
    titles = [match for match in matches if match.cue.role is Role.TITLE]
    mentions_by_rank = defaultdict(list)
    for mention, rank in zip(mentions, _rank_mentions(excerpt, mentions, labels, titles), strict=True):
        mentions_by_rank[rank].append(mention)
    best_rank = max(mentions_by_rank)
    if best_rank < min_rank:
        return None
    candidates = mentions_by_rank[best_rank]
    if best_rank is DateRank.GENERIC:
        candidates += mentions_by_rank[DateRank.DATELINE]
    dates = [_resolve_order(mention, mentions, language, today) for mention in sorted(candidates, key=_get_start)]
    latest_date = max(dates)
    if best_rank is DateRank.ISSUE:
        # A much later date of its own shows that the document cites the issue of another, as an amendment does.
        own_mentions = mentions_by_rank[DateRank.GENERIC] + mentions_by_rank[DateRank.DATELINE]
        own_dates = [_resolve_order(mention, mentions, language, today) for mention in own_mentions]
        later_dates = [own_date for own_date in own_dates if latest_date + _MIN_CITATION_AGE < own_date <= today]
        latest_date = max(later_dates, default=latest_date)
    if best_rank is DateRank.UNLABELLED:
        is_certain = len(set(dates)) == 1
    else:
        # A statement has its date at the top, and then the earlier dates of its transactions.
        is_certain = best_rank is DateRank.ISSUE or len(set(dates)) <= _MAX_COMPETING_DATES or dates[0] == latest_date
    return latest_date if is_certain and latest_date <= today else None


def _follows_digit(excerpt: Excerpt, label: CueMatch) -> bool:
    return excerpt.text[label.start - 1 : label.start].isdigit() and excerpt.text[label.start : label.end].isupper()


def _get_start(mention: DateMention) -> int:
    return mention.start


def _select_longest_labels(matches: list[CueMatch]) -> list[CueMatch]:
    """Return the date labels that do not overlap an earlier or longer one, as "date" does in "due date"."""
    labels: list[CueMatch] = []
    for match in matches:
        if match.cue.role is Role.DATE_LABEL and (not labels or match.start >= labels[-1].end):
            labels.append(match)
    return labels


def _rank_mentions(
    excerpt: Excerpt, mentions: list[DateMention], labels: list[CueMatch], titles: list[CueMatch]
) -> list[DateRank]:
    ranks = _rank_by_column_headers(excerpt, mentions, labels)
    suffix_starts = {label.start for label in labels if label.cue.group == "issue_suffix"}
    for index, mention in enumerate(mentions):
        previous_end = mentions[index - 1].end if index else 0
        if index and _RANGE_GAP_PATTERN.fullmatch(excerpt.lower_text, previous_end, mention.start):
            ranks[index] = DateRank.UNRELATED if ranks[index - 1] is DateRank.UNRELATED else DateRank.PERIOD
            ranks[index - 1] = DateRank.UNRELATED
        elif mention.end + 1 in suffix_starts:
            ranks[index] = DateRank.GENERIC
        elif index not in ranks:
            earliest_end = max(previous_end, mention.start - _MAX_CITATION_DISTANCE)
            nearby_labels = [label for label in labels if earliest_end < label.end <= mention.start]
            ranks[index] = _rank_by_context(excerpt, mention, nearby_labels, titles)
    return [ranks[index] for index in range(len(mentions))]


def _rank_by_column_headers(
    excerpt: Excerpt, mentions: list[DateMention], labels: list[CueMatch]
) -> dict[int, DateRank]:
    """Rank the dates of each line that has as many dates as the line above has labels. The keys index `mentions`."""
    indices_by_line = defaultdict(list)
    for index, mention in enumerate(mentions):
        indices_by_line[excerpt.text.rfind(b"\n", 0, mention.start)].append(index)
    labels_by_line_end = defaultdict(list)
    for label in labels:
        labels_by_line_end[excerpt.text.find(b"\n", label.end)].append(label)
    ranks = {}
    for line_break, indices in indices_by_line.items():
        header_start = excerpt.text.rfind(b"\n", 0, line_break)
        is_header = header_start not in indices_by_line and line_break - header_start <= _MAX_HEADER_LINE_CHARACTERS
        headers = labels_by_line_end.get(line_break, [])
        has_own_labels = excerpt.text.find(b"\n", line_break + 1) in labels_by_line_end
        if is_header and len(headers) == len(indices) and not has_own_labels:
            next_index = indices[-1] + 1
            has_more_rows = next_index < len(mentions) and (
                excerpt.text.count(b"\n", mentions[indices[-1]].end, mentions[next_index].start) <= 3
            )
            for index, header in zip(indices, headers, strict=True):
                rank = _RANKS_BY_LABEL_KIND[header.cue.group]
                ranks[index] = DateRank.UNLABELLED if rank is DateRank.GENERIC and has_more_rows else rank
    return ranks


def _rank_by_context(
    excerpt: Excerpt, mention: DateMention, labels: list[CueMatch], titles: list[CueMatch]
) -> DateRank:
    """Rank `mention` by the `labels` that shortly precede it, or else by its position."""
    text = excerpt.lower_text
    line_start, line_end = excerpt.get_line_bounds(mention.start, mention.end)
    if labels:
        label = labels[-1]
        rank = _RANKS_BY_LABEL_KIND[label.cue.group]
        is_near = mention.start - label.end <= _MAX_LABEL_DISTANCE
        is_adjacent = is_near and _LABEL_GAP_PATTERN.fullmatch(text, label.end, mention.start)
        is_cited = any(peer.cue.group == "citation" and peer.end >= line_start for peer in labels)
        if is_cited and not (is_adjacent and rank is DateRank.ISSUE):
            return DateRank.UNRELATED
        if is_adjacent or (is_near and rank is DateRank.UNRELATED and label.end >= line_start):
            return rank
    prefix = excerpt.text[max(line_start, mention.start - _MAX_CITATION_DISTANCE) : mention.start]
    for title in titles:
        is_heading = line_start <= title.start <= line_start + _MAX_LABEL_DISTANCE // 2 and title.end <= mention.start
        if is_heading and _NUMBERED_DOCUMENT_PATTERN.fullmatch(text, title.end, mention.start):
            return DateRank.GENERIC  # "Rechnung Nr. 12 vom 3.5.2020"
    ends_line = not text[mention.end : line_end].partition(b"\t")[0].strip(b" .")
    if _PLACE_PATTERN.search(prefix) and (ends_line or prefix.rstrip().endswith((b" den", b" le"))):
        return DateRank.DATELINE
    if _TOWN_PATTERN.fullmatch(prefix) and _CAPTION_PATTERN.match(excerpt.text, mention.end):
        return DateRank.DATELINE
    if prefix in (b"Le ", b"Den ") and _LINE_END_PATTERN.match(excerpt.text, mention.end):
        return DateRank.DATELINE
    is_alone = ends_line and not prefix.rpartition(b"\t")[2].strip()
    return DateRank.DATELINE if is_alone and mention.start < _LETTERHEAD_CHARACTERS else DateRank.UNLABELLED


def _resolve_order(mention: DateMention, mentions: list[DateMention], language: str | None, today: date) -> date:
    """Return the variant of `mention` that the other dates or the language imply, or else the later one."""
    variants = [variant for variant in (mention.day_first, mention.month_first) if variant]
    if len(set(variants)) == 1:
        return variants[0]
    day_first, month_first = variants
    similar_mentions = [peer for peer in mentions if peer.separator == mention.separator]
    has_day_first = any(not peer.month_first for peer in similar_mentions)
    has_month_first = any(not peer.day_first for peer in similar_mentions)
    if has_day_first != has_month_first:
        return day_first if has_day_first else month_first
    if language not in _MONTH_FIRST_LANGUAGES or (language is None and mention.separator == b"."):
        return day_first
    spelled_variants = {peer.day_first for peer in mentions if not peer.separator}.intersection(variants)
    candidates = [variant for variant in variants if variant in spelled_variants] or variants
    return max([variant for variant in candidates if variant <= today] or candidates)
