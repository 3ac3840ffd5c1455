"""Tests the preferences that `init` collects, labels, and the reasons and forecasts that `explain` reports."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from ebbtide.engine.actions import forecast


def test_init_prompts_and_deploys_preferences(cli, document_tree, set_prompt_answers, home_directory, write_file):
    document_tree.create_file("Family/a.txt", age_days=900)
    document_tree.create_file("b [1].txt", age_days=400)
    document_tree.create_file("setup.exe", age_days=500)
    mail_path = document_tree.create_file("mail.tmp", age_days=600)
    document_tree.create_file("lease contract.pdf", age_days=1)
    cli("import", write_file("mail.jsonl", [{"id": str(mail_path), "author": "ann@example.org"}]))
    set_prompt_answers(
        "/nowhere",  # directory: invalid, so the question is repeated
        document_tree.root,
        "",  # scenario: the default
        "bal",  # strategy: a prefix of "balanced"
        "soon",  # archive_after: invalid, so the question is repeated
        "1 year",
        document_tree / "Family",  # keep
        "Ann@example.org",  # people
        "yes",  # trash
        "3",  # copies
    )

    assert "/nowhere: no such directory" in cli("init").stderr

    plan = {os.path.basename(record["id"]): record for record in cli("plan", "--json").records}
    expected_actions = {"a.txt": "keep", "b [1].txt": "archive", "setup.exe": "trash", "mail.tmp": "keep"}
    assert {name: plan[name]["action"] for name in expected_actions} == expected_actions
    assert plan["lease contract.pdf"]["copies"] == 3
    assert "balanced" in cli("spaces", "list").stdout
    cli("rules", "check", home_directory / "state/rules/space-default/preferences.yaml")


@pytest.mark.parametrize("scenario", ["desktop", "professional", "photos", "publishing", "social"])
def test_init_options_update_previous_answers(cli, document_tree, scenario):
    document_tree.create_file("old.txt", age_days=4000)
    document_tree.create_file("setup.exe", age_days=3000)

    preference_options = ["--archive-after", "never", "--trash", "no", "--copies", 1]
    cli("init", "--folder", document_tree.root, "--scenario", scenario, *preference_options)
    assert {record["action"] for record in document_tree.create_plan().values()} == {"keep"}

    cli("init", "--archive-after", "5y", "--keep", 'set"up, setup')
    actions = {name: record["action"] for name, record in document_tree.create_plan().items()}
    assert actions == {"old.txt": "archive", "setup.exe": "keep"}

    cli("init", "--strategy", "focused")
    assert document_tree.create_plan()["setup.exe"]["action"] == "keep"

    assert "--archive-after" in cli("init", "--archive-after", "90", expect=2).stderr


def test_no_trash_preference_allows_later_override(cli, document_tree, write_file):
    cli("init", "--yes", "--folder", document_tree.root, "--trash", "no")
    rule_set_path = write_file("tweaks.yaml", "name: tweaks\noverride: {downloads_after: 1y}")

    assert "Deployed" in cli("rules", "add", rule_set_path).unwrapped_stdout


def test_label_survives_rename_until_cleared(cli, document_tree):
    path = document_tree.create_file("setup.exe", age_days=900)
    document_tree.create_plan()
    cli("label", path, "gold", "--visibility", "pin", "--reason", "the last of its kind")
    assert "labelled after the plan" in document_tree.apply_plan(expect=1).stderr

    path.rename(document_tree / "old setup.exe")
    decision = document_tree.create_plan("--strategy", "focused")["old setup.exe"]
    assert decision["category"] == "gold"
    assert decision["visibility"] == "pin"
    assert decision["copies"] == 2
    assert "label" in decision["rules"]

    explanation = document_tree.explain_file("old setup.exe")
    assert "your label: set on" in explanation
    assert "the last of its kind" in explanation
    assert "your label takes precedence" in explanation
    assert cli("label", "--json").records[0]["slots"] == {"category": "gold", "visibility": "pin"}

    cli("label", document_tree.root, "--clear")
    assert document_tree.create_plan()["old setup.exe"]["action"] == "trash"


def test_label_overrides_rules_except_forbid_and_legal(cli, document_tree, write_rules):
    for name in ("plain", "legal", "forbidden"):
        document_tree.create_file(name, age_days=100)
    legal_rule_set_path = write_rules(
        ('name == "legal"', {"category": "gold"}),
        ('name == "forbidden"', {"forbid": "trash"}),
        layer="legal",
    )
    user_rule_set_path = write_rules(("true", {"category": "silver", "action": "archive"}), name="user")
    document_tree.configure_space(rules=[legal_rule_set_path, user_rule_set_path])

    assert "trash does not take effect for 1 document" in cli("label", document_tree.root, "bronze", "trash").stderr

    plan = document_tree.create_plan()
    assert {name: (record["category"], record["action"]) for name, record in plan.items()} == {
        "plain": ("bronze", "trash"),
        "legal": ("gold", "trash"),
        "forbidden": ("bronze", "archive"),
    }


def test_explain_shows_why_gold_rule_does_not_fire(document_tree):
    document_tree.create_file("setup.exe", age_days=3)
    document_tree.create_plan()

    explanation = " ".join(document_tree.explain_file("setup.exe").split())

    assert "gold (common-labels.yaml:21) does not fire: preservation_value is 0.1, under 0.8" in explanation


@pytest.mark.parametrize("max_neighbourhood_rows", [2000, 3])
def test_forecast_dates_match_future_plans(cli, document_tree, monkeypatch, max_neighbourhood_rows):
    monkeypatch.setattr(forecast, "_MAX_NEIGHBOURHOOD_ROWS", max_neighbourhood_rows)
    path = document_tree.create_file("work/notes.txt", age_days=100)
    for number in range(6):
        document_tree.create_file(f"work/deep/{number}.txt", age_days=20 + number)
    document_tree.create_plan()

    changes = cli("explain", path, "--json").records[0]["changes"]

    assert [change["slots"] for change in changes] == [{"visibility": "fade-out"}, {"action": "archive"}]
    for change in changes:
        ((slot, expected_value),) = change["slots"].items()
        day_start = datetime.fromisoformat(change["date"])
        day_end = day_start + timedelta(days=1)
        assert document_tree.create_plan("--at", day_start)["work/notes.txt"][slot] != expected_value
        assert document_tree.create_plan("--at", day_end)["work/notes.txt"][slot] == expected_value
    assert f"archive from {changes[1]['date']} (dormant)" in document_tree.explain_file("work/notes.txt")


def test_forecast_finds_brief_change_unless_held(cli, document_tree):
    path = document_tree.create_file("a.txt")
    # With a last use at noon, the threshold is never crossed close to midnight, whenever the test runs.
    last_use = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0) - timedelta(days=2)
    os.utime(path, (last_use.timestamp(), last_use.timestamp()))
    document_tree.plan_with_rules(("400d < idle < 402d", "archive"))

    archive_change, keep_change = cli("explain", path, "--json").records[0]["changes"]
    expected_date = (last_use + timedelta(days=400)).date()
    assert archive_change["date"] == expected_date.isoformat()
    assert keep_change["slots"] == {"action": "keep"}

    cli("hold", "add", path)
    assert "nothing changes within 50 years" in document_tree.explain_file("a.txt")
