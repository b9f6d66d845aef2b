"""Quiet blocks, whose detail is guessed and not coded (spec/multiscale.md, "Quiet blocks").

Where the level above was calm and smooth, nearly every residual would be zero. Such a block costs one flag in place of
a basis and three evaluations of a network for each node. The encoder wakes it if it hides real detail.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.multiscale.colors import ACTIVITY, LevelColors, Outcome, pack_outcome
from pcac_plugin.coders.multiscale.hierarchy import MASS, Level, nodes_of
from pcac_plugin.coders.multiscale.quads import U, V, Y
from pcac_plugin.coders.multiscale.steering import STEEPNESS, block_direction
from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_bit
from pcac_plugin.numerics.graph.partition import NO_PASS
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import fill4, load4, maximum, store

QUIET = 5  # in place of a pass

_OF_SLOPE = np.float32(0.5)  # in a block's liveliness, beside its activity
_FIRST_SLEEPERS = 256  # a level starts as if one block in so many had been woken
_WOKEN_ACTIVITY = 1  # steps; this tells the networks of the flag
_QUIET_SCALE = 0.25  # of its activity: what a quiet block is taken to have expected
_WAKING_BITS = 22  # and one for each node: what a flag and a residual cost, with a margin


@kernel
def find_quiet_blocks(
    coder: RangeCoder, level: Level, colors: LevelColors, threshold: np.float32, bit_cost: float
) -> None:
    """Write or read the flags of the blocks that are less lively than `threshold`, and change their passes."""
    flags, woken = _FIRST_SLEEPERS, 1
    for block in range(len(level.pass_of)):
        (first, end), activity = nodes_of(level, block), load4(colors.parents, (block, ACTIVITY))
        slope = np.sqrt(block_direction(level, colors.directions, first, end)[STEEPNESS])
        liveliness = max(activity[Y], activity[U], activity[V]) + slope * _OF_SLOPE
        if level.pass_of[block] != NO_PASS and liveliness < threshold:
            wanted = len(colors.targets) > 0 and _hidden_error(level, colors, first, end) > bit_cost * (
                _WAKING_BITS + end - first
            )
            if code_bit(coder, max(woken * ONE // flags, 1), int(wanted)):
                store(colors.parents, (block, ACTIVITY), maximum(activity, _WOKEN_ACTIVITY))
                woken += 1
            else:
                level.pass_of[block] = QUIET
            flags += 1


@inline
def _hidden_error(level: Level, colors: LevelColors, first: int, end: int) -> np.float32:
    """The squared error of a block's guess, in the worst channel."""
    squares, mean = fill4(0), fill4(0)
    for node in range(first, end):
        error = load4(colors.targets, node) - load4(colors.current, node)
        squares, mean = squares + error * error * level.share[node], mean + error * level.share[node]
    squares = (squares - mean * mean) * (level.positions[first, MASS] / level.share[first])  # no detail mends the mean
    return max(squares[Y], squares[U], squares[V])


@kernel
def settle(level: Level, colors: LevelColors, blocks: np.ndarray) -> None:
    """Count these quiet blocks as decoded, with no residuals."""
    for block in blocks:
        activity = load4(colors.parents, (block, ACTIVITY))
        outcome = pack_outcome(Outcome(fill4(0), fill4(0), activity * _QUIET_SCALE, activity, np.float32(1)))
        for node in range(*nodes_of(level, block)):
            store(colors.outcomes, node, outcome)
