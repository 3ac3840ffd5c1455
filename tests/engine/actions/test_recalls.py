"""Tests the recall budget on real files, from the plan's forecast to the comparison in `status`."""

import random
import re
import time

import pytest
from support.filesystem import SECONDS_PER_DAY

OBSERVED_DAYS = 400
UNUSED_COUNT = 300
ACTIVE_COUNT = 10


@pytest.fixture
def observe_tree(document_tree, cli, write_file, advance_clock):
    """Return a function that lets a year pass, in which the old files are opened `old_view_count` times in total."""
    old_paths = [document_tree.create_file(f"old {index}.odt", age_days=100) for index in range(UNUSED_COUNT)]
    active_paths = [document_tree.create_file(f"active {index}.odt") for index in range(ACTIVE_COUNT)]
    document_tree.create_plan()

    def import_views(old_view_count=0):
        advance_clock(OBSERVED_DAYS)
        rng = random.Random(8)
        viewed_paths = active_paths * 30 + rng.choices(old_paths, k=old_view_count)
        events = [
            {
                "time": time.time() - rng.uniform(0, OBSERVED_DAYS) * SECONDS_PER_DAY,
                "resource": str(path),
                "action": "view",
            }
            for path in viewed_paths
        ]
        cli("import", write_file("views.jsonl", events))

    return import_views


@pytest.fixture
def archived_tree(document_tree, observe_tree):
    observe_tree()
    document_tree.create_plan()
    document_tree.apply_plan("--up-to", "100%")
    return document_tree


def count_archive_proposals(cli):
    return len(cli("plan", "--json", "--action", "archive").records)


def test_budget_archives_before_the_age_rule_would(observe_tree, cli):
    observe_tree()

    output = cli("plan").unwrapped_stdout

    [expected_count] = re.findall(r"Expected recalls within 90 days: ([\d.]+) of 300 archived documents", output)
    assert 0 < float(expected_count) < 0.02 * UNUSED_COUNT
    assert "unlikely-to-be-needed" in output


def test_budget_keeps_old_files_that_are_needed_too_often(observe_tree, cli, advance_clock):
    observe_tree(old_view_count=100)
    advance_clock(300)  # the files that were never opened now satisfy the age rule

    assert re.search(r"recall budget keeps \d+ unused documents", cli("plan").unwrapped_stdout)
    assert count_archive_proposals(cli) == 0

    cli("init", "--yes", "--recall-budget", "20 in 100")

    assert count_archive_proposals(cli) > 200
    assert "the budget is 20%" in cli("plan").unwrapped_stdout


def test_age_rule_applies_without_history(document_tree, cli):
    document_tree.create_file("old.odt", age_days=1000)

    output = cli("plan", document_tree.root).unwrapped_stdout
    document_tree.apply_plan()

    assert "too little history to forecast the recalls of 1 archived document" in output
    assert document_tree.get_status()["recalls"] is None


def test_status_compares_expected_with_observed_recalls(archived_tree, cli, advance_clock):
    cli("restore", archived_tree / "old 1.odt")
    archived_tree.get_archive_path("old 2.odt").rename(archived_tree / "old 2.odt")
    archived_tree.create_plan()
    assert archived_tree.get_status()["recalls"]["pending"] == UNUSED_COUNT - 2
    advance_clock(100)
    cli("restore", archived_tree / "old 3.odt")

    recalls = archived_tree.get_status()["recalls"]

    assert 0 < recalls.pop("expected") < 0.02 * UNUSED_COUNT
    assert recalls == {"archived": UNUSED_COUNT, "observed": 2, "pending": 0}
    assert re.search(r"2 observed and [\d.]+ expected, of 300 archived documents", cli("status").stdout)


def test_undo_withdraws_the_forecast(archived_tree, cli):
    cli("undo")

    assert archived_tree.get_status()["recalls"] is None


def test_restores_raise_the_forecast_for_similar_documents(archived_tree, cli, advance_clock):
    def get_need_percent():
        explanation = " ".join(archived_tree.explain_file("spare.odt").split())
        return float(re.search(r"probability of a use within 3 months is ([\d.]+)%", explanation)[1])

    archived_tree.create_file("spare.odt")
    archived_tree.create_plan()
    advance_clock(200)
    cli("restore", archived_tree / "old 0.odt")
    archived_tree.plan_with_rules(("need(90d) >= 0", "keep"))
    previous_percent = get_need_percent()
    for month in range(4):
        advance_clock(31)
        cli("restore", *(archived_tree / f"old {30 * month + index}.odt" for index in range(1, 31)))

    assert get_need_percent() > 1.5 * previous_percent


@pytest.mark.parametrize("budget", ["2", "0%", "x in 100", "2 in 0"])
def test_invalid_budget_is_rejected(cli, budget):
    assert "--recall-budget" in cli("init", "--yes", "--recall-budget", budget, expect=2).stderr


def test_scenario_without_a_budget_rejects_one(cli):
    result = cli("init", "--yes", "--scenario", "photos", "--recall-budget", "1%", expect=2)

    assert "has no recall budget" in result.stderr
