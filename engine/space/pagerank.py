"""Computes personalised PageRank over all relations of a space."""

import numpy as np

from ebbtide.engine.space.columns import FloatColumn
from ebbtide.engine.space.facts import Facts

_RESTART_PROBABILITY = 0.25
_MIN_RESIDUAL = 1e-6  # a smaller probability is not propagated further
_MIN_OUTGOING_WEIGHT = 1e-12  # prevents a division by zero


def compute_personalized_pagerank(facts: Facts, start_row: int) -> FloatColumn:
    """Return each row's probability under a random walk that restarts at `start_row`.

    The walk follows relations in both directions, in proportion to their weights. A missing weight counts as 1.
    """
    edge_sets = [facts.get_edges(relation) for relation in facts.space.relation_names.values[1:]]
    edge_sets += [edges.reversed_edges for edges in edge_sets]
    if not edge_sets:
        return np.zeros(facts.row_count)
    sources = np.concatenate([edges.source for edges in edge_sets])
    targets = np.concatenate([edges.target for edges in edge_sets])
    weights = np.nan_to_num(np.concatenate([edges.weight for edges in edge_sets]), nan=1)
    outgoing_weights = np.maximum(np.bincount(sources, weights, facts.row_count), _MIN_OUTGOING_WEIGHT)

    if facts.canonical_rows is not None:
        start_row = facts.canonical_rows[start_row]
    scores = np.zeros(facts.row_count)
    residuals: FloatColumn = np.zeros(facts.row_count)
    residuals[start_row] = 1
    while (is_active := residuals > _MIN_RESIDUAL).any():
        scores += _RESTART_PROBABILITY * residuals
        active_edges = np.flatnonzero(is_active.take(sources))
        flows = (residuals / outgoing_weights).take(sources[active_edges]) * weights[active_edges]
        residuals = (1 - _RESTART_PROBABILITY) * np.bincount(targets[active_edges], flows, facts.row_count)
    return scores + _RESTART_PROBABILITY * residuals
