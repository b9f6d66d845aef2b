"""Each node's nearest neighbours, found among the 27 grid cells around it (spec/graph.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_copy, aligned_empty, aligned_zeros
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    fill16,
    floor,
    load12,
    load16,
    maximum,
    minimum,
    store,
    transpose,
    where_less,
)
from pcac_plugin.numerics.sorted_keys import WINDOW, count_below
from pcac_plugin.numerics.voxels import raster_keys, sort_keys

NEIGHBORS = 12
DISTANCE_UNIT = 256  # a squared distance of one spacing
FAR = 16383  # the distance to a missing neighbour, which is listed as the node itself

_GROUP = 32  # nodes of a cell that share one list of candidates
_RUN = 64  # most candidates from one run of three cells, which keeps crowded cells linear
_SLOTS = 1024  # room for the candidates of nine runs; a power of two, so that a slot fits below a distance
_ROW_LENGTH = _SLOTS + 5 * LANES  # so that rows do not crowd the same lines of the cache
_NONE = np.float32(FAR * _SLOTS)  # the sort key of no candidate
_X, _Y, _Z, _NODE, _SLOT = _ROWS = range(5)  # of the list of candidates
_RUNS, _CAUSAL_RUNS = 9, 5  # the later four hold only later nodes
_END_KEY, _END_CELLS = 1 << 62, WINDOW  # beyond every key, so that no search runs off the cells
_NOWHERE = -1000  # an x that is too far to be chosen
_Four = tuple[Vector, Vector, Vector, Vector]


class Neighborhood(NamedTuple):
    """Nodes renumbered in the raster order of their cells. The tables have one spare row."""

    order: np.ndarray  # [node] its number before
    positions: np.ndarray  # [axis, node]
    neighbors: np.ndarray  # [node, NEIGHBORS] int32, nearest first
    distances: np.ndarray  # [node, NEIGHBORS] int16, squared


class _CellSearch(NamedTuple):
    """Working arrays. A run is three cells in a line along z, whose nodes are consecutive.

    The nearest are chosen for a batch of nodes together, with one in each lane.
    """

    cell_keys: np.ndarray  # [cell] of those that are occupied
    cell_starts: np.ndarray  # [cell] its first node
    run_offsets: np.ndarray  # [run] the key of its middle cell, less that of the cell in hand
    run_cursors: np.ndarray  # [run] the cell where it last started
    candidates: np.ndarray  # [row, slot]
    nodes: np.ndarray  # [lane, slot] the candidates of each node in the batch
    contenders: np.ndarray  # [lane, slot] their sort keys: a distance and then the slot, so that the earlier wins a tie
    square: np.ndarray  # some of those keys, on their way between rows and lanes
    chosen_slots: np.ndarray  # [lane, rank]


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
        nodes=aligned_zeros((LANES, _ROW_LENGTH)),
        contenders=aligned_copy(np.full((LANES, _ROW_LENGTH), _NONE)),
        square=aligned_zeros((LANES, LANES)),
        chosen_slots=aligned_zeros((LANES, NEIGHBORS), np.int32),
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
                low, high = _find_run(cell_keys, cell_keys[cell] + offsets[run], cursors[run])
                cursors[run] = low
                begin = max(starts[low], first - _GROUP) if offsets[run] == 0 else starts[low]
                listed = _add_candidates(found.positions, begin, min(starts[high], begin + _RUN), candidates, listed)
            store(candidates, (_X, listed), fill16(_NOWHERE))
            for node in range(first, min(first + _GROUP, starts[cell + 1])):
                _measure(found, node, causal, search, listed)
                longest = max(longest, listed)
                if node % LANES == LANES - 1 or node == len(keys) - 1:
                    _choose_nearest(search, longest)
                    _report(found, search, node - node % LANES, node + 1)
                    longest = 0


@inline
def _find_run(cell_keys: np.ndarray, middle: int, cursor: int) -> tuple[np.uint64, np.uint64]:
    """The first occupied cell of the run about this key, and the one after its last."""
    low = cursor + count_below(cell_keys, cursor, middle - 1)  # the usual steps, without a branch to mispredict
    while cell_keys[np.uint64(low)] < middle - 1:
        low += 1
    return np.uint64(low), np.uint64(low + count_below(cell_keys, low, middle + 2))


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
    candidates, lane = search.candidates, np.uint64(node % LANES)
    for at in range(0, listed, LANES):
        x = load16(candidates, (_X, at)) - found.positions[_X, node]
        y = load16(candidates, (_Y, at)) - found.positions[_Y, node]
        z = load16(candidates, (_Z, at)) - found.positions[_Z, node]
        distance = minimum(floor((x * x + y * y + z * z) * DISTANCE_UNIT), FAR)
        later = load16(candidates, (_NODE, at)) - node
        distance = where_less(0, -later if causal else abs(later), distance, FAR)
        store(search.nodes, (lane, at), load16(candidates, (_NODE, at)))
        store(search.contenders, (lane, at), distance * _SLOTS + load16(candidates, (_SLOT, at)))


@inline
def _choose_nearest(search: _CellSearch, longest: int) -> None:
    """An insertion sort in each lane. It clears the contenders, and leaves each node's lowest in a row of `square`."""
    square, none = search.square, fill16(_NONE)
    low = middle = high = (none, none, none, none)
    for at in range(0, longest, LANES):
        transpose(search.contenders, (0, at), square, (0, 0))
        for lane in range(LANES):
            store(search.contenders, (lane, at), none)
        for entry in range(min(LANES, longest - at)):
            low, keys = _insert(low, load16(square, entry))
            middle, keys = _insert(middle, keys)
            high, _ = _insert(high, keys)
    for rank, keys in enumerate(low + middle + high):
        store(square, rank, keys)
    transpose(square, (0, 0), square, (0, 0))


@inline
def _insert(four: _Four, keys: Vector) -> tuple[_Four, Vector]:
    """The lowest four of five, in order, and the fifth. They stay in registers, as an array's would not."""
    a, b, c, d = four
    lowest = minimum(a, keys), maximum(a, minimum(b, keys)), maximum(b, minimum(c, keys)), maximum(c, minimum(d, keys))
    return lowest, maximum(d, keys)


@inline
def _report(found: Neighborhood, search: _CellSearch, first: int, end: int) -> None:
    square, slots = search.square, search.chosen_slots
    for lane in range(end - first):
        distances = floor(load12(square, lane) * (1 / _SLOTS))
        store(found.distances, first + lane, distances)
        store(slots, lane, load12(square, lane) - distances * _SLOTS)
    for lane in range(end - first):
        for k in range(NEIGHBORS):
            square[np.uint64(lane), k] = search.nodes[np.uint64(lane), np.uint32(slots[np.uint64(lane), k])]
    for lane in range(end - first):
        node = first + lane
        store(found.neighbors, node, where_less(load12(found.distances, node), FAR, load12(square, lane), node))
