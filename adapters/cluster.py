"""Provides the executor for long computations: a local one, or a Dask cluster if the configuration names one."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from typing import NamedTuple

from ebbtide.adapters.process_pool import get_cpu_count
from ebbtide.engine.errors import OperationRejectedError, format_missing_extra, get_first_line
from ebbtide.engine.service.runtime.app_context import AppContext

_CONNECT_TIMEOUT_SECONDS = 20  # applies to the scheduler, and again to its first worker


class ExecutorPool(NamedTuple):
    executor: Executor
    worker_count: int  # how many tasks run at once


def open_executor_pool(
    app_context: AppContext, create_local_executor: Callable[[int], Executor]
) -> AbstractContextManager[ExecutorPool]:
    """Return a context manager for the configured cluster, or else for `create_local_executor(worker_count)`.

    Tasks must be idempotent, because the cluster reruns those of a worker that dies. The context manager raises
    `OperationRejectedError` if the cluster is unreachable, has no worker, or aborts a task.
    """
    if address := app_context.config_file.config.cluster:
        return _open_dask_pool(address)
    return _open_local_pool(create_local_executor)


@contextmanager
def _open_local_pool(create_executor: Callable[[int], Executor]) -> Iterator[ExecutorPool]:
    worker_count = get_cpu_count()
    executor = create_executor(worker_count)
    try:
        yield ExecutorPool(executor, worker_count)
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def _open_dask_pool(address: str) -> Iterator[ExecutorPool]:
    if not find_spec("distributed"):
        raise OperationRejectedError(f"a cluster {format_missing_extra('cluster')}")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise OperationRejectedError(f"the cluster at {address} cannot be reached: {get_first_line(error)}") from None
    with client:
        try:
            client.wait_for_workers(n_workers=1, timeout=_CONNECT_TIMEOUT_SECONDS)
        except TimeoutError:
            raise OperationRejectedError(
                f"the cluster at {address} has no worker after {_CONNECT_TIMEOUT_SECONDS} seconds"
            ) from None
        try:
            thread_count = sum(client.nthreads().values())
            yield ExecutorPool(client.get_executor(pure=False), thread_count)
        except (KilledWorker, CancelledError) as error:
            cause = get_first_line(error) or "it was cancelled"
            raise OperationRejectedError(f"the cluster at {address} aborted a task: {cause}") from None
