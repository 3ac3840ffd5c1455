"""Evaluates the buoyancy models: ranks the documents at past dates, and compares with the usage that followed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbtide.engine.buoyancy.models import BUOYANCY_MODEL_NAMES, BuoyancyConfig
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_duration
from ebbtide.engine.progress import Progress, ProgressCallback
from ebbtide.engine.replay.baselines import BASELINE_SCORERS
from ebbtide.engine.replay.ranking_metrics import compute_ndcg
from ebbtide.engine.replay.splits import iter_history_splits, select_split_times
from ebbtide.engine.space.columns import FloatColumn, Mask
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.ranking import compute_average_precision
from ebbtide.engine.space.schema import SECONDS_PER_DAY
from ebbtide.engine.space.space import Space

# The JSON keys of the fields of `RankingMetrics`, in the same order.
RANKING_METRICS = ("map", "p_at_10", "ndcg_at_10", "regret")

_RANK_CUTOFF = 10
_EVALUATED_HISTORY_FRACTION = 0.4
_MIN_DEGREES_OF_FREEDOM = 1e-3  # Prevents a division by zero.


class RankingMetrics(NamedTuple):
    """The quality of one ranking."""

    average_precision: float
    precision_at_10: float
    ndcg_at_10: float
    regret: float  # the fraction of the relevant documents that are in the lower half of the ranking


class RankingMethod(NamedTuple):
    """A buoyancy model with or without propagation, or a baseline. The field names are JSON keys."""

    model: str
    propagation: bool = False

    def __str__(self) -> str:
        return f"{self.model} + propagation" if self.propagation else self.model


RANKING_METHODS = [RankingMethod(model, propagation) for model in BUOYANCY_MODEL_NAMES for propagation in (False, True)]


class MetricEstimate(NamedTuple):
    """The mean of a metric over the split times, and the bounds of its 95% confidence interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class ModelEvaluation:
    """The result of `evaluate_buoyancy_models`."""

    split_times: list[float]  # only the times after which a document was used within the window
    mean_document_count: float
    estimates_by_method: dict[RankingMethod, dict[str, MetricEstimate]]  # The inner keys are RANKING_METRICS.


def iter_method_scores(facts: Facts, buoyancy_config: BuoyancyConfig) -> Iterator[tuple[RankingMethod, FloatColumn]]:
    """Yield each of `RANKING_METHODS` and each baseline, with its score for every thing."""
    for model_name in BUOYANCY_MODEL_NAMES:
        model_config = buoyancy_config.model_copy(update={"model": model_name})
        base_buoyancy = model_config.compute_base_buoyancy(facts)
        yield RankingMethod(model_name), base_buoyancy
        propagate = model_config.create_propagator(facts)
        yield RankingMethod(model_name, propagation=True), propagate(base_buoyancy)

    usage_events = facts.usage_events
    elapsed_days = (facts.now - usage_events.time) / SECONDS_PER_DAY
    for baseline_name, score_baseline in BASELINE_SCORERS.items():
        yield RankingMethod(baseline_name), score_baseline(usage_events.thing, elapsed_days, facts.row_count)


def compute_ranking_metrics(scores: FloatColumn, is_relevant: Mask) -> RankingMetrics:
    """Evaluate the ranking by descending `scores`. At least one entry of `is_relevant` must be set.

    Ties are broken pseudo-randomly, because the order of rows would favour old documents.
    """
    document_count = len(scores)
    shuffled_indices = np.random.default_rng(document_count).permutation(document_count)
    order = shuffled_indices[np.argsort(-scores[shuffled_indices], kind="stable")]
    is_relevant_by_rank = is_relevant[order]

    # Irrelevant documents below the cutoff do not affect NDCG, and omitting them avoids sorting them again.
    ndcg_ranks = np.flatnonzero(is_relevant_by_rank | (np.arange(document_count) < _RANK_CUTOFF))
    ndcg_gains = is_relevant_by_rank[ndcg_ranks].astype(float)
    lower_half = is_relevant_by_rank[(document_count + 1) // 2 :]
    return RankingMetrics(
        average_precision=compute_average_precision(is_relevant_by_rank),
        precision_at_10=is_relevant_by_rank[:_RANK_CUTOFF].mean(),
        ndcg_at_10=compute_ndcg(ndcg_gains, scores=-ndcg_ranks.astype(float), cutoff=_RANK_CUTOFF),
        regret=lower_half.sum() / is_relevant_by_rank.sum(),
    )


def evaluate_buoyancy_models(
    space: Space,
    now: float,
    buoyancy_config: BuoyancyConfig,
    split_count: int,
    window_seconds: float,
    on_progress: ProgressCallback,
    scope_mask: Mask | bool = True,
) -> ModelEvaluation:
    """Evaluate every ranking method at `split_count` past times.

    The present documents in `scope_mask` are ranked. A document is relevant if it is used within `window_seconds`.

    Raises:
        OperationRejectedError: If the history is too short, or no document is relevant at any split time.
    """
    split_times = select_split_times(
        space, now, split_count, window_seconds, _EVALUATED_HISTORY_FRACTION, scope_mask=scope_mask
    )
    metrics_by_method: defaultdict[RankingMethod, list[RankingMetrics]] = defaultdict(list)
    evaluated_times = []
    document_counts = []
    for split_number, split in enumerate(iter_history_splits(space, now, split_times), start=1):
        on_progress(Progress("Replaying dates", split_number, split_count))
        rows = np.flatnonzero(split.facts.present_document_mask & scope_mask)
        is_relevant = split.seconds_to_next_use[rows] <= window_seconds
        if not is_relevant.any():
            continue
        evaluated_times.append(split.facts.now)
        document_counts.append(len(rows))
        for method, scores in iter_method_scores(split.facts, buoyancy_config):
            metrics_by_method[method].append(compute_ranking_metrics(scores[rows], is_relevant))
    if not evaluated_times:
        raise OperationRejectedError(
            f"cannot evaluate the models: no document was used within {format_duration(window_seconds)} "
            "after any of the replayed dates"
        )

    # Splits whose windows overlap are not independent.
    disjoint_window_count = 1 + (evaluated_times[-1] - evaluated_times[0]) / window_seconds
    effective_sample_size = min(len(evaluated_times), disjoint_window_count)
    return ModelEvaluation(
        split_times=evaluated_times,
        mean_document_count=float(np.mean(document_counts)),
        estimates_by_method={
            method: _estimate_metrics(metrics, effective_sample_size) for method, metrics in metrics_by_method.items()
        },
    )


def _estimate_metrics(
    metrics_by_split: list[RankingMetrics], effective_sample_size: float
) -> dict[str, MetricEstimate]:
    """Return the mean of each metric, with a confidence interval that is clipped to [0, 1]."""
    degrees_of_freedom = max(effective_sample_size - 1, _MIN_DEGREES_OF_FREEDOM)
    t_quantile = _approximate_t_quantile(degrees_of_freedom)
    estimates = {}
    for metric_name, values in zip(RANKING_METRICS, np.array(metrics_by_split).T, strict=True):
        mean = float(values.mean())
        # A single value gives no estimate of the variance, so its interval is the full range.
        margin = t_quantile * values.std() / np.sqrt(degrees_of_freedom) if len(values) > 1 else 1
        estimates[metric_name] = MetricEstimate(
            mean, low=float(max(mean - margin, 0)), high=float(min(mean + margin, 1))
        )
    return estimates


def _approximate_t_quantile(degrees_of_freedom: float) -> float:
    """Return the 97.5% quantile of Student's t-distribution, to within 3%."""
    return 1.96 + 2.4 / degrees_of_freedom + 3 / degrees_of_freedom**2 + 5.3 / degrees_of_freedom**4
