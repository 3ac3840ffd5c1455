"""Tests the formulas of the baseline rankings."""

from math import exp

import numpy as np
import pytest

from ebbtide.engine.replay.baselines import BASELINE_SCORERS


def compute_scores(baseline_name):
    """Score row 0, which has 2 uses, and row 1, which has 12."""
    event_rows = np.repeat([0, 1], [2, 12])
    elapsed_days = np.array([0.5, 30, *[30] * 10, 300, 600])
    return BASELINE_SCORERS[baseline_name](event_rows, elapsed_days, 2).tolist()


def test_lru_uses_last_event():
    assert compute_scores("LRU") == [-0.5, -30]


def test_zoxide_scales_count_by_recency():
    assert compute_scores("zoxide") == [4, 3]


def test_firefox_samples_ten_most_recent_events():
    assert compute_scores("Firefox")[1] == pytest.approx(6)


def test_kde_sums_exponential_decay():
    assert compute_scores("KDE")[0] == pytest.approx(exp(-0.5 / 32) + exp(-30 / 32))


def test_act_r_sums_power_law_decay():
    assert compute_scores("ACT-R")[0] == pytest.approx(0.5**-0.5 + 30**-0.5)
