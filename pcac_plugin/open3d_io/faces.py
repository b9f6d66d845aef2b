"""A mesh's faces: as a cloud's metadata holds them, in PLY's terms, and as Open3D's triangle attributes.

The triangle attributes are arrays with a row for each triangle, under the names of Open3D's tensor class.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError
from pcac_plugin.open3d_io.polygons import triangulate

Arrays = dict[str, np.ndarray]

_CORNERS = ("vertex_indices", "vertex_index")  # the first is the usual spelling
_TRIPLES = {"normals": ("nx", "ny", "nz"), "colors": ("red", "green", "blue")}
_UVS = "texcoord"  # u and v of each corner in turn, as MeshLab has them
MATERIAL_IDS = "material_index"
_IN_BOTH_CLASSES = {*_CORNERS, *_TRIPLES["normals"], _UVS, MATERIAL_IDS}


def elements_of(cloud: Cloud) -> Mapping[str, Any]:
    elements = cloud.metadata.get("elements")
    return elements if isinstance(elements, Mapping) else {}


def has_faces(cloud: Cloud) -> bool:
    return len(_corners(_table(cloud))[0]) > 0


def to_element(triangles: Arrays, vertex_count: int) -> Arrays:
    """The properties of the "face" element."""
    others = dict(triangles)
    corners = others.pop("indices")
    if corners.shape[1:] != (3,) or corners.dtype.kind not in "iu" or not _are_indices(corners, vertex_count):
        raise ValueError(f"the triangles must be (M, 3) indices into the mesh's {vertex_count:,} vertices")
    table = {_CORNERS[0]: corners}
    for name, values in others.items():
        if values.shape[:1] != corners.shape[:1]:
            raise ValueError(f"triangle attribute {name!r} has shape {values.shape}, for {len(corners):,} triangles")
        if name in _TRIPLES and values.shape[1:] == (3,):
            properties = dict(zip(_TRIPLES[name], values.T, strict=True))
        elif name == "texture_uvs" and values.shape[1:] == (3, 2):
            properties = {_UVS: values.reshape(-1, 6)}
        else:
            properties = {name: values}
        if clashes := properties.keys() & {*table, *_CORNERS}:
            raise ValueError(f"the name {min(clashes)!r} is taken by another property of the faces")
        table |= properties
    return table


def to_triangles(cloud: Cloud) -> Arrays:
    """The triangle attributes of the cloud's faces. A polygon is cut into triangles, which each get its values."""
    table = _table(cloud)
    counts, corners = _corners(table)
    if not len(counts):
        if "tristrips" in elements_of(cloud):
            raise UnsupportedError("the mesh is in triangle strips ('tristrips'), which Open3D has no place for")
        return {}
    if corners.dtype.kind not in "iu" or counts.sum() != len(corners) or not _are_indices(corners, len(cloud)):
        raise CorruptError(f"the faces are not lists of indices into the {len(cloud):,} points")
    faces, places = triangulate(counts, corners, cloud.positions)
    triangles = {"indices": corners[places]}
    for name, column in table.items():
        if name == _UVS and (uvs := _as_lists(column)[1]).size == 2 * len(corners):
            triangles["texture_uvs"] = uvs.reshape(-1, 2)[places]
        elif name not in _CORNERS and not isinstance(column, Mapping):
            triangles[name] = np.asarray(column)[faces]
    for name, parts in _TRIPLES.items():
        if name not in triangles and all(part in triangles and triangles[part].ndim == 1 for part in parts):
            triangles[name] = np.column_stack([triangles.pop(part) for part in parts])
    return triangles


def losses(old: Cloud, new: Cloud) -> Iterator[str]:
    """What `old`'s faces have that `new`'s lack, and that a way through Open3D may have shed."""
    before, after = _table(old), _table(new)
    if before and after:
        if (_corners(before)[0] != 3).any():
            yield "polygons"
        yield from (name for name in before if name not in after and name not in _IN_BOTH_CLASSES)


def _table(cloud: Cloud) -> Mapping[str, Any]:
    table = elements_of(cloud).get("face")
    return table if isinstance(table, Mapping) else {}


def _corners(table: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    return _as_lists(next((table[name] for name in _CORNERS if name in table), np.empty((0, 3), np.int32)))


def _as_lists(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The length of each row's list, and all their items."""
    if isinstance(column, Mapping):
        return np.asarray(column["counts"]).astype(np.intp), np.asarray(column["values"])
    rows = np.asarray(column)
    return np.full(len(rows), rows.size // max(len(rows), 1)), rows.ravel()


def _are_indices(values: np.ndarray, count: int) -> bool:
    return not values.size or bool(values.min() >= 0 and values.max() < count)
