"""Steering: the graph follows the direction in which luma stays the same (spec/multiscale.md, "Steering").

Edges that cross a stripe or a border count as longer than those along it. So guesses continue such lines, and a
block's lowest frequencies vary across them.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.multiscale.hierarchy import MASS, Level, affinity
from pcac_plugin.coders.multiscale.quads import all_y, differences_at, dot, ring
from pcac_plugin.numerics.graph.neighbors import NEIGHBORS
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_empty, aligned_zeros
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    fill8,
    fill16,
    join,
    load4,
    load8,
    load12,
    load16,
    maximum,
    sqrt,
    store,
    transpose,
    where_less,
)
from pcac_plugin.numerics.structure_tensor import PARTS, XX, XY, XZ, YY, YZ, ZZ, across, parts_of, tensor_of, trace

STEEPNESS = PARTS  # a direction is the structure tensor of luma over its trace, and then that trace
NO_DIRECTIONS = np.empty((0, 8), np.float32)

_STRETCH = 6  # times its own, added to the squared length of an edge that runs straight across a line
_FLAT = np.float32(0.002)  # a squared slope, in steps, below which luma shows no direction
_BALANCE, _LEAST_KEPT = 2.5, 0.125  # how far weights move to the emptier side of a node, and what each keeps
_LEAST_SPREAD = np.float32(2**-7)  # added to squared distances, so that coincident nodes divide by no zero
_MISSING_WEIGHT = np.float32(2**-16)  # for a missing neighbour, which is the node itself at no distance
# Where these start in what is gathered about a node. A position is x, y, z and mass, and its ring has its neighbours'.
_RING, _NUMBERS, _POSITION, _DIRECTION, _GATHERED = 0, 48, 60, 64, 80


def steer(level: Level, colors: np.ndarray, sweeps: int, earlier: np.ndarray) -> tuple[Level, np.ndarray]:
    """The level with weights that follow these colours, and each node's direction, smoothed `sweeps` times.

    If the level was steered before, its weights and its `earlier` directions are overwritten.
    """
    shape, is_first = (len(colors), 8), not len(earlier)
    tensors, spare = aligned_empty(shape) if is_first else earlier, aligned_empty(shape)
    _find_tensors(level, colors, tensors)
    for _ in range(sweeps):
        _smooth(level, tensors, spare)
        tensors, spare = spare, tensors
    steered = level._replace(weights=aligned_empty(level.weights.shape)) if is_first else level
    rows, lanes = aligned_zeros((LANES, _GATHERED)), aligned_zeros((_GATHERED, LANES))
    _weigh_edges(steered, tensors, rows, lanes, aligned_zeros((LANES, LANES)))
    return steered, tensors


@inline
def block_direction(level: Level, directions: np.ndarray, first: int, end: int) -> Vector:
    """The mean direction of these nodes, which are a block's; zeros without steering."""
    mean = fill8(0)
    for node in range(first, end if len(directions) else first):
        mean = mean + load8(directions, node) * level.share[node]
    return mean


@inline
def coherence(direction: Vector) -> np.float32:
    """1 for parallel lines, and 0 where luma is flat or varies alike in all directions."""
    squares = direction * direction
    mixed = squares[XY] + squares[XZ] + squares[YZ]
    return max(
        np.float32(2) * trace(squares) + np.float32(4) * mixed - trace(direction) * trace(direction), np.float32(0)
    )


@inline
def stretched(x: Vector, y: Vector, z: Vector, lanes: np.ndarray, first: int, stretch: int) -> Vector:
    """An offset's squared length, plus `stretch` times that of its part across the lines of its lane's direction.

    The parts of the directions are the rows of `lanes` from `first`.
    """
    diagonal = load16(lanes, first + XX), load16(lanes, first + YY), load16(lanes, first + ZZ)
    tensor = (*diagonal, load16(lanes, first + XY), load16(lanes, first + XZ), load16(lanes, first + YZ))
    return x * x + y * y + z * z + across(x, y, z, tensor) * stretch


@kernel
def _find_tensors(level: Level, colors: np.ndarray, tensors: np.ndarray) -> None:
    """The outer product of each node's slope of luma with itself."""
    for node in range(len(colors)):
        offsets = differences_at(level, level.positions, node)
        spread = dot(offsets, offsets)
        scale = level.root_mass[node] * np.float32(2) / (spread[0] + spread[1] + spread[2] + _LEAST_SPREAD)
        slope = dot(all_y(differences_at(level, colors, node)), offsets) * scale
        store(tensors, node, join(tensor_of(slope), 0, 0))


@kernel
def _smooth(level: Level, tensors: np.ndarray, smoothed: np.ndarray) -> None:
    for node in range(len(tensors)):
        near, row, even, odd = level.neighbors, np.uint64(node), fill8(0), fill8(0)
        for k in range(0, NEIGHBORS, 2):
            even, odd = even + load8(tensors, near[row, k]), odd + load8(tensors, near[row, k + 1])
        store(smoothed, node, (even + odd) * (1 / NEIGHBORS))


@kernel
def _weigh_edges(level: Level, tensors: np.ndarray, rows: np.ndarray, lanes: np.ndarray, weights: np.ndarray) -> None:
    """Turn the tensors into directions, and set the level's weights by them, with a node in each lane."""
    for first in range(0, len(tensors), LANES):
        count = min(LANES, len(tensors) - first)
        for row in range(count):
            tensor = load8(tensors, first + row)
            store(tensors, first + row, join(parts_of(tensor / (trace(tensor) + _FLAT)), trace(tensor), 0))
            _gather(level, tensors, first + row, rows, row)
        for column in range(0, _GATHERED, LANES):
            transpose(rows, (0, column), lanes, (column, 0))
        _balance(lanes, weights, _weigh_by_length(lanes, weights))
        transpose(weights, (0, 0), rows, (0, 0))
        for row in range(count):
            store(level.weights, first + row, load12(rows, row))


@inline
def _gather(level: Level, directions: np.ndarray, node: int, rows: np.ndarray, row: int) -> None:
    for third, positions in enumerate(ring(level, level.positions, node)):
        store(rows, (row, _RING + third * LANES), positions)
    store(rows, (row, _NUMBERS), join(load12(level.neighbors, node) - node, load4(level.positions, node)))
    store(rows, (row, _DIRECTION), join(load8(directions, node), fill8(0)))


@inline
def _offset(lanes: np.ndarray, k: int, axis: int) -> Vector:
    """From each lane's node to its neighbour k."""
    return load16(lanes, _RING + 4 * k + axis) - load16(lanes, _POSITION + axis)


@inline
def _weigh_by_length(lanes: np.ndarray, weights: np.ndarray) -> tuple[Vector, Vector, Vector, Vector]:
    """Returns the weighted means of the edges' x, y, z and squared length."""
    total = sum_x = sum_y = sum_z = squares = fill16(0)
    for k in range(NEIGHBORS):
        x, y, z = _offset(lanes, k, 0), _offset(lanes, k, 1), _offset(lanes, k, 2)
        root_mass = sqrt(load16(lanes, _RING + 4 * k + MASS))
        root_mass = where_less(0, abs(load16(lanes, _NUMBERS + k)), root_mass, _MISSING_WEIGHT)
        weight = affinity(stretched(x, y, z, lanes, _DIRECTION, _STRETCH)) * root_mass
        store(weights, k, weight)
        sum_x, sum_y, sum_z = sum_x + weight * x, sum_y + weight * y, sum_z + weight * z
        total, squares = total + weight, squares + weight * (x * x + y * y + z * z)
    return sum_x / total, sum_y / total, sum_z / total, squares / total


@inline
def _balance(lanes: np.ndarray, weights: np.ndarray, means: tuple[Vector, Vector, Vector, Vector]) -> None:
    """Make the weights sum to 1, with their centre nearer the node, so that a slope is not taken for a bump."""
    (center_x, center_y, center_z, spread), total = means, fill16(0)
    lean = _BALANCE / (spread + _LEAST_SPREAD)
    for k in range(NEIGHBORS):
        x, y, z = _offset(lanes, k, 0), _offset(lanes, k, 1), _offset(lanes, k, 2)
        along = (x - center_x) * center_x + (y - center_y) * center_y + (z - center_z) * center_z
        weight = load16(weights, k) * maximum(1 - along * lean, _LEAST_KEPT)
        store(weights, k, weight)
        total = total + weight
    for k in range(NEIGHBORS):
        store(weights, k, load16(weights, k) * (1 / total))
