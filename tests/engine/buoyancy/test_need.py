"""Tests the `need` forecast and its use in rules."""

import random
import re
from datetime import UTC, datetime

import numpy as np
import pytest
from support.filesystem import SECONDS_PER_DAY
from support.history_generator import FROZEN_TIME, build_event, generate_history

from ebbtide.engine import BadInput, assess, load_settings
from ebbtide.engine.policy.ruleset_schema import RuleSetSpec
from ebbtide.engine.settings import RULESETS_DIRECTORY, list_builtin_names, read_rule_set_file

SETTINGS = load_settings()


def compute_need_by_id(events, window_days, now=FROZEN_TIME):
    facts = assess(SETTINGS, (), events, now=now).facts
    probabilities = facts.get_need_probabilities(window_days * SECONDS_PER_DAY)
    return dict(zip(facts.ids, probabilities.tolist(), strict=True))


def make_timestamp(year, month, day=1):
    return datetime(year, month, day, tzinfo=UTC).timestamp()


def find_matching_ids(cli, write_rules, condition):
    """Return the ids of the documents that a rule with `condition` would archive."""
    rule_file = write_rules((condition, {"action": "archive"}))
    records = cli("plan", "--json", "--rules", rule_file).records
    return {record["id"] for record in records if record.get("action") == "archive"}


@pytest.mark.parametrize("monthly_rate", [0.002, 0.4])
def test_need_is_calibrated_to_usage_rate(frozen_clock, monthly_rate):
    rng = random.Random(2)
    events = [build_event(2000 + index / 10, f"d{index}", "create") for index in range(400)]
    for month in range(60):
        for index in range(400):
            if rng.random() < monthly_rate:
                events.append(build_event(30 * month + rng.uniform(0, 30), f"d{index}"))

    need_by_id = compute_need_by_id(events, window_days=30)

    assert np.mean(list(need_by_id.values())) == pytest.approx(monthly_rate, abs=0.006, rel=0.15)


def test_need_increases_with_window(frozen_clock):
    events = generate_history()

    need_by_window = np.array(
        [list(compute_need_by_id(events, window_days).values()) for window_days in (1, 7, 20, 90, 365, 4000)]
    )

    assert (np.diff(need_by_window, axis=0) >= 0).all()
    assert (need_by_window[0] < need_by_window[-1]).all()
    assert 0 < need_by_window.min() < need_by_window.max() <= 1


def test_seasonal_directory_has_high_need_only_in_season():
    rng = random.Random(3)
    events = [
        {"time": make_timestamp(2019, 1) + index * SECONDS_PER_DAY, "resource": f"other/{index}", "action": "create"}
        for index in range(300)
    ]
    for year in range(2020, 2025):
        for index in range(12):
            view_time = make_timestamp(year, 3, 10) + rng.uniform(0, 30) * SECONDS_PER_DAY
            events.append({"time": view_time, "resource": f"tax/{index}", "action": "view"})
    events.append({"time": make_timestamp(2024, 3, 20), "resource": "tax/newest", "action": "create"})

    need_in_february = compute_need_by_id(events, window_days=90, now=make_timestamp(2025, 2))
    need_in_july = compute_need_by_id(events, window_days=90, now=make_timestamp(2025, 7))

    assert need_in_february["tax/3"] > 0.7
    assert need_in_february["tax/newest"] > 0.7
    assert need_in_february["other/3"] < 0.05
    assert need_in_july["tax/3"] < 0.25


def test_seasonality_applies_all_year_for_one_year_window(frozen_clock, cli, write_file, write_rules):
    tax_ids = [f"tax/{index}" for index in range(10)]
    yearly_events = [build_event(40 + 365 * year, tax_id, "view") for tax_id in tax_ids for year in range(9)]
    unrelated_events = [build_event(5 * index, f"once/{index}", "create") for index in range(600)]
    cli("import", write_file("events.jsonl", yearly_events + unrelated_events))

    assert find_matching_ids(cli, write_rules, "need(1y) > 50%") >= set(tax_ids)


def test_short_history_sets_lower_bound(frozen_clock):
    need_by_id = compute_need_by_id([build_event(20, "a", "create")], window_days=365)

    assert need_by_id["a"] > 0.2


def test_file_times_alone_set_lower_bound(document_tree):
    for index in range(300):
        document_tree.create_file(f"{index}.txt", age_days=400 + 10 * index)

    plan = document_tree.plan_with_rules(("need(1y) < 20%", "archive"))
    explanation = " ".join(document_tree.explain_file("7.txt").split())

    assert {record["action"] for record in plan.values()} == {"keep"}
    assert re.search(r"probability of a use within 12 months is \d+%", explanation)


def test_period_after_last_event_is_not_training_data(frozen_clock, cli, write_file, write_rules):
    events = [
        build_event(1500 + 20 * edit_index + document_index % 20, f"d{document_index}")
        for document_index in range(60)
        for edit_index in range(60)
    ]
    cli("import", write_file("events.jsonl", events))

    assert len(find_matching_ids(cli, write_rules, "need(90d) > 10%")) == 60


@pytest.mark.parametrize("condition", ["need < 2%", "need(2) < 2%", "need(0d) < 2%"])
def test_need_requires_positive_duration(write_rules, condition):
    rule_file = write_rules((condition, {"action": "archive"}))

    with pytest.raises(BadInput, match=r"need\(1y\)"):
        load_settings(rules=[rule_file])


def test_rules_check_reports_need_above_one(cli, write_rules):
    rule_file = write_rules(("need(1y) > 2", {"action": "archive"}))

    assert "never" in cli("rules", "check", rule_file, expect=1).stdout


def test_decide_uses_imported_need(cli, write_rules, write_file):
    rule_file = write_rules(("need(1y) < 2%", {"action": "archive"}))
    facts_file = write_file("facts.jsonl", [{"id": "a", "need": "1%"}, {"id": "b"}])

    records = cli("decide", rule_file, facts_file, "--json").records

    assert [record["action"] for record in records] == ["archive", "keep"]


def test_builtin_rules_with_need_neither_trash_nor_mark():
    for rule_set_name in list_builtin_names(RULESETS_DIRECTORY):
        spec = read_rule_set_file(rule_set_name).parse_model(RuleSetSpec)
        for rule in spec.rules:
            if "need(" in rule.when:
                assert rule.then.action != "trash"
                assert not rule.then.mark
