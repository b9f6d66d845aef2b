"""Write a sequence of frames to one file: a .pcac file of frames, or a ROS recording."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.api import files as api
from pcac_plugin.api.frame_choice import FrameSequence
from pcac_plugin.api.request import Conversion, Request, size_of
from pcac_plugin.api.sequences import open_sequence
from pcac_plugin.container.frame import Time
from pcac_plugin.container.source import File, created, name_of
from pcac_plugin.formats import ros, suffix_of
from pcac_plugin.model.cloud import Cloud, without
from pcac_plugin.model.errors import UnsupportedError, naming
from pcac_plugin.pipeline.frames.writer import FrameWriter
from pcac_plugin.runtime import lazy
from pcac_plugin.runtime.atomic import FilePath, refuse_same_file
from pcac_plugin.runtime.tasks import Progress


def pack_frames(
    sources: Iterable[FilePath] | Mapping[str, FilePath],
    target: File,
    *,
    progress: Progress | None = None,
    **settings: Any,
) -> Conversion:
    """Make each file a frame of `target`, or as many as it holds, in the order given. A failure leaves the old file.

    sources: paths, whose names less their suffixes name the frames, or a dictionary of paths by name.
    progress: called with the frames done, and the frames in all.
    settings: the keywords of `convert`.
    """
    if not isinstance(sources, Mapping):
        paths = [os.fsdecode(path) for path in sources]
        sources = {os.path.basename(path[: len(path) - len(suffix_of(path))]): path for path in paths}
        if len(sources) < len(paths):
            raise ValueError("two of the files would give their frames one name; pass a dictionary of paths by name")
    for source in sources.values():
        refuse_same_file(source, target)
    return convert_frames(Request.of(**settings), sources, target, progress)


def convert_frames(request: Request, source: Any, target: File, progress: Progress | None) -> Conversion:
    """`convert`, for a target that holds frames."""
    started, suffix = time.perf_counter(), api.foreign_suffix(target, request.options, request.to)
    if suffix not in (None, *ros.SUFFIXES):
        raise UnsupportedError(f"{name_of(target)}: {suffix} holds no frames; .pcac, {', '.join(ros.SUFFIXES)} do")
    counts: list[int] = []
    with contextlib.ExitStack() as stack:
        sequence = stack.enter_context(open_sequence(source, request))
        request.make_folder_for(target)
        file = stack.enter_context(created(target))
        frames = _read(sequence, request, counts, progress)
        if suffix is None:
            with FrameWriter(file, key_interval=request.key_interval, **request.options) as writer:
                for cloud, stamp, name in frames:
                    writer.append(cloud, time=stamp, name=name)
        else:
            with naming(name_of(target), unless=name_of(source)):
                _write_recording(file, suffix, frames, request)
    source_bytes = sum(map(size_of, source.values() if isinstance(source, Mapping) else [source]))
    return Conversion(
        source,
        target,
        sum(counts),
        source_bytes if sequence.count == sequence.source_count else 0,
        size_of(target),
        time.perf_counter() - started,
        frames=len(counts),
        other_topics=sequence.other_topics,
    )


def _read(
    sequence: FrameSequence, request: Request, counts: list[int], progress: Progress | None
) -> Iterator[tuple[Cloud, Time | None, str | None]]:
    """Each frame's cloud, time and name. Its number of points is added to `counts`."""
    unknown = list(request.drop) if request.checks_drop else []
    for frame in sequence.frames:
        cloud = frame.read()
        unknown = api.unknown_drops(cloud, unknown)
        counts.append(len(cloud))
        yield without(cloud, request.drop), frame.time_of(cloud), frame.name
        if progress is not None:
            progress(len(counts), sequence.count)
    if unknown and request.attributes is None:
        raise ValueError(f"no frame has {unknown[0]!r} to drop")


def _write_recording(
    file: BinaryIO, suffix: str, frames: Iterator[tuple[Cloud, Time | None, str | None]], request: Request
) -> None:
    timed = ((cloud, None if stamp is None else int(np.asarray(stamp).astype(np.int64))) for cloud, stamp, _ in frames)
    lazy.load("pcac_plugin.formats.ros.writing").write_recording(file, suffix, timed, request.topic, request.drop)
