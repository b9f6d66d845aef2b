"""The paper's partition applied again and again: blocks of blocks, each with its graph Fourier basis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.compute.jit import inline, kernel
from pcac_plugin.compute.simd import LANES, aligned_zeros, fill16, join, load4, load16, maximum, sqrt, store, total
from pcac_plugin.graph import eigen
from pcac_plugin.graph.neighbors import DISTANCE_UNIT, NEIGHBORS, Neighborhood, nearest
from pcac_plugin.graph.partition import BLOCK, partition

GROWTH = 2.4  # of the spacing from one level to the next
_SOFTENING = 0.05  # added to squared distances, so that coincident nodes have a finite weight


class Level(NamedTuple):
    """The nodes of one scale, numbered block by block. The blocks are the next level's nodes."""

    source: np.ndarray  # [node] the point, or the finer level's block, that it is
    starts: np.ndarray  # [block + 1] node
    passes: np.ndarray  # [pass + 1] block
    neighbors: np.ndarray  # [node, NEIGHBORS]
    weights: np.ndarray  # [node, NEIGHBORS], summing to 1
    root: np.ndarray  # [node] square root of its mass, the number of points under it
    share: np.ndarray  # [node] of its block's mass
    basis: np.ndarray  # [block's first node + rank, slot] orthonormal; rank 0 is the mean's
    frequency: np.ndarray  # [block's first node + rank]


def build(positions: np.ndarray, passes: int, tune: np.ndarray) -> list[Level]:
    """Levels from fine to coarse, for (3, N) float32 positions in units of the first spacing."""
    levels, mass = [], np.ones(positions.shape[1], np.float32)
    scratch = (aligned_zeros((BLOCK, 7, LANES)), *eigen.workspace(BLOCK))
    while (count := len(mass)) > 1:
        found = nearest(positions)
        members, starts, bounds = partition(found, passes)
        weights, basis = np.empty((2, count + 1, BLOCK), np.float32)
        root, share, frequency = np.empty((3, count), np.float32)
        neighbors = np.empty((count, NEIGHBORS), np.uint32)
        level = Level(found.order[members], starts, bounds, neighbors, weights, root, share, basis, frequency)
        nodes, blocks = np.empty((count, 4), np.float32), np.empty((4, len(starts) - 1), np.float32)
        _merge(found, members, mass, level, nodes, blocks)
        _connect(found, members, level, np.empty(count, np.uint32), np.zeros(LANES, np.float32))
        _transform(level, nodes, np.zeros((BLOCK + 1, LANES + 1), np.int32), *scratch, tune)
        if len(starts) <= count:  # else no two nodes met
            levels.append(level)
            positions, mass = blocks[:3], blocks[3]
        else:
            positions = positions * np.float32(1 / GROWTH)
    return levels


@kernel
def _merge(
    found: Neighborhood, members: np.ndarray, mass: np.ndarray, level: Level, nodes: np.ndarray, blocks: np.ndarray
) -> None:
    """Put each node's x, y, z and mass in `nodes`, and each block's, at the next level's scale, in `blocks`."""
    for block in range(len(level.starts) - 1):
        first, end = level.starts[block], level.starts[block + 1]
        block_mass = np.float32(0)
        for node in range(first, end):
            at, weight = members[node], mass[level.source[node]]
            store(nodes, node, join(found.positions[0, at], found.positions[1, at], found.positions[2, at], weight))
            block_mass += weight
        centre = load4(nodes, first) * 0
        for node in range(first, end):
            level.root[node], level.share[node] = np.sqrt(nodes[node, 3]), nodes[node, 3] / block_mass
            centre = centre + load4(nodes, node) * level.share[node]
        for axis in range(3):
            blocks[axis, block] = (centre * (1 / GROWTH))[axis]
        blocks[3, block] = block_mass


@inline
def _affinity(squared_distance: np.ndarray) -> np.ndarray:
    softened = squared_distance + _SOFTENING
    return 1 / (softened * sqrt(softened))


@kernel
def _connect(found: Neighborhood, members: np.ndarray, level: Level, places: np.ndarray, unused: np.ndarray) -> None:
    for node in range(len(members)):
        places[members[node]] = node
    for node in range(len(members)):
        for k in range(NEIGHBORS):
            level.neighbors[node, k] = places[found.neighbors[members[node], k]]
            level.weights[node, k] = level.root[level.neighbors[node, k]]
    for k in range(NEIGHBORS):
        level.weights[len(members), k], unused[k] = 0, 1
    for node in range(len(members)):
        weights = _affinity(load16(found.distances, members[node]) * (1 / DISTANCE_UNIT) * load16(unused, 0))
        weights = weights * load16(level.weights, node) * load16(unused, 0)
        weights = weights / total(weights)
        for k in range(NEIGHBORS):
            level.weights[node, k] = weights[k]


@kernel
def _transform(
    level: Level,
    nodes: np.ndarray,
    queues: np.ndarray,
    lanes: np.ndarray,
    matrix: np.ndarray,
    basis: np.ndarray,
    ranks: np.ndarray,
    tune: np.ndarray,
) -> None:
    """Find every block's basis. Blocks wait in a queue for their size until they fill the vector lanes."""
    blocks = len(level.starts) - 1
    for block in range(level.passes[0], blocks + BLOCK - 1):
        size = level.starts[block + 1] - level.starts[block] if block < blocks else block - blocks + 2
        if block < blocks:
            queues[size, queues[size, LANES]] = level.starts[block]
            queues[size, LANES] += 1
        waiting = queues[size, LANES]
        if waiting == LANES or (waiting and block >= blocks):
            for lane in range(LANES):
                first = queues[size, min(lane, waiting - 1)]
                for slot in range(size):
                    for axis in range(3):
                        lanes[slot, axis, lane] = nodes[first + slot, axis]
                    lanes[slot, 3, lane], lanes[slot, 4, lane] = level.root[first + slot], level.share[first + slot]
                    exposure = np.float32(0)
                    for k in range(NEIGHBORS):
                        exposure += level.weights[first + slot, k] * np.float32(
                            level.neighbors[first + slot, k] < first
                        )
                    lanes[slot, 5, lane] = exposure * tune[0]
            _laplacian(lanes, size, matrix)
            eigen.solve(matrix, basis, ranks, size)
            for lane in range(waiting):
                for k in range(size):
                    row = queues[size, lane] + ranks[k, lane]
                    level.frequency[row] = matrix[k, k, lane]
                    for slot in range(size):
                        level.basis[row, slot] = basis[k, slot, lane]
            queues[size, LANES] = 0


@inline
def _laplacian(lanes: np.ndarray, size: int, matrix: np.ndarray) -> None:
    """The mass-normalised Laplacian, with the mean's eigenvalue pushed well below the others."""
    largest = fill16(0)
    mean = fill16(0)
    for i in range(size):
        degree = fill16(0)
        for j in range(size):
            if j != i:
                x = load16(lanes, (i, 0)) - load16(lanes, (j, 0))
                y = load16(lanes, (i, 1)) - load16(lanes, (j, 1))
                z = load16(lanes, (i, 2)) - load16(lanes, (j, 2))
                affinity = _affinity(x * x + y * y + z * z)
                store(matrix, (i, j), -affinity)
                degree = degree + affinity * load16(lanes, (j, 3))
        degree = degree / load16(lanes, (i, 3)) + load16(lanes, (i, 5))
        store(matrix, (i, i), degree)
        largest = maximum(degree, largest)
        mean = mean + load16(lanes, (i, 5)) * load16(lanes, (i, 4))
    for i in range(size):
        for j in range(size):
            pair = sqrt(load16(lanes, (i, 4)) * load16(lanes, (j, 4)))
            store(
                matrix,
                (i, j),
                load16(matrix, (i, j)) - pair * (load16(lanes, (i, 5)) + load16(lanes, (j, 5)) - mean + largest),
            )
