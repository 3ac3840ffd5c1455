"""The values that the steps of a classification share."""

from typing import NamedTuple

from ebbtide.adapters.content.classification.particulars import Particulars
from ebbtide.adapters.content.classification.scoring import MIN_TEXT_POINTS, Score
from ebbtide.adapters.content.classification.structure import Feature

_MIN_TEXT_POINTS_BY_PARTICULARS = (MIN_TEXT_POINTS, 2.0, 1.25, 0.75)  # indexed by the number of particulars


class Candidate(NamedTuple):
    document_type: str
    score: Score


class Context(NamedTuple):
    """What is known of a text, whatever its type. `formality` and `exposition` are the table's shared scores."""

    features: frozenset[Feature]
    formality: Score
    exposition: Score
    particulars: Particulars
    is_short: bool

    @property
    def is_personal(self) -> bool:
        """Whether it has more particulars than a publication, which can have a date."""
        return self.particulars.strong_count > 1

    @property
    def min_text_points(self) -> float:
        """The points that a record needs from its own words. In a short text, particulars make up for some."""
        index = min(self.particulars.total_count, len(_MIN_TEXT_POINTS_BY_PARTICULARS) - 1)
        return _MIN_TEXT_POINTS_BY_PARTICULARS[index] if self.is_short else MIN_TEXT_POINTS
