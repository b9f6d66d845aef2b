"""An E57 file's tree of elements as plain values: dicts, lists, numbers, text and bytes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from pye57 import libe57
from pye57.utils import get_fields, get_node

from pcac_plugin.formats.e57 import prototype, tables
from pcac_plugin.formats.scans import Pose
from pcac_plugin.formats.source import SourceFile

RECORDS = "#records"  # the key of a table's columns, which no element can have as its name
_EXTENSIONS = {"nor": "http://www.libe57.org/E57_NOR_surface_normals.txt"}
_OF_THE_POINTS = ("points", "groups")  # a scan's tables, of which the tree keeps only the length


def read(node: Any, source: SourceFile) -> Any:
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


def add(parent: Any, name: str | None, value: Any) -> Any:
    """The inverse of `read`: add a value to a structure by name, or to a vector. Returns its node."""
    image = parent.destImageFile()
    if isinstance(value, dict) and RECORDS in value:
        columns = {key: np.asarray(column) for key, column in value[RECORDS].items()}
        starts = range(0, len(next(iter(columns.values()))), tables.BLOCK_RECORDS)
        blocks = ({key: column[at : at + tables.BLOCK_RECORDS] for key, column in columns.items()} for at in starts)
        return add_table(
            parent, name, {key: prototype.encoding_for(key, columns[key].dtype) for key in columns}, blocks
        )
    if isinstance(value, dict):
        node = _attach(parent, name, libe57.StructureNode(image))
        for key, item in value.items():
            add(node, key, item)
    elif isinstance(value, list | tuple):
        node = _attach(parent, name, libe57.VectorNode(image, True))
        for item in value:
            add(node, None, item)
    elif isinstance(value, bytes):
        node = _attach(parent, name, libe57.BlobNode(image, len(value)))
        node.write(np.frombuffer(value, np.uint8).copy(), 0, len(value))
    elif isinstance(value, int | np.integer):
        node = _attach(parent, name, libe57.IntegerNode(image, int(value)))
    elif isinstance(value, float | np.floating) and np.isfinite(value):
        node = _attach(parent, name, libe57.FloatNode(image, float(value)))
    elif isinstance(value, str) and is_text(value):
        node = _attach(parent, name, libe57.StringNode(image, value))
    else:
        raise ValueError(f"E57 cannot hold {value!r:.80} as {name or parent.pathName()}")
    return node


def add_table(parent: Any, name: str | None, fields: prototype.Prototype, blocks: Iterable[tables.Block]) -> Any:
    image = parent.destImageFile()
    record = libe57.StructureNode(image)
    for path, encoding in fields.items():
        *groups, leaf = path.split("/")
        holder = record
        for group in groups:
            is_there = group in get_fields(holder)
            holder = get_node(holder, group) if is_there else _attach(holder, group, libe57.StructureNode(image))
        _attach(holder, leaf, prototype.node_for(image, encoding))
    table = _attach(parent, name, libe57.CompressedVectorNode(image, record, libe57.VectorNode(image, True)))
    tables.write(table, fields, blocks)
    return table


def is_text(text: str) -> bool:
    """Whether XML can hold these characters."""
    return not re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", text)


def _attach(parent: Any, name: str | None, node: Any) -> Any:
    """The prefix of an extension's element must be declared first."""
    if name is None:
        parent.append(node)
        return node
    image, (prefix, colon, _) = parent.destImageFile(), name.partition(":")
    if colon and prefix not in map(image.extensionsPrefix, range(image.extensionsCount())):
        image.extensionsAdd(prefix, _EXTENSIONS.get(prefix, f"urn:e57:{prefix}"))
    parent.set(name, node)
    return node


def pose_element(matrix: list[list[float]]) -> dict[str, Any]:
    """The pose nearest to PTX's 4x4 matrix, whose rows are the scanner's axes and its place."""
    r = np.nan_to_num(np.array(matrix, np.float64)[:3, :3].T)
    # The quaternion is the leading eigenvector of this matrix (Bar-Itzhack, 2000), even if the axes are rounded.
    symmetric = np.empty((4, 4))
    symmetric[0, 0], symmetric[1:, 1:] = r.trace(), r + r.T - r.trace() * np.eye(3)
    symmetric[0, 1:] = symmetric[1:, 0] = r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1]
    quaternion = np.linalg.eigh(symmetric).eigenvectors[:, -1]
    quaternion = np.copysign(1, quaternion[0]) * quaternion + 0.0
    return {
        "rotation": dict(zip("wxyz", quaternion.tolist(), strict=True)),
        "translation": dict(zip("xyz", matrix[3][:3], strict=True)),
    }


def pose_of(header: dict[str, Any]) -> Pose:
    """A scan's pose, whose rotation is stated as a quaternion."""
    pose = header.get("pose", {})
    quaternion = np.array([pose.get("rotation", {}).get(part, 0) for part in "wxyz"], np.float64)
    w, *axis = quaternion / (np.linalg.norm(quaternion) or 1)
    cross = np.cross(np.eye(3), axis)
    translation = np.array([pose.get("translation", {}).get(axis, 0) for axis in "xyz"], np.float64)
    return Pose(np.eye(3) + 2 * w * cross + 2 * cross @ cross, translation)
