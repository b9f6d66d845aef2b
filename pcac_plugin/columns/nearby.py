"""Near points, looked for beside each point along three shifted Morton curves (spec/columns.md).

The curves are linked lists from which points are taken out, so the search adapts to any density.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.columns.lanes import NEIGHBORS, Neighbors, lagged_slots
from pcac_plugin.compute.jit import inline, kernel
from pcac_plugin.geometry.voxels import sort_keys

_CELLS = 1 << 13  # along each axis
_SHIFTS = (0, 2731, 5461)  # thirds of the grid, so that the curves' seams never coincide
_REACH = 6  # candidates on each side, on each curve
_FAR = 2.0**40
_SPREAD = np.sum([(np.arange(1 << 14) >> bit & 1) << 3 * bit for bit in range(14)], axis=0)


def nearest_earlier(points: np.ndarray, lanes: int) -> Neighbors:
    """For (N, 3) float64 points by slot: about the nearest ones of earlier steps, nearest first."""
    placed = _place(points)
    slots = lagged_slots(len(points), lanes)
    found = Neighbors(slots[:NEIGHBORS].T.copy(), np.full((slots.shape[1], NEIGHBORS), _FAR, np.float32))
    _search(placed, _curves(placed), lanes, found)
    slots[:NEIGHBORS] = found.slots.T
    return Neighbors(slots, found.distances.T.copy())


def chain_order(points: np.ndarray) -> np.ndarray:
    """An order of (N, 3) float64 points that always moves on to about the nearest one left."""
    placed = _place(points)
    local = sort_keys(morton_keys(placed.astype(np.int64)))[1]  # keeps the walk within the cache
    placed, order = placed[local], np.empty(len(points), np.int64)
    _walk(placed, _curves(placed), order)
    return local[order]


def morton_keys(cells: np.ndarray) -> np.ndarray:
    """The interleaved bits of (N, 3) integers in 0..2^20-1, those of the first axis highest."""
    if cells.max(initial=0) >= len(_SPREAD):
        return morton_keys(cells >> 10) << 30 | morton_keys(cells & 1023)
    return _SPREAD[cells[:, 0]] << 2 | _SPREAD[cells[:, 1]] << 1 | _SPREAD[cells[:, 2]]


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


def _curves(placed: np.ndarray) -> np.ndarray:
    """int32 (N, curve, side): each point's predecessor and successor, or -1."""
    links = np.full((len(placed), len(_SHIFTS), 2), -1, np.int32)
    cells = placed.astype(np.int64)
    for curve, shift in enumerate(_SHIFTS):
        order = sort_keys(morton_keys(cells + shift))[1]
        links[order[1:], curve, 0], links[order[:-1], curve, 1] = order[:-1], order[1:]
    return links


@kernel
def _search(placed: np.ndarray, links: np.ndarray, lanes: int, neighbors: Neighbors) -> None:
    """Here the tables are [slot, neighbour]."""
    for slot in range(len(placed) - 1, -1, -1):
        _unlink(links, slot)
        step_start = slot - slot % lanes
        for curve in range(links.shape[1]):
            for side in range(2):
                other = int(links[slot, curve, side])
                for _ in range(_REACH):
                    if other < 0:
                        break
                    distance = _distance(placed, slot, other)
                    if distance < neighbors.distances[slot, NEIGHBORS - 1] and other < step_start:
                        _insert(neighbors, slot, other, distance)
                    other = int(links[other, curve, side])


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
def _walk(placed: np.ndarray, links: np.ndarray, order: np.ndarray) -> None:
    point = 0
    for turn in range(len(order)):
        order[turn] = point
        _unlink(links, point)
        best, least = point, _FAR
        for curve in range(links.shape[1]):
            for side in range(2):
                other = int(links[point, curve, side])
                for _ in range(_REACH):
                    if other < 0:
                        break
                    distance = _distance(placed, point, other)
                    if distance < least:
                        best, least = other, distance
                    other = int(links[other, curve, side])
        point = best


@inline
def _unlink(links: np.ndarray, point: int) -> None:
    for curve in range(links.shape[1]):
        for side in range(2):
            if links[point, curve, side] >= 0:
                links[links[point, curve, side], curve, 1 - side] = links[point, curve, 1 - side]


@inline
def _distance(placed: np.ndarray, a: int, b: int) -> float:
    x, y, z = placed[a, 0] - placed[b, 0], placed[a, 1] - placed[b, 1], placed[a, 2] - placed[b, 2]
    return x * x + y * y + z * z
