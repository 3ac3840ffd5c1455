"""Tests the runner of the tests that rule sets contain."""

import pytest

from ebbtide.engine import decide, load_policy

SPELLINGS = ["move", "condense"]


def create_test_spec(expected_forbid):
    return {"name": "t", "given": [{"id": "a", "size": "2MB"}], "expect": {"a": {"forbid": expected_forbid}}}


@pytest.mark.parametrize("expected_forbid", SPELLINGS)
@pytest.mark.parametrize("rule_forbid", SPELLINGS)
def test_forbid_move_equals_forbid_condense(cli, write_rules, rule_forbid, expected_forbid):
    rule_set_path = write_rules(("size > 1MB", {"forbid": rule_forbid}), tests=[create_test_spec(expected_forbid)])
    (result,) = cli("rules", "test", rule_set_path, "--json").records
    assert result["passed"]


@pytest.mark.parametrize("action", ["condense", "archive", "trash"])
def test_forbid_move_blocks_every_move(write_rules, action):
    rule_set_path = write_rules(("size > 5MB", {"forbid": ["trash", "move"]}), ("size > 1MB", {"action": action}))
    assessment = decide(load_policy(rule_set_path), [{"id": "large", "size": "9MB"}, {"id": "small", "size": "2MB"}])
    assert assessment.explain("large").decision.action == "keep"
    assert assessment.explain("small").decision.action == action


def test_failure_uses_the_preferred_spelling(cli, write_rules):
    rule_set_path = write_rules(("size > 1MB", {"forbid": "condense"}), tests=[create_test_spec("trash")])
    assert "but has 'forbid: move'" in cli("rules", "test", rule_set_path, expect=1).stdout


@pytest.mark.parametrize(
    ("size", "event_time", "expected_prefix"),
    [("huge", "2026-01-01", "own.yaml:8:9: given[1]: size:"), ("1MB", "never", "own.yaml:10:9: events[0]: time:")],
)
def test_invalid_record_is_reported_at_its_line(cli, write_file, size, event_time, expected_prefix):
    lines = [
        "name: own",
        "rules:",
        "  - {name: r, when: size > 1MB, then: {forbid: move}}",
        "tests:",
        "  - name: t",
        "    given:",
        "      - {id: a}",
        f"      - {{id: b, size: {size}}}",
        "    events:",
        f"      - {{time: {event_time}, resource: a, action: view}}",
        "    expect: {a: {action: keep}}",
    ]
    assert expected_prefix in cli("rules", "test", write_file("own.yaml", "\n".join(lines)), expect=1).stdout
