"""One PointCloud2 message to a `Cloud` and back. The message may be rclpy's, rospy's or rosbags'."""

from __future__ import annotations

import array
import functools
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.formats.ros.layout import PointField, PointLayout, pack, unpack
from pcac_plugin.model.arrays import CloudLike, as_cloud
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.runtime import lazy

MESSAGE_TYPE = "sensor_msgs/msg/PointCloud2"
ROS1, ROS2 = "ros1", "cdr"  # the two serialisations, by MCAP's names

_SECOND = 10**9


class _Body(NamedTuple):
    """A message without its header, under the message's own names."""

    height: int
    width: int
    fields: list[PointField]
    is_bigendian: bool
    point_step: int
    row_step: int
    data: np.ndarray
    is_dense: bool


def from_pointcloud2(message: Any) -> Cloud:
    """The cloud in a sensor_msgs/PointCloud2. `metadata["ros"]` keeps its header and layout, for the way back."""
    width, height, step = int(message.width), int(message.height), int(message.point_step)
    data = np.array(message.data, np.uint8) if isinstance(message.data, list) else np.frombuffer(message.data, np.uint8)
    if len(data) < width * height * step or (width * height and not step):
        raise CorruptError(f"the message has {len(data):,} bytes, too few for {width} x {height} points of {step}")
    is_point = _point_bytes(width * step, height, int(message.row_step), len(data))
    records = (data if is_point is None else data[is_point]).reshape(width * height, step)
    point_fields = [PointField(str(f.name), int(f.offset), int(f.datatype), int(f.count)) for f in message.fields]
    cloud, layout = unpack(records, point_fields, bool(message.is_bigendian))
    stamp = message.header.stamp
    seconds, nanoseconds = (stamp.sec, stamp.nanosec) if hasattr(stamp, "sec") else (stamp.secs, stamp.nsecs)
    cloud.metadata["ros"] = {
        "frame_id": str(message.header.frame_id),
        "stamp": int(seconds) * _SECOND + int(nanoseconds),
        "seq": int(getattr(message.header, "seq", 0)),
        "is_dense": bool(message.is_dense),
        "layout": vars(layout) | {"fields": list(map(list, layout.fields))},
        "rows": [width, height, int(message.row_step), b"" if is_point is None else data[~is_point].tobytes()],
    }
    if height > 1:
        cloud.metadata["grid"] = [width, height]
    return cloud


def to_pointcloud2(
    cloud: CloudLike, messages: Any = None, *, frame_id: str | None = None, stamp: int | None = None
) -> Any:
    """A sensor_msgs/PointCloud2 of any cloud. One that came from a message gives that message back, byte for byte.

    messages: the module `sensor_msgs.msg` of ROS 1 or 2. Without it, the result is a ROS 2 message of rosbags.
    frame_id, stamp: for the header, in place of the cloud's own. The stamp is in nanoseconds.
    """
    cloud = as_cloud(cloud)
    given = {name: value for name, value in (("frame_id", frame_id), ("stamp", stamp)) if value is not None}
    if messages is None:
        return build_message(cloud, facts_of(cloud) | given, ROS2)
    facts, body, message = facts_of(cloud) | given, _body_of(cloud), messages.PointCloud2()
    header, (seconds, nanoseconds) = message.header, divmod(int(facts.get("stamp", 0)), _SECOND)
    header.frame_id = facts.get("frame_id", "")
    data: bytes | array.array = body.data.tobytes()
    if hasattr(header.stamp, "sec"):
        header.stamp.sec, header.stamp.nanosec, data = seconds, nanoseconds, array.array("B", data)
    else:
        header.stamp.secs, header.stamp.nsecs, header.seq = seconds, nanoseconds, facts.get("seq", 0)
    point_fields = [messages.PointField(name=n, offset=at, datatype=kind, count=k) for n, at, kind, k in body.fields]
    for name, value in (body._asdict() | {"fields": point_fields, "data": data}).items():
        setattr(message, name, value)
    return message


def build_message(cloud: Cloud, facts: dict[str, Any], serialisation: str) -> Any:
    """A message of rosbags, with the header that `facts` give."""
    types, body = type_store(serialisation).types, _body_of(cloud)
    stamp = types["builtin_interfaces/msg/Time"](*divmod(int(facts.get("stamp", 0)), _SECOND))
    number = {"seq": facts.get("seq", 0)} if serialisation == ROS1 else {}
    header = types["std_msgs/msg/Header"](**number, stamp=stamp, frame_id=facts.get("frame_id", ""))
    point_fields = [types["sensor_msgs/msg/PointField"](*each) for each in body.fields]
    return types[MESSAGE_TYPE](header=header, **body._asdict() | {"fields": point_fields})


def facts_of(cloud: Cloud) -> dict[str, Any]:
    facts = cloud.metadata.get("ros")
    return facts if isinstance(facts, dict) else {}


@functools.cache
def type_store(serialisation: str) -> Any:
    """rosbags' message types. PointCloud2 is the same in every release of each ROS."""
    system = lazy.load("rosbags.typesys", extra="ros")
    return system.get_typestore(system.Stores.ROS1_NOETIC if serialisation == ROS1 else system.Stores.ROS2_HUMBLE)


def _point_bytes(row_bytes: int, height: int, row_step: int, size_bytes: int) -> np.ndarray | None:
    """Which of a message's bytes belong to points, or None if all do. Drivers often state a wrong `row_step`."""
    if size_bytes == row_bytes * height:
        return None
    stride = row_step if row_step > row_bytes and height * row_step <= size_bytes else row_bytes
    is_point = np.zeros(size_bytes, bool)
    is_point[: height * stride].reshape(height, stride)[:, :row_bytes] = True
    return is_point


def _body_of(cloud: Cloud) -> _Body:
    cloud.validate()
    facts = facts_of(cloud)
    stored = facts.get("layout", {"fields": []})
    former = PointLayout(**stored | {"fields": [PointField(*each) for each in stored["fields"]]})
    records, layout = pack(cloud, former)
    width, height = _shape_of(cloud)
    data, row_step = records.ravel(), width * layout.point_step
    is_dense = bool(np.isfinite(cloud.positions).all())
    match facts.get("rows"):
        case [old_width, old_height, old_step, spare] if layout.point_step == former.point_step and (
            (old_width, old_height) == (width, height) or not (len(cloud) or old_width * old_height)
        ):
            width, height, row_step, is_dense = old_width, old_height, old_step, facts.get("is_dense", is_dense)
            is_point = _point_bytes(width * layout.point_step, height, row_step, len(data) + len(spare))
            if is_point is not None:
                data = np.empty(len(is_point), np.uint8)
                data[is_point], data[~is_point] = records.ravel(), np.frombuffer(spare, np.uint8)
    return _Body(height, width, layout.fields, layout.is_bigendian, layout.point_step, row_step, data, is_dense)


def _shape_of(cloud: Cloud) -> tuple[int, int]:
    """The width and height of an organised cloud, or else one row."""
    match cloud.metadata.get("grid"):
        case [width, height] if width * height == len(cloud):
            return int(width), int(height)
    return len(cloud), 1
