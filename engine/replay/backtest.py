"""Evaluates policies at past dates, and counts the moves that the user would have had to reverse.

A move is regretted if the document is used within the regret window after it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions import selection
from ebbtide.engine.pipeline import Assessment, assess_facts
from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.forward_chaining import evaluate_policy
from ebbtide.engine.progress import Progress, ProgressCallback
from ebbtide.engine.replay.reliability import ReliabilityTable
from ebbtide.engine.replay.splits import HistorySplit, iter_history_splits
from ebbtide.engine.settings import Settings
from ebbtide.engine.space.columns import FloatColumn, Mask, RowIndices, ValueDictionary
from ebbtide.engine.space.space import Space

_KEEP_ACTION_CODE = 0
_TIME_TOLERANCE_SECONDS = 1  # Absorbs rounding errors when two computed times are compared.


class RuleMoves(NamedTuple):
    """The simulated moves that one rule decided."""

    rule_name: str
    moved_rows: RowIndices
    regretted_count: int


@dataclass
class BacktestCounts:
    """The simulated moves of one policy over all split times.

    A moved document returns at its next use, and can then be moved again. The columns have one entry for each thing,
    which describes its first regretted move or, if there is none, its first move.

    Attributes:
        window_seconds: The length of the regret window.
        move_times: The time of the move, or NaN if the thing was never moved.
        next_use_times: The time of the first use after the move, or infinity.
        rule_codes: The rule that decided the move, as a code in `rule_dictionary`.
        action_codes: The value of the `action` slot for the move.
    """

    row_count: int
    window_seconds: float
    rule_dictionary: ValueDictionary = field(default_factory=ValueDictionary)

    def __post_init__(self) -> None:
        self.move_times = np.full(self.row_count, np.nan)
        self.next_use_times = np.full(self.row_count, np.inf)
        self.rule_codes = np.zeros(self.row_count, np.int16)
        self.action_codes = np.zeros(self.row_count, np.int8)
        self._return_times = np.full(self.row_count, -np.inf)  # when each thing returns from its latest move

    def record_moves(self, rows: RowIndices, move_time: float, seconds_to_next_use: FloatColumn) -> RowIndices:
        """Simulate moving `rows` at `move_time`, except those that have not returned from an earlier move.

        Returns:
            The rows for which the columns now describe this move.
        """
        present_rows = rows[self._return_times[rows] <= move_time]
        self._return_times[present_rows] = move_time + seconds_to_next_use[present_rows]

        is_first_move = np.isnan(self.move_times[present_rows])
        is_regretted = seconds_to_next_use[present_rows] <= self.window_seconds
        was_regretted = self.next_use_times[present_rows] - self.move_times[present_rows] <= self.window_seconds
        recorded_rows = present_rows[is_first_move | (is_regretted & ~was_regretted)]
        self.move_times[recorded_rows] = move_time
        self.next_use_times[recorded_rows] = self._return_times[recorded_rows]
        return recorded_rows

    @property
    def moved_rows(self) -> RowIndices:
        return np.flatnonzero(~np.isnan(self.move_times))

    @property
    def regretted_rows(self) -> RowIndices:
        return np.flatnonzero(self.next_use_times - self.move_times <= self.window_seconds)

    @property
    def used_after_window_count(self) -> int:
        """The number of moved things that were used again, but only after the regret window."""
        return self._used_again_count - len(self.regretted_rows)

    @property
    def never_used_count(self) -> int:
        """The number of moved things that were never used again.

        This measures the benefit of a policy. Moving a document earlier can turn a regret into a use after the
        window, which is not an improvement.
        """
        return len(self.moved_rows) - self._used_again_count

    @property
    def _used_again_count(self) -> int:
        return int(np.isfinite(self.next_use_times).sum())

    def group_moves_by_rule(self) -> list[RuleMoves]:
        """Return an entry for each rule that moved something, in descending order of the number of moves."""
        rule_names = self.rule_dictionary.values
        moved_rows = self.moved_rows
        regretted_counts = np.bincount(self.rule_codes[self.regretted_rows], minlength=len(rule_names))
        groups = []
        for rule_code, rule_name in enumerate(rule_names):
            rule_rows = moved_rows[self.rule_codes[moved_rows] == rule_code]
            if len(rule_rows):
                groups.append(RuleMoves(rule_name, rule_rows, int(regretted_counts[rule_code])))
        return sorted(groups, key=lambda group: len(group.moved_rows), reverse=True)


class BaselineCounts(NamedTuple):
    """The result of `IdleTimeBaseline` for one threshold."""

    moved_count: int
    regretted_count: int


class _RegretIntervals(NamedTuple):
    """The idle thresholds that would have caused a regretted move at one split time.

    A thing is moved at that time if `lower_seconds` < threshold <= `upper_seconds`. With a lower threshold, it
    would have been moved at an earlier split time.
    """

    rows: RowIndices
    lower_seconds: FloatColumn
    upper_seconds: FloatColumn

    def select_regretted_rows(self, threshold_seconds: float) -> RowIndices:
        return self.rows[(self.lower_seconds < threshold_seconds) & (threshold_seconds <= self.upper_seconds)]


class IdleTimeBaseline:
    """Simulates the rule "archive if idle >= threshold" for all thresholds at once.

    Attributes:
        window_seconds: The length of the regret window.
        observed_mask: The things that were present documents at one or more split times.
    """

    def __init__(self, row_count: int, window_seconds: float) -> None:
        self.window_seconds = window_seconds
        self.observed_mask = np.zeros(row_count, bool)
        self._max_idle_seconds = np.full(row_count, -np.inf)
        self._regret_intervals: list[_RegretIntervals] = []
        # These two describe each thing at the last split time at which it was observed.
        self._previous_idle_seconds = np.full(row_count, -np.inf)
        self._previous_next_use_times = np.full(row_count, np.nan)

    def record_observations(
        self, rows: RowIndices, idle_seconds: FloatColumn, split_time: float, seconds_to_next_use: FloatColumn
    ) -> None:
        """Record the state of `rows` at `split_time`. Calls must be in ascending order of `split_time`.

        `idle_seconds` and `seconds_to_next_use` have one entry for every thing in the space.
        """
        self.observed_mask[rows] = True
        rows = rows[~np.isnan(idle_seconds[rows])]
        previous_maxima = self._max_idle_seconds[rows]
        current_idle_seconds = idle_seconds[rows]
        self._max_idle_seconds[rows] = np.maximum(previous_maxima, current_idle_seconds)

        relevant_rows = rows[seconds_to_next_use[rows] <= self.window_seconds]
        next_use_times = split_time + seconds_to_next_use[relevant_rows]
        # If the next use is the same as at the previous split time, the thing has been idle since then.
        next_use_shifts = np.abs(self._previous_next_use_times[relevant_rows] - next_use_times)
        is_same_idle_period = next_use_shifts < _TIME_TOLERANCE_SECONDS
        intervals = _RegretIntervals(
            rows=relevant_rows,
            lower_seconds=np.where(is_same_idle_period, self._previous_idle_seconds[relevant_rows], -np.inf),
            upper_seconds=idle_seconds[relevant_rows],
        )
        self._regret_intervals.append(intervals)

        self._previous_idle_seconds[rows] = idle_seconds[rows]
        self._previous_next_use_times[rows] = split_time + seconds_to_next_use[rows]

    def count_moves_and_regrets(self, threshold_seconds: float) -> BaselineCounts:
        """Count the things that the rule moves with `threshold_seconds`, and those with a regretted move."""
        regretted_rows = np.concatenate(
            [intervals.select_regretted_rows(threshold_seconds) for intervals in self._regret_intervals]
        )
        return BaselineCounts(
            moved_count=int((self._max_idle_seconds >= threshold_seconds).sum()),
            regretted_count=len(np.unique(regretted_rows)),
        )

    def find_idle_threshold(self, move_count: int) -> float | None:
        """Return the highest threshold, in seconds, that moves `move_count` things (or more, if idle times tie).

        Return None if `move_count` is 0 or exceeds the number of things with a known idle time.
        """
        idle_seconds = self._max_idle_seconds[np.isfinite(self._max_idle_seconds)]
        if not 0 < move_count <= len(idle_seconds):
            return None
        return float(np.partition(idle_seconds, -move_count)[-move_count])


class BacktestOutcome(NamedTuple):
    counts_by_policy: dict[str, BacktestCounts]
    baseline: IdleTimeBaseline
    reliability: ReliabilityTable  # of `need` for the regret window


def run_backtest(
    space: Space,
    now: float,
    split_times: FloatColumn,
    window_seconds: float,
    settings: Settings,
    policies: Mapping[str, Policy],
    scope_mask: Mask,
    condense_keep_fraction: float,
    on_progress: ProgressCallback,
) -> BacktestOutcome:
    """Simulate each of `policies` and the idle-time baseline at `split_times`.

    Args:
        space: The space, with its history loaded.
        now: The end of the history.
        split_times: The past times at which the policies are evaluated, in ascending order.
        window_seconds: The length of the regret window.
        settings: The settings for buoyancy and preservation value. These values are computed once for each split
            time, and all policies share them.
        policies: The policies by name.
        scope_mask: The things that may be moved.
        condense_keep_fraction: The fraction of a collection that the action `condense` does not move.
        on_progress: Called with a message for each split time.
    """
    counts_by_policy = {name: BacktestCounts(len(space), window_seconds) for name in policies}
    baseline = IdleTimeBaseline(len(space), window_seconds)
    reliability = ReliabilityTable()
    action_policies = {name: policy.restrict_to_slot("action") for name, policy in policies.items()}
    for split_number, split in enumerate(iter_history_splits(space, now, split_times), start=1):
        on_progress(Progress("Replaying dates", split_number, len(split_times)))
        facts = split.facts
        # An assessment without rules only fills in the value columns of `facts`.
        assess_facts(facts, replace(settings, policy=settings.policy.restrict_to_rules(())))
        candidate_mask = facts.present_document_mask & scope_mask
        baseline.record_observations(
            np.flatnonzero(candidate_mask), facts.get_numeric_column("idle"), facts.now, split.seconds_to_next_use
        )
        reliability.record_forecasts(
            facts.get_need_probabilities(window_seconds)[candidate_mask],
            split.seconds_to_next_use[candidate_mask] <= window_seconds,
        )
        for name, policy in action_policies.items():
            _record_policy_moves(counts_by_policy[name], policy, split, candidate_mask, condense_keep_fraction)
    return BacktestOutcome(counts_by_policy, baseline, reliability)


def _record_policy_moves(
    counts: BacktestCounts, policy: Policy, split: HistorySplit, candidate_mask: Mask, condense_keep_fraction: float
) -> None:
    """Evaluate `policy` at `split`, and record in `counts` which things in `candidate_mask` it moves."""
    decisions = evaluate_policy(policy, split.facts)
    action_codes = decisions.slot_values["action"]
    is_retained = selection.mask_kept_by_condense(Assessment(split.facts, decisions), condense_keep_fraction)
    moved_rows = np.flatnonzero(candidate_mask & (action_codes > _KEEP_ACTION_CODE) & ~is_retained)
    recorded_rows = counts.record_moves(moved_rows, split.facts.now, split.seconds_to_next_use)
    if len(recorded_rows):
        rule_names = decisions.get_winning_rule_names("action").decode(recorded_rows)
        counts.rule_codes[recorded_rows] = counts.rule_dictionary.get_or_create_codes(rule_names)
        counts.action_codes[recorded_rows] = action_codes[recorded_rows]
