"""Starts the worker process that runs durable-rules, and exchanges JSON lines with it."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

from ebbtide.adapters.crosscheck.translation import RetePattern
from ebbtide.engine.errors import OperationRejectedError

# The C extension of durable-rules calls PyEval_CallObject, which Python has removed.
_INSTALL_COMMAND = (
    "CPPFLAGS=-DPyEval_CallObject=PyObject_CallObject pip install --force-reinstall --no-cache-dir durable-rules"
)


class ReteClient:
    def __init__(self, worker: subprocess.Popen[str]) -> None:
        self._worker = worker
        self.fact_count = 0  # the number of facts that the worker has matched so far

    def match_facts(self, patterns: Sequence[RetePattern], facts: list[dict[str, float]]) -> list[list[int]]:
        """Return, for each fact, the indices of the `patterns` that it matches.

        Raises:
            OperationRejectedError: The worker exited without a response.
        """
        assert self._worker.stdin and self._worker.stdout
        with suppress(BrokenPipeError):  # A dead worker is detected by the read below.
            print(json.dumps([patterns, facts]), file=self._worker.stdin, flush=True)
        response = self._worker.stdout.readline()
        if not response:
            exit_status = self._worker.wait()
            raise OperationRejectedError(f"durable-rules crashed with exit status {exit_status}; nothing was checked")
        self.fact_count += len(facts)
        return list(json.loads(response))


@contextmanager
def start_rete_worker() -> Iterator[ReteClient]:
    """Start a worker process and yield its client. On exit, close the worker's input and wait for it to end.

    Raises:
        OperationRejectedError: durable-rules is not installed, or its C extension cannot be loaded.
    """
    try:
        import_module("durable_rules_engine")
    except ImportError:
        raise OperationRejectedError(f"cannot import durable-rules; install it with: {_INSTALL_COMMAND}") from None
    command = [sys.executable, "-P", "-m", "ebbtide.adapters.crosscheck.worker"]
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker,
    ):
        yield ReteClient(worker)
