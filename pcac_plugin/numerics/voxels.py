"""Points on an integer grid: their raster order, and the grid that suits a cloud's density."""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin.numerics.memory import aligned_empty

GRID_BITS = 20
MARGIN = 2  # free cells on each side of the keys' grid, so that a neighbour's key never wraps into another row

_CROWDED = 3.6  # other points in a point's cube of two spacings, on a surface voxelised at one spacing
_MOST_NEIGHBORS = 8  # that count for one point, so that a dense spot cannot rule
_SAMPLE_FACTOR = 200  # a sample of sqrt(this * N) points has as many close pairs whatever N is
_OCTAVES, _BISECTIONS = 50, 10  # cells are sought this far below the cloud's extent, to about a twentieth of an octave
_VOXEL_CELL = 2.5  # whole coordinates that are crowded in cells of this size are voxels
_CELL_OFFSET = 0.47  # so that no border lies at the median, where flat ground is
_CELL_HASH = np.array([0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 1])


def raster_keys(voxels: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Keys that sort (N, 3) integers in 0..2^20-1 by x, then y, then z; and the keys' steps along x and y."""
    x, y, z = voxels.T
    y_step = int(z.max(initial=0)) + 1 + MARGIN
    x_step = (int(y.max(initial=0)) + 1 + MARGIN) * y_step
    keys = x.astype(np.int64)
    keys *= x_step // y_step
    keys += y
    keys *= y_step
    keys += z
    return keys, x_step, y_step


def sort_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Non-negative keys in ascending order, and the stable order that sorts them."""
    index_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + index_bits > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    tagged = keys << index_bits  # sorting values is several times faster than argsort
    tagged |= np.arange(len(keys))
    tagged.sort()
    return tagged >> index_bits, tagged & ((1 << index_bits) - 1)


def raster_order(voxels: np.ndarray) -> np.ndarray:
    """The stable order by x, then y, then z."""
    return sort_keys(raster_keys(voxels)[0])[1]


def on_grid(points: np.ndarray, spacing: float) -> np.ndarray:
    """Finite points as (3, N) float32 from 0 to 2^20-1, in units of `spacing`. Far outliers are pulled in."""
    placed = aligned_empty((3, len(points)))
    with np.errstate(over="ignore"):
        for axis in range(3):
            values = points[:, axis].astype(np.float64)
            origin, reach = values.min(), spacing * 2.0 ** (GRID_BITS - 1)
            if values.max() - origin > 2 * reach:
                origin = max(origin, np.partition(values, len(values) // 2)[len(values) // 2] - reach)
            values -= origin
            values /= spacing
            np.clip(values, 0, 2**GRID_BITS - 1, out=placed[axis], casting="same_kind")
    return placed


def typical_spacing(points: np.ndarray) -> float:
    """The size of voxel at which finite points would form a surface without holes. Only encoders call this.

    It bisects on how often two points of a sample share a cell, which estimates the same for the whole cloud.
    """
    count = len(points)
    wanted = min(count, math.isqrt(_SAMPLE_FACTOR * count))
    sample = points[np.random.default_rng(0).choice(count, wanted, replace=False)].astype(np.float64)
    sample = np.clip(sample, -1e30, 1e30)
    sample -= np.median(sample, axis=0)
    extent = float(np.abs(sample).max())
    if not extent > 1e-30:
        return 1.0
    whole = np.array_equal(2 * sample, np.round(2 * sample))
    coincident = _neighbors_in_cell(sample, extent * 2.0**-_OCTAVES)
    low, high = math.log2(extent) - _OCTAVES, math.log2(extent) + 1
    if whole and (_neighbors_in_cell(sample, _VOXEL_CELL) - coincident) * count / wanted > _CROWDED:
        return 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        crowded = (_neighbors_in_cell(sample, 2.0**middle) - coincident) * count / wanted > _CROWDED
        low, high = (low, middle) if crowded else (middle, high)
    return float(f"{2.0 ** (high - 1):.2g}")


def _neighbors_in_cell(sample: np.ndarray, cell: float) -> float:
    """The mean number of other points in a point's cell."""
    with np.errstate(invalid="ignore"):  # an outlier beyond int64 may fall in any cell
        cells = np.floor(sample * (1 / cell) + _CELL_OFFSET).astype(np.int64)
    hashes = np.sort(cells @ _CELL_HASH)
    pairs = sum(np.count_nonzero(hashes[gap:] == hashes[:-gap]) for gap in range(1, _MOST_NEIGHBORS + 1))
    return 2 * pairs / len(sample)
