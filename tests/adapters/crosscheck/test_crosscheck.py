"""Tests that durable-rules agrees with Ebbtide's engine, and that the crosscheck detects a disagreement."""

import random
import sys

import numpy as np
import pytest
from support.filesystem import PROJECT_ROOT, SECONDS_PER_DAY
from support.policy_generator import (
    NOW,
    generate_closed_events,
    generate_records,
    generate_rule_sets,
    serialize_rule_set,
)

from ebbtide.adapters.crosscheck.client import start_rete_worker
from ebbtide.adapters.crosscheck.comparison import find_mismatches, sample_document_rows
from ebbtide.engine import decide, load_policy
from ebbtide.engine.policy import evaluator
from ebbtide.engine.settings import SCENARIOS_DIRECTORY, list_builtin_names

pytest.importorskip("durable")


@pytest.fixture
def rule_file(document_tree, write_rules):
    """A rule set that uses addition and calendar arithmetic, for a space with one 400-day-old file."""
    document_tree.create_file("a.txt", age_days=400)
    document_tree.configure_space()
    return write_rules(("size + 5 > 100", {"category": "gold"}), ("created + 1y < now", {"copies": 2}))


@pytest.mark.parametrize("strategy", ["conservative", "focused"])
@pytest.mark.parametrize("scenario", list_builtin_names(SCENARIOS_DIRECTORY))
def test_engines_agree_on_shipped_scenario(cli, scenario, strategy):
    cli("import", *(PROJECT_ROOT / "tests/data/office").glob("*.csv"))

    (summary,) = cli("rules", "crosscheck", "--scenario", scenario, "--strategy", strategy, "--json").records

    assert summary["documents"] == 27
    assert summary["examples"] > 300
    assert summary["differences"] == 0


def test_engines_agree_on_random_policies(write_file):
    with start_rete_worker() as client:
        for seed in range(40):
            rng = random.Random(seed)
            rule_files = [
                write_file(f"{spec['name']}.yaml", serialize_rule_set(spec, rng)) for spec in generate_rule_sets(rng)
            ]
            things = generate_records(rng)
            events = generate_closed_events(rng, things)
            policy = load_policy(*rule_files, shipped_meta=seed % 2 == 0)
            decisions = decide(policy, things, events, now=NOW).decisions
            rows = sample_document_rows(decisions, sample_size=9)

            assert list(find_mismatches(client, decisions, rows)) == [], seed


def test_injected_arithmetic_bug_is_detected(cli, rule_file, monkeypatch):
    monkeypatch.setitem(evaluator._ARITHMETIC_OPERATORS, "+", np.subtract)

    assert "by durable-rules" in cli("rules", "crosscheck", rule_file, expect=1).stdout


def test_injected_calendar_bug_is_detected(cli, rule_file, monkeypatch):
    monkeypatch.setattr(evaluator.date_math, "add_months", lambda times, months: times + months * 40 * SECONDS_PER_DAY)

    assert "by durable-rules" in cli("rules", "crosscheck", rule_file, expect=1).stdout


def test_untranslatable_rules_are_listed_and_skipped(cli, document_tree, write_rules):
    for name in ("setup.exe", "old/a.txt", "lease contract.pdf"):
        document_tree.create_file(name, age_days=900)
    document_tree.create_plan()
    cli("label", document_tree / "old/a.txt", "bronze", "trash")
    rule_file = write_rules(("links_to.size > size", {"copies": 1}), ("buoyancy < 0.00001", {"copies": 3}))

    *skipped_records, summary = cli("rules", "crosscheck", rule_file, "--json").records

    assert [record["untranslatable"] for record in skipped_records] == ["r0", "r1"]
    assert summary["documents"] == 3


def test_import_failure_prints_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "durable_rules_engine", None)

    assert "CPPFLAGS=" in cli("rules", "crosscheck", expect=1).stderr
