"""Propagates buoyancy along relations by damped spreading activation.

A neighbor with a higher buoyancy raises a thing by a fraction of the difference. That fraction, the gain, is the
relation's weight times the damping, divided by the square root of the neighbor's out-degree. Only the largest increase
applies. Therefore every step loses strength and propagation terminates, a cycle cannot amplify itself, and a hub
neither saturates its neighbors nor is saturated by them.
"""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ebbtide.engine.buoyancy.relation_weights import RelationWeights, SampleScorer, fit_relation_weights
from ebbtide.engine.space.columns import ALL_ROWS, FloatColumn, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.relations import Edges
from ebbtide.engine.space.schema import BUILTIN_RELATIONS, FILE_REFERENCE_RELATION
from ebbtide.engine.yaml_file import YamlModel

Proportion = Annotated[float, Field(ge=0, le=1)]

_CONVERGENCE_TOLERANCE = 1e-4  # A smaller increase in buoyancy is not propagated further.
_DENSE_UPDATE_FRACTION = 0.3  # If more of the rows have changed, an iteration processes all edges without filtering.

# The other built-in relations state that things belong together, so their weights do not depend on the history.
_FITTED_BUILTIN_RELATIONS = ("links_to", "similar_to")


class PropagationChannel(NamedTuple):
    """The edges of one relation in one direction, with the gain of each edge."""

    source: RowIndices
    target: RowIndices
    gain: FloatColumn


class PropagationConfig(YamlModel):
    """The `buoyancy.propagation` section of a scenario.

    Attributes:
        damping: The factor that is applied at every step.
        weights: The weight by relation name, for propagation from the relation's source to its target.
        other: The weight of a relation that is not in `weights`.
        fit: Whether to fit the weights of links and of user-defined relations to the history of the space.
    """

    damping: Annotated[float, Field(ge=0, le=0.95)] = 0.7
    weights: dict[str, Proportion] = {}
    other: Proportion = 0.3
    fit: bool = True

    def iter_channels(self, facts: Facts, score_sample: SampleScorer) -> Iterator[PropagationChannel]:
        """Yield a channel for each relation and direction that has edges and a positive weight.

        `score_sample` computes the base buoyancy at a past time, for fitting weights.
        """
        cache = facts.space.cache
        for relation in facts.space.relation_names.values[1:]:  # Code 0 is the empty name.
            # File references are known only for recently used files, which would bias every comparison.
            if relation == FILE_REFERENCE_RELATION:
                continue
            forward_edges = facts.get_edges(relation)
            if not len(forward_edges.source):
                continue
            weights = self._resolve_weights(facts, relation, score_sample)
            for direction, edges, weight in (
                ("forward", forward_edges, weights.forward),
                ("inverse", forward_edges.reversed_edges, weights.inverse),
            ):
                if weight:
                    build_channel = partial(_build_channel, edges, self.damping * weight, is_cached=cache.is_enabled)
                    yield cache.get_by_identity(("channel", relation, direction), [edges, self, weight], build_channel)

    def _resolve_weights(self, facts: Facts, relation: str, score_sample: SampleScorer) -> RelationWeights:
        """Return the fitted weights of `relation` if it is subject to fitting, and else the configured weights."""
        is_builtin = relation in BUILTIN_RELATIONS
        inverse_relation = BUILTIN_RELATIONS[relation].inverse if is_builtin else relation
        configured_weights = RelationWeights(
            forward=self.weights.get(relation, self.other),
            inverse=self.weights.get(inverse_relation, self.other),
        )
        if self.fit and (relation in _FITTED_BUILTIN_RELATIONS or not is_builtin):
            return fit_relation_weights(facts, relation, configured_weights, self.damping, score_sample)
        return configured_weights


def find_strongest_neighbor(
    channels: list[PropagationChannel], buoyancy: FloatColumn, row: int, base_buoyancy: float
) -> int | None:
    """Return the neighbor that raises `row` most above its `base_buoyancy`, or None if no edge leads to `row`."""
    candidates = []
    for channel in channels:
        for edge_index in np.flatnonzero(channel.target == row):
            neighbor_row = int(channel.source[edge_index])
            increase = float((buoyancy[neighbor_row] - base_buoyancy) * channel.gain[edge_index])
            candidates.append((increase, neighbor_row))
    if not candidates:
        return None
    _, strongest_row = max(candidates)
    return strongest_row


def propagate_buoyancy(channels: list[PropagationChannel], base_buoyancy: FloatColumn) -> FloatColumn:
    """Return `base_buoyancy` plus the increase that each thing receives through `channels`, at most 1."""
    initial_buoyancy = base_buoyancy.astype(np.float32)
    increase = np.zeros(len(base_buoyancy), np.float32)
    changed_mask = initial_buoyancy > _CONVERGENCE_TOLERANCE
    while changed_mask.any():
        current_buoyancy = initial_buoyancy + increase
        is_dense_update = changed_mask.mean() > _DENSE_UPDATE_FRACTION
        for channel in channels:
            active_edges = ALL_ROWS if is_dense_update else np.flatnonzero(changed_mask.take(channel.source))
            target_rows = channel.target[active_edges]
            # mode="wrap" avoids the bounds check.
            edge_increase = current_buoyancy.take(channel.source[active_edges], mode="wrap")
            edge_increase -= initial_buoyancy.take(target_rows, mode="wrap")
            edge_increase *= channel.gain[active_edges]
            np.maximum.at(increase, target_rows, edge_increase)
        changed_mask = initial_buoyancy + increase > current_buoyancy + _CONVERGENCE_TOLERANCE
    return np.minimum(base_buoyancy + increase, 1)


def _build_channel(edges: Edges, damped_weight: float, *, is_cached: bool) -> PropagationChannel:
    """Compute the gain of each edge. `is_cached` states that later assessments will reuse the channel."""
    gain_by_source = (damped_weight / np.sqrt(np.maximum(edges.out_degree, 1))).astype(np.float32)
    edge_weights = np.nan_to_num(edges.weight.astype(np.float32), nan=1, copy=False)
    gain = gain_by_source[edges.source] * (edge_weights / edge_weights.max(initial=1))
    if not is_cached:
        return PropagationChannel(edges.source, edges.target, gain)
    # numpy converts indices to np.intp on every use, so for a reused channel one conversion is worth the memory.
    return PropagationChannel(edges.source.astype(np.intp), edges.target.astype(np.intp), gain)
