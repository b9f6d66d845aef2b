"""graph.md: neighbours and eigenvectors."""

import itertools
from typing import NamedTuple

import numpy as np

from reference_decoder.entropy import Array, F, clamp

NEIGHBORS = 12
MISSING = 16383


def on_grid(points: Array, spacing: float) -> Array:
    with np.errstate(over="ignore"):
        points = points.astype(np.float64)
        least, reach = points.min(axis=0), spacing * 2**19
        median = np.sort(points, axis=0)[len(points) // 2]
        origin = np.where(points.max(axis=0) - least > 2 * reach, np.maximum(least, median - reach), least)
        return clamp((points - origin) / spacing, 0, 2**20 - 1).astype(F)


class Nodes(NamedTuple):
    items: Array  # (n,) each node's number before renumbering
    positions: Array  # (n, 3)
    neighbors: Array  # (n, 12)
    distances: Array  # (n, 12)


def nearest(positions: Array, causal: bool = False) -> Nodes:
    cells = _cell_key(positions.astype(np.int64) >> 1)
    items = np.argsort(cells, kind="stable")
    cells, positions = cells[items], positions[items]
    numbers = np.arange(len(items))
    neighbors = np.repeat(numbers[:, None], NEIGHBORS, axis=1)
    distances = np.full_like(neighbors, MISSING)
    for cell in np.split(numbers, np.flatnonzero(np.diff(cells)) + 1):
        for group in np.split(cell, range(32, len(cell), 32)):
            candidates = _candidates(cells, group[0])
            for node in group:
                others = candidates[candidates < node if causal else candidates != node]
                x, y, z = (positions[others] - positions[node]).T
                distance = np.floor((x * x + y * y + z * z) * 256)
                best = np.argsort(distance, kind="stable")[:NEIGHBORS]
                neighbors[node, : len(best)] = others[best]
                distances[node, : len(best)] = distance[best]
    return Nodes(items, positions, neighbors, distances)


def _cell_key(cells: Array) -> Array:
    """Integers that sort as the cells do, and add as their offsets do."""
    return cells @ [1 << 42, 1 << 21, 1]


_RUNS = _cell_key(np.array(list(itertools.product((-1, 0, 1), (-1, 0, 1), (0,)))))


def _candidates(cells: Array, first: int) -> Array:
    """The candidates, ascending, of the group that starts at node `first`."""
    starts = np.searchsorted(cells, cells[first] + _RUNS - 1, side="left")
    ends = np.searchsorted(cells, cells[first] + _RUNS + 1, side="right")
    starts[4] = max(starts[4], first - 32)  # dx = dy = 0
    return np.concatenate([np.arange(start, min(end, start + 64)) for start, end in zip(starts, ends, strict=True)])


def diagonalize(matrix: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, and their eigenvectors as rows."""
    a, n = matrix.astype(F), len(matrix)
    v = np.identity(n, F)
    negligible = abs(a.diagonal()).max() * 2**-12
    sweep = [(p, (d - p) % n) for d in range(n) for p in range(n) if p < (d - p) % n]
    for _ in range(12):
        rotated = False
        for p, q in sweep:
            if abs(a[p, q]) > negligible:
                _rotate(a, v, p, q)
                rotated = True
        if not rotated:
            break
    order = np.argsort(a.diagonal(), kind="stable")
    return a.diagonal()[order], v[order]


def _rotate(a: Array, v: Array, p: int, q: int) -> None:
    pp, qq, pq = a[p, p], a[q, q], a[p, q]
    gap = (qq - pp) * 0.5
    root = max(np.sqrt(gap * gap + pq * pq), F(1e-30))
    t = pq / (gap - root if gap < 0 else gap + root)
    c = 1 / np.sqrt(t * t + 1)
    s = t * c
    a[p], a[q] = c * a[p] - s * a[q], s * a[p] + c * a[q]
    a[:, p], a[:, q] = a[p].copy(), a[q].copy()
    v[p], v[q] = c * v[p] - s * v[q], s * v[p] + c * v[q]
    a[p, p], a[q, q], a[p, q], a[q, p] = pp - t * pq, qq + t * pq, 0, 0


def affinity(d: Array) -> Array:
    return 1 / ((d + 0.05) * np.sqrt(d + 0.05))


def ring(t: Array) -> Array:
    """Of (nodes, 12, lanes)."""
    p = t[:, 0:4] + t[:, 4:8] + t[:, 8:12]
    return (p[:, 0] + p[:, 2]) + (p[:, 1] + p[:, 3])


def tensor_of(slope: Array) -> Array:
    return slope[..., [0, 1, 2, 0, 0, 1]] * slope[..., [0, 1, 2, 1, 2, 2]]


def trace(v: Array) -> Array:
    return v[..., 0:1] + v[..., 1:2] + v[..., 2:3]


def across(offset: Array, tensor: Array) -> Array:
    t = tensor_of(offset) * tensor[..., :6]
    return trace(t) + trace(t[..., 3:]) * 2
