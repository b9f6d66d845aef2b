"""Convert many files, on threads or on any executor, and skip those that an earlier run has finished."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

from pcac_plugin.api import files as api, reruns
from pcac_plugin.api.convert import carry_out, outline
from pcac_plugin.api.request import Conversion, Request, size_of
from pcac_plugin.api.streams import is_pipe
from pcac_plugin.container.source import is_local, name_of
from pcac_plugin.runtime.atomic import FilePath, refuse_same_file
from pcac_plugin.runtime.tasks import Progress, thread_count

Pair = tuple[FilePath, FilePath]  # a source and its target

_LARGE_BYTES = 1 << 24  # a local file from this size has enough chunks for all threads
_PENDING_FILES = 1024  # enough to keep a cluster busy, without a future for each of a million files


def convert_many(
    pairs: Iterable[Pair],
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    executor: Executor | None = None,
    **settings: Any,
) -> Iterator[Conversion]:
    """`convert` each (source, target), making folders as needed, and yield the outcomes as they come.

    A file that fails gives an outcome with its `error`, and stops no other. Unless `overwrite`, a target that exists
    is `skipped` if it is shown to be this very conversion, and is an error otherwise. A file with no points in
    `bounds` gets no target. Each file is one task, but a lone file, and a large one when there is no executor, is
    spread by chunks and reports `progress`.
    """
    settings.setdefault("write_empty", settings.get("bounds") is None)
    pairs, request = list(pairs), Request.of(**settings)
    _refuse_unknown_drops([source for source, _ in pairs], request)
    return _outcomes(pairs, dataclasses.replace(request, checks_drop=False), overwrite, progress, executor)


def _refuse_unknown_drops(sources: list[FilePath], request: Request) -> None:
    """Files may differ in what they have, but a name that none has is misspelt. It shows before anything is written."""
    unknown, any_read = list(request.drop), False
    for source in itertools.filterfalse(is_pipe, sources):  # looking into a pipe would empty it
        if not unknown:
            return
        with contextlib.suppress(Exception):  # its conversion will report it
            unknown, any_read = api.unknown_drops(outline(source, request), unknown), True
    if unknown and any_read:
        raise ValueError(f"no input has {unknown[0]!r} to drop")


def _outcomes(
    pairs: list[Pair], request: Request, overwrite: bool, progress: Progress | None, executor: Executor | None
) -> Iterator[Conversion]:
    inputs = {os.path.realpath(source) for source, _ in pairs}
    claims = Counter(os.path.realpath(target) for _, target in pairs)
    by_file: list[Pair] = []
    by_chunk: list[Pair] = []
    for source, target in pairs:
        try:
            _refuse_clash(source, target, inputs, claims)
        except (OSError, ValueError) as error:
            yield Conversion(source, target, error=error)
        else:
            is_large = executor is None and size_of(source) >= _LARGE_BYTES
            (by_chunk if is_large or len(pairs) == 1 else by_file).append((source, target))
    one_thread = dataclasses.replace(request, options=request.options | {"threads": 1})
    with contextlib.nullcontext(executor) if executor else _local_pool(request.options.get("threads")) as pool:
        yield from _spread(by_file, pool, functools.partial(attempt, request=one_thread, overwrite=overwrite))
    for source, target in by_chunk:
        yield attempt(source, target, request, overwrite, progress, executor)


@contextlib.contextmanager
def _local_pool(threads: int | None) -> Iterator[Executor]:
    """Its threads end with the block, unless Ctrl-C ends that: a file in hand may take minutes."""
    pool = ThreadPoolExecutor(thread_count(threads), "pcac")
    try:
        yield pool
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt | SystemExit))


def _spread(pairs: list[Pair], pool: Executor, task: Callable[..., Conversion]) -> Iterator[Conversion]:
    """One task for each file. Workers get absolute paths, as they may have another working folder."""
    pending: dict[Future[Conversion], Pair] = {}
    rest = iter(pairs)
    try:
        while True:
            for pair in itertools.islice(rest, _PENDING_FILES - len(pending)):
                source, target = (os.path.abspath(path) if is_local(path) else path for path in pair)
                pending[pool.submit(functools.partial(task, source, target))] = pair
            if not pending:
                return
            for future in futures.wait(pending, return_when=futures.FIRST_COMPLETED).done:
                source, target = pending.pop(future)
                try:
                    outcome = dataclasses.replace(future.result(), source=source, target=target)
                except Exception as error:  # the executor lost the task
                    outcome = Conversion(source, target, error=error)
                yield outcome
    finally:
        for future in pending:
            future.cancel()


def attempt(
    source: Any,
    target: FilePath,
    request: Request,
    overwrite: bool,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> Conversion:
    """Convert one file, or show that it is done. An error becomes the outcome."""
    must_write = request.write_empty or os.path.exists(target)  # lest an old file pass for the new result
    request = dataclasses.replace(request, write_empty=True)
    try:
        receipt = reruns.Receipt(source, target, request)
        if overwrite or not os.path.exists(target):
            writing = dataclasses.replace(request, make_folders=True, write_empty=must_write)
            outcome = carry_out(writing, source, target, progress, executor)
            receipt.keep(outcome.count)
            return outcome
        if (count := receipt.find()) is None:
            count = reruns.prove_by_converting(request, source, target, progress, executor)
            receipt.keep(count)
        return Conversion(source, target, count, size_of(source), size_of(target), skipped=True)
    except Exception as error:
        return Conversion(source, target, error=error.with_traceback(None))  # a traceback would hold the points


def _refuse_clash(source: FilePath, target: FilePath, inputs: set[Any], claims: Counter[Any]) -> None:
    refuse_same_file(source, target)
    if os.path.realpath(target) in inputs:
        raise ValueError(f"{name_of(target)}: the output would replace an input")
    if claims[os.path.realpath(target)] > 1:
        raise ValueError(f"{name_of(source)}: another input has the same output, {name_of(target)}")
