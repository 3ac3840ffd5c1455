"""Executes the holds and restores that a page requests.

Each function raises `VersionConflictError` if the state that the page showed is outdated.
"""

from ebbtide.engine.actions.steps import Step
from ebbtide.engine.service.daemon.space_cache import SpaceCache
from ebbtide.engine.service.execution import restore
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.planning import holds
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.concurrency import VersionConflictError
from ebbtide.engine.store import journal, spaces
from ebbtide.engine.store.database import Connection
from ebbtide.engine.store.holds import load_active_holds
from ebbtide.engine.store.journal import StepFilter


def add_hold(space_cache: SpaceCache, app_context: AppContext, row: int, expected_id: str, reason: str) -> None:
    """Put the document at `row` on hold, and never another one that has taken its `expected_id`."""

    def require_id(current_id: str) -> None:
        if current_id != expected_id:
            raise VersionConflictError("the name of this document")

    def require_stored_id(connection: Connection) -> None:
        # A thing that is still in the inbox has no stored id.
        if stored_id := spaces.load_text_values(connection, "id", [row])[0]:
            require_id(stored_id)

    # The refresh detects a rename on disk that the store does not have yet.
    with space_cache.refresh_and_lock([expected_id]) as view:
        require_id(view.assessment.facts.ids[row])
    guarded_context = app_context.copy_with_precondition(require_stored_id)
    holds.create_holds(guarded_context, space_cache.space_name, [expected_id], None, reason)


def release_hold(app_context: AppContext, space_name: str, hold_key: int) -> None:
    """Release the hold `hold_key`, which must still be active."""

    def require_active_hold(connection: Connection) -> None:
        if all(hold.key != hold_key for hold in load_active_holds(connection)):
            raise VersionConflictError(f"hold {hold_key}")

    holds.release_holds(app_context.copy_with_precondition(require_active_hold), space_name, [hold_key])


def restore_move(app_context: AppContext, space_name: str, move: Step) -> RunResult:
    """Reverse `move`, and never a later move of the same path."""

    def require_active_move(connection: Connection) -> None:
        if not journal.count_steps(connection, StepFilter(key=move.key, only_active=True)):
            raise VersionConflictError("the location of this document")

    return restore.restore_step(app_context.copy_with_precondition(require_active_move), space_name, move.key)
