"""What is known or guessed about a level's colours while it is coded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale.hierarchy import Level, nodes_of
from pcac_plugin.coders.multiscale.quads import smooth4, three
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.simd import fill4, join, load4, store

KNOWN = 7  # the lane of a trace that is 1 once the node is decoded


class Fields(NamedTuple):
    """Quads for each node, but for the parents, which are for each block."""

    parent: np.ndarray  # the block's decoded mean, and the activity that the coarser level found there
    colors: np.ndarray  # decoded, or else the smoothest guess
    first_guess: np.ndarray  # the guess after one sweep
    pulls: np.ndarray  # the neighbours' mean less the colour
    trace: np.ndarray  # decoded less guessed, size of the residuals, their predicted size, the parent's activity
    truth: np.ndarray  # the encoder's input; empty in a decoder


@kernel
def inherit(level: Level, fields: Fields) -> None:
    """Start every node from its block's mean. A node that is alone in its block is then decoded."""
    for block in range(len(level.turns)):
        color, activity = load4(fields.parent, block), load4(fields.parent, (block, 4))
        known = join(three(activity), 1) if level.turns[block] == 0 else fill4(0)
        for node in range(*nodes_of(level, block)):
            store(fields.colors, node, color)
            store(fields.trace, node, join(fill4(0), known, known, activity))


@kernel
def relax(level: Level, fields: Fields, waiting: np.ndarray, sweeps: int, smoothed: np.ndarray) -> None:
    """Move the waiting blocks' guesses to their neighbours' mean, keeping each block's own known mean."""
    for _ in range(sweeps):
        for block in waiting:
            (first, end), drift = nodes_of(level, block), load4(fields.parent, block)
            for node in range(first, end):
                color = smooth4(level, fields.colors, node) * 0.75 + load4(fields.colors, node) * 0.25
                store(smoothed, node - first, color)
                drift = drift - color * level.share[node]
            for node in range(first, end):
                store(fields.colors, node, load4(smoothed, node - first) + drift)


@kernel
def find_pulls(level: Level, fields: Fields) -> None:
    """Set the pulls. Their spare lane says whether the node is decoded."""
    for block in range(len(level.turns)):
        first, end = nodes_of(level, block)
        known = fields.trace[first, KNOWN]
        for node in range(first, end):
            store(
                fields.pulls, node, join(three(smooth4(level, fields.colors, node) - load4(fields.colors, node)), known)
            )


@kernel
def hand_down(level: Level, fields: Fields, finer: np.ndarray) -> None:
    """Give each node's colour and activity to the block, or point, that it stands for."""
    for node in range(len(fields.colors)):
        activity = load4(fields.trace, (node, 4)) * 0.7 + load4(fields.trace, (node, 8)) * 0.3
        store(finer, level.source[node], join(load4(fields.colors, node), activity))
