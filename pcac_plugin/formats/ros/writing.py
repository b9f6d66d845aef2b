"""Clouds as the PointCloud2 messages of a new MCAP file, ROS 1 bag or ROS 2 database."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pcac_plugin.formats import notes
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.ros.messages import MESSAGE_TYPE, ROS1, ROS2, build_message, facts_of, type_store
from pcac_plugin.model.cloud import Cloud, without
from pcac_plugin.model.errors import DataLossError
from pcac_plugin.runtime import lazy

# For clouds that did not come from a recording.
_TOPIC, _FRAME_ID = "/points", "map"
_PERIOD = 10**8  # nanoseconds between frames that have no time: 10 Hz, as most LiDARs turn

_LAST_TIME = 2**31 * 10**9  # a header counts its seconds in 32 bits, which ROS 2 takes as signed
_ROSBAG2_VERSION = 8  # the oldest that rosbags writes
_DESCRIPTION_VERSION = 5  # that of ROS 2 Humble, which later releases read too


class _Entry(NamedTuple):
    topic: str
    serialisation: str
    log_time: int
    data: bytes


def write_recording(
    file: BinaryIO, suffix: str, frames: Iterable[tuple[Cloud, int | None]], topic: str | None, drop: Collection[str]
) -> None:
    """Write each cloud, with its time in nanoseconds if it has one. `topic` replaces the clouds' own."""
    entries = (_entry(suffix, number, cloud, time, topic, drop) for number, (cloud, time) in enumerate(frames))
    if suffix == ".mcap":
        _write_mcap(file, entries)
    else:
        _write_bag(file, suffix, entries)


def storage_for(cloud: Cloud) -> str:
    """The suffix of the file that holds this cloud's message in a ROS 2 bag's folder."""
    facts = facts_of(cloud)
    return ".mcap" if (facts.get("suffix"), facts.get("serialisation")) == (".mcap", ROS2) else ".db3"


def describe_bag(storage: str) -> bytes:
    """The metadata.yaml of a folder with this one file of messages. It is JSON, which is a form of YAML."""
    with lazy.load("rosbags.rosbag2", extra="ros").Reader(Path(storage)) as reader:
        span = {
            "starting_time": {"nanoseconds_since_epoch": reader.start_time if reader.message_count else 0},
            "duration": {"nanoseconds": max(reader.duration - 1, 0)},  # rosbags counts the last nanosecond too
            "message_count": reader.message_count,
        }
        settings = {"type": MESSAGE_TYPE, "serialization_format": ROS2, "offered_qos_profiles": ""}
        topics = [
            {"topic_metadata": {"name": each.topic, **settings}, "message_count": each.msgcount}
            for each in reader.connections
        ]
    name = os.path.basename(storage)
    facts = {
        "version": _DESCRIPTION_VERSION,
        "storage_identifier": "mcap" if name.endswith(".mcap") else "sqlite3",
        **span,
        "topics_with_message_count": topics,
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": [name],
        "files": [{"path": name, **span}],
    }
    return json.dumps({"rosbag2_bagfile_information": facts}, indent=2, ensure_ascii=False).encode() + b"\n"


def _entry(
    suffix: str, number: int, cloud: Cloud, time: int | None, topic: str | None, drop: Collection[str]
) -> _Entry:
    with contextlib.closing(WriteJob(suffix, [without(cloud, ["grid"])], len(cloud), drop)) as job:
        notes.refuse(job)
        job.settle()
    facts: dict[str, Any] = {
        "stamp": (number + 1) * _PERIOD if time is None else time,
        "seq": number,
        "frame_id": _FRAME_ID,
    }
    facts |= facts_of(cloud)
    if not 0 <= facts["stamp"] < _LAST_TIME:
        raise DataLossError(f"ROS holds times from 1970 to 2038, not frame {number}'s {facts['stamp']:,} ns")
    serialisation = {".bag": ROS1, ".db3": ROS2}.get(suffix) or facts.get("serialisation", ROS2)
    store = type_store(serialisation)
    serialise = store.serialize_ros1 if serialisation == ROS1 else store.serialize_cdr
    data = serialise(build_message(without(cloud, drop), facts, serialisation), MESSAGE_TYPE)
    return _Entry(
        topic or facts.get("topic", _TOPIC), serialisation, facts.get("log_time", facts["stamp"]), bytes(data)
    )


def _write_mcap(file: BinaryIO, entries: Iterator[_Entry]) -> None:
    writer = lazy.load("mcap.writer", extra="ros").Writer(file)
    channels: dict[tuple[str, int], int] = {}
    for number, (topic, serialisation, log_time, data) in enumerate(entries):
        version = 1 if serialisation == ROS1 else 2
        if not channels:
            writer.start(profile=f"ros{version}")
        if (topic, version) not in channels:
            definition, digest = type_store(serialisation).generate_msgdef(MESSAGE_TYPE, ros_version=version)
            name = MESSAGE_TYPE.replace("/msg", "") if version == 1 else MESSAGE_TYPE
            schema = writer.register_schema(name, f"ros{version}msg", definition.encode())
            facts = {"md5sum": digest} if version == 1 else {"offered_qos_profiles": ""}
            channels[topic, version] = writer.register_channel(topic, serialisation, schema, facts)
        writer.add_message(channels[topic, version], log_time, data, publish_time=log_time, sequence=number)
    if not channels:
        writer.start(profile="ros2")
    writer.finish()


def _write_bag(file: BinaryIO, suffix: str, entries: Iterator[_Entry]) -> None:
    """rosbags writes only to a new path, so the bag passes through a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        if suffix == ".bag":
            writer = lazy.load("rosbags.rosbag1", extra="ros").Writer(Path(folder, "new.bag"))
        else:
            writer = lazy.load("rosbags.rosbag2", extra="ros").Writer(Path(folder, "new"), version=_ROSBAG2_VERSION)
        connections = {}
        with writer:
            for topic, serialisation, log_time, data in entries:
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, MESSAGE_TYPE, typestore=type_store(serialisation))
                writer.write(connections[topic], log_time, data)
        [written] = Path(folder).rglob(f"*{suffix}")
        with written.open("rb") as bag:
            shutil.copyfileobj(bag, file)
