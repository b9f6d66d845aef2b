"""Coding one pass's blocks: predict each graph Fourier coefficient, and code what is left.

A network gives each of a coefficient's signals a gain, and the sum is the prediction; it also gives the scale that
picks the probability table. A tile goes rank by rank and channel by channel, so that the network and the trellis
work on long runs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale import quantizer
from pcac_plugin.coders.multiscale.fields import Fields
from pcac_plugin.coders.multiscale.hierarchy import Level
from pcac_plugin.coders.multiscale.quads import quad0, quad1, quad2, three
from pcac_plugin.coders.multiscale.quantizer import (
    LOWEST_OCTAVE,
    TABLES,
    TABLES_PER_OCTAVE,
)
from pcac_plugin.coders.multiscale.tiles import (
    LIMIT,
    PREDICTION,
    RESIDUAL,
    SCALE,
    TARGET,
    TILE,
    Tile,
    analyze,
    synthesize,
)
from pcac_plugin.numerics.entropy.range_coder import RangeCoder, is_writing
from pcac_plugin.numerics.graph.partition import BLOCK
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.networks import tuning
from pcac_plugin.numerics.networks.activations import signal_input, size_input
from pcac_plugin.numerics.networks.inference import UNIT, evaluate
from pcac_plugin.numerics.networks.samples import Samples, record
from pcac_plugin.numerics.networks.tuning import Tuner
from pcac_plugin.numerics.simd import (
    LANES,
    fill4,
    join,
    load4,
    load16,
    maximum,
    minimum,
    picker,
    rough_exp2,
    store,
    total,
    where_less,
)

INPUTS = 96
_FIRST_DOUBTFUL = 14  # a zero under an earlier table was all but certain, and teaches nothing
_STEEPEST = np.float32(2)  # a wrong prediction enters the slopes between channels, and must not feed on itself
_twelve = picker(*range(12))


class Predictor(NamedTuple):
    """One stream's trained parts, each indexed by channel."""

    tuners: tuple[Tuner, ...]
    tables: np.ndarray  # [channel, quantiser, table, symbol] cumulative
    lengths: np.ndarray  # the same in bits


@kernel
def code_pass(
    coder: RangeCoder,
    level: Level,
    fields: Fields,
    queue: np.ndarray,
    facts: np.ndarray,
    predictor: Predictor,
    tile: Tile,
    bit_cost: float,
    samples: Samples,
) -> None:
    """Write or read the blocks in `queue`."""
    for first in range(0, len(queue), TILE):
        blocks = queue[first : first + TILE]
        analyze(level, fields, blocks, facts, tile)
        for rank in range(1, BLOCK):
            count = 0
            for item in range(len(blocks)):
                tile.items[count] = item
                count += level.starts[blocks[item] + 1] > level.starts[blocks[item]] + rank
            _set_contexts(tile, rank, count)
            for channel in range(3 if count else 0):
                _set_signals(tile, rank, count, channel)
                _predict(tile, rank, count, channel, predictor.tuners[channel].network, samples)
                _code_run(coder, tile, rank, count, channel, predictor, bit_cost, samples)
        synthesize(level, fields, blocks, tile)


@inline
def _set_contexts(tile: Tile, rank: int, count: int) -> None:
    """The inputs that a run's three channels share: of the block, of the stream so far, and of the lower ranks."""
    sizes, products = load16(tile.statistics, 0), load16(tile.statistics, 1)
    residuals, gain = quad0(sizes) + 1, maximum((quad0(products) + 1) / (quad1(products) + 1), 0)
    mean = three(quad0(sizes) / residuals[3])
    running = size_input(join(mean, rank, residuals / (quad1(sizes) + 1), (quad2(sizes) + 1) / residuals, gain))
    for place in range(count):
        item = tile.items[place]
        own, before = load16(tile.coefficients, (rank, item)), load16(tile.coefficients, (rank - 1, item))
        lowest = load16(tile.coefficients, (min(rank - 1, 1), item))
        earlier = load4(tile.contexts, (item, 2, 8)) + abs(quad1(before))
        store(tile.contexts, (item, 2, 8), earlier)
        store(tile.rows, (place, 32), load16(tile.contexts, (item, 0)))
        store(tile.rows, (place, 48), load16(tile.contexts, (item, 1)))
        store(tile.rows, (place, 64), running)
        residual_sizes = join(three(earlier / max(rank - 1, 1)), own[11], three(quad1(before)), own[15])
        values = join(three(quad0(before) + quad1(before)), before[11], three(quad0(lowest) + quad1(lowest)), lowest[4])
        store(tile.rows, (place, 80), size_input(join(residual_sizes, values)))


@inline
def _set_signals(tile: Tile, rank: int, count: int, channel: int) -> None:
    """Complete a channel's signals with what the earlier channels' residuals suggest, and make them inputs."""
    products = load16(tile.statistics, 1)
    on_luma, on_u = quad2(products) / (products[8] + np.float32(1)), products[14] / (products[13] + np.float32(1))
    on_luma, on_u = minimum(maximum(on_luma, -_STEEPEST), _STEEPEST), max(-_STEEPEST, min(_STEEPEST, on_u))
    usual_luma, usual_u = on_luma[channel], on_u if channel == 2 else np.float32(0)
    for place in range(count):
        item = tile.items[place]
        own, before = load16(tile.coefficients, (rank, item)), load16(tile.coefficients, (rank - 1, item))
        luma_slope, u_slope = tile.contexts[item, 2, channel], tile.contexts[item, 2, 4 + channel]
        usual = own[4] * usual_luma + (own[5] - own[4] * on_luma[1]) * usual_u
        crossed = join(own[4] * luma_slope, own[5] * u_slope, (own[0] + own[4]) * luma_slope, usual)
        signals = join(_twelve(load16(tile.spectra, (rank, item, channel))), crossed)
        store(tile.spectra, (rank, item, channel), signals)
        store(tile.rows, place, signal_input(signals * where_less(fill4(signals[0]), 0, -1, 1)[0]))
        known = join(quad0(own) + quad1(own), quad1(own), three(quad2(own)), 0, three(quad2(before)), 0)
        store(tile.rows, (place, 16), size_input(known))


@inline
def _predict(tile: Tile, rank: int, count: int, channel: int, network: np.ndarray, samples: Samples) -> None:
    output = evaluate(network, tile.rows, count)
    for place in range(count):
        item = tile.items[place]
        signals, target = load16(tile.spectra, (rank, item, channel)), tile.coefficients[rank, item, TARGET + channel]
        reach = min(total(abs(signals)) * np.float32(2), np.float32(LIMIT))  # gains could run away in the closed loop
        prediction = max(-reach, min(reach, total(load16(tile.rows, (place, output)) * signals) * np.float32(1 / UNIT)))
        octaves = int(tile.rows[place, output + LANES]) - LOWEST_OCTAVE * UNIT
        table = max(0, min(TABLES - 1, (octaves * TABLES_PER_OCTAVE + UNIT // 2) // UNIT))
        scale = rough_exp2(fill4(table) * (1 / TABLES_PER_OCTAVE) + LOWEST_OCTAVE)[0]
        tile.coefficients[rank, item, PREDICTION + channel] = prediction
        tile.coefficients[rank, item, SCALE + channel] = scale
        tile.tables[place], tile.wanted[place] = table, target - prediction
        if len(samples.inputs):
            record(samples, channel, max(scale, tile.wanted[place] ** 2), tile.rows, place, join(signals, target))


@inline
def _code_run(
    coder: RangeCoder,
    tile: Tile,
    rank: int,
    count: int,
    channel: int,
    predictor: Predictor,
    bit_cost: float,
    samples: Samples,
) -> None:
    state, tables, lengths = tile.state[0], predictor.tables[channel], predictor.lengths[channel]
    tuner = predictor.tuners[channel]
    if is_writing(coder):
        quantizer.search(tile.wanted, tile.tables, count, state, lengths, bit_cost, tile.paths, tile.indices)
    for place in range(count):
        table = tile.tables[place]
        index = quantizer.code_index(coder, tables, state, table, tile.indices[place])
        tile.coefficients[rank, tile.items[place], RESIDUAL + channel] = quantizer.value_of(state, index)
        if len(samples.inputs):
            samples.counts[channel, state & 1, table, quantizer.symbol_of(table, abs(index))] += 1
        if tuner.tuning.layers and (index or table >= _FIRST_DOUBTFUL) and tuning.wants(tuner):
            _tune(tuner, tile, rank, place, channel, quantizer.scale_slope(tables, state, table, index))
        state = quantizer.next_state(state, index)
    tile.state[0] = state


@inline
def _tune(tuner: Tuner, tile: Tile, rank: int, place: int, channel: int, by_scale: np.float32) -> None:
    """Learn from a decoded residual, whose distribution is near a logistic one that quantisation has widened."""
    item = tile.items[place]
    own = load16(tile.coefficients, (rank, item))
    residual, scale = quad1(own), quad2(own)
    by_mean = residual / (scale * (abs(residual) + scale * 2) + 0.25)
    tuning.set_slopes(tuner, 0, join(load16(tile.spectra, (rank, item, channel)) * by_mean[channel], by_scale))
    tuning.learn(tuner, tile.rows, place)
