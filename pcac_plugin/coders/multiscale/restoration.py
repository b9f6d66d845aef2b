"""A learned correction of each finished level, which the next level builds on."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.multiscale.fields import Fields, find_pulls
from pcac_plugin.coders.multiscale.hierarchy import Level, nodes_of
from pcac_plugin.coders.multiscale.quads import (
    dot,
    each_four_times,
    fold,
    four_times,
    likeness,
    lumas,
    quad0,
    quad1,
    quad2,
    ring_weights,
    smooth4,
    smooth16,
    steps,
    three,
    times,
)
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.networks.activations import signal_input, size_input
from pcac_plugin.numerics.networks.inference import UNIT, evaluate, rows_for
from pcac_plugin.numerics.networks.samples import Samples, record
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    aligned_zeros,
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

INPUTS, SIGNALS = 48, 32
_TILE = 64  # nodes
_SIGNALLED_FROM = 4096  # nodes in a level whose corrections' strength is in the stream


def restore(
    coder: RangeCoder, level: Level, fields: Fields, facts: np.ndarray, network: np.ndarray, kind: int, samples: Samples
) -> None:
    corrections, sums = fields.first_guess, np.zeros((2, 4), np.float32)  # the guess has served
    find_pulls(level, fields)
    scratch = rows_for([network], _TILE), aligned_zeros((_TILE, 2, LANES))
    _correct(level, fields, facts, network, *scratch, corrections, kind, samples)
    strength = np.ones(4, np.float32)
    if len(corrections) >= _SIGNALLED_FROM:
        _correlate(level, fields, corrections, sums)
        halves = np.clip(np.rint(2 * sums[0, :3] / (sums[1, :3] + 1e-9)), 0, 3).astype(int).tolist()
        if code_number(coder, 1, int(0 in halves)):
            strength[:3] = [code_number(coder, 2, half) / 2 for half in halves]
    _apply(fields.colors, corrections, strength)


@kernel
def _correct(
    level: Level,
    fields: Fields,
    facts: np.ndarray,
    network: np.ndarray,
    rows: np.ndarray,
    signals: np.ndarray,
    corrections: np.ndarray,
    kind: int,
    samples: Samples,
) -> None:
    """Eight signals at each node, each with a gain from the network, sum to its correction."""
    block, end, block_pull = -1, 0, fill4(0)
    for first in range(0, len(corrections), _TILE):
        count = min(_TILE, len(corrections) - first)
        for item in range(count):
            node = first + item
            if node == end:
                block, block_pull = block + 1, fill4(0)
                start, end = nodes_of(level, block)
                for member in range(start, end):
                    block_pull = block_pull + load4(fields.pulls, member) * level.share[member]
            signal, context = _describe(level, fields, node, block, block_pull, facts)
            signs = four_times(where_less(load4(fields.pulls, node), 0, -1, 1))
            store(signals, item, signal)
            store(rows, item, signal_input(signal * join(signs, signs)))
            store(rows, (item, SIGNALS), size_input(context))
            if len(samples.inputs):
                error = (load4(fields.truth, node) - load4(fields.colors, node)) * level.root[node]
                record(samples, kind, abs(signal[0] * error[0]) * 4 + 0.03, rows, item, join(signal, error))
        output = evaluate(network, rows, count)
        for item in range(count):
            terms = load16(rows, (item, output)) * load16(signals, item)
            terms = terms + load16(rows, (item, output + LANES)) * load16(signals, (item, 1))
            correction = minimum(maximum(fold(terms) * (1 / UNIT), -1), 1)  # quantisation errs by less than a step
            store(corrections, first + item, join(three(correction / level.root[first + item]), 0))


@inline
def _describe(
    level: Level, fields: Fields, node: int, block: int, block_pull: Vector, facts: np.ndarray
) -> tuple[Vector, Vector]:
    """A node's eight signals, and its context."""
    weights, step = ring_weights(level, node), steps(level, fields.colors, node)
    weighted, pull, root = times(step, weights), load4(fields.pulls, node), level.root[node]
    own, near = load16(fields.trace, node), smooth16(level, fields.trace, node)
    variance, on_luma = dot(weighted, step), dot(weighted, lumas(step))
    outside = _outside(level, node, 0, block), _outside(level, node, 4, block), _outside(level, node, 8, block)
    like = dot(weighted, likeness(step, variance[0]))
    smoothings = join(pull, smooth4(level, fields.pulls, node), like, dot(weighted, outside))
    others = join(block_pull, quad0(own), quad0(near), on_luma * (pull[0] / (variance[0] + np.float32(1e-3))))
    context = join(three(sqrt(variance) * root), root, three(quad1(own)), facts[0], three(quad1(near)), facts[1])
    return join(smoothings, others) * root, join(context, three(quad2(own)), level.turns[block])


@inline
def _outside(level: Level, node: int, k: int, block: int) -> Vector:
    """1 for those of four neighbours that are in another block."""
    neighbors, (start, end) = load4(level.neighbors, (node, k)), nodes_of(level, block)
    return each_four_times(where_less(neighbors, start, 1, where_less(neighbors, end, 0, 1)))


@kernel
def _correlate(level: Level, fields: Fields, corrections: np.ndarray, sums: np.ndarray) -> None:
    """The sums from which an encoder fits the corrections' strength."""
    with_error, with_itself = fill4(0), fill4(0)
    for node in range(len(fields.truth)):
        weighted = load4(corrections, node) * (level.root[node] * level.root[node])
        with_error = with_error + weighted * (load4(fields.truth, node) - load4(fields.colors, node))
        with_itself = with_itself + weighted * load4(corrections, node)
    store(sums, 0, join(with_error, with_itself))


@kernel
def _apply(colors: np.ndarray, corrections: np.ndarray, strength: np.ndarray) -> None:
    for node in range(len(colors)):
        store(colors, node, load4(colors, node) + load4(corrections, node) * load4(strength, 0))
