"""Exact 8-bit colour: networks turn each point's earlier neighbours into a distribution (spec/learned-color.md).

The channels are G, R - G and B - G. Each has a network that gives two logistic distributions and their odds; a
distribution's centre is a weighted sum of the neighbours' values and of the earlier channels' errors.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders import surroundings
from pcac_plugin.numerics.entropy import mixture, range_coder
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.graph.neighbors import FAR, NEIGHBORS, Neighborhood, nearest
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_zeros
from pcac_plugin.numerics.networks import models, tuning
from pcac_plugin.numerics.networks.activations import signal_input, size_input
from pcac_plugin.numerics.networks.inference import UNIT, WIDTHS, evaluate_one, rows_for
from pcac_plugin.numerics.networks.samples import NO_SAMPLES, TrainingSamples, record
from pcac_plugin.numerics.networks.tuning import ModelNetwork, TunedNetwork
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    fill4,
    fill8,
    fill16,
    join,
    load4,
    load8,
    load16,
    picker,
    store,
    total,
    where_less,
)
from pcac_plugin.numerics.voxels import on_grid, typical_spacing

CHANNELS = ("g", "r", "b")
_GREEN, _RED, _BLUE = range(3)
_COLUMNS = (1, 0, 2)  # of each channel in RGB

# A decoded point leaves a record: its three channels, x, y, z, its error in green, and the size of its other errors.
_RECORD = 8
_SIGNED_INPUTS = _RECORD * NEIGHBORS  # where these start; the neighbours' records come first
_SIZE_INPUTS = _SIGNED_INPUTS + LANES
_WIDE_INPUTS = _SIZE_INPUTS + LANES  # of the surroundings; some models end before them
INPUTS = _WIDE_INPUTS + LANES
# Each distribution has a vector of outputs: a gain for each of 14 signals, and then these.
_LOG_SCALE, _LOG_ODDS = 14, 15
# What brings differences, colours and slopes between channels to about the size of 1 as inputs.
_DIFFERENCE_GAIN, _COLOR_GAIN, _SLOPE_GAIN = 1 / 16, 1 / 256, 1 / 4

_FADE = 1 / 256  # of the running means, at each point
_FIRST_SIZE = 2  # of an error, in levels, until some are seen
_SLOPE_DAMPING = 0.25  # added to a mean square, so that errors of almost zero give no slope
_GUESS_NEIGHBORS = 4  # the nearest, whose weighted mean is the first guess
_SOFTENING = np.float32(32)  # added to their distances, so that a coincident one has a finite weight
_SPACING_BITS, _SPACING_BIAS = 10, 512  # the spacing is written in quarter octaves
_QUARTER_OCTAVES = (1, 1.1875, 1.4375, 1.6875)
_MOST_BYTES_A_POINT = 7  # a channel takes at most 16 bits
_channels, _fourteen = picker(_GREEN, _RED, _BLUE), picker(*range(_LOG_SCALE))

ColorModel = tuple[ModelNetwork, ...]  # for each channel


class _ColorState(NamedTuple):
    """What one stream has learned, and its working arrays."""

    networks: tuple[TunedNetwork, ...]
    records: np.ndarray  # [1 + node]; the first is zeros
    near_records: np.ndarray  # [neighbour] of the node in hand
    near_numbers: np.ndarray  # [neighbour] of those records
    summaries: np.ndarray  # [1 + node] of its surroundings; empty if the networks do not see them
    network_rows: np.ndarray
    bounds: np.ndarray  # for `mixture.code_byte`


def encode(points: np.ndarray, rgb: np.ndarray, model: bytes) -> bytes:
    """The stream for uint8 colours at finite (N, 3) points in any order."""
    writer = range_coder.writer(_MOST_BYTES_A_POINT * len(rgb) + 2)
    code(writer, points, typical_spacing(points), np.array(rgb, np.uint8, order="C"), _prepared(model), NO_SAMPLES)
    return range_coder.finish(writer)


def decode(data: bytes, points: np.ndarray, model: bytes) -> np.ndarray:
    rgb = np.zeros((len(points), 3), np.uint8)
    code(range_coder.reader(data), points, 1, rgb, _prepared(model), NO_SAMPLES)
    return rgb


def prepare_model(model: models.Model) -> ColorModel:
    names = [f"color.{channel}" for channel in CHANNELS]
    return tuple(tuning.load_network(model, name, len(model[f"{name}.weights0"])) for name in names)


@functools.cache
def _prepared(model: bytes) -> ColorModel:
    return prepare_model(models.load(model))


def code(
    coder: RangeCoder, points: np.ndarray, spacing: float, rgb: np.ndarray, model: ColorModel, samples: TrainingSamples
) -> None:
    """Write the points' `spacing` and `rgb`, or read the one and fill the other."""
    quarters = int(code_number(coder, _SPACING_BITS, round(4 * math.log2(spacing)) + _SPACING_BIAS)) - _SPACING_BIAS
    found = nearest(on_grid(points, math.ldexp(_QUARTER_OCTAVES[quarters % 4], quarters // 4)), causal=True)
    state = _ColorState(
        networks=tuple(map(tuning.start_tuning, model)),
        records=aligned_zeros((len(rgb) + 1, _RECORD)),
        near_records=aligned_zeros((NEIGHBORS, _RECORD)),
        near_numbers=np.zeros(NEIGHBORS, np.uint64),
        summaries=aligned_zeros((len(rgb) + 1 if model[0].packed[WIDTHS] == INPUTS else 0, surroundings.SUMMARY)),
        network_rows=rows_for([network.packed for network in model], 1),
        bounds=np.zeros(LANES, np.int32),
    )
    _code_points(coder, found, rgb, state, samples)


@kernel
def _code_points(
    coder: RangeCoder, found: Neighborhood, rgb: np.ndarray, state: _ColorState, samples: TrainingSamples
) -> None:
    """A vector of four has a lane for each channel, which is filled in as the channel is coded."""
    near, rows = state.near_records, state.network_rows
    # Running means: of the errors' sizes and scales, and of their products with the errors in green and in red.
    sizes, by_green, by_red = fill8(_FIRST_SIZE), fill4(0), fill4(0)
    for node in range(len(rgb)):
        guess = _gather_neighbors(found, node, state)
        position = join(found.positions[0, node], found.positions[1, node], found.positions[2, node])
        offsets, around = (fill16(0), fill16(0), fill16(0)), fill8(0)
        if len(state.summaries):
            offsets = _changes(near, 3, position[0]), _changes(near, 4, position[1]), _changes(near, 5, position[2])
            around = surroundings.mean_summary(state.summaries, state.near_numbers)
            store(rows, (0, _WIDE_INPUTS), surroundings.inputs_of(around, offsets))
        values, errors, scales, green = guess, fill4(0), fill4(0), 0
        slopes = join(by_green, by_red) / (join(fill4(by_green[_GREEN]), fill4(by_red[_RED])) + _SLOPE_DAMPING)
        for channel in range(3):
            own = join(_channels(values), position, 0, 0)
            for k in range(0, NEIGHBORS, 2):
                store(rows, (0, _RECORD * k), signal_input((load16(near, k) - join(own, own)) * _DIFFERENCE_GAIN))
            signed = join(errors * _DIFFERENCE_GAIN, values * _COLOR_GAIN, slopes * _SLOPE_GAIN)
            store(rows, (0, _SIGNED_INPUTS), signal_input(signed))
            store(rows, (0, _SIZE_INPUTS), size_input(join(sizes, scales, errors)))
            signals = join(_channel_of(near, channel) - guess[channel], errors[_GREEN], errors[_RED], 0, 0)
            base, value = guess[channel] + np.float32(green), int(rgb[found.order[node], _COLUMNS[channel]])
            if len(samples.inputs):
                record(samples, channel, 1.0, rows, 0, join(signals, base, value))

            predicted = _predict(state.networks[channel].packed, rows, signals, base)
            value = mixture.code_byte(coder, predicted, value, state.bounds)
            if tuning.keeps_sample(state.networks[channel]):
                _tune(state.networks[channel], rows, predicted, value, signals)
            rgb[found.order[node], _COLUMNS[channel]] = value
            values = _with_lane(values, channel, np.float32(value - green))
            errors = _with_lane(errors, channel, np.float32(value) - mixture.mean(predicted))
            scales = _with_lane(scales, channel, mixture.scale(predicted))
            green = value if channel == _GREEN else green
        other_errors = abs(errors[_RED]) + abs(errors[_BLUE])
        store(state.records, node + 1, join(_channels(values), position, errors[_GREEN], other_errors))
        if len(state.summaries):
            green_changes = _changes(near, _GREEN, values[_GREEN])
            summary = surroundings.summary(around, offsets, green_changes, errors[_GREEN], other_errors)
            store(state.summaries, node + 1, summary)
        sizes = sizes + (join(abs(errors), scales) - sizes) * _FADE
        by_green = by_green + (errors * errors[_GREEN] - by_green) * _FADE
        by_red = by_red + (errors * errors[_RED] - by_red) * _FADE


@inline
def _gather_neighbors(found: Neighborhood, node: int, state: _ColorState) -> Vector:
    """Copy the neighbours' records, repeating the last for those that are missing. Returns the first guess."""
    records, near = state.records, state.near_records
    other, sums = node, fill4(0)  # records are numbered from 1, so this is the previous point's
    for k in range(NEIGHBORS):
        other = found.neighbors[node, k] + 1 if found.distances[node, k] < FAR else other
        state.near_numbers[k] = other
        store(near, k, load8(records, other))
        if k < _GUESS_NEIGHBORS:
            distance = np.float32(found.distances[node, k]) + _SOFTENING
            sums = sums + join(_channels(load4(records, other)), 1) / (distance * distance)
    total_weight = sums[3]
    return join(_channels(sums / total_weight), 0)


@inline
def _channel_of(near: np.ndarray, channel: int) -> Vector:
    """One channel of all twelve neighbours."""
    return join(
        join(near[0, channel], near[1, channel], near[2, channel], near[3, channel]),
        join(near[4, channel], near[5, channel], near[6, channel], near[7, channel]),
        join(near[8, channel], near[9, channel], near[10, channel], near[11, channel]),
    )


@inline
def _changes(near: np.ndarray, part: int, own: np.float32) -> Vector:
    """One part of the neighbours' records less the node's own, and four zeros."""
    return join(_channel_of(near, part) - own, fill4(0))


@inline
def _with_lane(vector: Vector, lane: int, value: np.float32) -> Vector:
    return where_less(abs(join(0, 1, 2, 3) - lane), 0.5, value, vector)


@inline
def _predict(network: np.ndarray, rows: np.ndarray, signals: Vector, base: np.float32) -> mixture.Mixture:
    outputs = evaluate_one(network, rows, 1)
    first, second = load16(rows, (0, outputs)) * (1 / UNIT), load16(rows, (0, outputs + LANES)) * (1 / UNIT)
    means = base + total(first * signals), base + total(second * signals)
    return mixture.from_outputs(means, (first[_LOG_SCALE], second[_LOG_SCALE]), first[_LOG_ODDS])


@inline
def _tune(network: TunedNetwork, rows: np.ndarray, predicted: mixture.Mixture, value: int, signals: Vector) -> None:
    by_mean, by_scale, by_odds = mixture.gradients(predicted, value)
    first = join(_fourteen(signals) * by_mean[0], by_scale[0], by_odds)
    tuning.set_gradients(network, 0, join(first, _fourteen(signals) * by_mean[1], by_scale[1], 0))
    tuning.learn(network, rows, 0)
