"""Each block's graph Fourier basis (spec/multiscale.md, "Basis").

As in the paper, the graph is learned from the prediction: an edge weakens where the guessed luma changes along it.
Blocks of one size are solved 16 at a time, one in each lane.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale.colors import LevelColors
from pcac_plugin.coders.multiscale.hierarchy import Level, affinity, nodes_of
from pcac_plugin.coders.multiscale.quads import Y
from pcac_plugin.coders.multiscale.steering import block_direction, stretched
from pcac_plugin.numerics.graph import eigen
from pcac_plugin.numerics.graph.eigen import EigenBatch
from pcac_plugin.numerics.graph.partition import BLOCK
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_zeros
from pcac_plugin.numerics.simd import LANES, Vector, fill8, fill16, join, load16, maximum, sqrt, store, transpose

_X_AXIS, _Y_AXIS, _Z_AXIS, _LUMA, _ROOT_MASS, _SHARE = _PROPERTIES = range(6)
_STRETCH = 3  # as in steering.py, but less, since a basis must also serve detail that has no direction
_EDGE_TOLERANCE = 3  # an edge has half its weight where the squared change of luma is this many times the block's mean
_LUMA_NOISE = 0.02  # a squared change, in steps, that is added to that mean, so that noise weakens no edge


class BlockQueues(NamedTuple):
    """Blocks that wait until enough of their size fill the lanes, and the arrays that solve them."""

    first_nodes: np.ndarray  # [size, lane]
    lengths: np.ndarray  # [size]
    nodes: np.ndarray  # [slot, property, lane]
    directions: np.ndarray  # [part, lane]
    batch: EigenBatch


def new_queues() -> BlockQueues:
    return BlockQueues(
        first_nodes=np.zeros((BLOCK + 1, LANES), np.int64),
        lengths=np.zeros(BLOCK + 1, np.int64),
        nodes=aligned_zeros((BLOCK, len(_PROPERTIES), LANES)),
        directions=aligned_zeros((LANES, LANES)),
        batch=eigen.new_batch(BLOCK),
    )


@kernel
def find_bases(level: Level, colors: LevelColors, blocks: np.ndarray, queues: BlockQueues) -> None:
    """Set these blocks' bases and frequencies in the level."""
    for index in range(len(blocks) + BLOCK):
        is_flushing, size = index >= len(blocks), index - len(blocks) + 1  # after the last block, each size in turn
        if not is_flushing:
            first, end = nodes_of(level, blocks[index])
            size = end - first
            queues.first_nodes[size, queues.lengths[size]] = first
            queues.lengths[size] += 1
        if queues.lengths[size] == LANES or (queues.lengths[size] and is_flushing):
            _solve_queue(level, colors, size, queues)
            queues.lengths[size] = 0


@inline
def _solve_queue(level: Level, colors: LevelColors, size: int, queues: BlockQueues) -> None:
    nodes, length, (matrix, vectors, ranks) = queues.nodes, queues.lengths[size], queues.batch
    for lane in range(LANES):
        first = queues.first_nodes[size, min(lane, length - 1)]
        for slot in range(size):
            for axis in range(3):
                nodes[slot, axis, lane] = level.positions[first + slot, axis]
            nodes[slot, _LUMA, lane] = colors.current[first + slot, Y]
            nodes[slot, _ROOT_MASS, lane] = level.root_mass[first + slot]
            nodes[slot, _SHARE, lane] = level.share[first + slot]
        store(queues.directions, lane, join(block_direction(level, colors.directions, first, first + size), fill8(0)))
    transpose(queues.directions, (0, 0), queues.directions, (0, 0))
    _weigh_edges(nodes, queues.directions, size, matrix)
    _complete_laplacian(nodes, size, matrix)
    eigen.solve(queues.batch, size)
    for lane in range(length):
        for k in range(size):
            row = queues.first_nodes[size, lane] + ranks[k, lane]
            level.frequency[row] = matrix[k, k, lane]
            for slot in range(size):
                level.basis[row, slot] = vectors[k, slot, lane]


@inline
def _change(nodes: np.ndarray, i: int, j: int, of: int) -> Vector:
    return load16(nodes, (i, of)) - load16(nodes, (j, of))


@inline
def _squared_change(nodes: np.ndarray, i: int, j: int, of: int) -> Vector:
    return _change(nodes, i, j, of) * _change(nodes, i, j, of)


@inline
def _weigh_edges(nodes: np.ndarray, directions: np.ndarray, size: int, matrix: np.ndarray) -> None:
    energy, total_weight = fill16(0), fill16(0)
    for i in range(size):
        for j in range(i):
            x, y, z = _change(nodes, i, j, _X_AXIS), _change(nodes, i, j, _Y_AXIS), _change(nodes, i, j, _Z_AXIS)
            weight = affinity(stretched(x, y, z, directions, 0, _STRETCH))
            store(matrix, (i, j), weight)
            energy, total_weight = energy + weight * _squared_change(nodes, i, j, _LUMA), total_weight + weight
    root_mass = load16(nodes, (0, _ROOT_MASS))
    tolerance = (energy / total_weight + _LUMA_NOISE / (root_mass * root_mass)) * _EDGE_TOLERANCE
    for i in range(size):
        for j in range(i):
            weight = load16(matrix, (i, j)) * (tolerance / (tolerance + _squared_change(nodes, i, j, _LUMA)))
            store(matrix, (i, j), weight)
            store(matrix, (j, i), weight)


@inline
def _complete_laplacian(nodes: np.ndarray, size: int, matrix: np.ndarray) -> None:
    """From edge weights to the mass-normalised Laplacian, with the mean's eigenvalue pushed well below the others."""
    largest = fill16(0)
    for i in range(size):
        degree = fill16(0)
        store(matrix, (i, i), degree)
        for j in range(size):
            degree = degree + load16(matrix, (i, j)) * load16(nodes, (j, _ROOT_MASS))
        degree = degree / load16(nodes, (i, _ROOT_MASS))
        store(matrix, (i, i), -degree)
        largest = maximum(degree, largest)
    for i in range(size):
        for j in range(size):
            mean = sqrt(load16(nodes, (i, _SHARE)) * load16(nodes, (j, _SHARE))) * largest
            store(matrix, (i, j), -load16(matrix, (i, j)) - mean)
