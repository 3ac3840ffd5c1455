"""Tests that `rules check` reports each kind of mistake, and reports no false positives."""

import random
import re

import numpy as np
import pytest
from support.policy_generator import (
    NOW,
    generate_closed_events,
    generate_records,
    generate_rule_sets,
    serialize_rule_set,
)

from ebbtide.engine import decide, load_policy
from ebbtide.engine.space.schema import VALUES_BY_SLOT

ONE_COPY = {"copies": 1}
ARCHIVE = {"action": "archive"}
TRASH = {"action": "trash"}
FORBID_TRASH = {"forbid": "trash"}
PREFER_LESS_HARM = [{"name": "gentler", "prefer": "this.harm < other.harm"}]
PREFER_MORE_HARM = [{"name": "harsher", "prefer": "this.harm > other.harm"}]

# Both rules fire for a tagged, idle document between 1 MB and 2 MB.
ARCHIVE_LARGE_RULE = ('size > 1MB and "x" in tags', ARCHIVE)
TRASH_SMALL_RULE = ("idle > 1y and size < 2MB", TRASH)

RULE_SET_WITH_MANY_MISTAKES = """\
name: office
descripton: typed in haste
rules:
  - {name: typo, when: autor.role == "boss", then: {mark: guarded}}
  - {name: reader, when: guarded, then: {forbid: trash}}
  - {name: unit, when: idle > 90, then: {action: archive}}
  - {name: value, when: size > 1, then: {category: glod}}
  - {name: one, when: not b, then: {mark: a}}
  - {name: two, when: a, then: {mark: b}}
  - {name: three, when: visibility == "pin", then: {visibility: hide}}
  - {name: never, when: size > 2 and size < 1, then: {copies: 1}}
  - {name: never, when: size > 2, then: {copies: 1}}
  - {name: comma, when: any(author, has(role)), then: {copies: 1}}
  - {name: empty, when: "", then: {copies: 1}}
  - {name: all, when: "true", then: {action: trash}}
"""


@pytest.fixture
def check_rules(cli, write_rules):
    """Return a function that runs `rules check` on (condition, effect) pairs and returns the findings."""

    def run_check(*rules, **rule_set_keys):
        result = cli("rules", "check", write_rules(*rules, **rule_set_keys), "--json", expect=None)
        assert bool(result.exit_status) == bool(result.records)
        return result.records

    return run_check


def list_kinds(findings):
    return [finding["kind"] for finding in findings]


@pytest.mark.parametrize(
    "condition",
    [
        "size > 10MB and size < 1MB",
        "size > 5 and size < 6",
        "buoyancy > 1",
        "idle < 0",
        "false",
        'kind == "person"',
        'type == "a" and type in ["b", "c"]',
        'name like "*.pdf" and name like "*.doc"',
        '"a" in tags and not has(tags)',
        "size / 1MB > 5 and size < 5MB",
        "now - created > 2y and created > now - 1y",
        'since("closed") > 1y and since("closed") < 1d',
        'not has(author) and author.role == "boss"',
        'all(project, status == "closed") and any(project, status == "active")',
        "count(author) > 2 and not has(author)",
        "rank(size, owner) < 1",
        'category == "silver" and preservation_value < 0.3',
        "(idle > 2y or idle < 1d) and 1w < idle < 1y",
    ],
)
def test_unsatisfiable_condition_never_fires(check_rules, condition):
    assert list_kinds(check_rules((condition, ONE_COPY))) == ["never-fires"]


@pytest.mark.parametrize(
    "condition",
    [
        "size > 5 and size < 7",
        "buoyancy >= 1",
        "0.1 < buoyancy < 0.1000001",
        'name like "a*" and name like "*.doc" and "q" in name and name not like "ab*"',
        'name like "[a-c]??.tx[!a]"',
        '"a" in tags and "b" in tags and tags like "c*"',
        'author.role == "boss" and author.role == "legal"',
        "created > 2026-12-01 and created + 10y < now",
        "now > 2090-01-01",
        "size * 3 + 1 == 22",
        "size > 2 * links_to.size and size < 3",
        "count(linked_from, idle < 30d) > 500",
        'not has(size) and not since("closed") > 0',
        'category == "bronze" and copies == 1',
        "switched_on",
    ],
)
def test_narrow_satisfiable_condition_is_accepted(check_rules, condition):
    rules = [(condition, {"visibility": "hide"}), ("idle > 1y", ONE_COPY)]

    assert check_rules(*rules, params={"switched_on": "false"}) == []


def test_recursive_mark_without_base_case_never_fires(check_rules):
    findings = check_rules(("any(attached_to, safe)", {"mark": "safe"}), ("safe", FORBID_TRASH))

    assert list_kinds(findings) == ["never-fires"] * 2


def test_always_outranked_rule_never_wins(check_rules):
    (finding,) = check_rules(("size > 1MB", ARCHIVE), ("size > 1GB and idle > 1y", TRASH), meta=PREFER_LESS_HARM)

    assert "'r1' can never win: wherever it proposes trash, r0" in finding["message"]
    assert finding["example"].keys() == {"kind", "size", "idle"}


def test_always_forbidden_rule_never_wins(check_rules):
    (finding,) = check_rules(("idle < 1y", {"forbid": "archive"}), ("idle >= 1y", FORBID_TRASH), ("idle > 3d", TRASH))

    assert re.search(r"r[01] .* or r[01] .* forbids that", finding["message"])


def test_sometimes_outranked_rule_is_accepted(check_rules):
    assert check_rules(("size > 1MB and idle > 2y", ARCHIVE), ("size > 1GB", TRASH), meta=PREFER_LESS_HARM) == []


def test_rule_wins_where_its_blocker_is_forbidden(check_rules):
    rules = [("idle > 1y", TRASH), ("idle > 2y", ARCHIVE)]

    assert list_kinds(check_rules(*rules, meta=PREFER_MORE_HARM)) == ["never-wins"]
    assert check_rules(*rules, ("has(tags)", FORBID_TRASH), meta=PREFER_MORE_HARM) == []


@pytest.mark.parametrize(
    ("silver_condition", "expected_gaps"),
    [
        ("0.4 <= preservation_value < 0.8", []),
        ("0.5 <= preservation_value < 0.8", ["lies between 0.4 and 0.5"]),
        ("0.4 < preservation_value < 0.8", ["is exactly 0.4"]),
        ('0.4 <= preservation_value < 0.8 and kind != "file"', ["lies between 0.4 and 0.8"]),
    ],
)
def test_gap_between_category_thresholds(check_rules, silver_condition, expected_gaps):
    findings = check_rules(
        ("preservation_value >= 0.8", {"category": "gold"}),
        (silver_condition, {"category": "silver"}),
        ("preservation_value < 0.4", {"category": "bronze"}),
    )

    gaps = [finding["message"].partition("preservation_value ")[2] for finding in findings]
    assert gaps == expected_gaps


@pytest.mark.parametrize(
    "condition",
    [
        "true",
        "size > 0",
        'name like "*"',
        "idle > 1y or idle <= 1y",
        "buoyancy <= 1",
        "idle > 1s",
        "created < now + 10y",
    ],
)
def test_only_unconditional_action_matches_everything(check_rules, condition):
    assert list_kinds(check_rules((condition, TRASH))) == ["matches-everything"]
    assert check_rules((condition, FORBID_TRASH)) == []
    assert check_rules((f"({condition}) and has(tags)", TRASH)) == []


def test_conflict_example_reproduces_the_conflict(check_rules, write_rules):
    (finding,) = check_rules(ARCHIVE_LARGE_RULE, TRASH_SMALL_RULE)
    assert finding["kind"] == "conflict"

    policy = load_policy(write_rules(ARCHIVE_LARGE_RULE, TRASH_SMALL_RULE), shipped_meta=False)
    (decision,) = decide(policy, [{"id": "example", **finding["example"]}])
    assert decision.conflicts == ("action",)


def test_conflict_resolved_by_meta_rule_is_accepted(check_rules):
    assert check_rules(ARCHIVE_LARGE_RULE, TRASH_SMALL_RULE, meta=PREFER_LESS_HARM) == []


def test_disjoint_rules_do_not_conflict(check_rules):
    assert check_rules(ARCHIVE_LARGE_RULE, ("idle > 1y and size < 1MB", TRASH)) == []


def test_partially_resolved_conflict_is_reported(check_rules):
    meta_rules = [{"name": "small", "prefer": "size < 1.5MB and this.harm < other.harm"}]

    assert list_kinds(check_rules(ARCHIVE_LARGE_RULE, TRASH_SMALL_RULE, meta=meta_rules)) == ["conflict"]


def test_legal_keep_rule_suggests_forbid(check_rules):
    (finding,) = check_rules(('type == "contract"', {"action": "keep"}), layer="legal")

    assert finding["kind"] == "legal-keep"
    assert "forbid" in finding["hint"]


def test_misspelt_values_are_reported(check_rules):
    condition = 'type == "contarct" and author.role == "Boss" and since("viewed") > 1d'

    findings = check_rules((condition, {"action": "keep"}), layer="legal")

    assert sorted(list_kinds(findings)) == ["legal-keep", "misspelt", "misspelt", "misspelt"]


def test_unmatchable_patterns_are_reported(check_rules):
    findings = check_rules(('name == "*.pdf" or name like "*/a/*" or path like "Old/*"', ONE_COPY))

    assert list_kinds(findings) == ["misspelt"] * 3


def test_tested_or_dissimilar_value_is_not_a_typo(check_rules):
    tests = [{"name": "t", "given": [{"id": "a", "type": "contracts"}], "expect": {"a": {"copies": 1}}}]

    assert check_rules(('type == "contracts" or type == "blog"', ONE_COPY), tests=tests) == []


def test_one_run_reports_all_mistakes_without_cascading(cli, write_file):
    rule_file = write_file("office.yaml", RULE_SET_WITH_MANY_MISTAKES)

    findings = cli("rules", "check", rule_file, "--json", expect=2).records

    assert [finding["line"] for finding in findings] == [2, 4, 6, 7, 8, 10, 11, 12, 13, 14, 15]


def test_space_rules_fill_gap_of_isolated_file(cli, write_rules):
    rule_file = write_rules(
        ("preservation_value >= 0.9", {"category": "gold"}), ("preservation_value < 0.2", {"category": "bronze"})
    )

    assert "a gap" in cli("rules", "check", rule_file, expect=1).stdout
    cli("rules", "check", rule_file, "--space", "default", expect=0)


def test_space_rules_block_rule_that_passes_in_isolation(cli, write_rules):
    rule_file = write_rules(("idle < 3d", ARCHIVE))

    cli("rules", "check", rule_file, expect=0)
    assert "in-use" in cli("rules", "check", rule_file, "--space", "default", expect=1).stdout


def get_winning_document_mask(assessment, rule):
    """Return the mask of the documents for which `rule` fired and won its slot."""
    decisions = assessment.decisions
    slot = next(slot for slot in rule.proposed_values if slot in VALUES_BY_SLOT)
    fired_mask = decisions.get_fired_mask(rule) & assessment.facts.present_document_mask
    if rule not in decisions.winner_bitsets[slot]:
        return np.zeros_like(fired_mask)
    return fired_mask & decisions.get_winner_mask(slot, rule)


@pytest.mark.parametrize("seed", range(30))
def test_dead_rule_findings_hold_on_random_documents(cli, write_file, seed):
    rng = random.Random(seed)
    rule_files = [write_file(f"{spec['name']}.yaml", serialize_rule_set(spec, rng)) for spec in generate_rule_sets(rng)]
    findings = cli("rules", "check", *rule_files, "--json", expect=None).records
    dead_rule_findings = [finding for finding in findings if finding["kind"] in ("never-fires", "never-wins")]
    policy = load_policy(*rule_files)
    # Each generated file is a single line, so the column identifies a rule.
    rules_by_location = {(rule.location.file, rule.location.column): rule for rule in policy.rules}

    for _ in range(25):
        things = generate_records(rng)
        events = generate_closed_events(rng, things)
        assessment = decide(policy, things, events, now=NOW)
        for finding in dead_rule_findings:
            rule = rules_by_location[finding["file"], finding["column"]]
            if finding["kind"] == "never-wins":
                assert not get_winning_document_mask(assessment, rule).any(), finding
            else:
                assert not assessment.decisions.get_fired_mask(rule).any(), finding
