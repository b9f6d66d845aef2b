"""A pinhole camera, and the exact arithmetic by which it turns pixels and depths into points (spec/camera.md)."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

MAX_SIDE = 1 << 15  # pixels
FLOAT_TYPES = ("<f4", "<f8")  # of positions and intensities

_BLOCK = 1 << 14  # points: so many stay in the cache from one operation to the next


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


class Formula(IntEnum):
    """How a coordinate comes from a pixel's offset from the centre, its depth and the focal length."""

    DIVIDE_LAST = 0  # offset * depth / focal, as in Open3D
    MULTIPLY = 1  # offset * depth * focal, where `focal` holds the reciprocal, as in PCL
    DIVIDE_FIRST = 2  # offset / focal * depth, as in librealsense

    def apply(self, offsets: np.ndarray, depths: np.ndarray, focal: np.ndarray | np.floating) -> np.ndarray:
        if self == Formula.DIVIDE_FIRST:
            return offsets / focal * depths
        return offsets * depths * focal if self == Formula.MULTIPLY else offsets * depths / focal


class Axis(NamedTuple):
    """Along x or y, pixel i lies `stride * (first + i) - center` from the optical axis."""

    first: int = 0
    stride: int = 1
    center: float = 0.0
    focal: float = 1.0
    formula: Formula = Formula.DIVIDE_LAST

    def coordinates(self, pixels: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """In the type of `depths`."""
        offsets = pixels * float(self.stride)
        offsets += self.stride * self.first
        offsets -= self.center
        return self.formula.apply(offsets.astype(depths.dtype, copy=False), depths, depths.dtype.type(self.focal))

    def pixels(self, slopes: np.ndarray) -> np.ndarray:
        """Roughly where the rays with these ratios of coordinate to depth meet the image. Overwrites `slopes`."""
        slopes *= (1 / self.focal if self.formula == Formula.MULTIPLY else self.focal) / self.stride
        slopes += self.center / self.stride - self.first
        return slopes


class PinholeCamera(NamedTuple):
    x: Axis
    y: Axis
    single: bool = False  # it works in float32, up to the pose
    pose: np.ndarray | None = None  # float64 (3, 4): from the camera's frame to the cloud's

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.single else np.float64)

    def points(self, u: np.ndarray, v: np.ndarray, z: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
        """The coordinates, in `dtype`, of the points in columns `u` and lines `v`, at depths of the camera's type.

        Raises OverflowError unless all are finite, since the bits of a NaN would differ between machines.
        """
        x, y = self.x.coordinates(u, z), self.y.coordinates(v, z)
        if self.pose is None:
            x += 0.0  # turns -0.0 into 0.0, as Open3D's product with its pose does
            y += 0.0
        else:
            x, y, z = (each.astype(np.float64, copy=False) for each in (x, y, z))
            x, y, z = (a * x + b * y + c * z + shift for a, b, c, shift in self.pose.tolist())
        coordinates = [each.astype(dtype, copy=False) for each in (x, y, z)]
        if not all(np.isfinite(each).all() for each in coordinates):
            raise OverflowError("a camera gives a point that is not finite")
        return coordinates

    def in_own_frame(self, points: np.ndarray) -> np.ndarray:
        """Roughly where points were before the pose moved them, as x, y and z."""
        coordinates = np.ascontiguousarray(points.T)
        return coordinates if self.pose is None else np.linalg.inv(self.pose[:, :3]) @ (coordinates - self.pose[:, 3:])
