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
_SLOTS = 1024  # room for the candidates of nine runs; a power of two, so that a slot fits below a distance
_X, _Y, _Z, _NODE, _SLOT = _ROWS = range(5)  # of the list of candidates
_RUNS, _CAUSAL_RUNS = 9, 5  # the later four hold only later nodes
_END_KEY, _END_CELLS = 1 << 62, 4  # beyond every key, so that no search runs off the cells
_NOWHERE = -1000  # an x that is too far to be chosen


class Neighborhood(NamedTuple):
    """Nodes renumbered in the raster order of their cells. The tables have one spare row."""

    order: np.ndarray  # [node] its number before
    positions: np.ndarray  # [axis, node]
    neighbors: np.ndarray  # [node, NEIGHBORS] int32, nearest first
    distances: np.ndarray  # [node, NEIGHBORS] int16, squared


class _CellSearch(NamedTuple):
    """Working arrays. A run is three cells in a line along z, whose nodes are consecutive."""

    cell_keys: np.ndarray  # [cell] of those that are occupied
    cell_starts: np.ndarray  # [cell] its first node
    run_offsets: np.ndarray  # [run] the key of its middle cell, less that of the cell in hand
    run_cursors: np.ndarray  # [run] the cell where it last started
    candidates: np.ndarray  # [row, slot]
    chosen: np.ndarray  # the sort keys of one node's nearest candidates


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
    offsets = [x * x_step + y * y_step for x in (-1, 0, 1) for y in (-1, 0, 1)]
    search = _CellSearch(
        cell_keys=np.empty(count + _END_CELLS, np.int64),
        cell_starts=np.empty(count + _END_CELLS, np.int64),
        run_offsets=np.array(offsets[: _CAUSAL_RUNS if causal else _RUNS]),
        run_cursors=np.zeros(_RUNS, np.int64),
        candidates=aligned_zeros((len(_ROWS), _SLOTS)),
        chosen=np.zeros(LANES, np.int32),
    )
    search.candidates[_SLOT] = np.arange(_SLOTS)
    _find_neighbors(keys, found, causal, search)
    return found


@kernel
def _find_neighbors(keys: np.ndarray, found: Neighborhood, causal: bool, search: _CellSearch) -> None:
    (cell_keys, starts, offsets, cursors, candidates, chosen), cells = search, 0
    for node in range(len(keys)):
        cell_keys[cells], starts[cells] = keys[node], node
        cells += node == 0 or keys[node] != keys[node - 1]
    for spare in range(cells, cells + _END_CELLS):
        cell_keys[spare], starts[spare] = _END_KEY, len(keys)
    for cell in range(cells):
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
                listed = _add_candidates(found.positions, begin, min(starts[high], begin + _RUN), candidates, listed)
            store(candidates, (_X, listed), fill16(_NOWHERE))
            for node in range(first, min(first + _GROUP, starts[cell + 1])):
                _choose_nearest(found, node, causal, candidates, listed, chosen)


@inline
def _add_candidates(positions: np.ndarray, begin: int, end: int, candidates: np.ndarray, listed: int) -> int:
    """Append nodes begin..end-1, and return the new length of the list."""
    at = 0
    while True:
        for axis in range(3):
            store(candidates, (axis, listed + at), load16(positions, (axis, begin + at)))
        store(candidates, (_NODE, listed + at), load16(candidates, (_SLOT, at)) + begin)
        at += LANES
        if at >= end - begin:
            return listed + end - begin


@inline
def _choose_nearest(
    found: Neighborhood, node: int, causal: bool, candidates: np.ndarray, listed: int, chosen: np.ndarray
) -> None:
    """Sort the candidates by one key that holds distance and slot, so that ties go to the earlier node."""
    best = fill16(FAR * _SLOTS)
    for at in range(0, listed, LANES):
        x = load16(candidates, (_X, at)) - found.positions[_X, node]
        y = load16(candidates, (_Y, at)) - found.positions[_Y, node]
        z = load16(candidates, (_Z, at)) - found.positions[_Z, node]
        distance = minimum(floor((x * x + y * y + z * z) * DISTANCE_UNIT), FAR)
        later = load16(candidates, (_NODE, at)) - node
        distance = where_less(0, -later if causal else abs(later), distance, FAR)
        best = lowest(best, distance * _SLOTS + load16(candidates, (_SLOT, at)))
    store(chosen, 0, best)
    store(found.distances, node, best * (1 / _SLOTS))
    for k in range(NEIGHBORS):
        found.neighbors[node, k] = candidates[_NODE, chosen[k] & (_SLOTS - 1)] if chosen[k] < FAR * _SLOTS else node
