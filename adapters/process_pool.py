"""Distributes work that consists of many small system calls over worker processes."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MAX_WORKER_COUNT = 8
_PR_SET_PDEATHSIG = 1  # see prctl(2)

_inherited_job: Callable[[Any], Any] = id  # `_initialize_worker` sets this in each worker process


class WorkerPool(ExitStack):
    """A pool of processes that are forked on first use, and shut down when the context exits.

    It uses processes because threads would spend their time contending for the GIL. Forking is safe only on Linux
    and while no other thread runs. Otherwise, or if `allow_fork` is false, all tasks run in the calling process.

    The workers inherit `job` through the fork, so it may refer to objects that cannot be pickled.
    """

    def __init__(self, allow_fork: bool = True, job: Callable[[Any], Any] = id) -> None:
        super().__init__()
        self._job = job
        self.worker_count = min(_MAX_WORKER_COUNT, get_cpu_count()) if allow_fork and can_fork() else 1
        self._executor: Executor | None = None

    def map[Task, Result](self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """Apply `function` to each of `tasks`, and return an iterator over the results in the same order."""
        if len(tasks) < 2 or self.worker_count < 2:
            return map(function, tasks)
        if self._executor is None:
            self._executor = create_process_pool(self.worker_count, self._job)
            self.callback(self._executor.shutdown, cancel_futures=True)
        picklable_function = _run_inherited_job if function is self._job else function
        return self._executor.map(picklable_function, tasks)

    def map_job(self, tasks: Sequence[Any]) -> Iterator[Any]:
        """Apply the pool's `job` to each of `tasks`, as `map` does."""
        return self.map(self._job, tasks)


def can_fork() -> bool:
    """Return whether forking is safe, which it is only on Linux and while no other thread runs."""
    return sys.platform == "linux" and threading.active_count() == 1


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def create_process_pool(worker_count: int, job: Callable[[Any], Any] = id) -> Executor:
    """Create a process pool. On Linux, its workers are forked, inherit `job`, and are killed if this process dies."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    if sys.platform != "linux":
        return ProcessPoolExecutor(worker_count)
    return ProcessPoolExecutor(
        worker_count, mp_context=get_context("fork"), initializer=_initialize_worker, initargs=(os.getpid(), job)
    )


def split_into_chunks[Item](items: Sequence[Item], chunk_size: int = 2000) -> list[Sequence[Item]]:
    return [items[start : start + chunk_size] for start in range(0, len(items), chunk_size)]


def _run_inherited_job(task: Any) -> Any:
    return _inherited_job(task)


def _initialize_worker(parent_pid: int, job: Callable[[Any], Any]) -> None:
    global _inherited_job
    _inherited_job = job
    bind_to_parent(parent_pid)


def bind_to_parent(parent_pid: int) -> None:
    """Leave the handling of SIGINT to the parent, and make this forked worker exit when the parent does.

    A worker must not outlive its parent, because it shares the parent's file locks.
    """
    import ctypes
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:  # the parent died before the prctl call
        os._exit(1)
