"""From a cloud of any size, order, position and scale to a shape: 2,048 points in the unit ball, in tree order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

DEPTH = 11
POINTS = 1 << DEPTH

_FINE_CELLS = 1 << 16
_COARSE_CELLS = 1 << 8


@dataclass(frozen=True)
class Frame:
    """The ball that a shape came from, in its cloud's coordinates."""

    center: np.ndarray
    radius: float

    @classmethod
    def around(cls, points: np.ndarray) -> Frame:
        center = points.mean(axis=0)
        return cls(center, float(np.linalg.norm(points - center, axis=1).max()) or 1.0)

    def normalize(self, points: np.ndarray) -> np.ndarray:
        return ((points - self.center) / self.radius).astype(np.float32)

    def restore(self, shape: np.ndarray) -> np.ndarray:
        return shape.astype(np.float64) * self.radius + self.center


def to_shape(positions: ArrayLike) -> tuple[np.ndarray, Frame]:
    """The (2048, 3) float32 shape of (N, 3) positions, and its frame. The order of the positions has no effect."""
    points = usable(positions)
    corner, extent = points.min(axis=0), float(np.ptp(points, axis=0).max())
    if extent == 0:
        raise ValueError("a shape needs at least two distinct points")
    # Taking each occupied cell once forgets the order. Coarse cells also even out the density of a large scan.
    cells = _COARSE_CELLS if len(points) > POINTS else _FINE_CELLS
    grid = (cells + 1,) * 3
    keys = np.sort(np.ravel_multi_index(tuple(np.rint((points - corner) / extent * cells).astype(np.int64).T), grid))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    sample = np.stack(np.unravel_index(resample(keys, np.random.default_rng(0)), grid), axis=1) / cells
    inner = Frame.around(sample)
    return tree_order(inner.normalize(sample)), Frame(inner.center * extent + corner, inner.radius * extent)


def resample(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Exactly 2,048 of the rows, repeating them only if there are too few."""
    return rows[np.resize(rng.choice(len(rows), min(len(rows), POINTS), replace=False), POINTS)]


def tree_order(shapes: np.ndarray) -> np.ndarray:
    """Sort (..., 2048, 3) points into the leaves of a balanced k-d tree that splits on z, x, y in turn.

    The encoder merges adjacent rows, so in this order each of its nodes sees one compact region.
    """
    points = shapes.reshape(-1, 3)
    for depth in range(DEPTH):
        cell = POINTS >> depth
        order = points[:, (depth + 2) % 3].reshape(-1, cell).argsort(axis=1)
        order += np.arange(0, len(points), cell)[:, None]
        points = points.take(order.ravel(), axis=0)
    return points.reshape(shapes.shape)


def turn(shapes: np.ndarray, angles: ArrayLike) -> np.ndarray:
    """Rotate (..., N, 3) points about z by (...) angles in radians."""
    cos, sin = np.cos(angles), np.sin(angles)
    zero, one = np.zeros_like(cos), np.ones_like(cos)
    matrices = np.stack([cos, sin, zero, -sin, cos, zero, zero, zero, one], axis=-1)
    return shapes @ matrices.reshape(*cos.shape, 3, 3).astype(shapes.dtype)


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
