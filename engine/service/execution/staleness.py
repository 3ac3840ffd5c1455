"""Detects documents that were changed or used after a plan was made, or after a step was shown.

An approval covers a document only in the state that the plan or the user saw.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from ebbtide.engine.actions.steps import Step
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import Array, FloatColumn, Mask, mask_differences
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import USAGE_ACTIONS, VALUES_BY_SLOT
from ebbtide.engine.space.space import Space


class SpaceBaseline(NamedTuple):
    """The earlier state of a space against which changes and uses are detected."""

    change_times: FloatColumn  # the ctime of each thing that the space had
    event_count: int

    @classmethod
    def from_space(cls, space: Space) -> SpaceBaseline:
        return cls(space.get_numeric_column(internal_fields.CTIME), len(space.events.time))

    def mask_used(self, space: Space) -> Mask:
        """Return which things of `space` have a usage event that was recorded after this baseline."""
        later_events = space.events.select_rows(slice(self.event_count, None))
        is_usage = np.isin(later_events.action, space.actions.find_codes(USAGE_ACTIONS))
        is_used = np.zeros(len(space), bool)
        is_used[later_events.thing[is_usage]] = True
        return is_used

    def mask_changed(self, space: Space) -> Mask:
        """Return which things of `space` have a different ctime from this baseline. Newer things count as unchanged.

        Every change to a file's bytes, name, mode or attributes updates its ctime.
        """
        row_count = min(len(self.change_times), len(space))  # a daemon's unsaved view may have had more rows
        current_times = space.get_numeric_column(internal_fields.CTIME)[:row_count]
        is_changed = np.zeros(len(space), bool)
        is_changed[:row_count] = mask_differences(self.change_times[:row_count], current_times)
        return is_changed

    def mask_changed_or_used(self, space: Space) -> Mask:
        return self.mask_changed(space) | self.mask_used(space)


def compute_stale_reasons(facts: Facts, baseline: SpaceBaseline, plan_time: float) -> Array:
    """Return for each thing why the plan made at `plan_time` no longer allows moving it, or 0 if it still does."""
    space = facts.space
    reasons = np.zeros(len(space), object)
    # A later assignment takes precedence.
    reasons[baseline.mask_used(space)] = "it was used after the plan was made"
    reasons[baseline.mask_changed(space)] = "it was changed after the plan was made"
    is_relabelled = space.get_numeric_column(internal_fields.LABEL_TIME) > plan_time
    reasons[is_relabelled] = "it was labelled after the plan was made"
    reasons[np.flatnonzero(facts.deleted_mask)] = "it no longer exists"
    return reasons


def skip_forbidden_move(step: Step, assessment: Assessment, stale_reason: str = "") -> None:
    """Skip the move `step` if there is a `stale_reason`, or if `assessment` forbids its action."""
    harm_level = VALUES_BY_SLOT["action"].index(step.action)
    if stale_reason:
        step.mark_skipped(stale_reason)
    elif assessment.decisions.min_forbidden_harm[step.thing] <= harm_level:
        step.mark_skipped(f"it is {assessment.decisions.get_forbid_reason(step.thing, harm_level)}")


def compute_state_checksum(step: Step, use_count: int) -> str:
    """Return a checksum that changes when the document of `step` is changed or used.

    A ticket carries it instead of a `SpaceBaseline`, which a client cannot hold between two requests.
    """
    # The checksum covers the `repr` of a plain list, so that it does not depend on Python class or field names.
    fingerprint = None if step.detail.fingerprint is None else list(step.detail.fingerprint)
    state = ascii((step.path, fingerprint, step.message, use_count))
    return hashlib.blake2b(state.encode(), digest_size=6).hexdigest()
