"""Defines the daemon's scheduled jobs. A job returns a summary of what it did, or raises an exception."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired

from ebbtide.engine.actions.steps import Action, StepState
from ebbtide.engine.database_errors import SpaceLockedError
from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.formatting import format_count
from ebbtide.engine.pipeline import Assessment
from ebbtide.engine.service.content.analysis_run import AnalysisRun, AnalysisSummary
from ebbtide.engine.service.content.reader import ReadOptions
from ebbtide.engine.service.content.snapshot import ContentSnapshot
from ebbtide.engine.service.daemon.space_cache import SpaceCache
from ebbtide.engine.service.enriching import Enricher, iter_enabled_enrichers
from ebbtide.engine.service.execution.apply import StepSelection, apply_plan
from ebbtide.engine.service.execution.approval import ApprovalPolicy, create_unattended_filter
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.execution.verify import format_verification_result, verify_and_repair_copies
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext

_LOWEST_PRIORITY = 19
_POLL_INTERVAL_SECONDS = 0.2


def assess_space(space_cache: SpaceCache) -> str:
    """Scan every source completely, then update and save the decisions."""
    _refresh_with_retries(space_cache, full_scan=True)
    with space_cache.refresh_and_lock() as view:
        return format_count(int(view.assessment.facts.present_document_mask.sum()), "document")


def preserve_due_documents(space_cache: SpaceCache) -> str:
    """Make the copies that are due, if that is allowed unattended."""
    actions = [action for action in _get_unattended_actions(space_cache) if action == Action.PRESERVE]
    return _apply_unattended(space_cache, actions)


def apply_unattended_steps(space_cache: SpaceCache) -> str:
    """Execute the steps that are allowed unattended, unless only `preserve` is, which has a job of its own.

    The copies that are due are included, so that they exist before their originals move.
    """
    actions = _get_unattended_actions(space_cache)
    if all(action == Action.PRESERVE for action in actions):
        actions = []
    return _apply_unattended(space_cache, actions)


def verify_copies(space_cache: SpaceCache) -> str:
    """Verify and repair the copies. Raise `OperationRejectedError` if any still fails verification."""
    app_context = space_cache.config_reloader.reload_if_changed().copy_with_reloaded_config()
    findings = verify_and_repair_copies(app_context, space_cache.space_name)
    counts_by_result = Counter(finding.result for finding in findings)
    summary = ", ".join(f"{count:,} {format_verification_result(result)}" for result, count in counts_by_result.items())
    if any(finding.is_failure for finding in findings):
        raise OperationRejectedError(Notice(f"some copies failed verification ({summary})", Remedy.VERIFY_COPIES))
    return summary or "no copies"


def analyse_pending_documents(space_cache: SpaceCache) -> str:
    """Read the pending documents and scans, then run the analysis command of each enricher that has pending work.

    All of it runs in child processes, which yield the CPU to all other work and free their memory when they exit.
    """
    app_context = space_cache.config_reloader.reload_if_changed()
    content_summary = read_pending_documents(space_cache, include_scans=True)
    with space_cache.refresh_and_lock() as view:
        pending_enrichers = [
            enricher
            for enricher in iter_installed_enrichers(view.assessment)
            if len(enricher.find_unanalysed_rows(view.assessment.facts))
            or enricher.get_change_marker_path(app_context).exists()
        ]
    summaries = [_run_analysis_command(enricher, app_context, space_cache.space_name) for enricher in pending_enrichers]
    if content_summary.analysed_rows:
        summaries.insert(0, str(content_summary))
    return ", ".join(summaries) or "nothing to analyse"


def read_pending_documents(space_cache: SpaceCache, *, include_scans: bool) -> AnalysisSummary:
    """Read the pending documents of the space, which stays unlocked meanwhile."""
    app_context = space_cache.config_reloader.reload_if_changed()
    with space_cache.refresh_and_lock() as view:
        facts = view.assessment.facts
        run = AnalysisRun(facts, ContentSnapshot(view.session, facts), ReadOptions(is_background=True))
    run.read_texts(app_context)
    space_cache.report_queued_records()
    if include_scans:
        run.read_scans(app_context)
        space_cache.report_queued_records()
    return run.summary


# The keys are the jobs' names in the configuration, the store and the REST API.
JOBS_BY_NAME: dict[str, Callable[[SpaceCache], str]] = {
    "assess": assess_space,
    "preserve": preserve_due_documents,
    "act": apply_unattended_steps,
    "verify": verify_copies,
    "analyse": analyse_pending_documents,
}


def iter_installed_enrichers(assessment: Assessment) -> Iterator[Enricher]:
    """Iterate over the enabled enrichers whose dependencies are installed."""
    return (enricher for enricher in iter_enabled_enrichers(assessment) if enricher.is_installed())


def refresh_and_apply(
    space_cache: SpaceCache, app_context: AppContext, selection: StepSelection, approval_policy: ApprovalPolicy
) -> RunResult:
    """Update the standing plan, then execute the steps of `selection` as the user of `app_context`.

    Raises:
        OperationRejectedError: The configuration or the rules have become invalid since they were last loaded.
    """
    app_context.access_control.require_role("reviewer", space_cache.space_name)
    _refresh_with_retries(space_cache)
    if error_message := space_cache.config_reloader.error_message or space_cache.rules_error_message:
        raise OperationRejectedError(f"no step is executed until the settings are fixed: {error_message}")
    user_context = space_cache.config_reloader.reload_if_changed().copy_with_identity(app_context.identity)
    return apply_plan(user_context, space_cache.space_name, selection, approval_policy)


def _run_analysis_command(enricher: Enricher, app_context: AppContext, space_name: str) -> str:
    """Run `enricher.analysis_command` at the lowest priority, and return the summary that it prints.

    Raises:
        OperationRejectedError: The command has exited with a status other than 0.
    """
    command = [*enricher.analysis_command, "--space", space_name]
    environment = os.environ | {"EBBTIDE_HOME": str(app_context.state_directory.path)}
    with Popen(command, env=environment, cwd="/", stdout=PIPE, stderr=PIPE, text=True, errors="replace") as process:
        os.setpriority(os.PRIO_PROCESS, process.pid, _LOWEST_PRIORITY)
        try:
            summary, diagnostics = _wait_for_output(process, app_context)
        finally:
            process.kill()
    if process.returncode:
        last_line = diagnostics.strip().rpartition("\n")[2]
        cause = last_line.removeprefix("ebbtide: ").removesuffix(".")
        raise OperationRejectedError(cause or f"the analysis command exited with status {process.returncode}")
    return summary.strip().removesuffix(".")


def _wait_for_output(process: Popen[str], app_context: AppContext) -> tuple[str, str]:
    """Return the standard output and error of `process`. Report progress meanwhile, so that a shutdown can cancel."""
    while True:
        with suppress(TimeoutExpired):
            return process.communicate(timeout=_POLL_INTERVAL_SECONDS)
        app_context.on_progress("Analysing")


def _get_unattended_actions(space_cache: SpaceCache) -> list[str]:
    app_context = space_cache.config_reloader.reload_if_changed()
    return list(app_context.get_space_config(space_cache.space_name).unattended)


def _apply_unattended(space_cache: SpaceCache, actions: Sequence[str]) -> str:
    """Execute the due steps of `actions`, and return a summary. Raise `OperationRejectedError` if a step fails."""
    if not actions:
        return "the setting 'unattended' allows none of this job's actions"
    selection = StepSelection(actions, use_standing_plan=True, preserve_only_low_buoyancy=True)
    app_context = space_cache.config_reloader.reload_if_changed()
    approval_policy = create_unattended_filter(app_context, space_cache.space_name)
    steps = refresh_and_apply(space_cache, app_context, selection, approval_policy).steps

    if failed_steps := [step for step in steps if step.state == StepState.FAILED]:
        message = f"{format_count(len(failed_steps), 'step')} failed"
        raise OperationRejectedError(Notice(message, Remedy.SHOW_RUN, failed_steps[0].run))
    counts_by_action = Counter(step.action for step in steps if step.state == StepState.DONE)
    return ", ".join(f"{action}: {count:,}" for action, count in counts_by_action.items()) or "nothing was due"


def _refresh_with_retries(space_cache: SpaceCache, full_scan: bool = False) -> None:
    """Update and save the decisions, retrying until the lock timeout while another run holds the space.

    A blocking wait would hold the cache's lock, and queries would queue behind it.
    """
    start_time = time.monotonic()
    while True:
        try:
            space_cache.refresh_and_save(full_scan)
            return
        except SpaceLockedError:
            app_context = space_cache.config_reloader.reload_if_changed()
            app_context.handle_lock_wait(space_cache.space_name, time.monotonic() - start_time)
            time.sleep(_POLL_INTERVAL_SECONDS)
