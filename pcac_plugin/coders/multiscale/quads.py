"""Vector arithmetic on a node's neighbours.

A colour is a quad: Y, U, V and a spare lane. A vector of 16 lanes holds four quads, so a node's 12 neighbours are
a ring of three vectors.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.multiscale.hierarchy import Level
from pcac_plugin.numerics.graph.neighbors import NEIGHBORS
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import Vector, join, load4, load16, picker

Ring = tuple[Vector, Vector, Vector]

quad0, quad1, quad2, quad3 = (picker(*range(4 * quad, 4 * quad + 4)) for quad in range(4))
three = picker(0, 1, 2)
luma, first_chroma = (picker(*(lane // 4 * 4 + channel for lane in range(16))) for channel in (0, 1))
each_four_times, four_times = picker(*(lane // 4 for lane in range(16))), picker(*(lane % 4 for lane in range(16)))
low_half, high_half = picker(*range(8)), picker(*range(8, 16))


@inline
def fold(quads: Vector) -> Vector:
    """The sum of four quads."""
    halves = low_half(quads) + high_half(quads)
    return quad0(halves) + quad1(halves)


@inline
def _four(level: Level, values: np.ndarray, node: np.uint64, k: int) -> Vector:
    near = level.neighbors
    a, b = load4(values, near[node, k]), load4(values, near[node, k + 1])
    return join(join(a, b), join(load4(values, near[node, k + 2]), load4(values, near[node, k + 3])))


@inline
def ring(level: Level, values: np.ndarray, node: int) -> Ring:
    """The first quad of each neighbour's values."""
    row = np.uint64(node)  # unsigned, so that numba adds no test for an index from the end
    return _four(level, values, row, 0), _four(level, values, row, 4), _four(level, values, row, 8)


@inline
def steps(level: Level, colors: np.ndarray, node: int) -> Ring:
    """Each neighbour's colour less the node's."""
    (a, b, c), own = ring(level, colors, node), four_times(load4(colors, node))
    return a - own, b - own, c - own


@inline
def ring_weights(level: Level, node: int) -> Ring:
    a, b = each_four_times(load4(level.weights, (node, 0))), each_four_times(load4(level.weights, (node, 4)))
    return a, b, each_four_times(load4(level.weights, (node, 8)))


@inline
def times(a: Ring, b: Ring) -> Ring:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def dot(a: Ring, b: Ring) -> Vector:
    """The sum of the products over the neighbours."""
    return fold(a[0] * b[0] + a[1] * b[1] + a[2] * b[2])


@inline
def lumas(colors: Ring) -> Ring:
    return luma(colors[0]), luma(colors[1]), luma(colors[2])


@inline
def likeness(step: Ring, variance: np.float32) -> Ring:
    """1 for neighbours of the node's luma, falling towards 0 for those across an edge."""
    tolerance = variance * np.float32(0.5) + np.float32(1e-4)
    a, b, c = times(lumas(step), lumas(step))
    return tolerance / (a + tolerance), tolerance / (b + tolerance), tolerance / (c + tolerance)


@inline
def smooth4(level: Level, values: np.ndarray, node: int) -> Vector:
    """The weighted mean of the neighbours' first quads."""
    return dot(ring(level, values, node), ring_weights(level, node))


@inline
def smooth16(level: Level, values: np.ndarray, node: int) -> Vector:
    """The same for four quads, summed in two strands so that the additions overlap."""
    near, weights, row = level.neighbors, level.weights, np.uint64(node)
    even, odd = load16(values, near[row, 0]) * weights[row, 0], load16(values, near[row, 1]) * weights[row, 1]
    for k in range(2, NEIGHBORS, 2):
        even = even + load16(values, near[row, k]) * weights[row, k]
        odd = odd + load16(values, near[row, k + 1]) * weights[row, k + 1]
    return even + odd
