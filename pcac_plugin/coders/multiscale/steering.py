"""Steering: the graph follows the direction in which luma stays the same (spec/multiscale.md, "Steering").

Edges that cross a stripe or a border count as longer than those along it. So guesses continue such lines, and a
block's lowest frequencies vary across them.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.multiscale.hierarchy import Level, affinity
from pcac_plugin.coders.multiscale.quads import all_y, differences_at, dot
from pcac_plugin.numerics.graph.neighbors import NEIGHBORS
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_empty, aligned_zeros
from pcac_plugin.numerics.simd import LANES, Vector, fill8, fill16, join, load4, load8, load16, maximum, store
from pcac_plugin.numerics.structure_tensor import PARTS, XX, XY, XZ, YY, YZ, ZZ, across, parts_of, tensor_of, trace

STEEPNESS = PARTS  # a direction is the structure tensor of luma over its trace, and then that trace
NO_DIRECTIONS = np.empty((0, 8), np.float32)

_STRETCH = 6  # times its own, added to the squared length of an edge that runs straight across a line
_FLAT = np.float32(0.002)  # a squared slope, in steps, below which luma shows no direction
_BALANCE, _LEAST_KEPT = 2.5, 0.125  # how far weights move to the emptier side of a node, and what each keeps
_LEAST_SPREAD = np.float32(2**-7)  # added to squared distances, so that coincident nodes divide by no zero
_MISSING_WEIGHT = np.float32(2**-16)  # for a missing neighbour, which is the node itself at no distance
_X, _Y, _Z, _WEIGHT = _PROPERTIES = range(4)  # of an edge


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
    _weigh_edges(steered, tensors, aligned_zeros((NEIGHBORS, len(_PROPERTIES), LANES)), aligned_zeros((PARTS, LANES)))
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
def set_lane(directions: np.ndarray, lane: int, direction: Vector) -> None:
    """Put a direction in one lane of a row for each of its parts."""
    for part in range(PARTS):
        directions[part, lane] = direction[part]


@inline
def stretched(x: Vector, y: Vector, z: Vector, directions: np.ndarray, stretch: int) -> Vector:
    """An offset's squared length, plus `stretch` times that of its part across the lines of its lane's direction."""
    diagonal = load16(directions, XX), load16(directions, YY), load16(directions, ZZ)
    tensor = (*diagonal, load16(directions, XY), load16(directions, XZ), load16(directions, YZ))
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
def _weigh_edges(level: Level, tensors: np.ndarray, edges: np.ndarray, directions: np.ndarray) -> None:
    """Turn the tensors into directions, and set the level's weights by them, with a node in each lane."""
    for first in range(0, len(tensors), LANES):
        count = min(LANES, len(tensors) - first)
        for lane in range(count):
            node = np.uint64(first + lane)
            tensor = load8(tensors, node)
            direction = join(parts_of(tensor / (trace(tensor) + _FLAT)), trace(tensor), 0)
            store(tensors, node, direction)
            set_lane(directions, lane, direction)
            _gather_edges(level, node, edges, np.uint64(lane))
        means = _weigh_by_length(edges, directions)
        _balance(edges, means)
        for lane in range(count):
            for k in range(NEIGHBORS):
                level.weights[np.uint64(first + lane), k] = edges[k, _WEIGHT, np.uint64(lane)]


@inline
def _gather_edges(level: Level, node: np.uint64, edges: np.ndarray, lane: np.uint64) -> None:
    own = load4(level.positions, node)
    for k in range(NEIGHBORS):
        other = level.neighbors[node, k]
        offset = load4(level.positions, other) - own
        edges[k, _X, lane], edges[k, _Y, lane], edges[k, _Z, lane] = offset[0], offset[1], offset[2]
        edges[k, _WEIGHT, lane] = _MISSING_WEIGHT if other == node else level.root_mass[other]


@inline
def _weigh_by_length(edges: np.ndarray, directions: np.ndarray) -> tuple[Vector, Vector, Vector, Vector]:
    """Returns the weighted means of the edges' x, y, z and squared length."""
    weights = sum_x = sum_y = sum_z = squares = fill16(0)
    for k in range(NEIGHBORS):
        x, y, z = load16(edges, (k, _X)), load16(edges, (k, _Y)), load16(edges, (k, _Z))
        weight = affinity(stretched(x, y, z, directions, _STRETCH)) * load16(edges, (k, _WEIGHT))
        store(edges, (k, _WEIGHT), weight)
        sum_x, sum_y, sum_z = sum_x + weight * x, sum_y + weight * y, sum_z + weight * z
        weights, squares = weights + weight, squares + weight * (x * x + y * y + z * z)
    return sum_x / weights, sum_y / weights, sum_z / weights, squares / weights


@inline
def _balance(edges: np.ndarray, means: tuple[Vector, Vector, Vector, Vector]) -> None:
    """Make the weights sum to 1, with their centre nearer the node, so that a slope is not taken for a bump."""
    (center_x, center_y, center_z, spread), weights = means, fill16(0)
    lean = _BALANCE / (spread + _LEAST_SPREAD)
    for k in range(NEIGHBORS):
        x, y, z = load16(edges, (k, _X)), load16(edges, (k, _Y)), load16(edges, (k, _Z))
        along = (x - center_x) * center_x + (y - center_y) * center_y + (z - center_z) * center_z
        weight = load16(edges, (k, _WEIGHT)) * maximum(1 - along * lean, _LEAST_KEPT)
        store(edges, (k, _WEIGHT), weight)
        weights = weights + weight
    for k in range(NEIGHBORS):
        store(edges, (k, _WEIGHT), load16(edges, (k, _WEIGHT)) * (1 / weights))
