"""Derives more conservative or more aggressive variants of a policy by scaling the parameters of its archive rules."""

import re
from dataclasses import replace
from typing import NamedTuple

from ebbtide.engine.policy.compiler import Policy, compile_policy
from ebbtide.engine.policy.literals import parse_parameter
from ebbtide.engine.policy.overrides import LoadedRuleSet
from ebbtide.engine.policy.recall_budget import WINDOW_PARAMETER
from ebbtide.engine.space.schema import SECONDS_PER_DAY, DataType

_MAX_THRESHOLD = 0.9
_MAX_DURATION_IN_DAYS = 90  # A longer duration is formatted in months.
_DAYS_PER_MONTH = 30


class ScaleFactors(NamedTuple):
    """The factors by which a variant differs from the policy."""

    duration_factor: float  # for durations, such as the idle time before a document is archived
    threshold_factor: float  # for the thresholds named `*_below`; a low factor relies more on the models


VARIANT_SCALE_FACTORS = (
    ScaleFactors(2, 0.25),
    ScaleFactors(1, 0.5),
    ScaleFactors(1, 2),
    ScaleFactors(0.5, 0.4),
    ScaleFactors(0.5, 1),
    ScaleFactors(0.5, 4),
    ScaleFactors(0.25, 0.6),
    ScaleFactors(0.25, 2),
)


def scale_policy_parameters(policy: Policy, duration_factor: float, threshold_factor: float) -> dict[str, str]:
    """Return the new values of the parameters that scaling changes, sorted by name.

    Only parameters of enabled rules that archive or condense are scaled. The legal layer is ignored, and neither the
    recall window nor a duration that a trash rule uses is ever changed.
    """
    scaled_values: dict[str, str] = {}
    fixed_names = {WINDOW_PARAMETER}
    for rule_set in policy.rule_sets:
        if rule_set.spec.layer == "legal":
            continue
        for rule in rule_set.spec.rules:
            identifiers = set(re.findall(r"\w+", rule.when))
            parameters = {name: value for name, value in rule_set.params.items() if name in identifiers}
            if rule.then.action == "trash":
                fixed_names.update(_list_duration_names(parameters))
            elif rule.then.action in ("archive", "condense") and _is_rule_enabled(rule_set, rule.name, rule.when):
                for name, raw_value in parameters.items():
                    if scaled_value := _scale_parameter(name, raw_value, duration_factor, threshold_factor):
                        scaled_values[name] = scaled_value
    return {name: scaled_values[name] for name in sorted(scaled_values.keys() - fixed_names)}


def override_policy_parameters(policy: Policy, overrides: dict[str, str]) -> Policy:
    """Recompile `policy` with the parameter values in `overrides`."""
    rule_sets = [replace(rule_set, strategy_params={**rule_set.params, **overrides}) for rule_set in policy.rule_sets]
    return compile_policy(rule_sets, is_complete_stack=False).require_valid()


def _list_duration_names(parameters: dict[str, str]) -> list[str]:
    return [name for name, value in parameters.items() if parse_parameter(name, value).type is DataType.DURATION]


def _is_rule_enabled(rule_set: LoadedRuleSet, rule_name: str, condition: str) -> bool:
    """Return False if the rule is disabled by name, or if `condition` starts with a parameter that is false.

    By convention, the condition of an optional built-in rule starts with the parameter that enables it.
    """
    if rule_name in rule_set.disabled_rule_names:
        return False
    leading_operand = re.match(r"\s*(\w+) and ", condition)
    if leading_operand is None:
        return True
    return str(rule_set.params.get(leading_operand[1])).lower() != "false"


def _scale_parameter(name: str, raw_value: str, duration_factor: float, threshold_factor: float) -> str | None:
    """Return the scaled value as a literal, or None if no factor other than 1 applies to the parameter."""
    literal = parse_parameter(name, raw_value)
    if literal.type is DataType.DURATION and duration_factor != 1:
        days = literal.value / SECONDS_PER_DAY * duration_factor
        if days > _MAX_DURATION_IN_DAYS:
            return f"{round(days / _DAYS_PER_MONTH)}mo"
        return f"{max(round(days), 1)}d"
    is_threshold = literal.type is DataType.NUMBER and name.endswith("_below") and literal.value < 1
    if is_threshold and threshold_factor != 1:
        return f"{min(literal.value * threshold_factor, _MAX_THRESHOLD):.2g}"
    return None
