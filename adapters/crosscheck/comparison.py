"""Compares Ebbtide's decisions on a sample of documents with those of the durable-rules reference engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ebbtide.adapters.crosscheck.client import ReteClient
from ebbtide.adapters.crosscheck.reference_engine import OutputValue, ReferenceEngine, decode_slot_value
from ebbtide.adapters.crosscheck.translation import ConditionTranslator, UntranslatableConditionError
from ebbtide.engine.policy.decisions import DecisionTable
from ebbtide.engine.policy.rules import MetaRule, Rule
from ebbtide.engine.space.schema import SLOT_DEFAULTS

_SAMPLED_ROWS_PER_RULE = 3
_SLOTS_RESET_BY_CONFLICT = ("visibility", "action")  # an unresolved conflict in any slot resets these to their defaults


@dataclass(frozen=True)
class DecisionMismatch:
    """A slot of one document on which the engines disagree. The field names are keys of the JSON output."""

    id: str
    slot: str
    ours: OutputValue | None  # the value that Ebbtide decided
    theirs: OutputValue  # the value that durable-rules decided


def find_untranslatable_rules(rules: Sequence[Rule | MetaRule]) -> dict[Rule | MetaRule, str]:
    """Return the `rules` that durable-rules cannot evaluate, each with the reason."""
    reasons_by_rule = {}
    for rule in rules:
        try:
            ConditionTranslator().translate_condition(rule.condition)
        except UntranslatableConditionError as error:
            reasons_by_rule[rule] = str(error)
    return reasons_by_rule


def sample_document_rows(decisions: DecisionTable, sample_size: int) -> list[int]:
    """Return a deterministic sample of at most `sample_size` document rows.

    It starts with a few documents for each rule, so that rarely firing rules are covered, and continues at random.
    """
    rng = np.random.default_rng(0)
    document_mask = decisions.evaluator.facts.present_document_mask
    samples = []
    for rule in decisions.fired_bitsets:
        fired_rows = np.flatnonzero(decisions.get_fired_mask(rule) & document_mask)
        samples.append(rng.permutation(fired_rows)[:_SAMPLED_ROWS_PER_RULE])
    samples.append(rng.permutation(np.flatnonzero(document_mask))[:sample_size])
    distinct_rows = list(dict.fromkeys(np.concatenate(samples).tolist()))
    return distinct_rows[:sample_size]


def find_mismatches(client: ReteClient, decisions: DecisionTable, rows: list[int]) -> Iterator[DecisionMismatch]:
    """Decide `rows` with durable-rules, and yield each slot value that differs from the one in `decisions`.

    `decisions` must have been computed without move restrictions, which the reference engine does not implement.
    """
    policy = decisions.policy
    meta_rules = [meta_rule for stratum in policy.strata for meta_rule in stratum.meta_rules]
    reference_engine = ReferenceEngine(client, decisions, find_untranslatable_rules([*policy.rules, *meta_rules]))
    # Decide every slot before comparing any, so that `conflict_rows` is complete.
    reference_values_by_slot = {slot: reference_engine.decide_output(slot, rows) for slot in SLOT_DEFAULTS}
    for slot, reference_values in reference_values_by_slot.items():
        engine_values = decisions.decode_slot_values(slot, np.array(rows, int))
        for row, engine_value, reference_value in zip(rows, engine_values, reference_values, strict=True):
            if row in reference_engine.conflict_rows and slot in _SLOTS_RESET_BY_CONFLICT:
                reference_value = decode_slot_value(slot, SLOT_DEFAULTS[slot])
            # The engines represent "no value" differently.
            if (engine_value or None) != (reference_value or None):
                thing_id = decisions.evaluator.facts.ids[row]
                yield DecisionMismatch(thing_id, slot, ours=engine_value, theirs=reference_value)
