"""The sensor's pose as PCD holds it (a position and a quaternion), and as PCL puts it in a PLY's camera element."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pcac_plugin.runtime.lazy import load

DEFAULT = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)

_ORIGIN = ("view_px", "view_py", "view_pz")
_AXES = tuple(f"{row}_axis{column}" for row in "xyz" for column in "xyz")
_VIEWPORT = ("viewportx", "viewporty")
_ROTATION_ERROR = 1e-4  # covers text with six digits


def of(pose: Any) -> list[float] | None:
    """x, y, z, qw, qx, qy, qz from those seven numbers or from a rigid 4 x 4 matrix; None from anything else."""
    try:
        values = np.asarray(pose, np.float64)
    except (TypeError, ValueError):
        return None
    if values.shape == (7,):
        return values.tolist()
    if values.shape != (4, 4) or not np.isfinite(values).all() or values[3].tolist() != [0, 0, 0, 1]:
        return None
    rotation = values[:3, :3]
    if np.array_equal(rotation, np.eye(3)):
        return [*values[:3, 3].tolist(), *DEFAULT[3:]]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROTATION_ERROR) or np.linalg.det(rotation) < 0:
        return None
    x, y, z, w = load("scipy.spatial.transform").Rotation.from_matrix(rotation).as_quat().tolist()
    return [*values[:3, 3].tolist(), w, x, y, z]


def without_camera(metadata: dict[str, Any]) -> dict[str, Any]:
    """The metadata with PCL's camera element as "viewpoint" and "grid", or as nothing where it has the defaults."""
    elements = metadata.get("elements")
    if not isinstance(elements, Mapping) or (camera := _pcl_camera(elements.get("camera"))) is None:
        return metadata
    pose = np.eye(4)
    pose[:3, 3], pose[:3, :3] = [camera[name] for name in _ORIGIN], np.reshape([camera[name] for name in _AXES], (3, 3))
    if (viewpoint := of(pose)) is None:
        return metadata
    facts: dict[str, Any] = {"viewpoint": viewpoint} if tuple(viewpoint) != DEFAULT else {}
    if camera["viewporty"] > 1:
        facts["grid"] = [camera[name] for name in _VIEWPORT]
    return facts | metadata | {"elements": {name: table for name, table in elements.items() if name != "camera"}}


def for_count(element: Any, count: int) -> Any:
    """A camera element that fits a cloud of `count` points. PCL takes the viewport for the cloud's size."""
    camera = _pcl_camera(element)
    if camera is None or camera["viewportx"] * camera["viewporty"] in (0, count):
        return element
    return {**element, "viewportx": np.array([count], np.int32), "viewporty": np.array([1], np.int32)}


def _pcl_camera(element: Any) -> dict[str, Any] | None:
    """The values of a camera element that has only a pose and a viewport. A real camera has a focal length too."""
    used = {*_ORIGIN, *_AXES, *_VIEWPORT}
    if not isinstance(element, Mapping) or not used <= element.keys():
        return None
    if any(np.shape(values) != (1,) for values in element.values()):
        return None
    camera = {name: np.asarray(values).item() for name, values in element.items()}
    return None if any(camera[name] for name in camera.keys() - used) else camera
