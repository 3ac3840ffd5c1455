"""Runs tasks in worker processes, so that a parser that crashes, hangs or exhausts memory fails only its own task.

`concurrent.futures` cannot do this: one dead worker breaks its whole pool, and a running task cannot be cancelled.
"""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from ebbtide.adapters.content.worker_process import (
    IDLE_TIMEOUT_SECONDS,
    FailureKind,
    TaskLimits,
    WorkerFailure,
    serve_tasks,
)
from ebbtide.adapters.process_pool import can_fork, get_cpu_count
from ebbtide.engine.errors import EbbtideError

__all__ = ["FailureKind", "TaskLimits", "WorkerFailure", "run_isolated"]

_DEFAULT_LIMITS = TaskLimits()
# Quick tasks are queued at the worker, so that it continues while the caller stores results. The queue must fit into
# the socket's buffer, or each side could block in a write to the other.
_MAX_QUEUE_LENGTH = 16
_MAX_QUEUED_BYTES = 8000
_QUICK_TASK_SECONDS = 0.1
_POLL_INTERVAL_SECONDS = 0.2
_EXIT_TIMEOUT_SECONDS = 1  # a process that waits for a failing disk does not die at once


class _Submission(NamedTuple):
    task_index: int
    message: bytes
    is_retry: bool = False


class _Worker:
    """A worker process, and the submissions that it has not answered yet."""

    def __init__(self, limits: TaskLimits) -> None:
        self.limits = limits
        self.is_forked = can_fork()
        self.submissions: deque[_Submission] = deque()
        self.has_started = False
        self.max_queue_length = 1
        self.last_submission_time = time.monotonic()

        context = multiprocessing.get_context("fork") if self.is_forked else multiprocessing.get_context("spawn")
        self.connection, worker_connection = context.Pipe()
        arguments = (worker_connection, limits, os.getpid() if self.is_forked else None)
        self._process = context.Process(target=serve_tasks, args=arguments, daemon=True)
        # A cluster's worker is daemonic, and may have no children because they could outlive it. These exit with it.
        multiprocessing.current_process().daemon = False
        with worker_connection:
            self._process.start()

    def can_accept(self, submission: _Submission) -> bool:
        if not self.submissions:
            return True
        queued_bytes = sum(len(queued.message) for queued in (*self.submissions, submission))
        return len(self.submissions) < self.max_queue_length and queued_bytes <= _MAX_QUEUED_BYTES

    def submit_task(self, submission: _Submission) -> None:
        self.submissions.append(submission)
        self.last_submission_time = time.monotonic()
        with suppress(ConnectionError):  # the next read reports that the process has ended
            self.connection.send_bytes(submission.message)

    def stop_process(self) -> int | None:
        """Kill the process unless it has ended, and return its exit code, which is negative for a signal."""
        self._process.kill()
        self._process.join(_EXIT_TIMEOUT_SECONDS)
        self.connection.close()
        return self._process.exitcode


# Spawning a worker takes about 0.5 s and loading the OCR models as long again, so the daemon reuses its workers.
_idle_workers: list[_Worker] = []
_idle_workers_lock = threading.Lock()
os.register_at_fork(after_in_child=_idle_workers.clear)  # only the parent of a worker can use it


def run_isolated[Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    deadline: float | None = None,
    limits: TaskLimits = _DEFAULT_LIMITS,
    on_wait: Callable[[], None] = lambda: None,
) -> Generator[tuple[int, Result | WorkerFailure]]:
    """Apply `function` to each of `tasks` on all cores, and yield each task's index and result as it completes.

    Tasks start in their order. One that raises, crashes its process or exceeds `limits` yields a `WorkerFailure`.
    `function`, the tasks and the results must be picklable.

    At the monotonic time `deadline`, or when the generator is closed, the unfinished tasks are cancelled and yield
    nothing. OCR takes seconds for one file, so it makes no progress under a series of short deadlines.
    `on_wait` is called periodically while no task completes, and may raise an exception to cancel.

    Raises:
        EbbtideError: A worker process ended before it could take a task.
    """
    submissions = (_Submission(index, pickle.dumps((function, task))) for index, task in enumerate(tasks))
    scheduler = _Scheduler(submissions, limits)
    try:
        while deadline is None or time.monotonic() < deadline:
            scheduler.submit_tasks()
            busy_workers = {worker.connection: worker for worker in scheduler.workers if worker.submissions}
            if not busy_workers:
                return
            remaining_seconds = _POLL_INTERVAL_SECONDS if deadline is None else max(deadline - time.monotonic(), 0)
            ready_connections = wait(list(busy_workers), min(remaining_seconds, _POLL_INTERVAL_SECONDS))
            if not ready_connections:
                on_wait()
            for connection, worker in busy_workers.items():
                if connection in ready_connections:
                    yield from scheduler.receive_result(worker)
    finally:
        scheduler.release_workers()


class _Scheduler:
    """Assigns the tasks of one `run_isolated` call to workers, which it starts on demand."""

    def __init__(self, submissions: Iterator[_Submission], limits: TaskLimits) -> None:
        self.workers: list[_Worker] = []
        self._submissions = submissions
        self._returned_submissions: deque[_Submission] = deque()  # these precede `_submissions`
        self._limits = limits
        physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._max_worker_count = max(min(get_cpu_count(), physical_bytes // limits.memory_bytes), 1)

    def submit_tasks(self) -> None:
        """Submit tasks until none is left or no worker accepts another."""
        while submission := self._take_submission():
            worker = min(self.workers, key=lambda worker: len(worker.submissions), default=None)
            if worker is None or (worker.submissions and len(self.workers) < self._max_worker_count):
                worker = _take_idle_worker(self._limits) or _Worker(self._limits)
                self.workers.append(worker)
            elif not worker.can_accept(submission):
                worker = next((worker for worker in self.workers if worker.can_accept(submission)), None)
            if worker is None:
                self._returned_submissions.appendleft(submission)
                return
            worker.submit_task(submission)

    def receive_result(self, worker: _Worker) -> Iterator[tuple[int, Any]]:
        """Read one message from `worker`, and yield the index and result of the task that it completes, if any."""
        try:
            message = worker.connection.recv()
        except EOFError, OSError:
            yield from self._handle_exit(worker)
            return
        if message is None:
            worker.has_started = True
            return
        result, elapsed_seconds = message
        is_quick = elapsed_seconds < _QUICK_TASK_SECONDS
        worker.max_queue_length = min(worker.max_queue_length + 1, _MAX_QUEUE_LENGTH) if is_quick else 1
        submission = worker.submissions.popleft()
        if isinstance(result, WorkerFailure) and result.kind is FailureKind.MEMORY_LIMIT:
            self._remove_worker(worker)
            yield from self._retry_or_fail(submission, result)
        else:
            yield submission.task_index, result

    def release_workers(self) -> None:
        """Stop the workers, except the idle spawned ones. A forked worker shares this process's file locks."""
        for worker in self.workers:
            if worker.is_forked or worker.submissions:
                worker.stop_process()
            else:
                worker.max_queue_length = 1
                with _idle_workers_lock:
                    _idle_workers.append(worker)

    def _take_submission(self) -> _Submission | None:
        if self._returned_submissions:
            return self._returned_submissions.popleft()
        return next(self._submissions, None)

    def _handle_exit(self, worker: _Worker) -> Iterator[tuple[int, WorkerFailure]]:
        submission = worker.submissions.popleft()
        exit_code = self._remove_worker(worker)
        if not worker.has_started:
            raise EbbtideError(f"cannot read content: a worker process ended at its start with exit code {exit_code}")
        yield from self._retry_or_fail(submission, _describe_exit(exit_code, self._limits))

    def _remove_worker(self, worker: _Worker) -> int | None:
        """Stop `worker`, take back its queued submissions, and return its exit code."""
        self.workers.remove(worker)
        self._returned_submissions.extendleft(reversed(worker.submissions))
        return worker.stop_process()

    def _retry_or_fail(self, submission: _Submission, failure: WorkerFailure) -> Iterator[tuple[int, WorkerFailure]]:
        """Retry once unless time ran out, since an earlier task or a signal from outside may have been the cause."""
        if submission.is_retry or failure.kind is FailureKind.TIMEOUT:
            yield submission.task_index, failure
        else:
            self._returned_submissions.appendleft(submission._replace(is_retry=True))


def _take_idle_worker(limits: TaskLimits) -> _Worker | None:
    """Return a worker of an earlier call that has `limits` and is not about to exit."""
    with _idle_workers_lock:
        while _idle_workers:
            worker = _idle_workers.pop()
            if worker.limits == limits and time.monotonic() - worker.last_submission_time < IDLE_TIMEOUT_SECONDS - 1:
                return worker
            worker.stop_process()
    return None


def _describe_exit(exit_code: int | None, limits: TaskLimits) -> WorkerFailure:
    if exit_code == -signal.SIGPROF:
        return WorkerFailure(f"exceeded the limit of {limits.cpu_seconds:g} CPU seconds", FailureKind.TIMEOUT)
    if exit_code == -signal.SIGALRM:
        return WorkerFailure(f"timed out after {limits.elapsed_seconds:g} seconds", FailureKind.TIMEOUT)
    cause = signal.strsignal(-exit_code) if exit_code and exit_code < 0 else f"exit code {exit_code}"
    return WorkerFailure(f"the parser crashed or ran out of memory ({cause})", FailureKind.CRASH)
