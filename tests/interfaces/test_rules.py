"""Pins the JSON output and storage of the commands that check, compare and deploy rule sets."""

import pytest

RULE_SET = """
name: office
params: {idle_limit: 1y}
rules:
  - name: archive-idle
    when: ext == "txt" and idle > idle_limit
    then: {action: archive}
    priority: 10
    because: It is not in use.
  - name: preserve-markdown
    when: ext == "md"
    then: {category: gold, visibility: pin, copies: 1}
tests:
  - name: an idle file is archived
    given: [{id: a, ext: txt, idle: 2y}]
    expect: {a: {action: archive}}
"""


@pytest.fixture
def rule_file(document_tree, write_file):
    """Plan a space, and return the path of a rule set that changes its decisions."""
    document_tree.create_file("old.txt", 400)
    document_tree.create_file("thesis.md", 400)
    document_tree.create_plan()
    return write_file("office.yaml", RULE_SET)


def test_examining(recorder, rule_file, write_file, write_rules):
    recorder.run_command("rules new", "draft")
    recorder.run_command("rules check", write_rules(("sise > 1", {"action": "archive"})), expect=2)
    overlapping_rules = write_rules(("size > 1", {"action": "archive"}), ("size > 2", {"action": "keep"}))
    recorder.run_command("rules check", overlapping_rules, expect=1)
    recorder.run_command("rules test", rule_file)
    recorder.run_command("rules test", write_file("failing.yaml", RULE_SET.replace("idle: 2y", "idle: 2d")), expect=1)
    recorder.run_command("rules diff", rule_file)
    facts = write_file("facts.jsonl", [{"id": "a", "ext": "txt", "idle": "2y", "size": 5}, {"id": "b", "ext": "md"}])
    recorder.run_command("decide", rule_file, facts)
    recorder.run_command("decide --explain", "a", rule_file, facts)
    recorder.run_command("decide --own-meta-only", overlapping_rules, facts, expect=None)
    recorder.assert_snapshots("rules")


def test_deploying(recorder, rule_file, write_file):
    recorder.run_command("rules add", rule_file, "--force")
    recorder.run_command("rules add", write_file("office.yaml", RULE_SET.replace("1y", "6mo")), "--force")
    recorder.run_command("plan")
    recorder.run_command("rules")
    recorder.run_command("rules list")
    recorder.run_command("rules show", "office")
    recorder.run_command("rules restore", "office")
    recorder.run_command("rules history", "office")
    recorder.run_command("rules remove", "office")
    group_rule_file = write_file("finance.yaml", RULE_SET.replace("name: office", "name: finance\nlayer: group"))
    recorder.run_command("rules add", group_rule_file, "--force", "--group", "finance")
    recorder.run_command("rules list --all")
    recorder.run_command("audit")
    recorder.assert_snapshots("deploying")


def test_crosscheck(recorder, rule_file):
    pytest.importorskip("durable")
    recorder.run_command("rules crosscheck", rule_file)
    recorder.assert_snapshots("crosscheck")
