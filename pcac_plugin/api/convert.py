"""Convert a file between any two formats, a batch of points at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcac_plugin import formats
from pcac_plugin.api import files as api
from pcac_plugin.api.foreign import ForeignReader
from pcac_plugin.api.frames import convert_frames
from pcac_plugin.api.recordings import recording_suffix
from pcac_plugin.api.request import Conversion, Request, size_of
from pcac_plugin.api.sequences import holds_frames, open_sequence, read_one
from pcac_plugin.api.streams import on_disk, seekable
from pcac_plugin.api.tiles import is_many
from pcac_plugin.container.source import File, created, name_of
from pcac_plugin.formats import ros
from pcac_plugin.model.cloud import Cloud, without
from pcac_plugin.model.errors import FrameChoiceError, naming
from pcac_plugin.model.options import Options
from pcac_plugin.model.selection import indexed_elements
from pcac_plugin.pipeline.codec import allocate
from pcac_plugin.pipeline.encoder import prepare
from pcac_plugin.pipeline.reader import Batches, Reader
from pcac_plugin.pipeline.sampling import sample
from pcac_plugin.pipeline.writer import Writer
from pcac_plugin.runtime.atomic import refuse_same_file
from pcac_plugin.runtime.tasks import Progress

_OUTLINE_POINTS = 1000


@dataclass
class Points:
    """The points of an open source."""

    batches: Iterator[Cloud]
    count: int | None  # of the points in the batches, if it is known without reading them
    tiles: list[str] | None = None  # their files, if the source is a folder or a list


def convert(
    source: File, target: File, *, progress: Progress | None = None, executor: Executor | None = None, **settings: Any
) -> Conversion:
    """Read `source` as `read` would and write `target` as `write` would, a batch at a time where the formats allow.

    progress: called with the points or frames done, and how many there are in all or None.
    executor: where to code the chunks, if not on local threads.
    settings: the keywords of `read` and of `write`, and these:
        to: the target's format, if its suffix does not tell. `format` is the source's.
        frame: may also be a slice. Without it, all frames go to a target that holds frames.
        key_interval: as for `open_frames`, if the target is a .pcac file of frames.
        topic: the one to take from a ROS recording, or the one to give to a new recording.
        write_empty: False to write no file if there are no points.
        make_folders: True to make the target's folder if there is none.
    """
    return carry_out(Request.of(**settings), source, target, progress, executor)


def carry_out(
    request: Request, source: Any, target: File, progress: Progress | None, executor: Executor | None
) -> Conversion:
    """`convert`, with its keywords in one record. The source may also be a Cloud."""
    started = time.perf_counter()
    refuse_same_file(source, target)
    suffix = api.foreign_suffix(target, request.options, request.to)
    if suffix == ros.BAG_FOLDER:
        raise ValueError("a ROS 2 bag is a folder; for one file, choose the format mcap or db3")
    takes_frames = suffix in ros.SUFFIXES or (suffix is None and not _names_one_frame(request))
    with seekable(source) as file, contextlib.ExitStack() as stack:
        try:
            points = None if suffix in ros.SUFFIXES else stack.enter_context(open_points(file, request, executor))
        except FrameChoiceError:
            if not takes_frames or isinstance(file, list):
                raise
            points = None
        if request.key_interval > 1 and (points is not None or suffix is not None):
            raise ValueError(f"{name_of(target)}: key_interval applies only to a .pcac file of frames")
        if points is None:
            return dataclasses.replace(convert_frames(request, file, target, progress), source=source)
        for tile in points.tiles or ():
            refuse_same_file(tile, target)
        if not request.write_empty and not _has_points(points):
            return Conversion(source, target, empty=True)
        request.make_folder_for(target)
        if suffix is None:
            count = _write_pcac(points, target, request, progress, executor)
        else:
            with naming(name_of(target), unless=name_of(source)):
                count = _write_foreign(points, target, suffix, request, progress)
    source_bytes = 0 if _names_one_frame(request) else sum(map(size_of, points.tiles or [source]))
    return Conversion(source, target, count, source_bytes, size_of(target), time.perf_counter() - started)


def outline(source: File, request: Request) -> Cloud:
    """A cloud with the attributes and metadata of the source, or of its first frame. Its points do not matter."""
    if not holds_frames(source, request.format):
        if not api.reads_as_pcac(source, request.format):
            return next(formats.read_batches(source, _OUTLINE_POINTS, request.columns, request.format))
        with Reader(source, max_bytes=request.max_bytes) as reader:
            return outline_of(reader)
    with open_sequence(source, dataclasses.replace(request, bounds=None, attributes=None)) as sequence:
        first = next(sequence.frames, None)
        return Cloud(np.empty((0, 3))) if first is None else first.read()


def outline_of(reader: Reader) -> Cloud:
    """A cloud of no points, with the attributes and metadata of an open .pcac file."""
    cloud = allocate(reader.info.fields, 0)
    cloud.metadata = dict(reader.metadata)
    return cloud


@contextlib.contextmanager
def open_points(file: Any, request: Request, executor: Executor | None = None) -> Iterator[Points]:
    """One cloud. Raises FrameChoiceError if the file has frames, and the request does not name one."""
    if isinstance(file, Cloud) or request.frame is not None or recording_suffix(file, request.format) is not None:
        cloud = file if isinstance(file, Cloud) else read_one(file, request)
        api.check_drop(cloud, request.drop if request.checks_drop and request.attributes is None else ())
        yield Points(iter([cloud]), len(cloud))
    elif api.reads_as_pcac(file, request.format):
        with api.open_any(file, None, request.columns, request.format, executor=executor, **request.limits) as reader:
            if request.drop and request.checks_drop:
                api.check_drop(outline_of(reader), request.drop)
            selection = {"bounds": request.bounds, "attributes": request.attributes}
            tiles = list(reader.infos) if is_many(file) else None
            if request.max_points is not None:
                yield Points(iter([reader.read(max_points=request.max_points, **selection)]), None, tiles)
                return
            with contextlib.closing(reader.batches(**selection)) as batches:
                yield Points(batches, len(reader) if request.bounds is None else None, tiles)
    else:
        with on_disk(file) as file, contextlib.closing(_foreign_batches(file, request)) as batches:
            if request.max_points is not None:
                yield Points(iter([sample(batches, request.max_points)]), None)
            else:
                yield Points(batches, formats.count_points(file, request.format) if request.bounds is None else None)


def _names_one_frame(request: Request) -> bool:
    return request.frame is not None and not isinstance(request.frame, slice)


def _has_points(points: Points) -> bool:
    """Looks ahead to the first batch that has any."""
    first = next(filter(len, points.batches), None)
    points.batches = itertools.chain([] if first is None else [first], points.batches)
    return first is not None


def _foreign_batches(file: File, request: Request) -> Batches:
    if request.drop and request.checks_drop and request.attributes is not None:  # the batches will lack some names
        api.check_drop(outline(file, request), request.drop)
    reader = ForeignReader(file, request.columns, request.format)
    for number, cloud in enumerate(reader.batches(bounds=request.bounds, attributes=request.attributes)):
        if number == 0 and request.checks_drop and request.attributes is None:
            api.check_drop(cloud, request.drop)
        yield cloud


def _write_pcac(
    points: Points, target: File, request: Request, progress: Progress | None, executor: Executor | None
) -> int:
    report = None if progress is None else lambda done, total: progress(done, total or points.count)
    batches = (without(cloud, request.drop) for cloud in points.batches)
    first = next(batches)
    metadata = first.metadata if indexed_elements(first.metadata) else None  # the faces are those of all batches
    with Writer(target, metadata=metadata, executor=executor, progress=report, **request.options) as writer:
        for cloud in itertools.chain([first], batches):
            writer.write(cloud)
    return writer.count


def _write_foreign(points: Points, target: File, suffix: str, request: Request, progress: Progress | None) -> int:
    options = Options(**request.options)
    with created(target) as file:
        first = next(points.batches)
        absent = api.unknown_drops(first, request.drop)  # only other files of a batch have them, or they were not read
        clouds = (prepare(cloud, options) for cloud in itertools.chain([first], points.batches))
        drop = [name for name in request.drop if name not in absent]
        return formats.write_batches(file, suffix, _reporting(clouds, points.count, progress), points.count, drop)


def _reporting(clouds: Iterable[Cloud], count: int | None, progress: Progress | None) -> Iterator[Cloud]:
    done = 0
    for cloud in clouds:
        yield cloud
        done += len(cloud)
        if progress is not None:
            progress(done, count)
