"""Tests the evaluation and explanation of valid rule sets."""

import pytest

from ebbtide.engine import decide, load_policy

NOW = "2027-01-01"
RECORDS = [
    {"id": "ann", "kind": "person", "role": "boss"},
    {"id": "atlas", "kind": "project", "status": "closed"},
    {"id": "mail", "kind": "email", "author": "ann"},
    {
        "id": "report",
        "path": "/docs/Report.PDF",
        "size": "2MB",
        "tags": ["Tax", "2019"],
        "created": "2020-01-01",
        "idle": "100d",
        "buoyancy": 0.02,
        "attached_to": "mail",
        "project": ["atlas"],
    },
]
EVENTS = [
    {"time": "2026-12-01", "resource": "atlas", "action": "closed"},
    {"time": "2026-12-30", "resource": "report", "action": "view"},
]


@pytest.mark.parametrize(
    ("condition", "expected_truth"),
    [
        ("size == 2000kB and size < 2MiB and size > 1 MB", True),
        ("buoyancy == 2% and -buoyancy < 0", True),
        ("3mo < idle <= 100d and idle > 0 and idle / 1d == 100", True),
        ('created < 2020-01-02 and created + 2555d < now and age > 7y and created == "2020-01-01"', True),
        ('name like "*.pdf" and ext == ".PDF" and ext in ["pdf", "doc"] and "Rep" in name', True),
        ('tags like "tax" and "2019" in tags and "x" not in tags and name not like ["a*", "b*"]', True),
        ('attached_to.author.role == "boss" and project == "atlas" and "atlas" in project', True),
        ('all(project, since("closed") > 30d) and events("view", 1w) == 1 and count(project) == 1', True),
        ('any(attached_to, count(attachments, size > 1MB) == 1) and author.role != "boss"', True),
        ('tags like [2019] and name not in [2019, "x"]', True),
        ("size in [1MB, 2MB] and not size in [3MB]", True),
        ('type == "" and not has(type) and not has(modified)', True),
        ('since("shared") > 1d', False),
        ('since("shared") != 1d', False),
        ('since("shared") not in [1d]', False),
        ("all(author, true) or any(author, true) or count(author, true) > 0", False),
        ("preservation_value > 0.5 and size > 1GB", False),
        ("preservation_value > 0.5", None),
        ("modified < now", None),
        ("size / 0 > 1", None),
        ("reviewed", None),
        ("reviewed == false", None),
        ("attached_to.size > 1", None),
    ],
)
def test_condition_truth(write_rules, condition, expected_truth):
    """None means unknown: neither the condition nor its negation fires, but a forbid applies."""
    path = write_rules(
        (condition, {"category": "gold"}),
        (f"not ({condition})", {"category": "bronze"}),
        (condition, {"forbid": "archive"}),
        ("true", {"action": "trash"}),
        fields={"reviewed": "boolean"},
    )
    categories_by_truth = {True: "gold", False: "bronze", None: None}

    decision = decide(load_policy(path), RECORDS, EVENTS, now=NOW)["report"]

    assert decision.category == categories_by_truth[expected_truth]
    assert decision.action == ("trash" if expected_truth is False else "keep")


def test_yaml_scalars_are_not_implicitly_converted(write_file):
    """YAML 1.1 would read NO and on as booleans, 010 as octal, and 22:30 as base 60."""
    rule_set_text = """
name: r
params: {country: NO, ten: 010, thousand: 1e3, on: 22:30}
rules:
  - {name: a, when: owner == country and size == ten * thousand and status == on, then: {category: gold}}
"""
    policy = load_policy(write_file("r.yaml", rule_set_text))
    record = {"id": "x", "owner": "NO", "size": 10_000, "status": "22:30"}

    assert decide(policy, [record])["x"].category == "gold"


def test_mark_propagates_along_a_long_chain(write_rules):
    path = write_rules(('id == "0" or any(attached_to, safe)', {"mark": "safe"}), ("not safe", {"action": "trash"}))
    chain_starts = (0, 900)
    records = [
        {"id": str(index), "attached_to": None if index in chain_starts else str(index - 1)} for index in range(1000)
    ]

    actions = [decision.action for decision in decide(load_policy(path), records)]

    assert actions == ["keep"] * 900 + ["trash"] * 100


@pytest.fixture
def conflicting_decide_args(write_rules, write_file):
    """The arguments of a `decide` command in which one rule proposes archive and another proposes trash."""
    rules_path = write_rules(("true", {"action": "archive"}), ("true", {"action": "trash"}))
    facts_path = write_file("f.jsonl", [{"id": "x"}])
    return "decide", rules_path, facts_path, "--json"


def test_shipped_meta_rules_prefer_less_harmful_action(cli, conflicting_decide_args):
    assert cli(*conflicting_decide_args).records[0]["action"] == "archive"


def test_unresolved_conflict_is_reported_and_keeps_document(cli, conflicting_decide_args):
    result = cli(*conflicting_decide_args, "--own-meta-only")

    assert result.records[0]["action"] == "keep"
    assert result.records[0]["conflicts"] == ["action"]
    assert "proposes archive and r1" in result.stderr


def explain_report(rules_path):
    """Return the text of each reason for the decision on the record "report", keyed by subject."""
    explanation = decide(load_policy(rules_path), RECORDS, EVENTS, now=NOW).explain("report")
    return {reason.subject: reason.text for reason in explanation.reasons}


def test_explanation_traces_forbid_through_marks(write_rules):
    path = write_rules(
        ('kind == "email" and author.role == "boss"', {"mark": "protected"}),
        ("any(attached_to, protected)", {"mark": "protected"}),
        ("protected", {"forbid": "trash"}),
        ('all(project, since("closed") > 7d)', {"action": "archive"}),
        ("size > 1MB", {"action": "trash"}),
    )

    reasons = explain_report(path)

    assert reasons["archive"].endswith("project atlas (closed 31 days ago, over 7 days)")
    assert "forbidden by r2" in reasons["not trash"]
    assert "through r1: attached_to mail (protected, through r0" in reasons["not trash"]
    assert "author ann (role is boss)" in reasons["not trash"]


@pytest.mark.parametrize(
    ("condition", "expected_details"),
    [
        ("7d < idle and idle <= 6mo", "idle is 3 months, over 7 days, at most 6 months"),
        ('project == "atlas"', "project atlas"),
        ('not since("shared") > 7d', "never shared"),
        (
            'any(project, since("closed") > 7d) and any(project, since("closed") < 40d)',
            "project atlas (closed 31 days ago, over 7 days); project atlas (closed 31 days ago, under 40 days)",
        ),
    ],
    ids=["merged thresholds", "member id omitted", "missing event", "separate quantifiers"],
)
def test_explanation_clauses(write_rules, condition, expected_details):
    reasons = explain_report(write_rules((condition, {"action": "archive"})))

    _, _, details = reasons["archive"].partition(": ")
    assert details == expected_details
