"""Tests the `backtest` command."""

import math
import re
import textwrap
from collections import defaultdict
from datetime import datetime

import pytest
from support.filesystem import SECONDS_PER_DAY, run_git
from support.history_generator import FROZEN_TIME, TODAY, build_event, generate_history

REGRET_WINDOW_SECONDS = 90 * SECONDS_PER_DAY


def simulate_idle_rule(events, split_times, threshold_seconds):
    """Return the moved ids and the regretted ids. This reference implementation handles one document at a time."""
    use_times_by_id = defaultdict(list)
    for event in events:
        use_times_by_id[event["resource"]].append(event["time"])

    moved_ids = set()
    regretted_ids = set()
    for document_id, use_times in use_times_by_id.items():
        return_time = 0
        for split_time in split_times:
            last_use_time = max((use_time for use_time in use_times if use_time <= split_time), default=split_time)
            if split_time - last_use_time >= threshold_seconds and return_time <= split_time:
                moved_ids.add(document_id)
                return_time = min((use_time for use_time in use_times if use_time > split_time), default=math.inf)
                if return_time - split_time <= REGRET_WINDOW_SECONDS:
                    regretted_ids.add(document_id)
    return moved_ids, regretted_ids


def find_pareto_optimal_variant(records):
    """Return the best parameter variant that has fewer regrets than every policy that ranks above it."""

    def get_sort_key(record):
        never_used_count = record["moved"] - record["regretted"] - record["wanted_later"]
        return -never_used_count, record["regretted"]

    min_regretted_count = math.inf
    for record in sorted(records, key=get_sort_key):
        if record["parameters"] and record["regretted"] < min_regretted_count:
            return record
        min_regretted_count = min(min_regretted_count, record["regretted"])
    pytest.fail("no parameter variant is Pareto-optimal")


def create_git_repository(directory, events):
    """Create a repository in `directory` with one commit for each of `events`."""
    script = ""
    for index, event in enumerate(sorted(events, key=lambda event: event["time"])):
        # The history ends on a fixed date, because weekdays and seasons affect the regrets.
        commit_time = event["time"] - TODAY + FROZEN_TIME
        content = str(index)
        script += f"commit refs/heads/main\ncommitter A <a@x.org> {commit_time:.0f} +0000\ndata 0\n"
        script += f"M 644 inline {event['resource']}\ndata {len(content)}\n{content}\n"
    run_git(directory, "init", "-b", "main")
    run_git(directory, "fast-import", input=script.encode())
    run_git(directory, "checkout", "main")


def test_counts_match_reference_simulation(frozen_clock, cli, write_file, write_rules):
    events = generate_history()
    cli("import", write_file("events.jsonl", events))
    rule_file = write_rules(("idle >= 200d", {"action": "archive"}))

    (result,) = cli("backtest", "--json", "--rules", rule_file).records

    split_times = [datetime.fromisoformat(date).timestamp() for date in result["dates"]]
    assert len(split_times) == 20
    expected_moved_ids, expected_regretted_ids = simulate_idle_rule(events, split_times, 200 * SECONDS_PER_DAY)
    assert len(expected_regretted_ids) > 10
    assert result["moved"] == len(expected_moved_ids)
    assert {regret["id"] for regret in result["regrets"]} == expected_regretted_ids
    assert result["rules"] == {"r0": {"moved": len(expected_moved_ids), "regretted": len(expected_regretted_ids)}}

    baseline = result["age_rule"]
    threshold_seconds = (
        baseline["idle_days"] * SECONDS_PER_DAY - 2
    )  # The margin allows for rounding in the JSON output.
    expected_moved_ids, expected_regretted_ids = simulate_idle_rule(events, split_times, threshold_seconds)
    assert baseline["moved"] == len(expected_moved_ids) == result["moved"]
    assert baseline["regretted"] == len(expected_regretted_ids)


def test_deployed_suggestion_reproduces_its_counts(frozen_clock, cli, write_file):
    cli("import", write_file("events.jsonl", generate_history(document_count=400)))
    expected = find_pareto_optimal_variant(cli("backtest", "--json").records)
    output = cli("backtest", "--budget", expected["regretted"]).stdout
    (suggested_yaml,) = re.findall(r"  name: tuned\n(?:  .*\n)+", output)

    cli("rules", "add", write_file("tuned.yaml", textwrap.dedent(suggested_yaml)))

    actual = cli("backtest", "--json").records[0]
    assert actual["moved"] == expected["moved"]
    assert actual["regretted"] == expected["regretted"]


def test_git_repository_is_backtested_without_being_added(cli, document_tree, home_directory):
    create_git_repository(document_tree.root, generate_history(document_count=400))
    chart_path = home_directory / "curve.svg"

    output = cli("backtest", document_tree.root, "--budget", "30%", "--chart", chart_path).unwrapped_stdout

    assert "--strategy focused" in output
    assert "those in git" in output
    assert "far too low" not in output
    assert "a plain age rule" in chart_path.read_text()
    assert cli("sources", "list", "--json").records == []
    assert document_tree.get_status()["documents"] == 0


def test_file_times_alone_give_warning_and_no_suggestion(cli, document_tree):
    for index in range(30):
        document_tree.create_file(f"{index}.txt", age_days=100 * index)

    output = cli("backtest", document_tree.root).unwrapped_stdout

    assert "far too low" in output
    assert "--strategy" not in output


def test_rules_diff_includes_backtest(frozen_clock, cli, write_file, write_rules):
    cli("import", write_file("events.jsonl", generate_history()))
    rule_file = write_rules(("idle > 60d", {"action": "archive"}))

    records = cli("rules", "diff", rule_file, "--backtest", "--json").records
    output = cli("rules", "diff", rule_file, "--backtest").stdout

    counts_before = records[-2]["backtest"]
    counts_after = records[-1]["backtest"]
    assert counts_before["regretted"] < counts_after["regretted"]
    assert counts_after["regretted"] == counts_after["rules"]["r0"]["regretted"]
    assert "The rules after the change would have archived" in output


@pytest.mark.parametrize(("option", "value"), [("--window", "soon"), ("--dates", "0"), ("--budget", "2GB")])
def test_invalid_option_value_is_rejected(cli, option, value):
    assert option in cli("backtest", option, value, expect=2).stderr


def test_short_history_is_rejected(frozen_clock, cli, write_file):
    cli("import", write_file("events.jsonl", [build_event(20, "a"), build_event(1, "a")]))

    assert "it spans 19 days" in cli("backtest", expect=1).stderr


def test_outlier_timestamps_do_not_shift_split_times(frozen_clock, cli, write_file):
    events = [event for event in generate_history() if event["time"] < FROZEN_TIME - 400 * SECONDS_PER_DAY]
    cli("import", write_file("events.jsonl", events))
    expected_dates = cli("backtest", "--json").records[0]["dates"]

    cli("import", write_file("outliers.jsonl", [build_event(19_000, "past"), build_event(-3000, "future")]))

    assert cli("backtest", "--json").records[0]["dates"] == expected_dates


def test_suggestion_includes_scenario_and_later_uses(frozen_clock, cli, write_file):
    cli("import", write_file("events.jsonl", generate_history()))

    output = cli("backtest", "--budget", "99%", "--scenario", "professional").unwrapped_stdout

    assert re.search(r"--strategy \w+ --scenario professional'. Of the \d+ that it moves, \d+ were used", output)


def test_imported_modified_date_counts_as_later_use(frozen_clock, cli, write_file, write_rules):
    thing_records = [
        {"id": "a", "created": FROZEN_TIME - 3000 * SECONDS_PER_DAY, "modified": FROZEN_TIME - 100 * SECONDS_PER_DAY}
    ]
    events = [build_event(1, "b"), build_event(900, "b")]
    cli("import", write_file("things.jsonl", thing_records), write_file("events.jsonl", events))
    rule_file = write_rules(("id == 'a'", {"action": "archive"}))

    assert cli("backtest", "--json", "--rules", rule_file).records[0]["wanted_later"] == 1


def test_default_strategy_stays_within_its_budget_on_real_reads(cli, shared_directory):
    cli("import", shared_directory / "data/reads/library-loans.events.csv.gz")

    result = cli("backtest", "--json").records[0]

    assert result["moved"] > 1000
    assert result["regretted"] <= result["recall_budget"] * result["moved"]
    low_bands = [band for band in result["reliability"] if band["upper"] <= 0.2]
    assert len(low_bands) == 3
    assert all(band["observed"] <= band["upper"] for band in low_bands)


def test_reliability_table_counts_each_document_at_each_date(frozen_clock, cli, write_file):
    events = [build_event(days_ago, f"d{index}") for index in range(10) for days_ago in range(0, 1000, 20)]
    cli("import", write_file("events.jsonl", events))

    bands = cli("backtest", "--json").records[0]["reliability"]

    assert sum(band["cases"] for band in bands) == 10 * 20
    assert {band["observed"] for band in bands} == {1}
    assert "Reliability of the forecast of a use within 90 days" in cli("backtest").stdout


def test_empty_directory_ignores_history_of_space(cli, write_file, document_tree):
    cli("import", write_file("events.jsonl", generate_history()))

    assert "no usage events" in cli("backtest", document_tree.root, expect=1).stderr
