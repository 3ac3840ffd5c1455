"""Computes how a change of rule sets would change the decisions for a space. Nothing is stored."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.lint.scope import LintScope
from ebbtide.engine.pipeline import Assessment, assess_facts
from ebbtide.engine.policy.decisions import DecisionTable
from ebbtide.engine.policy.rules import Rule
from ebbtide.engine.service.content.updater import PLAN_BUDGET, ContentUpdater
from ebbtide.engine.service.evaluation.backtest import BacktestResult, backtest_policies
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.ingest.scan import scan_sources
from ebbtide.engine.service.rules.lookup import locate_deployed_rule_sets
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.rule_set_repository import get_rule_set_name
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.settings import RuleSetReference, Settings, load_settings
from ebbtide.engine.space.columns import DictionaryColumn, Mask, RowIndices, ValueDictionary
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.incremental_cache import IncrementalCache
from ebbtide.engine.space.schema import SECONDS_PER_DAY, SLOT_DEFAULTS
from ebbtide.engine.yaml_file import YamlFile


@dataclass(frozen=True)
class SlotChange:
    """A group of documents whose slot changes between the same two values for the same cause.

    Attributes:
        rule_name: The rule that causes the change, or "" if no single rule does.
        cause: A phrase that follows the rule's name, such as "now wins".
    """

    slot: str
    old_value: Any
    new_value: Any
    rule_name: str
    cause: str
    rows: RowIndices


@dataclass(frozen=True)
class RuleSetDiff:
    """The assessments of a space before and after a change of rule sets, and their differences."""

    old_assessment: Assessment
    new_assessment: Assessment
    slot_changes: list[SlotChange]
    source_failures: list[str]
    session: Session


class _Cause(NamedTuple):
    rule_name: str
    description: str


def diff_rule_sets(
    app_context: AppContext,
    space_name: str,
    old_file: YamlFile | None,
    new_file: YamlFile | None,
    replace_scenario_rules: bool = False,
    load_history: bool = False,
) -> RuleSetDiff:
    """Scan the sources of a space, assess it with each of two rule sets, and compare the decisions.

    Args:
        old_file: The rule set before the change, or None for the rule sets as they are deployed.
        new_file: The rule set after the change.
        replace_scenario_rules: Use each file instead of the scenario's rule sets, not in addition to them.
        load_history: Also load the space's history, which `backtest_diff` requires.
    """
    space_config = app_context.get_space_config(space_name)
    session = executor.open_read_session(app_context, space_name, load_history=load_history)
    now = time.time()
    compared_names = [get_rule_set_name(old_file), get_rule_set_name(new_file)]
    unchanged_references = locate_deployed_rule_sets(app_context, space_name, compared_names)

    def load_with_rules(deployed_references: list[RuleSetReference], file: YamlFile | None) -> Settings:
        files = [file] if file else []
        return load_settings(
            app_context.state_directory.resolve_name_or_path(space_config.scenario),
            space_config.strategy,
            rules=deployed_references if replace_scenario_rules else [*deployed_references, *files],
            instead=files if replace_scenario_rules else [],
            name_table_path=app_context.state_directory.find_override_file("names"),
        )

    source_failures = scan_sources(app_context, space_name, session.space, now, will_be_stored=False).failures
    # The second assessment reuses the intermediate results of the first.
    session.space.cache = IncrementalCache(is_enabled=True)
    content_updater = ContentUpdater(
        session, load_with_rules(unchanged_references, new_file), now, will_be_stored=False
    )
    new_assessment = content_updater.read_and_assess(PLAN_BUDGET._replace(text_test_seconds=math.inf))
    if old_file:
        old_settings = load_with_rules(unchanged_references, old_file)
    else:
        all_references = locate_deployed_rule_sets(app_context, space_name, excluded_names=())
        old_settings = load_with_rules(all_references, file=None)
    old_assessment = session.assess_space(old_settings, now)

    document_mask = new_assessment.facts.present_document_mask
    slot_changes: list[SlotChange] = []
    for slot in SLOT_DEFAULTS:
        slot_changes += _iter_slot_changes(old_assessment.decisions, new_assessment.decisions, slot, document_mask)
    return RuleSetDiff(old_assessment, new_assessment, slot_changes, source_failures, session)


def backtest_diff(
    diff: RuleSetDiff, split_count: int = 20, window_seconds: float = 90 * SECONDS_PER_DAY
) -> BacktestResult:
    """Backtest the old and the new policy of `diff`, which must have been computed with `load_history`."""
    settings = require_settings(diff.new_assessment)
    policies = {
        "before": diff.old_assessment.decisions.policy,
        "after": diff.new_assessment.decisions.policy,
    }
    return backtest_policies(
        diff.session, settings, policies, split_count, window_seconds, overrides_by_policy={}, source_failures=[]
    )


def evaluate_without_restrictions(app_context: AppContext, space_name: str, lint_scope: LintScope) -> DecisionTable:
    """Scan the sources of a space, and return what the rules of `lint_scope` decide without holds or other guards."""
    session = executor.open_read_session(app_context, space_name)
    now = time.time()
    scan_sources(app_context, space_name, session.space, now, will_be_stored=False)
    default_settings = load_settings(name_table_path=app_context.state_directory.find_override_file("names"))
    settings = replace(
        default_settings,
        policy=lint_scope.compile_result.require_valid(),
        buoyancy=lint_scope.scenario.buoyancy,
        preservation=lint_scope.scenario.preservation,
    )
    return assess_facts(Facts(session.space, now), settings).decisions


def _iter_slot_changes(
    old_decisions: DecisionTable, new_decisions: DecisionTable, slot: str, document_mask: Mask
) -> Iterator[SlotChange]:
    """Group the documents whose `slot` differs by old value, new value and cause."""
    old_values = old_decisions.slot_values[slot]
    new_values = new_decisions.slot_values[slot]
    changed_rows = np.flatnonzero(document_mask & (old_values != new_values))
    if len(changed_rows) == 0:
        return

    causes = _find_causes(old_decisions, new_decisions, slot, changed_rows)
    group_keys = np.stack([old_values[changed_rows], new_values[changed_rows], causes.codes], axis=1)
    _, first_indices, group_numbers = np.unique(group_keys, axis=0, return_index=True, return_inverse=True)
    for group_number, first_index in enumerate(first_indices.tolist()):
        sample_rows = changed_rows[[first_index]]
        cause: _Cause = causes[first_index]
        yield SlotChange(
            slot=slot,
            old_value=old_decisions.decode_slot_values(slot, sample_rows)[0],
            new_value=new_decisions.decode_slot_values(slot, sample_rows)[0],
            rule_name=cause.rule_name,
            cause=cause.description,
            rows=changed_rows[group_numbers == group_number],
        )


def _find_causes(
    old_decisions: DecisionTable, new_decisions: DecisionTable, slot: str, rows: RowIndices
) -> DictionaryColumn:
    """Return a column with the `_Cause` of the change of `slot` for each of `rows`.

    Causes are assigned from the least to the most informative, so a later one overwrites an earlier one.
    """
    default_cause = _Cause("", "follows the other files of its move unit")
    codes = np.zeros(len(rows), np.int32)
    causes = DictionaryColumn(codes, ValueDictionary([default_cause]))

    def assign_cause(mask: Mask, rule_name: str, description: str) -> None:
        causes.codes[mask] = causes.dictionary.get_or_create_code(_Cause(rule_name, description))

    for rule, winner_mask in _iter_winning_rules(new_decisions, slot, rows):
        assign_cause(winner_mask, rule.name, "now wins")
    for rule, winner_mask in _iter_winning_rules(old_decisions, slot, rows):
        still_proposed_mask = _mask_same_proposal(new_decisions, rule, slot, rows)
        assign_cause(winner_mask & ~still_proposed_mask, rule.name, "no longer proposes it")
    for rule, winner_mask in _iter_winning_rules(new_decisions, slot, rows):
        already_proposed_mask = _mask_same_proposal(old_decisions, rule, slot, rows)
        assign_cause(winner_mask & ~already_proposed_mask, rule.name, "now proposes it")
    if slot == "action":
        for rule, forbidden_mask in _iter_forbidding_rules(old_decisions, new_decisions, rows):
            assign_cause(forbidden_mask, rule.name, "no longer forbids it")
        for rule, forbidden_mask in _iter_forbidding_rules(new_decisions, old_decisions, rows):
            assign_cause(forbidden_mask, rule.name, "now forbids it")
    assign_cause(new_decisions.unresolved_mask[rows], "", "stays as it is because of an unresolved conflict")
    return causes


def _iter_winning_rules(decisions: DecisionTable, slot: str, rows: RowIndices) -> Iterator[tuple[Rule, Mask]]:
    """Yield each rule that determines the final value of `slot` for some of `rows`, with a mask over `rows`."""
    for rule in reversed(decisions.winner_bitsets[slot]):
        has_proposed_value = decisions.slot_values[slot][rows] == rule.proposed_values[slot]
        winner_mask = decisions.get_winner_mask(slot, rule)[rows] & has_proposed_value
        if winner_mask.any():
            yield rule, winner_mask


def _iter_forbidding_rules(
    decisions: DecisionTable, other_decisions: DecisionTable, rows: RowIndices
) -> Iterator[tuple[Rule, Mask]]:
    """Yield each `forbid` rule of `decisions`, with a mask of the `rows` where it forbids the other action."""
    for rule in decisions.forbid_bitsets:
        is_forbidden_action = other_decisions.slot_values["action"][rows] >= (rule.min_forbidden_harm or 0)
        yield rule, decisions.get_applicable_mask(rule)[rows] & is_forbidden_action


def _mask_same_proposal(decisions: DecisionTable, rule: Rule, slot: str, rows: RowIndices) -> Mask:
    """Return a mask of the `rows` for which a rule of `decisions` with the name of `rule` proposes the same value."""
    mask = np.zeros(len(rows), bool)
    for other_rule in decisions.fired_bitsets:
        if other_rule.name == rule.name and other_rule.proposed_values.get(slot) == rule.proposed_values[slot]:
            mask |= decisions.get_fired_mask(other_rule)[rows]
    return mask
