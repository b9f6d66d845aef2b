"""In-loop filters: learned corrections of a finished level, which the next builds on (spec/multiscale.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.multiscale.colors import LevelColors, set_pulls, unpack_outcome
from pcac_plugin.coders.multiscale.hierarchy import MASS, Level, nodes_of
from pcac_plugin.coders.multiscale.quads import (
    SPARE,
    Y,
    dot,
    each_four_times,
    four_times,
    neighbors_mean4,
    neighbors_mean16,
    sum_quads,
    variation_at,
    yuv,
)
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_zeros
from pcac_plugin.numerics.networks.activations import signal_input, size_input
from pcac_plugin.numerics.networks.inference import UNIT, evaluate, rows_for
from pcac_plugin.numerics.networks.samples import TrainingSamples, record
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    fill4,
    join,
    load4,
    load16,
    maximum,
    minimum,
    sqrt,
    store,
    where_less,
)

INPUTS, SIGNALS = 48, 32  # eight quads of signals, then a vector of context
_BATCH_NODES = 64
_STRENGTH_FROM = 4096  # nodes: the corrections of a smaller level have no strength of their own
_GUARDED_STRENGTH_FROM = 32
_STRENGTH_WORTH = 1.0  # the squared error, in steps, that strengths must save to repay their bits
_STRENGTH_BITS = 2  # for each channel, in halves
_SLOPE_DAMPING = np.float32(1e-3)  # added to a variance, so that flat colour gives no slope
_INTEREST_GAIN, _LEAST_INTEREST = 4, 0.03  # training prefers the nodes whose pull bears on their error


def apply_filter(
    coder: RangeCoder,
    level: Level,
    colors: LevelColors,
    network: np.ndarray,
    number: int,
    samples: TrainingSamples,
    guarded: bool,
) -> None:
    """Correct the level's colours. `number` is the network's among the training samples.

    A guarded filter leaves the mean colour as it is, and can be weakened at small levels too.
    """
    corrections = colors.first_guess  # which is no longer needed
    set_pulls(level, colors, np.ones(len(corrections), bool))
    rows, signals = rows_for([network], _BATCH_NODES), aligned_zeros((_BATCH_NODES, SIGNALS))
    _find_corrections(level, colors, network, rows, signals, corrections, number, samples)
    if guarded:
        _remove_mean(level, corrections)
    strength = np.ones(4, np.float32)
    if len(corrections) >= (_GUARDED_STRENGTH_FROM if guarded else _STRENGTH_FROM):
        strength[:3] = _code_strengths(coder, level, colors, corrections)
    _add_corrections(colors.current, corrections, strength)


def _code_strengths(coder: RangeCoder, level: Level, colors: LevelColors, corrections: np.ndarray) -> list[float]:
    """A factor for each channel's corrections, which is 1 unless others save enough error."""
    with_errors, squares = np.zeros((2, 4), np.float32)
    _correlate(level, colors, corrections, with_errors, squares)
    with_errors, squares = with_errors[:3], squares[:3]
    halves = np.clip(np.rint(2 * with_errors / (squares + 1e-9)), 0, 2**_STRENGTH_BITS - 1)
    best = halves / 2
    saved = (1 - best) * ((1 + best) * squares - 2 * with_errors)
    if not code_number(coder, 1, int(sum(saved.tolist()) > _STRENGTH_WORTH)):
        return [1, 1, 1]
    return [code_number(coder, _STRENGTH_BITS, int(half)) / 2 for half in halves]


@kernel
def _find_corrections(
    level: Level,
    colors: LevelColors,
    network: np.ndarray,
    rows: np.ndarray,
    signals: np.ndarray,
    corrections: np.ndarray,
    number: int,
    samples: TrainingSamples,
) -> None:
    """Eight signals at each node, each with a gain from the network, sum to its correction."""
    block, end, block_pull = -1, 0, fill4(0)
    for first in range(0, len(corrections), _BATCH_NODES):
        count = min(_BATCH_NODES, len(corrections) - first)
        for row in range(count):
            node = first + row
            if node == end:
                block, block_pull = block + 1, fill4(0)
                start, end = nodes_of(level, block)
                for member in range(start, end):
                    block_pull = block_pull + load4(colors.pulls, member) * level.share[member]
            own_signals, context = _describe_node(level, colors, node, block, block_pull)
            signs = four_times(where_less(load4(colors.pulls, node), 0, -1, 1))
            store(signals, row, own_signals)
            store(rows, row, signal_input(own_signals * join(signs, signs)))
            store(rows, (row, SIGNALS), size_input(context))
            if len(samples.inputs):
                error = (load4(colors.targets, node) - load4(colors.current, node)) * level.root_mass[node]
                interest = abs(own_signals[Y] * error[Y]) * _INTEREST_GAIN + _LEAST_INTEREST
                record(samples, number, interest, rows, row, join(own_signals, error))
        gains = evaluate(network, rows, count)
        for row in range(count):
            terms = load16(rows, (row, gains)) * load16(signals, row)
            terms = terms + load16(rows, (row, gains + LANES)) * load16(signals, (row, LANES))
            correction = minimum(maximum(sum_quads(terms) * (1 / UNIT), -1), 1)  # quantisation errs by less than a step
            store(corrections, first + row, join(yuv(correction / level.root_mass[first + row]), 0))


@inline
def _describe_node(
    level: Level, colors: LevelColors, node: int, block: int, block_pull: Vector
) -> tuple[Vector, Vector]:
    """A node's eight signals, and its context."""
    weighted, _, bilateral_pull, variance, with_y, _ = variation_at(level, colors.current, node)
    pull, root_mass = load4(colors.pulls, node), level.root_mass[node]
    own = unpack_outcome(load16(colors.outcomes, node))
    around = unpack_outcome(neighbors_mean16(level, colors.outcomes, node))
    outside = _outside(level, node, 0, block), _outside(level, node, 4, block), _outside(level, node, 8, block)
    pull_by_luma = with_y * (pull[Y] / (variance[Y] + _SLOPE_DAMPING))
    signals = join(
        join(pull, neighbors_mean4(level, colors.pulls, node), bilateral_pull, dot(weighted, outside)),
        join(block_pull, own.innovation, around.innovation, pull_by_luma),
    )
    context = join(
        join(yuv(sqrt(variance) * root_mass), root_mass),
        join(yuv(own.residual_size), colors.q),
        join(yuv(around.residual_size), colors.coarseness),
        join(yuv(own.scale), level.pass_of[block]),
    )
    return signals * root_mass, context


@inline
def _outside(level: Level, node: int, k: int, block: int) -> Vector:
    """A quad of ones for each of neighbours k to k + 3 that is in another block, and of zeros for the others."""
    neighbors, (start, end) = load4(level.neighbors, (node, k)), nodes_of(level, block)
    return each_four_times(where_less(neighbors, start, 1, where_less(neighbors, end, 0, 1)))


@kernel
def _remove_mean(level: Level, corrections: np.ndarray) -> None:
    """The mean of all points was coded. A network's slight bias would add up when a cloud is coded again and again."""
    sums = fill4(0)
    for node in range(len(corrections)):
        sums = sums + join(yuv(load4(corrections, node)), 1) * level.positions[node, MASS]
    mean = join(yuv(sums / sums[SPARE]), 0)
    for node in range(len(corrections)):
        store(corrections, node, load4(corrections, node) - mean)


@kernel
def _correlate(
    level: Level, colors: LevelColors, corrections: np.ndarray, with_errors: np.ndarray, squares: np.ndarray
) -> None:
    """The two sums from which an encoder fits the corrections' strength."""
    product_sum, square_sum = fill4(0), fill4(0)
    for node in range(len(colors.targets)):
        weighted = load4(corrections, node) * (level.root_mass[node] * level.root_mass[node])
        product_sum = product_sum + weighted * (load4(colors.targets, node) - load4(colors.current, node))
        square_sum = square_sum + weighted * load4(corrections, node)
    store(with_errors, 0, product_sum)
    store(squares, 0, square_sum)


@kernel
def _add_corrections(colors: np.ndarray, corrections: np.ndarray, strength: np.ndarray) -> None:
    for node in range(len(colors)):
        store(colors, node, load4(colors, node) + load4(corrections, node) * load4(strength, 0))
