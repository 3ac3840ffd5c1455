"""Defines fixtures for the buoyancy tests."""

import pytest
from support.history_generator import freeze_clock


@pytest.fixture
def frozen_clock(monkeypatch):
    """Make the test independent of the date. Tests that scan real files need the real clock instead."""
    freeze_clock(monkeypatch)
