"""Formats the comparison of buoyancy models as text, JSON records and a chart."""

from collections.abc import Iterator, Sequence
from typing import Any

from ebbtide.adapters import charts
from ebbtide.adapters.cli.output.dates import format_date
from ebbtide.adapters.cli.output.tables import format_table
from ebbtide.engine.formatting import format_count, format_duration
from ebbtide.engine.replay.baselines import BASELINE_SCORERS
from ebbtide.engine.replay.model_evaluation import RANKING_METRICS, MetricEstimate, ModelEvaluation, RankingMethod

_TITLE_BY_METRIC = dict(zip(RANKING_METRICS, ("MAP", "P@10", "NDCG@10", "regret"), strict=True))


def rank_methods(evaluation: ModelEvaluation) -> list[RankingMethod]:
    """Return the methods by descending mean average precision."""
    estimates_by_method = evaluation.estimates_by_method
    return sorted(estimates_by_method, key=lambda method: -estimates_by_method[method]["map"].mean)


def render_chart_svg(evaluation: ModelEvaluation, methods: list[RankingMethod]) -> str:
    bars_by_title = {title: _build_bars(evaluation, methods, metric) for metric, title in _TITLE_BY_METRIC.items()}
    return charts.render_bar_chart_svg(bars_by_title)


def serialize_method(evaluation: ModelEvaluation, method: RankingMethod) -> dict[str, Any]:
    estimate_by_metric = evaluation.estimates_by_method[method]
    return {
        **method._asdict(),
        "baseline": method.model in BASELINE_SCORERS,
        "dates": len(evaluation.split_times),
        **{metric: estimate.mean for metric, estimate in estimate_by_metric.items()},
        "intervals": {metric: (estimate.low, estimate.high) for metric, estimate in estimate_by_metric.items()},
    }


def _build_bars(evaluation: ModelEvaluation, methods: list[RankingMethod], metric: str) -> Sequence[charts.ChartBar]:
    bars = []
    for method in methods:
        estimate = evaluation.estimates_by_method[method][metric]
        is_model = method.model not in BASELINE_SCORERS
        bars.append(charts.ChartBar(str(method), estimate.mean, estimate.low, estimate.high, is_model))
    return bars


def format_comparison(
    evaluation: ModelEvaluation, methods: list[RankingMethod], window_seconds: float
) -> Iterator[str]:
    split_times = evaluation.split_times
    yield (
        f"At {format_count(len(split_times), 'date')} from {format_date(split_times[0])} "
        f"to {format_date(split_times[-1])}, about {format_count(evaluation.mean_document_count, 'document')} "
        f"were ranked for the next {format_duration(window_seconds)}."
    )
    bars = _build_bars(evaluation, methods, "map")
    axis_maximum = max(bar.upper_bound for bar in bars)
    table = [("", *_TITLE_BY_METRIC.values(), "")]
    for method, bar in zip(methods, bars, strict=True):
        cells = map(_format_estimate, evaluation.estimates_by_method[method].values())
        table.append((str(method), *cells, charts.render_bar_text(bar, axis_maximum)))
    yield ""
    yield from format_table(table, "<<<<<<", indent="", has_header=True)
    yield ""
    yield "Regret is the share of the used documents that ranked in the lower half. Intervals are at 95% confidence."


def _format_estimate(estimate: MetricEstimate) -> str:
    margin = max(estimate.high - estimate.mean, estimate.mean - estimate.low)
    return f"{estimate.mean:.3f} ±{margin:.2f}"
