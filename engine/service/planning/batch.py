"""Plans all spaces in parallel, in the worker processes of an executor."""

import math
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import batched
from pathlib import Path

from ebbtide.engine.actions.steps import MOVE_ACTIONS
from ebbtide.engine.errors import EbbtideError, OperationRejectedError
from ebbtide.engine.service.notices import Notice, NoticeFormatter
from ebbtide.engine.service.planning import planner
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.session import PlanOptions
from ebbtide.engine.space.schema import VALUES_BY_SLOT

_MAX_TASK_COUNT = 48  # each task reads the settings of all spaces


@dataclass(frozen=True)
class SpacePlanSummary:
    """The result of planning one space. The field names are JSON keys."""

    space: str
    documents: int = 0
    counts: dict[str, int] = field(default_factory=dict)  # numbers of documents by category and by action
    problems: list[str] = field(default_factory=list)


def plan_all_spaces(app_context: AppContext, executor: Executor) -> Iterator[SpacePlanSummary]:
    """Submit a plan for each space to `executor`, and return the summaries in order of completion."""
    checksums = [
        (space_name, _compute_environment_checksum(app_context, space_name))
        for space_name in app_context.config_file.space_configs
    ]
    futures = [
        executor.submit(_plan_spaces, app_context.state_directory.path, dict(batch), app_context.format_notice)
        for batch in batched(checksums, math.ceil(len(checksums) / _MAX_TASK_COUNT), strict=False)
    ]
    return (summary for future in as_completed(futures) for summary in future.result())


def _compute_environment_checksum(app_context: AppContext, space_name: str) -> int:
    """Return a checksum of the store, the configuration of `space_name` and the user's home directory.

    A worker for which any of these differs would plan a different space under the same name.
    """
    store_description = str(app_context.open_store())
    space_config = app_context.config_file.space_configs.get(space_name)
    home_directory = os.path.expanduser("~")
    return zlib.crc32(ascii((store_description, space_config, home_directory)).encode())


def _plan_spaces(
    state_path: Path, checksums_by_space: dict[str, int], format_notice: NoticeFormatter
) -> list[SpacePlanSummary]:
    """Create and store the plans of some spaces in a worker. An expected error is returned in `problems`.

    An executor may safely retry this, because it moves no file and stores each plan in one transaction.
    """
    get_context = cache(partial(_create_worker_context, state_path, checksums_by_space, format_notice))
    summaries = []
    for space_name in checksums_by_space:
        try:
            summaries.append(_plan_space(get_context(), space_name))
        except (EbbtideError, OSError) as error:
            summaries.append(SpacePlanSummary(space_name, problems=[format_notice(Notice.from_error(error))]))
    return summaries


def _plan_space(app_context: AppContext, space_name: str) -> SpacePlanSummary:
    plan = planner.create_plan(app_context, space_name, directory=None, options=PlanOptions())
    counts = {category: len(plan.get_rows_with_label("category", category)) for category in VALUES_BY_SLOT["category"]}
    counts |= {action: len(plan.get_move_rows(action)) for action in MOVE_ACTIONS}
    counts["preserve"] = len(plan.preserve_rows)
    return SpacePlanSummary(space_name, documents=len(plan.rows), counts=counts, problems=plan.failures)


def _create_worker_context(
    state_path: Path, checksums_by_space: dict[str, int], format_notice: NoticeFormatter
) -> AppContext:
    """Return the worker's context, or raise `OperationRejectedError` if its environment is not the submitter's."""
    if state_path.is_dir():
        app_context = AppContext(state_path, format_notice=format_notice)
        app_context.state_directory.cache_resolved_paths()
        if checksums_by_space == {
            name: _compute_environment_checksum(app_context, name) for name in checksums_by_space
        }:
            return app_context
    raise OperationRejectedError(f"a worker does not see the same {state_path}, store or home directory")
