"""Evaluates the buoyancy models and the policies of a space against its history. Nothing is stored."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.guards import mask_immovable
from ebbtide.engine.formatting import format_count, format_timestamp
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.recall_budget import RecallBudget, get_recall_budget
from ebbtide.engine.replay import model_evaluation, policy_variants
from ebbtide.engine.replay.backtest import BacktestCounts, BaselineCounts, IdleTimeBaseline, run_backtest
from ebbtide.engine.replay.reliability import ReliabilityBand
from ebbtide.engine.replay.splits import select_split_times
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.ingest.scan import scan_sources
from ebbtide.engine.service.planning.planner import validate_new_source_directory
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, Session, load_space_settings
from ebbtide.engine.settings import Settings
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, Mask
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.paths import mask_descendants
from ebbtide.engine.space.schema import LOG_COVERAGE_KEY
from ebbtide.engine.space.space import Space

type ParameterOverrides = dict[str, str]  # the new value of each changed parameter

_HISTORY_FRACTION = 0.6  # see `select_split_times`
_MAX_DOCUMENTS_PER_VIEW = 10  # with more documents than this per view event, reads count as hardly recorded


@dataclass(frozen=True)
class PolicyResult:
    """The result of one policy, accumulated over all split times.

    The baseline is a plain idle-time rule that moves as many documents as the policy.

    Attributes:
        parameter_overrides: How a variant differs from the current policy. It is None for a strategy.
        baseline_age_seconds: The baseline's idle-time threshold, or None if no threshold moves as many documents.
    """

    name: str
    counts: BacktestCounts
    parameter_overrides: ParameterOverrides | None
    baseline_age_seconds: float | None
    baseline_moved_count: int
    baseline_regretted_count: int
    recall_budget: RecallBudget

    @property
    def regret_rate(self) -> float:
        return len(self.counts.regretted_rows) / max(len(self.counts.moved_rows), 1)

    @property
    def baseline_regret_rate(self) -> float:
        return self.baseline_regretted_count / max(self.baseline_moved_count, 1)

    def is_within_budget(self, budget: float) -> bool:
        """Return whether the regretted moves fit `budget`, which is a rate if below 1 and otherwise a count."""
        if budget < 1:
            return self.regret_rate <= budget
        return len(self.counts.regretted_rows) <= budget


@dataclass(frozen=True)
class BacktestResult:
    """The results of all backtested policies.

    Attributes:
        facts: The facts at the present time, not at a split time.
        policy_results: One result for each policy. The first is that of the current policy.
        limitations: Sentences that describe what the backtest cannot know.
    """

    facts: Facts
    split_times: FloatColumn
    window_seconds: float
    policy_results: list[PolicyResult]
    age_baseline: IdleTimeBaseline
    reliability_bands: list[ReliabilityBand]
    limitations: list[str]

    @property
    def has_insufficient_history(self) -> bool:
        """Whether most documents have no events, or were first observed after the last split time."""
        starts_too_late = self.facts.observation_start_times > self.split_times[-1]
        lacks_history = starts_too_late | (self.facts.event_counts == 0)
        observed_mask = self.age_baseline.observed_mask
        return bool(2 * lacks_history[observed_mask].sum() > observed_mask.sum())

    def find_best_result(self, budget: float, only_strategies: bool) -> PolicyResult | None:
        """Return the result within `budget` that moves the most documents that are never used again.

        A tie goes to the lower regret rate. Return None if no result within `budget` moves such a document. With
        `only_strategies`, variants that override parameters are ignored.
        """
        candidates = [
            result
            for result in self.policy_results
            if result.is_within_budget(budget) and result.counts.never_used_count > 0
        ]
        if only_strategies:
            candidates = [result for result in candidates if result.parameter_overrides is None]
        return max(candidates, key=lambda result: (result.counts.never_used_count, -result.regret_rate), default=None)


class _ScannedSession(NamedTuple):
    session: Session
    source_failures: list[str]


def compare_models(
    app_context: AppContext, space_name: str, directory: str | None, split_count: int, window_seconds: float
) -> model_evaluation.ModelEvaluation:
    """Scan the sources of a space, and measure how well each buoyancy model predicts later use.

    Args:
        directory: If it is not None, this directory is scanned too, and only its contents are evaluated.
        split_count: The number of past times at which to evaluate.
        window_seconds: The length of the period after each split time in which uses are counted.
    """
    space = _open_and_scan_space(app_context, space_name, directory).session.space
    buoyancy_config = load_space_settings(app_context, space_name, PlanOptions()).buoyancy
    return model_evaluation.evaluate_buoyancy_models(
        space,
        time.time(),
        buoyancy_config,
        split_count,
        window_seconds,
        on_progress=app_context.on_progress,
        scope_mask=_build_scope_mask(space, directory),
    )


def backtest_strategies(
    app_context: AppContext,
    space_name: str,
    directory: str | None,
    options: PlanOptions,
    split_count: int,
    window_seconds: float,
) -> BacktestResult:
    """Scan the sources of a space, and backtest its policy, scaled variants of it, and the other strategies.

    The other strategies are omitted if `options` names rule sets. `directory`, `split_count` and `window_seconds`
    are as for `compare_models`.
    """
    settings = load_space_settings(app_context, space_name, options)
    policies = {settings.strategy: settings.policy}
    if not options.rules:
        for strategy in settings.strategies:
            strategy_settings = load_space_settings(app_context, space_name, replace(options, strategy=strategy))
            policies.setdefault(strategy, strategy_settings.policy)

    overrides_by_policy = _build_variant_overrides(settings.policy)
    for variant_name, overrides in overrides_by_policy.items():
        policies[variant_name] = policy_variants.override_policy_parameters(settings.policy, overrides)

    session, source_failures = _open_and_scan_space(app_context, space_name, directory)
    return backtest_policies(
        session, settings, policies, split_count, window_seconds, overrides_by_policy, source_failures, directory
    )


def _build_variant_overrides(policy: Policy) -> dict[str, ParameterOverrides]:
    """Return the overrides of each scaled variant by name, omitting those that equal `policy` or an earlier variant."""
    overrides_by_name: dict[str, ParameterOverrides] = {}
    for duration_factor, threshold_factor in policy_variants.VARIANT_SCALE_FACTORS:
        overrides = policy_variants.scale_policy_parameters(policy, duration_factor, threshold_factor)
        if overrides and overrides not in overrides_by_name.values():
            overrides_by_name[f"wait x{duration_factor:g}, limits x{threshold_factor:g}"] = overrides
    return overrides_by_name


def backtest_policies(
    session: Session,
    settings: Settings,
    policies: Mapping[str, Policy],
    split_count: int,
    window_seconds: float,
    overrides_by_policy: Mapping[str, ParameterOverrides],
    source_failures: list[str],
    directory: str | None = None,
) -> BacktestResult:
    """Simulate each of `policies` at past times, and compare it with an idle-time baseline.

    Args:
        session: A session whose history is loaded.
        policies: The policies by name, starting with the current one.
        overrides_by_policy: The overrides of those policies that are variants of the current one.
        source_failures: The errors of the preceding scan, which are reported as limitations.
        directory: If it is not None, only the contents of this directory are evaluated.
    """
    space = session.space
    now = time.time()
    facts = Facts(space, now)
    scope_mask = _build_scope_mask(space, directory)
    split_times = select_split_times(
        space,
        now,
        split_count,
        window_seconds,
        history_fraction=_HISTORY_FRACTION,
        not_before=_compute_median_observation_start(facts, scope_mask),
        scope_mask=scope_mask,
    )
    counts_by_policy, baseline, reliability = run_backtest(
        space,
        now,
        split_times,
        window_seconds,
        settings,
        policies,
        scope_mask=scope_mask,
        condense_keep_fraction=session.space_config.condense_keeps,
        on_progress=session.app_context.on_progress,
    )

    policy_results = [
        _build_policy_result(policy_name, policies[policy_name], counts, overrides_by_policy.get(policy_name), baseline)
        for policy_name, counts in counts_by_policy.items()
    ]
    limitations = [f"Recent activity, because {failure}." for failure in source_failures]
    limitations += _describe_limitations(facts, baseline.observed_mask, split_times[0])
    return BacktestResult(
        facts, split_times, window_seconds, policy_results, baseline, reliability.list_bands(), limitations
    )


def _build_policy_result(
    policy_name: str,
    policy: Policy,
    counts: BacktestCounts,
    overrides: ParameterOverrides | None,
    baseline: IdleTimeBaseline,
) -> PolicyResult:
    threshold_seconds = baseline.find_idle_threshold(len(counts.moved_rows))
    if threshold_seconds:
        baseline_counts = baseline.count_moves_and_regrets(threshold_seconds)
    else:
        baseline_counts = BaselineCounts(moved_count=0, regretted_count=0)
    return PolicyResult(
        name=policy_name,
        counts=counts,
        parameter_overrides=overrides,
        baseline_age_seconds=threshold_seconds,
        baseline_moved_count=baseline_counts.moved_count,
        baseline_regretted_count=baseline_counts.regretted_count,
        recall_budget=get_recall_budget(policy),
    )


def _compute_median_observation_start(facts: Facts, scope_mask: Mask) -> float:
    """Return the time from which most present documents in `scope_mask` were observed, or -inf if there are none."""
    start_times = np.sort(facts.observation_start_times[facts.present_document_mask & scope_mask])
    if len(start_times) == 0:
        return -math.inf
    return float(start_times[len(start_times) // 2])


def _build_scope_mask(space: Space, directory: str | None) -> Mask:
    """Return a mask of the things under `directory`, or of all things if it is None."""
    if directory:
        return mask_descendants(space.ids.values, [directory])
    return np.ones(len(space), bool)


def _open_and_scan_space(app_context: AppContext, space_name: str, directory: str | None) -> _ScannedSession:
    """Load a space with its history, and scan its sources and `directory` without storing the result."""
    session = executor.open_read_session(app_context, space_name, load_history=True)
    now = time.time()
    extra_directory = validate_new_source_directory(app_context, space_name, directory)
    scan_result = scan_sources(app_context, space_name, session.space, now, extra_directory, will_be_stored=False)

    # A backtest counts immovable files as if they could be moved, so their dependencies must not block them either.
    immovable_rows = np.flatnonzero(mask_immovable(session.space))
    session.space.set_field(internal_fields.DEPENDENCY_REASON, immovable_rows, "")
    return _ScannedSession(session, scan_result.failures)


def _describe_limitations(facts: Facts, observed_mask: Mask, first_split_time: float) -> Iterator[str]:
    """Yield a description of each fact that the backtest cannot know about the documents in `observed_mask`."""
    has_read_log = bool(facts.space.plugin_state.get(LOG_COVERAGE_KEY))
    view_count = (facts.select_events("view").time > first_split_time).sum()
    if not has_read_log and view_count < observed_mask.sum() / _MAX_DOCUMENTS_PER_VIEW:
        yield (
            "Reads. Very few are recorded, so more moved documents would have been needed again than are counted here."
        )
    else:
        yield "Reads that no source logged. With them, more moved documents would count as needed again."

    start_times = facts.observation_start_times[observed_mask]
    if late_start_count := int((start_times > first_split_time).sum()):
        latest_start_date, _, _ = format_timestamp(float(start_times.max())).partition("T")
        yield (
            f"The history of {format_count(late_start_count, 'file')} before {latest_start_date}. A file system "
            "records only the last change, so for these files the number that were needed again is far too low."
        )

    if immovable_count := int(mask_immovable(facts.space)[observed_mask].sum()):
        yield (
            "Whether you would move documents manually. Ebbtide never moves "
            f"{format_count(immovable_count, 'document')} here, such as those in git, a wiki or a mailbox. "
            "They are counted as if they had been moved."
        )
    yield "Files that were deleted before the first scan, and the names, sizes and tags that files had before it."
