"""Tests that a history split contains no data from after its split time."""

import random

import numpy as np
from support.filesystem import SECONDS_PER_DAY
from support.history_generator import FROZEN_TIME, build_event, generate_history

from ebbtide.engine import load_settings, pipeline
from ebbtide.engine.replay.model_evaluation import iter_method_scores
from ebbtide.engine.replay.splits import iter_history_splits
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.runtime.app_context import AppContext

SPLIT_TIME = FROZEN_TIME - 700 * SECONDS_PER_DAY


def generate_links(rng, document_ids, link_count, link_time):
    return [
        {"source": rng.choice(document_ids), "target": rng.choice(document_ids), "time": link_time}
        for _ in range(link_count)
    ]


def evaluate_split(space_name, document_ids):
    """Return the decisions and values for `document_ids` at `SPLIT_TIME`, and whether any of them is used later."""
    settings = load_settings(strategy="focused")
    space = executor.open_read_session(AppContext(), space_name, load_history=True).space
    _, split = iter_history_splits(space, FROZEN_TIME, [SPLIT_TIME - 100 * SECONDS_PER_DAY, SPLIT_TIME])
    rows = space.ids.find_codes(document_ids)
    method_scores = iter_method_scores(split.facts, settings.buoyancy)
    return {
        "scores": {method: scores[rows].tolist() for method, scores in method_scores},
        "decisions": list(pipeline.assess_facts(split.facts, settings)),
        "need": split.facts.get_need_probabilities(90 * SECONDS_PER_DAY)[rows].tolist(),
        "has_later_use": np.isfinite(split.seconds_to_next_use[rows]).any(),
    }


def test_later_data_does_not_affect_split(frozen_clock, cli, write_file):
    """Two spaces differ only after the split time, so all their values and decisions at that time must be equal."""
    rng = random.Random(5)
    past_events = [event for event in generate_history() if event["time"] <= SPLIT_TIME]
    document_ids = sorted({event["resource"] for event in past_events})
    past_things = [{"id": document_id, "name": "plain"} for document_id in document_ids]
    past_links = generate_links(rng, document_ids, link_count=200, link_time=SPLIT_TIME - 900 * SECONDS_PER_DAY)
    later_things = [{"id": document_id, "name": "contract", "tags": "keep"} for document_id in document_ids]
    later_events = [
        build_event(rng.uniform(0, 699), rng.choice([*document_ids, "new"]), action)
        for action in ["edit", "delete"] * 900
    ]
    later_links = generate_links(rng, document_ids, link_count=400, link_time=SPLIT_TIME + SECONDS_PER_DAY)

    def import_records(space_name, thing_records, events, links):
        paths = [
            write_file("things.jsonl", thing_records),
            write_file("events.jsonl", events),
            write_file("links.jsonl", links),
        ]
        cli("import", *paths, "--space", space_name)

    for space_name in ("past-only", "with-later-data"):
        cli("spaces", "add", space_name)
        import_records(space_name, past_things, past_events, past_links)
    import_records("with-later-data", later_things, later_events, later_links)

    expected = evaluate_split("past-only", document_ids)
    actual = evaluate_split("with-later-data", document_ids)

    assert not expected["has_later_use"]
    assert actual["has_later_use"]
    assert len(expected["decisions"]) == len(document_ids)
    assert actual["decisions"] == expected["decisions"]
    assert actual["scores"] == expected["scores"]
    assert actual["need"] == expected["need"]
