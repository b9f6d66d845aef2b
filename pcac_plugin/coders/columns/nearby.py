"""Approximately nearest points, found beside each point on three shifted Morton curves (spec/columns.md, "In space").

The curves are linked lists from which points are taken out, so the search adapts to any density.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.neighbors import NEIGHBORS, Neighbors, lagged_slots
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.morton import morton_keys
from pcac_plugin.numerics.voxels import sort_keys

_CELLS = 1 << 13  # along each axis
_SHIFTS = (0, 2731, 5461)  # thirds of the grid, so that the curves' seams never coincide
_DIRECTIONS = 2 * len(_SHIFTS)  # backward and forward on each curve
_REACH = 6  # candidates in each direction
_FAR = 2.0**40  # the distance to a missing neighbour
_HUGE = 2.0**100  # coordinates from this size count as 0
_SAMPLE = 1024  # points that set the grid's extent,
_OUTLIERS = 128  # less one in so many at each end


class _Curves(NamedTuple):
    """Points are numbered along the first curve, so near ones are near in memory. A last, far one ends each list."""

    given_index: np.ndarray  # [point] its index among the points as they were given
    coordinates: np.ndarray  # float32 [point, axis]
    links: np.ndarray  # int32 [point, direction]: the next point that is still on the curve
    candidates: np.ndarray  # int32 [direction, reach]: the points beside the one last taken out


def nearest_earlier(points: np.ndarray, lane_count: int) -> Neighbors:
    """For (N, 3) float64 points by slot: about the nearest ones of earlier steps, nearest first."""
    curves, slots = _curves(points), lagged_slots(len(points), lane_count)
    nearest, distances = slots[:NEIGHBORS].T.copy(), np.full((slots.shape[1], NEIGHBORS), _FAR, np.float32)
    point_of_slot = np.empty(len(points), np.int32)
    point_of_slot[curves.given_index] = np.arange(len(points), dtype=np.int32)
    _search(curves, point_of_slot, lane_count, nearest, distances)
    slots[:NEIGHBORS] = nearest.T
    return Neighbors(slots, distances.T.copy())


def chain_order(points: np.ndarray) -> np.ndarray:
    """An order of (N, 3) float64 points that always moves on to about the nearest one left."""
    order = np.empty(len(points), np.int64)
    _walk(_curves(points), order)
    return order


def _normalized(points: np.ndarray) -> np.ndarray:
    """Float32 coordinates in 0.._CELLS. The grid is twice as wide as nearly all points, and the rest are pulled in."""
    with np.errstate(all="ignore"):
        points = np.where(np.abs(points) < _HUGE, points, 0.0)
        sample = np.sort(points[:: len(points) // _SAMPLE + 1], axis=0)
        low, high = sample[len(sample) // _OUTLIERS], sample[-1 - len(sample) // _OUTLIERS]
        points -= (low + high) / 2
        points *= _CELLS / 2 / max((high - low).max(), 1 / _HUGE)
        points += _CELLS / 2
        return np.clip(points, 0, _CELLS, out=points).astype(np.float32, order="C")


def _curves(points: np.ndarray) -> _Curves:
    coordinates, end = _normalized(points), len(points)
    given_index = sort_keys(morton_keys(coordinates.astype(np.int32)))[1]
    coordinates = np.concatenate([coordinates.take(given_index, axis=0), np.full((1, 3), _FAR, np.float32)])
    links, cells = np.full((end + 1, _DIRECTIONS), end, np.int32), coordinates[:end].astype(np.int32)
    for curve, shift in enumerate(_SHIFTS):
        order = sort_keys(morton_keys(cells + shift))[1] if shift else np.arange(end)
        links[order[1:], 2 * curve], links[order[:-1], 2 * curve + 1] = order[:-1], order[1:]
    return _Curves(given_index, coordinates, links, np.empty((_DIRECTIONS, _REACH), np.int32))


@kernel
def _search(
    curves: _Curves, point_of_slot: np.ndarray, lane_count: int, nearest: np.ndarray, distances: np.ndarray
) -> None:
    """Fill in `nearest` and `distances`, both [slot, neighbour]. Slots leave the curves from last to first."""
    for slot in range(len(point_of_slot) - 1, -1, -1):
        _take_out(curves, point_of_slot[slot])
        step_start = slot - slot % lane_count
        for other in curves.candidates.flat:
            distance = _distance(curves.coordinates, point_of_slot[slot], other)
            if distance < distances[slot, NEIGHBORS - 1] and curves.given_index[other] < step_start:
                _insert(nearest[slot], distances[slot], curves.given_index[other], distance)


@inline
def _insert(nearest: np.ndarray, distances: np.ndarray, other: int, distance: float) -> None:
    """Put a slot into a list that is sorted by distance, unless it is there already."""
    place, is_listed = 0, False
    for neighbor in range(NEIGHBORS):
        place += int(distances[neighbor] <= distance)
        is_listed |= (nearest[neighbor] == other) & (distances[neighbor] == distance)
    if not is_listed:
        for neighbor in range(NEIGHBORS - 1, 0, -1):
            source = neighbor - int(neighbor > place)
            nearest[neighbor], distances[neighbor] = nearest[source], distances[source]
        nearest[place], distances[place] = other, distance


@kernel
def _walk(curves: _Curves, order: np.ndarray) -> None:
    point = 0
    for place in range(len(order)):
        order[place], nearest, least = curves.given_index[point], point, _FAR
        _take_out(curves, point)
        for other in curves.candidates.flat:
            distance = _distance(curves.coordinates, point, other)
            if distance < least:
                nearest, least = int(other), distance
        point = nearest


@inline
def _take_out(curves: _Curves, point: int) -> None:
    """Unlink a point and list those beside it. The directions are followed together, so that their loads overlap."""
    links, candidates, end = curves.links, curves.candidates, len(curves.given_index)
    for direction in range(_DIRECTIONS):
        candidates[direction, 0] = other = links[np.uint32(point), direction]
        if other != end:
            opposite = direction ^ 1
            links[np.uint32(other), opposite] = links[np.uint32(point), opposite]
    for reach in range(1, _REACH):
        for direction in range(_DIRECTIONS):
            candidates[direction, reach] = links[np.uint32(candidates[direction, reach - 1]), direction]


@inline
def _distance(coordinates: np.ndarray, first: int, second: int) -> float:
    """The square of the distance between two points."""
    a, b = coordinates[np.uint32(first)], coordinates[np.uint32(second)]
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return x * x + y * y + z * z
