"""The Morton curve, which orders the cells of a grid so that near ones are mostly near in the order."""

from __future__ import annotations

import numpy as np

from pcac_plugin.numerics.voxels import sort_keys

_TABLE_BITS = 14  # of a coordinate that one look-up spreads out: the table stays in the processor's cache
_HALF_BITS = 10  # of a coordinate too wide for the table
_BOX_SAMPLE = 4096  # points from which the curve's cube is found
_KEY_BITS = 3 * _TABLE_BITS
_SHUFFLE_BITS = 10  # with a rank's 6, a 16-bit number, which NumPy sorts by radix
_GOLDEN_STEP = np.uint32(0x9E3779B9)  # 2^32 over the golden ratio
_SPREAD = np.sum([(np.arange(1 << _TABLE_BITS) >> bit & 1) << 3 * bit for bit in range(_TABLE_BITS)], axis=0)


def morton_keys(cells: np.ndarray) -> np.ndarray:
    """The interleaved bits of (N, 3) integers from 0 to 2^21-1, those of the first axis highest."""
    if cells.max(initial=0) >> _TABLE_BITS:
        return morton_keys(cells >> _HALF_BITS) << 3 * _HALF_BITS | morton_keys(cells & (1 << _HALF_BITS) - 1)
    return _SPREAD[cells[:, 0]] << 2 | _SPREAD[cells[:, 1]] << 1 | _SPREAD[cells[:, 2]]


def curve_order(points: np.ndarray) -> np.ndarray:
    """The stable order along a Morton curve through the bulk of (N, 3) float64."""
    return sort_keys(_curve_keys(points))[1]


def coarse_first_order(points: np.ndarray) -> np.ndarray:
    """An order of (N, 3) float64 in which every prefix is evenly spread. Points that are not finite come last.

    Along the curve, the first point of each cell ranks by the size of the largest cell that it is the first of.
    """
    keys, order = sort_keys(_curve_keys(points))
    ranks = _KEY_BITS - np.frexp(keys ^ np.roll(keys, 1))[1].astype(np.uint16)
    ranks[:1] = 0
    if not np.isfinite(points).all():
        ranks[~np.isfinite(points).all(axis=1)[order]] = _KEY_BITS + 1
    shuffle = np.arange(len(keys), dtype=np.uint32) * _GOLDEN_STEP >> 32 - _SHUFFLE_BITS  # of the points of one rank
    return order[np.argsort(ranks << _SHUFFLE_BITS | shuffle.astype(np.uint16), kind="stable")]


def _curve_keys(points: np.ndarray) -> np.ndarray:
    sample = points[:: len(points) // _BOX_SAMPLE + 1] / 4  # so that no difference overflows
    finite = np.isfinite(sample).all(axis=1)
    sample = sample[finite] if finite.any() else np.zeros((1, 3))
    trim = len(sample) // 500  # stray points would squeeze the others into a few cells
    low, high = np.sort(sample, axis=0)[[trim, -1 - trim]]
    span = (high - low).max() or 1.0
    cells = np.fmin(np.fmax(points / 4 - low, 0), span) / span * ((1 << _TABLE_BITS) - 1)
    return morton_keys(cells.astype(np.int64))
