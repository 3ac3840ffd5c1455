"""Tests that the propagation weight of links is fitted to the history."""

import random

import pytest
from support.history_generator import build_event

PAIR_COUNT = 150


@pytest.mark.parametrize(("links_predict_use", "min_map_ratio"), [(True, 1.5), (False, 0.98)])
def test_link_weight_follows_predictive_value(frozen_clock, cli, write_file, links_predict_use, min_map_ratio):
    rng = random.Random(4)
    events = [build_event(1500, f"{prefix}{index}", "create") for prefix in "ab" for index in range(PAIR_COUNT)]
    for days_ago in range(1400, 25, -2):
        source_index = rng.randrange(PAIR_COUNT)
        target_index = source_index if links_predict_use else rng.randrange(PAIR_COUNT)
        events.append(build_event(days_ago, f"a{source_index}"))
        events.append(build_event(days_ago - 20, f"b{target_index}"))
    links = [{"source": f"a{index}", "target": f"b{index}"} for index in range(PAIR_COUNT)]
    cli("import", write_file("events.jsonl", events), write_file("links.jsonl", links))

    records = cli("models", "compare", "--json").records

    map_by_propagation = {record["propagation"]: record["map"] for record in records if record["model"] == "forecast"}
    assert map_by_propagation[True] > min_map_ratio * map_by_propagation[False]
