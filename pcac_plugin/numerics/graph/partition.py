"""Blocks around reference nodes, and the passes that code them (spec/multiscale.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.graph.neighbors import DISTANCE_UNIT, NEIGHBORS, Neighborhood
from pcac_plugin.numerics.jit import kernel

BLOCK = 12  # most nodes in a block
RADIUS = 2.0  # between reference nodes, in spacings

_REACH = int(RADIUS * RADIUS * DISTANCE_UNIT)


class Partition(NamedTuple):
    members: np.ndarray  # [place] node, block by block
    starts: np.ndarray  # [block + 1] place
    turns: np.ndarray  # [block] the pass that codes it, from 1; 0 for a block of one node, which needs no coding


def partition(found: Neighborhood, passes: int) -> Partition:
    count = len(found.order)
    owner, sizes, members, starts = np.zeros((4, count + 1), np.int32)
    starts = starts[: _group(found.neighbors, found.distances, owner, sizes, members, starts) + 1]
    turns = np.zeros(count, np.uint8)
    _take_turns(found.neighbors, members, starts, turns, passes)
    return Partition(members[:count], starts, turns[members[starts[:-1]]])


@kernel
def _group(
    neighbors: np.ndarray,
    distances: np.ndarray,
    owner: np.ndarray,
    sizes: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
) -> int:
    """Pick references in order, give each node to its nearest, and cut crowded groups into equal blocks."""
    count = len(neighbors) - 1
    for node in range(count):
        covered = 0
        for k in range(NEIGHBORS):
            covered |= sizes[neighbors[node, k]] & (distances[node, k] <= _REACH)
        sizes[node] = 1 - covered
    for node in range(count):
        nearest = node
        for k in range(NEIGHBORS - 1, -1, -1):
            nearest = neighbors[node, k] if sizes[neighbors[node, k]] else nearest
        owner[node] = node if sizes[node] else nearest
    for node in range(count):
        sizes[owner[node]] += owner[node] != node
    blocks = place = 0
    for node in range(count):
        size, pieces = int(sizes[node]), (sizes[node] + BLOCK - 1) // BLOCK
        for piece in range(1, pieces + 1):
            blocks += 1
            starts[blocks] = place + size * piece // pieces
        sizes[node], place = place, place + size
    for node in range(count):
        members[sizes[owner[node]]] = node
        sizes[owner[node]] += 1
    return blocks


@kernel
def _take_turns(neighbors: np.ndarray, members: np.ndarray, starts: np.ndarray, turns: np.ndarray, passes: int) -> None:
    """Give each block's nodes the pass, counted from 1, that the block touches least so far."""
    for block in range(len(starts) - 1):
        if starts[block + 1] - starts[block] > 1:
            contact = 0  # a 12-bit count for each of at most four passes, so that all stay in a register
            for place in range(starts[block], starts[block + 1]):
                for k in range(NEIGHBORS):
                    contact += (NEIGHBORS - k) << 12 * int(turns[neighbors[members[place], k]])
            best = 1
            for turn in range(2, passes + 1):
                best = turn if (contact >> 12 * turn) & 4095 < (contact >> 12 * best) & 4095 else best
            for place in range(starts[block], starts[block + 1]):
                turns[members[place]] = best
