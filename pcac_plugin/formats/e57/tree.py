"""An E57 file's tree of elements as plain values: dicts, lists, numbers, text and bytes."""

from __future__ import annotations

from typing import Any

import numpy as np
from pye57 import libe57
from pye57.utils import get_fields, get_node

from pcac_plugin.formats.e57 import prototype, tables
from pcac_plugin.formats.scans import Pose
from pcac_plugin.formats.source import Source

RECORDS = "#records"  # the key of a table's columns, which no element can have as its name
_OF_THE_POINTS = ("points", "groups")  # a scan's tables, of which the tree keeps only the length


def read(node: Any, source: Source) -> Any:
    if isinstance(node, libe57.StructureNode):
        return {name: read(get_node(node, name), source) for name in get_fields(node)}
    if isinstance(node, libe57.VectorNode):
        return [read(get_node(node, at), source) for at in range(node.childCount())]
    if isinstance(node, libe57.CompressedVectorNode):
        if node.elementName() in _OF_THE_POINTS:
            return node.childCount()
        fields = prototype.read(node)
        return {RECORDS: tables.join(tables.read(node, fields), fields)}
    if isinstance(node, libe57.BlobNode):
        source.require(node.byteCount(), node.pathName())
        return node.read_buffer().tobytes()
    return node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value()


def pose_of(header: dict[str, Any]) -> Pose:
    """A scan's pose, whose rotation is stated as a quaternion."""
    pose = header.get("pose", {})
    quaternion = np.array([pose.get("rotation", {}).get(part, 0) for part in "wxyz"], np.float64)
    w, *axis = quaternion / (np.linalg.norm(quaternion) or 1)
    cross = np.cross(np.eye(3), axis)
    translation = np.array([pose.get("translation", {}).get(axis, 0) for axis in "xyz"], np.float64)
    return Pose(np.eye(3) + 2 * w * cross + 2 * cross @ cross, translation)
