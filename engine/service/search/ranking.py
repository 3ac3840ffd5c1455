"""Orders the matches of a search, and folds identical files into one hit.

Buoyancy is the prior: of two documents that match equally well, the more buoyant one ranks first.
"""

from typing import NamedTuple

import numpy as np

from ebbtide.engine.space.columns import FloatColumn, RowIndices, mask_run_starts
from ebbtide.engine.store.search import ScoredRows
from ebbtide.engine.store.search_attributes import SearchAttributes

_PRIOR_SMOOTHING = 0.02  # added to every buoyancy, so that a document with a buoyancy of 0 can still be found


class RankedHit(NamedTuple):
    row: int
    score: float
    duplicate_rows: list[int]  # the other matches with identical content


class Ranking(NamedTuple):
    hits: list[RankedHit]  # one page
    hit_count: int  # on all pages


def rank_matches(
    matches: ScoredRows, buoyancy: FloatColumn, attributes: SearchAttributes, page_slice: slice, *, is_by_date: bool
) -> Ranking:
    """Return `page_slice` of the hits, with the best score or, if `is_by_date`, the latest date first.

    Identical files form one hit, which has the rank of the best. The one with the lowest `copy_rank` represents them.
    `buoyancy` covers the whole space.
    """
    priors: FloatColumn = np.nan_to_num(buoyancy[matches.rows]) + _PRIOR_SMOOTHING
    scores: FloatColumn = matches.scores + np.log(priors)
    sort_keys: FloatColumn = attributes.records["date"][matches.rows] if is_by_date else scores
    order = np.argsort(-sort_keys, kind="stable")
    rows = matches.rows[order]

    # Sorting by group makes the members of each group consecutive, in the order of their rank.
    groups = attributes.records["duplicate_group"][rows]
    member_indices = np.flatnonzero(groups)
    member_indices = member_indices[np.argsort(groups[member_indices], kind="stable")]
    member_groups = groups[member_indices]
    is_hit = groups == 0
    is_hit[member_indices[mask_run_starts(member_groups)]] = True
    hit_indices = np.flatnonzero(is_hit)

    def build_hit(index: int) -> RankedHit:
        score = float(scores[order[index]])
        if not groups[index]:
            return RankedHit(int(rows[index]), score, [])
        start = np.searchsorted(member_groups, groups[index], "left")
        end = np.searchsorted(member_groups, groups[index], "right")
        member_rows: RowIndices = rows[member_indices[start:end]]
        member_order = np.argsort(attributes.records["copy_rank"][member_rows], kind="stable")
        row, *duplicate_rows = member_rows[member_order].tolist()
        return RankedHit(row, score, duplicate_rows)

    return Ranking(list(map(build_hit, hit_indices[page_slice].tolist())), len(hit_indices))
