"""Tests that the default model adapts to a space, and that buoyancy and `need` both follow from it."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.filesystem import SECONDS_PER_DAY
from support.history_generator import FROZEN_TIME, build_event, generate_history

from ebbtide.engine import assess, load_settings
from ebbtide.engine.buoyancy.forecaster import get_forecaster, reuse_fitted_forecast
from ebbtide.engine.space.facts import Facts

pytestmark = pytest.mark.usefixtures("frozen_clock")

SETTINGS = load_settings()
USE_STRATEGY = st.tuples(st.floats(0, 3000), st.sampled_from(["create", "view", "edit", "share"]))


def assess_events(events, now=FROZEN_TIME):
    return assess(SETTINGS, (), events, now=now)


def compute_need(assessment, document_id, window_days=90):
    return assessment.facts.get_need_probabilities(window_days * SECONDS_PER_DAY)[assessment.get_row(document_id)]


def generate_views(document_count, select_view_ages):
    """Return the views of each document, at the ages in days that `select_view_ages` draws."""
    rng = random.Random(5)
    return [
        build_event(days_ago, f"d{index}", "view")
        for index in range(document_count)
        for days_ago in select_view_ages(rng)
        if days_ago > 0
    ]


def generate_random_edits(document_count, history_days, monthly_rate):
    rng = random.Random(6)
    events = [build_event(history_days + index / 1000, f"d{index}", "view") for index in range(document_count)]
    for _ in range(round(document_count * monthly_rate * history_days / 30)):
        events.append(build_event(rng.uniform(0, history_days), f"d{rng.randrange(document_count)}"))
    return events


def test_ranking_adapts_to_how_quickly_documents_go_stale():
    def select_burst(rng):
        start_days_ago = rng.uniform(0, 1500)
        return [start_days_ago - rng.expovariate(1 / 20) for _ in range(rng.randrange(1, 12))]

    def select_steady_rate(rng):
        return [rng.uniform(0, 1500) for _ in range(rng.choice([1, 2, 15]))]

    probes = [build_event(45, "recent", "view")]
    probes += [build_event(200 + 40 * index, "frequent", "view") for index in range(6)]

    with_bursts = assess_events(generate_views(600, select_burst) + probes)
    with_steady_rates = assess_events(generate_views(600, select_steady_rate) + probes)

    assert compute_need(with_bursts, "recent") > 2 * compute_need(with_bursts, "frequent")
    assert compute_need(with_steady_rates, "frequent") > 2 * compute_need(with_steady_rates, "recent")
    assert with_bursts["recent"].buoyancy > with_bursts["frequent"].buoyancy
    assert with_steady_rates["frequent"].buoyancy > with_steady_rates["recent"].buoyancy


@pytest.mark.parametrize(("predictive_action", "random_action"), [("view", "edit"), ("edit", "view")])
def test_reads_and_edits_are_weighted_separately(predictive_action, random_action):
    rng = random.Random(7)
    events = []
    for index in range(300):
        events += [build_event(rng.uniform(0, 1500), f"d{index}", predictive_action) for _ in range(20)]
        start_days_ago = rng.uniform(10, 1500)
        events += [build_event(start_days_ago - day, f"e{index}", random_action) for day in range(rng.randrange(1, 9))]
    for action in (predictive_action, random_action):
        events += [build_event(100 + day, action, action) for day in range(6)]

    assessment = assess_events(events)

    assert compute_need(assessment, predictive_action) > 2 * compute_need(assessment, random_action)


@given(uses=st.lists(USE_STRATEGY, min_size=1, max_size=6), extra_use=USE_STRATEGY)
def test_use_of_any_kind_never_lowers_buoyancy(uses, extra_use):
    events = [build_event(days_ago, "original", action) for days_ago, action in uses]
    events += [build_event(days_ago, "extended", action) for days_ago, action in (*uses, extra_use)]

    assessment = assess_events(events)

    assert assessment["extended"].buoyancy >= assessment["original"].buoyancy - 1e-6


def test_buoyancy_of_an_adapted_model_never_rises_with_time():
    events = generate_history()

    buoyancy_by_day = [
        assess_events(events, FROZEN_TIME + day * SECONDS_PER_DAY).facts.get_numeric_column("buoyancy")
        for day in (0, 1, 31, 400, 100_000)
    ]

    assert (np.diff(buoyancy_by_day, axis=0) <= 0).all()
    assert buoyancy_by_day[-1].max() < 0.005


@pytest.mark.parametrize("action", ["view", "edit"])
def test_document_that_was_used_once_last_week_is_not_cold(action):
    assert assess_events([build_event(7, "document", action)])["document"].buoyancy > 0.2


def test_buoyancy_and_need_rank_idle_documents_alike():
    facts = assess_events(generate_history(years=1.9)).facts  # too short for seasonality
    is_idle = facts.get_numeric_column("idle") > 100 * SECONDS_PER_DAY
    order = np.argsort(facts.get_numeric_column("buoyancy")[is_idle])

    sorted_needs = facts.get_need_probabilities(90 * SECONDS_PER_DAY)[is_idle][order]

    assert len(sorted_needs) > 20
    assert (np.diff(sorted_needs) > 0).all()


def test_need_is_higher_where_the_past_is_short_or_inconsistent():
    def compute_lowest_need(events):
        return assess_events(events).facts.get_need_probabilities(90 * SECONDS_PER_DAY).min()

    # All three histories have the same mean rate of use.
    steady_events = generate_random_edits(2000, history_days=1200, monthly_rate=0.01)
    short_events = generate_random_edits(2000, history_days=200, monthly_rate=0.01)
    bulk_events = generate_random_edits(2000, history_days=1200, monthly_rate=0.001)
    bulk_events += [build_event(300 + 500 * (index % 2), f"d{index}") for index in range(720)]

    steady_need = compute_lowest_need(steady_events)

    assert 0.02 < steady_need < 0.04
    assert compute_lowest_need(short_events) > steady_need
    assert compute_lowest_need(bulk_events) > steady_need


def test_rare_uses_in_a_large_space_are_measured():
    facts = assess_events(generate_random_edits(40_000, history_days=600, monthly_rate=0.001)).facts

    assert 0.003 < np.median(facts.get_need_probabilities(90 * SECONDS_PER_DAY)) < 0.006


def test_subset_that_reuses_the_fitted_model_has_the_same_forecasts():
    facts = assess_events(generate_history(years=1.9)).facts
    subset_facts = Facts(facts.space.select_subset(np.array([3])), facts.now)

    reuse_fitted_forecast(subset_facts, facts)

    forecaster = get_forecaster(subset_facts)
    assert forecaster.base_buoyancy[0] == pytest.approx(facts.get_numeric_column("buoyancy")[3])
    assert forecaster.compute_need(SECONDS_PER_DAY)[0] == pytest.approx(
        facts.get_need_probabilities(SECONDS_PER_DAY)[3]
    )


@pytest.mark.parametrize(
    ("history_days", "monthly_rate", "is_calibrated"), [(400, 0.05, True), (100, 0.2, False), (400, 0.001, False)]
)
def test_calibration_requires_six_months_with_recorded_uses(history_days, monthly_rate, is_calibrated):
    facts = assess_events(generate_random_edits(300, history_days, monthly_rate)).facts

    assert set(facts.get_numeric_column("need_calibrated").tolist()) == {is_calibrated}


@pytest.mark.parametrize(("section", "expected_model"), [("{}", "forecast"), ("{habit: {echo: 0.8}}", "habit")])
def test_scenario_with_habit_settings_uses_that_model(write_file, section, expected_model):
    scenario_path = write_file("own.yaml", f"name: own\nextends: desktop\nbuoyancy: {section}\n")

    assert load_settings(scenario_path).buoyancy.model == expected_model
