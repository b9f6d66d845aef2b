"""A tile of blocks on its way into the graph Fourier domain and back.

Twelve signals, each a way to guess at a block's colours from what surrounds it, go into the block's basis.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale.fields import KNOWN, Fields
from pcac_plugin.coders.multiscale.hierarchy import Level, nodes_of
from pcac_plugin.coders.multiscale.quads import (
    dot,
    first_chroma,
    likeness,
    lumas,
    quad0,
    quad1,
    quad2,
    quad3,
    ring,
    ring_weights,
    smooth16,
    steps,
    three,
    times,
)
from pcac_plugin.numerics.graph.partition import BLOCK
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.networks.activations import size_input
from pcac_plugin.numerics.networks.inference import rows_for
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    aligned_zeros,
    fill4,
    fill16,
    join,
    load4,
    load16,
    maximum,
    minimum,
    picker,
    sqrt,
    store,
)

TILE = 64  # blocks
LIMIT = 2.0**24  # of a prediction or a colour, in steps
PREDICTION, RESIDUAL, SCALE, TARGET = 0, 4, 8, 12  # the quads of a coefficient
_MEMORY = 1024  # coefficients over which the running statistics fade
_y_signals, _u_signals, _v_signals = (picker(*range(channel, 48, 4), 0, 0, 0, 0) for channel in range(3))
_spare = picker(*(lane // 4 * 4 + 3 for lane in range(16)))


class Tile(NamedTuple):
    """Working memory. An item is a block's place in the tile, and a run is one rank of the blocks that have it."""

    signals: np.ndarray  # [slot, 3] at the nodes of the block in hand
    spectra: np.ndarray  # [rank, item, channel] the signals in the block's basis
    coefficients: np.ndarray  # [rank, item] four quads; the last two's spare lanes are frequency and exposure
    contexts: np.ndarray  # [item, 3] two vectors of network input; slopes between channels and the residuals' sum
    items: np.ndarray  # [place in the run]
    tables: np.ndarray  # [place in the run]
    indices: np.ndarray  # [place in the run]
    wanted: np.ndarray  # [place in the run] the residual before quantisation
    rows: np.ndarray  # [place in the run] the network's
    paths: np.ndarray  # [place in the run] the trellis's
    statistics: np.ndarray  # fading sums over the coefficients so far
    state: np.ndarray  # the trellis's


def new_tile(networks: Sequence[np.ndarray]) -> Tile:
    return Tile(
        signals=aligned_zeros((BLOCK, 3, LANES)),
        spectra=aligned_zeros((BLOCK, TILE, 3, LANES)),
        coefficients=aligned_zeros((BLOCK, TILE, LANES)),
        contexts=aligned_zeros((TILE, 3, LANES)),
        items=np.zeros(TILE, np.int64),
        tables=np.zeros(TILE, np.int64),
        indices=np.zeros(TILE, np.int64),
        wanted=np.zeros(TILE, np.float32),
        rows=rows_for(networks, TILE),
        paths=aligned_zeros((TILE, LANES)),
        statistics=aligned_zeros((2, LANES)),
        state=np.zeros(1, np.int64),
    )


@inner
def analyze(level: Level, fields: Fields, blocks: np.ndarray, facts: np.ndarray, tile: Tile) -> None:
    """Fill the tile. `facts` are the step and how coarse the level is."""
    for item in range(len(blocks)):
        _describe(level, fields, blocks[item], facts, tile, item)
        _project(level, fields, blocks[item], tile, item)


@inline
def _describe(level: Level, fields: Fields, block: int, facts: np.ndarray, tile: Tile, item: int) -> None:
    """The signals at each of a block's nodes, and the block's context."""
    (first, end), mean = nodes_of(level, block), load4(fields.parent, block)
    around, moments, contrast, mass = fill16(0), fill16(0), fill16(0), np.float32(0)
    for node in range(first, end):
        near, node_moments = _set_signals(level, fields, node, mean, tile.signals, node - first)
        around, moments = around + near, moments + node_moments
        contrast = contrast + abs(load16(tile.signals, node - first))
        mass += level.root[node] * level.root[node]
    size = np.float32(end - first)
    around, contrast, moments = around / size, contrast / size, moments * (mass / (size * size))
    variance, known = quad0(moments), around[KNOWN]
    decoded, activity = around / (known + np.float32(0.02)), load4(fields.parent, (block, 4))
    inherited = join(three(sqrt(variance)), mass, three(quad3(around)), size, three(activity), facts[0])
    local = join(three(quad1(decoded)), known, three(quad2(decoded)), mean[0] * facts[0])
    contrasts = join(three(quad3(contrast)), facts[1], three(quad2(contrast)), contrast[4], three(quad0(contrast)), 0)
    store(tile.contexts, (item, 0), size_input(join(inherited, quad0(local))))
    store(tile.contexts, (item, 1), size_input(join(quad1(local), contrasts)))
    slopes = quad1(moments) / (variance[0] + np.float32(0.01)), quad2(moments) / (variance[1] + np.float32(0.01))
    store(tile.contexts, (item, 2), join(slopes[0], slopes[1], fill4(0), fill4(0)))


@inline
def _set_signals(
    level: Level, fields: Fields, node: int, mean: Vector, signals: np.ndarray, slot: int
) -> tuple[Vector, Vector]:
    """Returns the neighbours' mean trace, and the second moments of the steps to them."""
    weights, step = ring_weights(level, node), steps(level, fields.colors, node)
    weighted = times(step, weights)
    pull, variance, on_luma = dot(step, weights), dot(weighted, step), dot(weighted, lumas(step))
    on_chroma = dot(weighted, (first_chroma(step[0]), first_chroma(step[1]), first_chroma(step[2])))
    like, far, far_known = dot(weighted, likeness(step, variance[0])), fill4(0), fill4(0)
    if len(fields.pulls):
        pulls = ring(level, fields.pulls, node)
        far = dot(pulls, weights)
        far_known = dot(times(pulls, weights), (_spare(pulls[0]), _spare(pulls[1]), _spare(pulls[2])))
    near, color, root = smooth16(level, fields.trace, node), load4(fields.colors, node), level.root[node]
    detail, surprise, known = color - mean, quad0(near), near[KNOWN]
    edge = abs(detail[0]) / np.sqrt(variance[0] + np.float32(1e-4))
    store(signals, (slot, 0), join(detail, load4(fields.first_guess, node) - color, pull, surprise) * root)
    store(signals, (slot, 1), join(like, far, far_known, like * known) * root)
    store(signals, (slot, 2), join(detail * known, surprise * known, detail * edge, pull * edge) * root)
    signals[slot, 2, 15] = known  # in a spare lane
    return near, join(variance, on_luma, on_chroma, fill4(0))


@inline
def _project(level: Level, fields: Fields, block: int, tile: Tile, item: int) -> None:
    """The block's signals, and in an encoder its colours, in its basis."""
    first, end = nodes_of(level, block)
    for rank in range(1, end - first):
        a, b, c, target, exposure = fill16(0), fill16(0), fill16(0), fill4(0), np.float32(0)
        for slot in range(end - first):
            weight = level.basis[first + rank, slot]
            a = a + load16(tile.signals, (slot, 0)) * weight
            b = b + load16(tile.signals, (slot, 1)) * weight
            c = c + load16(tile.signals, (slot, 2)) * weight
            exposure += tile.signals[slot, 2, 15] * weight * weight
            if len(fields.truth):
                detail = load4(fields.truth, first + slot) - load4(fields.parent, block)
                target = target + detail * (level.root[first + slot] * weight)
        spectra = join(a, b, c)
        store(tile.spectra, (rank, item, 0), _y_signals(spectra))
        store(tile.spectra, (rank, item, 1), _u_signals(spectra))
        store(tile.spectra, (rank, item, 2), _v_signals(spectra))
        rest = join(0, 0, 0, level.frequency[first + rank], three(target), exposure)
        store(tile.coefficients, (rank, item), join(fill4(0), fill4(0), rest))


@inner
def synthesize(level: Level, fields: Fields, blocks: np.ndarray, tile: Tile) -> None:
    """Turn the tile's coefficients back into colours, and note what they say about those to come."""
    sizes, products = fill16(0), fill16(0)
    for item in range(len(blocks)):
        (first, end), activity = nodes_of(level, blocks[item]), fill16(0)
        mean, inherited = load4(fields.parent, blocks[item]), load4(fields.parent, (blocks[item], 4))
        for rank in range(1, end - first):
            own, spectra = load16(tile.coefficients, (rank, item)), tile.spectra
            guess = join(spectra[rank, item, 0, 0], spectra[rank, item, 1, 0], spectra[rank, item, 2, 0], 0)
            residual, value, activity = quad1(own), quad0(own) + quad1(own), activity + abs(own)
            sizes = sizes + abs(join(three(residual), 1, three(quad2(own)), 0, guess, fill4(0)))
            products = products + join(value * guess, guess * guess, residual * residual[0], residual * residual[1])
            store(tile.signals, rank, value)
        activity = activity / (end - first - 1)
        trace = join(three(quad1(activity)), 1, three(quad2(activity)), 0, inherited)
        for node in range(first, end):
            detail = fill4(0)
            for rank in range(1, end - first):
                detail = detail + load4(tile.signals, rank) * level.basis[first + rank, node - first]
            color = minimum(maximum(mean + detail / level.root[node], -LIMIT), LIMIT)
            store(fields.trace, node, join(color - load4(fields.colors, node), trace))
            store(fields.colors, node, color)
    fade = np.float32(_MEMORY) / (np.float32(_MEMORY) + sizes[3])
    store(tile.statistics, 0, load16(tile.statistics, 0) * fade + sizes)
    store(tile.statistics, 1, load16(tile.statistics, 1) * fade + products)
