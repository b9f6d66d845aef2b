"""Vector arithmetic on the colours of a node's neighbours.

A quad is four lanes: Y, U, V and a spare one. A vector of 16 lanes holds four quads, so a ring, which has a quad for
each of a node's 12 neighbours, is three vectors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale.hierarchy import Level
from pcac_plugin.numerics.graph.neighbors import NEIGHBORS
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import LANES, Vector, join, load4, load16, picker

Ring = tuple[Vector, Vector, Vector]

Y, U, V, SPARE = range(4)
FLAT_VARIANCE = np.float32(1e-4)  # added to a variance of luma, so that flat colour divides by no zero
_EDGE_SHARE = np.float32(0.5)  # of the variance: a neighbour whose luma differs by this much counts half

yuv = picker(Y, U, V)
each_four_times = picker(*(lane // 4 for lane in range(LANES)))
four_times = picker(*(lane % 4 for lane in range(LANES)))
_first, _second, _third, _fourth = (picker(*range(start, start + 4)) for start in range(0, LANES, 4))


class Variation(NamedTuple):
    """How colour varies about a node. A difference is a neighbour's colour less the node's."""

    weighted: Ring  # each difference times its edge's weight
    pull: Vector  # their sum: the way to the neighbours' mean
    bilateral_pull: Vector  # the same, with less of the neighbours that lie across an edge in luma
    variance: Vector  # the weighted mean of each channel's squared difference,
    with_y: Vector  # of its product with the difference in Y,
    with_u: Vector  # and with that in U


@inline
def split_quads(vector: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    return _first(vector), _second(vector), _third(vector), _fourth(vector)


@inline
def sum_quads(vector: Vector) -> Vector:
    a, b, c, d = split_quads(vector)
    return (a + c) + (b + d)


def _lane_repeater(lane: int) -> Callable[[Ring], Ring]:
    """A function that fills each quad of a ring with this lane of it."""
    repeat = picker(*(each // 4 * 4 + lane for each in range(LANES)))

    @inline
    def repeat_lane(quads: Ring) -> Ring:
        return repeat(quads[0]), repeat(quads[1]), repeat(quads[2])

    return repeat_lane


all_y, _all_u, all_spare = _lane_repeater(Y), _lane_repeater(U), _lane_repeater(SPARE)


@inline
def ring(level: Level, quads: np.ndarray, node: int) -> Ring:
    """Each neighbour's row of `quads`."""
    near, row = level.neighbors, np.uint64(node)  # unsigned, so that numba adds no test for an index from the end
    return _four_rows(quads, near, row, 0), _four_rows(quads, near, row, 4), _four_rows(quads, near, row, 8)


@inline
def _four_rows(quads: np.ndarray, neighbors: np.ndarray, node: np.uint64, k: int) -> Vector:
    first_two = join(load4(quads, neighbors[node, k]), load4(quads, neighbors[node, k + 1]))
    return join(first_two, join(load4(quads, neighbors[node, k + 2]), load4(quads, neighbors[node, k + 3])))


@inline
def differences_at(level: Level, quads: np.ndarray, node: int) -> Ring:
    """Each neighbour's row of `quads` less the node's."""
    (a, b, c), own = ring(level, quads, node), four_times(load4(quads, node))
    return a - own, b - own, c - own


@inline
def ring_weights(level: Level, node: int) -> Ring:
    """The weight of the edge to each neighbour, in all four lanes."""
    a, b = each_four_times(load4(level.weights, (node, 0))), each_four_times(load4(level.weights, (node, 4)))
    return a, b, each_four_times(load4(level.weights, (node, 8)))


@inline
def times(a: Ring, b: Ring) -> Ring:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def dot(a: Ring, b: Ring) -> Vector:
    """The sum of the products over the neighbours."""
    return sum_quads(a[0] * b[0] + a[1] * b[1] + a[2] * b[2])


@inline
def variation_at(level: Level, colors: np.ndarray, node: int) -> Variation:
    differences, weights = differences_at(level, colors, node), ring_weights(level, node)
    weighted, in_y = times(differences, weights), all_y(differences)
    variance = dot(weighted, differences)
    tolerance, (a, b, c) = variance[Y] * _EDGE_SHARE + FLAT_VARIANCE, times(in_y, in_y)
    likeness = tolerance / (a + tolerance), tolerance / (b + tolerance), tolerance / (c + tolerance)
    pull, bilateral_pull = dot(differences, weights), dot(weighted, likeness)
    return Variation(weighted, pull, bilateral_pull, variance, dot(weighted, in_y), dot(weighted, _all_u(differences)))


@inline
def neighbors_mean4(level: Level, quads: np.ndarray, node: int) -> Vector:
    """The weighted mean of the neighbours' rows of four lanes."""
    return dot(ring(level, quads, node), ring_weights(level, node))


@inline
def neighbors_mean16(level: Level, vectors: np.ndarray, node: int) -> Vector:
    """The same for rows of 16 lanes, in two sums so that the additions overlap."""
    near, weights, row = level.neighbors, level.weights, np.uint64(node)
    even, odd = load16(vectors, near[row, 0]) * weights[row, 0], load16(vectors, near[row, 1]) * weights[row, 1]
    for k in range(2, NEIGHBORS, 2):
        even = even + load16(vectors, near[row, k]) * weights[row, k]
        odd = odd + load16(vectors, near[row, k + 1]) * weights[row, k + 1]
    return even + odd
