"""Boxes: the bounds of points, and the points inside bounds. Both see coordinates as float64."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

_ROW_POINTS = 256  # NumPy reduces long rows many times faster than rows of three


class Box(NamedTuple):
    """Both corners belong to the box. A point with a NaN or infinite coordinate is in no box."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def touches(self, other: Box | None) -> bool:
        return other is not None and all(
            a <= b for a, b in zip(self.low + other.low, other.high + self.high, strict=True)
        )

    def indices_inside(self, positions: np.ndarray) -> np.ndarray:
        inside = np.ones(len(positions), bool)
        for column, low, high in zip(as_float64(positions).T, self.low, self.high, strict=True):
            inside &= (low <= column) & (column <= high) & np.isfinite(column)
        return np.flatnonzero(inside)


def as_box(bounds: Any) -> Box:
    """Check a user's (low, high)."""
    try:
        low, high = np.asarray(bounds, np.float64).tolist()
        if len(low) == 3 and all(a <= b for a, b in zip(low, high, strict=True)):
            return Box(tuple(low), tuple(high))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"bounds must be (low, high), each x, y and z, with low <= high, not {bounds!r}")


def as_float64(positions: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):  # signalling NaNs and long doubles
        return positions.astype(np.float64, copy=False)


def bounds_of(positions: np.ndarray) -> Box | None:
    """The least box that holds every finite point, or None if there is none."""
    corners = _corners(positions)
    if not np.isfinite(corners).all() and not np.isfinite(corners := _corners_around_holes(positions)).all():
        finite = np.isfinite(as_float64(positions))
        corners = _corners(positions.compress(finite[:, 0] & finite[:, 1] & finite[:, 2], axis=0))
    low, high = (corners + 0.0).tolist()  # the sum makes -0.0 plain 0.0
    return Box(tuple(low), tuple(high)) if np.isfinite(corners).all() else None


def union(boxes: Iterable[Box | None]) -> Box | None:
    return bounds_of(np.array([box for box in boxes if box is not None], np.float64).reshape(-1, 3))


def _corners(positions: np.ndarray, least: np.ufunc = np.minimum, most: np.ufunc = np.maximum) -> np.ndarray:
    whole = len(positions) - len(positions) % _ROW_POINTS
    extremes = [positions[whole:]]
    with np.errstate(invalid="ignore"):
        if whole:
            rows = positions[:whole].reshape(-1, 3 * _ROW_POINTS)
            extremes += [least.reduce(rows).reshape(-1, 3), most.reduce(rows).reshape(-1, 3)]
        few = as_float64(np.concatenate(extremes).T.copy())
        return np.array([least.reduce(few, axis=1, initial=np.inf), most.reduce(few, axis=1, initial=-np.inf)])


def _corners_around_holes(positions: np.ndarray) -> np.ndarray:
    """A quick way for a depth image, whose missing points are NaN in all three coordinates. Otherwise NaN."""
    x, y, z = np.isnan(positions).T
    if not (np.array_equal(x, y) and np.array_equal(x, z)):
        return np.full((2, 3), np.nan)
    return _corners(positions, np.fmin, np.fmax)
