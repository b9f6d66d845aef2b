"""Coding one pass's blocks: predict each graph Fourier coefficient, and code what is left.

Several smoothings of what is known go into the block's basis. A network gives each a gain, and the sum is the
prediction; it also gives the scale that picks the probability table. Blocks go in tiles, and a tile goes rank by
rank and channel by channel, so that the network and the trellis work on long runs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.attributes.multiscale import quantizer
from pcac_plugin.attributes.multiscale.fields import (
    KNOWN,
    Fields,
    quad0,
    quad1,
    quad2,
    quad3,
    signal_input,
    size_input,
    smooth16,
    three,
)
from pcac_plugin.attributes.multiscale.hierarchy import Level
from pcac_plugin.compute.jit import inline, inner, kernel
from pcac_plugin.compute.simd import (
    LANES,
    Vector,
    aligned_zeros,
    fill4,
    fill16,
    join,
    load4,
    load8,
    load16,
    maximum,
    minimum,
    picker,
    rough_exp2,
    sqrt,
    store,
    total,
)
from pcac_plugin.entropy.range_coder import RangeCoder, is_writing
from pcac_plugin.graph.neighbors import NEIGHBORS
from pcac_plugin.graph.partition import BLOCK
from pcac_plugin.networks.inference import UNIT, evaluate, rows_for
from pcac_plugin.networks.samples import Samples, record

TILE = 128  # blocks
INPUTS = 96
_MEMORY = 1024  # coefficients over which the running statistics fade
_LIMIT = 2.0**24  # of a prediction
_channel0, _channel1, _channel2 = (picker(*range(channel, 64, 4)) for channel in range(3))
_first_twelve = picker(*range(12))
_PREDICTION, _RESIDUAL, _SCALE, _TARGET = 0, 4, 8, 12  # the quads of a coefficient


class Predictor(NamedTuple):
    """The trained parts, each indexed by channel."""

    networks: tuple[np.ndarray, ...]
    tables: np.ndarray  # [channel, quantiser, table, symbol] cumulative
    lengths: np.ndarray  # the same in bits


class Tile(NamedTuple):
    """Working memory. A coefficient's row is its block's first node plus its rank, less the tile's first node."""

    signals: np.ndarray  # [slot, 4] the signals of the block in hand
    spectra: np.ndarray  # [row, channel] the signals in the block's basis
    coefficients: np.ndarray  # [row] prediction, residual, scale, target
    contexts: np.ndarray  # [block, 4] three vectors of network input, and the slopes between channels
    run: np.ndarray  # [3, item] block, table and index of each coefficient of the run in hand
    wanted: np.ndarray  # [item]
    rows: np.ndarray  # [item] the network's
    paths: np.ndarray  # [item] the trellis's
    statistics: np.ndarray  # fading sums over the coefficients so far
    state: np.ndarray  # the trellis's


def new_tile(predictor: Predictor) -> Tile:
    return Tile(
        aligned_zeros((BLOCK, 4, LANES)),
        aligned_zeros((TILE * BLOCK, 3, LANES)),
        aligned_zeros((TILE * BLOCK, LANES)),
        aligned_zeros((TILE, 4, LANES)),
        np.zeros((3, TILE), np.int64),
        np.zeros(TILE, np.float32),
        rows_for(predictor.networks, TILE),
        aligned_zeros((TILE, LANES)),
        aligned_zeros((2, LANES)),
        np.zeros(1, np.int64),
    )


@kernel
def code_pass(
    coder: RangeCoder,
    level: Level,
    fields: Fields,
    turn: int,
    facts: np.ndarray,
    predictor: Predictor,
    tile: Tile,
    bit_costs: np.ndarray,
    samples: Samples,
) -> None:
    """Write or read the blocks of one pass. `facts` are the step and how fine the level is."""
    for first in range(level.passes[turn], level.passes[turn + 1], TILE):
        end = min(first + TILE, level.passes[turn + 1])
        for block in range(first, end):
            _describe(level, fields, block, facts, tile, block - first)
            _project(level, fields, block, tile, level.starts[first])
        for rank in range(1, BLOCK):
            count = 0
            for block in range(first, end):
                tile.run[0, count] = block
                count += level.starts[block + 1] - level.starts[block] > rank
            for channel in range(3 if count else 0):
                _predict(level, first, rank, channel, count, predictor.networks[channel], tile, samples)
                _code_run(coder, level, first, rank, channel, count, predictor, tile, bit_costs[channel], samples)
        _reconstruct(level, fields, first, end, tile)


@inner
def _describe(level: Level, fields: Fields, block: int, facts: np.ndarray, tile: Tile, item: int) -> None:
    """The signals at each of a block's nodes, and the block's context."""
    first, end = level.starts[block], level.starts[block + 1]
    mean = load4(fields.parent, block)
    near_sum, far_sum, moments, contrast, mass = fill16(0), fill4(0), fill16(0), fill16(0), np.float32(0)
    for node in range(first, end):
        color = load4(fields.colors, node)
        second, to_known = fill16(0), fill4(0)
        for k in range(NEIGHBORS):
            other = level.neighbors[node, k]
            step = load4(fields.colors, other) - color
            weighted = step * level.weights[node, k]
            second = second + join(weighted, weighted, weighted, weighted) * join(
                step, fill4(step[0]), fill4(step[1]), step * step[0]
            )
            to_known = to_known + weighted * fields.trace[other, KNOWN]
        similar, similar_known = fill4(0), fill4(0)
        tolerance = second[0] * np.float32(0.5) + np.float32(1e-4)
        for k in range(NEIGHBORS):
            other = level.neighbors[node, k]
            step = load4(fields.colors, other) - color
            weighted = join(three(step), 1) * (level.weights[node, k] * tolerance / (tolerance + step[0] * step[0]))
            similar = similar + weighted
            similar_known = similar_known + weighted * fields.trace[other, KNOWN]
        near, far = smooth16(level, fields.trace, node), smooth16(level, fields.blurred, node)
        detail, root, slot = color - mean, level.root[node], node - first
        guesses = join(
            detail,
            load4(fields.first_guess, node) - color,
            load4(fields.rough_guess, node) - color,
            load4(fields.blurred, node),
        )
        store(tile.signals, (slot, 0), guesses * root)
        store(tile.signals, (slot, 1), join(quad0(far), quad1(far), quad2(far), quad0(near)) * root)
        spread = sqrt(fill4(tolerance))
        store(tile.signals, (slot, 2), join(to_known, similar, similar_known, detail * near[KNOWN]) * root)
        store(
            tile.signals,
            (slot, 3),
            join(
                detail * (abs(detail[0]) / spread),
                quad3(second) / (spread * spread),
                similar / similar[3],
                quad0(near) * near[KNOWN],
            )
            * root,
        )
        tile.wanted[slot] = near[KNOWN]
        near_sum, far_sum, moments = near_sum + near, far_sum + quad3(far), moments + second
        contrast = contrast + abs(join(quad0(near), to_known, load4(fields.blurred, node), quad0(far))) * root
        mass += root * root
    size = np.float32(end - first)
    near_sum, far_sum, moments, contrast = (
        near_sum / size,
        far_sum / size,
        moments * (mass / (size * size)),
        contrast / size,
    )
    known, variance = near_sum[KNOWN], quad0(moments)
    near = near_sum / (known + np.float32(0.02))
    store(
        tile.contexts,
        (item, 0),
        size_input(
            join(
                three(sqrt(variance)),
                mass,
                three(quad3(near_sum)),
                size,
                three(load4(fields.parent, (block, 4))),
                facts[0],
                three(quad1(near)),
                known,
            )
        ),
    )
    store(
        tile.contexts,
        (item, 1),
        size_input(
            join(
                three(quad2(near)),
                mean[0] * facts[0],
                three(far_sum / (far_sum[3] + np.float32(0.02))),
                far_sum[3],
                three(quad0(contrast)),
                facts[1],
                three(quad1(contrast)),
                contrast[8],
            )
        ),
    )
    store(
        tile.contexts,
        (item, 3),
        join(quad1(moments) / (variance[0] + np.float32(0.01)), quad2(moments) / (variance[1] + np.float32(0.01))),
    )


@inner
def _project(level: Level, fields: Fields, block: int, tile: Tile, origin: int) -> None:
    """The block's signals, and in an encoder its colours, in its basis."""
    first, size = level.starts[block], level.starts[block + 1] - level.starts[block]
    store(tile.coefficients, first - origin, fill16(0))
    for node in range(first + 1, first + size):
        a, b, c, d, target, exposure = fill16(0), fill16(0), fill16(0), fill16(0), fill4(0), np.float32(0)
        for slot in range(size):
            weight = level.basis[node, slot]
            a = a + load16(tile.signals, (slot, 0)) * weight
            b = b + load16(tile.signals, (slot, 1)) * weight
            c = c + load16(tile.signals, (slot, 2)) * weight
            d = d + load16(tile.signals, (slot, 3)) * weight
            exposure += tile.wanted[slot] * weight * weight
            if len(fields.truth):
                detail = load4(fields.truth, first + slot) - load4(fields.parent, block)
                target = target + detail * (level.root[first + slot] * weight)
        spectra, row = join(a, b, c, d), node - origin
        store(tile.spectra, (row, 0), _channel0(spectra))
        store(tile.spectra, (row, 1), _channel1(spectra))
        store(tile.spectra, (row, 2), _channel2(spectra))
        store(tile.coefficients, row, join(fill4(0), fill4(0), fill4(0), three(target), exposure))


@inner
def _predict(
    level: Level, first: int, rank: int, channel: int, count: int, network: np.ndarray, tile: Tile, samples: Samples
) -> None:
    """Predict one rank and channel of the tile's blocks, and pick their tables."""
    sizes, products = load16(tile.statistics, 0), load16(tile.statistics, 1)
    seen = sizes[3] + np.float32(1)
    gain = (quad0(products) + 1) / (quad1(products) + 1)
    running = size_input(
        join(
            three(quad0(sizes) / seen),
            rank,
            (quad0(sizes) + 1) / (quad1(sizes) + 1),
            (quad2(sizes) + 1) / (quad0(sizes) + 1),
            maximum(gain, 0),
        )
    )
    on_luma, on_u = quad2(products) / (products[8] + np.float32(1)), quad3(products) / (products[13] + np.float32(1))
    for item in range(count):
        block = tile.run[0, item]
        node, at = level.starts[block] + rank, block - first
        row = node - level.starts[first]
        own, before = load16(tile.coefficients, row), load16(tile.coefficients, row - 1)
        earlier = (
            load4(tile.contexts, (at, 2)) + abs(quad1(before))
            if rank > 1 and channel == 0
            else load4(tile.contexts, (at, 2))
        )
        earlier = fill4(0) if rank == 1 else earlier
        store(tile.contexts, (at, 2), earlier)
        signals = load16(tile.spectra, (row, channel))
        if channel:
            luma_slope, u_slope = tile.contexts[at, 3, channel], tile.contexts[at, 3, 4 + channel]
            usual = own[4] * on_luma[channel] + (own[5] - own[4] * on_luma[1]) * (
                on_u[2] if channel == 2 else np.float32(0)
            )
            signals = join(
                _first_twelve(signals), own[4] * luma_slope, own[5] * u_slope, (own[0] + own[4]) * luma_slope, usual
            )
            store(tile.spectra, (row, channel), signals)
        store(tile.rows, item, signal_input(-signals if signals[0] < 0 else signals))
        store(tile.rows, (item, 16), load16(tile.contexts, (at, 0)))
        store(tile.rows, (item, 32), load16(tile.contexts, (at, 1)))
        store(tile.rows, (item, 48), running)
        store(
            tile.rows,
            (item, 64),
            size_input(
                join(
                    three(earlier / max(rank - 1, 1)),
                    level.frequency[node],
                    three(quad1(before)),
                    own[15],
                    own[4],
                    own[5],
                    own[8],
                    own[9],
                    three(quad2(before)),
                    tile.spectra[row, 0, 0],
                )
            ),
        )
        lowest = load16(tile.coefficients, row - rank + min(rank - 1, 1))
        store(
            tile.rows,
            (item, 80),
            size_input(
                join(
                    three(quad0(before) + quad1(before)),
                    own[0] + own[4],
                    three(quad0(lowest) + quad1(lowest)),
                    own[1] + own[5],
                    quad1(lowest),
                    quad2(lowest),
                )
            ),
        )
    output = evaluate(network, tile.rows, count)
    for item in range(count):
        row = level.starts[tile.run[0, item]] + rank - level.starts[first]
        signals = load16(tile.spectra, (row, channel))
        reach = min(total(abs(signals)) * np.float32(2), np.float32(_LIMIT))  # gains could run away in the closed loop
        prediction = max(-reach, min(reach, total(load16(tile.rows, (item, output)) * signals) * np.float32(1 / UNIT)))
        octaves = int(tile.rows[item, output + LANES]) - quantizer.LOWEST_OCTAVE * UNIT
        table = max(0, min(quantizer.TABLES - 1, (octaves * quantizer.TABLES_PER_OCTAVE + UNIT // 2) // UNIT))
        scale = rough_exp2(fill4(table) * (1 / quantizer.TABLES_PER_OCTAVE) + quantizer.LOWEST_OCTAVE)[0]
        tile.coefficients[row, _PREDICTION + channel], tile.coefficients[row, _SCALE + channel] = prediction, scale
        tile.run[1, item], tile.wanted[item] = table, tile.coefficients[row, _TARGET + channel] - prediction
        if len(samples.inputs):
            record(
                samples,
                channel,
                scale,
                tile.rows,
                item,
                join(signals, fill16(tile.coefficients[row, _TARGET + channel])),
            )


@inner
def _code_run(
    coder: RangeCoder,
    level: Level,
    first: int,
    rank: int,
    channel: int,
    count: int,
    predictor: Predictor,
    tile: Tile,
    bit_cost: float,
    samples: Samples,
) -> None:
    state, tables = tile.state[0], predictor.tables[channel]
    if is_writing(coder):
        lengths = predictor.lengths[channel]
        quantizer.search(tile.wanted, tile.run[1], count, state, lengths, bit_cost, tile.paths, tile.run[2])
    for item in range(count):
        table = tile.run[1, item]
        index = quantizer.code_index(coder, tables, state, table, tile.run[2, item])
        row = level.starts[tile.run[0, item]] + rank - level.starts[first]
        tile.coefficients[row, _RESIDUAL + channel] = quantizer.value_of(state, index)
        if len(samples.inputs):
            samples.counts[
                channel, state & 1, table, min(abs(index) >> quantizer.shift_of(table), quantizer.SYMBOLS - 1)
            ] += 1
        state = quantizer.next_state(state, index)
    tile.state[0] = state


@inner
def _reconstruct(level: Level, fields: Fields, first: int, end: int, tile: Tile) -> None:
    """Turn a tile's coefficients back into colours, and note what they say about those to come."""
    origin, sizes, products = level.starts[first], fill16(0), fill16(0)
    for block in range(first, end):
        start, size = level.starts[block], level.starts[block + 1] - level.starts[block]
        activity = fill16(0)
        for row in range(start - origin + 1, start - origin + size):
            own = load16(tile.coefficients, row)
            guess = join(tile.spectra[row, 0, 0], tile.spectra[row, 1, 0], tile.spectra[row, 2, 0], 0)
            residual, activity = quad1(own), activity + abs(own)
            sizes = sizes + abs(join(three(residual), 1, quad2(own), guess, fill4(0)))
            products = products + join(
                (quad0(own) + residual) * guess, guess * guess, residual * residual[0], residual * residual[1]
            )
        activity = activity / (size - 1)
        for slot in range(size):
            detail, node = fill4(0), start + slot
            for rank in range(1, size):
                own = load8(tile.coefficients, start + rank - origin)
                detail = detail + (quad0(own) + quad1(own)) * level.basis[start + rank, slot]
            color = minimum(maximum(load4(fields.parent, block) + detail / level.root[node], -_LIMIT), _LIMIT)
            store(
                fields.trace,
                node,
                join(
                    color - load4(fields.colors, node),
                    three(quad1(activity)),
                    1,
                    quad2(activity),
                    load4(fields.parent, (block, 4)),
                ),
            )
            store(fields.colors, node, color)
    fade = np.float32(_MEMORY) / (np.float32(_MEMORY) + sizes[3])
    store(tile.statistics, 0, load16(tile.statistics, 0) * fade + sizes)
    store(tile.statistics, 1, load16(tile.statistics, 1) * fade + products)
