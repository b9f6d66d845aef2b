"""Frames from any source, one after another: a .pcac file of frames, a ROS recording, or a list of files."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from pcac_plugin.api import files as api
from pcac_plugin.api.foreign import select
from pcac_plugin.api.frame_choice import Frame, FrameSequence, chosen_frames, only_frame
from pcac_plugin.api.recordings import open_topic, recording_suffix
from pcac_plugin.api.request import Request
from pcac_plugin.api.streams import seekable
from pcac_plugin.api.tiles import is_many
from pcac_plugin.container import frame_table
from pcac_plugin.container.source import name_of, opened
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.pipeline.frames.reader import FrameReader
from pcac_plugin.pipeline.sampling import sample


def holds_frames(file: Any, format: str | None = None) -> bool:
    """Whether a path, URL or seekable file is a recording, or a .pcac file of frames."""
    if recording_suffix(file, format) is not None:
        return True
    if is_many(file) or not api.reads_as_pcac(file, format):
        return False
    with opened(file) as source:
        return frame_table.holds_frames(source)


@contextlib.contextmanager
def open_sequence(source: Any, request: Request) -> Iterator[FrameSequence]:
    """`source` is a file, or a dictionary of files by their frames' names. A file of one cloud is one frame."""
    with seekable(source) as file:
        if isinstance(file, Cloud):
            yield FrameSequence(iter([Frame(0, None, None, lambda: file)]), 1, 1)
        elif isinstance(file, Mapping) and any(holds_frames(each, request.format) for each in file.values()):
            yield _joined(file, request)
        elif isinstance(file, Mapping) or not holds_frames(file, request.format):
            yield _of_files(file if isinstance(file, Mapping) else {None: file}, request)
        elif (suffix := recording_suffix(file, request.format)) is None:
            with FrameReader(file, **request.limits) as reader:
                yield _of_reader(reader, name_of(file), request)
        else:
            with open_topic(file, suffix, request.topic, request.frame) as sequence:
                yield _of_recording(sequence, name_of(file), request)


def read_one(source: Any, request: Request) -> Cloud:
    """The one frame that the request names."""
    only_frame(request.frame, name_of(source))
    with open_sequence(source, request) as sequence:
        return next(sequence.frames).read()


def _of_files(files: Mapping[Any, Any], request: Request) -> FrameSequence:
    keywords = {
        name: getattr(request, name) for name in ("bounds", "attributes", "columns", "format", "max_points")
    } | request.limits
    names = list(files)
    chosen = chosen_frames(request.frame, names, name_of(files.get(None)))
    frames = (Frame(at, names[at], None, functools.partial(api.read, files[names[at]], **keywords)) for at in chosen)
    return FrameSequence(frames, len(chosen), len(names))


def _joined(files: Mapping[str, Any], request: Request) -> FrameSequence:
    """The frames of one file after another's, as of a recording that was split. They are chosen by number."""
    whole, count, others = dataclasses.replace(request, frame=None), 0, set[str]()
    for file in files.values():
        with open_sequence(file, whole) as part:
            count, others = count + part.count, others | set(part.other_topics)

    def frames() -> Iterator[Frame]:
        numbers = itertools.count()
        for name, file in files.items():
            own_name = None if holds_frames(file, request.format) else name
            with open_sequence(file, whole) as part:
                for frame in part.frames:
                    yield frame._replace(number=next(numbers), name=f"{name}/{frame.name}" if frame.name else own_name)

    chosen = chosen_frames(request.frame, [None] * count, None)
    return FrameSequence(
        itertools.islice(frames(), chosen.start, chosen.stop, chosen.step), len(chosen), count, tuple(sorted(others))
    )


def _of_reader(reader: FrameReader, name: str | None, request: Request) -> FrameSequence:
    names, times = reader.names, reader.times

    def read(at: int) -> Cloud:
        return _thinned(reader.read(at, bounds=request.bounds, attributes=request.attributes), request)

    chosen = chosen_frames(request.frame, names, name)
    frames = (Frame(at, names[at], times[at], functools.partial(read, at)) for at in chosen)
    return FrameSequence(frames, len(chosen), len(names))


def _of_recording(whole: FrameSequence, name: str | None, request: Request) -> FrameSequence:
    def read(frame: Frame) -> Cloud:
        return _thinned(select(frame.read(), request.bounds, request.attributes, name), request)

    frames = (frame._replace(read=functools.partial(read, frame)) for frame in whole.frames)
    return dataclasses.replace(whole, frames=frames)


def _thinned(cloud: Cloud, request: Request) -> Cloud:
    return cloud if request.max_points is None else sample([cloud], request.max_points)
