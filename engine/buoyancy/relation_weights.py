"""Fits the propagation weights of a relation by measuring how well its links predicted use in the past."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbtide.engine.buoyancy import history_sample
from ebbtide.engine.buoyancy.usage_statistics import UsageStatistics
from ebbtide.engine.space.columns import FloatColumn, IntColumn, Mask, RowIndices, sort_unique
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.ranking import compute_average_precision
from ebbtide.engine.space.relations import Relations
from ebbtide.engine.space.schema import SECONDS_PER_DAY

_CANDIDATE_WEIGHTS = (0.0, 0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
_TRAINING_MONTHS = 24
_MIN_TRAINING_MONTHS = 6
_MAX_SAMPLE_ROWS = 2000
_MAX_EXTRA_SOURCE_ROWS = 3000  # Limits the link sources that are replayed in addition to the sampled rows.
_PREDICTION_WINDOW_SECONDS = 30 * SECONDS_PER_DAY
_PENALTY_STANDARD_ERRORS = 1.5  # The margin by which a weight must outperform a lower one.

# Returns the base buoyancy of each thing in a sample. Fitted weights are cached under the function's name.
SampleScorer = Callable[[UsageStatistics], FloatColumn]


class RelationWeights(NamedTuple):
    """The propagation weights of a relation in both directions."""

    forward: float  # from source to target
    inverse: float  # from target to source


def fit_relation_weights(
    facts: Facts, relation: str, default_weights: RelationWeights, damping: float, score_sample: SampleScorer
) -> RelationWeights:
    """Fit the weights of `relation`, or return them from the space's cache.

    The training period ends relative to the last event and not to `facts.now`, so that the passage of time alone
    never increases a buoyancy. A direction with too little history keeps its value from `default_weights`.
    """
    space = facts.space
    cutoff_time = history_sample.get_training_cutoff(facts)
    relation_code = space.relation_names.get_or_create_code(relation)
    # The negated comparison includes links whose start time is NaN.
    is_training_link = (space.relations.relation == relation_code) & ~(space.relations.since > cutoff_time)

    def fit_both_directions() -> RelationWeights:
        links = space.relations if is_training_link.all() else space.relations.select_rows(is_training_link)
        reversed_links = links._replace(source=links.target, target=links.source)
        candidate_rows = np.flatnonzero(facts.document_mask & (facts.observation_start_times < cutoff_time))
        sampled_rows = history_sample.sample_rows(facts, candidate_rows, cutoff_time, _MAX_SAMPLE_ROWS)
        fitter = _WeightFitter(facts, sampled_rows, cutoff_time, damping, score_sample)
        return RelationWeights(
            forward=fitter.fit_weight(links, default_weights.forward),
            inverse=fitter.fit_weight(reversed_links, default_weights.inverse),
        )

    link_count = int(np.count_nonzero(is_training_link))
    event_count = history_sample.count_training_events(facts, cutoff_time)
    dependencies = (cutoff_time, default_weights, damping, link_count, event_count)
    return space.cache.get_by_equality(
        ("relation weights", relation, score_sample.__name__), dependencies, fit_both_directions
    )


@dataclass(frozen=True)
class _WeightFitter:
    """Replays the history of `sampled_rows` up to `cutoff_time` with each of the candidate weights."""

    facts: Facts
    sampled_rows: RowIndices
    cutoff_time: float
    damping: float
    score_sample: SampleScorer

    def fit_weight(self, links: Relations, default_weight: float) -> float:
        """Return the candidate weight that significantly improves the ranking of the targets of `links` most.

        Return `default_weight` if it is 0, or if there is too little history.
        """
        out_degrees = np.bincount(links.source, minlength=self.facts.row_count)
        ranked_rows = self.sampled_rows
        links = links.select_rows(np.flatnonzero(np.isin(links.target, ranked_rows, kind="table")))
        if not default_weight or not len(links.source):
            return default_weight

        extra_source_count = len(np.setdiff1d(links.source, ranked_rows))
        if extra_source_count > _MAX_EXTRA_SOURCE_ROWS:
            # Reduce the number of targets, so that each remaining target keeps all of its links.
            stride = extra_source_count // _MAX_EXTRA_SOURCE_ROWS + 1
            ranked_rows = ranked_rows[::stride]
            links = links.select_rows(np.isin(links.target, ranked_rows))

        quality_by_month = self._evaluate_candidates(links, ranked_rows, out_degrees)
        if len(quality_by_month) < _MIN_TRAINING_MONTHS:
            return default_weight
        return _select_best_weight(quality_by_month)

    def _evaluate_candidates(
        self, links: Relations, ranked_rows: RowIndices, out_degrees: IntColumn
    ) -> list[list[float]]:
        """Return the quality of the ranking of `ranked_rows` for each month and each candidate weight.

        Buoyancy is propagated for one step. A month without a valid link or without a following use is omitted.
        """
        rows = sort_unique(np.concatenate([ranked_rows, links.source]))
        source_indices = rows.searchsorted(links.source)
        target_indices = rows.searchsorted(links.target)
        is_ranked = np.isin(rows, ranked_rows)
        link_weights = np.nan_to_num(links.weight, nan=1)
        gains = self.damping * link_weights / link_weights.max(initial=1) / np.sqrt(out_degrees[links.source])

        quality_by_month = []
        for sample in history_sample.replay_history(self.facts, rows, self.cutoff_time, _TRAINING_MONTHS):
            ranked_mask = sample.observed_mask & is_ranked
            is_relevant = sample.seconds_to_next_use[ranked_mask] <= _PREDICTION_WINDOW_SECONDS
            # The negated comparisons treat NaN as an open end of the validity interval.
            is_valid_link = ~(links.since > sample.time) & ~(links.until <= sample.time)
            if not is_relevant.any() or not is_valid_link.any():
                continue

            base_buoyancy = self.score_sample(sample.statistics) * sample.observed_mask
            differences = base_buoyancy[source_indices] - base_buoyancy[target_indices]
            increase = np.zeros(len(rows))
            np.maximum.at(increase, target_indices, differences * gains * is_valid_link)
            qualities = [
                _compute_ranking_quality((base_buoyancy + weight * increase)[ranked_mask], is_relevant)
                for weight in _CANDIDATE_WEIGHTS
            ]
            quality_by_month.append(qualities)
        return quality_by_month


def _select_best_weight(quality_by_month: list[list[float]]) -> float:
    """Return the candidate weight whose improvement over weight 0 has the highest lower confidence bound."""
    qualities = np.array(quality_by_month)
    improvements = qualities - qualities[:, :1]
    penalties = _PENALTY_STANDARD_ERRORS * improvements.std(axis=0) / np.sqrt(len(improvements))
    lower_bounds = improvements.mean(axis=0) - penalties
    return _CANDIDATE_WEIGHTS[int(np.argmax(lower_bounds))]


def _compute_ranking_quality(scores: FloatColumn, is_relevant: Mask) -> float:
    """Return the average precision minus the mean relative rank of the relevant things.

    Average precision is sensitive to the top of the ranking. The mean rank is sensitive to the bottom, from which
    documents are archived.
    """
    is_relevant_by_rank = is_relevant[np.argsort(-scores)]
    mean_rank = float(np.flatnonzero(is_relevant_by_rank).mean())
    return compute_average_precision(is_relevant_by_rank) - mean_rank / len(is_relevant_by_rank)
