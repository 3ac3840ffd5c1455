"""Loads the data of the document page: one thing's history, relations, holds, explanation and forecast."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions import forecast
from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.actions.guards import LegalHold
from ebbtide.engine.actions.steps import MOVE_ACTIONS, Action, Step
from ebbtide.engine.buoyancy.forecaster import reuse_fitted_forecast
from ebbtide.engine.errors import BadInput
from ebbtide.engine.pipeline import Explanation
from ebbtide.engine.service.daemon.space_cache import SpaceCache, SpaceView
from ebbtide.engine.service.planning.labels import LabelVersion, get_label_version
from ebbtide.engine.service.views.list_items import DocumentListItem, build_list_items, paginate_by_score
from ebbtide.engine.space.columns import FloatColumn
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.relations import EMPTY_RELATIONS
from ebbtide.engine.space.schema import BUILTIN_RELATIONS, SECONDS_PER_DAY, USAGE_ACTIONS
from ebbtide.engine.space.space import Space
from ebbtide.engine.store.journal import StepFilter

_MAX_NEIGHBOURS_PER_RELATION = 8
_MAX_RECENT_EVENTS = 40
_CURVE_SAMPLE_COUNT = 60
_MIN_CURVE_SPAN_SECONDS = 30 * SECONDS_PER_DAY
_DECAY_SAMPLE_DIVISOR = 300  # the curve has an extra sample 1/300 of its span after each event


class Neighbours(NamedTuple):
    """The things to which one relation leads."""

    total_count: int
    most_buoyant_items: list[DocumentListItem]


@dataclass(frozen=True)
class DocumentDetails:
    list_item: DocumentListItem
    is_document: bool
    tags: tuple[str, ...]
    buoyancy_curve: list[tuple[float, float]]  # pairs of a time and the buoyancy from the thing's own usage
    recent_events: list[tuple[float, str]]  # pairs of a time and an action, oldest first
    neighbours_by_relation: dict[str, Neighbours]
    label_version: LabelVersion
    holds: list[LegalHold]
    active_steps: list[Step]  # its copies, and its move to the archive or the Trash


def load_document_details(space_cache: SpaceCache, row: int) -> DocumentDetails:
    """Return the details of the thing at `row`. Raise `BadInput` if it does not exist."""
    with space_cache.refresh_and_lock() as view:
        session, assessment = view
        facts = assessment.facts
        space = session.space
        _require_existing_row(facts, row)

        events = _select_past_events(space, row, facts.now)
        chronological_order = np.argsort(events.time)
        recent_events = events.select_rows(chronological_order[-_MAX_RECENT_EVENTS:])
        recent_actions = space.actions.decode(recent_events.action)
        is_usage_event = np.isin(events.action, space.actions.find_codes(USAGE_ACTIONS))
        buoyancy_curve = []
        if is_usage_event.any():
            buoyancy_curve = _compute_buoyancy_curve(view, row, events, recent_events.time)

        step_filter = StepFilter(only_active=True, actions=[*MOVE_ACTIONS, Action.PRESERVE], rows=[row])
        return DocumentDetails(
            list_item=build_list_items(assessment, np.array([row]))[0],
            is_document=bool(facts.document_mask[row]),
            tags=tuple(facts.get_text_column("tags")[row]),
            buoyancy_curve=buoyancy_curve,
            recent_events=list(zip(recent_events.time.tolist(), recent_actions, strict=True)),
            neighbours_by_relation=_find_neighbours(view, row),
            label_version=get_label_version(space, row),
            holds=[hold for hold in session.holds if hold.mask_covered(assessment)[row]],
            active_steps=session.load_steps(step_filter),
        )


def explain_document(space_cache: SpaceCache, row: int) -> Explanation:
    """Explain the decision of the thing at `row`. Raise `BadInput` if it does not exist."""
    with space_cache.refresh_and_lock() as view:
        facts = view.assessment.facts
        _require_existing_row(facts, row)
        return view.assessment.explain(facts.ids[row])


def forecast_document(space_cache: SpaceCache, row: int) -> list[forecast.DecisionChange]:
    """Predict the decision changes of `row`. There are none if it is not a present document, or a source has failed."""
    with space_cache.refresh_and_lock() as view:
        facts = view.assessment.facts
        _require_existing_row(facts, row)
        if not facts.present_document_mask[row] or space_cache.source_failures:
            return []
        return forecast.forecast_decision_changes(view.assessment, row, view.session.holds)


def _require_existing_row(facts: Facts, row: int) -> None:
    if not 0 <= row < facts.row_count or facts.ids[row] == f"purged#{row}":
        raise BadInput(f"document {row} does not exist")


def _select_past_events(space: Space, row: int, now: float) -> Events:
    """Return the events of `row` up to `now`, except those without an action."""
    events = space.events.select_rows(np.flatnonzero(space.events.thing == row))
    return events.select_rows(np.flatnonzero((events.action != 0) & (events.time <= now)))


def _list_relation_names(space: Space) -> list[str]:
    """Return the names of the space's relations. Each built-in relation is followed by its inverse."""
    relation_names = []
    for relation_name in space.relation_names.values[1:]:  # code 0 is the empty string
        relation_names.append(relation_name)
        if relation_name in BUILTIN_RELATIONS:
            relation_names.append(BUILTIN_RELATIONS[relation_name].inverse)
    return relation_names


def _find_neighbours(view: SpaceView, row: int) -> dict[str, Neighbours]:
    """Return the neighbours of `row` by relation name, omitting relations in which it has none."""
    facts = view.assessment.facts
    neighbours_by_relation = {}
    for relation_name in _list_relation_names(view.session.space):
        edges = facts.get_edges(relation_name)
        neighbour_rows = edges.target[edges.source == row]
        if not len(neighbour_rows):
            continue
        buoyancy = facts.get_numeric_column("buoyancy")
        top_rows = paginate_by_score(neighbour_rows, buoyancy, slice(_MAX_NEIGHBOURS_PER_RELATION))
        top_items = build_list_items(view.assessment, top_rows)
        neighbours_by_relation[relation_name] = Neighbours(len(neighbour_rows), top_items)
    return neighbours_by_relation


def _compute_buoyancy_curve(
    view: SpaceView, row: int, events: Events, peak_times: FloatColumn
) -> list[tuple[float, float]]:
    """Return pairs of a time and the buoyancy that `row` had then from `events` alone, without its relations."""
    buoyancy_model = require_settings(view.assessment).buoyancy
    isolated_space = copy.copy(view.session.space)
    isolated_space.events = events
    isolated_space.relations = EMPTY_RELATIONS
    isolated_space = isolated_space.select_subset(np.array([row]))
    isolated_events = isolated_space.events

    curve = []
    for sample_time in _compute_sample_times(peak_times, view.assessment.facts.now):
        isolated_space.events = isolated_events.select_rows(isolated_events.time <= sample_time)
        buoyancy = 0.0
        if len(isolated_space.events.time):
            isolated_facts = Facts(isolated_space, sample_time)
            reuse_fitted_forecast(isolated_facts, view.assessment.facts)
            buoyancy = float(buoyancy_model.compute_base_buoyancy(isolated_facts)[0])
        curve.append((sample_time, buoyancy))
    return curve


def _compute_sample_times(peak_times: FloatColumn, now: float) -> list[float]:
    """Return evenly spaced times up to `now`, and extra times around each peak, so that the curve shows its shape."""
    start_time = min(float(peak_times.min()), now - _MIN_CURVE_SPAN_SECONDS)
    regular_times: FloatColumn = np.linspace(start_time, now, _CURVE_SAMPLE_COUNT)
    times_before_peaks: FloatColumn = peak_times - 1
    times_after_peaks: FloatColumn = peak_times + (now - start_time) / _DECAY_SAMPLE_DIVISOR
    all_times: FloatColumn = np.concatenate([regular_times, times_before_peaks, peak_times, times_after_peaks])
    unique_times: FloatColumn = np.unique(all_times)
    sample_times: list[float] = unique_times[unique_times <= now].tolist()
    return sample_times
