"""Exact 8-bit colour: networks turn each point's earlier neighbours into a distribution (spec/learned-color.md).

The channels are G, R - G and B - G. Each has a network that gives two logistic distributions and their odds; a
distribution's centre is a weighted sum of the neighbours' values and of the earlier channels' errors.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.entropy import mixture, range_coder
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.graph.neighbors import FAR, NEIGHBORS, Neighborhood, nearest
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.networks import models, tuning
from pcac_plugin.numerics.networks.activations import signal_input, size_input
from pcac_plugin.numerics.networks.inference import UNIT, evaluate_one, rows_for
from pcac_plugin.numerics.networks.samples import Samples, new_samples, record
from pcac_plugin.numerics.networks.tuning import Tunable, Tuner
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    aligned_zeros,
    fill4,
    fill8,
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
INPUTS = 8 * NEIGHBORS + 2 * LANES
_COLUMNS = (1, 0, 2)  # of each channel in RGB
_FADE = 1 / 256  # of the running statistics, at each point
_QUARTER_OCTAVES = (1, 1.1875, 1.4375, 1.6875)  # the spacing is one of these times a power of two
_three, _fourteen = picker(0, 1, 2), picker(*range(14))


Predictor = tuple[Tunable, ...]  # for each channel


class Memory(NamedTuple):
    points: np.ndarray  # [1 + node] three channels, x, y, z, the first channel's error, the size of the others'
    near: np.ndarray  # [neighbour] the same
    tuners: tuple[Tuner, ...]
    rows: np.ndarray
    bounds: np.ndarray


def encode(points: np.ndarray, rgb: np.ndarray, model: bytes) -> bytes:
    """The stream for uint8 colours at finite (N, 3) points in any order."""
    writer = range_coder.writer(7 * len(rgb) + 2)
    code(writer, points, typical_spacing(points), np.array(rgb, np.uint8, order="C"), _predictor(model), new_samples())
    return range_coder.finish(writer)


def decode(data: bytes, points: np.ndarray, model: bytes) -> np.ndarray:
    rgb = np.zeros((len(points), 3), np.uint8)
    code(range_coder.reader(data), points, 1, rgb, _predictor(model), new_samples())
    return rgb


def predictor_of(model: models.Model) -> Predictor:
    return tuple(tuning.tunable(model, f"color.{channel}", INPUTS) for channel in CHANNELS)


@functools.cache
def _predictor(model: bytes) -> Predictor:
    return predictor_of(models.load(model))


def code(
    coder: RangeCoder, points: np.ndarray, spacing: float, rgb: np.ndarray, predictor: Predictor, samples: Samples
) -> None:
    """Write the points' `spacing` and `rgb`, or read the one and fill the other."""
    octave, quarter = divmod(int(code_number(coder, 10, round(4 * math.log2(spacing)) + 512)) - 512, 4)
    found = nearest(on_grid(points, math.ldexp(_QUARTER_OCTAVES[quarter], octave)), causal=True)
    memory = Memory(
        points=aligned_zeros((len(rgb) + 1, 8)),
        near=aligned_zeros((NEIGHBORS, 8)),
        tuners=tuple(map(tuning.new_tuner, predictor)),
        rows=rows_for([start.network for start in predictor], 1),
        bounds=np.zeros(LANES, np.int32),
    )
    _code(coder, found, rgb, memory, samples)


@kernel
def _code(coder: RangeCoder, found: Neighborhood, rgb: np.ndarray, memory: Memory, samples: Samples) -> None:
    near, rows, sizes, products = memory.near, memory.rows, fill8(2), fill8(0)
    for node in range(len(rgb)):
        guess = _gather(found, node, memory)
        place = join(found.positions[0, node], found.positions[1, node], found.positions[2, node])
        values, errors, scales, green = guess, fill4(0), fill4(0), 0
        trends = products / (join(fill4(products[0]), fill4(products[5])) + 0.25)
        for channel in range(3):
            centre = join(_three(values), place, 0, 0)
            for k in range(0, NEIGHBORS, 2):
                store(rows, (0, 8 * k), signal_input((load16(near, k) - join(centre, centre)) * (1 / 16)))
            store(rows, (0, 96), signal_input(join(errors * (1 / 16), values * (1 / 256), trends * (1 / 4))))
            store(rows, (0, 112), size_input(join(sizes, scales, errors)))
            signals = join(_column(near, channel) - guess[channel], errors[0], errors[1], 0, 0)
            base, value = guess[channel] + np.float32(green), int(rgb[found.order[node], _COLUMNS[channel]])
            if len(samples.inputs):
                record(samples, channel, 1.0, rows, 0, join(signals, base, value))
            output = evaluate_one(memory.tuners[channel].network, rows, 1)
            first, second = load16(rows, (0, output)) * (1 / UNIT), load16(rows, (0, output + LANES)) * (1 / UNIT)
            means = base + total(first * signals), base + total(second * signals)
            model = mixture.of(means, (first[14], second[14]), first[15])
            value = mixture.code_byte(coder, model, value, memory.bounds)
            if tuning.wants(memory.tuners[channel]):
                _tune(memory.tuners[channel], rows, model, value, signals)
            rgb[found.order[node], _COLUMNS[channel]] = value
            lane = abs(join(0, 1, 2, 3) - channel)
            values = where_less(lane, 0.5, value - green, values)
            errors = where_less(lane, 0.5, np.float32(value) - mixture.mean(model), errors)
            scales = where_less(lane, 0.5, mixture.scale(model), scales)
            green = value if channel == 0 else green
        store(memory.points, node + 1, join(_three(values), place, errors[0], abs(errors[1]) + abs(errors[2])))
        sizes = sizes + (join(abs(errors), scales) - sizes) * _FADE
        products = products + (join(errors * errors[0], errors * errors[1]) - products) * _FADE


@inline
def _gather(found: Neighborhood, node: int, memory: Memory) -> Vector:
    """Copy the neighbours, repeating the last for those that are missing, and return their weighted mean colour."""
    other, mean = node, fill4(0)  # rows are numbered from 1, so this is the previous point
    for k in range(NEIGHBORS):
        other = found.neighbors[node, k] + 1 if found.distances[node, k] < FAR else other
        store(memory.near, k, load8(memory.points, other))
        if k < 4:
            distance = np.float32(found.distances[node, k]) + np.float32(32)
            mean = mean + join(_three(load4(memory.points, other)), 1) / (distance * distance)
    return join(_three(mean / mean[3]), 0)


@inline
def _column(near: np.ndarray, channel: int) -> Vector:
    return join(
        join(near[0, channel], near[1, channel], near[2, channel], near[3, channel]),
        join(near[4, channel], near[5, channel], near[6, channel], near[7, channel]),
        join(near[8, channel], near[9, channel], near[10, channel], near[11, channel]),
    )


@inline
def _tune(tuner: Tuner, rows: np.ndarray, model: mixture.Mixture, value: int, signals: Vector) -> None:
    by_mean, by_scale, by_odds = mixture.gradients(model, value)
    first = join(_fourteen(signals) * by_mean[0], by_scale[0], by_odds)
    tuning.set_slopes(tuner, 0, join(first, _fourteen(signals) * by_mean[1], by_scale[1], 0))
    tuning.learn(tuner, rows, 0)
