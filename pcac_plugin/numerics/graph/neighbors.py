"""Each node's nearest neighbours, found among the 27 grid cells around it (spec/graph.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_empty, aligned_zeros
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    fill8,
    fill16,
    floor,
    join,
    load8,
    load16,
    maximum,
    minimum,
    store,
    where_less,
)
from pcac_plugin.numerics.voxels import raster_keys, sort_keys

NEIGHBORS = 12
DISTANCE_UNIT = 256  # a squared distance of one spacing
FAR = 16383  # the distance to a missing neighbour, which is listed as the node itself

_GROUP = 32  # nodes of a cell that share one list of candidates
_RUN = 64  # most candidates from one run of three cells, which keeps crowded cells linear
_SLOTS = 1024  # room for the candidates of nine runs; a power of two, so that a slot fits below a distance
_ROW_LENGTH = _SLOTS + 5 * LANES  # so that rows do not crowd the same lines of the cache
_BATCH = 8  # nodes whose nearest are chosen together, one in each lane
_NONE = np.float32(FAR * _SLOTS)  # the sort key of no candidate
_X, _Y, _Z, _NODE, _SLOT = _ROWS = range(5)  # of the list of candidates
_RUNS, _CAUSAL_RUNS = 9, 5  # the later four hold only later nodes
_END_KEY, _END_CELLS = 1 << 62, 4  # beyond every key, so that no search runs off the cells
_NOWHERE = -1000  # an x that is too far to be chosen
_Four = tuple[Vector, Vector, Vector, Vector]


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
    nodes: np.ndarray  # [lane, slot] the candidates of each node in the batch
    contenders: np.ndarray  # [slot, lane] their sort keys: a distance and then the slot, so that the earlier wins a tie
    chosen: np.ndarray  # [rank, lane] the lowest of those


def nearest(positions: np.ndarray, causal: bool = False) -> Neighborhood:
    """Neighbours for (3, N) float32 positions in units of their spacing; if `causal`, earlier nodes only."""
    count = positions.shape[1]
    keys, x_step, y_step = raster_keys((positions.astype(np.int32) >> 1).T)
    keys, order = sort_keys(keys)
    placed = aligned_zeros((3, count + LANES))
    for axis in range(3):
        positions[axis].take(order, out=placed[axis, :count], mode="clip")
    shape = (count + 1, NEIGHBORS)
    found = Neighborhood(order, placed, aligned_empty(shape, np.int32), aligned_empty(shape, np.int16))
    offsets = [x * x_step + y * y_step for x in (-1, 0, 1) for y in (-1, 0, 1)]
    search = _CellSearch(
        cell_keys=np.empty(count + _END_CELLS, np.int64),
        cell_starts=np.empty(count + _END_CELLS, np.int64),
        run_offsets=np.array(offsets[: _CAUSAL_RUNS if causal else _RUNS]),
        run_cursors=np.zeros(_RUNS, np.int64),
        candidates=aligned_zeros((len(_ROWS), _ROW_LENGTH)),
        nodes=aligned_zeros((_BATCH, _ROW_LENGTH)),
        contenders=np.full((_SLOTS, _BATCH), _NONE),
        chosen=aligned_zeros((NEIGHBORS, _BATCH)),
    )
    search.candidates[_SLOT] = np.arange(_ROW_LENGTH)
    _find_neighbors(keys, found, causal, search)
    return found


@kernel
def _find_neighbors(keys: np.ndarray, found: Neighborhood, causal: bool, search: _CellSearch) -> None:
    (cell_keys, starts, offsets, cursors, candidates), cells, longest = search[:5], 0, 0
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
                _measure(found, node, causal, search, listed)
                longest = max(longest, listed)
                if node % _BATCH == _BATCH - 1 or node == len(keys) - 1:
                    _choose_nearest(search, longest)
                    _report(found, search, node - node % _BATCH, node + 1)
                    longest = 0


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
def _measure(found: Neighborhood, node: int, causal: bool, search: _CellSearch, listed: int) -> None:
    """Set the sort keys of a node's candidates."""
    candidates, lane = search.candidates, np.uint64(node % _BATCH)
    for at in range(0, listed, LANES):
        x = load16(candidates, (_X, at)) - found.positions[_X, node]
        y = load16(candidates, (_Y, at)) - found.positions[_Y, node]
        z = load16(candidates, (_Z, at)) - found.positions[_Z, node]
        distance = minimum(floor((x * x + y * y + z * z) * DISTANCE_UNIT), FAR)
        later = load16(candidates, (_NODE, at)) - node
        distance = where_less(0, -later if causal else abs(later), distance, FAR)
        keys = distance * _SLOTS + load16(candidates, (_SLOT, at))
        store(search.nodes, (lane, at), load16(candidates, (_NODE, at)))
        for slot in range(LANES):
            search.contenders[np.uint64(at + slot), lane] = keys[slot]


@inline
def _choose_nearest(search: _CellSearch, longest: int) -> None:
    """An insertion sort in each lane, which also clears the contenders."""
    low = middle = high = (fill8(_NONE), fill8(_NONE), fill8(_NONE), fill8(_NONE))
    for entry in range(longest):
        low, keys = _insert(low, load8(search.contenders, entry))
        middle, keys = _insert(middle, keys)
        high, _ = _insert(high, keys)
        store(search.contenders, entry, fill8(_NONE))
    for third, (a, b, c, d) in enumerate((low, middle, high)):
        store(search.chosen, 4 * third, join(a, b, c, d))


@inline
def _insert(four: _Four, keys: Vector) -> tuple[_Four, Vector]:
    """The lowest four of five, in order, and the fifth. They stay in registers, as an array's would not."""
    a, b, c, d = four
    lowest = minimum(a, keys), maximum(a, minimum(b, keys)), maximum(b, minimum(c, keys)), maximum(c, minimum(d, keys))
    return lowest, maximum(d, keys)


@inline
def _report(found: Neighborhood, search: _CellSearch, first: int, end: int) -> None:
    for node in range(first, end):
        row, lane = np.uint64(node), np.uint64(node - first)
        for k in range(NEIGHBORS):
            key = np.int32(search.chosen[k, lane])
            other = np.int32(search.nodes[lane, np.uint64(key & (_SLOTS - 1))])
            found.neighbors[row, k], found.distances[row, k] = other if key < FAR * _SLOTS else node, key // _SLOTS
