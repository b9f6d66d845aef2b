"""Pair the points of two clouds by distance, whatever their order and number."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.numerics.nearest import Matches, nearest_points, search_tree
from pcac_plugin.runtime.properties import cached_property

BATCH_POINTS = 1 << 15  # few enough for a batch's arrays to stay in the cache

_PLANE_POINTS = 16  # that a normal is fitted to: enough to span the steps of a voxel surface


class DistinctPoints:
    """A cloud's distinct finite positions. The same positions in any order come out in one order."""

    def __init__(self, positions: np.ndarray) -> None:
        self._order, is_first = _canonical_order(positions)
        self._starts = np.flatnonzero(is_first)
        self.has_repeats = len(self._starts) < len(self._order)
        self.positions = positions.take(self._order[self._starts] if self.has_repeats else self._order, axis=0)

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def tree(self) -> Any:
        return search_tree(self.positions)

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of an attribute's (N, C) values on each position."""
        ordered = values.take(self._order, axis=0)
        if not self.has_repeats:
            return ordered
        with np.errstate(invalid="ignore", over="ignore"):
            sums = np.add.reduceat(ordered, self._starts, dtype=np.result_type(values, np.float64))
            return sums / np.diff(self._starts, append=len(ordered))[:, None]

    def fitted_normals(self, threads: int | None) -> np.ndarray:
        """The unit normals of planes through each position's nearest. Their signs are arbitrary."""
        normals, ranks = np.empty((len(self), 3)), range(1, min(_PLANE_POINTS, len(self)) + 1)
        for start in range(0, len(self), BATCH_POINTS):
            batch = self.positions[start : start + BATCH_POINTS]
            near = self.positions[self.tree.query(batch, ranks, workers=threads or -1)[1]].astype(np.float64)
            near -= near.mean(axis=1, keepdims=True)
            near /= np.abs(near).max() or 1
            normals[start : start + BATCH_POINTS] = np.linalg.eigh(near.mT @ near)[1][:, :, 0]
        return normals


class Direction(NamedTuple):
    """From each point of one cloud to its nearest in the other."""

    source: DistinctPoints
    target: DistinctPoints
    matches: Matches


def both_directions(first: DistinctPoints, second: DistinctPoints, threads: int | None) -> list[Direction]:
    """There and back. Both clouds must have points, or neither."""
    if np.array_equal(first.positions, second.positions):
        rows = np.arange(len(first))
        matches = [Matches(rows, rows, np.zeros(len(rows)))] * 2
    else:
        matches = [nearest_points(a.positions, b.tree, threads) for a, b in ((first, second), (second, first))]
    return [Direction(first, second, matches[0]), Direction(second, first, matches[1])]


def _canonical_order(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The finite rows in an order that depends only on their positions, and which are the first on their position.

    One sort by key is several times faster than a sort by three columns, which is left for the keys that collide.
    """
    if not np.isfinite(positions).all():
        finite = np.flatnonzero(np.isfinite(positions).all(axis=1))
        order, is_first = _canonical_order(positions[finite])
        return finite[order], is_first
    row_bits = len(positions).bit_length()
    keys = _sort_keys(positions, row_bits)
    keys.sort()
    order = keys & (1 << row_bits) - 1
    keys >>= row_bits
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    colliding = np.union1d(repeats, repeats + 1)
    rows = order[colliding]
    order[colliding] = rows[np.lexsort((*positions[rows].T, keys[colliding]))]
    is_first = np.ones(len(order), bool)
    is_first[repeats + 1] = (positions[order[repeats]] != positions[order[repeats + 1]]).any(axis=1)
    return order, is_first


def _sort_keys(positions: np.ndarray, row_bits: int) -> np.ndarray:
    """A cell of a coarse grid, which keeps near points near in memory, above a hash of the position and the row."""
    keys = np.arange(len(positions), dtype=np.int64)
    limits = [(_trimmed(column, 0.01) / 2, _trimmed(column, 0.99) / 2) for column in positions.T if len(column)]
    for start in range(0, len(positions), BATCH_POINTS):
        batch = positions[start : start + BATCH_POINTS]
        cell, digest = np.zeros((2, len(batch)), np.uint64)
        for column, (low, high) in zip(batch.T, limits, strict=True):
            half = column.astype(np.float64) / 2 + 0.0  # no extent overflows, and -0.0 becomes 0.0
            cell = cell << 8 | ((half.clip(low, high) - low) / ((high - low) or 1) * 255).astype(np.uint64)
            digest = (digest ^ digest >> 29 ^ half.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys[start : start + BATCH_POINTS] |= ((cell << 39 | digest >> 25) >> row_bits << row_bits).view(np.int64)
    return keys


def _trimmed(values: np.ndarray, share: float) -> float:
    """A quantile, so that stray points do not crowd all others into one cell."""
    place = int(share * len(values))
    return float(np.partition(values, place)[place])
