"""E57, as input, through pye57's binding of libE57Format. Its convenience layer narrows fields, so it is not used."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from pye57 import libe57
from pye57.utils import convert_spherical_to_cartesian, get_fields, get_node

from pcac_plugin.formats import fields, scans
from pcac_plugin.formats.source import Source
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError
from pcac_plugin.model.options import COLOR_RANGES

_BLOCK_POINTS = 1 << 16
_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_NO_RETURN = 2  # the invalid state of a point whose coordinates mean nothing


def read(source: Source) -> Iterator[Cloud]:
    try:
        with contextlib.closing(libe57.ImageFile(os.fsdecode(source.file.name), "r")) as image:
            tree = _value(image.root(), source)
            data = get_node(image.root(), "data3D")
            found = [_read_scan(image, get_node(data, at), header) for at, header in enumerate(tree["data3D"])]
    except libe57.E57Exception as error:
        raise CorruptError(f"this is not a sound E57 file: {str(error).splitlines()[0]}") from None
    except (KeyError, TypeError, RecursionError) as error:
        raise CorruptError(f"the E57 tree lacks or misplaces a part: {error}") from None
    color_range = _unify_colors(list(zip(found, tree["data3D"], strict=True)))
    cloud = scans.merge(found)
    cloud.color_range = color_range
    extras = {"crs": tree.pop("coordinateMetadata", None), "images": tree.pop("images2D", None)}
    cloud.metadata |= {"e57": tree} | {key: value for key, value in extras.items() if value}
    yield cloud


def _value(node: Any, source: Source) -> Any:
    """A node as plain values. Of a compressed vector, such as a scan's points, only the length is taken."""
    if isinstance(node, libe57.StructureNode):
        return {name: _value(get_node(node, name), source) for name in get_fields(node)}
    if isinstance(node, libe57.VectorNode):
        return [_value(get_node(node, at), source) for at in range(node.childCount())]
    if isinstance(node, libe57.CompressedVectorNode):
        return node.childCount()
    if isinstance(node, libe57.BlobNode):
        source.require(node.byteCount(), node.pathName())
        return node.read_buffer().tobytes()
    return node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value()


def _read_scan(image: Any, node: Any, header: dict[str, Any]) -> Cloud:
    columns = _read_columns(image, get_node(node, "points"))
    if all(name in columns for name in _CARTESIAN):
        axes, state = [columns.pop(name) for name in _CARTESIAN], columns.get("cartesianInvalidState")
    elif all(name in columns for name in _SPHERICAL):
        spherical = np.stack([columns.pop(name) for name in _SPHERICAL], axis=1, dtype=np.float64)
        axes, state = list(convert_spherical_to_cartesian(spherical).T), columns.get("sphericalInvalidState")
    else:
        raise UnsupportedError("a scan has neither Cartesian nor spherical coordinates")
    named = [*zip("xyz", axes, strict=True), *((_snake_case(name), values) for name, values in columns.items())]
    fields.check_distinct(name for name, _ in named)
    scan, _ = fields.assemble(dict(named), fields.Style())
    if state is not None and (missing := state == _NO_RETURN).any():
        scan.positions = np.where(missing[:, None], np.nan, scan.positions)
    pose = header.get("pose", {})
    translation = np.array([pose.get("translation", {}).get(axis, 0) for axis in "xyz"], np.float64)
    scans.place(scan, _rotation([pose.get("rotation", {}).get(part, 0) for part in "wxyz"]), translation)
    return scan


def _read_columns(image: Any, points: Any) -> dict[str, np.ndarray]:
    """Every field, a block at a time, so that a false count sets no memory aside."""
    dtypes = dict(_leaves(libe57.StructureNode(points.prototype())))
    blocks = {name: np.empty(_BLOCK_POINTS, "d" if dtype.kind == "f" else "q") for name, dtype in dtypes.items()}
    parts = {name: [np.empty(0, dtype)] for name, dtype in dtypes.items()}
    buffers = libe57.VectorSourceDestBuffer()
    for name, block in blocks.items():
        buffers.append(libe57.SourceDestBuffer(image, name, block, _BLOCK_POINTS, True, True))
    total = 0
    if points.childCount():
        with contextlib.closing(points.reader(buffers)) as reader:
            while count := reader.read():
                total += count
                for name, block in blocks.items():
                    parts[name].append(block[:count].astype(dtypes[name]))
    if total != points.childCount():
        raise CorruptError(f"a scan has {total:,} of its {points.childCount():,} points")
    return {name: np.concatenate(part) for name, part in parts.items()}


def _leaves(structure: Any, prefix: str = "") -> Iterator[tuple[str, np.dtype]]:
    """Each field of a point, with a type that holds its whole declared range."""
    for name in get_fields(structure):
        node = get_node(structure, name)
        if isinstance(node, libe57.StructureNode):
            yield from _leaves(node, f"{prefix}{name}/")
        elif isinstance(node, libe57.IntegerNode):
            low, high = node.minimum(), node.maximum()
            yield prefix + name, np.min_scalar_type(high if low >= 0 else min(low, -high - 1))
        elif isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode):
            is_single = isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE
            yield prefix + name, np.dtype(np.float32 if is_single else np.float64)
        else:
            raise UnsupportedError(f"the point field {name!r} is not a number")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[:/]", "_", name.removeprefix("nor:")).lower()


def _rotation(quaternion: list[float]) -> np.ndarray:
    w, *axis = np.array(quaternion, np.float64) / (np.linalg.norm(quaternion) or 1)
    cross = np.cross(np.eye(3), axis)
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def _unify_colors(scans_and_headers: list[tuple[Cloud, dict[str, Any]]]) -> int | None:
    """The colours' range. If scans differ in it, or it is unusual such as 4095, all are stretched to 16 bits."""
    limits = [
        (scan, header.get("colorLimits", {}).get("colorRedMaximum") or scan.full_color())
        for scan, header in scans_and_headers
        if "colors" in scan.attributes
    ]
    ranges = {limit for _, limit in limits}
    if len(ranges) <= 1 and ranges <= set(COLOR_RANGES):
        return next(map(int, ranges), None)
    for scan, limit in limits:
        colors = scan.attributes["colors"]
        stretched = colors.astype(np.float64) * (65535 / limit)
        is_integer = colors.dtype.kind in "iu" and 0 <= colors.min(initial=0) <= colors.max(initial=0) <= limit <= 65535
        scan.attributes["colors"] = np.rint(stretched).astype(np.uint16) if is_integer else stretched
    return 65535
