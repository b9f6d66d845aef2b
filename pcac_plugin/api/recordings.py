"""A ROS recording as a sequence of frames: the PointCloud2 messages of one topic."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pcac_plugin.api.foreign import ForeignReader, as_suffix, formats, select
from pcac_plugin.api.frame_choice import Frame, FrameSequence, chosen_frames, only_frame
from pcac_plugin.container.source import is_local, name_of
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import naming
from pcac_plugin.pipeline.reader import Batches
from pcac_plugin.runtime import lazy

_MAGIC = {b"#ROSBAG": ".bag", b"\x89MCAP0\r": ".mcap"}


def recording_suffix(file: Any, format: str | None = None) -> str | None:
    """The format of a ROS recording, which is "" for a ROS 2 bag's folder, or None if the file is no recording."""
    suffix, ros = as_suffix(format) if format else formats().suffix_of(name_of(file) or ""), formats().ros
    if suffix in ros.SUFFIXES:
        return suffix
    if hasattr(file, "read") and not format:
        file.seek(0)
        return _MAGIC.get(file.read(7))
    return "" if is_local(file) and ros.is_bag_folder(os.fsdecode(file)) else None


@contextlib.contextmanager
def open_topic(file: Any, suffix: str, topic: str | None, frame: int | str | slice | None) -> Iterator[FrameSequence]:
    """Without a `topic`, the only one that has clouds."""
    name = name_of(file)

    def read(convert_message: Callable[[], Cloud]) -> Cloud:
        with naming(name):
            return convert_message()

    def frames(messages: Iterator[Callable[[], Cloud]], chosen: range) -> Iterator[Frame]:
        with naming(name):
            for at, message in itertools.islice(enumerate(messages), chosen.start, chosen.stop, chosen.step):
                yield Frame(at, None, None, functools.partial(read, message))

    with contextlib.ExitStack() as stack:
        with naming(name):
            recording = stack.enter_context(lazy.load("pcac_plugin.formats.ros.reading").open_recording(file, suffix))
            found = recording.choose(topic)
        chosen = chosen_frames(frame, [None] * found.messages, name)
        others = tuple(each.name for each in recording.topics if each is not found and each.messages)
        messages = stack.enter_context(contextlib.closing(recording.clouds(found)))
        yield FrameSequence(frames(messages, chosen), len(chosen), found.messages, others)


class MessageReader(ForeignReader):
    """One message of a recording. Those before it are passed over, which takes time."""

    def __init__(self, file: Any, suffix: str, topic: str | None, frame: Any) -> None:
        super().__init__(file)
        self._open = functools.partial(open_topic, file, suffix, topic, only_frame(frame, name_of(file)))

    def _batches(self, batch_points: int | None, bounds: Any, attributes: Iterable[str] | None) -> Batches:
        with self._open() as sequence:
            cloud = next(sequence.frames).read()
        yield select(cloud, bounds, attributes, name_of(self._file))
