"""Pins the JSON output, CSV header and storage of the commands that replay a history."""

import time

import pytest
from interfaces.snapshots import assert_snapshot
from support import history_generator

FIXED_TIME = 1_767_225_600  # 2026-01-01T00:00:00Z


@pytest.fixture(autouse=True)
def imported_history(recorder, write_file, monkeypatch):
    """Import a history that ends at `FIXED_TIME`, and set the clock to that time."""
    monkeypatch.setattr(time, "time", lambda: float(FIXED_TIME))
    events = [
        event | {"time": event["time"] - history_generator.TODAY + FIXED_TIME}
        for event in history_generator.generate_history()
    ]
    things = [{"id": "atlas", "kind": "project", "status": "active"}]
    links = [{"source": events[0]["resource"], "target": "atlas", "relation": "project"}]
    paths = [write_file("events.jsonl", events), write_file("things.jsonl", things), write_file("links.jsonl", links)]
    recorder.run_command("import", *paths)


def test_backtest(recorder, write_rules):
    rule_file = write_rules(("idle > 30d", {"action": "archive"}))
    recorder.run_command("backtest", "--dates", 4, "--rules", rule_file)
    recorder.run_command("backtest", "--dates", 4)
    recorder.run_command("backtest --list", "--dates", 4, "--rules", rule_file)
    recorder.run_command("rules diff --backtest", rule_file)
    recorder.run_command("models compare", "--dates", 4)
    recorder.run_command("plan --at", "2025-06-01")
    recorder.assert_snapshots("backtest")


def test_rate(recorder, set_prompt_answers, home_directory):
    set_prompt_answers(*"12345" * 3)
    recorder.run_command("rate", "--rounds", 3)
    recorder.run_command("rate --scores")
    recorder.run_command("rate --export", home_directory / "ratings.csv")
    recorder.assert_snapshots("rate")
    assert_snapshot("csv/rate", (home_directory / "ratings.csv").read_text().splitlines()[0].split(","))
