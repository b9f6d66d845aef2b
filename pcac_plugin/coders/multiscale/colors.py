"""What is known or guessed about a level's colours while it is coded (spec/multiscale.md, "A level")."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale.hierarchy import Level, nodes_of
from pcac_plugin.coders.multiscale.quads import SPARE, neighbors_mean4, split_quads, yuv
from pcac_plugin.numerics.graph.neighbors import NEIGHBORS
from pcac_plugin.numerics.graph.partition import NO_PASS
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import Vector, fill4, join, load4, load16, store

# Where the two quads of a row of `parents` start. Activity is the size of the residuals that were coded there.
MEAN, ACTIVITY = 0, 4
_MOVED, _KEPT = 0.75, 0.25  # a sweep goes part of the way to the neighbours' mean, which damps oscillation
_OF_RESIDUALS, _OF_SCALES = 0.7, 0.3  # in an activity; the scales tell something even where all residuals are zero


class LevelColors(NamedTuple):
    """Colours are quads, in units of the quantiser's step."""

    q: np.float32
    coarseness: np.float32  # 1 at the finest level, then 2, 4 and 8
    parents: np.ndarray  # [block] its MEAN and ACTIVITY, from the coarser level
    current: np.ndarray  # [node] decoded, or else the smoothest guess
    first_guess: np.ndarray  # [node] the guess after one sweep
    pulls: np.ndarray  # [node] the neighbours' mean less the colour; the spare lane is 1 if the node is decoded
    outcomes: np.ndarray  # [node] a packed `Outcome`
    directions: np.ndarray  # [node] of the lines in luma; empty without steering
    targets: np.ndarray  # [node] what the encoder aims at; empty in a decoder


class Outcome(NamedTuple):
    """What decoding showed at a node; or the weighted mean of that over several."""

    innovation: Vector  # the decoded colour less the last guess
    residual_size: Vector  # the mean over its block's coefficients
    scale: Vector  # the same of their predicted scales
    activity: Vector  # its block's
    decoded: np.float32  # 1 once the node is decoded; until then only the activity is not 0


@inline
def unpack_outcome(packed: Vector) -> Outcome:
    innovation, residual_size, scale, activity = split_quads(packed)
    return Outcome(innovation, residual_size, scale, activity, residual_size[SPARE])


@inline
def pack_outcome(outcome: Outcome) -> Vector:
    return join(outcome.innovation, yuv(outcome.residual_size), outcome.decoded, outcome.scale, outcome.activity)


@kernel
def start_from_parents(level: Level, colors: LevelColors) -> None:
    """Give every node its block's mean. A node that is alone in its block is then decoded."""
    for block in range(len(level.pass_of)):
        mean, activity = load4(colors.parents, (block, MEAN)), load4(colors.parents, (block, ACTIVITY))
        size = join(yuv(activity), 1) if level.pass_of[block] == NO_PASS else fill4(0)
        outcome = pack_outcome(Outcome(fill4(0), size, size, activity, size[SPARE]))
        for node in range(*nodes_of(level, block)):
            store(colors.current, node, mean)
            store(colors.outcomes, node, outcome)


@kernel
def relax(level: Level, colors: LevelColors, blocks: np.ndarray, sweeps: int, smoothed: np.ndarray) -> None:
    """Move the guesses in these blocks towards their neighbours' mean, keeping each block's own known mean."""
    for _ in range(sweeps):
        for block in blocks:
            (first, end), drift = nodes_of(level, block), load4(colors.parents, (block, MEAN))
            for node in range(first, end):
                color = neighbors_mean4(level, colors.current, node) * _MOVED + load4(colors.current, node) * _KEPT
                store(smoothed, node - first, color)
                drift = drift - color * level.share[node]
            for node in range(first, end):
                store(colors.current, node, load4(smoothed, node - first) + drift)


@kernel
def set_pulls(level: Level, colors: LevelColors, wanted: np.ndarray) -> None:
    """For the nodes that `wanted` marks."""
    for block in range(len(level.pass_of)):
        first, end = nodes_of(level, block)
        for node in range(first, end):
            if wanted[node]:
                pull = neighbors_mean4(level, colors.current, node) - load4(colors.current, node)
                store(colors.pulls, node, join(yuv(pull), unpack_outcome(load16(colors.outcomes, first)).decoded))


def neighbors_of(level: Level, blocks: np.ndarray) -> np.ndarray:
    """A mask of the neighbours of these blocks' nodes."""
    marks = np.zeros(len(level.source), bool)
    _mark_neighbors(level, blocks, marks)
    return marks


@kernel
def _mark_neighbors(level: Level, blocks: np.ndarray, marks: np.ndarray) -> None:
    for block in blocks:
        for node in range(*nodes_of(level, block)):
            for k in range(NEIGHBORS):
                marks[level.neighbors[np.uint64(node), k]] = True


@kernel
def hand_down(level: Level, colors: LevelColors, finer_parents: np.ndarray) -> None:
    """Give each node's colour and activity to the finer block, or the point, that it stands for."""
    for node in range(len(colors.current)):
        outcome = unpack_outcome(load16(colors.outcomes, node))
        activity = outcome.residual_size * _OF_RESIDUALS + outcome.scale * _OF_SCALES
        store(finer_parents, level.source[node], join(load4(colors.current, node), activity))
