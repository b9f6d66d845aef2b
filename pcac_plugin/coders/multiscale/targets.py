"""What the encoder aims at on each level. A decoder never needs this."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.multiscale.coder import Aim, CodedLevel
from pcac_plugin.coders.multiscale.hierarchy import Level, nodes_of
from pcac_plugin.coders.multiscale.quads import neighbors_mean4
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.simd import fill4, load4, store, total

_CORRECTION = np.float32(1.25)  # of the smoothed error: over 1, since smoothing shrinks it
_SWEEPS = 3  # about as far as the decoder spreads a mean


def means(levels: list[Level], colors: np.ndarray, corrections: list[np.ndarray] | None = None) -> list[Aim]:
    """The mean colour of the points under each node of each level, and last the mean of all.

    Given the `corrections` that each level's filters will make, it aims to have these colours after them.
    """
    aims = []
    for depth, level in enumerate(levels):
        filtered = colors.take(level.source, axis=0)
        aims.append(Aim(filtered - corrections[depth] if corrections else filtered, filtered))
        colors = _block_means(level, aims[-1].coded)
    return [*aims, Aim(colors, colors)]


def corrected_means(levels: list[Level], targets: list[Aim], tried: list[CodedLevel]) -> list[Aim]:
    """Aims for another try.

    A block's mean also shapes the guesses for the blocks around it. Where their detail was not worth coding, it
    pays to move the mean a little towards the error that was left.
    """
    corrected = [targets[0].coded]
    for depth, level in enumerate(levels[:-1]):
        error = targets[depth].coded - tried[depth].finer_parents[level.source, :4]
        error -= _block_means(level, error).repeat(np.diff(level.starts), axis=0)
        for _ in range(_SWEEPS):
            error = _smoothed(level._replace(weights=tried[depth].weights), error)
        corrected.append(
            _block_means(level, corrected[-1] + _CORRECTION * error).take(levels[depth + 1].source, axis=0)
        )
    return [*map(Aim, corrected, corrected), targets[-1]]


@kernel
def squared_error(colors: np.ndarray, decoded: np.ndarray) -> float:
    """Between quads and rows that start with one."""
    error = np.float64(0)
    for point in range(len(colors)):
        difference = load4(colors, point) - load4(decoded, point)
        error += total(difference * difference)
    return error


def _block_means(level: Level, values: np.ndarray) -> np.ndarray:
    means = np.empty((len(level.pass_of), 4), np.float32)
    _find_block_means(level, values, means)
    return means


def _smoothed(level: Level, values: np.ndarray) -> np.ndarray:
    smoothed = np.empty_like(values)
    _smooth(level, values, smoothed)
    return smoothed


@kernel
def _find_block_means(level: Level, values: np.ndarray, means: np.ndarray) -> None:
    for block in range(len(means)):
        mean = fill4(0)
        for node in range(*nodes_of(level, block)):
            mean = mean + load4(values, node) * level.share[node]
        store(means, block, mean)


@kernel
def _smooth(level: Level, values: np.ndarray, smoothed: np.ndarray) -> None:
    for node in range(len(values)):
        store(smoothed, node, neighbors_mean4(level, values, node))
