"""Evaluates buoyancy, `need` and the strategies on each usage log, with a prior that is fitted to the other logs."""

import argparse
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
from forecast_prior import NOW, UsageLog, add_directory_argument, fit_prior, load_logs

from ebbtide.engine.buoyancy.forecaster import get_forecaster
from ebbtide.engine.buoyancy.usage_statistics import UseKind
from ebbtide.engine.policy.recall_budget import get_recall_budget
from ebbtide.engine.replay.backtest import run_backtest
from ebbtide.engine.replay.baselines import BASELINE_SCORERS
from ebbtide.engine.replay.model_evaluation import evaluate_buoyancy_models
from ebbtide.engine.replay.reliability import ReliabilityBand, ReliabilityTable
from ebbtide.engine.replay.splits import iter_history_splits, select_split_times
from ebbtide.engine.settings import load_settings
from ebbtide.engine.space.columns import FloatColumn
from ebbtide.engine.space.schema import SECONDS_PER_DAY

_SPLIT_COUNT = 20
_BACKTEST_HISTORY_FRACTION = 0.6
_RANKING_WINDOW_DAYS = 30
_RECALL_WINDOW_DAYS = 90
_NEED_WINDOW_DAYS = (30, 90, 365)
_DEFAULT_METHOD = "forecast + propagation"
_REPORTED_METHODS = (_DEFAULT_METHOD, "forecast", "habit + propagation", *BASELINE_SCORERS)
_TARGETS_BY_USE_KIND = {UseKind.EDIT: (1.10, 0.7), UseKind.READ: (1.06, 0.95)}  # for the ratios of MAP and regret
_MIN_BAND_CASES = 200
_BAND_TOLERANCE = 0.05


class StrategyCounts(NamedTuple):
    moved_count: int
    recalled_count: int
    age_rule_recalled_count: int


class LogResult(NamedTuple):
    name: str
    use_kind: UseKind
    metrics_by_method: dict[str, tuple[float, float]]  # MAP and regret
    bands_by_window: dict[int, list[ReliabilityBand]]
    counts_by_strategy: dict[str, StrategyCounts]


def evaluate_held_out_log(logs: Sequence[UsageLog], log: UsageLog) -> LogResult:
    prior = fit_prior([other_log for other_log in logs if other_log.name != log.name])
    with (
        mock.patch("ebbtide.engine.buoyancy.forecaster.load_prior", return_value=prior),
        mock.patch("ebbtide.engine.buoyancy.models.load_prior", return_value=prior),
    ):
        bands_by_window = {window_days: evaluate_need(log, window_days) for window_days in _NEED_WINDOW_DAYS}
        return LogResult(log.name, log.use_kind, evaluate_rankings(log), bands_by_window, evaluate_strategies(log))


def evaluate_rankings(log: UsageLog) -> dict[str, tuple[float, float]]:
    window_seconds = _RANKING_WINDOW_DAYS * SECONDS_PER_DAY
    evaluation = evaluate_buoyancy_models(
        log.space, NOW, load_settings().buoyancy, _SPLIT_COUNT, window_seconds, on_progress=lambda _progress: None
    )
    return {
        str(method): (estimates["map"].mean, estimates["regret"].mean)
        for method, estimates in evaluation.estimates_by_method.items()
    }


def select_backtest_times(log: UsageLog, window_seconds: float) -> FloatColumn:
    return select_split_times(log.space, NOW, _SPLIT_COUNT, window_seconds, _BACKTEST_HISTORY_FRACTION)


def evaluate_need(log: UsageLog, window_days: int) -> list[ReliabilityBand]:
    window_seconds = window_days * SECONDS_PER_DAY
    if np.ptp(log.space.events.time) <= window_seconds:
        return []
    table = ReliabilityTable()
    for facts, seconds_to_next_use in iter_history_splits(log.space, NOW, select_backtest_times(log, window_seconds)):
        is_present = facts.present_document_mask
        probabilities = get_forecaster(facts).compute_need(window_seconds)
        table.record_forecasts(probabilities[is_present], seconds_to_next_use[is_present] <= window_seconds)
    return table.list_bands()


def evaluate_strategies(log: UsageLog) -> dict[str, StrategyCounts]:
    settings = load_settings()
    window_seconds = _RECALL_WINDOW_DAYS * SECONDS_PER_DAY
    counts_by_strategy, age_rule, _ = run_backtest(
        log.space,
        NOW,
        select_backtest_times(log, window_seconds),
        window_seconds,
        settings,
        policies={strategy: load_settings(strategy=strategy).policy for strategy in settings.strategies},
        scope_mask=np.ones(len(log.space), bool),
        condense_keep_fraction=0,
        on_progress=lambda _progress: None,
    )
    results = {}
    for strategy, counts in counts_by_strategy.items():
        threshold_seconds = age_rule.find_idle_threshold(len(counts.moved_rows))
        age_rule_count = age_rule.count_moves_and_regrets(threshold_seconds).regretted_count if threshold_seconds else 0
        results[strategy] = StrategyCounts(len(counts.moved_rows), len(counts.regretted_rows), age_rule_count)
    return results


def print_rankings(results: Sequence[LogResult], use_kind: UseKind) -> None:
    for result in results:
        mean_precision, regret = result.metrics_by_method[_DEFAULT_METHOD]
        _, lru_regret = result.metrics_by_method["LRU"]
        print(f"  {result.name}: MAP {mean_precision:.3f}; regret {regret / lru_regret:.2f}x LRU's (target 1.05)")
    means = {
        method: np.mean([result.metrics_by_method[method] for result in results], axis=0)
        for method in _REPORTED_METHODS
    }
    for method, (mean_precision, regret) in means.items():
        print(f"  {method:<24} MAP {mean_precision:.3f}, regret {regret:.3f}")
    map_ratio = means[_DEFAULT_METHOD][0] / max(means[method][0] for method in BASELINE_SCORERS)
    map_target, regret_target = _TARGETS_BY_USE_KIND[use_kind]
    print(
        f"  MAP {map_ratio:.3f}x the best baseline's (target {map_target}); "
        f"regret {means[_DEFAULT_METHOD][1] / means['LRU'][1]:.3f}x LRU's (target {regret_target})"
    )


def print_reliability(results: Sequence[LogResult], window_days: int) -> None:
    """Print the bands of all `results` together, and each band of one log whose observed rate is out of range."""
    bands = [band for result in results for band in result.bands_by_window[window_days]]
    pooled_texts = []
    for lower, upper in sorted({(band.lower, band.upper) for band in bands}):
        case_counts, rates = np.array([(band.cases, band.observed) for band in bands if band.lower == lower]).T
        pooled_rate = np.average(rates, weights=case_counts)
        pooled_texts.append(f"{lower:.0%}-{upper:.0%}: {pooled_rate:.1%} of {case_counts.sum():,.0f}")
    print(f"  need({window_days}d):", "; ".join(pooled_texts))

    is_long_window = window_days == max(_NEED_WINDOW_DAYS)  # then only exceeding a band below 50% counts
    checked_count = 0
    for result in results:
        for band in result.bands_by_window[window_days]:
            if band.cases < _MIN_BAND_CASES or (is_long_window and band.lower >= 0.5):
                continue
            checked_count += 1
            is_too_low = not is_long_window and band.observed < band.lower - _BAND_TOLERANCE
            if is_too_low or band.observed > band.upper + _BAND_TOLERANCE:
                print(f"    missed: {result.name}, {band.lower:.0%}-{band.upper:.0%}: {band.observed:.0%}")
    print(f"    {checked_count} bands of single logs were checked")


def print_strategies(results: Sequence[LogResult]) -> None:
    for strategy in results[0].counts_by_strategy:
        budget_rate = get_recall_budget(load_settings(strategy=strategy).policy).rate
        counts_by_log = {result.name: result.counts_by_strategy[strategy] for result in results}
        moved_count, recalled_count, age_rule_count = np.sum(list(counts_by_log.values()), axis=0)
        print(
            f"  {strategy}, budget {budget_rate:.0%}: {recalled_count:,} recalls of {moved_count:,}, "
            f"{recalled_count / max(age_rule_count, 1):.2f}x the age rule's {age_rule_count:,} (target 0.7)"
        )
        print(
            "   ", *(f"{name} {counts.recalled_count}/{counts.moved_count};" for name, counts in counts_by_log.items())
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_directory_argument(parser)
    logs = load_logs(parser.parse_args().directories)
    with ProcessPoolExecutor() as executor:
        all_results = list(executor.map(partial(evaluate_held_out_log, logs), logs))
    for use_kind in UseKind:
        results = [result for result in all_results if result.use_kind == use_kind]
        print(f"{use_kind.name.capitalize()} logs")
        print_rankings(results, use_kind)
        for window_days in _NEED_WINDOW_DAYS:
            print_reliability(results, window_days)
        print_strategies(results)


if __name__ == "__main__":
    main()
