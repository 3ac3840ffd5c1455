"""Turns the past of a space into examples for the forecasting model: one for each sampled document and month."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbtide.engine.buoyancy import history_sample
from ebbtide.engine.buoyancy.usage_statistics import UsageStatistics
from ebbtide.engine.space import internal_fields
from ebbtide.engine.space.columns import FloatColumn, IntColumn, Mask, RowIndices, compute_group_max
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import STATE_DELETED, STATE_TRASHED, USAGE_ACTIONS

TRAINING_MONTHS = 48
TRAINING_DECAY_MONTHS = 24  # The time in which the weight of a month decays to 1/e.
_MAX_REUSED_ROWS = 1200
_MAX_UNUSED_ROWS = 400


class TrainingData(NamedTuple):
    """The examples of one space. Each column has one entry for each example."""

    statistics: UsageStatistics
    seconds_to_next_use: FloatColumn  # infinity if there is none before the cutoff time
    months_before_cutoff: IntColumn
    weights: FloatColumn  # corrects for the sampling rates

    def select_examples(self, mask: Mask) -> TrainingData:
        indices = np.flatnonzero(mask)
        return TrainingData(
            self.statistics.select_rows(indices),
            self.seconds_to_next_use[indices],
            self.months_before_cutoff[indices],
            self.weights[indices],
        )

    @classmethod
    def concatenate(cls, months: Sequence[TrainingData]) -> TrainingData:
        statistics, *columns = zip(*months, strict=True)
        arrays = (np.concatenate(arrays, axis=-1) for arrays in zip(*statistics, strict=True))
        return cls(UsageStatistics(*arrays), *map(np.concatenate, columns))


def mask_recorded_documents(facts: Facts) -> Mask:
    """Return the documents whose use would be recorded. Any other would suggest that nothing is ever used.

    An archived document is included, since restoring it is a use. Email is not, since no source logs its reading.
    """
    is_removed = facts.space.get_text_column(internal_fields.STATE).isin(STATE_DELETED, STATE_TRASHED)
    return facts.document_mask & ~is_removed & ~facts.get_text_column("kind").isin("email")


def find_training_rows(facts: Facts, recorded_mask: Mask, cutoff_time: float) -> RowIndices:
    """Return the rows in `recorded_mask` whose history starts at least a month before `cutoff_time`."""
    has_history = _get_start_times(facts) <= cutoff_time - history_sample.SECONDS_PER_MONTH
    return np.flatnonzero(recorded_mask & has_history)


def _get_start_times(facts: Facts) -> FloatColumn:
    return np.maximum(facts.observation_start_times, facts.first_event_times)


def collect_training_data(
    facts: Facts, candidate_rows: RowIndices, cutoff_time: float, month_count: int = TRAINING_MONTHS
) -> TrainingData | None:
    """Return the examples from a sample of `candidate_rows`, or None if there are none."""
    if not len(candidate_rows):
        return None
    rows, row_weights = _sample_by_reuse(facts, candidate_rows, cutoff_time)
    months = []
    for sample in history_sample.replay_history(facts, rows, cutoff_time, month_count):
        months_before_cutoff = round((cutoff_time - sample.time) / history_sample.SECONDS_PER_MONTH)
        month = TrainingData(
            sample.statistics, sample.seconds_to_next_use, np.full(len(rows), months_before_cutoff), row_weights
        )
        months.append(month.select_examples(sample.observed_mask))
    return TrainingData.concatenate(months) if months else None


def _sample_by_reuse(facts: Facts, candidate_rows: RowIndices, cutoff_time: float) -> tuple[RowIndices, FloatColumn]:
    """Return a sample of `candidate_rows` and the weight of each row, which is 1 for one that was used again.

    Most files on a disk are never used again, so a uniform sample would contain hardly any use.
    """
    is_reused = _find_last_use_times(facts, cutoff_time) > _get_start_times(facts)
    reused_rows = candidate_rows[is_reused[candidate_rows]]
    unused_rows = candidate_rows[~is_reused[candidate_rows]]
    reused_sample = history_sample.sample_rows(facts, reused_rows, cutoff_time, _MAX_REUSED_ROWS)
    unused_sample = history_sample.sample_rows(facts, unused_rows, cutoff_time, _MAX_UNUSED_ROWS)
    reused_rate = max(len(reused_sample), 1) / max(len(reused_rows), 1)
    unused_rate = max(len(unused_sample), 1) / max(len(unused_rows), 1)
    weights = np.repeat([1, reused_rate / unused_rate], [len(reused_sample), len(unused_sample)])
    return np.concatenate([reused_sample, unused_sample]), weights


def _find_last_use_times(facts: Facts, cutoff_time: float) -> FloatColumn:
    """Return the time of each thing's last use up to `cutoff_time`. Only the things with a later use are searched."""
    last_use_times = facts.get_last_event_times(*USAGE_ACTIONS)
    has_later_use = last_use_times > cutoff_time
    events = facts.space.events.select_rows(np.flatnonzero(has_later_use.take(facts.space.events.thing)))
    events = facts.select_events(*USAGE_ACTIONS, candidate_events=events.select_rows(events.time <= cutoff_time))
    return np.where(has_later_use, compute_group_max(events.thing, events.time, facts.row_count), last_use_times)
