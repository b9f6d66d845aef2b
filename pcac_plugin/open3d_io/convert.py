"""Conversions between `Cloud` and Open3D's legacy and tensor point clouds."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from pcac_plugin.model.cloud import Cloud
from pcac_plugin.open3d_io import splats
from pcac_plugin.open3d_io.library import import_open3d

LEGACY_SHAPES = {"colors": (3,), "normals": (3,), "covariances": (3, 3)}  # all that the legacy class holds

_FULL_COLOR = {"uint8": 255, "uint16": 65535, "float32": 1, "float64": 1}  # as Open3D takes each type
_FILE_FACTS = {"ply", "pcd", "las", "text", "sweep", "e57", "ptx"}


def from_open3d(pointcloud: Any, *, copy: bool = True) -> Cloud:
    """Every array of a legacy or tensor point cloud, bit for bit. Without `copy`, the two may share memory."""
    open3d = import_open3d()
    if isinstance(pointcloud, open3d.t.geometry.PointCloud):
        arrays = {name: tensor.cpu().numpy() for name, tensor in sorted(pointcloud.point.items())}
    elif isinstance(pointcloud, open3d.geometry.PointCloud):
        arrays = {name: np.asarray(values) for name in LEGACY_SHAPES if len(values := getattr(pointcloud, name))}
        arrays["positions"] = np.asarray(pointcloud.points)
    else:
        raise TypeError(f"expected an Open3D point cloud, not {type(pointcloud).__name__}")
    if copy:
        arrays = {name: values.copy() for name, values in arrays.items()}
    positions = arrays.pop("positions", np.empty((0, 3), np.float32))
    color_range = _FULL_COLOR.get(arrays["colors"].dtype.name) if "colors" in arrays else None
    return Cloud(positions, *splats.from_open3d(arrays), color_range)


def to_open3d(cloud: Cloud, *, tensor: bool = False) -> Any:
    """A legacy point cloud with the colours, normals and covariances, or a tensor one with every attribute."""
    cloud.validate()
    return _to_tensor(cloud) if tensor else _to_legacy(cloud)


def require_class(pointcloud: Any, *, tensor: bool) -> None:
    """Raise TypeError for anything but the one class, as Open3D's writers do."""
    geometry = import_open3d().t.geometry if tensor else import_open3d().geometry
    if not isinstance(pointcloud, geometry.PointCloud):
        raise TypeError(f"expected open3d.{'t.' * tensor}geometry.PointCloud, not {type(pointcloud)}")


def fits_legacy(name: str, dtype: np.dtype | str, shape: tuple[int, ...]) -> bool:
    """Whether the legacy class has a place for an attribute. `shape` is that of one point's value."""
    return LEGACY_SHAPES.get(name) == shape and np.dtype(dtype).kind != "c"


def _to_legacy(cloud: Cloud) -> Any:
    open3d = import_open3d()
    pointcloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(_doubles(cloud.positions)))
    for name, values in cloud.attributes.items():
        if fits_legacy(name, values.dtype, values.shape[1:]):
            if name == "colors" and (full := cloud.full_color()) != 1:
                values = np.divide(values, full, dtype=np.float64)
            vector = open3d.utility.Vector3dVector if values.ndim == 2 else open3d.utility.Matrix3dVector
            setattr(pointcloud, name, vector(_doubles(values)))
    return pointcloud


def _doubles(values: np.ndarray) -> np.ndarray:
    """Open3D's vectors refuse read-only arrays, and are slow on any but contiguous doubles."""
    return np.require(values, np.float64, ["C", "ALIGNED", "WRITEABLE"])


def _to_tensor(cloud: Cloud) -> Any:
    open3d = import_open3d()
    arrays = splats.to_open3d(cloud)
    if "colors" in arrays:
        arrays["colors"] = _tensor_colors(arrays["colors"], cloud.full_color())
    if _FILE_FACTS & cloud.metadata.keys():  # Open3D's readers give scalars as columns, and its writers insist
        arrays = {name: values[:, None] if values.ndim == 1 else values for name, values in arrays.items()}
    pointcloud = open3d.t.geometry.PointCloud()
    pointcloud.point["positions"] = open3d.core.Tensor(_native(cloud.positions))
    for name, values in arrays.items():
        if not _attach(pointcloud, name, values):
            warnings.warn(f"Open3D cannot hold the attribute {name!r} ({values.dtype}); it is left out", stacklevel=3)
    return pointcloud


def _tensor_colors(colors: np.ndarray, full: int) -> np.ndarray:
    """Colours whose type tells Open3D their range: 8-bit values in 16-bit fields would otherwise look black."""
    if colors.dtype.kind == "f" and full != 1:
        return _native(colors) / full
    if colors.dtype.kind == "u" and _FULL_COLOR.get(colors.dtype.name, full) != full:
        fits_bytes = full == 255 and colors.max(initial=0) <= 255
        return colors.astype(np.uint8) if fits_bytes else np.divide(colors, full, dtype=np.float32)
    return colors


def _attach(pointcloud: Any, name: str, values: np.ndarray) -> bool:
    if name == "positions" or values.dtype.kind == "c":
        return False
    tensor = import_open3d().core.Tensor(_native(values))
    try:
        pointcloud.point[name] = tensor
    except (KeyError, TypeError):  # a name that Open3D reserves, or that is not Unicode
        return False
    return True


def _native(values: np.ndarray) -> np.ndarray:
    """Tensors are aligned, in the machine's byte order, and their floats have 32 or 64 bits."""
    dtype = values.dtype.newbyteorder("=")
    if dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.require(values, dtype, ["C", "ALIGNED"])
