"""Frames from any source, one after another: a .pcac file of frames, a ROS recording, or a list of files."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pcac_plugin.api import files as api
from pcac_plugin.api.foreign import as_suffix, select
from pcac_plugin.api.request import Request
from pcac_plugin.api.streams import seekable
from pcac_plugin.api.tiles import is_many
from pcac_plugin.container import frame_table
from pcac_plugin.container.frame import Time
from pcac_plugin.container.source import is_local, name_of, opened
from pcac_plugin.formats import ros, suffix_of
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import FrameChoiceError, naming
from pcac_plugin.pipeline.frames.reader import FrameReader
from pcac_plugin.pipeline.sampling import sample
from pcac_plugin.runtime import lazy

_RECORDING_MAGIC = {b"#ROSBAG": ".bag", b"\x89MCAP0\r": ".mcap"}


class Frame(NamedTuple):
    """One frame, which is read on request."""

    number: int  # in its source, from 0
    name: str | None
    time: Time | None  # a recording's is in its cloud: see `time_of`
    read: Callable[[], Cloud]  # the part that the request asks for

    def time_of(self, cloud: Cloud) -> Time | None:
        """The frame's own time, or else its message's: the header's stamp, or the time of recording if that is 0."""
        facts = cloud.metadata.get("ros")
        if self.time is not None or not isinstance(facts, dict):
            return self.time
        return facts.get("stamp") or facts.get("log_time")


@dataclass
class FrameSequence:
    """The frames that a request chooses from a source."""

    frames: Iterator[Frame]
    count: int
    source_count: int  # before the choice
    other_topics: tuple[str, ...] = ()


def recording_suffix(file: Any, format: str | None = None) -> str | None:
    """The format of a ROS recording, which is "" for a ROS 2 bag's folder, or None if the file is no recording."""
    suffix = as_suffix(format) if format else suffix_of(name_of(file) or "")
    if suffix in ros.SUFFIXES:
        return suffix
    if hasattr(file, "read") and not format:
        file.seek(0)
        return _RECORDING_MAGIC.get(file.read(7))
    return "" if is_local(file) and ros.is_bag_folder(os.fsdecode(file)) else None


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
        elif isinstance(file, Mapping) or not holds_frames(file, request.format):
            yield _of_files(file if isinstance(file, Mapping) else {None: file}, request)
        elif (suffix := recording_suffix(file, request.format)) is None:
            with FrameReader(file, **request.limits) as reader:
                yield _of_reader(reader, name_of(file), request)
        else:
            with _of_recording(file, suffix, request) as sequence:
                yield sequence


def read_one(source: Any, request: Request) -> Cloud:
    """The one frame that the request names."""
    if request.frame is None or isinstance(request.frame, slice):
        raise FrameChoiceError(f"{name_of(source) or 'the file'}: it holds frames; choose one with frame=")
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


def _of_reader(reader: FrameReader, name: str | None, request: Request) -> FrameSequence:
    names, times = reader.names, reader.times

    def read(at: int) -> Cloud:
        return _thinned(reader.read(at, bounds=request.bounds, attributes=request.attributes), request)

    chosen = chosen_frames(request.frame, names, name)
    frames = (Frame(at, names[at], times[at], functools.partial(read, at)) for at in chosen)
    return FrameSequence(frames, len(chosen), len(names))


@contextlib.contextmanager
def _of_recording(file: Any, suffix: str, request: Request) -> Iterator[FrameSequence]:
    name = name_of(file)

    def read(convert_message: Callable[[], Cloud]) -> Cloud:
        with naming(name):
            return _thinned(select(convert_message(), request.bounds, request.attributes, name), request)

    def frames(messages: Iterator[Callable[[], Cloud]], chosen: range) -> Iterator[Frame]:
        with naming(name):
            for at, message in itertools.islice(enumerate(messages), chosen.start, chosen.stop, chosen.step):
                yield Frame(at, None, None, functools.partial(read, message))

    with contextlib.ExitStack() as stack:
        with naming(name):
            recording = stack.enter_context(lazy.load("pcac_plugin.formats.ros.reading").open_recording(file, suffix))
            topic = recording.choose(request.topic)
        chosen = chosen_frames(request.frame, [None] * topic.messages, name)
        others = tuple(each.name for each in recording.topics if each is not topic and each.messages)
        yield FrameSequence(frames(recording.clouds(topic), chosen), len(chosen), topic.messages, others)


def chosen_frames(frame: int | str | slice | None, names: list[str | None], source: str | None) -> range:
    """Text is a frame's name or, if no frame has that name, its number."""
    every = range(len(names))
    if isinstance(frame, str):
        frame = names.index(frame) if frame in names else _parsed(frame)
    if frame is None:
        return every
    if isinstance(frame, slice) and every[frame] and every[frame].step > 0:
        return every[frame]
    if not isinstance(frame, slice | str) and -len(every) <= frame < len(every):
        return range(every[frame], every[frame] + 1)
    what = "in that range" if isinstance(frame, slice) else repr(frame)
    raise FrameChoiceError(
        f"{source or 'the input'}: there is no frame {what} among its {len(every):,}, numbered from 0"
    )


def _thinned(cloud: Cloud, request: Request) -> Cloud:
    return cloud if request.max_points is None else sample([cloud], request.max_points)


def _parsed(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else text
