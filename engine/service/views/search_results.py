"""Searches a cached space and returns one page of the results. The daemon's jobs read the documents, not the search."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.service.daemon.space_cache import SpaceCache
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.search.filters import ANY_RECORD_TYPE, SearchFilter
from ebbtide.engine.service.search.hits import SearchHit, load_hits
from ebbtide.engine.service.search.indexer import SearchIndexer, load_index_versions
from ebbtide.engine.service.search.query import filter_matches, find_matches
from ebbtide.engine.service.search.ranking import rank_matches
from ebbtide.engine.service.search.unread_documents import iter_unread_notices
from ebbtide.engine.service.views.list_items import DocumentListItem, build_list_items, paginate_by_score
from ebbtide.engine.space.columns import Mask, RowIndices
from ebbtide.engine.store.search_attributes import TextCoverage
from ebbtide.engine.store.search_terms import parse_search_terms


class SearchPageQuery(NamedTuple):
    text: str  # if blank, every document matches, with the newest first
    search_filter: SearchFilter
    category: str  # if empty, every category matches
    page_slice: slice


class DocumentPage(NamedTuple):
    list_items: list[DocumentListItem]
    total_count: int


@dataclass(frozen=True)
class SearchResultPage:
    list_items: list[DocumentListItem]
    hits: list[SearchHit]  # parallel to `list_items`
    total_count: int
    unindexed_count: int
    pending_count: int  # the number of documents whose text the daemon has yet to extract
    notices: list[str]  # about the texts that were not searched


def list_filter_types(space_cache: SpaceCache) -> list[str]:
    """Return `ANY_RECORD_TYPE`, followed by the types that the documents of the space have."""
    with space_cache.refresh_and_lock() as (_, assessment):
        facts = assessment.facts
        types = facts.get_text_column("type")
        used_codes = np.flatnonzero(np.bincount(types.codes[facts.document_mask & ~facts.deleted_mask]))
        return [ANY_RECORD_TYPE, *sorted(set(types.dictionary.decode(used_codes)) - {"", ANY_RECORD_TYPE})]


def list_documents(space_cache: SpaceCache, category: str, page_slice: slice) -> DocumentPage:
    """Return a page of the present documents in `category`, with the most buoyant first. This needs no index."""
    with space_cache.refresh_and_lock() as (_, assessment):
        facts = assessment.facts
        rows = np.flatnonzero(facts.present_document_mask)
        rows = rows[_mask_in_category(assessment, rows, category)]
        page_rows = paginate_by_score(rows, facts.get_numeric_column("buoyancy"), page_slice)
        return DocumentPage(build_list_items(assessment, page_rows), len(rows))


def search_documents(
    app_context: AppContext, space_cache: SpaceCache, query: SearchPageQuery, indexing_budget_seconds: float
) -> SearchResultPage:
    """Update the search index for about `indexing_budget_seconds`, then return the requested page of hits.

    If the result's `unindexed_count` is not 0, another call continues the indexing.
    """
    space_name = space_cache.space_name
    terms = parse_search_terms(query.text) if query.text.strip() else []
    database = app_context.open_database(space_name)
    unindexed_count = 0
    with space_cache.refresh_and_lock():  # saves the latest changes of the files, which outdates the index
        pass
    with database.open_search_index() as index:
        if index.version not in load_index_versions(app_context, space_name):
            with space_cache.refresh_and_lock() as (session, assessment):
                indexer = SearchIndexer(session, assessment.facts)
            unindexed_count = indexer.update_index(app_context, index, indexing_budget_seconds)
        matches = find_matches(index, terms)
    scored_rows, attributes, _ = filter_matches(app_context, matches, query.search_filter)

    with space_cache.refresh_and_lock() as (_, assessment):
        facts = assessment.facts
        buoyancy = facts.get_numeric_column("buoyancy")
        scored_rows = scored_rows.select_rows(scored_rows.rows < facts.row_count)
        scored_rows = scored_rows.select_rows(_mask_in_category(assessment, scored_rows.rows, query.category))
        ranking = rank_matches(scored_rows, buoyancy, attributes, query.page_slice, is_by_date=not terms)
        list_items = build_list_items(assessment, np.array([hit.row for hit in ranking.hits], int))
    return SearchResultPage(
        list_items=list_items,
        hits=load_hits(database, ranking.hits, terms, attributes, buoyancy),
        total_count=ranking.hit_count,
        unindexed_count=unindexed_count,
        pending_count=attributes.count_coverages()[TextCoverage.PENDING],
        notices=[f"{notice.text.removesuffix('.')}." for notice in iter_unread_notices(attributes, space_name)],
    )


def _mask_in_category(assessment: Assessment, rows: RowIndices, category: str) -> Mask:
    """Return which of `rows` are in `category`. All are if that is empty."""
    if not category:
        return np.ones(len(rows), bool)
    return assessment.decisions.get_value_mask("category", category)[rows]
