"""Convert files between any two formats: one, in batches, or many, on threads or on any executor."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import functools
import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from pcac_plugin import formats
from pcac_plugin.api import files as api
from pcac_plugin.container.source import File, created, is_local, name_of
from pcac_plugin.container.summary import Info
from pcac_plugin.model.cloud import Cloud, as_names, without
from pcac_plugin.model.errors import PcacError, naming
from pcac_plugin.model.options import Options
from pcac_plugin.model.selection import indexed_elements
from pcac_plugin.pipeline.encoder import prepare
from pcac_plugin.pipeline.reader import Batches, Reader
from pcac_plugin.pipeline.writer import Writer
from pcac_plugin.runtime.atomic import FilePath, refuse_same_file
from pcac_plugin.runtime.tasks import Progress, thread_count

BATCH_POINTS = 250_000

_LARGE_BYTES = 1 << 24  # a local file from this size has enough chunks for all threads
_PENDING_FILES = 1024
_READING = ("drop", "columns", "bounds", "attributes", "max_bytes")


@dataclass(frozen=True)
class Conversion:
    """What became of one file. The sizes are 0 for what is not a local path."""

    source: Any
    target: Any
    count: int = 0
    source_bytes: int = 0
    target_bytes: int = 0
    seconds: float = 0.0
    skipped: bool = False
    error: Exception | None = None


def convert(
    source: File,
    target: File,
    *,
    drop: Collection[str] = (),
    columns: Any = None,
    bounds: Any = None,
    attributes: Iterable[str] | None = None,
    max_bytes: float | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Conversion:
    """Read `source` as `read` would and write `target` as `write` would, a batch at a time where the formats allow.

    progress: called with the points done, and the points in all or None.
    executor: where to code the chunks, if not on local threads.
    """
    started, settings = time.perf_counter(), Options(**options)
    refuse_same_file(source, target)
    suffix = api.foreign_suffix(target, options)
    drop, attributes = as_names(drop), None if attributes is None else as_names(attributes)
    with contextlib.ExitStack() as stack:
        if api.reads_as_pcac(source):
            reader = Reader(source, threads=settings.threads, executor=executor, max_bytes=max_bytes)
            batches = functools.partial(stack.enter_context(reader).batches, bounds=bounds, attributes=attributes)
            count = len(reader) if bounds is None else None
        else:
            batches = functools.partial(_foreign_batches, source, columns, bounds, attributes)
            count = formats.count_points(str(name_of(source))) if bounds is None else None
        clouds: Iterator[Cloud] = stack.enter_context(contextlib.closing(batches()))
        if suffix is None:
            report = None if progress is None else lambda done, total: progress(done, total or count)
            with Writer(target, executor=executor, progress=report, **options) as writer:
                for cloud in clouds:
                    writer.write(without(cloud, drop))
            count = writer.count
        else:
            clouds, count = _counted(clouds, batches) if count is None else (clouds, count)
            clouds = _reporting((prepare(cloud, settings) for cloud in clouds), count, progress)
            with naming(name_of(target), unless=name_of(source)), created(target) as file:
                formats.write_batches(file, suffix, clouds, count, drop=drop)
    return Conversion(source, target, count, _size(source), _size(target), time.perf_counter() - started)


def convert_many(
    pairs: Iterable[tuple[FilePath, FilePath]],
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    executor: Executor | None = None,
    **settings: Any,
) -> Iterator[Conversion]:
    """`convert` each (source, target), making folders as needed, and yield the outcomes as they come.

    A file that fails gives an outcome with its `error`, and stops no other. Unless `overwrite`, a target that is
    whole, no older than its source and made with these options is `skipped`, and any other is an error. Each file is
    one task, but a lone file, and a large one when there is no executor, is spread by chunks and reports `progress`.
    """
    options = Options(**{name: value for name, value in settings.items() if name not in _READING})
    return _convert_many(list(pairs), overwrite, progress, executor, options, settings)


def _convert_many(
    pairs: list[tuple[FilePath, FilePath]],
    overwrite: bool,
    progress: Progress | None,
    executor: Executor | None,
    options: Options,
    settings: dict[str, Any],
) -> Iterator[Conversion]:
    inputs = {os.path.realpath(source) for source, _ in pairs}
    claims = Counter(os.path.realpath(target) for _, target in pairs)
    waiting = []
    for source, target in pairs:
        try:
            _refuse_clash(source, target, inputs, claims)
            if not overwrite and os.path.exists(target):
                yield _finished(source, target, options)
            else:
                waiting.append((source, target))
        except (OSError, ValueError) as error:
            yield Conversion(source, target, error=error)
    alone = {pair: len(waiting) == 1 or (executor is None and _size(pair[0]) >= _LARGE_BYTES) for pair in waiting}
    with (
        contextlib.nullcontext(executor)
        if executor
        else ThreadPoolExecutor(thread_count(options.threads), "pcac") as pool
    ):
        yield from _spread([pair for pair in waiting if not alone[pair]], pool, settings | {"threads": 1})
    for pair in filter(alone.get, waiting):
        yield _attempt(*pair, settings | {"progress": progress, "executor": executor})


def _spread(pairs: list[tuple[FilePath, FilePath]], pool: Executor, settings: dict[str, Any]) -> Iterator[Conversion]:
    """One task for each file. Workers get absolute paths, as they may have another working folder."""
    pending: dict[Future[Conversion], tuple[FilePath, FilePath]] = {}
    rest = iter(pairs)
    try:
        while True:
            for pair in itertools.islice(rest, _PENDING_FILES - len(pending)):
                source, target = (os.path.abspath(path) if is_local(path) else path for path in pair)
                pending[pool.submit(functools.partial(_attempt, source, target, settings))] = pair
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


def _attempt(source: FilePath, target: FilePath, settings: dict[str, Any]) -> Conversion:
    try:
        if is_local(target):
            os.makedirs(os.path.dirname(os.path.abspath(target)), exist_ok=True)
        return convert(source, target, **settings)
    except Exception as error:
        return Conversion(source, target, error=error.with_traceback(None))  # a traceback would hold the points


def _refuse_clash(source: FilePath, target: FilePath, inputs: set[Any], claims: Counter[Any]) -> None:
    refuse_same_file(source, target)
    if os.path.realpath(target) in inputs:
        raise ValueError(f"{name_of(target)}: the output would replace an input")
    if claims[os.path.realpath(target)] > 1:
        raise ValueError(f"{name_of(source)}: another input has the same output, {name_of(target)}")


def _finished(source: FilePath, target: FilePath, options: Options) -> Conversion:
    """The outcome for a target that exists. Ours appear only when whole, but another program's may not."""

    def refusal(reason: str) -> FileExistsError:
        return FileExistsError(errno.EEXIST, f"File exists and {reason}", name_of(target))

    outcome = Conversion(source, target, 0, _size(source), _size(target), skipped=True)
    if is_local(source) and os.path.getmtime(target) < os.path.getmtime(source):
        raise refusal("is older than its input")
    if not os.path.isfile(target) or not outcome.target_bytes:
        raise refusal("is not whole")
    if not api.reads_as_pcac(target):
        return outcome
    try:
        info = api.info(target)
    except PcacError:
        raise refusal("is not whole") from None
    if not _was_made_with(info, options):
        raise refusal("was made with other options")
    return dataclasses.replace(outcome, count=info.count)


def _was_made_with(info: Info, options: Options) -> bool:
    lossy = options.lossy_color and "colors" in info.attributes and info.count > 0
    asked = options.keep_order, options.precision, options.steps, options.profile if lossy else None
    if (info.keep_order, info.precision, info.steps, info.profile) != asked:
        return False
    if lossy and options.target:
        return (info.psnr, info.bpp) == (options.psnr, options.bpp)
    return not lossy or info.q == options.color_step


def _foreign_batches(source: File, columns: Any, bounds: Any, attributes: list[str] | None) -> Batches:
    for cloud in formats.read_batches(str(name_of(source)), BATCH_POINTS, columns):
        if bounds is not None and indexed_elements(cloud.metadata):  # the faces wait for every point's new index
            yield api.read(source, columns=columns, bounds=bounds, attributes=attributes)
            return
        yield api.select(cloud, bounds, attributes, name_of(source))


def _counted(clouds: Iterator[Cloud], again: Callable[[], Iterator[Cloud]]) -> tuple[Iterator[Cloud], int]:
    """Batches and their total. Only a box of a file of several batches is read twice."""
    first = next(clouds)
    others = sum(map(len, clouds))
    return (again() if others else iter([first])), len(first) + others


def _reporting(clouds: Iterable[Cloud], count: int, progress: Progress | None) -> Iterator[Cloud]:
    done = 0
    for cloud in clouds:
        yield cloud
        done += len(cloud)
        if progress is not None:
            progress(done, count)


def _size(file: Any) -> int:
    return os.path.getsize(file) if is_local(file) and os.path.exists(file) else 0
