"""From a cloud of any size, order, position and scale to a shape: 2,048 points in the unit ball, in tree order."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

DEPTH = 11
POINTS = 1 << DEPTH
INPUT_GAIN = 3.0  # an encoder is given a shape times this, so that its coordinates have about unit variance

Up = Literal["z", "y"]  # the axis that points upward in a cloud; in a shape it is always z
UP_AXES: tuple[Up, ...] = get_args(Up)

# The cells across the grid that a cloud is rounded to. Coarse ones also even out the density of a large scan.
_FINE_CELLS = 1 << 16
_COARSE_CELLS = 1 << 8


@dataclass(frozen=True)
class ShapeFrame:
    """Where a shape lies in its cloud's coordinates: the ball that holds it, and the axis that points up."""

    center: np.ndarray
    radius: float
    up: Up = "z"

    def __post_init__(self) -> None:
        if self.up not in UP_AXES:
            raise ValueError(f"up must be one of {UP_AXES}, not {self.up!r}")

    @classmethod
    def around(cls, points: np.ndarray, up: Up = "z") -> ShapeFrame:
        center = points.mean(axis=0)
        return cls(center, float(np.linalg.norm(points - center, axis=1).max()) or 1.0, up)

    def normalize(self, points: np.ndarray) -> np.ndarray:
        """The cloud's points in the unit ball, with z up."""
        return _stand_up((points - self.center) / self.radius, self.up).astype(np.float32)

    def restore(self, shape: np.ndarray) -> np.ndarray:
        """The shape's points in the cloud's coordinates."""
        return _lay_back(shape.astype(np.float64), self.up) * self.radius + self.center


def to_shape(positions: ArrayLike, up: Up = "z") -> tuple[np.ndarray, ShapeFrame]:
    """The (2048, 3) float32 shape of (N, 3) positions, and its frame. The order of the positions has no effect."""
    points = _stand_up(usable(positions), up)
    corner, extent = points.min(axis=0), float(np.ptp(points, axis=0).max())
    if extent == 0:
        raise ValueError("a shape needs at least two distinct points")
    # Taking each occupied cell once forgets the order.
    cells = _COARSE_CELLS if len(points) > POINTS else _FINE_CELLS
    grid = (cells + 1,) * 3
    keys = np.sort(np.ravel_multi_index(tuple(np.rint((points - corner) / extent * cells).astype(np.int64).T), grid))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    sample = np.stack(np.unravel_index(_resample(keys), grid), axis=1) / cells
    inner = ShapeFrame.around(sample)
    center = _lay_back(inner.center * extent + corner, up)
    return tree_order(inner.normalize(sample)), ShapeFrame(center, inner.radius * extent, up)


def tree_order(shapes: np.ndarray) -> np.ndarray:
    """Sort (..., 2^n, 3) points into the leaves of a balanced k-d tree that splits on z, x, y in turn.

    The encoder merges adjacent rows, so in this order each of its nodes sees one compact region.
    """
    points, count = shapes.reshape(-1, 3), shapes.shape[-2]
    for depth in range(count.bit_length() - 1):
        cell = count >> depth
        order = points[:, (depth + 2) % 3].reshape(-1, cell).argsort(axis=1)
        order += np.arange(0, len(points), cell)[:, None]
        points = points.take(order.ravel(), axis=0)
    return points.reshape(shapes.shape)


def usable(positions: ArrayLike) -> np.ndarray:
    """The finite positions, less strays so far out that they would shrink the rest to a speck."""
    points = np.asarray(positions, np.float64)
    if points.ndim != 2 or points.shape[1] != 3:
        raise ValueError(f"positions must have shape (N, 3), not {points.shape}")
    points = points[(np.abs(points) < 1e300).all(axis=1)]
    if len(points) == 0:
        raise ValueError("a shape needs points with finite positions, and there are none")
    reach = np.abs(points - np.median(points, axis=0)).max(axis=1)
    limit = 3 * np.quantile(reach, 0.99)
    return points[reach <= limit] if limit > 0 else points


def _resample(rows: np.ndarray) -> np.ndarray:
    """Exactly 2,048 of the rows, always the same ones, repeating them only if there are too few."""
    chosen = np.random.default_rng(0).choice(len(rows), min(len(rows), POINTS), replace=False)
    return rows[np.resize(chosen, POINTS)]


def _stand_up(points: np.ndarray, up: Up) -> np.ndarray:
    """(..., 3) points, turned about x so that the axis `up` becomes z."""
    return points[..., [0, 2, 1]] * (1, -1, 1) if up == "y" else points


def _lay_back(points: np.ndarray, up: Up) -> np.ndarray:
    """The inverse of `_stand_up`."""
    return points[..., [0, 2, 1]] * (1, 1, -1) if up == "y" else points
