"""Near points, looked for beside each point along three shifted Morton curves (spec/columns.md).

The curves are linked lists from which points are taken out, so the search adapts to any density.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.lanes import NEIGHBORS, Neighbors, lagged_slots
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.morton import morton_keys
from pcac_plugin.numerics.voxels import sort_keys

_CELLS = 1 << 13  # along each axis
_SHIFTS = (0, 2731, 5461)  # thirds of the grid, so that the curves' seams never coincide
_WAYS = 2 * len(_SHIFTS)
_REACH = 6  # candidates on each side, on each curve
_FAR = 2.0**40


class _Curves(NamedTuple):
    """Points are numbered along the first curve, so near ones are near in memory. A last, far one ends each list."""

    source: np.ndarray  # [point] its row among those given
    placed: np.ndarray  # float32 [point, axis]
    links: np.ndarray  # int32 [point, way]: its predecessor and successor on each curve
    beside: np.ndarray  # int32 [way, reach]: the candidates of the point in hand


def nearest_earlier(points: np.ndarray, lanes: int) -> Neighbors:
    """For (N, 3) float64 points by slot: about the nearest ones of earlier steps, nearest first."""
    curves, slots = _curves(points), lagged_slots(len(points), lanes)
    found = Neighbors(slots[:NEIGHBORS].T.copy(), np.full((slots.shape[1], NEIGHBORS), _FAR, np.float32))
    point_of = np.empty(len(points), np.int32)
    point_of[curves.source] = np.arange(len(points), dtype=np.int32)
    _search(curves, point_of, lanes, found)
    slots[:NEIGHBORS] = found.slots.T
    return Neighbors(slots, found.distances.T.copy())


def chain_order(points: np.ndarray) -> np.ndarray:
    """An order of (N, 3) float64 points that always moves on to about the nearest one left."""
    order = np.empty(len(points), np.int64)
    _walk(_curves(points), order)
    return order


def _place(points: np.ndarray) -> np.ndarray:
    """Float32 coordinates in 0.._CELLS. The grid is twice as wide as nearly all points, and the rest are pulled in."""
    with np.errstate(all="ignore"):
        points = np.where(np.abs(points) < 2.0**100, points, 0.0)
        sample = np.sort(points[:: len(points) // 1024 + 1], axis=0)
        low, high = sample[len(sample) // 128], sample[-1 - len(sample) // 128]
        points -= (low + high) / 2
        points *= _CELLS / 2 / max((high - low).max(), 2.0**-100)
        points += _CELLS / 2
        return np.clip(points, 0, _CELLS, out=points).astype(np.float32, order="C")


def _curves(points: np.ndarray) -> _Curves:
    placed, end = _place(points), len(points)
    source = sort_keys(morton_keys(placed.astype(np.int32)))[1]
    placed = np.concatenate([placed.take(source, axis=0), np.full((1, 3), _FAR, np.float32)])
    links, cells = np.full((end + 1, _WAYS), end, np.int32), placed[:end].astype(np.int32)
    for curve, shift in enumerate(_SHIFTS):
        order = sort_keys(morton_keys(cells + shift))[1] if shift else np.arange(end)
        links[order[1:], 2 * curve], links[order[:-1], 2 * curve + 1] = order[:-1], order[1:]
    return _Curves(source, placed, links, np.empty((_WAYS, _REACH), np.int32))


@kernel
def _search(curves: _Curves, point_of: np.ndarray, lanes: int, neighbors: Neighbors) -> None:
    """Here the tables are [slot, neighbour]."""
    for slot in range(len(point_of) - 1, -1, -1):
        _take_out(curves, point_of[slot])
        for other in curves.beside.flat:
            distance = _distance(curves.placed, point_of[slot], other)
            if distance < neighbors.distances[slot, NEIGHBORS - 1] and curves.source[other] < slot - slot % lanes:
                _insert(neighbors, slot, curves.source[other], distance)


@inline
def _insert(neighbors: Neighbors, slot: int, other: int, distance: float) -> None:
    slots, distances = neighbors
    place, known = 0, False
    for neighbor in range(NEIGHBORS):
        place += int(distances[slot, neighbor] <= distance)
        known |= (slots[slot, neighbor] == other) & (distances[slot, neighbor] == distance)
    if not known:
        for neighbor in range(NEIGHBORS - 1, 0, -1):
            source = neighbor - int(neighbor > place)
            slots[slot, neighbor], distances[slot, neighbor] = slots[slot, source], distances[slot, source]
        slots[slot, place], distances[slot, place] = other, distance


@kernel
def _walk(curves: _Curves, order: np.ndarray) -> None:
    point = 0
    for turn in range(len(order)):
        order[turn], best, least = curves.source[point], point, _FAR
        _take_out(curves, point)
        for other in curves.beside.flat:
            distance = _distance(curves.placed, point, other)
            if distance < least:
                best, least = int(other), distance
        point = best


@inline
def _take_out(curves: _Curves, point: int) -> None:
    """Unlink a point and list those beside it. The ways are followed together, so that their loads overlap."""
    links, beside, end = curves.links, curves.beside, len(curves.source)
    for way in range(_WAYS):
        beside[way, 0] = other = links[np.uint32(point), way]
        if other != end:
            links[np.uint32(other), way ^ 1] = links[np.uint32(point), way ^ 1]
    for reach in range(1, _REACH):
        for way in range(_WAYS):
            beside[way, reach] = links[np.uint32(beside[way, reach - 1]), way]


@inline
def _distance(placed: np.ndarray, first: int, second: int) -> float:
    a, b = np.uint32(first), np.uint32(second)
    x, y, z = placed[a, 0] - placed[b, 0], placed[a, 1] - placed[b, 1], placed[a, 2] - placed[b, 2]
    return x * x + y * y + z * z
