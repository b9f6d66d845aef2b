"""What is known or guessed about a level's colours while it is coded, and smoothings of it over the graph.

A colour is a quad: Y, U, V and a spare lane. Vectors of 16 lanes hold four quads.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.attributes.multiscale.hierarchy import Level
from pcac_plugin.compute.jit import inline, kernel
from pcac_plugin.compute.simd import (
    Vector,
    fill4,
    fill16,
    join,
    load4,
    load16,
    minimum,
    picker,
    rough_log2,
    store,
    where_less,
)
from pcac_plugin.graph.neighbors import NEIGHBORS
from pcac_plugin.networks.inference import UNIT

quad0, quad1, quad2, quad3 = (picker(*range(4 * quad, 4 * quad + 4)) for quad in range(4))
three = picker(0, 1, 2)
KNOWN = 7  # the lane of a trace that is 1 once the node is decoded


class Fields(NamedTuple):
    """Each is indexed by node, but for the parents, which are indexed by block."""

    parent: np.ndarray  # the block's decoded mean, and the activity that the coarser level found there
    colors: np.ndarray  # decoded, or else the smoothest guess
    first_guess: np.ndarray  # the guess before any block of the level was decoded
    rough_guess: np.ndarray  # the same after one sweep only
    trace: np.ndarray  # decoded less guessed, size of the residuals, their predicted size, the parent's activity
    blurred: np.ndarray  # four quads that were smoothed once, ready to be smoothed again
    truth: np.ndarray  # the encoder's input; empty in a decoder


@inline
def smooth4(level: Level, values: np.ndarray, node: int) -> Vector:
    """The weighted mean of the neighbours' quads, summed in two strands so that the additions overlap."""
    even, odd = fill4(0), fill4(0)
    for k in range(0, NEIGHBORS, 2):
        even = even + load4(values, level.neighbors[node, k]) * level.weights[node, k]
        odd = odd + load4(values, level.neighbors[node, k + 1]) * level.weights[node, k + 1]
    return even + odd


@inline
def smooth16(level: Level, values: np.ndarray, node: int) -> Vector:
    even, odd = fill16(0), fill16(0)
    for k in range(0, NEIGHBORS, 2):
        even = even + load16(values, level.neighbors[node, k]) * level.weights[node, k]
        odd = odd + load16(values, level.neighbors[node, k + 1]) * level.weights[node, k + 1]
    return even + odd


@inline
def size_input(sizes: Vector) -> Vector:
    """Non-negative values as a network's input."""
    return rough_log2(minimum(abs(sizes) + 1 / 32, 2.0**20)) * (UNIT / 4)


@inline
def signal_input(signals: Vector) -> Vector:
    """Signed values as a network's input."""
    size = rough_log2(minimum(abs(signals) * 8 + 1, 2.0**20)) * (UNIT / 2)
    return where_less(signals, 0, -size, size)


@kernel
def inherit(level: Level, fields: Fields) -> None:
    """Start every node from its block's mean. A node that is alone in its block is then decoded."""
    for block in range(len(level.starts) - 1):
        color, activity = load4(fields.parent, block), load4(fields.parent, (block, 4))
        known = join(three(activity), 1) if block < level.passes[0] else fill4(0)
        for node in range(level.starts[block], level.starts[block + 1]):
            store(fields.colors, node, color)
            store(fields.trace, node, join(fill4(0), known, known, activity))


@kernel
def relax(level: Level, fields: Fields, first_block: int, sweeps: int, omega: float) -> None:
    """Pull the guesses towards their neighbours, block by block, keeping each block's known mean."""
    for _ in range(sweeps):
        for block in range(first_block, len(level.starts) - 1):
            first, end, drift = level.starts[block], level.starts[block + 1], load4(fields.parent, block)
            for node in range(first, end):
                color = load4(fields.colors, node)
                color = color + (smooth4(level, fields.colors, node) - color) * omega
                store(fields.blurred, node - first, color)
                drift = drift - color * level.share[node]
            for node in range(first, end):
                store(fields.colors, node, load4(fields.blurred, node - first) + drift)


@kernel
def blur(level: Level, fields: Fields) -> None:
    """The first of the two smoothings that reach past a block's own neighbours."""
    for node in range(len(fields.colors)):
        pull = smooth4(level, fields.colors, node) - load4(fields.colors, node)
        trace = smooth16(level, fields.trace, node)
        store(fields.blurred, node, join(pull, quad0(trace), pull * fields.trace[node, KNOWN], quad1(trace)))
