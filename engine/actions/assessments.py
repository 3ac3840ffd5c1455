"""Accesses the parts of an `Assessment` that are optional in the Python API, but always set for a stored space."""

from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.settings import Settings


def require_settings(assessment: Assessment) -> Settings:
    """Return the settings that `assessment` was made with."""
    assert assessment.settings, "the assessment was made from precomputed values, without settings"
    return assessment.settings
