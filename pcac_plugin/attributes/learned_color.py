"""Exact 8-bit colour: networks turn each point's earlier neighbours into a distribution (spec/learned-color.md).

The channels are G, R - G and B - G. Each has a network that gives two logistic distributions and their odds; a
distribution's centre is a weighted sum of the neighbours' values and of the earlier channels' errors.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.compute.jit import inline, inner, kernel
from pcac_plugin.compute.simd import (
    LANES,
    Vector,
    aligned_zeros,
    fill4,
    fill8,
    floor,
    join,
    load4,
    load8,
    load16,
    picker,
    store,
    total,
    where_less,
)
from pcac_plugin.entropy import range_coder
from pcac_plugin.entropy.plain import code_number
from pcac_plugin.entropy.range_coder import ONE, RangeCoder, code_interval, is_writing, peek
from pcac_plugin.geometry.voxels import on_grid, typical_spacing
from pcac_plugin.graph.neighbors import FAR, NEIGHBORS, Neighborhood, nearest
from pcac_plugin.networks import models
from pcac_plugin.networks.activations import exp2, sigmoid, signal_input, size_input
from pcac_plugin.networks.inference import UNIT, evaluate_one, pack, rows_for
from pcac_plugin.networks.samples import Samples, new_samples, record

CHANNELS = ("g", "r", "b")
INPUTS = 8 * NEIGHBORS + 2 * LANES
_COLUMNS = (1, 0, 2)  # of each channel in RGB
_FADE = 1 / 256  # of the running statistics, at each point
_QUARTER_OCTAVES = (1, 1.1875, 1.4375, 1.6875)  # the spacing is one of these times a power of two
_three = picker(0, 1, 2)


class Memory(NamedTuple):
    points: np.ndarray  # [node] three channels, x, y, z, the first channel's error, the size of the others'
    near: np.ndarray  # [neighbour] the same
    rows: np.ndarray
    bounds: np.ndarray  # int32, cumulative frequencies around the value in hand


def encode(points: np.ndarray, rgb: np.ndarray, model: bytes) -> bytes:
    """The stream for uint8 colours at finite (N, 3) points in any order."""
    writer = range_coder.writer(7 * len(rgb) + 2)
    code(writer, points, np.array(rgb, np.uint8, order="C"), _networks(model), new_samples())
    return range_coder.finish(writer)


def decode(data: bytes, points: np.ndarray, model: bytes) -> np.ndarray:
    rgb = np.zeros((len(points), 3), np.uint8)
    code(range_coder.reader(data), points, rgb, _networks(model), new_samples())
    return rgb


def networks_of(model: models.Model) -> tuple[np.ndarray, ...]:
    return tuple(pack(models.layers(model, f"color.{channel}")) for channel in CHANNELS)


@functools.cache
def _networks(model: bytes) -> tuple[np.ndarray, ...]:
    return networks_of(models.load(model))


def code(
    coder: RangeCoder, points: np.ndarray, rgb: np.ndarray, networks: tuple[np.ndarray, ...], samples: Samples
) -> None:
    """Write `rgb`, or read into it."""
    quarters = round(4 * math.log2(typical_spacing(points))) + 512 if coder.state[-1] else 0
    octave, quarter = divmod(code_number(coder, 10, max(0, min(quarters, 1023))) - 512, 4)
    found = nearest(on_grid(points, math.ldexp(_QUARTER_OCTAVES[quarter], octave)), causal=True)
    coded, near = aligned_zeros((len(rgb) + 1, 8)), aligned_zeros((NEIGHBORS, 8))
    _code(coder, found, rgb, networks, Memory(coded, near, rows_for(networks, 1), np.zeros(LANES, np.int32)), samples)


@kernel
def _code(
    coder: RangeCoder,
    found: Neighborhood,
    rgb: np.ndarray,
    networks: tuple[np.ndarray, ...],
    memory: Memory,
    samples: Samples,
) -> None:
    points, near, rows, _ = memory
    sizes, products = fill8(2), fill8(0)
    for node in range(len(rgb)):
        guess = _gather(found, node, memory)
        place = join(found.positions[0, node], found.positions[1, node], found.positions[2, node])
        values, errors, scales, green = guess, fill4(0), fill4(0), 0
        slopes = products / (join(fill4(products[0]), fill4(products[5])) + 0.25)
        for channel in range(3):
            centre, units = join(_three(values), place, 0, 0), join(fill4(1 / 16), fill4(1 / 16))
            for k in range(0, NEIGHBORS, 2):
                store(rows, (0, 8 * k), signal_input((load16(near, k) - join(centre, centre)) * join(units, units)))
            store(rows, (0, 96), signal_input(join(errors * (1 / 16), values * (1 / 256), slopes * (1 / 4))))
            store(rows, (0, 112), size_input(join(sizes, scales, errors)))
            signals = join(_column(near, channel) - guess[channel], errors[0], errors[1], 0, 0)
            output = evaluate_one(networks[channel], rows, 1)
            first, second = load16(rows, (0, output)) * (1 / UNIT), load16(rows, (0, output + LANES)) * (1 / UNIT)
            base = guess[channel] + np.float32(green)
            value = int(rgb[found.order[node], _COLUMNS[channel]])
            if len(samples.inputs):
                record(samples, channel, 1.0, rows, 0, join(signals, base, value, 0, 0))
            shape = exp2(-join(min(first[14], np.float32(7)), min(second[14], np.float32(7)), first[15], 0))
            share = np.float32(1) / (shape[2] + np.float32(1))
            means = base + total(first * signals), base + total(second * signals)
            expected = means[1] + (means[0] - means[1]) * share
            value = _code_value(coder, means, shape, share, expected, value, memory.bounds)
            rgb[found.order[node], _COLUMNS[channel]] = value
            lane = abs(join(0, 1, 2, 3) - channel)
            values = where_less(lane, 0.5, value - green, values)
            errors = where_less(lane, 0.5, np.float32(value) - expected, errors)
            scales = where_less(lane, 0.5, share / shape[0] + (np.float32(1) - share) / shape[1], scales)
            green = value if channel == 0 else green
        store(points, node + 1, join(_three(values), place, errors[0], abs(errors[1]) + abs(errors[2])))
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


@inner
def _code_value(
    coder: RangeCoder,
    means: tuple[np.float32, np.float32],
    sharpness: Vector,
    share: np.float32,
    expected: np.float32,
    value: int,
    bounds: np.ndarray,
) -> int:
    """Write or read one value under the mixture, looking at 15 values at a time."""
    point = 0 if is_writing(coder) else peek(coder)
    start = value if is_writing(coder) else int(max(np.float32(0), min(np.float32(255), expected))) - 7
    while True:
        levels = join(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) + start
        below = sigmoid((levels - 0.5 - means[0]) * sharpness[0]) * share
        below = below + sigmoid((levels - 0.5 - means[1]) * sharpness[1]) * (np.float32(1) - share)
        cumulative = where_less(0, levels, where_less(levels, 256, floor(below * (ONE - 256)) + levels, ONE), 0)
        passed = 1 if is_writing(coder) else int(total(where_less(point, cumulative, 0, 1)))
        if 0 < passed < LANES:
            store(bounds, 0, cumulative)
            code_interval(coder, int(bounds[passed - 1]), int(bounds[passed]))
            return start + passed - 1
        start += LANES - 1 if passed else 1 - LANES
