"""Predict each graph Fourier coefficient, and code what is left (spec/multiscale.md, "A coefficient").

A network gives each of a coefficient's signals a gain, and the sum is the prediction; it also gives the scale that
picks the probability table. A tile goes rank by rank and channel by channel, so that the network and the trellis
work on long runs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale import quantizer
from pcac_plugin.coders.multiscale.colors import LevelColors
from pcac_plugin.coders.multiscale.hierarchy import Level
from pcac_plugin.coders.multiscale.quads import SPARE, U, V, Y, yuv
from pcac_plugin.coders.multiscale.quantizer import LOWEST_OCTAVE, TABLES, TABLES_PER_OCTAVE
from pcac_plugin.coders.multiscale.tiles import (
    LIMIT,
    PREDICTION,
    RESIDUAL,
    SCALE,
    TARGET,
    TILE,
    Tile,
    coefficient_at,
    unpack_statistics,
)
from pcac_plugin.coders.multiscale.transform import analyze, synthesize
from pcac_plugin.numerics.entropy.range_coder import RangeCoder, is_writing
from pcac_plugin.numerics.graph.partition import BLOCK
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.networks import tuning
from pcac_plugin.numerics.networks.activations import signal_input, size_input
from pcac_plugin.numerics.networks.inference import UNIT, evaluate
from pcac_plugin.numerics.networks.samples import TrainingSamples, record
from pcac_plugin.numerics.networks.tuning import TunedNetwork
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
# Where each vector of a network's inputs starts, and of its outputs.
_SIGNALS, _EARLIER_CHANNELS, _FIRST_CONTEXT, _SECOND_CONTEXT, _STREAM, _LOWER_RANKS = range(0, INPUTS, LANES)
_GAINS, _LOG_SCALE = 0, LANES

_FIRST_DOUBTFUL = 14  # a zero under an earlier table was all but certain, and teaches nothing
_STEEPEST = np.float32(2)  # a wrong prediction enters the slopes between channels, and must not feed on itself
_MOST_GAIN = np.float32(2)  # of a prediction over its signals' sizes: gains could run away in the closed loop
_QUANTIZER_WIDTH = 0.25  # how much quantisation widens a residual's distribution, in squared steps
_twelve = picker(*range(12))


class CoefficientModel(NamedTuple):
    """One stream's trained parts, each indexed by channel."""

    networks: tuple[TunedNetwork, ...]
    tables: np.ndarray  # [channel, quantiser, table, symbol] cumulative frequencies
    code_lengths: np.ndarray  # the same as bits


@kernel
def code_blocks(
    coder: RangeCoder,
    level: Level,
    colors: LevelColors,
    all_blocks: np.ndarray,
    model: CoefficientModel,
    tile: Tile,
    bit_cost: float,
    samples: TrainingSamples,
) -> None:
    """Write or read one pass's blocks, and set their colours."""
    for first in range(0, len(all_blocks), TILE):
        blocks = all_blocks[first : first + TILE]
        analyze(level, colors, blocks, tile)
        for rank in range(1, BLOCK):
            rows = 0
            for item in range(len(blocks)):
                tile.run[rows] = item
                rows += level.starts[blocks[item] + 1] > level.starts[blocks[item]] + rank
            _set_shared_inputs(tile, rank, rows)
            for channel in range(3 if rows else 0):
                _set_channel_inputs(tile, rank, rows, channel)
                _predict(tile, rank, rows, channel, model.networks[channel].packed, samples)
                _code_run(coder, tile, rank, rows, channel, model, bit_cost, samples)
        synthesize(level, colors, blocks, tile)


@inline
def _set_shared_inputs(tile: Tile, rank: int, rows: int) -> None:
    """The inputs that a run's three channels share: of the block, of the stream so far, and of the lower ranks."""
    sums = unpack_statistics(tile.statistics)
    residuals = sums.residual_size + 1
    mean_residual = yuv(sums.residual_size / residuals[SPARE])
    guess_gain = maximum((sums.value_by_guess + 1) / (sums.guess_squared + 1), 0)
    ratios = join(residuals / (sums.scale + 1), (sums.guess_size + 1) / residuals, guess_gain)
    of_stream = size_input(join(mean_residual, rank, ratios))
    for row in range(rows):
        item = tile.run[row]
        own, previous = coefficient_at(tile.coefficients, rank, item), coefficient_at(tile.coefficients, rank - 1, item)
        lowest = coefficient_at(tile.coefficients, min(rank - 1, 1), item)
        residual_sum = load4(tile.residual_sums, item) + abs(previous.residual)
        store(tile.residual_sums, item, residual_sum)
        of_lower_ranks = join(
            join(yuv(residual_sum / max(rank - 1, 1)), own.frequency),
            join(yuv(previous.residual), own.exposure),
            join(yuv(previous.value), previous.frequency),
            join(yuv(lowest.value), lowest.residual[Y]),
        )
        store(tile.network_rows, (row, _FIRST_CONTEXT), load16(tile.contexts, (item, 0)))
        store(tile.network_rows, (row, _SECOND_CONTEXT), load16(tile.contexts, (item, 1)))
        store(tile.network_rows, (row, _STREAM), of_stream)
        store(tile.network_rows, (row, _LOWER_RANKS), size_input(of_lower_ranks))


@inline
def _set_channel_inputs(tile: Tile, rank: int, rows: int, channel: int) -> None:
    """Complete a channel's signals with what the earlier channels' residuals suggest, and make them inputs."""
    sums = unpack_statistics(tile.statistics)
    usual_on_y = minimum(maximum(sums.residual_by_y / (sums.residual_by_y[Y] + np.float32(1)), -_STEEPEST), _STEEPEST)
    v_on_u = max(-_STEEPEST, min(_STEEPEST, sums.residual_by_u[V] / (sums.residual_by_u[U] + np.float32(1))))
    usual_on_u = v_on_u if channel == V else np.float32(0)
    for row in range(rows):
        item = tile.run[row]
        own, previous = coefficient_at(tile.coefficients, rank, item), coefficient_at(tile.coefficients, rank - 1, item)
        on_y, on_u = tile.slopes_on_y[item, channel], tile.slopes_on_u[item, channel]
        y_residual, u_residual = own.residual[Y], own.residual[U]
        u_beyond_y = u_residual - y_residual * usual_on_y[U]
        usual = y_residual * usual_on_y[channel] + u_beyond_y * usual_on_u
        across_channels = join(y_residual * on_y, u_residual * on_u, own.value[Y] * on_y, usual)
        signals = join(_twelve(load16(tile.signals, (rank, item, channel))), across_channels)
        store(tile.signals, (rank, item, channel), signals)
        sign = where_less(fill4(signals[0]), 0, -1, 1)[0]  # a basis vector's sign is arbitrary
        store(tile.network_rows, (row, _SIGNALS), signal_input(signals * sign))
        so_far = join(own.value, own.residual, own.scale, previous.scale)
        store(tile.network_rows, (row, _EARLIER_CHANNELS), size_input(so_far))


@inline
def _predict(tile: Tile, rank: int, rows: int, channel: int, network: np.ndarray, samples: TrainingSamples) -> None:
    """Set each coefficient's prediction and scale, and give the trellis its table and its unquantised residual."""
    outputs = evaluate(network, tile.network_rows, rows)
    for row in range(rows):
        item = tile.run[row]
        signals, gains = load16(tile.signals, (rank, item, channel)), load16(tile.network_rows, (row, outputs + _GAINS))
        bound = min(total(abs(signals)) * _MOST_GAIN, np.float32(LIMIT))
        prediction = max(-bound, min(bound, total(gains * signals) * np.float32(1 / UNIT)))
        octaves = int(tile.network_rows[row, outputs + _LOG_SCALE]) - LOWEST_OCTAVE * UNIT
        table = max(0, min(TABLES - 1, (octaves * TABLES_PER_OCTAVE + UNIT // 2) // UNIT))
        scale = rough_exp2(fill4(table) * (1 / TABLES_PER_OCTAVE) + LOWEST_OCTAVE)[0]
        tile.coefficients[rank, item, PREDICTION + channel] = prediction
        tile.coefficients[rank, item, SCALE + channel] = scale
        target = tile.coefficients[rank, item, TARGET + channel]
        tile.trellis.tables[row], tile.trellis.residuals[row] = table, target - prediction
        if len(samples.inputs):
            interest = max(scale, tile.trellis.residuals[row] ** 2)
            record(samples, channel, interest, tile.network_rows, row, join(signals, target))


@inline
def _code_run(
    coder: RangeCoder,
    tile: Tile,
    rank: int,
    rows: int,
    channel: int,
    model: CoefficientModel,
    bit_cost: float,
    samples: TrainingSamples,
) -> None:
    trellis, tables, network = tile.trellis, model.tables[channel], model.networks[channel]
    if is_writing(coder):
        quantizer.choose_indices(trellis, rows, model.code_lengths[channel], bit_cost)
    state = trellis.state[0]
    for row in range(rows):
        table = trellis.tables[row]
        index = quantizer.code_index(coder, tables, state, table, trellis.indices[row])
        tile.coefficients[rank, tile.run[row], RESIDUAL + channel] = quantizer.value_of(state, index)
        if len(samples.inputs):
            samples.symbol_counts[channel, state & 1, table, quantizer.symbol_of(table, abs(index))] += 1
        if network.tuning.layers and (index or table >= _FIRST_DOUBTFUL) and tuning.keeps_sample(network):
            _tune(network, tile, rank, row, channel, quantizer.scale_gradient(tables, state, table, index))
        state = quantizer.next_state(state, index)
    trellis.state[0] = state


@inline
def _tune(network: TunedNetwork, tile: Tile, rank: int, row: int, channel: int, by_scale: np.float32) -> None:
    """Learn from a decoded residual, whose distribution is near a logistic one that quantisation has widened."""
    item = tile.run[row]
    own = coefficient_at(tile.coefficients, rank, item)
    by_mean = own.residual / (own.scale * (abs(own.residual) + own.scale * 2) + _QUANTIZER_WIDTH)
    by_gains = load16(tile.signals, (rank, item, channel)) * by_mean[channel]
    tuning.set_gradients(network, _GAINS, join(by_gains, by_scale))
    tuning.learn(network, tile.network_rows, row)
