"""Turns the cues that occur in an excerpt into a score for each type."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ebbtide.adapters.content.classification.cue_weights import (
    NON_RECORD_TITLE_AREA_CHARACTERS,
    weigh_field,
    weigh_title,
)
from ebbtide.adapters.content.classification.excerpt import Excerpt
from ebbtide.adapters.content.classification.phrase_index import CueMatch, Role
from ebbtide.adapters.content.classification.structure import Feature
from ebbtide.adapters.content.classification.table import ANY_RECORD_GROUP, ContentTable

MIN_TEXT_POINTS = 3.0  # from a type's own phrases, so that structure alone decides nothing
CONCLUSIVE_FEATURES = frozenset({Feature.MACHINE_READABLE_ZONE, Feature.PRIVATE_KEY})

_POINTS = {Role.TITLE: 4.0, Role.PHRASE: 2.0, Role.KEY_FIELD: 2.0, Role.FIELD: 1.0, Role.TERM: 0.5}
_MAX_POINTS = {Role.PHRASE: 8.0, Role.KEY_FIELD: 8.0, Role.FIELD: 6.0, Role.TERM: 2.5}
_EXCESS_WEIGHT = 0.2  # of the points beyond the maximum, which still decide between two types
_FEATURE_POINTS = 0.75
_MAX_FEATURE_POINTS = 2.5
_CONTRARY_FEATURE_POINTS = 1.5
_CONCLUSIVE_FEATURE_POINTS = 8.0
_FIRST_PAGE_CHARACTERS = 3000
_MAX_QUOTED_PHRASES = 5
_ROLE_NOUNS = {
    Role.TITLE: "title",
    Role.PHRASE: "wording",
    Role.KEY_FIELD: "key fields",
    Role.FIELD: "fields",
    Role.TERM: "terms",
}


class Score(NamedTuple):
    """The cues of one group that a text contains.

    Attributes:
        points: The total, including that of the features.
        role_points: The points of the phrases in each role.
        phrase_points: For each role, the points of each phrase.
    """

    points: float
    role_points: Mapping[Role, float]
    phrase_points: Mapping[Role, Mapping[str, float]]
    features: list[Feature]
    has_contrary_features: bool

    @property
    def text_points(self) -> float:
        return sum(self.role_points.values())

    def format_phrases(self) -> list[str]:
        """Describe the phrases by role. They are quoted from the table, so the result discloses no other content."""
        lines = []
        for role, noun in _ROLE_NOUNS.items():
            if points := self.phrase_points.get(role):
                phrases = sorted(points, key=points.__getitem__, reverse=True)
                quoted_phrases = phrases[: 1 if role is Role.TITLE else _MAX_QUOTED_PHRASES]
                lines.append(f"{noun} " + ", ".join(f'"{phrase}"' for phrase in quoted_phrases))
        return lines

    def format_evidence(self) -> list[str]:
        return self.format_phrases() + (["structure: " + ", ".join(self.features)] if self.features else [])


class Scorer:
    """Scores the groups of a table for one excerpt."""

    def __init__(
        self, excerpt: Excerpt, matches: list[CueMatch], features: frozenset[Feature], table: ContentTable
    ) -> None:
        self._excerpt = excerpt
        self._features = features
        self._table = table
        self._matches_by_group: dict[str, list[CueMatch]] = defaultdict(list)
        self._partial_titles = set()  # such as "certificate" within "certificate of insurance"
        self._main_title: CueMatch | None = None
        title_span = (0, 0)
        for match in matches:
            if match.cue.role is not Role.DATE_LABEL:
                self._matches_by_group[match.cue.group].append(match)
            if match.cue.role is not Role.TITLE:
                continue
            if match.end <= title_span[1] and match[:2] != title_span:
                self._partial_titles.add(match)
                continue
            title_span = match[:2]
            if self._is_main_title(match):
                self._main_title = match

    @property
    def main_title_group(self) -> str | None:
        """The type that the first clear heading names."""
        return self._main_title.cue.group if self._main_title else None

    def has_matches(self, group: str) -> bool:
        return group in self._matches_by_group

    def can_reach_minimum(self, group: str, min_text_points: float) -> bool:
        """Return whether `group` could score `min_text_points`. This is much quicker than `score_group`."""
        cues = {match.cue for match in self._matches_by_group.get(group, ())}
        if sum(_POINTS[cue.role] for cue in cues) >= min_text_points:
            return True
        return not self._features.isdisjoint(CONCLUSIVE_FEATURES.intersection(self._table.cue_lists[group].structure))

    def score_group(self, group: str, *, is_impersonal: bool = False) -> Score:
        """Score `group`. If `is_impersonal`, labels without values count half if it has `requires_if_impersonal`."""
        lists = self._table.cue_lists[group]
        features = [feature for feature in lists.structure if feature in self._features]
        contrary_feature_count = len(self._features.intersection(lists.against))
        # A field without a value is a column header in a record, but also an entry in a manual's list of fields.
        lacks_particulars = is_impersonal and bool(self._table.spec.records[group].requires_if_impersonal)
        label_weight = 0.5 if contrary_feature_count or lacks_particulars else 1.0
        phrase_points = self._score_phrases(group, label_weight)
        role_points = {role: _combine_points(role, points) for role, points in phrase_points.items()}
        points = sum(role_points.values()) + min(len(features) * _FEATURE_POINTS, _MAX_FEATURE_POINTS)
        points -= contrary_feature_count * _CONTRARY_FEATURE_POINTS
        if not CONCLUSIVE_FEATURES.isdisjoint(features):
            points += _CONCLUSIVE_FEATURE_POINTS
        return Score(points, role_points, phrase_points, features, contrary_feature_count > 0)

    def _score_phrases(self, group: str, label_weight: float) -> dict[Role, dict[str, float]]:
        is_record_group = group in self._table.spec.records or group == ANY_RECORD_GROUP
        phrase_points: dict[Role, dict[str, float]] = {}
        covered_ends: dict[Role, int] = {}
        complete_cues = set()
        for match in self._matches_by_group.get(group, ()):
            _, role, phrase = match.cue
            if match.end <= covered_ends.get(role, 0):
                continue  # "total" within "total amount" is not a second cue
            covered_ends[role] = match.end
            if match.cue in complete_cues:
                continue
            weight = self._weigh_match(match, is_record_group, label_weight)
            if weight == 1:
                complete_cues.add(match.cue)
            elif weight == 0:
                role = Role.TERM
                weight = 0.5
            points = phrase_points.setdefault(role, {})
            points[phrase] = max(points.get(phrase, 0.0), weight * _POINTS[role])
        return phrase_points

    def _weigh_match(self, match: CueMatch, is_record_group: bool, label_weight: float) -> float:
        role = match.cue.role
        if role is Role.TITLE:
            weight = weigh_title(self._excerpt, match, self._table.structure_detector, is_record_title=is_record_group)
            is_outranked = self._main_title is not None and self._is_record_title(self._main_title) != is_record_group
            return weight / 2 if is_outranked or match in self._partial_titles else weight
        if role is Role.FIELD or role is Role.KEY_FIELD:
            return weigh_field(self._excerpt, match, self._table.structure_detector, label_weight)
        is_closing_note = not is_record_group and match.start > _FIRST_PAGE_CHARACTERS  # a record often ends with some
        return 0.5 if is_closing_note else 1.0

    def _is_main_title(self, match: CueMatch) -> bool:
        """Return whether `match` is the first clear heading, which outranks those of the other section of the table.

        On one line, as in "Invoice template", the non-record wins. A type that does not override a name is ignored,
        because the header of an invoice cites quotations and delivery notes.
        """
        is_record_title = self._is_record_title(match)
        if match.start >= NON_RECORD_TITLE_AREA_CHARACTERS:
            return False
        if not is_record_title and not self._table.spec.non_records[match.cue.group].overrides_name:
            return False
        if self._main_title and (is_record_title or b"\n" in self._excerpt.text[self._main_title.end : match.start]):
            return False
        return weigh_title(self._excerpt, match, self._table.structure_detector, is_record_title=is_record_title) == 1

    def _is_record_title(self, match: CueMatch) -> bool:
        return match.cue.group not in self._table.spec.non_records


def _combine_points(role: Role, phrase_points: Mapping[str, float]) -> float:
    if role is Role.TITLE:
        return max(phrase_points.values())
    total = sum(phrase_points.values())
    return total - max(total - _MAX_POINTS[role], 0) * (1 - _EXCESS_WEIGHT)
