"""Finishes the content analysis of a space. The space is locked only before and after its documents are read."""

import time
from collections import Counter
from typing import NamedTuple

from ebbtide.engine.service.admin.spaces import add_source
from ebbtide.engine.service.content.analysis_run import AnalysisRun, AnalysisSummary
from ebbtide.engine.service.content.reader import ReadOptions
from ebbtide.engine.service.content.updater import ContentUpdater
from ebbtide.engine.service.enriching import Enricher, iter_enabled_enrichers
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.ingest.scan import scan_sources
from ebbtide.engine.service.ingest.space_transfer import import_state_from_other_spaces
from ebbtide.engine.service.planning.plan_writer import save_standing_plan
from ebbtide.engine.service.planning.planner import mask_scope, validate_new_source_directory
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions, load_space_settings
from ebbtide.engine.settings import Settings
from ebbtide.engine.space.document_types import RECORD_TYPES
from ebbtide.engine.store.plans import STANDING_PLAN_KEY


class AnalysisResult(NamedTuple):
    summary: AnalysisSummary
    record_counts: Counter[str]  # of the documents in scope, wherever they are now, by type
    source_failures: list[str]
    pending_enrichers: list[tuple[Enricher, int]]  # each with the number of documents in scope that it has to analyse


def analyse_space(
    app_context: AppContext,
    space_name: str,
    directory: str | None,
    *,
    allow_ocr: bool = True,
    should_retry_failures: bool = False,
) -> AnalysisResult:
    """Scan the space, and read all pending documents. After an interruption, a later call resumes the work.

    Args:
        directory: Limits the analysis to this directory. It is added as a source unless an existing source covers it.
        allow_ocr: Whether to check pictures and read scans, if OCR is installed.
        should_retry_failures: Whether to read unchanged files again whose extraction has failed before.
    """
    settings = load_space_settings(app_context, space_name, PlanOptions())
    new_source_directory = validate_new_source_directory(app_context, space_name, directory)
    with executor.open_write_session(app_context, space_name) as session:
        scan_sources(app_context, space_name, session.space, time.time(), new_source_directory)
        import_state_from_other_spaces(session)
        updater = ContentUpdater(session, settings)
        options = ReadOptions(should_retry_failures=should_retry_failures)
        run = AnalysisRun(updater.facts, updater.snapshot, options, mask_scope(updater.facts, directory))
        if new_source_directory:
            add_source(app_context, space_name, "folder", new_source_directory)
        session.save_changes()
    run.read_texts(app_context)
    if allow_ocr:
        run.read_scans(app_context)
    summary = run.summary
    del run, updater, session  # Two copies of a large space would double the peak memory use.
    return _save_results(app_context, space_name, directory, settings, summary)


def _save_results(
    app_context: AppContext, space_name: str, directory: str | None, settings: Settings, summary: AnalysisSummary
) -> AnalysisResult:
    """Merge the queued results into the space, and update its standing plan if it has one."""
    with executor.open_write_session(app_context, space_name) as session:
        source_failures = scan_sources(app_context, space_name, session.space, time.time()).failures
        import_state_from_other_spaces(session)
        updater = ContentUpdater(session, settings)
        updater.update_derived_fields(budget_seconds=None)
        has_standing_plan = STANDING_PLAN_KEY in session.plan_records
        # This also completes the stored results of the conditions on `text`.
        assessment = session.assess_space(
            settings, source_failures=source_failures, facts=updater.facts, should_search_references=has_standing_plan
        )
        with session.database.write_transaction() as connection:
            session.stored_space.save_changes(connection)
            if has_standing_plan:
                save_standing_plan(session, connection, assessment, source_failures)

    facts = assessment.facts
    scope_mask = mask_scope(facts, directory)
    types = facts.get_text_column("type")
    is_record = types.isin(*RECORD_TYPES) & facts.document_mask & ~facts.deleted_mask & scope_mask
    pending_enrichers = [
        (enricher, pending_count)
        for enricher in iter_enabled_enrichers(assessment)
        if (pending_count := int(scope_mask[enricher.find_unanalysed_rows(facts)].sum()))
    ]
    return AnalysisResult(summary, Counter(types.decode(is_record)), source_failures, pending_enrichers)
