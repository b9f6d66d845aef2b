"""Conversions between `Cloud` and Open3D's legacy and tensor point clouds."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import to_levels, white_level
from pcac_plugin.open3d_io import splats
from pcac_plugin.open3d_io.library import import_open3d

LEGACY_SHAPES = {"colors": (3,), "normals": (3,), "covariances": (3, 3)}  # all that the legacy class holds

_FULL_COLOR = {"uint8": 255, "uint16": 65535, "float32": 1, "float64": 1}  # as Open3D takes each type
_FILE_FACTS = {"ply", "pcd", "las", "text", "sweep", "e57", "ptx", "ros"}


def from_open3d(pointcloud: Any, *, copy: bool = True) -> Cloud:
    """Every array of a legacy or tensor point cloud, bit for bit. Without `copy`, the two may share memory."""
    open3d = import_open3d()
    if isinstance(pointcloud, open3d.t.geometry.PointCloud):
        arrays = arrays_in(pointcloud.point)
    elif isinstance(pointcloud, open3d.geometry.PointCloud):
        arrays = {name: np.asarray(values) for name in LEGACY_SHAPES if len(values := getattr(pointcloud, name))}
        arrays["positions"] = np.asarray(pointcloud.points)
    else:
        raise TypeError(f"expected an Open3D point cloud, not {type(pointcloud).__name__}")
    return to_cloud({name: values.copy() for name, values in arrays.items()} if copy else arrays)


def to_open3d(cloud: Cloud, *, tensor: bool = False) -> Any:
    """A legacy point cloud with the colours, normals and covariances, or a tensor one with every attribute."""
    cloud.validate()
    return _to_tensor(cloud) if tensor else _to_legacy(cloud)


def arrays_in(tensor_map: Any) -> dict[str, np.ndarray]:
    """The attributes of a tensor geometry, in order of name since Open3D keeps none."""
    return {name: tensor.cpu().numpy() for name, tensor in sorted(tensor_map.items())}


def to_cloud(arrays: dict[str, np.ndarray]) -> Cloud:
    """The cloud with the "positions" and the other arrays of an Open3D geometry."""
    positions, colors = arrays.pop("positions", np.empty((0, 3), np.float32)), arrays.get("colors")
    cloud = Cloud(
        positions, *splats.from_open3d(arrays), None if colors is None else _FULL_COLOR.get(colors.dtype.name)
    )
    if colors is not None and _tensor_colors(colors, cloud.full_color()) is not colors:
        keep_colors_as_given(cloud)
    return cloud


def keep_colors_as_given(cloud: Cloud) -> None:
    """Note that the colours come from a tensor geometry, and so must go back to one unconverted."""
    cloud.metadata["open3d"] = {"colors": cloud.attributes["colors"].dtype.name}


def tensor_arrays(cloud: Cloud, *, float_colors: bool = False) -> dict[str, np.ndarray]:
    """The positions and attributes as Open3D's tensor classes expect them."""
    arrays = splats.to_open3d(cloud)
    if "colors" in arrays and cloud.metadata.get("open3d") != {"colors": arrays["colors"].dtype.name}:
        arrays["colors"] = _tensor_colors(arrays["colors"], cloud.full_color(), float_colors)
    if _FILE_FACTS & cloud.metadata.keys():  # Open3D's readers give scalars as columns, and its writers insist
        arrays = {name: values[:, None] if values.ndim == 1 else values for name, values in arrays.items()}
    if "positions" in arrays:
        _warn_left_out("positions", arrays["positions"])
    return arrays | {"positions": cloud.positions}


def fill(tensor_map: Any, arrays: dict[str, np.ndarray]) -> None:
    """Copy arrays into the attributes of a tensor geometry."""
    for name, values in arrays.items():
        if not _attach(tensor_map, name, values):
            _warn_left_out(name, values)


def require_class(geometry: Any, name: str, *, tensor: bool) -> None:
    """Raise TypeError for anything but the one class, such as "PointCloud", as Open3D's writers do."""
    module = import_open3d().t.geometry if tensor else import_open3d().geometry
    if not isinstance(geometry, getattr(module, name)):
        raise TypeError(f"expected open3d.{'t.' * tensor}geometry.{name}, not {type(geometry)}")


def fits_legacy(name: str, dtype: np.dtype | str, shape: tuple[int, ...]) -> bool:
    """Whether the legacy class has a place for an attribute. `shape` is that of one point's value."""
    return LEGACY_SHAPES.get(name) == shape and np.dtype(dtype).kind != "c"


def as_doubles(values: np.ndarray) -> np.ndarray:
    """Open3D's vectors refuse read-only arrays, and are slow on any but contiguous doubles."""
    return np.require(values, np.float64, ["C", "ALIGNED", "WRITEABLE"])


def _to_legacy(cloud: Cloud) -> Any:
    open3d = import_open3d()
    pointcloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(as_doubles(cloud.positions)))
    for name, values in cloud.attributes.items():
        if fits_legacy(name, values.dtype, values.shape[1:]):
            if name == "colors" and (white := white_level(values, cloud.full_color())) != 1:
                values = np.divide(values, white, dtype=np.float64)
            vector = open3d.utility.Vector3dVector if values.ndim == 2 else open3d.utility.Matrix3dVector
            setattr(pointcloud, name, vector(as_doubles(values)))
    return pointcloud


def _to_tensor(cloud: Cloud) -> Any:
    pointcloud = import_open3d().t.geometry.PointCloud()
    fill(pointcloud.point, tensor_arrays(cloud))
    return pointcloud


def _tensor_colors(colors: np.ndarray, color_range: int, as_floats: bool = False) -> np.ndarray:
    """Colours whose type tells Open3D their range. It would show 12 bits in uint16 as black, and drop int64."""
    if colors.dtype.kind not in "iuf":
        return colors
    white = white_level(colors, color_range)
    if colors.dtype.kind == "f":
        return colors if white == 1 else _native(colors) / white
    if not as_floats:
        levels, is_exact = to_levels(colors, white, 65535 if white == 65535 else 255)
        if is_exact:
            return levels
    return np.divide(colors, white, dtype=np.float32)


def _attach(tensor_map: Any, name: str, values: np.ndarray) -> bool:
    if values.dtype.kind == "c":
        return False
    tensor = import_open3d().core.Tensor(_native(values))
    try:
        tensor_map[name] = tensor
    except (KeyError, TypeError):  # a name that Open3D reserves, or that is not Unicode
        return False
    return True


def _warn_left_out(name: str, values: np.ndarray) -> None:
    warnings.warn(f"Open3D cannot hold the attribute {name!r} ({values.dtype}); it is left out", stacklevel=5)


def _native(values: np.ndarray) -> np.ndarray:
    """Tensors are aligned, in the machine's byte order, and their floats have 32 or 64 bits."""
    dtype = values.dtype.newbyteorder("=")
    if dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.require(values, dtype, ["C", "ALIGNED"])
