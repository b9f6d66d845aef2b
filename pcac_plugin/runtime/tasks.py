"""Run tasks on threads or on any executor, with results in order and a bounded number in flight."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from pcac_plugin.model.options import check_threads

Result = TypeVar("Result")
Progress = Callable[[int, int | None], object]  # points done, and points in all if known

_BACKLOG = 8  # tasks beyond one a thread: work for the threads while the caller reads the next group


def thread_count(threads: int | None) -> int:
    check_threads(threads)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(threads or cores or 1)


class TaskQueue(Generic[Result]):
    """Its threads end with it: a pool that outlived a call would hang a forked child."""

    def __init__(self, threads: int | None, executor: Executor | None = None) -> None:
        workers = thread_count(threads)
        self._own_pool = ThreadPoolExecutor(workers, "pcac") if executor is None and workers > 1 else None
        self._executor = executor or self._own_pool
        self._capacity = workers + _BACKLOG
        self._pending: deque[Future[Result]] = deque()

    def push(self, task: Callable[[], Result]) -> list[Result]:
        """Start a task, and return the earliest results that are ready, waiting if too many are in flight."""
        if self._executor is None:
            return [task()]
        self._pending.append(self._executor.submit(task))
        ready = []
        while self._pending and (len(self._pending) > self._capacity or self._pending[0].done()):
            ready.append(self._pending.popleft().result())
        return ready

    def drain(self) -> Iterator[Result]:
        while self._pending:
            yield self._pending.popleft().result()

    def close(self) -> None:
        while self._pending:
            self._pending.pop().cancel()
        if self._own_pool is not None:
            self._own_pool.shutdown()


def run_in_order(
    tasks: Iterable[Callable[[], Result]], threads: int | None, executor: Executor | None = None
) -> Generator[Result, None, None]:
    with contextlib.closing(TaskQueue[Result](threads, executor)) as queue:
        for task in tasks:
            yield from queue.push(task)
        yield from queue.drain()


@contextlib.contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """An executor whose tasks run on the Dask cluster with its scheduler at `address`."""
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise ImportError("a Dask scheduler needs the extra: pip install 'pcac-plugin[dask]'") from error
    chunks_are_large = {"distributed.admin.large-graph-warning-threshold": "1GB"}
    with dask.config.set(chunks_are_large), Client(address, set_as_default=False) as client:
        yield client.get_executor(pure=False)
