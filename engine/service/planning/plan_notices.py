"""Builds the notices of a plan, which report missing inputs, limits of disks, and protections without effect."""

from collections.abc import Iterator

import numpy as np

from ebbtide.engine.actions.assessments import require_settings
from ebbtide.engine.formatting import format_count
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.policy.missing_inputs import check_missing_inputs
from ebbtide.engine.redaction import redact_passwords
from ebbtide.engine.service.content.notices import iter_backlog_notices, list_supplied_fields
from ebbtide.engine.service.enriching import iter_enabled_enrichers
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.planning.unmatched_patterns import check_exclude_patterns, check_rule_patterns
from ebbtide.engine.service.runtime.hold_tracking import list_hold_problems
from ebbtide.engine.service.runtime.session import Session
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.space.columns import RowIndices


def list_plan_notices(
    session: Session, assessment: Assessment, scan_context: ScanContext, rows: RowIndices, directory: str | None
) -> list[str]:
    """Return the notices of the scan and of a plan for the documents at `rows`, which may be limited to `directory`."""
    facts = assessment.facts
    policy = require_settings(assessment).policy
    notices = list(scan_context.notices)
    if len(rows):
        notices += check_missing_inputs(policy, facts, {*scan_context.supplied_fields, *list_supplied_fields(facts)})
        notices += _check_unobserved_reads(session, assessment, rows)
        notices += map(session.app_context.format_notice, iter_backlog_notices(session, facts, rows))
        notices += _check_analysis_backlogs(session, assessment)
    elif directory and directory not in scan_context.document_roots and session.find_row(directory) is None:
        notice = Notice(
            f"{directory} was not scanned, because it is excluded or is a cache or dependency directory",
            Remedy.ADD_DIRECTORY_SOURCE,
        )
        notices.insert(0, session.app_context.format_notice(notice))
    return notices


def list_plan_warnings(
    session: Session, assessment: Assessment, scan_context: ScanContext, rows: RowIndices
) -> list[str]:
    """Return the warnings about unreadable paths and about protections that have no effect."""
    facts = assessment.facts
    return [
        *scan_context.warnings,
        *_check_unencrypted_vaults(session, assessment, rows),
        *(f"Warning: {problem}" for problem in list_hold_problems(session)),
        *check_rule_patterns(require_settings(assessment).policy.rules, facts),
        *check_exclude_patterns(session.space_config.exclude, scan_context.excluded_paths, facts),
    ]


def _check_unobserved_reads(session: Session, assessment: Assessment, rows: RowIndices) -> Iterator[str]:
    """Yield a notice if any of `rows` is on a disk that does not record reads."""
    is_unobserved = assessment.facts.get_numeric_column("reads_observed")[rows] == 0
    if unobserved_count := int(np.count_nonzero(is_unobserved)):
        message = (
            f"Reads are not recorded for {format_count(unobserved_count, 'file')} on a disk that is mounted noatime, "
            "so the shipped rules require a longer idle time before they propose a move."
        )
        yield session.app_context.format_notice(Notice(message, Remedy.START_DAEMON))


def _check_unencrypted_vaults(session: Session, assessment: Assessment, rows: RowIndices) -> Iterator[str]:
    """Yield a notice for each vault that must not receive some of `rows`, because it may be unencrypted."""
    requires_copies = assessment.decisions.slot_values["copies"][rows] > 0
    paths = assessment.facts.space.ids.decode(rows[requires_copies])
    for vault in session.target_paths.vaults:
        if forbidden_count := int(session.mask_copy_forbidden(paths, vault).sum()):
            message = (
                f"The vault {redact_passwords(vault)} is not known to be encrypted, so it gets no copy of "
                f"{format_count(forbidden_count, 'document')} on an encrypted volume."
            )
            notice = Notice(message, Remedy.ALLOW_UNENCRYPTED, space_name=session.space_name)
            yield session.app_context.format_notice(notice)


def _check_analysis_backlogs(session: Session, assessment: Assessment) -> Iterator[str]:
    """Yield a notice for each enabled enricher that has documents left to analyse."""
    for enricher in iter_enabled_enrichers(assessment):
        if unanalysed_count := len(enricher.find_unanalysed_rows(assessment.facts)):
            yield enricher.format_backlog_notice(unanalysed_count, session.space_name)
