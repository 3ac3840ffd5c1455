"""Tests the evidence of the `traces` value source and its aggregation into preservation value."""

import numpy as np
import pytest

from ebbtide.engine import assess, load_settings, pipeline
from ebbtide.engine.plugins import load_plugin
from ebbtide.engine.preservation.evidence import Evidence

SETTINGS = load_settings()
DOCUMENT_ID = "document"


def build_daily_events(action, day_count, actor_count=1):
    """Return one event for `DOCUMENT_ID` on each of `day_count` consecutive days, with alternating actors."""
    return [
        {
            "time": f"2020-01-{index + 1:02}",
            "resource": DOCUMENT_ID,
            "action": action,
            "actor": f"u{index % actor_count}",
        }
        for index in range(day_count)
    ]


@pytest.mark.parametrize(
    ("fields", "events", "expected_dimension", "expected_phrase"),
    [
        ({"type": "contract"}, [], "investment", "a contract"),
        ({}, build_daily_events("edit", 9), "investment", "edited on 9 days"),
        ({"tags": ["wedding"]}, [], "investment", "tagged wedding"),
        ({"project": "Atlas"}, [], "gravity", "part of project Atlas"),
        ({"part_of": "2019"}, [], "gravity", "stored in Taxes"),
        ({"part_of": "album"}, [], "gravity", "part of occasion wedding"),
        ({"author": "ann"}, [], "social_graph", "by ann (boss)"),
        ({"shared_with": ["bob"]}, [], "social_graph", "shared"),
        ({}, build_daily_events("view", 6, actor_count=3), "popularity", "read by 3 people"),
        ({"likes": 40}, [], "popularity", "40 likes"),
        ({"topic": "soup"}, [], "coverage", "the only document of its topic"),
        ({"name": "plan final.odt"}, [], "quality", "its name indicates 'final'"),
        ({"rating": 5}, [], "quality", "rated 5 of 5"),
    ],
)
def test_evidence_sets_only_its_dimension(fields, events, expected_dimension, expected_phrase):
    thing_records = [
        {"id": "ann", "kind": "person", "role": "boss"},
        {"id": "2019", "kind": "collection", "part_of": "Taxes"},
        {"id": "album", "kind": "collection", "occasion": "wedding"},
        {"id": DOCUMENT_ID, **fields},
    ]

    explanation = assess(SETTINGS, thing_records, events).explain(DOCUMENT_ID)

    dimensions_with_value = [name for name, value in explanation.dimensions.items() if value is not None]
    assert dimensions_with_value == [expected_dimension]
    assert expected_phrase in explanation.evidence[expected_dimension]
    assert explanation.decision.preservation_value > 0.5


def test_document_without_evidence_is_silver():
    decision = assess(SETTINGS, [{"id": DOCUMENT_ID, "modified": "1999-01-01"}])[DOCUMENT_ID]

    assert decision.preservation_value == 0.5
    assert decision.category == "silver"


def test_value_ignores_time_and_unrelated_documents():
    events = build_daily_events("edit", 5)
    unrelated_documents = [{"id": f"contract {index}.pdf", "rating": 5} for index in range(50)]

    earlier_decision = assess(SETTINGS, [], events, now="2020-02-01")[DOCUMENT_ID]
    later_decision = assess(SETTINGS, unrelated_documents, events, now="2040-01-01")[DOCUMENT_ID]

    assert later_decision.preservation_value == earlier_decision.preservation_value


def test_value_source_applies_only_to_configured_kinds(write_file, monkeypatch):
    def iter_beauty_evidence(facts, worth):
        rows = np.arange(facts.row_count)
        scores = np.full(facts.row_count, 0.9)
        yield Evidence("quality", "beauty", rows, scores, lambda row: "beautiful")

    def load_test_plugin(group, name):
        return iter_beauty_evidence if name == "beauty" else load_plugin(group, name)

    monkeypatch.setattr(pipeline, "load_plugin", load_test_plugin)
    scenario_file = write_file(
        "custom.yaml", "name: custom\npreservation: {kinds: {image: {sources: [traces, beauty]}}}"
    )

    assessment = assess(load_settings(scenario_file), [{"id": "a", "kind": "image"}, {"id": "b"}])

    assert [decision.preservation_value for decision in assessment] == [pytest.approx(0.9), 0.5]
    assert assessment.explain("a").evidence["quality"] == ["beautiful"]
