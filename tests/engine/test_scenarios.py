"""Tests the shipped rule sets, scenarios and JSON schemas."""

import json

import jsonschema
import pytest
import yaml
from support.filesystem import PROJECT_ROOT

from ebbtide.engine.settings import RULESETS_DIRECTORY, SCENARIOS_DIRECTORY, list_builtin_names

OFFICE_CSV_PATHS = sorted((PROJECT_ROOT / "tests/data/office").glob("*.csv"))
OFFICE_SPACE_OPTION = ("--space", "office")
PLAN_DATE = "2027-01-01"
VALID_RULE = {"name": "r", "when": True, "then": {"copies": 2, "mark": "m", "forbid": "trash"}}


@pytest.fixture
def office_space(cli):
    """Create the space `office`, and import the case study into it."""
    cli("spaces", "add", "office", "--scenario", "professional")
    cli("import", *OFFICE_CSV_PATHS, *OFFICE_SPACE_OPTION)


def load_schema(cli, *file_kind):
    """Return the schema for one kind of file, or the combined schema if `file_kind` is omitted."""
    return json.loads(cli("rules", "schema", *file_kind).stdout)


def load_yaml_as_json(path):
    """Load `path` as an editor does before validating it: with typed scalars, but with dates as strings."""
    return json.loads(json.dumps(yaml.safe_load(path.read_text()), default=str))


@pytest.mark.parametrize("rule_set_name", list_builtin_names(RULESETS_DIRECTORY))
def test_shipped_rule_set_passes_check_and_tests(cli, rule_set_name):
    cli("rules", "check", rule_set_name)
    # A rule that no test fires is reported as a record without `passed`.
    results = cli("rules", "test", rule_set_name, "--json").records
    assert [result for result in results if not result.get("passed")] == []


@pytest.mark.parametrize("scenario", ["desktop", "professional", "photos", "publishing", "social"])
def test_stricter_strategy_moves_a_superset(cli, scenario):
    cli("import", *OFFICE_CSV_PATHS)
    moved_ids = {}
    for strategy in ("conservative", "balanced", "focused"):
        options = ("--scenario", scenario, "--strategy", strategy)
        cli("rules", "check", *options)
        decisions = cli("plan", *options, "--at", PLAN_DATE, "--json").records
        moved_ids[strategy] = {decision["id"] for decision in decisions if decision["action"] != "keep"}
        trashed_categories = {decision["category"] for decision in decisions if decision["action"] == "trash"}
        assert "gold" not in trashed_categories
    assert moved_ids["conservative"] <= moved_ids["balanced"] <= moved_ids["focused"]


def test_case_study_plan(cli, office_space):
    decisions = cli("plan", *OFFICE_SPACE_OPTION, "--at", PLAN_DATE, "--json").records

    archived_ids = {decision["id"] for decision in decisions if decision["action"] == "archive"}
    assert {"atlas/Measurements.zip", "reports/Sales report 2025 Q4.pdf", "atlas/Flight to Lisbon.pdf"} <= archived_ids
    assert not archived_ids & {"reports/Sales report 2026 Q1.pdf", "beacon/Background paper.pdf"}
    trashed_ids = [decision["id"] for decision in decisions if decision["action"] == "trash"]
    assert trashed_ids == ["downloads/viewer-setup.exe"]
    [contract] = [decision for decision in decisions if decision["id"] == "atlas/Contract.pdf"]
    assert contract["category"] == "gold"
    assert contract["copies"] == 2


def test_case_study_hold_clears_overdue_invoice(cli, office_space):
    invoice_id = "accounts/Invoice 2014-031.pdf"
    cli("plan", *OFFICE_SPACE_OPTION)
    assert "Invoice 2014-031" in cli("status", *OFFICE_SPACE_OPTION).stdout

    cli("hold", "add", invoice_id, *OFFICE_SPACE_OPTION)
    cli("plan", *OFFICE_SPACE_OPTION)

    overdue_ids = cli("status", *OFFICE_SPACE_OPTION, "--json").records[0]["overdue"]
    assert "hiring/Application 17.pdf" in overdue_ids
    assert invoice_id not in overdue_ids


@pytest.mark.parametrize(
    ("file_kind", "directory"), [("ruleset", RULESETS_DIRECTORY), ("scenario", SCENARIOS_DIRECTORY)]
)
def test_schema_accepts_shipped_files(cli, file_kind, directory):
    for schema in (load_schema(cli), load_schema(cli, file_kind)):
        for path in directory.glob("*.yaml"):
            jsonschema.validate(load_yaml_as_json(path), schema)


def test_schema_rejects_invalid_rules(cli):
    schema = load_schema(cli)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid({"name": "a", "rules": [VALID_RULE]})
    for invalid_keys in ({"then": {"action": "delete"}}, {"prio": 1}, {"when": ""}, {"then": {"forbid": "keep"}}):
        assert not validator.is_valid({"name": "a", "rules": [VALID_RULE | invalid_keys]})
