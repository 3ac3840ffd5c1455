"""Tests that a failing task affects no other. Tasks are partial calls, which a spawned worker can import."""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call

import pytest

from ebbtide.adapters.content import workers
from ebbtide.adapters.content.workers import FailureKind, TaskLimits, WorkerFailure, run_isolated
from ebbtide.engine.errors import EbbtideError

QUICK_TASKS = [partial(abs, -number) for number in range(50)]


@pytest.mark.parametrize(
    ("failing_task", "limits", "expected_kind"),
    [
        (partial(int, "text"), TaskLimits(), FailureKind.EXCEPTION),
        (partial(ctypes.string_at, 0), TaskLimits(), FailureKind.CRASH),
        (partial(os._exit, 0), TaskLimits(), FailureKind.CRASH),
        (partial(sum, range(10**15)), TaskLimits(cpu_seconds=0.3), FailureKind.TIMEOUT),
        (partial(time.sleep, 1000), TaskLimits(elapsed_seconds=2), FailureKind.TIMEOUT),
        (partial(bytearray, 500_000_000), TaskLimits(memory_bytes=100_000_000), FailureKind.MEMORY_LIMIT),
    ],
)
def test_failure_affects_only_its_task(failing_task, limits, expected_kind):
    results = list(run_isolated(call, [*QUICK_TASKS, failing_task, *QUICK_TASKS], limits=limits))

    assert len(results) == 101
    results_by_index = dict(results)
    failure = results_by_index.pop(50)
    assert isinstance(failure, WorkerFailure)
    assert failure.kind is expected_kind
    assert [result for _, result in sorted(results_by_index.items())] == [*range(50), *range(50)]


def test_large_tasks_and_results_do_not_deadlock():
    texts = ["a"] * 20 + ["b" * 2_000_000] * 10
    assert dict(run_isolated(str.upper, texts)) == dict(enumerate(map(str.upper, texts)))


def test_deadline_cancels_running_tasks():
    children_before = set(multiprocessing.active_children())
    assert list(run_isolated(time.sleep, [1000] * 5, deadline=time.monotonic() + 0.2)) == []
    assert set(multiprocessing.active_children()) <= children_before


def test_each_core_has_a_worker(monkeypatch):
    monkeypatch.setattr(workers, "get_cpu_count", lambda: 2)
    process_ids = {result for _, result in run_isolated(call, [os.getpid] * 10)}
    assert len(process_ids - {os.getpid()}) == 2


def test_threaded_caller_reuses_its_worker():
    with ThreadPoolExecutor(1) as executor:
        results = [executor.submit(dict, run_isolated(call, [os.getpid])).result() for _ in range(2)]
    assert results[0] == results[1] != {0: os.getpid()}


def test_failed_start_is_not_blamed_on_a_task(monkeypatch):
    monkeypatch.setattr(workers, "can_fork", lambda: True)
    monkeypatch.setattr(workers, "_idle_workers", [])
    monkeypatch.setattr(workers, "serve_tasks", lambda *arguments: os._exit(1))
    with pytest.raises(EbbtideError):
        list(run_isolated(abs, [1]))


def test_busy_worker_ends_with_its_parent():
    script = (
        "import os, select; from functools import partial; from operator import call;"
        "from ebbtide.adapters.content.workers import run_isolated;"
        "reader, writer = os.pipe();"
        "os.dup2(1, 99);"
        "results = run_isolated(call, [os.getpid, partial(select.select, [reader], [], [])]);"
        "next(results); os._exit(0)"
    )
    # The output ends only when the workers, which have inherited descriptor 99, have ended too.
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120).returncode == 0


def test_daemonic_process_can_start_workers():
    def run_tasks():
        assert dict(run_isolated(call, QUICK_TASKS[:2])) == {0: 0, 1: 1}

    process = multiprocessing.get_context("fork").Process(target=run_tasks, daemon=True)
    process.start()
    process.join()

    assert process.exitcode == 0
