"""Explains in words why a thing has its memory buoyancy."""

from collections.abc import Iterator

import numpy as np

from ebbtide.engine.buoyancy.forecast_model import compute_features
from ebbtide.engine.buoyancy.forecaster import get_forecaster
from ebbtide.engine.buoyancy.habit_model import HabitFeatures
from ebbtide.engine.buoyancy.models import BuoyancyConfig
from ebbtide.engine.buoyancy.propagation import find_strongest_neighbor
from ebbtide.engine.buoyancy.usage_statistics import UseKind, compute_usage_statistics
from ebbtide.engine.formatting import format_duration, format_time_ago
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import LOG_COVERAGE_KEY, SECONDS_PER_DAY, USAGE_ACTIONS

_PHRASES_BY_ACTION = {
    "create": "created",
    "view": "last opened",
    "edit": "last changed",
    "annotate": "last annotated",
    "share": "last shared",
}
_PARTICIPLES_BY_USE_KIND = {UseKind.EDIT: "changed", UseKind.READ: "opened"}
_MIN_REPORTED_ODDS_FACTOR = 3
_MIN_REPORTED_HABIT_SCORE = 0.05
_MIN_HABIT_USE_COUNT = 4  # with fewer uses, the habit score of a new thing is attributed to its being new
_MAX_NEW_AGE_SECONDS = 365 * SECONDS_PER_DAY
_MIN_REPORTED_PROPAGATION_GAIN = 0.02
_LOW_BUOYANCY = 0.2


def explain_buoyancy(facts: Facts, config: BuoyancyConfig, row: int) -> str:
    """Return the reasons for the buoyancy of `row`, separated by semicolons."""
    if not np.isnan(facts.space.get_numeric_column("buoyancy")[row]):
        return "provided in the input"
    phrases = [
        *_describe_usage(facts, config, row),
        *_describe_read_coverage(facts, row),
        *_describe_propagation(facts, config, row),
    ]
    return "; ".join(phrases)


def _describe_usage(facts: Facts, config: BuoyancyConfig, row: int) -> Iterator[str]:
    events = facts.usage_events.select_rows(np.flatnonzero(facts.usage_events.thing == row))
    use_count = len(events.time)
    if not use_count:
        yield "no recorded use"
        return
    last_index = events.time.argmax()
    last_action = facts.space.actions.values[events.action[last_index]]
    yield f"{_PHRASES_BY_ACTION[last_action]} {format_time_ago(facts.now - events.time[last_index])}"
    if use_count > 1:
        yield f"{use_count:,} uses in total"
    if config.model == "forecast":
        yield from _describe_forecast_factors(facts, row, use_count)
    elif config.model == "habit" and _is_habit_dominant(facts, config, row):
        is_new = facts.now - facts.get_last_event_times("create")[row] < _MAX_NEW_AGE_SECONDS
        yield "it is new" if is_new and use_count < _MIN_HABIT_USE_COUNT else "used regularly"


def _describe_forecast_factors(facts: Facts, row: int, use_count: int) -> Iterator[str]:
    """Yield the factors by which the age of `row` and its repeated uses raise its odds of a use, if they are large."""
    model = get_forecaster(facts).model
    statistics = compute_usage_statistics(facts).select_rows(slice(row, row + 1))
    features = compute_features(statistics)
    use_kind = UseKind(int(model.compute_log_odds(features, statistics.idle_days).argmax()))
    _, youth_term, *sum_terms = model.coefficients[use_kind] * features[use_kind, :, 0]
    log_factors = {"it is new": youth_term}
    if use_count > 1:
        log_factors[f"{_PARTICIPLES_BY_USE_KIND[use_kind]} repeatedly"] = sum(sum_terms)
    for phrase, log_factor in log_factors.items():
        if (factor := np.exp(log_factor)) >= _MIN_REPORTED_ODDS_FACTOR:
            yield f"{phrase} ({factor:,.0f} times the odds of a use)"


def _is_habit_dominant(facts: Facts, config: BuoyancyConfig, row: int) -> bool:
    """Return whether the habit component of the model contributes more to `row` than its recent uses do."""
    row_features = HabitFeatures(*(column[[row]] for column in config.get_habit_features(facts)))
    recency_scores, habit_scores = config.habit.compute_components(row_features)
    return bool(habit_scores[0] > max(recency_scores[0], _MIN_REPORTED_HABIT_SCORE))


def _describe_read_coverage(facts: Facts, row: int) -> Iterator[str]:
    """Yield what the absence of a recorded read means, which depends on the usage logs and the mount."""
    if facts.space.plugin_state.get(LOG_COVERAGE_KEY) and facts.document_mask[row]:
        coverage_start = facts.get_numeric_column("logged_since")[row]
        if np.isnan(coverage_start):
            yield "no usage log covers it"
        else:
            was_used = facts.get_last_event_times(*USAGE_ACTIONS)[row] >= coverage_start
            if not was_used:
                covered_seconds = facts.get_numeric_column("logged_until")[row] - coverage_start
                yield f"not opened in the {format_duration(covered_seconds)} that logs cover"
    if not facts.get_numeric_column("reads_observed")[row]:
        yield "reads are not recorded on its disk"


def _describe_propagation(facts: Facts, config: BuoyancyConfig, row: int) -> Iterator[str]:
    buoyancy = facts.get_numeric_column("buoyancy")
    base_buoyancy = config.compute_base_buoyancy(facts)[row]
    neighbor_row = find_strongest_neighbor(config.build_channels(facts), buoyancy, row, base_buoyancy)
    if neighbor_row is not None and buoyancy[row] > base_buoyancy + _MIN_REPORTED_PROPAGATION_GAIN:
        kind = facts.get_text_column("kind")[neighbor_row]
        name = facts.get_text_column("name")[neighbor_row]
        phrase = f"raised by {kind} {name}"
        if row in facts.get_edges("links_to").get_targets(neighbor_row):
            phrase += ", which links to it"
        yield phrase
    elif buoyancy[row] < _LOW_BUOYANCY and (neighbor_row is None or buoyancy[neighbor_row] < _LOW_BUOYANCY):
        yield "nothing related is in use"
