"""Implements optimistic concurrency control: a write is rejected if the state that it was based on has changed.

The comparison must run under the lock that the write holds. The helpers here arrange that for use cases that take the
lock themselves.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ebbtide.engine.errors import OperationRejectedError
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.space.space import Space
from ebbtide.engine.store.spaces import StoredSpace


class VersionConflictError(OperationRejectedError):
    """The state that a write was based on has changed, and nothing was written."""

    def __init__(self, subject: str) -> None:
        super().__init__(f"someone else has changed {subject} since you opened it; nothing was saved")


def add_space_precondition(app_context: AppContext, precondition: Callable[[Space], None]) -> AppContext:
    """Like `AppContext.copy_with_precondition`, for a `precondition` that needs the whole stored space."""
    return app_context.copy_with_precondition(lambda connection: precondition(StoredSpace(connection).space))


@contextmanager
def lock_config(app_context: AppContext) -> Iterator[AppContext]:
    """Hold the config lock, and yield a context with the reloaded configuration whose edits run under that lock.

    Do not lock a space inside the block: writers that need both locks take the space's first.
    """
    with app_context.create_config_lock():
        yield app_context.copy_with_reloaded_config().copy_with_config_lock_held()
