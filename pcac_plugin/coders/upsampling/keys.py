"""Places on an integer grid as keys, which sort by x, then y, then z, and which add as their coordinates do."""

from __future__ import annotations

import numpy as np

AXIS_BITS = 21  # coordinates take 20, and the spare bit keeps a neighbour's key from being that of another place
X_STRIDE, Y_STRIDE = 1 << 2 * AXIS_BITS, 1 << AXIS_BITS


def to_keys(places: np.ndarray) -> np.ndarray:
    """The keys of (N, 3) coordinates, or of offsets."""
    x, y, z = places.astype(np.int64, copy=False).T
    return x * X_STRIDE + y * Y_STRIDE + z


def from_keys(keys: np.ndarray) -> np.ndarray:
    return np.stack([keys >> shift & Y_STRIDE - 1 for shift in (2 * AXIS_BITS, AXIS_BITS, 0)]).T


def with_end(keys: np.ndarray) -> np.ndarray:
    """Ascending keys, and after them one that no search passes."""
    return np.append(keys, np.iinfo(np.int64).max)


def distinct(keys: np.ndarray) -> np.ndarray:
    """Like `np.unique`, which hashes and is many times slower."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]
