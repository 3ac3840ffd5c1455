"""Tests the ranking metrics and the `models compare` command."""

from xml.etree import ElementTree

import numpy as np
import pytest
from support.history_generator import build_event, generate_history

from ebbtide.engine.replay.model_evaluation import RANKING_METHODS, compute_ranking_metrics

BASELINE_COUNT = 5


def test_metrics_match_formulas():
    scores = -np.arange(20.0)
    is_relevant = np.isin(np.arange(20), [0, 2, 14])

    metrics = compute_ranking_metrics(scores, is_relevant)

    assert metrics.average_precision == pytest.approx((1 + 2 / 3 + 3 / 15) / 3)
    assert metrics.precision_at_10 == pytest.approx(0.2)
    assert metrics.ndcg_at_10 == pytest.approx(1.5 / (1.5 + 1 / np.log2(3)))
    assert metrics.regret == pytest.approx(1 / 3)


def test_ties_are_not_broken_by_row_order():
    metrics = compute_ranking_metrics(scores=np.zeros(2000), is_relevant=np.arange(2000) < 200)

    assert 0.4 < metrics.regret < 0.6


def test_compare_rejects_empty_history(cli):
    assert "no usage events" in cli("models", "compare", expect=1).stderr


def test_compare_rejects_history_without_relevant_use(frozen_clock, cli, write_file):
    events = [build_event(900, "a", "create"), build_event(1, "b", "create")]
    cli("import", write_file("events.jsonl", events))

    assert "no document was used within" in cli("models", "compare", expect=1).stderr


def test_compare_reports_and_charts_every_method(frozen_clock, cli, write_file, home_directory):
    cli("import", write_file("events.jsonl", generate_history()))
    chart_path = home_directory / "chart.svg"

    records = cli("models", "compare", "--json", "--chart", chart_path).records

    assert len(records) == len(RANKING_METHODS) + BASELINE_COUNT
    for record in records:
        for metric_name, (lower_bound, upper_bound) in record["intervals"].items():
            assert lower_bound <= record[metric_name] <= upper_bound
    assert "ACT-R" in [element.text for element in ElementTree.parse(chart_path).iter()]


def test_compare_does_not_overwrite_unrelated_file(frozen_clock, cli, write_file):
    cli("import", write_file("events.jsonl", generate_history()))
    existing_file = write_file("thesis.svg", "user content")

    assert "is not an Ebbtide chart" in cli("models", "compare", "--chart", existing_file, expect=2).stderr


def test_default_model_outperforms_baselines_on_real_edits(cli, shared_directory):
    cli("import", *(shared_directory / "data/activity").glob("team-manual.*"))

    records = cli("models", "compare", "--json").records

    best_baseline_map = max(record["map"] for record in records if record["baseline"])
    assert records[0]["model"] == "forecast"
    assert records[0]["map"] > 1.08 * best_baseline_map


def test_default_model_outperforms_baselines_on_real_reads(cli, shared_directory):
    cli("import", shared_directory / "data/reads/library-loans.events.csv.gz")

    records = cli("models", "compare", "--json", "--dates", "8").records

    records_by_model = {record["model"]: record for record in records}
    assert records_by_model["forecast"]["map"] > max(record["map"] for record in records if record["baseline"])
    assert records_by_model["forecast"]["regret"] <= records_by_model["LRU"]["regret"]
