"""Defines the plug-in interface of value sources."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from ebbtide.engine.space.columns import FloatColumn, RowIndices
from ebbtide.engine.space.facts import Facts

NEUTRAL_SCORE = 0.5


@dataclass(frozen=True)
class Evidence:
    """One named indicator of preservation value, for the things to which it applies.

    Attributes:
        dimension: The value dimension to which the scores contribute, such as "investment".
        name: The name of the indicator, such as "edits".
        rows: The things to which the indicator applies, each at most once. A thing about which the source has no
            information is omitted.
        scores: A score in [0, 1] for each entry of `rows`. A score above 0.5 increases the preservation value, and
            a score below 0.5 decreases it.
        describe: Maps the row of a thing to a phrase for explanations, such as "edited on 9 days".
    """

    dimension: str
    name: str
    rows: RowIndices
    scores: FloatColumn
    describe: Callable[[int], str]


# Maps a field name to the score of each of its values: {"type": {"contract": 0.9}, "role": {"boss": 0.8}}.
FieldValueScores = Mapping[str, Mapping[str, float]]
ValueSource = Callable[[Facts, FieldValueScores], Iterable[Evidence]]
