"""Convert a file between any two formats, a batch of points at a time."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from pcac_plugin import formats
from pcac_plugin.api import files as api
from pcac_plugin.api.streams import on_disk, seekable
from pcac_plugin.container.source import File, created, is_local, name_of
from pcac_plugin.model.bounds import Box, as_box
from pcac_plugin.model.cloud import Cloud, as_names, without
from pcac_plugin.model.errors import naming
from pcac_plugin.model.options import Options
from pcac_plugin.model.selection import indexed_elements
from pcac_plugin.pipeline.codec import allocate
from pcac_plugin.pipeline.encoder import prepare
from pcac_plugin.pipeline.reader import Batches, Reader
from pcac_plugin.pipeline.writer import Writer
from pcac_plugin.runtime.atomic import refuse_same_file
from pcac_plugin.runtime.tasks import Progress

BATCH_POINTS = 250_000
_OUTLINE_POINTS = 1000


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


@dataclass(frozen=True)
class Request:
    """The keywords of `convert` that say what to read and how to write it, checked."""

    drop: tuple[str, ...]
    columns: Any
    bounds: Box | None
    attributes: tuple[str, ...] | None
    max_bytes: float | None
    format: str | None
    to: str | None
    options: dict[str, Any]  # the codec's
    checks_drop: bool = True  # whether the source must have all that `drop` names

    @classmethod
    def of(
        cls,
        drop: Collection[str] = (),
        columns: Any = None,
        bounds: Any = None,
        attributes: Iterable[str] | None = None,
        max_bytes: float | None = None,
        format: str | None = None,
        to: str | None = None,
        **options: Any,
    ) -> Request:
        Options(**options)
        box = None if bounds is None else as_box(bounds)
        names = None if attributes is None else tuple(as_names(attributes))
        return cls(tuple(as_names(drop)), columns, box, names, max_bytes, format, to, options)


@dataclass
class _Input:
    """An open source."""

    batches: Batches
    count: int | None  # of the points in the batches, if it is known without reading them


def convert(
    source: File, target: File, *, progress: Progress | None = None, executor: Executor | None = None, **settings: Any
) -> Conversion:
    """Read `source` as `read` would and write `target` as `write` would, a batch at a time where the formats allow.

    progress: called with the points done, and the points in all or None.
    executor: where to code the chunks, if not on local threads.
    settings: the keywords of `read` and of `write`. `format` is the source's, and `to` the target's, if its suffix
        does not tell.
    """
    return carry_out(Request.of(**settings), source, target, progress, executor)


def carry_out(
    request: Request, source: File, target: File, progress: Progress | None, executor: Executor | None
) -> Conversion:
    """`convert`, with its keywords in one record."""
    started = time.perf_counter()
    refuse_same_file(source, target)
    suffix = api.foreign_suffix(target, request.options, request.to)
    with _opened(source, request, executor) as points:
        if suffix is None:
            count = _write_pcac(points, target, request, progress, executor)
        else:
            with naming(name_of(target), unless=name_of(source)):
                count = _write_foreign(points, target, suffix, request, progress)
    return Conversion(source, target, count, size_of(source), size_of(target), time.perf_counter() - started)


def outline(source: File, request: Request) -> Cloud:
    """A cloud with the attributes and metadata of the source, for the least reading. Its points do not matter."""
    if not api.reads_as_pcac(source, request.format):
        return next(formats.read_batches(source, _OUTLINE_POINTS, request.columns, request.format))
    with Reader(source, max_bytes=request.max_bytes) as reader:
        return outline_of(reader)


def outline_of(reader: Reader) -> Cloud:
    """A cloud of no points, with the attributes and metadata of an open .pcac file."""
    cloud = allocate(reader.info.fields, 0)
    cloud.metadata = dict(reader.metadata)
    return cloud


def make_folder_for(target: Any) -> None:
    if is_local(target):
        os.makedirs(os.path.dirname(os.path.abspath(target)), exist_ok=True)


def size_of(file: Any) -> int:
    return os.path.getsize(file) if is_local(file) and os.path.exists(file) else 0


@contextlib.contextmanager
def _opened(source: File, request: Request, executor: Executor | None) -> Iterator[_Input]:
    with seekable(source) as file:
        if api.reads_as_pcac(file, request.format):
            threads = request.options.get("threads")
            with Reader(file, threads=threads, executor=executor, max_bytes=request.max_bytes) as reader:
                if request.drop and request.checks_drop:
                    api.check_drop(outline_of(reader), request.drop)
                batches = reader.batches(bounds=request.bounds, attributes=request.attributes)
                yield _Input(batches, len(reader) if request.bounds is None else None)
        else:
            with on_disk(file) as file:
                count = formats.count_points(file, request.format) if request.bounds is None else None
                yield _Input(_foreign_batches(file, request), count)


def _foreign_batches(file: File, request: Request) -> Batches:
    batches = formats.read_batches(file, BATCH_POINTS, request.columns, request.format)
    for number, cloud in enumerate(batches):
        if number == 0 and request.checks_drop:
            api.check_drop(cloud, request.drop)
        if request.bounds is not None and indexed_elements(cloud.metadata):  # faces wait for every point's new index
            whole = formats.read(file, request.columns, request.format)
            yield api.select(whole, request.bounds, request.attributes, name_of(file))
            return
        yield api.select(cloud, request.bounds, request.attributes, name_of(file))


def _write_pcac(
    points: _Input, target: File, request: Request, progress: Progress | None, executor: Executor | None
) -> int:
    report = None if progress is None else lambda done, total: progress(done, total or points.count)
    with (
        contextlib.closing(points.batches) as clouds,
        Writer(target, executor=executor, progress=report, **request.options) as writer,
    ):
        for cloud in clouds:
            writer.write(without(cloud, request.drop))
    return writer.count


def _write_foreign(points: _Input, target: File, suffix: str, request: Request, progress: Progress | None) -> int:
    options = Options(**request.options)
    with contextlib.closing(points.batches) as batches, created(target) as file:
        first = next(batches)
        absent = api.unknown_drops(first, request.drop)  # only other files of a batch have them, or they were not read
        clouds = (prepare(cloud, options) for cloud in itertools.chain([first], batches))
        drop = [name for name in request.drop if name not in absent]
        return formats.write_batches(file, suffix, _reporting(clouds, points.count, progress), points.count, drop)


def _reporting(clouds: Iterable[Cloud], count: int | None, progress: Progress | None) -> Iterator[Cloud]:
    done = 0
    for cloud in clouds:
        yield cloud
        done += len(cloud)
        if progress is not None:
            progress(done, count)
