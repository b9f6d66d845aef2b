"""The paper's partition applied again and again: blocks of blocks."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.graph.neighbors import DISTANCE_UNIT, NEIGHBORS, Neighborhood, nearest
from pcac_plugin.numerics.graph.partition import BLOCK, partition
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import (
    Vector,
    fill4,
    join,
    load4,
    load16,
    picker,
    sqrt,
    store,
    total,
)

GROWTH = 2.4  # of the spacing from one level to the next
_CROWDED = 3  # squared spacings to the last neighbour; on a surface it is about 4
_SOFTENING = 0.05  # added to squared distances, so that coincident nodes have a finite weight
_twelve = picker(*range(NEIGHBORS))


class Level(NamedTuple):
    """The nodes of one scale, numbered block by block. The blocks are the next level's nodes."""

    source: np.ndarray  # [node] the point, or the finer level's block, that it is
    starts: np.ndarray  # [block + 1] node
    turns: np.ndarray  # [block] the pass that codes it
    positions: np.ndarray  # [node] x, y, z and mass
    neighbors: np.ndarray  # [node, NEIGHBORS]
    weights: np.ndarray  # [node, NEIGHBORS], summing to 1
    root: np.ndarray  # [node] square root of its mass, the number of points under it
    share: np.ndarray  # [node] of its block's mass
    basis: np.ndarray  # [block's first node + rank, slot] orthonormal; rank 0 is the mean's; set pass by pass
    frequency: np.ndarray  # [block's first node + rank]


def build(positions: np.ndarray, passes: int) -> list[Level]:
    """Levels from fine to coarse, for (3, N) float32 positions in units of the first spacing."""
    levels, mass = [], np.ones(positions.shape[1], np.float32)
    while (count := len(mass)) > 1:
        found = nearest(positions)
        members, starts, turns = partition(found, passes)
        if len(turns) == count:  # no two nodes met
            positions = positions * np.float32(1 / GROWTH)
            continue
        weights, basis = np.empty((2, count, BLOCK), np.float32)
        root, share, frequency = np.empty((3, count), np.float32)
        neighbors = np.empty((count, NEIGHBORS), np.uint32)
        nodes, blocks = np.empty((count, 4), np.float32), np.empty((4, len(turns)), np.float32)
        graph = nodes, neighbors, weights, root, share
        level = Level(found.order[members], starts.view(np.uint32), turns, *graph, basis, frequency)
        _merge(found, members, mass, level, blocks)
        _connect(found, members, level, np.empty(count, np.uint32))
        levels.append(level)
        positions, mass = blocks[:3] * _loosening(found), blocks[3]
    return levels


def _loosening(found: Neighborhood) -> np.float32:
    """GROWTH suits surfaces. Nodes that fill a volume would crowd closer at each level, unless they were spread."""
    reaches = np.minimum(found.distances[:-1, NEIGHBORS - 1], 8 * DISTANCE_UNIT)
    mean = int(reaches.sum(dtype=np.int64)) / (len(reaches) * DISTANCE_UNIT)
    return np.float32(math.sqrt(_CROWDED / min(max(mean, 1), _CROWDED)))


@inline
def nodes_of(level: Level, block: int) -> tuple[int, int]:
    """A block's first node, and the one after its last."""
    return np.int64(level.starts[block]), np.int64(level.starts[block + 1])  # type: ignore[return-value]


@kernel
def _merge(found: Neighborhood, members: np.ndarray, mass: np.ndarray, level: Level, blocks: np.ndarray) -> None:
    """Put each node's x, y, z and mass in the level, and each block's, at the next level's scale, in `blocks`."""
    nodes = level.positions
    for block in range(len(level.turns)):
        (first, end), block_mass, centre = nodes_of(level, block), np.float32(0), fill4(0)
        for node in range(first, end):
            at, weight = members[node], mass[level.source[node]]
            store(nodes, node, join(found.positions[0, at], found.positions[1, at], found.positions[2, at], weight))
            block_mass += weight
        for node in range(first, end):
            level.root[node], level.share[node] = np.sqrt(nodes[node, 3]), nodes[node, 3] / block_mass
            centre = centre + load4(nodes, node) * level.share[node]
        for axis in range(3):
            blocks[axis, block] = (centre * (1 / GROWTH))[axis]
        blocks[3, block] = block_mass


@inline
def affinity(squared_distance: Vector) -> Vector:
    """The weight of an edge by its length alone."""
    softened = squared_distance + _SOFTENING
    return 1 / (softened * sqrt(softened))


@kernel
def _connect(found: Neighborhood, members: np.ndarray, level: Level, places: np.ndarray) -> None:
    """Renumber the neighbours, and weigh each by its nearness and mass."""
    for node in range(len(members)):
        places[members[node]] = node
    for node in range(len(members)):
        before = np.uint32(members[node])
        for k in range(NEIGHBORS):
            level.neighbors[node, k] = other = places[np.uint32(found.neighbors[before, k])]
            level.weights[node, k] = level.root[other]
    for node in range(len(members)):
        roots = join(load4(level.weights, node), load4(level.weights, (node, 4)), load4(level.weights, (node, 8)))
        weights = affinity(_twelve(load16(found.distances, members[node])) * (1 / DISTANCE_UNIT)) * roots
        store(level.weights, node, weights / total(join(weights, fill4(0))))
