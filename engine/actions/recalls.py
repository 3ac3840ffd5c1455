"""Forecasts how many archived documents will be restored, and counts how many were."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.steps import Action, Step
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.policy.recall_budget import BUDGET_RULE_NAME, RecallBudget, get_recall_budget
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import STATE_ARCHIVED
from ebbtide.engine.space.space import Space

_COUNTS_KEY = "recalls"  # in `Space.plugin_state`: the values of a `_RecallCounts`


class RecallForecast(NamedTuple):
    budget: RecallBudget
    document_count: int  # of those that have enough history for a forecast
    expected_count: float
    uncalibrated_count: int


# The name of this class is an OpenAPI schema name, and its field names are JSON keys.
@dataclass(frozen=True)
class RecallStatus:
    archived: int  # the documents that were archived with a forecast
    expected: float  # how many of them were expected to be restored within their recall window
    observed: int  # how many were
    pending: int  # how many have not reached the end of that window


class _RecallCounts(NamedTuple):
    archived_count: int = 0
    expected_count: float = 0
    recalled_count: int = 0


def compute_recall_probabilities(assessment: Assessment) -> FloatColumn:
    """Return each thing's probability of being needed within the recall window, or NaN with too little history."""
    facts = assessment.facts
    is_calibrated = facts.get_numeric_column("need_calibrated") == 1
    if not is_calibrated.any():
        return np.full(facts.row_count, np.nan)
    window_seconds = get_recall_budget(assessment.decisions.policy).window_seconds
    return np.where(is_calibrated, facts.get_need_probabilities(window_seconds), np.nan)


def forecast_recalls(assessment: Assessment, archived_rows: RowIndices) -> RecallForecast:
    probabilities = compute_recall_probabilities(assessment)[archived_rows]
    uncalibrated_count = int(np.isnan(probabilities).sum())
    return RecallForecast(
        budget=get_recall_budget(assessment.decisions.policy),
        document_count=len(archived_rows) - uncalibrated_count,
        expected_count=float(np.nansum(probabilities)),
        uncalibrated_count=uncalibrated_count,
    )


def count_over_budget(assessment: Assessment, rows: RowIndices) -> int:
    """Return how many of `rows` a rule proposed to archive, but the recall budget keeps."""
    decisions = assessment.decisions
    budget_rules = [rule for rule in decisions.winner_bitsets["action"] if rule.name == BUDGET_RULE_NAME]
    if not budget_rules:
        return 0
    is_over_budget = decisions.get_winner_mask("action", budget_rules[0]) & decisions.get_proposed_mask(Action.ARCHIVE)
    return int(np.count_nonzero(is_over_budget[rows]))


def record_archived(space: Space, steps: Iterable[Step]) -> None:
    """Add the forecasts of the moves `steps` to the stored counts."""
    risks_by_row = {step.thing: step.detail.recall_risk for step in steps if step.detail.recall_risk}
    _add_to_counts(space, [_RecallCounts(1, risk.probability) for risk in risks_by_row.values()])
    _set_deadlines(space, {row: risk.deadline for row, risk in risks_by_row.items()})


def record_restored(space: Space, steps: Sequence[Step], now: float) -> None:
    """Count each requested restore within its window as a recall. An undo in that time withdraws the forecast."""
    changes = []
    for step in steps:
        risk = step.detail.recall_risk
        if risk and now <= risk.deadline:
            changes.append(
                _RecallCounts(recalled_count=1) if step.detail.is_requested else _RecallCounts(-1, -risk.probability)
            )
    _add_to_counts(space, changes)
    _set_deadlines(space, {step.thing: np.nan for step in steps if step.detail.recall_risk})


def get_recall_status(facts: Facts) -> RecallStatus | None:
    """Return the totals of all archiving with a forecast, or None if there has been none."""
    space = facts.space
    total = _load_counts(space)
    if not total.archived_count:
        return None
    deadlines = space.get_numeric_column(internal_fields.RECALL_DEADLINE)
    # A scan records a `create` event for a file that someone has moved back without Ebbtide.
    manual_count = np.count_nonzero(facts.present_document_mask & (facts.get_last_event_times("create") <= deadlines))
    is_archived = space.get_text_column(internal_fields.STATE).isin(STATE_ARCHIVED)
    return RecallStatus(
        archived=total.archived_count,
        expected=total.expected_count,
        observed=total.recalled_count + int(manual_count),
        pending=int(np.count_nonzero(is_archived & (deadlines > facts.now))),
    )


def _set_deadlines(space: Space, deadlines_by_row: dict[int, float]) -> None:
    if deadlines_by_row:
        rows = np.array(list(deadlines_by_row))
        space.set_field(internal_fields.RECALL_DEADLINE, rows, np.array(list(deadlines_by_row.values())))


def _load_counts(space: Space) -> _RecallCounts:
    return _RecallCounts(*space.plugin_state.get(_COUNTS_KEY, ()))


def _add_to_counts(space: Space, changes: list[_RecallCounts]) -> None:
    if changes:
        space.plugin_state[_COUNTS_KEY] = [sum(values) for values in zip(_load_counts(space), *changes, strict=True)]
