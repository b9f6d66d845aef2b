"""What the encoder aims at on each level. A decoder never needs this."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.multiscale.hierarchy import Level, nodes_of
from pcac_plugin.coders.multiscale.quads import smooth4
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.simd import fill4, load4, store

_LEAN, _SWEEPS = np.float32(1.25), 3


def of(levels: list[Level], colors: np.ndarray) -> list[np.ndarray]:
    """Each level's colours as quads, from the points', and last their mean."""
    targets = []
    for level in levels:
        targets.append(colors.take(level.source, axis=0))
        colors = _block_means(level, targets[-1])
    return [*targets, colors]


def leaning(levels: list[Level], targets: list[np.ndarray], decoded: list[np.ndarray]) -> list[np.ndarray]:
    """Targets for a second try, given what a first handed down from each level.

    A block's mean also shapes the guesses for the blocks around it. Where their detail was not worth coding, it
    pays to move the mean a little towards the error that was left.
    """
    leant = [targets[0]]
    for depth, level in enumerate(levels[:-1]):
        error = targets[depth] - decoded[depth][level.source, :4]
        error -= _block_means(level, error).repeat(np.diff(level.starts), axis=0)
        for _ in range(_SWEEPS):
            error = _smoothed(level, error)
        leant.append(_block_means(level, leant[-1] + _LEAN * error).take(levels[depth + 1].source, axis=0))
    return [*leant, targets[-1]]


def _block_means(level: Level, values: np.ndarray) -> np.ndarray:
    means = np.empty((len(level.turns), 4), np.float32)
    _sum_shares(level, values, means)
    return means


def _smoothed(level: Level, values: np.ndarray) -> np.ndarray:
    smoothed = np.empty_like(values)
    _smooth(level, values, smoothed)
    return smoothed


@kernel
def _sum_shares(level: Level, values: np.ndarray, means: np.ndarray) -> None:
    for block in range(len(means)):
        mean = fill4(0)
        for node in range(*nodes_of(level, block)):
            mean = mean + load4(values, node) * level.share[node]
        store(means, block, mean)


@kernel
def _smooth(level: Level, values: np.ndarray, smoothed: np.ndarray) -> None:
    for node in range(len(values)):
        store(smoothed, node, smooth4(level, values, node))
