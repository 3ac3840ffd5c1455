"""Compares the engine with the reference evaluator on random policies, with shuffled rules, files and things."""

import random

import pytest
from support.filesystem import SECONDS_PER_DAY
from support.policy_generator import (
    DOCUMENT_COUNT,
    NOW,
    STRATA,
    generate_records,
    generate_rule_sets,
    serialize_rule_set,
)
from support.reference_evaluator import SLOT_DEFAULTS, ReferenceEvaluator

from ebbtide.engine import decide, load_policy

CLOSED_RECORD_COUNT = 8
EXPLAINED_DOCUMENT_COUNT = 3


@pytest.mark.parametrize("seed", range(150))
def test_engine_matches_reference_evaluator(seed, write_file):
    rng = random.Random(seed)
    records = generate_records(rng)
    rule_sets = generate_rule_sets(rng)
    use_shipped_meta_rules = seed % 2 == 0
    days_since_closed = {record["id"]: rng.randrange(1, 4) for record in rng.sample(records, CLOSED_RECORD_COUNT)}
    events = [
        {"time": NOW - days * SECONDS_PER_DAY, "resource": id_, "action": "closed"}
        for id_, days in days_since_closed.items()
    ]
    reference = ReferenceEvaluator(records, days_since_closed, rule_sets, STRATA, use_shipped_meta_rules)
    shuffled_rule_sets = rng.sample(rule_sets, len(rule_sets))
    paths = [
        write_file(f"{rule_set['name']}.yaml", serialize_rule_set(rule_set, rng)) for rule_set in shuffled_rule_sets
    ]
    rng.shuffle(records)

    assessment = decide(load_policy(*paths, shipped_meta=use_shipped_meta_rules), records, events, now=NOW)

    decisions = list(assessment)
    assert len(decisions) == DOCUMENT_COUNT
    for decision in decisions:
        slot_values = {slot: getattr(decision, slot) for slot in SLOT_DEFAULTS}
        assert slot_values == reference.get_decision(decision.id), decision.id
        assert bool(decision.conflicts) == (decision.id in reference.conflicting_ids)
    for decision in decisions[:EXPLAINED_DOCUMENT_COUNT]:
        subjects = {reason.subject for reason in assessment.explain(decision.id).reasons}
        explains_alternative = any(subject.startswith("not ") for subject in subjects)
        assert "conflict" in subjects or decision.action in subjects or explains_alternative
