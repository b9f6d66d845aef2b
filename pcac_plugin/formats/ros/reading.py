"""The PointCloud2 messages of a ROS 1 bag, a ROS 2 bag or an MCAP file, as clouds."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pcac_plugin.formats.ros.messages import MESSAGE_TYPE, ROS1, ROS2, from_pointcloud2, type_store
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, FrameChoiceError, PcacError, UnsupportedError, naming
from pcac_plugin.runtime import lazy


class Topic(NamedTuple):
    name: str
    message_type: str  # in ROS 2's spelling
    messages: int

    @property
    def has_clouds(self) -> bool:
        return self.message_type == MESSAGE_TYPE and self.messages > 0


class _Message(NamedTuple):
    serialisation: str
    log_time: int  # when it was recorded, in nanoseconds
    data: bytes


class Recording(NamedTuple):
    """An open recording."""

    suffix: str  # of the kind of file that holds its messages
    topics: list[Topic]
    messages: Callable[[str], Iterator[_Message]]  # of one topic, in the order of their log times
    is_folder: bool = False

    def choose(self, name: str | None) -> Topic:
        """The topic of this name, with or without its first slash, or else the only one that has clouds."""
        offered = [topic for topic in self.topics if topic.has_clouds]
        found = [topic for topic in offered if name is None or topic.name.lstrip("/") == name.lstrip("/")]
        if len(found) == 1:
            return found[0]
        if not offered:
            types = ", ".join(sorted({topic.message_type for topic in self.topics if topic.messages}))
            raise UnsupportedError("it has no PointCloud2 messages" + (f", only {types[:300]}" if types else ""))
        cause = "it has several PointCloud2 topics" if found else f"it has no PointCloud2 topic {name!r}"
        raise FrameChoiceError(f"{cause}; pass topic= with one of {', '.join(topic.name for topic in offered)}")

    def clouds(self, topic: Topic) -> Generator[Callable[[], Cloud], None, None]:
        """For each message, a function that converts it, so that those which are not wanted cost little."""
        found = 0
        with _reporting_damage():
            for message in self.messages(topic.name):
                yield functools.partial(self._cloud, topic, found, message)
                found += 1
        if found < topic.messages:
            raise CorruptError(f"its index lists {topic.messages:,} messages of {topic.name}, but it has {found:,}")

    def _cloud(self, topic: Topic, number: int, message: _Message) -> Cloud:
        with naming(f"message {number} of {topic.name}"), _reporting_damage():
            if message.serialisation not in (ROS1, ROS2):
                raise UnsupportedError(f"it is serialised as {message.serialisation!r}, not as ROS 1 or CDR")
            store = type_store(message.serialisation)
            deserialise = store.deserialize_ros1 if message.serialisation == ROS1 else store.deserialize_cdr
            cloud = from_pointcloud2(deserialise(message.data, MESSAGE_TYPE))
        origin = {"topic": topic.name, "suffix": self.suffix, "serialisation": message.serialisation}
        cloud.metadata["ros"] |= origin | {"log_time": message.log_time} | ({"folder": True} if self.is_folder else {})
        return cloud


@contextlib.contextmanager
def open_recording(file: Any, suffix: str) -> Iterator[Recording]:
    """`file` is a path or a seekable file, and `suffix` names its format. It is "" for a ROS 2 bag's folder."""
    with contextlib.ExitStack() as stack:
        if not hasattr(file, "read"):
            os.stat(file)  # rosbags would call a missing file damaged
        with _reporting_damage():
            if suffix == ".mcap":
                recording = _open_mcap(file if hasattr(file, "read") else stack.enter_context(open(file, "rb")))
            else:
                recording = _open_bag(_as_path(file, suffix, stack), suffix, stack)
        yield recording


def _open_bag(path: Path, suffix: str, stack: contextlib.ExitStack) -> Recording:
    serialisation, module = (ROS1, "rosbags.rosbag1") if suffix == ".bag" else (ROS2, "rosbags.rosbag2")
    reader = stack.enter_context(lazy.load(module, extra="ros").Reader(path))
    counts: Counter[tuple[str, str]] = Counter()
    for connection in reader.connections:
        counts[connection.topic, connection.msgtype] += connection.msgcount

    def messages(topic: str) -> Iterator[_Message]:
        connections = [each for each in reader.connections if (each.topic, each.msgtype) == (topic, MESSAGE_TYPE)]
        return (_Message(serialisation, time, data) for _, time, data in reader.messages(connections))

    storage = suffix or (".db3" if any(path.glob("*.db3*")) else ".mcap")
    return Recording(storage, _topics(counts), messages, is_folder=not suffix)


def _open_mcap(file: BinaryIO) -> Recording:
    """rosbags reads MCAP only with ROS 2's messages in it."""
    file.seek(0)
    reader = lazy.load("mcap.reader", extra="ros").make_reader(file, validate_crcs=True)
    summary = reader.get_summary()
    counts: Counter[tuple[str, str]] = Counter()
    if summary and summary.statistics and summary.statistics.channel_message_counts:
        for number, channel in summary.channels.items():
            key = channel.topic, _type_in(summary.schemas.get(channel.schema_id))
            counts[key] += summary.statistics.channel_message_counts.get(number, 0)
    else:
        counts.update(
            (channel.topic, _type_in(schema)) for schema, channel, _ in reader.iter_messages(log_time_order=False)
        )

    def messages(topic: str) -> Iterator[_Message]:
        for schema, channel, message in reader.iter_messages([topic]):
            if _type_in(schema) == MESSAGE_TYPE:
                yield _Message(channel.message_encoding, message.log_time, message.data)

    return Recording(".mcap", _topics(counts), messages)


def _topics(counts: Counter[tuple[str, str]]) -> list[Topic]:
    return [Topic(name, message_type, count) for (name, message_type), count in sorted(counts.items())]


def _type_in(schema: Any) -> str:
    """ROS 1 leaves the "msg" out of a type's name."""
    name = schema.name if schema else ""
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


def _as_path(file: Any, suffix: str, stack: contextlib.ExitStack) -> Path:
    """rosbags opens only paths, and tells a ROS 2 file by its suffix."""
    if not hasattr(file, "read") and (suffix != ".db3" or os.fsdecode(file).endswith(suffix)):
        return Path(os.fsdecode(file))
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), f"copy{suffix}")
    with contextlib.nullcontext(file) if hasattr(file, "read") else open(file, "rb") as source, path.open("wb") as copy:
        source.seek(0)
        shutil.copyfileobj(source, copy)
    return path


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    """The libraries raise errors of many classes, their decompressors' among them."""
    try:
        yield
    except (PcacError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise CorruptError(
            f"the recording is damaged or cut short: {str(error)[:200] or type(error).__name__}"
        ) from None
