"""Plain NumPy arrays as a cloud."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from pcac_plugin.model.cloud import Cloud

CloudLike = Cloud | np.ndarray | Mapping[str, ArrayLike]

_POSITION_NAMES = ("positions", "points", "xyz")
_TRIPLES = {
    "positions": ["x y z"],
    "colors": ["red green blue", "r g b"],
    "normals": ["nx ny nz", "normal_x normal_y normal_z"],
}


def as_cloud(points: CloudLike) -> Cloud:
    """A cloud from an (N, 3) array, a structured array or a dictionary of arrays. Errors say what is expected."""
    if isinstance(points, Cloud):
        return points
    if isinstance(points, Mapping):
        return _from_named({name: np.asarray(values) for name, values in points.items()})
    if not isinstance(points, np.ndarray):
        raise TypeError(f"expected a pcac.Cloud, a NumPy array or a dictionary of arrays, not {type(points).__name__}")
    if points.dtype.names is not None:
        if points.ndim != 1:
            raise ValueError(f"a structured array must have one record a point, not the shape {points.shape}")
        return _from_named({name: points[name] for name in points.dtype.names})
    if points.ndim == 2 and points.shape[1] > 3:
        raise ValueError(
            f"an array of {points.shape[1]} columns does not say what they are; name them, as in "
            "{'positions': array[:, :3], 'intensity': array[:, 3]}"
        )
    return Cloud(points)


def _from_named(arrays: dict[str, np.ndarray]) -> Cloud:
    for field, spellings in _TRIPLES.items():
        for spelling in spellings:
            if field not in arrays:
                arrays = _with_triple_joined(arrays, field, spelling.split())
    name = next((name for name in _POSITION_NAMES if name in arrays), None)
    if name is None:
        raise ValueError(f"the positions must be named 'positions', or 'x', 'y' and 'z'; the names are {list(arrays)}")
    return Cloud(arrays.pop(name), arrays)


def _with_triple_joined(arrays: dict[str, np.ndarray], field: str, parts: list[str]) -> dict[str, np.ndarray]:
    """Three columns of one shape, named in any letter case, as one field in the place of the first."""
    matches = [[name for name in arrays if str(name).lower() == part] for part in parts]
    if any(len(match) != 1 for match in matches):
        return arrays
    names = [match[0] for match in matches]
    columns = [arrays[name] for name in names]
    if len({(column.dtype, column.shape) for column in columns}) > 1 or columns[0].ndim != 1:
        if field != "positions":
            return arrays
        found = ", ".join(f"{name} is {arrays[name].dtype} {arrays[name].shape}" for name in names)
        raise ValueError(f"x, y and z must be columns of one dtype and length, but {found}")
    joined = np.stack(columns, axis=1, dtype=columns[0].dtype)
    return dict(
        (field, joined) if name == names[0] else (name, arrays[name]) for name in arrays if name not in names[1:]
    )
