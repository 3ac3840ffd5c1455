"""Tests rating rounds and the `rate` command."""

import csv

from support.history_generator import generate_history

from ebbtide.engine.service.evaluation.rating_rounds import RatingCollector
from ebbtide.engine.service.runtime.app_context import AppContext

TOLERANCE = 1e-9


def test_round_samples_both_ends_of_a_ranking(cli, write_file):
    cli("import", write_file("events.jsonl", generate_history()))
    collector = RatingCollector(AppContext(), "default", seed=1)

    sampling_methods = set()
    for _ in range(40):
        rating_round = collector.sample_round()
        method = rating_round.sampling_method
        if method.propagation:  # only these methods can be reproduced with `plan`
            plan = cli("plan", "--json", "--model", method.model, "--at", rating_round.week_end).records
            assert set(rating_round.ids) <= {record["id"] for record in plan}
            assert len(set(rating_round.ids)) == 5

            # Two documents are among the ten lowest, and two among the ten highest.
            all_scores = sorted(record["buoyancy"] for record in plan)
            sampled_scores = sorted(rating_round.scores_by_method[str(method)])
            assert sampled_scores[1] <= all_scores[9] + TOLERANCE
            assert sampled_scores[-2] >= all_scores[-10] - TOLERANCE
        collector.save_ratings(rating_round, [1, 2, 3, 4, 5])
        sampling_methods.add(method)

    assert len(sampling_methods) > 15


def test_ratings_are_scored_and_exported_anonymously(cli, write_file, set_prompt_answers, home_directory):
    cli("import", write_file("events.jsonl", generate_history()))
    collector = RatingCollector(AppContext(), "default", seed=2)
    for _ in range(12):
        # Rate the documents exactly as the "summed" model ranks them.
        rating_round = collector.sample_round()
        scores = rating_round.scores_by_method["summed"]
        descending_scores = sorted(scores, reverse=True)
        collector.save_ratings(rating_round, [1 + descending_scores.index(score) for score in scores])

    best_method, *_, worst_method = cli("rate", "--scores", "--json").records
    assert best_method["model"] == "summed"
    assert best_method["agreement"] == 1
    assert best_method["ndcg"] == 1
    assert worst_method["agreement"] < 1

    # The answers complete one more round, include invalid input, and quit during the next round.
    set_prompt_answers("1", "", "seven", "pin", "2", "3", "4", "Trash", "3", "q")
    assert "in 13 rounds" in cli("rate").stdout

    export_path = home_directory / "out.csv"
    cli("rate", "--export", export_path)
    export_text = export_path.read_text()
    records = list(csv.DictReader(export_text.splitlines()))
    assert len(records) == 13 * 5
    assert [record["rating"] for record in records[-5:]] == ["1", "2", "3", "4", "5"]
    assert "notes" not in export_text
    assert export_path.stat().st_size > 5000
