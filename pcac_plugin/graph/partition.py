"""Blocks around reference nodes, and the passes that code them (spec/multiscale.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.compute.jit import kernel
from pcac_plugin.graph.neighbors import DISTANCE_UNIT, NEIGHBORS, Neighborhood

BLOCK = 12  # most nodes in a block
MAX_PASSES = 4
RADIUS = 1.8  # between reference nodes, in spacings

_REACH = int(RADIUS * RADIUS * DISTANCE_UNIT)


class Partition(NamedTuple):
    """Blocks in coding order: those of one node, which need no coding, and then each pass's."""

    members: np.ndarray  # [place] node, block by block
    starts: np.ndarray  # [block + 1] place
    passes: np.ndarray  # [pass + 1] block


def partition(found: Neighborhood, passes: int) -> Partition:
    count = len(found.order)
    members, starts, bounds = np.empty(count, np.int32), np.zeros(count + 1, np.int32), np.zeros(passes + 1, np.int64)
    owner, sizes, grouped, ends = np.zeros((4, count + 1), np.int32)
    blocks = _group(found.neighbors, found.distances, owner, sizes, grouped, ends)
    turns = np.zeros(count, np.int8)
    _take_turns(found.neighbors, grouped, ends[: blocks + 1], turns, passes)
    _sort_by_turn(grouped, ends[: blocks + 1], turns, members, starts, bounds)
    return Partition(members, starts[: blocks + 1], bounds)


@kernel
def _group(
    neighbors: np.ndarray,
    distances: np.ndarray,
    owner: np.ndarray,
    sizes: np.ndarray,
    grouped: np.ndarray,
    ends: np.ndarray,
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
            ends[blocks] = place + size * piece // pieces
        sizes[node], place = place, place + size
    for node in range(count):
        grouped[sizes[owner[node]]] = node
        sizes[owner[node]] += 1
    return blocks


@kernel
def _take_turns(neighbors: np.ndarray, grouped: np.ndarray, ends: np.ndarray, turns: np.ndarray, passes: int) -> None:
    """Give each block's nodes the pass, counted from 1, that the block touches least so far."""
    for block in range(len(ends) - 1):
        if ends[block + 1] - ends[block] > 1:
            contact = 0  # a 12-bit count for each pass, so that all stay in a register
            for place in range(ends[block], ends[block + 1]):
                for k in range(NEIGHBORS):
                    contact += (NEIGHBORS - k) << 12 * int(turns[neighbors[grouped[place], k]])
            best = 1
            for turn in range(2, passes + 1):
                best = turn if (contact >> 12 * turn) & 4095 < (contact >> 12 * best) & 4095 else best
            for place in range(ends[block], ends[block + 1]):
                turns[grouped[place]] = best


@kernel
def _sort_by_turn(
    grouped: np.ndarray,
    ends: np.ndarray,
    turns: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
) -> None:
    placed = 0
    for turn in range(len(bounds)):
        for block in range(len(ends) - 1):
            if turns[grouped[ends[block]]] == turn:
                size = ends[block + 1] - ends[block]
                for slot in range(size):
                    members[starts[placed] + slot] = grouped[ends[block] + slot]
                starts[placed + 1] = starts[placed] + size
                placed += 1
        bounds[turn] = placed
