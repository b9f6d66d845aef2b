"""Section 3.1: reference points r apart, and each point's three nearest (spec/paper.md).

The ball tree only proposes pairs. Every distance and tie that matters is worked out here, so the result does not
depend on the library's version.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import BallTree

from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.morton import morton_keys

REACH = 2.0  # references further than this many r from a point take no part in its prediction

_WIDEST_GAP = 4  # cells: more than REACH, since a cell is over half of r
_BATCH_REFERENCES = 512  # chosen at a time, so that one query of the tree serves many
_QUERY_MARGIN = 1.001  # so that the tree's own rounding loses no pair
_LEAF_POINTS = 64
_HASH_FACTOR, _HASH_SHIFT = np.uint32(0x9E3779B1), 15  # Fibonacci hashing, with the high bits folded down


class References(NamedTuple):
    """The reference points of a cloud, and how they predict the others."""

    rows: np.ndarray  # (l,) the points that are references, in Morton order
    nearest: np.ndarray  # (N, 3) indices into `rows`, nearest first; a missing one repeats the first
    weights: np.ndarray  # (N, 3) of eq. 1, summing to 1

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Eq. 1: every point's (N, 3) colour from the references' (l, 3)."""
        first, second, third = (self.weights[:, k, None] * values[self.nearest[:, k]] for k in range(3))
        return first + second + third


def cell_size(r: float) -> float:
    """The power of two in (r / 2, r]."""
    return math.ldexp(0.5, math.frexp(r)[1])


def close_gaps(points: np.ndarray, r: float) -> np.ndarray:
    """The points moved so that no axis has a gap wider than four cells, which is still beyond any point's reach.

    A far outlier would otherwise swamp both the Morton grid and the rounding of the tree's bounds.
    """
    closed = np.zeros_like(points)
    for axis in range(3):
        order = np.argsort(points[:, axis])
        closed[order[1:], axis] = np.cumsum(np.minimum(np.diff(points[order, axis]), _WIDEST_GAP * cell_size(r)))
    return closed


def find_references(points: np.ndarray, r: float) -> References:
    """The references among points whose gaps are closed."""
    count = len(points)
    tree = BallTree(points, _LEAF_POINTS)
    queue, batch = seeded_order(count), np.empty(_BATCH_REFERENCES, np.int64)
    nearest, squares = np.zeros((count, 3), np.int64), np.full((count, 3), np.inf)
    while len(queue):
        seen, chosen = _choose_references(points, queue, squares, r * r, batch)
        queue = queue[seen:]
        if chosen:
            found = tree.query_radius(points[batch[:chosen]], REACH * r * _QUERY_MARGIN)
            references = np.repeat(batch[:chosen], [len(rows) for rows in found])
            _insert_references(points, references, np.concatenate(found), (REACH * r) * (REACH * r), nearest, squares)
    rows = np.flatnonzero(nearest[:, 0] == np.arange(count))
    rows = rows[np.argsort(morton_codes((points[rows] / cell_size(r)).astype(np.int64)), kind="stable")]
    rank = np.zeros(count, np.int64)
    rank[rows] = np.arange(len(rows))
    nearest = np.where(np.isfinite(squares), nearest, nearest[:, :1])
    return References(rows, rank[nearest], inverse_distance_weights(np.sqrt(squares)))


def seeded_order(count: int) -> np.ndarray:
    """The "random" order in which points may become references: by a one-to-one hash of the row."""
    keys = np.arange(1, count + 1, dtype=np.uint32)
    for _ in range(2):
        keys *= _HASH_FACTOR
        keys ^= keys >> _HASH_SHIFT
    return np.argsort(keys)


def inverse_distance_weights(distances: np.ndarray) -> np.ndarray:
    """Eq. 1's weights for (N, 3) ascending distances, of which the first may be zero and the others infinite."""
    weights = np.ones_like(distances)
    weights[:, 1:] = distances[:, :1] / distances[:, 1:]
    return weights / (1 + weights[:, 1:2] + weights[:, 2:])


def morton_codes(cells: np.ndarray) -> np.ndarray:
    """Eq. 21, which puts z highest, on the low 21 bits of (N, 3) integers."""
    return morton_keys(cells[:, ::-1] & (1 << 21) - 1)


@inline
def squared_distance(points: np.ndarray, a: int, b: int) -> float:
    x, y, z = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], points[a, 2] - points[b, 2]
    return x * x + y * y + z * z


@kernel
def _choose_references(
    points: np.ndarray, queue: np.ndarray, squares: np.ndarray, r_squared: float, batch: np.ndarray
) -> tuple[int, int]:
    """Fill `batch` with the queue's next references. Returns how many points were seen, and how many chosen."""
    seen = chosen = 0
    while seen < len(queue) and chosen < len(batch):
        row = queue[seen]
        seen += 1
        if squares[row, 0] > r_squared:
            clear = 0
            while clear < chosen and squared_distance(points, row, batch[clear]) > r_squared:
                clear += 1
            if clear == chosen:
                batch[chosen] = row
                chosen += 1
    return seen, chosen


@kernel
def _insert_references(
    points: np.ndarray, references: np.ndarray, rows: np.ndarray, limit: float, nearest: np.ndarray, squares: np.ndarray
) -> None:
    """Insert each reference among the three nearest of its row, after any earlier one that is as near."""
    for pair in range(len(rows)):
        row = rows[pair]
        square = squared_distance(points, row, references[pair])
        if square <= limit and square < squares[row, 2]:
            slot = 2
            while slot > 0 and square < squares[row, slot - 1]:
                nearest[row, slot], squares[row, slot] = nearest[row, slot - 1], squares[row, slot - 1]
                slot -= 1
            nearest[row, slot], squares[row, slot] = references[pair], square
