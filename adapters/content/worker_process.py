"""The loop that runs inside a worker process, under the limits that `workers.run_isolated` states."""

import faulthandler
import gc
import os
import pickle
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from ebbtide.adapters.process_pool import bind_to_parent

IDLE_TIMEOUT_SECONDS = 30

_GC_THRESHOLD_ALLOCATIONS = 2000  # Python's default, which the command line raises
_STATM_DATA_FIELD_INDEX = 5  # see proc_pid_statm(5)


class FailureKind(StrEnum):
    EXCEPTION = "exception"
    CRASH = "crash"
    TIMEOUT = "timeout"
    MEMORY_LIMIT = "memory_limit"


@dataclass(frozen=True)
class WorkerFailure:
    """Stands for the result of a task that did not finish. The caller adds the file's name to `error_message`."""

    error_message: str
    kind: FailureKind = FailureKind.CRASH


class TaskLimits(NamedTuple):
    """What one task may use."""

    cpu_seconds: float = 60
    elapsed_seconds: float = 600  # ends a task that is blocked; generous, since the machine may be busy
    memory_bytes: int = 1_000_000_000  # in addition to what the worker has at its start; only Linux enforces it


def serve_tasks(connection: Connection, limits: TaskLimits, forking_pid: int | None) -> None:
    """Answer each pair of a function and a task on `connection` with the result and the elapsed seconds.

    The first message is None, and reports that the worker has started. `forking_pid` is None for a spawned worker,
    which exits when `connection` is closed or has been idle for `IDLE_TIMEOUT_SECONDS`.
    """
    if forking_pid is not None:
        bind_to_parent(forking_pid)
    _configure_process(limits)
    with suppress(EOFError, ConnectionError):
        connection.send(None)
        while connection.poll(IDLE_TIMEOUT_SECONDS):
            message = connection.recv_bytes()
            start_time = time.monotonic()
            result = _run_task(message, limits)
            connection.send((result, time.monotonic() - start_time))


def restart_time_limits() -> None:
    """Grant the running task its full time again, as OCR needs for each page. Does nothing outside a worker."""
    for timer in (signal.ITIMER_PROF, signal.ITIMER_REAL):
        _, interval_seconds = signal.getitimer(timer)
        if interval_seconds:
            signal.setitimer(timer, interval_seconds, interval_seconds)


def _configure_process(limits: TaskLimits) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The default action of a timer's signal ends the process even inside native code, where no Python handler runs.
    for signal_number in (signal.SIGTERM, signal.SIGPROF, signal.SIGALRM):
        signal.signal(signal_number, signal.SIG_DFL)
    gc.freeze()  # inherited objects, such as database connections, must not be finalised here
    gc.set_threshold(_GC_THRESHOLD_ALLOCATIONS)

    # A core dump or a parser's warning would leak the content of a document.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    for standard_descriptor in (1, 2):
        os.dup2(null_descriptor, standard_descriptor)

    if sys.platform == "linux":
        page_counts = Path("/proc/self/statm").read_text().split()
        used_bytes = int(page_counts[_STATM_DATA_FIELD_INDEX]) * resource.getpagesize()
        limit_bytes = used_bytes + limits.memory_bytes
        with suppress(ValueError):  # the hard limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, limit_bytes))


def _run_task(message: bytes, limits: TaskLimits) -> Any:
    signal.setitimer(signal.ITIMER_PROF, limits.cpu_seconds, limits.cpu_seconds)
    signal.setitimer(signal.ITIMER_REAL, limits.elapsed_seconds, limits.elapsed_seconds)
    try:
        function: Callable[[Any], Any]
        function, task = pickle.loads(message)
        return function(task)
    except MemoryError:
        error_message = f"exceeded the memory limit of {limits.memory_bytes // 10**6:,} MB"
        return WorkerFailure(error_message, FailureKind.MEMORY_LIMIT)
    except Exception as error:
        return WorkerFailure(f"{type(error).__name__}: {error}", FailureKind.EXCEPTION)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
