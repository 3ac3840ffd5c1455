"""Searches a space by text, by filters or by relations. With a current index, the space is not loaded."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbtide.engine.service.content.snapshot import ContentSnapshot
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.notices import Notice
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, Session, load_space_settings
from ebbtide.engine.service.search.attributes import compute_attributes
from ebbtide.engine.service.search.filters import SearchFilter, check_filter_types
from ebbtide.engine.service.search.hits import SearchHit, load_hits
from ebbtide.engine.service.search.indexer import SearchIndexer, get_index_versions, load_index_versions
from ebbtide.engine.service.search.ranking import rank_matches
from ebbtide.engine.service.search.unread_documents import iter_unread_notices, read_missing_texts
from ebbtide.engine.settings import load_name_table
from ebbtide.engine.space.columns import FloatColumn, RowIndices
from ebbtide.engine.space.facts import Facts
from ebbtide.engine.space.pagerank import compute_personalized_pagerank
from ebbtide.engine.store import plans, spaces
from ebbtide.engine.store.database import Database
from ebbtide.engine.store.search import ScoredRows, SearchIndex
from ebbtide.engine.store.search_attributes import SearchAttributes, TextCoverage
from ebbtide.engine.store.search_terms import SearchTerm, parse_search_terms

_MAX_UNPLANNED_EVENTS = 2000  # with this many events since the last plan, buoyancy is always recomputed


class SearchResult(NamedTuple):
    hits: list[SearchHit]
    total_count: int  # the number of hits before the limit is applied
    notices: list[Notice]  # about the texts that were not searched


class SearchMatches(NamedTuple):
    scored_rows: ScoredRows
    attributes: SearchAttributes
    terms: Sequence[SearchTerm]


def search_documents(
    app_context: AppContext, space_name: str, query: str | None, search_filter: SearchFilter, limit: int
) -> SearchResult:
    """Read the unread documents, update the index completely, and return the `limit` best hits for `query`.

    If `query` is None, all documents that pass `search_filter` match, and the newest come first.
    """
    terms = [] if query is None else parse_search_terms(query)
    matches = _search_current_index(app_context, space_name, terms)
    if matches is None:
        matches = _update_index_and_search(app_context, space_name, terms)
    matches = filter_matches(app_context, matches, search_filter)
    result = _load_result(app_context, space_name, matches, limit, is_by_date=not terms)
    return result._replace(notices=list(iter_unread_notices(matches.attributes, space_name)))


def _search_current_index(app_context: AppContext, space_name: str, terms: list[SearchTerm]) -> SearchMatches | None:
    """Return the matches for `terms`, or None if the index is outdated or lacks a text that can be extracted."""
    with app_context.open_database(space_name).open_search_index() as index:
        is_current = index.version in load_index_versions(app_context, space_name)
        if not is_current or index.attributes.mask_coverage(TextCoverage.PENDING).any():
            return None
        return find_matches(index, terms)


def _update_index_and_search(app_context: AppContext, space_name: str, terms: list[SearchTerm]) -> SearchMatches:
    session = executor.open_read_session(app_context, space_name)
    facts = _create_typed_facts(session)
    # The index is closed meanwhile, because an open one can block a purge.
    read_missing_texts(session, facts)
    with session.database.open_search_index() as index:
        if get_index_versions(session) != load_index_versions(app_context, space_name):
            session = executor.open_read_session(app_context, space_name)
            facts = _create_typed_facts(session)
        SearchIndexer(session, facts).update_index(app_context, index)
        return find_matches(index, terms)


def _create_typed_facts(session: Session) -> Facts:
    """Return the facts of the space, with the column `type` filled."""
    facts = Facts(session.space, np.inf)
    name_table = load_name_table(session.app_context.state_directory.find_override_file("names"))
    facts.fill_columns(name_table.classify_names(facts))
    return facts


def find_matches(index: SearchIndex, terms: list[SearchTerm]) -> SearchMatches:
    """Return the documents that match all `terms`, which may be none."""
    return SearchMatches(index.find_matches(terms), index.attributes, terms)


def filter_matches(app_context: AppContext, matches: SearchMatches, search_filter: SearchFilter) -> SearchMatches:
    """Return those of `matches` that pass `search_filter`, or raise `BadInput` if it has an unknown type."""
    check_filter_types(app_context, search_filter, matches.attributes)
    is_matching = search_filter.mask_matching(matches.attributes, matches.scored_rows.rows)
    return matches._replace(scored_rows=matches.scored_rows.select_rows(is_matching))


def find_related_documents(
    app_context: AppContext, space_name: str, thing_id: str, search_filter: SearchFilter, limit: int
) -> SearchResult:
    """Return the `limit` documents that are most closely related to `thing_id`, by personalised PageRank."""
    session = executor.open_read_session(app_context, space_name)
    start_row = session.require_row(thing_id)
    with session.database.open_search_index() as index:
        attributes = index.attributes
        is_index_current = index.version in get_index_versions(session) and attributes.row_count == len(session.space)
    if is_index_current:
        facts = Facts(session.space, np.inf)
    else:
        facts = _create_typed_facts(session)
        attributes = compute_attributes(facts, ContentSnapshot(session, facts))
    probabilities = compute_personalized_pagerank(facts, start_row)
    related_mask = (probabilities > 0) & facts.document_mask
    related_mask[start_row] = False
    rows = np.flatnonzero(related_mask)
    matches = SearchMatches(ScoredRows(rows, np.log(probabilities[rows])), attributes, terms=[])
    matches = filter_matches(app_context, matches, search_filter)
    return _load_result(app_context, space_name, matches, limit, is_by_date=False)


def _load_result(
    app_context: AppContext, space_name: str, matches: SearchMatches, limit: int, *, is_by_date: bool
) -> SearchResult:
    """Rank `matches`, and load the details of the `limit` best hits."""
    database = app_context.open_database(space_name)
    buoyancy = _load_planned_buoyancy(database, matches.scored_rows.rows)
    if buoyancy is None:
        session = executor.open_read_session(app_context, space_name)
        settings = load_space_settings(app_context, space_name, PlanOptions())
        buoyancy = session.assess_space(settings).facts.get_numeric_column("buoyancy")
    ranking = rank_matches(matches.scored_rows, buoyancy, matches.attributes, slice(limit), is_by_date=is_by_date)
    hits = load_hits(database, ranking.hits, matches.terms, matches.attributes, buoyancy)
    return SearchResult(hits, ranking.hit_count, notices=[])


def _load_planned_buoyancy(database: Database, rows: RowIndices) -> FloatColumn | None:
    """Return the buoyancy column of the last plan, or None if any of `rows` may be new or have newer events."""
    with database.read_transaction() as connection:
        buoyancy = plans.load_standing_column(connection, "buoyancy")
        plan = plans.load_plans(connection).get(plans.STANDING_PLAN_KEY)
        first_event_index = plan.event_count if plan else 0
        event_indices = range(first_event_index, first_event_index + _MAX_UNPLANNED_EVENTS)
        event_rows = spaces.load_event_rows(connection, event_indices)

    has_new_rows = len(buoyancy) <= rows.max(initial=-1)
    has_too_many_events = event_rows[-1] >= 0  # an index beyond the last event yields -1
    if has_new_rows or has_too_many_events or np.isin(rows, event_rows).any():
        return None
    return buoyancy
