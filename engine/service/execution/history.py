"""Loads runs and steps from the journal for the `history` command."""

from typing import NamedTuple

from ebbtide.engine.actions.runs import RunRecord
from ebbtide.engine.actions.steps import Step
from ebbtide.engine.errors import BadInput
from ebbtide.engine.service.execution import executor
from ebbtide.engine.service.filesystem import get_file_system
from ebbtide.engine.service.notices import Notice, Remedy
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.paths import resolve_user_path
from ebbtide.engine.store import journal
from ebbtide.engine.store.journal import StepFilter


class RunHistory(NamedTuple):
    runs: list[RunRecord]
    steps: list[Step]


def load_run_history(app_context: AppContext, space_name: str, subject: str | None = None) -> RunHistory:
    """Load all runs, and the steps that match `subject`.

    Args:
        subject: A run key, the id of a thing or the path of a directory. None matches every step.

    Raises:
        BadInput: `subject` identifies no run, thing or directory.
    """
    session = executor.open_read_session(app_context, space_name)
    runs = session.load_runs()
    if subject is None:
        return RunHistory(runs, session.load_steps())

    row = session.find_row(subject)
    if subject.isdecimal() and row is None:
        run_key = int(subject)
        if not any(run.key == run_key for run in runs):
            raise BadInput(Notice(f"there is no run {subject}", Remedy.LIST_RUNS))
        return RunHistory(runs, session.load_steps(StepFilter(run_keys=[run_key])))

    path = resolve_user_path(subject)
    with session.database.read_transaction() as connection:
        steps = journal.load_step_history(connection, row, path)
    if not steps and not get_file_system().is_directory(path):
        session.require_row(subject)
    return RunHistory(runs, steps)
