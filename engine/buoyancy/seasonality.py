"""Detects things that are used at only one time of the year, such as a tax directory every spring."""

from functools import partial
from operator import itemgetter, methodcaller
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space.columns import Codes, FloatColumn, FloatMatrix, IntColumn, Mask, RowSelector
from ebbtide.engine.space.events import Events
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.incremental_cache import take_rows
from ebbtide.engine.space.schema import SECONDS_PER_DAY

_SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY
_LOOKBACK_YEARS = 3
_MIN_CONSECUTIVE_YEARS = 2
_DATE_TOLERANCE_SECONDS = 10 * SECONDS_PER_DAY  # How far the date of a yearly use may shift between years.
_SEASON_LENGTH_SECONDS = 75 * SECONDS_PER_DAY  # How far the uses within one season may be spread.
_MIN_MEAN_RESULTANT_LENGTH = 0.9  # 1 means that all uses fall on the same day of the year.

# Indexed by the number of consecutive years with a use. For a single document, two years are usually a coincidence.
_PROBABILITY_BY_CONSECUTIVE_YEARS = np.array([0, 0, 0.2, 0.6])
# The usage rate of a directory is smoothed as if it had this many additional unused documents.
_DIRECTORY_PSEUDOCOUNT = 4
_EVENTS_PER_CHUNK = 1 << 15  # A chunk of this size stays in the CPU cache.


class _PhaseSums(NamedTuple):
    """The sum of the usage events of each thing or directory, as unit vectors on the circle of the year."""

    cosine_sum: FloatColumn
    sine_sum: FloatColumn
    event_count: FloatColumn

    def sum_by_group(self, group_codes: Codes) -> _PhaseSums:
        return _PhaseSums(*(np.bincount(group_codes, weights=column) for column in self))

    def mask_seasonal(self) -> Mask:
        """Return where the vectors point in nearly the same direction."""
        squared_length = self.cosine_sum**2 + self.sine_sum**2
        return squared_length > (_MIN_MEAN_RESULTANT_LENGTH * self.event_count) ** 2


def compute_seasonal_probabilities(facts: Facts, window_seconds: float) -> FloatColumn:
    """Return the probability of a use within `window_seconds` that yearly seasonality implies for each thing.

    It is the greater of the estimates from the history of the thing and from that of its directory.
    """
    midnight = facts.now // SECONDS_PER_DAY * SECONDS_PER_DAY  # sums for this time stay valid for the whole day
    # The first axis of the arrays below is the year: index 0 is one year ago, index 1 is two years ago, and so on.
    window_starts = midnight - _SECONDS_PER_YEAR * np.arange(1, _LOOKBACK_YEARS + 1)
    count_uses = partial(_count_uses_by_year, window_starts, window_seconds, facts.row_count)
    was_used = facts.sum_usage_events(f"uses by year, {window_seconds}", count_uses, midnight).T > 0
    if not was_used[:_MIN_CONSECUTIVE_YEARS].all(axis=0).any():
        return np.zeros(facts.row_count)

    first_event_times = facts.first_event_times
    sum_phases = partial(_sum_phases, first_event_times, window_starts[-1] - _DATE_TOLERANCE_SECONDS)
    phase_sums = _PhaseSums(*facts.sum_usage_events("phase sums", sum_phases, midnight).T)
    consecutive_years = np.cumprod(was_used, axis=0).sum(axis=0)
    thing_probabilities = _PROBABILITY_BY_CONSECUTIVE_YEARS[consecutive_years] * phase_sums.mask_seasonal()

    existed_before_season = first_event_times < window_starts[:, None] - _SEASON_LENGTH_SECONDS
    directory_codes = _compute_directory_codes(facts)
    directory_probabilities = _compute_directory_probabilities(
        directory_codes, was_used, existed_before_season, phase_sums
    )
    return np.maximum(thing_probabilities, directory_probabilities[directory_codes])


def _count_uses_by_year(
    window_starts: FloatColumn, window_seconds: float, row_count: int, usage_events: Events
) -> FloatMatrix:
    """Return, by row and by year, the number of uses in the window that begins at each of `window_starts`."""
    # The limit prevents the windows of consecutive years from overlapping.
    duration_seconds = min(window_seconds, _SECONDS_PER_YEAR - 2 * _DATE_TOLERANCE_SECONDS)
    use_counts = np.zeros((len(window_starts), row_count), np.float32)
    for year_counts, window_start in zip(use_counts, window_starts, strict=True):
        earliest_time = window_start - _DATE_TOLERANCE_SECONDS
        latest_time = window_start + duration_seconds + _DATE_TOLERANCE_SECONDS
        is_in_window = (usage_events.time > earliest_time) & (usage_events.time <= latest_time)
        np.add.at(year_counts, usage_events.thing.compress(is_in_window), np.float32(1))
    return use_counts.T


def _sum_phases(first_event_times: FloatColumn, start_time: float, usage_events: Events) -> FloatMatrix:
    """Return the `_PhaseSums` of the events after `start_time`, with one row for each thing.

    The first event of a thing is omitted, because its creation is not part of a yearly pattern.
    """
    earliest_times = np.maximum(first_event_times, start_time)
    sums = np.zeros((len(_PhaseSums._fields), len(first_event_times)), np.float32)
    for start in range(0, len(usage_events.time), _EVENTS_PER_CHUNK):
        chunk = usage_events.select_rows(slice(start, start + _EVENTS_PER_CHUNK))
        indices = np.flatnonzero(chunk.time > earliest_times.take(chunk.thing))
        rows = chunk.thing.take(indices)
        angles = ((chunk.time.take(indices) - start_time) * (2 * np.pi / _SECONDS_PER_YEAR)).astype(np.float32)
        for column, values in zip(sums, (np.cos(angles), np.sin(angles), np.ones_like(angles)), strict=True):
            np.add.at(column, rows, values)
    return sums.T


def _compute_directory_probabilities(
    directory_codes: Codes, was_used: Mask, existed_before_season: Mask, phase_sums: _PhaseSums
) -> FloatColumn:
    """Return the fraction of each directory's things that were reused in past windows, or 0 if it is not seasonal.

    `was_used` and `existed_before_season` have the shape (year, row).
    """
    was_reused = was_used & existed_before_season
    reuse_counts = np.stack([np.bincount(directory_codes, weights=year_mask) for year_mask in was_reused])
    existing_counts = np.bincount(directory_codes, weights=existed_before_season.sum(axis=0))
    reuse_rates = reuse_counts.sum(axis=0) / (existing_counts + _DIRECTORY_PSEUDOCOUNT)
    is_reused_yearly = (reuse_counts[:_MIN_CONSECUTIVE_YEARS] > 0).all(axis=0)
    is_seasonal = phase_sums.sum_by_group(directory_codes).mask_seasonal()
    return reuse_rates * (is_reused_yearly & is_seasonal)


def _compute_directory_codes(facts: Facts) -> Codes:
    """Return a code for the collection that contains each thing or, if there is none, for the directory in its id."""
    part_of_edges = facts.get_edges("part_of")

    def hash_directories(rows: RowSelector) -> IntColumn:
        ids = take_rows(facts.ids, rows)
        directories = map(itemgetter(0), map(methodcaller("rpartition", "/"), ids))
        return np.fromiter(map(hash, directories), np.int64, len(ids))

    directory_codes = np.full(facts.row_count, -1)
    directory_codes[part_of_edges.source] = part_of_edges.target
    is_uncollected = directory_codes < 0
    hashes = facts.space.cache.get_by_row("directory hashes", [facts.ids], hash_directories)
    # The codes of directories follow those of collections.
    directory_codes[is_uncollected] = facts.row_count + np.unique(hashes[is_uncollected], return_inverse=True)[1]
    return directory_codes
