"""Each node's nearest neighbours, found among the 27 grid cells around it (spec/graph.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import LANES, aligned_zeros, fill16, floor, load16, lowest, minimum, store, where_less
from pcac_plugin.numerics.voxels import raster_keys, sort_keys

NEIGHBORS = 12
DISTANCE_UNIT = 256  # a squared distance of one spacing
FAR = 16383  # the distance to a missing neighbour, which is listed as the node itself

_GROUP = 32  # nodes of a cell that share one list of candidates
_RUN = 64  # most candidates from one run of three cells, which keeps crowded cells linear
_SLOTS = 1024


class Neighborhood(NamedTuple):
    """Nodes renumbered in the raster order of their cells. The tables have one spare row."""

    order: np.ndarray  # [node] its number before
    positions: np.ndarray  # [axis, node]
    neighbors: np.ndarray  # [node, NEIGHBORS] int32, nearest first
    distances: np.ndarray  # [node, NEIGHBORS] int16, squared


def nearest(positions: np.ndarray, causal: bool = False) -> Neighborhood:
    """Neighbours for (3, N) float32 positions in units of their spacing; if `causal`, earlier nodes only."""
    count = positions.shape[1]
    keys, x_step, y_step = raster_keys((positions.astype(np.int32) >> 1).T)
    keys, order = sort_keys(keys)
    placed = np.zeros((3, count + LANES), np.float32)
    for axis in range(3):
        positions[axis].take(order, out=placed[axis, :count], mode="clip")
    shape = (count + 1, NEIGHBORS)
    found = Neighborhood(order, placed, np.empty(shape, np.int32), np.empty(shape, np.int16))
    offsets = np.array([x * x_step + y * y_step for x in (-1, 0, 1) for y in (-1, 0, 1)][: 5 if causal else 9])
    candidates = aligned_zeros((5, _SLOTS))
    candidates[4] = np.arange(_SLOTS)
    cells = np.empty((2, count + 4), np.int64)
    _search(keys, offsets, found, causal, cells, np.zeros(9, np.int64), candidates, np.zeros(LANES, np.int32))
    return found


@kernel
def _search(
    keys: np.ndarray,
    offsets: np.ndarray,
    found: Neighborhood,
    causal: bool,
    cells: np.ndarray,
    cursors: np.ndarray,
    candidates: np.ndarray,
    slots: np.ndarray,
) -> None:
    cell_keys, starts, count = cells[0], cells[1], 0
    for node in range(len(keys)):
        cell_keys[count], starts[count] = keys[node], node
        count += node == 0 or keys[node] != keys[node - 1]
    for spare in range(count, count + 4):
        cell_keys[spare], starts[spare] = 1 << 62, len(keys)
    for cell in range(count):
        for first in range(starts[cell], starts[cell + 1], _GROUP):
            listed = 0
            for run in range(len(offsets)):
                middle, low = cell_keys[cell] + offsets[run], cursors[run]
                low += cell_keys[low] < middle - 1  # the usual steps, without a branch to mispredict
                low += cell_keys[low] < middle - 1
                while cell_keys[low] < middle - 1:
                    low += 1
                cursors[run] = high = low
                for step in range(3):
                    high += cell_keys[low + step] <= middle + 1
                begin = max(starts[low], first - _GROUP) if offsets[run] == 0 else starts[low]
                listed = _list(found.positions, begin, min(starts[high], begin + _RUN), candidates, listed)
            store(candidates, (0, listed), fill16(-1000))  # too far to be chosen
            for node in range(first, min(first + _GROUP, starts[cell + 1])):
                _choose(found, node, causal, candidates, listed, slots)


@inline
def _list(positions: np.ndarray, begin: int, end: int, candidates: np.ndarray, listed: int) -> int:
    """Append nodes begin..end-1 to the candidates' x, y, z and number."""
    at = 0
    while True:
        for axis in range(3):
            store(candidates, (axis, listed + at), load16(positions, (axis, begin + at)))
        store(candidates, (3, listed + at), load16(candidates, (4, at)) + begin)
        at += LANES
        if at >= end - begin:
            return listed + end - begin


@inline
def _choose(
    found: Neighborhood, node: int, causal: bool, candidates: np.ndarray, listed: int, slots: np.ndarray
) -> None:
    """Sort the candidates by one number that holds distance and slot, so that ties go to the earlier node."""
    best = fill16(FAR * _SLOTS)
    for at in range(0, listed, LANES):
        x = load16(candidates, (0, at)) - found.positions[0, node]
        y = load16(candidates, (1, at)) - found.positions[1, node]
        z = load16(candidates, (2, at)) - found.positions[2, node]
        distance = minimum(floor((x * x + y * y + z * z) * DISTANCE_UNIT), FAR)
        later = load16(candidates, (3, at)) - node
        distance = where_less(0, -later if causal else abs(later), distance, FAR)
        best = lowest(best, distance * _SLOTS + load16(candidates, (4, at)))
    store(slots, 0, best)
    store(found.distances, node, best * (1 / _SLOTS))
    for k in range(NEIGHBORS):
        found.neighbors[node, k] = candidates[3, slots[k] & (_SLOTS - 1)] if slots[k] < FAR * _SLOTS else node
