"""Reads the recall budget of a policy, which is the share of archived documents that a user accepts needing again."""

from typing import NamedTuple

from ebbtide.engine.policy.compiler import Policy
from ebbtide.engine.policy.literals import parse_parameter
from ebbtide.engine.space.schema import SECONDS_PER_DAY

RATE_PARAMETER = "need_below"
WINDOW_PARAMETER = "recall_window"
BUDGET_RULE_NAME = "over-recall-budget"
_RULE_SET_NAME = "common-budget"
_ENABLING_PARAMETER = "forecasts"
_DEFAULT_WINDOW_SECONDS = 90 * SECONDS_PER_DAY


class RecallBudget(NamedTuple):
    rate: float | None  # None if the policy has no budget
    window_seconds: float


def get_recall_budget(policy: Policy) -> RecallBudget:
    """Return the budget that the shipped rule set enforces in `policy`, with all overrides applied."""
    for rule_set in policy.rule_sets:
        if rule_set.name == _RULE_SET_NAME and rule_set.is_shipped:
            values = {name: parse_parameter(name, raw_value).value for name, raw_value in rule_set.params.items()}
            rate = values[RATE_PARAMETER] if values[_ENABLING_PARAMETER] else None
            return RecallBudget(rate, values[WINDOW_PARAMETER])
    return RecallBudget(None, _DEFAULT_WINDOW_SECONDS)
