"""Tests `compute_ndcg`."""

from itertools import permutations
from math import isnan, log2

import numpy as np
import pytest

from ebbtide.engine.replay.ranking_metrics import compute_ndcg


def test_ndcg_discounts_gains_by_rank():
    ndcg = compute_ndcg(gains=np.array([1.0, 0.0, 3.0]), scores=np.array([3.0, 2.0, 1.0]))

    assert ndcg == pytest.approx((1 + 3 / 2) / (3 + 1 / log2(3)))


def test_cutoff_applies_to_actual_and_ideal_ranking():
    ndcg = compute_ndcg(gains=np.array([1.0, 0.0, 3.0]), scores=np.array([3.0, 2.0, 1.0]), cutoff=1)

    assert ndcg == pytest.approx(1 / 3)


def test_higher_tie_breaker_ranks_first():
    gains = np.array([0.0, 1.0])

    assert compute_ndcg(gains, np.zeros(2), tie_breakers=np.array([0.0, 1.0])) == 1
    assert compute_ndcg(gains, np.zeros(2), tie_breakers=np.array([1.0, 0.0])) == pytest.approx(1 / log2(3))


def test_ties_default_to_mean_over_all_orders():
    gains = np.array([0.0, 7.0, 1.0, 3.0, 0.0])
    scores = np.array([0.5, 0.5, 0.2, 0.5, 0.5])
    group_codes = np.array([0, 0, 0, 1, 1])
    ndcg_by_order = [
        compute_ndcg(gains, scores, group_codes=group_codes, tie_breakers=np.array(order))
        for order in permutations(range(len(gains)))
    ]

    assert compute_ndcg(gains, scores, group_codes=group_codes) == pytest.approx(np.mean(ndcg_by_order))


def test_mean_omits_groups_without_gain():
    gains = np.array([1.0, 0.0, 0.0, 1.0, 0.0, 0.0])
    scores = np.array([2.0, 1.0, 2.0, 1.0, 2.0, 1.0])

    ndcg = compute_ndcg(gains, scores, group_codes=np.array([0, 0, 1, 1, 2, 2]))

    assert ndcg == pytest.approx((1 + 1 / log2(3)) / 2)


@pytest.mark.parametrize("item_count", [0, 3])
def test_ndcg_is_nan_without_any_gain(item_count):
    assert isnan(compute_ndcg(np.zeros(item_count), np.zeros(item_count)))
