"""Tests the buoyancy models and the propagation of buoyancy along relations."""

from functools import cache
from math import exp

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.filesystem import SECONDS_PER_DAY

from ebbtide.engine import assess, load_settings
from ebbtide.engine.buoyancy.models import BUOYANCY_MODEL_NAMES

NOW = 1_800_000_000
TOLERANCE = 1e-9
FREQUENCY_MODELS = [name for name in BUOYANCY_MODEL_NAMES if name.endswith("-frequency")]
MONOTONIC_MODELS = [name for name in BUOYANCY_MODEL_NAMES if name not in FREQUENCY_MODELS]

DAYS_STRATEGY = st.floats(0, 4000)
# A history is a list with the age in days of each usage event.
HISTORY_STRATEGY = st.lists(
    DAYS_STRATEGY, min_size=1, max_size=8, unique_by=lambda age_days: round(age_days * SECONDS_PER_DAY)
)
ACTION_STRATEGY = st.sampled_from(["create", "view", "edit", "annotate", "share"])
LINK_STRATEGY = st.fixed_dictionaries(
    {
        "source": st.sampled_from("abcdefg"),
        "target": st.sampled_from("abcdefg"),
        "relation": st.sampled_from(["links_to", "attached_to", "cites"]),
        "weight": st.floats(0, 50),
    }
)


@cache
def load_model_settings(model):
    return load_settings(model=model)


def compute_buoyancy_by_id(model, history_by_id, links=(), action="view"):
    events = [
        {"time": NOW - age_days * SECONDS_PER_DAY, "resource": thing_id, "action": action}
        for thing_id, history in history_by_id.items()
        for age_days in history
    ]
    assessment = assess(load_model_settings(model), (), events, links, now=NOW)
    return {decision.id: decision.buoyancy for decision in assessment}


def compute_buoyancy(model, history, action="view"):
    """Return the buoyancy of a single document with `history`."""
    return compute_buoyancy_by_id(model, {"document": history}, action=action)["document"]


@pytest.mark.parametrize(
    ("model", "history", "expected_buoyancy"),
    [
        ("exponential", [15, 60], exp(-0.5)),
        ("power-law", [16, 60], 0.25),
        ("power-law", [0.5], 1),
        ("weibull", [25, 60], exp(-1)),
        ("memory-chain", [10], (1 - exp(-(exp(-1) + 0.02 / 0.097 * (exp(-0.03) - exp(-1))))) / (1 - exp(-1))),
        ("exponential-frequency", [3, 15, 60], (exp(-0.1) + exp(-0.5)) / 2),
        ("power-law-frequency", [4, 16], 0.375),
        ("weibull-frequency", [100, 400], exp(-2)),
    ],
)
def test_model_matches_formula(model, history, expected_buoyancy):
    assert compute_buoyancy(model, history) == pytest.approx(expected_buoyancy)


def test_power_law_decays_slower_for_edits():
    assert compute_buoyancy("power-law", [50], action="edit") > compute_buoyancy("power-law", [50], action="view")


@pytest.mark.parametrize("model", MONOTONIC_MODELS)
@given(history=HISTORY_STRATEGY, action=ACTION_STRATEGY, delay_days=DAYS_STRATEGY, extra_use_age_days=DAYS_STRATEGY)
def test_model_satisfies_definition_of_buoyancy(model, history, action, delay_days, extra_use_age_days):
    """Check Definition 1: buoyancy is 1 at a use, decays towards 0, and never decreases because of a use."""
    # The power law decays so slowly that it needs a greater age to approach 0.
    very_old_history = [7e5] if model == "power-law" else [age_days + 1e5 for age_days in history]
    halved_age_days = history[0] / 2
    more_recent_history = history if halved_age_days in history else [halved_age_days, *history[1:]]
    history_by_id = {
        "original": history,
        "used now": [*history, 0],
        "older": [age_days + delay_days for age_days in history],
        "very old": very_old_history,
        "extra use": [*history, extra_use_age_days],
        "more recent": more_recent_history,
    }

    buoyancy = compute_buoyancy_by_id(model, history_by_id, action=action)

    assert buoyancy["used now"] == pytest.approx(1)
    assert 0 <= buoyancy["older"] <= buoyancy["original"] + TOLERANCE <= 1 + TOLERANCE
    assert buoyancy["very old"] < 0.005
    assert buoyancy["extra use"] >= buoyancy["original"] - TOLERANCE
    assert buoyancy["more recent"] >= buoyancy["original"] - TOLERANCE


@pytest.mark.parametrize("model", FREQUENCY_MODELS)
@given(history=HISTORY_STRATEGY)
def test_frequency_variant_is_bounded_by_base_model(model, history):
    upper_bound = compute_buoyancy(model.removesuffix("-frequency"), history)

    assert 0 < compute_buoyancy(model, history) <= upper_bound + TOLERANCE


@pytest.mark.parametrize("model", ["forecast", "habit"])
def test_bulk_edits_are_discounted_but_bulk_views_are_not(model):
    history_by_id = {f"bulk{index}": [140, 150, 160] for index in range(300)}
    history_by_id["single"] = [140.5, 150.5, 160.5]

    buoyancy_from_edits = compute_buoyancy_by_id(model, history_by_id, action="edit")
    buoyancy_from_views = compute_buoyancy_by_id(model, history_by_id, action="view")

    assert buoyancy_from_edits["single"] > buoyancy_from_edits["bulk0"]
    assert buoyancy_from_views["single"] < buoyancy_from_views["bulk0"]


@pytest.mark.parametrize("model", ["forecast", "habit"])
def test_model_does_not_saturate_with_frequent_use(model):
    buoyancy = compute_buoyancy_by_id(model, {"fewer uses": range(1, 300), "more uses": range(1, 600)})

    assert buoyancy["fewer uses"] < buoyancy["more uses"] < 1


@given(
    history_by_id=st.fixed_dictionaries(dict.fromkeys("abcdef", HISTORY_STRATEGY)),
    links=st.lists(LINK_STRATEGY, max_size=20),
)
def test_propagated_buoyancy_lies_between_base_and_maximum(history_by_id, links):
    base_buoyancy = compute_buoyancy_by_id("habit", history_by_id)
    propagated_buoyancy = compute_buoyancy_by_id("habit", history_by_id, links)

    upper_bound = max(base_buoyancy.values()) + 1e-6
    for thing_id in base_buoyancy:
        assert base_buoyancy[thing_id] <= propagated_buoyancy[thing_id] <= upper_bound


def test_propagation_to_unused_things_decays_per_step():
    links = [
        {"source": "a", "target": "b", "relation": "attached_to"},
        {"source": "b", "target": "c", "relation": "attached_to"},
    ]

    buoyancy = compute_buoyancy_by_id("summed", {"a": [0], "unlinked": [900]}, links)

    assert 1 == buoyancy["a"] > buoyancy["b"] > buoyancy["c"] > buoyancy["unlinked"]


def test_propagation_gain_decreases_with_out_degree():
    links = [{"source": "hub", "target": f"hub target {index}"} for index in range(400)]
    links.append({"source": "single source", "target": "single target"})

    buoyancy = compute_buoyancy_by_id("summed", {"hub": [0], "single source": [0]}, links)

    assert 0 < buoyancy["hub target 0"] < buoyancy["single target"] / 10
