"""Run tasks on threads or on any executor, with results in order and a bounded number in flight."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from pcac_plugin.model.options import check_threads
from pcac_plugin.runtime import lazy

Item = TypeVar("Item")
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
        """Cancel what has not started. A kernel cannot be stopped, so an interrupt does not wait for the rest."""
        while self._pending:
            self._pending.pop().cancel()
        if self._own_pool is not None:
            self._own_pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt | SystemExit))


def run_in_order(
    tasks: Iterable[Callable[[], Result]], threads: int | None, executor: Executor | None = None
) -> Generator[Result, None, None]:
    with contextlib.closing(TaskQueue[Result](threads, executor)) as queue:
        for task in tasks:
            yield from queue.push(task)
        yield from queue.drain()


def map_in_order(function: Callable[[Item], Result], items: Iterable[Item], threads: int | None) -> list[Result]:
    return list(run_in_order((functools.partial(function, item) for item in items), threads))


@contextlib.contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """An executor whose tasks run on the Dask cluster with its scheduler at `address`."""
    dask, distributed = lazy.load("dask", extra="dask"), lazy.load("distributed", extra="dask")
    chunks_are_large = {"distributed.admin.large-graph-warning-threshold": "1GB"}
    with dask.config.set(chunks_are_large), distributed.Client(address, set_as_default=False) as client:
        yield client.get_executor(pure=False)
