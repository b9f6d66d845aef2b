"""Where to look at a cloud from, if the user has not said: guessed from its source and its shape."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.model.cloud import Cloud

_Z_UP_SOURCES = {"las", "e57", "ptx", "sweep", "crs"}  # keys of the metadata; these formats prescribe it
_SAMPLE_POINTS = 20_000
# For each upward axis: the directions to the right, upwards and towards the viewer, before the camera turns.
_UPRIGHT = {
    "x": ((0, 0, 1), (1, 0, 0), (0, 1, 0)),
    "y": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "z": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
}


class View(NamedTuple):
    """Where to look from. None asks for a guess."""

    up: str | None = None  # an axis, such as "z" or "-y"
    azimuth: float | None = None  # degrees
    elevation: float | None = None


GUESSED_VIEW = View()


def view_of(cloud: Cloud, view: View = GUESSED_VIEW) -> View:
    """The view with its upward axis, from all that is known of the cloud."""
    step = len(cloud) // _SAMPLE_POINTS + 1
    positions = cloud.positions[::step].astype(np.float64)
    positions = positions[np.isfinite(positions).all(axis=1)]
    if view.up or not len(positions):
        return view
    if isinstance(facts := cloud.metadata.get("ros"), dict):  # ROS has z upwards, except in a camera's own frame
        return view._replace(up="-y" if "optical" in str(facts.get("frame_id")) else "z")
    if _Z_UP_SOURCES & cloud.metadata.keys():
        return view._replace(up="z")
    x, y, z = positions.T
    is_ahead = bool(np.mean(z > np.maximum(np.abs(x), np.abs(y))) > 0.99)  # of a camera at the origin
    if (
        "f_dc" in cloud.attributes
        or ("pcd" in cloud.metadata and is_ahead)
        or (z.min() > 0 and _faces_back(cloud, step))
    ):
        return view._replace(up="-y")  # as cameras have it
    return view._replace(up=_up_by_shape(positions))


def view_axes(view: View, positions: np.ndarray) -> np.ndarray:
    """Unit columns that point right, down and away. What the view leaves open is guessed from finite positions."""
    up = view.up or _up_by_shape(positions)
    azimuth, elevation = _angles_by_shape(positions, up)
    right, upward, toward = np.array(_UPRIGHT[up.removeprefix("-")], float)
    if up.startswith("-"):
        upward, toward = -upward, -toward
    turn, tilt = np.radians(
        [azimuth if view.azimuth is None else view.azimuth, elevation if view.elevation is None else view.elevation]
    )
    right, toward = np.cos(turn) * right - np.sin(turn) * toward, np.sin(turn) * right + np.cos(turn) * toward
    upward, toward = np.cos(tilt) * upward - np.sin(tilt) * toward, np.sin(tilt) * upward + np.cos(tilt) * toward
    return np.column_stack([right, -upward, -toward])


def _faces_back(cloud: Cloud, step: int) -> bool:
    """Whether the normals mostly point to -z, as those of a depth camera's scan do. The ground's point to +z."""
    normals = cloud.attributes.get("normals")
    return normals is not None and normals.shape[1:] == (3,) and bool(np.mean(normals[::step, 2].real < -0.5) > 0.5)


def _up_by_shape(positions: np.ndarray) -> str:
    """The axis that suits a depth camera's frame, terrain, map coordinates or an upright object."""
    low, high = np.percentile(positions, (1, 99), axis=0)
    x, y, z = high - low
    if low[2] > 0 and (low[:2] < 0).all() and (high[:2] > 0).all() and low[2] > 0.1 * z and z > 0.1 * max(x, y):
        return "-y"
    is_flat, is_on_a_map = z < 0.5 * min(x, y) and y < 2.5 * x, np.abs(low).max() > 100 * max(x, y, z)
    return "z" if is_flat or is_on_a_map or z > 1.2 * y else "y"


def _angles_by_shape(positions: np.ndarray, up: str) -> tuple[float, float]:
    """Azimuth and elevation. Flat ground is seen from above, and what stands on it from the side."""
    if up in ("y", "-y"):
        return 0, 5 * (up == "y")
    vertical = "xyz".index(up[-1])
    low, high = np.percentile(positions, (1, 99), axis=0)
    across = np.delete([low, high], vertical, axis=1)
    is_a_sweep = bool(
        (np.abs(across) > 10).all() and (across[0] < 0).all() and (across[1] > 0).all()
    )  # around its sensor
    is_flat = (high - low)[vertical] <= (0.5 if is_a_sweep else 0.25) * np.diff(across, axis=0).min()
    return (-20, 45) if is_flat else (-25, 20)
