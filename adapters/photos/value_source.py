"""Converts the importance and the pick flag of each photo into evidence of preservation value."""

from collections.abc import Iterator

import numpy as np

from ebbtide.engine.preservation.evidence import Evidence, FieldValueScores
from ebbtide.engine.space.facts import Facts

# A photo that nobody would pick is still the only record of its moment, so low importance lowers its score only
# slightly. Scores are interpolated linearly between these points.
_IMPORTANCE_POINTS = (0, 0.2, 1)
_SCORE_POINTS = (0.44, 0.5, 0.62)

_NEUTRAL_SCORE = 0.5  # the lowest importance score of a pick
_PICK_SCORE = 0.8


def evidence(facts: Facts, worth: FieldValueScores) -> Iterator[Evidence]:
    """Yield the evidence for analysed photos. `worth` is part of the value source interface, and is not used."""
    if "photo_importance" not in facts.space.fields:
        return
    importance = facts.get_numeric_column("photo_importance")
    picked_mask = facts.get_numeric_column("photo_pick") == 1

    analysed_rows = np.flatnonzero(~np.isnan(importance))
    interpolated_scores = np.interp(importance[analysed_rows], _IMPORTANCE_POINTS, _SCORE_POINTS)
    min_scores = np.where(picked_mask[analysed_rows], _NEUTRAL_SCORE, 0)
    yield Evidence(
        dimension="quality",
        name="importance",
        rows=analysed_rows,
        scores=np.maximum(interpolated_scores, min_scores),
        describe=lambda row: f"{importance[row]:.0%} likely to be picked",
    )

    picked_rows = np.flatnonzero(picked_mask)
    yield Evidence(
        dimension="coverage",
        name="pick",
        rows=picked_rows,
        scores=np.full(len(picked_rows), _PICK_SCORE),
        describe=lambda _: "among the best of its album",
    )
