"""Predicts when a document's decision will change if no further event occurs, by running the pipeline at later times.

A day is identified by its number since 1970-01-01 in UTC, and is evaluated at its last second.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.actions.guards import LegalHold, assess_with_restrictions
from ebbtide.engine.buoyancy.forecaster import reuse_fitted_forecast
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.pipeline import Assessment, Decision
from ebbtide.engine.policy.ast import Constant
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.incremental_cache import IncrementalCache
from ebbtide.engine.space.schema import SECONDS_PER_DAY, SLOT_DEFAULTS, DataType
from ebbtide.engine.space.space import Space

FORECAST_YEARS = 50
_FORECAST_SECONDS = FORECAST_YEARS * 365.25 * SECONDS_PER_DAY
_MAX_NEIGHBOURHOOD_ROWS = 2000
_MAX_THRESHOLD_SAMPLES = 12
_GEOMETRIC_SAMPLE_COUNT = 18

SlotValues = dict[str, str | int | None]
DecisionForecaster = Callable[[int], Decision]  # returns the decision at the end of a day


@dataclass(frozen=True)
class DecisionChange:
    """A predicted change of a document's decision."""

    date: str  # YYYY-MM-DD, in UTC
    slots: SlotValues  # the slots that change, with their new values
    rules: list[str]  # the rules that start or stop firing


class _SlotChange(NamedTuple):
    slot: str
    day: int


def forecast_decision_changes(assessment: Assessment, row: int, holds: Sequence[LegalHold]) -> list[DecisionChange]:
    """Return the predicted changes of the decision for `row`, earliest first.

    In a large space, the search runs on the document's neighbourhood and its result is confirmed on the entire space.
    If the two disagree, the search is repeated on the entire space. This enables the space's incremental cache.
    """
    facts = assessment.facts
    current_decision = _build_decision(assessment, row)
    forecaster = _create_forecaster(assessment, facts.space, row, holds)
    sample_days = _select_sample_days(assessment, row)
    first_day = sample_days[0]
    if facts.row_count > _MAX_NEIGHBOURHOOD_ROWS:
        local_forecaster = _create_neighbourhood_forecaster(assessment, row, holds)
        slot_changes = _find_slot_changes(local_forecaster, current_decision, sample_days)
        if all(
            _get_slot_values(local_forecaster(day)) == _get_slot_values(forecaster(day))
            for day in _select_confirmation_days(slot_changes, sample_days)
        ):
            return _build_decision_changes(forecaster, current_decision, slot_changes, first_day)
    slot_changes = _find_slot_changes(forecaster, current_decision, sample_days)
    return _build_decision_changes(forecaster, current_decision, slot_changes, first_day)


def _create_forecaster(
    assessment: Assessment, space: Space, row: int, holds: Sequence[LegalHold]
) -> DecisionForecaster:
    """Return a memoised forecaster for `row` of `space`, with the settings of `assessment`."""
    settings = require_settings(assessment)
    if not space.cache.is_enabled:
        space.cache = IncrementalCache(is_enabled=True)

    @cache
    def forecast_decision(day: int) -> Decision:
        end_of_day = (day + 1) * SECONDS_PER_DAY - 1
        facts = Facts(space, max(end_of_day, assessment.facts.now))
        reuse_fitted_forecast(facts, assessment.facts)
        return _build_decision(assess_with_restrictions(facts, settings, holds, failures=()), row)

    return forecast_decision


def _create_neighbourhood_forecaster(
    assessment: Assessment, row: int, holds: Sequence[LegalHold]
) -> DecisionForecaster:
    """Return a forecaster that assesses only the things nearest to `row`."""
    neighbourhood_rows = _find_neighbourhood_rows(assessment.facts, row)
    subset = assessment.facts.space.select_subset(neighbourhood_rows)
    subset_row = int(neighbourhood_rows.searchsorted(row))
    # The other holds refer to rows of the entire space, which the subset renumbers.
    condition_holds = [hold for hold in holds if hold.condition_text]
    return _create_forecaster(assessment, subset, subset_row, condition_holds)


def _find_neighbourhood_rows(facts: Facts, row: int) -> RowIndices:
    """Return up to `_MAX_NEIGHBOURHOOD_ROWS` sorted rows, found by breadth-first search from `row`.

    If the last level does not fit, its rows with the highest buoyancy are included.
    """
    relations = facts.space.relations
    is_included: Mask = np.arange(facts.row_count) == row
    while (remaining_count := _MAX_NEIGHBOURHOOD_ROWS - np.count_nonzero(is_included)) > 0:
        is_boundary_edge = is_included.take(relations.source) != is_included.take(relations.target)
        endpoint_rows = np.concatenate([relations.source[is_boundary_edge], relations.target[is_boundary_edge]])
        endpoint_rows = np.unique(endpoint_rows)
        frontier_rows = endpoint_rows[~is_included[endpoint_rows]]
        if not len(frontier_rows):
            break
        buoyancies = facts.get_numeric_column("buoyancy")[frontier_rows]
        order = np.argsort(-buoyancies, kind="stable")
        is_included[frontier_rows[order[:remaining_count]]] = True
    return np.flatnonzero(is_included)


def _select_sample_days(assessment: Assessment, row: int) -> list[int]:
    """Return the sorted days on which to evaluate the decision, starting with the current day.

    The gaps grow geometrically. So that no brief change is missed, the days on which the document's `idle` or `age`
    reaches a duration in the rules are added.
    """
    facts = assessment.facts
    durations = {
        node.value
        for rule in assessment.decisions.policy.rules
        for node in rule.condition.walk()
        if isinstance(node, Constant) and node.type is DataType.DURATION
    }
    offsets = (duration - facts.get_numeric_column(name)[row] for duration in durations for name in ("idle", "age"))
    threshold_offsets = sorted(offset for offset in offsets if offset > 0)[:_MAX_THRESHOLD_SAMPLES]
    geometric_offsets = np.geomspace(SECONDS_PER_DAY, _FORECAST_SECONDS, _GEOMETRIC_SAMPLE_COUNT)
    times = facts.now + np.array([0, *threshold_offsets, *geometric_offsets])
    horizon_time = times[-1]
    days = times[times <= horizon_time] // SECONDS_PER_DAY
    return sorted(set(days.astype(int).tolist()))


def _select_confirmation_days(slot_changes: list[_SlotChange], sample_days: list[int]) -> list[int]:
    """Return the day of each change, the day before it unless that is in the past, and the last sample day."""
    days = {sample_days[-1]}
    for change in slot_changes:
        days.update((change.day - 1, change.day))
    return sorted(day for day in days if day >= sample_days[0])


def _find_slot_changes(
    forecaster: DecisionForecaster, current_decision: Decision, sample_days: list[int]
) -> list[_SlotChange]:
    """Return the first change of each slot, and also the subsequent changes of the slot `action`."""
    changes = []
    for slot, value in _get_slot_values(current_decision).items():
        for previous_day, sample_day in pairwise([sample_days[0] - 1, *sample_days]):
            change_day = _find_change_day(forecaster, slot, value, previous_day + 1, sample_day)
            if change_day is None:
                continue
            changes.append(_SlotChange(slot, change_day))
            if slot != "action":
                break
            value = getattr(forecaster(change_day), slot)
    return changes


def _find_change_day(
    forecaster: DecisionForecaster, slot: str, value: object, first_day: int, last_day: int
) -> int | None:
    """Bisect for the day on which `slot` stops having `value`. Return None if it has `value` on `last_day`."""

    def has_changed(day: int) -> bool:
        return _get_slot_values(forecaster(day))[slot] != value

    if not has_changed(last_day):
        return None
    return first_day + bisect_left(range(first_day, last_day), True, key=has_changed)


def _build_decision_changes(
    forecaster: DecisionForecaster, current_decision: Decision, slot_changes: list[_SlotChange], first_day: int
) -> list[DecisionChange]:
    """Group `slot_changes` by day, and add the new values and the rules that cause them."""
    decision_changes = []
    for day in sorted({change.day for change in slot_changes}):
        old_decision = forecaster(day - 1) if day > first_day else current_decision
        new_decision = forecaster(day)
        changed_slots = {
            slot: value
            for slot, value in _get_slot_values(new_decision).items()
            if _SlotChange(slot, day) in slot_changes
        }
        toggled_rules = sorted(set(old_decision.rules) ^ set(new_decision.rules))
        date = format_timestamp(day * SECONDS_PER_DAY)[: len("YYYY-MM-DD")]
        decision_changes.append(DecisionChange(date, changed_slots, toggled_rules))
    return decision_changes


def _build_decision(assessment: Assessment, row: int) -> Decision:
    return assessment.build_decisions(np.array([row]))[0]


def _get_slot_values(decision: Decision) -> SlotValues:
    return {slot: getattr(decision, slot) for slot in SLOT_DEFAULTS}
