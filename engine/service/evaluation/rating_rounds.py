"""Implements the paper's rating rounds, and scores the ranking methods against the ratings.

In a round, a user rates what they would have done with five documents in a past week.
"""

import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbtide.engine.errors import BadInput, OperationRejectedError
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.replay.model_evaluation import RANKING_METHODS, RankingMethod, iter_method_scores
from ebbtide.engine.replay.ranking_metrics import compute_ndcg
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings
from ebbtide.engine.space.columns import FloatColumn, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.schema import SECONDS_PER_DAY, USAGE_ACTIONS
from ebbtide.engine.space.time_travel import reconstruct_space_at
from ebbtide.engine.store import ratings
from ebbtide.engine.store.ratings import RatingRecord

RATING_SCALE = ("pin", "show", "fade-in", "fade-out", "trash")  # the labels of the ratings 1 to 5

_SECONDS_PER_WEEK = 7 * SECONDS_PER_DAY
_FIRST_MONDAY_TIMESTAMP = 4 * SECONDS_PER_DAY  # 1970-01-01 was a Thursday
_MAX_CANDIDATE_WEEKS = 104  # users cannot remember earlier weeks
_DOCUMENTS_PER_ROUND = 5
_EXTREME_RANK_COUNT = 10  # the number of ranks at each end of a ranking from which documents are sampled
_SAMPLES_PER_EXTREME = 2
_MAX_POOL_SIZE = 5000  # limits the number of documents that every method has to score
_EXPORTED_SCORE_DECIMALS = 4


@dataclass(frozen=True)
class RatingRound:
    """The documents to rate in one round. `rows`, `ids`, `names` and each list of scores are parallel.

    Attributes:
        week_end: The timestamp of the Monday, 00:00 UTC, at which the rated week ends.
        sampling_method: The method from whose ranking the documents were sampled.
        scores_by_method: For each method, the buoyancy of the documents at `week_end`.
    """

    week_end: float
    sampling_method: RankingMethod
    rows: list[int]
    ids: list[str]
    names: list[str]
    scores_by_method: dict[str, list[float]]

    @property
    def week_description(self) -> str:
        first_date, _, _ = format_timestamp(self.week_end - _SECONDS_PER_WEEK).partition("T")
        last_date, _, _ = format_timestamp(self.week_end - 1).partition("T")
        return f"the week from {first_date} to {last_date}"


class MethodScore(NamedTuple):
    """How well a method agrees with the user, averaged over `rounds` rounds. The field names are JSON keys."""

    method: RankingMethod
    rounds: int
    agreement: float  # the fraction of differently rated pairs that the method orders as the user did
    ndcg: float


class _RoundScore(NamedTuple):
    agreement: float
    ndcg: float


class RatingCollector:
    """Samples rating rounds from the history of a space, and saves the user's ratings."""

    def __init__(self, app_context: AppContext, space_name: str, seed: int | None = None) -> None:
        self._session = executor.open_read_session(app_context, space_name, load_history=True)
        self._random = random.Random(seed)
        self._buoyancy_config = load_space_settings(app_context, space_name, PlanOptions()).buoyancy
        records = _load_rating_records(app_context, space_name)
        self._round_counts_by_method = Counter(record.sampling_method for record in records)
        self._candidate_week_ends = _list_active_week_ends(Facts(self._session.space, time.time()))

    def sample_round(self) -> RatingRound:
        """Sample a past week, a ranking method and five documents. Methods with few rounds so far are preferred.

        Raises:
            OperationRejectedError: No past week has both a usage event and enough documents.
        """
        weights = [1 / (1 + self._round_counts_by_method[str(method)]) for method in RANKING_METHODS]
        (sampling_method,) = self._random.choices(RANKING_METHODS, weights)
        facts = self._sample_week_facts()
        pool_rows = self._sample_pool_rows(facts)
        scores_by_method = self._score_pool(facts, pool_rows)

        ranking = np.argsort(-scores_by_method[sampling_method], kind="stable")
        pool_indices = self._sample_from_ranking(ranking.tolist())
        rows = pool_rows[pool_indices].tolist()
        name_column = facts.get_text_column("name")
        return RatingRound(
            week_end=facts.now,
            sampling_method=sampling_method,
            rows=rows,
            ids=[facts.ids[row] for row in rows],
            names=[name_column[row] for row in rows],
            scores_by_method={
                str(method): scores[pool_indices].tolist() for method, scores in scores_by_method.items()
            },
        )

    def _sample_week_facts(self) -> Facts:
        """Return the facts at the end of a random week. Weeks with too few documents are dropped as candidates."""
        while self._candidate_week_ends:
            week_end = self._random.choice(self._candidate_week_ends)
            facts = Facts(reconstruct_space_at(self._session.space, week_end), week_end)
            if np.count_nonzero(facts.present_document_mask) >= _DOCUMENTS_PER_ROUND:
                return facts
            self._candidate_week_ends.remove(week_end)
        message = f"no past week has a usage event and at least {_DOCUMENTS_PER_ROUND} documents"
        raise OperationRejectedError(Notice(message, Remedy.SCAN_SOURCES))

    def _sample_pool_rows(self, facts: Facts) -> RowIndices:
        """Return the present documents in random order.

        If there are more than `_MAX_POOL_SIZE`, return only the most recently used ones and as many random ones.
        """
        generator = np.random.default_rng(self._random.getrandbits(32))
        document_rows = np.flatnonzero(facts.present_document_mask)
        shuffled_rows = generator.permutation(document_rows)
        if len(shuffled_rows) <= _MAX_POOL_SIZE:
            return shuffled_rows

        half_size = _MAX_POOL_SIZE // 2
        last_use_times = np.nan_to_num(facts.get_last_event_times(*USAGE_ACTIONS)[shuffled_rows])
        recent_indices = np.argpartition(-last_use_times, half_size)[:half_size]
        random_indices = np.arange(half_size)  # the rows are shuffled, so any prefix is a random sample
        pool_indices = np.union1d(recent_indices, random_indices)
        return shuffled_rows[pool_indices]

    def _score_pool(self, facts: Facts, pool_rows: RowIndices) -> dict[RankingMethod, FloatColumn]:
        """Return each method's scores for `pool_rows`, computed in a space without the other documents."""
        non_document_rows = np.flatnonzero(~facts.document_mask)
        subset_rows = np.append(pool_rows, non_document_rows)
        subset_facts = Facts(facts.space.select_subset(subset_rows), facts.now)
        return {
            method: scores[: len(pool_rows)]
            for method, scores in iter_method_scores(subset_facts, self._buoyancy_config)
            if method in RANKING_METHODS
        }

    def _sample_from_ranking(self, ranking: list[int]) -> list[int]:
        """Return two of the first ten items of `ranking`, two of the last ten and any other, in random order."""
        extreme_count = min(_EXTREME_RANK_COUNT, len(ranking) // 2)
        sample = self._random.sample(ranking[:extreme_count], _SAMPLES_PER_EXTREME)
        sample += self._random.sample(ranking[-extreme_count:], _SAMPLES_PER_EXTREME)
        remaining_indices = [index for index in ranking if index not in sample]
        sample.append(self._random.choice(remaining_indices))
        self._random.shuffle(sample)
        return sample

    def save_ratings(self, rating_round: RatingRound, user_ratings: Sequence[int]) -> None:
        """Store `user_ratings`, which has a number from 1 to 5 for each document of `rating_round`.

        Raises:
            BadInput: The number of ratings is wrong, or one is out of range.
            PermissionDeniedError: The caller lacks the reviewer role.
        """
        valid_ratings = range(1, len(RATING_SCALE) + 1)
        if len(user_ratings) != len(rating_round.rows) or any(rating not in valid_ratings for rating in user_ratings):
            raise BadInput(
                f"expected {len(rating_round.rows)} ratings from 1 to {len(RATING_SCALE)}, but got {list(user_ratings)}"
            )
        self._session.app_context.access_control.require_role("reviewer")
        record = RatingRecord(
            week_end=rating_round.week_end,
            sampling_method=str(rating_round.sampling_method),
            rows=rating_round.rows,
            ratings=list(user_ratings),
            scores=rating_round.scores_by_method,
        )
        with self._session.database.unlocked_transaction() as connection:
            ratings.add_rating_record(connection, record)
        self._round_counts_by_method[record.sampling_method] += 1


def _list_active_week_ends(facts: Facts) -> list[float]:
    """Return the end timestamps of the most recent completed weeks that have a usage event."""
    week_numbers = np.unique((facts.usage_events.time - _FIRST_MONDAY_TIMESTAMP) // _SECONDS_PER_WEEK)
    week_ends = (week_numbers + 1) * _SECONDS_PER_WEEK + _FIRST_MONDAY_TIMESTAMP
    past_week_ends: list[float] = week_ends[week_ends <= facts.now].tolist()
    return past_week_ends[-_MAX_CANDIDATE_WEEKS:]


def compute_method_scores(app_context: AppContext, space_name: str) -> list[MethodScore]:
    """Score the ranking methods against the stored ratings, and return them in descending order of agreement.

    Every round counts for every method, whichever method sampled it. A round whose ratings are all equal is ignored.
    """
    records = [record for record in _load_rating_records(app_context, space_name) if len(set(record.ratings)) > 1]
    method_scores = []
    for method in RANKING_METHODS:
        round_scores = [
            _score_round(record.scores[str(method)], record.ratings)
            for record in records
            if str(method) in record.scores
        ]
        if round_scores:
            mean_agreement, mean_ndcg = np.mean(round_scores, axis=0).tolist()
            method_scores.append(MethodScore(method, len(round_scores), mean_agreement, mean_ndcg))
    return sorted(method_scores, key=lambda score: -score.agreement)


def _score_round(buoyancies: list[float], user_ratings: list[int]) -> _RoundScore:
    """Compare one method's `buoyancies` with `user_ratings`.

    A pair with equal buoyancies counts as half an agreement, and tied documents share their ranks in the NDCG.
    """
    scores = np.array(buoyancies)
    relevances = len(RATING_SCALE) - np.array(user_ratings)
    pairwise_order = np.sign(scores[:, None] - scores)
    is_preferred = relevances[:, None] > relevances
    agreement = (pairwise_order[is_preferred].mean() + 1) / 2  # maps the range -1..1 to 0..1
    gains = 2.0**relevances - 1
    return _RoundScore(agreement=float(agreement), ndcg=compute_ndcg(gains, scores))


def export_anonymous_ratings(app_context: AppContext, space_name: str) -> list[dict[str, str | float]]:
    """Return one record for each rated document, in which documents and weeks are replaced by serial numbers."""
    item_numbers_by_row: dict[int, int] = {}
    week_numbers_by_end: dict[float, int] = {}
    exported_records: list[dict[str, str | float]] = []
    for round_number, record in enumerate(_load_rating_records(app_context, space_name), start=1):
        week_number = week_numbers_by_end.setdefault(record.week_end, len(week_numbers_by_end) + 1)
        for index, row in enumerate(record.rows):
            item_number = item_numbers_by_row.setdefault(row, len(item_numbers_by_row) + 1)
            rounded_scores = {
                method: round(scores[index], _EXPORTED_SCORE_DECIMALS) for method, scores in record.scores.items()
            }
            exported_records.append(
                {
                    "round": round_number,
                    "week": week_number,
                    "item": item_number,
                    "rating": record.ratings[index],
                    "drawn_by": record.sampling_method,
                    **rounded_scores,
                }
            )
    return exported_records


def _load_rating_records(app_context: AppContext, space_name: str) -> list[RatingRecord]:
    with app_context.open_database(space_name).read_transaction() as connection:
        return ratings.load_rating_records(connection)
