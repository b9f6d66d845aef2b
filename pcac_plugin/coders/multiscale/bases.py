"""Each block's graph Fourier basis.

As in the paper, the graph is learned from the prediction: an edge weakens where the guessed luma changes along it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale.hierarchy import Level, affinity, nodes_of
from pcac_plugin.numerics.graph import eigen
from pcac_plugin.numerics.graph.partition import BLOCK
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import (
    LANES,
    aligned_zeros,
    fill16,
    load16,
    maximum,
    sqrt,
    store,
)

_LUMA, _ROOT, _SHARE = 3, 4, 5  # after x, y and z


class Workspace(NamedTuple):
    queues: np.ndarray  # [size] the first nodes of the waiting blocks, then how many there are
    nodes: np.ndarray  # [slot, fact, lane]
    matrix: np.ndarray
    basis: np.ndarray
    ranks: np.ndarray


def new_workspace() -> Workspace:
    return Workspace(
        np.zeros((BLOCK + 1, LANES + 1), np.int64), aligned_zeros((BLOCK, 6, LANES)), *eigen.workspace(BLOCK)
    )


@kernel
def find_bases(level: Level, colors: np.ndarray, blocks: np.ndarray, work: Workspace) -> None:
    """Set the blocks' bases and frequencies. Blocks wait in a queue for their size until they fill the lanes."""
    queues = work.queues
    for item in range(len(blocks) + BLOCK):
        size = item - len(blocks) + 1  # after the last block, empty each queue
        if item < len(blocks):
            first, end = nodes_of(level, blocks[item])
            size = end - first
            queues[size, queues[size, LANES]] = first
            queues[size, LANES] += 1
        if queues[size, LANES] == LANES or (queues[size, LANES] and item >= len(blocks)):
            _solve(level, colors, size, work)
            queues[size, LANES] = 0


@inline
def _solve(level: Level, colors: np.ndarray, size: int, work: Workspace) -> None:
    queues, nodes, matrix, basis, ranks = work
    for lane in range(LANES):
        first = queues[size, min(lane, queues[size, LANES] - 1)]
        for slot in range(size):
            for axis in range(3):
                nodes[slot, axis, lane] = level.positions[first + slot, axis]
            nodes[slot, _LUMA, lane] = colors[first + slot, 0]
            nodes[slot, _ROOT, lane], nodes[slot, _SHARE, lane] = level.root[first + slot], level.share[first + slot]
    _weigh_edges(nodes, size, matrix)
    _complete_laplacian(nodes, size, matrix)
    eigen.solve(matrix, basis, ranks, size)
    for lane in range(queues[size, LANES]):
        for k in range(size):
            row = queues[size, lane] + ranks[k, lane]
            level.frequency[row] = matrix[k, k, lane]
            for slot in range(size):
                level.basis[row, slot] = basis[k, slot, lane]


@inline
def _weigh_edges(nodes: np.ndarray, size: int, matrix: np.ndarray) -> None:
    energy, weights = fill16(0), fill16(0)
    for i in range(size):
        for j in range(i):
            x, y = load16(nodes, (i, 0)) - load16(nodes, (j, 0)), load16(nodes, (i, 1)) - load16(nodes, (j, 1))
            z, step = (
                load16(nodes, (i, 2)) - load16(nodes, (j, 2)),
                load16(nodes, (i, _LUMA)) - load16(nodes, (j, _LUMA)),
            )
            weight = affinity(x * x + y * y + z * z)
            store(matrix, (i, j), weight)
            energy, weights = energy + weight * (step * step), weights + weight
    tolerance = (energy / weights + 0.02 / (load16(nodes, (0, _ROOT)) * load16(nodes, (0, _ROOT)))) * 3
    for i in range(size):
        for j in range(i):
            step = load16(nodes, (i, _LUMA)) - load16(nodes, (j, _LUMA))
            weight = load16(matrix, (i, j)) * (tolerance / (tolerance + step * step))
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
            degree = degree + load16(matrix, (i, j)) * load16(nodes, (j, _ROOT))
        degree = degree / load16(nodes, (i, _ROOT))
        store(matrix, (i, i), -degree)
        largest = maximum(degree, largest)
    for i in range(size):
        for j in range(size):
            mean = sqrt(load16(nodes, (i, _SHARE)) * load16(nodes, (j, _SHARE))) * largest
            store(matrix, (i, j), -load16(matrix, (i, j)) - mean)
