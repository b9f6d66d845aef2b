"""Blocks around reference nodes, and the passes that code them (spec/multiscale.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.graph.neighbors import DISTANCE_UNIT, NEIGHBORS, Neighborhood
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_zeros

BLOCK = 12  # most nodes in a block, since a basis costs their cube
RADIUS = 2.0  # between reference nodes, in spacings
NO_PASS = 0  # that of a block of one node, which needs no coding; the others count from 1

_REACH = int(RADIUS * RADIUS * DISTANCE_UNIT)
_CONTACT_BITS = 12  # for each of at most four passes, so that all their counts stay in one register
_CONTACT_MASK = (1 << _CONTACT_BITS) - 1


class Partition(NamedTuple):
    members: np.ndarray  # the nodes, block by block
    starts: np.ndarray  # [block + 1] where its nodes start in `members`
    pass_of: np.ndarray  # [block] the pass that codes it


def partition(found: Neighborhood, passes: int) -> Partition:
    count = len(found.order)
    references, sizes, members, starts = aligned_zeros((4, count + 1), np.int32)
    starts = starts[: _form_blocks(found.neighbors, found.distances, references, sizes, members, starts) + 1]
    pass_of_node = np.full(count, NO_PASS, np.uint8)
    _assign_passes(found.neighbors, members, starts, pass_of_node, passes)
    return Partition(members[:count], starts, pass_of_node[members[starts[:-1]]])


@kernel
def _form_blocks(
    neighbors: np.ndarray,
    distances: np.ndarray,
    reference_of: np.ndarray,
    sizes: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
) -> int:
    """Pick references in order, give each node to its nearest, and cut crowded groups into equal blocks."""
    count = len(neighbors) - 1
    is_reference = next_place = sizes  # one array, in three roles one after another
    for node in range(count):
        covered = 0
        for k in range(NEIGHBORS):
            covered |= is_reference[np.uint32(neighbors[node, k])] & (distances[node, k] <= _REACH)
        is_reference[node] = 1 - covered
    for node in range(count):
        nearest = np.uint32(node)
        for k in range(NEIGHBORS - 1, -1, -1):
            other = np.uint32(neighbors[node, k])
            nearest = other if is_reference[other] else nearest
        reference_of[node] = node if is_reference[node] else nearest
    for node in range(count):
        sizes[reference_of[node]] += reference_of[node] != node
    blocks = place = 0
    for node in range(count):
        size, pieces = int(sizes[node]), (sizes[node] + BLOCK - 1) // BLOCK
        for piece in range(1, pieces + 1):
            blocks += 1
            starts[blocks] = place + size * piece // pieces
        next_place[node], place = place, place + size
    for node in range(count):
        members[next_place[reference_of[node]]] = node
        next_place[reference_of[node]] += 1
    return blocks


@kernel
def _assign_passes(
    neighbors: np.ndarray, members: np.ndarray, starts: np.ndarray, pass_of_node: np.ndarray, passes: int
) -> None:
    """Give each block's nodes the pass that the block touches least so far. Nearer neighbours count for more."""
    for block in range(len(starts) - 1):
        if starts[block + 1] - starts[block] > 1:
            contacts = 0
            for place in range(starts[block], starts[block + 1]):
                node = np.uint32(members[place])
                pass_of_node[node] = NO_PASS  # as it is already; the store keeps the compiler from slow vector gathers
                for k in range(NEIGHBORS):
                    contacts += (NEIGHBORS - k) << _CONTACT_BITS * int(pass_of_node[np.uint32(neighbors[node, k])])
            best = 1
            for number in range(2, passes + 1):
                best = number if _contact(contacts, number) < _contact(contacts, best) else best
            for place in range(starts[block], starts[block + 1]):
                pass_of_node[members[place]] = best


@inline
def _contact(contacts: int, number: int) -> int:
    return (contacts >> _CONTACT_BITS * number) & _CONTACT_MASK
