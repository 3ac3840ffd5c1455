"""Aggregates evidence into six dimensions, and the dimensions into the preservation value.

Scores are summed as log-odds. Therefore a dimension without evidence has no effect, a document without any evidence
has the value 0.5, and additional positive evidence never decreases a value. The result depends neither on unrelated
documents nor on the time of day.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Literal, cast

import numpy as np
from pydantic import Field, NonNegativeFloat

from ebbtide.engine.preservation.evidence import Evidence, FieldValueScores, ValueSource
from ebbtide.engine.space.columns import FloatColumn, Mask, compute_sigmoid, convert_mask_to_rows
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import DOCUMENT_KINDS, VALUE_DIMENSIONS
from ebbtide.engine.yaml_file import YamlModel

Dimension = Literal["investment", "gravity", "social_graph", "popularity", "coverage", "quality"]
DocumentKind = Literal["file", "image", "email", "page", "post"]
ValueSourceLoader = Callable[[str], ValueSource]

# Scores are clipped to this range, so that their log-odds are finite.
_MIN_SCORE = 0.001
_MAX_SCORE = 0.999


class DimensionWeighting(YamlModel):
    """The names of the value sources to use, and the weight of each dimension (1 by default)."""

    sources: list[str] = ["traces"]
    weights: dict[Dimension, NonNegativeFloat] = {}


class PreservationConfig(YamlModel):
    """The `preservation` section of a scenario.

    Attributes:
        default: The sources and weights for documents of any kind.
        kinds: Overrides of `default` for individual document kinds.
        worth: The score of each role and of each tag.
    """

    default: DimensionWeighting = Field(default_factory=DimensionWeighting)
    kinds: dict[DocumentKind, DimensionWeighting] = {}
    worth: dict[Literal["role", "tags"], dict[str, Annotated[float, Field(gt=0, lt=1)]]] = {}

    def collect_evidence(
        self, facts: Facts, value_scores: FieldValueScores, load_source: ValueSourceLoader
    ) -> Iterator[Evidence]:
        """Yield the evidence of each value source, restricted to the document kinds that use that source.

        Rows with a NaN score are dropped. `load_source` returns the value source with a given name.
        """
        for source_name, kinds in self._group_kinds_by_source().items():
            uses_source = facts.get_text_column("kind").isin(*kinds)
            value_source = load_source(source_name)
            for evidence in value_source(facts, value_scores):
                selector = convert_mask_to_rows(uses_source.take(evidence.rows) & ~np.isnan(evidence.scores))
                yield Evidence(
                    dimension=evidence.dimension,
                    name=evidence.name,
                    rows=evidence.rows[selector],
                    scores=evidence.scores[selector],
                    describe=evidence.describe,
                )

    def aggregate_evidence(self, facts: Facts, all_evidence: Iterator[Evidence]) -> dict[str, FloatColumn]:
        """Return a score column for each dimension and for "preservation_value".

        A dimension is NaN for a thing without evidence, and the preservation value is NaN for a thing that is not a
        document. An imported value of a dimension replaces the evidence.
        """
        log_odds = {dimension: np.zeros(facts.row_count) for dimension in VALUE_DIMENSIONS}
        has_value = {dimension: np.zeros(facts.row_count, bool) for dimension in VALUE_DIMENSIONS}
        for evidence in all_evidence:
            np.add.at(log_odds[evidence.dimension], evidence.rows, _convert_to_log_odds(evidence.scores))
            has_value[evidence.dimension][evidence.rows] = True

        total_log_odds = np.zeros(facts.row_count)
        for dimension in VALUE_DIMENSIONS:
            if dimension in facts.space.fields:
                imported_scores = facts.get_numeric_column(dimension)
                imported_rows = np.flatnonzero(~np.isnan(imported_scores))
                log_odds[dimension][imported_rows] = _convert_to_log_odds(imported_scores[imported_rows])
                has_value[dimension][imported_rows] = True
            get_weight_for_kind = partial(self._get_weight, cast("Dimension", dimension))
            weights = facts.get_text_column("kind").map_to_array(get_weight_for_kind, dtype=float)
            total_log_odds += weights * log_odds[dimension]

        scores = {
            dimension: _convert_to_scores(log_odds[dimension], has_value[dimension]) for dimension in VALUE_DIMENSIONS
        }
        scores["preservation_value"] = _convert_to_scores(total_log_odds, facts.document_mask)
        return scores

    def _group_kinds_by_source(self) -> dict[str, list[str]]:
        """Return the document kinds that use each value source, in the order in which the sources first appear."""
        kinds_by_source: dict[str, list[str]] = {}
        for kind in DOCUMENT_KINDS:
            weighting = self.kinds.get(kind, self.default)  # type: ignore[call-overload]
            for source_name in weighting.sources:
                kinds_by_source.setdefault(source_name, []).append(kind)
        return kinds_by_source

    def _get_weight(self, dimension: Dimension, kind: DocumentKind) -> float:
        default_weight = self.default.weights.get(dimension, 1.0)
        if kind not in self.kinds:
            return default_weight
        return self.kinds[kind].weights.get(dimension, default_weight)


def _convert_to_log_odds(scores: FloatColumn) -> FloatColumn:
    clipped_scores = np.clip(scores, _MIN_SCORE, _MAX_SCORE)
    return np.log(clipped_scores / (1 - clipped_scores))


def _convert_to_scores(log_odds: FloatColumn, has_value: Mask) -> FloatColumn:
    """Return the sigmoid of `log_odds` where `has_value` is set, and NaN elsewhere."""
    scores = np.full(len(has_value), np.nan)
    rows = convert_mask_to_rows(has_value)
    scores[rows] = compute_sigmoid(log_odds[rows])
    return scores
