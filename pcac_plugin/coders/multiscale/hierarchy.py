"""The paper's partition applied again and again: blocks of blocks (spec/multiscale.md, "Levels")."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.graph.neighbors import DISTANCE_UNIT, NEIGHBORS, Neighborhood, nearest
from pcac_plugin.numerics.graph.partition import BLOCK, partition
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_empty
from pcac_plugin.numerics.simd import Vector, fill4, join, load4, load16, picker, sqrt, store, total

GROWTH = 2.4  # of the spacing from one level to the next: on a surface, a block has about its square in nodes
MASS = 3  # after x, y and z
_CROWDED, _ISOLATED = 3, 8  # squared spacings to the last neighbour; on a surface it is about 4
_SOFTENING = 0.05  # added to squared distances, so that coincident nodes have a finite weight
_twelve = picker(*range(NEIGHBORS))


class Level(NamedTuple):
    """The nodes of one scale, numbered block by block. The blocks are the next level's nodes.

    A node's mass is that of the points under it, which is usually their number. Its slot is its place in its block.
    """

    source: np.ndarray  # [node] the point, or the finer level's block, that it is
    starts: np.ndarray  # [block + 1] its first node
    pass_of: np.ndarray  # [block] the pass that codes it
    positions: np.ndarray  # [node] x, y, z and mass
    neighbors: np.ndarray  # [node, NEIGHBORS]
    weights: np.ndarray  # [node, NEIGHBORS] of the edges to them, summing to 1
    root_mass: np.ndarray  # [node] the square root of its mass
    share: np.ndarray  # [node] of its block's mass
    basis: np.ndarray  # [block's first node + rank, slot] orthonormal; rank 0 is the mean's; set pass by pass
    frequency: np.ndarray  # [block's first node + rank] the eigenvalue


def build(positions: np.ndarray, mass: np.ndarray, passes: int) -> list[Level]:
    """Levels from fine to coarse, for (3, N) float32 positions in units of the first spacing."""
    levels = []
    while (count := len(mass)) > 1:
        found = nearest(positions)
        members, starts, pass_of = partition(found, passes)
        if len(pass_of) == count:  # no two nodes met
            positions = positions * np.float32(1 / GROWTH)
            continue
        level = Level(
            source=found.order[members],
            starts=starts.view(np.uint32),
            pass_of=pass_of,
            positions=aligned_empty((count, 4)),
            neighbors=aligned_empty((count, NEIGHBORS), np.uint32),
            weights=aligned_empty((count, NEIGHBORS)),
            root_mass=aligned_empty((count,)),
            share=aligned_empty((count,)),
            basis=aligned_empty((count, BLOCK)),
            frequency=aligned_empty((count,)),
        )
        blocks = aligned_empty((4, len(pass_of)))
        _place_nodes(found, members, mass, level, blocks)
        _connect_nodes(found, members, level, aligned_empty((count,), np.uint32))
        levels.append(level)
        positions, mass = blocks[:MASS] * _loosening(found), blocks[MASS]
    return levels


def _loosening(found: Neighborhood) -> np.float32:
    """GROWTH suits surfaces. Nodes that fill a volume would crowd closer at each level, unless they were spread."""
    reaches = np.minimum(found.distances[:-1, NEIGHBORS - 1], _ISOLATED * DISTANCE_UNIT)
    mean = int(reaches.sum(dtype=np.int64)) / (len(reaches) * DISTANCE_UNIT)
    return np.float32(math.sqrt(_CROWDED / min(max(mean, 1), _CROWDED)))


@inline
def nodes_of(level: Level, block: int) -> tuple[int, int]:
    """A block's first node, and the one after its last."""
    return np.int64(level.starts[block]), np.int64(level.starts[block + 1])  # type: ignore[return-value]


@inline
def affinity(squared_distance: Vector) -> Vector:
    """The weight of an edge by its length alone."""
    softened = squared_distance + _SOFTENING
    return 1 / (softened * sqrt(softened))


@kernel
def _place_nodes(found: Neighborhood, members: np.ndarray, mass: np.ndarray, level: Level, blocks: np.ndarray) -> None:
    """Put each node's x, y, z and mass in the level, and each block's, at the next level's scale, in `blocks`."""
    nodes = level.positions
    for block in range(len(level.pass_of)):
        (first, end), block_mass, center = nodes_of(level, block), np.float32(0), fill4(0)
        for node in range(first, end):
            at, own_mass = members[node], mass[level.source[node]]
            store(nodes, node, join(found.positions[0, at], found.positions[1, at], found.positions[2, at], own_mass))
            block_mass += own_mass
        for node in range(first, end):
            level.root_mass[node], level.share[node] = np.sqrt(nodes[node, MASS]), nodes[node, MASS] / block_mass
            center = center + load4(nodes, node) * level.share[node]
        for axis in range(3):
            blocks[axis, block] = (center * (1 / GROWTH))[axis]
        blocks[MASS, block] = block_mass


@kernel
def _connect_nodes(found: Neighborhood, members: np.ndarray, level: Level, new_numbers: np.ndarray) -> None:
    """Renumber the neighbours, and weigh each by its nearness and mass."""
    weights = level.weights
    for node in range(len(members)):
        new_numbers[members[node]] = node
    for node in range(len(members)):
        old_number = np.uint32(members[node])
        for k in range(NEIGHBORS):
            level.neighbors[node, k] = other = new_numbers[np.uint32(found.neighbors[old_number, k])]
            weights[node, k] = level.root_mass[other]
    for node in range(len(members)):
        root_masses = join(load4(weights, node), load4(weights, (node, 4)), load4(weights, (node, 8)))
        unscaled = affinity(_twelve(load16(found.distances, members[node])) * (1 / DISTANCE_UNIT)) * root_masses
        store(weights, node, unscaled / total(join(unscaled, fill4(0))))
